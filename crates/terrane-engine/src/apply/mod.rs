//! The applier: takes the steps of a plan in order, and journals each.

mod create_or_update;
mod deferral;
mod delete;
mod forecast;
mod invoke;
mod outputs;
mod provision;
mod reminders;
mod schedule;
mod slots;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use terrane_model::value::Value;
use terrane_model::{
    Action, BlockAddr, DeposedKey, Diagnostic, Diagnostics, Instance, InstanceAddr, Interrupted, Mode, NodeId,
    NodeKind, ObjectAddr, Operation, OperationId, Phase, Plan, PlanMode, ResourceNode, State, Store, Stored,
    StoredObject, Tally, When,
};

use self::deferral::{Leftover, Waiting};
use self::forecast::Forecast;
pub(crate) use self::invoke::TRIGGERED_BY;
use self::slots::{Reservation, Slots};
use crate::handle::ObjectHandle;
use crate::journal::{self, Journal, Writer};
use crate::providers::announce;
use crate::scope::WalkOptions;
use crate::selection::Selection;
use crate::session::{Evaluated, Failed, Outcome, Session, Site, work_on};
use crate::steps::{Step, Steps};
use crate::{Applied, Engine, references};

/// Applies `plan`. If it cannot even begin, the result has the plan's prior state and the errors.
pub(crate) async fn apply(engine: &Engine, plan: &Plan, store: &mut dyn Store) -> Applied {
    try_apply(engine, plan, store).await.unwrap_or_else(|diagnostics| Applied::refused(plan, diagnostics))
}

/// Fails only before any object has changed. Later errors are in the result, beside the state.
async fn try_apply(engine: &Engine, plan: &Plan, store: &mut dyn Store) -> Result<Applied, Diagnostics> {
    let stored = store.load().await.map_err(Diagnostic::from)?;
    check_applicable(plan, &stored)?;
    let steps = Steps::new(engine, plan)?;
    let walk_options =
        WalkOptions::new(Phase::Apply, plan.options.mode, plan.time).keeping_outputs(&engine.known_outputs);
    let walk_options = WalkOptions { varying: Some(Arc::clone(&engine.rounds.lock().varying)), ..walk_options };
    let providers = plan.changes.values().map(|change| change.provider.addr.clone()).collect();
    let session = Session::start(engine, walk_options, providers).await?;
    session.observed.lock().clone_from(&plan.observed);
    let mut open = stored.recover().interrupted;
    announce(engine, Phase::Apply, &plan.prior, &plan.changes, &open);
    let follows_change = follows_change(engine, plan);
    release_providers(engine, plan, &follows_change).await;
    if session.run(session.check_locations(plan)).await.is_err() {
        return Err(session.scope.take_diagnostics());
    }

    // A plan has refreshed the objects of interrupted updates and deletes, unless it leaves them out. So only creates
    // and actions are still in doubt.
    let may_be_left_out =
        |addr: &ObjectAddr| plan.options.is_partial() || !plan.deferred.is_empty() && !plan.changes.contains_key(addr);
    open.retain(|begun| {
        matches!(begun.operation, Operation::Create | Operation::Invoke) || may_be_left_out(&begun.object)
    });
    let (mut writer, journal) = Writer::new(engine, store, stored.state, plan.prior.clone(), &open);
    // Saving the refreshed state first also shows that the store can be written, before any object changes.
    writer.checkpoint().await.map_err(Diagnostic::from)?;

    let work = async {
        // The applier owns the journal, so the writer ends when it does.
        let applier = Applier::new(&session, plan, &steps, journal, follows_change);
        let done = session.run(applier.walk()).await;
        (applier.account(&done).await, done, applier.tally.into_inner())
    };
    let ((account, done, tally), failure) = tokio::join!(work, writer.serve(|| session.halt()));
    session.scope.record(failure.map(Diagnostic::from));

    conclude(&session, plan, &done, &mut writer.results.state).await;
    let failed = session.scope.has_errors();
    // Plans stop warning of an interrupted operation once a whole apply has succeeded in spite of the warning, or once
    // its object is in the state, or its action has been invoked by name.
    writer.results.retain_open(|begun, state| {
        let acknowledged = !failed && plan.options.mode != PlanMode::RefreshOnly && !plan.options.is_partial();
        let is_invoked = !failed && plan.options.invoke.as_ref().is_some_and(|it| it.contains(&begun.object.instance));
        (!acknowledged || account.leaves(&begun.object)) && !is_invoked && !begun.has_arrived_in(state)
    });
    let saved = writer.checkpoint().await;
    let unsaved = saved.is_err().then(|| writer.results.unsaved());
    session.scope.record(saved.err().map(Diagnostic::from));
    let deferred = account.close(&session, &writer.results.state);
    Ok(Applied { state: writer.results.state, unsaved, tally, deferred, diagnostics: session.scope.take_diagnostics() })
}

/// Refuses a plan that has errors, or that was made from another state than the stored one.
fn check_applicable(plan: &Plan, stored: &Stored) -> Result<(), Diagnostic> {
    if plan.errored {
        let detail = "Planning failed, so this plan is only a part. Mend the errors and plan again.";
        Err(Diagnostic::error("Cannot apply incomplete plan", detail))
    } else if plan.prior.lineage != stored.state.lineage && !plan.prior.lineage.is_empty() {
        let detail = "The plan was made from another state: their lineages differ. Plan again with this one.";
        Err(Diagnostic::error("Saved plan does not match the given state", detail))
    } else if plan.prior.serial != stored.state.serial || plan.journal_digest != journal::digest(&stored.journal) {
        Err(Diagnostic::error("Saved plan is stale", "The state has changed since the plan was made. Plan again."))
    } else {
        Ok(())
    }
}

/// For each node, whether something that it needs is changed by the plan.
fn follows_change(engine: &Engine, plan: &Plan) -> Vec<bool> {
    let structure = &engine.structure;
    let changing = plan.changes.iter().filter(|(_, change)| change.action != Action::NoOp);
    let changing: HashSet<_> = changing.filter_map(|(addr, _)| structure.block(&addr.instance.block())).collect();
    let needs_change = |node: &usize| structure.graph.waits(*node).iter().any(|need| changing.contains(&NodeId(*need)));
    structure.dependents((0..structure.graph.len()).filter(needs_change).map(NodeId))
}

/// Releases the providers that the plan configured and that the apply must configure again.
async fn release_providers(engine: &Engine, plan: &Plan, follows_change: &[bool]) {
    // If a dependency changes, the same settings may lead somewhere else: to a rewritten kubeconfig, or a new cluster.
    let keep = |addr: &_| {
        let follows_change = engine.structure.provider(addr).is_some_and(|node| follows_change[node.0]);
        !follows_change || plan.options.mode != PlanMode::Normal
    };
    engine.providers.retain(engine.options.providers.as_ref(), keep).await;
}

/// Updates the parts of the state that no step writes: outputs, check results and, after a destroy, data sources.
async fn conclude(session: &Session<'_>, plan: &Plan, done: &[bool], state: &mut State) {
    match plan.options.mode {
        PlanMode::Normal => {
            if let Ok(Evaluated { outputs, checks }) = session.outputs_and_checks(|node| done[node.0]).await {
                outputs::store(session, plan, outputs, state);
                state.checks = checks;
            }
        }
        PlanMode::RefreshOnly => state.checks.clone_from(&plan.checks),
        PlanMode::Destroy if session.scope.has_errors() => {}
        PlanMode::Destroy if plan.options.is_partial() => {
            let selection = Selection::new(session.engine, &plan.options, &plan.prior);
            let stays = |addr: &InstanceAddr| addr.resource.mode == Mode::Managed || !selection.includes(addr);
            state.objects.retain(|addr, _| stays(&addr.instance));
        }
        PlanMode::Destroy => {
            state.objects.retain(|addr, _| addr.instance.resource.mode == Mode::Managed);
            state.outputs.clear();
            state.checks.clear();
            state.sidecar = None;
        }
    }
}

/// Carries out the [`Steps`] of one plan.
struct Applier<'a> {
    session: &'a Session<'a>,
    plan: &'a Plan,
    steps: &'a Steps,
    selection: Selection<'a>,
    waiting: Waiting,
    journal: Journal,
    forecast: Forecast<'a>,
    slots: Slots,
    /// The addresses of each block's stored objects. Empty unless references can see undeclared ones.
    stored_by_block: HashMap<NodeId, Vec<&'a ObjectAddr>>,
    /// For each node, whether something that it needs is changed by the plan.
    follows_change: Vec<bool>,
    /// The instances of each block, from its `Expand` step until its `Publish` step.
    expansions: Mutex<HashMap<NodeId, Vec<Instance>>>,
    /// Every instance that an `Expand` step has given.
    declared: Mutex<HashSet<InstanceAddr>>,
    /// The objects that have been created, updated or read, until their blocks are published.
    results: Mutex<HashMap<InstanceAddr, Value>>,
    /// The blocks that have turned out to have no provisioners, so that their other instances need not ask.
    unprovisioned: Mutex<HashSet<(NodeId, When)>>,
    /// For each invocation that follows a change which has begun, its operation in the journal.
    owed: Mutex<HashMap<usize, OperationId>>,
    /// The instances that it leaves to the next round, although the plan did not.
    leftovers: Mutex<Vec<(InstanceAddr, Leftover)>>,
    /// The blocks in which an object has been created, updated or deleted to be replaced.
    written: Mutex<HashSet<BlockAddr>>,
    /// The objects for which a provider has been called.
    begun: Mutex<HashSet<ObjectAddr>>,
    tally: Mutex<Tally>,
}

impl<'a> Applier<'a> {
    fn new(
        session: &'a Session<'a>,
        plan: &'a Plan,
        steps: &'a Steps,
        journal: Journal,
        follows_change: Vec<bool>,
    ) -> Self {
        let engine = session.engine;
        let structure = &engine.structure;
        let mut stored_by_block: HashMap<_, Vec<_>> = HashMap::new();
        if plan.options.is_partial() || plan.options.mode == PlanMode::Destroy {
            for addr in plan.prior.objects.keys() {
                if let Some(node) = structure.block(&addr.instance.block()) {
                    stored_by_block.entry(node).or_default().push(addr);
                }
            }
        }
        Self {
            session,
            plan,
            steps,
            selection: Selection::of_plan(engine, plan),
            waiting: Waiting::new(engine, plan),
            journal,
            forecast: Forecast::new(plan, steps, &engine.durations),
            slots: Slots::new(engine.options.slots()),
            stored_by_block,
            follows_change,
            expansions: Mutex::default(),
            declared: Mutex::default(),
            results: Mutex::default(),
            unprovisioned: Mutex::default(),
            owed: Mutex::default(),
            leftovers: Mutex::default(),
            written: Mutex::default(),
            begun: Mutex::default(),
            tally: Mutex::new(Tally { import: plan.tally().import, ..Tally::default() }),
        }
    }

    /// Runs every step whose predecessors succeed. Returns, for each step, whether it succeeded.
    async fn walk(&self) -> Vec<bool> {
        if self.plan.options.mode == PlanMode::RefreshOnly && self.plan.invocations.is_empty() {
            return Vec::new();
        }
        let Steps { steps, graph, .. } = self.steps;
        let name = |index: usize| steps[index].name(self.session.outline(), self.plan);
        let visit = |index| {
            // This is made as soon as the step is ready, which may be long before its first poll.
            let reservation = self.slots.reserve(self.forecast.from(index));
            async move {
                let succeeded = self.step(index, reservation).await.is_ok();
                self.forecast.end(index, succeeded);
                succeeded
            }
        };
        self.with_time_left(self.slots.serve(graph.walk(name, visit))).await
    }

    async fn step(&self, index: usize, reservation: Reservation<'_>) -> Outcome<()> {
        let session = self.session;
        match &self.steps.steps[index] {
            step if self.waiting.has(index, step) => Err(Failed),
            Step::Evaluate(node) | Step::Expand(node) if !self.selection.evaluates(*node) => Err(Failed),
            Step::Evaluate(node) => match &session.outline()[*node].kind {
                NodeKind::Action(_) => session.expand(*node).await.map(drop),
                NodeKind::Functions(provider) => Box::pin(session.offer_functions(*provider)).await,
                _ => session.evaluate(*node).await,
            },
            Step::Expand(node) => self.expand(*node).await,
            Step::Publish(node) => Box::pin(self.publish(*node)).await,
            Step::CreateOrUpdate(addr) => {
                self.in_slot(index, reservation, addr, |slot| self.create_or_update(addr, slot)).await
            }
            Step::Delete(addr) => self.in_slot(index, reservation, addr, |slot| self.delete(addr, slot)).await,
            Step::Invoke(invocation) => {
                let invoke = |slot| async move {
                    let _slot = slot;
                    self.invoke(*invocation).await
                };
                self.in_slot(index, reservation, &self.plan.invocations[*invocation].action, invoke).await
            }
            Step::Forget(addr) => {
                session.check_not_halted()?;
                self.journal.end(None, vec![(addr.clone(), None)]).await?;
                self.tally.lock().forget += 1;
                Ok(())
            }
            Step::Gate => Ok(()),
        }
    }

    /// Evaluates a block's `count` or `for_each` again, now that its dependencies are final.
    async fn expand(&self, node: NodeId) -> Outcome<()> {
        let session = self.session;
        let instances = session.expand(node).await?;
        let addrs = instances.iter().map(|instance| &instance.addr);
        self.declared.lock().extend(addrs.clone().cloned());
        // A configuration that the plan knew wholly has no `timestamp()` in it, so it can be evaluated early, in a
        // batch.
        let batchable = addrs.filter(|addr| session.engine.known_configs.lock().contains_key(addr));
        let block = session.outline()[node].resource().ok_or(Failed)?;
        session.batches.allow(block, batchable);
        if block.lifecycle.provisioner_siblings.is_some() {
            // The block's provisioners refer to its own instances, so those must be visible before the block has
            // finished. An instance that changes replaces its value here before any provisioner that names it runs.
            let schema = session.schema(node, block)?;
            let stored = instances.iter().map(|instance| &instance.addr).filter_map(|addr| {
                references::stored_value(&self.plan.prior, addr, &schema).map(|value| (addr.clone(), value))
            });
            session.scope.publish(node, stored);
        }
        self.expansions.lock().insert(node, instances);
        Ok(())
    }

    /// Lets references see the final objects of a block whose changes are all done.
    async fn publish(&self, node: NodeId) -> Outcome<()> {
        let block = self.session.outline()[node].resource().ok_or(Failed)?;
        let instances = self.expansions.lock().remove(&node).unwrap_or_default();
        let values = join_all(instances.iter().map(|instance| self.final_value(node, block, instance))).await;
        let values = values.into_iter().collect::<Outcome<Vec<_>>>()?;
        let mut objects: Vec<_> =
            instances.into_iter().zip(values).filter_map(|(instance, value)| Some((instance.addr, value?))).collect();
        if let Some(stored) = self.stored_by_block.get(&node) {
            let schema = self.session.schema(node, block)?;
            let Plan { options, prior, changes, deferred, .. } = self.plan;
            let is_planned = |addr: &ObjectAddr| changes.contains_key(addr) || deferred.changes.contains_key(addr);
            let staying =
                references::undeclared(stored.iter().copied(), &self.declared.lock(), options.mode, is_planned);
            objects.extend(references::stored_values(prior, staying, &schema));
        }
        self.session.scope.publish(node, objects);
        Ok(())
    }

    /// What references see of a declared instance, if anything.
    async fn final_value(&self, node: NodeId, block: &ResourceNode, instance: &Instance) -> Outcome<Option<Value>> {
        let session = self.session;
        let addr = &instance.addr;
        if let Some(value) = self.results.lock().remove(addr) {
            return Ok(Some(value));
        }
        if addr.resource.mode == Mode::Ephemeral || block.lifecycle.observe_only {
            let _slot = self.slot(node.0).await?;
            return work_on(addr, || self.open_or_observe(block, instance)).await.map(Some);
        }
        let schema = session.schema(node, block)?;
        let unchanged = self.plan.changes.get(&addr.current()).map(|change| change.before.clone());
        let Some(value) = unchanged.or_else(|| references::stored_value(&self.plan.prior, addr, &schema)) else {
            return Ok(references::absent(&self.plan.options, &schema));
        };
        // What was unknown to a condition while planning is known now.
        if block.lifecycle.has_conditions && self.plan.options.mode == PlanMode::Normal && self.selection.includes(addr)
        {
            let owned = addr.clone();
            let object = value.clone();
            let site = Site { instance: Some(addr), ..node.into() };
            session
                .with_evaluator(site, move |evaluator| {
                    evaluator.preconditions(node, &owned).and_then(|()| evaluator.postconditions(node, &owned, &object))
                })
                .await?;
        }
        Ok(Some(value))
    }

    /// Opens an ephemeral resource, or imports the object of an `observe_only` instance. Neither is ever stored.
    async fn open_or_observe(&self, block: &ResourceNode, instance: &Instance) -> Outcome<Value> {
        let handle = ObjectHandle::declared(self.session, block, instance).await?;
        if block.lifecycle.observe_only {
            return handle.observe(instance).await;
        }
        let value = handle.open(&known_config(&handle).await?).await?;
        handle.postconditions(&value).await.map(|()| value)
    }

    /// Records in the journal that a provider is about to be called. If this fails, the call must not be made.
    async fn begin(&self, operation: Interrupted) -> Outcome<OperationId> {
        let id = operation.id;
        self.begun.lock().insert(operation.object.clone());
        let recorded = self.journal.begin(operation).await;
        // An interrupt may have come while the record was written. A call that began after `StopProvider` would not be
        // cancelled, so the check comes last.
        let allowed = recorded.and_then(|()| self.session.check_not_halted());
        if allowed.is_err() {
            self.journal.end(Some(id), Vec::new()).await?;
        }
        allowed.map(|()| id)
    }

    /// The address at which the old object of a `create_before_destroy` replacement waits for its delete. It depends
    /// only on the plan, so the create and the delete both arrive at the same one.
    fn deposed(&self, current: &ObjectAddr) -> ObjectAddr {
        let at = |key| ObjectAddr { instance: current.instance.clone(), deposed: Some(DeposedKey(key)) };
        let mut key = 1;
        while self.plan.prior.objects.contains_key(&at(key)) {
            key += 1;
        }
        at(key)
    }

    fn stored(&self, addr: &ObjectAddr) -> Option<&'a Arc<StoredObject>> {
        self.plan.prior.objects.get(addr)
    }
}

/// The instance's configuration, in which nothing may be unknown any more.
async fn known_config(handle: &ObjectHandle<'_>) -> Outcome<Value> {
    let config = handle.instance_config().await?.config;
    if config.is_wholly_known() {
        return Ok(config);
    }
    let detail = format!(
        "The configuration of {} is still not known. It depends on something that the plan left out: plan again.",
        handle.addr
    );
    Err(handle.fail("Configuration contains unknown value", detail))
}
