//! A resource's `lifecycle`, in its attributes or in its extensions.

use terrane_hcl::syntax;
use terrane_model::value::{Path, Type};
use terrane_model::{Diagnostic, Diagnostics, IgnoreChanges, Lifecycle, Source};

use super::{invalid, read};
use crate::yaml::Node;

pub(crate) const KEY: &str = "lifecycle";
const PREVENT_DESTROY: &str = "prevent_destroy";

/// The `lifecycle` in the attributes of a Terraform resource.
pub(super) fn of_terraform(node: &Node, problems: &mut Diagnostics) -> Lifecycle {
    let node = block(node, &["create_before_destroy", PREVENT_DESTROY, "ignore_changes"], problems);
    let create_before_destroy = flag(node, "create_before_destroy", problems);
    let prevent_destroy = flag(node, PREVENT_DESTROY, problems);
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

/// The `lifecycle` beside a manifest's fields. Without `prevent_destroy`, it is a field of some custom resource.
pub(crate) fn in_manifest(attributes: Option<&Node>) -> Option<&Node> {
    attributes?.get(KEY).filter(|node| unwrapped(node).get(PREVENT_DESTROY).is_some())
}

/// Reads a `lifecycle` that can have nothing but `prevent_destroy`.
pub(super) fn prevents_destroy(node: Option<&Node>, problems: &mut Diagnostics) -> bool {
    node.is_some_and(|node| flag(block(node, &[PREVENT_DESTROY], problems), PREVENT_DESTROY, problems))
}

/// Like any block in Terraform's JSON syntax, a `lifecycle` may be wrapped in a list.
fn unwrapped(node: &Node) -> &Node {
    let is_list_of_one = node.entries().is_empty() && node.children().count() == 1;
    if is_list_of_one { node.children().next().unwrap_or(node) } else { node }
}

fn block<'a>(node: &'a Node, keys: &[&str], problems: &mut Diagnostics) -> &'a Node {
    let node = unwrapped(node);
    if node.entries().is_empty() && node.to_value().entries().is_none() {
        problems.push(invalid("lifecycle must be a map.", &node.span));
    }
    read::allow_only(node, keys, problems);
    node
}

fn flag(block: &Node, key: &str, problems: &mut Diagnostics) -> bool {
    let Some(node) = block.get(key) else { return false };
    let truth = node.to_value().convert(&Type::Bool).ok().and_then(|value| value.as_bool());
    problems.absorb(truth.ok_or_else(|| invalid(format!("{key} must be true or false."), &node.span))).unwrap_or(false)
}

fn ignored(entry: &Node) -> Result<Path, Diagnostic> {
    let path = entry.as_str().and_then(|text| syntax::parse_expression(&Source::new("", text)).ok()?.as_path());
    path.ok_or_else(|| invalid("ignore_changes lists arguments, such as tags or tags[\"owner\"].", &entry.span))
}
