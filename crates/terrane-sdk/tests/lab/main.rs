//! The SDK as programs use it, with real providers and a real cluster.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod automation;
mod compilation;
mod mistakes;
mod options;
mod parity;
mod untyped;

use harness::lab::mirror as provider_mirror;
