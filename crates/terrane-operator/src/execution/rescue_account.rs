//! The account with which a Job reaches the Secrets for results that it cannot save.
//!
//! It is in the operator's namespace, as the Pod's own account goes when the Pod's namespace is deleted.

use std::time::Duration;

use k8s_openapi::api::core::v1::ServiceAccount;
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use serde_json::json;

use super::jobs::Jobs;
use super::kubeconfig::token;
use super::{Job, Launch, RescuePlace, Slot};
use crate::Error;
use crate::objects::{Objects, manifest, metadata};

/// The token ends sooner with its account, when the run is released.
const TOKEN_LIFE: Duration = Duration::from_hours(7 * 24);
/// The least room for unsaved results, after compression. The size of a new state, or of one in S3, is not known.
const LEAST_ROOM: usize = (3 << 20) - 1;

impl Jobs {
    /// Creates the Secrets at `place` and an account that may write them, and gives `place` with that account's token.
    /// The Pod's own account, `pods_account`, may write them too.
    pub(super) async fn grant_rescue(
        &self,
        launch: &Launch,
        job: &Job,
        pods_account: &str,
        place: &RescuePlace,
    ) -> Result<RescuePlace, Error> {
        let name = account(&launch.slot);
        let namespace = &place.namespace;
        let names = place
            .open(&self.client)
            .create_secrets(&launch.owner, job.state_room.unwrap_or_default().max(LEAST_ROOM))
            .await?;
        let metadata = metadata(&name, &launch.owner);
        let rule = json!({
            "apiGroups": [""], "resources": ["secrets"], "resourceNames": names, "verbs": ["get", "update"],
        });
        let role = json!({ "metadata": metadata, "rules": [rule] });
        let binding = json!({
            "metadata": metadata,
            "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name },
            "subjects": [
                { "kind": "ServiceAccount", "name": name, "namespace": namespace },
                { "kind": "ServiceAccount", "name": pods_account, "namespace": launch.slot.namespace },
            ],
        });
        Objects::<Role>::new(&self.client, namespace).create_or_replace(manifest(role)?).await?;
        Objects::<RoleBinding>::new(&self.client, namespace).create_or_replace(manifest(binding)?).await?;

        let accounts = Objects::<ServiceAccount>::new(&self.client, namespace);
        accounts.create_or_replace(ServiceAccount { metadata, ..ServiceAccount::default() }).await?;
        let token = match token(&accounts, &name, TOKEN_LIFE).await {
            // An operator that was given its rights by hand may lack this one.
            Err(error) if !error.is_transient() => {
                tracing::warn!(error = error.explain(), "a Job keeps unsaved results only while its account exists");
                None
            }
            token => token?,
        };
        let mut place = place.clone();
        place.token = token;
        Ok(place)
    }

    pub(super) async fn revoke_rescue(&self, slot: &Slot, owner: &str) -> Result<(), Error> {
        let name = account(slot);
        let revoked = async {
            self.revoke(&self.home, &name, owner).await?;
            Objects::<ServiceAccount>::new(&self.client, &self.home).delete_owned(&name, owner).await
        };
        match revoked.await {
            // An operator that lacks these rights has made none of them, and must still be able to end the run.
            Err(error) if !error.is_transient() && !error.is_conflict() => {
                tracing::warn!(error = error.explain(), "the account for a Job's unsaved results is not removed");
                Ok(())
            }
            revoked => revoked,
        }
    }
}

fn account(slot: &Slot) -> String {
    format!("{}-results", slot.companion())
}
