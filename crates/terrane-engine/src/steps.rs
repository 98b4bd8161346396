//! Puts the changes of a plan in order.
//!
//! An object's *recorded dependencies* are those in the plan's prior state; a new object has its block's.
//!
//! 1. A create or update follows those of every block that its own depends on, even through unchanged blocks. The
//!    read of a deferred data source is ordered like a create.
//! 2. A delete follows the deletes of objects that record a dependency on it.
//! 3. If two objects are of one instance, or either records a dependency on the other, the delete of one precedes
//!    the create or update of the other. A *late* delete follows it instead.
//! 4. A delete is late if its object is create-before-destroy or deposed, or if a late delete records a dependency
//!    on it.
//!
//! The actions that an instance triggers run one by one, before or after its create or update. Its dependents do not wait
//! for those that come after, which may so refer to them.
//!
//! Within a block, a create also follows the creates and updates of the instances that its provisioners name.
//!
//! Dependencies are recorded by block, so what a failed run has left tainted may seem to need an object that was
//! already on its way out: a deposed one, or an orphan. Rule 2 gives way between those two if it would close a cycle. In
//! a destroy, it does so too for a dependency on a block that has a deposed object: that means only one of its objects.
//!
//! Steps that are ordered alike share gates, so the number of edges grows with instances plus dependencies, not
//! with their product.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use terrane_model::{
    Action, BlockAddr, Change, Diagnostic, Diagnostics, InstanceAddr, Mode, ModuleInstance, NodeId, NodeKind,
    ObjectAddr, Outline, Plan, PlanMode, ProviderAddr, ReplaceOrder, Siblings, State, Trigger,
};

use crate::Engine;
use crate::graph::Graph;

/// One vertex of an apply's graph.
pub(crate) enum Step {
    /// Evaluates a value node, expands an action block, or configures a provider for its functions.
    Evaluate(NodeId),
    /// Lists the instances of a block.
    Expand(NodeId),
    /// Lets references see a block's final objects.
    Publish(NodeId),
    /// Creates or updates an object, or reads a data source.
    CreateOrUpdate(ObjectAddr),
    Delete(ObjectAddr),
    Forget(ObjectAddr),
    /// Runs the plan's invocation with this index.
    Invoke(usize),
    /// Does nothing. Many steps wait for many others through one gate.
    Gate,
}

impl Step {
    /// The step's name in profiles and in errors. It is empty for the steps that only the engine needs.
    pub(crate) fn name(&self, outline: &Outline, plan: &Plan) -> String {
        match self {
            Self::Evaluate(node) | Self::Expand(node) => outline[*node].name.clone(),
            Self::CreateOrUpdate(addr) | Self::Forget(addr) => addr.to_string(),
            Self::Delete(addr) => format!("{addr} (destroy)"),
            Self::Invoke(index) => plan.invocations[*index].action.to_string(),
            Self::Publish(_) | Self::Gate => String::new(),
        }
    }
}

/// The steps of an apply, and their order.
pub(crate) struct Steps {
    pub(crate) steps: Vec<Step>,
    /// The vertices are indexes into `steps`. The first steps are the outline's nodes, in order: step N is the one that
    /// finishes node N.
    pub(crate) graph: Graph,
    /// The objects whose delete is late: it follows the creates and updates that it is ordered with.
    pub(crate) late: HashSet<ObjectAddr>,
    /// For each instance, the indexes of the invocations that follow its change.
    pub(crate) following: HashMap<InstanceAddr, Vec<usize>>,
}

impl Steps {
    /// Orders the plan's changes. Fails if they wait for each other in a cycle.
    pub(crate) fn new(engine: &Engine, plan: &Plan) -> Result<Self, Diagnostics> {
        let late = late_deletes(&plan.changes, &plan.prior);
        let mut builder =
            GraphBuilder { engine, plan, steps: Vec::new(), graph: Graph::default(), sets: StepSets::default() };
        let starts = builder.add_nodes();
        builder.add_changes(&starts, &late);
        builder.order_siblings();
        let mut optional = builder.order_sets();
        optional.extend(builder.add_invocations(&starts));
        builder.order_checks();
        let GraphBuilder { steps, mut graph, sets, .. } = builder;
        add_unless_cyclic(&mut graph, &optional, &sets.all);
        let outline = engine.program.outline();
        let errors: Diagnostics =
            graph.cycles().iter().map(|members| cycle_error(outline, plan, &steps, members)).collect();
        errors.into_result()?;
        let mut following: HashMap<_, Vec<_>> = HashMap::new();
        for (index, invocation) in plan.invocations.iter().enumerate() {
            if let Some(trigger) = invocation.trigger.as_ref().filter(|trigger| !trigger.event.is_before()) {
                following.entry(trigger.resource.clone()).or_default().push(index);
            }
        }
        Ok(Self { steps, graph, late, following })
    }
}

/// Whether `change` creates or updates an object, or reads a data source.
pub(crate) fn writes(change: &Change) -> bool {
    change.action.creates() || matches!(change.action, Action::Update | Action::Read)
}

/// Updates the replacements to which rule 4 has spread `create_before_destroy`, so that they show their real order.
pub(crate) fn show_order(late: &HashSet<ObjectAddr>, changes: &mut BTreeMap<ObjectAddr, Change>) {
    for addr in late {
        if let Some(Change { action: Action::Replace(order), .. }) = changes.get_mut(addr) {
            *order = ReplaceOrder::CreateFirst;
        }
    }
}

/// The objects whose delete is late, by rule 4.
pub(crate) fn late_deletes(changes: &BTreeMap<ObjectAddr, Change>, prior: &State) -> HashSet<ObjectAddr> {
    let mut early: HashMap<BlockAddr, Vec<&ObjectAddr>> = HashMap::new();
    let mut pending = Vec::new();
    for (addr, change) in changes.iter().filter(|(_, change)| change.action.deletes()) {
        let flagged = match change.action {
            Action::Replace(order) => order == ReplaceOrder::CreateFirst,
            _ => addr.deposed.is_some() || prior.objects.get(addr).is_some_and(|o| o.create_before_destroy),
        };
        if flagged {
            pending.push(addr);
        } else {
            early.entry(addr.instance.block()).or_default().push(addr);
        }
    }
    let mut late = HashSet::new();
    while let Some(addr) = pending.pop() {
        late.insert(addr.clone());
        let dependencies = prior.objects.get(addr).into_iter().flat_map(|object| object.dependencies.iter());
        pending.extend(dependencies.filter_map(|block| early.remove(block)).flatten());
    }
    late
}

/// What a step does, as far as the rules of order care.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Role {
    CreateOrUpdate,
    Delete {
        late: bool,
        /// The object is an orphan or deposed: the delete is not half of a replacement.
        alone: bool,
    },
}

/// Steps that others wait for, or that wait for others, as one.
struct StepSet<'a> {
    members: Vec<usize>,
    provider: &'a ProviderAddr,
    /// A gate that all members wait for.
    start: Option<usize>,
    /// A gate that waits for all members.
    end: Option<usize>,
}

/// The key of the steps that wait for the same things: their module instance, block, role, and what their objects
/// record.
type Group<'a> = (&'a ModuleInstance, BlockAddr, Role, Recorded);

/// What a stored object records that affects its order.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Recorded {
    dependencies: Arc<[BlockAddr]>,
    tainted: bool,
}

/// The sets of steps. A *group* has dependencies, and a *target* is what a dependency on a block leads to. Each step is
/// in one group, and in two targets: its block's overall, and its block's within its module instance.
#[derive(Default)]
struct StepSets<'a> {
    all: Vec<StepSet<'a>>,
    groups: BTreeMap<Group<'a>, usize>,
    targets: HashMap<BlockAddr, HashMap<(Option<&'a ModuleInstance>, Role), usize>>,
}

impl<'a> StepSets<'a> {
    /// Adds `step` to its group and to its two targets.
    fn join(&mut self, step: usize, addr: &'a InstanceAddr, change: &'a Change, role: Role, recorded: Recorded) {
        let block = addr.block();
        let mut create = || {
            self.all.push(StepSet { members: Vec::new(), provider: &change.provider.addr, start: None, end: None });
            self.all.len() - 1
        };
        let targets = self.targets.entry(block.clone()).or_default();
        let sets = [
            *targets.entry((None, role)).or_insert_with(&mut create),
            *targets.entry((Some(&addr.module), role)).or_insert_with(&mut create),
            *self.groups.entry((&addr.module, block, role, recorded)).or_insert_with(&mut create),
        ];
        for set in sets {
            self.all[set].members.push(step);
        }
    }
}

struct GraphBuilder<'a> {
    engine: &'a Engine,
    plan: &'a Plan,
    steps: Vec<Step>,
    graph: Graph,
    sets: StepSets<'a>,
}

impl GraphBuilder<'_> {
    fn add(&mut self, step: Step, waits: impl IntoIterator<Item = usize>) -> usize {
        self.steps.push(step);
        self.graph.add(waits)
    }

    /// Adds the outline, which gives rule 1. Returns the `Expand` step of each block.
    fn add_nodes(&mut self) -> HashMap<NodeId, usize> {
        let outline = self.engine.program.outline();
        let needs = &self.engine.structure.graph;
        for (id, node) in outline.iter() {
            let waits = needs.waits(id.0).iter().copied();
            match node.kind {
                NodeKind::Value | NodeKind::Action(_) | NodeKind::Functions(_) => self.add(Step::Evaluate(id), waits),
                NodeKind::Provider(_) | NodeKind::Triggers(_) => self.add(Step::Gate, waits),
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

    /// Adds a step for each change, and orders the steps of one instance. `starts` has each block's `Expand` step.
    fn add_changes(&mut self, starts: &HashMap<NodeId, usize>, late: &HashSet<ObjectAddr>) {
        let plan = self.plan;
        let structure = &self.engine.structure;
        let outline = self.engine.program.outline();
        // Changes are sorted, so an instance's current object comes just before its deposed ones.
        let mut last_current: Option<(&InstanceAddr, usize)> = None;
        for (addr, change) in &plan.changes {
            let instance = &addr.instance;
            let recorded = match plan.prior.objects.get(addr) {
                Some(object) if change.action != Action::Read => {
                    Some(Recorded { dependencies: Arc::clone(&object.dependencies), tainted: object.tainted })
                }
                _ => None,
            };
            if writes(change)
                && let Some(node) = structure.block(&instance.block())
            {
                let step = self.add(Step::CreateOrUpdate(addr.clone()), [starts[&node]]);
                self.graph.wait(node.0, step);
                last_current = Some((instance, step));
                if outline[node].resource().is_some_and(|block| block.in_check) {
                    continue;
                }
                let declared = || Recorded { dependencies: Arc::clone(structure.dependencies(node)), tainted: false };
                self.sets.join(step, instance, change, Role::CreateOrUpdate, recorded.clone().unwrap_or_else(declared));
            }
            if plan.deletes(addr) {
                let provider = structure.provider(&change.provider.addr).map(|node| node.0);
                let delete = self.add(Step::Delete(addr.clone()), provider);
                let role = Role::Delete { late: late.contains(addr), alone: change.action == Action::Delete };
                match last_current.filter(|(owner, _)| *owner == instance) {
                    Some((_, step)) if late.contains(addr) => self.graph.wait(delete, step),
                    Some((_, step)) => self.graph.wait(step, delete),
                    None => {}
                }
                self.sets.join(delete, instance, change, role, recorded.unwrap_or_default());
            }
            if change.action == Action::Forget {
                self.add(Step::Forget(addr.clone()), []);
            }
        }
    }

    /// Adds a step for each invocation. Returns, without adding them, the edges by which the delete of a replacement
    /// waits for the actions that precede its create: if one of those fails, the old object should still be there.
    fn add_invocations(&mut self, starts: &HashMap<NodeId, usize>) -> Vec<(usize, usize)> {
        let plan = self.plan;
        let structure = &self.engine.structure;
        if plan.invocations.is_empty() {
            return Vec::new();
        }
        let mut changes = HashMap::new();
        let mut deletes = HashMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            match step {
                Step::CreateOrUpdate(addr) => changes.insert(addr.clone(), index),
                Step::Delete(addr) => deletes.insert(addr.clone(), index),
                _ => None,
            };
        }
        let mut optional = Vec::new();
        let mut last: HashMap<&InstanceAddr, usize> = HashMap::new();
        for (index, invocation) in plan.invocations.iter().enumerate() {
            let step = self.add(Step::Invoke(index), structure.action(&invocation.action.block()).map(|node| node.0));
            let Some(Trigger { resource, event, .. }) = &invocation.trigger else { continue };
            let (Some(&change), Some(node)) = (changes.get(&resource.current()), structure.block(&resource.block()))
            else {
                continue;
            };
            self.graph.wait(step, last.insert(resource, step).unwrap_or(starts[&node]));
            if event.is_before() {
                self.graph.wait(change, step);
                optional.extend(deletes.get(&resource.current()).map(|delete| (*delete, step)));
            } else {
                self.graph.wait(step, change);
            }
        }
        optional
    }

    /// Has the data sources of `check` blocks read after all other work, so that they see what the apply has left.
    fn order_checks(&mut self) {
        let outline = self.engine.program.outline();
        let mut checks = Vec::new();
        let mut work = Vec::new();
        for (index, step) in self.steps.iter().enumerate() {
            let is_in_check = |addr: &ObjectAddr| {
                let block = self.engine.structure.block(&addr.instance.block());
                block.and_then(|node| outline[node].resource()).is_some_and(|block| block.in_check)
            };
            match step {
                Step::CreateOrUpdate(addr) if addr.instance.resource.mode == Mode::Data && is_in_check(addr) => {
                    checks.push(index);
                }
                Step::CreateOrUpdate(_) | Step::Delete(_) | Step::Invoke(_) => work.push(index),
                _ => {}
            }
        }
        if !checks.is_empty() {
            let finished = self.add(Step::Gate, work);
            for check in checks {
                self.graph.wait(check, finished);
            }
        }
    }

    /// Has each create wait for the creates and updates of the instances that its provisioners name.
    fn order_siblings(&mut self) {
        let outline = self.engine.program.outline();
        let structure = &self.engine.structure;
        if outline.resources().all(|(_, block)| block.lifecycle.provisioner_siblings.is_none()) {
            return;
        }
        let mut blocks: HashMap<_, BTreeMap<_, _>> = HashMap::new();
        for (index, step) in self.steps.iter().enumerate() {
            if let Step::CreateOrUpdate(addr) = step
                && let Some(node) = structure.block(&addr.instance.block())
            {
                let creates = self.plan.changes[addr].action.creates();
                blocks.entry((node, &addr.instance.module)).or_default().insert(&addr.instance.key, (index, creates));
            }
        }
        for ((node, _), steps) in &blocks {
            let named = outline[*node].resource().and_then(|block| block.lifecycle.provisioner_siblings.as_ref());
            let (awaited, most): (Vec<_>, _) = match named {
                None => continue,
                Some(Siblings::Keys(keys)) => (keys.iter().filter_map(|key| steps.get(key)).collect(), usize::MAX),
                // Two creates that each wait for all others are a cycle. More would only add a quadratic number of
                // edges.
                Some(Siblings::All) => (steps.values().collect(), 2),
            };
            for (create, _) in steps.values().filter(|(_, creates)| *creates).take(most) {
                for (other, _) in awaited.iter().filter(|(other, _)| other != create) {
                    self.graph.wait(*create, *other);
                }
            }
        }
    }

    /// Adds the edges of rules 2 and 3 in this module's comment. Returns, without adding them, those that may be left
    /// out to avoid a cycle.
    fn order_sets(&mut self) -> Vec<(usize, usize)> {
        use Role::{CreateOrUpdate, Delete};
        let deletes = [false, true].map(|late| [false, true].map(|alone| Delete { late, alone }));
        let destroyed = self.plan.changes.keys().filter(|_| self.plan.options.mode == PlanMode::Destroy);
        let ambiguous: HashSet<_> = destroyed.filter(|it| it.deposed.is_some()).map(|it| it.instance.block()).collect();
        let mut optional = Vec::new();
        let groups = std::mem::take(&mut self.sets.groups);
        let targets = std::mem::take(&mut self.sets.targets);
        for ((module, block, role, Recorded { dependencies, tainted }), group) in &groups {
            for dependency in dependencies.iter().filter(|dependency| *dependency != block) {
                let Some(targets) = targets.get(dependency) else { continue };
                // Instances of one module cannot refer to each other.
                let scope = (dependency.module == block.module).then_some(*module);
                for other_role in [CreateOrUpdate].into_iter().chain(deletes.into_iter().flatten()) {
                    let Some(&other) = targets.get(&(scope, other_role)) else { continue };
                    let (first, then) = match (role, other_role) {
                        (CreateOrUpdate, CreateOrUpdate) => continue,
                        (CreateOrUpdate, Delete { late: false, .. }) | (Delete { late: true, .. }, CreateOrUpdate) => {
                            (other, *group)
                        }
                        _ => (*group, other),
                    };
                    let edge = (self.start_gate(then), self.end_gate(first));
                    // A provider may be configured from the very object that waits for that provider's deletes, as when
                    // a cluster is replaced. That edge gives way, as do the doubtful ones of the module's comment.
                    let crosses_providers = self.sets.all[first].provider != self.sets.all[then].provider;
                    let is_doubtful =
                        ambiguous.contains(dependency) || *tainted && matches!(other_role, Delete { alone: true, .. });
                    if *role != CreateOrUpdate && (crosses_providers || is_doubtful) {
                        optional.push(edge);
                    } else {
                        self.graph.wait(edge.0, edge.1);
                    }
                }
            }
        }
        optional
    }

    /// The gate that every member of `set` waits for. It is made on first use.
    fn start_gate(&mut self, set: usize) -> usize {
        if let Some(gate) = self.sets.all[set].start {
            return gate;
        }
        let gate = self.add(Step::Gate, []);
        for &member in self.sets.all[set].members.iter() {
            self.graph.wait(member, gate);
        }
        *self.sets.all[set].start.insert(gate)
    }

    /// The gate that waits for every member of `set`. It is made on first use.
    fn end_gate(&mut self, set: usize) -> usize {
        if let Some(gate) = self.sets.all[set].end {
            return gate;
        }
        let gate = self.add(Step::Gate, self.sets.all[set].members.clone());
        *self.sets.all[set].end.insert(gate)
    }
}

/// Adds each edge that closes no cycle. The search for a path is costly, so it is made only for the edges that lie in a
/// cycle when all are added. Where the gate of one of the `sets` cannot wait, those of its members do that can.
fn add_unless_cyclic(graph: &mut Graph, edges: &[(usize, usize)], sets: &[StepSet<'_>]) {
    if edges.is_empty() {
        return;
    }
    let mut trial = graph.clone();
    for &(vertex, other) in edges.iter() {
        trial.wait(vertex, other);
    }
    let cyclic: HashSet<usize> = trial.cycles().into_iter().flatten().collect();
    let members: HashMap<_, _> = sets.iter().filter_map(|set| Some((set.start?, &set.members))).collect();
    for &(vertex, other) in edges {
        let before = (cyclic.contains(&vertex) && cyclic.contains(&other)).then(|| graph.reach([other]));
        let Some(before) = before.filter(|before| before[vertex]) else {
            graph.wait(vertex, other);
            continue;
        };
        for &member in members.get(&vertex).copied().into_iter().flatten().filter(|member| !before[**member]) {
            graph.wait(member, other);
        }
    }
}

/// The error for steps that wait for each other.
fn cycle_error(outline: &Outline, plan: &Plan, steps: &[Step], members: &[usize]) -> Diagnostic {
    let changes = members
        .iter()
        .map(|&member| &steps[member])
        .filter(|it| matches!(it, Step::CreateOrUpdate(_) | Step::Delete(_) | Step::Invoke(_)));
    let mut names: Vec<_> = changes.map(|step| step.name(outline, plan)).collect();
    names.sort();
    let detail = if members.iter().any(|&member| matches!(steps[member], Step::Invoke(_))) {
        "An action that runs before a change cannot refer to the resource that changes, nor to what needs it. Give it \
         values from elsewhere, or trigger it afterwards."
    } else if members.iter().all(|&member| matches!(steps[member], Step::CreateOrUpdate(_))) {
        "The provisioners of each of these name another, so none can be created first. Use `self` for an instance's own \
         object, or move the provisioner to a terraform_data resource that comes after them all."
    } else {
        "Each of these must wait for another, going by the dependencies in the state together with those in the \
         configuration. Apply the change in two parts: first remove the old dependency, then add the new one."
    };
    Diagnostic::error(format!("Cycle: {}", names.join(", ")), detail)
}
