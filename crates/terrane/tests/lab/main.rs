//! The `terrane` program as users run it, with real providers and servers, and beside OpenTofu.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod backends;
mod commands;
mod daily;
mod faults;
mod faulty_providers;
mod module_sources;
mod moto;
mod profile;
mod provider_installation;
mod recovery;
mod registry;
mod rendering;
mod restored_cache;
mod saved_plans;
mod sdk;
mod secrets;
mod signals;
mod specs;
mod state;
mod stored_formats;
mod targeting;
mod terminal;
mod terraformer;
mod terragrunt;

use harness::lab::mirror as provider_mirror;
