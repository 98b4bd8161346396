use serde_json::{Value, json};
use terrane_select::{EntryType, Input, MatcherType, PatchPolicy, Policy, queries};

fn refusal(spec: Value) -> String {
    let composite = json!({"spec": {"empty": "", "size": 31337}});
    let input = Input::from_json(json!({"spec": spec}));
    let error = input.and_then(|it| queries(&it.spec.extra_resources, Policy::Required, &composite).map(drop));
    error.unwrap_err().to_string()
}

#[test]
fn what_is_absent_null_or_empty_gets_its_default() {
    let selector = json!({"maxMatch": 2.0, "minMatch": null, "matchLabels": [{"key": "k", "type": ""}]});
    let spec =
        json!({"policy": null, "extraResources": [{"into": "x", "type": "", "ref": null, "selector": selector}]});

    let spec = Input::from_json(json!({"metadata": {"finalizers": []}, "kind": null, "spec": spec})).unwrap().spec;

    assert_eq!(spec.context.key, "apiextensions.crossplane.io/extra-resources");
    assert_eq!(spec.policy.resolution, Policy::Required);
    assert_eq!(spec.extra_resources[0].r#type, EntryType::Reference);
    let selector = spec.extra_resources[0].selector.as_ref().unwrap();
    assert_eq!((selector.min_match, selector.max_match), (None, Some(2)));
    assert_eq!(selector.sort_by_field_path, "metadata.name");
    assert_eq!(selector.match_labels[0].r#type, MatcherType::FromCompositeFieldPath);
    assert_eq!(selector.match_labels[0].from_field_path_policy, Policy::Required);
}

#[test]
fn a_patch_policy_is_optional_unless_it_says_otherwise() {
    let policy = |json| serde_json::from_value::<PatchPolicy>(json).unwrap().from_field_path_policy();

    assert_eq!(policy(json!({"mergeOptions": {"appendSlice": true, "keepMapValues": true}})), Policy::Optional);
    assert_eq!(policy(json!({"fromFieldPath": "Required"})), Policy::Required);
}

#[test]
fn a_bad_entry_is_named_with_its_field() {
    let selector = |selector: Value| json!({"type": "Selector", "selector": selector});
    let label = |matcher: Value| selector(json!({"matchLabels": [matcher]}));
    let namespace = |path: &str| json!({"ref": {"name": "a"}, "namespaceFromCompositeFieldPath": path});
    for (mut entry, said) in [
        (json!({"typo": 1}), "typo: unknown field"),
        (json!({"type": "selector"}), "type: unknown variant `selector`"),
        (json!({"kind": 1}), "kind: invalid type"),
        (json!({"selector": {}}), "ref: it is needed unless type is Selector"),
        (json!({"ref": {}}), "ref: missing field `name`"),
        (json!({"ref": {"name": ""}}), "ref.name: it must not be empty"),
        (json!({"ref": ["a"]}), "ref: a list is not allowed"),
        (json!({"type": "Selector"}), "selector: type Selector needs it"),
        (selector(json!([])), "selector: a list is not allowed"),
        (selector(json!({"minMatch": -1.0})), "selector.minMatch: invalid"),
        (selector(json!({"maxMatch": 1.5})), "selector.maxMatch: invalid"),
        (selector(json!({"maxMatch": 1e30})), "selector.maxMatch: invalid"),
        (selector(json!({"maxMatch": "1"})), "selector.maxMatch: invalid"),
        (selector(json!({"matchLabels": {"env": "prod"}})), "selector.matchLabels: invalid type: map"),
        (label(json!({"type": "Value", "value": "v"})), "selector.matchLabels[0]: missing field `key`"),
        (label(json!({"key": "", "type": "Value", "value": "v"})), "selector.matchLabels[0].key: "),
        (label(json!({"key": "k", "type": "Value", "value": true})), "selector.matchLabels[0].value: invalid type"),
        (label(json!({"key": "k", "type": "Value"})), "selector.matchLabels[0].value: type Value"),
        (
            label(json!({"key": "k", "value": "v", "fromFieldPathPolicy": "Optional"})),
            "selector.matchLabels[0].valueFromFieldPath: type FromCompositeFieldPath",
        ),
        (
            label(json!({"key": "k", "valueFromFieldPath": "spec.size"})),
            "selector.matchLabels[0].valueFromFieldPath: cannot read \"spec.size\" from the composite as it was observed",
        ),
        (namespace("spec.gone"), "namespaceFromCompositeFieldPath: cannot read \"spec.gone\""),
        (namespace("spec.empty"), "namespaceFromCompositeFieldPath: cannot read \"spec.empty\""),
        (
            json!({"ref": {"name": "a"}, "namespace": "n", "namespaceFromCompositeFieldPath": "a"}),
            "namespaceFromCompositeFieldPath: it cannot be combined",
        ),
    ] {
        entry["into"] = json!("second");
        let message = refusal(json!({"extraResources": [{"into": "first", "ref": {"name": "a"}}, entry]}));
        assert!(message.starts_with(&format!("spec.extraResources[1] (into \"second\"): {said}")), "{message}");
        assert!(!message.contains("31337"), "{message}");
    }
}

#[test]
fn other_mistakes_are_named_by_their_path() {
    let entry = |into: &str| json!({"into": into, "ref": {"name": "a"}});
    for (spec, said) in [
        (json!({"policy": {"resolution": "Maybe"}}), "spec.policy.resolution: unknown variant `Maybe`"),
        (json!({"context": {"name": "k"}}), "spec.context.name: unknown field"),
        (json!([]), "spec: a list is not allowed"),
        (json!({"extraResources": [null]}), "spec.extraResources[0] (into \"\"): invalid type: null, expected a map"),
        (json!({"extraResources": [{}]}), "spec.extraResources[0] (into \"\"): missing field `into`"),
        (json!({"extraResources": [entry("")]}), "spec.extraResources[0] (into \"\"): into: it must not be empty"),
        (json!({"extraResources": [entry("x"), entry("x")]}), "spec.extraResources[1] (into \"x\"): into: an earlier"),
    ] {
        let message = refusal(spec);
        assert!(message.starts_with(said), "{message}");
    }
}

#[test]
fn the_packaged_crd_is_that_of_the_types() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../package/input.yaml");
    if std::env::var_os("TERRANE_BLESS").is_some() {
        std::fs::write(path, serde_saphyr::to_string(&Input::crd()).unwrap()).unwrap();
    }

    let packaged: Value = serde_saphyr::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();

    assert_eq!(packaged, Input::crd(), "run this test with TERRANE_BLESS=1 to write the file again");
}
