//! Which part of a program and of a state a run is about.

use std::collections::{HashMap, HashSet};

use terrane_model::{
    BlockAddr, InstanceAddr, NodeId, NodeKind, ObjectAddr, Plan, PlanMode, PlanOptions, State, StoredObject, TargetAddr,
};

use crate::Engine;
use crate::providers::custodian;

/// The effect of the mode, `-target` and `-exclude`. It is the same for a plan and for its apply.
pub(crate) struct Selection<'a> {
    options: &'a PlanOptions,
    /// The nodes to evaluate. With each come all that it needs.
    nodes: Vec<bool>,
    /// Blocks that a target brings in, or that an exclusion takes out, without naming them.
    drawn_along: HashSet<BlockAddr>,
    /// All that a partial destroy takes.
    doomed: Option<HashSet<InstanceAddr>>,
}

impl<'a> Selection<'a> {
    /// `state` has its objects at their new addresses.
    pub(crate) fn new(engine: &Engine, options: &'a PlanOptions, state: &State) -> Self {
        Self::with(engine, options, state, HashSet::new(), || doomed(engine, options, state))
    }

    /// A target that the refresh found gone is no longer in the plan's state, but what it brought in is still to be done.
    pub(crate) fn of_plan(engine: &Engine, plan: &'a Plan) -> Self {
        let changed = || plan.changes.keys().map(|addr| addr.instance.clone());
        let untargeted =
            changed().filter(|it| !plan.options.targets.is_empty() && !contains(&plan.options.targets, it));
        let brought_in = untargeted.map(|instance| instance.block()).collect();
        Self::with(engine, &plan.options, &plan.prior, brought_in, || changed().collect())
    }

    fn with(
        engine: &Engine,
        options: &'a PlanOptions,
        state: &State,
        brought_in: HashSet<BlockAddr>,
        doomed: impl FnOnce() -> HashSet<InstanceAddr>,
    ) -> Self {
        let (outline, structure) = (engine.program.outline(), &engine.structure);
        let mut selection = Self { options, nodes: Vec::new(), drawn_along: HashSet::new(), doomed: None };
        match options.mode {
            _ if !options.is_partial() => {}
            PlanMode::Destroy => selection.doomed = Some(doomed()),
            _ => selection.drawn_along = &drawn_along(engine, options, state) | &brought_in,
        }
        let providers = state
            .managed()
            .filter(|(addr, _)| selection.includes(&addr.instance))
            .filter_map(|(addr, object)| structure.provider(custodian(engine, addr, &object.provider.addr)));
        let outputs: HashSet<_> = outline.outputs.values().collect();
        let wanted = outline.iter().filter(|(id, node)| match &node.kind {
            NodeKind::Provider(_) => false,
            // A destroy needs no resource's configuration, so a mistake in one cannot stand in its way.
            NodeKind::Resource(_) if options.mode == PlanMode::Destroy => false,
            NodeKind::Value if options.mode == PlanMode::Destroy => structure.needed_blocks(*id).next().is_none(),
            NodeKind::Resource(resource) => selection.touches(&resource.addr),
            NodeKind::Value if !options.is_partial() => true,
            // As in OpenTofu, an output takes part if it rests on resources, and on none that is left out.
            NodeKind::Value => {
                let mut blocks = structure.needed_blocks(*id).peekable();
                outputs.contains(id) && blocks.peek().is_some() && blocks.all(|(_, block)| selection.touches(block))
            }
        });
        selection.nodes = structure.graph.reach(wanted.map(|(id, _)| id).chain(providers).map(|id| id.0));
        selection
    }

    pub(crate) fn evaluates(&self, node: NodeId) -> bool {
        self.nodes[node.0]
    }

    /// Whether the run may change the objects of `instance`.
    pub(crate) fn includes(&self, instance: &InstanceAddr) -> bool {
        let PlanOptions { targets, excludes, .. } = self.options;
        let along = || self.drawn_along.contains(&instance.block());
        match () {
            () if let Some(doomed) = &self.doomed => doomed.contains(instance),
            () if !targets.is_empty() => contains(targets, instance) || along(),
            () if !excludes.is_empty() => !contains(excludes, instance) && !along(),
            () => true,
        }
    }

    /// As `includes`, but a target takes no deposed object of what it needs: nothing refers to one.
    pub(crate) fn includes_object(&self, addr: &ObjectAddr) -> bool {
        if addr.deposed.is_some() && self.doomed.is_none() && !self.options.targets.is_empty() {
            return contains(&self.options.targets, &addr.instance);
        }
        self.includes(&addr.instance)
    }

    /// Whether it may include any instance of `block`.
    fn touches(&self, block: &BlockAddr) -> bool {
        let PlanOptions { targets, excludes, .. } = self.options;
        let wholly = |target: &TargetAddr| {
            target.touches(block) && target.last_key().is_none() && target.module.iter().all(|step| step.key.is_none())
        };
        match targets.is_empty() {
            false => targets.iter().any(|target| target.touches(block)) || self.drawn_along.contains(block),
            true => !excludes.iter().any(wholly) && !self.drawn_along.contains(block),
        }
    }
}

/// A target takes the blocks that it needs, and an exclusion those that need it.
fn drawn_along(engine: &Engine, options: &PlanOptions, state: &State) -> HashSet<BlockAddr> {
    let (structure, resources) = (&engine.structure, || engine.program.outline().resources());
    let is_named = |block: &BlockAddr| options.targets.iter().chain(&options.excludes).any(|it| it.touches(block));
    let orphans = state.objects.iter().filter(|(addr, _)| structure.block(&addr.instance.block()).is_none());
    if options.targets.is_empty() {
        let needs_named = |node: NodeId| structure.dependencies(node).iter().any(is_named);
        let dependents = resources().filter(|(id, _)| needs_named(*id)).map(|(_, resource)| resource.addr.clone());
        let orphans = orphans.filter(|(addr, object)| needs_of_orphan(engine, addr, object).any(needs_named));
        return dependents.chain(orphans.map(|(addr, _)| addr.instance.block())).collect();
    }
    let orphans = orphans.filter(|(addr, _)| contains(&options.targets, &addr.instance));
    let named = resources().filter(|(_, it)| is_named(&it.addr)).map(|(id, _)| id);
    let starts = named.chain(orphans.flat_map(|(addr, object)| needs_of_orphan(engine, addr, object)));
    let needed = structure.graph.reach(starts.map(|id| id.0));
    resources().filter(|(id, it)| needed[id.0] && !is_named(&it.addr)).map(|(_, it)| it.addr.clone()).collect()
}

/// An object whose block is gone still needs its provider, and the call of its module.
fn needs_of_orphan(engine: &Engine, addr: &ObjectAddr, object: &StoredObject) -> impl Iterator<Item = NodeId> {
    let call = engine.program.outline().modules.get(&addr.instance.module.path());
    engine.structure.provider(&object.provider.addr).into_iter().chain(call.map(|call| call.expansion))
}

/// Destroying an object takes the objects that need it, and keeping one keeps those that it needs. An address that
/// names no stored object takes nothing along.
fn doomed(engine: &Engine, options: &PlanOptions, state: &State) -> HashSet<InstanceAddr> {
    let keeps = options.targets.is_empty();
    let named = if keeps { &options.excludes } else { &options.targets };
    let needs = Needs { engine, options, state, drawn_along: drawn_along(engine, options, state) };

    // The objects not yet reached, by each block through which they would be.
    let mut waiting: HashMap<BlockAddr, Vec<&ObjectAddr>> = HashMap::new();
    for addr in state.objects.keys() {
        for block in if keeps { vec![addr.instance.block()] } else { needs.of(addr) } {
            waiting.entry(block).or_default().push(addr);
        }
    }
    let mut pending: Vec<_> = state.objects.keys().filter(|addr| contains(named, &addr.instance)).collect();
    let mut reached = HashSet::new();
    while let Some(addr) = pending.pop() {
        if !reached.insert(addr) {
            continue;
        }
        // The instances of one module do not need each other.
        let (module, path) = (&addr.instance.module, addr.instance.module.path());
        let is_linked =
            |other: &mut &ObjectAddr| other.instance.module == *module || other.instance.module.path() != path;
        for block in if keeps { needs.of(addr) } else { vec![addr.instance.block()] } {
            pending.extend(waiting.get_mut(&block).into_iter().flat_map(|others| others.extract_if(.., is_linked)));
        }
    }
    let reached: HashSet<_> = reached.into_iter().map(|addr| &addr.instance).collect();
    let instances = state.objects.keys().map(|addr| &addr.instance);
    instances.filter(|instance| reached.contains(instance) != keeps).cloned().collect()
}

/// What objects need, for a partial destroy.
///
/// It is what the state records: a reference that has never been applied must not cost an object its life. But OpenTofu
/// first makes an ordinary plan with the same options, and what that includes gets its block's present dependencies.
struct Needs<'a> {
    engine: &'a Engine,
    options: &'a PlanOptions,
    state: &'a State,
    drawn_along: HashSet<BlockAddr>,
}

impl Needs<'_> {
    fn of(&self, addr: &ObjectAddr) -> Vec<BlockAddr> {
        let (structure, block) = (&self.engine.structure, addr.instance.block());
        let recorded = &self.state.objects[addr].dependencies;
        let present = structure.block(&block).map(|node| structure.dependencies(node));
        let Some(present) = present.filter(|_| addr.deposed.is_none() && !self.options.skip_refresh) else {
            return recorded.to_vec();
        };
        // OpenTofu keeps the recorded ones too if the object has a change pending. That is not worked out here, so
        // each case takes the side that destroys less.
        let is_along = self.drawn_along.contains(&block);
        if !self.options.targets.is_empty() {
            if is_along { present.to_vec() } else { recorded.to_vec() }
        } else if is_along || contains(&self.options.excludes, &addr.instance) {
            recorded.to_vec()
        } else {
            recorded.iter().chain(present.iter()).cloned().collect()
        }
    }
}

fn contains(targets: &[TargetAddr], instance: &InstanceAddr) -> bool {
    targets.iter().any(|target| target.contains(instance))
}
