//! `plan -out`, and what may happen before the plan is applied.

use std::os::unix::fs::PermissionsExt;

use crate::sandbox::{Sandbox, assert_says};

const MODULE: &str = r#"
variable "n" { type = number }
module "m" {
  source = "./mod"
  n      = var.n
}
output "n" { value = module.m.n }
"#;

fn planned() -> Sandbox {
    let sandbox = Sandbox::with(MODULE);
    sandbox.write("mod/main.tf", "variable \"n\" {}\nresource \"terraform_data\" \"x\" { input = var.n }\noutput \"n\" { value = terraform_data.x.output }\n");
    sandbox.ok("plan -var n=1 -out=saved");
    sandbox
}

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
fn a_file_that_is_no_plan_of_ours_is_refused_for_what_it_is() {
    let sandbox = planned();
    let saved = std::fs::read(sandbox.path("saved")).unwrap();
    std::fs::write(sandbox.path("cut"), &saved[..saved.len() - 9]).unwrap();
    sandbox.write("newer", "terrane plan, format 10\n");
    sandbox.tofu("init").succeeded();
    sandbox.tofu("plan -var n=1 -out=theirs").succeeded();

    for (file, cause) in
        [("cut", "damaged"), ("newer", "newer terrane"), ("theirs", "OpenTofu"), ("main.tf", "not a saved plan")]
    {
        assert_says(&sandbox.fails(&format!("apply {file}")), &[cause]);
    }
}

#[test]
fn only_its_owner_can_read_a_plan() {
    let sandbox = planned();
    std::fs::set_permissions(sandbox.path("saved"), PermissionsExt::from_mode(0o644)).unwrap();

    sandbox.ok("plan -var n=1 -out=saved");

    assert_eq!(sandbox.path("saved").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}
