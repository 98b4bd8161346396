//! terrane as a Kubernetes operator.

mod error;
pub mod execution;
mod names;
mod objects;
mod packed;

pub use self::error::Error;
