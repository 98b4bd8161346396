//! Crossplane's field paths: one is malformed, or can be looked up, and can be extended by a step.

#![no_main]

use serde_json::json;
use terrane_select::{FieldPath, PathError};

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(path) = FieldPath::parse(text) else { return };
    let document = json!({"a": [{"b": "ab"}, ["inner"]], "m": {"7": "seven", "x.y": {"b": 1}, "": null}});
    let found = path.get(&document);
    assert!(!matches!(found, Err(PathError::Malformed(_))));

    let longer = format!("{text}.b");
    let further = FieldPath::parse(&longer).expect("a path and a step are a path").get(&document);
    assert_eq!(further.ok(), found.ok().and_then(|found| found.get("b")));
});
