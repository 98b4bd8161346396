//! Places in a program's Rust source.

use std::panic::Location;

use terrane_model::{Diagnostic, Source, Span};

/// Where the program made a call.
#[derive(Clone, Copy)]
pub(crate) struct Site(&'static Location<'static>);

impl Site {
    #[track_caller]
    pub(crate) fn caller() -> Self {
        Self(Location::caller())
    }

    /// A program runs far from its source, so this is a place in a blank text, which messages do not quote.
    pub(crate) fn span(self) -> Span {
        let before = |place: u32| place.saturating_sub(1) as usize;
        let blank = "\n".repeat(before(self.0.line())) + &" ".repeat(before(self.0.column()));
        let end = blank.len();
        Span::new(&Source::new(self.0.file(), blank).to_confidential(), end..end)
    }

    pub(crate) fn error(self, summary: &str, detail: impl Into<String>) -> Diagnostic {
        Diagnostic::error(summary, detail).at(&self.span())
    }
}

/// Prints `src/main.rs:3:5`.
impl std::fmt::Display for Site {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}
