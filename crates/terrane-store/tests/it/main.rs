//! The state format and the local store.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod codec;
mod local;
