//! Which part of a program and of a state a run is about.

use std::collections::{HashMap, HashSet};

use terrane_model::{BlockAddr, InstanceAddr, NodeId, NodeKind, Plan, PlanMode, PlanOptions, State, TargetAddr};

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
        Self::with(engine, options, state, || doomed(engine, options, state))
    }

    /// A target that the refresh found gone is no longer in the plan's state, but what needed it is still to go.
    pub(crate) fn of_plan(engine: &Engine, plan: &'a Plan) -> Self {
        let changed = || plan.changes.keys().map(|addr| addr.instance.clone()).collect();
        Self::with(engine, &plan.options, &plan.prior, changed)
    }

    fn with(
        engine: &Engine,
        options: &'a PlanOptions,
        state: &State,
        doomed: impl FnOnce() -> HashSet<InstanceAddr>,
    ) -> Self {
        let (outline, structure) = (engine.program.outline(), &engine.structure);
        let mut selection = Self { options, nodes: Vec::new(), drawn_along: HashSet::new(), doomed: None };
        match options.mode {
            _ if !options.is_partial() => {}
            PlanMode::Destroy => selection.doomed = Some(doomed()),
            _ => selection.drawn_along = drawn_along(engine, options),
        }
        let providers = state
            .managed()
            .filter(|(addr, _)| selection.includes(&addr.instance))
            .filter_map(|(addr, object)| structure.provider(custodian(engine, addr, &object.provider.addr)));
        let wanted = outline.iter().filter(|(id, node)| match &node.kind {
            NodeKind::Provider(_) => false,
            // A destroy needs no resource's configuration, so a mistake in one cannot stand in its way.
            NodeKind::Resource(_) if options.mode == PlanMode::Destroy => false,
            NodeKind::Value if options.mode == PlanMode::Destroy => structure.needed_blocks(*id).next().is_none(),
            NodeKind::Resource(resource) => selection.touches(&resource.addr),
            NodeKind::Value => structure.needed_blocks(*id).all(|(_, block)| selection.touches(block)),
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
fn drawn_along(engine: &Engine, options: &PlanOptions) -> HashSet<BlockAddr> {
    let (structure, resources) = (&engine.structure, || engine.program.outline().resources());
    let is_named = |block: &BlockAddr| options.targets.iter().chain(&options.excludes).any(|it| it.touches(block));
    if options.targets.is_empty() {
        let dependents = resources().filter(|(id, _)| structure.dependencies(*id).iter().any(is_named));
        return dependents.map(|(_, resource)| resource.addr.clone()).collect();
    }
    let needed = structure.graph.reach(resources().filter(|(_, it)| is_named(&it.addr)).map(|(id, _)| id.0));
    resources().filter(|(id, it)| needed[id.0] && !is_named(&it.addr)).map(|(_, it)| it.addr.clone()).collect()
}

/// Destroying an object takes the objects that need it, and keeping one keeps those that it needs. An address that
/// names no stored object takes nothing along.
fn doomed(engine: &Engine, options: &PlanOptions, state: &State) -> HashSet<InstanceAddr> {
    let (structure, keeps) = (&engine.structure, options.targets.is_empty());
    let named = if keeps { &options.excludes } else { &options.targets };
    // For each object, the blocks through which it draws others along, and those through which it is drawn.
    let links = state.objects.iter().map(|(addr, object)| {
        let own = addr.instance.block();
        let mut needed: Vec<_> = object.dependencies.iter().cloned().collect();
        if let Some(node) = structure.block(&own) {
            needed.extend(structure.dependencies(node).iter().cloned());
        }
        if keeps { (&addr.instance, needed, vec![own]) } else { (&addr.instance, vec![own], needed) }
    });
    let links: Vec<_> = links.collect();
    let mut drawing = HashMap::<_, Vec<_>>::new();
    for (instance, draws, _) in links.iter().filter(|(instance, ..)| contains(named, instance)) {
        for block in draws {
            drawing.entry(block).or_default().push(*instance);
        }
    }
    // The instances of one module do not need each other.
    let linked = |a: &InstanceAddr, b: &InstanceAddr| a.module == b.module || a.module.path() != b.module.path();
    let taken = links.iter().filter(|(instance, _, drawn)| {
        let along = || drawn.iter().filter_map(|block| drawing.get(block)).flatten().any(|it| linked(instance, it));
        (contains(named, instance) || along()) != keeps
    });
    taken.map(|(instance, ..)| (*instance).clone()).collect()
}

fn contains(targets: &[TargetAddr], instance: &InstanceAddr) -> bool {
    targets.iter().any(|target| target.contains(instance))
}
