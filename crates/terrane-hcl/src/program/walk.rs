//! The evaluator of one phase, and what it remembers about each instance of a module.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use terrane_model::value::Value;
use terrane_model::{
    Action, Block, CheckResult, Diagnostic, Diagnostics, EvalContext, Evaluator, Instance, InstanceAddr,
    InstanceConfig, InstanceKey, ModuleInstance, NodeId, Output, Phase, Provisioner, Source, Span, Trigger, Watched,
    When,
};

use super::HclProgram;
use super::conditions::CheckResults;
use super::expansion::{Each, Instances};
use super::form::Form;
use super::outline::{ModuleId, ROOT, Work};
use crate::eval::{Environment, Memo};
use crate::limits::check_written_out;
use crate::syntax;

pub(super) struct HclEvaluator {
    pub(super) program: Arc<HclProgram>,
    pub(super) eval_context: Arc<dyn EvalContext>,
    pub(super) phase: Phase,
    pub(super) environment: Environment,
    /// The instances of each module, once its expansion has been evaluated.
    frames: Vec<OnceLock<BTreeMap<ModuleInstance, Arc<Frame>>>>,
    /// The body of each resource node, matched to its schema.
    pub(super) forms: Vec<OnceLock<Form>>,
    pub(super) check_results: CheckResults,
    /// How many instances the blocks have been expanded to.
    pub(super) instance_count: AtomicUsize,
    /// The data sources of checks that could not be read.
    pub(super) unreadable: Mutex<HashSet<(NodeId, ModuleInstance)>>,
}

/// One instance of a module.
pub(super) struct Frame {
    pub(super) addr: ModuleInstance,
    pub(super) module: ModuleId,
    pub(super) caller: Option<Arc<Frame>>,
    /// What `count` or `each` is in the arguments of the call.
    pub(super) each: Each,
    pub(super) memo: Memo,
    /// The values of variables, locals and outputs, and of whole resource blocks and module calls.
    values: Mutex<HashMap<NodeId, Value>>,
    instances: Mutex<HashMap<NodeId, Arc<Instances>>>,
}

/// Nothing here is left half changed by a panic, so a poisoned lock is as good as any.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Frame {
    pub(super) fn new(addr: ModuleInstance, module: ModuleId, caller: Option<Arc<Frame>>, each: Each) -> Arc<Self> {
        Arc::new(Self {
            addr,
            module,
            caller,
            each,
            memo: Memo::default(),
            values: Mutex::default(),
            instances: Mutex::default(),
        })
    }

    pub(super) fn value(&self, node: NodeId) -> Option<Value> {
        lock(&self.values).get(&node).cloned()
    }

    pub(super) fn set_value(&self, node: NodeId, value: Value) {
        lock(&self.values).insert(node, value);
    }

    /// The value of `node`, which is built only if it has none yet.
    pub(super) fn value_or(&self, node: NodeId, build: impl FnOnce() -> Value) -> Value {
        self.value(node).unwrap_or_else(|| {
            let value = build();
            self.set_value(node, value.clone());
            value
        })
    }

    /// The instances here of a resource, provider or module call that has been expanded.
    pub(super) fn instances(&self, node: NodeId) -> Option<Arc<Instances>> {
        lock(&self.instances).get(&node).cloned()
    }

    pub(super) fn set_instances(&self, node: NodeId, instances: Arc<Instances>) {
        lock(&self.instances).insert(node, instances);
    }
}

impl HclEvaluator {
    pub(super) fn new(program: Arc<HclProgram>, eval_context: Arc<dyn EvalContext>) -> Self {
        let phase = eval_context.phase();
        let environment = Environment {
            files: program.configuration.static_context.environment.files.clone(),
            applying: phase == Phase::Apply,
            plan_time: if phase == Phase::Validate {
                None
            } else {
                jiff::Timestamp::try_from(eval_context.plan_time()).ok()
            },
        };
        let frames = program.modules.iter().map(|_| OnceLock::new()).collect();
        let forms = program.tasks.iter().map(|_| OnceLock::new()).collect();
        let walk = Self {
            program,
            eval_context,
            phase,
            environment,
            frames,
            forms,
            check_results: CheckResults::default(),
            instance_count: AtomicUsize::new(0),
            unreadable: Mutex::default(),
        };
        walk.set_frames(ROOT, [Frame::new(ModuleInstance::root(), ROOT, None, Each::Single)]);
        walk
    }

    pub(super) fn frames(&self, module: ModuleId) -> impl Iterator<Item = &Arc<Frame>> {
        self.frames[module].get().into_iter().flat_map(BTreeMap::values)
    }

    pub(super) fn frame(&self, module: ModuleId, addr: &ModuleInstance) -> Option<&Arc<Frame>> {
        self.frames[module].get()?.get(addr)
    }

    pub(super) fn set_frames(&self, module: ModuleId, frames: impl IntoIterator<Item = Arc<Frame>>) {
        self.frames[module].get_or_init(|| frames.into_iter().map(|frame| (frame.addr.clone(), frame)).collect());
    }

    /// Runs `work` in each instance of `module`. A mistake in the text is the same in all, and is reported once.
    pub(super) fn in_each_frame(
        &self,
        module: ModuleId,
        mut work: impl FnMut(&Arc<Frame>) -> Result<(), Diagnostics>,
    ) -> Result<(), Diagnostics> {
        let mut found = Diagnostics::new();
        for frame in self.frames(module) {
            for problem in work(frame).err().into_iter().flatten() {
                if !found.iter().any(|other| (&other.span, &other.detail) == (&problem.span, &problem.detail)) {
                    found.push(if frame.addr.is_root() { problem } else { problem.about(&frame.addr) });
                }
            }
        }
        self.conclude(found)
    }

    /// Passes on the warnings, and fails with the errors.
    pub(super) fn conclude(&self, problems: Diagnostics) -> Result<(), Diagnostics> {
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.into_iter().partition(|problem| problem.is_error());
        for warning in warnings {
            self.eval_context.warn(warning);
        }
        if errors.is_empty() { Ok(()) } else { Err(errors.into_iter().collect()) }
    }
}

impl Evaluator for HclEvaluator {
    fn evaluate(&self, node: NodeId) -> Result<(), Diagnostics> {
        self.evaluate_value(node)
    }

    fn expand(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics> {
        self.expand_resource(node)
    }

    fn module_instances(&self, expansion: NodeId) -> Vec<ModuleInstance> {
        self.frames(self.program.tasks[expansion.0].module).map(|frame| frame.addr.clone()).collect()
    }

    fn preconditions(&self, node: NodeId, addr: &InstanceAddr) -> Result<(), Diagnostics> {
        self.check_resource(node, addr, None)
    }

    fn instance_config(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        schema: &Block,
    ) -> Result<InstanceConfig, Diagnostics> {
        self.resource_config(node, addr, schema)
    }

    fn watched(&self, node: NodeId, addr: &InstanceAddr) -> Result<Watched, Diagnostics> {
        self.watched_by_stored(node, addr)
    }

    fn postconditions(&self, node: NodeId, addr: &InstanceAddr, object: &Value) -> Result<(), Diagnostics> {
        self.check_resource(node, addr, Some(object))
    }

    fn prevents_destroy(&self, node: NodeId, addr: &InstanceAddr) -> Result<bool, Diagnostics> {
        self.prevents_destroy_of(node, addr)
    }

    fn generate_config(&self, node: NodeId, schema: &Block, object: &Value) -> Result<String, Diagnostics> {
        self.generate(node, schema, object)
    }

    fn triggered(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        action: Action,
    ) -> Result<Vec<(NodeId, InstanceAddr, Trigger)>, Diagnostics> {
        self.triggered_actions(node, addr, action)
    }

    fn read_failed(&self, node: NodeId, addr: &InstanceAddr) {
        lock(&self.unreadable).insert((node, addr.module.clone()));
    }

    fn provisioner(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        when: When,
        index: usize,
        object: &Value,
    ) -> Result<Option<Provisioner>, Diagnostics> {
        self.evaluate_provisioner(node, addr, when, index, object)
    }

    fn remote_provisioners(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        when: When,
        object: &Value,
    ) -> Result<Vec<Span>, Diagnostics> {
        self.check_connection_types(node, addr, when, object)
    }

    fn provisioner_arguments(&self, node: NodeId, addr: &InstanceAddr, object: &Value) -> Vec<Value> {
        self.arguments_after_create(node, addr, object)
    }

    fn provider_keys(&self, node: NodeId) -> Result<Vec<InstanceKey>, Diagnostics> {
        Ok(self.provider_instances(node)?.keys().cloned().collect())
    }

    fn provider_config(&self, node: NodeId, key: &InstanceKey, schema: &Block) -> Result<Value, Diagnostics> {
        self.configure(node, key, schema)
    }

    fn output(&self, node: NodeId) -> Option<Output> {
        let Work::Output(output) = &self.program.tasks[node.0].work else { return None };
        let value = self.frames(ROOT).next()?.value(node)?;
        Some(Output {
            value: value.unmarked_deep(),
            sensitive: output.sensitive,
            deprecated: output.deprecated.clone(),
        })
    }

    fn evaluate_expression(&self, source: &Arc<Source>) -> Result<Value, Diagnostics> {
        let expr = syntax::parse_expression(source)?;
        let value = self.frames(ROOT).next().map(|root| self.place(root, &Each::Single).evaluate(&expr));
        let value = value.unwrap_or_else(|| Ok(Value::dynamic()))?;
        check_written_out([&value]).map_err(Diagnostic::from)?;
        Ok(value)
    }

    fn checks(&self) -> Vec<CheckResult> {
        self.check_results.results(&self.program)
    }
}
