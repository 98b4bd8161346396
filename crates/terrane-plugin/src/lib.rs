//! A host for Terraform provider plugins, protocols 5 and 6.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! [`Plugins`] serves one run. It starts one process for each provider configuration and keeps it until it is released;
//! the process that answered questions before anything was configured goes to the first configuration. A
//! provider's schemas are cached on disk, where that cannot change a result.
//!
//! A deferred answer is an error with a [code](terrane_model::Code::ProviderDeferred), from which the engine makes a wait.

mod attachment;
mod cache;
mod cache_entry;
pub mod cache_file;
mod child;
mod connection;
mod cpu;
mod deferral;
mod grpc;
mod host;
mod log;
pub mod open_files;
mod plugin;
mod process;
mod protocol;
mod provider;
mod prune;
mod schema;
mod schema_comparison;
mod schema_file;
mod warm;

pub use attachment::Attachment;
pub use host::{Binary, Executable, PluginSettings, Plugins};
pub use warm::Warm;
