//! Keeps an object's secrets hidden when its provider rearranges it, by a move to another type or a new schema.
//!
//! The state says by their paths which values are sensitive, and those paths mean nothing in the new shape.

use terrane_model::value::{Data, Marks, Step, Value, json};
use terrane_model::{Attributes, SHORTEST_SECRET, Schema, StoredObject};

/// The sensitive strings and numbers of a stored object.
pub(crate) struct Secrets(Vec<Value>);

impl Secrets {
    /// `schema` is that of the object's own type, if its provider is at hand.
    pub(crate) fn of(stored: &StoredObject, schema: Option<&Schema>) -> Self {
        let mut secrets = Self(Vec::new());
        if let Some(value) = schema.and_then(|schema| stored.decode(schema).ok()) {
            let parts = value.marked_paths();
            parts.iter().filter_map(|(path, _)| value.at(path)).for_each(|part| secrets.add(part));
        } else if let Attributes::Json(text) = &stored.attributes
            && let Ok(value) = json::decode_plain(text)
        {
            stored.sensitive_paths.iter().for_each(|path| secrets.add(part_at(&value, path)));
        }
        secrets
    }

    fn add(&mut self, part: &Value) {
        match part.data() {
            Data::String(text) if text.is_empty() => {}
            Data::String(_) | Data::Number(_) => self.0.push(part.unmarked_deep()),
            _ => part.children().for_each(|(_, child)| self.add(child)),
        }
    }

    /// The secrets as one sensitive value.
    pub(crate) fn to_value(&self) -> Value {
        Value::tuple(self.0.iter().cloned()).with_marks(Marks::SENSITIVE)
    }

    /// Marks each part of `value` that is one of the secrets, or a string that contains one.
    pub(crate) fn mark(&self, value: &Value) -> Value {
        if self.0.is_empty() {
            return value.clone();
        }
        let plain = value.clone().unmarked();
        let shows = |secret: &Value| match (plain.as_str(), secret.as_str()) {
            (Some(text), Some(secret)) if secret.len() >= SHORTEST_SECRET => text.contains(secret),
            _ => plain == *secret,
        };
        if self.0.iter().any(shows) {
            return value.clone().with_marks(Marks::SENSITIVE);
        }
        value.map_children(|child| self.mark(child))
    }
}

/// The part at `path` of attributes that were read without their schema, or else the nearest part around it.
fn part_at<'a>(value: &'a Value, path: &[Step]) -> &'a Value {
    // An attribute that takes any type is stored as `{"value": ..., "type": ...}`.
    let is_typed = value.entries().is_some_and(|entries| entries.keys().map(|key| &**key).eq(["type", "value"]));
    let inner = value.get("value").filter(|_| is_typed).unwrap_or(value);
    let Some((step, rest)) = path.split_first() else { return inner };
    let child = match step {
        Step::Attribute(name) | Step::Key(name) => inner.get(name),
        _ => inner.child(step),
    };
    child.map_or(inner, |child| part_at(child, rest))
}
