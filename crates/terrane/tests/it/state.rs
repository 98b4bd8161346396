//! `state`, `taint` and `import`, beside OpenTofu where it has an opinion.

use serde_json::Value as Json;

use crate::sandbox::{Sandbox, assert_says};

fn applied() -> Sandbox {
    let sandbox = Sandbox::with(
        r#"
        resource "terraform_data" "one" { input = "a" }
        resource "terraform_data" "many" {
          count = 11
          input = terraform_data.one.output
        }
        module "m" {
          source   = "./mod"
          for_each = toset(["x", "y"])
        }
        "#,
    );
    sandbox.write("mod/main.tf", r#"resource "terraform_data" "inner" {}"#);
    sandbox.ok("apply -auto-approve");
    sandbox
}

#[test]
fn listing_showing_moving_and_removing_do_and_say_what_tofu_does() {
    let (ours, theirs) = (applied(), applied());
    theirs.tofu("init").succeeded();
    theirs.write("terraform.tfstate", &ours.read("terraform.tfstate"));
    let id = ours.instance("one")["attributes"]["id"].as_str().unwrap().to_owned();

    for line in [
        "state list module.m terraform_data.one",
        &format!("state list -id={id}"),
        "state list terraform_data.absent",
        "state show -no-color terraform_data.many[2]",
        "state show terraform_data.many",
        "state mv -dry-run terraform_data.one terraform_data.two",
        "state mv terraform_data.one terraform_data.two[0]",
        "state mv terraform_data.many module.n.terraform_data.many",
        "state mv module.n.terraform_data.many[3] terraform_data.single",
        r#"state mv module.m["x"] module.n.module.deep"#,
        r#"state mv module.m["y"] module.n"#,
        "state mv terraform_data.single terraform_data.two[0]",
        "state mv terraform_data.single null_resource.single",
        "state mv terraform_data.absent terraform_data.b",
        "state mv module.n.terraform_data.many terraform_data.b[0]",
        "state rm -dry-run terraform_data.two",
        "state rm terraform_data.absent",
        "state rm terraform_data.two module.n.terraform_data.many[10]",
        "taint terraform_data.single",
        "untaint terraform_data.single",
        "untaint terraform_data.single",
        "taint terraform_data.absent",
        "state list",
    ] {
        let (actual, expected) = (ours.run(line), theirs.tofu(line));
        assert_eq!(actual.code, expected.code, "{line}: {actual:?} {expected:?}");
        if expected.code == Some(0) {
            assert_eq!(actual.out.trim(), expected.out.replace("\x1b[0m", "").trim(), "{line}");
        }
    }
}

#[test]
fn dependencies_follow_a_move() {
    let sandbox = applied();

    sandbox.ok("state mv terraform_data.one module.n.terraform_data.two");

    assert_eq!(sandbox.instance("many")["dependencies"], serde_json::json!(["module.n.terraform_data.two"]));
}

#[test]
fn a_tainted_object_is_replaced() {
    let sandbox = applied();

    sandbox.ok("taint terraform_data.many[1]");
    sandbox.ok("taint -allow-missing terraform_data.many[99]");

    assert_says(&sandbox.ok("plan"), &["many[1] is tainted", "1 to add, 0 to change, 1 to destroy"]);
}

#[test]
fn a_push_must_descend_from_the_stored_state() {
    let sandbox = applied();
    let pulled = sandbox.ok("state pull");
    assert_eq!(pulled, sandbox.read("terraform.tfstate"));
    let push = |options: &str, edit: &dyn Fn(&mut Json)| {
        let mut state: Json = serde_json::from_str(&pulled).unwrap();
        state["resources"].as_array_mut().unwrap().truncate(1);
        edit(&mut state);
        sandbox.answer(&format!("state push {options} -"), &state.to_string())
    };

    assert_says(&push("", &|state| state["lineage"] = "other".into()).failed(), &["lineage", "-force"]);
    assert_says(&push("", &|state| state["serial"] = 0.into()).failed(), &["older"]);
    assert_says(&push("", &|_| ()).failed(), &["same serial"]);
    assert_says(&push("", &|state| state["version"] = 5.into()).failed(), &["version"]);
    assert_says(&sandbox.fails("state push -force -"), &["empty"]);
    assert_eq!(sandbox.read("terraform.tfstate"), pulled);

    push("", &|state| state["serial"] = 50.into()).succeeded();
    assert_eq!((sandbox.resources().len(), &sandbox.state()["serial"]), (1, &50.into()));
    push("-force", &|state| state["lineage"] = "other".into()).succeeded();
    assert_eq!(sandbox.state()["lineage"], "other");
}

#[test]
fn the_state_can_be_read_without_the_modules_that_made_it() {
    let sandbox = applied();
    std::fs::remove_dir_all(sandbox.path("mod")).unwrap();

    assert_eq!(sandbox.ok("state list").lines().count(), 14);
    assert_eq!(sandbox.ok("output -json").trim(), "{}");
}

#[test]
fn import_adopts_one_declared_object_and_changes_nothing_else() {
    let sandbox = Sandbox::with(
        r#"
        resource "terraform_data" "missing" {}
        resource "random_integer" "n" {
          count      = 2
          min        = 1
          max        = 9
          depends_on = [terraform_data.missing]
        }
        "#,
    );

    assert_says(&sandbox.fails("import random_integer.n[2] 5,1,9"), &["random_integer.n[2]"]);
    assert_says(&sandbox.fails("import random_integer.other 5,1,9"), &["random_integer.other"]);
    sandbox.fails("import random_integer.n[1] nonsense");
    sandbox.ok("import random_integer.n[1] 5,1,9");

    assert_eq!(sandbox.ok("state list"), "random_integer.n[1]\n");
    assert_eq!(sandbox.instance("n")["attributes"]["result"], 5);
    assert_says(&sandbox.fails("import random_integer.n[1] 6,1,9"), &["already managed"]);
    assert_says(&sandbox.ok("plan"), &["2 to add, 0 to change, 0 to destroy"]);
}
