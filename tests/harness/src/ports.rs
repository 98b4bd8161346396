//! Loopback addresses for servers that cannot choose their own.

use std::process::Command;

/// An address at which nothing listens, and that no other test is given.
pub fn free_address() -> String {
    let chosen = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../scripts/free-port")).output().unwrap();
    let port: u16 = String::from_utf8(chosen.stdout).unwrap().trim().parse().unwrap();
    format!("127.0.0.1:{port}")
}
