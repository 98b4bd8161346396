//! The bytes that providers and state files expect.

use terrane_value::{MAX_DEPTH, Marks, Number, Path, Step, Type, Value, json, msgpack};

#[test]
fn msgpack_has_the_protocols_forms() {
    let number = |text: &str| Value::number(text.parse::<Number>().unwrap());
    let cases: [(Value, Type, &[u8]); 7] = [
        (number("200"), Type::Number, b"\xcc\xc8"),
        (number("0.5"), Type::Number, b"\xcb\x3f\xe0\0\0\0\0\0\0"),
        (number("0.1"), Type::Number, b"\xa30.1"),
        (Value::dynamic(), Type::Dynamic, b"\xd4\0\0"),
        (Value::null(Type::Bool), Type::Dynamic, b"\x92\xc4\x06\"bool\"\xc0"),
        (Value::unknown(Type::Bool).refine_not_null(), Type::Bool, b"\xc7\x03\x0c\x81\x01\xc2"),
        (Value::unknown(Type::String).refine_prefix("a-b"), Type::String, b"\xc7\x05\x0c\x81\x02\xa2a-"),
    ];
    for (value, ty, bytes) in cases {
        assert_eq!(msgpack::encode(&value, &ty).unwrap(), bytes, "{value:?}");
        assert_eq!(msgpack::decode(bytes, &ty).unwrap(), value);
    }
}

#[test]
fn paths_have_the_form_of_the_state_file() {
    let path = Path(vec![Step::Attribute("a".into()), Step::Index(0), Step::Key("k".into())]);
    assert_eq!(path.to_string(), r#".a[0]["k"]"#);
    assert_eq!(
        serde_json::to_string(&path).unwrap(),
        r#"[{"type":"get_attr","value":"a"},{"type":"index","value":{"value":0,"type":"number"}},"#.to_owned()
            + r#"{"type":"index","value":{"value":"k","type":"string"}}]"#
    );
}

#[test]
fn json_errors_say_where() {
    let ty = Type::object([("a", Type::list(Type::Number))]);
    assert_eq!(json::decode(r#"{"a": [1, true]}"#, &ty).unwrap_err().to_string(), ".a[1]: number is required");
    assert_eq!(json::decode(r#"{"b": 1}"#, &ty).unwrap_err().to_string(), r#"unsupported attribute "b""#);
    assert_eq!(json::decode("{}", &ty).unwrap().get("a"), Some(&Value::null(Type::list(Type::Number))));
}

#[test]
fn the_deepest_value_reads_back_from_inside_a_resource() {
    let deepest = (0..MAX_DEPTH).fold(Value::bool(true), |inner, _| Value::object([("a", inner)]));
    let (resource, ty) = (Value::object([("input", deepest)]), Type::object([("input", Type::Dynamic)]));
    assert_eq!(json::decode(&json::encode(&resource, &ty).unwrap(), &ty).unwrap(), resource);
    assert_eq!(msgpack::decode(&msgpack::encode(&resource, &ty).unwrap(), &ty).unwrap(), resource);
}

#[test]
fn deep_or_oversized_input_is_refused() {
    assert!(json::decode_plain(&"[".repeat(100_000)).unwrap_err().message.contains("levels deep"));
    let wrappers = b"\x92\xc4\x09\"dynamic\"".repeat(100_000);
    assert!(msgpack::decode(&wrappers, &Type::Dynamic).unwrap_err().message.contains("levels deep"));
    let four_billion_elements = b"\xdd\xff\xff\xff\xff\xc0";
    assert!(
        msgpack::decode(four_billion_elements, &Type::list(Type::Bool)).unwrap_err().message.contains("ends too soon")
    );
}

#[test]
fn a_short_encoding_cannot_decode_to_a_huge_value() {
    let nulls = (0..1000).map(|n| (format!("{n:01000}"), Type::Bool));
    let objects = format!("[{}{{}}]", "{},".repeat(100_000));
    let error = json::decode(&objects, &Type::list(Type::object(nulls))).unwrap_err();
    assert!(error.message.contains("larger than 1 GiB"), "{error}");

    let million_unknowns = b"\xc7\x0f\x0c\x83\x01\xc2\x05\xce\0\x10\0\0\x06\xce\0\x10\0\0";
    let bytes = [b"\xdc\xff\xff".to_vec(), million_unknowns.repeat(0xffff)].concat();
    let error = msgpack::decode(&bytes, &Type::list(Type::list(Type::Bool))).unwrap_err();
    assert!(error.message.contains("larger than 1 GiB"), "{error}");
}

#[test]
fn debug_output_hides_what_is_marked() {
    let value = Value::object([("a", Value::string("hunter2").with_marks(Marks::SENSITIVE))]);
    assert_eq!(format!("{value:?}"), r#"Object({"a": (sensitive)})"#);
}
