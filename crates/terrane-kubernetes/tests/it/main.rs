//! The runtime under the real engine, against a real API server.

#![allow(clippy::unwrap_used)]

#[path = "../../../terrane/tests/it/cluster.rs"]
mod cluster;
#[allow(dead_code)]
#[path = "../../../terrane/tests/it/process.rs"]
mod process;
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
