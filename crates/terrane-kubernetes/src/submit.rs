//! Sends a manifest to the server, by server-side apply wherever that can express it.

use serde_json::{Value as Json, json};

use crate::api::{ApiError, Write};
use crate::apply::ApplyError;
use crate::discovery::Located;
use crate::ownership::{self, Conflict, Inheritance};
use crate::provider::Cluster;
use crate::resource::content;
use crate::{merge_patch, refusal};

/// How often a request is repeated because the object changed meanwhile.
pub(crate) const ATTEMPTS: usize = 10;

/// One manifest on its way to the server.
#[derive(Clone, Copy)]
pub(crate) struct Submission<'a> {
    pub(crate) located: &'a Located,
    pub(crate) body: &'a Json,
    /// The body that was applied last, if any.
    pub(crate) last: Option<&'a Json>,
    pub(crate) manager: &'a str,
}

impl Cluster {
    /// Writes the manifest, and gives the object.
    pub(crate) async fn submit(&self, submission: Submission<'_>, write: Write) -> Result<Json, ApplyError> {
        match self.apply_on_server(submission, write).await {
            Err(ApplyError::Request(refusal)) if refusal.may_pass_as_patch() => {
                self.patch(submission, refusal, write).await
            }
            outcome => outcome,
        }
    }

    /// One server-side apply. It is forced if every conflict is over a field that is terrane's by right.
    async fn apply_on_server(&self, submission: Submission<'_>, write: Write) -> Result<Json, ApplyError> {
        let Submission { located, body, manager, .. } = submission;
        let error = match self.api.apply(&located.path, body, manager, write, self.options.force_conflicts).await {
            Ok(object) => return Ok(object),
            Err(error) => error,
        };
        let mut conflicts = error.status().map(ownership::reported_conflicts).unwrap_or_default();
        if conflicts.is_empty() {
            return Err(error.into());
        }
        conflicts.retain(|conflict| !conflict.is_ours(manager, submission.last));
        if !conflicts.is_empty()
            && let Ok(forced) = self.api.apply(&located.path, body, manager, Write::DryRun, true).await
            && let Some(live) = self.api.get(&located.path).await?
        {
            conflicts.retain(|conflict| !conflict.is_only_apparent(&live, &forced));
        }
        self.refuse_foreign(submission, conflicts)?;
        Ok(self.api.apply(&located.path, body, manager, write, true).await?)
    }

    fn refuse_foreign(&self, submission: Submission<'_>, mut conflicts: Vec<Conflict>) -> Result<(), ApplyError> {
        conflicts.retain(|conflict| !conflict.is_ours(submission.manager, submission.last));
        if conflicts.is_empty() || self.options.force_conflicts {
            return Ok(());
        }
        Err(ApplyError::Explained(refusal::explain_conflicts(&submission.located.reference.identity, &conflicts)))
    }

    /// Does as `kubectl apply` does, for a manifest that server-side apply has met with `refusal`. That cannot take
    /// a list with two elements of one name, and cannot remove a default that the manifest has made invalid.
    async fn patch(&self, submission: Submission<'_>, refusal: ApiError, write: Write) -> Result<Json, ApplyError> {
        let Submission { located, body, last, manager } = submission;
        let mut attempt = 1;
        let error = loop {
            let Some(live) = self.api.get(&located.path).await? else {
                if !refusal.is_schema_mismatch() {
                    return Err(refusal.into());
                }
                match self.api.create(&located.path, body, manager, write).await {
                    Ok(object) => return Ok(object),
                    Err(error) => break error,
                }
            };
            let mut patch = merge_patch::three_way(last.unwrap_or(&Json::Null), body, &live);
            patch["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
            let mut outcome = self.try_patch(submission, &mut patch, &live).await;
            if let Ok(tried) = &outcome {
                // A patch meets no conflicts, but its dry run shows whose fields it would take.
                self.refuse_foreign(submission, ownership::conflicts_between(&live, tried, manager))?;
                if write == Write::Real {
                    outcome = self.api.merge(&located.path, &patch, manager, write).await;
                }
            }
            match outcome {
                Ok(object) => return Ok(object),
                Err(error) if error.code() == Some(409) && attempt < ATTEMPTS => attempt += 1,
                Err(error) => break error,
            }
        };
        // A body that cannot be decoded is quoted in the answer, secrets and all. The first refusal names the field.
        Err(if error.is_undecodable() { refusal } else { error }.into())
    }

    /// A dry run of `patch`, which learns to remove the fields that are in its way and that it does not set.
    async fn try_patch(&self, submission: Submission<'_>, patch: &mut Json, live: &Json) -> Result<Json, ApiError> {
        loop {
            let tried = self.api.merge(&submission.located.path, patch, submission.manager, Write::DryRun).await;
            let blamed =
                tried.as_ref().err().into_iter().flat_map(ApiError::invalid_fields).map(|cause| cause.field.as_str());
            if blamed.filter(|path| merge_patch::remove_unmentioned(patch, path, live)).count() == 0 {
                return tried;
            }
        }
    }

    /// What the apply will make of `live`, given the dry run `tried`. That has kept for other managers what the
    /// apply, which inherits their fields first, will prune.
    pub(crate) async fn try_inheriting(
        &self,
        submission: Submission<'_>,
        live: &Json,
        tried: Json,
    ) -> Result<Json, ApplyError> {
        if Inheritance::of(live, submission).is_none() {
            return Ok(tried);
        }
        // If this is refused, `tried` comes from a patch, which prunes by the manifests alone.
        let Ok(applied) = self.apply_on_server(submission, Write::DryRun).await else { return Ok(tried) };
        let Some(inheritance) = Inheritance::of(&applied, submission) else { return Ok(applied) };
        // The server puts back the defaults among what was pruned.
        let live = content(live.clone());
        let patch = merge_patch::three_way(&live, &content(inheritance.pruned()), &live);
        Ok(self.api.merge(&submission.located.path, &patch, submission.manager, Write::DryRun).await?)
    }

    /// Becomes the owner of the fields that would otherwise outlive their place in the manifest.
    pub(crate) async fn inherit(&self, submission: Submission<'_>, mut live: Json) -> Result<(), ApplyError> {
        let Submission { located, manager, .. } = submission;
        let mut attempt = 1;
        while let Some(inheritance) = Inheritance::of(&live, submission) {
            // The plan has then tried a patch, and the apply must do the same.
            if self.apply_on_server(submission, Write::DryRun).await.is_err() {
                break;
            }
            let version = &live["metadata"]["resourceVersion"];
            let patch = json!({"metadata": {"resourceVersion": version, "managedFields": inheritance.entries()}});
            match self.api.merge(&located.path, &patch, manager, Write::Real).await {
                Err(error) if error.code() == Some(409) && attempt < ATTEMPTS => attempt += 1,
                answer => return Ok(answer.map(drop)?),
            }
            live = self.api.get(&located.path).await?.unwrap_or_default();
        }
        Ok(())
    }
}
