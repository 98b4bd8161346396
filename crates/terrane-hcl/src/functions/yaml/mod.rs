//! `yamlencode` and `yamldecode`.

mod decode;
mod encode;

use terrane_model::value::Type;

use super::function::{Call, Function, Group, Outcome, any, failed, string};
use crate::limits::{check_encodable, check_text_length};

pub(super) fn functions() -> Group {
    vec![
        ("yamldecode", Function::new([string("src")], Type::Dynamic, from_yaml).nullable()),
        ("yamlencode", Function::new([any("value").null().untyped()], Type::String, to_yaml).nullable()),
    ]
}

fn from_yaml(call: &Call<'_>) -> Outcome {
    decode::document(call.str(0)).map_err(|error| match error {
        super::function::CallError::Failed(_) if call.is_secret(0) => failed("the string is not valid YAML"),
        other => other,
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
