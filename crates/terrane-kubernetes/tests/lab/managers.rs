//! Sharing objects with people, controllers and Kusion.

use harness::process::assert_says;
use serde_json::json;

use crate::world::{World, actions, at, change, container};

#[tokio::test]
async fn an_edit_by_hand_is_drift_and_is_repaired_unforced() {
    let world = World::new();
    let web = world.deployment();
    world.converge(&[("web", &web)]).await;
    let containers = json!([{"name": "web", "image": "hotfix"}]);
    world.edit("deployment/web", json!({"spec": {"template": {"spec": {"containers": containers}}}}));
    world.kubectl("scale deployment/web --replicas 9");

    let plan = world.converge(&[("web", &web)]).await;

    assert_eq!((actions(&plan), plan.drift.len()), (vec!["web Update".into()], 1));
    let image = |side| at(side, "object.spec.template.spec.containers.0.image").as_str().unwrap();
    assert_eq!([&change(&plan, "web").before, &change(&plan, "web").after].map(image), ["hotfix", "web:1"]);
    let mut live = world.live("deployment/web");
    assert_eq!((container(&mut live)["image"].clone(), &live["spec"]["replicas"]), (json!("web:1"), &json!(2)));

    world.kubectl("delete deployment/web");
    assert_eq!(actions(&world.converge(&[("web", &web)]).await), ["web Create"]);
}

#[tokio::test]
async fn what_others_own_is_not_drift_and_does_not_spoil_a_saved_plan() {
    let world = World::new();
    let mut web = world.deployment();
    world.converge(&[("web", &web)]).await;
    let meddle = |n: i64| {
        let pod = json!({"spec": {"containers": [{"name": "sidecar", "image": "mesh"}]}});
        let patch = json!({"metadata": {"annotations": {format!("n{n}"): "x"}}, "spec": {"template": pod}});
        world.patch("deployment/web", "--field-manager mesh", patch);
        world.set_status("deployment/web", json!({"replicas": n}));
    };
    meddle(1);
    world.assert_settled(&[("web", &web)]).await;

    container(&mut web)["image"] = "web:2".into();
    let plan = world.plan(&[("web", &web)]).await;
    assert_eq!(at(&change(&plan, "web").after, "object.status.replicas"), &1.into());
    meddle(2);
    assert_eq!(world.carry_out(&[("web", &web)], &plan).await.to_string(), "");
    world.assert_settled(&[("web", &web)]).await;
}

#[tokio::test]
async fn a_conflict_is_named_and_forced_only_on_request() {
    let mut world = World::new();
    world.converge(&[("map", &world.config_map("map", json!({"a": "1", "b": "1"})))]).await;
    world.send("apply --server-side --force-conflicts", &world.config_map("map", json!({"a": "2"})));
    world.patch("configmap/map", "--field-manager operator", json!({"data": {"b": "2"}}));
    world.edit("configmap/map", json!({"data": {"a.c": "2"}}));
    let map = world.config_map("map", json!({"a": "1", "b": "1", "a.c": "1"}));

    assert_says(
        &world.refusal(&[("map", &map)]).await,
        &[
            r#".data.a (owned by "kubectl")"#,
            r#".data.b (owned by "operator")"#,
            r#".data.a.c (owned by "kubectl-edit")"#,
            "-force-conflicts",
        ],
    );

    world.options.force_conflicts = true;
    world.converge(&[("map", &map)]).await;
    assert_eq!(world.live("configmap/map")["data"], map["data"]);
}

#[tokio::test]
async fn kusions_object_is_adopted_and_pruned() {
    let world = World::new();
    let mut web = world.deployment();
    world.send("create --field-manager kusion", &web);
    let uid = world.live("deployment/web")["metadata"]["uid"].clone();
    *container(&mut web) = json!({"name": "web", "image": "web:2"});

    let plan = world.converge(&[("web", &web)]).await;

    let planned = at(&change(&plan, "web").after, "object.spec.template.spec.containers.0");
    assert_eq!((planned.get("ports"), at(planned, "imagePullPolicy").as_str()), (None, Some("IfNotPresent")));
    let mut live = world.live("deployment/web");
    assert_eq!(live["metadata"]["uid"], uid);
    assert_eq!((container(&mut live)["image"].clone(), &container(&mut live)["ports"]), (json!("web:2"), &json!(null)));
}

#[tokio::test]
async fn a_field_of_kusions_is_pruned_when_it_leaves_a_recorded_manifest() {
    let world = World::new();
    let map = world.config_map("map", json!({"a": "1", "b": "1"}));
    world.converge(&[("map", &map)]).await;
    let fields = json!({"f:data": {".": {}, "f:a": {}, "f:b": {}}});
    let entry = json!({"manager": "kusion", "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields});
    world.patch("configmap/map", "--type merge", json!({"metadata": {"managedFields": [entry]}}));
    world.assert_settled(&[("map", &map)]).await;

    let plan = world.converge(&[("map", &world.config_map("map", json!({"a": "2"})))]).await;

    assert_eq!(at(&change(&plan, "map").after, "object.data").get("b"), None);
    assert_eq!(world.live("configmap/map")["data"], json!({"a": "2"}));
}
