//! Runs a program in a unit test: no provider, no state, no async.
//!
//! ```
//! use terrane_sdk::prelude::*;
//!
//! fn infra(cx: &mut Context) -> Result<()> {
//!     let key = cx.resource_with("terraform_data", "key", value!({}), Options::new().protect());
//!     cx.resource("terraform_data", "user", value!({ "input": key.id() }));
//!     Ok(())
//! }
//!
//! let preview = Mocks::new().preview(infra)?;
//! assert!(preview.resource("terraform_data.key").protect);
//! assert_eq!(preview.resource("terraform_data.user").dependencies, ["terraform_data.key"]);
//! assert!(!preview.resource("terraform_data.user").inputs.get("input").is_known());
//! # Ok::<_, Diagnostics>(())
//! ```
//!
//! Mocks have no schemas. So arguments are not checked, and are seen as the program has given them: a single block is
//! an object, and what is unset is absent.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use terrane_model::value::{self as raw, Type};
use terrane_model::{
    Code, Diagnostic, Diagnostics, Evaluator, IgnoreChanges, Instance, InstanceAddr, ModuleInstance, NodeId, Outline,
    Phase, ResourceNode,
};

use crate::data::from_json;
use crate::evaluation::World;
use crate::evaluator::SdkEvaluator;
use crate::record::{Config, Declaration, Declared, Graph, Role, record};
use crate::{Context, Json, Map, Value, json};

type MockFunction<'a> = Box<dyn Fn(&Call) -> crate::Result<Json> + 'a>;

/// Two closures in the place of every provider.
///
/// What they return is laid over the inputs. An attribute that neither has is null, or for a resource in a preview,
/// unknown.
#[must_use]
pub struct Mocks<'a> {
    stack: String,
    config: Config,
    new_resource: MockFunction<'a>,
    call: MockFunction<'a>,
}

/// What a mock is asked about.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Call {
    /// The type, such as `google_container_cluster`.
    pub kind: String,
    /// The name that the program has given it.
    pub name: String,
    /// Its address, such as `module.a.data.google_container_cluster.main`.
    pub address: String,
    /// Its arguments. For a `get`, that is only `id`.
    pub inputs: Value,
}

/// A resource, a lookup or a `get`, as the program has declared it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Registered {
    /// Its arguments.
    pub inputs: Value,
    /// The addresses, without keys, of the resources that it waits for directly, in order.
    pub dependencies: Vec<String>,
    /// The address of its provider's configuration.
    pub provider: String,
    /// The settings of that. They are null if the program gives none.
    pub provider_settings: Value,
    /// Whether it is protected, by itself or by a parent.
    pub protect: bool,
    /// Whether it has this option.
    pub create_before_destroy: bool,
    /// The paths whose changes are ignored, such as `labels["env"]`; or `*`.
    pub ignore_changes: Vec<String>,
    /// The id of the object to adopt or to get.
    pub import_id: Option<String>,
    /// Its own earlier names and addresses.
    pub aliases: Vec<String>,
    /// The addresses of those with which it is replaced.
    pub replace_with: Vec<String>,
}

/// What came of a run with mocks.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Mocked {
    /// By address.
    pub resources: Map<Registered>,
    /// What the program exports.
    pub outputs: Map<Value>,
    /// The addresses, without keys, of the resources that a preview leaves to a later round. They are not among the
    /// `resources`, and the outputs that need them are not among the `outputs`.
    pub waiting: Vec<String>,
}

impl Mocked {
    /// One of the resources.
    ///
    /// # Panics
    /// If there is none at `address`.
    #[track_caller]
    pub fn resource(&self, address: &str) -> &Registered {
        among(&self.resources, address)
    }

    /// One of the outputs.
    ///
    /// # Panics
    /// If there is none named `name`.
    #[track_caller]
    pub fn output(&self, name: &str) -> &Value {
        among(&self.outputs, name)
    }
}

#[track_caller]
fn among<'a, T>(all: &'a Map<T>, key: &str) -> &'a T {
    let Some(found) = all.get(key) else { panic!("{key:?} is not among {:?}", all.keys()) };
    found
}

impl Default for Mocks<'_> {
    fn default() -> Self {
        let plain = || Box::new(|_: &Call| Ok(json!({})));
        Self { stack: "default".into(), config: Config::default(), new_resource: plain(), call: plain() }
    }
}

impl<'a> Mocks<'a> {
    /// Mocks that add only an `id`, which is `NAME-id`.
    pub fn new() -> Self {
        Self::default()
    }

    /// Names the stack, instead of `default`.
    pub fn stack(self, name: impl Into<String>) -> Self {
        Self { stack: name.into(), ..self }
    }

    /// Gives the program a value for `key`.
    pub fn config(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.config.insert_json(key, &value.into());
        self
    }

    /// Gives the attributes of each new resource, as an object. A preview does not ask.
    pub fn new_resource(self, answer: impl Fn(&Call) -> crate::Result<Json> + 'a) -> Self {
        Self { new_resource: Box::new(answer), ..self }
    }

    /// Gives the attributes of each lookup and each `get`, as an object. A preview asks only about those that depend
    /// on no new resource.
    pub fn lookup(self, answer: impl Fn(&Call) -> crate::Result<Json> + 'a) -> Self {
        Self { call: Box::new(answer), ..self }
    }

    /// Runs `program` as the preview of an empty stack would.
    pub fn preview(
        &self,
        program: impl FnOnce(&mut Context) -> crate::Result<()>,
    ) -> Result<Mocked, crate::Diagnostics> {
        self.run(program, true).map_err(crate::Diagnostics::of)
    }

    /// Runs `program` as the first `up` of a stack would.
    pub fn up(&self, program: impl FnOnce(&mut Context) -> crate::Result<()>) -> Result<Mocked, crate::Diagnostics> {
        self.run(program, false).map_err(crate::Diagnostics::of)
    }

    fn run(
        &self,
        program: impl FnOnce(&mut Context) -> crate::Result<()>,
        is_preview: bool,
    ) -> Result<Mocked, Diagnostics> {
        let graph = record(&self.stack, self.config.clone(), program)?;
        let graph = Arc::new(graph);
        let world = Arc::new(Pretended { is_preview, objects: Mutex::default() });
        let walk = SdkEvaluator::new(Arc::clone(&graph), world.clone(), Phase::Plan);
        let mut run = MockRun { mocks: self, graph: &graph, world: &world, walk, mocked: Mocked::default() };
        let may_wait = |error: &Diagnostic| is_preview && error.code.and_then(Code::deferral_reason).is_some();
        let mut waiting = BTreeSet::new();
        for id in order(&graph.outline)? {
            let node = &graph.outline[id];
            if !node.waits_for().any(|need| waiting.contains(&need)) {
                match run.visit(id) {
                    Ok(()) => continue,
                    Err(errors) if errors.iter().all(may_wait) => {}
                    Err(errors) => return Err(errors.map(|error| error.or_at(node.span.as_ref()))),
                }
            }
            waiting.insert(id);
            run.mocked.waiting.extend(node.resource().map(|block| block.addr.to_string()));
        }
        Ok(run.mocked)
    }
}

impl std::fmt::Debug for Mocks<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Mocks").field("stack", &self.stack).finish_non_exhaustive()
    }
}

struct Pretended {
    is_preview: bool,
    objects: Mutex<HashMap<(NodeId, ModuleInstance), raw::Value>>,
}

impl World for Pretended {
    fn object(&self, node: NodeId, module: Option<&ModuleInstance>) -> raw::Value {
        let found = module.and_then(|module| self.objects.lock().get(&(node, module.clone())).cloned());
        found.unwrap_or_else(raw::Value::dynamic)
    }

    fn filler(&self, is_owned: bool) -> Option<raw::Value> {
        Some(if self.is_preview && is_owned { raw::Value::dynamic() } else { raw::Value::null(Type::Dynamic) })
    }
}

/// Every node after those that it waits for.
fn order(outline: &Outline) -> Result<Vec<NodeId>, Diagnostic> {
    let mut done = BTreeSet::new();
    let mut sorted = Vec::new();
    // Only a default provider or the contents of a component can be needed before they are declared, so this takes few
    // rounds.
    while sorted.len() < outline.nodes.len() {
        let before = sorted.len();
        for (id, node) in outline.iter() {
            if node.waits_for().all(|need| done.contains(&need)) && done.insert(id) {
                sorted.push(id);
            }
        }
        if sorted.len() == before {
            let stuck: BTreeSet<_> =
                outline.iter().filter(|(id, _)| !done.contains(id)).map(|(_, it)| &*it.name).collect();
            let names = Vec::from_iter(stuck).join(", ");
            return Err(Diagnostic::error(
                "Cycle",
                format!("These wait for each other, or for those that do: {names}."),
            ));
        }
    }
    Ok(sorted)
}

struct MockRun<'a> {
    mocks: &'a Mocks<'a>,
    graph: &'a Graph,
    world: &'a Pretended,
    walk: SdkEvaluator,
    mocked: Mocked,
}

impl MockRun<'_> {
    fn visit(&mut self, node: NodeId) -> Result<(), Diagnostics> {
        match (&self.graph.declarations[node.0], self.graph.outline[node].resource()) {
            (Declaration::Resource(declared), Some(block)) => {
                for instance in self.walk.expand(node)? {
                    self.instance(declared, block, instance)?;
                }
            }
            (Declaration::Export { name, .. }, _) => {
                self.walk.evaluate(node)?;
                self.mocked.outputs.extend(self.walk.output(node).map(|output| (name.clone(), Value(output.marked()))));
            }
            _ => self.walk.evaluate(node)?,
        }
        Ok(())
    }

    fn instance(&mut self, declared: &Declared, block: &ResourceNode, instance: Instance) -> Result<(), Diagnostics> {
        let (node, Instance { addr, import, .. }) = (declared.target.node, instance);
        let import_id = import.map(|by| by.to_string());
        let inputs = match (&declared.role, &import_id) {
            (Role::Get(_), Some(id)) => raw::Value::object([("id", id.as_str().into())]),
            _ => self.walk.arguments(node, &addr)?,
        };
        let kind = addr.resource.type_name.to_string();
        let name = addr.resource.name.to_string();
        let call = Call { kind, name, address: addr.to_string(), inputs: Value(inputs) };
        let needed = self.needed(node);
        let must_wait = || !call.inputs.is_known() || needed.values().any(|is_owned| *is_owned);
        let object = match (declared.target.is_owned, self.world.is_preview) {
            (true, true) => call.inputs.0.clone(),
            (true, false) => answered(&self.mocks.new_resource, &call, &addr)?,
            (false, true) if must_wait() => raw::Value::dynamic(),
            (false, _) => answered(&self.mocks.call, &call, &addr)?,
        };
        self.world.objects.lock().insert((node, addr.module.clone()), object);

        let registered = Registered {
            inputs: call.inputs,
            dependencies: needed.into_keys().collect(),
            provider: self.graph.outline[block.provider].name.clone(),
            provider_settings: self.walk.settings(block.provider)?.map_or_else(Value::null, Value),
            protect: block.lifecycle.prevent_destroy,
            create_before_destroy: block.lifecycle.create_before_destroy,
            ignore_changes: match &declared.lifecycle.ignore_changes {
                IgnoreChanges::All => vec!["*".into()],
                IgnoreChanges::Paths(paths) => paths.iter().map(|it| it.to_string().split_off(1)).collect(),
            },
            import_id,
            aliases: declared.aliases.clone(),
            replace_with: self.walk.watched(node, &addr)?.replace_with.iter().map(ToString::to_string).collect(),
        };
        self.mocked.resources.insert(call.address, registered);
        Ok(())
    }

    /// The resources that `node` waits for with no other in between, and whether the program makes each.
    fn needed(&self, node: NodeId) -> BTreeMap<String, bool> {
        let outline = &self.graph.outline;
        let mut found = BTreeMap::new();
        let mut seen = BTreeSet::new();
        let mut pending = Vec::from_iter(outline[node].waits_for());
        while let Some(next) = pending.pop() {
            match &self.graph.declarations[next.0] {
                Declaration::Resource(other) => drop(found.insert(outline[next].name.clone(), other.target.is_owned)),
                _ if seen.insert(next) => pending.extend(outline[next].waits_for()),
                _ => {}
            }
        }
        found
    }
}

/// The inputs of `call`, with an `id` and with what `mock` says.
fn answered(mock: &MockFunction<'_>, call: &Call, addr: &InstanceAddr) -> Result<raw::Value, Diagnostic> {
    let failed = |why: &dyn std::error::Error| Diagnostic::from_error("A mock failed", why).about(addr);
    let answer = from_json(&mock(call).map_err(|why| failed(&*why))?).map_err(|why| failed(&why))?;
    let said = answer.entries().ok_or_else(|| failed(&raw::PathError::new("it must return an object")))?;
    let inputs = &call.inputs.0;
    let mut all = BTreeMap::<raw::Str, raw::Value>::from([("id".into(), format!("{}-id", call.name).into())]);
    all.extend(inputs.entries().into_iter().flatten().chain(said).map(|(name, it)| (name.clone(), it.clone())));
    Ok(raw::Value::object(all).with_marked_paths(&inputs.marked_paths()))
}
