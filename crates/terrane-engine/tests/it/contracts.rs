//! What the engine promises to providers and to evaluators, shown by stand-ins that record each call.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::thread::{self, ThreadId};
use std::time::SystemTime;

use async_trait::async_trait;
use parking_lot::Mutex;
use terrane_engine::{Engine, EngineOptions, Interrupt};
use terrane_model::value::{Str, Type, Value, json};
use terrane_model::{
    ApplyRequest, ApplyResponse, Attribute, Attributes, Block, CheckResult, Diagnostic, Diagnostics, EvalContext,
    Evaluator, Event, ImportBy, Instance, InstanceAddr, InstanceConfig, InstanceKey, Lease, Lifecycle, Mode,
    ModuleCall, ModuleInstance, ModulePath, Move, Node, NodeId, NodeKind, Object, OpenResponse, Outline, Output, Phase,
    PlanOptions, PlanRequest, PlanResponse, Program, Provider, ProviderAddr, ProviderInstance, ProviderSchema,
    ProviderSource, Providers, Reason, Repetition, Reply, ResourceNode, Schema, State, Store, StoredObject,
};

use crate::world::{Cloud, Memory};

const PROVIDER: NodeId = NodeId(0);
const MODULE: NodeId = NodeId(1);

/// The instances that the program declares, by block. The last block is in a `check`.
const BLOCKS: [&[&str]; 4] = [
    &["module.m[0].box.a[0]", "module.m[0].box.a[1]", "module.m[0].box.a[2]", "module.m[0].box.a[3]"],
    &["data.box.b[0]", "data.box.b[1]"],
    &["ephemeral.box.c[0]"],
    &["data.box.unreadable[0]"],
];
const IMPORTED: &str = "module.m[0].box.a[2]";
/// One that stays, one that moves to another type, and one whose module instance is gone.
const STORED: [&str; 3] = ["module.m[0].box.a[0]", "module.m[0].crate.a[1]", "module.m[1].box.a[0]"];

fn provider_addr() -> ProviderAddr {
    ProviderAddr::default_for(ProviderSource::implied("box"))
}

fn object(id: Value) -> Value {
    Value::object([("id", id)])
}

struct Boxes {
    outline: Outline,
    /// Each method of the evaluator that was called, and the thread that it ran on.
    calls: Mutex<Vec<(&'static str, ThreadId)>>,
}

impl Boxes {
    fn new() -> Self {
        let mut outline = Outline::default();
        let mut add = |kind, needs| outline.push(Node { kind, name: String::new(), needs, span: None });
        add(NodeKind::Provider(provider_addr()), Vec::new());
        add(NodeKind::Value, Vec::new());
        for instances in BLOCKS {
            let block = ResourceNode {
                addr: instances[0].parse().unwrap(),
                provider: PROVIDER,
                depends_on: Vec::new(),
                module_depends_on: Vec::new(),
                repetition: Repetition::Count,
                lifecycle: Lifecycle::default(),
                in_check: instances[0].contains("unreadable"),
            };
            add(NodeKind::Resource(block), vec![MODULE]);
        }
        let output = add(NodeKind::Value, Vec::new());
        outline.outputs.insert("answer".into(), output);
        let module = ModulePath::root().child("m");
        outline.modules.insert(module.clone(), ModuleCall { repetition: Repetition::Count, expansion: MODULE });
        outline.moves.push(Move { module, from: "crate.a".parse().unwrap(), to: "box.a".parse().unwrap(), span: None });
        Self { outline, calls: Mutex::default() }
    }
}

impl Program for Boxes {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluator(self: Arc<Self>, context: Arc<dyn EvalContext>) -> Arc<dyn Evaluator> {
        Arc::new(RecordingEvaluator { program: self, phase: context.phase() })
    }
}

struct RecordingEvaluator {
    program: Arc<Boxes>,
    phase: Phase,
}

impl RecordingEvaluator {
    fn record(&self, method: &'static str) {
        self.program.calls.lock().push((method, thread::current().id()));
    }
}

impl Evaluator for RecordingEvaluator {
    fn evaluate(&self, _: NodeId) -> Result<(), Diagnostics> {
        self.record("evaluate");
        Ok(())
    }

    fn expand(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics> {
        self.record("expand");
        if self.phase == Phase::Validate {
            return Ok(Vec::new());
        }
        let instance = |addr: &&str| Instance {
            import: (*addr == IMPORTED).then(|| ImportBy::Id("imported".into())),
            ..addr.parse::<InstanceAddr>().unwrap().into()
        };
        Ok(BLOCKS[node.0 - MODULE.0 - 1].iter().map(instance).collect())
    }

    fn module_instances(&self, _: NodeId) -> Vec<ModuleInstance> {
        self.record("module_instances");
        vec!["module.m[0]".parse().unwrap()]
    }

    fn instance_config(&self, _: NodeId, _: &InstanceAddr, schema: &Block) -> Result<InstanceConfig, Diagnostics> {
        self.record("instance_config");
        Ok(schema.empty_value().into())
    }

    fn read_failed(&self, _: NodeId, _: &InstanceAddr) {
        self.record("read_failed");
    }

    fn provider_config(&self, _: NodeId, _: &InstanceKey, schema: &Block) -> Result<Value, Diagnostics> {
        self.record("provider_config");
        Ok(schema.empty_value())
    }

    fn output(&self, _: NodeId) -> Option<Output> {
        self.record("output");
        Some(Output { value: 42.into(), sensitive: false, deprecated: None })
    }

    fn checks(&self) -> Vec<CheckResult> {
        self.record("checks");
        Vec::new()
    }
}

#[derive(Clone, Default)]
struct RecordingProvider {
    /// `METHOD ADDRESS` for each call.
    calls: Arc<Mutex<BTreeSet<String>>>,
    renewed: Arc<tokio::sync::Notify>,
}

impl RecordingProvider {
    fn record(&self, method: &str, addr: &InstanceAddr) {
        self.calls.lock().insert(format!("{method} {addr}"));
    }
}

impl ProviderSchema for RecordingProvider {
    fn provider(&self) -> Arc<Schema> {
        Arc::default()
    }

    fn resource(&self, _: Mode, _: &str) -> Option<Arc<Schema>> {
        Some(Arc::new(Schema { version: 0, block: Block::of([("id", Attribute::computed(Type::String))]) }))
    }

    fn type_names(&self, _: Mode) -> Vec<Str> {
        vec!["box".into(), "crate".into()]
    }
}

#[async_trait]
impl Providers for RecordingProvider {
    async fn provider_schema(&self, _: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        Ok(Arc::new(self.clone()))
    }

    async fn unconfigured(&self, _: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        Ok(Arc::new(self.clone()))
    }

    async fn validate_provider_config(&self, _: &ProviderAddr, _: &Value) -> Diagnostics {
        Diagnostics::new()
    }

    async fn configure_provider(&self, _: &ProviderInstance, _: &Value) -> Reply<Arc<dyn Provider>> {
        Reply::ok(Arc::new(self.clone()))
    }
}

#[async_trait]
impl Provider for RecordingProvider {
    async fn validate_resource_config(&self, addr: &InstanceAddr, _: &Value) -> Diagnostics {
        self.record("validate", addr);
        Diagnostics::new()
    }

    async fn upgrade_resource_state(&self, addr: &InstanceAddr, _: u64, attributes: &Attributes) -> Reply<Value> {
        self.record("upgrade", addr);
        let Attributes::Json(text) = attributes else { panic!("only JSON is stored") };
        Reply::ok(json::decode_plain(text).unwrap())
    }

    async fn move_resource_state(&self, addr: &InstanceAddr, from: &str, _: &StoredObject) -> Reply<Object> {
        self.record(&format!("move from {from} to"), addr);
        Reply::ok(object("moved".into()).into())
    }

    async fn read_resource(&self, addr: &InstanceAddr, prior: &Object, _: Option<&Value>) -> Reply<Object> {
        self.record("read", addr);
        Reply::ok(prior.clone())
    }

    async fn import_resource_state(&self, addr: &InstanceAddr, by: &ImportBy) -> Reply<Object> {
        self.record("import", addr);
        Reply::ok(object(by.to_string().as_str().into()).into())
    }

    async fn plan_resource_change(&self, request: PlanRequest<'_>) -> Reply<PlanResponse> {
        self.record("plan", request.addr);
        let planned = if request.prior.value.is_null() {
            // Keeps the phase, and with it the ephemeral resource, open until that has been renewed.
            self.renewed.notified().await;
            object("created".into())
        } else {
            request.proposed.clone()
        };
        Reply::ok(Object::from(planned).into())
    }

    async fn apply_resource_change(&self, request: ApplyRequest<'_>) -> Reply<ApplyResponse> {
        self.record("apply", request.addr);
        Reply::ok(request.planned.clone().into())
    }

    async fn read_data_source(&self, addr: &InstanceAddr, _: &Value, _: Option<&Value>) -> Reply<Value> {
        self.record("read data", addr);
        if &*addr.resource.name == "unreadable" {
            return Reply::failed(Diagnostic::error("Unreadable", ""));
        }
        Reply::ok(object("data".into()))
    }

    async fn open_ephemeral_resource(&self, addr: &InstanceAddr, _: &Value) -> Reply<OpenResponse> {
        self.record("open", addr);
        let lease = Lease { private: Vec::new(), renew_at: Some(SystemTime::UNIX_EPOCH) };
        Reply::ok(OpenResponse { value: object("open".into()), lease })
    }

    async fn renew_ephemeral_resource(&self, addr: &InstanceAddr, _: &Lease) -> Reply<Lease> {
        self.record("renew", addr);
        self.renewed.notify_one();
        Reply::ok(Lease::default())
    }

    async fn close_ephemeral_resource(&self, addr: &InstanceAddr, _: &Lease) -> Diagnostics {
        self.record("close", addr);
        Diagnostics::new()
    }
}

/// Plans and applies the program against the [`STORED`] objects.
async fn run() -> (Arc<Boxes>, RecordingProvider) {
    let mut state = State { lineage: "lineage".into(), serial: 1, ..State::default() };
    for addr in STORED {
        let stored = StoredObject::new(provider_addr().into(), 0, Attributes::Json(r#"{"id":"stored"}"#.into()));
        state.write(addr.parse().unwrap(), Some(Arc::new(stored)));
    }
    let mut store = Memory::default();
    store.checkpoint(&state, &[]).await.unwrap();

    let program = Arc::new(Boxes::new());
    let provider = RecordingProvider::default();
    let options = EngineOptions {
        providers: Arc::new(provider.clone()),
        shell: Arc::new(Cloud::default()),
        observer: Arc::new(|_: Event| {}),
        interrupt: Interrupt::default(),
        parallelism: None,
    };
    let engine = Engine::new(program.clone(), options).unwrap();
    let planned = engine.plan(&store.stored(), &PlanOptions::default()).await;
    assert!(!planned.diagnostics.has_errors(), "{}", planned.diagnostics);
    let plan = planned.value.unwrap();
    assert_eq!(plan.changes[&STORED[2].parse().unwrap()].reason, Some(Reason::DeleteBecauseNoModule));
    let applied = engine.apply(&plan, &mut store).await;
    assert!(!applied.diagnostics.has_errors(), "{}", applied.diagnostics);
    assert_eq!(applied.state.outputs["answer"].value, 42.into());
    (program, provider)
}

#[tokio::test(start_paused = true)]
async fn each_call_to_a_provider_has_the_address_of_its_instance() {
    let (_, provider) = run().await;

    assert_eq!(
        Vec::from_iter(provider.calls.lock().iter()),
        [
            "apply module.m[0].box.a[3]",
            "apply module.m[1].box.a[0]",
            "close ephemeral.box.c[0]",
            "import module.m[0].box.a[2]",
            "move from crate to module.m[0].box.a[1]",
            "open ephemeral.box.c[0]",
            "plan module.m[0].box.a[0]",
            "plan module.m[0].box.a[1]",
            "plan module.m[0].box.a[2]",
            "plan module.m[0].box.a[3]",
            "plan module.m[1].box.a[0]",
            "read data data.box.b[0]",
            "read data data.box.b[1]",
            "read data data.box.unreadable[0]",
            "read module.m[0].box.a[0]",
            "read module.m[0].box.a[1]",
            "read module.m[0].box.a[2]",
            "read module.m[1].box.a[0]",
            "renew ephemeral.box.c[0]",
            "upgrade module.m[0].box.a[0]",
            "upgrade module.m[1].box.a[0]",
            "validate data.box.b[0]",
            "validate data.box.b[1]",
            "validate data.box.unreadable[0]",
            "validate ephemeral.box.c[0]",
            "validate module.m[0].box.a[0]",
            "validate module.m[0].box.a[1]",
            "validate module.m[0].box.a[2]",
            "validate module.m[0].box.a[3]",
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn no_call_to_the_evaluator_blocks_the_engines_thread() {
    let (program, _) = run().await;

    // The test's runtime has one thread for futures, which is this one.
    let engine_thread = thread::current().id();
    let calls = program.calls.lock();
    let blocking: Vec<_> = calls.iter().filter(|(_, thread)| *thread == engine_thread).collect();
    assert!(blocking.is_empty(), "{blocking:?}");
    let methods: BTreeSet<_> = calls.iter().map(|(method, _)| *method).collect();
    let expected = [
        "checks",
        "evaluate",
        "expand",
        "instance_config",
        "module_instances",
        "output",
        "provider_config",
        "read_failed",
    ];
    assert_eq!(methods, expected.into());
}
