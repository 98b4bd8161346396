//! Reads the resources of a Spec, in any of its four file shapes.

use std::sync::Arc;

use terrane_hcl::syntax::is_identifier;
use terrane_model::{Diagnostic, Diagnostics, ProviderSource, Source, Span, Version};

use crate::yaml::{self, Content, Node};

/// A resource of type `Terraform`.
pub(crate) struct Resource {
    pub(crate) id: String,
    /// Where its id is written.
    pub(crate) span: Span,
    pub(crate) kind: String,
    pub(crate) attributes: Option<Node>,
    pub(crate) depends_on: Vec<Node>,
    pub(crate) provider: Provider,
}

pub(crate) struct Provider {
    pub(crate) source: ProviderSource,
    pub(crate) version: Version,
    /// Its configuration, unless that is empty.
    pub(crate) meta: Option<Node>,
}

pub(crate) fn read(source: &Arc<Source>) -> Result<Vec<Resource>, Diagnostics> {
    let mut problems = Diagnostics::new();
    let documents = yaml::documents(source)?;
    let nodes: Vec<_> = documents.iter().flat_map(|document| resources_of(document, &mut problems)).collect();
    let resources = nodes.into_iter().filter_map(|node| resource(node, &mut problems)).collect();
    problems.into_result().map(|_| resources)
}

fn invalid(detail: impl Into<String>, span: &Span) -> Diagnostic {
    Diagnostic::error("Invalid Spec", detail).at(span)
}

fn unsupported(what: &str, span: &Span) -> Diagnostic {
    Diagnostic::error("Unsupported in a Spec", format!("terrane does not support {what}.")).at(span)
}

fn allow_only(node: &Node, keys: &[&str], problems: &mut Diagnostics) {
    let unknown = node.entries().iter().filter(|entry| !keys.contains(&&*entry.key));
    problems.extend(
        unknown.map(|entry| {
            invalid(format!("The key {:?} is not one of: {}.", entry.key, keys.join(", ")), &entry.key_span)
        }),
    );
}

fn list<'a>(node: Option<&'a Node>, what: &str, problems: &mut Diagnostics) -> Vec<&'a Node> {
    match node {
        Some(Node { content: Content::List(items), .. }) => return items.iter().collect(),
        Some(other) => problems.push(invalid(format!("{what} must be a list."), &other.span)),
        None => {}
    }
    Vec::new()
}

fn map<'a>(parent: &'a Node, key: &str, problems: &mut Diagnostics) -> Option<&'a Node> {
    let node = parent.get(key)?;
    if !matches!(node.content, Content::Map(_)) {
        problems.push(invalid(format!("{key} must be a map."), &node.span));
    }
    Some(node).filter(|node| !node.entries().is_empty())
}

fn text<'a>(parent: Option<&'a Node>, key: &str, owner: &Span) -> Result<(&'a str, &'a Span), Diagnostic> {
    let node = parent.and_then(|parent| parent.get(key));
    let found = node.and_then(|node| Some((node.as_str().filter(|text| !text.is_empty())?, &node.span)));
    found.ok_or_else(|| {
        invalid(format!("The resource needs a string for {key:?}."), node.map_or(owner, |node| &node.span))
    })
}

fn resources_of<'a>(document: &'a Node, problems: &mut Diagnostics) -> Vec<&'a Node> {
    const KEYS: [&str; 3] = ["resources", "secretStore", "context"];
    match &document.content {
        Content::List(items) => items.iter().collect(),
        Content::Map(entries) if entries.is_empty() || entries.iter().any(|entry| KEYS.contains(&&*entry.key)) => {
            allow_only(document, &KEYS, problems);
            for key in ["secretStore", "context"] {
                let given = map(document, key, problems);
                problems.extend(given.map(|node| unsupported(key, &node.span)));
            }
            list(document.get("resources"), "resources", problems)
        }
        _ => vec![document],
    }
}

fn resource(node: &Node, problems: &mut Diagnostics) -> Option<Resource> {
    let (id, span) = problems.absorb(text(Some(node), "id", &node.span))?;
    allow_only(node, &["id", "type", "attributes", "dependsOn", "extensions"], problems);
    match problems.absorb(text(Some(node), "type", span))? {
        ("Terraform", _) => {}
        ("Kubernetes", span) => return problems.absorb(Err(unsupported("resources of type Kubernetes", span))),
        (_, span) => return problems.absorb(Err(invalid("The type must be Kubernetes or Terraform.", span))),
    }
    if id.split(':').count() < 4 || !id.rsplit(':').next().is_some_and(is_identifier) {
        problems.push(invalid("A Terraform resource's id has the form NAMESPACE:PROVIDER:TYPE:NAME.", span));
    }
    let (attributes, extensions) = (map(node, "attributes", problems), map(node, "extensions", problems));
    for (parent, key) in [
        (attributes, "count"),
        (attributes, "for_each"),
        (attributes, "lifecycle"),
        (extensions, "kusionstack.io/import-id"),
    ] {
        problems.extend(parent.and_then(|parent| parent.get(key)).map(|given| unsupported(key, &given.span)));
    }
    let depends_on = list(node.get("dependsOn"), "dependsOn", problems).into_iter().cloned().collect();
    let meta = extensions.and_then(|extensions| map(extensions, "providerMeta", problems)).cloned();
    let kind =
        problems.absorb(text(extensions, "resourceType", span).and_then(|(kind, span)| match is_identifier(kind) {
            true => Ok(kind.to_owned()),
            false => Err(invalid("This is not the name of a resource type.", span)),
        }));
    let (source, version) = problems.absorb(text(extensions, "provider", span).and_then(|(provider, span)| {
        let parts =
            provider.rsplit_once('/').and_then(|(source, version)| Some((source.parse().ok()?, version.parse().ok()?)));
        parts.ok_or_else(|| invalid("A provider has the form HOST/NAMESPACE/NAME/VERSION.", span))
    }))?;
    let provider = Provider { source, version, meta };
    Some(Resource {
        id: id.into(),
        span: span.clone(),
        kind: kind?,
        attributes: attributes.cloned(),
        depends_on,
        provider,
    })
}
