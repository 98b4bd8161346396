//! Resources of type `Terraform`.

use harness::process::assert_says;
use serde_json::{Value as Json, json};

use super::{APPLY, NO_CHANGES, PLAN, reference, terraform};
use crate::moto::Moto;
use crate::support::sandbox::Sandbox;

fn password() -> Json {
    terraform("random_password", "db", json!({"length": "12", "override_special": "$${", "min_special": 6}))
}

#[test]
fn a_reference_is_unknown_in_the_plan_stays_sensitive_and_is_never_a_template() {
    let sandbox = Sandbox::new();
    let file = terraform(
        "local_file",
        "copy",
        json!({"filename": "copy-${1 + 1}.txt", "content": reference(&password(), "result")}),
    );
    sandbox.spec(&[&file, &password()]);

    assert_says(&sandbox.ok(PLAN), &["# hashicorp:local:local_file:copy will be created", "(sensitive value)"]);
    let shown = sandbox.ok(APPLY) + &sandbox.ok("show");

    let result = sandbox.attributes("db")["result"].as_str().unwrap().to_owned();
    assert_eq!(sandbox.read("copy-2.txt"), result);
    assert!(!shown.contains(&result) && !shown.contains("_kusion_") && !shown.contains("sidecar"), "{shown}");
    sandbox.ok(NO_CHANGES);

    sandbox.answer("plan -spec - -out=saved", &password().to_string()).succeeded();
    assert_says(&sandbox.ok("apply saved"), &["0 added, 0 changed, 1 destroyed"]);
    assert!(!sandbox.path("copy-2.txt").exists());
}

#[test]
fn a_spec_and_a_module_give_one_plan() {
    let sandbox = Sandbox::with(
        "resource \"random_password\" \"db\" {\n length = 12\n override_special = \"$${\"\n min_special = 6\n}\n",
    );
    sandbox.spec(&[&password()]);

    let [of_spec, of_module] = [PLAN, "plan"].map(|plan| {
        sandbox.ok(&format!("{plan} -out=saved"));
        serde_json::from_str::<Json>(&sandbox.ok("show -json saved")).unwrap()["resource_changes"][0].clone()
    });

    assert_eq!((&of_spec["change"], &of_spec["spec_id"]), (&of_module["change"], &password()["id"]));
}

#[test]
fn a_state_belongs_to_a_spec_or_to_a_module() {
    let (by_spec, by_module) = (Sandbox::new(), Sandbox::with(r#"resource "terraform_data" "x" {}"#));
    by_module.ok("apply -auto-approve");
    for sandbox in [&by_spec, &by_module] {
        sandbox.spec(&[&password()]);
    }
    by_spec.ok(APPLY);
    by_spec.write("main.tf", &by_module.read("main.tf"));

    assert_says(&by_spec.fails("apply -auto-approve"), &["belongs to a Spec"]);
    assert_says(&by_module.fails(APPLY), &["belongs to a module"]);
}

#[test]
fn a_spec_without_resources_deletes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.spec(&[&password()]);
    sandbox.ok(APPLY);

    sandbox.spec(&[]);
    sandbox.ok(APPLY);

    assert_eq!(sandbox.resources().len(), 1);
    assert_says(&sandbox.ok("destroy -spec spec.yaml -auto-approve"), &["1 destroyed"]);
}

#[test]
fn bad_attributes_are_all_named_with_their_lines() {
    let sandbox = Sandbox::new();
    let lines = [json!({"lenght": 1}), json!({"prefix": "${HOME}"}), json!({"length": "x"})];
    let lines = lines
        .into_iter()
        .enumerate()
        .map(|(n, attributes)| format!("- {}\n", terraform("random_pet", &format!("p{n}"), attributes)));
    sandbox.write("spec.yaml", &lines.collect::<String>());

    for command in ["validate -spec spec.yaml", PLAN] {
        assert_says(&sandbox.fails(command), &["spec.yaml line 1", "lenght", "spec.yaml line 2", "spec.yaml line 3"]);
    }
}

#[test]
fn a_missing_value_is_an_error_as_soon_as_it_is_known() {
    let sandbox = Sandbox::new();
    let pet = terraform("random_pet", "p", json!({"keepers": {"a": "b"}}));
    sandbox
        .spec(&[&pet, &terraform("null_resource", "n", json!({"triggers": {"v": reference(&pet, "keepers.absent")}}))]);

    assert_says(&sandbox.fails(PLAN), &["\"absent\"", "hashicorp:null:null_resource:n"]);
}

#[test]
fn lifecycle_is_honoured() {
    let sandbox = Sandbox::new();
    let pet = |length, prefix| {
        let lifecycle = json!({"prevent_destroy": true, "ignore_changes": ["prefix"]});
        terraform("random_pet", "p", json!({"length": length, "prefix": prefix, "lifecycle": lifecycle}))
    };
    sandbox.spec(&[&pet(2, "a")]);
    sandbox.ok(APPLY);

    sandbox.spec(&[&pet(2, "b")]);
    sandbox.ok(NO_CHANGES);
    sandbox.spec(&[&pet(3, "a")]);
    assert_says(&sandbox.fails(PLAN), &["hashicorp:random:random_pet:p has lifecycle.prevent_destroy"]);
}

#[test]
fn a_pinned_version_can_be_overridden() {
    let sandbox = Sandbox::new();
    sandbox.write("spec.yaml", &password().to_string().replace("3.9.0", "3.1.0"));

    assert_says(&sandbox.fails(PLAN), &["3.1.0"]);
    assert_says(&sandbox.fails(&format!("{PLAN} -provider-version aws=1.0.0")), &["\"aws\""]);
    sandbox.ok(&format!("{PLAN} -provider-version random=3.9.0 -out=saved"));
    assert_says(&sandbox.ok("apply saved"), &["1 added"]);
}

#[test]
fn an_imported_resource_is_referenced_but_never_stored_changed_or_deleted() {
    let sandbox = Sandbox::new();
    let mut number = terraform("random_integer", "theirs", json!({"min": 1, "max": 1}));
    let file = terraform("local_file", "f", json!({"filename": "f", "content": reference(&number, "result")}));
    sandbox.spec(&[&number, &file]);
    sandbox.ok(APPLY);

    number["extensions"]["kusionstack.io/import-id"] = json!("7,5,9");
    sandbox.spec(&[&number, &file]);
    assert_says(&sandbox.ok(APPLY), &["1 added, 0 changed, 1 destroyed, 1 forgotten"]);

    assert_eq!((sandbox.read("f"), sandbox.resources().len()), ("7".into(), 1));
    sandbox.ok(NO_CHANGES);
}

#[test]
fn each_configuration_of_a_provider_is_remembered_until_its_last_object_is_gone() {
    let (moto, sandbox) = (Moto::start(), Sandbox::new());
    let parameter = |name: &str, region: Option<&str>| {
        let mut resource = terraform("aws_ssm_parameter", name, json!({"name": name, "type": "String", "value": "v"}));
        let endpoints = json!({"ssm": moto.url, "sts": moto.url, "iam": moto.url});
        resource["extensions"]["providerMeta"] =
            json!({"region": region, "skip_metadata_api_check": true, "endpoints": endpoints});
        resource
    };
    let context =
        json!({"AWS_ACCESS_KEY_ID": "testing", "AWS_SECRET_ACCESS_KEY": "testing", "AWS_REGION": "eu-north-1"});
    let spec =
        json!({"resources": [parameter("east", Some("us-east-1")), parameter("north", None)], "context": context});
    sandbox.write("spec.yaml", &spec.to_string());
    sandbox.ok(APPLY);
    assert_eq!(["east", "north"].map(|name| sandbox.attributes(name)["region"].clone()), ["us-east-1", "eu-north-1"]);

    sandbox.spec(&[&password()]);

    assert_says(&sandbox.ok(APPLY), &["1 added, 0 changed, 2 destroyed"]);
    sandbox.ok(APPLY);
    assert!(!sandbox.read("terraform.tfstate").contains("testing"));
}

#[test]
fn an_error_quotes_nothing_from_the_spec() {
    let sandbox = Sandbox::new();
    let resources = [terraform("random_password", "p", json!({"lenght": 1}))];
    let spec = json!({"resources": resources, "context": {"AWS_SECRET_ACCESS_KEY": "hunter2"}});
    sandbox.write("spec.yaml", &spec.to_string());

    for line in [PLAN.to_owned(), format!("{PLAN} -json")] {
        let ran = sandbox.run(&line);
        let shown = ran.out + &ran.err;
        assert!(shown.contains("lenght") && !shown.contains("hunter2"), "{shown}");
    }
}

/// In a module, this entry would ignore the whole `subject`.
#[test]
fn a_last_key_in_ignore_changes_ignores_nothing_beside_it() {
    let sandbox = Sandbox::new();
    let key = terraform("tls_private_key", "k", json!({"algorithm": "ED25519"}));
    let request = |name: &str, organization: &str| {
        let attributes = json!({
            "private_key_pem": reference(&key, "private_key_pem"),
            "subject": {"common_name": name, "organization": organization},
            "lifecycle": {"ignore_changes": ["subject[0][\"common_name\"]"]},
        });
        terraform("tls_cert_request", "r", attributes)
    };
    sandbox.spec(&[&key, &request("a", "a")]);
    sandbox.ok(APPLY);

    sandbox.spec(&[&key, &request("b", "a")]);
    sandbox.ok(NO_CHANGES);
    sandbox.spec(&[&key, &request("a", "b")]);
    assert_says(&sandbox.ok(PLAN), &["1 to add, 0 to change, 1 to destroy"]);
}
