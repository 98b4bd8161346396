//! The manual's Rust compiles, and runs with mocks.

#![allow(clippy::unwrap_used)]

mod manual;
