//! The `http` backend.

use harness::process::{Running, assert_says};

use crate::support::backends::{APPLY, DEAD_ADDRESS, check_unreadable_states, crash, id_of_made, lock_id, module};
use crate::support::http_backend::Server;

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
    let sandbox =
        module("http", &format!("address = \"http://me:hunter2@{DEAD_ADDRESS}/s?token=hunter2\"\nretry_max = 0"));
    let error = sandbox.fails(APPLY);
    assert_says(&error, &[&format!("http://{DEAD_ADDRESS}/s"), "Connection refused"]);
    assert!(!error.contains("hunter2"), "{error}");
    assert!(!sandbox.path(".terraform/terraform.tfstate").exists());
}

#[test]
fn has_no_workspaces() {
    assert_says(&module("http", &Server::start().settings()).fails("workspace new dev"), &["Workspaces not supported"]);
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
fn credentials_and_headers_follow_a_redirect_only_within_their_origin() {
    let [named, other] = [Server::start(), Server::start()];
    let settings = named.settings() + "username = \"me\"\npassword = \"pw\"\nheaders = { private-token = \"hush\" }";
    let sandbox = module("http", &settings);
    let secrets =
        |server: &Server| ["authorization", "private-token"].map(|it| server.held.lock().headers.contains_key(it));

    named.held.lock().moved_to = Some("/moved".into());
    sandbox.ok(APPLY);
    assert_says(&named.held.lock().state, &["\"first\""]);
    assert_eq!(secrets(&named), [true, true]);

    named.held.lock().moved_to = Some(other.url.clone());
    other.held.lock().moved_to = Some("/moved".into());
    sandbox.ok(APPLY);
    assert_says(&other.held.lock().state, &["\"first\""]);
    assert_eq!(secrets(&other), [false, false]);

    named.held.lock().moved_to = Some("/state".into());
    assert_says(&sandbox.fails(APPLY), &["redirects more than 10 times"]);
}

#[test]
fn a_variable_for_encryption_that_has_only_blanks_counts_as_unset() {
    let server = Server::start();
    let sandbox = module("http", &server.settings());
    Running::of(sandbox.terrane(APPLY).env("TF_ENCRYPTION", " \t\r\n")).finish().succeeded();
    assert_says(&server.held.lock().state, &["\"first\""]);
}
