//! Tells users what an earlier run left in the journal, and what to do about it.

use std::collections::BTreeMap;

use terrane_model::value::Value;
use terrane_model::{Advice, Change, Diagnostic, Interrupted, ObjectAddr, Operation, State, listing};

use crate::apply::TRIGGERED_BY;

/// How many objects a warning lists.
const LISTED: usize = 10;

/// Knows the habits of providers in naming objects, and the language of an `import` block, which the engine does not.
/// Above all it helps users to find the object of a create that was interrupted.
pub trait CreateHints: Send + Sync {
    /// The attributes of `planned` by which a person could find its object. They go into the journal, so none is secret.
    fn clues(&self, planned: &Value) -> BTreeMap<String, String>;

    /// Whole sentences that say what `begun` may have left, and what to do. `change` is what is now planned for it.
    fn explain(&self, begun: &Interrupted, change: Option<&Change>) -> String;

    /// Whether the new object of a `replacement` may have the old one's name, so that the two cannot exist at once.
    fn keeps_name(&self, _replacement: &Change) -> bool {
        false
    }
}

/// Only names the instance.
pub(crate) struct NoHints;

impl CreateHints for NoHints {
    fn clues(&self, _planned: &Value) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn explain(&self, begun: &Interrupted, _change: Option<&Change>) -> String {
        format!("An earlier run ended while it was creating {}, so the object may exist.", begun.object.instance)
    }
}

/// The warnings of a plan that makes `changes` to `prior`, which holds what the plan imports.
pub(crate) fn of_recovery(
    hints: &dyn CreateHints,
    replayed: &[ObjectAddr],
    interrupted: &[Interrupted],
    prior: &State,
    changes: &BTreeMap<ObjectAddr, Change>,
) -> Vec<Diagnostic> {
    let (actions, changes_of_objects): (Vec<_>, Vec<_>) =
        interrupted.iter().partition(|begun| begun.operation == Operation::Invoke);
    let (creates, others): (Vec<_>, Vec<_>) =
        changes_of_objects.into_iter().partition(|begun| begun.operation == Operation::Create);
    let creates = creates.into_iter().filter(|begun| !begun.has_arrived_in(prior));
    let warn = |begun: &Interrupted| {
        Diagnostic::warning("A create was interrupted", hints.explain(begun, changes.get(&begun.object)))
    };
    let mut notices: Vec<_> = creates.map(warn).collect();
    if !actions.is_empty() {
        let line = |begun: &&Interrupted| match begun.clues.get(TRIGGERED_BY) {
            Some(resource) => format!("\n  {}, triggered by {resource}", begun.object),
            None => format!("\n  {}", begun.object),
        };
        let detail = format!(
            "An earlier run ended before these actions had succeeded:\n{}\n\nEach may have done all of its work, a part \
             or nothing, and is not run again unless a change triggers it. To run one, apply with -invoke=ADDRESS.",
            actions.iter().map(line).collect::<String>()
        );
        notices.push(Diagnostic::warning("Actions are incomplete", detail));
    }
    if !replayed.is_empty() {
        let detail = format!(
            "An earlier run ended before it had saved the state. Its journal gave the results for {}.",
            listing(replayed.iter(), LISTED)
        );
        notices.push(Diagnostic::warning("Recovered from an interrupted run", detail).advising(Advice::SaveJournal));
    }
    if !others.is_empty() {
        let doing = |begun: &Interrupted| {
            format!("{} {}", if begun.operation == Operation::Delete { "deleting" } else { "updating" }, begun.object)
        };
        let detail = format!(
            "An earlier run ended while it was {}. A plan reads each such object afresh, and goes on from what it finds.",
            listing(others.into_iter().map(doing), LISTED)
        );
        notices.push(Diagnostic::warning("A change was interrupted", detail));
    }
    notices
}
