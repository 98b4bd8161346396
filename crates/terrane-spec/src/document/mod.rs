//! Reads a Spec in any of its four file shapes, and finds the mistakes that need no provider.

mod kubernetes;
pub(crate) mod lifecycle;
pub(crate) mod read;
mod terraform;

use std::collections::HashMap;
use std::sync::Arc;

use terrane_model::{Diagnostic, Diagnostics, Lifecycle, NodeId, Source, Span, Version};

pub(crate) use self::kubernetes::Manifest;
pub(crate) use self::terraform::Terraform;
use crate::reference::Reference;
use crate::settings::SpecSettings;
use crate::yaml::{self, Content, Node};
use crate::{Resource, ResourceType, Spec};

const TOP_LEVEL: [&str; 3] = ["resources", "secretStore", "context"];

/// A Spec that has been read and checked, with the place of each of its parts.
#[derive(Clone)]
pub struct Document {
    source: Arc<Source>,
    /// A resource's index here is also the index of its node in the outline.
    pub(crate) resources: Vec<Written>,
    pub(crate) ids: HashMap<String, NodeId>,
    pub(crate) settings: SpecSettings,
    context: Option<Node>,
    warnings: Diagnostics,
}

/// One resource.
#[derive(Clone)]
pub(crate) struct Written {
    pub(crate) id: String,
    /// Where its id is written.
    pub(crate) span: Span,
    pub(crate) node: Node,
    pub(crate) details: Details,
    pub(crate) lifecycle: Lifecycle,
    pub(crate) depends_on: Vec<NodeId>,
    pub(crate) references: Vec<NodeId>,
}

#[derive(Clone)]
pub(crate) enum Details {
    Kubernetes(Manifest),
    Terraform(Terraform),
}

pub(crate) fn invalid(detail: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error("Invalid Spec", detail).at(span)
}

impl Document {
    /// Reports every mistake that it finds, each with its line.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Diagnostics> {
        let mut problems = Diagnostics::new();
        let mut nodes = Vec::new();
        let mut top = None;
        for document in yaml::documents(source)? {
            match &document.content {
                Content::List(items) => nodes.extend_from_slice(items),
                Content::Map(entries)
                    if entries.is_empty() || entries.iter().any(|it| TOP_LEVEL.contains(&&*it.key)) =>
                {
                    read::allow_only(&document, &TOP_LEVEL, &mut problems);
                    nodes.extend_from_slice(read::list(&document, "resources", &mut problems));
                    if top.replace(document.clone()).is_some() {
                        problems.push(invalid("A file holds one Spec, and this is a second.", &document.span));
                    }
                }
                _ => nodes.push(document),
            }
        }
        let mut document = Self::assemble(source, &nodes, top.as_ref(), &mut problems);
        document.link(&mut problems);
        problems.into_result().map(|warnings| Self { warnings, ..document })
    }

    /// A Spec without resources.
    pub fn empty() -> Self {
        Self::assemble(&Source::new("(no Spec)", ""), &[], None, &mut Diagnostics::new())
    }

    /// `top` holds `context` and `secretStore`.
    pub(crate) fn assemble(
        source: &Arc<Source>,
        nodes: &[Node],
        top: Option<&Node>,
        problems: &mut Diagnostics,
    ) -> Self {
        let [context, store] = ["context", "secretStore"].map(|key| read::map(top?, key, problems));
        let mut settings = SpecSettings::read(context, store, problems);
        let mut resources = Vec::new();
        let mut places = HashMap::new();
        for node in nodes {
            let Some((id, span)) = problems.absorb(id_of(node)) else { continue };
            if let Some(first) = places.insert(id, span) {
                let detail = format!("The id {id:?} is used at {first} too. Each must be unique.");
                problems.push(Diagnostic::error("Duplicate resource id", detail).at(span));
            }
            resources.extend(Written::read(node, id, span, problems));
        }
        agreed(&resources, "Cluster", problems);
        let in_cluster = resources.iter().filter(|it| matches!(it.details, Details::Kubernetes(_)));
        settings.kube_config = agreed(in_cluster, "kubeConfig", problems);
        kubernetes::check_distinct(&resources, problems);

        // A resource that has a mistake of its own still counts as declared, though it has no node.
        let mut ids: HashMap<_, _> = places.into_keys().map(|id| (id.to_owned(), NodeId(usize::MAX))).collect();
        ids.extend(resources.iter().enumerate().map(|(index, it)| (it.id.clone(), NodeId(index))));
        Self {
            source: Arc::clone(source),
            resources,
            ids,
            settings,
            context: context.cloned(),
            warnings: Diagnostics::new(),
        }
    }

    /// Resolves `dependsOn` and references to the resources that they name, and refuses cycles among them.
    pub(crate) fn link(&mut self, problems: &mut Diagnostics) {
        for resource in &mut self.resources {
            for id in read::list(&resource.node, "dependsOn", problems) {
                let detail = "dependsOn lists ids of this Spec, and this is none of them.";
                let found = id.as_str().and_then(|id| self.ids.get(id).copied());
                let found =
                    found.ok_or_else(|| Diagnostic::error("Reference to undeclared resource", detail).at(&id.span));
                resource.depends_on.extend(problems.absorb(found));
            }
            let mut pending: Vec<_> = resource.node.get("attributes").into_iter().collect();
            while let Some(node) = pending.pop() {
                let found = Reference::parse(node, &self.ids).and_then(|found| problems.absorb(found));
                resource.references.extend(found.map(|found| found.target));
                pending.extend(node.children());
            }
        }
        problems.extend(self.cycle());
    }

    /// Repeatedly removes the resources without dependencies, and those without dependents. Any left form a cycle.
    fn cycle(&self) -> Option<Diagnostic> {
        let valid = |need: &&NodeId| self.resources.get(need.0).is_some();
        let edges = self.resources.iter().enumerate().flat_map(|(index, it)| {
            it.depends_on.iter().chain(&it.references).filter(valid).map(move |need| (index, need.0))
        });
        let edges: Vec<_> = edges.collect();
        let forward = unpeeled(self.resources.len(), edges.iter().copied());
        let backward = unpeeled(self.resources.len(), edges.iter().map(|&(from, to)| (to, from)));
        let members: Vec<_> =
            (0..self.resources.len()).filter(|&i| forward[i] && backward[i]).map(|i| &self.resources[i]).collect();
        let ids: Vec<_> = members.iter().map(|it| it.id.as_str()).collect();
        let detail = "Each of these needs another, or itself, to be applied first. Remove a reference or a dependsOn.";
        Some(Diagnostic::error(format!("Cycle: {}", ids.join(", ")), detail).at(&members.first()?.span))
    }

    /// The text that it was read from.
    pub fn source(&self) -> &Arc<Source> {
        &self.source
    }

    /// The warnings from reading the Spec.
    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    /// Whether it has Kubernetes objects, and names a kubeconfig for them in its context or their extensions.
    pub fn chooses_cluster(&self) -> bool {
        let has_objects = self.resources.iter().any(|it| matches!(it.details, Details::Kubernetes(_)));
        has_objects && (self.settings.entries(true).next().is_some() || self.settings.kube_config.is_some())
    }

    /// Uses `version` of the provider whose name or source is `name`, whatever the Spec pins. False if none is.
    pub fn override_version(&mut self, name: &str, version: &Version) -> bool {
        let mut found = false;
        for resource in &mut self.resources {
            if let Details::Terraform(it) = &mut resource.details
                && format!("/{}", it.source).ends_with(&format!("/{name}"))
            {
                it.version = version.clone();
                found = true;
            }
        }
        found
    }

    /// Its plain data.
    pub fn spec(&self) -> Spec {
        let entries =
            |node: Option<&Node>| node.and_then(|node| node.to_value().entries().cloned()).unwrap_or_default();
        let resource = |it: &Written| Resource {
            id: it.id.clone(),
            kind: match it.details {
                Details::Kubernetes(_) => ResourceType::Kubernetes,
                Details::Terraform(_) => ResourceType::Terraform,
            },
            attributes: entries(it.node.get("attributes")),
            depends_on: it.depends_on.iter().map(|need| self.resources[need.0].id.clone()).collect(),
            extensions: entries(it.node.get("extensions")),
        };
        Spec {
            resources: self.resources.iter().map(resource).collect(),
            secret_store: self.settings.secret_store.clone(),
            context: entries(self.context.as_ref()),
        }
    }
}

/// Which of `count` vertices are left after removing, again and again, those that no edge leaves.
fn unpeeled(count: usize, edges: impl Iterator<Item = (usize, usize)>) -> Vec<bool> {
    let mut leaving = vec![0_usize; count];
    let mut arriving = vec![Vec::new(); count];
    for (from, to) in edges {
        leaving[from] += 1;
        arriving[to].push(from);
    }
    let mut free: Vec<_> = (0..count).filter(|&vertex| leaving[vertex] == 0).collect();
    while let Some(vertex) = free.pop() {
        for &from in &arriving[vertex] {
            leaving[from] -= 1;
            free.extend((leaving[from] == 0).then_some(from));
        }
    }
    leaving.into_iter().map(|edges| edges > 0).collect()
}

fn id_of(node: &Node) -> Result<(&str, &Span), Diagnostic> {
    if node.get("id").is_none() && node.get("apiVersion").is_some() {
        let detail = "This is a plain manifest. In a Spec it is the attributes of a resource with an id and a type.";
        return Err(invalid(detail, &node.span));
    }
    read::text(Some(node), "id", &node.span)
}

/// The value of an extension, which must be the same wherever it is given.
fn agreed<'a>(
    resources: impl IntoIterator<Item = &'a Written>,
    key: &str,
    problems: &mut Diagnostics,
) -> Option<String> {
    let given: Vec<_> =
        resources.into_iter().filter_map(|it| read::optional_text(it.node.get("extensions"), key, problems)).collect();
    let (first, place) = given.first()?;
    let others = given.iter().filter(|(text, _)| text != first);
    problems.extend(others.map(|(_, span)| {
        invalid(format!("{key} must be the same for all resources, and is another at {place}."), span)
    }));
    Some((*first).to_owned())
}

impl Written {
    fn read(node: &Node, id: &str, span: &Span, problems: &mut Diagnostics) -> Option<Self> {
        read::allow_only(node, &["id", "type", "attributes", "dependsOn", "extensions"], problems);
        let [attributes, extensions] = ["attributes", "extensions"].map(|key| read::map(node, key, problems));
        if let Some(policy) = extensions.and_then(|all| all.get("healthPolicy")) {
            let detail = "terrane does not run KCL, so the usual rule for this kind decides when it is ready.";
            problems.push(Diagnostic::warning("Health policy ignored", detail).at(&policy.span));
        }
        let mut lifecycle = Lifecycle::default();
        let details = match problems.absorb(read::text(Some(node), "type", span))? {
            ("Kubernetes", _) => {
                lifecycle.prevent_destroy = lifecycle::prevents_destroy(lifecycle::in_manifest(attributes), problems);
                Details::Kubernetes(Manifest::read(id, span, attributes, problems)?)
            }
            ("Terraform", _) => {
                if let Some(node) = attributes.and_then(|all| all.get(lifecycle::KEY)) {
                    lifecycle = lifecycle::of_terraform(node, problems);
                }
                let resource = Terraform::read(id, span, attributes, extensions, problems)?;
                lifecycle.observe_only = resource.import_id.is_some();
                Details::Terraform(resource)
            }
            (_, span) => return problems.absorb(Err(invalid("The type must be Kubernetes or Terraform.", span))),
        };
        lifecycle.prevent_destroy |=
            lifecycle::prevents_destroy(extensions.and_then(|all| all.get(lifecycle::KEY)), problems);
        Some(Self {
            id: id.into(),
            span: span.clone(),
            node: node.clone(),
            details,
            lifecycle,
            depends_on: Vec::new(),
            references: Vec::new(),
        })
    }

    pub(crate) fn attributes(&self) -> Option<&Node> {
        self.node.get("attributes")
    }
}
