//! A Spec as the engine sees it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use sha2::{Digest, Sha256};
use terrane_hcl::syntax::{Body, Expr};
use terrane_hcl::{Files, decode_body};
use terrane_model::value::{Path, Step, Value, json};
use terrane_model::{
    Block, BlockAddr, Desired, Diagnostic, Diagnostics, Evaluator, Expansion, Host, InstanceAddr, InstanceKey,
    Lifecycle, ModuleInstance, ModulePath, Node, NodeId, NodeKind, Outline, Phase, Program, ProviderAddr, Repetition,
    ResourceNode, Source, Span, Version,
};

use crate::address;
use crate::reference::Reference;
use crate::spec::{self, Provider, Resource};
use crate::yaml::{self, Content};

/// The [`Program`] that a Spec describes.
pub struct SpecProgram {
    source: Arc<Source>,
    files: Arc<dyn Files>,
    outline: Outline,
    /// The first nodes of the outline are these, in this order. The rest are provider configurations.
    resources: Vec<Resource>,
    ids: HashMap<String, NodeId>,
    /// Each provider configuration's node, and the first resource that carries it.
    providers: BTreeMap<ProviderAddr, (NodeId, usize)>,
}

impl SpecProgram {
    /// Reads a Spec. Its strings are templates, whose functions can read `files`.
    pub fn parse(source: &Arc<Source>, files: Arc<dyn Files>) -> Result<Self, Diagnostics> {
        let resources = spec::read(source)?;
        let mut problems = Diagnostics::new();
        let mut ids = HashMap::new();
        for (index, resource) in resources.iter().enumerate() {
            if let Some(NodeId(first)) = ids.insert(resource.id.clone(), NodeId(index)) {
                let detail =
                    format!("The id {:?} is used at {} too. Each must be unique.", resource.id, resources[first].span);
                problems.push(Diagnostic::error("Duplicate resource id", detail).at(&resource.span));
            }
        }
        let (source, outline, providers) = (Arc::clone(source), Outline::default(), BTreeMap::new());
        let mut program = Self { source, files, outline, resources, ids, providers };
        (0..program.resources.len()).for_each(|index| program.add_resource(index, &mut problems));
        program.add_providers();
        problems.into_result().map(|_| program)
    }

    /// The text that it was read from.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// Each provider configuration, with the exact version that it is for.
    pub fn providers(&self) -> impl Iterator<Item = (&ProviderAddr, &Version)> {
        self.providers.iter().map(|(addr, (_, carrier))| (addr, &self.resources[*carrier].provider.version))
    }

    fn add_resource(&mut self, index: usize, problems: &mut Diagnostics) {
        let (resource, next) = (&self.resources[index], NodeId(self.resources.len() + self.providers.len()));
        let addr = self.provider_addr(&resource.provider);
        let provider = self.providers.entry(addr).or_insert((next, index)).0;
        let depends_on = resource.depends_on.iter().filter_map(|id| {
            let unknown = || {
                Diagnostic::error(
                    "Reference to undeclared resource",
                    "dependsOn lists ids of this Spec, and this is none of them.",
                )
            };
            problems.absorb(id.as_str().and_then(|id| self.ids.get(id).copied()).ok_or_else(|| unknown().at(&id.span)))
        });
        let depends_on = depends_on.collect();
        let mut needs = Vec::new();
        let mut pending: Vec<_> = resource.attributes.iter().collect();
        while let Some(node) = pending.pop() {
            needs.extend(
                Reference::parse(node, &self.ids).and_then(|found| problems.absorb(found)).map(|found| found.target),
            );
            pending.extend(node.children());
        }
        let kind = NodeKind::Resource(ResourceNode {
            addr: BlockAddr { module: ModulePath::root(), resource: address::of(&resource.id, &resource.kind) },
            provider,
            depends_on,
            module_depends_on: Vec::new(),
            repetition: Repetition::Single,
            lifecycle: Lifecycle::default(),
            in_check: false,
        });
        self.outline.push(Node { kind, name: resource.id.clone(), needs, span: Some(resource.span.clone()) });
    }

    /// The default configuration is one without settings, so it can be made again after its last resource has left
    /// the Spec. Any other gets an alias from its version and settings.
    fn provider_addr(&self, provider: &Provider) -> ProviderAddr {
        let default = ProviderAddr::default_for(provider.source.clone());
        let taken = self.providers.get(&default).map(|(_, carrier)| &self.resources[*carrier].provider.version);
        if provider.meta.is_none() && taken.is_none_or(|version| *version == provider.version) {
            return default;
        }
        let settings = provider.meta.as_ref().and_then(|meta| json::encode_plain(&meta.to_value()).ok());
        let digest = Sha256::digest(format!("{} {}", provider.version, settings.unwrap_or_default()));
        // Few digits, as the settings hold secrets and addresses are shown.
        let alias = digest[..6].iter().fold("config_".to_owned(), |alias, byte| format!("{alias}{byte:02x}"));
        ProviderAddr { alias: Some(alias.into()), ..default }
    }

    fn add_providers(&mut self) {
        let mut providers: Vec<_> = self.providers.iter().collect();
        providers.sort_by_key(|(_, (node, _))| *node);
        for (addr, (_, carrier)) in providers {
            let span = self.resources[*carrier].provider.meta.as_ref().map(|meta| meta.span.clone());
            self.outline.push(Node {
                kind: NodeKind::Provider(addr.clone()),
                name: addr.to_string(),
                needs: Vec::new(),
                span,
            });
        }
    }

    /// What is written for a node, and the resource that it is written in.
    fn body(&self, node: NodeId) -> Option<(Option<&yaml::Node>, &Resource)> {
        if let Some(resource) = self.resources.get(node.0) {
            return Some((resource.attributes.as_ref(), resource));
        }
        let NodeKind::Provider(addr) = &self.outline[node].kind else { return None };
        let carrier = &self.resources[self.providers.get(addr)?.1];
        Some((carrier.provider.meta.as_ref(), carrier))
    }
}

impl Program for SpecProgram {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluator(self: Arc<Self>, host: Arc<dyn Host>) -> Arc<dyn Evaluator> {
        Arc::new(Walk { program: self, host })
    }

    fn locate(&self, node: NodeId, path: &Path) -> Option<Span> {
        let Step::Attribute(name) = path.first()? else { return None };
        Some(self.body(node)?.0?.get(name)?.span.clone())
    }
}

struct Walk {
    program: Arc<SpecProgram>,
    host: Arc<dyn Host>,
}

impl Walk {
    fn decode(&self, node: NodeId, schema: &Block) -> Result<Value, Diagnostics> {
        let Some((written, resource)) = self.program.body(node) else { return Ok(schema.empty_value()) };
        let mut problems = Diagnostics::new();
        let refers = self.program.outline[node].resource().is_some();
        let object = match written {
            Some(written) => self.expression(written, refers, &mut problems),
            None => Expr::json_object([], resource.span.clone()),
        };
        problems.into_result()?;
        let body = Body::from_json(&object, resource.span.clone())?;
        decode_body(&body, schema, Arc::clone(&self.program.files), self.host.phase() == Phase::Apply)
    }

    /// What a reference gives stands as a literal, so it is never read as a template.
    fn expression(&self, node: &yaml::Node, refers: bool, problems: &mut Diagnostics) -> Expr {
        let span = node.span.clone();
        if let Some(reference) = Reference::parse(node, &self.program.ids).filter(|_| refers) {
            let value = reference.and_then(|reference| reference.resolve(&self.object(reference.target)));
            return Expr::literal(problems.absorb(value).unwrap_or_else(Value::dynamic), span);
        }
        match &node.content {
            Content::Scalar(value) => match value.as_str() {
                Some(text) => Expr::json_string(text, span),
                None => Expr::literal(value.clone(), span),
            },
            Content::List(items) => {
                Expr::json_array(items.iter().map(|item| self.expression(item, refers, problems)), span)
            }
            Content::Map(entries) => {
                let pairs = entries.iter().map(|entry| {
                    (
                        Expr::json_string(&entry.key, entry.key_span.clone()),
                        self.expression(&entry.value, refers, problems),
                    )
                });
                Expr::json_object(pairs, span)
            }
        }
    }

    fn object(&self, node: NodeId) -> Value {
        self.host.objects(node, &ModuleInstance::root()).get(&InstanceKey::None).cloned().unwrap_or_else(Value::dynamic)
    }
}

impl Evaluator for Walk {
    fn settle(&self, _node: NodeId) -> Result<(), Diagnostics> {
        Ok(())
    }

    fn expand(&self, node: NodeId) -> Result<Expansion, Diagnostics> {
        let instances = self.program.outline[node].resource().map(|block| {
            InstanceAddr {
                module: ModuleInstance::root(),
                resource: block.addr.resource.clone(),
                key: InstanceKey::None,
            }
            .into()
        });
        Ok(Expansion::Known(instances.into_iter().collect()))
    }

    fn desired(&self, node: NodeId, _addr: &InstanceAddr, schema: &Block) -> Result<Desired, Diagnostics> {
        Ok(Desired { config: self.decode(node, schema)?, replace_triggers: Vec::new() })
    }

    fn provider_config(&self, node: NodeId, _key: &InstanceKey, schema: &Block) -> Result<Value, Diagnostics> {
        self.decode(node, schema)
    }
}
