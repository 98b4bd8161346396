//! The static shape of a program.

use std::collections::{BTreeMap, HashSet};
use std::ops::Index;

use crate::value::{Path, Step};
use crate::{BlockAddr, InstanceKey, ModulePath, ProviderAddr, ResourceAddr, Span, TargetAddr};

/// A program before expansion: its size follows the source text, not the number of instances.
#[derive(Debug, Default)]
pub struct Outline {
    /// Indexed by [`NodeId`], in any order. The engine finds and reports cycles.
    pub nodes: Vec<Node>,
    /// The node of each root output, by name.
    pub outputs: BTreeMap<String, NodeId>,
    /// The nodes named in the `depends_on` of any module's outputs. They are among those outputs' needs too.
    pub awaited_by_outputs: Vec<NodeId>,
    /// Every module call in the tree.
    pub modules: BTreeMap<ModulePath, ModuleCall>,
    /// The moves that the user wrote. The engine adds those implied by gaining or losing `count`, and checks them
    /// all for cycles, for ambiguity and for sources that are still declared.
    pub moves: Vec<Move>,
    /// What to do with objects that have left the program. The front end refuses one that names something declared.
    pub removals: Vec<Removal>,
    /// Stored objects whose blocks are gone are not deleted, except by a destroy.
    pub keeps_orphans: bool,
}

impl Outline {
    /// The node to ask for the destroy-time provisioners of a block that is gone.
    pub fn provisioners_of_removed(&self, block: &BlockAddr) -> Option<NodeId> {
        self.removals.iter().rfind(|removal| removal.covers(block))?.provisioners
    }

    /// Adds a node.
    pub fn push(&mut self, node: Node) -> NodeId {
        self.nodes.push(node);
        NodeId(self.nodes.len() - 1)
    }

    /// Every node with its id.
    pub fn iter(&self) -> impl Iterator<Item = (NodeId, &Node)> {
        self.nodes.iter().enumerate().map(|(index, node)| (NodeId(index), node))
    }

    /// `node`, and each node that it waits for at any distance.
    pub fn reach(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let mut seen = HashSet::from([node]);
        let mut pending = vec![node];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(self[next].waits_for().filter(|need| seen.insert(*need)));
            Some(next)
        })
    }

    /// Every action block with its id.
    pub fn actions(&self) -> impl Iterator<Item = (NodeId, &ActionNode)> {
        self.iter().filter_map(|(id, node)| match &node.kind {
            NodeKind::Action(action) => Some((id, action)),
            _ => None,
        })
    }

    /// The provider configuration that a [`NodeKind::Provider`] node stands for.
    pub fn provider(&self, node: NodeId) -> Option<&ProviderAddr> {
        match &self[node].kind {
            NodeKind::Provider(addr) => Some(addr),
            _ => None,
        }
    }

    /// Every resource block with its id.
    pub fn resources(&self) -> impl Iterator<Item = (NodeId, &ResourceNode)> {
        self.iter().filter_map(|(id, node)| Some((id, node.resource()?)))
    }
}

impl Index<NodeId> for Outline {
    type Output = Node;

    fn index(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }
}

/// An index into [`Outline::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// One thing to evaluate, across all instances of its module.
#[derive(Debug)]
pub struct Node {
    /// What it is.
    pub kind: NodeKind,
    /// What messages call it, such as `module.a.local.x`.
    pub name: String,
    /// The nodes that it refers to directly, and the expansion of its module. A resource's provider and
    /// `depends_on` need not be repeated here.
    ///
    /// The resource blocks that a block reaches through these edges are its dependencies in the state.
    pub needs: Vec<NodeId>,
    /// Where it is declared: a block's header.
    pub span: Option<Span>,
}

impl Node {
    /// Every node that must be finished before this one: `needs`, its provider and, for a resource, its `depends_on`.
    pub fn waits_for(&self) -> impl Iterator<Item = NodeId> {
        let implied = self.resource().into_iter().flat_map(|it| it.depends_on.iter().chain([&it.provider]));
        let provider = match &self.kind {
            NodeKind::Action(ActionNode { provider, .. }) | NodeKind::Functions(provider) => Some(provider),
            _ => None,
        };
        self.needs.iter().chain(implied).chain(provider).copied()
    }

    /// The resource block, if the node is one.
    pub fn resource(&self) -> Option<&ResourceNode> {
        match &self.kind {
            NodeKind::Resource(resource) => Some(resource),
            _ => None,
        }
    }
}

/// What a node is.
#[derive(Debug)]
pub enum NodeKind {
    /// A managed, data or ephemeral resource block.
    Resource(ResourceNode),
    /// An `action` block. No reference leads to it, so it is no dependency of any object.
    Action(ActionNode),
    /// The `action_trigger` blocks of this resource node. It needs the resource, and the actions that they name.
    Triggers(NodeId),
    /// A provider configuration, written or implied. It is configured only if another node uses it.
    Provider(ProviderAddr),
    /// Configures this provider node, which has one instance, so that the nodes which need this one call its functions
    /// as configured. Other calls go to a provider without a configuration.
    Functions(NodeId),
    /// A variable, local, output, check or module expansion. The engine only orders it.
    Value,
}

/// What the engine must know of a resource block.
#[derive(Debug)]
pub struct ResourceNode {
    /// Its address.
    pub addr: BlockAddr,
    /// Its [`NodeKind::Provider`] node.
    pub provider: NodeId,
    /// The nodes named in its `depends_on`. A whole module is named by a value node that needs everything inside.
    ///
    /// A data source is read during apply if one of these managed resources has a planned change: one that is named
    /// here or in `needs`, or one that a value node named here needs at any distance.
    pub depends_on: Vec<NodeId>,
    /// The nodes named in the `depends_on` of each enclosing module call. A data source is read during apply if one of
    /// them, or anything that they need, has a planned change.
    pub module_depends_on: Vec<NodeId>,
    /// Which kind of keys its instances have.
    pub repetition: Repetition,
    /// How its objects are replaced and protected.
    pub lifecycle: Lifecycle,
    /// A data source inside a `check` block: it is read in both phases, and its errors are only warnings.
    pub in_check: bool,
}

/// What the engine must know of an `action` block.
#[derive(Debug)]
pub struct ActionNode {
    /// Its address.
    pub addr: BlockAddr,
    /// Its [`NodeKind::Provider`] node.
    pub provider: NodeId,
}

/// How a block is expanded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Repetition {
    /// Exactly one instance.
    #[default]
    Single,
    /// One instance without a key, or none.
    Enabled,
    /// Numbered instances.
    Count,
    /// Named instances.
    ForEach,
}

/// The static part of a `lifecycle` block.
#[derive(Clone, Debug, Default)]
pub struct Lifecycle {
    /// A replacement is made before the old object is deleted.
    pub create_before_destroy: bool,
    /// A plan that would delete one of its objects is refused.
    pub prevent_destroy: bool,
    /// The value node, among the block's needs, that decides the same for each instance of the module.
    pub prevent_destroy_if: Option<NodeId>,
    /// `destroy = false`: its objects are forgotten where they would be deleted.
    pub skip_destroy: bool,
    /// The block is only the target of an import, and its configuration is to be written from the imported object.
    pub generates_config: bool,
    /// Arguments that matter only when an object is created.
    pub ignore_changes: IgnoreChanges,
    /// Whether it has preconditions or postconditions.
    pub has_conditions: bool,
    /// Whether a provisioner runs before one of its objects is deleted.
    pub has_destroy_provisioner: bool,
    /// The block's own instances that its provisioners refer to, if any. An instance is created after those.
    pub provisioner_siblings: Option<Siblings>,
    /// The block only looks at objects that are managed elsewhere, as the SDK's `get` does. Each run imports them
    /// again, and never stores, changes or deletes them. An object that the state still has at the address is
    /// forgotten.
    pub observe_only: bool,
    /// With `observe_only`: like a data source, the object is read during apply if a dependency has a planned change.
    pub deferred_by_changes: bool,
}

/// Other instances of the same block, in the same instance of its module.
#[derive(Clone, Debug)]
pub enum Siblings {
    /// Those with these keys.
    Keys(Vec<InstanceKey>),
    /// Any of them.
    All,
}

/// Arguments whose changes do not cause an update.
#[derive(Clone, Debug)]
pub enum IgnoreChanges {
    /// Every argument.
    All,
    /// These arguments, or parts of them. `Step::Attribute` and `Step::Key` both lead into maps and objects, but as
    /// in OpenTofu a last `Step::Key` on anything but a map means all of that thing.
    Paths(Vec<Path>),
}

impl IgnoreChanges {
    /// Makes each path ignore only the element that it names, without OpenTofu's reading of a last key. For front ends
    /// other than HCL.
    pub fn with_exact_keys(mut self) -> Self {
        if let Self::Paths(paths) = &mut self {
            for last in paths.iter_mut().filter_map(|path| path.0.last_mut()) {
                if let Step::Key(key) = last {
                    *last = Step::Attribute(key.clone());
                }
            }
        }
        self
    }
}

impl Default for IgnoreChanges {
    fn default() -> Self {
        Self::Paths(Vec::new())
    }
}

/// What the engine must know of a `module` block.
#[derive(Clone, Debug)]
pub struct ModuleCall {
    /// Which kind of keys its instances have.
    pub repetition: Repetition,
    /// The value node that expands it.
    pub expansion: NodeId,
}

/// A `moved` block. Both ends are modules or both are resources. If neither ends in a key, every instance moves.
#[derive(Clone, Debug)]
pub struct Move {
    /// The module that declares it. It applies within each instance of that module.
    pub module: ModulePath,
    /// The old address, relative to `module`.
    pub from: TargetAddr,
    /// The new address, relative to `module`.
    pub to: TargetAddr,
    /// Where it is declared.
    pub span: Option<Span>,
}

/// A `removed` block.
#[derive(Clone, Debug)]
pub struct Removal {
    /// The module that is removed, or that held the resource, from the root.
    pub module: ModulePath,
    /// The resource, unless the whole module is removed.
    pub resource: Option<ResourceAddr>,
    /// Whether the objects are deleted, or only forgotten.
    pub destroy: bool,
    /// A value node to ask for destroy-time provisioners, if the block has any.
    pub provisioners: Option<NodeId>,
}

impl Removal {
    /// Whether `block` is the removed resource, or lies in the removed module.
    pub fn covers(&self, block: &BlockAddr) -> bool {
        match &self.resource {
            Some(resource) => block.module == self.module && block.resource == *resource,
            None => block.module.starts_with(&self.module),
        }
    }
}
