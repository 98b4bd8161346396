//! Errors and warnings. They are this crate's own types, so that the engine's stay free to change.

use std::fmt;
use std::ops::Deref;

/// Whether a diagnostic stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Severity {
    /// The run fails.
    Error,
    /// The run goes on.
    Warning,
}

/// A place in a program, a module or a Spec.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The file's name.
    pub file: String,
    /// Counted from 1.
    pub line: usize,
    /// Counted from 1, in characters.
    pub column: usize,
}

/// One problem: what it is, where it is, and what to do about it. It never holds a secret.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Diagnostic {
    /// Whether it stops the run.
    pub severity: Severity,
    /// A short title, such as `Unsupported argument`. It is OpenTofu's, where that has one.
    pub summary: String,
    /// Whole sentences that say what is wrong and what to do.
    pub detail: String,
    /// The call or the text at fault.
    pub location: Option<Location>,
    /// The object that was being worked on, such as `aws_vpc.main`.
    pub address: Option<String>,
    /// The path to the argument at fault, such as `.node_config[0].labels`.
    pub path: Option<String>,
}

impl Diagnostic {
    fn of(found: terrane_model::Diagnostic) -> Self {
        let severity = if found.is_error() { Severity::Error } else { Severity::Warning };
        let location = found.span.map(|span| {
            let start = span.start();
            Location { file: span.source().name().into(), line: start.line, column: start.column }
        });
        let path = found.path.map(|path| path.to_string());
        Self {
            severity,
            summary: found.summary,
            detail: found.detail,
            location,
            address: found.about.map(|about| about.to_string()),
            path,
        }
    }

    /// Whether it fails the run.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// The problems found in one pass, as a slice. As the `Err` of a `Result` it holds at least one error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    pub(crate) fn of(found: impl Into<terrane_model::Diagnostics>) -> Self {
        Self(found.into().into_iter().map(Diagnostic::of).collect())
    }
}

impl Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a> IntoIterator for &'a Diagnostics {
    type Item = &'a Diagnostic;
    type IntoIter = std::slice::Iter<'a, Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

/// Prints `src/main.rs:3:5`.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.file, self.line, self.column)
    }
}

/// The location, the summary and the detail.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let location = self.location.as_ref().map(Location::to_string).unwrap_or_default();
        let parts = [&*location, &self.summary, &self.detail].into_iter().filter(|part| !part.is_empty());
        f.write_str(&Vec::from_iter(parts).join(": "))
    }
}

/// Each diagnostic on a line of its own.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.iter().map(Diagnostic::to_string)).join("\n"))
    }
}

impl std::error::Error for Diagnostics {}
