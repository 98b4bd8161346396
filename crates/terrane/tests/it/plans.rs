//! Plans, applies and outputs, as users read them.

use crate::screen::assert_screen;
use crate::support::sandbox::Sandbox;

const SERVER: &str = r#"
resource "terraform_data" "server" {
  input = {
    name  = "web"
    ports = [80, 443]
    tags  = { env = "dev", team = "shop" }
  }
  triggers_replace = "image-1"
}
"#;

const SECRETS: &str = r#"
variable "password" {
  default   = "hunter2"
  sensitive = true
}
resource "terraform_data" "login" {
  triggers_replace = { user = "admin", password = var.password }
}
output "password" {
  value     = var.password
  sensitive = true
}
"#;

const OUTPUTS: &str = r#"
output "changed" { value = { ports = [80], name = "web" } }
output "removed" { value = true }
output "same" { value = "line one\nline two" }
"#;

/// A directory in which `before` has been applied, and whose module is now `after`.
fn edited(before: &str, after: &str) -> Sandbox {
    let sandbox = Sandbox::with(before);
    sandbox.ok("apply -auto-approve");
    sandbox.write("main.tf", after);
    sandbox
}

#[track_caller]
fn assert_shows(name: &str, sandbox: &Sandbox, lines: &[&str]) {
    let screens: Vec<_> = lines.iter().map(|line| sandbox.screen(line)).collect();
    assert_screen("plans", name, &screens.join("\n\n"));
}

#[test]
fn create() {
    assert_shows("create", &Sandbox::with(SERVER), &["plan -out=saved", "apply saved", "show"]);
}

#[test]
fn rounds() {
    let workers = r#"
resource "terraform_data" "worker" { count = terraform_data.server.output.ports[0] == 80 ? 1 : 0 }
output "workers" { value = length(terraform_data.worker) }
"#;
    let sandbox = Sandbox::with(&format!("{SERVER}{workers}"));
    let first = sandbox.screen("apply -auto-approve");
    sandbox.write("main.tf", &format!("{}{workers}", SERVER.replace("image-1", "image-2")));
    let second = ["plan -allow-deferral -out=saved", "apply saved", "plan"].map(|line| sandbox.screen(line));
    assert_screen("plans", "rounds", &format!("{first}\n\n{}", second.join("\n\n")));
}

#[test]
fn no_changes() {
    assert_shows("no_changes", &edited(SERVER, SERVER), &["plan -detailed-exitcode", "plan -refresh-only"]);
}

#[test]
fn update() {
    let sandbox = edited(SERVER, &SERVER.replace("[80, 443]", "[443, 8443]").replace("\"dev\"", "\"prod\""));
    assert_shows("update", &sandbox, &["apply -auto-approve"]);
}

#[test]
fn replace() {
    assert_shows("replace", &edited(SERVER, &SERVER.replace("image-1", "image-2")), &["apply -auto-approve"]);
}

#[test]
fn replace_by_creating_first() {
    let after = SERVER.replace("\"image-1\"", "\"image-2\"\n  lifecycle { create_before_destroy = true }");
    assert_shows("replace_by_creating_first", &edited(SERVER, &after), &["plan"]);
}

#[test]
fn replace_on_request_or_when_tainted() {
    let module = r#"resource "terraform_data" "node" { count = 2 }"#;
    let sandbox = edited(module, module);
    let lines = ["taint terraform_data.node[0]", "plan -refresh=false -replace=terraform_data.node[1]"];
    assert_shows("replace_on_request_or_when_tainted", &sandbox, &lines);
}

#[test]
fn delete_with_each_reason() {
    let before = r#"
        resource "terraform_data" "counted" { count = 2 }
        resource "terraform_data" "keyed" { for_each = toset(["a", "b"]) }
        resource "terraform_data" "undeclared" {}"#;
    let after = r#"
        resource "terraform_data" "counted" { count = 1 }
        resource "terraform_data" "keyed" { for_each = toset(["a"]) }"#;
    assert_shows("delete_with_each_reason", &edited(before, after), &["plan -refresh=false"]);
}

#[test]
fn destroy() {
    assert_shows("destroy", &edited(SERVER, SERVER), &["destroy -auto-approve"]);
}

#[test]
fn move_into_a_module() {
    let after = r#"
        module "web" { source = "./web" }
        moved {
          from = terraform_data.server
          to   = module.web.terraform_data.server
        }"#;
    let sandbox = edited(SERVER, after);
    sandbox.write("web/main.tf", SERVER);
    assert_shows("move_into_a_module", &sandbox, &["plan"]);
}

#[test]
fn forget() {
    let after = "removed {\n  from = terraform_data.server\n  lifecycle { destroy = false }\n}\n";
    assert_shows("forget", &edited(SERVER, after), &["plan"]);
}

#[test]
fn import() {
    let sandbox = Sandbox::with(
        r#"resource "terraform_data" "existing" {}
        import {
          to = terraform_data.existing
          id = "made-by-hand"
        }"#,
    );
    assert_shows("import", &sandbox, &["apply -auto-approve"]);
}

#[test]
fn target() {
    let sandbox = Sandbox::with(r#"resource "terraform_data" "node" { count = 2 }"#);
    assert_shows("target", &sandbox, &["plan -target=terraform_data.node[1]"]);
}

#[test]
fn outputs() {
    let after = OUTPUTS.replace("[80]", "[80, 443]").replace("removed", "added");
    let lines = ["apply -auto-approve", "output changed", "output -json"];
    assert_shows("outputs", &edited(OUTPUTS, &after), &lines);
}

#[test]
fn sensitive_values() {
    let lines = ["apply -auto-approve", "plan -var password=swordfish", "output"];
    assert_shows("sensitive_values", &Sandbox::with(SECRETS), &lines);
}

#[test]
fn json_stream() {
    let sandbox = Sandbox::with(&format!("{SERVER}output \"name\" {{ value = terraform_data.server.output.name }}"));
    assert_shows("json_stream", &sandbox, &["plan -json", "apply -json -auto-approve", "destroy -json -auto-approve"]);
}
