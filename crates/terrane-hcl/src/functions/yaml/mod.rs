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
        Mistake::Invalid { line, reason } => failed(format!("on line {line}: {reason}")),
    })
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
