//! The functions of the built-in provider, which turn values into the language's own syntax and back.

use std::fmt::Write;

use terrane_model::value::{Data, Type, Value, is_printable};
use terrane_model::{Diagnostics, Source};

use super::function::{Call, CallError, Function, Group, Outcome, any, bad_argument, failed, string};
use super::strings::length;
use crate::limits::{check_encodable, check_text_length};
use crate::syntax::{self, is_identifier};

pub(super) fn functions() -> Group {
    vec![
        ("decode_tfvars", Function::new([string("content")], Type::Dynamic, decode_tfvars).nullable()),
        ("encode_tfvars", Function::new([any("input").untyped()], Type::String, encode_tfvars).nullable()),
        ("encode_expr", Function::new([any("expr").untyped()], Type::String, encode_expr).nullable()),
    ]
}

fn decode_tfvars(call: &Call<'_>) -> Outcome {
    let read = || {
        let mut problems = Diagnostics::new();
        let attributes = syntax::parse_native(&Source::new("<tfvars>", call.str(0)))?.attributes(&mut problems);
        let values = attributes
            .iter()
            .filter_map(|item| Some((item.name.text.clone(), problems.absorb(item.value.constant())?)));
        let object = Value::object(values);
        problems.into_result().map(|_| object)
    };
    read().map_err(|problems| {
        if call.is_secret(0) { failed("failed to decode tfvars content") } else { CallError::Diagnostics(problems) }
    })
}

fn encode_tfvars(call: &Call<'_>) -> Outcome {
    let Data::Object(attributes) = call.args[0].data() else { return Err(bad_argument(0, "it must be an object")) };
    if let Some(name) = attributes.keys().find(|name| !is_identifier(name)) {
        return Err(bad_argument(
            0,
            format!("the key {} is not a valid identifier", call.show(0, format_args!("{name:?}"))),
        ));
    }
    if !call.args[0].is_wholly_known() {
        return call.unknown();
    }
    check_encodable(&call.args[0])?;
    let mut writer = Writer::default();
    for (name, value) in attributes.iter() {
        writer.attribute(name, value);
    }
    writer.finish()
}

fn encode_expr(call: &Call<'_>) -> Outcome {
    if !call.args[0].is_wholly_known() {
        return call.unknown();
    }
    check_encodable(&call.args[0])?;
    let mut writer = Writer::default();
    writer.value(&call.args[0]);
    writer.finish()
}

#[derive(Default)]
struct Line {
    name: Option<String>,
    text: String,
    /// Brackets opened, less brackets closed.
    opened: isize,
}

/// Writes values laid out as `tofu fmt` would, which goes by the brackets on each line and not by structure.
#[derive(Default)]
struct Writer {
    lines: Vec<Line>,
    current: Line,
}

impl Writer {
    fn push(&mut self, text: &str, opened: isize) {
        self.current.text.push_str(text);
        self.current.opened += opened;
    }

    fn end_line(&mut self) {
        self.lines.push(std::mem::take(&mut self.current));
    }

    fn attribute(&mut self, name: &str, value: &Value) {
        self.current.name = Some(if is_identifier(name) { name.to_owned() } else { literal(name) });
        self.value(value);
        self.end_line();
    }

    fn value(&mut self, value: &Value) {
        match value.data() {
            Data::Null(_) | Data::Unknown(..) => self.push("null", 0),
            Data::Bool(value) => self.push(&value.to_string(), 0),
            Data::Number(number) => self.push(&number.to_string(), 0),
            Data::String(text) => self.push(&literal(text), 0),
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
                self.push("[", 1);
                for (index, item) in items.iter().enumerate() {
                    self.push(if index > 0 { ", " } else { "" }, 0);
                    self.value(item);
                }
                self.push("]", -1);
            }
            Data::Map(entries) | Data::Object(entries) => {
                self.push("{", 1);
                if !entries.is_empty() {
                    self.end_line();
                }
                for (name, value) in entries.iter() {
                    self.attribute(name, value);
                }
                self.push("}", -1);
            }
        }
    }

    fn finish(mut self) -> Outcome {
        self.end_line();
        let aligns = |line: &Line| line.name.is_some() && line.opened == 0;
        // For each level of indentation, how many brackets hold it open.
        let mut levels = Vec::new();
        let mut out = String::new();
        for run in self.lines.chunk_by(|a, b| aligns(a) && aligns(b)) {
            let width = run.iter().filter_map(|line| line.name.as_deref()).map(length).max().unwrap_or(0);
            for line in run {
                for _ in line.opened..0 {
                    if let Some(brackets) = levels.last_mut() {
                        *brackets -= 1;
                    }
                    levels.pop_if(|brackets| *brackets == 0);
                }
                let name = line.name.as_ref().map(|name| format!("{name}{} = ", " ".repeat(width - length(name))));
                out.extend(["  ".repeat(levels.len()).as_str(), &name.unwrap_or_default(), &line.text, "\n"]);
                check_text_length(out.len())?;
                levels.extend((line.opened > 0).then_some(line.opened));
            }
        }
        out.pop();
        Ok(out.into())
    }
}

/// `text` as a quoted string that holds no template sequence.
fn literal(text: &str) -> String {
    let mut out = "\"".to_owned();
    for (offset, c) in text.char_indices() {
        match c {
            '\n' | '\r' | '\t' | '"' | '\\' => out.extend(c.escape_default()),
            '$' | '%' if text[offset + 1..].starts_with('{') => out.extend([c, c]),
            _ if is_printable(c) => out.push(c),
            ..='\u{ffff}' => _ = write!(out, "\\u{:04x}", u32::from(c)),
            _ => _ = write!(out, "\\U{:08x}", u32::from(c)),
        }
    }
    out + "\""
}
