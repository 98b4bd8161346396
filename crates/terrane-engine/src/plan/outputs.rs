//! Plans the changes of root outputs.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use terrane_model::value::{Marks, Type, Value};
use terrane_model::{Action, NodeId, Output, OutputChange, PlanMode, PlanOptions, State};

use crate::object;
use crate::session::Session;

/// Compares the `evaluated` outputs with those of `state`, and stores there the ones that are wholly known.
pub(super) fn plan(
    session: &Session<'_>,
    options: &PlanOptions,
    mut evaluated: HashMap<NodeId, Option<Output>>,
    state: &mut State,
) -> BTreeMap<String, OutputChange> {
    let declared = &session.outline().outputs;
    let names: BTreeSet<String> = declared.keys().chain(state.outputs.keys()).cloned().collect();
    let mut changes = BTreeMap::new();
    for name in names {
        let before = state.outputs.get(&name).cloned();
        let destroying = options.mode == PlanMode::Destroy;
        let after = if !destroying && let Some(node) = declared.get(&name) {
            // An output that failed, or that targeting left out, keeps its stored value.
            let Some(output) = evaluated.remove(node) else { continue };
            output
        } else if options.is_partial() || options.plan_first || before.is_none() {
            continue;
        } else {
            None
        };
        let is_known = after.as_ref().is_none_or(|output| output.value.is_wholly_known());
        if is_known && !destroying {
            state.write_output(&name, after.clone());
        } else if options.plan_first {
            continue;
        }
        changes.insert(name, compare(before, after));
    }
    changes
}

/// The change of one output. Both values are marked if either is sensitive, so that a diff shows neither.
fn compare(before: Option<Output>, after: Option<Output>) -> OutputChange {
    let action = match (&before, &after) {
        (_, None) => Action::Delete,
        (None, Some(after)) if after.value.is_null() => Action::NoOp,
        (None, Some(_)) => Action::Create,
        (Some(a), Some(b))
            if object::same(&a.value, &b.value) && (a.sensitive, &a.deprecated) == (b.sensitive, &b.deprecated) =>
        {
            Action::NoOp
        }
        (Some(_), Some(_)) => Action::Update,
    };
    let marks = if before.iter().chain(&after).any(|output| output.sensitive) { Marks::SENSITIVE } else { Marks::NONE };
    let [before, after] = [before, after]
        .map(|output| output.map_or(Value::null(Type::Dynamic), |output| output.value).with_marks(marks));
    OutputChange { action, before, after }
}
