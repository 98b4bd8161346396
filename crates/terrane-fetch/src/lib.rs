//! Installation of providers, and the dependency lock file.
//!
//! An [`Installer`] turns a module's requirements into verified executables. It keeps `.terraform.lock.hcl` and
//! `.terraform/providers` as OpenTofu does, so that either tool can go on where the other stopped.

mod checksum;
mod cli_config;
mod environment;
mod hcl1;
mod installer;
mod lock_file;
mod migrate;
mod mirror;
mod package;

pub use environment::Environment;
pub use installer::{Installation, Installed, Installer, Origin, Requirements, Upgrade};
pub use lock_file::{LockFile, Locked};
pub use migrate::migrate_state;
pub use mirror::platform;
