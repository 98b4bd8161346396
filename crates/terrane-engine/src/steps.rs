//! Puts the changes of a plan in order.
//!
//! An object's *recorded dependencies* are those in the plan's prior state; a new object has its block's.
//!
//! 1. A put follows the puts of every block that its own needs, even through unchanged blocks.
//! 2. A delete follows the deletes of objects that record a dependency on it.
//! 3. If two objects are of one instance, or either records a dependency on the other, the delete of one precedes
//!    the put of the other. A *late* delete follows it instead.
//! 4. A delete is late if its object is create-before-destroy or deposed, or if a late delete records a dependency
//!    on it.
//!
//! Within a block, a create also follows the puts of the instances that its provisioners name.
//!
//! Dependencies are recorded by block, so what a failed run has left tainted may seem to need an object that was
//! already on its way out: a deposed one, or an orphan. Rule 2 gives way between those two if it would close a cycle.
//!
//! Steps that are ordered alike share gates, so the number of edges grows with instances plus dependencies, not
//! with their product.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use terrane_model::{
    Action, BlockAddr, Change, Diagnostic, Diagnostics, InstanceAddr, ModuleInstance, NodeId, NodeKind, ObjectAddr,
    Outline, Plan, ProviderAddr, ReplaceOrder, Siblings,
};

use crate::Engine;
use crate::graph::Graph;

pub(crate) enum Step {
    /// Evaluates a value node.
    Settle(NodeId),
    /// Lists the instances of a block.
    Expand(NodeId),
    /// Shows a block's objects to what needs them.
    Publish(NodeId),
    /// Creates or updates an object, or reads a data source.
    Put(ObjectAddr),
    Delete(ObjectAddr),
    Forget(ObjectAddr),
    /// Does nothing but wait.
    Gate,
}

impl Step {
    /// What users know it by. It is empty for the steps that only the engine needs.
    pub(crate) fn name(&self, outline: &Outline) -> String {
        match self {
            Self::Settle(node) | Self::Expand(node) => outline[*node].name.clone(),
            Self::Put(addr) | Self::Forget(addr) => addr.to_string(),
            Self::Delete(addr) => format!("{addr} (destroy)"),
            Self::Publish(_) | Self::Gate => String::new(),
        }
    }
}

pub(crate) struct Steps {
    pub(crate) steps: Vec<Step>,
    /// Its vertices are indexes into `steps`. Those below the outline's length finish the node of that number.
    pub(crate) graph: Graph,
    /// The objects whose delete follows the puts around it.
    pub(crate) late: HashSet<ObjectAddr>,
}

impl Steps {
    pub(crate) fn new(engine: &Engine, plan: &Plan) -> Result<Self, Diagnostics> {
        let late = late_deletes(plan);
        let mut builder = Builder { engine, plan, steps: Vec::new(), graph: Graph::default(), sets: Sets::default() };
        let starts = builder.add_nodes();
        builder.add_changes(&starts, &late);
        builder.order_siblings();
        let optional = builder.order_sets();
        let Builder { steps, mut graph, .. } = builder;
        add_unless_cyclic(&mut graph, &optional);
        graph
            .cycles()
            .iter()
            .map(|members| cycle(engine.program.outline(), &steps, members))
            .collect::<Diagnostics>()
            .into_result()?;
        Ok(Self { steps, graph, late })
    }

    /// Has the plan show the replacements that rule 4 turned round.
    pub(crate) fn show_order(&self, plan: &mut Plan) {
        for addr in &self.late {
            if let Some(Change { action: Action::Replace(order), .. }) = plan.changes.get_mut(addr) {
                *order = ReplaceOrder::CreateFirst;
            }
        }
    }
}

fn deletes(change: &Change) -> bool {
    matches!(change.action, Action::Delete | Action::Replace(_))
}

/// Rule 4.
fn late_deletes(plan: &Plan) -> HashSet<ObjectAddr> {
    let mut early: HashMap<BlockAddr, Vec<&ObjectAddr>> = HashMap::new();
    let mut pending = Vec::new();
    for (addr, change) in plan.changes.iter().filter(|(_, change)| deletes(change)) {
        let flagged = match change.action {
            Action::Replace(order) => order == ReplaceOrder::CreateFirst,
            _ => addr.deposed.is_some() || plan.prior.objects.get(addr).is_some_and(|o| o.create_before_destroy),
        };
        if flagged { &mut pending } else { early.entry(addr.instance.block()).or_default() }.push(addr);
    }
    let mut late = HashSet::new();
    while let Some(addr) = pending.pop() {
        late.insert(addr.clone());
        let dependencies = plan.prior.objects.get(addr).into_iter().flat_map(|object| object.dependencies.iter());
        pending.extend(dependencies.filter_map(|block| early.remove(block)).flatten());
    }
    late
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Role {
    Put,
    Delete {
        late: bool,
        /// It is not half of a replacement.
        alone: bool,
    },
}

/// Steps that others wait for, or that wait for others, as one.
struct Set<'a> {
    members: Vec<usize>,
    provider: &'a ProviderAddr,
    /// A gate that all members wait for.
    start: Option<usize>,
    /// A gate that waits for all members.
    end: Option<usize>,
}

/// What makes steps wait alike: their module instance, block, role and what their objects record.
type Group<'a> = (&'a ModuleInstance, BlockAddr, Role, Recorded);

#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Recorded {
    dependencies: Arc<[BlockAddr]>,
    tainted: bool,
}

/// Each step is in one group, and in two targets: those of its block overall and within its module instance.
#[derive(Default)]
struct Sets<'a> {
    all: Vec<Set<'a>>,
    groups: BTreeMap<Group<'a>, usize>,
    targets: HashMap<BlockAddr, HashMap<(Option<&'a ModuleInstance>, Role), usize>>,
}

impl<'a> Sets<'a> {
    fn join(&mut self, step: usize, addr: &'a InstanceAddr, change: &'a Change, role: Role, recorded: Recorded) {
        let block = addr.block();
        let mut create = || {
            self.all.push(Set { members: Vec::new(), provider: &change.provider.addr, start: None, end: None });
            self.all.len() - 1
        };
        let targets = self.targets.entry(block.clone()).or_default();
        let sets = [
            *targets.entry((None, role)).or_insert_with(&mut create),
            *targets.entry((Some(&addr.module), role)).or_insert_with(&mut create),
            *self.groups.entry((&addr.module, block, role, recorded)).or_insert_with(&mut create),
        ];
        sets.into_iter().for_each(|set| self.all[set].members.push(step));
    }
}

struct Builder<'a> {
    engine: &'a Engine,
    plan: &'a Plan,
    steps: Vec<Step>,
    graph: Graph,
    sets: Sets<'a>,
}

impl Builder<'_> {
    fn add(&mut self, step: Step, waits: impl IntoIterator<Item = usize>) -> usize {
        self.steps.push(step);
        self.graph.add(waits)
    }

    /// Adds the outline, which gives rule 1. Returns the `Expand` step of each block.
    fn add_nodes(&mut self) -> HashMap<NodeId, usize> {
        let (outline, needs) = (self.engine.program.outline(), &self.engine.structure.graph);
        for (id, node) in outline.iter() {
            let waits = needs.waits(id.0).iter().copied();
            match node.kind {
                NodeKind::Value => self.add(Step::Settle(id), waits),
                NodeKind::Provider(_) => self.add(Step::Gate, waits),
                NodeKind::Resource(_) => self.add(Step::Publish(id), []),
            };
        }
        let expand = |(id, _): (NodeId, _)| {
            let step = self.add(Step::Expand(id), needs.waits(id.0).iter().copied());
            self.graph.wait(id.0, step);
            (id, step)
        };
        outline.resources().map(expand).collect()
    }

    fn add_changes(&mut self, starts: &HashMap<NodeId, usize>, late: &HashSet<ObjectAddr>) {
        let (plan, structure, outline) = (self.plan, &self.engine.structure, self.engine.program.outline());
        let (mut work, mut checks) = (Vec::new(), Vec::new());
        // Changes are sorted, so an instance's put comes just before the deletes of its deposed objects.
        let mut last_put: Option<(&InstanceAddr, usize)> = None;
        for (addr, change) in &plan.changes {
            let instance = &addr.instance;
            let recorded = plan.prior.objects.get(addr).filter(|_| change.action != Action::Read);
            let recorded =
                recorded.map(|it| Recorded { dependencies: Arc::clone(&it.dependencies), tainted: it.tainted });
            let puts = matches!(change.action, Action::Create | Action::Update | Action::Replace(_) | Action::Read);
            if let Some(node) = puts.then(|| structure.block(&instance.block())).flatten() {
                let put = self.add(Step::Put(addr.clone()), [starts[&node]]);
                self.graph.wait(node.0, put);
                last_put = Some((instance, put));
                if outline[node].resource().is_some_and(|block| block.in_check) {
                    checks.push(put);
                    continue;
                }
                let declared = || Recorded { dependencies: Arc::clone(structure.dependencies(node)), tainted: false };
                self.sets.join(put, instance, change, Role::Put, recorded.clone().unwrap_or_else(declared));
                work.push(put);
            }
            if deletes(change) {
                let provider = structure.provider(&change.provider.addr).map(|node| node.0);
                let delete = self.add(Step::Delete(addr.clone()), provider);
                let role = Role::Delete { late: late.contains(addr), alone: change.action == Action::Delete };
                match last_put.filter(|(owner, _)| *owner == instance) {
                    Some((_, put)) if late.contains(addr) => self.graph.wait(delete, put),
                    Some((_, put)) => self.graph.wait(put, delete),
                    None => {}
                }
                self.sets.join(delete, instance, change, role, recorded.unwrap_or_default());
                work.push(delete);
            }
            if change.action == Action::Forget {
                self.add(Step::Forget(addr.clone()), []);
            }
        }
        // A check looks at the world as the apply leaves it.
        if !checks.is_empty() {
            let finished = self.add(Step::Gate, work);
            checks.into_iter().for_each(|check| self.graph.wait(check, finished));
        }
    }

    /// Has each create wait for the puts of the instances that its provisioners name.
    fn order_siblings(&mut self) {
        let (outline, structure) = (self.engine.program.outline(), &self.engine.structure);
        if outline.resources().all(|(_, block)| block.lifecycle.provisioners_name.is_none()) {
            return;
        }
        let mut blocks: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            if let Step::Put(addr) = step
                && let Some(node) = structure.block(&addr.instance.block())
            {
                let creates = matches!(self.plan.changes[addr].action, Action::Create | Action::Replace(_));
                blocks.entry((node, &addr.instance.module)).or_default().insert(&addr.instance.key, (index, creates));
            }
        }
        for ((node, _), puts) in &blocks {
            let named = outline[*node].resource().and_then(|block| block.lifecycle.provisioners_name.as_ref());
            let (awaited, most): (Vec<_>, _) = match named {
                None => continue,
                Some(Siblings::Keys(keys)) => (keys.iter().filter_map(|key| puts.get(key)).collect(), usize::MAX),
                // Two creates that wait for all others are a cycle already.
                Some(Siblings::All) => (puts.values().collect(), 2),
            };
            for (create, _) in puts.values().filter(|(_, creates)| *creates).take(most) {
                for (other, _) in awaited.iter().filter(|(other, _)| other != create) {
                    self.graph.wait(*create, *other);
                }
            }
        }
    }

    /// Rules 2 and 3. Returns, without adding them, the edges that may be left out to avoid a cycle.
    fn order_sets(&mut self) -> Vec<(usize, usize)> {
        use Role::{Delete, Put};
        let deletes = [false, true].map(|late| [false, true].map(|alone| Delete { late, alone }));
        let mut optional = Vec::new();
        let (groups, targets) = (std::mem::take(&mut self.sets.groups), std::mem::take(&mut self.sets.targets));
        for ((module, block, role, Recorded { dependencies, tainted }), group) in &groups {
            for dependency in dependencies.iter().filter(|dependency| *dependency != block) {
                let Some(targets) = targets.get(dependency) else { continue };
                // Instances of one module cannot refer to each other.
                let scope = (dependency.module == block.module).then_some(*module);
                for other_role in [Put].into_iter().chain(deletes.into_iter().flatten()) {
                    let Some(&other) = targets.get(&(scope, other_role)) else { continue };
                    let (first, then) = match (role, other_role) {
                        (Put, Put) => continue,
                        (Put, Delete { late: false, .. }) | (Delete { late: true, .. }, Put) => (other, *group),
                        _ => (*group, other),
                    };
                    let edge = (self.start(then), self.end(first));
                    // A provider may be configured from the very object that is to wait for its deletes.
                    let crosses_providers = self.sets.all[first].provider != self.sets.all[then].provider;
                    let is_doubtful = *tainted && matches!(other_role, Delete { alone: true, .. });
                    if *role != Put && (crosses_providers || is_doubtful) {
                        optional.push(edge);
                    } else {
                        self.graph.wait(edge.0, edge.1);
                    }
                }
            }
        }
        optional
    }

    fn start(&mut self, set: usize) -> usize {
        if let Some(gate) = self.sets.all[set].start {
            return gate;
        }
        let gate = self.add(Step::Gate, []);
        self.sets.all[set].members.iter().for_each(|&member| self.graph.wait(member, gate));
        *self.sets.all[set].start.insert(gate)
    }

    fn end(&mut self, set: usize) -> usize {
        if let Some(gate) = self.sets.all[set].end {
            return gate;
        }
        let gate = self.add(Step::Gate, self.sets.all[set].members.clone());
        *self.sets.all[set].end.insert(gate)
    }
}

/// Adds each edge that closes no cycle. Only those that could are tried one by one.
fn add_unless_cyclic(graph: &mut Graph, edges: &[(usize, usize)]) {
    if edges.is_empty() {
        return;
    }
    let mut trial = graph.clone();
    edges.iter().for_each(|&(vertex, other)| trial.wait(vertex, other));
    let cyclic: HashSet<usize> = trial.cycles().into_iter().flatten().collect();
    for &(vertex, other) in edges {
        if !(cyclic.contains(&vertex) && cyclic.contains(&other) && graph.reach([other])[vertex]) {
            graph.wait(vertex, other);
        }
    }
}

fn cycle(outline: &Outline, steps: &[Step], members: &[usize]) -> Diagnostic {
    let changes =
        members.iter().map(|&member| &steps[member]).filter(|it| matches!(it, Step::Put(_) | Step::Delete(_)));
    let mut names: Vec<_> = changes.map(|step| step.name(outline)).collect();
    names.sort();
    let detail = if members.iter().all(|&member| matches!(steps[member], Step::Put(_))) {
        "The provisioners of each of these name another, so none can be created first. Use `self` for an instance's own \
         object, or move the provisioner to a terraform_data resource that comes after them all."
    } else {
        "Each of these must wait for another, going by the dependencies in the state together with those in the \
         configuration. Apply the change in two parts: first remove the old dependency, then add the new one."
    };
    Diagnostic::error(format!("Cycle: {}", names.join(", ")), detail)
}
