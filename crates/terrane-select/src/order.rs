//! The order of a Selector's objects.

use std::cell::OnceCell;
use std::cmp::Ordering;
use std::mem::discriminant;

use crate::node::metadata;
use crate::{FieldPath, Node, PathError, Problem, Shape};

/// An object with its place in the order, which is read once. An absent value is `""` or 0.
struct Ranked<'a, T, N> {
    item: T,
    object: N,
    text: &'a str,
    number: f64,
    /// Read only to break a tie.
    identity: OnceCell<(&'a str, &'a str)>,
}

impl<'a, T, N: Node<'a>> Ranked<'a, T, N> {
    fn identity(&self) -> impl Iterator<Item = u8> {
        let read = || (metadata(self.object, "namespace"), metadata(self.object, "name"));
        let (namespace, name) = self.identity.get_or_init(read);
        namespace.bytes().chain([b'/']).chain(name.bytes())
    }

    fn compare(&self, other: &Self) -> Ordering {
        let by_value = self.text.cmp(other.text).then(self.number.total_cmp(&other.number));
        by_value.then_with(|| self.identity().cmp(other.identity()))
    }
}

/// Sorts by the value at `path`, and then by `namespace/name`.
pub(crate) fn sorted<'a, T: Copy, N: Node<'a>>(
    items: Vec<T>,
    view: impl Fn(T) -> N,
    path: &str,
) -> Result<Vec<T>, Problem> {
    if items.is_empty() {
        return Ok(items);
    }
    let refuse = |reason: String| Problem::Sort { path: path.to_owned(), reason };
    let parsed = FieldPath::parse(path).map_err(|cause| refuse(cause.to_string()))?;
    let alone = items.len() == 1;
    let mut first = None;
    let mut ranked = Vec::with_capacity(items.len());
    for item in items {
        let object = view(item);
        let shape = match parsed.get(object) {
            Ok(node) => node.shape(),
            Err(PathError::Absent) => Shape::Null,
            Err(cause) => return Err(refuse(cause.to_string())),
        };
        let (text, number) = match shape {
            Shape::String(text) => (text, 0.0),
            // Adding zero turns -0 into 0, so that the two sort as equal.
            Shape::Number(number) => ("", number + 0.0),
            _ if alone || shape == Shape::Null => ("", 0.0),
            _ => return Err(refuse(format!("it is {}, and only strings and numbers have an order", shape.name()))),
        };
        if shape != Shape::Null && discriminant(first.get_or_insert(shape)) != discriminant(&shape) {
            return Err(refuse("it is a string in some objects and a number in others".to_owned()));
        }
        ranked.push(Ranked { item, object, text, number, identity: OnceCell::new() });
    }
    ranked.sort_by(Ranked::compare);
    Ok(ranked.into_iter().map(|ranked| ranked.item).collect())
}
