//! `plan -out`, and what may happen before the plan is applied.

use std::os::unix::fs::PermissionsExt;

use harness::process::assert_says;

use crate::support::saved_plans::planned;

#[test]
fn a_plan_applies_as_it_was_made_whatever_has_been_edited() {
    let sandbox = planned();
    sandbox.write("main.tf", "not valid {");
    sandbox.write("more.tf", r#"resource "terraform_data" "added" {}"#);
    sandbox.write("terraform.tfvars", "n = 2");
    std::fs::remove_dir_all(sandbox.path("mod")).unwrap();

    assert_says(&sandbox.ok("show saved"), &["module.m.terraform_data.x will be created"]);
    sandbox.ok("apply saved");

    assert_eq!(
        (sandbox.resources(), &sandbox.state()["outputs"]["n"]["value"]),
        (vec!["terraform_data.x".into()], &1.into())
    );
}

#[test]
fn a_plan_applies_only_once() {
    let sandbox = planned();
    sandbox.ok("apply saved");

    assert_says(&sandbox.fails("apply saved"), &["Saved plan is stale"]);
}

#[test]
fn options_cannot_change_a_plan() {
    let sandbox = planned();

    assert_says(&sandbox.fails("apply -var n=2 saved"), &["Mismatch", "var.n"]);
    assert_says(&sandbox.fails("apply -target=module.m saved"), &["planning options"]);
    assert_says(&sandbox.fails("destroy saved"), &["planning options"]);
    sandbox.ok("apply -var n=1.0 saved");
}

#[test]
fn only_its_owner_can_read_a_plan() {
    let sandbox = planned();
    std::fs::set_permissions(sandbox.path("saved"), PermissionsExt::from_mode(0o644)).unwrap();

    sandbox.ok("plan -var n=1 -out=saved");

    assert_eq!(sandbox.path("saved").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
