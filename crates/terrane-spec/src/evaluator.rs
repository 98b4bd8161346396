//! Turns what a Spec says into configurations: references are substituted, and the result is fitted to a schema.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use terrane_hcl::decode_body;
use terrane_hcl::syntax::{Body, Expr};
use terrane_model::value::{MAX_DEPTH, MAX_SIZE, Marks, Type, Value};
use terrane_model::{
    Block, Diagnostic, Diagnostics, EvalContext, Evaluator, ImportBy, Instance, InstanceAddr, InstanceConfig,
    InstanceKey, ModuleInstance, NodeId, Phase, Span, hide_secret_metadata,
};

use crate::document::{Details, Manifest, lifecycle};
use crate::program::{SpecProgram, address, reference_in};
use crate::providers::ProviderUse;
use crate::reference::Reference;
use crate::settings::{KUBECONFIG_CONTENT, KUBECONFIG_PATH};
use crate::yaml::{Content, Entry, Node};

pub(crate) struct SpecEvaluator {
    pub(crate) program: Arc<SpecProgram>,
    pub(crate) eval_context: Arc<dyn EvalContext>,
}

impl SpecEvaluator {
    /// What `node` refers to, if it is a reference.
    fn referent(&self, node: &Node, problems: &mut Diagnostics) -> Option<Value> {
        let document = &self.program.document;
        let found = Reference::parse(node, &document.ids)?.and_then(|reference| {
            let objects = self.eval_context.objects(reference.target, &ModuleInstance::root());
            let object = objects.get(&InstanceKey::None).cloned().unwrap_or_else(Value::dynamic);
            match &document.resources[reference.target.0].details {
                Details::Terraform(_) => reference.resolve(&object),
                Details::Kubernetes(manifest) => reference.resolve_in_cluster(&object, manifest.is_secret()),
            }
        });
        Some(problems.absorb(found).unwrap_or_else(Value::dynamic))
    }

    /// Decodes `entries` as a body of Terraform's JSON syntax.
    fn body(&self, entries: &[Entry], refers: bool, span: &Span, schema: &Block) -> Result<Value, Diagnostics> {
        let mut problems = Diagnostics::new();
        let arguments = entries.iter().filter(|entry| !refers || &*entry.key != lifecycle::KEY);
        let body = Body::from_json(&self.properties(arguments, span, refers, &mut problems), span.clone())?;
        let files = Arc::clone(&self.program.inputs.files);
        let value = problems.absorb(decode_body(&body, schema, files, self.eval_context.phase() == Phase::Apply));
        problems.into_result().map(|_| value.unwrap_or_else(Value::dynamic))
    }

    fn properties<'a>(
        &self,
        entries: impl Iterator<Item = &'a Entry>,
        span: &Span,
        refers: bool,
        problems: &mut Diagnostics,
    ) -> Expr {
        let pairs = entries
            .map(|it| (Expr::json_string(&it.key, it.key_span.clone()), self.expression(&it.value, refers, problems)));
        Expr::json_object(pairs, span.clone())
    }

    /// What a reference gives stands as a literal, so it is never read as a template.
    fn expression(&self, node: &Node, refers: bool, problems: &mut Diagnostics) -> Expr {
        let span = node.span.clone();
        if let Some(value) = refers.then(|| self.referent(node, problems)).flatten() {
            return Expr::literal(value, span);
        }
        match &node.content {
            Content::Scalar(value) => match value.as_str() {
                Some(text) => Expr::json_string(text, span),
                None => Expr::literal(value.clone(), span),
            },
            Content::List(items) => {
                Expr::json_array(items.iter().map(|item| self.expression(item, refers, problems)), span)
            }
            Content::Map(entries) => self.properties(entries.iter(), &span, refers, problems),
        }
    }

    /// A part of a manifest, in which strings are only strings.
    fn plain(&self, node: &Node, problems: &mut Diagnostics) -> Value {
        self.referent(node, problems).unwrap_or_else(|| match &node.content {
            Content::Scalar(value) => value.clone(),
            Content::List(items) => Value::tuple(items.iter().map(|item| self.plain(item, problems))),
            Content::Map(entries) => {
                Value::object(entries.iter().map(|it| (it.key.clone(), self.plain(&it.value, problems))))
            }
        })
    }

    fn manifest(&self, manifest: &Manifest, attributes: Option<&Node>, schema: &Block) -> Result<Value, Diagnostics> {
        let mut problems = Diagnostics::new();
        let has_lifecycle = lifecycle::in_manifest(attributes).is_some();
        let entries = attributes.map_or(&[][..], Node::entries).iter();
        let members = entries.filter(|entry| !has_lifecycle || &*entry.key != lifecycle::KEY).map(
            |Entry { key, value: node, .. }| {
                let value = match &**key {
                    "data" | "stringData" if manifest.is_secret() => {
                        self.secret_values(node, &**key == "data", &mut problems)
                    }
                    "metadata" if manifest.is_secret() => hide_secret_metadata(&self.plain(node, &mut problems)),
                    _ => self.plain(node, &mut problems),
                };
                (key.clone(), value)
            },
        );
        let config = setting(schema, [("manifest", Value::object(members))]);
        // A chain of manifests that each refer to the one before can grow without bound, in depth or in size.
        if config.depth() > MAX_DEPTH || config.size() > MAX_SIZE {
            let detail = format!(
                "With what it refers to, a manifest nests at most {MAX_DEPTH} deep and comes to at most {} GiB.",
                MAX_SIZE >> 30
            );
            problems.push(Diagnostic::error("Value too large", detail));
        }
        problems.into_result().map(|_| config)
    }

    /// A Secret's `data` or `stringData`. Each value is marked by itself, so that a plan can show the keys.
    fn secret_values(&self, node: &Node, encoded: bool, problems: &mut Diagnostics) -> Value {
        if node.entries().is_empty() {
            let whole = self.plain(node, problems);
            return if node.as_str().is_some() { whole.with_marks(Marks::SENSITIVE) } else { whole };
        }
        Value::object(node.entries().iter().map(|Entry { key, value: node, .. }| {
            let reference = if encoded { reference_in(node) } else { None };
            let value = match reference {
                Some(reference) => {
                    match self.program.secret(self.program.document.settings.secret_store.as_ref(), reference) {
                        Some(secret) => BASE64_STANDARD.encode(secret).into(),
                        None => Value::unknown(Type::String),
                    }
                }
                None => self.plain(node, problems),
            };
            (key.clone(), value.with_marks(Marks::SENSITIVE))
        }))
    }

    /// The first of: the caller's choice, the context's content or path, `$KUBECONFIG`, the `kubeConfig` extension.
    fn cluster(&self, provider: &ProviderUse, schema: &Block) -> Value {
        let chosen = &provider.settings.cluster;
        let mut context = self.program.context(provider);
        let inline = context.remove(KUBECONFIG_CONTENT);
        let content = if chosen.kubeconfig.is_none() { inline } else { None };
        let home = self.program.inputs.files.home().map(|home| home.to_string_lossy()).unwrap_or_default();
        let in_context =
            context.remove(KUBECONFIG_PATH).map(|path| path.replace("${HOME}", &home).replace("$HOME", &home));
        let paths = [&chosen.kubeconfig, &in_context, &chosen.kubeconfig_variable, &provider.settings.kube_config];
        let paths = if content.is_none() { paths.into_iter().flatten().next() } else { None };
        let text = |text: Option<&String>| text.map_or(Value::null(Type::String), Value::string);
        setting(
            schema,
            [
                ("kubeconfig_content", text(content.as_ref())),
                ("kubeconfig_paths", text(paths)),
                ("context", text(chosen.context.as_ref())),
            ],
        )
    }
}

/// The value of a body that sets only `members`.
fn setting<const N: usize>(schema: &Block, members: [(&str, Value); N]) -> Value {
    let mut entries = schema.empty_value().entries().cloned().unwrap_or_default();
    entries.extend(members.map(|(name, value)| (name.into(), value)));
    Value::object(entries)
}

impl Evaluator for SpecEvaluator {
    fn evaluate(&self, _node: NodeId) -> Result<(), Diagnostics> {
        Ok(())
    }

    fn expand(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics> {
        let resource = &self.program.document.resources[node.0];
        let addr = InstanceAddr { module: ModuleInstance::root(), resource: address(resource), key: InstanceKey::None };
        let import_id = match &resource.details {
            Details::Terraform(it) => it.import_id.clone(),
            Details::Kubernetes(_) => None,
        };
        Ok(vec![Instance { import: import_id.map(ImportBy::Id), ..addr.into() }])
    }

    fn instance_config(
        &self,
        node: NodeId,
        _addr: &InstanceAddr,
        schema: &Block,
    ) -> Result<InstanceConfig, Diagnostics> {
        let resource = &self.program.document.resources[node.0];
        let entries = resource.attributes().map_or(&[][..], Node::entries);
        let config = match &resource.details {
            Details::Terraform(_) => self.body(entries, true, &resource.span, schema)?,
            Details::Kubernetes(manifest) => self.manifest(manifest, resource.attributes(), schema)?,
        };
        Ok(config.into())
    }

    fn provider_config(&self, node: NodeId, _key: &InstanceKey, schema: &Block) -> Result<Value, Diagnostics> {
        match self.program.provider(node) {
            Some(provider) if provider.version.is_none() => Ok(self.cluster(provider, schema)),
            Some(ProviderUse { meta: Some(meta), .. }) => self.body(meta.entries(), false, &meta.span, schema),
            _ => Ok(schema.empty_value()),
        }
    }
}
