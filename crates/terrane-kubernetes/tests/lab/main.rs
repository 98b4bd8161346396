//! The provider under the real engine, against a real API server.

#![allow(clippy::unwrap_used)]

#[allow(dead_code)]
#[path = "../../../terrane-engine/tests/it/world/store.rs"]
mod store;

mod connection;
mod custom;
mod lifecycle;
mod managers;
mod program;
mod readiness;
mod secrets;
mod world;
