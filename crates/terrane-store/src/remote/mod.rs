//! What the backends that talk to a server share. Each is a [`Medium`]; journalling and fencing are done here.

mod fault;
pub(crate) mod lease;
mod store;
#[cfg(test)]
mod tests;
pub(crate) mod web;

use std::sync::Arc;

use async_trait::async_trait;
use terrane_model::{Diagnostic, Store, StoreError, Stored};

pub(crate) use self::fault::{Fault, Retries};
use self::store::RemoteStore;
use crate::{Backend, LockInfo, LockRequest};

/// What a medium keeps for a workspace.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Item {
    State,
    Journal,
}

/// The content of an item. The default is that of one that does not exist.
#[derive(Default)]
pub(crate) struct Blob {
    pub(crate) bytes: Vec<u8>,
    /// Changes with every write, where the medium can tell.
    pub(crate) version: Option<String>,
    /// Its write was cut short, so that other tools cannot read it until it is written again.
    pub(crate) torn: bool,
}

/// The place of one workspace on a server.
#[async_trait]
pub(crate) trait Medium: Send + Sync {
    /// Names an item to users, without any credential.
    fn place(&self, item: Item) -> String;

    fn has_journal(&self) -> bool {
        true
    }

    async fn get(&self, item: Item) -> Result<Blob, Fault>;

    /// Replaces the version `over`, or fails with [`Fault::Conflict`]. Returns the new version.
    async fn put(
        &self,
        item: Item,
        bytes: &[u8],
        over: Option<&str>,
        lock_id: Option<&str>,
    ) -> Result<Option<String>, Fault>;

    async fn remove(&self, item: Item) -> Result<(), Fault>;

    /// Takes every lock that the settings ask for, or none.
    async fn lock(&self, request: &LockRequest) -> Result<Vec<Box<dyn Guard>>, StoreError>;

    async fn force_unlock(&self, id: &str) -> Result<(), Fault>;

    /// What users should know of the last write.
    fn warning(&self) -> Option<Diagnostic> {
        None
    }
}

/// A lock that was taken.
#[async_trait]
pub(crate) trait Guard: Send + Sync {
    fn id(&self) -> &str;

    /// Fails if the lock is known to be lost.
    async fn confirm(&self) -> Result<(), Fault>;

    async fn release(&self) -> Result<(), Fault>;
}

pub(crate) fn backend(medium: impl Medium + 'static) -> Box<dyn Backend> {
    Box::new(Remote(Arc::new(medium)))
}

/// The error for a lock that someone else has. `holder` is absent if the server does not say who.
pub(crate) fn locked(place: &str, holder: Option<&LockInfo>, outlook: &str) -> StoreError {
    let who = holder.map(|info| format!("\n\n{info}")).unwrap_or_default();
    StoreError::Locked {
        holder: format!(
            "Another run holds the lock on {place}. Wait for it to end, or pass -lock-timeout. {outlook}{who}"
        ),
    }
}

/// What to do about a lock that terrane will not take over.
pub(crate) const FORCE_UNLOCK: &str = "If that run is dead, release the lock with `terrane force-unlock ID`.";

struct Remote(Arc<dyn Medium>);

#[async_trait]
impl Backend for Remote {
    async fn read(&self) -> Result<Stored, StoreError> {
        RemoteStore::new(Arc::clone(&self.0), Vec::new()).peek().await
    }

    async fn lock(&self, request: &LockRequest) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(RemoteStore::new(Arc::clone(&self.0), self.0.lock(request).await?)))
    }

    async fn open_unlocked(&self) -> Result<Box<dyn Store>, StoreError> {
        Ok(Box::new(RemoteStore::new(Arc::clone(&self.0), Vec::new())))
    }

    async fn force_unlock(&self, id: &str) -> Result<(), StoreError> {
        let released = self.0.force_unlock(id).await;
        released.map_err(|cause| StoreError::Unlock { place: self.0.place(Item::State), cause: cause.into() })
    }
}
