//! What the tests of several crates share: the way to the lab, child processes, and a cluster.

#![allow(clippy::unwrap_used)]

pub mod cluster;
pub mod lab;
pub mod ports;
pub mod process;
