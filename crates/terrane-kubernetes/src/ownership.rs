//! Field managers: whose fields terrane may take, and which it inherits. All of it is pure.

use kube::core::Status;
use serde_json::{Value as Json, json};

use crate::api::MANAGER;
use crate::field_set;
use crate::submit::Submission;

const KUSION: &str = "kusion";
const CLIENT_SIDE_APPLY: &str = "kubectl-client-side-apply";
/// The server makes up this name for fields whose author it has no record of.
const UNRECORDED: &str = "before-first-apply";

/// One entry of an object's `managedFields`.
#[derive(Clone, Copy)]
struct Entry<'a>(&'a Json);

impl<'a> Entry<'a> {
    /// Those of the object itself, and not of its status or its scale.
    fn all(object: &'a Json) -> impl Iterator<Item = Self> {
        Self::with_subresources(object).filter(|entry| entry.0["subresource"].is_null())
    }

    fn with_subresources(object: &'a Json) -> impl Iterator<Item = Self> {
        object["metadata"]["managedFields"].as_array().into_iter().flatten().map(Self)
    }

    fn manager(self) -> &'a str {
        self.0["manager"].as_str().unwrap_or_default()
    }

    fn fields(self) -> &'a Json {
        &self.0["fieldsV1"]
    }

    /// The manager wrote these fields with an ordinary update, and has not declared that it wants to keep them.
    fn is_update(self) -> bool {
        self.0["operation"] == "Update"
    }

    fn is_applied_by(self, manager: &str) -> bool {
        self.manager() == manager && !self.is_update() && self.0["subresource"].is_null()
    }

    /// How much of this entry the field manager `new_manager` takes over.
    fn share_of(self, new_manager: &str) -> Share {
        let manager = self.manager();
        if !self.is_update() || !self.0["subresource"].is_null() {
            Share::Nothing
        } else if manager == new_manager || manager == KUSION && new_manager == MANAGER {
            Share::Whole
        } else if manager == KUSION || is_by_hand(manager) {
            Share::Dropped
        } else {
            Share::Nothing
        }
    }
}

#[derive(PartialEq)]
enum Share {
    Nothing,
    /// The fields that are leaving terrane's manifest.
    Dropped,
    Whole,
}

fn is_stack(manager: &str) -> bool {
    manager == KUSION || manager.split('-').next() == Some(MANAGER)
}

fn is_by_hand(manager: &str) -> bool {
    manager.starts_with("kubectl") || manager == UNRECORDED
}

/// Whether terrane takes over without a conflict from one that has written by ordinary updates: an earlier way to
/// deploy the same manifest, or a patch of its `own`.
fn is_superseded(manager: &str, own: &str) -> bool {
    [KUSION, CLIENT_SIDE_APPLY, own].contains(&manager)
}

pub(crate) fn is_managed_by(object: &Json, manager: &str) -> bool {
    Entry::all(object).any(|entry| entry.manager() == manager)
}

/// Whether a stack of terrane's or of Kusion's may have written `object`. One whose manifest has nothing but a name
/// has no field manager at all.
pub(crate) fn is_from_a_stack(object: &Json) -> bool {
    Entry::all(object).next().is_none() || Entry::all(object).any(|entry| is_stack(entry.manager()))
}

/// Whether `object` has fields that an apply by `manager` would change or remove without a conflict.
pub(crate) fn yields_to(object: &Json, manager: &str) -> bool {
    Entry::all(object).any(|entry| is_superseded(entry.manager(), manager))
}

/// Whether edits have taken every field of `object` from whoever made it, so that this may have been a stack.
pub(crate) fn has_only_edits(object: &Json) -> bool {
    const EDITS: [&str; 7] = [
        "kubectl-annotate",
        "kubectl-edit",
        "kubectl-label",
        "kubectl-patch",
        "kubectl-replace",
        "kubectl-rollout",
        "kubectl-set",
    ];
    // An ordinary create of a ConfigMap or a Secret would own the map itself, whoever has written its keys since.
    let data = || Entry::all(object).filter_map(|entry| entry.fields().get("f:data"));
    let has_only_keys = data().next().is_some() && data().all(|keys| keys.get(".").is_none());
    Entry::all(object).all(|entry| entry.is_update() && (has_only_keys || EDITS.contains(&entry.manager())))
}

/// Whether a Namespace or a definition plainly comes from something that is no stack.
pub(crate) fn is_declared_by_another(object: &Json) -> bool {
    Entry::all(object).filter(|entry| !is_stack(entry.manager()) && entry.manager() != UNRECORDED).any(|entry| {
        // An ordinary create owns the label that the server gives a Namespace.
        let has_label = entry.fields()["f:metadata"]["f:labels"].get("f:kubernetes.io/metadata.name").is_some();
        !entry.is_update() || has_label || entry.fields()["f:spec"].get("f:group").is_some()
    })
}

/// A field that a write would change, and that another manager owns.
pub(crate) struct Conflict {
    /// Such as `.spec.containers[name="web"].image`.
    pub(crate) field: String,
    pub(crate) manager: String,
    by_update: bool,
}

/// The conflicts for which a server-side apply was refused.
pub(crate) fn reported_conflicts(status: &Status) -> Vec<Conflict> {
    let causes = status.details.iter().flat_map(|details| &details.causes);
    let each = causes.filter(|cause| cause.reason == "FieldManagerConflict").map(|cause| {
        // `conflict with "NAME"`, and only for an update, ` using API_VERSION`.
        let mut parts = cause.message.splitn(3, '"').skip(1);
        let manager = parts.next().unwrap_or(&cause.message).into();
        let by_update = parts.next().is_some_and(|rest| rest.contains(" using "));
        Conflict { field: cause.field.clone(), manager, by_update }
    });
    each.collect()
}

/// The fields that others own in `live`, and have lost to a patch by `manager` in `patched`.
pub(crate) fn conflicts_between(live: &Json, patched: &Json, manager: &str) -> Vec<Conflict> {
    let others = Entry::with_subresources(live).filter(|entry| entry.manager() != manager);
    let each = others.flat_map(|before| {
        let keys = ["manager", "operation", "apiVersion", "subresource"];
        let after =
            Entry::with_subresources(patched).find(|after| keys.iter().all(|key| after.0[key] == before.0[key]));
        let lost = field_set::lost(before.fields(), after.map_or(&Json::Null, Entry::fields));
        lost.into_iter().map(move |field| Conflict {
            field,
            manager: before.manager().into(),
            by_update: before.is_update(),
        })
    });
    each.collect()
}

impl Conflict {
    /// Whether the field is by right that of the manager `own`: an earlier tool left it, or a person changed what
    /// `last_applied` had set.
    pub(crate) fn is_ours(&self, own: &str, last_applied: Option<&Json>) -> bool {
        let was_ours = || last_applied.is_some_and(|all| find(all, &self.field).is_some());
        self.by_update && (is_superseded(&self.manager, own) || is_by_hand(&self.manager) && was_ours())
    }

    /// Whether the field ends as it is in `live`, given the dry run `forced`. The server compares before it adds
    /// defaults and rewrites quantities, so it may report a conflict with the very same manifest.
    pub(crate) fn is_only_apparent(&self, live: &Json, forced: &Json) -> bool {
        let now = find(live, &self.field);
        self.by_update && now.is_some() && now == find(forced, &self.field)
    }
}

/// The field of an object or a manifest at `path`. Keys may hold dots, so the object guides the reading of the path.
fn find<'a>(object: &'a Json, path: &str) -> Option<&'a Json> {
    match object {
        _ if path.is_empty() => Some(object),
        Json::Object(fields) => {
            fields.iter().find_map(|(key, value)| find(value, path.strip_prefix('.')?.strip_prefix(key.as_str())?))
        }
        Json::Array(items) => {
            let (selector, rest) = path.strip_prefix('[')?.split_once(']')?;
            let selected = |item: &&Json| {
                let mut keys = selector.split(',').filter_map(|pair| pair.split_once('='));
                keys.all(|(key, text)| text.parse().is_ok_and(|value| field_set::has_key(item, key, &value)))
            };
            items.iter().filter(selected).find_map(|item| find(item, rest))
        }
        _ => None,
    }
}

/// An object's entries, parted by what the manager of a submission inherits. Without that, a field that leaves the
/// manifest would stay for its earlier manager's sake.
pub(crate) struct Inheritance<'a> {
    object: &'a Json,
    new_manager: &'a str,
    /// The entries as they are afterwards, without those that are inherited whole.
    remaining: Vec<Json>,
    /// The fields that their managers give up.
    released: Json,
}

impl<'a> Inheritance<'a> {
    /// Absent if nothing is inherited.
    pub(crate) fn of(object: &'a Json, submission: Submission<'a>) -> Option<Self> {
        let Submission { body, last, manager: new_manager, .. } = submission;
        let mut remaining = Vec::new();
        let mut released = json!({});
        for entry in Entry::with_subresources(object) {
            let mut rest = entry.0.clone();
            match entry.share_of(new_manager) {
                Share::Nothing => remaining.push(rest),
                Share::Dropped => {
                    let dropped = field_set::take_dropped(&mut rest["fieldsV1"], last.unwrap_or(&Json::Null), body);
                    field_set::unite(&mut released, &dropped);
                    remaining.push(rest);
                }
                Share::Whole => field_set::unite(&mut released, entry.fields()),
            }
        }
        (!field_set::is_leaf(&released)).then_some(Self { object, new_manager, remaining, released })
    }

    /// The `managedFields` in which the new manager has applied every field that it inherits.
    pub(crate) fn entries(mut self) -> Vec<Json> {
        for own in self.remaining.extract_if(.., |entry| Entry(entry).is_applied_by(self.new_manager)) {
            field_set::unite(&mut self.released, Entry(&own).fields());
        }
        // The fields are named as in the version of the API through which they were written.
        let source = Entry::all(self.object).find(|entry| entry.share_of(self.new_manager) == Share::Whole);
        let source = source.or_else(|| Entry::all(self.object).find(|entry| entry.is_applied_by(self.new_manager)));
        self.remaining.push(json!({
            "manager": self.new_manager,
            "operation": "Apply",
            "apiVersion": source.map_or(self.object, |entry| entry.0)["apiVersion"],
            "fieldsType": "FieldsV1",
            "fieldsV1": self.released,
        }));
        self.remaining
    }

    /// The object, which is the dry run of an apply, less what that would prune if it had inherited first.
    pub(crate) fn pruned(self) -> Json {
        // No manager owns the name, yet the metadata always stays.
        let mut kept = json!({"f:metadata": {}});
        for entry in self.remaining.iter() {
            field_set::unite(&mut kept, Entry(entry).fields());
        }
        let mut object = self.object.clone();
        field_set::prune(&mut object, &self.released, &kept);
        object
    }
}
