//! The hash by which OpenTofu recognises a backend's configuration: go-cty's `Value.Hash`.

use std::fmt::Write;

use terrane_model::value::{Data, Value};

/// The CRC-32 of the text that go-cty makes of `value`.
pub(super) fn of(value: &Value) -> u32 {
    let mut text = String::new();
    write_value(value, &mut text);
    crc32fast::hash(text.as_bytes())
}

/// Writes the text that go-cty hashes for a value.
fn write_value(value: &Value, text: &mut String) {
    let (open, close) = match value.data() {
        Data::Null(_) | Data::Unknown(..) => return text.push('~'),
        Data::Bool(flag) => return text.push(if *flag { 'T' } else { 'F' }),
        Data::Number(number) => return text.push_str(&number.to_f64().to_string()),
        Data::String(string) => return quote_as_go(string, text),
        Data::List(_) | Data::Set(_) => ('[', ']'),
        Data::Tuple(_) | Data::Object(_) => ('<', '>'),
        Data::Map(_) => ('{', '}'),
    };
    text.push(open);
    let elements = value.elements().into_iter().flatten().map(|element| (None, element));
    for (key, item) in elements.chain(value.entries().into_iter().flatten().map(|(key, item)| (Some(key), item))) {
        if let (Some(key), Data::Map(_)) = (key, value.data()) {
            quote_as_go(key, text);
            text.push(':');
        }
        write_value(item, text);
        text.push(';');
    }
    text.push(close);
}

/// Writes `string` as Go's `%q` does.
fn quote_as_go(string: &str, text: &mut String) {
    text.push('"');
    for c in string.chars() {
        let _infallible = match "\x07\x08\x0c\n\r\t\x0b\"\\".find(c) {
            Some(place) => write!(text, "\\{}", &"abfnrtv\"\\"[place..=place]),
            None if c.is_ascii_control() => write!(text, "\\x{:02x}", u32::from(c)),
            None if c.is_control() || c.is_whitespace() && c != ' ' => write!(text, "\\u{:04x}", u32::from(c)),
            None => text.write_char(c),
        };
    }
    text.push('"');
}
