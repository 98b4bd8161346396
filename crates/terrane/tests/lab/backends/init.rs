//! `init` and workspaces, beside OpenTofu and on a real cluster.

use harness::cluster::Namespace;
use harness::process::assert_says;

use super::check_workspaces;
use crate::support::backends::{APPLY, NEEDS_INIT, module, pulled, record, set_backend, without_backend};
use crate::support::http_backend::Server;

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
fn local_workspaces_are_shared_with_tofu() {
    check_workspaces("local", "workspace_dir = \"spaces\"");
}
