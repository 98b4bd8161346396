//! `fmt`, `console`, `graph`, `providers`, and what the environment adds to every command.

use serde_json::Value as Json;

use crate::sandbox::{Running, Sandbox, assert_says};

#[test]
fn fmt_checks_shows_and_writes() {
    let sandbox = Sandbox::with("a=1\n");
    sandbox.write("sub/x.tfvars", "b=2\n");
    sandbox.write(".terraform/y.tf", "c=3\n");

    let checked = sandbox.run("fmt -check -diff -recursive");
    assert_eq!(checked.code, Some(3));
    assert_says(&checked.out, &["main.tf\n--- old/main.tf", "-a=1\n+a = 1", "sub/x.tfvars"]);
    assert_eq!(sandbox.answer("fmt -", "d=4\n").succeeded(), "d = 4\n");

    assert_eq!(sandbox.ok("fmt"), "main.tf\n");
    assert_eq!(sandbox.ok("fmt -recursive"), "sub/x.tfvars\n");
    assert_eq!([sandbox.read("main.tf"), sandbox.read(".terraform/y.tf")], ["a = 1\n", "c=3\n"]);

    sandbox.write("main.tf", "a=}\n");
    assert_says(&sandbox.fails("fmt"), &["main.tf line 1"]);
}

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
        assert_eq!(sandbox.answer("console", typed).succeeded(), tofu.finish().succeeded(), "{typed}");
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
fn the_environment_adds_options_that_typed_ones_override() {
    let sandbox =
        Sandbox::with("variable \"a\" {}\nvariable \"b\" {}\noutput \"o\" { value = \"${var.a} ${var.b}\" }\n");
    let mut apply = sandbox.terrane("-chdir=. apply -var b=typed");
    apply.env("TF_CLI_ARGS", "-no-color").env("TF_CLI_ARGS_apply", "-auto-approve -var 'a=two words' -var b=lost");

    Running::of(apply.env("TF_CLI_ARGS_plan", "-nonsense")).finish().succeeded();

    assert_eq!(sandbox.ok("output -raw o"), "two words typed");
}

#[test]
fn the_data_directory_can_be_moved_and_a_log_asked_for() {
    let sandbox = Sandbox::with(r#"resource "random_pet" "a" {}"#);
    let mut apply = sandbox.terrane("apply -auto-approve");

    Running::of(apply.env("TF_DATA_DIR", "data").env("TF_LOG", "trace").env("TF_LOG_PATH", "log")).finish().succeeded();

    assert!(sandbox.path("data/providers").exists() && !sandbox.path(".terraform").exists());
    assert_says(&sandbox.read("log"), &["random_pet.a", "ApplyResourceChange", "provider: {"]);
}

#[test]
fn bash_completes_options_with_one_dash() {
    let sandbox = Sandbox::new();
    let ask = "COMP_WORDS=(terrane apply -auto); COMP_CWORD=2; _terrane terrane -auto apply; echo \"${COMPREPLY[@]}\"";
    sandbox.write("ask.sh", &(sandbox.ok("completions bash") + ask));

    assert_eq!(Running::of(&mut sandbox.command("bash", "ask.sh")).finish().succeeded(), "-auto-approve\n");
}

#[test]
fn a_command_that_only_tofu_has_says_so() {
    for line in ["test", "login example.test", "providers mirror out", "state replace-provider a b"] {
        assert_says(&Sandbox::new().fails(line), &["does not support", "OpenTofu does"]);
    }
}
