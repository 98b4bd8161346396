//! What a provider answers: a value of the type that was asked for, which survives being sent back and being stored.
//!
//! An input is a line with a type in JSON, and then the bytes.

#![no_main]

use terrane_model::value::{json, msgpack};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(line_end) = input.iter().position(|byte| *byte == b'\n') else { return };
    let Ok(ty) = json::decode_type(&String::from_utf8_lossy(&input[..line_end])) else { return };
    let ty = ty.without_optional();
    let Ok(value) = msgpack::decode(&input[line_end + 1..], &ty) else { return };
    assert!(value.ty().conforms_to(&ty));

    let sent = msgpack::encode(&value, &ty).expect("what was decoded can be encoded");
    let received = msgpack::decode(&sent, &ty).expect("what was encoded decodes");
    assert!(received.ty().conforms_to(&ty));

    // JSON has no infinity, so not every value can be stored.
    if let Ok(stored) = json::encode(&value.unknown_as_null(), &ty) {
        json::decode(&stored, &ty).expect("what was stored reads back");
    }
});
