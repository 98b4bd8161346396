//! Terraform's v4 state format, and the stores that keep it.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! The [`Settings`] of a `backend` block lead to its [`Workspaces`].
//! A [`Backend`] is the place of one workspace's state. Anyone may read it; locking it gives the [`Store`] that a
//! run writes through. OpenTofu can use the same state, and is kept out by the same lock.

pub mod codec;
mod host;
mod http;
mod journal;
mod kubernetes;
mod local;
mod lock;
mod remote;
mod s3;
pub mod secrets;
mod settings;

use std::collections::BTreeSet;

use async_trait::async_trait;
pub use host::Host;
pub use kubernetes::config_map::ConfigMapState;
pub use kubernetes::{InCluster, StateObjects};
pub use local::Local;
pub use lock::{LockInfo, LockRequest, Purpose, random_id};
pub use settings::Settings;
use terrane_model::{Store, StoreError, Stored};

/// The workspace that always exists.
pub const DEFAULT_WORKSPACE: &str = "default";

/// Where the state of one workspace is kept.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Reads without the lock, and writes nothing. A journal that another tool's write has overtaken is left out.
    async fn read(&self) -> Result<Stored, StoreError>;

    /// Takes the lock, waiting for as long as `request` allows. To give up, [withdraw](LockRequest::withdraw) the
    /// request: dropping the future may leave a lock on a server.
    async fn lock(&self, request: &LockRequest) -> Result<Box<dyn Store>, StoreError>;

    /// Opens the state for writing without taking the lock, as `-lock=false` asks.
    async fn open_unlocked(&self) -> Result<Box<dyn Store>, StoreError>;

    /// Releases the lock that has the id `id`, whoever holds it.
    async fn force_unlock(&self, id: &str) -> Result<(), StoreError>;
}

/// The states that one `backend` block leads to.
#[async_trait]
pub trait Workspaces: Send + Sync {
    /// Whether there can be others than the default one.
    fn has_names(&self) -> bool {
        true
    }

    /// The state of the workspace `name`, which need not exist. Writing a state makes it exist.
    fn open(&self, name: &str) -> Box<dyn Backend>;

    /// The workspaces that exist, apart from the default one.
    async fn names(&self) -> Result<BTreeSet<String>, StoreError>;

    /// Deletes all that is kept for the workspace `name`. Only the `kubernetes` and `s3` backends take the default one.
    async fn delete(&self, name: &str) -> Result<(), StoreError>;
}
