//! Stores the root outputs at the end of an apply.

use terrane_model::value::{Data, Value};
use terrane_model::{Diagnostic, Output, State};

use crate::session::Session;

/// `done` says which nodes have been evaluated.
pub(super) fn store(session: &Session<'_>, done: &[bool], state: &mut State) {
    for (name, node) in &session.outline().outputs {
        let Some(output) = done[node.0].then(|| session.evaluator.output(*node)).flatten() else { continue };
        if output.value.is_wholly_known() {
            state.write_output(name, Some(output));
            continue;
        }
        // OpenTofu stores null for what is unknown, which a stack that reads the output takes for the truth.
        let stored = state.outputs.get(name);
        if let Some(value) = known_or_stored(&output.value, stored.map(|stored| &stored.value)) {
            let sensitive = output.sensitive || stored.is_some_and(|stored| stored.sensitive);
            state.write_output(name, Some(Output { value, sensitive, ..output }));
        }
        let detail = format!(
            "The output {name:?} needs an instance that does not exist yet, and that the plan left out. What needs \
             that instance stays as it was."
        );
        let warning = Diagnostic::warning("Output not fully updated", detail);
        session.scope.record([warning.or_at(session.outline()[*node].span.as_ref())]);
    }
}

/// `new` without its unknown parts, in such a way that nothing which `stored` has goes missing or changes its place.
fn known_or_stored(new: &Value, stored: Option<&Value>) -> Option<Value> {
    if new.is_wholly_known() {
        return Some(new.clone());
    }
    let merged = match new.data() {
        Data::Map(entries) | Data::Object(entries) => Value::object(entries.iter().filter_map(|(key, entry)| {
            let value = match stored.and_then(|stored| stored.get(key)) {
                Some(stored) => known_or_stored(entry, Some(stored))?,
                None => entry.is_wholly_known().then(|| entry.clone())?,
            };
            Some((key.clone(), value))
        })),
        Data::List(elements) | Data::Tuple(elements) => {
            known_elements(elements, stored.and_then(Value::elements).unwrap_or_default())
        }
        _ => return stored.cloned(),
    };
    if merged.children().next().is_none() {
        return stored.cloned();
    }
    // A map stays a map, and a list a list.
    Some(if new.ty().element().is_some() { merged.convert(&new.ty()).unwrap_or(merged) } else { merged })
}

/// An index says nothing of which object an element is about, so new and stored elements are never mixed.
fn known_elements(new: &[Value], stored: &[Value]) -> Value {
    let known = new.iter().filter(|element| element.is_wholly_known()).count();
    let leading = new.iter().take_while(|element| element.is_wholly_known()).count();
    if known < stored.len() {
        Value::tuple(stored.iter().cloned())
    } else if leading == known || new.starts_with(stored) {
        Value::tuple(new[..leading].iter().cloned())
    } else {
        // Only OpenTofu's null keeps the later elements in step with those of other outputs.
        Value::tuple(new.iter().map(Value::unknown_as_null))
    }
}
