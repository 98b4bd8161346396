//! The planner: walks the outline, and decides what happens to every object.

mod actions;
mod ahead;
mod deferral;
mod left_out;
mod managed;
mod minimal;
mod orphan;
mod outputs;
mod provisioners;
mod reading;
mod refresh;
mod review;
mod triggers;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use terrane_model::value::Value;
use terrane_model::{
    Action, Advice, BlockAddr, Change, Code, Diagnostic, Diagnostics, Instance, InstanceAddr, InstanceKey, Interrupted,
    Invocation, Mode, ModuleInstance, ModulePath, NodeId, NodeKind, ObjectAddr, Phase, Plan, PlanMode, PlanOptions,
    Recovered, Reply, ResourceNode, Schema, State, Stored, StoredObject,
};

use self::ahead::Ahead;
use self::minimal::Reading;
use crate::deferrals::Deferrals;
use crate::handle::ObjectHandle;
use crate::memo::Memo;
use crate::providers::{self, managing_provider};
use crate::recovery::{self, Found};
use crate::rounds::Reads;
use crate::scope::WalkOptions;
use crate::selection::Selection;
use crate::session::{Evaluated, Failed, Outcome, Session, Site, work_on};
use crate::steps::{self, Steps};
use crate::{Engine, journal, moves, notices, references};

/// For each instance that the last plan creates or updates from a wholly known configuration: that configuration, and
/// the planned object. If both are the same at apply, the provider need not plan again. They are not in the plan,
/// because they may hold write-only values.
pub(crate) type KnownConfigs = Mutex<HashMap<InstanceAddr, (Value, Value)>>;

/// Makes a plan. `validated` holds the warnings of the validation that came before.
pub(crate) async fn plan(
    engine: &Engine,
    stored: &Stored,
    options: &PlanOptions,
    validated: Diagnostics,
) -> Reply<Plan> {
    let mut recovered = stored.recover();
    let mut moved = moves::Moved::default();
    let mut found = Found::new();
    // The `import` command changes no address, and adopts only what it was asked to.
    if options.imports.is_none() {
        moved = moves::apply(engine.program.outline(), &engine.structure, &mut recovered.state);
        found = match recovery::search(engine, &mut recovered, &moved.origins).await {
            Ok(found) => found,
            Err(error) => return Reply::failed(error),
        };
    }
    let Recovered { state, replayed, interrupted } = recovered;

    let time = engine.rounds.lock().plan_time();
    let walk_options = WalkOptions::new(Phase::Plan, options.mode, time).keeping_outputs(&engine.known_outputs);
    providers::announce(engine, Phase::Plan, &state, &BTreeMap::new(), &interrupted);
    let stored_providers =
        state.managed().map(|(addr, object)| managing_provider(engine, addr, &object.provider.addr).clone()).collect();
    let start = async || {
        let mut session = Session::start(engine, walk_options.clone(), BTreeSet::clone(&stored_providers)).await?;
        session.deferrals = (options.mode == PlanMode::Normal).then(|| Deferrals::new(&state));
        session.observed.lock().clone_from(&engine.rounds.lock().observed);
        Ok::<_, Diagnostics>(session)
    };
    let mut session = match start().await {
        Ok(session) => session,
        Err(errors) => return Reply::failed(errors),
    };
    session.memo = minimal::is_minimal(options).then(Memo::default);

    // `plan_first` walks as a normal plan does, and drops the changes afterwards.
    let walked =
        PlanOptions { mode: if options.plan_first { PlanMode::Normal } else { options.mode }, ..options.clone() };
    let mut reading = Reading::first(options);
    let (planner, mut succeeded) = loop {
        engine.known_configs.lock().clear();
        engine.known_outputs.lock().clear();
        let planner = Planner::new(&session, &walked, &reading, &state, &moved.origins, &found, &interrupted);
        let succeeded = session.stoppable(planner.walk()).await;
        let missed = if session.memo.is_some() { planner.missed_reads(&succeeded) } else { Vec::new() };
        // Another walk would not be told why a provider has crashed.
        if missed.is_empty() || session.scope.has(Code::ProviderCrash) || session.check_not_halted().is_err() {
            break (planner, succeeded);
        }
        let Ok(mut next) = start().await.map_err(|errors| session.scope.record(errors)) else {
            break (planner, succeeded);
        };
        drop(planner);
        reading.extend(missed);
        next.follow(&mut session);
        session = next;
    };
    session.leases.close(&session, |_| true).await;
    session.scope.record(validated.into_iter().chain(moved.warnings));
    planner.review(&succeeded).await;
    let deferred = planner.defer(&mut succeeded).await;
    if !options.plan_first {
        planner.refuse_what_stays_unknown().await;
    }
    let mut draft = std::mem::take(&mut *planner.draft.lock());
    if options.plan_first {
        draft.changes.clear();
    }
    session.scope.record(notices::of_recovery(
        &*engine.create_hints,
        &replayed,
        &interrupted,
        &draft.prior,
        &draft.changes,
    ));
    // A destroy deletes every output, whatever its value would be.
    let is_wanted = |node: NodeId| succeeded[node.0] && options.mode != PlanMode::Destroy;
    let Evaluated { outputs, checks } = session.outputs_and_checks(is_wanted).await.unwrap_or_default();
    let outputs = outputs::plan(&session, options, outputs, &mut draft.prior);
    actions::sort(&mut draft.invocations);
    if !minimal::is_minimal(options) {
        draft.unread.clear();
    }
    let mut plan = Plan {
        options: options.clone(),
        time,
        prior: draft.prior,
        journal_digest: journal::digest(&stored.journal),
        changes: draft.changes,
        deferred,
        invocations: draft.invocations,
        generated_config: draft.generated_config,
        drift: draft.drift,
        unread: draft.unread.len(),
        outputs,
        observed: std::mem::take(&mut session.observed.lock()),
        checks,
        errored: session.scope.has_errors(),
    };
    engine.rounds.lock().note_plan(draft.reads, draft.unread);
    if !plan.errored {
        // Ordering the steps now refuses a cycle before anything has changed.
        match Steps::new(engine, &plan) {
            Ok(steps) => steps::show_order(&steps.late, &mut plan.changes),
            Err(errors) => {
                session.scope.record(errors);
                plan.errored = true;
            }
        }
    }
    if !plan.errored {
        provisioners::check_connections(&session, &plan).await;
        plan.errored = session.scope.has_errors();
    }
    Reply { value: Some(plan), diagnostics: session.scope.take_diagnostics() }
}

/// Walks the outline and fills in a [`Draft`]. Blocks that do not depend on each other are planned at once.
struct Planner<'a> {
    session: &'a Session<'a>,
    options: &'a PlanOptions,
    selection: Selection<'a>,
    reading: &'a Reading,
    ahead: Ahead,
    /// The state as it was stored, with its objects at their new addresses.
    stored: &'a State,
    stored_by_block: HashMap<BlockAddr, Vec<&'a ObjectAddr>>,
    /// For each block, all that its stored objects record as dependencies. Empty unless the plan is to destroy.
    recorded: HashMap<BlockAddr, HashSet<&'a BlockAddr>>,
    /// The old address of each instance that moved.
    origins: &'a HashMap<InstanceAddr, InstanceAddr>,
    /// The import ids of the objects that the recovery found. `stored` has only a placeholder for each.
    found: &'a Found,
    /// The instances that an earlier run left in the middle of an operation. They are refreshed whatever the options.
    interrupted_instances: HashSet<InstanceAddr>,
    /// The instances of each module that has orphans, to tell whether an orphan's module instance is gone.
    modules: tokio::sync::Mutex<ModuleInstances>,
    draft: Mutex<Draft>,
}

type ModuleInstances = HashMap<ModulePath, HashSet<ModuleInstance>>;

/// The plan so far.
#[derive(Default)]
struct Draft {
    prior: State,
    changes: BTreeMap<ObjectAddr, Change>,
    drift: BTreeMap<ObjectAddr, Change>,
    /// The objects that have been taken from the state, without a refresh.
    unread: Vec<ObjectAddr>,
    /// The objects that have been read, for a later round.
    reads: Reads,
    invocations: Vec<Invocation>,
    /// For each instance of an action, the key of its provider instance.
    action_providers: HashMap<InstanceAddr, InstanceKey>,
    generated_config: BTreeMap<InstanceAddr, String>,
    /// For each block, the module instances in which it has a change. A data source that depends on one is read during
    /// apply.
    pending: HashMap<NodeId, HashSet<ModuleInstance>>,
    /// The blocks, by module instance, that have a change which fires `replace_triggered_by`.
    altered: HashSet<(NodeId, ModuleInstance)>,
    /// The instances of each block that has been expanded.
    declared: HashMap<NodeId, Arc<HashSet<InstanceAddr>>>,
    /// The instances that targeting leaves out, and that references see as unknown.
    missing: Vec<InstanceAddr>,
}

impl<'a> Planner<'a> {
    fn new(
        session: &'a Session<'a>,
        options: &'a PlanOptions,
        reading: &'a Reading,
        stored: &'a State,
        origins: &'a HashMap<InstanceAddr, InstanceAddr>,
        found: &'a Found,
        interrupted: &[Interrupted],
    ) -> Self {
        let mut stored_by_block: HashMap<_, Vec<_>> = HashMap::new();
        for addr in stored.objects.keys() {
            stored_by_block.entry(addr.instance.block()).or_default().push(addr);
        }
        let mut recorded: HashMap<_, HashSet<_>> = HashMap::new();
        if options.mode == PlanMode::Destroy {
            for (addr, object) in &stored.objects {
                recorded.entry(addr.instance.block()).or_default().extend(object.dependencies.iter());
            }
        }
        let selection = Selection::new(session.engine, options, stored);

        let interrupted_instances = interrupted.iter().map(|begun| begun.object.instance.clone()).collect();
        let planner = Self {
            session,
            options,
            selection,
            reading,
            ahead: Ahead::new(session.outline().nodes.len()),
            stored,
            stored_by_block,
            recorded,
            origins,
            found,
            interrupted_instances,
            modules: tokio::sync::Mutex::default(),
            draft: Mutex::default(),
        };
        // The recovery's placeholders have no attributes, so they must not reach the plan.
        let mut prior = stored.clone();
        prior.objects.retain(|addr, _| planner.found_id(addr).is_none());
        planner.draft.lock().prior = prior;
        planner
    }

    /// The import id of an object that the engine's recovery has found.
    fn found_id(&self, addr: &ObjectAddr) -> Option<&str> {
        if addr.deposed.is_some() {
            return None;
        }
        self.found.get(&addr.instance).map(String::as_str)
    }

    /// Plans every selected block in dependency order, and then the objects of the blocks that are gone. Returns, for
    /// each node, whether it succeeded.
    async fn walk(&self) -> Vec<bool> {
        let session = self.session;
        let structure = &self.session.engine.structure;
        let visit = |index| async move {
            let node = NodeId(index);
            if !self.selection.evaluates(node) {
                return false;
            }
            let succeeded = match &session.outline()[node].kind {
                NodeKind::Value => session.evaluate(node).await.is_ok(),
                NodeKind::Provider(_) => true,
                NodeKind::Functions(provider) => Box::pin(session.offer_functions(*provider)).await.is_ok(),
                NodeKind::Action(action) => Box::pin(self.plan_action_block(node, action)).await.is_ok(),
                NodeKind::Triggers(resource) => Box::pin(self.plan_triggers(node, *resource)).await.is_ok(),
                NodeKind::Resource(resource) => Box::pin(self.plan_block(node, resource)).await.is_ok(),
            };
            self.ahead.note_visit(node, succeeded);
            succeeded
        };
        let succeeded = self.read_ahead_of(session.walk_outline(visit)).await;

        // Objects become orphans only because their block is gone: a block that failed or was not reached keeps them. A
        // destroy walks only the blocks that providers need, so the objects of all the others are planned here too.
        let without_block = self.stored_by_block.iter().filter(|(block, _)| match structure.block(block) {
            None => self.options.mode == PlanMode::Destroy || !session.outline().keeps_orphans,
            Some(node) => self.options.mode == PlanMode::Destroy && !self.selection.evaluates(node),
        });
        // An object cannot be refreshed if a dependency of its provider's configuration has failed.
        let reachable = without_block.flat_map(|(_, objects)| objects).filter(|addr| {
            let provider = managing_provider(session.engine, addr, &self.stored.objects[addr].provider.addr);
            addr.instance.resource.mode != Mode::Managed || structure.provider(provider).is_none_or(|p| succeeded[p.0])
        });
        join_all(reachable.map(|addr| self.plan_orphan(addr))).await;
        succeeded
    }

    /// Expands a resource block, plans its instances and its orphans, and lets references see the result.
    async fn plan_block(&self, node: NodeId, resource: &ResourceNode) -> Outcome<()> {
        let session = self.session;
        let schema = session.schema(node, resource)?;
        let instances = session.expand(node).await?;
        let declared: Arc<HashSet<_>> = Arc::new(instances.iter().map(|instance| instance.addr.clone()).collect());
        self.draft.lock().declared.insert(node, Arc::clone(&declared));
        // `timestamp()` is unknown in a plan, so every instance can be evaluated early, in a batch.
        session.batches.allow(resource, instances.iter().map(|it| &it.addr).filter(|it| self.selection.includes(it)));

        let deferring = match resource.addr.resource.mode {
            Mode::Managed if !resource.lifecycle.deferred_by_changes => Vec::new(),
            _ => session.engine.structure.deferring(session.outline(), node),
        };
        let stored = self.stored_by_block.get(&resource.addr).into_iter().flatten();
        let orphans = stored.clone().filter(|addr| {
            addr.deposed.is_some() || resource.lifecycle.observe_only || !declared.contains(&addr.instance)
        });
        let values =
            join_all(instances.iter().map(|instance| self.plan_instance(resource, &schema, instance, &deferring)))
                .await;
        let removals = join_all(orphans.map(|addr| self.plan_orphan(addr))).await;
        // A block with a failed instance publishes nothing, and what depends on it is not planned.
        let values = values.into_iter().collect::<Outcome<Vec<_>>>()?;
        let mut objects: Vec<_> =
            instances.into_iter().zip(values).filter_map(|(instance, value)| Some((instance.addr, value?))).collect();
        {
            let draft = self.draft.lock();
            let staying = references::undeclared(stored.copied(), &declared, self.options.mode, |addr| {
                draft.changes.contains_key(addr)
            });
            objects.extend(references::stored_values(&draft.prior, staying, &schema));
        }
        self.note_missing(resource, &declared, &objects);
        session.scope.publish(node, objects);
        removals.into_iter().collect()
    }

    /// Plans one declared instance, and gives what references to it see, if anything. `deferring` are the blocks whose
    /// planned changes postpone a read until the apply.
    async fn plan_instance(
        &self,
        resource: &ResourceNode,
        schema: &Schema,
        instance: &Instance,
        deferring: &[NodeId],
    ) -> Outcome<Option<Value>> {
        let mode = resource.addr.resource.mode;
        // A destroy visits a block only because a provider's configuration needs it, so what is only read must be read
        // even if `-target` does not name it.
        let is_needed_by_provider =
            self.options.mode == PlanMode::Destroy && (mode != Mode::Managed || resource.lifecycle.observe_only);
        if !is_needed_by_provider && !self.selection.includes(&instance.addr) {
            return Ok(Box::pin(self.value_of_left_out(resource, schema, instance)).await);
        }
        if let Some(value) = self.plan_settled(resource, schema, instance)? {
            return Ok(Some(value));
        }
        let refreshed = if mode == Mode::Managed && !resource.lifecycle.observe_only {
            self.refresh(&instance.addr.current(), &self.session.provider_of(resource, instance)?).await?
        } else {
            None
        };
        let slot = self.session.slot().await?;
        work_on(&instance.addr, || async {
            let handle = ObjectHandle::declared(self.session, resource, instance).await?;
            let value = match mode {
                Mode::Managed if resource.lifecycle.observe_only => {
                    Some(self.plan_observed(&handle, instance, deferring).await?)
                }
                Mode::Managed => {
                    self.plan_managed(&handle, resource, refreshed.map(|it| *it), instance.import.as_ref()).await?
                }
                Mode::Data => Some(self.plan_data(handle, resource, deferring, slot).await?),
                Mode::Action => return Err(Failed),
                Mode::Ephemeral => Some(self.plan_ephemeral(&handle, deferring).await?),
            };
            Ok(value.or_else(|| references::absent(self.options, schema)))
        })
        .await
    }

    /// Takes an instance as it is stored, if an earlier round has finished it. Planning it again would repeat whatever
    /// changes in every plan, such as a trigger that holds the time.
    fn plan_settled(&self, resource: &ResourceNode, schema: &Schema, instance: &Instance) -> Outcome<Option<Value>> {
        let addr = &instance.addr;
        if !self.session.engine.rounds.lock().is_settled(addr) {
            return Ok(None);
        }
        let Some(value) = references::stored_value(self.stored, addr, schema) else { return Ok(None) };
        if addr.resource.mode == Mode::Managed {
            let provider = self.session.provider_of(resource, instance)?;
            let change = Change::new(Action::NoOp, provider, value.clone(), value.clone());
            self.draft.lock().changes.insert(addr.current(), change);
        }
        Ok(Some(value))
    }

    /// Sets or removes an object in the plan's prior state.
    fn set_prior(&self, addr: &ObjectAddr, object: Option<StoredObject>) {
        self.draft.lock().prior.write(addr.clone(), object.map(Arc::new));
    }

    /// Adds a change to the plan, and then fails if `prevent_destroy` forbids it. The failed plan so still shows the
    /// change.
    async fn add_change(&self, handle: &ObjectHandle<'_>, change: Change) -> Outcome<()> {
        let addr = &handle.addr;
        let destroys = change.action.deletes();
        self.record_change(handle, change);
        if destroys && addr.deposed.is_none() && !self.options.plan_first && handle.prevents_destroy().await? {
            let detail = format!("{addr} has lifecycle.prevent_destroy set, but the plan would destroy it.");
            return Err(self.session.fail(
                Site { instance: None, ..handle.site() },
                Diagnostic::error("Instance cannot be destroyed", detail).advising(Advice::AllowDestroy),
            ));
        }
        Ok(())
    }

    fn record_change(&self, handle: &ObjectHandle<'_>, mut change: Change) {
        let addr = &handle.addr;
        let action = change.action;
        change.moved_from = self.origins.get(&addr.instance).cloned();
        let mut draft = self.draft.lock();
        draft.changes.insert(addr.clone(), change);
        if action != Action::NoOp
            && let Some(node) = handle.node
        {
            draft.pending.entry(node).or_default().insert(addr.instance.module.clone());
            if self.fires_triggers(addr, action) {
                draft.altered.insert((node, addr.instance.module.clone()));
            }
        }
    }
}
