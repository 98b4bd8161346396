//! The `http` backend, shared with OpenTofu, over TLS and with a real provider.

use harness::cluster::Namespace;
use harness::process::assert_says;

use super::{check_locks, check_turns};
use crate::support::backends::{APPLY, kill, module};
use crate::support::http_backend::Server;

#[test]
fn takes_turns_with_tofu() {
    check_turns("http", &(Server::start().settings() + "headers = { Team = \"a \\\"b\\\"\" }\nretry_max = 3"));
}

#[test]
fn shares_its_lock_with_tofu() {
    check_locks("http", &Server::start().settings());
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
