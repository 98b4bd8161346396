//! The `terrane` program as users run it, with real providers.

#![allow(clippy::unwrap_used)]

mod backends;
mod cluster;
mod commands;
mod daily;
mod faults;
mod layers;
mod module_sources;
mod moto;
mod process;
mod provider_installation;
mod registry;
mod rendering;
mod sandbox;
mod saved_plans;
mod sdk;
mod secrets;
mod specs;
mod state;
mod targeting;
mod terraformer;
mod terragrunt;
