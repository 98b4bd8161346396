//! Bodies against schemas: nested blocks, dynamic blocks and nested attributes.

use std::collections::BTreeMap;

use terrane_hcl::{decode_body, syntax};
use terrane_model::value::{Marks, Type, Value, json};
use terrane_model::{Attribute, Block, Diagnostics, Nested, Nesting, Phase, Program, Source};

use crate::stand_in::{Memory, load, program, summaries, walk};

fn leaf() -> Block {
    Block::of([("n", Attribute::optional(Type::Number))])
}

/// One type of nested block, `b`, and an `id`.
fn holding(nested: Nested) -> Block {
    Block::new(
        BTreeMap::from([("id".into(), Attribute::computed(Type::String))]),
        BTreeMap::from([("b".into(), nested)]),
    )
}

fn text(body: &str) -> String {
    const PRELUDE: &str = r#"
        variable "secret" {
          default   = 7
          ephemeral = true
        }
        locals { unknown = split(",", timestamp()) }
    "#;
    format!("{PRELUDE}resource \"test_thing\" \"a\" {{\n{body}\n}}\n")
}

/// The value of `b` in a resource with this body.
fn decode(files: &str, schema: Block) -> Result<Value, Diagnostics> {
    let walked = walk(&program(load(files)?), Phase::Plan, schema);
    walked.problems.into_result()?;
    Ok(walked.configs["test_thing.a"].get("b").expect("the schema has b").clone())
}

fn as_json(body: &str, schema: Block) -> String {
    json::encode_plain(&decode(&text(body), schema).expect("the body suits")).expect("it is known")
}

fn refusal(body: &str, schema: Block) -> String {
    summaries(&decode(&text(body), schema).expect_err("the body does not suit")).join("; ")
}

fn dynamic(for_each: &str, content: &str) -> String {
    format!("dynamic \"b\" {{\n for_each = {for_each}\n content {{\n{content}\n}}\n}}\n")
}

#[test]
fn every_nesting_mode_has_its_value_with_and_without_blocks() {
    for (nesting, body, absent, present) in [
        (Nesting::Single, "b { n = \"1\" }", "null", r#"{"n":1}"#),
        (Nesting::Group, "b { n = 1 }", r#"{"n":null}"#, r#"{"n":1}"#),
        (Nesting::List, "b { n = 2 }\nb {}\nb { n = 2 }", "[]", r#"[{"n":2},{"n":null},{"n":2}]"#),
        (Nesting::Set, "b { n = 2 }\nb { n = 2 }", "[]", r#"[{"n":2}]"#),
        (Nesting::Map, "b \"k\" { n = 1 }", "{}", r#"{"k":{"n":1}}"#),
    ] {
        assert_eq!(as_json("", holding(Nested::new(nesting, leaf()))), absent);
        assert_eq!(as_json(body, holding(Nested::new(nesting, leaf()))), present);
    }
}

#[test]
fn static_and_dynamic_blocks_keep_their_order() {
    let body = format!("b {{ n = 1 }}\n{}b {{ n = 4 }}", dynamic("[2, 2]", "n = b.key + b.value"));
    assert_eq!(as_json(&body, holding(Nested::new(Nesting::List, leaf()))), r#"[{"n":1},{"n":2},{"n":3},{"n":4}]"#);
}

#[test]
fn nested_dynamic_blocks_see_outer_iterators_in_both_syntaxes() {
    let schema = || holding(Nested::new(Nesting::List, holding(Nested::new(Nesting::Map, leaf()))));
    let inner = r#"dynamic "b" {
      for_each = b.value
      iterator = local
      labels   = [local.key]
      content { n = b.key + local.value }
    }"#;
    let native = decode(&text(&dynamic("[{ x = 10 }, { y = 20 }]", inner)), schema()).unwrap();
    assert_eq!(
        json::encode_plain(&native).unwrap(),
        r#"[{"b":{"x":{"n":10}},"id":null},{"b":{"y":{"n":21}},"id":null}]"#
    );

    let in_json = r#"-- a.tf.json --
        {"resource": {"test_thing": {"a": {"dynamic": {"b": {"for_each": [{"x": 10}, {"y": 20}], "content": {
          "dynamic": {"b": {"for_each": "${b.value}", "iterator": "i", "labels": ["${i.key}"],
                            "content": {"n": "${b.key + i.value}"}}}
        }}}}}}}"#;
    assert_eq!(decode(in_json, schema()).unwrap(), native);
}

#[test]
fn an_unknown_collection_makes_the_blocks_unknown_and_lifts_their_limits() {
    let nested = Nested { min_items: 3, ..Nested::new(Nesting::Set, leaf()) };
    let ty = nested.ty();
    let body = format!("b {{}}\n{}", dynamic("local.unknown", "n = b.value"));
    assert_eq!(decode(&text(&body), holding(nested)).unwrap(), Value::unknown(ty));
}

#[test]
fn a_sensitive_collection_makes_the_arguments_sensitive() {
    let blocks =
        decode(&text(&dynamic("sensitive([1])", "n = 5")), holding(Nested::new(Nesting::List, leaf()))).unwrap();
    assert_eq!(blocks.elements().unwrap()[0].get("n").unwrap().marks(), Marks::SENSITIVE);
}

#[test]
fn wrong_blocks_are_refused() {
    let limited =
        |nesting, min_items, max_items| holding(Nested { min_items, max_items, ..Nested::new(nesting, leaf()) });
    assert_eq!(refusal("", limited(Nesting::Single, 1, 1)), "Missing b block");
    assert_eq!(refusal("b {}\nb {}", limited(Nesting::Single, 0, 0)), "Duplicate b block");
    assert_eq!(refusal(&dynamic("[]", ""), limited(Nesting::List, 1, 0)), "Insufficient b blocks");
    assert_eq!(refusal(&dynamic("[1, 2]", ""), limited(Nesting::List, 0, 1)), "Too many b blocks");
    assert_eq!(refusal("b \"k\" {}\nb \"k\" {}", limited(Nesting::Map, 0, 0)), "Duplicate b block");
    assert_eq!(refusal(&dynamic("null", ""), limited(Nesting::List, 0, 0)), "Invalid dynamic for_each value");
    assert_eq!(refusal(&dynamic("[1]", "m = 1"), limited(Nesting::List, 0, 0)), "Unsupported argument");
    assert_eq!(refusal("b = []", limited(Nesting::List, 0, 0)), "Unsupported argument");
    assert_eq!(refusal("b { n = [] }", limited(Nesting::List, 0, 0)), "Incorrect attribute value type");
}

#[test]
fn a_legacy_list_of_objects_can_be_written_as_blocks() {
    let list = || ("b", Attribute::optional(Type::set(Type::object([("n", Type::Number), ("s", Type::String)]))));
    assert_eq!(as_json("b { n = 1 }", Block::of([list()])), r#"[{"n":1,"s":null}]"#);
    assert_eq!(as_json(&dynamic("[1]", "s = b.value"), Block::of([list()])), r#"[{"n":null,"s":"1"}]"#);
    // Only an explicit empty list asks for the existing objects to go.
    assert_eq!(as_json(&dynamic("[]", ""), Block::of([list()])), "null");
    assert_eq!(as_json("b = []", Block::of([list()])), "[]");

    let modern = ("other", Attribute::optional(Type::object([("n", Type::Number)])));
    assert_eq!(refusal("b { n = 1 }", Block::of([list(), modern])), "Unsupported block type");
}

#[test]
fn a_nested_attribute_may_leave_out_what_is_not_required() {
    let inner = || Block::of([("n", Attribute::required(Type::Number)), ("s", Attribute::optional(Type::String))]);
    let schema =
        || Block::of([("b", Attribute { optional: true, ..Attribute::nesting(Nested::new(Nesting::List, inner())) })]);
    assert_eq!(as_json("b = [{ n = 1 }]", schema()), r#"[{"n":1,"s":null}]"#);
    assert_eq!(refusal("b = [{ s = 1 }]", schema()), "Incorrect attribute value type");
}

#[test]
fn only_a_write_only_argument_can_be_ephemeral() {
    let schema = |write_only| {
        holding(Nested::new(
            Nesting::List,
            Block::of([("n", Attribute { write_only, ..Attribute::optional(Type::Number) })]),
        ))
    };
    assert_eq!(decode(&text("b { n = var.secret }"), schema(true)).unwrap().deep_marks(), Marks::EPHEMERAL);
    let problems = decode(&text("b { n = var.secret }"), schema(false)).unwrap_err();
    assert_eq!(summaries(&problems), ["Ephemeral value used in non-ephemeral context"]);
    assert_eq!(problems[0].span.as_ref().unwrap().text(), "var.secret");
}

#[test]
fn a_providers_complaint_is_placed_at_its_argument() {
    use terrane_model::value::{Path, Step};
    let program = program(load(&text("b { n = 1 }\nb { n = 2 }")).unwrap());
    let (node, _) = program.outline().resources().next().unwrap();
    let path = Path(vec![Step::Attribute("b".into()), Step::Index(1), Step::Attribute("n".into())]);
    assert_eq!(program.locate(node, &path).unwrap().text(), "2");
}

#[test]
fn a_json_body_on_its_own_has_templates_but_no_names() {
    let decode = |text: &str| {
        let body = syntax::parse_json(&Source::new("spec", text))?;
        decode_body(&body, &holding(Nested::new(Nesting::List, leaf())), Memory::new(""), false)
    };
    assert_eq!(decode(r#"{"b": {"n": "${abs(-1)}"}}"#).unwrap(), decode(r#"{"b": [{"n": 1}]}"#).unwrap());
    assert_eq!(summaries(&decode(r#"{"b": {"n": "${var.n}"}}"#).unwrap_err()), ["Unknown variable"]);
}
