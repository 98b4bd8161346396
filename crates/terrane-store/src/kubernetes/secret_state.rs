//! The `kubernetes` backend for a caller that has a client already, and that may have to grant access to it.

use kube::api::ObjectMeta;
use kube::{Api, Client};
use terrane_model::StoreError;

use super::secrets::{CHUNK_SIZE, SecretChunks};
use super::{InvalidName, Namespace, SUFFIX, Workspace, check_names};
use crate::{Backend, Codec, DEFAULT_WORKSPACE, Workspaces};

/// The default workspace of a `kubernetes` backend.
pub struct SecretState(Namespace);

/// The objects that a state takes. Once they exist, a run needs only to get and to update them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct StateObjects {
    /// The Secret that has the state, or its first chunk.
    pub state: ObjectMeta,
    /// The Secret that has the journal.
    pub journal: ObjectMeta,
    /// The Secrets that a large state continues in. While unused they lack the labels by which Terraform looks.
    pub spare: Vec<ObjectMeta>,
    /// The Lease that locks them.
    pub lease: ObjectMeta,
}

impl SecretState {
    /// Fails if `namespace` or `secret_suffix` cannot be a name.
    pub fn new(client: Client, namespace: &str, secret_suffix: &str) -> Result<Self, InvalidName> {
        check_names(secret_suffix, namespace)?;
        Ok(Self(Namespace {
            secrets: Api::namespaced(client.clone(), namespace),
            leases: Api::namespaced(client, namespace),
            name: namespace.into(),
            suffix: secret_suffix.into(),
            labels: Default::default(),
            data_directory: None,
        }))
    }

    /// The objects needed for a state that may grow to `size` bytes after compression.
    pub fn objects(&self, size: usize) -> StateObjects {
        let Workspace { state, journal, copy, slot, .. } = &self.0.workspace(DEFAULT_WORKSPACE);
        let first = |chunks: &SecretChunks| chunks.metadata(0);
        let mut spare = Vec::new();
        if size >= CHUNK_SIZE {
            // Reading ends at a chunk that is not full, so there is always one more than the full ones.
            let further = 1..=size / CHUNK_SIZE;
            spare.extend(further.clone().map(|index| state.metadata(index)));
            for labels in spare.iter_mut().flat_map(|it| &mut it.labels) {
                labels.retain(|name, _| name == SUFFIX);
            }
            spare.extend(further.chain([0]).map(|index| copy.metadata(index)));
        }
        StateObjects { state: first(state), journal: first(journal), spare, lease: slot.metadata.clone() }
    }

    /// The backend that reads and locks the state.
    pub fn open(&self, codec: &Codec) -> Box<dyn Backend> {
        self.0.open(DEFAULT_WORKSPACE, codec)
    }

    /// Deletes the state, with its journal and its Lease.
    pub async fn delete(&self) -> Result<(), StoreError> {
        self.0.delete(DEFAULT_WORKSPACE).await
    }
}
