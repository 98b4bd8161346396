//! terrane as a Kubernetes operator.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! [`run`] serves the custom resources. Each controller turns its objects into the requests of [`execution`], which
//! carries them out inside the operator or as Jobs.

mod api;
mod configuration;
mod credentials;
mod error;
pub mod execution;
mod extra;
pub mod infrastructure;
mod manager;
mod names;
mod objects;
mod packed;
mod provider;
mod settings;
pub mod terraformer;
mod threads;

pub use kube::Config as Cluster;

pub use self::api::crds;
pub use self::error::Error;
pub use self::manager::run;
pub use self::settings::{ConfigurationSettings, Controller, OperatorSettings, VariableError};
