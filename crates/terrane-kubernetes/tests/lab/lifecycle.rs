//! Creating, changing, replacing, importing and deleting.

use std::sync::Arc;

use harness::process::assert_says;
use serde_json::json;
use terrane_model::{Interrupted, Operation, OperationId, PlanMode, Store};
use tokio::sync::Notify;

use crate::world::{World, actions, at, change, container};

#[tokio::test]
async fn objects_are_created_updated_pruned_and_destroyed() {
    let mut world = World::new();
    let (mut web, service) = (world.deployment(), world.service("ClusterIP"));
    let text = "a\u{85}b\u{7f}\u{2028} 😀\t${x}\r\n";
    let links = world.config_map("links", json!({"ip": "$service.spec.clusterIP", "text": text}));
    let plan = world.converge(&[("web", &web), ("service", &service), ("links", &links)]).await;
    assert_eq!(actions(&plan), ["links Create", "service Create", "web Create"]);
    let ip = world.live("service/web")["spec"]["clusterIP"].clone();
    assert_eq!(world.live("configmap/links")["data"], json!({"ip": ip, "text": text}));

    *container(&mut web) = json!({"name": "web", "image": "web:2"});
    let plan = world.converge(&[("web", &web), ("service", &service)]).await;
    assert_eq!(actions(&plan), ["links Delete", "web Update"]);
    let planned = at(&change(&plan, "web").after, "object.spec.template.spec.containers.0");
    assert_eq!((at(planned, "image").as_str(), planned.get("ports")), (Some("web:2"), None));
    assert!(container(&mut world.live("deployment/web"))["ports"].is_null());
    assert_eq!(world.namespace.get("configmap/links"), None);

    world.plan_options.mode = PlanMode::Destroy;
    world.run(&[]).await;
    assert_eq!(["deployment/web", "service/web"].map(|object| world.namespace.get(object)), [None, None]);
}

#[tokio::test]
async fn what_the_server_allocates_is_unknown_and_the_rest_stays_known() {
    let world = World::new();
    let links = world.config_map("links", json!({"ip": "$service.spec.clusterIP"}));
    world.converge(&[("service", &world.service("ClusterIP")), ("links", &links)]).await;

    let plan = world.converge(&[("service", &world.service("NodePort")), ("links", &links)]).await;

    assert_eq!(actions(&plan), ["service Update"]);
    assert!(!at(&change(&plan, "service").after, "object.spec.ports.0.nodePort").is_known());
}

#[tokio::test]
async fn empty_maps_are_changes_only_where_they_mean_something() {
    let world = World::new();
    let mut web = world.deployment();
    world.converge(&[("web", &web)]).await;
    for (parent, key) in [("", "status"), ("/metadata", "creationTimestamp"), ("/spec", "strategy")] {
        web.pointer_mut(parent).unwrap().as_object_mut().unwrap().remove(key);
    }
    web["metadata"]["annotations"] = json!({});
    world.assert_settled(&[("web", &web)]).await;

    let budget = |spec| world.manifest("policy/v1", "PodDisruptionBudget", "web", json!({"spec": spec}));
    world.converge(&[("budget", &budget(json!({"minAvailable": 1})))]).await;
    let plan = world.converge(&[("budget", &budget(json!({"minAvailable": 1, "selector": {}})))]).await;
    assert_eq!(actions(&plan), ["budget Update"]);
}

#[tokio::test]
async fn a_namespace_and_its_contents_share_a_run_and_only_some_kinds_have_one() {
    let world = World::new();
    let name = format!("{}-inner", world.namespace.name);
    let namespace = world.manifest("v1", "Namespace", &name, json!({}));
    let mut role = world.manifest("rbac.authorization.k8s.io/v1", "ClusterRole", &format!("a:{name}"), json!({}));
    let [mut inner, mut bare] = [0, 1].map(|_| world.config_map(&name, json!({})));
    inner["metadata"]["namespace"] = name.clone().into();
    bare["metadata"] = json!({"name": name});
    world.converge(&[("first", &namespace), ("role", &role), ("inner", &inner), ("bare", &bare)]).await;
    world.kubectl(&format!("get configmap/{name} --namespace default"));
    world.kubectl(&format!("get configmap/{name} --namespace {name}"));

    role["metadata"]["namespace"] = "other".into();
    bare["metadata"]["namespace"] = "default".into();
    world.assert_settled(&[("first", &namespace), ("role", &role), ("inner", &inner), ("bare", &bare)]).await;
}

#[tokio::test]
async fn a_new_name_replaces_but_a_new_version_does_not() {
    let world = World::new();
    let spec =
        json!({"maxReplicas": 3, "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "a"}});
    let scaler = |version, name| world.manifest(version, "HorizontalPodAutoscaler", name, json!({"spec": spec}));
    world.converge(&[("it", &scaler("autoscaling/v1", "a"))]).await;
    let uid = world.live("hpa/a")["metadata"]["uid"].clone();

    assert_eq!(actions(&world.converge(&[("it", &scaler("autoscaling/v2", "a"))]).await), ["it Update"]);
    assert_eq!(world.live("hpa/a")["metadata"]["uid"], uid);
    assert_eq!(actions(&world.converge(&[("it", &scaler("autoscaling/v2", "b"))]).await), ["it Replace(DeleteFirst)"]);
    assert_eq!(world.namespace.get("hpa/a"), None);
}

#[tokio::test]
async fn an_object_survives_a_new_address_and_a_replacement_that_comes_first() {
    let mut world = World::new();
    let map = world.config_map("map", json!({"a": "1"}));
    world.converge(&[("old", &map)]).await;
    let uid = world.live("configmap/map")["metadata"]["uid"].clone();

    let plan = world.plan(&[("eager", &map)]).await;
    assert_eq!(actions(&plan), ["eager Update", "old Forget"]);
    assert!(!world.carry_out(&[("eager", &map)], &plan).await.has_errors());
    world.plan_options.replace.push("kubernetes_object.eager".parse().unwrap());
    assert_eq!(actions(&world.run(&[("eager", &map)]).await.0), ["eager Replace(CreateFirst)"]);

    assert_eq!(world.live("configmap/map")["metadata"]["uid"], uid);
}

#[tokio::test]
async fn a_replacement_does_not_overwrite_what_another_stack_has() {
    let (world, other) = (World::new(), World::new());
    other.converge(&[("map", &world.config_map("b", json!({"whose": "theirs"})))]).await;
    world.converge(&[("map", &world.config_map("a", json!({"whose": "ours"})))]).await;
    let renamed = world.config_map("b", json!({"whose": "ours"}));

    assert_says(&world.refusal(&[("map", &renamed)]).await, &["The replacement would overwrite ConfigMap"]);

    let plan = world.plan(&[("new", &renamed)]).await;
    assert_eq!(
        (actions(&plan), change(&plan, "new").already_existed),
        (vec!["map Delete".into(), "new Update".into()], true)
    );
}

#[tokio::test]
async fn what_kubernetes_makes_in_a_new_namespace_is_adopted_by_the_same_run() {
    let world = World::new();
    let name = format!("{}-late", world.namespace.name);
    let mut account = world.manifest("v1", "ServiceAccount", "default", json!({"automountServiceAccountToken": false}));
    account["metadata"]["namespace"] = name.clone().into();
    let plan = world.plan(&[("account", &account)]).await;
    world.kubectl(&format!("create namespace {name}"));
    world.kubectl(&format!("wait --for create serviceaccount/default --namespace {name}"));

    let said = world.carry_out(&[("account", &account)], &plan).await;

    assert!(!said.has_errors(), "{said}");
    assert_says(&said.to_string(), &["it has been adopted"]);
    world.assert_settled(&[("account", &account)]).await;
}

#[tokio::test]
async fn what_an_interrupted_create_has_left_is_not_taken_for_another_stacks() {
    let (mut world, other) = (World::new(), World::new());
    let name = format!("{}-killed", world.namespace.name);
    let namespace = world.manifest("v1", "Namespace", &name, json!({}));
    let mut map = world.config_map("map", json!({"a": "1"}));
    map["metadata"]["namespace"] = name.clone().into();
    world.converge(&[("first", &namespace)]).await;
    other.converge(&[("map", &map)]).await;
    world.plan_options.mode = PlanMode::Destroy;
    assert_says(&world.refusal(&[]).await, &["Another stack still uses this object"]);

    let mut begun = Interrupted::new(OperationId(1), "kubernetes_object.map".parse().unwrap(), Operation::Create);
    begun.clues.insert("id".into(), format!("v1:ConfigMap:{name}:map"));
    let state = world.store.stored().state;
    world.store.checkpoint(&state, &[begun]).await.unwrap();

    assert_eq!(actions(&world.run(&[]).await.0), ["first Delete"]);
}

#[tokio::test]
async fn mistakes_and_immutable_fields_are_named_in_the_plan() {
    let world = World::new();
    let mut web = world.deployment();
    world.converge(&[("web", &web)]).await;
    web["spec"]["selector"]["matchLabels"]["tier"] = "a".into();
    web["spec"]["template"]["metadata"]["labels"]["tier"] = "a".into();
    let typo = world.manifest("v1", "ConfigMap", "typo", json!({"date": {}}));
    let port = world.manifest("v1", "Service", "port", json!({"spec": {"ports": [{"port": 70000}]}}));
    let errors = world.refusal(&[("web", &web), ("typo", &typo), ("port", &port)]).await;
    assert_says(&errors, &["Immutable Kubernetes field: The field spec.selector of Deployment", ".date: field not"]);
    assert_says(&errors, &["refuses spec.ports[0].port of Service"]);

    let nameless = json!({"apiVersion": "v1", "kind": 1, "metadata": {"namespace": ".."}});
    let errors = world.refusal(&[("it", &nameless)]).await;
    assert_says(&errors, &["kind must be a string", "metadata.name is required", "namespace is not a valid name"]);
}

#[tokio::test]
async fn an_immutable_field_changes_by_a_requested_replacement() {
    let mut world = World::new();
    let [old, new, bad] = [json!({"a": "1"}), json!({"a": "2"}), json!({"a b": "2"})]
        .map(|data| world.manifest("v1", "ConfigMap", "map", json!({"immutable": true, "data": data})));
    world.converge(&[("map", &old)]).await;
    assert_says(&world.refusal(&[("map", &new)]).await, &["The field data of ConfigMap", "-replace"]);

    world.plan_options.replace.push("kubernetes_object.map".parse().unwrap());
    assert_says(&world.refusal(&[("map", &bad)]).await, &["refuses data[a b]"]);
    assert_eq!(actions(&world.run(&[("map", &new)]).await.0), ["map Replace(DeleteFirst)"]);
    assert_eq!(world.live("configmap/map")["data"], new["data"]);
}

#[tokio::test]
async fn a_failed_create_records_nothing() {
    let world = World::new();
    let mut lost = world.config_map("lost", json!({}));
    lost["metadata"]["namespace"] = "nowhere".into();
    let typo = world.manifest("v1", "ConfigMop", "typo", json!({}));
    let all = [("lost", &lost), ("typo", &typo)];

    let errors = world.carry_out(&all, &world.plan(&all).await).await.to_string();

    assert_says(&errors, &[r#"namespaces "nowhere" not found"#, "no kind ConfigMop in v1"]);
    assert!(world.store.stored().recover().state.objects.is_empty());
}

#[tokio::test]
async fn a_delete_spares_a_namesake_and_accepts_an_absence() {
    let world = World::new();
    let [a, b] = ["a", "b"].map(|name| world.config_map(name, json!({})));
    world.converge(&[("a", &a), ("b", &b)]).await;
    let plan = world.plan(&[]).await;
    world.kubectl("delete configmap a b");
    world.kubectl("create configmap a");
    assert_eq!(actions(&world.plan(&[]).await), [""; 0]);

    assert_eq!(world.carry_out(&[], &plan).await.to_string(), "");

    assert!(world.namespace.get("configmap/a").is_some());
    assert!(world.store.stored().recover().state.objects.is_empty());
}

#[tokio::test]
async fn a_create_waits_for_a_terminating_namesake_until_it_is_stopped() {
    let mut world = World::new();
    let map = |text| world.manifest("v1", "ConfigMap", "map", json!({"immutable": true, "data": {"a": text}}));
    let (old, new) = (map("old"), map("new"));
    world.converge(&[("map", &old)]).await;
    world.edit("configmap/map", json!({"metadata": {"finalizers": ["example.com/hold"]}}));
    world.converge(&[]).await;

    let (all, interrupt) = ([("map", &new)], world.interrupt.clone());
    world.options.progress = Arc::new(move |_, _| interrupt.stop());
    assert_says(&world.carry_out(&all, &world.plan(&all).await).await.to_string(), &["the run was interrupted"]);

    let waiting = Arc::new(Notify::new());
    let signal = Arc::clone(&waiting);
    world.interrupt = Default::default();
    world.options.progress = Arc::new(move |_, _| signal.notify_one());
    tokio::join!(world.converge(&all), async {
        waiting.notified().await;
        world.edit("configmap/map", json!({"metadata": {"finalizers": null}}));
    });
    assert_eq!(world.live("configmap/map")["data"]["a"], "new");
}

#[tokio::test]
async fn an_object_is_imported_by_its_id() {
    let mut world = World::new();
    let role = world.manifest("rbac.authorization.k8s.io/v1", "Role", "a:b", json!({}));
    world.import_id = Some(format!("rbac.authorization.k8s.io/v1:Role:{}:a:b", world.namespace.name));
    assert_says(&world.refusal(&[("role", &role)]).await, &["Cannot import non-existent remote object"]);
    world.send("create", &role);

    let plan = world.converge(&[("role", &role)]).await;

    let imported = &change(&plan, "role").before;
    assert_eq!(at(imported, "id").as_str(), world.import_id.as_deref());
    assert_eq!(at(imported, "object.metadata.uid").as_str(), world.live("role/a:b")["metadata"]["uid"].as_str());
}

/// A plan is made again in a later walk of a minimal refresh, and after a failure beside reads ahead.
#[tokio::test]
async fn a_replacement_that_the_server_would_refuse_is_refused_however_often_it_is_planned() {
    let mut world = World::new();
    let first = world.config_map("first", json!({}));
    world.converge(&[("first", &first), ("map", &world.config_map("map", json!({"key": "1"})))]).await;
    let invalid = world.config_map("map", json!({"bad key!": "1"}));
    world.plan_options.replace.push("kubernetes_object.map".parse().unwrap());

    for minimal_refresh in [false, true] {
        world.plan_options.minimal_refresh = minimal_refresh;
        assert_says(&world.refusal(&[("first", &first), ("map", &invalid)]).await, &["bad key!"]);
    }
}

#[tokio::test]
async fn an_object_that_gets_another_address_is_kept_by_a_minimal_refresh() {
    let mut world = World::new();
    let map = world.config_map("map", json!({"key": "1"}));
    world.converge(&[("old", &map)]).await;
    world.plan_options.minimal_refresh = true;

    let (plan, _) = world.run(&[("new", &map)]).await;

    assert!(actions(&plan).contains(&"old Forget".to_owned()), "{:?}", actions(&plan));
    assert_eq!(world.live("configmap/map")["data"], json!({"key": "1"}));
}
