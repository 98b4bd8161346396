//! The vocabulary of terrane: addresses, schemas, diagnostics, state, plans and the engine's traits.

mod diagnostic;
mod source;

pub use diagnostic::{Diagnostic, Diagnostics, Severity};
pub use source::{Position, Source, Span};
pub use terrane_value as value;
