//! Crossplane's field paths.

use crate::{Node, Shape};

/// A path such as `spec.zones[0].id` or `metadata.labels[example.org/team]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FieldPath<'a>(Vec<Segment<'a>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Segment<'a> {
    Key(&'a str),
    Index(u32),
}

/// Why a path gave no value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PathError {
    /// The text is not a path.
    #[error("the path is malformed: {0}")]
    Malformed(&'static str),
    /// Nothing is there.
    #[error("there is no such field")]
    Absent,
    /// The path leads to, or through, a value of another type.
    #[error("the path meets {found} where it needs {needed}")]
    WrongType {
        /// The type that is there.
        found: &'static str,
        /// The type that would do.
        needed: &'static str,
    },
}

impl<'a> FieldPath<'a> {
    /// Reads a path. Digits in brackets index a list; all else is a key, without the quotes at its ends.
    pub fn parse(text: &'a str) -> Result<Self, PathError> {
        let key = |text: &'a str| Segment::Key(text.trim_matches(['\'', '"']));
        let mut segments = Vec::new();
        let mut rest = text;
        while segments.is_empty() || !rest.is_empty() {
            if let Some(opened) = rest.strip_prefix('[') {
                let (inside, after) = opened.split_once(']').ok_or(PathError::Malformed("a [ is not closed"))?;
                if inside.is_empty() || inside.contains('[') {
                    return Err(PathError::Malformed("brackets must hold an index or a key without brackets"));
                }
                let index = if inside.starts_with('+') { None } else { inside.parse().ok() };
                segments.push(index.map_or_else(|| key(inside), Segment::Index));
                rest = after;
            } else {
                let named = if segments.is_empty() { rest } else { rest.strip_prefix('.').unwrap_or(rest) };
                let (name, after) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
                if name.is_empty() {
                    return Err(PathError::Malformed("a name is missing"));
                } else if name.contains(']') {
                    return Err(PathError::Malformed("a ] has no ["));
                }
                segments.push(key(name));
                rest = after;
            }
        }
        Ok(Self(segments))
    }

    /// What is at this path in `root`. A key of null is absent, but an index of null is the wrong type.
    pub fn get<'n, N: Node<'n>>(&self, root: N) -> Result<N, PathError> {
        self.0.iter().try_fold(root, |node, segment| match (*segment, node.shape()) {
            (Segment::Key(key), Shape::Map) => node.field(key).ok_or(PathError::Absent),
            (Segment::Key(_), Shape::Null) => Err(PathError::Absent),
            (Segment::Key(_), other) => Err(PathError::WrongType { found: other.name(), needed: "a map" }),
            (Segment::Index(index), Shape::List) => node.element(index as usize).ok_or(PathError::Absent),
            (Segment::Index(_), other) => Err(PathError::WrongType { found: other.name(), needed: "a list" }),
        })
    }

    /// The string at this path in `root`.
    pub fn string<'n>(&self, root: impl Node<'n>) -> Result<&'n str, PathError> {
        match self.get(root)?.shape() {
            Shape::String(text) => Ok(text),
            other => Err(PathError::WrongType { found: other.name(), needed: "a string" }),
        }
    }
}
