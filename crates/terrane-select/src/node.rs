//! A view of a JSON-like value.

use serde_json::Value;

/// A borrowed place in a JSON-like document.
pub trait Node<'a>: Copy {
    /// What is here.
    fn shape(self) -> Shape<'a>;

    /// The value of `key`, if this is a map that has it.
    fn field(self, key: &str) -> Option<Self>;

    /// The element at `index`, if this is a list that has it.
    fn element(self, index: usize) -> Option<Self>;
}

/// The type of a [`Node`], with its value if objects can be sorted by it.
#[derive(Clone, Copy, PartialEq)]
#[expect(missing_docs, reason = "these are JSON's types")]
pub enum Shape<'a> {
    Null,
    Bool,
    Number(f64),
    String(&'a str),
    List,
    Map,
    /// Bytes that a lazily decoded document turns out to hold, and that mean nothing.
    Undecodable,
}

impl Shape<'_> {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::Bool => "a boolean",
            Self::Number(_) => "a number",
            Self::String(_) => "a string",
            Self::List => "a list",
            Self::Map => "a map",
            Self::Undecodable => "undecodable data",
        }
    }
}

impl<'a> Node<'a> for &'a Value {
    fn shape(self) -> Shape<'a> {
        match self {
            Value::Null => Shape::Null,
            Value::Bool(_) => Shape::Bool,
            Value::Number(number) => number.as_f64().map_or(Shape::Undecodable, Shape::Number),
            Value::String(text) => Shape::String(text),
            Value::Array(_) => Shape::List,
            Value::Object(_) => Shape::Map,
        }
    }

    fn field(self, key: &str) -> Option<Self> {
        self.get(key)
    }

    fn element(self, index: usize) -> Option<Self> {
        self.get(index)
    }
}

/// A string in an object's `metadata`; empty if there is none.
pub(crate) fn metadata<'a>(object: impl Node<'a>, key: &str) -> &'a str {
    match object.field("metadata").and_then(|metadata| metadata.field(key)).map(Node::shape) {
        Some(Shape::String(text)) => text,
        _ => "",
    }
}
