//! Backends, shared with OpenTofu: a real Kubernetes control plane, moto for AWS, and a stand-in for an HTTP server.

mod config_map;
mod faults;
mod gate;
mod http;
mod init;
mod kubernetes;
mod rescue;
mod s3;
mod stored_formats;

pub(crate) use self::s3::Aws;

use harness::process::{Running, assert_says};

use crate::support::backends::{APPLY, crash, halfway, id_of_made, kill, lock_id, module, pulled, record};
use crate::support::sandbox::Sandbox;

/// An apply that holds the lock while it waits for approval.
fn holding(sandbox: &Sandbox, program: &str) -> Running {
    let line = "apply -no-color -var word=held";
    let mut running =
        if program == "tofu" { Running::of(&mut sandbox.command("tofu", line)) } else { sandbox.start(line) };
    running.wait_for("Only 'yes' will be accepted");
    running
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
