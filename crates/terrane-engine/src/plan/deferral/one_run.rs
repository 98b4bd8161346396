//! Finds what the rounds of one run get right, but those of several would not: another run remembers nothing but the state.

use terrane_model::{Action, Change, Diagnostic, Diagnostics, NodeId, Reason};

use super::cause::{Cause, Causes};
use super::hold::Held;
use crate::plan::{Draft, Planner};
use crate::{object, varying};

const WAY_OUT: &str = "One apply that goes through all rounds gets past this, but a plan for each round does not.";

impl Planner<'_> {
    /// The errors if the next round were in another run. The `held` changes have left the draft.
    pub(super) fn errors_of_separate_runs(&self, causes: &Causes, held: &Held) -> Diagnostics {
        let draft = self.draft.lock();
        let changes = draft.changes.iter().filter(|(_, change)| change.action != Action::NoOp);
        let changes = changes.filter_map(|(addr, change)| Some((self.node_of(addr)?, change)));
        let advancing = changes.filter(|(node, change)| !self.may_recur(*node, change)).map(|(node, _)| node);
        let advances = self.session.engine.structure.dependents(advancing);
        let is_stuck = |cause: &&Cause| !cause.needs.is_empty() && cause.needs.iter().all(|need| !advances[need.0]);
        let stuck = causes.all.iter().filter(is_stuck).map(|cause| self.stays_unknown(cause));
        stuck.chain(self.parted_values(&draft, held)).collect()
    }

    /// Whether all that `change` changes is unknown. If nothing before it does more, every plan has it, as with a trigger
    /// that holds the time.
    fn may_recur(&self, node: NodeId, Change { action, reason, before, after, .. }: &Change) -> bool {
        let block = self.session.outline()[node].resource();
        let Some(schema) = block.and_then(|block| self.session.schema(node, block).ok()) else { return false };
        match action {
            Action::Read => true,
            _ if *action == Action::Update || *reason == Some(Reason::ReplaceBecauseCannotUpdate) => {
                !after.is_wholly_known()
                    && object::incompatibilities(&schema.block, &after.unmarked_deep(), &before.unmarked_deep())
                        .is_empty()
            }
            _ => false,
        }
    }

    fn stays_unknown(&self, cause: &Cause) -> Diagnostic {
        let need = &self.session.outline()[cause.needs[0]];
        let detail =
            format!("{} changes in every plan, so no later plan knows {}. {WAY_OUT}", need.name, cause.awaited);
        Diagnostic::error("A value stays unknown", detail).or_at(need.span.as_ref())
    }

    fn parted_values(&self, draft: &Draft, held: &Held) -> Vec<Diagnostic> {
        let outline = self.session.outline();
        let written = self.written_blocks(draft);
        let error = |(source, users): (&NodeId, &Vec<NodeId>)| {
            let now = *users.iter().find(|user| written.contains(user))?;
            let later = *users.iter().find(|user| held.waits[user.0])?;
            let [source, now, later] = [*source, now, later].map(|node| &outline[node]);
            let detail = format!(
                "{} is applied in this round, and {} in a later one. Both depend on {}, which may have another value in \
                 each run. {WAY_OUT} Or keep the value in a resource, such as random_password or time_static.",
                now.name, later.name, source.name
            );
            Some(Diagnostic::error("A value may differ between rounds", detail).or_at(source.span.as_ref()))
        };
        varying::users(self.session.engine).iter().filter_map(error).collect()
    }
}
