use std::collections::BTreeMap;

use terrane_model::IgnoreChanges;
use terrane_model::value::json;

use super::*;

/// A rule has a `port` that users set and an `id` that the provider sets.
fn rule() -> Block {
    Block::of([("id", Attribute::computed(Type::String)), ("port", Attribute::optional(Type::Number))])
}

fn holding(nesting: Nesting) -> Block {
    Block::new(BTreeMap::new(), [("rule".into(), Nested::new(nesting, rule()))].into())
}

/// The string `"?"` stands for an unknown.
fn value(schema: &Block, text: &str) -> Value {
    fn blur(value: &Value) -> Value {
        if value.as_str() == Some("?") { Value::unknown(Type::String) } else { value.map_children(blur) }
    }
    blur(&json::decode(text, schema.ty()).unwrap())
}

fn path(names: &[&str]) -> Path {
    names.iter().map(|name| Step::Attribute((*name).into())).collect()
}

#[test]
fn list_blocks_are_paired_by_index_and_set_blocks_by_what_is_configured() {
    let prior = r#"{"rule": [{"id": "a", "port": 1}, {"id": "b", "port": 2}]}"#;
    let config = r#"{"rule": [{"port": 2}, {"port": 3}]}"#;
    for (nesting, proposed) in [
        (Nesting::List, r#"{"rule": [{"id": "a", "port": 2}, {"id": "b", "port": 3}]}"#),
        (Nesting::Set, r#"{"rule": [{"id": "b", "port": 2}, {"port": 3}]}"#),
    ] {
        let schema = holding(nesting);
        assert_eq!(
            proposed_new_state(&schema, &value(&schema, prior), &value(&schema, config)),
            value(&schema, proposed)
        );
    }
}

#[test]
fn a_removed_nested_attribute_is_kept_only_if_the_provider_made_all_of_it() {
    let nested =
        Attribute { optional: true, computed: true, ..Attribute::nesting(Nested::new(Nesting::Single, rule())) };
    let schema = Block::of([("rule", nested)]);
    let proposed = |prior| proposed_new_state(&schema, &value(&schema, prior), &schema.empty_value());

    assert_eq!(proposed(r#"{"rule": {"id": "a"}}"#), value(&schema, r#"{"rule": {"id": "a"}}"#));
    assert_eq!(proposed(r#"{"rule": {"id": "a", "port": 1}}"#), schema.empty_value());
}

#[test]
fn a_deferred_read_knows_only_its_configuration() {
    let schema = holding(Nesting::List);

    let planned = unknown_until_read(&schema, &value(&schema, r#"{"rule": [{"port": 1}]}"#));

    assert_eq!(planned, value(&schema, r#"{"rule": [{"id": "?", "port": 1}]}"#));
}

#[test]
fn an_ignored_key_keeps_its_prior_presence() {
    let schema = Block::of([("tags", Attribute::optional(Type::map(Type::String)))]);
    let ignored = IgnoreChanges::Paths(vec![path(&["tags", "owner"])]);
    for (prior, config, expected) in [
        (r#"{"owner": "a"}"#, r#"{"owner": "b", "x": "1"}"#, r#"{"owner": "a", "x": "1"}"#),
        (r#"{"owner": "a"}"#, "null", r#"{"owner": "a"}"#),
        ("null", r#"{"owner": "b"}"#, "{}"),
        ("{}", "null", "null"),
    ] {
        let [prior, config, expected] =
            [prior, config, expected].map(|tags| value(&schema, &format!(r#"{{"tags": {tags}}}"#)));
        assert_eq!(ignore_changes(&schema, &ignored, &prior, &config), expected);
    }
}

#[test]
fn an_ignored_path_goes_further_than_in_opentofu_but_is_then_not_widened() {
    let schema = Block::of([("input", Attribute::optional(Type::Dynamic))]);
    let input = |text: &str| Value::object([("input", json::decode_plain(text).unwrap())]);
    let prior = input(r#"{"a": {"x": 1, "y": 1}}"#);
    let config = input(r#"{"a": {"x": 2, "y": 2}}"#);
    let attribute = |name: &str| Step::Attribute(name.into());
    let key = |name: &str| Step::Key(name.into());
    for (steps, expected) in [
        ([attribute("a"), key("x")], r#"{"a": {"x": 1, "y": 1}}"#),
        ([attribute("a"), attribute("x")], r#"{"a": {"x": 1, "y": 2}}"#),
        ([key("a"), key("x")], r#"{"a": {"x": 1, "y": 2}}"#),
    ] {
        let ignored = IgnoreChanges::Paths(vec![[attribute("input")].into_iter().chain(steps).collect()]);
        assert_eq!(ignore_changes(&schema, &ignored, &prior, &config), input(expected));
    }
}

#[test]
fn a_plan_may_invent_only_computed_values() {
    let schema = holding(Nesting::List);
    let prior = value(&schema, r#"{"rule": [{"port": 1}]}"#);
    let config = value(&schema, r#"{"rule": [{"port": 2}]}"#);
    let faults = |planned| {
        let found = invalid_plan(&schema, &prior, &config, &value(&schema, planned));
        found.iter().map(|finding| finding.path.to_string()).collect::<Vec<_>>()
    };

    assert_eq!(faults(r#"{"rule": [{"id": "?", "port": 2}]}"#), [""; 0]);
    assert_eq!(faults(r#"{"rule": [{"port": 1}]}"#), [""; 0]);
    assert_eq!(faults(r#"{"rule": [{"port": 3}]}"#), [".rule[0].port"]);
    assert_eq!(faults(r#"{"rule": []}"#), [".rule"]);
}

#[test]
fn set_blocks_with_unknowns_may_merge_but_not_change() {
    let schema = holding(Nesting::Set);
    let planned = value(&schema, r#"{"rule": [{"id": "?", "port": 1}, {"id": "a", "port": 1}]}"#);
    let kept = |actual| incompatibilities(&schema, &planned, &value(&schema, actual)).is_empty();

    assert!(kept(r#"{"rule": [{"id": "a", "port": 1}, {"id": "b", "port": 1}]}"#));
    assert!(kept(r#"{"rule": [{"id": "a", "port": 1}]}"#));
    assert!(!kept(r#"{"rule": [{"id": "b", "port": 1}]}"#));
    assert!(!kept(r#"{"rule": [{"id": "a", "port": 1}, {"id": "b", "port": 2}]}"#));
}

#[test]
fn only_a_path_that_changes_or_is_write_only_forces_a_replacement() {
    let text = || Attribute::optional(Type::String);
    let schema = Block::of([
        ("same", text()),
        ("other", text()),
        ("late", text()),
        ("secret", Attribute { write_only: true, ..text() }),
    ]);
    let prior = value(&schema, r#"{"same": "a", "other": "a", "late": "a"}"#);
    let planned = value(&schema, r#"{"same": "a", "other": "b", "late": "?"}"#);
    let all = ["same", "other", "late", "secret"].map(|name| path(&[name]));

    assert_eq!(
        forcing_replacement(&schema, &prior, &planned, &all),
        Ok(["late", "other", "secret"].map(|n| path(&[n])).into())
    );
    assert_eq!(forcing_replacement(&schema, &prior, &planned, &[path(&["absent"])]), Err(path(&["absent"])));
}

#[test]
fn null_blocks_become_empty_ones() {
    let schema = holding(Nesting::Set);

    assert_eq!(normalize(&schema, &value(&schema, r#"{"rule": null}"#)), schema.empty_value());
}
