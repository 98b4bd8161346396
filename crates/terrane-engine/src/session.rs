//! One phase of an engine: its evaluator, its limit on concurrency, and where its diagnostics go.

use std::collections::{BTreeSet, HashMap};
use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use terrane_model::value::Value;
use terrane_model::{
    Diagnostic, Diagnostics, Evaluator, Event, Expansion, Host, Instance, InstanceAddr, Mode, NodeId, NodeKind,
    Outline, PlanMode, ProviderAddr, Reply, ResourceNode, Schema, Severity,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tracing::Instrument;

use crate::Engine;
use crate::batches::Batches;
use crate::ephemeral::Leases;
use crate::providers::Connections;
use crate::redaction::Redaction;
use crate::scope::{Purpose, Scope};

/// How many evaluations run at once, each on one of the runtime's blocking threads. The runtime must have more than
/// these: an evaluation may wait for a provider's schema, whose loading needs a blocking thread too.
pub const MAX_EVALUATIONS: usize = 8;

/// Work that did not succeed. The reason has been reported already, or the run is ending.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failed;

pub(crate) type Outcome<T> = Result<T, Failed>;

/// What a diagnostic is about.
#[derive(Clone, Copy, Default)]
pub(crate) struct Site<'a> {
    pub(crate) node: Option<NodeId>,
    pub(crate) instance: Option<&'a InstanceAddr>,
    /// Errors are reported as warnings.
    pub(crate) advisory: bool,
}

impl From<NodeId> for Site<'_> {
    fn from(node: NodeId) -> Self {
        Self { node: Some(node), ..Self::default() }
    }
}

pub(crate) struct Session<'e> {
    pub(crate) engine: &'e Engine,
    pub(crate) scope: Arc<Scope>,
    pub(crate) evaluator: Arc<dyn Evaluator>,
    pub(crate) batches: Batches,
    pub(crate) connections: Connections,
    pub(crate) leases: Leases,
    pub(crate) redaction: Redaction,
    metas: HashMap<NodeId, Value>,
    slots: Semaphore,
    evaluations: Semaphore,
    halted: AtomicBool,
}

impl<'e> Session<'e> {
    /// Loads the schemas of the program's resources and of more `providers`, and starts an evaluator.
    pub(crate) async fn start(
        engine: &'e Engine,
        purpose: Purpose,
        mut providers: BTreeSet<ProviderAddr>,
    ) -> Result<Self, Diagnostics> {
        let outline = engine.program.outline();
        let runtimes = &engine.surroundings.providers;
        providers.extend(outline.resources().filter_map(|(_, resource)| provider_of(outline, resource)).cloned());
        let provider_schemas = engine.providers.load_schemas(runtimes.as_ref(), providers).await?;

        let (mut schemas, mut metas, mut problems) = (HashMap::new(), HashMap::new(), Diagnostics::new());
        for (id, resource) in outline.resources() {
            let Some(catalog) = provider_of(outline, resource).and_then(|addr| provider_schemas.0.get(addr)) else {
                continue;
            };
            let addr = &resource.addr.resource;
            schemas.extend(catalog.resource(addr.mode, &addr.kind).map(|schema| (id, schema)));
            let meta = engine.program.provider_meta(id, catalog.provider_meta().as_ref().map(|schema| &schema.block));
            metas.extend(problems.absorb(meta).flatten().map(|meta| (id, meta)));
        }
        let scope = Arc::new(Scope::new(purpose, schemas, Arc::clone(runtimes)));
        scope.record(problems);
        Ok(Self {
            engine,
            evaluator: Arc::clone(&engine.program).evaluator(scope.clone()),
            scope,
            batches: Batches::default(),
            connections: Connections::default(),
            leases: Leases::default(),
            redaction: Redaction::default(),
            metas,
            slots: Semaphore::new(engine.surroundings.parallelism.get().min(Semaphore::MAX_PERMITS)),
            evaluations: Semaphore::new(MAX_EVALUATIONS),
            halted: AtomicBool::new(false),
        })
    }

    pub(crate) fn outline(&self) -> &'e Outline {
        self.engine.program.outline()
    }

    pub(crate) fn meta(&self, node: NodeId) -> Option<&Value> {
        self.metas.get(&node)
    }

    pub(crate) fn emit(&self, event: Event) {
        if let Event::Started { object, operation, .. } | Event::Finished { object, operation, .. } = &event {
            tracing::info!(%object, ?operation, finished = matches!(event, Event::Finished { .. }));
        }
        self.engine.surroundings.observer.event(event);
    }

    /// Runs the phase's `work`, passing on a request to stop, then closes what it opened.
    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let interrupt = &self.engine.surroundings.interrupt;
        let mut work = pin!(work);
        let result = tokio::select! {
            biased;
            result = &mut work => result,
            () = interrupt.stopped() => tokio::join!(work, self.engine.providers.stop()).0,
        };
        self.leases.close_all(self).await;
        result
    }

    /// Visits the outline's nodes in the order of their needs. Returns which visits succeeded.
    pub(crate) async fn walk_outline<F: Future<Output = bool>>(&self, visit: impl Fn(usize) -> F) -> Vec<bool> {
        self.engine.structure.graph.walk(|index| self.outline()[NodeId(index)].name.clone(), visit).await
    }

    /// Starts nothing new, as after an interrupt.
    pub(crate) fn halt(&self) {
        self.halted.store(true, Ordering::Relaxed);
    }

    /// Fails once the run is ending. Whatever is left out for that reason fails the run.
    pub(crate) fn go_on(&self) -> Outcome<()> {
        if self.halted.load(Ordering::Relaxed) {
            return Err(Failed);
        }
        if self.engine.surroundings.interrupt.is_requested() {
            self.halt();
            let detail = "The run was asked to end before all of its work had started. Run it again to go on.";
            return Err(self.fail(Site::default(), Diagnostic::error("Operation cancelled", detail)));
        }
        Ok(())
    }

    /// Waits for one of the places that `-parallelism` allows.
    pub(crate) async fn slot(&self) -> Outcome<SemaphorePermit<'_>> {
        let slot = self.slots.acquire().await.map_err(|_| Failed)?;
        self.go_on().map(|()| slot)
    }

    /// Records diagnostics, and fails if any was an error.
    pub(crate) fn report(&self, site: Site<'_>, diagnostics: Diagnostics) -> Outcome<()> {
        let failed = diagnostics.has_errors();
        self.scope.record(diagnostics.map(|mut diagnostic| {
            if let Some(node) = site.node {
                let exact = diagnostic.path.as_ref().and_then(|path| self.engine.program.locate(node, path));
                diagnostic = diagnostic.or_at(exact.as_ref()).or_at(self.outline()[node].span.as_ref());
            }
            if site.advisory {
                diagnostic.severity = Severity::Warning;
            }
            site.instance.into_iter().fold(diagnostic, Diagnostic::about)
        }));
        if failed { Err(Failed) } else { Ok(()) }
    }

    /// Like [`report`](Self::report), for what a runtime said.
    pub(crate) fn relay(&self, site: Site<'_>, diagnostics: Diagnostics) -> Outcome<()> {
        self.report(site, self.redaction.apply(diagnostics))
    }

    pub(crate) fn fail(&self, site: Site<'_>, errors: impl Into<Diagnostics>) -> Failed {
        self.report(site, errors.into()).err().unwrap_or(Failed)
    }

    /// Records a reply's diagnostics, and gives its value unless there was an error.
    pub(crate) fn accept<T>(&self, site: Site<'_>, reply: Reply<T>) -> Outcome<T> {
        self.relay(site, reply.diagnostics)?;
        reply.value.ok_or_else(|| self.fail(site, Diagnostic::error("No answer", "The provider gave no result.")))
    }

    /// Asks the evaluator, on a thread where it may block.
    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        site: Site<'_>,
        question: impl FnOnce(&dyn Evaluator) -> Result<T, Diagnostics> + Send + 'static,
    ) -> Outcome<T> {
        let _turn = self.evaluations.acquire().await;
        let evaluator = Arc::clone(&self.evaluator);
        let span = tracing::trace_span!(target: "profile", "work", what = "Evaluate");
        match tokio::task::spawn_blocking(move || span.in_scope(|| question(evaluator.as_ref()))).await {
            Ok(answer) => answer.map_err(|errors| self.fail(site, errors)),
            // Unwinding here would drop running calls, and so lose their results.
            Err(panic) => Err(self.fail(site, Diagnostic::from_error("Evaluation failed unexpectedly", &panic))),
        }
    }

    pub(crate) async fn settle(&self, node: NodeId) -> Outcome<()> {
        self.go_on()?;
        self.ask(node.into(), move |evaluator| evaluator.settle(node)).await
    }

    /// A destroy gets by without instances that are not known: it deletes what is stored.
    pub(crate) async fn expand(&self, node: NodeId) -> Outcome<Vec<Instance>> {
        self.go_on()?;
        match self.ask(node.into(), move |evaluator| evaluator.expand(node)).await? {
            Expansion::Known(instances) => Ok(instances),
            Expansion::Unknown(_) if self.scope.mode() == PlanMode::Destroy => Ok(Vec::new()),
            Expansion::Unknown(why) => Err(self.fail(node.into(), why)),
        }
    }

    /// The schema of a resource block, or an error that says what the provider does have.
    pub(crate) fn schema(&self, node: NodeId, resource: &ResourceNode) -> Outcome<Arc<Schema>> {
        self.scope.schema(node).ok_or_else(|| {
            let addr = &resource.addr.resource;
            let provider = provider_of(self.outline(), resource);
            let catalog = provider.and_then(|provider| self.engine.providers.provider_schema(provider));
            let exists = |mode| catalog.as_ref().is_some_and(|catalog| catalog.resource(mode, &addr.kind).is_some());
            let (summary, noun) = match addr.mode {
                Mode::Managed => ("Invalid resource type", "resource type"),
                Mode::Data => ("Invalid data source", "data source"),
                Mode::Ephemeral => ("Invalid ephemeral resource", "ephemeral resource"),
            };
            let advice = match () {
                () if exists(Mode::Managed) => "It has a managed resource of that name: use a \"resource\" block.",
                () if exists(Mode::Data) => "It has a data source of that name: use a \"data\" block.",
                () => "Check the spelling, and that this version of the provider has it.",
            };
            let provider = provider.map(|provider| provider.source.short()).unwrap_or_default();
            let detail = format!("The provider {provider} does not support the {noun} {:?}. {advice}", addr.kind);
            self.fail(node.into(), Diagnostic::error(summary, detail))
        })
    }

    /// Awaits `work`, and reports every ten seconds that it is still going on.
    pub(crate) async fn with_progress<T>(&self, work: impl Future<Output = T>, event: impl Fn(Duration) -> Event) -> T {
        const PERIOD: Duration = Duration::from_secs(10);
        let began = Instant::now();
        let mut work = pin!(work);
        loop {
            match tokio::time::timeout(PERIOD, &mut work).await {
                Ok(result) => return result,
                Err(_) => self.emit(event(began.elapsed())),
            }
        }
    }
}

/// The work on an object whose turn has come. It is made only now, and boxed, so that thousands that wait stay small.
pub(crate) fn work_on<F: Future>(object: &impl Display, work: impl FnOnce() -> F) -> impl Future<Output = F::Output> {
    Box::pin(work().instrument(tracing::trace_span!(target: "profile", "object", what = %object)))
}

/// The provider configuration that a resource block uses.
pub(crate) fn provider_of<'a>(outline: &'a Outline, resource: &ResourceNode) -> Option<&'a ProviderAddr> {
    match &outline[resource.provider].kind {
        NodeKind::Provider(addr) => Some(addr),
        _ => None,
    }
}
