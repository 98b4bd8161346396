//! `yamlencode` and `yamldecode`.

mod decode;
mod encode;

use terrane_model::value::{Type, Value};

use super::function::{Call, Function, Group, Outcome, any, failed, string};

pub(super) fn functions() -> Group {
    vec![
        ("yamldecode", Function::new([string("src")], Type::Dynamic, from_yaml).nullable()),
        ("yamlencode", Function::new([any("value").null().untyped()], Type::String, to_yaml).nullable()),
    ]
}

fn from_yaml(call: &Call<'_>) -> Outcome {
    decode::document(call.str(0))
        .map_err(|reason| failed(if call.is_secret(0) { "the string is not valid YAML" } else { &reason }))
}

fn to_yaml(call: &Call<'_>) -> Outcome {
    if call.args[0].is_wholly_known() { Ok(Value::string(encode::document(&call.args[0]))) } else { call.unknown() }
}
