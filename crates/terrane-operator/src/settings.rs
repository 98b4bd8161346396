//! The operator's settings, which its administrator gives as flags and environment variables.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

use crate::execution::{ExecutorSettings, JobSettings};
use crate::infrastructure::InfrastructureSettings;

/// A controller that the operator can run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Controller {
    /// For `Configuration` and `Provider`.
    Configuration,
    /// For Gardener's `Infrastructure`, of the type `openstack`.
    Infrastructure,
}

/// The settings of one operator.
#[derive(Clone)]
#[non_exhaustive]
pub struct OperatorSettings {
    /// Which controllers run.
    pub controllers: BTreeSet<Controller>,
    /// The one namespace to serve, instead of all.
    pub namespace: Option<String>,
    /// A label selector for the objects to serve, so that several operators can share a fleet.
    pub selector: Option<String>,
    /// Whether to work only while holding a Lease.
    pub leader_election: bool,
    /// Where metrics and probes are served.
    pub metrics_address: Option<SocketAddr>,
    /// How soon an object is reconciled again when it waits for something that no watch reports.
    pub resync: Duration,
    /// Whether objects may refer only to their own namespace.
    pub no_cross_namespace_refs: bool,
    /// For runs.
    pub executors: ExecutorSettings,
    /// For Configurations.
    pub configurations: ConfigurationSettings,
    /// For Infrastructures.
    pub infrastructures: InfrastructureSettings,
}

/// The settings of the `Configuration` controller.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ConfigurationSettings {
    /// The namespaces whose modules run inside the operator; `*` for all.
    pub trusted_namespaces: BTreeSet<String>,
    /// The one namespace for Jobs and inputs, which are then named by UID.
    pub controller_namespace: Option<String>,
    /// The namespace of states that name none.
    pub backend_namespace: Option<String>,
    /// Whether a deletion stops an apply, instead of waiting for it.
    pub delete_while_provisioning: bool,
    /// How often a failed run is repeated, unless its Configuration says.
    pub retry_limit: Option<u64>,
    /// Whether repositories on GitHub are fetched from their mirrors on Gitee.
    pub github_blocked: bool,
    /// Whether `spec.engine` may be `terraform`.
    pub allow_terraform_engine: bool,
    /// For that engine: the image that has Terraform.
    pub terraform_image: String,
    /// For that engine: the image that copies the inputs.
    pub busybox_image: String,
    /// For that engine: the image that clones repositories.
    pub git_image: String,
}

impl Default for ConfigurationSettings {
    fn default() -> Self {
        Self {
            trusted_namespaces: BTreeSet::new(),
            controller_namespace: None,
            backend_namespace: None,
            delete_while_provisioning: false,
            retry_limit: None,
            github_blocked: false,
            allow_terraform_engine: false,
            terraform_image: "oamdev/docker-terraform:1.1.2".into(),
            busybox_image: "busybox:latest".into(),
            git_image: "alpine/git:latest".into(),
        }
    }
}

impl OperatorSettings {
    /// Serves every Configuration and Provider by Jobs, with no leader election and no metrics.
    pub fn new(executors: ExecutorSettings) -> Self {
        Self {
            controllers: [Controller::Configuration].into(),
            namespace: None,
            selector: None,
            leader_election: false,
            metrics_address: None,
            resync: Duration::from_secs(10),
            no_cross_namespace_refs: false,
            executors,
            configurations: ConfigurationSettings::default(),
            infrastructures: InfrastructureSettings::default(),
        }
    }

    /// Applies the environment variables that terraform-controller reads.
    pub fn read_variables(&mut self, variable: impl Fn(&str) -> Option<String>) -> Result<(), VariableError> {
        let variable = |name: &str| variable(name).filter(|value| !value.is_empty());
        let own = &mut self.configurations;
        own.backend_namespace = variable("TERRAFORM_BACKEND_NAMESPACE");
        // The words that Go takes for true.
        own.github_blocked =
            matches!(variable("GITHUB_BLOCKED").as_deref(), Some("1" | "t" | "T" | "true" | "True" | "TRUE"));
        let limit = variable("JOB_BACKOFF_LIMIT").map(|limit| limit.parse()).transpose();
        own.retry_limit = limit.map_err(VariableError::BackoffLimit)?;
        let images = [&mut own.terraform_image, &mut own.busybox_image, &mut own.git_image];
        for (image, name) in images.into_iter().zip(["TERRAFORM_IMAGE", "BUSYBOX_IMAGE", "GIT_IMAGE"]) {
            if let Some(given) = variable(name) {
                *image = given;
            }
        }

        let JobSettings { node_selector, resources, .. } = &mut self.executors.jobs;
        if let Some(json) = variable("JOB_NODE_SELECTOR") {
            *node_selector = serde_json::from_str(&json).map_err(VariableError::NodeSelector)?;
        }
        let quantities = |kind: &str| {
            let mut quantities = BTreeMap::new();
            for resource in ["cpu", "memory"] {
                let name = format!("RESOURCES_{kind}_{}", resource.to_uppercase());
                let Some(text) = variable(&name) else { continue };
                if !is_quantity(&text) {
                    return Err(VariableError::Quantity(name));
                }
                quantities.insert(resource.to_owned(), Quantity(text));
            }
            Ok(quantities)
        };
        resources.limits = Some(quantities("LIMITS")?);
        resources.requests = Some(quantities("REQUESTS")?);
        Ok(())
    }

    /// Fails if `field` of an object in the namespace `own` may not refer to the namespace `other`.
    pub(crate) fn may_refer(&self, field: &str, own: &str, other: &str) -> Result<(), ForeignNamespace> {
        if self.no_cross_namespace_refs && own != other {
            return Err(ForeignNamespace { field: field.into(), own: own.into(), other: other.into() });
        }
        Ok(())
    }
}

/// One of the environment variables that terraform-controller reads has a wrong value.
#[derive(Debug, thiserror::Error)]
pub enum VariableError {
    /// `JOB_BACKOFF_LIMIT`.
    #[error("JOB_BACKOFF_LIMIT must be a whole number")]
    BackoffLimit(#[source] std::num::ParseIntError),
    /// `JOB_NODE_SELECTOR`.
    #[error("JOB_NODE_SELECTOR must be a JSON object of strings")]
    NodeSelector(#[source] serde_json::Error),
    /// The `RESOURCES_` variable of this name.
    #[error("{0} must be a quantity, such as 500m or 250Mi")]
    Quantity(String),
}

/// A reference to another namespace, which `--no-cross-namespace-refs` forbids.
#[derive(Debug, thiserror::Error)]
#[error("{field} leads to the namespace {other}, and this operator allows only {own}")]
pub(crate) struct ForeignNamespace {
    field: String,
    own: String,
    other: String,
}

fn is_quantity(text: &str) -> bool {
    const UNITS: [&str; 15] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei", "n", "u", "m", "k", "M", "G", "T", "P", "E"];
    let number = UNITS.iter().find_map(|unit| text.strip_suffix(unit)).unwrap_or(text);
    number.parse::<f64>().is_ok_and(|number| number.is_finite() && number >= 0.0)
}
