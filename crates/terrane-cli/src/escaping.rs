//! The last guard before the terminal. The renderers escape what they quote, and this catches what has none: JSON,
//! lists of names, prompts and the log.

use std::borrow::Cow;
use std::fmt::Write;

use terrane_run::render::is_harmful;

/// What may stand between `ESC [` and `m`: the styles that terrane uses, none of which hides or moves text.
const STYLES: [&str; 9] = ["0", "1", "4", "31", "32", "33", "36", "90", "1;32"];

/// `text` with `\uXXXX` for each character that could drive a terminal, which in JSON means the same. Line ends stay,
/// and with `colour` so do terrane's styles.
pub(crate) fn escaped(text: &str, colour: bool) -> Cow<'_, str> {
    if text.bytes().all(|byte| matches!(byte, b' '..=b'~' | b'\n')) {
        return text.into();
    }
    let mut out = String::new();
    let mut copied = 0;
    for (at, c) in text.char_indices().filter(|(_, c)| *c != '\n' && is_harmful(*c)) {
        let rest = &text[at..];
        if !(rest.starts_with("\r\n") || colour && begins_with_style(rest)) {
            _ = write!(out, "{}\\u{:04x}", &text[copied..at], u32::from(c));
            copied = at + c.len_utf8();
        }
    }
    if copied == 0 { text.into() } else { (out + &text[copied..]).into() }
}

fn begins_with_style(text: &str) -> bool {
    let is_style =
        |rest: &str| STYLES.iter().any(|style| rest.strip_prefix(style).is_some_and(|end| end.starts_with('m')));
    text.strip_prefix("\x1b[").is_some_and(is_style)
}
