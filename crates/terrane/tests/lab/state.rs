//! `state` beside OpenTofu, and `import` with a real provider.

use harness::process::assert_says;

use crate::support::sandbox::Sandbox;
use crate::support::state::applied;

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
