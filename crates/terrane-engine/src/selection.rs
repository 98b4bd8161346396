//! Which part of a program and of a state a run is about.

use std::collections::HashSet;

use terrane_model::{BlockAddr, InstanceAddr, NodeId, NodeKind, PlanMode, PlanOptions, State, TargetAddr};

use crate::Engine;
use crate::providers::custodian;

/// The effect of the mode, `-target` and `-exclude`. It is the same for a plan and for its apply.
pub(crate) struct Selection<'a> {
    options: &'a PlanOptions,
    /// The nodes to evaluate. With each come all that it needs.
    nodes: Vec<bool>,
    /// Blocks that a target brings in, or that an exclusion takes out, without naming them.
    drawn_along: HashSet<BlockAddr>,
}

impl<'a> Selection<'a> {
    /// `state` has its objects at their new addresses.
    pub(crate) fn new(engine: &Engine, options: &'a PlanOptions, state: &State) -> Self {
        let (outline, structure) = (engine.program.outline(), &engine.structure);
        let named = if options.targets.is_empty() { &options.excludes } else { &options.targets };
        let is_named = |block: &BlockAddr| named.iter().any(|target| target.touches(block));
        let named_nodes = || outline.resources().filter(|(_, r)| is_named(&r.addr)).map(|(id, _)| id.0);

        // Making something takes what it needs, and destroying it takes what needs it. Exclusion is the opposite.
        let takes_needs = options.excludes.is_empty() != (options.mode == PlanMode::Destroy);
        let linked = match takes_needs {
            true => structure.graph.reach(named_nodes()),
            false => structure.graph.reversed().reach(named_nodes()),
        };
        let mut drawn_along: HashSet<_> =
            outline.resources().filter(|(id, _)| linked[id.0]).map(|(_, resource)| resource.addr.clone()).collect();
        if options.mode == PlanMode::Destroy && options.is_partial() {
            for (addr, object) in &state.objects {
                if !takes_needs && object.dependencies.iter().any(is_named) {
                    drawn_along.insert(addr.instance.block());
                } else if takes_needs && contains(named, &addr.instance) {
                    drawn_along.extend(object.dependencies.iter().cloned());
                }
            }
        }
        drawn_along.retain(|block| !is_named(block));

        let mut selection = Self { options, nodes: Vec::new(), drawn_along };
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

fn contains(targets: &[TargetAddr], instance: &InstanceAddr) -> bool {
    targets.iter().any(|target| target.contains(instance))
}
