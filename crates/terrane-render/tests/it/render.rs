//! What a comparison with OpenTofu cannot show: colour, hostile text, and where we say more than it does.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use insta::assert_snapshot;
use terrane_model::value::{Marks, Path, Step, Str, Type, Value, json};
use terrane_model::{
    Action, Attribute, Block, Change, Diagnostic, InstanceAddr, InstanceKey, Labels, Mode, Nested, Nesting, Plan,
    ProviderAddr, ProviderInstance, ProviderSchema, ProviderSource, ReplaceOrder, Schema, Schemas, Source, Span,
};
use terrane_render as render;

/// A stand-in for a provider whose one resource type has every kind of nesting.
struct StandIn;

impl ProviderSchema for StandIn {
    fn provider(&self) -> Arc<Schema> {
        Arc::default()
    }

    fn resource(&self, _: Mode, _: &str) -> Option<Arc<Schema>> {
        let nested = |nesting| Nested::new(nesting, Block::of([("v", Attribute::optional(Type::String))]));
        let attributes = [
            ("any", Attribute::optional(Type::Dynamic)),
            ("by_key", Attribute::nesting(nested(Nesting::Map))),
            ("once", Attribute { write_only: true, ..Attribute::optional(Type::String) }),
            ("ports", Attribute::optional(Type::set(Type::Number))),
        ];
        let blocks = [("label".into(), nested(Nesting::Map)), ("rule".into(), nested(Nesting::Set))];
        Some(Arc::new(Schema { version: 0, block: Block::new(Block::of(attributes).attributes, blocks.into()) }))
    }

    fn type_names(&self, _: Mode) -> Vec<Str> {
        vec!["test_thing".into()]
    }
}

fn object(text: &str) -> Value {
    let schema = StandIn.resource(Mode::Managed, "test_thing").expect("it has every type");
    json::decode(text, schema.block.ty()).expect("it fits the schema")
}

fn attribute(name: &str) -> Path {
    Path(vec![Step::Attribute(name.into())])
}

/// A plan that replaces one object because of the attribute `any`.
fn replacement(address: &str, before: Value, after: Value, colour: bool) -> String {
    let addr = ProviderAddr::default_for(ProviderSource::implied("test"));
    let provider = ProviderInstance { addr: addr.clone(), key: InstanceKey::None };
    let change = Change::new(Action::Replace(ReplaceOrder::DeleteFirst), provider, before, after);
    let change = Change { replace_paths: vec![attribute("any")], ..change };
    let plan = Plan {
        deferred: Default::default(),
        invocations: Vec::new(),
        generated_config: Default::default(),
        options: Default::default(),
        time: SystemTime::UNIX_EPOCH,
        prior: Default::default(),
        journal_digest: String::new(),
        changes: BTreeMap::from([(address.parse().expect("it is an address"), change)]),
        unread: 0,
        drift: BTreeMap::new(),
        outputs: BTreeMap::new(),
        observed: BTreeMap::new(),
        checks: Vec::new(),
        errored: false,
    };
    render::plan(&plan, &Schemas([(addr, Arc::new(StandIn) as _)].into()), Labels::ADDRESSES, colour)
}

fn visible(coloured: &str) -> String {
    coloured.replace('\x1b', "␛")
}

#[test]
fn nested_values_show_only_what_changes() {
    let before = r#"{"any": {"value": 1, "type": "number"}, "ports": [1, 2, 3], "by_key": {"a": {"v": "1"}, "b": {"v": "2"}},
        "label": {"x": {"v": "1"}}, "rule": [{"v": "stays"}, {"v": "goes"}]}"#;
    let after = r#"{"any": {"value": "1", "type": "string"}, "ports": [1, 2, 4], "by_key": {"a": {"v": "1"}, "b": {"v": "3"}},
        "label": {"x": {"v": "2"}}, "rule": [{"v": "stays"}, {"v": "comes"}]}"#;
    assert_snapshot!(replacement("test_thing.a", object(before), object(after), false));
}

#[test]
fn a_mark_on_either_side_hides_both() {
    let with = |secret: &str| {
        let text = r#"{"any": {"value": ["S"], "type": ["list", "string"]}, "by_key": {"S": {"v": "S"}},
            "label": {"S": {"v": "S"}}, "rule": [{"v": "S"}]}"#;
        object(&text.replace('S', secret))
    };
    let marks = ["any", "by_key", "label", "rule"].map(|name| (attribute(name), Marks::SENSITIVE));
    let (old, new) = (with("hunter2"), with("hunter3"));
    let hiding = replacement("test_thing.a", old.clone(), new.clone().with_marked_paths(&marks), false);
    let showing = replacement("test_thing.a", old.with_marked_paths(&marks), new, false);
    assert!(!hiding.contains("hunter") && !showing.contains("hunter"), "{hiding}{showing}");
    assert_snapshot!(hiding);
}

#[test]
fn colour_marks_actions_and_reasons() {
    let with = |number| object(&format!(r#"{{"any": {{"value": {number}, "type": "number"}}}}"#));
    assert_snapshot!(visible(&replacement("test_thing.a", with(1), with(2), true)));
}

#[test]
fn diagnostics_show_the_source_at_fault() {
    let text = "\u{feff}locals {\r\n  a = upper([\r\n    1,\r\n  ]) # why\r\n}\r\n";
    let span = Span::new(&Source::new("main.tf", text), text.find('[').unwrap()..text.find(')').unwrap());
    let detail =
        format!("{}\n\n  an indented line {}", "A long sentence. ".repeat(6).trim(), "stays whole ".repeat(8).trim());
    let error = Diagnostic::error("Invalid function argument", detail)
        .at(&span)
        .about(&"test_thing.a".parse::<InstanceAddr>().unwrap());
    let warning = Diagnostic::warning("A title alone", "");
    let texts = [false, true].map(|colour| render::diagnostic(&error, colour) + &render::diagnostic(&warning, colour));
    assert_snapshot!(visible(&texts.concat()));
}

#[test]
fn nobodys_text_drives_the_terminal() {
    let hostile = "a\x1b[2J\u{9b}\r\x07\u{202e}z";
    let lines = Value::string(format!("{hostile}\n{hostile}"));
    let value = Value::object([(hostile, Value::tuple([hostile.into(), lines]))]);
    let resource = Value::object([
        ("any", value.clone()),
        ("label", Value::object([(hostile, Value::object([("v", hostile.into())]))])),
    ]);
    let span = Span::new(&Source::new(hostile, hostile), 0..3);
    let about = InstanceAddr { key: InstanceKey::Str(hostile.into()), .."test_thing.a".parse().unwrap() };
    for text in [
        replacement(r#"test_thing.a["\u001b[2J\u202e"]"#, object("{}"), resource, false),
        render::value(&value),
        render::diagnostic(&Diagnostic::error(hostile, hostile).at(&span).about(&about), false),
    ] {
        assert!(text.contains("[2J") && text.chars().all(|c| c == '\n' || (' '..='~').contains(&c)), "{text:?}");
    }
}
