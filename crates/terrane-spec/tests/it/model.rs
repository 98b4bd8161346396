use terrane_model::value::Value;
use terrane_spec::{Resource, ResourceType, SecretRef, Spec};

use crate::{namespace, parse};

fn of(resources: &[(&str, Option<Value>)]) -> Spec {
    let mut spec = Spec::default();
    for (id, cluster) in resources {
        let mut resource = Resource::new(*id, ResourceType::Kubernetes);
        resource.extensions.extend(cluster.clone().map(|cluster| ("Cluster".into(), cluster)));
        spec.resources.push(resource);
    }
    spec
}

#[test]
fn sorting_is_bytewise_and_stable_and_the_last_duplicate_is_indexed() {
    let mut spec = of(&[("b", Some(1.into())), ("a", None), ("B", None), ("b", Some(2.into()))]);
    let copy = spec.clone();

    spec.sort();

    assert_eq!(spec.resources.iter().map(Resource::key).collect::<Vec<_>>(), ["B", "a", "b", "b"]);
    assert_eq!(spec.index()["b"], &copy.resources[3]);
    assert_eq!(copy.resources[0].key(), "b");
}

#[test]
fn the_cluster_is_that_of_the_first_resource_and_none_may_disagree() {
    let (east, west) = (Some(Value::from("east")), Some(Value::from("west")));

    assert_eq!(of(&[]).cluster(), Ok(""));
    assert_eq!(of(&[("a", east.clone()), ("b", None)]).cluster(), Ok("east"));
    assert_eq!(of(&[("a", None), ("b", east.clone())]).cluster(), Ok(""));
    assert!(of(&[("a", east), ("b", west)]).cluster().is_err());
    assert!(of(&[("a", Some(1.into()))]).cluster().is_err());
}

#[test]
fn a_spec_built_in_code_reads_back_the_same() {
    let resources =
        [namespace("a", "extensions: {unknown: [1, '<é>']}"), namespace("b", "dependsOn: ['v1:Namespace:a']")];
    let store = "{provider: {fake: {data: [{key: k, value: v, version: 1}]}}}";
    let spec = parse(&format!("resources: [{}]\nsecretStore: {store}\ncontext: {{OTHER: x}}", resources.join(",")));

    assert_eq!(Spec::parse(&spec.to_source("again").unwrap()), Ok(spec));
}

#[test]
fn the_last_segment_of_a_secret_reference_is_its_property() {
    let parts = |text| SecretRef::parse(text).map(|it| [it.name, it.property, it.version]).unwrap();

    assert_eq!(parts("ref://db"), ["db", "", ""]);
    assert_eq!(parts("ref://team/db/password?version=3"), ["team/db", "password", "3"]);
    assert_eq!(SecretRef::parse("see ref://db"), None);
}

#[test]
fn a_property_is_a_key_or_else_a_path() {
    let secret = br#"{"a.b": "key", "a": {"b": "path", "n": [7, {"x": true}]}}"#;
    let select = |property: &str| SecretRef::parse(&format!("ref://s/{property}")).unwrap().select(secret.to_vec());

    assert_eq!(["a.b", "a.n.0", "a.n.1"].map(|it| select(it).unwrap()), [&b"key"[..], b"7", br#"{"x":true}"#]);
    assert_eq!(select("absent"), None);
}
