//! Compares objects: what an apply would make of one, and whether one has drifted. All of it is pure.

use std::collections::BTreeSet;

use terrane_model::value::{Type, Value};

/// One field, in each of the objects that a forecast draws on.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    /// In the state.
    pub(crate) prior: Option<&'a Value>,
    /// On the server.
    pub(crate) live: Option<&'a Value>,
    /// After the dry run.
    pub(crate) tried: Option<&'a Value>,
    /// In the manifest.
    pub(crate) wanted: Option<&'a Value>,
}

impl<'a> Field<'a> {
    /// The field's planned value, or nothing if it is to be absent.
    ///
    /// What the apply leaves alone keeps its prior value, so that planning again gives the same answer although
    /// controllers have written since. What the server would set of its own accord is unknown: the real apply may
    /// allocate another port, or get another answer from a mutating webhook.
    pub(crate) fn forecast(self) -> Option<Value> {
        if self.live == self.tried && (self.wanted.is_none() || self.prior == self.tried) {
            return self.prior.cloned();
        }
        let tried = self.tried?;
        Some(match (tried.entries(), tried.elements()) {
            _ if self.wanted.is_none() && self.live.is_none() => Value::dynamic(),
            (Some(fields), _) => {
                let before = self.prior.and_then(Value::entries).into_iter().flatten();
                let keys: BTreeSet<_> = before.chain(fields).map(|(key, _)| key).collect();
                let each = |key: &str| self.map(|value| value.get(key)).forecast();
                Value::object(keys.into_iter().filter_map(|key| Some((key.clone(), each(key)?))))
            }
            (_, Some(items)) => Value::tuple(items.iter().enumerate().map(|(index, item)| {
                let field = Self { tried: Some(item), ..self.map(|list| counterpart(list, index, item)) };
                field.forecast().unwrap_or_else(Value::dynamic)
            })),
            _ if self.wanted.is_some() => tried.clone(),
            _ => Value::dynamic(),
        })
    }

    fn map(self, step: impl Fn(&'a Value) -> Option<&'a Value>) -> Self {
        let [prior, live, tried, wanted] = [self.prior, self.live, self.tried, self.wanted].map(|v| v.and_then(&step));
        Self { prior, live, tried, wanted }
    }
}

/// The element of `list` that stands for `item`, which is at `index` of another list. Most lists that several
/// managers share are keyed by name.
fn counterpart<'a>(list: &'a Value, index: usize, item: &Value) -> Option<&'a Value> {
    let items = list.elements()?;
    let has_same_name = |other: &&Value| other.get("name") == item.get("name");
    items.get(index).filter(has_same_name).or_else(|| item.get("name").and_then(|_| items.iter().find(has_same_name)))
}

/// `planned`, with its unknowns taken from `actual`.
pub(crate) fn fulfil(planned: &Value, actual: Option<&Value>) -> Value {
    match (planned.entries(), planned.elements()) {
        _ if planned.is_wholly_known() => planned.clone(),
        (Some(fields), _) => {
            Value::object(fields.iter().map(|(key, v)| (key.clone(), fulfil(v, actual.and_then(|all| all.get(key))))))
        }
        (_, Some(items)) => {
            let actual = actual.and_then(Value::elements).unwrap_or_default();
            Value::tuple(items.iter().enumerate().map(|(index, item)| fulfil(item, actual.get(index))))
        }
        _ => actual.cloned().unwrap_or(Value::null(Type::Dynamic)),
    }
}

/// Whether two readings of an object differ in a field that the manifest sets.
pub(crate) fn differ_in(wanted: &Value, a: Option<&Value>, b: Option<&Value>) -> bool {
    match (wanted.entries(), wanted.elements()) {
        _ if a == b || wanted.is_null() => false,
        (Some(fields), _) => fields.iter().any(|(key, wanted)| {
            let [a, b] = [a, b].map(|object| object?.get(key));
            differ_in(wanted, a, b)
        }),
        (_, Some(items)) => items.iter().enumerate().any(|(index, item)| {
            let [a, b] = [a, b].map(|list| counterpart(list?, index, item));
            differ_in(item, a, b)
        }),
        _ => true,
    }
}
