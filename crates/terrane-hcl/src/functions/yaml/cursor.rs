//! A place in a YAML text, and the classes of its characters.

use crate::limits::Excess;

/// Why a text was not read.
pub(super) enum Mistake {
    Invalid { line: usize, reason: String },
    Excess(Excess),
}

pub(super) type Parsed<T> = Result<T, Mistake>;

/// What [`Cursor::peek`] gives past the end. A text that holds this character is refused before it is read.
pub(super) const END: char = '\0';

pub(super) fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t')
}

pub(super) fn is_break(c: char) -> bool {
    matches!(c, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}

pub(super) fn ends_line(c: char) -> bool {
    is_break(c) || c == END
}

pub(super) fn ends_word(c: char) -> bool {
    is_blank(c) || ends_line(c)
}

/// Whether `c` may be in the name of an anchor, a directive or a tag's handle.
pub(super) fn is_in_name(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '_' | '-')
}

#[derive(Clone, Copy)]
pub(super) struct Cursor<'a> {
    rest: &'a str,
    /// Counted from 1.
    pub(super) line: usize,
    /// Counted in characters, from 0.
    pub(super) column: usize,
}

impl<'a> Cursor<'a> {
    /// The start of `text`, unless it has a character that YAML forbids.
    pub(super) fn new(text: &'a str) -> Parsed<Self> {
        let start = Self { rest: text.trim_start_matches('\u{feff}'), line: 1, column: 0 };
        let forbidden =
            |c: char| (c.is_control() && !is_blank(c) && !is_break(c)) || matches!(c, '\u{fffe}' | '\u{ffff}');
        match text.find(forbidden) {
            None => Ok(start),
            Some(at) => Self { line: 1 + text[..at].matches('\n').count(), ..start }
                .refuse("control characters are not allowed"),
        }
    }

    pub(super) fn refuse<T>(&self, reason: impl Into<String>) -> Parsed<T> {
        Err(Mistake::Invalid { line: self.line, reason: reason.into() })
    }

    pub(super) fn peek(&self) -> char {
        self.rest.chars().next().unwrap_or(END)
    }

    pub(super) fn second(&self) -> char {
        self.rest.chars().nth(1).unwrap_or(END)
    }

    /// Whether `mark` is next, and is not the start of a longer word.
    pub(super) fn at_word(&self, mark: &str) -> bool {
        self.rest.strip_prefix(mark).is_some_and(|after| after.chars().next().is_none_or(ends_word))
    }

    /// Whether this line begins or ends a document.
    pub(super) fn at_document_marker(&self) -> bool {
        self.column == 0 && (self.at_word("---") || self.at_word("..."))
    }

    /// Passes one character that is not a line break.
    pub(super) fn take(&mut self) -> char {
        let next = self.peek();
        self.rest = self.rest.get(next.len_utf8()..).unwrap_or_default();
        self.column += 1;
        next
    }

    /// Passes `wanted` if it is next.
    pub(super) fn eat(&mut self, wanted: &str) -> bool {
        let Some(after) = self.rest.strip_prefix(wanted) else { return false };
        self.rest = after;
        self.column += wanted.len();
        true
    }

    /// Passes the characters on this line that are `wanted`.
    pub(super) fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let (taken, after) =
            self.rest.split_at(self.rest.find(|c| is_break(c) || !wanted(c)).unwrap_or(self.rest.len()));
        self.rest = after;
        self.column += taken.chars().count();
        taken
    }

    pub(super) fn take_line(&mut self) -> &'a str {
        self.take_while(|_| true)
    }

    /// Passes a line break, and gives the character that it stands for in a string.
    pub(super) fn take_break(&mut self) -> Option<char> {
        let next = self.peek();
        if !is_break(next) {
            return None;
        }
        if !self.eat("\r\n") {
            self.take();
        }
        self.line += 1;
        self.column = 0;
        Some(if matches!(next, '\u{2028}' | '\u{2029}') { next } else { '\n' })
    }

    /// Passes the end of a line that may hold nothing more than a comment.
    pub(super) fn finish_line(&mut self) -> Parsed<()> {
        self.take_while(is_blank);
        if self.peek() == '#' {
            self.take_line();
        }
        if !ends_line(self.peek()) {
            return self.refuse("only a comment may follow on this line");
        }
        self.take_break();
        Ok(())
    }
}
