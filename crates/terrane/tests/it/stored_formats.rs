//! What a release has stored opens in every later one. The files in `tests/stored` never change.

use harness::process::assert_says;
use serde_json::json;

use crate::support::sandbox::Sandbox;
use crate::support::stored_formats::{check_journal_1, restore};

#[test]
fn a_journal_of_format_1_is_recovered() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "journal-1.tfstate", "terraform.tfstate");
    restore(&sandbox, "journal-1", "terraform.tfstate.journal");
    check_journal_1(&sandbox);
}

/// The files of format 2 update an object about which a newer tool has recorded more.
fn assert_updated_with_all_fields(sandbox: &Sandbox) {
    let (state, kept) = (sandbox.state(), sandbox.instance("kept"));
    assert_eq!(kept["attributes"]["input"]["value"], 2);
    assert_eq!((&kept["skip_destroy"], &kept["identity"]), (&json!(true), &json!({"id": "x"})));
    let later = [&state["later"], &state["outputs"]["o"]["later"], &state["resources"][0]["later"]];
    assert_eq!(later, ["top", "output", "resource"]);
}

#[test]
fn a_journal_of_format_2_is_recovered() {
    let sandbox = Sandbox::with("");
    restore(&sandbox, "journal-2.tfstate", "terraform.tfstate");
    restore(&sandbox, "journal-2", "terraform.tfstate.journal");

    sandbox.ok("state recover -auto-approve");

    assert_updated_with_all_fields(&sandbox);
}

#[test]
fn a_modules_plan_of_format_2_applies() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "plan-2.tfstate", "terraform.tfstate");
    restore(&sandbox, "plan-2-module", "plan");

    sandbox.ok("apply plan");

    assert_updated_with_all_fields(&sandbox);
}

#[test]
fn a_journal_of_format_3_is_recovered() {
    let sandbox = Sandbox::with("");
    restore(&sandbox, "journal-3.tfstate", "terraform.tfstate");
    restore(&sandbox, "journal-3", "terraform.tfstate.journal");
    assert_says(&sandbox.ok("plan -destroy"), &["action.local_command.say, triggered by terraform_data.kept"]);

    sandbox.ok("state recover -auto-approve");

    let kept = sandbox.instance("kept");
    assert_eq!(kept["attributes"]["input"]["value"], "2");
    assert_eq!((&kept["identity"], &kept["identity_schema_version"]), (&json!({"id": "x"}), &json!(1)));
}

/// The transcript `stored-action.sh` applies the one with an action, which needs a provider.
#[test]
fn a_modules_plan_of_format_3_applies() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "plan-3.tfstate", "terraform.tfstate");
    restore(&sandbox, "plan-3-module", "plan");

    assert_says(&sandbox.ok("apply plan"), &["1 added, 0 changed, 0 destroyed", "1 forgotten"]);

    let kept = sandbox.instance("kept");
    assert_eq!((&kept["attributes"]["input"]["value"], &kept["skip_destroy"]), (&json!(3), &json!(true)));
}

#[test]
fn a_plan_of_format_4_says_what_was_not_read_and_applies() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "plan-4.tfstate", "terraform.tfstate");
    restore(&sandbox, "plan-4-module", "plan");

    assert_says(&sandbox.ok("show plan"), &["1 object was not read"]);
    assert_says(&sandbox.ok("show -json plan"), &[r#""terrane_unread_objects":1"#]);
    assert_says(&sandbox.ok("apply plan"), &["0 added, 1 changed, 0 destroyed"]);

    assert_eq!(sandbox.instance("changed")["attributes"]["input"]["value"], 2);
}

#[test]
fn a_plan_of_format_5_says_what_waits_and_applies_its_round() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "plan-5.tfstate", "terraform.tfstate");
    restore(&sandbox, "plan-5-module", "plan");
    let waiting =
        ["Waiting for terraform_data.image.output", "terraform_data.server[*]", "terraform_data.old (to be destroyed)"];

    assert_says(&sandbox.ok("show plan"), &waiting);
    assert_says(&sandbox.ok("apply plan"), &["Round complete. Resources: 0 added, 1 changed, 0 destroyed"]);

    assert_eq!(sandbox.instance("server")["terrane:reminders"]["triggered_by"], json!(["terraform_data.image"]));
}

#[test]
fn a_reminder_of_version_1_has_its_object_replaced() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "reminder-1.tf", "main.tf");
    restore(&sandbox, "reminder-1.tfstate", "terraform.tfstate");

    assert_says(
        &sandbox.ok("plan"),
        &["terraform_data.server[0] will be replaced due to changes in replace_triggered_by"],
    );
}

#[test]
fn what_a_test_left_with_a_record_of_format_1_is_destroyed() {
    let sandbox = Sandbox::with(r#"variable "name" {}"#);
    std::fs::create_dir_all(sandbox.path(".terraform/tests/old")).unwrap();
    for name in ["0.json", "0.tfstate", "0.tfstate.journal"] {
        restore(&sandbox, &format!("test-record-1/{name}"), &format!(".terraform/tests/old/{name}"));
    }

    assert_says(&sandbox.ok("test"), &["Destroyed 2 objects that an earlier test left, from main.tftest.hcl/makes"]);
    assert!(!sandbox.path(".terraform/tests/old").exists());
}

#[test]
fn a_journal_of_a_later_format_is_refused_and_kept() {
    let sandbox = Sandbox::with("");
    restore(&sandbox, "journal-1.tfstate", "terraform.tfstate");
    restore(&sandbox, "journal-1", "terraform.tfstate.journal");
    let later = sandbox.read("terraform.tfstate.journal").replace("terrane journal 1", "terrane journal 999");
    sandbox.write("terraform.tfstate.journal", &later);

    assert_says(&sandbox.fails("apply -auto-approve"), &["terraform.tfstate.journal", "a newer terrane"]);
    assert_eq!(sandbox.read("terraform.tfstate.journal"), later);
}

#[test]
fn a_modules_plan_of_format_1_applies() {
    let sandbox = Sandbox::new();
    restore(&sandbox, "plan-1.tfstate", "terraform.tfstate");
    restore(&sandbox, "plan-1-module", "plan");

    let said = sandbox.ok("apply plan");

    assert_says(&said, &["1 imported, 2 added, 1 changed, 2 destroyed", "1 forgotten", "word = <sensitive>"]);
    assert_eq!(sandbox.resources(), ["adopted", "new", "server", "note"].map(|it| format!("terraform_data.{it}")));
    assert_eq!(sandbox.instance("new")["attributes"]["id"], "cdd2af7c-6529-9b2f-dac7-a4e1d5a2b546");
    assert_eq!(sandbox.state()["outputs"]["word"]["value"], "testing");
}
