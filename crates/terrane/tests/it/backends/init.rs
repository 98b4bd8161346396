use super::server::Server;
use super::*;
use crate::cluster::Namespace;

const NEEDS_INIT: &str = "Backend initialization required";

fn without_backend() -> Sandbox {
    let sandbox = module("local", "");
    sandbox.write("backend.tf", "");
    sandbox
}

#[test]
fn a_partial_block_is_completed_as_tofu_completes_it() {
    let server = Server::start();
    let init = format!(
        "init -backend-config=address=http://overruled.invalid -backend-config=team.hcl -backend-config=retry_max=1 \
         -backend-config=headers={{A=\"b\"}} -backend-config=lock_address={0} -backend-config=unlock_address={0}",
        server.url
    );
    let [ours, theirs] = [(); 2].map(|()| module("http", "retry_max = 7"));
    for sandbox in [&ours, &theirs] {
        sandbox.write("team.hcl", &format!("\u{feff}# Ours\r\naddress = {:?}\r\n", server.url));
    }
    ours.ok(&init);
    theirs.tofu(&init).succeeded();
    assert_eq!(record(&ours), record(&theirs));
    theirs.ok(APPLY);
    ours.ok("init");
    ours.tofu("plan -detailed-exitcode").succeeded();
    assert_says(&ours.fails("init -backend-config=adress=x"), &["no setting named \"adress\""]);
}

#[test]
fn a_changed_or_removed_backend_needs_init() {
    let sandbox = module("local", "path = \"one.tfstate\"");
    sandbox.ok(APPLY);
    sandbox.write("backend.tf", "");
    assert_says(&sandbox.fails("plan"), &[NEEDS_INIT, "no backend block"]);
    set_backend(&sandbox, "local", "path = \"two.tfstate\"");
    assert_says(&sandbox.fails("plan"), &[NEEDS_INIT, "have changed"]);
    assert_says(&sandbox.fails("init"), &["Backend configuration changed", "-migrate-state"]);
    sandbox.ok("init -backend=false");
    assert_says(&sandbox.fails("output"), &[NEEDS_INIT]);
    sandbox.ok("init -reconfigure");
    assert_says(&sandbox.ok("plan"), &["1 to add"]);

    sandbox.write(".terraform/terraform.tfstate", "{");
    assert_says(&sandbox.fails("plan"), &["Failed to decode current backend config"]);
}

#[test]
fn states_migrate_from_files_to_a_cluster_to_a_server_and_back() {
    let sandbox = without_backend();
    sandbox.ok(APPLY);
    sandbox.ok("workspace new dev");
    sandbox.ok(&format!("{APPLY} -var word=dev"));
    let dev = pulled(&sandbox);

    let Namespace { name, kubeconfig } = Namespace::new();
    let settings = format!("secret_suffix = \"app\"\nnamespace = {name:?}\nconfig_path = {kubeconfig:?}");
    set_backend(&sandbox, "kubernetes", &settings);
    assert_says(&sandbox.fails("plan"), &[NEEDS_INIT, "a local state has resources"]);
    assert_says(&sandbox.fails("init -input=false"), &["-force-copy"]);
    sandbox.answer("init", "yes\n").succeeded();
    assert_eq!(pulled(&sandbox), dev);
    assert!(!sandbox.path("terraform.tfstate").exists());
    assert_says(&sandbox.read("terraform.tfstate.backup"), &["\"first\""]);
    assert_eq!(module("kubernetes", &settings).ok("output -raw word"), "first");

    // Other settings for the same place leave nothing to copy, and so nothing to ask.
    set_backend(&sandbox, "kubernetes", &format!("{settings}\nload_config_file = true"));
    sandbox.ok("init -migrate-state -input=false");

    set_backend(&sandbox, "http", &Server::start().settings());
    assert_says(&sandbox.ok("init -force-copy"), &["\"dev\" (objects: 1) as \"default\""]);
    assert_eq!(sandbox.ok("workspace show"), "default\n");

    sandbox.write("backend.tf", "");
    sandbox.answer("init -migrate-state", "yes\n").succeeded();
    assert_eq!(sandbox.state()["lineage"], dev["lineage"]);
    sandbox.tofu("plan -detailed-exitcode -var word=dev").succeeded();
}

#[test]
fn a_state_of_another_lineage_is_replaced_only_when_told_and_is_kept() {
    let server = Server::start();
    module("http", &server.settings()).ok(&format!("{APPLY} -var word=theirs"));
    let theirs = server.held.lock().state.clone();
    let sandbox = without_backend();
    sandbox.ok(APPLY);
    set_backend(&sandbox, "http", &server.settings());
    assert_says(&sandbox.fails("init -migrate-state"), &["a state of another lineage", "Nothing has changed"]);
    sandbox.answer("init", "no\n").succeeded();
    assert_eq!(server.held.lock().state, theirs);

    sandbox.ok("init -reconfigure -force-copy");
    assert_eq!(sandbox.ok("output -raw word"), "first");
    let serial = serde_json::from_str::<Json>(&theirs).unwrap()["serial"].take();
    assert_eq!(sandbox.read(&format!(".terraform/replaced-default-{serial}.tfstate")), theirs);
}

#[test]
fn a_saved_plan_is_applied_to_the_backend_that_it_was_made_with() {
    let server = Server::start();
    let sandbox = module("http", "");
    sandbox.ok(&format!("init -backend-config=address={}", server.url));
    sandbox.ok("plan -out=saved");
    sandbox.ok(&format!("init -reconfigure -backend-config=address={}", Server::start().url));
    sandbox.ok("apply saved");
    assert_says(&server.held.lock().state, &["\"first\""]);
}

#[test]
fn local_workspaces_are_shared_with_tofu() {
    check_workspaces("local", "workspace_dir = \"spaces\"");
}

#[test]
fn a_fresh_directory_refuses_a_workspace_that_does_not_exist() {
    let sandbox = module("local", "");
    let error = Running::of(sandbox.terrane("plan").env("TF_WORKSPACE", "prdo")).finish().failed();
    assert_says(&error, &["Currently selected workspace \"prdo\" does not exist"]);
}
