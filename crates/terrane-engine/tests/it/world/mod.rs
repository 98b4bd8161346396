//! A cloud and a store that last from one run to the next.

mod api;
mod cloud;
mod program;
mod store;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use parking_lot::Mutex;
use terrane_engine::{Applied, Durations, Engine, EngineOptions, Interrupt, ReadWindows, Recovery};
use terrane_model::value::Value;
use terrane_model::{Change, Event, Interrupted, Plan, PlanMode, PlanOptions, Reply, State, StoredObject};

pub(crate) use self::api::{Limit, Manner, OnRefusal};
pub(crate) use self::cloud::{Call, Cloud, FakeProviders, Fault, Weather, text};
pub(crate) use self::program::{Sketch, Thing, layers, thing};
pub(crate) use self::store::Memory;

#[derive(Default)]
pub(crate) struct World {
    pub(crate) cloud: Arc<Cloud>,
    pub(crate) store: Memory,
    pub(crate) interrupt: Interrupt,
    pub(crate) recovery: Option<Arc<dyn Recovery>>,
    pub(crate) parallelism: Option<NonZeroUsize>,
    pub(crate) read_windows: ReadWindows,
    pub(crate) durations: Arc<Durations>,
    pub(crate) events: Arc<Mutex<Vec<Event>>>,
}

/// Knows an object by its name, and tells all that the journal has of its create.
struct NameHints;

impl terrane_engine::CreateHints for NameHints {
    fn clues(&self, planned: &Value) -> BTreeMap<String, String> {
        planned.get("name").and_then(Value::as_str).map(|name| ("name".into(), name.into())).into_iter().collect()
    }

    fn explain(&self, begun: &Interrupted, _change: Option<&Change>) -> String {
        format!("{} of {} {:?}", if begun.replaces { "replacement" } else { "create" }, begun.object, begun.clues)
    }
}

impl World {
    /// A world in which `things` have been applied.
    pub(crate) async fn with(things: &[Thing]) -> Self {
        let world = Self::default();
        world.converge(things).await;
        world
    }

    pub(crate) fn engine(&self, sketch: Arc<Sketch>) -> Engine {
        let events = Arc::clone(&self.events);
        let options = EngineOptions {
            providers: Arc::new(FakeProviders(Arc::clone(&self.cloud))),
            shell: self.cloud.clone(),
            observer: Arc::new(move |event| events.lock().push(event)),
            interrupt: self.interrupt.clone(),
            parallelism: self.parallelism,
        };
        let mut engine = Engine::new(sketch, options)
            .unwrap()
            .with_recovery(self.recovery.clone())
            .with_read_windows(self.read_windows.clone())
            .with_create_hints(Arc::new(NameHints));
        engine.use_durations(Arc::clone(&self.durations));
        engine
    }

    pub(crate) async fn plan_with(&self, things: &[Thing], options: &PlanOptions) -> Reply<Plan> {
        self.engine(Sketch::new(things)).plan(&self.store.stored(), options).await
    }

    pub(crate) async fn plan(&self, things: &[Thing]) -> Reply<Plan> {
        self.plan_with(things, &PlanOptions::default()).await
    }

    /// Plans and applies with one engine. The cloud's log then holds only this run's calls.
    pub(crate) async fn apply_with(&self, things: &[Thing], options: &PlanOptions) -> Applied {
        self.cloud.forget_calls();
        let engine = self.engine(Sketch::new(things));
        let planned = engine.plan(&self.store.stored(), options).await;
        assert!(!planned.diagnostics.has_errors(), "{}", planned.diagnostics);
        engine.apply(&planned.value.unwrap(), &mut self.store.clone()).await
    }

    pub(crate) async fn apply(&self, things: &[Thing]) -> Applied {
        self.apply_with(things, &PlanOptions::default()).await
    }

    pub(crate) async fn converge(&self, things: &[Thing]) {
        let applied = self.apply(things).await;
        assert!(!applied.diagnostics.has_errors(), "{}", applied.diagnostics);
    }

    /// What the next run would start from.
    pub(crate) fn state(&self) -> State {
        self.store.stored().recover().state
    }

    pub(crate) fn addresses(&self) -> Vec<String> {
        self.state().objects.keys().map(ToString::to_string).collect()
    }

    pub(crate) fn object(&self, addr: &str) -> Arc<StoredObject> {
        self.state().objects[&addr.parse().unwrap()].clone()
    }
}

pub(crate) fn destroy() -> PlanOptions {
    PlanOptions { mode: PlanMode::Destroy, ..PlanOptions::default() }
}

/// `ADDRESS ACTION` for each change that does something.
pub(crate) fn summary(reply: &Reply<Plan>) -> Vec<String> {
    let changes = reply.value.iter().flat_map(|plan| &plan.changes).filter(|(_, change)| change.is_notable());
    changes.map(|(addr, change)| format!("{addr} {:?}", change.action)).collect()
}

pub(crate) fn titles(diagnostics: &terrane_model::Diagnostics) -> Vec<&str> {
    diagnostics.iter().map(|diagnostic| diagnostic.summary.as_str()).collect()
}
