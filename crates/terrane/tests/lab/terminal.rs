//! No name, value or message can drive the terminal.

use harness::process::Running;
use serde_json::{Value as Json, json};

use crate::support::sandbox::Sandbox;

/// Clearing the screen, hiding text, setting the title, going back over a line, a C1 control, and three of direction.
const CONTROLS: &str = "<\x1b[2J\x1b[8m\x1b]0;title\x07\x08\r\x7f\u{9b}\u{202e}\u{2067}\u{200f}>";

/// Runs each command with colour and without, and with the whole log. Gives what they printed, without terrane's styles.
fn printed(sandbox: &Sandbox, lines: &[&str]) -> String {
    let mut all = String::new();
    for (line, colour) in lines.iter().flat_map(|line| [(line, "0"), (line, "1")]) {
        let mut command = sandbox.terrane(line);
        let ran = Running::of(command.env("CLICOLOR_FORCE", colour).env("TF_LOG", "trace")).finish();
        let styles = ["0", "1", "4", "31", "32", "33", "36", "90", "1;32"];
        let text = styles.iter().fold(ran.out + &ran.err, |text, style| text.replace(&format!("\x1b[{style}m"), ""));
        let is_ours = |c: char| c == '\n' || c == '\t' || (' '..='~').contains(&c) || "╷│╵─µ".contains(c);
        assert_eq!(text.chars().find(|c| !is_ours(*c)), None, "{line}:\n{}", text.escape_debug());
        assert!(text.contains("[2J"), "{line} does not show the text at all:\n{text}");
        all += &text;
    }
    all
}

#[test]
fn values_keys_and_what_programs_say_are_escaped() {
    let sandbox = Sandbox::with(
        r#"
        locals { text = file("text") }
        resource "terraform_data" "a" {
          for_each = toset([local.text])
          input    = { (local.text) = [local.text, "two\n${local.text}", jsonencode({ (local.text) = 1 })] }
          provisioner "local-exec" { command = "cat text" }
        }
        resource "terraform_data" "b" {
          triggers_replace = timestamp()
          provisioner "local-exec" { command = "cat text; false" }
        }
        check "c" {
          data "external" "says" { program = ["sh", "-c", "cat text >&2; false"] }
          assert {
            condition     = local.text == ""
            error_message = local.text
          }
        }
        output "text" { value = local.text }
        "#,
    );
    sandbox.write("text", CONTROLS);

    let changing =
        ["plan -out=saved", "show saved", "show -json saved", "apply -auto-approve", "apply -auto-approve -json"];
    printed(&sandbox, &changing);
    printed(&sandbox, &["show", "show -json", "state list", "state pull", "output", "output text", "output -json"]);
    printed(&sandbox, &["plan -destroy"]);

    assert_eq!(serde_json::from_str::<Json>(&sandbox.ok("output -json text")).unwrap(), CONTROLS);
    assert_eq!(sandbox.ok("output -raw text"), CONTROLS);
}

#[test]
fn source_text_and_the_names_of_files_are_escaped() {
    let sandbox = Sandbox::new();
    sandbox.write(&format!("{CONTROLS}.tf"), &format!("locals {{\n a   = /* {CONTROLS} */ local.absent\n}}\n"));
    printed(&sandbox, &["validate", "validate -json", "plan", "plan -json", "fmt -check -diff"]);

    let resource = json!({
        "id": "hashicorp:null:null_resource:a", "type": "Terraform", "attributes": {"triggers": {CONTROLS: CONTROLS}},
        "extensions": {"provider": "registry.terraform.io/hashicorp/null/3.3.0", "resourceType": "null_resource"},
    });
    let escaped = json!({"resources": [resource]}).to_string().replace('\x7f', "\\u007f").replace('\u{9b}', "\\u009b");
    sandbox.write("spec.json", &escaped);
    printed(&sandbox, &["plan -spec spec.json"]);
}

#[test]
fn what_a_state_holds_is_escaped() {
    let sandbox = Sandbox::with("");
    let resource = json!({
        "mode": "managed", "type": "terraform_data", "name": CONTROLS, "provider": "provider[\"terraform.io/builtin/terraform\"]",
        "instances": [{"schema_version": 0, "attributes": {"id": CONTROLS}}],
    });
    let outputs = json!({CONTROLS: {"value": 1, "type": "number"}});
    let state = json!({"version": 4, "serial": 1, "lineage": CONTROLS, "resources": [resource], "outputs": outputs});
    sandbox.write("terraform.tfstate", &state.to_string());
    sandbox.write(&format!("terraform.tfstate.d/{CONTROLS}/terraform.tfstate"), "");

    printed(&sandbox, &["state list", "show", "output", "plan", "plan -json"]);
}
