//! Ctrl-C, SIGTERM and SIGHUP in the middle of an apply.

use harness::process::{Running, assert_says};
use nix::sys::signal::Signal;

use crate::support::http_backend::Server;
use crate::support::sandbox::Sandbox;
use crate::support::waiting::WAITING;

const ENDING: [Signal; 3] = [Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP];

/// An apply that takes signals even if the tests run under `nohup`.
fn apply(sandbox: &Sandbox) -> Running {
    let mut command = sandbox.command("env", "--default-signal");
    Running::of(command.args([env!("CARGO_BIN_EXE_terrane"), "apply", "-auto-approve"]))
}

#[test]
fn one_signal_ends_a_provisioner_saves_its_object_and_releases_the_lock() {
    for kind in ENDING {
        let server = Server::start();
        let sandbox = Sandbox::with(WAITING);
        sandbox.write("backend.tf", &format!("terraform {{\n backend \"http\" {{\n{}}}\n}}\n", server.settings()));
        let mut apply = apply(&sandbox);
        apply.wait_for("waiting");

        apply.signal(kind);

        assert_says(&apply.finish().failed(), &["it was interrupted"]);
        assert!(server.held.lock().lock.is_none(), "{kind}");
        assert_says(&sandbox.ok("plan"), &["terraform_data.first is tainted", "terraform_data.second will be created"]);
    }
}

/// The signal comes just as the call is sent, or just before.
#[test]
fn one_signal_cancels_a_providers_call() {
    for kind in ENDING {
        let sandbox = Sandbox::with(
            r#"
            resource "terraform_data" "kept" {}
            resource "time_sleep" "slow" {
              create_duration = "1h"
              depends_on      = [terraform_data.kept]
            }
            "#,
        );
        let mut apply = apply(&sandbox);
        apply.wait_for("time_sleep.slow: Creating");

        apply.signal(kind);

        apply.finish().failed();
        assert_says(&sandbox.ok("plan"), &["time_sleep.slow will be created", "1 to add"]);
    }
}

#[test]
fn under_nohup_a_hangup_changes_nothing() {
    let sandbox = Sandbox::with(WAITING);
    let mut command = sandbox.command("nohup", "");
    let mut apply = Running::of(command.args([env!("CARGO_BIN_EXE_terrane"), "apply", "-auto-approve"]));
    apply.wait_for("waiting");

    apply.signal(Signal::SIGHUP);
    sandbox.write("go", "");

    assert_says(&apply.finish().succeeded(), &["2 added"]);
}
