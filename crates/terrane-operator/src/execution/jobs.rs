//! Runs as Kubernetes Jobs. All that is known of one is in the cluster, so a restarted operator goes on with it.
//!
//! Beside its Job, a run has a Secret, a service account, and a Role with its binding in each namespace that it needs.
//! The Pod takes the request out of the Secret, and puts its report in.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job as JobObject;
use k8s_openapi::api::core::v1::{Pod, Secret, ServiceAccount};
use k8s_openapi::api::rbac::v1::{Role, RoleBinding};
use k8s_openapi::jiff::Timestamp;
use kube::api::{DeleteParams, ListParams};
use kube::{Client, ResourceExt};
use serde_json::json;

use super::pod::{TICKET, ticket_label};
use super::{Changes, Job, JobSettings, Launch, Outcome, Progress, RunReport, Slot, Stage};
use crate::Error;
use crate::objects::{Namespaced, Objects, manifest, metadata, owner_of};
use crate::packed::Packed;

pub(super) const REQUEST: &str = "request";
pub(super) const REPORT: &str = "report";

pub(super) struct Jobs {
    pub(super) client: Client,
    /// The operator's own namespace.
    pub(super) home: String,
    pub(super) settings: JobSettings,
    pub(super) grace: Duration,
}

impl Jobs {
    fn objects<K: Namespaced>(&self, slot: &Slot) -> Objects<K> {
        Objects::new(&self.client, &slot.namespace)
    }

    /// Creates the run's Secret, account and Roles, and last its Job: if the Job exists, so does everything that it
    /// needs.
    pub(super) async fn start(&self, launch: &Launch, job: &Job) -> Result<(), Error> {
        let Launch { slot, owner, ticket, request, .. } = launch;
        let jobs = self.objects::<JobObject>(slot);
        if let Some(earlier) = jobs.get(&slot.name).await? {
            if owner_of(&earlier) != Some(owner) {
                return Err(jobs.occupied(&earlier, owner));
            }
            jobs.delete(&earlier, DeleteParams::background()).await?;
        }

        let name = slot.companion();
        let mut job = job.clone();
        if job.foreign.is_none() {
            let mut request = request.clone();
            if let Some(place) = &request.rescue {
                let account = job.service_account.as_ref().unwrap_or(&name);
                request.rescue = Some(self.grant_rescue(launch, &job, account, place).await?);
            }
            let packed = request.pack().map_err(Error::other("encode the request"))?;
            let mut secret = Secret { metadata: metadata(&name, owner), ..Secret::default() };
            secret.annotations_mut().insert(TICKET.into(), ticket.clone());
            secret.data = Some(BTreeMap::from([(REQUEST.into(), packed)]));
            self.objects(slot).create_or_replace(secret).await?;
            job.grant(&slot.namespace, "", "secrets", vec![name.clone()]);
        }
        if job.service_account.is_none() {
            let account =
                json!({ "metadata": metadata(&name, owner), "automountServiceAccountToken": job.automount_token });
            self.objects::<ServiceAccount>(slot).create_or_replace(manifest(account)?).await?;
        }
        let account = job.service_account.as_ref().unwrap_or(&name);
        for (namespace, rules) in &job.grants {
            let role = json!({ "metadata": metadata(&name, owner), "rules": rules });
            let binding = json!({
                "metadata": metadata(&name, owner),
                "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": name },
                "subjects": [{ "kind": "ServiceAccount", "name": account, "namespace": slot.namespace }],
            });
            Objects::<Role>::new(&self.client, namespace).create_or_replace(manifest(role)?).await?;
            Objects::<RoleBinding>::new(&self.client, namespace).create_or_replace(manifest(binding)?).await?;
        }
        jobs.create(&job.manifest(launch, &self.settings, self.grace)?).await.map(drop)
    }

    pub(super) async fn ticket(&self, slot: &Slot) -> Result<Option<String>, Error> {
        Ok(self.objects::<JobObject>(slot).get(&slot.name).await?.as_ref().and_then(ticket_of).map(String::from))
    }

    /// How far the Job with `ticket` has come. Once it has ended, this gives the report in its Secret, or else one made
    /// from its Pods' status.
    pub(super) async fn progress(&self, slot: &Slot, ticket: &str) -> Result<Progress, Error> {
        let job = self.objects::<JobObject>(slot).get(&slot.name).await?.filter(|job| ticket_of(job) == Some(ticket));
        if let Some(job) =
            job.as_ref().filter(|job| job_result(job).is_none() || job.metadata.deletion_timestamp.is_some())
        {
            return Ok(waiting(slot, job, &self.pods(slot, job).await?));
        }
        // A Pod whose Job was deleted in the background still has calls to finish, and needs its rights for that.
        if self.pods_by(slot, &format!("{TICKET}={}", ticket_label(slot, ticket))).await?.iter().any(is_at_work) {
            return Ok(Progress::Running);
        }
        let secrets = self.objects::<Secret>(slot);
        let secret = secrets.get(&slot.companion()).await?.filter(|secret| ticket_of(secret) == Some(ticket));
        let data = secret.and_then(|secret| secret.data).unwrap_or_default();
        let mut report = match (data.get(REPORT), job) {
            (Some(report), _) => RunReport::unpack(&report.0).unwrap_or_else(|why| {
                RunReport::failure(Stage::Unknown, format!("The report of the Job {slot} cannot be read: {why}."))
            }),
            (None, Some(job)) => without_report(slot, &job, &self.pods(slot, &job).await?),
            (None, None) if data.contains_key(REQUEST) => {
                RunReport::failure(Stage::Init, format!("The Job {slot} was deleted before it began."))
            }
            (None, None) => return Ok(Progress::Absent),
        };
        // A request that is still in the Secret was never taken by a Pod, so nothing has changed.
        report.changed &= !data.contains_key(REQUEST);
        Ok(Progress::Finished(Box::new(report.bounded())))
    }

    async fn pods(&self, slot: &Slot, job: &JobObject) -> Result<Vec<Pod>, Error> {
        self.pods_by(slot, &format!("batch.kubernetes.io/controller-uid={}", job.uid().unwrap_or_default())).await
    }

    async fn pods_by(&self, slot: &Slot, selector: &str) -> Result<Vec<Pod>, Error> {
        let pods = self.objects::<Pod>(slot).api.list(&ListParams::default().labels(selector)).await;
        Ok(pods.map_err(Error::api(format!("list the Pods of the Job {slot}")))?.items)
    }

    /// Deletes the Job in the foreground, so that it stays until its Pod has ended and the end can be awaited.
    pub(super) async fn stop(&self, slot: &Slot) -> Result<(), Error> {
        let jobs = self.objects::<JobObject>(slot);
        let is_ours = |job: &JobObject| ticket_of(job).is_some() && job.metadata.deletion_timestamp.is_none();
        match jobs.get(&slot.name).await?.filter(is_ours) {
            Some(job) => jobs.delete(&job, DeleteParams::foreground()).await,
            None => Ok(()),
        }
    }

    /// Deletes everything that was made for the run but its Job. `granted` are the namespaces of its Roles.
    pub(super) async fn release(&self, slot: &Slot, owner: &str, granted: &[String]) -> Result<(), Error> {
        let name = slot.companion();
        for namespace in granted.iter().filter(|namespace| **namespace != slot.namespace).chain([&slot.namespace]) {
            self.revoke(namespace, &name, owner).await?;
        }
        self.revoke_rescue(slot, owner).await?;
        self.objects::<ServiceAccount>(slot).delete_owned(&name, owner).await?;
        self.objects::<Secret>(slot).delete_owned(&name, owner).await
    }

    /// Deletes the Role called `name`, and its binding.
    pub(super) async fn revoke(&self, namespace: &str, name: &str, owner: &str) -> Result<(), Error> {
        Objects::<RoleBinding>::new(&self.client, namespace).delete_owned(name, owner).await?;
        Objects::<Role>::new(&self.client, namespace).delete_owned(name, owner).await
    }

    pub(super) async fn remove(&self, slot: &Slot, owner: &str) -> Result<(), Error> {
        self.objects::<JobObject>(slot).delete_owned(&slot.name, owner).await
    }
}

fn ticket_of(object: &impl kube::Resource) -> Option<&str> {
    object.annotations().get(TICKET).map(String::as_str)
}

/// Whether `job` has succeeded. Absent until it has ended.
pub(crate) fn job_result(job: &JobObject) -> Option<bool> {
    let conditions = job.status.as_ref()?.conditions.iter().flatten().filter(|condition| condition.status == "True");
    conditions.map(|condition| condition.type_.as_str()).find_map(|kind| match kind {
        "Complete" => Some(true),
        "Failed" => Some(false),
        _ => None,
    })
}

/// Whether `pod` is running. One on a lost node never reports its end, so it counts only until a minute after its grace
/// period.
fn is_at_work(pod: &Pod) -> bool {
    let is_over = pod
        .metadata
        .deletion_timestamp
        .as_ref()
        .is_some_and(|end| Timestamp::now().duration_since(end.0).as_secs() > 60);
    !is_over && pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Running"))
}

fn containers(pod: &Pod) -> impl Iterator<Item = &k8s_openapi::api::core::v1::ContainerStatus> {
    pod.status.iter().flat_map(|it| it.init_container_statuses.iter().chain(&it.container_statuses)).flatten()
}

/// The progress of a Job that has not ended.
fn waiting(slot: &Slot, job: &JobObject, pods: &[Pod]) -> Progress {
    let age = job.creation_timestamp().map(|made| Timestamp::now().duration_since(made.0));
    if pods.is_empty() && age.is_some_and(|age| age.as_secs() >= 10) && job.metadata.deletion_timestamp.is_none() {
        let why =
            format!("The Job {slot} has no Pod. Its Events say whether a quota or an admission rule refuses one.");
        return Progress::Pending(Some(why));
    }
    let is_pending =
        |pod: &Pod| pod.status.as_ref().and_then(|it| it.phase.as_deref()).is_none_or(|it| it == "Pending");
    if !pods.iter().all(is_pending) {
        return Progress::Running;
    }
    let obstacle = |pod: &Pod| {
        let mut waits = containers(pod).filter_map(|container| container.state.as_ref()?.waiting.as_ref());
        let mut conditions = pod.status.iter().flat_map(|status| status.conditions.iter().flatten());
        let unscheduled = conditions.find(|condition| condition.type_ == "PodScheduled" && condition.status == "False");
        let (reason, message) = waits
            .find_map(|wait| wait.reason.as_ref().zip(wait.message.as_ref()))
            .or_else(|| unscheduled?.reason.as_ref().zip(unscheduled?.message.as_ref()))?;
        Some(format!("The Pod {} cannot start: {reason}: {message}", pod.name_any()))
    };
    Progress::Pending(pods.iter().find_map(obstacle))
}

/// A report for a Job that has ended without one, from the status of its Pods.
fn without_report(slot: &Slot, job: &JobObject, pods: &[Pod]) -> RunReport {
    if job_result(job) == Some(true) {
        return RunReport { changed: true, ..RunReport::of(Outcome::Converged(Changes::default())) };
    }
    let failed = pods.iter().flat_map(containers).find_map(|container| {
        let end = container.state.as_ref()?.terminated.as_ref().filter(|end| end.exit_code != 0)?;
        Some((&container.name, end))
    });
    let Some((name, end)) = failed else {
        let why = pods.iter().find_map(|pod| pod.status.as_ref()?.message.as_deref()).unwrap_or("It was deleted.");
        return RunReport::failure(Stage::Unknown, format!("The Pod of the Job {slot} did not finish. {why}"));
    };
    let is_main = pods.iter().flat_map(|pod| &pod.spec).flat_map(|spec| &spec.containers).any(|it| it.name == *name);
    let reason = end.reason.as_ref().map(|reason| format!(" ({reason})")).unwrap_or_default();
    // After a signal, the termination message is only the end of the log, which does not explain the exit.
    let said = if end.exit_code < 128 { end.message.as_deref().unwrap_or_default() } else { "" };
    let message =
        format!("The container {name} of the Job {slot} ended with the status {}{reason}.\n{said}", end.exit_code);
    RunReport::failure(if is_main { Stage::Unknown } else { Stage::Init }, message.trim_end())
}
