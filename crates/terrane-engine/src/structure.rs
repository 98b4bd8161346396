//! What follows from an outline alone: order, dependencies, and the spread of `create_before_destroy`.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use terrane_model::{BlockAddr, Diagnostic, Diagnostics, Mode, Node, NodeId, NodeKind, Outline, ProviderAddr};

use crate::graph::Graph;

/// The dependency graph of an outline, with what the planner and the applier look up in it.
pub(crate) struct Structure {
    /// Each node waits for its needs, its provider and its `depends_on`.
    pub(crate) graph: Graph,
    reversed: OnceLock<Graph>,
    blocks: HashMap<BlockAddr, NodeId>,
    actions: HashMap<BlockAddr, NodeId>,
    providers: HashMap<ProviderAddr, NodeId>,
    /// For each node, whether it has `create_before_destroy`, or a block that has it depends on the node.
    create_first: Vec<bool>,
    /// The resource blocks, in the order in which a state lists dependencies.
    ranked: Vec<(NodeId, BlockAddr)>,
    /// For each node, one bit for each of `ranked` that it needs at any distance.
    ancestors: Vec<Vec<u64>>,
    /// For each node, its `ancestors` as addresses. Each list is built on first use, and shared by the block's objects.
    dependencies: Vec<OnceLock<Arc<[BlockAddr]>>>,
}

impl Structure {
    /// Fails if the outline has a cycle.
    pub(crate) fn new(outline: &Outline) -> Result<Self, Diagnostics> {
        let mut graph = Graph::default();
        let mut providers = HashMap::new();
        for (id, node) in outline.iter() {
            graph.add(node.waits_for().map(|need| need.0));
            if let NodeKind::Provider(addr) = &node.kind {
                providers.insert(addr.clone(), id);
            }
        }
        graph.cycles().iter().map(|members| cycle_error(outline, members)).collect::<Diagnostics>().into_result()?;

        let mut ranked: Vec<_> = outline.resources().map(|(id, resource)| (id, resource.addr.clone())).collect();
        ranked.sort_by_cached_key(|(_, addr)| addr.to_string());
        let flagged = outline.resources().filter(|(_, resource)| resource.lifecycle.create_before_destroy);
        Ok(Self {
            blocks: ranked.iter().map(|(id, addr)| (addr.clone(), *id)).collect(),
            actions: outline.actions().map(|(id, action)| (action.addr.clone(), id)).collect(),
            providers,
            create_first: graph.reach(flagged.map(|(id, _)| id.0)),
            ancestors: ancestors(&graph, &ranked),
            dependencies: vec![OnceLock::new(); graph.len()],
            ranked,
            graph,
            reversed: OnceLock::new(),
        })
    }

    /// The node of a resource block, if the program declares it.
    pub(crate) fn block(&self, addr: &BlockAddr) -> Option<NodeId> {
        self.blocks.get(addr).copied()
    }

    /// The node of an action block, if the program declares it.
    pub(crate) fn action(&self, addr: &BlockAddr) -> Option<NodeId> {
        self.actions.get(addr).copied()
    }

    /// The node of a provider configuration, if the program has it.
    pub(crate) fn provider(&self, addr: &ProviderAddr) -> Option<NodeId> {
        self.providers.get(addr).copied()
    }

    /// Whether the block has `create_before_destroy`, or is needed by one that has.
    pub(crate) fn creates_first(&self, node: NodeId) -> bool {
        self.create_first[node.0]
    }

    /// The resource blocks that `node` needs at any distance.
    pub(crate) fn needed_blocks(&self, node: NodeId) -> impl Iterator<Item = &(NodeId, BlockAddr)> {
        let words = self.ancestors[node.0].iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(move |(index, word)| {
            (0..64).filter(move |bit| word >> bit & 1 == 1).map(move |bit| &self.ranked[index * 64 + bit])
        })
    }

    /// The addresses of [`Self::needed_blocks`], as a stored object records them.
    pub(crate) fn dependencies(&self, node: NodeId) -> &Arc<[BlockAddr]> {
        self.dependencies[node.0].get_or_init(|| self.needed_blocks(node).map(|(_, addr)| addr.clone()).collect())
    }

    /// For each node, whether it is among `starts` or needs one of them at any distance.
    pub(crate) fn dependents(&self, starts: impl IntoIterator<Item = NodeId>) -> Vec<bool> {
        self.reversed.get_or_init(|| self.graph.reversed()).reach(starts.into_iter().map(|node| node.0))
    }

    /// The blocks whose planned changes defer the read of `node`, a data source or the like, until the apply.
    pub(crate) fn deferring(&self, outline: &Outline, node: NodeId) -> Vec<NodeId> {
        let Some(resource) = outline[node].resource() else { return Vec::new() };
        let mode = |id: &NodeId| outline[*id].resource().map(|other| other.addr.resource.mode);
        let needed = |id| self.needed_blocks(id).map(|(id, _)| *id);
        let mut blocks: Vec<_> =
            outline[node].needs.iter().copied().filter(|id| mode(id) == Some(Mode::Managed)).collect();
        for &named in &resource.depends_on {
            match mode(&named) {
                Some(_) => blocks.push(named),
                None => blocks.extend(needed(named)),
            }
        }
        blocks.extend(resource.module_depends_on.iter().flat_map(|&named| needed(named).chain([named])));
        // As in OpenTofu, a block with conditions waits for all of its dependencies, indirect ones too: a planned
        // change may be what makes a condition pass.
        if resource.lifecycle.has_conditions {
            blocks.extend(needed(node));
        }
        // Reading changes nothing, so one data source does not defer another.
        blocks.retain(|id| resource.lifecycle.observe_only || mode(id) != Some(resource.addr.resource.mode));
        blocks
    }
}

/// For each vertex, a bit for each of the `ranked` blocks that it waits for at any distance.
fn ancestors(graph: &Graph, ranked: &[(NodeId, BlockAddr)]) -> Vec<Vec<u64>> {
    let ranks: HashMap<usize, usize> = ranked.iter().enumerate().map(|(rank, (id, _))| (id.0, rank)).collect();
    let mut all = vec![Vec::new(); graph.len()];
    for node in graph.post_order() {
        // Most nodes need few blocks, so the bits are kept only as far as the last that is set.
        let mut bits: Vec<u64> = Vec::new();
        for need in graph.waits(node) {
            let rank = ranks.get(need);
            bits.resize(bits.len().max(all[*need].len()).max(rank.map_or(0, |rank| rank / 64 + 1)), 0);
            for (word, more) in bits.iter_mut().zip(&all[*need]) {
                *word |= more;
            }
            if let Some(rank) = rank {
                bits[rank / 64] |= 1 << (rank % 64);
            }
        }
        all[node] = bits;
    }
    all
}

/// The error for nodes that refer to each other.
fn cycle_error(outline: &Outline, members: &[usize]) -> Diagnostic {
    let mut nodes: Vec<&Node> = members.iter().map(|&index| &outline.nodes[index]).collect();
    nodes.sort_by_key(|node| &node.name);
    let mut names: Vec<&str> = nodes.iter().map(|node| node.name.as_str()).collect();
    names.dedup();
    let problem = match &nodes[..] {
        [only] if only.resource().is_some() => Diagnostic::error(
            "Self-referential block",
            format!("The configuration of {} refers to itself, which is a cycle. Remove the reference.", only.name),
        ),
        [only] => Diagnostic::error(
            format!("Cycle: {}", only.name),
            "It refers to itself, so it cannot be evaluated. Remove the reference.",
        ),
        _ => Diagnostic::error(
            format!("Cycle: {}", names.join(", ")),
            "Each of these needs another to be evaluated first. Remove one of the references between them.",
        ),
    };
    problem.or_at(nodes.iter().find_map(|node| node.span.as_ref()))
}
