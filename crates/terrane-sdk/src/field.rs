//! Paths to arguments.

use std::marker::PhantomData;

use terrane_model::value::{Path, Step, Type};

use crate::{Json, Map};

/// The path from an `Of` to an argument of the type `T`, for
/// [`Options::ignore_changes`](crate::Options::ignore_changes).
///
/// A generated struct has a constant for each of its arguments: `NodePool::NODE_CONFIG.then(NodeConfig::LABELS)`.
#[derive(Debug)]
pub struct Field<T = Json, Of = Json> {
    first: &'static str,
    rest: Vec<Step>,
    /// It ends at a list of at most one object, which stands for that object.
    ends_in_list: bool,
    types: PhantomData<fn(Of) -> T>,
}

impl<T, Of> Field<T, Of> {
    pub(crate) const fn starting(first: &'static str, ends_in_list: bool) -> Self {
        Self { first, rest: Vec::new(), ends_in_list, types: PhantomData }
    }

    /// The argument `name`.
    pub const fn new(name: &'static str) -> Self {
        Self::starting(name, false)
    }

    /// An argument within this one.
    pub fn then<U>(self, inner: Field<U, T>) -> Field<U, Of> {
        let into_list = self.ends_in_list.then_some(Step::Index(0));
        let ends_in_list = inner.ends_in_list;
        Field { ends_in_list, ..self.extended(into_list.into_iter().chain(inner.into_path().0)) }
    }

    fn extended<U>(mut self, steps: impl IntoIterator<Item = Step>) -> Field<U, Of> {
        self.rest.extend(steps);
        Field { rest: self.rest, ..Field::new(self.first) }
    }

    pub(crate) fn into_path(self) -> Path {
        std::iter::once(Step::Attribute(self.first.into())).chain(self.rest).collect()
    }
}

impl<T, Of> Field<Vec<T>, Of> {
    /// One element of this list.
    pub fn at(self, index: usize) -> Field<T, Of> {
        self.extended([Step::Index(index)])
    }
}

impl<T, Of> Field<Map<T>, Of> {
    /// One entry of this map.
    pub fn key(self, key: &str) -> Field<T, Of> {
        self.extended([Step::Key(key.into())])
    }
}

impl<Of> Field<Json, Of> {
    /// One element of this list. A block is a list even if there can be only one.
    pub fn at(self, index: usize) -> Self {
        self.extended([Step::Index(index)])
    }

    /// One entry of this map, or one attribute of this object.
    pub fn key(self, key: &str) -> Self {
        self.extended([Step::Key(key.into())])
    }
}

impl Field {
    /// The argument `name` of an untyped resource.
    pub const fn untyped(name: &'static str) -> Self {
        Self::new(name)
    }
}

/// Why a path leads nowhere in a type.
pub(crate) enum NoSuchField {
    InSet,
    Missing { step: Step, kind: &'static str },
}

impl std::fmt::Display for NoSuchField {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::InSet => f.write_str("it leads into a set, whose elements have no places"),
            Self::Missing { step, kind } => write!(f, "there is no {step} in that {kind}"),
        }
    }
}

/// Fails if no value of the type `ty` has a part at `path`.
pub(crate) fn check(path: &[Step], ty: &Type) -> Result<(), NoSuchField> {
    let Some((step, rest)) = path.split_first() else { return Ok(()) };
    let inner = match (ty, step) {
        (Type::Dynamic, _) => return Ok(()),
        (Type::Set(_), _) => return Err(NoSuchField::InSet),
        (_, Step::Index(index)) => ty.at_index(*index),
        (_, Step::Attribute(key) | Step::Key(key)) => ty.at_key(key),
        (_, Step::Element(_)) => None,
    };
    check(rest, inner.ok_or_else(|| NoSuchField::Missing { step: step.clone(), kind: ty.kind() })?)
}
