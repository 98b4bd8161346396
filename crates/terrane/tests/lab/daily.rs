//! `console`, `graph`, `providers` and the data directory, with real providers and beside OpenTofu.

use harness::process::{Running, assert_says};
use serde_json::Value as Json;

use crate::support::sandbox::Sandbox;

#[test]
fn the_console_answers_as_tofus_does() {
    let sandbox = Sandbox::with(
        r#"
        variable "n" { default = 3 }
        resource "terraform_data" "x" { input = { a = [1, "b"], s = sensitive("c") } }
        locals { out = terraform_data.x.output }
        "#,
    );
    sandbox.ok("apply -auto-approve");
    sandbox.write("more.tf", r#"resource "terraform_data" "later" {}"#);

    for typed in
        ["local.out.a", "terraform_data.x.input", "terraform_data.later.id", "type(local.out)", "toset([\n var.n,\n])"]
    {
        let mut tofu = Running::of(&mut sandbox.command("tofu", "console -no-color"));
        std::io::Write::write_all(tofu.child.stdin.as_mut().unwrap(), typed.as_bytes()).unwrap();
        // Each console locks the state, so they must not run at once.
        let expected = tofu.finish().succeeded();
        assert_eq!(sandbox.answer("console", typed).succeeded(), expected, "{typed}");
    }
    assert_says(&sandbox.answer("console", "local.absent").failed(), &["absent"]);
}

#[test]
fn the_graph_has_an_edge_for_each_reference() {
    let sandbox = Sandbox::with("resource \"random_pet\" \"a\" {}\nlocals { id = random_pet.a.id }\n");

    let edges = [
        r#""[root] local.id" -> "[root] random_pet.a (expand)""#,
        r#""[root] random_pet.a (expand)" -> "[root] provider[\"registry.opentofu.org/hashicorp/random\"]""#,
    ];
    assert_says(&sandbox.ok("graph"), &edges);
}

#[test]
fn schemas_are_those_that_tofu_prints() {
    let sandbox = Sandbox::with(
        "terraform {\n required_providers {\n tls = { source = \"hashicorp/tls\" }\n time = { source = \"hashicorp/time\" }\n }\n}\n",
    );
    sandbox.tofu("init").succeeded();

    let [ours, theirs] = [sandbox.run("providers schema -json"), sandbox.tofu("providers schema -json")]
        .map(|ran| serde_json::from_str::<Json>(&ran.succeeded()).unwrap());

    assert_eq!(ours, theirs);
}

#[test]
fn the_data_directory_can_be_moved_and_a_log_asked_for() {
    let sandbox = Sandbox::with(r#"resource "random_pet" "a" {}"#);
    let mut apply = sandbox.terrane("apply -auto-approve");

    Running::of(apply.env("TF_DATA_DIR", "data").env("TF_LOG", "trace").env("TF_LOG_PATH", "log")).finish().succeeded();

    assert!(sandbox.path("data/providers").exists() && !sandbox.path(".terraform").exists());
    assert_says(
        &sandbox.read("log"),
        &["random_pet.a", "ApplyResourceChange", "TRACE provider: sdk.proto: Received request"],
    );
}
