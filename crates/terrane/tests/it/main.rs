//! The `terrane` program as users run it, with real providers.

#![allow(clippy::unwrap_used)]

mod rendering;
mod commands;
mod faults;
mod layers;
mod moto;
mod sandbox;
mod saved_plans;
mod secrets;
mod specs;
