//! Whether a plan may be applied, and the id by which it is approved.

use terrane_run::model::{Diagnostic, Plan, Recovered, SavedValue};

use super::{Gate, Hold};
use crate::names::digest;

impl Gate {
    /// Why a plan with changes would be held, if it is made from `recovered`.
    pub(super) fn hold(&self, recovered: &Recovered) -> Option<Hold> {
        self.holds.iter().copied().find(|hold| match hold {
            Hold::StateMissing => is_blank(recovered),
            Hold::InterruptedCreate => interrupted_creates(recovered).next().is_some(),
            Hold::Always => true,
            Hold::ChangedValues | Hold::UnknownSource => false,
        })
    }

    /// The first of `doubts`, the possible reasons to hold a plan, that this gate holds plans for. There is none if
    /// nothing has been applied yet.
    pub(super) fn hold_for(&self, doubts: &[Hold], recovered: &Recovered) -> Option<Hold> {
        let has_applied = !recovered.state.objects.is_empty() || !recovered.state.outputs.is_empty();
        doubts.iter().copied().find(|doubt| has_applied && self.holds.contains(doubt))
    }

    /// The id by which `plan` is approved. Two plans have the same id if they start from the same state and commit, and
    /// would make the same objects and run the same actions.
    pub(super) fn id_of(&self, plan: &Plan, revision: Option<&str>) -> Result<String, Diagnostic> {
        let start = (&self.seal, revision, &plan.prior.lineage, plan.prior.serial, &plan.journal_digest);
        let changes = plan.changes.iter().filter(|(_, change)| change.is_notable()).map(|(addr, change)| {
            (addr, change.action, &change.moved_from, &change.import, SavedValue(change.after.clone()))
        });
        let outputs = plan.outputs.iter().map(|(name, output)| (name, SavedValue(output.after.clone())));
        let objects = (start, changes.collect::<Vec<_>>(), outputs.collect::<Vec<_>>());
        // A whole plan without actions keeps the id under which an earlier release held it for approval.
        let essence = match plan.invocations.as_slice() {
            invocations if !plan.deferred.is_empty() => {
                let held: Vec<_> = plan.deferred.changes.iter().map(|(addr, change)| (addr, change.action)).collect();
                serde_json::to_vec(&(objects, invocations, &plan.deferred.nodes, held))
            }
            [] => serde_json::to_vec(&objects),
            invocations => serde_json::to_vec(&(objects, invocations)),
        };
        let essence = essence.map_err(|error| Diagnostic::from_error("Failed to encode the plan", &error))?;
        Ok(format!("plan-{}", &digest([essence])[..16]))
    }
}

/// Whether there is no state, or only the empty one that Terraform writes where it finds none.
pub(crate) fn is_blank(Recovered { state, replayed, .. }: &Recovered) -> bool {
    state.serial <= 1 && state.objects.is_empty() && state.outputs.is_empty() && replayed.is_empty()
}

/// The addresses of objects that may exist although the state lacks them.
pub(crate) fn interrupted_creates(recovered: &Recovered) -> impl Iterator<Item = String> {
    let labels = terrane_run::owner_of(&recovered.state).labels();
    recovered.interrupted_creates().map(move |addr| labels.object(addr))
}
