//! Takes typed parts out of YAML nodes, and reports those that are of another type.

use terrane_model::{Diagnostic, Diagnostics, Span};

use super::invalid;
use crate::yaml::{Content, Node};

pub(crate) fn allow_only(node: &Node, keys: &[&str], problems: &mut Diagnostics) {
    let unknown = node.entries().iter().filter(|entry| !keys.contains(&&*entry.key));
    problems.extend(
        unknown.map(|entry| {
            invalid(format!("The key {:?} is not one of: {}.", entry.key, keys.join(", ")), &entry.key_span)
        }),
    );
}

pub(crate) fn list<'a>(parent: &'a Node, key: &str, problems: &mut Diagnostics) -> &'a [Node] {
    match parent.get(key) {
        Some(Node { content: Content::List(items), .. }) => return items,
        Some(other) => problems.push(invalid(format!("{key} must be a list."), &other.span)),
        None => {}
    }
    &[]
}

/// An empty map counts as none.
pub(crate) fn map<'a>(parent: &'a Node, key: &str, problems: &mut Diagnostics) -> Option<&'a Node> {
    let node = parent.get(key)?;
    if !matches!(node.content, Content::Map(_)) {
        problems.push(invalid(format!("{key} must be a map."), &node.span));
    }
    Some(node).filter(|node| !node.entries().is_empty())
}

/// A string that must be there. Its absence is reported at `owner`.
pub(crate) fn text<'a>(parent: Option<&'a Node>, key: &str, owner: &Span) -> Result<(&'a str, &'a Span), Diagnostic> {
    let node = parent.and_then(|parent| parent.get(key));
    let found = node.and_then(|node| Some((node.as_str().filter(|text| !text.is_empty())?, &node.span)));
    found.ok_or_else(|| {
        invalid(format!("The resource needs a string for {key:?}."), node.map_or(owner, |node| &node.span))
    })
}

/// A string that may be absent or empty.
pub(crate) fn optional_text<'a>(
    parent: Option<&'a Node>,
    key: &str,
    problems: &mut Diagnostics,
) -> Option<(&'a str, &'a Span)> {
    let node = parent?.get(key).filter(|node| node.as_str() != Some(""))?;
    problems.absorb(text(parent, key, &node.span))
}
