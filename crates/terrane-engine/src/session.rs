//! One phase of an engine: its evaluator, its limit on concurrency, and where its diagnostics go.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use terrane_model::value::Value;
use terrane_model::{
    BlockAddr, CheckResult, Code, Diagnostic, Diagnostics, EvalContext, Evaluator, Event, Instance, InstanceAddr, Mode,
    NodeId, NodeKind, Outline, Output, PlanMode, ProviderAddr, Reply, ResourceNode, Schema, Severity, Span,
};
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::Instant;
use tracing::Instrument;

use crate::batches::Batches;
use crate::deferrals::Deferrals;
use crate::ephemeral::Leases;
use crate::memo::Memo;
use crate::providers::PhaseProviders;
use crate::redaction::Redaction;
use crate::scope::{Scope, WalkOptions};
use crate::{Engine, reads};

/// How many evaluations run at once, each on one of Tokio's blocking threads. Tokio must have more than these: an
/// evaluation may wait for a provider's schema, whose loading needs a blocking thread too.
pub const MAX_EVALUATIONS: usize = 8;

/// Work that did not succeed. The reason has been reported already, or the run is ending.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Failed;

/// A result whose error is already among the phase's diagnostics.
pub(crate) type Outcome<T> = Result<T, Failed>;

/// The node and the instance that a diagnostic is about, which give it a span and an address.
#[derive(Clone, Copy, Default)]
pub(crate) struct Site<'a> {
    pub(crate) node: Option<NodeId>,
    pub(crate) instance: Option<&'a InstanceAddr>,
    /// Errors are reported as warnings.
    pub(crate) advisory: bool,
    /// Nothing is reported but a provider's crash. This is set instead, so that the work is done again in its turn.
    pub(crate) withheld: Option<&'a AtomicBool>,
}

impl From<NodeId> for Site<'_> {
    fn from(node: NodeId) -> Self {
        Self { node: Some(node), ..Self::default() }
    }
}

/// What the evaluator has to tell at the end of a walk.
#[derive(Default)]
pub(crate) struct Evaluated {
    /// An entry for each root output that has been evaluated.
    pub(crate) outputs: HashMap<NodeId, Option<Output>>,
    pub(crate) checks: Vec<CheckResult>,
}

/// One phase: a validation, a plan or an apply.
pub(crate) struct Session<'e> {
    pub(crate) engine: &'e Engine,
    pub(crate) scope: Arc<Scope>,
    /// Private, so that every call goes through [`Self::with_evaluator`], and so to a blocking thread.
    evaluator: Arc<dyn Evaluator>,
    pub(crate) batches: Batches,
    pub(crate) phase_providers: PhaseProviders,
    pub(crate) leases: Leases,
    pub(crate) redaction: Redaction,
    /// The secrets of the objects that are read ahead. Until their turn they are hidden only in the report of a crash,
    /// which may quote any call. Other errors so read the same however far the reads have come.
    pub(crate) redaction_ahead: Redaction,
    /// Present in a plan that may walk more than once.
    pub(crate) memo: Option<Memo>,
    /// Present in a plan that may leave work to a later round.
    pub(crate) deferrals: Option<Deferrals>,
    /// The `provider_meta` of each resource block whose module has one.
    provider_metas: HashMap<NodeId, Value>,
    /// The objects that are only observed, as they were read. An apply starts with those of its plan.
    pub(crate) observed: Mutex<BTreeMap<InstanceAddr, Value>>,
    /// One permit for each object that `-parallelism` allows at once. An apply gives out its own.
    slots: Semaphore,
    /// [`MAX_EVALUATIONS`] permits.
    evaluations: Semaphore,
    /// No new work may start, because of an interrupt or a failed store.
    halted: AtomicBool,
}

impl<'e> Session<'e> {
    /// Loads the schemas of the program's resources and of the other `wanted` providers, and starts an evaluator.
    pub(crate) async fn start(
        engine: &'e Engine,
        walk_options: WalkOptions,
        mut wanted: BTreeSet<ProviderAddr>,
    ) -> Result<Self, Diagnostics> {
        let outline = engine.program.outline();
        let providers = &engine.options.providers;
        wanted.extend(outline.resources().filter_map(|(_, resource)| outline.provider(resource.provider)).cloned());
        wanted.extend(outline.actions().filter_map(|(_, action)| outline.provider(action.provider)).cloned());
        wanted.extend(outline.nodes.iter().filter_map(|node| match node.kind {
            NodeKind::Functions(provider) => outline.provider(provider).cloned(),
            _ => None,
        }));
        let provider_schemas = engine.providers.load_schemas(providers.as_ref(), wanted).await?;

        let mut schemas = HashMap::new();
        let mut provider_metas = HashMap::new();
        let mut problems = Diagnostics::new();
        for (id, resource) in outline.resources() {
            let Some(provider_schema) =
                outline.provider(resource.provider).and_then(|addr| provider_schemas.0.get(addr))
            else {
                continue;
            };
            let addr = &resource.addr.resource;
            schemas.extend(provider_schema.resource(addr.mode, &addr.type_name).map(|schema| (id, schema)));
            let meta =
                engine.program.provider_meta(id, provider_schema.provider_meta().as_ref().map(|schema| &schema.block));
            provider_metas.extend(problems.absorb(meta).flatten().map(|meta| (id, meta)));
        }
        schemas.extend(outline.actions().filter_map(|(id, action)| {
            Some((id, provider_schemas.schema(outline.provider(action.provider)?, &action.addr.resource)?))
        }));
        let scope = Arc::new(Scope::new(walk_options, schemas, Arc::clone(providers)));
        scope.record(problems);
        Ok(Self {
            engine,
            evaluator: Arc::clone(&engine.program).evaluator(scope.clone()),
            scope,
            batches: Batches::default(),
            phase_providers: PhaseProviders::default(),
            leases: Leases::default(),
            redaction: Redaction::default(),
            redaction_ahead: Redaction::default(),
            memo: None,
            deferrals: None,
            provider_metas,
            observed: Mutex::default(),
            slots: Semaphore::new(engine.options.slots().min(Semaphore::MAX_PERMITS)),
            evaluations: Semaphore::new(MAX_EVALUATIONS),
            halted: AtomicBool::new(false),
        })
    }

    pub(crate) fn outline(&self) -> &'e Outline {
        self.engine.program.outline()
    }

    pub(crate) fn provider_meta(&self, node: NodeId) -> Option<&Value> {
        self.provider_metas.get(&node)
    }

    pub(crate) fn emit(&self, event: Event) {
        self.engine.options.observer.event(event);
    }

    /// Runs the phase's `work` to its end, and then closes the ephemeral resources.
    pub(crate) async fn run<T>(&self, work: impl Future<Output = T>) -> T {
        let result = self.stoppable(work).await;
        self.leases.close(self, |_| true).await;
        result
    }

    /// Runs `work` to its end. If the run is stopped meanwhile, providers are asked to cancel their calls.
    pub(crate) async fn stoppable<T>(&self, work: impl Future<Output = T>) -> T {
        let interrupt = &self.engine.options.interrupt;
        let mut work = pin!(work);
        tokio::select! {
            biased;
            result = &mut work => result,
            () = interrupt.stopped() => tokio::join!(work, self.engine.providers.stop()).0,
        }
    }

    /// Takes over what an `earlier` walk of the same plan has learned, and the ephemeral resources that it has opened.
    pub(crate) fn follow(&mut self, earlier: &mut Self) {
        self.memo = earlier.memo.take();
        self.leases = std::mem::take(&mut earlier.leases);
        self.redaction = std::mem::take(&mut earlier.redaction);
    }

    /// Visits the outline's nodes in the order of their needs. Returns which visits succeeded.
    pub(crate) async fn walk_outline<F: Future<Output = bool>>(&self, visit: impl Fn(usize) -> F) -> Vec<bool> {
        self.engine.structure.graph.walk(|index| self.outline()[NodeId(index)].name.clone(), visit).await
    }

    /// Lets no new work start, as after an interrupt.
    pub(crate) fn halt(&self) {
        self.halted.store(true, Ordering::Relaxed);
    }

    /// Fails if no new work may start. The first failure after an interrupt reports an error, so that a run which has
    /// left work out never counts as a success.
    pub(crate) fn check_not_halted(&self) -> Outcome<()> {
        if self.halted.load(Ordering::Relaxed) {
            return Err(Failed);
        }
        if self.engine.options.interrupt.is_requested() {
            self.halt();
            let detail = "The run was asked to end before all of its work had started. Run it again to go on.";
            return Err(self.fail(Site::default(), Diagnostic::error("Operation cancelled", detail)));
        }
        Ok(())
    }

    /// Waits until `-parallelism` allows work on one more object.
    pub(crate) async fn slot(&self) -> Outcome<SemaphorePermit<'_>> {
        let slot = self.slots.acquire().await.map_err(|_| Failed)?;
        self.check_not_halted().map(|()| slot)
    }

    /// How many slots are taken.
    pub(crate) fn busy_slots(&self) -> usize {
        self.engine.options.slots().saturating_sub(self.slots.available_permits())
    }

    /// Where the program declares a resource block, if it does.
    pub(crate) fn span_of(&self, block: &BlockAddr) -> Option<&Span> {
        self.outline()[self.engine.structure.block(block)?].span.as_ref()
    }

    /// Records diagnostics, and fails if any was an error. Errors that a later round may not have are [put
    /// aside](Deferrals) instead.
    pub(crate) fn report(&self, site: Site<'_>, diagnostics: Diagnostics) -> Outcome<()> {
        let failed = diagnostics.has_errors();
        if let Some(withheld) = site.withheld.filter(|_| !reads::has_crashed(&diagnostics)) {
            withheld.fetch_or(!diagnostics.is_empty(), Ordering::Relaxed);
            return if failed { Err(Failed) } else { Ok(()) };
        }
        let located = diagnostics.map(|mut diagnostic| {
            if let Some(node) = site.node {
                let exact = diagnostic.path.as_ref().and_then(|path| self.engine.program.locate(node, path));
                diagnostic = diagnostic.or_at(exact.as_ref()).or_at(self.outline()[node].span.as_ref());
            }
            if site.advisory {
                diagnostic.severity = Severity::Warning;
            }
            match site.instance {
                Some(instance) => diagnostic.about(instance),
                None => diagnostic,
            }
        });
        self.scope.record(match &self.deferrals {
            Some(deferrals) if failed => deferrals.take_from(site, located),
            _ => located,
        });
        if failed { Err(Failed) } else { Ok(()) }
    }

    /// Like [`report`](Self::report), for a provider's diagnostics, which may quote secrets and are redacted.
    pub(crate) fn report_redacted(&self, site: Site<'_>, diagnostics: Diagnostics) -> Outcome<()> {
        let has_crashed = reads::has_crashed(&diagnostics);
        let diagnostics = if has_crashed { self.redaction_ahead.apply(diagnostics) } else { diagnostics };
        self.report(site, self.redaction.apply(diagnostics))
    }

    /// Records `errors`, for a caller that then returns the result.
    pub(crate) fn fail(&self, site: Site<'_>, errors: impl Into<Diagnostics>) -> Failed {
        self.report(site, errors.into()).err().unwrap_or(Failed)
    }

    /// Records a reply's diagnostics, and gives its value unless there was an error.
    pub(crate) fn accept<T>(&self, site: Site<'_>, reply: Reply<T>) -> Outcome<T> {
        self.report_redacted(site, reply.diagnostics)?;
        reply.value.ok_or_else(|| self.fail(site, Diagnostic::error("No answer", "The provider gave no result.")))
    }

    /// Calls the evaluator on a blocking thread, and records its errors. Handing work over costs more than most
    /// evaluations do, so make many small calls in one `call`.
    pub(crate) async fn with_evaluator<T: Send + 'static>(
        &self,
        site: Site<'_>,
        call: impl FnOnce(&dyn Evaluator) -> Result<T, Diagnostics> + Send + 'static,
    ) -> Outcome<T> {
        let _turn = self.evaluations.acquire().await;
        let evaluator = Arc::clone(&self.evaluator);
        let span = tracing::trace_span!(target: "profile", "work", what = "Evaluate");
        match tokio::task::spawn_blocking(move || span.in_scope(|| call(evaluator.as_ref()))).await {
            Ok(answer) => answer.map_err(|errors| self.fail(site, errors)),
            // Resuming the panic would drop the provider calls that are running, and so lose their results.
            Err(panic) => Err(self.fail(site, Diagnostic::from_error("Evaluation failed unexpectedly", &panic))),
        }
    }

    /// Evaluates a variable, a local, an output, a check or a module's expansion.
    pub(crate) async fn evaluate(&self, node: NodeId) -> Outcome<()> {
        self.check_not_halted()?;
        self.with_evaluator(node.into(), move |evaluator| evaluator.evaluate(node)).await
    }

    /// The instances of a resource or action block. In a destroy, an unknown `count` or `for_each` is no error and gives none:
    /// what is deleted is what the state holds.
    pub(crate) async fn expand(&self, node: NodeId) -> Outcome<Vec<Instance>> {
        self.check_not_halted()?;
        let is_destroy = self.scope.mode() == PlanMode::Destroy;
        let expand = move |evaluator: &dyn Evaluator| match evaluator.expand(node) {
            Err(errors) if is_destroy && errors.iter().all(|error| error.is(Code::UnknownKeys)) => Ok(Vec::new()),
            expanded => expanded,
        };
        self.with_evaluator(node.into(), expand).await
    }

    /// The values of the root outputs for which `is_evaluated` holds, and the results of all conditions so far.
    pub(crate) async fn outputs_and_checks(&self, is_evaluated: impl Fn(NodeId) -> bool) -> Outcome<Evaluated> {
        let nodes: Vec<_> = self.outline().outputs.values().copied().filter(|node| is_evaluated(*node)).collect();
        let collect = move |evaluator: &dyn Evaluator| {
            let outputs = nodes.into_iter().map(|node| (node, evaluator.output(node))).collect();
            Ok(Evaluated { outputs, checks: evaluator.checks() })
        };
        self.with_evaluator(Site::default(), collect).await
    }

    /// Ends the phase, and gives its evaluator to a caller that has more to ask.
    pub(crate) fn into_evaluator(self) -> Arc<dyn Evaluator> {
        self.evaluator
    }

    /// The schema of a resource block, or an error that says what the provider does have.
    pub(crate) fn schema(&self, node: NodeId, resource: &ResourceNode) -> Outcome<Arc<Schema>> {
        self.schema_of_block(node, &resource.addr, resource.provider)
    }

    /// The same for a resource or an action block, whose provider is the node `provider`.
    pub(crate) fn schema_of_block(&self, node: NodeId, block: &BlockAddr, provider: NodeId) -> Outcome<Arc<Schema>> {
        self.scope.schema(node).ok_or_else(|| {
            let addr = &block.resource;
            let provider = self.outline().provider(provider);
            let provider_schema = provider.and_then(|provider| self.engine.providers.provider_schema(provider));
            let exists = |mode| {
                provider_schema
                    .as_ref()
                    .is_some_and(|provider_schema| provider_schema.resource(mode, &addr.type_name).is_some())
            };
            let (summary, noun) = match addr.mode {
                Mode::Managed => ("Invalid resource type", "resource type"),
                Mode::Data => ("Invalid data source", "data source"),
                Mode::Action => ("Invalid action type", "action type"),
                Mode::Ephemeral => ("Invalid ephemeral resource", "ephemeral resource"),
            };
            let is_resource = addr.mode != Mode::Action;
            let advice = if is_resource && exists(Mode::Managed) {
                "It has a managed resource of that name: use a \"resource\" block."
            } else if is_resource && exists(Mode::Data) {
                "It has a data source of that name: use a \"data\" block."
            } else {
                "Check the spelling, and that this version of the provider has it."
            };
            let provider = provider.map(|provider| provider.source.short()).unwrap_or_default();
            let detail = format!("The provider {provider} does not support the {noun} {:?}. {advice}", addr.type_name);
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

/// Starts the work on an object, in a span for the profile. Call it once the object has a slot: the large future is
/// built only then, and boxed, so that the thousands of futures that wait for a slot stay small.
pub(crate) fn work_on<F: Future>(object: &impl Display, work: impl FnOnce() -> F) -> impl Future<Output = F::Output> {
    Box::pin(work().instrument(tracing::trace_span!(target: "profile", "object", what = %object)))
}
