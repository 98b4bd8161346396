//! Reading MessagePack.

use std::collections::BTreeMap;
use std::ops::Bound;

use rmp::Marker;
use rmp::decode as get;

use super::{IS_NULL, LOWER_BOUND, MAX_LENGTH, MIN_LENGTH, PREFIX, REFINED_UNKNOWN, UPPER_BOUND};
use crate::size::Decoded;
use crate::{MAX_ENCODED_DEPTH, Number, PathError, Step, Str, Type, Value, json, normalize};

/// Decodes a value of `ty`.
pub fn decode(mut bytes: &[u8], ty: &Type) -> Result<Value, PathError> {
    let value = read(&mut bytes, &ty.without_optional(), Around::default())?;
    if bytes.is_empty() { Ok(value) } else { Err(PathError::new("there is more data after the value")) }
}

/// What the containers around a value amount to so far.
#[derive(Clone, Copy, Default)]
struct Around {
    depth: usize,
    decoded: Decoded,
}

impl Around {
    /// Reads the next value inside a container.
    fn child(&mut self, input: &mut &[u8], ty: &Type) -> Result<Value, PathError> {
        let value = read(input, ty, Around { depth: self.depth + 1, ..*self })?;
        self.decoded = self.decoded.and(&value)?;
        Ok(value)
    }
}

fn peek(input: &[u8]) -> Option<Marker> {
    input.first().copied().map(Marker::from_u8)
}

fn read(input: &mut &[u8], ty: &Type, mut around: Around) -> Result<Value, PathError> {
    if around.depth > MAX_ENCODED_DEPTH {
        return Err(PathError::new(format!("the value is nested more than {MAX_ENCODED_DEPTH} levels deep")));
    }
    let value = match (peek(input).ok_or_else(|| PathError::new("the data ends too soon"))?, ty) {
        (Marker::Null, _) => get::read_nil(input).ok().map(|()| Value::null(ty.clone())),
        (Marker::FixExt1 | Marker::FixExt2 | Marker::FixExt4 | Marker::FixExt8 | Marker::FixExt16, _)
        | (Marker::Ext8 | Marker::Ext16 | Marker::Ext32, _) => {
            return unknown(input, ty).ok_or_else(|| PathError::new("invalid encoding of an unknown value"));
        }
        (_, Type::Bool) => get::read_bool(input).ok().map(Value::bool),
        (_, Type::Number) => number(input).map(Value::number),
        (_, Type::String) => bytes(input).map(|text| Value::string(String::from_utf8_lossy(text))),
        (_, Type::List(element)) => elements(input, ty, around)?.map(|items| Value::list(Type::clone(element), items)),
        (_, Type::Set(element)) => elements(input, ty, around)?.map(|items| Value::set(Type::clone(element), items)),
        (_, Type::Tuple(types)) => {
            elements(input, ty, around)?.filter(|items| items.len() == types.len()).map(Value::tuple)
        }
        (_, Type::Map(element)) => entries(input, ty, around)?.map(|entries| Value::map(Type::clone(element), entries)),
        (_, Type::Object(object)) => match entries(input, ty, around)? {
            Some(entries) if entries.len() != object.attributes.len() => {
                let wanted = object.attributes.len();
                let given = entries.len();
                return Err(PathError::new(format!("an object with {wanted} attributes is required ({given} given)")));
            }
            entries => entries.map(|entries| Value::object_like(ty, entries)),
        },
        (_, Type::Dynamic) => {
            let own = get::read_array_len(input).ok().filter(|&length| length == 2).and_then(|_| bytes(input));
            let own = own.ok_or_else(|| PathError::new("a pair of a type and a value is required"))?;
            let own = json::decode_type(&String::from_utf8_lossy(own))?;
            return around.child(input, &own.without_optional());
        }
    };
    value.ok_or_else(|| PathError::new(format!("{} is required", ty.kind())))
}

/// The elements of an array, or `None` if there is no array that fits `ty`.
fn elements(input: &mut &[u8], ty: &Type, mut around: Around) -> Result<Option<Vec<Value>>, PathError> {
    let Ok(length) = get::read_array_len(input) else { return Ok(None) };
    let element =
        |index| Some(around.child(input, ty.at_index(index)?).map_err(|error| error.within(Step::Index(index))));
    (0..length as usize).map(element).map(Option::transpose).collect()
}

/// The entries of a map, or `None` if there is no map with string keys.
fn entries(input: &mut &[u8], ty: &Type, mut around: Around) -> Result<Option<BTreeMap<Str, Value>>, PathError> {
    let Ok(length) = get::read_map_len(input) else { return Ok(None) };
    let entry = |_| {
        let Some(key) = bytes(input) else { return Ok(None) };
        let (key, element) = ty.entry(&normalize(&String::from_utf8_lossy(key)))?;
        let item = around.child(input, element).map_err(|error| error.within(ty.step_to(&key)))?;
        Ok(Some((key, item)))
    };
    (0..length).map(entry).collect()
}

fn bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let length = match peek(input)? {
        Marker::Bin8 | Marker::Bin16 | Marker::Bin32 => get::read_bin_len(input).ok()?,
        _ => get::read_str_len(input).ok()?,
    };
    input.split_off(..length as usize)
}

fn number(input: &mut &[u8]) -> Option<Number> {
    match peek(input)? {
        Marker::F32 => Number::from_f64(get::read_f32(input).ok()?.into()),
        Marker::F64 => Number::from_f64(get::read_f64(input).ok()?),
        Marker::U64 => get::read_u64(input).ok().map(Number::from),
        Marker::FixStr(_) | Marker::Str8 | Marker::Str16 | Marker::Str32 => {
            str::from_utf8(bytes(input)?).ok()?.parse().ok()
        }
        _ => get::read_int::<i64, _>(input).ok().map(Number::from),
    }
}

fn unknown(input: &mut &[u8], ty: &Type) -> Option<Value> {
    let extension = get::read_ext_meta(input).ok()?;
    let body = &mut input.split_off(..extension.size as usize)?;
    let mut value = Value::unknown(ty.clone());
    if body.len() <= 1 {
        return Some(value);
    }
    if extension.typeid != REFINED_UNKNOWN {
        return None;
    }
    let bound = |body: &mut &[u8]| {
        get::read_array_len(body).ok().filter(|&length| length == 2)?;
        let limit = number(body)?;
        Some(if get::read_bool(body).ok()? { Bound::Included(limit) } else { Bound::Excluded(limit) })
    };
    for _ in 0..get::read_map_len(body).ok()? {
        value = match get::read_int(body).ok()? {
            IS_NULL if get::read_bool(body).ok()? => return Some(Value::null(ty.clone())),
            IS_NULL => value.refine_not_null(),
            PREFIX => value.refine_exact_prefix(str::from_utf8(bytes(body)?).ok()?),
            LOWER_BOUND => value.refine_bounds(bound(body)?, Bound::Unbounded),
            UPPER_BOUND => value.refine_bounds(Bound::Unbounded, bound(body)?),
            MIN_LENGTH => value.refine_length(get::read_int(body).ok()?..=usize::MAX),
            MAX_LENGTH => value.refine_length(0..=get::read_int(body).ok()?),
            // A refinement from a later protocol. Knowing less about an unknown is always safe.
            _ => break,
        };
    }
    Some(value)
}
