//! Writing JSON, byte for byte as Go does: `jsonencode` results end up in resource arguments.

use std::fmt::Write;

use crate::{Data, PathError, Step, Type, Value};

/// Encodes `value` as a value of `ty`, converting it first if it does not conform.
pub fn encode(value: &Value, ty: &Type) -> Result<String, PathError> {
    let mut out = String::new();
    if value.ty().conforms_to(ty) {
        write(&mut out, value, Some(ty))?;
    } else {
        write(&mut out, &value.convert(ty)?, Some(ty))?;
    }
    Ok(out)
}

/// Encodes `value` with no type information.
pub fn encode_plain(value: &Value) -> Result<String, PathError> {
    let mut out = String::new();
    write(&mut out, value, None)?;
    Ok(out)
}

/// `text` as a JSON string. Like Go, it escapes `<`, `>`, `&` and the line and paragraph separators.
pub fn quote(text: &str) -> String {
    let mut out = String::new();
    write_string(&mut out, text);
    out
}

fn write(out: &mut String, value: &Value, ty: Option<&Type>) -> Result<(), PathError> {
    if matches!(ty, Some(Type::Dynamic)) && !value.is_untyped() {
        let own = value.ty();
        out.push_str("{\"value\":");
        write(out, value, Some(&own))?;
        _ = write!(out, ",\"type\":{}}}", serde_json::to_string(&own).map_err(PathError::from_cause)?);
        return Ok(());
    }
    match value.data() {
        Data::Unknown(..) => return Err(PathError::new("value is not known")),
        Data::Number(number) if number.is_infinite() => {
            return Err(PathError::new("cannot serialize infinity as JSON"));
        }
        Data::Null(_) => out.push_str("null"),
        Data::Bool(value) => out.push_str(if *value { "true" } else { "false" }),
        Data::Number(number) => _ = write!(out, "{number}"),
        Data::String(text) => write_string(out, text),
        Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
            out.push('[');
            for (index, item) in items.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write(out, item, ty.and_then(|ty| ty.at_index(index))).map_err(|e| e.within(Step::Index(index)))?;
            }
            out.push(']');
        }
        Data::Map(entries) | Data::Object(entries) => {
            out.push('{');
            for (index, (key, item)) in entries.iter().enumerate() {
                if index > 0 {
                    out.push(',');
                }
                write_string(out, key);
                out.push(':');
                write(out, item, ty.and_then(|ty| ty.at_key(key))).map_err(|e| e.within(value.ty().step_to(key)))?;
            }
            out.push('}');
        }
    }
    Ok(())
}

fn write_string(out: &mut String, text: &str) {
    out.push('"');
    let mut written = 0;
    for (index, c) in text.char_indices() {
        if !matches!(c, '\0'..='\x1f' | '"' | '\\' | '<' | '>' | '&' | '\u{2028}' | '\u{2029}') {
            continue;
        }
        out.push_str(&text[written..index]);
        written = index + c.len_utf8();
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            _ => _ = write!(out, "\\u{:04x}", u32::from(c)),
        }
    }
    out.push_str(&text[written..]);
    out.push('"');
}
