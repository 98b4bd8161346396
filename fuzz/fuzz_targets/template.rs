//! Templates, and through them expressions and functions: one is refused with a reason, or has a value that a provider
//! could be sent. No message quotes a sensitive variable.

#![no_main]

use std::collections::BTreeMap;

use terrane_fuzz::{OneFile, check_refusal};
use terrane_model::value::{Marks, Type, Value, msgpack};

/// Digits, so that it passes for a number too.
fn secret() -> String {
    (u64::MAX / 7).to_string()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    // It is slow by design.
    if text.contains("bcrypt") {
        return;
    }
    let variables = Value::object([
        ("list", Value::list(Type::String, ["a".into(), "é".into()])),
        ("map", Value::map(Type::Number, [("a", 1.into()), ("b", Value::unknown(Type::Number))])),
        ("later", Value::unknown(Type::String).refine_prefix("a-")),
        ("anything", Value::dynamic()),
        ("secret", Value::string(secret()).with_marks(Marks::SENSITIVE)),
    ]);
    let variables = BTreeMap::from([("variables".into(), variables)]);
    match terrane_hcl::evaluate_with(r#"templatefile("t", variables)"#, OneFile::new("t", text), &variables) {
        Ok(value) => {
            let sent = msgpack::encode(&value, &Type::Dynamic).expect("every value can be encoded");
            msgpack::decode(&sent, &Type::Dynamic).expect("what was encoded decodes");
        }
        Err(problems) => {
            check_refusal(&problems);
            assert!(!problems.to_string().contains(&secret()) || text.contains(&secret()));
        }
    }
});
