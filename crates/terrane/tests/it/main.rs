//! The `terrane` program as users run it, with real providers.

#![allow(clippy::unwrap_used)]

mod backends;
mod cluster;
mod commands;
mod daily;
mod faults;
mod faulty_providers;
mod instances;
mod layers;
mod limits;
mod module_sources;
mod moto;
mod process;
mod profile;
mod provider_installation;
mod recovery;
mod registry;
mod rendering;
mod sandbox;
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
