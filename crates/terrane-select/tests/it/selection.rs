use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use terrane_select::{Entry, Match, Policy, Problem, Requirement, queries};

fn entry(mut fields: Value) -> [Entry; 1] {
    fields["into"] = json!("out");
    [serde_json::from_value(fields).unwrap()]
}

fn requirement(fields: Value) -> Option<Requirement> {
    let composite = json!({"spec": {"env": "prod", "home": "blue", "size": 3, "nil": null}});
    queries(&entry(fields), Policy::Required, &composite).unwrap()[0].requirement().cloned()
}

/// The `id`s of the selected objects.
fn select(fields: Value, resolution: Policy, objects: &[Value]) -> Result<Option<Vec<u64>>, Problem> {
    let entries = entry(fields);
    let selected = queries(&entries, resolution, &json!({})).unwrap()[0].select(objects).map_err(|it| it.problem)?;
    Ok(selected.map(|objects| objects.iter().map(|object| object["id"].as_u64().unwrap()).collect()))
}

fn selector(selector: Value) -> Value {
    json!({"type": "Selector", "selector": selector})
}

fn sorted(path: &str, values: Value) -> Result<Vec<u64>, Problem> {
    let object = |(id, value)| json!({"id": id, "metadata": {"name": format!("n{id}")}, "v": value});
    let objects: Vec<_> = values.as_array().unwrap().iter().enumerate().map(object).rev().collect();
    select(selector(json!({"sortByFieldPath": path})), Policy::Required, &objects).map(Option::unwrap)
}

#[test]
fn an_optional_label_is_dropped_on_any_failure_and_the_last_of_a_key_wins() {
    let optional = |path| json!({"key": "env", "valueFromFieldPath": path, "fromFieldPathPolicy": "Optional"});
    let failing = ["spec.gone", "spec.nil", "spec.size", "spec..env", "spec[0]"].map(optional);
    let mut labels = vec![json!({"key": "env", "type": "Value", "value": "dev"}), optional("spec.env")];
    labels.extend(failing.clone());
    labels.push(json!({"key": "blank", "type": "Value", "value": ""}));

    let expected = [("blank".into(), "".into()), ("env".into(), "prod".into())];
    assert_eq!(requirement(selector(json!({"matchLabels": labels}))).unwrap().matching, Match::Labels(expected.into()));
    assert_eq!(requirement(selector(json!({"matchLabels": failing}))), None);
    assert_eq!(select(selector(json!({"matchLabels": failing, "minMatch": 0})), Policy::Required, &[]), Ok(None));
    assert_eq!(
        select(selector(json!({"matchLabels": failing, "minMatch": 1})), Policy::Optional, &[]),
        Err(Problem::TooFew { wanted: 1, found: 0 })
    );
}

#[test]
fn the_namespace_is_literal_or_from_the_composite_and_empty_is_none() {
    let namespace = |key: &str, value: &str| requirement(json!({"ref": {"name": "a"}, key: value})).unwrap().namespace;

    assert_eq!(namespace("namespace", "red").as_deref(), Some("red"));
    assert_eq!(namespace("namespace", ""), None);
    assert_eq!(namespace("namespaceFromCompositeFieldPath", "spec.home").as_deref(), Some("blue"));
}

#[test]
fn objects_of_another_namespace_do_not_count() {
    let objects = [json!({"id": 0, "metadata": {"namespace": "red"}}), json!({"id": 1, "metadata": {}})];
    let reference = |namespace: &str| json!({"ref": {"name": "a"}, "namespace": namespace});
    let pair = json!({"type": "Selector", "selector": {"minMatch": 2}, "namespace": "blue"});

    assert_eq!(select(reference("blue"), Policy::Required, &objects), Ok(Some(vec![1])));
    assert_eq!(select(reference("blue"), Policy::Required, &objects[..1]), Err(Problem::NotFound));
    assert_eq!(select(reference("blue"), Policy::Optional, &objects[..1]), Ok(None));
    assert_eq!(select(reference("red"), Policy::Optional, &objects), Err(Problem::Ambiguous { found: 2 }));
    assert_eq!(select(pair, Policy::Required, &objects), Err(Problem::TooFew { wanted: 2, found: 1 }));
}

#[test]
fn values_sort_by_bytes_or_by_number() {
    assert_eq!(sorted("v", json!(["a", "Z", "9", "10", null, "é"])), Ok(vec![4, 3, 2, 1, 0, 5]));
    assert_eq!(sorted("v", json!([10, 9, null, -1, 0.5])), Ok(vec![3, 2, 4, 1, 0]));
    assert_eq!(sorted("v", json!([0.0, -0.0, null, 0])), Ok(vec![0, 1, 2, 3]));
    assert_eq!(sorted("gone", json!([3, 2, 1])), Ok(vec![0, 1, 2]));
    assert_eq!(sorted("", json!([3, 2, 1])), Ok(vec![0, 1, 2]));
}

#[test]
fn what_has_no_order_is_refused_only_when_it_matters() {
    assert_eq!(sorted("a..b", json!([])), Ok(vec![]));
    assert_eq!(sorted("v", json!([{"secret": "hunter2"}])), Ok(vec![0]));
    for (path, values) in [
        ("a..b", json!(["hunter2"])),
        ("v.x", json!(["hunter2"])),
        ("v", json!(["hunter2", 1])),
        ("v", json!([true, null])),
        ("v", json!([["hunter2"], []])),
        ("v", json!([{"hunter2": 1}, {}])),
    ] {
        let message = sorted(path, values).unwrap_err().to_string();
        assert!(message.contains("cannot sort") && !message.contains("hunter2"), "{message}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_result_is_the_first_by_value_and_then_by_namespace_and_name(
        drawn in prop::collection::vec((prop::option::of(-2..3), "(a|a-|b)?", "[ab]{1,2}"), 0..20),
        most in 0..25usize,
    ) {
        let objects: Vec<_> = drawn.iter().enumerate().map(|(id, (rank, namespace, name))| {
            json!({"id": id, "rank": rank, "metadata": {"namespace": namespace, "name": name}})
        }).collect();
        let mut expected: Vec<_> = drawn.iter().zip(0..).map(|((rank, namespace, name), id)| {
            (rank.unwrap_or(0), format!("{namespace}/{name}"), id)
        }).collect();
        expected.sort();

        let selected = select(selector(json!({"sortByFieldPath": "rank", "maxMatch": most})), Policy::Required, &objects);

        prop_assert_eq!(selected, Ok(Some(expected.iter().take(most).map(|it| it.2).collect())));
    }
}
