//! The Job of a run.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job as JobObject;
use k8s_openapi::api::core::v1::{PodSpec, ResourceRequirements};
use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value as Json, json};

use super::{EnvValue, Launch, Slot};
use crate::Error;
use crate::names::digest;
use crate::objects::{manifest, metadata};

/// The annotation by which a Job and its Secret are known to be of one launch.
pub(super) const TICKET: &str = "terrane.dev/ticket";
const WORK: &str = "/var/run/terrane";
const CACHE: &str = "/var/cache/terrane";
/// The user of terrane's image.
const USER: u32 = 65532;

/// What all Jobs have in common.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct JobSettings {
    /// An image whose entry point is `terrane`.
    pub image: String,
    /// The names of the Secrets, in each Job's namespace, with which it is pulled.
    pub image_pull_secrets: Vec<String>,
    /// Where Pods may run.
    pub node_selector: BTreeMap<String, String>,
    /// Of the main container.
    pub resources: ResourceRequirements,
    /// A volume without its name, such as `{"nfs": ...}`, that is mounted read-only as `TERRANE_CACHE_DIR`.
    pub cache_volume: Option<serde_json::Map<String, Json>>,
}

/// What is particular to one Job.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Job {
    /// An account that exists in the run's namespace. Without one, an account is made for the run.
    pub service_account: Option<String>,
    /// Sets `automountServiceAccountToken` on the account that is made.
    pub automount_token: Option<bool>,
    /// What the account may do while the run lasts, by namespace. It must cover the state.
    pub grants: BTreeMap<String, Vec<PolicyRule>>,
    /// Further labels for the Job and its Pod.
    pub labels: BTreeMap<String, String>,
    /// How long the Pod has to end once it is deleted, instead of the executors' own grace period.
    pub grace: Option<Duration>,
    /// How large its state may grow, in bytes after compression, if that is known.
    pub state_room: Option<usize>,
    /// Containers and volumes to use in place of terrane's. They are given no request, and give no report.
    pub(crate) foreign: Option<Box<PodSpec>>,
}

impl Job {
    /// Lets the run get and update the objects `names`, whose `resource` is such as `secrets` or `leases`.
    pub fn grant(&mut self, namespace: &str, group: &str, resource: &str, names: Vec<String>) {
        self.grants.entry(namespace.into()).or_default().push(PolicyRule {
            api_groups: Some(vec![group.into()]),
            resources: Some(vec![resource.into()]),
            resource_names: Some(names),
            verbs: vec!["get".into(), "update".into()],
            non_resource_urls: None,
        });
    }

    pub(super) fn manifest(
        &self,
        launch: &Launch,
        settings: &JobSettings,
        grace: Duration,
    ) -> Result<JobObject, Error> {
        let grace = self.grace.unwrap_or(grace);
        let mut pod = match &self.foreign {
            Some(pod) => PodSpec::clone(pod),
            None => manifest(terrane_pod(launch, settings))?,
        };
        // The operator retries, after it has told the user why, and with a growing pause.
        pod.restart_policy = Some("Never".into());
        pod.service_account_name = Some(self.service_account.clone().unwrap_or_else(|| launch.slot.companion()));
        pod.termination_grace_period_seconds = grace.as_secs().try_into().ok();
        pod.node_selector = Some(settings.node_selector.clone());
        pod.image_pull_secrets =
            manifest(settings.image_pull_secrets.iter().map(|name| json!({ "name": name })).collect())?;
        for main in pod.containers.iter_mut() {
            main.resources = Some(settings.resources.clone());
        }
        for container in pod.init_containers.iter_mut().flatten().chain(&mut pod.containers) {
            container.termination_message_policy = Some("FallbackToLogsOnError".into());
        }

        let mut job = metadata(&launch.slot.name, &launch.owner);
        job.labels.get_or_insert_default().extend(self.labels.clone());
        job.annotations.get_or_insert_default().insert(TICKET.into(), launch.ticket.clone());
        let annotations = json!({
            // A sidecar would keep the Job from ending.
            "sidecar.istio.io/inject": "false",
            "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        });
        let mut labels = job.labels.clone().unwrap_or_default();
        labels.insert(TICKET.into(), ticket_label(&launch.slot, &launch.ticket));
        let template = json!({ "metadata": { "labels": labels, "annotations": annotations }, "spec": pod });
        manifest(json!({
            "metadata": job,
            "spec": { "completions": 1, "parallelism": 1, "backoffLimit": 0, "template": template },
        }))
    }
}

/// The value of a label by which a run's Pod is found even after its Job is gone.
pub(super) fn ticket_label(slot: &Slot, ticket: &str) -> String {
    digest([&slot.name, ticket])[..32].into()
}

fn terrane_pod(launch: &Launch, settings: &JobSettings) -> Json {
    let references = launch.request.environment.iter().filter_map(|(variable, value)| match value {
        EnvValue::SecretKey { name, key } => {
            Some(json!({ "name": variable, "valueFrom": { "secretKeyRef": { "name": name, "key": key } } }))
        }
        _ => None,
    });
    let mut env: Vec<_> = references.collect();
    let mut volumes = vec![json!({ "name": "work", "emptyDir": {} })];
    let mut mounts = vec![json!({ "name": "work", "mountPath": WORK })];
    let mut cache = format!("{WORK}/cache");
    if let Some(mut volume) = settings.cache_volume.clone() {
        volume.insert("name".into(), "cache".into());
        volumes.push(volume.into());
        mounts.push(json!({ "name": "cache", "mountPath": CACHE, "readOnly": true }));
        cache = CACHE.into();
    }
    env.push(json!({ "name": "TERRANE_CACHE_DIR", "value": cache }));
    let secret = format!("{}/{}", launch.slot.namespace, launch.slot.companion());
    json!({
        "enableServiceLinks": false,
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": USER,
            "runAsGroup": USER,
            "seccompProfile": { "type": "RuntimeDefault" },
        },
        "volumes": volumes,
        "containers": [{
            "name": "terraform-executor",
            "image": settings.image,
            "args": ["operator", "job", "--secret", secret, "--directory", WORK],
            "env": env,
            "volumeMounts": mounts,
            "securityContext": { "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] } },
        }],
    })
}
