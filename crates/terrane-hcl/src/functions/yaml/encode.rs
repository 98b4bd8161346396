//! Writing YAML. The text ends up in resource arguments, so it must equal OpenTofu's byte for byte.

use std::fmt::Write;

use crate::limits::MAX_TEXT;
use terrane_model::value::{Data, Value};

/// A quoted string is folded at the first space beyond this column.
const WIDTH: usize = 80;

/// The most bytes in a key that shares its line with its value.
const MAX_INLINE_KEY: usize = 128;

/// What comes before a node on its line.
#[derive(Clone, Copy, PartialEq)]
enum After {
    Nothing,
    /// `-`, or the `?` or `:` of a long key. A block may start on the same line.
    Indicator,
    /// `"key":`. A block starts on the next line.
    Key,
}

#[derive(Default)]
struct Emitter {
    out: String,
    column: usize,
}

/// A wholly known value as a YAML document. One that is over the limit of length lacks its later indentation.
pub(super) fn document(value: &Value) -> String {
    let mut emitter = Emitter::default();
    emitter.node(value, 0, After::Nothing);
    emitter.new_line(0);
    // A bare word could run on into whatever follows it.
    if value.depth() == 0 && value.as_str().is_none() {
        emitter.out.push_str("...\n");
    }
    emitter.out
}

fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

fn is_printable(c: char) -> bool {
    matches!(c, '\n' | ' '..='~' | '\u{a0}'..='\u{fffd}') && c != '\u{feff}'
}

/// Whether a string is written as a `|` block: it has lines, and nothing in them that a reader could miss.
fn is_block(text: &str) -> bool {
    let trailing_space = text.split(is_break).any(|line| line.ends_with(' '));
    text.contains('\n') && !trailing_space && text.chars().all(is_printable)
}

impl Emitter {
    fn push(&mut self, text: &str) {
        self.out.push_str(text);
        self.column += text.chars().count();
    }

    fn new_line(&mut self, indent: usize) {
        if self.column > 0 {
            self.out.push('\n');
        }
        if self.out.len() <= MAX_TEXT {
            self.out.extend(std::iter::repeat_n(' ', indent));
        }
        self.column = indent;
    }

    /// Writes a node. If it is a block, its lines start at `indent`.
    fn node(&mut self, value: &Value, indent: usize, after: After) {
        let is_empty = *value.length_bounds().end() == 0;
        let starts_below = after == After::Key && value.depth() > 0 && !is_empty;
        if after != After::Nothing && !starts_below {
            self.push(" ");
        }
        match value.data() {
            Data::List(_) | Data::Set(_) | Data::Tuple(_) if is_empty => self.push("[]"),
            Data::Map(_) | Data::Object(_) if is_empty => self.push("{}"),
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
                // Under a key, the dashes are indentation enough.
                let indent = if starts_below { indent - 2 } else { indent };
                for (index, item) in items.iter().enumerate() {
                    if index > 0 || starts_below {
                        self.new_line(indent);
                    }
                    self.push("-");
                    self.node(item, indent + 2, After::Indicator);
                }
            }
            Data::Map(entries) | Data::Object(entries) => {
                for (index, (key, item)) in entries.iter().enumerate() {
                    if index > 0 || starts_below {
                        self.new_line(indent);
                    }
                    self.entry(key, item, indent);
                }
            }
            Data::String(text) => self.string(text, indent.max(2)),
            Data::Bool(value) => self.push(&value.to_string()),
            Data::Number(number) => self.push(&number.to_string()),
            Data::Null(_) | Data::Unknown(..) => self.push("null"),
        }
    }

    fn entry(&mut self, key: &str, value: &Value, indent: usize) {
        let inline = key.len() <= MAX_INLINE_KEY && !key.contains(is_break);
        if inline {
            self.quoted(key, None);
        } else {
            self.push("? ");
            self.string(key, indent + 2);
            self.new_line(indent);
        }
        self.push(":");
        self.node(value, indent + 2, if inline { After::Key } else { After::Indicator });
    }

    fn string(&mut self, text: &str, indent: usize) {
        if is_block(text) { self.block(text, indent) } else { self.quoted(text, Some(indent)) }
    }

    fn block(&mut self, text: &str, indent: usize) {
        self.push(if text.starts_with(|c| c == ' ' || is_break(c)) { "|2" } else { "|" });
        let before_last_break = text.strip_suffix(is_break);
        let keep = before_last_break.is_some_and(|rest| rest.is_empty() || rest.ends_with(is_break));
        if before_last_break.is_none() || keep {
            self.push(if keep { "+" } else { "-" });
        }
        self.new_line(0);
        for line in text.split_inclusive(is_break) {
            if !line.starts_with(is_break) {
                self.new_line(indent);
            }
            self.push(line);
            if line.ends_with(is_break) {
                self.column = 0;
            }
        }
    }

    /// Writes a string in double quotes, folding it to `indent` if there is one.
    fn quoted(&mut self, text: &str, indent: Option<usize>) {
        const SHORT: &str = "\0\x07\x08\t\n\x0b\x0c\r\x1b\"\\\u{85}\u{a0}\u{2028}\u{2029}";
        const LETTERS: &str = "0abtnvfre\"\\N_LP";
        // OpenTofu's YAML library asks of each character whether it is a byte order mark, but looks at the first.
        let escapes_all = text.starts_with('\u{feff}');
        self.push("\"");
        for (offset, c) in text.char_indices() {
            let foldable = c == ' ' && !escapes_all && self.column > WIDTH && offset > 0 && offset + 1 < text.len();
            if foldable
                && !text[..offset].ends_with(' ')
                && let Some(indent) = indent
            {
                self.new_line(indent);
                if text[offset + 1..].starts_with(' ') {
                    self.push("\\");
                }
            } else if !escapes_all && is_printable(c) && !is_break(c) && !matches!(c, '"' | '\\') {
                self.push(c.encode_utf8(&mut [0; 4]));
            } else {
                let mut escape = "\\".to_owned();
                _ = match (SHORT.chars().zip(LETTERS.chars()).find(|(short, _)| *short == c), u32::from(c)) {
                    (Some((_, letter)), _) => write!(escape, "{letter}"),
                    (None, code @ ..=0xff) => write!(escape, "x{code:02X}"),
                    (None, code @ ..=0xffff) => write!(escape, "u{code:04X}"),
                    (None, code) => write!(escape, "U{code:08X}"),
                };
                self.push(&escape);
            }
        }
        self.push("\"");
    }
}
