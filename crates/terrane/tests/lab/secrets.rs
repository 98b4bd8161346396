//! Sensitive values are never shown, and ephemeral ones never stored.

use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use harness::process::{Running, assert_says};
use serde_json::json;

use crate::backends::Aws;
use crate::moto::Moto;
use crate::registry::{Registry, TOKEN, files};
use crate::support::sandbox::Sandbox;

/// Runs a command with no umask, terrane's whole log and a cache of its own, and checks that it shows no marker.
#[track_caller]
fn discreetly(sandbox: &Sandbox, line: &str, code: i32) -> String {
    let mut command = sandbox.command("sh", "-c");
    command.arg(format!("umask 0 && exec \"$0\" {line}")).arg(env!("CARGO_BIN_EXE_terrane"));
    command.env("TERRANE_CACHE_DIR", sandbox.path("../cache")).env("AWS_SECRET_ACCESS_KEY", "marker-of-the-cloud");
    let ran = Running::of(command.env("TF_LOG", "trace").env("TF_VAR_inherited", "marker-inherited")).finish();
    let shown = ran.out + &ran.err;
    assert!(ran.code == Some(code) && !shown.contains("marker"), "{line} ended with {:?}:\n{shown}", ran.code);
    shown.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// The files in the home directory that hold `text`. Providers' programs are left out.
fn holding(sandbox: &Sandbox, text: &str) -> Vec<PathBuf> {
    let all = files(sandbox.path("").parent().unwrap()).into_iter();
    let small = all.filter(|path| path.metadata().is_ok_and(|found| found.is_file() && found.len() < 4 << 20));
    small.filter(|path| String::from_utf8_lossy(&std::fs::read(path).unwrap()).contains(text)).collect()
}

/// Checks that only their owner can read `private`, and that no file but those and `given` holds a marker.
#[track_caller]
fn assert_kept_in(sandbox: &Sandbox, private: &[&str], given: &[&str]) {
    for name in private {
        assert_eq!(sandbox.path(name).metadata().expect(name).permissions().mode() & 0o777, 0o600, "{name}");
    }
    for path in holding(sandbox, "marker") {
        assert!(private.iter().chain(given).any(|name| path == sandbox.path(name)), "{path:?} holds a secret");
    }
}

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

#[test]
fn secrets_are_written_only_to_files_that_their_owner_alone_can_read() {
    let sandbox = Sandbox::with(
        r#"
        variable "filed" { sensitive = true }
        variable "inherited" { sensitive = true }
        variable "given" { sensitive = true }
        variable "passing" { ephemeral = true }
        provider "tls" {
          proxy {
            url      = "http://127.0.0.1:1"
            username = "me"
            password = var.passing
          }
        }
        resource "tls_private_key" "a" { algorithm = "ED25519" }
        resource "null_resource" "a" { triggers = { all = "${var.filed} ${var.inherited} ${var.given}" } }
        resource "terraform_data" "b" {
          depends_on = [null_resource.a]
          provisioner "local-exec" { command = "cp -p terraform.tfstate.journal journal" }
        }
        output "all" {
          value     = null_resource.a.triggers
          sensitive = true
        }
        "#,
    );
    sandbox.write("terraform.tfvars", "filed = \"marker-filed\"\npassing = \"marker-passing\"\n");
    sandbox.write("saved", "an older file, which anyone can read");

    for line in [
        "plan -out=saved -var given=marker1",
        "show saved",
        "apply saved",
        "apply -auto-approve -json -var given=marker2",
        "plan -refresh-only -var given=marker3",
        "plan -destroy -var given=marker3",
        "state show null_resource.a",
        "show",
        "output",
    ] {
        discreetly(&sandbox, line, 0);
    }

    assert_says(&sandbox.read("journal"), &["marker-filed marker-inherited marker1"]);
    assert_kept_in(
        &sandbox,
        &["terraform.tfstate", "terraform.tfstate.backup", "journal", "saved"],
        &["terraform.tfvars"],
    );
    assert_eq!(holding(&sandbox, "marker-passing"), [sandbox.path("terraform.tfvars")]);
}

#[test]
fn a_mistake_in_or_beside_a_secret_does_not_show_it() {
    let sandbox = Sandbox::with("variable \"secret\" { sensitive = true }\nvariable \"size\" { type = number }\n");
    for (name, text, title) in [
        ("a.tfvars", "secret = \"marker\n", "Invalid multi-line string"),
        ("a.tfvars", "secret = marker\nsize = 1\n", "Variables not allowed"),
        ("a.tfvars", "secret = \"marker\\q\"\n", "Invalid escape sequence"),
        ("a.tfvars", "secret = \"marker\"\nsecret = \"marker\"\n", "Attribute redefined"),
        ("a.tfvars.json", r#"{"secret": "marker", "size": "large"}"#, "Invalid value for input variable"),
        ("a.tfvars.json", r#"{"secret": "marker",}"#, "Trailing comma"),
    ] {
        sandbox.write(name, text);
        for format in ["", "-json"] {
            assert_says(&discreetly(&sandbox, &format!("plan -var-file={name} {format}"), 1), &[title]);
        }
    }
}

#[test]
fn a_secret_that_a_provider_quotes_is_taken_out_of_its_message() {
    for block in [
        r#"resource "time_static" "a" { rfc3339 = var.secret }"#,
        r#"data "external" "a" { program = ["sh", "-c", "echo $0 is refused >&2; false", var.secret] }"#,
        r#"resource "random_id" "a" { byte_length = var.secret }"#,
        r#"output "a" { value = provider::time::rfc3339_parse(var.secret) }"#,
    ] {
        let providers = "terraform {\n required_providers {\n time = {}\n}\n}";
        let sandbox = Sandbox::with(&format!("{providers}\nvariable \"secret\" {{ sensitive = true }}\n{block}"));
        let errors = sandbox.fails("apply -auto-approve -var secret=marker\"1");
        assert!(errors.contains("main.tf line 7") && !errors.contains("marker"), "{errors}");
    }
}

#[test]
fn a_stored_secret_is_taken_out_of_the_error_of_a_delete() {
    let sandbox = Sandbox::with(r#"resource "time_sleep" "a" { destroy_duration = sensitive("7ms") }"#);
    sandbox.ok("apply -auto-approve");
    sandbox.write("terraform.tfstate", &sandbox.read("terraform.tfstate").replace("\"7ms\"", "\"marker\""));

    let errors = sandbox.fails("destroy -auto-approve");

    assert!(errors.contains("(sensitive value)") && !errors.contains("marker"), "{errors}");
}

#[test]
fn a_backends_credentials_stay_in_its_private_record() {
    let aws = Aws::start();
    let sandbox = Sandbox::with("terraform {\n backend \"s3\" {}\n}\nresource \"terraform_data\" \"a\" {}\n");
    let settings = format!(
        "bucket = \"states\"\nkey = \"a\"\nregion = \"us-east-1\"\nuse_path_style = true\nuse_lockfile = true\n\
        skip_metadata_api_check = true\nendpoints = {{ s3 = {0:?}, sts = {0:?}, iam = {0:?} }}\naccess_key = \"me\"\n",
        aws.0.url
    );
    for mistake in ["secret_key = marker", "secret_key = \"marker", "secret_key = [\"marker\"]", "secret = \"marker\""]
    {
        sandbox.write("settings", &format!("{settings}{mistake}\n"));
        discreetly(&sandbox, "init -backend-config=settings", 1);
    }
    sandbox.write("settings", &format!("{settings}secret_key = \"marker\"\n"));
    discreetly(&sandbox, "init -backend-config=settings '-backend-config=assume_role={external_id=marker}'", 1);

    for line in ["init -backend-config=settings", "plan -out=saved", "show -json saved", "apply saved", "state pull"] {
        discreetly(&sandbox, line, 0);
    }

    assert_kept_in(&sandbox, &[".terraform/terraform.tfstate", "saved"], &["settings"]);
}

#[test]
fn a_registrys_token_is_neither_logged_nor_stored() {
    let registry = Registry::start();
    let provider = "terraform {\n required_providers {\n thing = { source = \"private/thing\" }\n}\n}\n";
    let mut user = registry.user(&format!("{provider}module \"a\" {{ source = \"private/net/aws\" }}"));
    user.set("TF_TOKEN_registry_opentofu_org", TOKEN);
    user.set("TF_LOG", "trace");

    let ran = user.run("init");

    assert!(ran.code == Some(0) && !format!("{ran:?}").contains(TOKEN), "{ran:?}");
    assert_says(&registry.requests(), &[TOKEN]);
    assert_eq!(holding(&user.sandbox, TOKEN), [] as [PathBuf; 0]);
}

#[test]
fn a_specs_credentials_stay_in_the_state_and_the_saved_plan() {
    let sandbox = Sandbox::new();
    let proxy = json!({"url": "http://127.0.0.1:1", "username": "me", "password": "marker-of-the-provider"});
    let provider = "registry.terraform.io/hashicorp/tls/4.3.0";
    let mut key = json!({
        "id": "hashicorp:tls:tls_private_key:key", "type": "Terraform", "attributes": {"algorithm": "ED25519"},
        "extensions": {"provider": provider, "resourceType": "tls_private_key", "providerMeta": {"proxy": [proxy]}},
    });
    let write = |key: &_| {
        sandbox.write(
            "spec.json",
            &json!({"resources": [key], "context": {"AWS_SECRET_ACCESS_KEY": "marker"}}).to_string(),
        )
    };
    write(&key);

    for line in
        ["plan -spec spec.json -out=saved", "show saved", "show -json saved", "apply saved", "show", "output -json"]
    {
        discreetly(&sandbox, line, 0);
    }
    key["extensions"]["providerMeta"]["proxy"][0]["from_env"] = json!("marker");
    write(&key);
    discreetly(&sandbox, "plan -spec spec.json -json", 1);

    assert_says(&sandbox.read("terraform.tfstate"), &["terrane:sidecar", "marker-of-the-provider"]);
    assert_kept_in(&sandbox, &["terraform.tfstate", "saved"], &["spec.json"]);
}
