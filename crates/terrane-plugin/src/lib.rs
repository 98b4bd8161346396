//! A host for Terraform provider plugins, protocols 5 and 6.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! [`Plugins`] serves one run. It starts one process for each provider configuration and keeps it until it is released;
//! the process that answered questions before anything was configured goes to the first configuration. A
//! provider's schemas are cached on disk, where that cannot change a result.
//!
//! Like OpenTofu, the host does not use deferred answers.

mod attachment;
mod cache;
mod cache_entry;
pub mod cache_file;
mod child;
mod connection;
mod cpu;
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
