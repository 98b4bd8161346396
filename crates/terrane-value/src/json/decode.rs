//! Reading values from JSON.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::reader::{Reader, Token};
use crate::convert::parse_bool;
use crate::{MAX_DEPTH, MAX_ENCODED_DEPTH, Number, PathError, Step, Str, Type, Value, normalize, quote};

/// Decodes a value of `ty`. Absent attributes are null, and a scalar of another type is converted where it can be.
pub fn decode(text: &str, ty: &Type) -> Result<Value, PathError> {
    Reader::document(text, MAX_ENCODED_DEPTH, |reader| typed(reader, &ty.without_optional()))
}

/// Decodes any JSON: arrays become tuples, and objects become objects.
pub fn decode_plain(text: &str) -> Result<Value, PathError> {
    Reader::document(text, MAX_DEPTH, plain)
}

/// Decodes a type. Unlike `serde_json` on its own, this reads the type of any value within the limit of depth.
pub fn decode_type(text: &str) -> Result<Type, PathError> {
    let bounded = Reader::document(text, MAX_ENCODED_DEPTH, Reader::skip)?;
    let mut deserializer = serde_json::Deserializer::from_str(bounded);
    deserializer.disable_recursion_limit();
    Type::deserialize(&mut deserializer).map_err(PathError::from_cause)
}

fn number(text: &str) -> Result<Value, PathError> {
    text.parse::<Number>().map(Value::number).map_err(PathError::from)
}

fn plain(reader: &mut Reader<'_>) -> Result<Value, PathError> {
    match reader.token()? {
        Token::Null => Ok(Value::null(Type::Dynamic)),
        Token::Bool(value) => Ok(Value::bool(value)),
        Token::Number(text) => number(text),
        Token::String(text) => Ok(Value::string(text)),
        Token::Array => {
            let mut items = Vec::new();
            reader.elements(|reader| reader.counted(plain).map(|item| items.push(item)))?;
            Ok(Value::tuple(items))
        }
        Token::Object => {
            let mut attributes = BTreeMap::<Str, Value>::new();
            reader.members(|reader, key| {
                let item = reader.counted(plain)?;
                match attributes.insert(key.into(), item.clone()) {
                    Some(earlier) if earlier.ty() != item.ty() => {
                        Err(PathError::new(format!("duplicate {} property in JSON object", quote(key))))
                    }
                    _ => Ok(()),
                }
            })?;
            Ok(Value::object(attributes))
        }
    }
}

fn typed(reader: &mut Reader<'_>, ty: &Type) -> Result<Value, PathError> {
    match (reader.token()?, ty) {
        (Token::Null, _) => Ok(Value::null(ty.clone())),
        (Token::Bool(value), Type::Bool | Type::String) => Value::bool(value).convert(ty),
        (Token::Number(text), Type::Number) => number(text),
        (Token::Number(text), Type::String) => Ok(Value::string(text)),
        (Token::String(text), Type::String) => Ok(Value::string(text)),
        (Token::String(text), Type::Number) => number(&text),
        (Token::String(text), Type::Bool) => parse_bool(&text).map(Value::bool),
        (Token::Array, Type::List(element)) => Ok(Value::list(Type::clone(element), elements(reader, ty)?)),
        (Token::Array, Type::Set(element)) => Ok(Value::set(Type::clone(element), elements(reader, ty)?)),
        (Token::Array, Type::Tuple(types)) => match elements(reader, ty)? {
            items if items.len() == types.len() => Ok(Value::tuple(items)),
            _ => Err(PathError::new(format!("not enough tuple elements (need {})", types.len()))),
        },
        (Token::Object, Type::Map(element)) => Ok(Value::map(Type::clone(element), entries(reader, ty)?)),
        (Token::Object, Type::Object(object)) => {
            let mut attributes = entries(reader, ty)?;
            if attributes.len() < object.attributes.len() {
                for (name, ty) in &object.attributes {
                    attributes.entry(name.clone()).or_insert_with(|| Value::null(ty.clone()));
                }
            }
            Ok(Value::object_like(ty, attributes))
        }
        (Token::Object, Type::Dynamic) => wrapped(reader),
        (_, Type::Dynamic) => Err(PathError::new("an object with a type and a value is required")),
        _ => Err(PathError::new(format!("{} is required", ty.kind()))),
    }
}

fn elements(reader: &mut Reader<'_>, ty: &Type) -> Result<Vec<Value>, PathError> {
    let mut items = Vec::new();
    reader.elements(|reader| {
        let index = items.len();
        let element =
            ty.at_index(index).ok_or_else(|| PathError::new(format!("too many tuple elements (need {index})")))?;
        let item = reader.counted(|reader| typed(reader, element));
        items.push(item.map_err(|error| error.within(Step::Index(index)))?);
        Ok(())
    })?;
    Ok(items)
}

fn entries(reader: &mut Reader<'_>, ty: &Type) -> Result<BTreeMap<Str, Value>, PathError> {
    let mut entries = Vec::new();
    reader.members(|reader, key| {
        let (key, element) = ty.entry(&normalize(key))?;
        let item = reader.counted(|reader| typed(reader, element)).map_err(|error| error.within(ty.step_to(&key)))?;
        entries.push((key, item));
        Ok(())
    })?;
    Ok(entries.into_iter().collect())
}

/// Reads the members of `{"value": ..., "type": ...}`, which come in either order.
fn wrapped(reader: &mut Reader<'_>) -> Result<Value, PathError> {
    let mut ty = None;
    let mut at_value = None;
    reader.members(|reader, key| {
        let start = reader.clone();
        match (key, reader.skip()?) {
            ("type", text) => ty = Some(decode_type(text)?),
            ("value", _) => at_value = Some(start),
            _ => return Err(PathError::new(format!("invalid key {} in dynamically-typed value", quote(key)))),
        }
        Ok(())
    })?;
    let (ty, mut reader) =
        ty.zip(at_value).ok_or_else(|| PathError::new("a dynamically-typed value needs a type and a value"))?;
    typed(&mut reader, &ty.without_optional())
}
