//! A module on a backend, and runs that stop halfway.

use harness::process::{Running, assert_says};
use serde_json::Value as Json;

use crate::support::sandbox::Sandbox;

pub(crate) const APPLY: &str = "apply -auto-approve -no-color";

/// A module with the backend `kind`, one resource, and the output `word`.
pub(crate) fn module(kind: &str, settings: &str) -> Sandbox {
    let sandbox = Sandbox::with(
        r#"variable "word" { default = "first" }
        resource "terraform_data" "note" { input = var.word }
        output "word" { value = terraform_data.note.output }"#,
    );
    set_backend(&sandbox, kind, settings);
    sandbox
}

pub(crate) fn set_backend(sandbox: &Sandbox, kind: &str, settings: &str) {
    sandbox.write("backend.tf", &format!("terraform {{\n backend {kind:?} {{\n{settings}\n}}\n}}\n"));
}

pub(crate) fn pulled(sandbox: &Sandbox) -> Json {
    serde_json::from_str(&sandbox.ok("state pull")).unwrap()
}

pub(crate) fn record(sandbox: &Sandbox) -> Json {
    serde_json::from_str::<Json>(&sandbox.read(".terraform/terraform.tfstate")).unwrap()["backend"].take()
}

pub(crate) fn kill(mut running: Running) {
    running.child.kill().unwrap();
    running.child.wait().unwrap();
}

pub(crate) fn lock_id(error: &str) -> &str {
    error.split_once("Lock Info: ID: ").unwrap().1.split(' ').next().unwrap()
}

/// Adds two resources. Starts an apply, and returns when the first is made and the second is being provisioned.
pub(crate) fn halfway(sandbox: &Sandbox) -> Running {
    sandbox.write(
        "more.tf",
        r#"resource "terraform_data" "made" {}
        resource "terraform_data" "slow" {
          input = terraform_data.made.id
          provisioner "local-exec" { command = "echo begun; while [ -e main.tf ] && [ ! -e go ]; do sleep 0.1; done" }
        }"#,
    );
    let mut running = Running::of(sandbox.terrane(APPLY).env("TERRANE_BACKEND_TIMEOUT", "0"));
    running.wait_for("(local-exec): begun");
    running
}

/// Leaves the lock of a killed run behind, and returns the id of an object that it had made.
pub(crate) fn crash(sandbox: &Sandbox) -> Json {
    kill(halfway(sandbox));
    sandbox.write("go", "");
    id_of_made(sandbox)
}

pub(crate) fn id_of_made(sandbox: &Sandbox) -> Json {
    let state = pulled(sandbox);
    let made = state["resources"].as_array().unwrap().iter().find(|it| it["name"] == "made").unwrap();
    made["instances"][0]["attributes"]["id"].clone()
}

/// `put` and `get` reach the stored state behind terrane's back.
pub(crate) fn check_unreadable_states(kind: &str, settings: &str, put: impl Fn(&str), get: impl Fn() -> String) {
    let sandbox = module(kind, settings);
    sandbox.ok("init");
    for (state, cause) in [(r#"{"version":5}"#, "format version 5"), (r#"{"version":4,"ser"#, "not a valid state file")]
    {
        put(state);
        let before = get();
        // A lock that the first failure left would show in the second.
        assert_says(&sandbox.fails(APPLY), &["Error loading state", cause]);
        assert_eq!(get(), before);
    }

    sandbox.write("good", r#"{"version": 4, "lineage": "good", "serial": 7}"#);
    assert_says(&sandbox.fails("state push good"), &["Error loading state"]);
    sandbox.ok("state push -force good");
    assert_eq!(pulled(&sandbox)["lineage"], "good");
    assert_eq!(sandbox.backups(".terraform"), [r#"{"version":4,"ser"#]);
}

/// An address on loopback at which nothing listens. Its port is below those that servers are given.
pub(crate) const DEAD_ADDRESS: &str = "127.0.0.1:1";

pub(crate) const NEEDS_INIT: &str = "Backend initialization required";

pub(crate) fn without_backend() -> Sandbox {
    let sandbox = module("local", "");
    sandbox.write("backend.tf", "");
    sandbox
}
