//! Where a run keeps its state.

use std::fmt;

use kube::Client;
use serde::{Deserialize, Serialize};
use terrane_run::model::Diagnostic;
use terrane_run::model::value::Value;
use terrane_run::store::{
    Backend, BackendConfig, Codec, ConfigMapState, DEFAULT_WORKSPACE, RunEnvironment, SecretState, Workspaces,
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
    pub(crate) async fn open(
        &self,
        client: &Client,
        environment: &RunEnvironment,
        codec: &Codec,
    ) -> Result<Box<dyn Backend>, Diagnostic> {
        match self {
            Self::Kubernetes { namespace, suffix } => SecretState::new(client.clone(), namespace, suffix)
                .map(|state| state.open(codec))
                .map_err(|why| Diagnostic::error("Invalid backend configuration", format!("{why}."))),
            Self::ConfigMap { namespace, name } => {
                Ok(ConfigMapState::new(client.clone(), namespace, name).backend(codec))
            }
            Self::S3 { bucket, key, region } => {
                Ok(s3(bucket, key, region.as_deref(), environment).await?.open(DEFAULT_WORKSPACE, codec))
            }
        }
    }
}

pub(crate) async fn s3(
    bucket: &str,
    key: &str,
    region: Option<&str>,
    environment: &RunEnvironment,
) -> Result<Box<dyn Workspaces>, Diagnostic> {
    let texts = [("bucket", Some(bucket)), ("key", Some(key)), ("region", region)];
    let texts = texts.into_iter().filter_map(|(name, text)| Some((name.into(), Value::string(text?))));
    BackendConfig::new("s3", texts.chain([("use_lockfile".into(), Value::bool(true))]).collect())?
        .connect(environment)
        .await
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
