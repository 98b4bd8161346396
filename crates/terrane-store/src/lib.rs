//! Terraform's v4 state format, and the stores that keep it.
//!
//! A [`Backend`] is the place of one workspace's state. Anyone may read it; locking it gives the [`Store`] that a
//! run writes through. OpenTofu can use the same state, and is kept out by the same lock.

pub mod codec;
mod journal;
mod local;
mod lock;

use async_trait::async_trait;
pub use local::Local;
pub use lock::{LockInfo, LockRequest, Purpose, random_id};
use terrane_model::{Store, StoreError, Stored};

/// The workspace that always exists.
pub const DEFAULT_WORKSPACE: &str = "default";

/// Where the state of one workspace is kept.
#[async_trait]
pub trait Backend: Send + Sync {
    /// Reads without the lock, and writes nothing. A journal that another tool's write has overtaken is left out.
    async fn read(&self) -> Result<Stored, StoreError>;

    /// Takes the lock, waiting for as long as `request` allows. Dropping the future gives up the wait.
    async fn lock(&self, request: &LockRequest) -> Result<Box<dyn Store>, StoreError>;

    /// Opens the state for writing without taking the lock, as `-lock=false` asks.
    async fn open_unlocked(&self) -> Result<Box<dyn Store>, StoreError>;
}
