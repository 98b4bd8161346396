//! The engine's [`EvalContext`]: the objects that references see, and the diagnostics of one phase.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use terrane_model::value::{Marks, Value};
use terrane_model::{
    Code, Diagnostic, Diagnostics, EvalContext, FunctionError, Functions, InstanceAddr, InstanceKey, ModuleInstance,
    NodeId, Phase, PlanMode, Provider, ProviderAddr, ProviderSchema, Providers, ResourceAddr, Schema,
};
use tokio::runtime::Handle;

use crate::varying;

/// A configured provider whose functions are called, with those that it offers.
type FunctionProvider = (Arc<dyn Provider>, Arc<Functions>);

type ObjectsByKey = Arc<BTreeMap<InstanceKey, Value>>;

/// The settings of one walk over the outline.
#[derive(Clone)]
pub(crate) struct WalkOptions {
    pub(crate) phase: Phase,
    pub(crate) mode: PlanMode,
    pub(crate) plan_time: SystemTime,
    pub(crate) marks_of_missing: Marks,
    pub(crate) known_outputs: Option<KnownOutputs>,
    /// Present in an apply.
    pub(crate) varying: Option<Arc<varying::Kept>>,
}

/// The outputs of every module that the last plan wholly knew. As in OpenTofu, a saved plan has only the root's.
pub(crate) type KnownOutputs = Arc<Mutex<HashMap<(NodeId, ModuleInstance), Value>>>;

impl WalkOptions {
    pub(crate) fn new(phase: Phase, mode: PlanMode, plan_time: SystemTime) -> Self {
        Self { phase, mode, plan_time, marks_of_missing: Marks::NONE, known_outputs: None, varying: None }
    }

    /// Has an ordinary plan note its outputs in `known`, and its apply keep to them.
    pub(crate) fn keeping_outputs(self, known: &KnownOutputs) -> Self {
        Self { known_outputs: (self.mode == PlanMode::Normal).then(|| Arc::clone(known)), ..self }
    }
}

/// What one phase shares between the engine's tasks and the evaluator's threads.
pub(crate) struct Scope {
    walk_options: WalkOptions,
    schemas: HashMap<NodeId, Arc<Schema>>,
    providers: Arc<dyn Providers>,
    function_providers: RwLock<HashMap<ProviderAddr, FunctionProvider>>,
    /// Runs the provider calls that the evaluator waits for on its blocking thread.
    tasks: Handle,
    objects: RwLock<HashMap<(NodeId, ModuleInstance), ObjectsByKey>>,
    diagnostics: Mutex<Vec<Diagnostic>>,
}

impl Scope {
    pub(crate) fn varying(&self) -> Option<&varying::Kept> {
        self.walk_options.varying.as_deref()
    }

    pub(crate) fn new(
        walk_options: WalkOptions,
        schemas: HashMap<NodeId, Arc<Schema>>,
        providers: Arc<dyn Providers>,
    ) -> Self {
        Self {
            walk_options,
            schemas,
            providers,
            function_providers: RwLock::default(),
            tasks: Handle::current(),
            objects: RwLock::default(),
            diagnostics: Mutex::default(),
        }
    }

    pub(crate) fn mode(&self) -> PlanMode {
        self.walk_options.mode
    }

    /// Makes the objects of a finished block visible to what needs it.
    pub(crate) fn publish(&self, block: NodeId, objects: impl IntoIterator<Item = (InstanceAddr, Value)>) {
        let mut by_module: HashMap<ModuleInstance, BTreeMap<InstanceKey, Value>> = HashMap::new();
        for (addr, value) in objects {
            by_module.entry(addr.module).or_default().insert(addr.key, value);
        }
        self.objects.write().extend(by_module.into_iter().map(|(module, all)| ((block, module), Arc::new(all))));
    }

    /// Makes one object of a block that has not finished visible to the block's other instances.
    pub(crate) fn publish_one(&self, block: NodeId, addr: &InstanceAddr, value: Value) {
        let mut objects = self.objects.write();
        Arc::make_mut(objects.entry((block, addr.module.clone())).or_default()).insert(addr.key.clone(), value);
    }

    /// The objects that `block`, whose address in its module is `resource`, has published.
    pub(crate) fn published(&self, block: NodeId, resource: &ResourceAddr) -> Vec<(InstanceAddr, Value)> {
        let mut found = Vec::new();
        for ((_, module), objects) in self.objects.read().iter().filter(|((node, _), _)| *node == block) {
            found.extend(objects.iter().map(|(key, value)| {
                (InstanceAddr { module: module.clone(), resource: resource.clone(), key: key.clone() }, value.clone())
            }));
        }
        found
    }

    /// Sends the calls of the functions of `addr` to `provider` from now on.
    pub(crate) fn offer_functions(&self, addr: ProviderAddr, provider: Arc<dyn Provider>, functions: Functions) {
        self.function_providers.write().insert(addr, (provider, Arc::new(functions)));
    }

    /// Adds diagnostics to the phase's result.
    pub(crate) fn record(&self, diagnostics: impl IntoIterator<Item = Diagnostic>) {
        self.diagnostics.lock().extend(diagnostics);
    }

    pub(crate) fn has(&self, code: Code) -> bool {
        self.diagnostics.lock().iter().any(|diagnostic| diagnostic.is(code))
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.diagnostics.lock().iter().any(Diagnostic::is_error)
    }

    /// What has been recorded: warnings first, each kind in the order of the source, and without repeats.
    pub(crate) fn take_diagnostics(&self) -> Diagnostics {
        let mut all = std::mem::take(&mut *self.diagnostics.lock());
        all.sort_by_cached_key(|d| {
            let place = d.span.as_ref().map(|span| (span.source().name().to_owned(), span.start()));
            let place = place.map(|(file, start)| (file, start.line, start.column));
            (d.is_error(), place, d.summary.clone(), d.detail.clone(), d.about.as_ref().map(ToString::to_string))
        });
        // A warning that several instances of a block give alike is shown once.
        all.dedup_by(|later, earlier| {
            let says_the_same =
                later.span == earlier.span && later.summary == earlier.summary && later.detail == earlier.detail;
            later == earlier || (!later.is_error() && later.span.is_some() && says_the_same)
        });
        all.into_iter().collect()
    }
}

impl EvalContext for Scope {
    fn phase(&self) -> Phase {
        self.walk_options.phase
    }

    fn enforces_conditions(&self) -> bool {
        self.walk_options.mode == PlanMode::Normal
    }

    fn plan_time(&self) -> SystemTime {
        self.walk_options.plan_time
    }

    fn objects(&self, block: NodeId, module: &ModuleInstance) -> ObjectsByKey {
        self.objects.read().get(&(block, module.clone())).cloned().unwrap_or_default()
    }

    fn note_output(&self, output: NodeId, module: &ModuleInstance, value: &Value) {
        if let (Phase::Plan, Some(known)) = (self.phase(), &self.walk_options.known_outputs)
            && value.is_wholly_known()
            && !value.deep_marks().contains(Marks::EPHEMERAL)
        {
            known.lock().insert((output, module.clone()), value.clone());
        }
    }

    fn planned_output(&self, output: NodeId, module: &ModuleInstance) -> Option<Value> {
        let known = self.walk_options.known_outputs.as_ref().filter(|_| self.phase() == Phase::Apply)?;
        known.lock().get(&(output, module.clone())).cloned()
    }

    fn same_in_each_round(&self, node: NodeId, module: &ModuleInstance, value: Value) -> Value {
        match self.varying() {
            Some(kept) => kept.value(node, module, value),
            None => value,
        }
    }

    fn marks_of_missing(&self) -> Marks {
        self.walk_options.marks_of_missing
    }

    fn schema(&self, block: NodeId) -> Option<Arc<Schema>> {
        self.schemas.get(&block).cloned()
    }

    fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        self.tasks.block_on(self.providers.provider_schema(provider))
    }

    fn configured_functions(&self, provider: &ProviderAddr) -> Option<Arc<Functions>> {
        self.function_providers.read().get(provider).map(|(_, functions)| Arc::clone(functions))
    }

    fn call_function(&self, provider: &ProviderAddr, name: &str, args: &[Value]) -> Result<Value, FunctionError> {
        let configured = self.function_providers.read().get(provider).map(|(provider, _)| Arc::clone(provider));
        self.tasks.block_on(async {
            if let Some(configured) = configured {
                return configured.call_function(name, args).await;
            }
            let unconfigured = self.providers.unconfigured(provider).await;
            let unconfigured =
                unconfigured.map_err(|errors| FunctionError { message: errors.to_string(), argument: None })?;
            unconfigured.call_function(name, args).await
        })
    }

    fn warn(&self, warning: Diagnostic) {
        self.record([warning]);
    }
}
