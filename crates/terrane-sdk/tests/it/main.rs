//! The SDK as programs use it: with mocks, and with the built-in provider.

#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod automation;
mod mistakes;
mod options;
mod outputs;
mod rounds;

/// An empty one, so that these tests run alike with and without the lab.
fn provider_mirror() -> std::path::PathBuf {
    let mirror = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join("empty-mirror");
    std::fs::create_dir_all(&mirror).unwrap();
    mirror
}
