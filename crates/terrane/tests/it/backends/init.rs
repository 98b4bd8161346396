//! What `init` records of a backend, and how it moves a state.

use harness::process::{Running, assert_says};
use serde_json::Value as Json;

use crate::support::backends::{APPLY, NEEDS_INIT, module, set_backend, without_backend};
use crate::support::http_backend::Server;

#[test]
fn a_changed_or_removed_backend_needs_init() {
    let sandbox = module("local", "path = \"one.tfstate\"");
    sandbox.ok(APPLY);
    sandbox.write("backend.tf", "");
    assert_says(&sandbox.fails("plan"), &[NEEDS_INIT, "no backend block"]);
    set_backend(&sandbox, "local", "path = \"two.tfstate\"");
    assert_says(&sandbox.fails("plan"), &[NEEDS_INIT, "have changed"]);
    assert_says(&sandbox.fails("init"), &["Backend configuration changed", "-migrate-state"]);
    sandbox.ok("init -backend=false");
    assert_says(&sandbox.fails("output"), &[NEEDS_INIT]);
    sandbox.ok("init -reconfigure");
    assert_says(&sandbox.ok("plan"), &["1 to add"]);

    sandbox.write(".terraform/terraform.tfstate", "{");
    assert_says(&sandbox.fails("plan"), &["Failed to decode current backend config"]);
}

#[test]
fn a_state_of_another_lineage_is_replaced_only_when_told_and_is_kept() {
    let server = Server::start();
    module("http", &server.settings()).ok(&format!("{APPLY} -var word=theirs"));
    let theirs = server.held.lock().state.clone();
    let sandbox = without_backend();
    sandbox.ok(APPLY);
    set_backend(&sandbox, "http", &server.settings());
    assert_says(&sandbox.fails("init -migrate-state"), &["a state of another lineage", "Nothing has changed"]);
    sandbox.answer("init", "no\n").succeeded();
    assert_eq!(server.held.lock().state, theirs);

    sandbox.ok("init -reconfigure -force-copy");
    assert_eq!(sandbox.ok("output -raw word"), "first");
    let serial = serde_json::from_str::<Json>(&theirs).unwrap()["serial"].take();
    assert_eq!(sandbox.read(&format!(".terraform/replaced-default-{serial}.tfstate")), theirs);
}

#[test]
fn a_saved_plan_is_applied_to_the_backend_that_it_was_made_with() {
    let server = Server::start();
    let sandbox = module("http", "");
    sandbox.ok(&format!("init -backend-config=address={}", server.url));
    sandbox.ok("plan -out=saved");
    sandbox.ok(&format!("init -reconfigure -backend-config=address={}", Server::start().url));
    sandbox.ok("apply saved");
    assert_says(&server.held.lock().state, &["\"first\""]);
}

#[test]
fn a_fresh_directory_refuses_a_workspace_that_does_not_exist() {
    let sandbox = module("local", "");
    let error = Running::of(sandbox.terrane("plan").env("TF_WORKSPACE", "prdo")).finish().failed();
    assert_says(&error, &["Currently selected workspace \"prdo\" does not exist"]);
}
