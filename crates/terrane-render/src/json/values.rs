//! The three views of a value: what is known of it, where it is unknown, and where it is sensitive.

use serde::ser::Error;
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use terrane_model::InstanceKey;
use terrane_model::value::{Data, Marks, Path, Step, Type, Value, json::encode_plain};

/// A value without its marks. An unknown member of a map or object is left out; any other unknown is null.
pub(super) struct Known(pub(super) Value);

impl Serialize for Known {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0.data() {
            Data::Null(_) | Data::Unknown(..) => serializer.serialize_none(),
            Data::Bool(flag) => serializer.serialize_bool(*flag),
            Data::String(text) => serializer.serialize_str(text),
            // As text, because a number can have more digits than any of serde's types.
            Data::Number(_) => {
                let digits = encode_plain(&self.0).map_err(S::Error::custom)?;
                RawValue::from_string(digits).map_err(S::Error::custom)?.serialize(serializer)
            }
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
                serializer.collect_seq(items.iter().cloned().map(Known))
            }
            Data::Map(members) | Data::Object(members) => {
                let known = members.iter().filter(|(_, value)| value.is_known());
                serializer.collect_map(known.map(|(name, value)| (name, Known(value.clone()))))
            }
        }
    }
}

/// The value's shape, with `true` where it is unknown.
pub(super) fn unknown_parts(value: &Value) -> Json {
    if value.is_known() { shape(value, unknown_parts) } else { json!(true) }
}

/// The value's shape, with `true` where it is sensitive.
pub(super) fn sensitive_parts(value: &Value) -> Json {
    match value.data() {
        _ if value.marks().contains(Marks::SENSITIVE) => json!(true),
        Data::Unknown(Type::List(_) | Type::Set(_) | Type::Tuple(_), _) => json!([]),
        Data::Unknown(Type::Map(_) | Type::Object(_), _) => json!({}),
        _ => shape(value, sensitive_parts),
    }
}

/// A leaf is `false`, which a map leaves out and a list keeps, for the sake of the positions.
fn shape(value: &Value, of_part: fn(&Value) -> Json) -> Json {
    match (value.elements(), value.entries()) {
        (Some(items), _) => items.iter().map(of_part).collect(),
        (_, Some(members)) => {
            let parts = members.iter().map(|(name, value)| (name.to_string(), of_part(value)));
            Json::Object(parts.filter(|(_, part)| *part != json!(false)).collect())
        }
        _ => json!(false),
    }
}

pub(super) fn steps(path: &Path) -> Vec<Known> {
    let step = |step: &Step| match step {
        Step::Attribute(name) | Step::Key(name) => Value::string(name),
        Step::Index(index) => Value::number(*index),
        Step::Element(element) => element.clone(),
    };
    path.iter().map(step).map(Known).collect()
}

pub(super) fn key(key: &InstanceKey) -> Option<Json> {
    match key {
        InstanceKey::None => None,
        InstanceKey::Int(index) => Some(json!(index)),
        InstanceKey::Str(key) => Some(json!(key)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_three_views_line_up_and_numbers_stay_exact() {
        let exact = "18446744073709551617.1";
        let secret = Value::from("s").with_marks(Marks::SENSITIVE);
        let value = Value::object([
            ("later", Value::unknown(Type::list(Type::String))),
            ("list", Value::list(Type::String, [Value::unknown(Type::String), secret])),
            ("number", Value::number(exact.parse::<terrane_model::value::Number>().unwrap())),
        ]);

        assert_eq!(
            serde_json::to_string(&Known(value.clone())).unwrap(),
            format!(r#"{{"list":[null,"s"],"number":{exact}}}"#)
        );
        assert_eq!(unknown_parts(&value), json!({"later": true, "list": [true, false]}));
        assert_eq!(sensitive_parts(&value), json!({"later": [], "list": [false, true]}));
    }
}
