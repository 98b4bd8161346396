//! Stand-ins for the disk and the engine, so that the language can be tested without providers.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use terrane_hcl::config::{Configuration, Inputs, LocalOnly};
use terrane_hcl::{FileKind, Files, HclProgram};
use terrane_model::value::{Type, Value, json};
use terrane_model::{
    Attribute, Block, Diagnostic, Diagnostics, EvalContext, Evaluator, FunctionError, InstanceKey, ModuleInstance,
    NodeId, NodeKind, Phase, Program, ProviderAddr, ProviderSchema, Schema,
};

/// Files in memory. It counts reads, which shows how often a call to `file` was evaluated.
pub(crate) struct Memory {
    pub(crate) files: BTreeMap<PathBuf, String>,
    pub(crate) reads: AtomicUsize,
}

impl Memory {
    /// `text` is `main.tf`, up to the first line of the form `-- name --`, which begins another file.
    pub(crate) fn new(text: &str) -> Arc<Self> {
        let (mut files, mut name) = (BTreeMap::<PathBuf, String>::new(), "main.tf");
        for line in text.split_inclusive('\n') {
            let header = line.trim().strip_prefix("-- ").and_then(|rest| rest.strip_suffix(" --"));
            name = header.unwrap_or(name);
            files.entry(name.into()).or_default().push_str(if header.is_some() { "" } else { line });
        }
        Arc::new(Self { files, reads: AtomicUsize::new(0) })
    }
}

fn relative(path: &Path) -> &Path {
    path.strip_prefix(".").unwrap_or(path)
}

impl Files for Memory {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.reads.fetch_add(1, Ordering::Relaxed);
        self.files.get(relative(path)).map(|text| text.clone().into_bytes()).ok_or(io::ErrorKind::NotFound.into())
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        if self.files.contains_key(relative(path)) {
            Ok(FileKind::File)
        } else {
            self.list(path).map(|_| FileKind::Directory)
        }
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let inside = self.files.keys().filter_map(|path| path.strip_prefix(relative(directory)).ok()?.iter().next());
        let names: BTreeSet<_> = inside.map(|name| name.to_string_lossy().into_owned()).collect();
        if names.is_empty() { Err(io::ErrorKind::NotFound.into()) } else { Ok(names.into_iter().collect()) }
    }

    fn base(&self) -> &Path {
        Path::new("/project")
    }

    fn home(&self) -> Option<&Path> {
        None
    }
}

pub(crate) fn load(text: &str) -> Result<Configuration, Diagnostics> {
    Configuration::load(Memory::new(text), &Inputs::default(), &LocalOnly)
}

pub(crate) fn program(configuration: Configuration) -> Arc<HclProgram> {
    let (values, _) = configuration.variable_values().expect("the variables have values");
    Arc::new(HclProgram::new(configuration, &values).expect("the program is sound"))
}

/// The arguments and attributes of `terraform_data` and `terraform_remote_state` together.
pub(crate) fn data_schema() -> Block {
    Block::of([
        ("backend", Attribute::optional(Type::String)),
        ("id", Attribute::computed(Type::String)),
        ("input", Attribute::optional(Type::Dynamic)),
        ("output", Attribute::computed(Type::Dynamic)),
        ("triggers_replace", Attribute::optional(Type::Dynamic)),
    ])
}

type Objects = HashMap<(NodeId, ModuleInstance), BTreeMap<InstanceKey, Value>>;

/// An engine for which every resource has one schema, and every object is its configuration with an unknown `id`.
pub(crate) struct Engine {
    phase: Phase,
    schema: Arc<Schema>,
    objects: Mutex<Objects>,
    problems: Mutex<Diagnostics>,
    pub(crate) lookups: AtomicUsize,
}

/// What one phase came to.
pub(crate) struct Walked {
    pub(crate) engine: Arc<Engine>,
    pub(crate) evaluator: Arc<dyn Evaluator>,
    pub(crate) problems: Diagnostics,
    /// The configuration of each instance, by address.
    pub(crate) configs: BTreeMap<String, Value>,
    /// The provider instance of each, by address.
    pub(crate) providers: BTreeMap<String, String>,
    pub(crate) outputs: BTreeMap<String, Value>,
}

impl Walked {
    /// A known output as JSON.
    pub(crate) fn output(&self, name: &str) -> String {
        assert!(!self.problems.has_errors(), "{}", self.problems);
        json::encode_plain(&self.outputs[name]).expect("the output is known")
    }
}

pub(crate) fn plan(text: &str) -> Walked {
    walk(&program(load(text).expect("the configuration loads")), Phase::Plan, data_schema())
}

pub(crate) fn walk(program: &Arc<HclProgram>, phase: Phase, block: Block) -> Walked {
    let schema = Arc::new(Schema { version: 0, block });
    let engine =
        Arc::new(Engine { phase, schema, objects: Mutex::default(), problems: Mutex::default(), lookups: 0.into() });
    let evaluator = program.clone().evaluator(engine.clone());
    let (configs, providers, outputs) = Default::default();
    let mut walked = Walked { engine, evaluator, problems: Diagnostics::new(), configs, providers, outputs };
    let mut succeeded = HashMap::new();
    for (node, _) in program.outline().iter() {
        _ = visit(program, node, &mut walked, &mut succeeded);
    }
    let outputs = program.outline().outputs.iter();
    walked.outputs =
        outputs.filter_map(|(name, node)| Some((name.clone(), walked.evaluator.output(*node)?.value))).collect();
    walked.problems.extend(walked.engine.problems.lock().expect("no test thread panicked").iter().cloned());
    walked
}

fn visit(program: &HclProgram, node: NodeId, walked: &mut Walked, succeeded: &mut HashMap<NodeId, bool>) -> bool {
    if let Some(known) = succeeded.get(&node) {
        return *known;
    }
    let failed = program.outline()[node].needs.iter().filter(|need| !visit(program, **need, walked, succeeded)).count();
    let ready = failed == 0 || walked.engine.phase == Phase::Validate;
    let outcome = ready.then(|| evaluate(program, node, walked)).and_then(|outcome| walked.problems.absorb(outcome));
    succeeded.insert(node, outcome.is_some());
    outcome.is_some()
}

fn evaluate(program: &HclProgram, node: NodeId, walked: &mut Walked) -> Result<(), Diagnostics> {
    let Walked { engine, evaluator, configs, providers, .. } = walked;
    let resource = match &program.outline()[node].kind {
        NodeKind::Value | NodeKind::Triggers(_) => return evaluator.evaluate(node),
        NodeKind::Action(_) => return evaluator.expand(node).map(drop),
        NodeKind::Functions(_) => return Ok(()),
        NodeKind::Provider(_) => return Ok(()),
        NodeKind::Resource(resource) => resource,
    };
    for instance in evaluator.expand(node)? {
        let addr = instance.addr;
        evaluator.preconditions(node, &addr)?;
        let config = evaluator.instance_config(node, &addr, &engine.schema.block)?.config;
        let mut attributes = config.entries().cloned().unwrap_or_default();
        attributes.insert("id".into(), Value::unknown(Type::String));
        let object = Value::object(attributes);
        evaluator.postconditions(node, &addr, &object)?;
        providers.insert(
            addr.to_string(),
            format!("{}{}", program.outline()[resource.provider].name, instance.provider_key),
        );
        configs.insert(addr.to_string(), config);
        engine
            .objects
            .lock()
            .expect("no test thread panicked")
            .entry((node, addr.module))
            .or_default()
            .insert(addr.key, object);
    }
    Ok(())
}

impl EvalContext for Engine {
    fn phase(&self) -> Phase {
        self.phase
    }

    fn plan_time(&self) -> SystemTime {
        SystemTime::UNIX_EPOCH
    }

    fn objects(&self, block: NodeId, module: &ModuleInstance) -> Arc<BTreeMap<InstanceKey, Value>> {
        self.lookups.fetch_add(1, Ordering::Relaxed);
        Arc::new(
            self.objects
                .lock()
                .expect("no test thread panicked")
                .get(&(block, module.clone()))
                .cloned()
                .unwrap_or_default(),
        )
    }

    fn schema(&self, _block: NodeId) -> Option<Arc<Schema>> {
        Some(self.schema.clone())
    }

    fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        Err(Diagnostic::error("No plugins", format!("The stand-in cannot start {provider}.")).into())
    }

    fn call_function(&self, provider: &ProviderAddr, _: &str, _: &[Value]) -> Result<Value, FunctionError> {
        Err(FunctionError { message: format!("the stand-in cannot start {provider}"), argument: None })
    }

    fn warn(&self, warning: Diagnostic) {
        self.problems.lock().expect("no test thread panicked").push(warning);
    }
}

/// The titles of `problems`, in order.
pub(crate) fn summaries(problems: &Diagnostics) -> Vec<&str> {
    problems.iter().map(|problem| problem.summary.as_str()).collect()
}
