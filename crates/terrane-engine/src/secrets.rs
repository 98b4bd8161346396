//! Keeps an object's secrets hidden when its provider rearranges it, by a move to another type or a new schema.
//!
//! The state says by their paths which values are sensitive, and those paths may mean nothing in the new shape.

use terrane_model::value::{Data, Marks, Path, Step, Value, json};
use terrane_model::{Attributes, SHORTEST_SECRET, Schema, StoredObject};

/// The sensitive parts of a stored object, without their marks, and where each was.
pub(crate) struct Secrets(Vec<(Path, Value)>);

impl Secrets {
    /// The secrets of `stored`. `schema` is that of its stored type, if that provider is loaded; without it, only the
    /// recorded sensitive paths are known.
    pub(crate) fn of(stored: &StoredObject, schema: Option<&Schema>) -> Self {
        if let Some(value) = schema.and_then(|schema| stored.decode(schema).ok()) {
            let part = |(path, _): (Path, _)| value.at(&path).map(Value::unmarked_deep).map(|part| (path, part));
            return Self(value.marked_paths().into_iter().filter_map(part).collect());
        }
        let Attributes::Json(text) = &stored.attributes else { return Self(Vec::new()) };
        let Ok(value) = json::decode_plain(text) else { return Self(Vec::new()) };
        Self(stored.sensitive_paths.iter().map(|path| (path.clone(), part_at(&value, path).clone())).collect())
    }

    /// The secrets as one sensitive value.
    pub(crate) fn to_value(&self) -> Value {
        Value::tuple(self.0.iter().map(|(_, part)| part.clone())).with_marks(Marks::SENSITIVE)
    }

    /// Looks in the rearranged `object` for each secret that is no longer where it was, and marks it.
    pub(crate) fn mark_those_that_moved(self, object: Value) -> Value {
        let mut moved = Vec::new();
        for (path, part) in &self.0 {
            let in_place = object.at(path).filter(|found| !found.marks().is_empty()).map(leaves).unwrap_or_default();
            moved.extend(leaves(part).into_iter().filter(|secret| !in_place.contains(secret)));
        }
        if moved.is_empty() { object } else { mark(&object, &moved) }
    }
}

/// The numbers in `value`, and its strings that are not empty.
fn leaves(value: &Value) -> Vec<Value> {
    match value.data() {
        Data::String(text) if text.is_empty() => Vec::new(),
        Data::String(_) | Data::Number(_) => vec![value.unmarked_deep()],
        _ => value.children().flat_map(|(_, child)| leaves(child)).collect(),
    }
}

/// Marks each part of `value` that is one of the `secrets`, or a string that contains one.
fn mark(value: &Value, secrets: &[Value]) -> Value {
    let plain = value.clone().unmarked();
    let shows = |secret: &Value| match (plain.as_str(), secret.as_str()) {
        (Some(text), Some(secret)) if secret.len() >= SHORTEST_SECRET => text.contains(secret),
        _ => plain == *secret,
    };
    if secrets.iter().any(shows) {
        return value.clone().with_marks(Marks::SENSITIVE);
    }
    value.map_children(|child| mark(child, secrets))
}

/// The part at `path` of attributes that were read without their schema, or else the nearest part around it.
fn part_at<'a>(value: &'a Value, path: &[Step]) -> &'a Value {
    // An attribute that takes any type is stored as `{"value": ..., "type": ...}`.
    let is_typed = value.entries().is_some_and(|entries| entries.keys().map(|key| &**key).eq(["type", "value"]));
    let inner = if is_typed { value.get("value").unwrap_or(value) } else { value };
    let Some((step, rest)) = path.split_first() else { return inner };
    let child = match step {
        Step::Attribute(name) | Step::Key(name) => inner.get(name),
        _ => inner.child(step),
    };
    child.map_or(inner, |child| part_at(child, rest))
}
