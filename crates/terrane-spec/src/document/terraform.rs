//! Resources of type `Terraform`.

use terrane_hcl::syntax::{self, is_identifier};
use terrane_model::value::{Path, Type};
use terrane_model::{Diagnostic, Diagnostics, IgnoreChanges, Lifecycle, ProviderSource, Source, Span, Version};

use super::{invalid, read};
use crate::yaml::Node;

#[derive(Clone)]
pub(crate) struct Terraform {
    pub(crate) kind: String,
    pub(crate) source: ProviderSource,
    pub(crate) version: Version,
    /// The provider's configuration, unless that is empty.
    pub(crate) meta: Option<Node>,
    pub(crate) lifecycle: Lifecycle,
    /// The object is someone else's, and is only read.
    pub(crate) import_id: Option<String>,
}

impl Terraform {
    pub(super) fn read(
        id: &str,
        span: &Span,
        attributes: Option<&Node>,
        extensions: Option<&Node>,
        problems: &mut Diagnostics,
    ) -> Option<Self> {
        if id.split(':').count() < 4 || !id.rsplit(':').next().is_some_and(is_identifier) {
            problems.push(invalid("A Terraform resource's id has the form NAMESPACE:PROVIDER:TYPE:NAME.", span));
        }
        for key in ["count", "for_each"] {
            let detail = format!("A resource of a Spec is one object, so it cannot have {key}. List each one.");
            problems.extend(attributes.and_then(|all| all.get(key)).map(|given| invalid(detail, &given.span)));
        }
        let import_id =
            read::optional_text(extensions, "kusionstack.io/import-id", problems).map(|(id, _)| id.to_owned());
        let mut lifecycle =
            attributes.and_then(|all| all.get("lifecycle")).map(|node| lifecycle(node, problems)).unwrap_or_default();
        lifecycle.observe_only = import_id.is_some();
        let meta = extensions.and_then(|all| read::map(all, "providerMeta", problems)).cloned();
        let kind =
            problems.absorb(read::text(extensions, "resourceType", span).and_then(|(kind, span)| match is_identifier(
                kind,
            ) {
                true => Ok(kind.to_owned()),
                false => Err(invalid("This is not the name of a resource type.", span)),
            }));
        let (source, version) =
            problems.absorb(read::text(extensions, "provider", span).and_then(|(provider, span)| {
                let parts = provider
                    .rsplit_once('/')
                    .and_then(|(source, version)| Some((source.parse().ok()?, version.parse().ok()?)));
                parts.ok_or_else(|| invalid("A provider has the form HOST/NAMESPACE/NAME/VERSION.", span))
            }))?;
        Some(Self { kind: kind?, source, version, meta, lifecycle, import_id })
    }
}

fn lifecycle(node: &Node, problems: &mut Diagnostics) -> Lifecycle {
    // As any block of the JSON syntax, it may stand in a list.
    let node = if node.entries().is_empty() && node.children().count() == 1 {
        node.children().next().unwrap_or(node)
    } else {
        node
    };
    if node.entries().is_empty() && node.to_value().entries().is_none() {
        problems.push(invalid("lifecycle must be a map.", &node.span));
    }
    read::allow_only(node, &["create_before_destroy", "prevent_destroy", "ignore_changes"], problems);
    let [create_before_destroy, prevent_destroy] = ["create_before_destroy", "prevent_destroy"].map(|key| {
        let flag = |node: &Node| node.to_value().convert(&Type::Bool).ok()?.as_bool();
        let given = node
            .get(key)
            .map(|node| flag(node).ok_or_else(|| invalid(format!("{key} must be true or false."), &node.span)));
        given.and_then(|given| problems.absorb(given)).unwrap_or_default()
    });
    let ignore_changes = match node.get("ignore_changes").and_then(Node::as_str) {
        Some("all") => IgnoreChanges::All,
        _ => {
            let entries = read::list(node, "ignore_changes", problems);
            IgnoreChanges::Paths(entries.iter().filter_map(|entry| problems.absorb(ignored(entry))).collect())
                .with_exact_keys()
        }
    };
    Lifecycle { create_before_destroy, prevent_destroy, ignore_changes, ..Lifecycle::default() }
}

fn ignored(entry: &Node) -> Result<Path, Diagnostic> {
    let path = entry.as_str().and_then(|text| syntax::parse_expression(&Source::new("", text)).ok()?.as_path());
    path.ok_or_else(|| invalid("ignore_changes lists arguments, such as tags or tags[\"owner\"].", &entry.span))
}
