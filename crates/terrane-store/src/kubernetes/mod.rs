//! State in a Kubernetes Secret, as OpenTofu's `kubernetes` backend keeps it. `ID` is `WORKSPACE-SUFFIX`.
//!
//! | Object | Holds |
//! |---|---|
//! | Secret `tfstate-ID` | The last checkpoint. |
//! | Lease `lock-tfstate-ID` | The lock. |
//! | Secret `terrane-journal-ID` | What happened since the checkpoint. |
//! | Secret `terrane-next-ID` | A copy of a checkpoint that takes several Secrets, while those are being written. |

mod config_map;
mod connection;
mod lock;
mod namespace;
mod secret_state;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Secret;
use kube::api::{ListParams, ObjectMeta};
use kube::{Api, ResourceExt};
use terrane_model::value::{Type, Value};
use terrane_model::{Diagnostic, StoreError};

pub use self::config_map::ConfigMapState;
use self::connection::with_retries;
use self::lock::LeaseSlot;
pub use self::secret_state::{SecretState, StateObjects};
use self::secrets::{CHUNK_SIZE, SecretChunks, gunzip, gzip};
use crate::config::{ConfigReader, object};
use crate::remote::{self, BackendError, HeldLock, Item, Payload, RemoteClient, lease};
use crate::{Backend, Codec, DEFAULT_WORKSPACE, LockRequest, Workspaces};

/// The labels by which OpenTofu finds a backend's Secrets.
const SUFFIX: &str = "tfstateSecretSuffix";
const WORKSPACE: &str = "tfstateWorkspace";
const MANAGER: &str = "app.kubernetes.io/managed-by";

/// The settings of the `kubernetes` backend.
pub(crate) fn schema() -> Type {
    let texts = Type::list(Type::String);
    let pairs = Type::map(Type::String);
    let exec = object([(Type::String, "api_version command"), (texts.clone(), "args"), (pairs.clone(), "env")]);
    object([
        (Type::String, "secret_suffix namespace host username password token"),
        (Type::String, "client_certificate client_key cluster_ca_certificate"),
        (Type::String, "config_path config_context config_context_auth_info config_context_cluster"),
        // OpenTofu accepts `load_config_file`, and never looks at it.
        (Type::Bool, "in_cluster_config load_config_file insecure"),
        (texts, "config_paths"),
        (pairs, "labels"),
        (Type::list(exec), "exec"),
    ])
}

/// Checks the settings and makes a client for the cluster. It sends no request.
pub(crate) async fn connect(config: ConfigReader<'_>) -> Result<Box<dyn Workspaces>, BackendError> {
    let suffix = config.required("secret_suffix", &[])?;
    let namespace = config.string("namespace", &["KUBE_NAMESPACE"]).unwrap_or("default");
    check_names(suffix, namespace)?;
    let client = connection::client(config).await?;
    Ok(Box::new(Namespace {
        secrets: Api::namespaced(client.clone(), namespace),
        leases: Api::namespaced(client, namespace),
        name: namespace.into(),
        suffix: suffix.into(),
        labels: config.string_map("labels"),
        data_directory: Some(config.run.data_directory()),
    }))
}

/// A text that cannot be part of an object's name, or the value of a label. It says which text that is.
#[derive(Debug, thiserror::Error)]
#[error("{0} must be at most 63 lowercase letters, digits, dashes and dots, to be a name in Kubernetes")]
pub struct InvalidName(&'static str);

impl From<InvalidName> for BackendError {
    fn from(error: InvalidName) -> Self {
        Self::Other(error.to_string())
    }
}

fn check_names(secret_suffix: &str, namespace: &str) -> Result<(), InvalidName> {
    check_name("\"secret_suffix\"", secret_suffix)?;
    check_name("\"namespace\"", namespace)
}

fn check_name(what: &'static str, name: &str) -> Result<(), InvalidName> {
    let is_plain = name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-.".contains(&c));
    if is_plain && name.len() <= 63 { Ok(()) } else { Err(InvalidName(what)) }
}

/// The workspaces of one backend: the Secrets in a namespace that have one `secret_suffix`.
struct Namespace {
    secrets: Api<Secret>,
    leases: Api<Lease>,
    name: String,
    suffix: String,
    labels: BTreeMap<String, String>,
    data_directory: Option<PathBuf>,
}

impl Namespace {
    /// The names and labels of the objects of `workspace`, which need not exist.
    fn workspace(&self, workspace: &str) -> Workspace {
        let labels = |ours: &[(&str, &str)]| -> BTreeMap<_, _> {
            let ours = ours.iter().map(|(label, value)| (label.to_string(), value.to_string()));
            ours.chain(self.labels.clone()).collect()
        };
        let chunks = |prefix: &str, key, labels| SecretChunks {
            secrets: self.secrets.clone(),
            name: format!("{prefix}-{workspace}-{}", self.suffix),
            key,
            labels,
        };
        let shared =
            labels(&[("tfstate", "true"), (SUFFIX, &self.suffix), (WORKSPACE, workspace), (MANAGER, "terraform")]);
        let state = chunks("tfstate", "tfstate", shared.clone());
        let metadata =
            ObjectMeta { name: Some(format!("lock-{}", state.name)), labels: Some(shared), ..ObjectMeta::default() };
        Workspace {
            namespace: self.name.clone(),
            name: workspace.into(),
            state,
            journal: chunks("terrane-journal", "journal", labels(&[(MANAGER, "terrane")])),
            copy: chunks("terrane-next", "tfstate", labels(&[(MANAGER, "terrane")])),
            slot: Arc::new(LeaseSlot { leases: self.leases.clone(), metadata }),
            is_chunked: AtomicBool::new(false),
        }
    }
}

#[async_trait]
impl Workspaces for Namespace {
    fn open(&self, name: &str, codec: &Codec) -> Box<dyn Backend> {
        remote::backend(self.workspace(name), self.data_directory.as_deref(), codec)
    }

    async fn names(&self) -> Result<BTreeSet<String>, StoreError> {
        let selection = ListParams::default().labels(&format!("tfstate=true,{SUFFIX}={}", self.suffix));
        let found = with_retries(|| self.secrets.list_metadata(&selection)).await.map_err(|cause| {
            StoreError::Read { place: format!("the Secrets of the namespace {}", self.name), cause: cause.into() }
        })?;
        let names = found.iter().filter_map(|secret| secret.labels().get(WORKSPACE).cloned());
        Ok(names.filter(|name| name != DEFAULT_WORKSPACE).collect())
    }

    async fn delete(&self, name: &str) -> Result<(), StoreError> {
        let workspace = self.workspace(name);
        let deletion = async {
            for chunks in [&workspace.journal, &workspace.copy] {
                match chunks.remove_from(0).await {
                    Ok(()) | Err(BackendError::Denied(_)) => {}
                    failed => return failed,
                }
            }
            workspace.state.remove_from(0).await?;
            secrets::delete(&self.leases, &format!("lock-{}", workspace.state.name), None).await
        };
        deletion.await.map_err(|cause| StoreError::Write { place: workspace.place(Item::State), cause: cause.into() })
    }
}

/// The Secrets and the Lease of one workspace.
struct Workspace {
    namespace: String,
    name: String,
    state: SecretChunks,
    journal: SecretChunks,
    /// A whole copy of a checkpoint that takes several Secrets, while those are being written.
    copy: SecretChunks,
    slot: Arc<LeaseSlot>,
    /// The last checkpoint took several Secrets.
    is_chunked: AtomicBool,
}

impl Workspace {
    fn chunks(&self, item: Item) -> &SecretChunks {
        if item == Item::State { &self.state } else { &self.journal }
    }

    fn check_name(&self) -> Result<(), BackendError> {
        Ok(check_name("the workspace's name", &self.name)?)
    }

    /// Reads and decompresses an item. If a write of the state's chunks was cut short, it reads their copy.
    async fn read(&self, item: Item) -> Result<Payload, BackendError> {
        let (stream, version) = self.chunks(item).read().await?;
        let damage = match gunzip(&stream) {
            Ok(bytes) => return Ok(Payload { bytes, version, ..Payload::default() }),
            Err(error) => format!("its gzip data is damaged ({error})"),
        };
        if item == Item::State && stream.len() >= CHUNK_SIZE {
            // The first chunk is written first, so it tells whether the copy is of the write that was cut short.
            let (copy, _) = self.copy.read().await?;
            if copy.starts_with(&stream[..CHUNK_SIZE])
                && let Ok(bytes) = gunzip(&copy)
            {
                return Ok(Payload { bytes, version, torn: true, damage: None });
            }
        }
        Ok(Payload { bytes: stream, version, torn: false, damage: Some(damage) })
    }
}

#[async_trait]
impl RemoteClient for Workspace {
    fn place(&self, item: Item) -> String {
        format!("the Secret {}/{}", self.namespace, self.chunks(item).name)
    }

    async fn is_kept_in(&self, kind: &str, object: &Value) -> bool {
        namespace::holds_state(self.state.secrets.clone().into_client(), &self.namespace, kind, object).await
    }

    async fn get(&self, item: Item) -> Result<Payload, BackendError> {
        self.check_name()?;
        let payload = self.read(item).await?;
        if payload.damage.is_none() {
            return Ok(payload);
        }
        // Its chunks may have been read in the middle of a write.
        tokio::time::sleep(Duration::from_millis(200)).await;
        self.read(item).await
    }

    async fn put(
        &self,
        item: Item,
        bytes: &[u8],
        expected: Option<&str>,
        _: Option<&str>,
    ) -> Result<Option<String>, BackendError> {
        let stream = gzip(bytes)?;
        if item == Item::Journal {
            // Batches may fill only half of the Secret, so that the frame that announces a checkpoint always fits.
            let limit = if crate::codec::journal::ends_with_checkpoint(bytes) { CHUNK_SIZE } else { CHUNK_SIZE / 2 };
            return if stream.len() < limit {
                self.journal.write(&stream, expected).await
            } else {
                Err(BackendError::TooLarge)
            };
        }
        self.is_chunked.store(stream.len() > CHUNK_SIZE, Ordering::Relaxed);
        if stream.len() <= CHUNK_SIZE {
            return self.state.write(&stream, expected).await;
        }
        // Several Secrets cannot be written at once. So a whole copy is written first, and is read if this is cut short.
        let Payload { mut version, torn, .. } = self.read(item).await?;
        let (copy, copy_version) = self.copy.read().await?;
        if version.as_deref() != expected {
            return Err(BackendError::Conflict);
        }
        // Only the copy makes a torn state readable, so that is mended before the copy is replaced.
        if torn {
            version = self.state.write(&copy, expected).await?;
        }
        self.copy.write(&stream, copy_version.as_deref()).await?;
        let version = self.state.write(&stream, version.as_deref()).await?;
        let _harmless_if_left = self.copy.remove_from(0).await;
        Ok(version)
    }

    async fn remove(&self, item: Item, expected: Option<&str>) -> Result<(), BackendError> {
        secrets::delete(&self.chunks(item).secrets, &self.chunks(item).name, expected).await
    }

    async fn lock(&self, request: &LockRequest) -> Result<Vec<Box<dyn HeldLock>>, StoreError> {
        let place = self.place(Item::State);
        self.check_name().map_err(|cause| StoreError::Lock { place: place.clone(), cause: cause.into() })?;
        lease::lock_all(vec![self.slot.clone()], request, String::new(), place).await
    }

    async fn force_unlock(&self, id: &str) -> Result<(), BackendError> {
        lease::force_unlock(vec![self.slot.clone()], id).await
    }

    fn warning(&self) -> Option<Diagnostic> {
        let detail = format!(
            "The state is over 1 MiB after compression, so {} continues in further Secrets. terrane and Terraform \
             read that form, but OpenTofu does not. Split the configuration, or use another backend.",
            self.place(Item::State)
        );
        self.is_chunked.load(Ordering::Relaxed).then(|| Diagnostic::warning("The state takes several Secrets", detail))
    }
}
