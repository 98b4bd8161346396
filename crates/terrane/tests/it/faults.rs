//! An unreadable state, and output that nobody reads.

use harness::process::assert_says;

use crate::support::sandbox::Sandbox;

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
