//! Errors and warnings, as users read them.

use crate::screen::assert_screen;
use crate::support::sandbox::Sandbox;

const NOTE: &str = "resource \"terraform_data\" \"note\" {}\n";
const PORT: &str = r#"variable "port" {
  type = number
  validation {
    condition     = var.port < 65536
    error_message = "A port has 16 bits."
  }
}
"#;

#[track_caller]
fn assert_shows(name: &str, sandbox: &Sandbox, lines: &[&str]) {
    let screens: Vec<_> = lines.iter().map(|line| sandbox.screen(line)).collect();
    assert_screen("errors", name, &screens.join("\n\n"));
}

#[track_caller]
fn assert_plan_shows(name: &str, module: &str) {
    assert_shows(name, &Sandbox::with(module), &["plan"]);
}

fn applied(module: &str) -> Sandbox {
    let sandbox = Sandbox::with(module);
    sandbox.ok("apply -auto-approve");
    sandbox
}

#[test]
fn syntax() {
    assert_plan_shows("syntax", "resource \"terraform_data\" \"note\" {\n  input = [1, 2\n}\n");
}

#[test]
fn misspelt_names() {
    let module = r#"variable "region" { default = "eu" }
resource "terraform_data" "note" { inptu = 1 }
resource "terraform_dta" "other" {}
output "region" { value = var.regoin }
output "loud" { value = uper("a") }
"#;
    assert_shows("misspelt_names", &Sandbox::with(module), &["validate"]);
}

#[test]
fn duplicate_resource() {
    assert_plan_shows("duplicate_resource", &NOTE.repeat(2));
}

#[test]
fn wrong_values() {
    let module = r#"locals { zones = ["a", "b"] }
output "index" { value = local.zones[2] }
output "operand" { value = local.zones + 1 }
output "subnet" { value = cidrsubnet("10.0.0.0/30", 8, 0) }
"#;
    assert_plan_shows("wrong_values", module);
}

#[test]
fn cycle() {
    let module = r#"resource "terraform_data" "hen" { input = terraform_data.egg.id }
resource "terraform_data" "egg" { input = terraform_data.hen.id }
"#;
    assert_plan_shows("cycle", module);
}

#[test]
fn keys_that_are_not_known() {
    let keyed = "resource \"terraform_data\" \"keyed\" { for_each = toset([terraform_data.note.id]) }\n";
    assert_shows("keys_that_are_not_known", &Sandbox::with(&format!("{NOTE}{keyed}")), &["plan -out=saved"]);
}

#[test]
fn variables() {
    let lines = ["plan -input=false", "plan -var port=http", "plan -var port=70000", "plan -var port=80 -var prot=80"];
    assert_shows("variables", &Sandbox::with(PORT), &lines);
}

#[test]
fn output_of_a_sensitive_value() {
    assert_plan_shows("output_of_a_sensitive_value", "output \"password\" { value = sensitive(\"a\") }\n");
}

#[test]
fn failed_precondition() {
    let module = r#"variable "nodes" { default = 2 }
resource "terraform_data" "cluster" {
  lifecycle {
    precondition {
      condition     = var.nodes % 2 == 1
      error_message = "A quorum needs an odd number of nodes."
    }
  }
}
"#;
    assert_plan_shows("failed_precondition", module);
}

#[test]
fn prevent_destroy() {
    let sandbox = applied("resource \"terraform_data\" \"database\" {\n  lifecycle { prevent_destroy = true }\n}\n");
    assert_shows("prevent_destroy", &sandbox, &["destroy -auto-approve"]);
}

#[test]
fn failed_provisioner() {
    let module = r#"resource "terraform_data" "server" {
  provisioner "local-exec" { command = "echo no route to host; exit 3" }
}
"#;
    assert_shows("failed_provisioner", &Sandbox::with(module), &["apply -auto-approve"]);
}

#[test]
fn missing_module() {
    assert_plan_shows("missing_module", "module \"network\" { source = \"./network\" }\n");
}

#[test]
fn unsupported_backend() {
    assert_plan_shows("unsupported_backend", "terraform {\n  backend \"consul\" {}\n}\n");
}

#[test]
fn no_configuration() {
    assert_shows("no_configuration", &Sandbox::new(), &["plan"]);
}

#[test]
fn stale_plan() {
    let sandbox = Sandbox::with(NOTE);
    sandbox.ok("plan -out=saved");
    sandbox.ok("apply -auto-approve");
    assert_shows("stale_plan", &sandbox, &["apply saved"]);
}

#[test]
fn unreadable_state() {
    let sandbox = Sandbox::with(NOTE);
    sandbox.write("cut.tfstate", r#"{"version": 4, "ser"#);
    assert_shows("unreadable_state", &sandbox, &["state push cut.tfstate"]);
}

#[test]
fn what_the_state_does_not_have() {
    let lines = ["state show terraform_data.absent", "output absent", "workspace select absent"];
    assert_shows("what_the_state_does_not_have", &applied(&format!("{NOTE}output \"a\" {{ value = 1 }}")), &lines);
}

#[test]
fn command_line() {
    let lines = ["plna", "plan -detailed-exit-code", "plan -parallelism=many", "plan -target=1", "import", "query"];
    assert_shows("command_line", &Sandbox::with(NOTE), &lines);
}

#[test]
fn spec() {
    let sandbox = Sandbox::new();
    sandbox.write("spec.yaml", "resources:\n- id: a\n  type: Helm\n  attributes: {}\n");
    assert_shows("spec", &sandbox, &["plan -spec spec.yaml"]);
}

#[test]
fn as_json() {
    let sandbox = Sandbox::with("output \"a\" { value = var.absent }\n");
    assert_shows("as_json", &sandbox, &["validate -json", "plan -json"]);
}
