//! What can go wrong, and with which entry.

use std::fmt;

use crate::PathError;

/// A problem with an Input, or with what one of its entries found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct Error {
    /// The index and the `into` of the entry, if the problem is with one.
    pub entry: Option<(usize, String)>,
    /// What is wrong.
    pub problem: Problem,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.entry {
            Some((index, into)) => write!(f, "spec.extraResources[{index}] (into {into:?}): {}", self.problem),
            None => self.problem.fmt(f),
        }
    }
}

/// What is wrong. It names fields and types, and never an object's values.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// A field is unknown, missing, of the wrong type or at odds with another.
    #[error("{}{}{reason}", field, if field.is_empty() { "" } else { ": " })]
    Invalid {
        /// Its path, from the entry if there is one. Empty for the entry or Input itself.
        field: String,
        /// What is wrong with it.
        reason: String,
    },
    /// A required field of the composite gave no string.
    #[error("{field}: cannot read {path:?} from the composite as it was observed, without any step's changes: {cause}")]
    Composite {
        /// The entry's field that holds the path.
        field: String,
        /// The path.
        path: String,
        /// Why it gave no string.
        cause: PathError,
    },
    /// A required Reference found nothing.
    #[error("the object that ref.name names does not exist")]
    NotFound,
    /// A Reference found several objects.
    #[error("ref.name matches {found} objects, and must match one")]
    Ambiguous {
        /// How many.
        found: usize,
    },
    /// A Selector found fewer than `minMatch`.
    #[error("selector.minMatch is {wanted}, and the number of matching objects is {found}")]
    TooFew {
        /// `minMatch`.
        wanted: u64,
        /// How many there are.
        found: usize,
    },
    /// The objects cannot be put in order.
    #[error("selector.sortByFieldPath: cannot sort by {path:?}: {reason}")]
    Sort {
        /// The path.
        path: String,
        /// Why the path is invalid, or its values cannot be compared.
        reason: String,
    },
}

impl Problem {
    pub(crate) fn invalid(field: impl Into<String>, reason: impl Into<String>) -> Self {
        Self::Invalid { field: field.into(), reason: reason.into() }
    }

    /// Whether too few objects were found, so that the problem goes away when more exist.
    pub fn is_shortage(&self) -> bool {
        matches!(self, Self::NotFound | Self::TooFew { .. })
    }
}
