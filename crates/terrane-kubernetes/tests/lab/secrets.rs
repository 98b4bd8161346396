//! What is secret stays marked, and out of messages.

use harness::process::assert_says;
use serde_json::json;
use terrane_model::Plan;
use terrane_model::value::Value;

use crate::world::{World, actions, container};

/// Every unmarked string in a plan.
fn shown(plan: &Plan) -> String {
    fn strings(value: &Value) -> String {
        match value.as_str() {
            _ if !value.marks().is_empty() => String::new(),
            Some(text) => format!("{text}\n"),
            None => value.children().map(|(_, child)| strings(child)).collect(),
        }
    }
    plan.changes.values().chain(plan.drift.values()).map(|it| strings(&it.before) + &strings(&it.after)).collect()
}

#[tokio::test]
async fn a_secrets_data_is_masked_repaired_and_pruned() {
    let world = World::new();
    let secret = |data| world.manifest("v1", "Secret", "db", json!({"stringData": data}));
    world.send("apply", &secret(json!({"a": "hunter2"})));
    world.converge(&[("db", &secret(json!({"a": "!hunter2", "b": "!hunter3"})))]).await;
    world.edit("secret/db", json!({"stringData": {"a": "hunter4"}}));

    let plan = world.converge(&[("db", &secret(json!({"a": "!hunter2"})))]).await;

    assert_eq!((actions(&plan), plan.drift.len()), (vec!["db Update".into()], 1));
    assert_eq!(world.live("secret/db")["data"], json!({"a": "aHVudGVyMg=="}));
    let shown = shown(&plan);
    assert!(shown.contains("Opaque") && !shown.contains("hunter") && !shown.contains("aHVudGVy"), "{shown}");
}

#[tokio::test]
async fn a_sensitive_value_in_any_kind_is_masked_where_the_server_repeats_it() {
    let world = World::new();
    let mut web = world.deployment();
    container(&mut web)["env"] = json!([{"name": "PASSWORD", "value": "!hunter2"}]);
    world.converge(&[("web", &web)]).await;
    container(&mut web)["env"] = json!([{"name": "A", "value": "1"}, {"name": "PASSWORD", "value": "!hunter3"}]);

    let shown = shown(&world.converge(&[("web", &web)]).await);

    assert!(shown.contains("IfNotPresent") && !shown.contains("hunter"), "{shown}");
}

#[tokio::test]
async fn errors_quote_no_values() {
    let world = World::new();
    let job = |password| {
        let main = json!({"name": "a", "image": "a", "env": [{"name": "PASSWORD", "value": password}]});
        let pod = json!({"spec": {"restartPolicy": "Never", "containers": [main]}});
        world.manifest("batch/v1", "Job", "job", json!({"spec": {"template": pod}}))
    };
    world.converge(&[("job", &job("!hunter2"))]).await;
    let scaled = world.manifest("apps/v1", "Deployment", "a", json!({"spec": {"replicas": "!hunter2"}}));
    let plain = world.manifest("v1", "Secret", "a", json!({"data": {"a": "!hunter 2"}, "stringData": {"b": 1}}));

    let errors = world.refusal(&[("job", &job("!hunter3")), ("scaled", &scaled)]).await
        + &world.refusal(&[("plain", &plain)]).await;

    assert_says(&errors, &["The field spec.template of Job", ".spec.replicas: expected numeric"]);
    assert_says(&errors, &["data.a is not base64", "stringData.b must be a string"]);
    assert!(!errors.contains("hunter"), "{errors}");
}
