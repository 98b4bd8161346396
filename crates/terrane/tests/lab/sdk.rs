//! `terrane sdk generate`. The SDK's own tests compile what it writes.

use std::path::Path;
use std::process::Command;

use harness::process::{Running, assert_says};

use crate::support::sandbox::Sandbox;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// Lets `command` find the toolchain's `rustfmt`, although its home is the sandbox.
fn with_rustfmt(mut command: Command) -> Running {
    let toolchain = Path::new(env!("CARGO")).parent().unwrap().to_owned();
    let others = std::env::var_os("PATH").unwrap();
    let path = std::env::join_paths([toolchain].into_iter().chain(std::env::split_paths(&others))).unwrap();
    Running::of(command.env("PATH", path))
}

#[test]
fn the_crates_that_are_checked_in_are_up_to_date() {
    let sandbox = Sandbox::new();
    sandbox.write("rustfmt.toml", &std::fs::read_to_string(format!("{ROOT}/rustfmt.toml")).unwrap());
    let mut script = sandbox.command(&format!("{ROOT}/scripts/generate.sh"), "");
    script.arg(env!("CARGO_BIN_EXE_terrane"));

    assert_says(&with_rustfmt(script).finish().succeeded(), &["google v7.33.0 (resource types: 2, data sources: 4)"]);

    for sources in ["crates/terrane-gke/src", "tests/sdk/generated-random/src"] {
        let diff = Running::of(sandbox.command("diff", "-ru").arg(format!("{ROOT}/{sources}")).arg(sources)).finish();
        assert_eq!(diff.code, Some(0), "run scripts/generate.sh:\n{}{}", diff.out, diff.err);
    }
}

#[test]
fn generating_again_replaces_only_what_was_generated() {
    let sandbox = Sandbox::new();
    let generate = |more: &str| with_rustfmt(sandbox.terrane(&format!("sdk generate tls --out certs {more}"))).finish();
    generate("--only *_cert --only tls_public_key --descriptions").succeeded();
    assert_says(&sandbox.read("certs/Cargo.toml"), &["name = \"certs\"", "terrane-sdk = { version ="]);
    assert_says(&sandbox.read("certs/src/self_signed_cert.rs"), &["Sets `dns_names`.\n    ///\n    /// "]);
    sandbox.write("certs/Cargo.toml", "# mine\n");
    sandbox.write("certs/src/notes.rs", "// mine\n");

    generate("--only self_signed_cert").succeeded();

    assert_says(&sandbox.read("certs/src/self_signed_cert.rs"), &["Sets `dns_names`.\n    #[track_caller]"]);
    assert!(["locally_signed_cert.rs", "data"].iter().all(|gone| !sandbox.path("certs/src").join(gone).exists()));
    assert_eq!(sandbox.read("certs/Cargo.toml") + &sandbox.read("certs/src/notes.rs"), "# mine\n// mine\n");
}

#[test]
fn bad_requests_write_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("mine/src/lib.rs", "// mine\n");

    assert_says(&sandbox.fails("sdk generate random -out mine"), &["lib.rs was not generated"]);
    assert_says(&sandbox.fails("sdk generate random -out new -only pet -only pest*"), &["like \"pest*\""]);
    assert_says(&sandbox.fails("sdk generate random -out new -version 0.1.0"), &["hashicorp/random"]);
    assert_says(&sandbox.fails("sdk generate random -out new -name 2nd"), &["Invalid package name"]);

    assert_eq!(std::fs::read_dir(sandbox.path("mine/src")).unwrap().count(), 1);
    assert!(sandbox.read("mine/src/lib.rs") == "// mine\n" && !sandbox.path("new").exists());
}
