//! The SDK as programs use it: with mocks, and with real providers.

#![allow(clippy::unwrap_used)]

#[path = "../../../terrane/tests/it/cluster.rs"]
mod cluster;
#[expect(dead_code, reason = "the command's tests use the rest")]
#[path = "../../../terrane/tests/it/process.rs"]
mod process;

mod automation;
mod compilation;
mod lab;
mod mistakes;
mod options;
mod outputs;
mod parity;
mod untyped;
