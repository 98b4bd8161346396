//! Plays runs against one cloud and one store, as a user would, and audits each.

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;

use async_trait::async_trait;
use terrane_engine::{Applied, Engine, Finding, Missing, Recovery, Surroundings};
use terrane_model::{Diagnostic, Diagnostics, Operation, Plan, PlanOptions, Stored};

use super::Census;
use super::audit::{self, Objects, Verdict, require};
use super::fate::{Fate, MISHAPS, Seen};
use super::scenario::{self, Dice};
use super::store::{Disk, Kind};
use crate::world::{Cloud, Providers, Sketch, Thing, summary, text, titles};

/// A guarantee that is taken from the engine behind the audit's back, to show that the audit notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sabotage {
    UnsyncedResults,
    UnsyncedBeginnings,
    IgnoredDependsOn,
    ErasedDependencies,
}

/// All that lasts from one run to the next.
#[derive(Clone)]
struct History {
    dice: Dice,
    cloud: Arc<Cloud>,
    stored: Stored,
    kind: Kind,
    parallelism: NonZeroUsize,
    /// Whether the engine has a recovery.
    looks_up: bool,
    sabotage: Option<Sabotage>,
    /// The ids of the objects that a plan has named or imported, and that no create had recorded.
    strays: BTreeSet<String>,
    /// The ids of the objects that reached the state without their creates' records, in any run so far.
    adopted: BTreeSet<String>,
    trace: Vec<String>,
}

/// One process.
struct Run {
    engine: Engine,
    fate: Arc<Fate>,
}

/// Finds the objects that nothing accounts for, by their names.
struct ByName(Objects);

#[async_trait]
impl Recovery for ByName {
    async fn find(&self, missing: Missing<'_>) -> Result<Finding, Diagnostic> {
        let found = self.0.iter().find(|(_, object)| address(object) == missing.instance.to_string());
        Ok(found.map_or(Finding::Absent, |(id, _)| Finding::Whole(id.clone())))
    }
}

fn address(object: &terrane_model::value::Value) -> String {
    format!("thing.{}", text(object, "name"))
}

/// Goes through all the histories of one scenario.
pub(super) async fn explore(seed: u64, sabotage: Option<Sabotage>, census: &mut Census) -> Verdict {
    let mut dice = Dice(seed);
    let kind = *dice.pick(&[Kind::Journal(1000), Kind::Journal(1000), Kind::Journal(4), Kind::Plain]).unwrap();
    let parallelism = NonZeroUsize::new(*dice.pick(&[1, 2, 10, 10]).unwrap()).unwrap();
    let (looks_up, (cloud, stored, strays, adopted, trace)) = (dice.one_in(3), Default::default());
    let mut start = History { dice, cloud, stored, kind, parallelism, looks_up, sabotage, strays, adopted, trace };
    let old = if start.dice.one_in(8) { Vec::new() } else { scenario::edit(&mut start.dice, &[]) };
    let set_up = start.converge(&old).await;
    start.explain(set_up)?;
    if let Some(name) = start.dice.pick(&start.cloud.names()).filter(|_| start.dice.one_in(6)) {
        start.cloud.lose(name);
    }

    let new = scenario::edit(&mut start.dice, &old);
    let options = scenario::options(&mut start.dice, &new);
    let mut calm = start.clone();
    let attempted = calm.attempt(&new, &options, None, census).await;
    let Some(seen) = calm.explain(attempted)? else { return Ok(()) };
    for step in 0..seen.steps {
        let mut history = start.clone();
        let played = history.play(&new, &options, (step, calm.dice.below(MISHAPS)), census).await;
        history.explain(played)?;
        census.histories += 1;
    }
    Ok(())
}

impl History {
    fn explain<T>(&self, verdict: Verdict<T>) -> Verdict<T> {
        verdict.map_err(|violation| format!("{violation}\n{:?}\n{}", self.kind, self.trace.join("\n")))
    }

    async fn play(
        &mut self,
        new: &[Thing],
        options: &PlanOptions,
        doom: (usize, usize),
        census: &mut Census,
    ) -> Verdict {
        self.attempt(new, options, Some(doom), census).await?;
        // Until here the histories of a scenario throw the same dice, so that a step's number means the same.
        self.dice.0 ^= (doom.0 as u64) << 32 | (doom.1 as u64) << 48;
        let mut things = new.to_vec();
        while self.dice.one_in(4) {
            if self.dice.one_in(2) {
                things = scenario::edit(&mut self.dice, &things);
            }
            let doom = (self.dice.below(16), self.dice.below(MISHAPS));
            self.attempt(&things, &PlanOptions::default(), Some(doom), census).await?;
            census.count("a further troubled run");
        }
        let was_planned = things.len() == new.len() && format!("{things:?}") == format!("{new:?}");
        if !self.converge(&things).await? {
            require(!was_planned || *options != PlanOptions::default(), || "the plan has become a cycle".into())?;
            census.count("ended in an edit that is a cycle");
        }
        if !self.strays.is_empty() {
            census.count("left an object of an interrupted create");
        }
        Ok(())
    }

    fn unaccounted(&self) -> Objects {
        let (recorded, mut objects) = (audit::recorded(&self.stored.recover().state), self.cloud.objects());
        objects.retain(|id, _| !recorded.contains_key(id) && !self.strays.contains(id));
        objects
    }

    fn start(&mut self, things: &[Thing], doom: Option<(usize, usize)>) -> Run {
        let fate = Arc::new(Fate::new(Dice(self.dice.below(usize::MAX) as u64), doom));
        self.cloud = Arc::new(self.cloud.fork(fate.clone()));
        let mut things = things.to_vec();
        match self.sabotage {
            Some(Sabotage::IgnoredDependsOn) => things.iter_mut().for_each(|thing| thing.depends_on.clear()),
            Some(Sabotage::ErasedDependencies) => {
                let objects = self.stored.state.objects.values_mut();
                objects.for_each(|object| Arc::make_mut(object).dependencies = Arc::default());
            }
            _ => {}
        }
        let surroundings = Surroundings {
            runtimes: Arc::new(Providers(Arc::clone(&self.cloud))),
            shell: self.cloud.clone(),
            observer: fate.clone(),
            interrupt: fate.interrupt.clone(),
            parallelism: self.parallelism,
        };
        let recovery = self.looks_up.then(|| Arc::new(ByName(self.unaccounted())) as _);
        Run { engine: Engine::new(Sketch::new(&things), surroundings).unwrap().with_recovery(recovery), fate }
    }

    /// Every object that the state lacks must be named or imported. Absent if the steps would form a cycle.
    async fn plan(&mut self, run: &Run, options: &PlanOptions) -> Verdict<Option<(Plan, Diagnostics)>> {
        let reply = run.engine.plan(&self.stored, options).await;
        self.trace.push(format!("== {:?} {:?}", summary(&reply), titles(&reply.diagnostics)));
        let mut errors = reply.diagnostics.iter().filter(|it| it.is_error());
        require(errors.all(|it| it.summary.starts_with("Cycle")), || reply.diagnostics.to_string())?;
        let plan = reply.value.unwrap();
        let imported = audit::recorded(&plan.prior);
        for (id, object) in self.unaccounted().into_iter().filter(|(id, _)| !imported.contains_key(id)) {
            let words = format!(" {},", address(&object));
            let mut warnings = reply.diagnostics.iter().filter(|it| it.summary == "A create was interrupted");
            let named = matches!(self.kind, Kind::Plain) || warnings.any(|it| it.detail.contains(&words));
            require(named, || format!("{id} is neither in the state nor named"))?;
            self.strays.insert(id);
        }
        Ok((!plan.errored).then_some((plan, reply.diagnostics)))
    }

    /// The result is absent after a crash.
    async fn apply(&mut self, run: Run, things: &[Thing], plan: &Plan) -> Verdict<(Option<Applied>, Seen)> {
        let (Run { engine, fate }, adopted) = (run, self.unaccounted().into_keys());
        let mut disk = Disk::new(self.stored.clone(), self.kind, Arc::clone(&fate), self.sabotage);
        let applied = fate.dead.run_until_cancelled(engine.apply(plan, &mut disk)).await;
        self.stored = disk.durable;
        let (mut seen, cloud) = (std::mem::take(&mut *fate.seen.lock()), self.cloud.objects());
        self.trace.append(&mut seen.trace);

        let state = self.stored.recover().state;
        audit::nothing_is_forgotten(&seen, &state, &cloud)?;
        audit::rules_are_obeyed(things, plan, &seen.calls)?;
        let imported = plan.changes.values().filter_map(|change| change.import_id.clone());
        self.adopted.extend(adopted.chain(imported));
        audit::users_go_first(&seen.calls, &self.adopted)?;
        if let Some(applied) = &applied {
            let kept = applied.unsaved || seen.calls.is_empty() || applied.state.objects == state.objects;
            require(kept, || "the run ended with results that it neither saved nor handed over".into())?;
            let results = audit::recorded(&applied.state);
            for call in seen.calls.iter().filter(|it| it.operation == Operation::Create && it.succeeded.is_some()) {
                let has = |object| address(object) == address(&call.object);
                require(results.values().any(has), || format!("the answer for {} is lost", address(&call.object)))?;
            }
        }
        Ok((applied, seen))
    }

    /// A run that may meet a mishap, and what a user might do straight after it.
    async fn attempt(
        &mut self,
        things: &[Thing],
        options: &PlanOptions,
        doom: Option<(usize, usize)>,
        census: &mut Census,
    ) -> Verdict<Option<Seen>> {
        let run = self.start(things, doom);
        let Some((plan, _)) = self.plan(&run, options).await? else { return Ok(None) };
        let (applied, seen) = self.apply(run, things, &plan).await?;
        seen.struck.inspect(|mishap| census.count(format!("{mishap:?}")));
        match applied {
            Some(applied) if seen.struck.is_none() => {
                require(!applied.diagnostics.has_errors(), || applied.diagnostics.to_string())?;
            }
            Some(applied) if applied.unsaved && self.dice.one_in(2) => {
                census.count("pushed errored.tfstate");
                let journal = self.stored.recover().interrupted.into_iter().map(terrane_model::Record::Begin);
                self.stored = Stored { state: applied.state, journal: journal.collect() };
            }
            // Without a journal, nothing tells that the plan has been tried.
            None if matches!(self.kind, Kind::Journal(_))
                && !self.unaccounted().is_empty()
                && self.sabotage.is_none() =>
            {
                let imports = audit::recorded(&plan.prior);
                if self.unaccounted().keys().any(|id| !imports.contains_key(id)) {
                    census.count("tried the same plan again");
                    let run = self.start(things, None);
                    let (_, again) = self.apply(run, things, &plan).await?;
                    require(again.steps == 0, || "a plan was applied again over an interrupted create".into())?;
                }
            }
            _ => {}
        }
        Ok(Some(seen))
    }

    /// One calm apply must leave nothing to do or to tell. False if it is refused as a cycle.
    async fn converge(&mut self, things: &[Thing]) -> Verdict<bool> {
        let (run, options) = (self.start(things, None), PlanOptions::default());
        let Some((plan, _)) = self.plan(&run, &options).await? else { return Ok(false) };
        let applied = self.apply(run, things, &plan).await?.0.unwrap();
        require(!applied.diagnostics.has_errors(), || applied.diagnostics.to_string())?;
        require(self.stored.journal.is_empty(), || "a journal is left".into())?;
        audit::has_converged(things, &self.stored.state, &self.cloud.objects(), &self.strays)?;

        let run = self.start(things, None);
        let settled =
            self.plan(&run, &options).await?.is_some_and(|(plan, said)| !plan.has_changes() && said.is_empty());
        require(settled, || "a second apply has more to do".into()).map(|()| true)
    }
}
