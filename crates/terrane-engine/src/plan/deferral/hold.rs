//! Keeps the [rules of order](crate::steps) across rounds: a planned change that would have to follow something which
//! waits is held back too. A waiting object may yet be updated or deleted, so it counts as both.
//!
//! The changes that an awaited value *needs* cannot be held, or no round would make it known. If one is a replacement
//! whose delete must wait, the new object is created first. Where the two objects cannot exist at once, the order gives
//! way: the old one is deleted now, and so is whatever the plan must delete before it.

use std::collections::{BTreeSet, HashMap, HashSet};

use terrane_model::{
    Action, BlockAddr, Change, Diagnostic, Diagnostics, InstanceAddr, ModuleInstance, NodeId, NodeKind, ObjectAddr,
    ReplaceOrder,
};

use super::cause::Causes;
use super::{is_stored, writes};
use crate::plan::{Draft, Planner};

/// What has been planned, and waits all the same.
pub(super) struct Held {
    /// For each node, whether the apply leaves it unfinished, for a cause or because it is held.
    pub(super) waits: Vec<bool>,
    /// The blocks that are held although nothing that they need waits.
    pub(super) blocks: Vec<NodeId>,
    /// For each node, whether it is among `blocks` or needs one of them.
    follows: Vec<bool>,
    /// The objects that are not deleted in this round.
    pub(super) deletes: HashSet<ObjectAddr>,
    /// The objects that are deleted in this round, although a waiting one records a dependency on them.
    pub(super) out_of_order: BTreeSet<ObjectAddr>,
}

impl Held {
    /// Whether every change of the block is held.
    pub(super) fn has_block(&self, node: NodeId) -> bool {
        self.follows[node.0]
    }
}

/// Steps of one kind that are left to later rounds, by their blocks and by the blocks that they depend on.
#[derive(Default)]
struct Later {
    blocks: Places,
    dependencies: Places,
}

/// Blocks, each in some instances of its module. `None` stands for all of them.
#[derive(Default)]
struct Places(HashMap<BlockAddr, HashSet<Option<ModuleInstance>>>);

impl Places {
    fn add(&mut self, block: &BlockAddr, module: Option<&ModuleInstance>) {
        self.0.entry(block.clone()).or_default().insert(module.cloned());
    }

    fn has(&self, block: &BlockAddr, module: Option<&ModuleInstance>) -> bool {
        self.0.get(block).is_some_and(|all| module.is_none() || all.contains(&None) || all.contains(&module.cloned()))
    }
}

/// Each of the `dependencies` of `block`, with the module instance that it means. Those of one module cannot refer to each
/// other.
fn scoped<'a>(
    block: &'a BlockAddr,
    module: Option<&'a ModuleInstance>,
    dependencies: &'a [BlockAddr],
) -> impl Iterator<Item = (&'a BlockAddr, Option<&'a ModuleInstance>)> {
    let others = dependencies.iter().filter(move |other| *other != block);
    others.map(move |other| (other, module.filter(|_| other.module == block.module)))
}

impl Later {
    fn add(&mut self, block: &BlockAddr, module: Option<&ModuleInstance>, dependencies: &[BlockAddr]) {
        self.blocks.add(block, module);
        for (other, module) in scoped(block, module, dependencies) {
            self.dependencies.add(other, module);
        }
    }

    fn add_object(&mut self, addr: &InstanceAddr, dependencies: &[BlockAddr]) {
        self.add(&addr.block(), Some(&addr.module), dependencies);
    }

    /// Whether one of the steps has a dependency on `addr`.
    fn depends_on(&self, addr: &InstanceAddr) -> bool {
        self.dependencies.has(&addr.block(), Some(&addr.module))
    }

    /// Whether one of the steps is among the `dependencies` of `addr`.
    fn is_among(&self, addr: &InstanceAddr, dependencies: &[BlockAddr]) -> bool {
        scoped(&addr.block(), Some(&addr.module), dependencies).any(|(other, module)| self.blocks.has(other, module))
    }

    fn is_ordered_with(&self, addr: &InstanceAddr, dependencies: &[BlockAddr]) -> bool {
        self.depends_on(addr) || self.is_among(addr, dependencies)
    }
}

/// A planned change, as far as the rules of order care.
struct Planned<'a> {
    addr: &'a ObjectAddr,
    change: &'a Change,
    node: Option<NodeId>,
    dependencies: &'a [BlockAddr],
}

impl Planned<'_> {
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

        let [mut deletes, mut early_deletes, mut writing] = [(); 3].map(|()| Later::default());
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
        loop {
            let before = (blocks.len(), held_deletes.len(), held_writes.len());
            let follows = structure.dependents(blocks.iter().copied());
            let waits: Vec<_> =
                (0..follows.len()).map(|index| follows[index] || causes.of(NodeId(index)).is_some()).collect();
            let mut more = self.with_waiting_actions(causes, &planned, &waits, &needed)?;
            for step @ Planned { addr, change, node, dependencies } in &planned {
                let instance = &addr.instance;
                let is_in_held_block = node.is_some_and(|node| follows[node.0]);
                let may_hold_block = node.filter(|node| !needed[node.0] && !is_in_held_block);
                let is_late = late.contains(addr);
                let delete_waits = change.action.deletes()
                    && (is_in_held_block
                        || !urgent.contains(addr)
                            && (deletes.depends_on(instance)
                                || is_late && writing.is_ordered_with(instance, dependencies)));
                if delete_waits && held_deletes.insert(*addr) {
                    deletes.add_object(instance, dependencies);
                    let creates_first = step.deletes_first() && node.is_some_and(|node| needed[node.0]);
                    if !is_late && !creates_first {
                        early_deletes.add_object(instance, dependencies);
                    }
                }
                if !writes(change) {
                    continue;
                }
                if is_in_held_block && held_writes.insert(*addr) {
                    writing.add_object(instance, dependencies);
                }
                if delete_waits && step.deletes_first() || early_deletes.is_ordered_with(instance, dependencies) {
                    more.extend(may_hold_block);
                }
            }
            blocks.extend(more.into_iter().filter(|node| !follows[node.0]));
            if before == (blocks.len(), held_deletes.len(), held_writes.len()) {
                let deletes = held_deletes.into_iter().cloned().collect();
                return Ok(Held { waits, blocks, follows, deletes, out_of_order });
            }
        }
    }

    /// For each node, whether it must be finished in this round; and the objects that must be deleted in it.
    fn needed_and_urgent<'a>(&self, causes: &Causes, planned: &[Planned<'a>]) -> (Vec<bool>, HashSet<&'a ObjectAddr>) {
        let engine = self.session.engine;
        let outline = self.session.outline();
        let mut starts: BTreeSet<_> = causes.all.iter().flat_map(|cause| &cause.needs).copied().collect();
        let mut urgent = HashSet::new();
        let mut deleted_now = Later::default();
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

    /// The blocks that change, and whose actions wait. A change is never made without the actions that it may trigger.
    fn with_waiting_actions(
        &self,
        causes: &Causes,
        planned: &[Planned<'_>],
        waits: &[bool],
        needed: &[bool],
    ) -> Result<BTreeSet<NodeId>, Diagnostics> {
        let outline = self.session.outline();
        let mut blocks = BTreeSet::new();
        for (id, node) in outline.iter().filter(|(id, _)| waits[id.0]) {
            let NodeKind::Triggers(resource) = node.kind else { continue };
            if !planned.iter().any(|step| step.node == Some(resource) && writes(step.change)) {
                continue;
            }
            if needed[resource.0] {
                let awaited = causes.of(id).map_or("a later round", |index| &causes.all[index].awaited);
                let detail = format!(
                    "{} must change in this round, but the actions that it may trigger wait for {awaited}. Have another \
                     resource trigger them.",
                    outline[resource].name
                );
                return Err(Diagnostic::error("Actions cannot be planned", detail).or_at(node.span.as_ref()).into());
            }
            blocks.insert(resource);
        }
        Ok(blocks)
    }
}
