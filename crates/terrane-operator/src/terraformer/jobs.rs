//! What a Job needs on a seed, and the end of earlier runs: Jobs, runs in this process, and Terraformer's own Pods.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, ServiceAccount};
use k8s_openapi::api::rbac::v1::{PolicyRule, Role, RoleBinding};
use kube::ResourceExt;
use kube::api::{DeleteParams, ListParams};
use serde_json::json;
use tokio::time::{sleep, timeout};

use super::{RUN_TIMEOUT, Terraformer};
use crate::Error;
use crate::execution::{Goal, Job};
use crate::names::fitted;
use crate::objects::manifest;

const ACCOUNT: &str = "terraformer";
const ROLE: &str = "gardener.cloud:system:terraformer";
const GRACE: Duration = Duration::from_secs(630);
/// How long runs that have been told to end are awaited.
const CLEAN_UP: Duration = Duration::from_mins(5);
const POLL: Duration = Duration::from_secs(1);

impl Terraformer {
    fn labels(&self) -> [(String, String); 2] {
        [("name", &self.name), ("purpose", &self.purpose)]
            .map(|(key, value)| (format!("terraformer.gardener.cloud/{key}"), fitted(value, "")))
    }

    /// Makes the account that Jobs run as. As with Terraformer, it stays until its namespace goes.
    pub(super) async fn job(&self) -> Result<Job, Error> {
        let automount = (!self.disable_projected_token_mount).then_some(false);
        self.edit(ACCOUNT, |account: &mut ServiceAccount| account.automount_service_account_token = automount).await?;
        let rules = manifest(json!([{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["*"]}]))?;
        self.edit(ROLE, |role: &mut Role| role.rules = rules).await?;
        let role = manifest(json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": ROLE}))?;
        let subjects = manifest(json!([{"kind": "ServiceAccount", "name": ACCOUNT, "namespace": self.namespace}]))?;
        let bind = |binding: &mut RoleBinding| {
            binding.role_ref = role;
            binding.subjects = subjects;
        };
        self.edit(ROLE, bind).await?;

        // A seed's network policies let no other traffic out.
        let allowed = ["dns", "private-networks", "public-networks", "runtime-apiserver"]
            .map(|target| (format!("networking.gardener.cloud/to-{target}"), "allowed".into()));
        let lock = json!({"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["create", "get", "update"]});
        Ok(Job {
            service_account: Some(ACCOUNT.into()),
            labels: self.labels().into_iter().chain(allowed).collect(),
            grace: Some(GRACE),
            // A ConfigMap holds less than one Secret does after compression.
            state_room: Some(0),
            grants: [(self.namespace.clone(), vec![manifest::<PolicyRule>(lock)?])].into(),
            ..Job::default()
        })
    }

    /// Ends every earlier run, except one of terrane's own for the same `goal`, which [`Terraformer::run`] then joins.
    ///
    /// A single Pod of Terraformer's with the same goal may finish. All others are told to end, and save their state.
    pub async fn end_earlier_runs(&self, goal: Option<Goal>) -> Result<(), Error> {
        if let (Some(goal), [pod]) = (goal, self.foreign_pods().await?.as_slice()) {
            let prefix = self.named(if goal == Goal::Destroy { "tf-destroy-" } else { "tf-apply-" });
            let has_ended = |pod: &Pod| {
                matches!(pod.status.as_ref().and_then(|it| it.phase.as_deref()), Some("Succeeded" | "Failed"))
            };
            if pod.name_any().starts_with(&prefix) {
                timeout(RUN_TIMEOUT, self.until_foreign_pods(has_ended)).await.unwrap_or(Ok(()))?;
            }
        }
        let ending = async {
            let pods = self.foreign_pods().await?;
            for pod in &pods {
                self.objects().delete(pod, DeleteParams::default()).await?;
            }
            if !pods.is_empty() {
                self.until_foreign_pods(|_| false).await?;
            }
            for other in [Goal::Apply, Goal::Destroy].into_iter().filter(|other| goal != Some(*other)) {
                let slot = self.slot(other);
                let owner = self.owner_text();
                self.executors.stop(&slot).await?;
                // A Job that is gone may have left its Secret, but only a clean-up need go looking for that.
                if self.executors.join(&slot).await?.is_some() || goal.is_none() {
                    self.executors.remove(&slot, &owner).await?;
                    self.executors.release(&slot, &owner, &[]).await?;
                }
            }
            Ok(())
        };
        timeout(CLEAN_UP, ending).await.map_err(Error::other("await the end of earlier runs"))?
    }

    /// The Pods that Gardener's Terraformer started. They take no lock, so only their end makes the state safe to use.
    async fn foreign_pods(&self) -> Result<Vec<Pod>, Error> {
        let selector = self.labels().map(|(key, value)| format!("{key}={value}")).join(",");
        let selection = ListParams::default().labels(&format!("{selector},!batch.kubernetes.io/controller-uid"));
        let pods = self.objects::<Pod>().api.list(&selection).await;
        Ok(pods.map_err(Error::api(format!("list the Pods of {}", self.namespace)))?.items)
    }

    async fn until_foreign_pods(&self, is_done: impl Fn(&Pod) -> bool) -> Result<(), Error> {
        while !self.foreign_pods().await?.iter().all(&is_done) {
            sleep(POLL).await;
        }
        Ok(())
    }
}
