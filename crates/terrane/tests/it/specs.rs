//! Kusion Specs, through the same engine as modules.

use crate::sandbox::{Sandbox, assert_says};

const PASSWORD: &str = r#"
- id: hashicorp:random:random_password:db
  type: Terraform
  attributes: {length: "12", override_special: "$${", min_special: 6}
  extensions:
    provider: registry.terraform.io/hashicorp/random/3.9.0
    resourceType: random_password
"#;

const FILE: &str = r#"
- id: team.a:local:local_file:copy
  type: Terraform
  attributes:
    filename: copy-${1 + 1}.txt
    content: $kusion_path.hashicorp:random:random_password:db.result
  extensions:
    provider: registry.terraform.io/hashicorp/local/2.9.0
    providerMeta: {}
    resourceType: local_file
"#;

#[test]
fn a_spec_applies_plans_empty_prunes_and_destroys() {
    let sandbox = Sandbox::new();
    sandbox.write("spec.yaml", &format!("{FILE}{PASSWORD}"));

    let shown = sandbox.ok("apply -spec spec.yaml -auto-approve");
    let password = sandbox.instance("db")["attributes"]["result"].as_str().unwrap().to_owned();
    assert_eq!(sandbox.read("copy-2.txt"), password);
    assert!(!shown.contains(&password));
    sandbox.ok("plan -spec spec.yaml -detailed-exitcode");

    sandbox
        .answer("plan -spec - -out=saved", &format!("\u{feff}resources:{PASSWORD}").replace('\n', "\r\n"))
        .succeeded();
    assert_says(&sandbox.ok("apply saved"), &["0 added, 0 changed, 1 destroyed"]);
    assert!(!sandbox.path("copy-2.txt").exists());

    sandbox.ok("destroy -spec spec.yaml -auto-approve");
    assert_eq!(sandbox.resources(), [""; 0]);
}

#[test]
fn a_spec_and_a_module_give_one_plan() {
    let sandbox = Sandbox::with(
        "resource \"random_password\" \"db\" {\n length = 12\n override_special = \"$${\"\n min_special = 6\n}\n",
    );
    sandbox.write("spec.yaml", PASSWORD);

    assert_eq!(sandbox.ok("plan -spec spec.yaml"), sandbox.ok("plan"));
}

#[test]
fn the_mistakes_of_a_spec_are_all_named_with_their_lines() {
    let sandbox = Sandbox::new();
    sandbox.write("spec.yaml", &format!("{PASSWORD}  depends_on: []\n- {{id: a, type: Helm}}\n"));
    assert_says(&sandbox.fails("plan -spec spec.yaml"), &["spec.yaml line 8", "\"depends_on\"", "spec.yaml line 9"]);

    sandbox.write("spec.yaml", &format!("{FILE}{FILE}"));
    assert_says(&sandbox.fails("plan -spec spec.yaml"), &["Duplicate resource id", "Reference to undeclared resource"]);

    sandbox.write("spec.yaml", &PASSWORD.replace("length", "lenght"));
    assert_says(&sandbox.fails("validate -spec spec.yaml"), &["spec.yaml line 4", "lenght"]);
}
