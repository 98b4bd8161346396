//! Writing MessagePack.

use std::ops::Bound;

use rmp::encode::{self as put, ByteBuf};

use super::{IS_NULL, LOWER_BOUND, MAX_LENGTH, MIN_LENGTH, PREFIX, REFINED_UNKNOWN, UPPER_BOUND};
use crate::refinements::{limit, stable_prefix};
use crate::{Data, Number, PathError, Refinements, Type, Value};

/// Providers refuse refinements longer than 1 KiB, so a prefix is cut to this many bytes.
const MAX_PREFIX: usize = 256;

/// Encodes `value` as a value of `ty`, converting it first if it does not conform.
pub fn encode(value: &Value, ty: &Type) -> Result<Vec<u8>, PathError> {
    let mut out = ByteBuf::new();
    if value.ty().conforms_to(ty) {
        write(&mut out, value, ty)?;
    } else {
        write(&mut out, &value.convert(ty)?, ty)?;
    }
    Ok(out.into_vec())
}

fn length(length: usize) -> Result<u32, PathError> {
    u32::try_from(length).map_err(|_| PathError::new("the value is too large to encode"))
}

// Encodes `value` as `ty`. Writing to a `ByteBuf` cannot fail, so those results are dropped.
fn write(out: &mut ByteBuf, value: &Value, ty: &Type) -> Result<(), PathError> {
    if matches!(ty, Type::Dynamic) && !value.is_untyped() {
        let own = value.ty();
        _ = put::write_array_len(out, 2);
        _ = put::write_bin(out, &serde_json::to_vec(&own).map_err(PathError::from_cause)?);
        return write(out, value, &own);
    }
    match value.data() {
        Data::Null(_) => _ = put::write_nil(out),
        Data::Unknown(_, refinements) => write_unknown(out, refinements)?,
        Data::Bool(value) => _ = put::write_bool(out, *value),
        Data::Number(number) => write_number(out, number),
        Data::String(text) => {
            length(text.len())?;
            _ = put::write_str(out, text);
        }
        Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
            _ = put::write_array_len(out, length(items.len())?);
            for (index, item) in items.iter().enumerate() {
                write(out, item, ty.at_index(index).unwrap_or(&Type::Dynamic))?;
            }
        }
        Data::Map(entries) | Data::Object(entries) => {
            _ = put::write_map_len(out, length(entries.len())?);
            for (key, item) in entries.iter() {
                _ = put::write_str(out, key);
                write(out, item, ty.at_key(key).unwrap_or(&Type::Dynamic))?;
            }
        }
    }
    Ok(())
}

fn write_number(out: &mut ByteBuf, number: &Number) {
    if let Some(small) = number.to_i64() {
        _ = put::write_sint(out, small);
    } else if !number.is_integer() && Number::from_f64(number.to_f64()).as_ref() == Some(number) {
        _ = put::write_f64(out, number.to_f64());
    } else {
        _ = put::write_str(out, &number.to_string());
    }
}

fn write_unknown(out: &mut ByteBuf, refinements: &Refinements) -> Result<(), PathError> {
    let mut entries = ByteBuf::new();
    let mut count = 0;
    let mut key = |entries: &mut ByteBuf, key| {
        count += 1;
        _ = put::write_sint(entries, key);
    };
    if refinements.is_not_null() {
        key(&mut entries, IS_NULL);
        _ = put::write_bool(&mut entries, false);
    }
    let prefix = match refinements.prefix() {
        long if long.len() > MAX_PREFIX => stable_prefix(&long[..long.floor_char_boundary(MAX_PREFIX - 1)]),
        short => short,
    };
    if !prefix.is_empty() {
        key(&mut entries, PREFIX);
        _ = put::write_str(&mut entries, prefix);
    }
    for (name, bound) in [(LOWER_BOUND, refinements.bounds().0), (UPPER_BOUND, refinements.bounds().1)] {
        if let Some(number) = limit(bound) {
            key(&mut entries, name);
            _ = put::write_array_len(&mut entries, 2);
            write_number(&mut entries, number);
            _ = put::write_bool(&mut entries, matches!(bound, Bound::Included(_)));
        }
    }
    let (least, most) = refinements.length().into_inner();
    for (name, bound, unbounded) in [(MIN_LENGTH, least, 0), (MAX_LENGTH, most, usize::MAX)] {
        if bound != unbounded {
            key(&mut entries, name);
            _ = put::write_uint(&mut entries, bound as u64);
        }
    }

    if count == 0 {
        _ = put::write_ext_meta(out, 1, 0);
        out.as_mut_vec().push(0);
    } else {
        // The header of so small a map takes one byte.
        _ = put::write_ext_meta(out, length(1 + entries.as_slice().len())?, REFINED_UNKNOWN);
        _ = put::write_map_len(out, count);
        out.as_mut_vec().extend(entries.as_slice());
    }
    Ok(())
}
