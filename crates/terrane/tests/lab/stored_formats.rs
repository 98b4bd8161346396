//! What a release has stored of a Spec opens in every later one. The files in `tests/stored` never change.

use harness::process::assert_says;

use crate::support::sandbox::Sandbox;
use crate::support::stored_formats::restore;

#[test]
fn a_specs_plan_of_format_1_applies() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "plan-1-spec", "plan");
    restore(&sandbox, "spec-sidecar-1.yaml", "spec.yaml");

    assert_says(&sandbox.ok("apply plan"), &["2 added"]);

    sandbox.ok("plan -spec spec.yaml -detailed-exitcode");
}

#[test]
fn a_specs_sidecar_of_format_1_names_the_providers_of_what_left_the_spec() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "spec-sidecar-1.tfstate", "terraform.tfstate");
    restore(&sandbox, "spec-sidecar-1.yaml", "spec.yaml");
    sandbox.ok("plan -spec spec.yaml -detailed-exitcode");

    sandbox.write("spec.yaml", sandbox.read("spec.yaml").split("  - id: hashicorp:null").next().unwrap());

    assert_says(&sandbox.ok("apply -spec spec.yaml -auto-approve"), &["0 added, 0 changed, 1 destroyed"]);
}

#[test]
fn a_specs_sidecar_of_format_2_names_what_is_protected() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "spec-sidecar-2.tfstate", "terraform.tfstate");

    assert_says(&sandbox.fails("destroy -auto-approve"), &["hashicorp:random:random_pet:name had prevent_destroy"]);

    assert_says(&sandbox.ok("destroy -auto-approve -exclude hashicorp:random:random_pet:name"), &["1 destroyed"]);
}
