//! What a round says of the objects that wait while what they depend on is replaced.

use std::collections::{BTreeSet, HashSet};

use terrane_model::{Advice, Diagnostic, Diagnostics, Evaluator, ObjectAddr, listing};

use super::hold::Held;
use crate::plan::Planner;
use crate::session::Site;

impl Planner<'_> {
    /// Fails if the round replaces what a protected one of the `unplanned` objects depends on. Whether that object must be
    /// replaced as well would show only when it is too late.
    pub(super) async fn refuse_to_strand_protected(&self, unplanned: &[&ObjectAddr]) -> Result<(), Diagnostics> {
        let replaced: HashSet<_> = {
            let draft = self.draft.lock();
            draft.changes.iter().filter(|(_, it)| it.action.replaces()).map(|(addr, _)| addr.instance.block()).collect()
        };
        let candidates = unplanned.iter().filter(|addr| addr.deposed.is_none()).filter_map(|addr| {
            let lifecycle = &self.session.outline()[self.node_of(addr)?].resource()?.lifecycle;
            let needed = self.stored.objects[addr].dependencies.iter().find(|block| replaced.contains(block))?;
            Some((addr.instance.clone(), needed.clone(), lifecycle.prevent_destroy, lifecycle.prevent_destroy_if))
        });
        let candidates: Vec<_> = candidates.collect();
        let find = move |evaluator: &dyn Evaluator| {
            Ok(candidates.into_iter().find(|(addr, _, is_protected, computed)| {
                computed.map_or(*is_protected, |node| evaluator.prevents_destroy(node, addr).unwrap_or(true))
            }))
        };
        let Ok(Some((addr, needed, ..))) = self.session.with_evaluator(Site::default(), find).await else {
            return Ok(());
        };
        let detail = format!(
            "{addr} has lifecycle.prevent_destroy set, and depends on {needed}, which this round would replace. Only a \
             later round can tell whether it would have to be destroyed too."
        );
        let error = Diagnostic::error("Instance cannot be destroyed", detail).advising(Advice::AllowDestroy);
        Err(error.or_at(self.session.span_of(&addr.block())).into())
    }

    /// Says which objects are deleted before waiting ones that need them.
    pub(super) fn warn_of_deletes_out_of_order(&self, held: &Held, unplanned: &[&ObjectAddr]) {
        let blocks: BTreeSet<_> = held.out_of_order.iter().map(|addr| addr.instance.block()).collect();
        self.session.scope.record(blocks.iter().map(|block| {
            let users = unplanned.iter().filter(|addr| self.stored.objects[addr].dependencies.contains(block));
            let users: BTreeSet<_> = users.map(|addr| addr.instance.block()).collect();
            let detail = format!(
                "An object of {block} is deleted in this round: a replacement that a later one needs cannot be made \
                 beside the old object. What depends on it waits, and may be lost with it: {}.",
                listing(users.iter(), 10)
            );
            Diagnostic::warning("An object is deleted before what depends on it", detail)
                .or_at(self.session.span_of(block))
        }));
    }

    /// The state does not remember a `-replace`: a user who has said no to it must not meet it again.
    pub(super) fn warn_of_waiting_replace_options(&self, held: &Held) {
        let draft = self.draft.lock();
        let waiting = self.options.replace.iter().map(|addr| addr.current()).filter(|addr| {
            !draft.changes.contains_key(addr) && self.node_of(addr).is_some_and(|node| held.waits[node.0])
        });
        self.session.scope.record(waiting.map(|addr| {
            let detail = format!("{addr} waits for a later round. If another run does that, give it -replace again.");
            Diagnostic::warning("A requested replacement is not in this round", detail)
        }));
    }
}
