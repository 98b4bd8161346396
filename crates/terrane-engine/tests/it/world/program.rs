//! A program without a language: a list of things, each of which may hold the ids of others.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use terrane_model::value::{Marks, Path, Step, Type, Value};
use terrane_model::{
    Awaited, Block, BlockAddr, Code, Diagnostic, Diagnostics, EvalContext, Evaluator, IgnoreChanges, ImportBy,
    Instance, InstanceAddr, InstanceConfig, InstanceKey, Lifecycle, LocalExec, ModuleInstance, Node, NodeId, NodeKind,
    Outline, Phase, Program, ProviderAddr, ProviderSource, Provisioner, ProvisionerWork, Repetition, ResourceNode,
    Span, When,
};

#[derive(Clone, Debug, Default)]
pub(crate) struct Thing {
    pub(crate) name: String,
    /// `data.` or `ephemeral.`, unless it is managed.
    pub(crate) prefix: &'static str,
    pub(crate) count: Option<usize>,
    /// Things whose first id it holds.
    pub(crate) reads: Vec<String>,
    pub(crate) depends_on: Vec<String>,
    /// Changes in place.
    pub(crate) size: i64,
    /// Its size is the zone of the first thing that it reads.
    pub(crate) copies_zone: bool,
    /// A change of zone is ignored.
    pub(crate) ignores_zone: bool,
    /// Forces a replacement.
    pub(crate) zone: i64,
    pub(crate) create_first: bool,
    /// A command to run after its creation.
    pub(crate) provisioner: Option<&'static str>,
    /// It lives in a provider that is configured with the id of this other thing.
    pub(crate) inside: Option<String>,
    /// The id of an object to import.
    pub(crate) import: Option<String>,
    /// Its count is never known.
    pub(crate) unknown_count: bool,
    /// Its count is not known before the id of this thing is, which it also reads.
    pub(crate) counts_by: Option<String>,
    /// A count that is not known is taken for zero.
    pub(crate) guesses_count: bool,
    /// Its configuration cannot be evaluated.
    pub(crate) broken: bool,
}

/// `depth` things of `width` instances, each of which holds an id of the one before.
pub(crate) fn layers(depth: usize, width: usize) -> Vec<Thing> {
    let layer = |index: usize| {
        let reads = index.checked_sub(1).map(|above| format!("layer{above}")).into_iter().collect();
        Thing { reads, ..thing(&format!("layer{index}")).times(width) }
    };
    (0..depth).map(layer).collect()
}

pub(crate) fn thing(name: &str) -> Thing {
    Thing { name: name.into(), ..Thing::default() }
}

impl Thing {
    fn address(&self) -> String {
        format!("{}thing.{}", self.prefix, self.name)
    }

    pub(crate) fn times(self, count: usize) -> Self {
        Self { count: Some(count), ..self }
    }

    pub(crate) fn counting_by(self, other: &str) -> Self {
        Self { counts_by: Some(other.into()), ..self.reading(other) }
    }

    pub(crate) fn reading(mut self, other: &str) -> Self {
        self.reads.push(other.into());
        self
    }
}

pub(crate) struct Sketch {
    things: Vec<Thing>,
    outline: Outline,
    pub(crate) evaluations: AtomicUsize,
}

impl Sketch {
    /// The first nodes are the things. Then come the two providers.
    pub(crate) fn new(things: &[Thing]) -> Arc<Self> {
        let ids: BTreeMap<_, _> = things.iter().enumerate().map(|(i, thing)| (&thing.name, NodeId(i))).collect();
        let mut outline = Outline::default();
        for thing in things {
            let ignored = thing.ignores_zone.then(|| Path(vec![Step::Attribute("zone".into())]));
            let kind = NodeKind::Resource(ResourceNode {
                addr: thing.address().parse::<BlockAddr>().unwrap(),
                provider: NodeId(things.len() + usize::from(thing.inside.is_some())),
                depends_on: thing.depends_on.iter().map(|name| ids[name]).collect(),
                module_depends_on: Vec::new(),
                repetition: if thing.count.is_some() { Repetition::Count } else { Repetition::Single },
                lifecycle: Lifecycle {
                    create_before_destroy: thing.create_first,
                    ignore_changes: IgnoreChanges::Paths(ignored.into_iter().collect()),
                    ..Lifecycle::default()
                },
                in_check: false,
            });
            let needs = thing.reads.iter().map(|name| ids[name]).collect();
            outline.push(Node { kind, name: thing.name.clone(), needs, span: None });
        }
        let hosts = things.iter().filter_map(|thing| Some(ids[thing.inside.as_ref()?])).take(1).collect();
        for (name, needs) in [("outer", Vec::new()), ("inner", hosts)] {
            let kind = NodeKind::Provider(ProviderAddr::default_for(ProviderSource::implied(name)));
            outline.push(Node { kind, name: name.into(), needs, span: None });
        }
        Arc::new(Self { things: things.to_vec(), outline, evaluations: AtomicUsize::new(0) })
    }

    fn counted(&self, node: NodeId) -> Option<NodeId> {
        let name = self.things[node.0].counts_by.as_ref()?;
        self.things.iter().position(|other| other.name == *name).map(NodeId)
    }
}

impl Program for Sketch {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluator(self: Arc<Self>, eval_context: Arc<dyn EvalContext>) -> Arc<dyn Evaluator> {
        Arc::new(Walk { sketch: self, eval_context })
    }

    fn awaited(&self, node: NodeId, _span: Option<&Span>) -> Option<Awaited> {
        Some(Awaited { text: "a count".into(), needs: Vec::from_iter(self.counted(node)) })
    }
}

struct Walk {
    sketch: Arc<Sketch>,
    eval_context: Arc<dyn EvalContext>,
}

impl Walk {
    fn validating(&self) -> bool {
        self.eval_context.phase() == Phase::Validate
    }

    fn knows_count(&self, node: NodeId) -> bool {
        let objects = self.sketch.counted(node).map(|other| self.eval_context.objects(other, &ModuleInstance::root()));
        let has_id = |object: &Value| object.get("id").is_some_and(Value::is_known);
        !self.sketch.things[node.0].unknown_count && objects.is_none_or(|all| all.values().next().is_none_or(has_id))
    }

    fn size(&self, node: NodeId) -> Value {
        let thing = &self.sketch.things[node.0];
        let Some(other) = self.sketch.outline[node].needs.first().filter(|_| thing.copies_zone) else {
            return thing.size.into();
        };
        let objects = self.eval_context.objects(*other, &ModuleInstance::root());
        objects.values().next().and_then(|it| it.get("zone")).cloned().unwrap_or(Value::unknown(Type::Number))
    }

    fn ids(&self, node: NodeId) -> Value {
        let first_id = |need: &NodeId| {
            let objects = self.eval_context.objects(*need, &ModuleInstance::root());
            let first = objects.values().next()?;
            Some(first.get("id").map_or(Value::unknown(Type::String), Value::unmarked_deep))
        };
        Value::list(Type::String, self.sketch.outline[node].needs.iter().filter_map(first_id))
    }
}

impl Evaluator for Walk {
    fn evaluate(&self, _node: NodeId) -> Result<(), Diagnostics> {
        Ok(())
    }

    fn expand(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics> {
        let thing = &self.sketch.things[node.0];
        let keys = match thing.count {
            _ if self.validating() => vec![InstanceKey::None],
            _ if !self.knows_count(node) && thing.guesses_count => Vec::new(),
            _ if !self.knows_count(node) => {
                return Err(Diagnostic::error("Invalid count argument", "").with_code(Code::UnknownKeys).into());
            }
            Some(count) => (0..count).map(InstanceKey::Int).collect(),
            None => vec![InstanceKey::None],
        };
        let single: InstanceAddr = thing.address().parse().unwrap();
        let import = thing.import.clone().map(ImportBy::Id);
        let instance = |key| Instance { import: import.clone(), ..InstanceAddr { key, ..single.clone() }.into() };
        Ok(keys.into_iter().map(instance).collect())
    }

    fn instance_config(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        _schema: &Block,
    ) -> Result<InstanceConfig, Diagnostics> {
        self.sketch.evaluations.fetch_add(1, Ordering::Relaxed);
        let thing = &self.sketch.things[node.0];
        if thing.broken && !self.validating() {
            return Err(Diagnostic::error("Broken", "").into());
        }
        let config = Value::object([
            ("id", Value::null(Type::String)),
            ("name", format!("{}{}", thing.name, addr.key).into()),
            ("size", self.size(node)),
            ("upstream", self.ids(node)),
            ("zone", thing.zone.into()),
        ]);
        Ok(config.into())
    }

    fn provisioner(
        &self,
        node: NodeId,
        _: &InstanceAddr,
        when: When,
        index: usize,
        _: &Value,
    ) -> Result<Option<Provisioner>, Diagnostics> {
        let command = if when == When::Create && index == 0 { self.sketch.things[node.0].provisioner } else { None };
        let provisioner = |command: &str| Provisioner {
            work: ProvisionerWork::Local(LocalExec {
                command: command.into(),
                interpreter: Vec::new(),
                working_dir: None,
                environment: BTreeMap::new(),
            }),
            continue_on_failure: false,
            quiet: false,
            marks: Marks::NONE,
            span: None,
        };
        Ok(command.map(provisioner))
    }

    fn provider_config(&self, node: NodeId, _key: &InstanceKey, _schema: &Block) -> Result<Value, Diagnostics> {
        Ok(Value::object([("upstream", self.ids(node))]))
    }
}
