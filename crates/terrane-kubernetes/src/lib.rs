//! Kubernetes objects as a built-in provider, by server-side apply.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! There is one resource type, [`TYPE_NAME`]:
//!
//! | Attribute | Holds |
//! |---|---|
//! | `manifest` | the manifest, as configured |
//! | `object` | the object on the server, without a Secret's data or what changes with every write |
//! | `secret_data` | a Secret's `data`, in base64; sensitive |
//! | `id` | `apps/v1:Deployment:shop:web`, or `v1:Namespace:shop` without a namespace; also the id for an import |
//!
//! A stored object needs only `manifest`: the next refresh fills in the rest.
//!
//! The provider's configuration has three optional strings. `kubeconfig_content` comes before `kubeconfig_paths`, a
//! list like `KUBECONFIG`, which comes before `$HOME/.kube/config`. `context` overrides the remembered and the current
//! context. Each object's private notes name its cluster, and configuring fails if it reaches another.

mod adoption;
mod api;
mod apply;
mod cascade;
mod cluster_id;
mod connection;
mod discovery;
mod field_set;
mod forecast;
mod identity;
mod kubeconfig;
mod manifest;
mod merge_patch;
mod notes;
mod ownership;
mod plan;
mod provider;
mod readiness;
mod records;
mod refusal;
mod resource;
mod submit;
mod wait;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use terrane_model::value::Value;
use terrane_model::{
    Diagnostics, Interrupted, ManagedObject, Phase, Provider, ProviderAddr, ProviderInstance, ProviderSchema,
    ProviderSource, Providers, Reply, ResourceAddr,
};

pub use crate::cascade::check_deletions;
use crate::notes::Notes;
use crate::provider::{Cluster, KubernetesProvider};
use crate::records::Records;
use crate::wait::Watchlist;

/// The one managed resource type.
pub const TYPE_NAME: &str = ResourceAddr::KUBERNETES_TYPE;

/// The provider's address. It is part of terrane, and never installed.
pub fn source() -> ProviderSource {
    ProviderSource::kubernetes()
}

/// Is told of an object, such as `Deployment shop/web`, and of what it is awaited for, whenever that changes.
pub type Progress = Arc<dyn Fn(&str, &str) + Send + Sync>;

/// How one run deals with clusters.
#[derive(Clone)]
pub struct Options {
    /// Take fields from other field managers, instead of reporting a conflict.
    pub force_conflicts: bool,
    /// A plan may give the state to another cluster than the one that it records.
    pub move_cluster: bool,
    /// Whether [`Kubernetes::wait_until_ready`] waits.
    pub wait: bool,
    /// The longest wait for all objects to be ready, or for one terminating object to free its name.
    pub timeout: Duration,
    /// What relative paths start from.
    pub directory: PathBuf,
    /// Gives `HOME` and the proxy settings, and is the environment of credential plugins.
    pub environment: BTreeMap<OsString, OsString>,
    /// Is told what is being waited for.
    pub progress: Progress,
}

impl Options {
    /// Forces nothing, and waits silently for up to an hour.
    pub fn new(directory: PathBuf, environment: BTreeMap<OsString, OsString>) -> Self {
        let timeout = Duration::from_secs(60 * 60);
        let progress = Arc::new(|_: &str, _: &str| {});
        Self { force_conflicts: false, move_cluster: false, wait: true, timeout, directory, environment, progress }
    }
}

/// The Kubernetes providers of one run: a plan, an apply, or a plan and its apply.
pub struct Kubernetes {
    options: Arc<Options>,
    shared: Arc<Shared>,
}

/// What the providers of one run have in common.
#[derive(Default)]
struct Shared {
    records: Mutex<Arc<Records>>,
    watchlist: Watchlist,
    /// The field manager for what the stack shares with others.
    own_manager: Mutex<Option<String>>,
}

impl Kubernetes {
    /// Reads no file and reaches no cluster until a provider is configured.
    pub fn new(options: Options) -> Self {
        Self { options: Arc::new(options), shared: Arc::default() }
    }

    /// Gives a text that tells this stack from others, and stays the same after a destroy.
    pub fn name_stack(&self, name: &str) {
        let suffix = hex::encode(&Sha256::digest(name)[..4]);
        *self.shared.own_manager.lock() = Some(format!("{}-{suffix}", api::MANAGER));
    }

    /// Waits until every object that was created or updated is ready, has failed, or runs out of time. It changes
    /// nothing, so it is safe to cancel.
    pub async fn wait_until_ready(&self, interrupt: impl Future<Output = ()>) -> Diagnostics {
        if self.options.wait { self.shared.watchlist.wait(&self.options, interrupt).await } else { Diagnostics::new() }
    }
}

#[async_trait]
impl Providers for Kubernetes {
    async fn provider_schema(&self, _provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        Ok(Arc::new(resource::KubernetesSchema))
    }

    async fn unconfigured(&self, _provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        Ok(Arc::new(KubernetesProvider(None)))
    }

    async fn validate_provider_config(&self, _provider: &ProviderAddr, _config: &Value) -> Diagnostics {
        Diagnostics::new()
    }

    fn checks_location(&self, provider: &ProviderAddr) -> bool {
        provider.source == source()
    }

    fn is_location(&self, other: &Value, private: &[u8]) -> bool {
        Notes::decode(private).is_ok_and(|notes| notes.cluster.is_some_and(|cluster| cluster.is_named_in(other)))
    }

    fn announce_objects(&self, phase: Phase, objects: &[ManagedObject<'_>], interrupted: &[Interrupted]) {
        *self.shared.records.lock() = Arc::new(Records::new(phase, objects, interrupted));
    }

    async fn configure_provider(&self, provider: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>> {
        if !config.is_wholly_known() {
            return Reply::ok(Arc::new(KubernetesProvider(None)));
        }
        let mut warnings = Diagnostics::new();
        match Cluster::connect(provider, config, Arc::clone(&self.options), Arc::clone(&self.shared), &mut warnings)
            .await
        {
            Ok(cluster) => Reply { value: Some(Arc::new(KubernetesProvider(Some(cluster)))), diagnostics: warnings },
            Err(error) => Reply::failed(error),
        }
    }
}
