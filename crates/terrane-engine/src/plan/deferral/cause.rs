//! What is not known yet, and which nodes wait for it.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use terrane_model::{
    BlockAddr, Code, Diagnostic, Diagnostics, InstanceAddr, Mode, NodeId, NodeKind, ObjectAddr, ProviderAddr, listing,
};

use crate::deferrals::{Deferrals, Obstacle};
use crate::plan::Planner;

/// Why one node waits, although none that it needs does. Without a node it is about the objects of a block that is gone.
pub(super) struct Cause {
    pub(super) node: Option<NodeId>,
    /// The instances that wait, if the block's others do not.
    pub(super) instances: Vec<InstanceAddr>,
    pub(super) code: Code,
    /// The words that follow "Waiting for".
    pub(super) awaited: String,
    /// The nearest blocks whose changes may make it known.
    pub(super) needs: Vec<NodeId>,
    pub(super) errors: Diagnostics,
}

impl Cause {
    /// Whether no round can help. What a provider defers for may be made by any change, as when a chart defines a kind.
    pub(super) fn is_hopeless(&self) -> bool {
        self.needs.is_empty() && !matches!(self.code, Code::ProviderDeferred(_))
    }

    /// Whether the errors may as well come of a mistake, which the next round would then report.
    pub(super) fn is_guess(&self) -> bool {
        matches!(self.code, Code::UnknownProviderConfig | Code::ProviderDeferred(_))
    }

    /// The errors if no round can help.
    pub(super) fn for_ever(&self) -> Diagnostics {
        let sentence = match self.code {
            Code::UnknownKeys | Code::UnknownArgument => format!(
                "No round can make {} known, as nothing that it needs is to change. Derive it from something else.",
                self.awaited
            ),
            _ => return self.errors.clone(),
        };
        self.errors.clone().map(|error| Diagnostic { detail: format!("{} {sentence}", error.detail), ..error })
    }
}

pub(super) struct Causes {
    pub(super) all: Vec<Cause>,
    /// For each node, the index of a cause that it waits for.
    of_nodes: Vec<Option<usize>>,
    /// The same for blocks that are gone.
    of_orphans: HashMap<BlockAddr, usize>,
}

impl Causes {
    pub(super) fn of(&self, node: NodeId) -> Option<usize> {
        self.of_nodes[node.0]
    }

    /// Whether only some instances of the block wait.
    pub(super) fn is_planned_in_part(&self, node: NodeId) -> bool {
        self.of(node).is_some_and(|index| self.all[index].node == Some(node) && !self.all[index].instances.is_empty())
    }
}

impl Planner<'_> {
    pub(super) fn causes(&self, deferrals: &Deferrals) -> Causes {
        let structure = &self.session.engine.structure;
        let mut at_nodes: HashMap<NodeId, Vec<Obstacle>> = HashMap::new();
        let mut at_orphans: BTreeMap<BlockAddr, Vec<Obstacle>> = BTreeMap::new();
        for obstacle in deferrals.take() {
            match (obstacle.node, &obstacle.instance) {
                (Some(node), _) => at_nodes.entry(node).or_default().push(obstacle),
                (None, Some(instance)) => at_orphans.entry(instance.block()).or_default().push(obstacle),
                (None, None) => self.session.scope.record(obstacle.errors),
            }
        }
        let mut locations = self.replaced_locations();
        let mut causes =
            Causes { all: Vec::new(), of_nodes: vec![None; structure.graph.len()], of_orphans: HashMap::new() };
        if at_nodes.is_empty() && at_orphans.is_empty() && locations.is_empty() {
            return causes;
        }

        let changing = self.written_blocks(&self.draft.lock());
        for node in structure.graph.post_order().into_iter().map(NodeId).filter(|it| self.selection.evaluates(*it)) {
            let inherited = structure.graph.waits(node.0).iter().find_map(|need| causes.of_nodes[*need]);
            causes.of_nodes[node.0] = inherited.or_else(|| {
                let own = || self.cause(Some(node), at_nodes.remove(&node)?, deferrals, &changing);
                causes.all.push(locations.remove(&node).or_else(own)?);
                Some(causes.all.len() - 1)
            });
        }
        // What is left belongs to nodes that the run does not evaluate, or that wait anyway.
        for (_, obstacles) in at_nodes.into_iter().filter(|(node, _)| causes.of(*node).is_none()) {
            self.session.scope.record(obstacles.into_iter().flat_map(|obstacle| obstacle.errors));
        }
        for (block, obstacles) in at_orphans {
            if let Some(cause) = self.cause(None, obstacles, deferrals, &changing) {
                causes.of_orphans.insert(block, causes.all.len());
                causes.all.push(cause);
            }
        }
        causes
    }

    /// The index of the cause that an object waits for whose block is gone.
    pub(super) fn cause_of_orphan(&self, causes: &Causes, addr: &ObjectAddr) -> Option<usize> {
        let of_provider = || causes.of(self.session.engine.structure.provider(self.provider_of_stored(addr)?)?);
        let is_orphan = addr.instance.resource.mode == Mode::Managed && !self.session.outline().keeps_orphans;
        causes.of_orphans.get(&addr.instance.block()).copied().or_else(of_provider).filter(|_| is_orphan)
    }

    fn cause(
        &self,
        node: Option<NodeId>,
        mut obstacles: Vec<Obstacle>,
        deferrals: &Deferrals,
        changing: &HashSet<NodeId>,
    ) -> Option<Cause> {
        let engine = self.session.engine;
        let is_answer = |obstacle: &Obstacle| matches!(obstacle.code, Code::ProviderDeferred(_));
        obstacles.sort_by_key(|obstacle| (is_answer(obstacle), obstacle.instance.clone()));
        let first = obstacles.first()?;
        let (code, error) = (first.code, first.errors.first()?);
        let mut instances = BTreeSet::new();
        let (awaited, starts) = match code {
            Code::UnknownProviderConfig => self.awaited_settings(self.provider_at(first)?, error, deferrals),
            Code::ProviderDeferred(_) => {
                // One block may hold both the definition of a kind and its objects.
                let block = node.and_then(|node| self.session.outline()[node].resource());
                if block.is_some_and(|it| {
                    it.addr.resource.mode == Mode::Managed && it.lifecycle.provisioner_siblings.is_none()
                }) {
                    instances.extend(obstacles.iter().filter_map(|obstacle| obstacle.instance.clone()));
                }
                let provider = self.provider_at(first)?.source.short();
                let mut starts = node.map(|node| self.needs_of(node)).unwrap_or_default();
                starts.extend(node.filter(|_| !instances.is_empty()));
                (format!("the provider {provider}, which says {:?}", error.summary), starts)
            }
            _ => match engine.program.awaited(node?, error.span.as_ref()) {
                Some(awaited) => (awaited.text, awaited.needs),
                None => (format!("a value in {}", self.session.outline()[node?].name), self.needs_of(node?)),
            },
        };
        Some(Cause {
            node,
            instances: instances.into_iter().collect(),
            code,
            awaited,
            needs: self.nearest(starts, changing),
            errors: obstacles.into_iter().flat_map(|obstacle| obstacle.errors).collect(),
        })
    }

    fn needs_of(&self, node: NodeId) -> Vec<NodeId> {
        self.session.outline()[node].waits_for().collect()
    }

    /// The provider configuration that has put up `obstacle`.
    fn provider_at(&self, obstacle: &Obstacle) -> Option<&ProviderAddr> {
        let outline = self.session.outline();
        let Some(node) = obstacle.node else {
            let stored = self.stored_by_block.get(&obstacle.instance.as_ref()?.block())?;
            return self.provider_of_stored(stored.iter().find(|it| Some(&it.instance) == obstacle.instance.as_ref())?);
        };
        outline.provider(match &outline[node].kind {
            NodeKind::Resource(block) => block.provider,
            NodeKind::Action(block) => block.provider,
            _ => node,
        })
    }

    /// What is not known of a provider's configuration, and the nodes that it comes from.
    fn awaited_settings(
        &self,
        provider: &ProviderAddr,
        error: &Diagnostic,
        deferrals: &Deferrals,
    ) -> (String, Vec<NodeId>) {
        let node = self.session.engine.structure.provider(provider);
        let unknown = deferrals.unknown_arguments(provider);
        if unknown.is_empty() {
            return (
                super::location::awaited(provider),
                node.map(|it| self.needed_by_objects_of(it)).unwrap_or_default(),
            );
        }
        (
            format!("{} of {provider}, which until then says {:?}", listing(unknown.iter(), 5), error.summary),
            Vec::from_iter(node),
        )
    }

    /// The `changing` blocks among `starts` and what they need, but for those that only other such blocks need.
    fn nearest(&self, mut starts: Vec<NodeId>, changing: &HashSet<NodeId>) -> Vec<NodeId> {
        let mut seen = BTreeSet::new();
        while let Some(node) = starts.pop() {
            if seen.insert(node) && !changing.contains(&node) {
                starts.extend(self.session.outline()[node].waits_for());
            }
        }
        seen.into_iter().filter(|node| changing.contains(node)).collect()
    }
}
