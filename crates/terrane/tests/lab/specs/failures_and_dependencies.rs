//! A failed or killed run loses no record, and dependencies, references and imports cause no needless work.

use harness::cluster::Namespace;
use harness::process::{Running, assert_says};
use nix::sys::signal::Signal;
use serde_json::{Value as Json, json};

use super::{APPLY, NO_CHANGES, PLAN, after, object, reference, terraform};
use crate::support::sandbox::Sandbox;

fn file(name: &str) -> Json {
    terraform("local_file", name, json!({"filename": name, "content": name}))
}

/// It cannot be created, because the Spec is no directory.
fn failing(name: &str) -> Json {
    terraform("local_file", name, json!({"filename": format!("spec.yaml/{name}"), "content": ""}))
}

#[test]
fn a_failed_or_killed_apply_keeps_every_record() {
    let sandbox = Sandbox::new();
    sandbox.spec(&[&file("first"), &after(failing("bad"), &file("first"))]);
    sandbox.fails(APPLY);
    let slow = terraform("time_sleep", "slow", json!({"create_duration": "1h"}));
    sandbox.spec(&[&file("first"), &file("second"), &after(slow, &file("second"))]);
    let mut apply = sandbox.start(APPLY);
    apply.wait_for("time_sleep:slow: Creating");

    apply.signal(Signal::SIGKILL);
    apply.finish();

    assert_says(&sandbox.ok("destroy -auto-approve"), &["2 destroyed"]);
    assert!(!sandbox.path("first").exists() && !sandbox.path("second").exists());
}

#[test]
fn an_interrupted_destroy_is_resumed_by_the_next() {
    let sandbox = Sandbox::new();
    let slow = after(terraform("time_sleep", "slow", json!({"destroy_duration": "2s"})), &file("base"));
    sandbox.spec(&[&file("base"), &slow]);
    sandbox.ok(APPLY);
    let mut destroy = sandbox.start("destroy -auto-approve");
    destroy.wait_for("time_sleep:slow: Destroying");

    destroy.signal(Signal::SIGINT);
    destroy.finish().failed();

    sandbox.ok("destroy -auto-approve");
    assert!(sandbox.resources().is_empty() && !sandbox.path("base").exists());
}

#[test]
fn remembered_dependencies_block_no_removal_and_make_no_cycle() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::beside(&namespace);
    let map = |name, value| object(&namespace, "ConfigMap", name, json!({"data": {"v": value}}));
    let service = object(&namespace, "Service", "s", json!({"spec": {"ports": [{"port": 80}]}}));
    sandbox.spec(&[&service, &after(map("a", "1"), &service), &after(map("b", "1"), &map("a", "1"))]);
    sandbox.ok(APPLY);

    sandbox.spec(&[&after(map("a", "2"), &map("b", "2")), &map("b", "2")]);
    let shown = sandbox.ok(APPLY);

    assert!(shown.find(":b: Modifications complete").unwrap() < shown.find(":a: Modifying").unwrap(), "{shown}");
    assert!(namespace.get("service/s").is_none());
}

#[test]
fn a_removed_resource_is_deleted_from_its_state_with_its_recorded_provider_settings() {
    let sandbox = Sandbox::new();
    let mut key = terraform("tls_private_key", "k", json!({"algorithm": "ED25519"}));
    key["extensions"]["providerMeta"] = json!({"proxy": {"from_env": false}});
    sandbox.spec(&[&key, &file("gone"), &file("kept")]);
    sandbox.ok(APPLY);

    sandbox.spec(&[&file("kept")]);

    assert_says(&sandbox.ok(APPLY), &["0 added, 0 changed, 2 destroyed"]);
    assert!(!sandbox.path("gone").exists());
}

#[test]
fn many_imports_take_one_process_for_each_phase_and_one_call_each() {
    let sandbox = Sandbox::new();
    let imported = |n: usize| {
        let mut resource = terraform("random_integer", &format!("n{n}"), json!({}));
        resource["extensions"]["kusionstack.io/import-id"] = json!(format!("{n},0,999"));
        resource
    };
    sandbox.spec(&(0..120).map(imported).collect::<Vec<_>>().iter().collect::<Vec<_>>());

    Running::of(sandbox.terrane(APPLY).env("TF_LOG", "trace").env("TF_LOG_PATH", "log")).finish().succeeded();

    let count = |words: [&str; 2]| {
        sandbox.read("log").lines().filter(|line| words.iter().all(|word| line.contains(word))).count()
    };
    // The apply has a process of its own if the plan has taken a second.
    assert!((1..=2).contains(&count(["started provider", "random"])));
    assert_eq!(count(["calling provider", "/ImportResourceState"]), 120);
}

#[test]
fn every_failure_is_reported_and_only_kinds_with_a_rule_are_awaited() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::beside(&namespace);
    let (map, other) = (object(&namespace, "ConfigMap", "c", json!({})), file("other"));
    sandbox.spec(&[&failing("one"), &failing("two"), &other]);
    assert_says(&sandbox.fails(APPLY), &["local_file:one", "local_file:two"]);
    assert!(sandbox.path("other").exists());

    sandbox.spec(&[&map, &other, &file("new")]);

    assert!(!sandbox.ok(APPLY).contains("Waiting"));
}

#[test]
fn references_are_no_change_in_a_second_plan() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::beside(&namespace);
    let pet = terraform("random_pet", "p", json!({}));
    sandbox.spec(&[&pet, &object(&namespace, "ConfigMap", "c", json!({"data": {"name": reference(&pet, "id")}}))]);
    assert!(!sandbox.ok(PLAN).contains("$kusion_path"));

    sandbox.ok(APPLY);

    sandbox.ok(NO_CHANGES);
}
