//! Objects whose deletion takes others with it: Namespaces and CustomResourceDefinitions.

use std::collections::BTreeSet;

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value as Json;
use terrane_model::value::Value;
use terrane_model::{Action, Advice, Change, Diagnostic, Diagnostics, Plan, ProviderInstance, ProviderSource, listing};

use crate::api::{AT_ONCE, ApiError};
use crate::apply::ApplyError;
use crate::discovery::{self, Collection};
use crate::identity::{Identity, Reference};
use crate::notes::Origin;
use crate::ownership;
use crate::provider::Cluster;
use crate::records::Seen;
use crate::resource::{self, Resource};

/// How many objects a message names.
const LISTED: usize = 5;

/// Whether deleting the object deletes others too.
pub(crate) fn holds_objects(identity: &Identity) -> bool {
    identity.is_namespace() || identity.is_definition()
}

/// What the deletion of one object takes with it.
enum Contents<'a> {
    Namespace(&'a str),
    Kind { group: &'a str, kind: &'a str },
}

impl<'a> Contents<'a> {
    fn of(identity: &'a Identity, stored: &'a Resource) -> Option<Self> {
        if identity.is_namespace() {
            return Some(Self::Namespace(&identity.name));
        }
        if !identity.is_definition() {
            return None;
        }
        let text =
            |keys: &[&str]| keys.iter().try_fold(&stored.object, |value, key| value.get(key)).and_then(Value::as_str);
        Some(Self::Kind { group: text(&["spec", "group"])?, kind: text(&["spec", "names", "kind"])? })
    }

    fn include(&self, object: &Identity) -> bool {
        match *self {
            Self::Namespace(name) => object.namespace.as_deref() == Some(name),
            Self::Kind { group, kind } => object.is(group, kind),
        }
    }
}

impl Cluster {
    /// The warning that says why a Namespace or a definition is left in the cluster instead of deleted, if it is. Fails
    /// if it is the stack's own, but another stack has objects in it.
    pub(crate) async fn reason_to_spare_contents(
        &self,
        identity: &Identity,
        stored: &Resource,
        origin: Origin,
    ) -> Result<Option<Diagnostic>, ApplyError> {
        let Some(contents) = Contents::of(identity, stored) else { return Ok(None) };
        if origin == Origin::Found {
            return Ok(Some(was_found(identity)));
        }
        let collections = match contents {
            Contents::Namespace(name) => discovery::collections_in(&self.api, name).await?,
            Contents::Kind { group, kind } => discovery::collections_of(&self.api, group, kind).await?,
        };
        let searches: Vec<_> = collections.iter().map(|collection| self.search(collection)).collect();
        let found: Vec<_> = stream::iter(searches).buffered(AT_ONCE).try_collect().await?;
        let others: BTreeSet<_> = found.iter().flatten().flatten().collect();
        if !others.is_empty() {
            let detail = format!(
                "Deleting {identity} would delete objects that seem to be another stack's: {}.",
                listing(others.into_iter(), LISTED)
            );
            // Several stacks from Kusion may each list the object. If all refused, none could ever be destroyed.
            if origin == Origin::Unknown {
                return Ok(Some(stays(format!("{detail} So it is not deleted."))));
            }
            return Err(Diagnostic::error("Another stack still uses this object", detail)
                .advising(Advice::LeaveShared)
                .into());
        }
        let hidden = collections.iter().zip(&found).filter(|(_, found)| found.is_none());
        let hidden: BTreeSet<_> = hidden.map(|(collection, _)| &collection.kind).collect();
        if hidden.is_empty() {
            return Ok(None);
        }
        Ok(Some(stays(format!(
            "Another stack may have objects that would go with {identity}, and these credentials may not list the \
             kinds {}. So it is not deleted. Do that by hand if nobody needs it.",
            listing(hidden.into_iter(), LISTED)
        ))))
    }

    /// The objects of other stacks in `collection`. Absent without the right to list it.
    async fn search(&self, collection: &Collection) -> Result<Option<Vec<Identity>>, ApiError> {
        let items = match self.api.list_metadata(&collection.path).await {
            Ok(items) => items,
            Err(error) if error.code() == Some(403) => return Ok(None),
            Err(error) if error.code() == Some(404) => Vec::new(),
            Err(error) => return Err(error),
        };
        let records = self.records();
        let others = items.iter().filter(|item| {
            (ownership::is_from_a_stack(item) || ownership::has_only_edits(item))
                && !resource::is_terminating(item)
                && records.notes_on(resource::uid(item)).is_none()
        });
        let identity = |item: &Json| Identity {
            group: collection.group.clone(),
            kind: collection.kind.clone(),
            namespace: item["metadata"]["namespace"].as_str().map(String::from),
            name: item["metadata"]["name"].as_str().unwrap_or_default().into(),
        };
        Ok(Some(others.map(identity).filter(|it| !is_default_account(it) && !records.was_being_created(it)).collect()))
    }
}

pub(crate) fn was_found(identity: &Identity) -> Diagnostic {
    stays(format!("{identity} was there before this stack, so it is not deleted."))
}

pub(crate) fn stays(detail: String) -> Diagnostic {
    Diagnostic::warning("Kubernetes object stays in the cluster", detail)
}

/// The errors of a plan that deletes a Namespace or a CustomResourceDefinition, but not all of the state's objects
/// that would go with it.
pub fn check_deletions(plan: &Plan) -> Diagnostics {
    let mut problems = Diagnostics::new();
    let mut staying = None;
    for (_, change) in plan.changes.iter().filter(|(addr, it)| is_ours(&it.provider) && plan.deletes(addr)) {
        let Some(stored) = Resource::of(&change.before.unmarked_deep()) else { continue };
        let Some(Reference { mut identity, .. }) = Reference::of(&stored.manifest) else { continue };
        identity.namespace = None;
        let Some(contents) = Contents::of(&identity, &stored) else { continue };
        let (kept, created) = staying.get_or_insert_with(|| (kept_objects(plan), created_objects(plan)));
        // What is created goes into the replacement, if there is one.
        let created = if change.action == Action::Delete { &created[..] } else { &[] };
        let beside = kept.iter().chain(created).filter(|(provider, _)| **provider == change.provider);
        let lost: BTreeSet<_> = beside.map(|(_, it)| it).filter(|it| contents.include(it)).collect();
        if !lost.is_empty() {
            let detail = format!(
                "Deleting {identity} would delete objects that the plan keeps: {}.",
                listing(lost.into_iter(), LISTED)
            );
            let error = Diagnostic::error("The plan would delete more than it shows", detail);
            problems.push(error.advising(Advice::KeepContents));
        }
    }
    problems
}

/// Whether `object` is the ServiceAccount `default`. Kubernetes makes it in every Namespace, without a field manager,
/// so it would otherwise look like another stack's.
fn is_default_account(object: &Identity) -> bool {
    object.is("", "ServiceAccount") && object.name == "default"
}

fn is_ours(provider: &ProviderInstance) -> bool {
    provider.addr.source == ProviderSource::kubernetes()
}

fn kept_objects(plan: &Plan) -> Vec<(&ProviderInstance, Identity)> {
    let stored = plan.prior.managed();
    let kept = stored.filter(|(addr, it)| is_ours(&it.provider) && !plan.deletes(addr));
    kept.filter_map(|(addr, it)| {
        let identity = Seen::of(&it.attributes)?.reference.identity;
        // A stack always finds that account there, and so can only forget it.
        let is_forgotten = plan.changes.get(addr).is_some_and(|change| change.action == Action::Forget);
        if is_forgotten && is_default_account(&identity) { None } else { Some((&it.provider, identity)) }
    })
    .collect()
}

fn created_objects(plan: &Plan) -> Vec<(&ProviderInstance, Identity)> {
    let creates = plan.changes.values().filter(|it| it.action.creates());
    let identity = |change: &Change| {
        let planned = Resource::of(&change.after.unmarked_deep())?;
        let mut reference = Reference::of(&planned.manifest)?;
        // A manifest may name a namespace though its kind has none. The id does not.
        if planned.id.as_str().is_some_and(|id| id != reference.id()) {
            reference.identity.namespace = None;
        }
        Some(reference.identity)
    };
    creates.filter(|it| is_ours(&it.provider)).filter_map(|it| Some((&it.provider, identity(it)?))).collect()
}
