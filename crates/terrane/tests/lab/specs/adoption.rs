//! `spec adopt`. The release is written here, in the form that Kusion's source gives it; Kusion itself is not run.

use harness::cluster::Namespace;
use harness::process::assert_says;
use serde_json::{Value as Json, json};

use super::{APPLY, NO_CHANGES, PLAN, after, object, reference, terraform};
use crate::support::sandbox::Sandbox;

#[test]
fn a_release_is_adopted_and_nothing_is_created_again() {
    let namespace = Namespace::new();
    let password = terraform("random_password", "db", json!({"length": 16}));
    let secret =
        object(&namespace, "Secret", "db", json!({"stringData": {"password": reference(&password, "result")}}));
    let dropped = object(&namespace, "ConfigMap", "dropped", json!({"data": {"a": "b"}}));

    // What Kusion would have left: a password made by tofu, and objects that its own field manager owns.
    let kusion = Sandbox::with(r#"resource "random_password" "db" { length = 16 }"#);
    kusion.tofu("init").succeeded();
    kusion.tofu("apply -auto-approve").succeeded();
    let made = kusion.instance("db")["attributes"].clone();
    let mut recorded = [
        password.clone(),
        after(secret.clone(), &password),
        dropped.clone(),
        object(&namespace, "ConfigMap", "gone", json!({})),
    ];
    recorded[0]["attributes"] = made.clone();
    recorded[1]["attributes"]["stringData"]["password"] = made["result"].clone();
    for resource in &recorded[1..3] {
        namespace
            .kubectl("create --field-manager=kusion --filename -", &resource["attributes"].to_string())
            .succeeded();
    }
    let release = |phase: &str| {
        json!({"revision": 3, "phase": phase, "spec": {"resources": []}, "state": {"resources": recorded}}).to_string()
    };
    let uid = || -> Json { namespace.get("secret/db").unwrap()["metadata"]["uid"].clone() };
    let (sandbox, before) = (Sandbox::beside(&namespace), uid());

    assert_says(&sandbox.answer("spec adopt -", &release("applying")).failed(), &["has not finished"]);
    let adopted = sandbox.answer("spec adopt -", &release("succeeded")).succeeded();
    assert_says(&adopted, &["Adopted 3 objects", ":gone"]);
    assert_says(&sandbox.answer("spec adopt -", &release("succeeded")).failed(), &["not empty"]);
    assert!(!sandbox.ok("show").contains(made["result"].as_str().unwrap()));

    sandbox.spec(&[&password, &secret, &dropped]);
    let planned = sandbox.ok(PLAN);
    assert!(
        planned.contains("No changes") || planned.contains("0 to add") && planned.contains("0 to destroy"),
        "{planned}"
    );
    sandbox.spec(&[&password, &secret]);
    sandbox.ok(APPLY);
    sandbox.ok(NO_CHANGES);

    let state = sandbox.state();
    let kept = state["resources"].as_array().unwrap().iter().find(|it| it["type"] == "random_password").unwrap();
    assert_eq!((&kept["instances"][0]["attributes"], uid()), (&made, before));
    assert!(namespace.get("configmap/dropped").is_none());
}
