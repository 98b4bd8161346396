use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use terrane_select::{FieldPath, PathError};

fn get(path: &str) -> Result<Value, PathError> {
    let document = json!({
        "a": [{"b": "ab"}, ["inner"]],
        "m": {"7": "seven", "x.y/z": "dotted", "*": "star", "+1": "plus", "4294967296": "big", "é": "accent", "": "empty"},
        "nil": null,
        "text": "t",
    });
    FieldPath::parse(path)?.get(&document).cloned()
}

#[test]
fn every_spelling_reaches_its_value() {
    for (path, value) in [
        ("a[0].b", "ab"),
        ("a[0]b", "ab"),
        ("a[00][b]", "ab"),
        ("[a][1][0]", "inner"),
        ("m.7", "seven"),
        ("m['7']", "seven"),
        ("m[\"'7\"]", "seven"),
        ("'m'.\"7\"", "seven"),
        ("m[x.y/z]", "dotted"),
        ("m[*]", "star"),
        ("m[+1]", "plus"),
        ("m[4294967296]", "big"),
        ("m.é", "accent"),
        ("m['']", "empty"),
    ] {
        assert_eq!(get(path), Ok(json!(value)), "{path}");
    }
}

#[test]
fn malformed_absent_and_mistyped_are_told_apart() {
    for path in ["", ".a", "a.", "a..b", "a.[0]", "a[]", "a[0", "a]", "a[0]]", "a[[0]]", "a[0].", "."] {
        assert!(matches!(get(path), Err(PathError::Malformed(_))), "{path}");
    }
    for path in ["gone", "gone[0]", "a[2]", "a[4294967295]", "nil.x", "m.gone.deeper"] {
        assert_eq!(get(path), Err(PathError::Absent), "{path}");
    }
    for path in ["m[7]", "nil[0]", "a.0", "a['0']", "text.x", "text[0]"] {
        assert!(matches!(get(path), Err(PathError::WrongType { .. })), "{path}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_key_in_quotes_and_brackets_is_read_as_it_is(keys in prop::collection::vec("[a0.é/* -]{0,4}", 1..4)) {
        let document = keys.iter().rev().fold(json!("found"), |inner, key| json!({key: inner}));
        let path: String = keys.iter().map(|key| format!("['{key}']")).collect();
        prop_assert_eq!(FieldPath::parse(&path).unwrap().string(&document), Ok("found"));
    }
}
