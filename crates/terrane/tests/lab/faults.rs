//! A second run, a provider that dies, and a failure in the middle of an apply.

use harness::process::assert_says;

use crate::support::sandbox::Sandbox;
use crate::support::waiting::WAITING;

#[test]
fn the_lock_keeps_out_a_second_run_of_either_tool() {
    let sandbox = Sandbox::with(WAITING);
    let mut apply = sandbox.start("apply -auto-approve");
    apply.wait_for("waiting");

    assert_says(&sandbox.fails("plan"), &["Error acquiring the state lock"]);
    assert_says(&sandbox.tofu("plan -no-color").failed(), &["Error acquiring the state lock"]);
    let patient = sandbox.start("plan -lock-timeout=5m -detailed-exitcode");
    sandbox.write("go", "");

    apply.finish().succeeded();
    patient.finish().succeeded();
}

#[test]
fn a_provider_that_dies_deletes_nothing() {
    let sandbox = Sandbox::with(
        r#"
        resource "terraform_data" "old" {}
        resource "terraform_data" "kept" {}
        "#,
    );
    sandbox.ok("apply -auto-approve");
    sandbox.write(
        "main.tf",
        r#"
        data "external" "crash" { program = ["sh", "-c", "kill -9 $PPID"] }
        resource "terraform_data" "kept" { count = length(data.external.crash.result) }
        "#,
    );

    assert_says(&sandbox.fails("apply -auto-approve"), &["data.external.crash", "hashicorp/external"]);
    assert_eq!(sandbox.resources(), ["terraform_data.kept", "terraform_data.old"]);
}

#[test]
fn a_failure_stops_only_its_dependents_and_taints_what_was_made() {
    let sandbox = Sandbox::with(
        r#"
        resource "terraform_data" "bad" {
          provisioner "local-exec" { command = "echo why; exit 3" }
        }
        resource "terraform_data" "dependent" { input = terraform_data.bad.id }
        resource "terraform_data" "other" {}
        "#,
    );

    let applied = sandbox.run("apply -auto-approve");

    assert_says(&applied.out, &["terraform_data.bad (local-exec): why"]);
    assert_says(&applied.failed(), &["exit status 3", "main.tf line 3"]);
    assert_eq!(sandbox.resources(), ["terraform_data.bad", "terraform_data.other"]);
    assert_says(&sandbox.tofu("plan -no-color").succeeded(), &["terraform_data.bad is tainted"]);
}
