//! Plays runs against one cloud and one store, as a user would, and audits each.

use std::collections::{BTreeMap, BTreeSet};
use std::num::NonZeroUsize;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use terrane_engine::{Applied, CreateHints, Engine, EngineOptions, Finding, Missing, Recovery};
use terrane_model::value::Value;
use terrane_model::{Action, Change, Diagnostic, Diagnostics, Interrupted, Operation, Plan, PlanOptions, Stored};

use super::Census;
use super::audit::{self, Objects, Verdict, require};
use super::fate::{Fate, MISHAPS, Mishap, Seen};
use super::others::Writer;
use super::rounds::{self, Round};
use super::scenario::{self, Dice};
use super::store::{Disk, Kind};
use crate::world::{Cloud, FakeProviders, Manner, Sketch, Thing, summary, text, titles};

const GIVES_WAY: &str = "An object is deleted before what depends on it";

/// A guarantee that is taken from the engine behind the audit's back, to show that the audit notices.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Sabotage {
    UnsyncedResults,
    UnsyncedBeginnings,
    IgnoredDependsOn,
    ErasedDependencies,
    PushedOver,
    DroppedRescue,
    NoFence,
    GuessedCount,
    ReleasedDeletes,
}

/// All that lasts from one run to the next.
#[derive(Clone)]
pub(super) struct History {
    pub(super) dice: Dice,
    pub(super) cloud: Arc<Cloud>,
    pub(super) stored: Stored,
    pub(super) kind: Kind,
    pub(super) parallelism: Option<NonZeroUsize>,
    /// Whether the engine has a recovery.
    pub(super) looks_up: bool,
    pub(super) sabotage: Option<Sabotage>,
    /// The ids of the objects that a plan has named or imported, and that no create had recorded.
    pub(super) strays: BTreeSet<String>,
    /// The ids of the objects that reached the state without their creates' records, in any run so far.
    pub(super) adopted: BTreeSet<String>,
    pub(super) had_second_writer: bool,
    /// The second writer that came during the last apply has overtaken its journal.
    pub(super) diverged: bool,
    pub(super) trace: Vec<String>,
}

/// One process.
pub(super) struct Run {
    engine: Engine,
    fate: Arc<Fate>,
    /// Those that it has applied.
    rounds: Vec<Round>,
}

/// Says which replacements keep their names.
struct Names;

impl CreateHints for Names {
    fn clues(&self, _planned: &Value) -> BTreeMap<String, String> {
        BTreeMap::new()
    }

    fn explain(&self, begun: &Interrupted, _change: Option<&Change>) -> String {
        format!("It was of {}, which may exist.", begun.object.instance)
    }

    fn keeps_name(&self, replacement: &Change) -> bool {
        rounds::keeps_name(&replacement.after)
    }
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

fn address(object: &Value) -> String {
    format!("thing.{}", text(object, "name"))
}

/// Goes through all the histories of one scenario.
pub(super) async fn explore(seed: u64, sabotage: Option<Sabotage>, census: &mut Census) -> Verdict {
    let mut dice = Dice(seed);
    let kind =
        *dice.pick(&[Kind::Journal(1000), Kind::Journal(1000), Kind::Journal(4), Kind::Local, Kind::Plain]).unwrap();
    let parallelism = NonZeroUsize::new(*dice.pick(&[1, 2, 10, 0]).unwrap());
    let (looks_up, (cloud, stored, strays, adopted, had_second_writer, diverged, trace)) =
        (dice.one_in(3), Default::default());
    let mut start = History {
        dice,
        cloud,
        stored,
        kind,
        parallelism,
        looks_up,
        sabotage,
        strays,
        adopted,
        had_second_writer,
        diverged,
        trace,
    };
    let old = if start.dice.one_in(8) { Vec::new() } else { scenario::edit(&mut start.dice, &[]) };
    let set_up = start.converge(&old, census).await;
    start.explain(set_up)?;
    if let Some(name) = start.dice.pick(&start.cloud.names())
        && start.dice.one_in(6)
    {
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
        let mut things = new.to_vec();
        while self.dice.one_in(4) {
            if self.dice.one_in(2) {
                things = scenario::edit(&mut self.dice, &things);
            }
            let doom = (self.dice.below(16), self.dice.below(MISHAPS));
            self.attempt(&things, &PlanOptions::default(), Some(doom), census).await?;
            census.count("a further troubled run");
        }
        let was_planned = !self.had_second_writer && format!("{things:?}") == format!("{new:?}");
        if !self.converge(&things, census).await? {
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

    pub(super) fn start(&mut self, things: &[Thing], doom: Option<(usize, usize)>) -> Run {
        let fate = Arc::new(Fate::new(Dice(self.dice.below(usize::MAX) as u64), doom));
        // Until here the histories of a scenario throw the same dice, so that a step's number means the same.
        if let Some((step, mishap)) = doom {
            self.dice.0 ^= (step as u64) << 32 | (mishap as u64) << 48;
        }
        self.cloud = Arc::new(self.cloud.fork(fate.clone()));
        // Reads take time, so that those ahead of the graph overtake the others.
        let stretch: fn(&str, f64) -> f64 = |_, chance| 1.0 + 5.0 * chance;
        self.cloud.api.behave(Manner { delay: Duration::from_millis(1), stretch: Some(stretch), ..Manner::default() });
        let mut things = things.to_vec();
        match self.sabotage {
            Some(Sabotage::IgnoredDependsOn) => {
                for thing in things.iter_mut() {
                    thing.depends_on.clear();
                }
            }
            Some(Sabotage::GuessedCount) => {
                for thing in things.iter_mut() {
                    thing.guesses_count = self.cloud.names().iter().any(|name| name.starts_with(&thing.name));
                }
            }
            Some(Sabotage::ErasedDependencies) => {
                let objects = self.stored.state.objects.values_mut();
                for object in objects {
                    Arc::make_mut(object).dependencies = Arc::default();
                }
            }
            _ => {}
        }
        let options = EngineOptions {
            providers: Arc::new(FakeProviders(Arc::clone(&self.cloud))),
            shell: self.cloud.clone(),
            observer: fate.clone(),
            interrupt: fate.interrupt.clone(),
            parallelism: self.parallelism,
        };
        let recovery = self.looks_up.then(|| Arc::new(ByName(self.unaccounted())) as _);
        let engine = Engine::new(Sketch::new(&things), options).unwrap().with_create_hints(Arc::new(Names));
        Run { engine: engine.with_recovery(recovery), fate, rounds: Vec::new() }
    }

    /// Every object that the state lacks must be named or imported. Absent if the steps would form a cycle.
    pub(super) async fn plan(&mut self, run: &Run, options: &PlanOptions) -> Verdict<Option<(Plan, Diagnostics)>> {
        let options = &PlanOptions { allow_deferral: true, ..options.clone() };
        let plan = if run.rounds.is_empty() { Engine::plan } else { Engine::plan_next_round };
        let reply = plan(&run.engine, &self.stored, options).await;
        let held: Vec<_> =
            reply.value.iter().flat_map(|plan| plan.deferred.changes.keys()).map(ToString::to_string).collect();
        self.trace.push(format!("== {:?} {:?}, held: {held:?}", summary(&reply), titles(&reply.diagnostics)));
        let mut errors = reply.diagnostics.iter().filter(|it| it.is_error());
        let is_stopped = run.fate.interrupt.is_requested();
        require(is_stopped || errors.all(|it| it.summary.starts_with("Cycle")), || reply.diagnostics.to_string())?;
        let Some(mut plan) = reply.value.filter(|_| !is_stopped) else { return Ok(None) };
        if self.sabotage == Some(Sabotage::ReleasedDeletes) {
            let is_orphan =
                |addr: &_, change: &mut Change| change.action == Action::Delete && !plan.changes.contains_key(addr);
            let released: Vec<_> = plan.deferred.changes.extract_if(.., is_orphan).collect();
            plan.changes.extend(released);
        }
        let imported = audit::recorded(&plan.prior);
        for (id, object) in self.unaccounted().into_iter().filter(|(id, _)| !imported.contains_key(id)) {
            let words = format!(" {},", address(&object));
            let mut warnings = reply.diagnostics.iter().filter(|it| it.summary == "A create was interrupted");
            let named = matches!(self.kind, Kind::Plain) || warnings.any(|it| it.detail.contains(&words));
            // What the recovery has found for a waiting block is imported by a later round.
            let waits = !plan.deferred.is_empty() && !plan.changes.contains_key(&address(&object).parse().unwrap());
            if self.looks_up && waits && !named {
                continue;
            }
            require(named, || format!("{id} is neither in the state nor named"))?;
            self.strays.insert(id);
        }
        Ok((!plan.errored).then_some((plan, reply.diagnostics)))
    }

    /// The result is absent after a crash.
    pub(super) async fn apply(
        &mut self,
        run: &Run,
        things: &[Thing],
        plan: &Plan,
        census: &mut Census,
    ) -> Verdict<(Option<Applied>, Seen)> {
        let (Run { engine, fate, .. }, adopted) = (run, self.unaccounted().into_keys());
        let durable = Arc::new(Mutex::new(self.stored.clone()));
        let mut disk = Disk::new(Arc::clone(&durable), self.kind, Arc::clone(fate), self.sabotage);
        let mut applying = pin!(fate.dead.run_until_cancelled(engine.apply(plan, &mut disk)));
        let ended = fate.suspended.run_until_cancelled(&mut applying).await;
        self.stored = durable.lock().clone();
        self.trace.append(&mut fate.seen.lock().trace.clone());
        // What was reported must not depend on a journal that only this directory has.
        let shared =
            if matches!(self.kind, Kind::Journal(_)) { self.stored.recover().state } else { self.stored.state.clone() };
        audit::nothing_is_forgotten(&fate.seen.lock(), &shared, &self.cloud.objects())?;
        self.diverged = false;
        let applied = match ended {
            Some(applied) => applied,
            None => {
                let cloud = Arc::clone(&self.cloud);
                self.diverged = self.second_writer(Writer::Terrane, things, census).await?;
                cloud.become_like(&self.cloud);
                self.cloud = cloud;
                *durable.lock() = self.stored.clone();
                let told = fate.seen.lock().trace.len();
                fate.resumed.cancel();
                let applied = applying.await;
                self.trace.extend(fate.seen.lock().trace.drain(told..));
                let is_untouched =
                    durable.lock().state == self.stored.state && durable.lock().journal == self.stored.journal;
                require(is_untouched, || "the run wrote after it had lost its lock".into())?;
                applied
            }
        };

        let (seen, state) = (fate.end_round(), self.stored.recover().state);
        rounds::waiting_changes_nothing(things, plan, &seen.calls)?;
        audit::rules_are_obeyed(things, plan, &seen.calls)?;
        let imported = plan.changes.values().filter_map(|change| change.import.as_ref().map(ToString::to_string));
        self.adopted.extend(adopted.chain(imported));
        audit::users_go_first(&seen.calls, &self.adopted)?;
        if let Some(applied) = &applied {
            let kept = applied.unsaved.is_some() || seen.calls.is_empty() || applied.state.objects == state.objects;
            require(kept, || "the run ended with results that it neither saved nor handed over".into())?;
            let results = audit::recorded(&applied.state);
            for call in seen.calls.iter().filter(|it| it.operation == Operation::Create && it.succeeded.is_some()) {
                let has = |object| address(object) == address(&call.object);
                require(results.values().any(has), || format!("the answer for {} is lost", address(&call.object)))?;
            }
        }
        Ok((applied, seen))
    }

    /// Plans and applies until nothing waits or something goes wrong. Gives the last round, unless a plan was refused.
    async fn go_through_rounds(
        &mut self,
        run: &mut Run,
        things: &[Thing],
        options: &PlanOptions,
        census: &mut Census,
    ) -> Verdict<Option<(Plan, Option<Applied>, Seen)>> {
        loop {
            let Some((plan, said)) = self.plan(run, options).await? else { return Ok(None) };
            let had_mishap = run.fate.seen.lock().struck.is_some();
            let (applied, mut seen) = self.apply(run, things, &plan, census).await?;
            let events = [
                ("a later round", !run.rounds.is_empty()),
                ("a mishap in a later round", !run.rounds.is_empty() && !had_mishap && seen.struck.is_some()),
                ("a change waited to keep the order", !plan.deferred.changes.is_empty()),
                (
                    "a replacement left its old object",
                    plan.deferred.changes.keys().any(|it| plan.changes.contains_key(it)),
                ),
                ("the order gave way", titles(&said).contains(&GIVES_WAY)),
            ];
            events.into_iter().filter(|(_, has)| *has).for_each(|(event, _)| census.count(event));
            let (calls, gives_way) = (std::mem::take(&mut seen.calls), titles(&said).contains(&GIVES_WAY));
            run.rounds.push(Round { plan: plan.clone(), calls, gives_way });
            rounds::order_holds_across(things, &run.rounds)?;
            if applied.as_ref().is_none_or(|it| it.deferred.is_empty() || it.diagnostics.has_errors()) {
                return Ok(Some((plan, applied, seen)));
            }
        }
    }

    /// A run that may meet a mishap, and what a user might do straight after it.
    async fn attempt(
        &mut self,
        things: &[Thing],
        options: &PlanOptions,
        doom: Option<(usize, usize)>,
        census: &mut Census,
    ) -> Verdict<Option<Seen>> {
        let (mut run, found) = (self.start(things, doom), self.stored.recover().state);
        let Some((plan, applied, seen)) = self.go_through_rounds(&mut run, things, options, census).await? else {
            return Ok(None);
        };
        seen.struck.inspect(|mishap| census.count(format!("{mishap:?}")));
        match applied {
            Some(applied) if seen.struck.is_none() => {
                require(!applied.diagnostics.has_errors(), || applied.diagnostics.to_string())?;
            }
            Some(Applied { unsaved: Some(unsaved), .. }) if seen.struck == Some(Mishap::Suspend) => {
                self.rescue(&unsaved, &plan.prior, self.diverged, false, census)?;
            }
            // It has lost its lock before its first write, so the journal that is overtaken is an earlier run's.
            Some(_) if self.diverged => self.recover(&found, &plan.prior, census)?,
            // Otherwise the file is lost with its directory.
            Some(Applied { unsaved: Some(unsaved), .. }) if !self.dice.one_in(4) => {
                let writer = *self.dice.pick(&[None, Some(Writer::Terrane), Some(Writer::OpenTofu)]).unwrap();
                let diverged = match writer {
                    Some(writer) => self.second_writer(writer, things, census).await?,
                    None => false,
                };
                self.rescue(&unsaved, &plan.prior, diverged, writer.is_none(), census)?;
            }
            None if self.dice.one_in(4) => {
                let ours = self.stored.recover().state;
                if self.second_writer(Writer::OpenTofu, things, census).await? {
                    self.recover(&ours, &plan.prior, census)?;
                }
            }
            // Without a journal, nothing tells that the plan has been tried.
            None if !matches!(self.kind, Kind::Plain) && !self.unaccounted().is_empty() && self.sabotage.is_none() => {
                let imports = audit::recorded(&plan.prior);
                if self.unaccounted().keys().any(|id| !imports.contains_key(id)) {
                    census.count("tried the same plan again");
                    let run = self.start(things, None);
                    let (_, again) = self.apply(&run, things, &plan, census).await?;
                    require(again.steps == 0, || "a plan was applied again over an interrupted create".into())?;
                }
            }
            _ => {}
        }
        Ok(Some(seen))
    }

    /// One calm apply must leave nothing to do or to tell. False if it is refused as a cycle.
    async fn converge(&mut self, things: &[Thing], census: &mut Census) -> Verdict<bool> {
        let options = PlanOptions::default();
        // A pipeline applies each round in a run of its own.
        while self.dice.one_in(4) {
            let run = self.start(things, None);
            let Some((plan, _)) = self.plan(&run, &options).await?.filter(|(it, _)| !it.deferred.is_empty()) else {
                break;
            };
            census.count("a round in a run of its own");
            self.apply(&run, things, &plan, census).await?;
        }
        let mut run = self.start(things, None);
        let Some((_, applied, _)) = self.go_through_rounds(&mut run, things, &options, census).await? else {
            return Ok(false);
        };
        let applied = applied.unwrap();
        require(!applied.diagnostics.has_errors(), || applied.diagnostics.to_string())?;
        require(self.stored.journal.is_empty(), || "a journal is left".into())?;
        audit::has_converged(things, &self.stored.state, &self.cloud.objects(), &self.strays)?;

        let run = self.start(things, None);
        let settled =
            self.plan(&run, &options).await?.is_some_and(|(plan, said)| !plan.has_changes() && said.is_empty());
        require(settled, || "a second apply has more to do".into()).map(|()| true)
    }
}
