//! terrane as a Kubernetes operator.

mod error;
pub mod execution;
pub mod infrastructure;
mod names;
mod objects;
mod packed;
pub mod terraformer;

pub use self::error::Error;
