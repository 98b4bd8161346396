//! A Crossplane composition function that selects extra resources, for Crossplane 1.15 to 2.2.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! The function keeps no state and never talks to a cluster: it tells Crossplane what to fetch, and puts what arrives
//! into the pipeline's context. Objects stay in their wire form throughout, so a call costs little more than a copy.

mod exchange;
mod listen;
mod server;
mod service;
mod wire;

/// The messages of `proto/`. After a change there, run `cargo run --package protogen`.
#[allow(unreachable_pub, reason = "generated")]
mod proto {
    include!("../proto/generated.rs");
}

pub use crate::listen::{Network, UnknownNetwork};
pub use crate::server::{Error, Security, Server, ServerOptions};
