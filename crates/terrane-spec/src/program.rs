//! A Spec as the engine sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use terrane_hcl::Files;
use terrane_model::value::{Path, Step};
use terrane_model::{
    BlockAddr, Diagnostic, Diagnostics, EvalContext, Evaluator, Mode, ModulePath, Node, NodeId, NodeKind, Outline,
    Program, Repetition, ResourceAddr, ResourceNode, Sidecar, Span, State,
};

use crate::document::{Details, Document, Written};
use crate::evaluator::SpecEvaluator;
use crate::providers::{self, ProviderUse};
use crate::renames::renames;
use crate::sidecar::{self, Remembered};
use crate::{SecretRef, SecretStore, names, yaml};

/// What a Spec takes from outside.
#[derive(Clone)]
#[non_exhaustive]
pub struct SpecInputs {
    /// What the functions in its templates may read.
    pub files: Arc<dyn Files>,
    /// A kubeconfig that comes before all that the Spec says.
    pub kubeconfig: Option<String>,
    /// `$KUBECONFIG`, which comes after the Spec's context.
    pub kubeconfig_variable: Option<String>,
    /// The kubeconfig's context to use, instead of its current one.
    pub kube_context: Option<String>,
}

impl SpecInputs {
    /// Inputs that say nothing about the cluster.
    pub fn new(files: Arc<dyn Files>) -> Self {
        Self { files, kubeconfig: None, kubeconfig_variable: None, kube_context: None }
    }
}

/// The [`Program`] that a Spec describes.
pub struct SpecProgram {
    pub(crate) document: Document,
    pub(crate) inputs: SpecInputs,
    /// Their nodes follow those of the resources.
    providers: Vec<ProviderUse>,
    outline: Outline,
    secrets: BTreeMap<(SecretStore, SecretRef), Vec<u8>>,
}

impl SpecProgram {
    /// The program that takes `state` to what `document` says. The state's sidecar supplies the providers of objects
    /// that have left the Spec.
    pub fn new(document: Document, state: &State, inputs: SpecInputs) -> Result<Self, Diagnostics> {
        if let Some((addr, _)) = state.managed().find(|(addr, _)| names::id_of(&addr.instance.resource.name).is_none())
        {
            let detail =
                format!("It holds {addr}, which applying a Spec would delete. Use another directory or workspace.");
            return Err(Diagnostic::error("The state belongs to a module, not to a Spec", detail).into());
        }
        let (mut providers, of_resources) = providers::declared(&document);
        let mut outline = Outline { keeps_orphans: document.resources.is_empty(), ..Outline::default() };
        for (resource, provider) in document.resources.iter().zip(of_resources) {
            outline.push(node(resource, NodeId(document.resources.len() + provider)));
        }

        outline.moves = renames(&document, state);

        let mut wanted: BTreeSet<_> = state.managed().map(|(_, object)| &object.provider.addr).collect();
        wanted.retain(|addr| providers.iter().all(|declared| declared.addr != **addr));
        providers.extend(Remembered::read(state)?.providers(&wanted)?);
        for provider in providers.iter_mut().filter(|provider| provider.version.is_none()) {
            provider.settings.cluster.update(&inputs);
        }
        for ProviderUse { addr, meta, .. } in &providers {
            let span = meta.as_ref().map(|meta| meta.span.clone());
            outline.push(Node {
                kind: NodeKind::Provider(addr.clone()),
                name: addr.to_string(),
                needs: Vec::new(),
                span,
            });
        }
        Ok(Self { document, inputs, providers, outline, secrets: BTreeMap::new() })
    }

    /// Each provider configuration.
    pub fn providers(&self) -> &[ProviderUse] {
        &self.providers
    }

    /// What to keep as the state's sidecar: the configurations of the Spec, those that `state` still uses, and what the
    /// Spec protects.
    pub fn sidecar(&self, state: &State) -> Sidecar {
        let in_state = state.managed().map(|(_, object)| &object.provider.addr);
        let declared = self.outline.resources().filter_map(|(_, it)| Some(&self.provider(it.provider)?.addr));
        let used: BTreeSet<_> = in_state.chain(declared).collect();
        let protected = self.outline.resources().filter(|(_, it)| it.lifecycle.prevent_destroy).map(|(_, it)| &it.addr);
        sidecar::write(self.providers.iter().filter(|it| used.contains(&it.addr)), protected.cloned().collect())
    }

    /// The secrets that a plan needs, each with the place of a reference to it. Until one is given to
    /// [`SpecProgram::provide`], it is unknown.
    pub fn secrets(&self) -> Result<BTreeMap<(SecretStore, SecretRef), Option<Span>>, Diagnostics> {
        let in_context = self.providers.iter().flat_map(|provider| {
            let references =
                provider.settings.entries(provider.version.is_none()).filter_map(|(.., reference)| reference);
            references.map(|reference| (&provider.settings.secret_store, reference, None))
        });
        let in_data = self.document.resources.iter().flat_map(secret_data).filter_map(|node| {
            Some((&self.document.settings.secret_store, reference_in(node)?, Some(node.span.clone())))
        });
        let mut wanted = BTreeMap::new();
        let mut problems = Diagnostics::new();
        for (store, reference, span) in in_context.chain(in_data) {
            match store {
                Some(store) => drop(wanted.insert((store.clone(), reference), span)),
                None => {
                    let detail = format!("{reference} cannot be looked up, because the Spec has no secretStore.");
                    problems.push(Diagnostic::error("Unresolved secret reference", detail).or_at(span.as_ref()));
                }
            }
        }
        problems.into_result().map(|_| wanted)
    }

    /// Gives the value of a reference.
    pub fn provide(&mut self, secret: (SecretStore, SecretRef), value: Vec<u8>) {
        self.secrets.insert(secret, value);
    }

    pub(crate) fn secret(&self, store: Option<&SecretStore>, reference: SecretRef) -> Option<&[u8]> {
        self.secrets.get(&(store?.clone(), reference)).map(Vec::as_slice)
    }

    /// The entries of the context that are for `provider`, with the secrets that have been provided. For a plugin,
    /// they are added to its environment.
    pub fn context(&self, provider: &ProviderUse) -> BTreeMap<&'static str, String> {
        let entries =
            provider.settings.entries(provider.version.is_none()).filter_map(
                |(key, text, reference)| match reference {
                    Some(reference) => Some((
                        key,
                        String::from_utf8_lossy(self.secret(provider.settings.secret_store.as_ref(), reference)?)
                            .into(),
                    )),
                    None => Some((key, text.to_owned())),
                },
            );
        entries.collect()
    }

    pub(crate) fn provider(&self, node: NodeId) -> Option<&ProviderUse> {
        self.providers.get(node.0.checked_sub(self.document.resources.len())?)
    }
}

/// The values of a Secret's `data`.
fn secret_data(resource: &Written) -> impl Iterator<Item = &yaml::Node> {
    let is_secret = matches!(&resource.details, Details::Kubernetes(manifest) if manifest.is_secret());
    let data = if is_secret { resource.attributes().and_then(|all| all.get("data")) } else { None };
    data.into_iter().flat_map(yaml::Node::children)
}

/// The secret reference that a value of a Secret's `data` encodes.
pub(crate) fn reference_in(node: &yaml::Node) -> Option<SecretRef> {
    SecretRef::parse(str::from_utf8(&BASE64_STANDARD.decode(node.as_str()?.trim()).ok()?).ok()?)
}

pub(crate) fn address(resource: &Written) -> ResourceAddr {
    let type_name = match &resource.details {
        Details::Kubernetes(_) => ResourceAddr::KUBERNETES_TYPE,
        Details::Terraform(it) => &it.type_name,
    };
    ResourceAddr::new(Mode::Managed, type_name, names::of_id(&resource.id))
}

fn node(resource: &Written, provider: NodeId) -> Node {
    let kind = NodeKind::Resource(ResourceNode {
        addr: BlockAddr { module: ModulePath::root(), resource: address(resource) },
        provider,
        depends_on: resource.depends_on.clone(),
        module_depends_on: Vec::new(),
        repetition: Repetition::Single,
        lifecycle: resource.lifecycle.clone(),
        in_check: false,
    });
    Node { kind, name: resource.id.clone(), needs: resource.references.clone(), span: Some(resource.span.clone()) }
}

impl Program for SpecProgram {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluator(self: Arc<Self>, eval_context: Arc<dyn EvalContext>) -> Arc<dyn Evaluator> {
        Arc::new(SpecEvaluator { program: self, eval_context })
    }

    fn locate(&self, node: NodeId, path: &Path) -> Option<Span> {
        let (mut found, steps) = match self.document.resources.get(node.0) {
            // Showing a line of a Secret would show its value.
            Some(Written { details: Details::Kubernetes(manifest), .. }) if manifest.is_secret() => return None,
            Some(it @ Written { details: Details::Kubernetes(_), .. }) => (it.attributes()?, path.get(1..)?),
            Some(it) => (it.attributes()?, &path[..]),
            None => (self.provider(node)?.meta.as_ref()?, &path[..]),
        };
        let mut span = None;
        for step in steps {
            let inner = match step {
                Step::Attribute(key) | Step::Key(key) => found.get(key),
                Step::Index(index) if found.entries().is_empty() => found.children().nth(*index),
                // A single block may be written without its list.
                Step::Index(_) => Some(found),
                Step::Element(_) => None,
            };
            let Some(inner) = inner else { break };
            found = inner;
            span = Some(inner.span.clone());
        }
        span
    }
}
