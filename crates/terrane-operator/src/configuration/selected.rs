//! `spec.extraResources`: turns what each entry selects into a variable.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::api::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use terrane_select::{Entry, EntryType, Match, Query, Requirement, queries};

use super::pass::Pass;
use super::standing::{Halt, Standing, State, invalid};
use crate::api::{Configuration, given};
use crate::execution::RunRequest;
use crate::extra::{Account, Unanswered, is_secret, is_unavailable};
use crate::manager::ObjectKey;
use crate::objects::OWNER;

impl Pass<'_> {
    /// Adds a variable to `request` for each entry. Halts while an entry's objects are missing or cannot be read.
    pub(super) async fn add_selected(&self, request: &mut RunRequest) -> Result<(), Halt> {
        let spec = &self.configuration.spec;
        let watches = &self.controller.watches;
        let entries = spec.extra_resources.as_deref().unwrap_or_default();
        if entries.is_empty() {
            watches.forget(self.key);
            return Ok(());
        }
        if spec.resources.is_some() {
            return Err(invalid("spec.resources has no variables, so spec.extraResources cannot be set"));
        }
        if let Some(entry) =
            entries.iter().find(|entry| spec.variable.as_ref().is_some_and(|it| it.contains_key(&entry.into)))
        {
            return Err(invalid(format!("spec.variable and spec.extraResources both set {:?}", entry.into)));
        }
        // Field paths cannot read the status: a run changes it, and would so change its own inputs.
        let mut composite = json!(self.configuration);
        composite["status"] = Json::Null;
        let resolution = spec.extra_resources_policy.unwrap_or_default().resolution;
        let queries = queries(entries, resolution, &composite).map_err(|error| invalid(error.to_string()))?;

        let name = given(&spec.service_account_name).unwrap_or("default").into();
        let account = Account { namespace: self.key.namespace.clone(), name };
        let answers = watches.read(self.key, &account, queries.iter().filter_map(Query::requirement)).await;
        for (query, entry) in queries.iter().zip(entries) {
            let found = match query.requirement().and_then(|requirement| answers.get(requirement)) {
                None => &[][..],
                Some(Ok(found)) => found,
                Some(Err(Unanswered::Pending)) => return Err(waiting(query, "the API server has yet to answer").into()),
                Some(Err(Unanswered::Unreadable(why))) => {
                    let message =
                        format!("{} cannot be read as the ServiceAccount {}: {why}", describe(query), account.name);
                    return Err(State::InvalidExtraResources.because(message).into());
                }
            };
            let Some(objects) = self.choose(query, entry, found, request)? else { continue };
            if objects.iter().any(is_secret) {
                request.sensitive_variables.insert(entry.into.clone());
            }
            request.variables.insert(entry.into.clone(), objects.into());
        }
        Ok(())
    }

    /// The value of one entry's variable, chosen from the objects that were `found`. Nothing if the entry is optional
    /// and left out.
    fn choose(
        &self,
        query: &Query<'_>,
        entry: &Entry,
        found: &[Arc<Json>],
        request: &RunRequest,
    ) -> Result<Option<Vec<Json>>, Halt> {
        let before = self.last_selected(query.name());
        let by_uid: HashMap<_, _> = before.iter().filter_map(|object| Some((uid(object)?, object))).collect();
        // A Configuration has no outputs while it is applied again. It stays as it was until it has new ones.
        let candidates = found.iter().map(|object| &**object).filter(|object| !self.is_own(object)).map(|object| {
            match uid(object).and_then(|uid| by_uid.get(uid).copied()) {
                Some(earlier) if is_unavailable(object) => earlier,
                _ => object,
            }
        });
        let objects = match query.select(candidates) {
            Ok(objects) => objects,
            Err(error) if error.problem.is_shortage() => {
                let is_this = |object: &Arc<Json>| uid(object) == self.configuration.metadata.uid.as_deref();
                let names_itself = entry.r#type != EntryType::Selector && found.iter().any(is_this);
                let others = if names_itself { vec![self.key.clone()] } else { Vec::new() };
                let waiting = waiting(query, &error.problem.to_string());
                return Err(self.wait_for(others, waiting, State::InvalidExtraResources));
            }
            Err(error) => return Err(State::InvalidExtraResources.because(error.to_string()).into()),
        };
        let unavailable: Vec<_> =
            objects.iter().flatten().filter(|it| is_unavailable(it)).map(|it| key_of(it)).collect();
        if let Some(first) = unavailable.first() {
            let waiting = waiting(query, &format!("the {first} is not Available"));
            return Err(self.wait_for(unavailable, waiting, State::InvalidExtraResources));
        }
        // A selector that suddenly matches nothing, as after a mistyped label, would destroy what was made for its
        // objects.
        let allows_none = entry.selector.as_ref().is_some_and(|it| it.min_match == Some(0));
        let is_guarded = entry.r#type == EntryType::Selector && !allows_none;
        if is_guarded && objects.iter().all(Vec::is_empty) && self.could_lose(query.name(), objects.is_none(), request)
        {
            return Err(waiting(query, "nothing matches. To go on without objects, set selector.minMatch to 0").into());
        }
        Ok(objects.map(|objects| objects.into_iter().cloned().collect()))
    }

    /// Whether resources may have been made for the earlier value of `variable`, which `next` has empty or `left_out`.
    fn could_lose(&self, variable: &str, left_out: bool, next: &RunRequest) -> bool {
        let Some(last) = self.last_request() else { return false };
        if last.variables.contains_key(variable) {
            return !self.last_selected(variable).is_empty();
        }
        // Its value came from the spec, from the module's default, or from an entry of another name.
        let name = format!("TF_VAR_{variable}");
        let is_unchanged = left_out && last.environment.get(&name) == next.environment.get(&name);
        !is_unchanged && !self.ledger.is_empty
    }

    /// The request of the last run that may have changed something.
    fn last_request(&self) -> Option<&RunRequest> {
        self.ledger.unconfirmed.as_ref().or(self.ledger.last_good.as_ref()).map(|inputs| &inputs.request)
    }

    /// The objects that `variable` had in the last run that may have changed something.
    fn last_selected(&self, variable: &str) -> &[Json] {
        self.last_request().and_then(|last| last.variables.get(variable)?.as_array()).map_or(&[], Vec::as_slice)
    }

    /// Whether `object` is this Configuration, or something that its runs write. With that as an input, each run would
    /// start the next.
    fn is_own(&self, object: &Json) -> bool {
        let Ok(metadata) = ObjectMeta::deserialize(&object["metadata"]) else { return false };
        let secret = Secret { metadata, ..Secret::default() };
        secret.uid() == self.configuration.uid()
            || secret.annotations().get(OWNER) == Some(&self.owner)
            || is_secret(object) && self.owns_connection(&secret)
    }
}

fn uid(object: &Json) -> Option<&str> {
    object["metadata"]["uid"].as_str()
}

fn key_of(configuration: &Json) -> ObjectKey {
    let [namespace, name] =
        ["namespace", "name"].map(|key| configuration["metadata"][key].as_str().unwrap_or_default());
    ObjectKey::new::<Configuration>(namespace, name)
}

fn waiting(query: &Query<'_>, why: &str) -> Standing {
    State::WaitingForExtraResources.because(format!("Waiting for {}: {why}", describe(query)))
}

/// Says what is looked for, in the spec's own terms.
fn describe(query: &Query<'_>) -> String {
    let Some(Requirement { kind, namespace, matching, .. }) = query.requirement() else {
        return format!("{:?} (whose optional labels are all missing)", query.name());
    };
    let which = match matching {
        Match::Name(name) => format!("named {name}"),
        Match::Labels(labels) if labels.is_empty() => "with any labels".into(),
        Match::Labels(labels) => {
            let labels: Vec<_> = labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
            format!("labelled {}", labels.join(","))
        }
    };
    let place = namespace.as_ref().map(|namespace| format!(" in {namespace}")).unwrap_or_default();
    format!("{:?} ({kind} {which}{place})", query.name())
}
