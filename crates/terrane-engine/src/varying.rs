//! The values that differ each time: those of ephemeral resources, and of locals that call `uuid()` or the like. One apply
//! gives all their users the same. So do the rounds of one run, and a plan keeps the users in one round if it can.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use parking_lot::Mutex;
use terrane_model::value::Value;
use terrane_model::{InstanceAddr, Mode, ModuleInstance, NodeId, NodeKind};

use crate::Engine;

/// What the first apply of a run has had of each.
#[derive(Default)]
pub(crate) struct Kept {
    values: Mutex<HashMap<(NodeId, ModuleInstance), Value>>,
    /// With the configuration that each was opened with.
    ephemeral: Mutex<HashMap<InstanceAddr, (Value, Value)>>,
}

impl Kept {
    pub(crate) fn value(&self, node: NodeId, module: &ModuleInstance, new: Value) -> Value {
        if !new.is_wholly_known() {
            return new;
        }
        self.values.lock().entry((node, module.clone())).or_insert(new).clone()
    }

    /// The value of an ephemeral resource that has no lease. One that only providers use is a token that may expire, and
    /// is not kept.
    pub(crate) fn ephemeral(&self, engine: &Engine, addr: &InstanceAddr, config: &Value, new: Value) -> Value {
        if !engine.structure.block(&addr.block()).is_some_and(|node| users(engine).contains_key(&node)) {
            return new;
        }
        let mut all = self.ephemeral.lock();
        let value = all.get(addr).filter(|(same, _)| same == config).map_or(new, |(_, first)| first.clone());
        all.insert(addr.clone(), (config.clone(), value.clone()));
        value
    }
}

/// For each such value, the managed resources and the data sources that use it. A provider's configuration is no use.
pub(crate) type Users = BTreeMap<NodeId, Vec<NodeId>>;

/// They are found on first use.
pub(crate) fn users(engine: &Engine) -> &Users {
    engine.varying_users.get_or_init(|| find_users(engine))
}

fn find_users(engine: &Engine) -> Users {
    let outline = engine.program.outline();
    let mut carried = vec![BTreeSet::new(); outline.nodes.len()];
    let mut users = Users::new();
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
