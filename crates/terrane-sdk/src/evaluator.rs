//! The [`Evaluator`] of a recorded program.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use terrane_model::value::{Marks, Path, Type, Value};
use terrane_model::{
    Awaited, Block, Code, Diagnostic, Diagnostics, EvalContext, Evaluator, IgnoreChanges, ImportBy, Instance,
    InstanceAddr, InstanceConfig, InstanceKey, ModuleInstance, NodeId, Outline, Output, Phase, Program, ProviderSource,
    ResourceAddr, Span, Watched,
};

use crate::evaluation::{Bindings, Evaluation, World};
use crate::expr::Expr;
use crate::field;
use crate::fit::fit;
use crate::handles::Module;
use crate::record::{Declaration, Declared, Graph, Role};

impl Program for Graph {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluator(self: Arc<Self>, eval_context: Arc<dyn EvalContext>) -> Arc<dyn Evaluator> {
        let phase = eval_context.phase();
        let converges = eval_context.enforces_conditions();
        Arc::new(SdkEvaluator { converges, ..SdkEvaluator::new(self, Arc::new(EngineWorld(eval_context)), phase) })
    }

    fn locate(&self, node: NodeId, path: &Path) -> Option<Span> {
        let arguments = match &self.declarations[node.0] {
            Declaration::Resource(resource) => resource.arguments(),
            Declaration::Provider { settings, .. } => settings.as_ref(),
            _ => None,
        };
        Some(arguments?.locate(path)?.span())
    }

    fn awaited(&self, node: NodeId, _span: Option<&Span>) -> Option<Awaited> {
        let name = &self.outline[node].name;
        let (text, expr) = match &self.declarations[node.0] {
            Declaration::Expansion { over, .. } => (format!("the keys of {name}"), over.as_ref()?),
            Declaration::Resource(resource) => (format!("the id to import as {name}"), resource.import.as_ref()?),
            _ => return None,
        };
        // The item of a loop comes from what its collection does.
        let needs = if expr.free().is_empty() {
            expr.sources().into_iter().map(|(_, source)| source).collect()
        } else {
            self.outline[node].needs.clone()
        };
        Some(Awaited { text, needs })
    }
}

impl Declared {
    fn arguments(&self) -> Option<&Expr> {
        match &self.role {
            Role::Manage(arguments) | Role::Lookup(arguments) => Some(arguments),
            Role::Get(_) => None,
        }
    }
}

struct EngineWorld(Arc<dyn EvalContext>);

impl World for EngineWorld {
    fn object(&self, node: NodeId, module: Option<&ModuleInstance>) -> Value {
        let found = module.and_then(|module| self.0.objects(node, module).get(&InstanceKey::None).cloned());
        found.unwrap_or_else(|| Value::unknown(self.0.schema(node).map_or(Type::Dynamic, |it| it.block.ty().clone())))
    }
}

type Instances = Arc<BTreeMap<ModuleInstance, Bindings>>;

/// One phase of a run.
pub(crate) struct SdkEvaluator {
    graph: Arc<Graph>,
    evaluation: Evaluation,
    phase: Phase,
    /// Whether this is a normal plan or apply, and not a refresh or a destroy.
    converges: bool,
    /// By the node of each expansion that has been evaluated.
    modules: Mutex<HashMap<NodeId, Instances>>,
    exports: Mutex<HashMap<NodeId, Value>>,
}

impl SdkEvaluator {
    pub(crate) fn new(graph: Arc<Graph>, world: Arc<dyn World>, phase: Phase) -> Self {
        Self {
            graph,
            evaluation: Evaluation::new(world),
            phase,
            converges: true,
            modules: Default::default(),
            exports: Default::default(),
        }
    }

    fn instances(&self, expansion: NodeId) -> Instances {
        self.modules.lock().get(&expansion).cloned().unwrap_or_default()
    }

    fn resource(&self, node: NodeId) -> Result<&Declared, Diagnostic> {
        match &self.graph.declarations[node.0] {
            Declaration::Resource(resource) => Ok(resource),
            _ => Err(Diagnostic::error("Evaluation failed unexpectedly", "The node is not a resource.")),
        }
    }

    fn bindings(&self, resource: &Declared, addr: &InstanceAddr) -> Bindings {
        self.instances(resource.target.module.expansion).get(&addr.module).cloned().unwrap_or_default()
    }

    fn expand_module(&self, module: &Module, over: Option<&Expr>) -> Result<(), Diagnostic> {
        let mut all = BTreeMap::new();
        let mut outcome = Ok(());
        let (Some(parent), Some(name)) = (&module.parent, module.path.last()) else {
            let root = [(ModuleInstance::root(), Bindings::default())];
            self.modules.lock().insert(module.expansion, Arc::new(root.into()));
            return outcome;
        };
        for (above, outer) in self.instances(parent.expansion).iter() {
            let mut add = |key, bindings| all.insert(above.child(name.clone(), key), bindings);
            let Some((binder, over)) = module.binder.as_ref().zip(over) else {
                add(InstanceKey::None, outer.clone());
                continue;
            };
            let collection = self.evaluation.value(over, outer);
            if self.phase == Phase::Validate {
                add(InstanceKey::None, outer.with(binder, Value::unknown(Type::String), Value::dynamic()));
                outcome = collection.map(drop);
                continue;
            }
            for (key, item) in keyed(&collection?)?.entries().into_iter().flatten() {
                add(InstanceKey::Str(key.clone()), outer.with(binder, key.clone().into(), item.clone()));
            }
        }
        self.modules.lock().insert(module.expansion, Arc::new(all));
        outcome
    }

    /// The id of the object to read or to adopt, if there is one by now.
    fn object_id(&self, resource: &Declared, bindings: &Bindings) -> Result<Option<String>, Diagnostic> {
        let (expr, is_import) = match (&resource.role, &resource.import) {
            (Role::Get(id), _) => (id, false),
            (_, Some(id)) if self.converges && self.phase == Phase::Plan => (id, true),
            _ => return Ok(None),
        };
        let id = self.evaluation.value(expr, bindings)?;
        let error = |why| Diagnostic::error("Invalid import id argument", format!("The id of the object {why}."));
        match id.as_str() {
            _ if !id.marks().is_empty() => Err(error("is secret, but progress and plans would show it")),
            Some(id) if !id.is_empty() => Ok(Some(id.into())),
            _ if !id.is_known() && is_import => {
                Err(error("is not known until apply, but an import is part of the plan")
                    .with_code(Code::UnknownArgument))
            }
            _ if !id.is_known() || id.is_null() && is_import => Ok(None),
            _ => Err(error("must be a string that is not empty")),
        }
    }

    /// The arguments of an instance, as the program has given them.
    pub(crate) fn arguments(&self, node: NodeId, addr: &InstanceAddr) -> Result<Value, Diagnostic> {
        let resource = self.resource(node)?;
        let Some(arguments) = resource.arguments() else { return Ok(Value::dynamic()) };
        let value = self.evaluation.value(arguments, &self.bindings(resource, addr))?;
        let is_manifest = &*addr.resource.type_name == ResourceAddr::KUBERNETES_TYPE;
        Ok(if is_manifest { rewrite(&value, &["manifest"], hide_secret_data) } else { value })
    }

    /// Absent for a provider that the program only implies.
    pub(crate) fn settings(&self, node: NodeId) -> Result<Option<Value>, Diagnostic> {
        let Declaration::Provider { settings: Some(settings), .. } = &self.graph.declarations[node.0] else {
            return Ok(None);
        };
        self.evaluation.value(settings, &Bindings::default()).map(Some)
    }
}

/// `collection`, if its keys can be part of addresses.
fn keyed(collection: &Value) -> Result<&Value, Diagnostic> {
    let error = |why| Diagnostic::error("Invalid for_each argument", format!("The keys of the collection {why}."));
    if !collection.marks().is_empty() {
        Err(error("are secret, but addresses would show them"))
    } else if !collection.is_known() {
        Err(error("are not known until apply").with_code(Code::UnknownKeys))
    } else if collection.entries().is_none() && !collection.is_null() {
        Err(error("must be those of a map"))
    } else {
        Ok(collection)
    }
}

/// `object` with each of its members that is among `names` changed.
fn rewrite(object: &Value, names: &[&str], change: impl Fn(&Value) -> Value) -> Value {
    let Some(entries) = object.entries() else { return object.clone() };
    let one = |name: &str, value: &Value| if names.contains(&name) { change(value) } else { value.clone() };
    object.with_entries(entries.iter().map(|(name, value)| (name.clone(), one(name, value))).collect())
}

/// Each value of a Secret is marked by itself, so that a plan can show the keys.
fn hide_secret_data(manifest: &Value) -> Value {
    let hide = |value: &Value| value.clone().with_marks(Marks::SENSITIVE);
    let may_be = |name, wanted| manifest.get(name).is_some_and(|it| !it.is_known() || it.as_str() == Some(wanted));
    if !may_be("apiVersion", "v1") || !may_be("kind", "Secret") {
        return manifest.clone();
    }
    let manifest = rewrite(manifest, &["metadata"], terrane_model::hide_secret_metadata);
    rewrite(&manifest, &["data", "stringData"], |data| data.map_children(hide))
}

impl Evaluator for SdkEvaluator {
    fn evaluate(&self, node: NodeId) -> Result<(), Diagnostics> {
        match &self.graph.declarations[node.0] {
            Declaration::Expansion { module, over } => self.expand_module(module, over.as_ref())?,
            Declaration::Export { value, .. } => {
                let value = self.evaluation.value(value, &Bindings::default())?;
                self.exports.lock().insert(node, value);
            }
            _ => {}
        }
        Ok(())
    }

    fn expand(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics> {
        let resource = self.resource(node)?;
        let modules = self.instances(resource.target.module.expansion);
        let instances = modules.iter().map(|(module, bindings)| {
            let addr = resource.target.instance_in(module.clone());
            Ok(Instance { import: self.object_id(resource, bindings)?.map(ImportBy::Id), ..addr.into() })
        });
        Ok(instances.collect::<Result<_, Diagnostic>>()?)
    }

    fn module_instances(&self, expansion: NodeId) -> Vec<ModuleInstance> {
        self.instances(expansion).keys().cloned().collect()
    }

    fn instance_config(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        schema: &Block,
    ) -> Result<InstanceConfig, Diagnostics> {
        if let Some(IgnoreChanges::Paths(paths)) =
            self.graph.outline[node].resource().map(|it| &it.lifecycle.ignore_changes)
        {
            let faults = paths.iter().filter_map(|path| {
                let why = field::check(path, schema.ty()).err()?;
                Some(Diagnostic::error("Invalid option", format!("Changes at {path} cannot be ignored: {why}.")))
            });
            faults.collect::<Diagnostics>().into_result()?;
        }
        let config = fit(&self.arguments(node, addr)?, schema)?;
        Ok(InstanceConfig { watched: self.watched(node, addr)?, ..config.into() })
    }

    fn watched(&self, node: NodeId, addr: &InstanceAddr) -> Result<Watched, Diagnostics> {
        let resource = self.resource(node)?;
        let bindings = Bindings::of_keys(&resource.target.module, &addr.module);
        let replace_with = resource.replace_with.iter().filter_map(|other| bindings.address(&other.target)).collect();
        Ok(Watched { triggers: Vec::new(), replace_with })
    }

    fn provider_config(&self, node: NodeId, _key: &InstanceKey, schema: &Block) -> Result<Value, Diagnostics> {
        let config = self.settings(node)?.map_or_else(|| Ok(schema.empty_value()), |given| fit(&given, schema))?;
        Ok(match (&self.graph.declarations[node.0], &self.graph.kubeconfig) {
            (Declaration::Provider { addr, .. }, Some(paths)) if addr.source == ProviderSource::kubernetes() => {
                rewrite(
                    &config,
                    &["kubeconfig_paths"],
                    |own| if own.is_null() { Value::string(paths) } else { own.clone() },
                )
            }
            _ => config,
        })
    }

    fn output(&self, node: NodeId) -> Option<Output> {
        let value = self.exports.lock().get(&node)?.clone();
        Some(Output { sensitive: !value.deep_marks().is_empty(), value: value.unmarked_deep(), deprecated: None })
    }
}
