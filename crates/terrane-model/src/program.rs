//! The interface between a front end and the engine. The engine decides what is evaluated when, and the front end
//! evaluates it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use crate::value::{Marks, Path, Value};
use crate::{
    Action, Block, CheckResult, Diagnostic, Diagnostics, FunctionError, Functions, ImportBy, InstanceAddr, InstanceKey,
    ModuleInstance, NodeId, Outline, Output, ProviderAddr, ProviderSchema, Provisioner, Schema, Source, Span, Trigger,
    When,
};

/// What a front end hands to the engine. It has no access to the state or to resource operations.
pub trait Program: Send + Sync {
    /// The program's static shape.
    fn outline(&self) -> &Outline;

    /// Starts a phase with empty caches. Phases never share an evaluator.
    fn evaluator(self: Arc<Self>, eval_context: Arc<dyn EvalContext>) -> Arc<dyn Evaluator>;

    /// Where a resource or provider node sets the argument at `path`, or the nearest place around it.
    fn locate(&self, _node: NodeId, _path: &Path) -> Option<Span> {
        None
    }

    /// The value that `node` waits for, if that is an expression at `span`, where an error has said that it is not known.
    fn awaited(&self, _node: NodeId, _span: Option<&Span>) -> Option<Awaited> {
        None
    }

    /// Whether the value of `node` differs each time that it is evaluated, apart from what it needs, as `uuid()` does.
    fn varies(&self, _node: NodeId) -> bool {
        false
    }

    /// The `provider_meta` that the module of a resource node has for its provider, conforming to `schema`.
    /// `schema` is absent if the provider takes none.
    fn provider_meta(&self, _node: NodeId, _schema: Option<&Block>) -> Result<Option<Value>, Diagnostics> {
        Ok(None)
    }
}

/// A value that is not known until apply.
#[derive(Clone, Debug)]
pub struct Awaited {
    /// What the user has written for it.
    pub text: String,
    /// The nodes that it refers to, which may be fewer than its own node needs.
    pub needs: Vec<NodeId>,
}

/// Which walk an evaluator serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Looks for mistakes that do not depend on inputs or state.
    ///
    /// Every node is visited, even after one that it needs has failed, which then counts as unknown. Every block and
    /// module has one stand-in instance without a key, whatever its `count`. Root variables, `count.index`, `each`
    /// and resources are unknown, and [`EvalContext::objects`] is empty.
    Validate,
    /// Objects are as planned. `timestamp()` and `uuid()` are unknown.
    Plan,
    /// Objects are final.
    Apply,
}

/// Evaluates a program's expressions during one phase.
///
/// Every call comes on a blocking thread, so it may read files or wait for a provider's function. Several come at once,
/// each only after everything that its node needs has succeeded. The engine may skip nodes that a partial run does not
/// need. Diagnostics need not name their instance, which the engine adds. Warnings go to [`EvalContext::warn`].
///
/// If the [code](crate::Code::deferral_reason) of each error says that a value is not known yet, the node may wait for a
/// later round instead of failing.
pub trait Evaluator: Send + Sync {
    /// Evaluates a value node in every instance of its module, with its validations and conditions.
    fn evaluate(&self, node: NodeId) -> Result<(), Diagnostics>;

    /// Every instance of a resource or action block, across all instances of its module. While planning it also refuses an
    /// import into the block whose target is not among them.
    ///
    /// Called once per block, before any other call about that block, and before any node that needs it is visited.
    fn expand(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics>;

    /// The instances of a module call; none if its expansion has not been evaluated. The engine uses them only to give
    /// the reason for a deletion, and to check `moved` blocks.
    fn module_instances(&self, _expansion: NodeId) -> Vec<ModuleInstance> {
        Vec::new()
    }

    /// Checks the preconditions of an instance. Those that are unknown pass.
    fn preconditions(&self, _node: NodeId, _addr: &InstanceAddr) -> Result<(), Diagnostics> {
        Ok(())
    }

    /// Evaluates an instance's configuration. While validating, this also checks the block's conditions and
    /// provisioners.
    fn instance_config(&self, node: NodeId, addr: &InstanceAddr, schema: &Block)
    -> Result<InstanceConfig, Diagnostics>;

    /// What forces the replacement of a stored instance whose block waits, and so may not have been expanded.
    fn watched(&self, _node: NodeId, _addr: &InstanceAddr) -> Result<Watched, Diagnostics> {
        Ok(Watched::default())
    }

    /// Checks the postconditions of an instance, with `object` as `self`. Those that are unknown pass.
    fn postconditions(&self, _node: NodeId, _addr: &InstanceAddr, _object: &Value) -> Result<(), Diagnostics> {
        Ok(())
    }

    /// The value of a block's [`prevent_destroy_if`](crate::Lifecycle::prevent_destroy_if) node for the object of `addr`,
    /// which the plan would delete. It is an error if that is not known, as when the module's instance is gone.
    fn prevents_destroy(&self, _node: NodeId, _addr: &InstanceAddr) -> Result<bool, Diagnostics> {
        Ok(true)
    }

    /// Writes a block that [`generates_config`](crate::Lifecycle::generates_config) from its `object`, and gives the
    /// text. From then on [`Self::instance_config`] evaluates that.
    fn generate_config(&self, _node: NodeId, _schema: &Block, _object: &Value) -> Result<String, Diagnostics> {
        Err(Diagnostic::error("Unsupported operation", "This kind of program cannot be generated.").into())
    }

    /// The action instances that a [`Triggers`](crate::NodeKind::Triggers) node invokes when `action` is done to `addr`,
    /// each with its node, in the order of the source. Called only while planning, after [`Self::evaluate`].
    fn triggered(
        &self,
        _node: NodeId,
        _addr: &InstanceAddr,
        _action: Action,
    ) -> Result<Vec<(NodeId, InstanceAddr, Trigger)>, Diagnostics> {
        Ok(Vec::new())
    }

    /// Is called when a data source inside a `check` block could not be read, which fails that check.
    fn read_failed(&self, _node: NodeId, _addr: &InstanceAddr) {}

    /// Evaluates an instance's provisioner at `index`, if it has that many, with `object` as `self`. Called only while
    /// applying, and only after the previous provisioner has run, because this one may read files that it wrote.
    ///
    /// With [`When::Destroy`], no other node need have been evaluated, the instance and its module instance may be gone
    /// from the program, and `node` may be that of a [`Removal`](crate::Removal). All instances of a block have the
    /// same number of provisioners.
    fn provisioner(
        &self,
        _node: NodeId,
        _addr: &InstanceAddr,
        _when: When,
        _index: usize,
        _object: &Value,
    ) -> Result<Option<Provisioner>, Diagnostics> {
        Ok(None)
    }

    /// The places of the provisioners that would connect to another machine for `object`. Called while planning, so that
    /// a type of connection that is not supported is an error before any change.
    fn remote_provisioners(
        &self,
        _node: NodeId,
        _addr: &InstanceAddr,
        _when: When,
        _object: &Value,
    ) -> Result<Vec<Span>, Diagnostics> {
        Ok(Vec::new())
    }

    /// The arguments of the creation-time provisioners of the planned `object`, so that the planner can see whether
    /// they would stay unknown. A provisioner that cannot be evaluated yet is skipped.
    fn provisioner_arguments(&self, _node: NodeId, _addr: &InstanceAddr, _object: &Value) -> Vec<Value> {
        Vec::new()
    }

    /// The keys of a provider node's instances.
    fn provider_keys(&self, _node: NodeId) -> Result<Vec<InstanceKey>, Diagnostics> {
        Ok(vec![InstanceKey::None])
    }

    /// The configuration of one of those instances, conforming to `schema`. It may hold unknowns and marks.
    fn provider_config(&self, node: NodeId, key: &InstanceKey, schema: &Block) -> Result<Value, Diagnostics>;

    /// The value of a root output whose node has been evaluated.
    fn output(&self, _node: NodeId) -> Option<Output> {
        None
    }

    /// The value of an expression in the front end's language, in the root module. A node that has not been evaluated
    /// is unknown.
    fn evaluate_expression(&self, _expression: &Arc<Source>) -> Result<Value, Diagnostics> {
        Err(Diagnostic::error("Unsupported operation", "This kind of program has no expressions.").into())
    }

    /// The outcome so far of every condition, validation and check block. Those not reached are unknown.
    fn checks(&self) -> Vec<CheckResult> {
        Vec::new()
    }
}

/// One instance that a program declares.
#[derive(Clone, Debug)]
pub struct Instance {
    /// Its address.
    pub addr: InstanceAddr,
    /// Which instance of the block's provider manages it.
    pub provider_key: InstanceKey,
    /// The object to import, if the state has none. Needed only while planning, unless the block is
    /// [`observe_only`](crate::Lifecycle::observe_only), whose object is unknown for as long as its id is.
    pub import: Option<ImportBy>,
}

impl From<InstanceAddr> for Instance {
    fn from(addr: InstanceAddr) -> Self {
        Self { addr, provider_key: InstanceKey::None, import: None }
    }
}

/// The evaluated configuration of a resource instance.
#[derive(Clone, Debug)]
pub struct InstanceConfig {
    /// Conforms to the schema. It may hold unknowns and marks. In a managed or data resource, only write-only
    /// arguments may be ephemeral: the front end refuses the rest.
    pub config: Value,
    /// A `dynamic` block goes through a collection that is not known, so `config` cannot say how many blocks there are.
    pub has_unknown_blocks: bool,
    /// What forces its replacement.
    pub watched: Watched,
}

impl From<Value> for InstanceConfig {
    fn from(config: Value) -> Self {
        Self { config, has_unknown_blocks: false, watched: Watched::default() }
    }
}

/// The changes of others that force an instance's replacement. The engine decides whether they do, because only it sees
/// the planned changes.
#[derive(Clone, Debug, Default)]
pub struct Watched {
    /// The entries of `replace_triggered_by`.
    pub triggers: Vec<ReplaceTrigger>,
    /// Instances, in any module, whose replacement forces this one's. Their blocks are among the node's needs.
    pub replace_with: Vec<InstanceAddr>,
}

/// One entry of `replace_triggered_by`. The block that it names is among the node's needs.
#[derive(Clone, Debug)]
pub struct ReplaceTrigger {
    /// A managed resource block in the same module instance.
    pub node: NodeId,
    /// The instance to watch. Without a key and a path, all of them are watched.
    pub key: InstanceKey,
    /// The attribute to watch; empty for any change. `Step::Attribute` and `Step::Key` mean the same here.
    pub path: Path,
    /// Where it is written.
    pub span: Option<Span>,
}

/// All that an evaluator can see of the engine: the phase, the finished objects and the providers.
pub trait EvalContext: Send + Sync {
    /// The walk that is under way.
    fn phase(&self) -> Phase;

    /// Whether a failed precondition or postcondition is an error. While refreshing or destroying it is only a
    /// warning, as neither tries to bring about what the conditions describe.
    fn enforces_conditions(&self) -> bool {
        true
    }

    /// When the plan was made. It is the same while that plan is applied.
    fn plan_time(&self) -> SystemTime;

    /// The objects of a finished block in one instance of its module: those that will exist after the run. In a
    /// partial run or a refresh they may be fewer than [`Evaluator::expand`] gave, or more. They carry their sensitive
    /// and ephemeral marks, and may be wholly unknown.
    ///
    /// A block whose provisioners name its own instances also sees those that have finished.
    fn objects(&self, block: NodeId, module: &ModuleInstance) -> Arc<BTreeMap<InstanceKey, Value>>;

    /// Is told the value of a module's output, for [`Self::planned_output`].
    fn note_output(&self, _output: NodeId, _module: &ModuleInstance, _value: &Value) {}

    /// While applying: the value that the plan wholly knew for an output. It stands, although the expression may now
    /// give another, as when it compares with something whose type was unknown.
    fn planned_output(&self, _output: NodeId, _module: &ModuleInstance) -> Option<Value> {
        None
    }

    /// Is given the `value` of a node that [varies](Program::varies). Gives the one that an earlier round's apply had, if
    /// there was one.
    fn same_in_each_round(&self, _node: NodeId, _module: &ModuleInstance, value: Value) -> Value {
        value
    }

    /// The marks for the unknown value of an instance that is referred to but has no object, as when `-target` leaves
    /// it out.
    fn marks_of_missing(&self) -> Marks {
        Marks::NONE
    }

    /// The schema of any resource node, at any time. Absent if its provider has no such type, which the engine
    /// reports.
    fn schema(&self, block: NodeId) -> Option<Arc<Schema>>;

    /// What a provider offers, for the signatures of its functions. Its node need not be among anyone's needs,
    /// or exist.
    fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics>;

    /// The functions that a provider offers as configured, once its [`Functions`](crate::NodeKind::Functions) node has
    /// been visited. Absent in a phase that configures no provider.
    fn configured_functions(&self, _provider: &ProviderAddr) -> Option<Arc<Functions>> {
        None
    }

    /// Calls a provider's function, and blocks until it answers. The caller has converted `args` to the
    /// signature, and deals with marks, nulls and unknowns as the signature asks.
    fn call_function(&self, provider: &ProviderAddr, name: &str, args: &[Value]) -> Result<Value, FunctionError>;

    /// Reports a warning. Repeats are dropped.
    fn warn(&self, warning: Diagnostic);
}
