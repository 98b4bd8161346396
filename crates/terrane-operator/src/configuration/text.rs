//! The text that a variable or an output becomes. It is terraform-controller's, and so Go's: another would change
//! the plans of existing Configurations.

use serde_json::{Number, Value as Json};

/// The text that terraform-controller makes of `value`. Every number is a double, and a large or small one on its own
/// has an exponent.
pub(super) fn text_of(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Number(number) => float(number, -4..6, 2),
        other => json(other, |number| float(number, -6..21, 1)),
    }
}

/// Like [`text_of`], except that a whole number keeps all its digits, and a number on its own has no exponent.
pub(super) fn exact_text_of(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Number(number) if number.is_f64() => number.as_f64().unwrap_or_default().to_string(),
        other => json(other, |number| if number.is_f64() { float(number, -6..21, 1) } else { number.to_string() }),
    }
}

fn json(value: &Json, numeral: fn(&Number) -> String) -> String {
    match value {
        Json::Null | Json::Bool(_) => value.to_string(),
        Json::Number(number) => numeral(number),
        Json::String(text) => quoted(text),
        Json::Array(items) => format!("[{}]", items.iter().map(|it| json(it, numeral)).collect::<Vec<_>>().join(",")),
        Json::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(name, _)| *name);
            let members: Vec<_> =
                members.iter().map(|(name, value)| format!("{}:{}", quoted(name), json(value, numeral))).collect();
            format!("{{{}}}", members.join(","))
        }
    }
}

/// A JSON string as Go writes it, with the characters escaped that are unsafe in HTML.
fn quoted(text: &str) -> String {
    let escaped = ['<', '>', '&', '\u{2028}', '\u{2029}'].into_iter();
    escaped.fold(Json::from(text).to_string(), |text, c| text.replace(c, &format!("\\u{:04x}", u32::from(c))))
}

/// The shortest digits that read back as the same double. An exponent outside `plain` is written, in `width` digits.
fn float(number: &Number, plain: std::ops::Range<i32>, width: usize) -> String {
    let number = number.as_f64().unwrap_or_default();
    let scientific = format!("{number:e}");
    let parts = scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    match parts.filter(|(_, exponent)| !plain.contains(exponent)) {
        Some((digits, exponent)) => format!("{digits}e{exponent:+0width$}", width = width + 1),
        None => number.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_variables_numbers_keep_their_digits() {
        for (value, expected) in [
            (json!(123_456_789_012_i64), "123456789012"),
            (json!(9_007_199_254_740_993_i64), "9007199254740993"),
            (json!(-0.00001), "-0.00001"),
            (json!({ "a": [9_007_199_254_740_993_i64, 2.5, "<"] }), r#"{"a":[9007199254740993,2.5,"\u003c"]}"#),
        ] {
            assert_eq!(exact_text_of(&value), expected);
        }
    }

    #[test]
    fn values_read_as_go_prints_them() {
        for (value, expected) in [
            (json!("a <b>"), "a <b>"),
            (json!(true), "true"),
            (json!(null), "null"),
            (json!(0), "0"),
            (json!(999_999), "999999"),
            (json!(1_000_000), "1e+06"),
            (json!(123_456_789_012_i64), "1.23456789012e+11"),
            (json!(-0.00001), "-1e-05"),
            (json!(2.5), "2.5"),
            (json!(["x", 1_000_000, 1e21, 1e-7]), r#"["x",1000000,1e+21,1e-7]"#),
            (json!({ "b": "<&>", "a": [null] }), r#"{"a":[null],"b":"\u003c\u0026\u003e"}"#),
        ] {
            assert_eq!(text_of(&value), expected);
        }
    }
}
