//! Backends, shared with OpenTofu: a real Kubernetes control plane, moto for AWS, and a stand-in for an HTTP server.

mod config_map;
mod faults;
mod gate;
mod http;
mod init;
mod kubernetes;
mod rescue;
mod s3;
mod server;
mod stored_formats;

use serde_json::Value as Json;

pub(crate) use self::s3::Aws;
pub(crate) use self::server::Server;
use crate::sandbox::{Running, Sandbox, assert_says};

const APPLY: &str = "apply -auto-approve -no-color";

/// A module with the backend `kind`, one resource, and the output `word`.
fn module(kind: &str, settings: &str) -> Sandbox {
    let sandbox = Sandbox::with(
        r#"variable "word" { default = "first" }
        resource "terraform_data" "note" { input = var.word }
        output "word" { value = terraform_data.note.output }"#,
    );
    set_backend(&sandbox, kind, settings);
    sandbox
}

fn set_backend(sandbox: &Sandbox, kind: &str, settings: &str) {
    sandbox.write("backend.tf", &format!("terraform {{\n backend {kind:?} {{\n{settings}\n}}\n}}\n"));
}

fn pulled(sandbox: &Sandbox) -> Json {
    serde_json::from_str(&sandbox.ok("state pull")).unwrap()
}

fn record(sandbox: &Sandbox) -> Json {
    serde_json::from_str::<Json>(&sandbox.read(".terraform/terraform.tfstate")).unwrap()["backend"].take()
}

/// An apply that holds the lock while it waits for approval.
fn holding(sandbox: &Sandbox, program: &str) -> Running {
    let line = "apply -no-color -var word=held";
    let mut running =
        if program == "tofu" { Running::of(&mut sandbox.command("tofu", line)) } else { sandbox.start(line) };
    running.wait_for("Only 'yes' will be accepted");
    running
}

fn kill(mut running: Running) {
    running.child.kill().unwrap();
    running.child.wait().unwrap();
}

fn lock_id(error: &str) -> &str {
    error.split_once("Lock Info: ID: ").unwrap().1.split(' ').next().unwrap()
}

/// Each tool goes on in a directory that the other has initialised, and with the state that the other has written.
fn check_turns(kind: &str, settings: &str) {
    let (ours, theirs) = (module(kind, settings), module(kind, settings));
    ours.ok(APPLY);
    theirs.tofu("init").succeeded();
    assert_eq!(record(&ours), record(&theirs));
    let first = pulled(&ours);

    assert_says(&ours.tofu(&format!("{APPLY} -var word=second")).succeeded(), &["0 added, 1 changed"]);
    assert_says(&theirs.ok(&format!("{APPLY} -var word=third")), &["\"second\" -> \"third\"", "0 added, 1 changed"]);
    theirs.tofu("plan -detailed-exitcode -var word=third").succeeded();
    let last = pulled(&ours);
    assert_eq!(last["lineage"], first["lineage"]);
    assert!(last["serial"].as_u64() > first["serial"].as_u64());
    assert!(!ours.path("terraform.tfstate").exists());

    let reader = Sandbox::with(&format!(
        "data \"terraform_remote_state\" \"other\" {{\n backend = {kind:?}\n config = {{\n{settings}\n}}\n}}\n\
         output \"seen\" {{ value = data.terraform_remote_state.other.outputs.word }}"
    ));
    assert_says(&reader.ok(APPLY), &["seen = \"third\""]);
}

/// Each tool is kept out by the other's lock, and can release one that the other has left.
fn check_locks(kind: &str, settings: &str) {
    let sandbox = module(kind, settings);
    sandbox.ok(APPLY);
    let before = pulled(&sandbox);

    let tofu = holding(&sandbox, "tofu");
    let error = sandbox.fails(&format!("{APPLY} -var word=other -lock-timeout=1s"));
    assert_says(&error, &["Error acquiring the state lock", "OperationTypeApply", "force-unlock"]);
    kill(tofu);
    assert_says(&sandbox.fails("force-unlock -force wrong"), &["Failed to unlock state"]);
    assert_eq!(sandbox.answer(&format!("force-unlock {}", lock_id(&error)), "no\n").code, Some(1));
    sandbox.ok(&format!("force-unlock -force {}", lock_id(&error)));

    let terrane = holding(&sandbox, "terrane");
    let error = sandbox.tofu(&format!("{APPLY} -var word=other")).failed();
    assert_says(&error, &["Error acquiring the state lock", "Info: terrane"]);
    kill(terrane);
    sandbox.tofu(&format!("force-unlock -force {}", lock_id(&error))).succeeded();

    assert_eq!(pulled(&sandbox), before);
    sandbox.ok("plan -detailed-exitcode");
}

fn check_workspaces(kind: &str, settings: &str) {
    let sandbox = module(kind, settings);
    sandbox.ok(APPLY);
    assert_says(&sandbox.fails("workspace select dev"), &["Workspace \"dev\" doesn't exist"]);
    sandbox.ok("workspace select -or-create dev");
    assert_says(&sandbox.fails("workspace new dev"), &["already exists"]);
    assert_says(&sandbox.ok(&format!("{APPLY} -var word=dev")), &["1 added"]);
    assert_eq!(sandbox.tofu("output -raw word").succeeded(), "dev");
    assert_says(&sandbox.fails("workspace delete dev"), &["cannot be deleted"]);

    sandbox.tofu("workspace new prod").succeeded();
    assert_eq!(sandbox.ok("workspace show"), "prod\n");
    assert_eq!(sandbox.ok("workspace list"), sandbox.tofu("workspace list").succeeded());
    sandbox.ok("workspace select default");
    assert_eq!(sandbox.ok("output -raw word"), "first");
    assert_says(&sandbox.fails("workspace delete dev"), &["Workspace is not empty", "terraform_data.note"]);
    sandbox.ok("workspace delete -force dev");
    sandbox.ok("workspace delete prod");
    assert_eq!(sandbox.tofu("workspace list").succeeded(), "* default\n\n");
}

/// Adds two resources. Starts an apply, and returns when the first is made and the second is being provisioned.
fn halfway(sandbox: &Sandbox) -> Running {
    sandbox.write(
        "more.tf",
        r#"resource "terraform_data" "made" {}
        resource "terraform_data" "slow" {
          input = terraform_data.made.id
          provisioner "local-exec" { command = "echo begun; while [ -e main.tf ] && [ ! -e go ]; do sleep 0.1; done" }
        }"#,
    );
    let mut running = Running::of(sandbox.terrane(APPLY).env("TERRANE_BACKEND_TIMEOUT", "0"));
    running.wait_for("(local-exec): begun");
    running
}

/// Leaves the lock of a killed run behind, and returns the id of an object that it had made.
fn crash(sandbox: &Sandbox) -> Json {
    kill(halfway(sandbox));
    sandbox.write("go", "");
    id_of_made(sandbox)
}

fn id_of_made(sandbox: &Sandbox) -> Json {
    let state = pulled(sandbox);
    let made = state["resources"].as_array().unwrap().iter().find(|it| it["name"] == "made").unwrap();
    made["instances"][0]["attributes"]["id"].clone()
}

fn check_recovery(kind: &str, settings: &str) {
    let sandbox = module(kind, settings);
    let made = crash(&sandbox);
    assert_says(&sandbox.fails(APPLY), &["Error acquiring the state lock", "free after 30 seconds"]);
    assert_says(&sandbox.ok(&format!("{APPLY} -lock-timeout=2m")), &["terraform_data.slow is tainted"]);
    assert_eq!(id_of_made(&sandbox), made);
    sandbox.tofu("plan -detailed-exitcode").succeeded();
}

/// A run whose lock was taken away writes nothing more.
fn check_fencing(kind: &str, settings: &str) {
    let sandbox = module(kind, settings);
    let running = halfway(&sandbox);
    sandbox.ok(&format!("force-unlock -force {}", lock_id(&sandbox.fails("plan"))));
    let before = pulled(&sandbox)["resources"].take();
    sandbox.write("go", "");
    assert_says(&running.finish().failed(), &["has lost its lock", "errored.tfstate"]);
    assert_eq!(pulled(&sandbox)["resources"], before);
    assert_says(&sandbox.read("errored.tfstate"), &["\"slow\""]);
    let permissions = sandbox.path("errored.tfstate").metadata().unwrap().permissions();
    assert_eq!(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777, 0o600);
}

/// `put` and `get` reach the stored state behind terrane's back.
fn check_unreadable_states(kind: &str, settings: &str, put: impl Fn(&str), get: impl Fn() -> String) {
    let sandbox = module(kind, settings);
    sandbox.ok("init");
    for (state, cause) in [(r#"{"version":5}"#, "format version 5"), (r#"{"version":4,"ser"#, "not a valid state file")]
    {
        put(state);
        let before = get();
        // A lock that the first failure left would show in the second.
        assert_says(&sandbox.fails(APPLY), &["Error loading state", cause]);
        assert_eq!(get(), before);
    }

    sandbox.write("good", r#"{"version": 4, "lineage": "good", "serial": 7}"#);
    assert_says(&sandbox.fails("state push good"), &["Error loading state"]);
    sandbox.ok("state push -force good");
    assert_eq!(pulled(&sandbox)["lineage"], "good");
    assert_eq!(sandbox.backups(".terraform"), [r#"{"version":4,"ser"#]);
}

/// An address on loopback at which nothing listens.
fn dead_address() -> String {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string()
}
