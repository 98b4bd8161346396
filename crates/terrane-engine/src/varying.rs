//! The values that differ from one round to the next: those of ephemeral resources, and of locals that call `uuid()` or
//! the like. Every object that is made from one must be made in the same round.

use std::collections::{BTreeMap, BTreeSet};

use terrane_model::{Mode, NodeId, NodeKind};

use crate::Engine;

/// For each such value, the managed resources and the data sources that use it. A provider's configuration is no use.
pub(crate) fn users(engine: &Engine) -> BTreeMap<NodeId, Vec<NodeId>> {
    let outline = engine.program.outline();
    let mut carried = vec![BTreeSet::new(); outline.nodes.len()];
    let mut users: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in engine.structure.graph.post_order().into_iter().map(NodeId) {
        let mut sources: BTreeSet<_> = outline[node].needs.iter().flat_map(|need| &carried[need.0]).copied().collect();
        match &outline[node].kind {
            NodeKind::Value => sources.extend(engine.program.varies(node).then_some(node)),
            NodeKind::Resource(block) if block.addr.resource.mode == Mode::Ephemeral => sources.extend([node]),
            NodeKind::Resource(block) if !block.in_check => {
                for source in std::mem::take(&mut sources) {
                    users.entry(source).or_default().push(node);
                }
            }
            _ => sources.clear(),
        }
        carried[node.0] = sources;
    }
    users
}
