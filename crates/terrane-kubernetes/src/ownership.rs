//! Field managers: whose fields terrane may take, and how it inherits Kusion's.

use kube::core::Status;
use serde_json::{Value as Json, json};

use crate::api::MANAGER;

const KUSION: &str = "kusion";

/// A field that an apply would change, and that another manager owns.
pub(crate) struct Conflict<'a> {
    /// Such as `.spec.containers[name="web"].image`.
    pub(crate) field: &'a str,
    pub(crate) manager: &'a str,
    /// The manager wrote it with an ordinary update, and has not declared that it wants to keep it.
    by_update: bool,
}

/// The conflicts that a refusal reports.
pub(crate) fn conflicts(status: &Status) -> Vec<Conflict<'_>> {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let each = causes.filter(|cause| cause.reason == "FieldManagerConflict").map(|cause| {
        // `conflict with "NAME"`, and only for an update, ` using API_VERSION`.
        let mut parts = cause.message.splitn(3, '"').skip(1);
        let manager = parts.next().unwrap_or(&cause.message);
        Conflict { field: &cause.field, manager, by_update: parts.next().is_some_and(|rest| rest.contains(" using ")) }
    });
    each.collect()
}

impl Conflict<'_> {
    /// Whether the field is terrane's by right: Kusion left it, or a person changed what `last_applied` had set.
    pub(crate) fn is_ours(&self, last_applied: Option<&Json>) -> bool {
        // The server makes up the second name for fields whose author it has no record of.
        let by_hand = self.manager.starts_with("kubectl") || self.manager == "before-first-apply";
        self.by_update && (self.manager == KUSION || by_hand && last_applied.is_some_and(|all| sets(all, self.field)))
    }
}

/// Whether a manifest sets the field at `path`. Keys may hold dots, so the manifest guides the reading of the path.
fn sets(manifest: &Json, path: &str) -> bool {
    match manifest {
        _ if path.is_empty() => true,
        Json::Object(fields) => fields.iter().any(|(key, value)| {
            path.strip_prefix('.')
                .and_then(|rest| rest.strip_prefix(key.as_str()))
                .is_some_and(|rest| sets(value, rest))
        }),
        Json::Array(items) => {
            let Some((selector, rest)) = path.strip_prefix('[').and_then(|rest| rest.split_once(']')) else {
                return false;
            };
            // A key that the manifest leaves out, such as a port's protocol, has its default.
            let selected = |item: &Json| {
                let mut keys = selector.split(',').filter_map(|pair| pair.split_once('='));
                keys.all(|(key, text)| {
                    item.get(key).is_none_or(|value| text.parse::<Json>().is_ok_and(|v| v == *value))
                })
            };
            items.iter().any(|item| selected(item) && sets(item, rest))
        }
        _ => false,
    }
}

/// The patch that makes terrane the owner of what Kusion owns in `object`, if it owns anything. Without it, a field
/// that leaves the manifest would stay for Kusion's sake.
pub(crate) fn inheritance(object: &Json) -> Option<Json> {
    let is = |entry: &Json, manager: &str, operation: &str| {
        entry["manager"] == manager && entry["operation"] == operation && entry["subresource"].is_null()
    };
    let all = object["metadata"]["managedFields"].as_array()?;
    let first = all.iter().find(|entry| is(entry, KUSION, "Update"))?;
    let (ours, mut entries): (Vec<_>, Vec<_>) =
        all.iter().partition(|entry| is(entry, KUSION, "Update") || is(entry, MANAGER, "Apply"));
    let mut heir = first.clone();
    heir["manager"] = MANAGER.into();
    heir["operation"] = "Apply".into();
    for entry in ours {
        unite(&mut heir["fieldsV1"], &entry["fieldsV1"]);
    }
    entries.push(&heir);
    Some(json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"], "managedFields": entries}}))
}

fn unite(all: &mut Json, more: &Json) {
    let (Some(all), Some(more)) = (all.as_object_mut(), more.as_object()) else { return };
    for (key, within) in more {
        unite(all.entry(key).or_insert_with(|| json!({})), within);
    }
}
