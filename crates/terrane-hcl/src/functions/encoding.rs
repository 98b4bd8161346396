//! JSON, base64, gzip, URL and character encodings.

use std::io::Read;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use flate2::read::MultiGzDecoder;
use terrane_model::value::{PathError, Type, Value, json};

use super::charset::Charset;
use super::function::{Call, Function, Group, Outcome, any, bad_argument, failed, string};
use super::gzip;
use crate::limits::{MAX_TEXT, check_encodable, check_text_length};

const BASE64: GeneralPurpose =
    GeneralPurpose::new(&STANDARD, GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true));

pub(super) fn functions() -> Group {
    let unary = |body| Function::new([string("str")], Type::String, body);
    let decoder = |body| Function::new([string("str").marked()], Type::String, body);
    vec![
        ("base64encode", unary(|call| Ok(to_base64(call.str(0).as_bytes()).into()))),
        ("base64decode", decoder(base64_decode)),
        ("base64gzip", unary(|call| Ok(to_base64(&gzip::compress(call.str(0).as_bytes())).into()))),
        ("base64gunzip", decoder(gunzip)),
        ("jsonencode", Function::new([any("val").null().unknown().untyped()], Type::String, json_encode)),
        ("jsondecode", Function::generic([string("str")], json_type, json_decode).nullable()),
        ("textencodebase64", Function::new([string("string"), string("encoding")], Type::String, text_encode)),
        ("textdecodebase64", Function::new([string("source"), string("encoding")], Type::String, text_decode)),
        ("urlencode", unary(url_encode)),
        ("urldecode", unary(url_decode)),
    ]
}

pub(super) fn to_base64(bytes: &[u8]) -> String {
    BASE64.encode(bytes)
}

/// Decodes base64, which may be broken into lines.
pub(super) fn from_base64(text: &str) -> Option<Vec<u8>> {
    BASE64.decode(text.replace(['\r', '\n'], "")).ok()
}

/// The bytes that the first argument holds as base64.
pub(super) fn base64_argument(call: &Call<'_>) -> Outcome<Vec<u8>> {
    from_base64(call.str(0)).ok_or_else(|| failed(format!("failed to decode base64 data {}", call.quoted(0))))
}

fn base64_decode(call: &Call<'_>) -> Outcome {
    let text =
        String::from_utf8(base64_argument(call)?).map_err(|_| failed("the decoded bytes are not valid UTF-8"))?;
    Ok(Value::string(text).with_marks(call.args[0].marks()))
}

fn gunzip(call: &Call<'_>) -> Outcome {
    let compressed = base64_argument(call)?;
    let mut bytes = Vec::new();
    let mut decoder = MultiGzDecoder::new(&compressed[..]).take(MAX_TEXT as u64 + 1);
    decoder.read_to_end(&mut bytes).map_err(|error| failed(format!("the data is not valid gzip: {error}")))?;
    check_text_length(bytes.len())?;
    Ok(Value::string(String::from_utf8_lossy(&bytes)).with_marks(call.args[0].marks()))
}

fn json_encode(call: &Call<'_>) -> Outcome {
    let value = &call.args[0];
    if value.is_wholly_known() {
        check_encodable(value)?;
        return json::encode_plain(value).map(Value::string).map_err(|error| failed(error.message));
    }
    let prefix = match value.ty() {
        _ if !value.is_definitely_not_null() => "",
        Type::String => "\"",
        Type::Map(_) | Type::Object(_) => "{",
        Type::List(_) | Type::Set(_) | Type::Tuple(_) => "[",
        _ => "",
    };
    Ok(call.unknown()?.refine_exact_prefix(prefix))
}

fn json_type(args: &[Value]) -> Outcome<Type> {
    match args[0].refinements().and_then(|unknown| unknown.prefix().trim().chars().next()) {
        None | Some('{' | '[' | 'n') => Ok(Type::Dynamic),
        Some('"') => Ok(Type::String),
        Some('t' | 'f') => Ok(Type::Bool),
        Some('-' | '.' | '0'..='9') => Ok(Type::Number),
        Some(_) => Err(bad_argument(0, "no JSON document begins as this string does")),
    }
}

fn json_decode(call: &Call<'_>) -> Outcome {
    let explain = |error: PathError| match error.limit {
        Some(limit) => crate::limits::Excess::from(limit).into(),
        None if call.is_secret(0) => failed("the string is not valid JSON"),
        None => failed(error),
    };
    json::decode_plain(call.str(0)).map_err(explain)
}

fn charset(call: &Call<'_>) -> Outcome<Charset> {
    let unsupported = || bad_argument(1, format!("{} is not the IANA name of a supported encoding", call.quoted(1)));
    Charset::named(call.str(1)).ok_or_else(unsupported)
}

fn text_encode(call: &Call<'_>) -> Outcome {
    let bytes = charset(call)?.encode(call.str(0));
    let lacking = || bad_argument(0, format!("the string has characters that {} does not", call.quoted(1)));
    Ok(to_base64(&bytes.ok_or_else(lacking)?).into())
}

fn text_decode(call: &Call<'_>) -> Outcome {
    let text =
        charset(call)?.decode(&base64_argument(call)?).filter(|text| !text.contains(char::REPLACEMENT_CHARACTER));
    text.map(Value::string).ok_or_else(|| bad_argument(0, format!("the bytes are not text in {}", call.quoted(1))))
}

fn url_encode(call: &Call<'_>) -> Outcome {
    let mut out = String::new();
    for byte in call.str(0).bytes() {
        match byte {
            b' ' => out.push('+'),
            _ if byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) => out.push(byte.into()),
            _ => out.push_str(&format!("%{byte:02X}")),
        }
    }
    Ok(out.into())
}

fn url_decode(call: &Call<'_>) -> Outcome {
    let mut input = call.str(0).bytes();
    let mut out = Vec::new();
    while let Some(byte) = input.next() {
        let mut digit = || {
            let digit = input.next().and_then(|digit| char::from(digit).to_digit(16));
            digit.ok_or_else(|| bad_argument(0, "each % must be followed by two hexadecimal digits"))
        };
        out.push(match byte {
            b'+' => b' ',
            b'%' => (digit()? * 16 + digit()?) as u8,
            _ => byte,
        });
    }
    Ok(Value::string(String::from_utf8_lossy(&out)))
}
