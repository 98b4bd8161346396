//! `yamlencode` and `yamldecode`.

mod cursor;
mod decode;
mod encode;
mod properties;
mod resolve;
mod scalars;

use terrane_model::value::Type;

use self::cursor::Mistake;
use super::function::{Call, Function, Group, Outcome, any, failed, string};
use crate::limits::{check_encodable, check_text_length};

pub(super) fn functions() -> Group {
    vec![
        ("yamldecode", Function::new([string("src")], Type::Dynamic, from_yaml).nullable()),
        ("yamlencode", Function::new([any("value").null().untyped()], Type::String, to_yaml).nullable()),
    ]
}

fn from_yaml(call: &Call<'_>) -> Outcome {
    decode::document(call.str(0)).map_err(|mistake| match mistake {
        Mistake::Excess(excess) => excess.into(),
        Mistake::Invalid { .. } if call.is_secret(0) => failed("the string is not valid YAML"),
        Mistake::Invalid { line, reason } => failed(format!("on line {line}: {reason}{}", hint(call.str(0)))),
    })
}

/// Text that was pasted from a web page may have no-break spaces, which look like the spaces that YAML needs.
fn hint(text: &str) -> String {
    let is_suspect = |line: &str| line.contains(":\u{a0}") || line.trim_start_matches([' ', '-']).starts_with('\u{a0}');
    match text.lines().position(is_suspect) {
        Some(index) => format!("; line {} has a no-break space, which is not a space in YAML", index + 1),
        None => String::new(),
    }
}

fn to_yaml(call: &Call<'_>) -> Outcome {
    if !call.args[0].is_wholly_known() {
        return call.unknown();
    }
    check_encodable(&call.args[0])?;
    let text = encode::document(&call.args[0]);
    check_text_length(text.len())?;
    Ok(text.into())
}
