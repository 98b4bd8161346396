//! Sensitive values are never shown, and ephemeral ones never stored.

use crate::moto::Moto;
use crate::sandbox::{Sandbox, assert_says};

#[test]
fn a_sensitive_value_is_shown_only_when_asked_for_by_name() {
    let sandbox = Sandbox::with(
        r#"
        variable "secret" { sensitive = true }
        resource "null_resource" "x" {
          triggers = { token = "token-${var.secret}" }
          provisioner "local-exec" { command = "echo ${var.secret}" }
        }
        output "secret" {
          value     = var.secret
          sensitive = true
        }
        "#,
    );

    for line in [
        "apply -auto-approve -var secret=marker1",
        "apply -auto-approve -json -var secret=marker2",
        "plan -var secret=marker3",
        "show",
        "output",
    ] {
        let shown = sandbox.ok(line);
        assert!(!shown.contains("marker"), "{line}:\n{shown}");
    }
    assert_eq!(sandbox.ok("output -raw secret"), "marker2");
}

#[test]
fn an_ephemeral_variable_must_be_given_again_to_apply_a_saved_plan() {
    let sandbox = Sandbox::with(
        r#"
        variable "token" { ephemeral = true }
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "printf ${var.token} > used" }
        }
        "#,
    );
    sandbox.ok("plan -var token=marker1 -out=saved");

    assert!(!sandbox.ok("show -json saved").contains("marker"));
    assert_says(&sandbox.fails("apply -input=false saved"), &["No value for required variable"]);
    sandbox.ok("apply -var token=marker2 saved");

    assert_eq!(sandbox.read("used"), "marker2");
    assert!(!sandbox.read("terraform.tfstate").contains("marker"));
}

#[test]
fn a_write_only_argument_reaches_the_provider_and_nothing_else() {
    let moto = Moto::start();
    let module = r#"
        variable "secret" { ephemeral = true }
        variable "revision" { default = 1 }
        resource "aws_ssm_parameter" "p" {
          name             = "p"
          type             = "SecureString"
          value_wo         = var.secret
          value_wo_version = var.revision
        }
        ephemeral "aws_ssm_parameter" "p" { arn = aws_ssm_parameter.p.arn }
        resource "terraform_data" "copy" {
          triggers_replace = var.revision
          provisioner "local-exec" { command = "printf ${ephemeral.aws_ssm_parameter.p.value} > in-cloud" }
        }
    "#;
    let sandbox = Sandbox::with(&(moto.provider_block() + module));
    sandbox.ok("plan -var secret=marker1 -out=saved");
    assert!(!sandbox.ok("show -json saved").contains("marker"));
    sandbox.ok("apply -var secret=marker2 saved");
    assert_eq!(sandbox.read("in-cloud"), "marker2");

    sandbox.ok("plan -var secret=marker3 -detailed-exitcode");
    let shown = sandbox.ok("apply -auto-approve -var secret=marker4 -var revision=2");

    assert_eq!(sandbox.read("in-cloud"), "marker4");
    assert!(!(shown + &sandbox.read("terraform.tfstate")).contains("marker"));
}
