//! The text that a variable or an output becomes. It is terraform-controller's, and so Go's: another would change
//! the plans of existing Configurations.

use serde_json::{Number, Value as Json};

pub(super) fn text_of(value: &Json) -> String {
    match value {
        Json::String(text) => text.clone(),
        Json::Number(number) => float(number, -4..6, 2),
        other => json(other),
    }
}

fn json(value: &Json) -> String {
    match value {
        Json::Null | Json::Bool(_) => value.to_string(),
        Json::Number(number) => float(number, -6..21, 1),
        Json::String(text) => quoted(text),
        Json::Array(items) => format!("[{}]", items.iter().map(json).collect::<Vec<_>>().join(",")),
        Json::Object(members) => {
            let mut members: Vec<_> = members.iter().collect();
            members.sort_by_key(|(name, _)| *name);
            let members: Vec<_> =
                members.iter().map(|(name, value)| format!("{}:{}", quoted(name), json(value))).collect();
            format!("{{{}}}", members.join(","))
        }
    }
}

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
