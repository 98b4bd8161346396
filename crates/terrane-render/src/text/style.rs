//! Colour, wrapping, and keeping others' text from driving the terminal.

use std::borrow::Cow;
use std::fmt::Display;

use terrane_hcl::syntax::is_identifier;
use terrane_model::value::quote;

/// The column that prose wraps at.
pub(super) const WIDTH: usize = 78;

/// A terminal's graphic rendition, by its number.
#[derive(Clone, Copy)]
pub(super) enum Style {
    Bold = 1,
    Underline = 4,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
    Grey = 90,
}

/// Applies styles, if colour is on.
#[derive(Clone, Copy, Default)]
pub(super) struct Paint(pub(super) bool);

impl Paint {
    pub(super) fn with(self, style: Style, text: impl Display) -> String {
        if self.0 { format!("\x1b[{}m{text}\x1b[0m", style as u8) } else { text.to_string() }
    }

    pub(super) fn strong(self, style: Style, text: impl Display) -> String {
        if self.0 { format!("\x1b[1m{}", self.with(style, text)) } else { text.to_string() }
    }
}

/// Whether `c` could drive a terminal, break a line, or change the direction in which text is shown.
pub fn is_harmful(c: char) -> bool {
    let is_directional =
        matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    (c.is_control() && c != '\t') || is_directional || matches!(c, '\u{2028}' | '\u{2029}')
}

/// One line of text with escapes in place of line breaks, control characters and overrides of its direction.
pub fn harmless(text: &str) -> Cow<'_, str> {
    if !text.contains(is_harmful) {
        return text.into();
    }
    let mut out = String::new();
    for c in text.chars() {
        if is_harmful(c) { out.extend(c.escape_default()) } else { out.push(c) }
    }
    out.into()
}

/// A name as it would be written in a configuration.
pub(super) fn name(text: &str) -> Cow<'_, str> {
    if is_identifier(text) { text.into() } else { quote(text).into() }
}

/// Breaks each line between words to fit `width`. An indented line is taken to be laid out already.
pub fn wrap(text: &str, width: usize) -> String {
    let mut out = String::new();
    for line in text.lines().map(harmless) {
        let mut column = 0;
        let indented = line.starts_with([' ', '\t']);
        for (index, word) in line.split(' ').enumerate() {
            let length = word.chars().count();
            if index > 0 {
                let fits = indented || column + 1 + length <= width;
                out.push(if fits { ' ' } else { '\n' });
                column = if fits { column + 1 } else { 0 };
            }
            out.push_str(word);
            column += length;
        }
        out.push('\n');
    }
    out
}
