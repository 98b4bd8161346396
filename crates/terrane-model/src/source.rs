//! Source text, and places in it.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

/// The text of one file, under the name that messages call it.
#[derive(PartialEq, Eq)]
pub struct Source {
    name: String,
    text: String,
    confidential: bool,
}

impl Source {
    /// Wraps a text so that spans can share it.
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into(), confidential: false })
    }

    /// The same text as one that may hold secrets on any line. Messages give places in it, and quote nothing.
    pub fn to_confidential(&self) -> Arc<Self> {
        Arc::new(Self { name: self.name.clone(), text: self.text.clone(), confidential: true })
    }

    /// Whether messages must not quote it.
    pub fn is_confidential(&self) -> bool {
        self.confidential
    }

    /// The name shown in messages: usually a path relative to the working directory.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The whole text.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The line and column of a byte offset. An offset past the end gives the end.
    pub fn position(&self, byte: usize) -> Position {
        let byte = self.text.floor_char_boundary(byte);
        let before = &self.text[..byte];
        let line_start = before.rfind('\n').map_or(0, |newline| newline + 1);
        Position { line: before.matches('\n').count() + 1, column: before[line_start..].chars().count() + 1, byte }
    }
}

/// A place in a [`Source`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Position {
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in characters.
    pub column: usize,
    /// Counted from 0.
    pub byte: usize,
}

/// A range of a source. It keeps the source alive, so a diagnostic can be rendered anywhere.
#[derive(Clone)]
pub struct Span {
    source: Arc<Source>,
    start: usize,
    end: usize,
}

impl Span {
    /// The bytes `range` of `source`, narrowed to what the source holds and to whole characters.
    pub fn new(source: &Arc<Source>, range: Range<usize>) -> Self {
        let start = source.text.floor_char_boundary(range.start);
        let end = source.text.ceil_char_boundary(range.end).max(start);
        Self { source: Arc::clone(source), start, end }
    }

    /// The source that this span is part of.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// The byte offsets in the source.
    pub fn range(&self) -> Range<usize> {
        self.start..self.end
    }

    /// The text that the span covers.
    pub fn text(&self) -> &str {
        &self.source.text[self.range()]
    }

    /// Where the span begins.
    pub fn start(&self) -> Position {
        self.source.position(self.start)
    }

    /// The place just after the span.
    pub fn end(&self) -> Position {
        self.source.position(self.end)
    }

    /// The smallest span that covers this one and `other`, which is in the same source.
    pub fn to(&self, other: &Span) -> Span {
        Span::new(&self.source, self.start.min(other.start)..self.end.max(other.end))
    }
}

impl PartialEq for Span {
    fn eq(&self, other: &Self) -> bool {
        self.range() == other.range() && self.source.name == other.source.name
    }
}

impl Eq for Span {}

/// Prints `main.tf:3,5`.
impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Position { line, column, .. } = self.start();
        write!(f, "{}:{line},{column}", self.source.name)
    }
}

// Sources can hold secrets, so neither type shows its text.
impl fmt::Debug for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Source").field(&self.name).finish()
    }
}
