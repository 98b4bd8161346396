//! Runs a module for one of Gardener's `Infrastructure` objects, with the objects and the state that Gardener's
//! Terraformer would have. Nothing here is particular to one cloud.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use terrane_operator::execution::{Executors, Goal, Outcome};
//! use terrane_operator::infrastructure::{Infrastructure, openstack};
//! use terrane_operator::terraformer::{Module, Terraformer};
//!
//! async fn apply(
//!     client: kube::Client,
//!     executors: Arc<Executors>,
//!     infra: &Infrastructure,
//!     credentials: &openstack::Credentials,
//! ) -> Result<Outcome, terrane_operator::Error> {
//!     let terraformer = Terraformer::new(client, executors, "dns", infra)
//!         .with_environment(openstack::variables(&infra.spec.secret_ref, credentials))?;
//!     let module = Module::new([("main.tf".into(), "output \"greeting\" { value = 1 }".into())].into());
//!     Ok(terraformer.run(&module, Goal::Apply).await?.outcome)
//! }
//! ```

mod jobs;
mod objects;
mod state;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{EnvVar, SecretKeySelector};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Client, Resource, ResourceExt};

pub use self::state::StateText;
use crate::Error;
use crate::execution::{
    EnvValue, Executors, Goal, InProcess, Launch, Pins, Placement, RecoveryHook, Rescued, RunReport, RunRequest, Slot,
    Source, StateLocation,
};
use crate::infrastructure::Infrastructure;
use crate::names::digest;
use crate::objects::{Namespaced, Objects};

/// How long a run is awaited before it is told to end.
const RUN_TIMEOUT: Duration = Duration::from_mins(15);
const PARALLELISM: Option<NonZeroUsize> = NonZeroUsize::new(4);

/// What is run. It is the caller's own, so it has none of the limits of a tenant's module.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Module {
    /// The texts of its files, by name.
    pub files: BTreeMap<String, String>,
    /// The values of its variables. Credentials belong in [`Terraformer::with_environment`].
    pub variables: BTreeMap<String, serde_json::Value>,
    /// Finds what an interrupted run has left unrecorded.
    pub recovery: Option<RecoveryHook>,
    /// The providers that an earlier run chose, which spares asking their registry.
    pub pins: Option<Pins>,
}

impl Module {
    /// One without variables.
    pub fn new(files: BTreeMap<String, String>) -> Self {
        Self { files, ..Self::default() }
    }
}

/// Where runs take place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Executor {
    /// In this process.
    #[default]
    InProcess,
    /// In a Job beside the Infrastructure.
    Job,
}

/// The runs, the state and the other objects that one Infrastructure has for one purpose.
#[derive(Clone)]
pub struct Terraformer {
    client: Client,
    executors: Arc<Executors>,
    namespace: String,
    name: String,
    purpose: String,
    owner: Option<OwnerReference>,
    environment: BTreeMap<String, EnvValue>,
    sources: BTreeMap<String, String>,
    executor: Executor,
    disable_projected_token_mount: bool,
}

impl Terraformer {
    /// One without credentials, which is enough to read the state and to clean up. The names of its objects begin
    /// with `NAME.PURPOSE`.
    pub fn new(client: Client, executors: Arc<Executors>, purpose: &str, infra: &Infrastructure) -> Self {
        Self {
            client,
            executors,
            namespace: infra.namespace().unwrap_or_default(),
            name: infra.name_any(),
            purpose: purpose.into(),
            owner: infra.controller_owner_ref(&()),
            environment: BTreeMap::new(),
            sources: BTreeMap::new(),
            executor: Executor::default(),
            disable_projected_token_mount: false,
        }
    }

    /// Gives its runs `variables`, each a literal or a required key of a Secret in the Infrastructure's namespace.
    pub fn with_environment(mut self, variables: impl IntoIterator<Item = EnvVar>) -> Result<Self, Error> {
        for EnvVar { name: variable, value, value_from } in variables {
            let value = match value_from.map(|source| source.secret_key_ref) {
                None => EnvValue::Text(value.unwrap_or_default()),
                Some(Some(SecretKeySelector { name, key, optional: None | Some(false) })) => {
                    EnvValue::SecretKey { name, key }
                }
                Some(_) => {
                    return Err(Error::other(format!("set {variable}"))(
                        "it is no literal, and no required key of a Secret",
                    ));
                }
            };
            self.environment.insert(variable, value);
        }
        Ok(self)
    }

    /// Says which `NAMESPACE/TYPE` each provider is that a state from before Terraform 0.13 knows only by its name.
    /// Any other is taken for HashiCorp's.
    pub fn with_provider_sources<'a>(self, sources: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self { sources: sources.into_iter().map(|(name, source)| (name.into(), source.into())).collect(), ..self }
    }

    /// Chooses where its runs take place.
    pub fn with_executor(self, executor: Executor) -> Self {
        Self { executor, ..self }
    }

    /// With `true`, Kubernetes gives a Job its token. Otherwise the service account mounts none, and Gardener's
    /// webhook must project one. It has no effect on runs in this process.
    pub fn disable_projected_token_mount(self, disable: bool) -> Self {
        Self { disable_projected_token_mount: disable, ..self }
    }

    /// What [`Terraformer::run`] asks of an executor.
    pub fn request(&self, module: &Module, goal: Goal) -> RunRequest {
        let source = Source::module(module.files.iter().map(|(name, text)| (name.as_str(), text.as_str())));
        RunRequest {
            variables: module.variables.clone(),
            environment: self.environment.clone(),
            recovery: module.recovery.clone(),
            pins: module.pins.clone(),
            parallelism: PARALLELISM,
            rescue: Some(self.rescued().place),
            ..RunRequest::new(source, self.location(), goal)
        }
    }

    /// Makes the objects, and applies or destroys. A run that fails is no error: its report says so.
    ///
    /// Dropping the future leaves the run going, and the next call waits for it.
    pub async fn run(&self, module: &Module, goal: Goal) -> Result<RunReport, Error> {
        self.end_earlier_runs(Some(goal)).await?;
        self.prepare(module).await?;
        let placement = match self.executor {
            Executor::InProcess => Placement::InProcess(InProcess { built_in: true, ..InProcess::default() }),
            Executor::Job => Placement::Job(self.job().await?),
        };
        // The ticket leaves out the pins and the recovery hook, so that a Job from before a restart counts as the same
        // run.
        let inputs = (&module.files, &module.variables, &self.environment, self.owner.as_ref().map(|it| &it.uid));
        let ticket = digest([serde_json::to_vec(&inputs).map_err(Error::other("encode the request"))?]);
        let slot = self.slot(goal);
        let request = self.request(module, goal);
        let launch = Launch { slot: slot.clone(), owner: self.owner_text(), ticket, request, placement };
        match tokio::time::timeout(RUN_TIMEOUT, self.executors.run(launch)).await {
            Ok(report) => report,
            Err(_) => {
                self.executors.stop(&slot).await?;
                Err(Error::other(format!("finish the run {slot}"))("it was stopped after 15 minutes"))
            }
        }
    }

    fn objects<K: Namespaced>(&self) -> Objects<K> {
        Objects::new(&self.client, &self.namespace)
    }

    fn location(&self) -> StateLocation {
        StateLocation::ConfigMap { namespace: self.namespace.clone(), name: self.state_name() }
    }

    fn rescued(&self) -> Rescued {
        let uid = self.owner.as_ref().map_or("", |owner| &owner.uid);
        self.executors.rescued(&format!("{uid}-{}", self.purpose))
    }

    fn named(&self, suffix: &str) -> String {
        format!("{}.{}.{suffix}", self.name, self.purpose)
    }

    fn state_name(&self) -> String {
        self.named("tf-state")
    }

    fn slot(&self, goal: Goal) -> Slot {
        Slot::new(&self.namespace, &self.named("tf"), if goal == Goal::Destroy { "destroy" } else { "apply" })
    }

    fn owner_text(&self) -> String {
        format!("Infrastructure {}/{}", self.namespace, self.name)
    }
}
