//! What belongs in one round: a change and the actions that it may trigger, and all that uses one
//! [varying](crate::varying) value. If a part waits then the rest is held.

use std::collections::{BTreeSet, HashSet};

use terrane_model::{Diagnostic, NodeId, NodeKind};

use super::cause::Causes;
use crate::plan::Planner;
use crate::varying;

/// What is decided so far.
pub(super) struct Round<'a> {
    /// The blocks for which a create, an update or a read has been planned.
    pub(super) written: &'a HashSet<NodeId>,
    /// For each node, whether it is left unfinished.
    pub(super) waits: &'a [bool],
    /// For each node, whether an awaited value needs it.
    pub(super) needed: &'a [bool],
}

impl Planner<'_> {
    /// The blocks to hold because their actions wait. Fails if one of them is needed.
    pub(super) fn with_waiting_actions(
        &self,
        causes: &Causes,
        round: &Round<'_>,
    ) -> Result<BTreeSet<NodeId>, Diagnostic> {
        let outline = self.session.outline();
        let mut blocks = BTreeSet::new();
        for (id, node) in outline.iter().filter(|(id, _)| round.waits[id.0]) {
            let NodeKind::Triggers(resource) = node.kind else { continue };
            if !round.written.contains(&resource) {
                continue;
            }
            if round.needed[resource.0] {
                let awaited = causes.of(id).map_or("a later round", |index| &causes.all[index].awaited);
                let detail = format!(
                    "{} must change in this round, but the actions that it may trigger wait for {awaited}. Have another \
                     resource trigger them.",
                    outline[resource].name
                );
                return Err(Diagnostic::error("Actions cannot be planned", detail).or_at(node.span.as_ref()));
            }
            blocks.insert(resource);
        }
        Ok(blocks)
    }
}

/// The blocks to hold because another of the `users` of a varying value waits.
pub(super) fn with_waiting_users<'a>(
    users: &'a varying::Users,
    round: &'a Round<'_>,
) -> impl Iterator<Item = NodeId> + 'a {
    let parted = users.values().filter(|users| users.iter().any(|user| round.waits[user.0]));
    parted.flatten().copied().filter(|user| round.written.contains(user) && !round.needed[user.0])
}
