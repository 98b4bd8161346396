//! Crashes and failures in the middle of an apply.

use crate::sandbox::{Sandbox, assert_says};

/// Its provisioner waits until the file `go` exists.
pub(crate) const WAITING: &str = r#"
resource "terraform_data" "first" {
  provisioner "local-exec" { command = "printf 'wait%s\\n' ing; until [ -e go ]; do sleep 0.05; done" }
}
resource "terraform_data" "second" { input = terraform_data.first.id }
"#;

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

#[test]
fn an_unreadable_state_is_never_taken_for_empty() {
    let sandbox = Sandbox::with(r#"resource "terraform_data" "x" {}"#);
    sandbox.write("terraform.tfstate", "{\"version\": 4, \"resou");

    assert_says(&sandbox.fails("apply -auto-approve"), &["Error loading state"]);
    assert_eq!(sandbox.read("terraform.tfstate"), "{\"version\": 4, \"resou");
}

#[test]
fn a_closed_pipe_does_not_end_an_apply_and_is_reported_at_its_end() {
    let sandbox = Sandbox::with(r#"resource "terraform_data" "x" { count = 20 }"#);
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);

    let ran = sandbox.terrane("apply -auto-approve").stdout(writer).output().unwrap();

    assert_eq!(ran.status.code(), Some(1));
    assert_says(&String::from_utf8_lossy(&ran.stderr), &["Standard output could not be written"]);
    sandbox.ok("plan -detailed-exitcode");
}

#[test]
fn a_reader_that_stalls_does_not_stall_an_apply() {
    let sandbox =
        Sandbox::with(r#"resource "terraform_data" "x" { input = [for i in range(999) : format("%999d", i)] }"#);
    let apply = sandbox.start("apply -auto-approve");

    let is_saved = |_| {
        std::thread::sleep(std::time::Duration::from_millis(100));
        std::fs::read_to_string(sandbox.path("terraform.tfstate")).is_ok_and(|state| state.contains("terraform_data"))
    };
    assert!((0..1200).any(is_saved));

    let shown = apply.finish().succeeded();
    assert!(shown.len() > 1 << 19 && shown.contains("1 added"));
}
