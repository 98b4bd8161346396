//! A program of named manifests. The string `$name.key.key` reads another's `object`, a string that starts with `!`
//! is sensitive, and each manifest depends on those whose names start with `first`.

use std::sync::Arc;

use serde_json::Value as Json;
use terrane_kubernetes::{TYPE_NAME, source};
use terrane_model::value::{Marks, Value, json};
use terrane_model::{
    Block, Diagnostics, EvalContext, Evaluator, ImportBy, Instance, InstanceAddr, InstanceConfig, InstanceKey,
    Lifecycle, ModuleInstance, Node, NodeId, NodeKind, Outline, Program, ProviderAddr, Repetition, ResourceNode,
};

pub(crate) type Manifests<'a> = [(&'a str, &'a Json)];

pub(crate) struct Sketch {
    manifests: Vec<(String, Value)>,
    settings: Value,
    import_id: Option<String>,
    outline: Outline,
}

impl Sketch {
    pub(crate) fn new(manifests: &Manifests, settings: Value, import_id: Option<String>) -> Arc<Self> {
        let mut outline = Outline::default();
        for (name, manifest) in manifests {
            let needed = |other: &str| {
                other.starts_with("first") && !name.starts_with("first")
                    || manifest.to_string().contains(&format!("\"${other}."))
            };
            let needs = (0..manifests.len()).filter(|&i| needed(manifests[i].0)).map(NodeId).collect();
            let kind = NodeKind::Resource(ResourceNode {
                addr: format!("{TYPE_NAME}.{name}").parse().unwrap(),
                provider: NodeId(manifests.len()),
                depends_on: Vec::new(),
                module_depends_on: Vec::new(),
                repetition: Repetition::Single,
                lifecycle: Lifecycle { create_before_destroy: name.starts_with("eager"), ..Lifecycle::default() },
                in_check: false,
            });
            outline.push(Node { kind, name: (*name).into(), needs, span: None });
        }
        let kind = NodeKind::Provider(ProviderAddr::default_for(source()));
        outline.push(Node { kind, name: "kubernetes".into(), needs: Vec::new(), span: None });
        let decode = |(name, it): &(&str, &Json)| (name.to_string(), json::decode_plain(&it.to_string()).unwrap());
        Arc::new(Self { manifests: manifests.iter().map(decode).collect(), settings, import_id, outline })
    }
}

impl Program for Sketch {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluator(self: Arc<Self>, eval_context: Arc<dyn EvalContext>) -> Arc<dyn Evaluator> {
        Arc::new(Walk { sketch: self, eval_context })
    }
}

struct Walk {
    sketch: Arc<Sketch>,
    eval_context: Arc<dyn EvalContext>,
}

impl Walk {
    fn resolve(&self, value: &Value) -> Value {
        match value.as_str().and_then(|text| text.split_at_checked(1)) {
            Some(("!", secret)) => Value::string(secret).with_marks(Marks::SENSITIVE),
            Some(("$", reference)) => {
                let (name, keys) = reference.split_once('.').unwrap();
                let node = NodeId(self.sketch.manifests.iter().position(|(other, _)| other == name).unwrap());
                let objects = self.eval_context.objects(node, &ModuleInstance::root());
                let mut keys = ["object"].into_iter().chain(keys.split('.'));
                let found = objects.values().next().and_then(|all| keys.try_fold(all, |value, key| value.get(key)));
                found.cloned().unwrap_or_else(Value::dynamic)
            }
            _ => value.map_children(|child| self.resolve(child)),
        }
    }
}

impl Evaluator for Walk {
    fn evaluate(&self, _node: NodeId) -> Result<(), Diagnostics> {
        Ok(())
    }

    fn expand(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics> {
        let addr: InstanceAddr = format!("{TYPE_NAME}.{}", self.sketch.manifests[node.0].0).parse().unwrap();
        Ok(vec![Instance { import: self.sketch.import_id.clone().map(ImportBy::Id), ..addr.into() }])
    }

    fn instance_config(
        &self,
        node: NodeId,
        _addr: &InstanceAddr,
        schema: &Block,
    ) -> Result<InstanceConfig, Diagnostics> {
        let mut config = schema.empty_value().entries().unwrap().clone();
        config.insert("manifest".into(), self.resolve(&self.sketch.manifests[node.0].1));
        Ok(Value::object(config).into())
    }

    fn provider_config(&self, _node: NodeId, _key: &InstanceKey, _schema: &Block) -> Result<Value, Diagnostics> {
        Ok(self.sketch.settings.clone())
    }
}
