//! Custom resources and their definitions.

use serde_json::{Value as Json, json};

use crate::world::{World, actions};

/// Serves the last of `versions` alone.
fn definition(world: &World, versions: &[&str], fields: Json) -> Json {
    let group = format!("{}.example.com", world.namespace.name);
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": fields}});
    let version = |name: &&str| {
        let current = Some(name) == versions.last();
        json!({"name": name, "served": current, "storage": current, "schema": schema})
    };
    let versions: Vec<_> = versions.iter().map(version).collect();
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec = json!({"spec": {"group": group, "scope": "Namespaced", "names": names, "versions": versions}});
    world.manifest("apiextensions.k8s.io/v1", "CustomResourceDefinition", &format!("widgets.{group}"), spec)
}

fn widget(world: &World, version: &str, fields: Json) -> Json {
    world.manifest(&format!("{}.example.com/{version}", world.namespace.name), "Widget", "one", fields)
}

#[tokio::test]
async fn a_definition_and_its_objects_are_made_and_changed_together() {
    let world = World::new();
    let (number, widgets) = (json!({"type": "number"}), format!("widgets.{}.example.com", world.namespace.name));
    let (kind, one) = (definition(&world, &["v1"], json!({"a": number})), widget(&world, "v1", json!({"a": 0.1})));
    assert_eq!(actions(&world.converge(&[("first", &kind), ("one", &one)]).await), ["first Create", "one Create"]);

    let fields = json!({"a": number, "b": number});
    let (kind, one) = (definition(&world, &["v1"], fields.clone()), widget(&world, "v1", json!({"b": 2})));
    world.converge(&[("first", &kind), ("one", &one)]).await;
    assert_eq!(world.live(&format!("{widgets}/one"))["b"], 2);

    let (kind, one) = (definition(&world, &["v1", "v2"], fields), widget(&world, "v2", json!({"b": 2})));
    assert_eq!(actions(&world.converge(&[("first", &kind), ("one", &one)]).await), ["first Update", "one Update"]);

    world.kubectl(&format!("delete crd {widgets}"));
    assert_eq!(actions(&world.plan(&[("first", &kind), ("one", &one)]).await), ["first Create", "one Create"]);
}

#[tokio::test]
async fn an_object_is_still_deleted_when_its_version_is_no_longer_served() {
    let world = World::new();
    let kind = definition(&world, &["v1"], json!({}));
    world.converge(&[("first", &kind), ("one", &widget(&world, "v1", json!({})))]).await;
    let kind = definition(&world, &["v1", "v2"], json!({}));
    world.send("apply --server-side --field-manager terrane", &kind);

    assert!(actions(&world.run(&[("first", &kind)]).await.0).contains(&"one Delete".into()));

    assert_eq!(world.namespace.get(&format!("widgets.v2.{}.example.com/one", world.namespace.name)), None);
}
