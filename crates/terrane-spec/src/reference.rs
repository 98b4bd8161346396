//! `$kusion_path.ID.KEY.KEY`: one resource's use of another's attributes.

use std::collections::HashMap;

use terrane_model::value::{Marks, Step, Value};
use terrane_model::{Diagnostic, NodeId, Span};

use crate::yaml::Node;

const PREFIX: &str = "$kusion_path.";

pub(crate) struct Reference<'a> {
    pub(crate) target: NodeId,
    keys: &'a str,
    span: &'a Span,
}

impl<'a> Reference<'a> {
    /// The reference that `node` is, if it is one. Ids may hold dots, so the longest that fits is taken.
    pub(crate) fn parse(node: &'a Node, ids: &HashMap<String, NodeId>) -> Option<Result<Self, Diagnostic>> {
        let path = node.as_str()?.strip_prefix(PREFIX)?;
        let mut ends = [path.len()].into_iter().chain(path.rmatch_indices('.').map(|(dot, _)| dot));
        let found =
            ends.find_map(|end| Some(Self { target: *ids.get(&path[..end])?, keys: &path[end..], span: &node.span }));
        let detail = || format!("{path:?} does not begin with the id of a resource in this Spec.");
        Some(found.ok_or_else(|| Diagnostic::error("Reference to undeclared resource", detail()).at(&node.span)))
    }

    /// The part of the target's `object` that is meant, with the marks of all that lies around it.
    pub(crate) fn resolve(&self, object: &Value) -> Result<Value, Diagnostic> {
        self.keys.split('.').skip(1).try_fold(object.clone(), |value, key| {
            let part = if value.is_known() {
                value.get(key).or_else(|| value.child(&Step::Index(key.parse().ok()?))).cloned()
            } else {
                Some(Value::dynamic())
            };
            let detail = || format!("The resource has no value at {key:?}. Check the keys after its id.");
            let missing = || Diagnostic::error("Invalid reference", detail()).at(self.span);
            Ok(part.filter(|part| !part.is_null()).ok_or_else(missing)?.with_marks(value.marks()))
        })
    }

    /// Likewise for a Kubernetes object as its provider has it. Keys lead into what the server returned, or else into
    /// the manifest, which alone has such things as a Secret's `stringData`.
    pub(crate) fn resolve_in_cluster(&self, resource: &Value, is_secret: bool) -> Result<Value, Diagnostic> {
        let member = |name| resource.get(name).cloned().unwrap_or_else(Value::dynamic);
        let mut returned = member("object");
        if is_secret && let Some(entries) = returned.entries() {
            let with_data = entries.clone().into_iter().chain([("data".into(), member("secret_data"))]);
            returned = returned.with_entries(with_data.collect());
        }
        let found = self.resolve(&returned).or_else(|error| self.resolve(&member("manifest")).map_err(|_| error))?;
        // An unknown object has no marks to pass on.
        let reaches_data = matches!(self.keys.split('.').nth(1), None | Some("data" | "stringData"));
        Ok(found.with_marks(if is_secret && reaches_data { Marks::SENSITIVE } else { Marks::NONE }))
    }
}
