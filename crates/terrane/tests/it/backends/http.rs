use super::*;
use crate::cluster::Namespace;

#[test]
fn takes_turns_with_tofu() {
    check_turns("http", &(Server::start().settings() + "headers = { Team = \"a \\\"b\\\"\" }\nretry_max = 3"));
}

#[test]
fn shares_its_lock_with_tofu() {
    check_locks("http", &Server::start().settings());
}

#[test]
fn refuses_a_state_that_it_cannot_read() {
    let server = Server::start();
    let put = |state: &str| server.held.lock().state = state.into();
    check_unreadable_states("http", &server.settings(), put, || server.held.lock().state.clone());
}

#[test]
fn a_killed_run_has_saved_each_result_and_keeps_its_lock() {
    let server = Server::start();
    let sandbox = module("http", &server.settings());
    let made = crash(&sandbox);
    assert_says(&server.held.lock().state, &[made.as_str().unwrap()]);
    sandbox.ok(&format!("force-unlock -force {}", lock_id(&sandbox.fails(APPLY))));
    sandbox.ok(APPLY);
    assert_eq!(id_of_made(&sandbox), made);
}

#[test]
fn takes_its_settings_from_the_environment_and_retries() {
    let server = Server::start();
    server.held.lock().faults = vec![503; 5];
    let sandbox = module("http", "");
    assert_says(&sandbox.fails(APPLY), &["\"address\" is required", "TF_HTTP_ADDRESS"]);
    let mut apply = sandbox.terrane(APPLY);
    apply.env("TF_HTTP_ADDRESS", &server.url).envs([("TF_HTTP_USERNAME", "me"), ("TF_HTTP_PASSWORD", "pw")]);
    Running::of(apply.envs([("TF_HTTP_RETRY_MAX", "5"), ("TF_HTTP_RETRY_WAIT_MIN", "0")])).finish().succeeded();
    let held = server.held.lock();
    assert_eq!(held.headers["authorization"], "Basic bWU6cHc=");
    assert_says(&held.state, &["\"first\""]);
}

#[test]
fn a_redirect_that_would_drop_the_state_is_a_failure() {
    let server = Server::start();
    server.held.lock().faults = vec![302; 100];
    assert_says(&module("http", &server.settings()).fails(APPLY), &["Failed to save state", "302"]);
    assert!(server.held.lock().lock.is_none());
}

#[test]
fn an_unreachable_server_is_named_without_its_credentials() {
    let address = dead_address();
    let sandbox = module("http", &format!("address = \"http://me:hunter2@{address}/s?token=hunter2\"\nretry_max = 0"));
    let error = sandbox.fails(APPLY);
    assert_says(&error, &[&format!("http://{address}/s"), "Connection refused"]);
    assert!(!error.contains("hunter2"), "{error}");
    assert!(!sandbox.path(".terraform/terraform.tfstate").exists());
}

#[test]
fn has_no_workspaces() {
    assert_says(&module("http", &Server::start().settings()).fails("workspace new dev"), &["Workspaces not supported"]);
}

/// The test cluster serves as a TLS server that turns strangers away.
#[test]
fn trusts_only_the_certificates_that_it_is_told_to() {
    let namespace = Namespace::new();
    let server = namespace.kubectl("config view --output jsonpath={.clusters[0].cluster.server}", "").succeeded();
    let authority = format!("client_ca_certificate_pem = file({:?})", namespace.kubeconfig.with_file_name("tls.crt"));
    for (setting, outcome) in [("", "certificate"), (&authority, "403"), ("skip_cert_verification = true", "403")] {
        let sandbox = module("http", &format!("address = \"{server}/state\"\nretry_max = 0\n{setting}"));
        assert_says(&sandbox.fails("init"), &[outcome]);
    }
}

#[test]
fn an_apply_waits_for_a_server_that_is_unavailable() {
    let server = Server::start();
    let sandbox = module("http", &(server.settings() + "retry_max = 0"));
    sandbox.ok(APPLY);
    // More than a run without patience would try.
    server.held.lock().faults = vec![503; 5];

    assert_says(&sandbox.ok(&format!("{APPLY} -var word=second")), &["Waiting for the backend", "1 changed"]);

    let mut plan = sandbox.terrane("plan");
    assert_says(&Running::of(plan.env("TERRANE_BACKEND_TIMEOUT", "1m")).finish().failed(), &["number of seconds"]);
}

#[test]
fn an_interrupted_create_is_named_even_if_the_server_reformats_the_state() {
    let server = Server::start();
    server.held.lock().reformats = true;
    let sandbox = module("http", &format!("address = {:?}", server.url));
    sandbox.write(
        "slow.tf",
        r#"resource "time_sleep" "slow" {
          depends_on      = [terraform_data.note]
          create_duration = "1h"
        }"#,
    );
    let is_journalled = || {
        let files = sandbox.path(".terraform").read_dir().unwrap().map(|entry| entry.unwrap().path());
        let mut journals = files.filter(|path| path.extension().is_some_and(|it| it == "journal"));
        journals.any(|path| std::fs::read_to_string(path).is_ok_and(|text| text.contains("time_sleep")))
    };
    let mut running = sandbox.start(APPLY);
    running.wait_for("time_sleep.slow: Creating");
    while !is_journalled() {
        std::thread::sleep(std::time::Duration::from_millis(10));
    }

    kill(running);

    assert_says(&server.held.lock().state, &["\"note\""]);
    assert_says(&sandbox.said("plan"), &["A create was interrupted", "time_sleep.slow"]);
}
