//! The applier: takes the steps of a plan in order, and journals each.

mod delete;
mod outputs;
mod provision;
mod put;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use futures_util::future::join_all;
use parking_lot::Mutex;
use terrane_model::value::Value;
use terrane_model::{
    Action, DeposedKey, Diagnostic, Diagnostics, Instance, InstanceAddr, Interrupted, Mode, NodeId, ObjectAddr,
    Operation, OperationId, Phase, Plan, PlanMode, ResourceNode, State, Store, Stored, StoredObject, Tally, When,
};

use crate::journal::{self, Journal, Writer};
use crate::providers::announce;
use crate::scope::Purpose;
use crate::selection::Selection;
use crate::session::{Failed, Outcome, Session, Site, work_on};
use crate::steps::{Step, Steps};
use crate::subject::Subject;
use crate::{Applied, Engine, references};

pub(crate) async fn apply(engine: &Engine, plan: &Plan, store: &mut dyn Store) -> Applied {
    try_apply(engine, plan, store).await.unwrap_or_else(|diagnostics| Applied {
        state: plan.prior.clone(),
        unsaved: None,
        tally: Tally::default(),
        diagnostics,
    })
}

/// Fails only before any object has changed.
async fn try_apply(engine: &Engine, plan: &Plan, store: &mut dyn Store) -> Result<Applied, Diagnostics> {
    let stored = store.load().await.map_err(Diagnostic::from)?;
    check_applicable(plan, &stored)?;
    let steps = Steps::new(engine, plan)?;
    let purpose = Purpose::new(Phase::Apply, plan.options.mode, plan.time);
    let providers = plan.changes.values().map(|change| change.provider.addr.clone()).collect();
    let session = Session::start(engine, purpose, providers).await?;
    let mut open = stored.recover().interrupted;
    announce(engine, Phase::Apply, &plan.prior, &plan.changes, &open);
    let follows_change = follows_change(engine, plan);
    release_providers(engine, plan, &follows_change).await;
    if session.run(session.check_locations(plan)).await.is_err() {
        return Err(session.scope.take_diagnostics());
    }

    // A whole plan has refreshed the objects of interrupted updates and deletes.
    open.retain(|begun| begun.operation == Operation::Create || plan.options.is_partial());
    let (mut writer, journal) = Writer::new(engine, store, stored.state, plan.prior.clone(), &open);
    writer.checkpoint().await.map_err(Diagnostic::from)?;

    let work = async {
        // The applier owns the journal, so the writer ends when it does.
        let applier = Applier::new(&session, plan, &steps, journal, follows_change);
        let done = session.run(applier.walk()).await;
        (done, applier.tally.into_inner())
    };
    let ((done, tally), failure) = tokio::join!(work, writer.serve(|| session.halt()));
    session.scope.record(failure.map(Diagnostic::from));

    let failed = session.scope.has_errors();
    conclude(&session, plan, &done, failed, &mut writer.results.state);
    // The user has applied in spite of the warning, or the object has turned up: there is nothing more to tell.
    writer.results.retain_open(|begun, state| {
        let acknowledged = !failed && plan.options.mode != PlanMode::RefreshOnly && !plan.options.is_partial();
        !acknowledged && !begun.has_arrived_in(state)
    });
    let saved = writer.checkpoint().await;
    let unsaved = saved.is_err().then(|| writer.results.unsaved());
    session.scope.record(saved.err().map(Diagnostic::from));
    Ok(Applied { state: writer.results.state, unsaved, tally, diagnostics: session.scope.take_diagnostics() })
}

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
    let dependents = structure.graph.reversed();
    dependents.reach(changing.iter().flat_map(|node| dependents.waits(node.0)).copied())
}

/// Lets go of the plan's providers that must not serve the apply.
async fn release_providers(engine: &Engine, plan: &Plan, follows_change: &[bool]) {
    // Even with the same settings, a provider may now find something else behind them: a new file, a new cluster.
    let keep = |addr: &_| {
        let follows_change = engine.structure.provider(addr).is_some_and(|node| follows_change[node.0]);
        !follows_change || plan.options.mode != PlanMode::Normal
    };
    engine.providers.retain(engine.surroundings.providers.as_ref(), keep).await;
}

/// Stores what no step does: outputs, the outcomes of conditions, and the end of a destroy's data sources.
fn conclude(session: &Session<'_>, plan: &Plan, done: &[bool], failed: bool, state: &mut State) {
    match plan.options.mode {
        PlanMode::Normal => {
            outputs::store(session, done, state);
            state.checks = session.evaluator.checks();
        }
        PlanMode::RefreshOnly => state.checks.clone_from(&plan.checks),
        PlanMode::Destroy if failed => {}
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

struct Applier<'a> {
    session: &'a Session<'a>,
    plan: &'a Plan,
    steps: &'a Steps,
    selection: Selection<'a>,
    journal: Journal,
    /// The addresses of each block's stored objects. Empty unless references can see undeclared ones.
    stored_by_block: HashMap<NodeId, Vec<&'a ObjectAddr>>,
    /// For each node, whether something that it needs is changed by the plan.
    follows_change: Vec<bool>,
    expansions: Mutex<HashMap<NodeId, Vec<Instance>>>,
    declared: Mutex<HashSet<InstanceAddr>>,
    /// The objects that puts have made or read, until their blocks are published.
    results: Mutex<HashMap<InstanceAddr, Value>>,
    /// The blocks that have turned out to have no provisioners, so that their other instances need not ask.
    unprovisioned: Mutex<HashSet<(NodeId, When)>>,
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
        let (engine, structure) = (session.engine, &session.engine.structure);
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
            journal,
            stored_by_block,
            follows_change,
            expansions: Mutex::default(),
            declared: Mutex::default(),
            results: Mutex::default(),
            unprovisioned: Mutex::default(),
            tally: Mutex::new(Tally { import: plan.tally().import, ..Tally::default() }),
        }
    }

    /// Returns which steps succeeded.
    async fn walk(&self) -> Vec<bool> {
        if self.plan.options.mode == PlanMode::RefreshOnly {
            return Vec::new();
        }
        let Steps { steps, graph, .. } = self.steps;
        let name = |index: usize| steps[index].name(self.session.outline());
        graph.walk(name, |index| async move { self.step(&steps[index]).await.is_ok() }).await
    }

    async fn step(&self, step: &Step) -> Outcome<()> {
        let session = self.session;
        match step {
            Step::Settle(node) | Step::Expand(node) if !self.selection.evaluates(*node) => Err(Failed),
            Step::Settle(node) => session.settle(*node).await,
            Step::Expand(node) => self.expand(*node).await,
            Step::Publish(node) => Box::pin(self.publish(*node)).await,
            Step::Put(addr) => {
                let slot = session.slot().await?;
                work_on(addr, || self.put(addr, slot)).await
            }
            Step::Delete(addr) => {
                let slot = session.slot().await?;
                work_on(addr, || self.delete(addr, slot)).await
            }
            Step::Forget(addr) => {
                session.go_on()?;
                self.journal.end(None, vec![(addr.clone(), None)]).await?;
                self.tally.lock().forget += 1;
                Ok(())
            }
            Step::Gate => Ok(()),
        }
    }

    async fn expand(&self, node: NodeId) -> Outcome<()> {
        let session = self.session;
        let instances = session.expand(node).await?;
        let addrs = instances.iter().map(|instance| &instance.addr);
        self.declared.lock().extend(addrs.clone().cloned());
        // What the plan knew wholly does not depend on the time.
        let timeless = addrs.filter(|addr| session.engine.known_configs.lock().contains_key(addr));
        let block = session.outline()[node].resource().ok_or(Failed)?;
        session.batches.allow(block, timeless);
        if block.lifecycle.provisioners_name.is_some() {
            // A put replaces its instance's value here before any provisioner that names the instance runs.
            let schema = session.schema(node, block)?;
            let stored = instances.iter().map(|instance| &instance.addr).filter_map(|addr| {
                references::stored_value(&self.plan.prior, addr, &schema).map(|value| (addr.clone(), value))
            });
            session.scope.publish(node, stored);
        }
        self.expansions.lock().insert(node, instances);
        Ok(())
    }

    async fn publish(&self, node: NodeId) -> Outcome<()> {
        let block = self.session.outline()[node].resource().ok_or(Failed)?;
        let instances = self.expansions.lock().remove(&node).unwrap_or_default();
        let values = join_all(instances.iter().map(|instance| self.final_value(node, block, instance))).await;
        let values = values.into_iter().collect::<Outcome<Vec<_>>>()?;
        let mut objects: Vec<_> =
            instances.into_iter().zip(values).filter_map(|(instance, value)| Some((instance.addr, value?))).collect();
        if let Some(stored) = self.stored_by_block.get(&node) {
            let schema = self.session.schema(node, block)?;
            let Plan { options, prior, changes, .. } = self.plan;
            let staying = references::undeclared(stored.iter().copied(), &self.declared.lock(), options.mode, changes);
            objects.extend(references::stored_values(prior, staying, &schema));
        }
        self.session.scope.publish(node, objects);
        Ok(())
    }

    /// What references see of a declared instance, if anything.
    async fn final_value(&self, node: NodeId, block: &ResourceNode, instance: &Instance) -> Outcome<Option<Value>> {
        let (session, addr) = (self.session, &instance.addr);
        if let Some(value) = self.results.lock().remove(addr) {
            return Ok(Some(value));
        }
        if addr.resource.mode == Mode::Ephemeral || block.lifecycle.observe_only {
            let _slot = session.slot().await?;
            return work_on(addr, || self.open(block, instance)).await.map(Some);
        }
        let schema = session.schema(node, block)?;
        let unchanged = self.plan.changes.get(&addr.current()).map(|change| change.before.clone());
        let Some(value) = unchanged.or_else(|| references::stored_value(&self.plan.prior, addr, &schema)) else {
            return Ok(references::absent(&self.plan.options, &schema));
        };
        // What was unknown to a condition while planning is known now.
        if block.lifecycle.has_conditions && self.plan.options.mode == PlanMode::Normal && self.selection.includes(addr)
        {
            let (owned, object) = (addr.clone(), value.clone());
            let site = Site { instance: Some(addr), ..node.into() };
            session
                .ask(site, move |e| {
                    e.preconditions(node, &owned).and_then(|()| e.postconditions(node, &owned, &object))
                })
                .await?;
        }
        Ok(Some(value))
    }

    /// The value of an instance that is never stored.
    async fn open(&self, block: &ResourceNode, instance: &Instance) -> Outcome<Value> {
        let subject = Subject::declared(self.session, block, instance).await?;
        if block.lifecycle.observe_only {
            return subject.observe(instance).await;
        }
        let value = subject.open(&known_config(&subject).await?).await?;
        subject.postconditions(&value).await.map(|()| value)
    }

    /// Journals that a runtime is about to be called. If this fails, it must not be.
    async fn begin(&self, operation: Interrupted) -> Outcome<OperationId> {
        let id = operation.id;
        let noted = self.journal.begin(operation).await;
        // Checked after the wait for the disk: a call that starts after a stop is not cancelled, and may go wrong.
        let allowed = noted.and_then(|()| self.session.go_on());
        if allowed.is_err() {
            self.journal.end(Some(id), Vec::new()).await?;
        }
        allowed.map(|()| id)
    }

    /// Where the old object of a create-before-destroy replacement waits for its delete.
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
async fn known_config(subject: &Subject<'_>) -> Outcome<Value> {
    let config = subject.desired().await?.config;
    if config.is_wholly_known() {
        return Ok(config);
    }
    let detail = format!(
        "The configuration of {} is still not known. It depends on something that the plan left out: plan again.",
        subject.addr
    );
    Err(subject.fail("Configuration contains unknown value", detail))
}
