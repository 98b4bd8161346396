//! Strings: their normal form, and Go's quoting, on which the order of sets depends.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::Arc;

use unicode_normalization::char::is_combining_mark;
use unicode_normalization::{UnicodeNormalization, is_nfc};

/// A shared, immutable string.
pub type Str = Arc<str>;

/// `text` in Unicode's NFC, the form of every string and key in a value.
pub fn normalize(text: &str) -> Cow<'_, str> {
    if text.is_ascii() || is_nfc(text) { Cow::Borrowed(text) } else { Cow::Owned(text.nfc().collect()) }
}

pub(crate) fn normalize_key(key: impl Into<Str>) -> Str {
    let key = key.into();
    match normalize(&key) {
        Cow::Borrowed(_) => key,
        Cow::Owned(normal) => normal.into(),
    }
}

/// `entries` by the normal form of their keys. The last of equal keys wins.
pub(crate) fn by_normal_key<T>(entries: impl IntoIterator<Item = (impl Into<Str>, T)>) -> BTreeMap<Str, T> {
    let entries: Vec<_> = entries.into_iter().map(|(key, item)| (normalize_key(key), item)).collect();
    // This sorts, and the sort is compiled anew for each type that it is given. So every caller's is a `Vec`.
    BTreeMap::from_iter(entries)
}

/// Whether `c` is a letter, mark, number, punctuation, symbol or the ASCII space.
pub fn is_printable(c: char) -> bool {
    if c.is_ascii() { !c.is_ascii_control() } else { is_combining_mark(c) || c.escape_debug().len() == 1 }
}

/// `text` between double quotes with unprintable characters escaped, as Go's `%q` writes it.
pub fn quote(text: &str) -> String {
    let mut out = String::with_capacity(text.len() + 2);
    push_quoted(&mut out, text);
    out
}

pub(crate) fn push_quoted(out: &mut String, text: &str) {
    out.push('"');
    for c in text.chars() {
        match c {
            '"' => out.push_str("\\\""),
            '\\' => out.push_str("\\\\"),
            '\x07' => out.push_str("\\a"),
            '\x08' => out.push_str("\\b"),
            '\x0c' => out.push_str("\\f"),
            '\n' => out.push_str("\\n"),
            '\r' => out.push_str("\\r"),
            '\t' => out.push_str("\\t"),
            '\x0b' => out.push_str("\\v"),
            _ if is_printable(c) => out.push(c),
            '\0'..='\x7f' => _ = write!(out, "\\x{:02x}", u32::from(c)),
            '\u{80}'..='\u{ffff}' => _ = write!(out, "\\u{:04x}", u32::from(c)),
            _ => _ = write!(out, "\\U{:08x}", u32::from(c)),
        }
    }
    out.push('"');
}
