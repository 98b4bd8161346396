//! Where a run keeps its state.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use kube::Client;
use serde::{Deserialize, Serialize};
use terrane_run::fetch::{Requirements, TERRAFORM_HOST, migrate_state};
use terrane_run::model::value::Value;
use terrane_run::model::{Diagnostic, Interrupted, ProviderSource, Record, State, Store, StoreError, Stored};
use terrane_run::store::{
    Backend, BackendConfig, ConfigMapState, DEFAULT_WORKSPACE, LockRequest, RunEnvironment, SecretState, Workspaces,
};

/// The place of one state.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum StateLocation {
    /// The Secret `tfstate-default-SUFFIX`, in the operator's cluster.
    Kubernetes {
        /// Its namespace.
        namespace: String,
        /// The end of its name.
        suffix: String,
    },
    /// A ConfigMap in the operator's cluster, where Gardener's Terraformer keeps its state.
    ConfigMap {
        /// Its namespace.
        namespace: String,
        /// Its name.
        name: String,
    },
    /// An object in S3, reached with the run's variables and locked by a file beside it.
    S3 {
        /// Its bucket.
        bucket: String,
        /// Its key.
        key: String,
        /// The bucket's region, unless the variables say.
        region: Option<String>,
    },
}

impl StateLocation {
    /// The cluster is reached through `client` alone, so no variable of a tenant's can lead elsewhere.
    pub(crate) async fn open(&self, client: &Client, host: &RunEnvironment) -> Result<Box<dyn Backend>, Diagnostic> {
        match self {
            Self::Kubernetes { namespace, suffix } => SecretState::new(client.clone(), namespace, suffix)
                .map(|state| state.open())
                .map_err(|why| Diagnostic::error("Invalid backend configuration", format!("{why}."))),
            Self::ConfigMap { namespace, name } => Ok(ConfigMapState::new(client.clone(), namespace, name).backend()),
            Self::S3 { bucket, key, region } => {
                Ok(s3(bucket, key, region.as_deref(), host).await?.open(DEFAULT_WORKSPACE))
            }
        }
    }
}

pub(crate) async fn s3(
    bucket: &str,
    key: &str,
    region: Option<&str>,
    host: &RunEnvironment,
) -> Result<Box<dyn Workspaces>, Diagnostic> {
    let texts = [("bucket", Some(bucket)), ("key", Some(key)), ("region", region)];
    let texts = texts.into_iter().filter_map(|(name, text)| Some((name.into(), Value::string(text?))));
    BackendConfig::new("s3", texts.chain([("use_lockfile".into(), Value::bool(true))]).collect())?.connect(host).await
}

/// Two locations are the same state if they read the same.
impl fmt::Display for StateLocation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Kubernetes { namespace, suffix } => write!(f, "the Secret {namespace}/tfstate-default-{suffix}"),
            Self::ConfigMap { namespace, name } => write!(f, "the ConfigMap {namespace}/{name}"),
            Self::S3 { bucket, key, .. } => write!(f, "s3://{bucket}/{key}"),
        }
    }
}

/// Stores providers under Terraform's registry, so that Terraform can go on with the state. Reading moves them back.
pub(super) struct ForTerraform<T> {
    pub(super) inner: T,
    /// What the module requires. One that it takes from both registries keeps both addresses.
    pub(super) required: Arc<Requirements>,
}

impl<T> ForTerraform<T> {
    /// Without this, a state that has not changed would differ from the stored one, and be written again.
    fn moved_back(&self, mut stored: Stored) -> Stored {
        if stored.state.sidecar.is_none() {
            migrate_state(&mut stored.state, &self.required);
        }
        stored
    }
}

#[async_trait]
impl Backend for ForTerraform<Box<dyn Backend>> {
    fn identity(&self) -> String {
        self.inner.identity()
    }

    async fn is_kept_in(&self, kind: &str, object: &Value) -> bool {
        self.inner.is_kept_in(kind, object).await
    }

    async fn read_diverged(&self) -> Result<(Stored, bool), StoreError> {
        self.inner.read_diverged().await
    }

    async fn read_checkpoint(&self) -> Result<State, StoreError> {
        self.inner.read_checkpoint().await
    }

    async fn lock(&self, request: &LockRequest) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(ForTerraform { inner: self.inner.lock(request).await?, required: Arc::clone(&self.required) }))
    }

    async fn open_unlocked(&self) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(ForTerraform { inner: self.inner.open_unlocked().await?, required: Arc::clone(&self.required) }))
    }

    async fn force_unlock(&self, id: &str) -> Result<(), StoreError> {
        self.inner.force_unlock(id).await
    }
}

#[async_trait]
impl Store for ForTerraform<Box<dyn Store>> {
    async fn load(&mut self) -> Result<Stored, StoreError> {
        self.inner.load().await.map(|stored| self.moved_back(stored))
    }

    async fn load_diverged(&mut self) -> Result<(Stored, bool), StoreError> {
        self.inner.load_diverged().await.map(|(stored, diverged)| (self.moved_back(stored), diverged))
    }

    async fn append(&mut self, batch: &[Record]) -> Result<(), StoreError> {
        self.inner.append(batch).await
    }

    async fn checkpoint(&mut self, state: &State, open: &[Interrupted]) -> Result<(), StoreError> {
        let mut state = state.clone();
        for object in state.objects.values_mut() {
            let source = &object.provider.addr.source;
            let renamed = ProviderSource { host: TERRAFORM_HOST.into(), ..source.clone() };
            if &*source.host == ProviderSource::DEFAULT_HOST && !self.required.contains_key(&renamed) {
                Arc::make_mut(object).provider.addr.source = renamed;
            }
        }
        self.inner.checkpoint(&state, open).await
    }

    fn wants_checkpoint(&self) -> bool {
        self.inner.wants_checkpoint()
    }

    fn has_shared_journal(&self) -> bool {
        self.inner.has_shared_journal()
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        self.inner.warnings()
    }

    async fn unlock(self: Box<Self>) -> Result<(), StoreError> {
        self.inner.unlock().await
    }
}
