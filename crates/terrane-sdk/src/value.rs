//! Values to look at: those of a plan, of a stack's outputs and of mocks.

use std::fmt;

use terrane_model::Diagnostic;
use terrane_model::value::{self as raw, Marks, Step, Type};

use crate::Data;
use crate::evaluation::select;

/// A value that a run has computed. Parts of it may be unknown or secret, and `Debug` hides the secret ones.
#[derive(Clone, PartialEq)]
pub struct Value(pub(crate) raw::Value);

impl Value {
    pub(crate) fn null() -> Self {
        Self(raw::Value::null(Type::Dynamic))
    }

    /// An attribute of an object or an entry of a map. It is null if there is none.
    pub fn get(&self, key: &str) -> Self {
        self.part(&Step::Key(key.into()))
    }

    /// An element of a list or a set. It is null if there is none.
    pub fn at(&self, index: usize) -> Self {
        self.part(&Step::Index(index))
    }

    fn part(&self, step: &Step) -> Self {
        select(&self.0, step).map_or_else(Self::null, |part| Self(part.with_marks(self.0.marks())))
    }

    /// Whether it is known to be null.
    pub fn is_null(&self) -> bool {
        self.0.is_null()
    }

    /// Whether all of it is known.
    pub fn is_known(&self) -> bool {
        self.0.is_wholly_known()
    }

    /// Whether any part of it is secret.
    pub fn is_secret(&self) -> bool {
        self.0.deep_marks().contains(Marks::SENSITIVE)
    }

    /// The value as a Rust value, even if it is secret. Fails if it is not known, or is of another type.
    pub fn read<T: Data>(&self) -> Result<T, crate::Diagnostics> {
        let refuse = |why: String| {
            crate::Diagnostics::of(Diagnostic::error("Invalid value", format!("It cannot be read: {why}.")))
        };
        if !self.is_known() {
            return Err(refuse("it is not known until apply".into()));
        }
        T::decode(&self.0.unmarked_deep()).map_err(|why| refuse(why.message))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inner = |value: &raw::Value| Self(value.clone());
        match (self.0.elements(), self.0.entries()) {
            _ if !self.0.marks().is_empty() => f.write_str("(secret)"),
            _ if !self.0.is_known() => f.write_str("(unknown)"),
            _ if self.0.is_null() => f.write_str("null"),
            (Some(items), _) => f.debug_list().entries(items.iter().map(inner)).finish(),
            (_, Some(entries)) => f.debug_map().entries(entries.iter().map(|(key, it)| (key, inner(it)))).finish(),
            (None, None) => self.0.fmt(f),
        }
    }
}
