//! `-target`, `-exclude` and `-replace` choose the objects that OpenTofu chooses.

use std::collections::BTreeSet;

use harness::process::assert_says;
use serde_json::Value as Json;

use crate::support::sandbox::Sandbox;

const ROOT: &str = r#"
variable "round" { default = 1 }
resource "terraform_data" "a" { triggers_replace = var.round }
resource "terraform_data" "n" {
  count            = 2
  triggers_replace = [var.round, terraform_data.a.id]
}
resource "terraform_data" "u" { triggers_replace = terraform_data.n[1].id }
module "m" {
  source = "./m"
  count  = 2
  round  = var.round
}
resource "terraform_data" "z" { triggers_replace = module.m[0].id }
"#;
const CHILD: &str = r#"
variable "round" {}
resource "terraform_data" "x" { triggers_replace = var.round }
resource "terraform_data" "y" { triggers_replace = terraform_data.x.id }
output "id" { value = terraform_data.x.id }
"#;

/// The addresses that a plan changes, with `@` for `terraform_data.`.
fn changed(stream: &str) -> String {
    let messages = stream.lines().map(|line| serde_json::from_str::<Json>(line).unwrap());
    let changes = messages.filter(|message| message["type"] == "planned_change");
    let addresses =
        changes.map(|it| it["change"]["resource"]["addr"].as_str().unwrap().replace("terraform_data.", "@"));
    Vec::from_iter(addresses.collect::<BTreeSet<_>>()).join(" ")
}

#[test]
fn a_partial_plan_changes_what_opentofu_would() {
    let sandbox = Sandbox::with(ROOT);
    sandbox.write("m/main.tf", CHILD);
    sandbox.tofu("init").succeeded();
    sandbox.ok("apply -auto-approve");

    for (options, expected) in [
        ("-replace=@n[1]", "@n[1] @u"),
        ("-var=round=2 -target=@n[0]", "@a @n[0]"),
        ("-var=round=2 -target=@u", "@a @n[0] @n[1] @u"),
        ("-var=round=2 -target=module.m[1]", "module.m[1].@x module.m[1].@y"),
        ("-var=round=2 -exclude=@n -exclude=module.m", "@a"),
        ("-var=round=2 -exclude=@a -exclude=@n[0] -exclude=module.m", ""),
        ("-destroy -target=@a -target=@n[0]", "@a @n[0] @n[1] @u"),
        ("-destroy -target=module.m[0].@x", "@z module.m[0].@x module.m[0].@y"),
        ("-destroy -target=module.m.@x", ""),
        ("-destroy -target=module.m[9]", ""),
        ("-destroy -target=@n[7]", ""),
        ("-destroy -exclude=@n[0] -exclude=@u -exclude=module.m", "@z"),
        ("-destroy -exclude=module.m[0].@y -exclude=@u", "@z module.m[1].@x module.m[1].@y"),
    ] {
        let line = format!("plan -json {}", options.replace('@', "terraform_data."));
        let plans = [sandbox.tofu(&line).succeeded(), sandbox.ok(&line)];
        assert_eq!(plans.map(|stream| changed(&stream)), [expected; 2], "{options}");
    }

    assert_says(&sandbox.ok("destroy -auto-approve -target=module.m[0].terraform_data.x"), &["3 destroyed"]);
    assert_eq!(changed(&sandbox.ok("plan -json")), "@z module.m[0].@x module.m[0].@y");
}

#[test]
fn what_needed_a_target_is_destroyed_even_if_the_target_has_vanished() {
    let sandbox = Sandbox::with(
        r#"
        resource "local_file" "a" {
          filename = "a"
          content  = "a"
        }
        resource "random_pet" "b" { prefix = local_file.a.id }
        resource "terraform_data" "kept" {}
        "#,
    );
    sandbox.ok("apply -auto-approve");
    std::fs::remove_file(sandbox.path("a")).unwrap();

    sandbox.ok("destroy -auto-approve -target=local_file.a");

    assert_eq!(sandbox.ok("state list").trim(), "terraform_data.kept");
}
