//! State in a Kubernetes Secret, as OpenTofu's `kubernetes` backend keeps it. `ID` is `WORKSPACE-SUFFIX`.
//!
//! | Object | Holds |
//! |---|---|
//! | Secret `tfstate-ID` | The last checkpoint. |
//! | Lease `lock-tfstate-ID` | The lock. |
//! | Secret `terrane-journal-ID` | What happened since the checkpoint. |
//! | Secret `terrane-next-ID` | A copy of a checkpoint that takes several Secrets, while those are being written. |

pub(crate) mod config_map;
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

use self::connection::with_retries;
use self::lock::LeaseSlot;
pub use self::secret_state::{SecretState, StateObjects};
use self::secrets::{CHUNK_SIZE, SecretChunks, pack, unpack};
use crate::config::{ConfigReader, object};
use crate::remote::{self, BackendError, HeldLock, Item, Payload, RemoteClient, lease};
use crate::{Backend, DEFAULT_WORKSPACE, LockRequest, Workspaces};

const SUFFIX: &str = "tfstateSecretSuffix";
const WORKSPACE: &str = "tfstateWorkspace";
const MANAGER: &str = "app.kubernetes.io/managed-by";

pub(crate) fn schema() -> Type {
    let (texts, pairs) = (Type::list(Type::String), Type::map(Type::String));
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

pub(crate) async fn connect(given: ConfigReader<'_>) -> Result<Box<dyn Workspaces>, BackendError> {
    let suffix = given.required("secret_suffix", &[])?;
    let namespace = given.text("namespace", &["KUBE_NAMESPACE"]).unwrap_or("default");
    for (setting, name) in [("secret_suffix", suffix), ("namespace", namespace)] {
        check_name(name).map_err(|why| format!("{setting:?} {why}"))?;
    }
    let client = connection::client(given).await?;
    Ok(Box::new(Namespace {
        secrets: Api::namespaced(client.clone(), namespace),
        leases: Api::namespaced(client, namespace),
        name: namespace.into(),
        suffix: suffix.into(),
        labels: given.pairs("labels"),
        data_directory: Some(given.host.data_directory()),
    }))
}

/// The text becomes part of an object's name, and the value of a label.
fn check_name(name: &str) -> Result<(), &'static str> {
    let plain = name.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || b"-.".contains(&c));
    match plain && name.len() <= 63 {
        true => Ok(()),
        false => Err("must be at most 63 lowercase letters, digits, dashes and dots, to be a name in Kubernetes"),
    }
}

struct Namespace {
    secrets: Api<Secret>,
    leases: Api<Lease>,
    name: String,
    suffix: String,
    labels: BTreeMap<String, String>,
    data_directory: Option<PathBuf>,
}

impl Namespace {
    fn workspace(&self, workspace: &str) -> Workspace {
        let labels = |ours: &[(&str, &str)]| -> BTreeMap<_, _> {
            let ours = ours.iter().map(|(label, value)| (label.to_string(), value.to_string()));
            ours.chain(self.labels.clone()).collect()
        };
        let pieces = |prefix: &str, key, labels| SecretChunks {
            secrets: self.secrets.clone(),
            name: format!("{prefix}-{workspace}-{}", self.suffix),
            key,
            labels,
        };
        let shared =
            labels(&[("tfstate", "true"), (SUFFIX, &self.suffix), (WORKSPACE, workspace), (MANAGER, "terraform")]);
        let state = pieces("tfstate", "tfstate", shared.clone());
        let metadata =
            ObjectMeta { name: Some(format!("lock-{}", state.name)), labels: Some(shared), ..ObjectMeta::default() };
        Workspace {
            namespace: self.name.clone(),
            name: workspace.into(),
            state,
            journal: pieces("terrane-journal", "journal", labels(&[(MANAGER, "terrane")])),
            copy: pieces("terrane-next", "tfstate", labels(&[(MANAGER, "terrane")])),
            slot: Arc::new(LeaseSlot { leases: self.leases.clone(), metadata }),
            is_cut: AtomicBool::new(false),
        }
    }
}

#[async_trait]
impl Workspaces for Namespace {
    fn open(&self, name: &str) -> Box<dyn Backend> {
        remote::backend(self.workspace(name), self.data_directory.as_deref())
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
            for pieces in [&workspace.journal, &workspace.copy] {
                match pieces.remove_from(0).await {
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

struct Workspace {
    namespace: String,
    name: String,
    state: SecretChunks,
    journal: SecretChunks,
    copy: SecretChunks,
    slot: Arc<LeaseSlot>,
    is_cut: AtomicBool,
}

impl Workspace {
    fn pieces(&self, item: Item) -> &SecretChunks {
        if item == Item::State { &self.state } else { &self.journal }
    }

    fn check_name(&self) -> Result<(), BackendError> {
        check_name(&self.name).map_err(|why| format!("the workspace's name {why}").into())
    }

    async fn read(&self, item: Item) -> Result<Payload, BackendError> {
        let (stream, version) = self.pieces(item).read().await?;
        let damage = match unpack(&stream) {
            Ok(bytes) => return Ok(Payload { bytes, version, ..Payload::default() }),
            Err(error) => format!("its gzip data is damaged ({error})"),
        };
        if item == Item::State && stream.len() >= CHUNK_SIZE {
            // The first piece is written first, so it tells whether the copy is of the write that was cut short.
            let (copy, _) = self.copy.read().await?;
            if copy.starts_with(&stream[..CHUNK_SIZE])
                && let Ok(bytes) = unpack(&copy)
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
        format!("the Secret {}/{}", self.namespace, self.pieces(item).name)
    }

    async fn is_kept_in(&self, kind: &str, object: &Value) -> bool {
        namespace::is_it(self.state.secrets.clone().into_client(), &self.namespace, kind, object).await
    }

    async fn get(&self, item: Item) -> Result<Payload, BackendError> {
        self.check_name()?;
        let payload = self.read(item).await?;
        if payload.damage.is_none() {
            return Ok(payload);
        }
        // Its pieces may have been read in the middle of a write.
        tokio::time::sleep(Duration::from_millis(200)).await;
        self.read(item).await
    }

    async fn put(
        &self,
        item: Item,
        bytes: &[u8],
        over: Option<&str>,
        _: Option<&str>,
    ) -> Result<Option<String>, BackendError> {
        let stream = pack(bytes)?;
        if item == Item::Journal {
            // Half is left for announcing a checkpoint, which must never be refused.
            let limit = if crate::journal::ends_with_checkpoint(bytes) { CHUNK_SIZE } else { CHUNK_SIZE / 2 };
            return if stream.len() < limit {
                self.journal.write(&stream, over).await
            } else {
                Err(BackendError::TooLarge)
            };
        }
        self.is_cut.store(stream.len() > CHUNK_SIZE, Ordering::Relaxed);
        if stream.len() <= CHUNK_SIZE {
            return self.state.write(&stream, over).await;
        }
        let (Payload { mut version, torn, .. }, (copy, of_copy)) = (self.read(item).await?, self.copy.read().await?);
        if version.as_deref() != over {
            return Err(BackendError::Conflict);
        }
        // Only the copy makes a torn state readable, so that is mended before the copy is replaced.
        if torn {
            version = self.state.write(&copy, over).await?;
        }
        self.copy.write(&stream, of_copy.as_deref()).await?;
        let version = self.state.write(&stream, version.as_deref()).await?;
        let _harmless_if_left = self.copy.remove_from(0).await;
        Ok(version)
    }

    async fn remove(&self, item: Item, over: Option<&str>) -> Result<(), BackendError> {
        secrets::delete(&self.pieces(item).secrets, &self.pieces(item).name, over).await
    }

    async fn lock(&self, request: &LockRequest) -> Result<Vec<Box<dyn HeldLock>>, StoreError> {
        let place = self.place(Item::State);
        self.check_name().map_err(|cause| StoreError::Lock { place: place.clone(), cause: cause.into() })?;
        lease::take(vec![self.slot.clone()], request, String::new(), place).await
    }

    async fn force_unlock(&self, id: &str) -> Result<(), BackendError> {
        lease::force(vec![self.slot.clone()], id).await
    }

    fn warning(&self) -> Option<Diagnostic> {
        let detail = format!(
            "The state is over 1 MiB after compression, so {} continues in further Secrets. terrane and Terraform \
             read that form, but OpenTofu does not. Split the configuration, or use another backend.",
            self.place(Item::State)
        );
        self.is_cut.load(Ordering::Relaxed).then(|| Diagnostic::warning("The state takes several Secrets", detail))
    }
}
