//! `-minimal-refresh`: which stored objects a plan reads.
//!
//! The first walk reads none. The next reads those that the first would change, and what they need. What it finds may
//! make others change, so walks follow one another until one changes nothing that it has not read. The set only grows,
//! and a [`Memo`](crate::memo::Memo) keeps a walk from asking what an earlier one has asked.

use std::collections::{HashMap, HashSet};

use terrane_model::{Action, BlockAddr, ModuleInstance, NodeId, ObjectAddr, PlanMode, PlanOptions};

use super::Planner;
use super::left_out::can_refer;

/// The stored objects that a walk has their providers read.
pub(super) enum Reading {
    All,
    Only(HashSet<ObjectAddr>),
}

impl Reading {
    /// That of the first walk.
    pub(super) fn first(options: &PlanOptions) -> Self {
        if options.skip_refresh || is_minimal(options) { Self::Only(HashSet::new()) } else { Self::All }
    }

    pub(super) fn includes(&self, addr: &ObjectAddr) -> bool {
        match self {
            Self::All => true,
            Self::Only(objects) => objects.contains(addr),
        }
    }

    pub(super) fn extend(&mut self, more: Vec<ObjectAddr>) {
        if let Self::Only(objects) = self {
            objects.extend(more);
        }
    }
}

/// A destroy changes every object, and so reads them all.
pub(super) fn is_minimal(options: &PlanOptions) -> bool {
    options.minimal_refresh && !options.skip_refresh && options.mode == PlanMode::Normal
}

impl Planner<'_> {
    /// The objects that the finished walk has taken from the state, and should have read. An error may come of an
    /// outdated object as well as a change does. `succeeded` is the walk's result.
    pub(super) fn missed_reads(&self, succeeded: &[bool]) -> Vec<ObjectAddr> {
        let structure = &self.session.engine.structure;
        let draft = self.draft.lock();
        let stays = |addr: &ObjectAddr| draft.changes.get(addr).is_some_and(|change| change.action == Action::NoOp);
        let mut missed = Vec::new();
        let mut unread: HashMap<BlockAddr, Vec<&ObjectAddr>> = HashMap::new();
        for addr in &draft.unread {
            let has_failed = structure.block(&addr.instance.block()).is_some_and(|node| !succeeded[node.0]);
            if stays(addr) && !has_failed {
                unread.entry(addr.instance.block()).or_default().push(addr);
            } else {
                missed.push(addr);
            }
        }

        // A delete has needs too: its block's `count` and `prevent_destroy`, and the configuration of its provider.
        let place_of = |addr: &ObjectAddr| match structure.block(&addr.instance.block()) {
            Some(node) => Some((node, addr.instance.module.clone())),
            None => Some((structure.provider(&self.stored.objects.get(addr)?.provider.addr)?, ModuleInstance::root())),
        };
        let changing = draft.changes.iter().filter(|(_, it)| it.action != Action::NoOp || it.import.is_some());
        // An orphan whose provider could not be configured has no change, and has not been taken from the state either.
        let is_orphan = |addr: &&ObjectAddr| structure.block(&addr.instance.block()).is_none();
        let orphans = self.stored.managed().map(|(addr, _)| addr).filter(is_orphan);
        let orphans = orphans.filter(|addr| self.selection.includes_object(addr));
        let objects = changing.map(|(addr, _)| addr).chain(missed.iter().copied()).chain(orphans);
        let mut pending: Vec<(NodeId, ModuleInstance)> = objects.filter_map(place_of).collect();
        let actions = draft.invocations.iter().map(|invocation| &invocation.action);
        pending.extend(actions.filter_map(|action| Some((structure.action(&action.block())?, action.module.clone()))));
        let is_reached = |node: &NodeId| structure.graph.waits(node.0).iter().all(|need| succeeded[*need]);
        let failed = (0..succeeded.len()).map(NodeId).filter(|it| self.selection.evaluates(*it) && !succeeded[it.0]);
        pending.extend(failed.filter(is_reached).map(|node| (node, ModuleInstance::root())));

        let mut seen = HashSet::new();
        while let Some((node, module)) = pending.pop() {
            if !seen.insert((node, module.clone())) {
                continue;
            }
            for (_, block) in structure.needed_blocks(node) {
                let Some(objects) = unread.get_mut(block) else { continue };
                for addr in objects.extract_if(.., |addr| can_refer(&module, &addr.instance.module)) {
                    pending.extend(place_of(addr));
                    missed.push(addr);
                }
            }
        }
        missed.into_iter().cloned().collect()
    }
}
