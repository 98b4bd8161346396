//! What the backends that talk to a server share. Each is a [`RemoteClient`]; journalling and fencing are done here.

mod error;
mod items;
pub(crate) mod lease;
mod local_journal;
mod store;
#[cfg(test)]
mod takeover_tests;
#[cfg(test)]
mod tests;
pub(crate) mod web;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use terrane_model::value::Value;
use terrane_model::{Advice, Diagnostic, State, Store, StoreError, Stored};

pub use self::error::is_transient;
pub(crate) use self::error::{BackendError, Retries};
use self::store::RemoteStore;
use crate::{Backend, LockInfo, LockRequest, short_digest};

/// What a medium keeps for a workspace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Item {
    State,
    Journal,
}

/// The content of an item. The default is that of one that does not exist.
#[derive(Default)]
pub(crate) struct Payload {
    pub(crate) bytes: Vec<u8>,
    /// Changes with every write, where the medium can tell.
    pub(crate) version: Option<String>,
    /// Its write was cut short, so that other tools cannot read it until it is written again.
    pub(crate) torn: bool,
    /// Why the bytes are not to be believed.
    pub(crate) damage: Option<String>,
}

/// The place of one workspace on a server.
#[async_trait]
pub(crate) trait RemoteClient: Send + Sync {
    /// Names an item to users, without any credential.
    fn place(&self, item: Item) -> String;

    /// Tells the state from all others. It is never shown.
    fn address(&self) -> String {
        self.place(Item::State)
    }

    fn has_journal(&self) -> bool {
        true
    }

    /// Whether [`put`](Self::put) refuses to replace another version than it is told of. If not, the state is read
    /// before each write.
    fn checks_versions(&self) -> bool {
        true
    }

    /// Whether the state may come back as other bytes of the same JSON.
    fn may_reformat(&self) -> bool {
        false
    }

    /// As [`Backend::is_kept_in`].
    async fn is_kept_in(&self, _kind: &str, _object: &Value) -> bool {
        false
    }

    async fn get(&self, item: Item) -> Result<Payload, BackendError>;

    /// Replaces the version `over`, or fails with [`BackendError::Conflict`]. Returns the new version.
    async fn put(
        &self,
        item: Item,
        bytes: &[u8],
        over: Option<&str>,
        lock_id: Option<&str>,
    ) -> Result<Option<String>, BackendError>;

    /// Deletes the version `over`, or with none whichever there is. Another is a [`BackendError::Conflict`].
    async fn remove(&self, item: Item, over: Option<&str>) -> Result<(), BackendError>;

    /// Takes every lock that the settings ask for, or none.
    async fn lock(&self, request: &LockRequest) -> Result<Vec<Box<dyn HeldLock>>, StoreError>;

    async fn force_unlock(&self, id: &str) -> Result<(), BackendError>;

    /// What users should know of the last write.
    fn warning(&self) -> Option<Diagnostic> {
        None
    }
}

/// A lock that was taken.
#[async_trait]
pub(crate) trait HeldLock: Send + Sync {
    fn id(&self) -> &str;

    /// Fails if the lock is known to be lost.
    async fn confirm(&self) -> Result<(), BackendError>;

    async fn release(&self) -> Result<(), BackendError>;
}

/// `data_directory` gets the journal if the server cannot hold one.
pub(crate) fn backend(client: impl RemoteClient + 'static, data_directory: Option<&Path>) -> Box<dyn Backend> {
    let identity = short_digest(client.address().as_bytes());
    let local_journal = data_directory.map(|directory| directory.join(format!("{identity}.tfstate.journal")));
    Box::new(Remote { client: Arc::new(client), identity, local_journal })
}

/// The error for a lock that someone else has. `holder` is absent if the server does not say who.
pub(crate) fn locked(place: &str, holder: Option<&LockInfo>) -> StoreError {
    locked_for(place, holder, None)
}

/// The same for a lock that is free after an `expiry` if its holder is dead.
fn locked_for(place: &str, holder: Option<&LockInfo>, expiry: Option<Duration>) -> StoreError {
    let who = holder.map(|info| format!("\n\n{info}")).unwrap_or_default();
    let (advice, outlook) = match expiry {
        Some(expiry) => {
            (Advice::AwaitLock, format!(" If that run is dead, its lock is free after {} seconds.", expiry.as_secs()))
        }
        None => (Advice::AwaitOrForceUnlock, String::new()),
    };
    StoreError::Locked { holder: format!("Another run holds the lock on {place}. {advice}{outlook}{who}"), advice }
}

struct Remote {
    client: Arc<dyn RemoteClient>,
    identity: String,
    local_journal: Option<PathBuf>,
}

impl Remote {
    fn store(&self, locks: Vec<Box<dyn HeldLock>>) -> RemoteStore {
        RemoteStore::new(Arc::clone(&self.client), locks, self.local_journal.clone())
    }
}

#[async_trait]
impl Backend for Remote {
    fn identity(&self) -> String {
        self.identity.clone()
    }

    async fn is_kept_in(&self, kind: &str, object: &Value) -> bool {
        self.client.is_kept_in(kind, object).await
    }

    async fn read_diverged(&self) -> Result<(Stored, bool), StoreError> {
        self.store(Vec::new()).peek().await
    }

    async fn read_checkpoint(&self) -> Result<State, StoreError> {
        self.store(Vec::new()).fetch_state().await
    }

    async fn lock(&self, request: &LockRequest) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(self.store(self.client.lock(request).await?)))
    }

    async fn open_unlocked(&self) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(self.store(Vec::new())))
    }

    async fn force_unlock(&self, id: &str) -> Result<(), StoreError> {
        let released = self.client.force_unlock(id).await;
        released.map_err(|cause| StoreError::Unlock { place: self.client.place(Item::State), cause: cause.into() })
    }
}
