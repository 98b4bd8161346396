//! Keeps the [rules of order](crate::steps) across rounds: a planned change that would have to follow something which
//! waits is held back too. A waiting object may yet be updated or deleted, so it counts as both.
//!
//! The changes that an awaited value *needs* cannot be held, or no round would make it known. If one is a replacement
//! whose delete must wait, the new object is created first. Where the two objects cannot exist at once, the order gives
//! way: the old one is deleted now, and so is whatever the plan must delete before it.
//!
//! Deletes are also held where the rest of the apply is in doubt: those of what uses a replacement that has been turned
//! round, whose create may fail, and all that can be if a provider's error [may be a mistake](super::cause::Cause::is_guess).

use std::collections::{BTreeSet, HashSet};

use terrane_model::{Action, BlockAddr, Change, Diagnostics, NodeId, NodeKind, ObjectAddr, ReplaceOrder};

use super::cause::{Cause, Causes};
use super::is_stored;
use super::step_set::StepSet;
use super::together::{self, Round};
use crate::plan::{Draft, Planner};
use crate::steps::writes;
use crate::{rounds, varying};

/// What has been planned, and waits all the same.
pub(super) struct Held {
    /// For each node, whether the apply leaves it unfinished, for a cause or because it is held.
    pub(super) waits: Vec<bool>,
    /// The blocks that are held although nothing that they need waits.
    pub(super) blocks: Vec<NodeId>,
    /// For each node, whether all its changes are held: it is among `blocks`, or needs one of them.
    pub(super) nodes: Vec<bool>,
    /// The objects that are not deleted in this round.
    pub(super) deletes: HashSet<ObjectAddr>,
    /// The objects that are deleted in this round, although a waiting one records a dependency on them.
    pub(super) out_of_order: BTreeSet<ObjectAddr>,
}

/// A planned change, as far as the rules of order care.
struct Planned<'a> {
    addr: &'a ObjectAddr,
    change: &'a Change,
    node: Option<NodeId>,
    dependencies: &'a [BlockAddr],
}

impl<'a> Planned<'a> {
    /// Its resource type. A new object may have the name of one of the same type that is to go, as after a rename.
    fn kind(&self) -> &'a str {
        &self.addr.instance.resource.type_name
    }

    fn deletes_first(&self) -> bool {
        self.change.action == Action::Replace(ReplaceOrder::DeleteFirst)
    }
}

impl Planner<'_> {
    /// Works out which of the changes in `draft` must follow those of the `unplanned` objects and of the waiting blocks.
    pub(super) fn hold(
        &self,
        causes: &Causes,
        unplanned: &[&ObjectAddr],
        draft: &Draft,
        late: &HashSet<ObjectAddr>,
    ) -> Result<Held, Diagnostics> {
        let outline = self.session.outline();
        let structure = &self.session.engine.structure;
        let planned: Vec<_> = draft
            .changes
            .iter()
            .filter(|(_, it)| writes(it) || it.action.deletes())
            .map(|(addr, change)| {
                let node = self.node_of(addr);
                let stored = draft.prior.objects.get(addr).filter(|_| change.action != Action::Read);
                let dependencies = stored.map(|it| &it.dependencies).or(node.map(|node| structure.dependencies(node)));
                Planned { addr, change, node, dependencies: dependencies.map_or(&[], |all| all) }
            })
            .collect();
        let (needed, urgent) = self.needed_and_urgent(causes, &planned);

        let doubtful = in_doubt(causes, &planned, &needed, &urgent);
        let varying = varying::users(self.session.engine);
        let written = self.written_blocks(draft);

        // What later rounds may do: all deletes; those of them that are not late; and creates, updates and reads.
        let [mut deletes, mut early_deletes, mut writing] = [(); 3].map(|()| StepSet::default());
        for addr in unplanned {
            for later in [&mut deletes, &mut early_deletes, &mut writing] {
                later.add_object(&addr.instance, &self.stored.objects[addr].dependencies);
            }
        }
        let out_of_order = urgent.iter().filter(|addr| deletes.depends_on(&addr.instance)).copied().cloned().collect();
        for (node, block) in outline.resources().filter(|(node, _)| causes.of(*node).is_some()) {
            if is_stored(block.addr.resource.mode) && !block.in_check {
                writing.add(&block.addr, None, structure.dependencies(node));
            }
        }

        // The data source of a check is read after every change.
        let checks = outline.resources().filter(|(node, block)| block.in_check && !needed[node.0]);
        let mut blocks: Vec<_> = checks.map(|(node, _)| node).collect();
        let mut held_deletes = HashSet::new();
        let mut held_writes = HashSet::new();
        let mut kinds_in_the_way = HashSet::new();
        // Whatever is held may hold more, so this goes on until nothing is added.
        loop {
            let before = (blocks.len(), held_deletes.len(), held_writes.len());
            let follows = structure.dependents(blocks.iter().copied());
            let waits: Vec<_> =
                (0..follows.len()).map(|index| follows[index] || causes.of(NodeId(index)).is_some()).collect();
            let round = Round { written: &written, waits: &waits, needed: &needed };
            let mut more = self.with_waiting_actions(causes, &round)?;
            more.extend(together::with_waiting_users(varying, &round));
            for step @ Planned { addr, change, node, dependencies } in &planned {
                let instance = &addr.instance;
                let is_in_held_block = node.is_some_and(|node| follows[node.0]);
                let may_hold_block = node.filter(|node| !needed[node.0] && !is_in_held_block);
                let is_late = late.contains(addr);
                let delete_waits = change.action.deletes()
                    && (is_in_held_block
                        || !urgent.contains(addr)
                            && (deletes.depends_on(instance)
                                || doubtful.contains(addr)
                                || is_late && writing.is_ordered_with(instance, dependencies)));
                if delete_waits && held_deletes.insert(*addr) {
                    deletes.add_object(instance, dependencies);
                    let creates_first = step.deletes_first() && node.is_some_and(|node| needed[node.0]);
                    if !is_late && !creates_first {
                        early_deletes.add_object(instance, dependencies);
                        kinds_in_the_way.extend((change.action == Action::Delete).then(|| step.kind()));
                    }
                }
                if !writes(change) {
                    continue;
                }
                if is_in_held_block && held_writes.insert(*addr) {
                    writing.add_object(instance, dependencies);
                }
                if delete_waits && step.deletes_first()
                    || early_deletes.is_ordered_with(instance, dependencies)
                    || change.action == Action::Create && kinds_in_the_way.contains(step.kind())
                {
                    more.extend(may_hold_block);
                }
            }
            blocks.extend(more.into_iter().filter(|node| !follows[node.0]));
            if before == (blocks.len(), held_deletes.len(), held_writes.len()) {
                let deletes = held_deletes.into_iter().cloned().collect();
                return Ok(Held { waits, blocks, nodes: follows, deletes, out_of_order });
            }
        }
    }

    /// For each node, whether it must be finished in this round; and the objects that must be deleted in it.
    fn needed_and_urgent<'a>(&self, causes: &Causes, planned: &[Planned<'a>]) -> (Vec<bool>, HashSet<&'a ObjectAddr>) {
        let engine = self.session.engine;
        let outline = self.session.outline();
        let mut starts: BTreeSet<_> = causes.all.iter().flat_map(|cause| &cause.needs).copied().collect();
        let mut urgent = HashSet::new();
        let mut deleted_now = StepSet::default();
        loop {
            let before = (starts.len(), urgent.len());
            let needed = engine.structure.graph.reach(starts.iter().map(|node| node.0));
            starts.extend(outline.iter().filter_map(|(id, node)| match node.kind {
                NodeKind::Triggers(resource) if needed[resource.0] && causes.of(id).is_none() => Some(id),
                _ => None,
            }));
            for step @ Planned { addr, change, node, dependencies } in
                planned.iter().filter(|it| it.change.action.deletes())
            {
                // A provisioner may undo for the old object what another has just done for the new one.
                let cannot_create_first = |node: NodeId| {
                    outline[node].resource().is_some_and(|block| block.lifecycle.has_destroy_provisioner)
                        || engine.create_hints.keeps_name(change)
                        || self
                            .stored
                            .objects
                            .get(addr)
                            .and_then(|old| old.reminders().refused_successor)
                            .is_some_and(|it| it == rounds::successor(change))
                };
                let is_in_the_way =
                    step.deletes_first() && node.is_some_and(|it| needed[it.0] && cannot_create_first(it));
                if (is_in_the_way || deleted_now.is_among(&addr.instance, dependencies)) && urgent.insert(*addr) {
                    deleted_now.add_object(&addr.instance, &[]);
                    starts.extend(*node);
                }
            }
            if before == (starts.len(), urgent.len()) {
                return (needed, urgent);
            }
        }
    }
}

/// The objects whose deletes are held because the rest of the apply is in doubt.
fn in_doubt<'a>(
    causes: &Causes,
    planned: &[Planned<'a>],
    needed: &[bool],
    urgent: &HashSet<&ObjectAddr>,
) -> HashSet<&'a ObjectAddr> {
    let is_needed = |step: &Planned<'_>| step.node.is_some_and(|node| needed[node.0]);
    let (mut turned, mut needed_writes) = (StepSet::default(), StepSet::default());
    for step in planned.iter().filter(|step| writes(step.change) && is_needed(step)) {
        needed_writes.add_object(&step.addr.instance, step.dependencies);
        if step.deletes_first() && !urgent.contains(step.addr) {
            turned.add_object(&step.addr.instance, &[]);
        }
    }
    let created: HashSet<_> =
        planned.iter().filter(|step| step.change.action == Action::Create).map(Planned::kind).collect();
    let can_wait = |step: &&Planned<'_>| match step.change.action {
        Action::Delete => !created.contains(step.kind()),
        _ => !is_needed(step),
    };
    let has_guess = causes.all.iter().any(Cause::is_guess);
    let is_in_doubt = |Planned { addr, dependencies, .. }: &&Planned<'_>| {
        turned.is_among(&addr.instance, dependencies)
            || has_guess && !needed_writes.is_ordered_with(&addr.instance, dependencies)
    };
    planned.iter().filter(can_wait).filter(is_in_doubt).map(|step| step.addr).collect()
}
