//! State as plain JSON in a ConfigMap, where Gardener's Terraformer keeps it.
//!
//! | Object | Holds |
//! |---|---|
//! | ConfigMap `NAME` | The last checkpoint, as `terraform.tfstate`. |
//! | ConfigMap `NAME.journal` | What happened since the checkpoint. |
//! | Lease `NAME.lock` | The lock. |

use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ObjectMeta;
use kube::{Api, Client, ResourceExt};
use terrane_model::StoreError;

use super::connection::with_retries;
use super::lock::LeaseSlot;
use super::secrets::{delete, save};
use crate::remote::{self, BackendError, HeldLock, Item, Payload, RemoteClient, lease};
use crate::{Backend, Codec, LockRequest};

/// The most that a ConfigMap holds.
const CAPACITY: usize = 1 << 20;

/// One state in a ConfigMap. Whatever else that has, such as owners and finalizers, is kept.
#[derive(Clone)]
pub struct ConfigMapState {
    maps: Api<ConfigMap>,
    namespace: String,
    name: String,
    slot: Arc<LeaseSlot>,
}

impl ConfigMapState {
    /// The entry of the ConfigMap's data that holds the state.
    pub const KEY: &str = "terraform.tfstate";

    /// The state in the ConfigMap `name`, which need not exist.
    pub fn new(client: Client, namespace: &str, name: &str) -> Self {
        let slot =
            LeaseSlot { leases: Api::namespaced(client.clone(), namespace), metadata: new_metadata(lock_name(name)) };
        let maps = Api::namespaced(client, namespace);
        Self { maps, namespace: namespace.into(), name: name.into(), slot: Arc::new(slot) }
    }

    /// The backend that reads and locks the state.
    pub fn backend(&self, codec: &Codec) -> Box<dyn Backend> {
        remote::backend(self.clone(), None, codec)
    }

    /// Deletes the journal and the Lease, and leaves the state. No run may be using them.
    pub async fn remove_companions(&self) -> Result<(), StoreError> {
        let removal = async {
            self.remove(Item::Journal, None).await?;
            delete(&self.slot.leases, &lock_name(&self.name), None).await
        };
        removal.await.map_err(|cause| StoreError::Write { place: self.place(Item::Journal), cause: cause.into() })
    }

    /// The name of the item's ConfigMap, and its entry there.
    fn entry(&self, item: Item) -> (String, &'static str) {
        match item {
            Item::State => (self.name.clone(), Self::KEY),
            Item::Journal => (format!("{}.journal", self.name), "journal"),
        }
    }
}

fn lock_name(state: &str) -> String {
    format!("{state}.lock")
}

/// The metadata of a new object that terrane manages.
fn new_metadata(name: String) -> ObjectMeta {
    let labels = [(super::MANAGER.to_owned(), "terrane".to_owned())].into();
    ObjectMeta { name: Some(name), labels: Some(labels), ..ObjectMeta::default() }
}

#[async_trait]
impl RemoteClient for ConfigMapState {
    fn place(&self, item: Item) -> String {
        format!("the ConfigMap {}/{}", self.namespace, self.entry(item).0)
    }

    async fn get(&self, item: Item) -> Result<Payload, BackendError> {
        let (name, key) = self.entry(item);
        let Some(found) = with_retries(|| self.maps.get_opt(&name)).await? else { return Ok(Payload::default()) };
        let text = found.data.and_then(|mut data| data.remove(key)).unwrap_or_default();
        Ok(Payload { bytes: text.into_bytes(), version: found.metadata.resource_version, ..Payload::default() })
    }

    async fn put(
        &self,
        item: Item,
        bytes: &[u8],
        expected: Option<&str>,
        _: Option<&str>,
    ) -> Result<Option<String>, BackendError> {
        // Batches may fill only half of the ConfigMap, so that the frame that announces a checkpoint always fits.
        let is_batch = item == Item::Journal && !crate::codec::journal::ends_with_checkpoint(bytes);
        let limit = if is_batch { CAPACITY / 2 } else { CAPACITY };
        if bytes.len() > limit {
            return Err(BackendError::TooLarge);
        }
        let text = str::from_utf8(bytes).map_err(|error| error.to_string())?;
        let (name, key) = self.entry(item);
        let found = with_retries(|| self.maps.get_opt(&name)).await?;
        if found.as_ref().and_then(ConfigMap::resource_version).as_deref() != expected {
            return Err(BackendError::Conflict);
        }
        let exists = found.is_some();
        let mut map =
            found.unwrap_or_else(|| ConfigMap { metadata: new_metadata(name.clone()), ..ConfigMap::default() });
        map.data.get_or_insert_default().insert(key.into(), text.into());
        Ok(save(&self.maps, &map, exists).await?.resource_version())
    }

    async fn remove(&self, item: Item, expected: Option<&str>) -> Result<(), BackendError> {
        delete(&self.maps, &self.entry(item).0, expected).await
    }

    async fn lock(&self, request: &LockRequest) -> Result<Vec<Box<dyn HeldLock>>, StoreError> {
        lease::lock_all(vec![self.slot.clone()], request, String::new(), self.place(Item::State)).await
    }

    async fn force_unlock(&self, id: &str) -> Result<(), BackendError> {
        lease::force_unlock(vec![self.slot.clone()], id).await
    }
}
