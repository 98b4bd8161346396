//! A provider that crashes, hangs or answers nonsense after it has made its object.

use std::time::Duration;

use harness::lab;
use harness::process::assert_says;
use nix::sys::signal::Signal;

use crate::support::sandbox::Sandbox;

const APPLY: &str = "apply -auto-approve";

/// Its `null` provider is the real one behind `tests/support/stand_ins/faulty_provider.py`.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with(
        r#"resource "null_resource" "before" {}
        resource "null_resource" "hit" { triggers = { role = "victim", after = null_resource.before.id } }
        resource "null_resource" "after" { triggers = { after = null_resource.hit.id } }"#,
    );
    let real = lab::provider("null");
    let stand_in = sandbox.path("../mirror").join(real.strip_prefix(lab::mirror()).unwrap());
    let root = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");
    let relay = format!("'{}/venv/bin/python' -m tests.support.stand_ins.faulty_provider", lab::directory().display());
    let script = format!("#!/bin/sh\nPYTHONPATH='{root}' exec {relay} {real:?}\n");
    sandbox.write("../script", &script);
    // Written by another process: one that forks while this one has the file open would make it "busy".
    assert!(sandbox.command("install", "-D ../script").arg(stand_in).status().unwrap().success());
    let installation =
        format!("provider_installation {{\n filesystem_mirror {{ path = {:?} }}\n}}\n", sandbox.path("../mirror"));
    sandbox.write("../tofurc", &installation);
    sandbox
}

#[track_caller]
fn assert_named(sandbox: &Sandbox, fault: &str) {
    assert_eq!(sandbox.resources(), ["null_resource.before"], "{fault}");
    assert_says(&sandbox.said("plan"), &["A create was interrupted", "to = null_resource.hit", "2 to add"]);
}

#[test]
fn a_create_without_a_usable_answer_is_named_and_what_came_before_is_kept() {
    let sandbox = sandbox();
    for fault in ["crash", "status", "not-protobuf", "not-msgpack", "another-type", "another-object", "null", "nothing"]
    {
        sandbox.write("fault", fault);

        assert_says(&sandbox.fails(APPLY), &["null_resource.hit"]);

        assert_named(&sandbox, fault);
        // Or the next fault would pass on this one's record.
        std::fs::remove_file(sandbox.path("terraform.tfstate.journal")).unwrap();
    }
    std::fs::remove_file(sandbox.path("fault")).unwrap();
    assert_says(&sandbox.ok(APPLY), &["2 added"]);
}

#[test]
fn two_signals_end_a_run_whose_provider_hangs_and_release_its_lock() {
    let (sandbox, server) = (sandbox(), crate::support::http_backend::Server::start());
    let signal_twice = || {
        sandbox.write("fault", "hang");
        let mut apply = sandbox.start(APPLY);
        while std::fs::remove_file(sandbox.path("made")).is_err() {
            assert!(apply.child.try_wait().unwrap().is_none(), "{:?}", apply.finish());
            std::thread::sleep(Duration::from_millis(20));
        }
        apply.signal(Signal::SIGINT);
        apply.wait_for("Interrupt received");
        apply.signal(Signal::SIGINT);
        assert_says(&apply.finish().failed(), &["null_resource.hit"]);
    };

    signal_twice();
    assert_named(&sandbox, "hang");

    // Nobody ever takes over the lock of an `http` backend.
    sandbox.write("backend.tf", &format!("terraform {{\n backend \"http\" {{\n{}}}\n}}\n", server.settings()));
    sandbox.ok("init -force-copy");
    signal_twice();
    assert!(server.held.lock().lock.is_none());
}
