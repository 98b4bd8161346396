//! The two syntaxes. Expected values were taken from OpenTofu 1.11.5.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use terrane_hcl::syntax::lexer::{Mode, tokenize};
use terrane_hcl::syntax::{self, MAX_DEPTH};
use terrane_model::Source;

use crate::stand_in::{load, plan, summaries};

/// An expression, and its value as JSON.
const VALUES: &[(&str, &str)] = &[
    ("1 + 2 * 3 - 4 / 2", "5"),
    ("10 - 3 - 2", "5"),
    ("-[1, 2][1] % 3", "-2"),
    ("1 < 2 == 3 > 4", "false"),
    ("true || false && false", "true"),
    ("false ? 1 : true ? 2 : 3", "2"),
    ("18446744073709551616", "18446744073709551616"),
    ("9007199254740993.0", "9007199254740993"),
    ("1e400 / 1e399", "10"),
    ("1e-400 > 0", "true"),
    ("{ a = 1, a = 2 }", r#"{"a":2}"#),
    ("{ null = 1, true : 2\n (\"a\") = 3, 4 = 4 }", r#"{"4":4,"a":3,"null":1,"true":2}"#),
    ("[{ a = [1, 2] }, { a = [3, 4] }][*].a[0]", "[1,3]"),
    ("[{ a = [1, 2] }, { a = [3, 4] }].*.a[0]", "[1,2]"),
    ("[{ a = 1 }].0.a", "1"),
    ("[null[*], 1[*]]", "[[],[1]]"),
    ("{ for i, s in [\"a\", \"b\", \"a\"] : s => i... if i != 1 }", r#"{"a":[0,2]}"#),
    ("max([1, 3]...) /* one */ + ( # two\n 1 // three\n)", "4"),
    (r#""\t\"\\ \u00e9\U0001F600 $${a} %%{b} $$ 1% $$${c}""#, r#""\t\"\\ é😀 ${a} %{b} $$ 1% $${c}""#),
    (r#"["${1}", "${1}${""}", "${"${[]}"}"]"#, r#"[1,"1",[]]"#),
    (r#""a ${~ 1 ~} b%{ if false }c%{~ else ~} d %{ endif }""#, r#""a1bd ""#),
    ("<<E\n a\\n\n E y\n  E\n", r#"" a\\n\n E y\n""#),
    ("<<E\r\na\r\nE\r\n", r#""a\r\n""#),
    ("<<E\nE\n", r#""""#),
    ("<<E\n${1}\nE\n", r#""1\n""#),
    ("<<-E\n    a\n\n      \n  b\n E\n", r#""  a\n\n      \nb\n""#),
    ("<<-E\n  a\n${1}\n  E\n", r#""  a\n1\n""#),
    ("<<-E\n  %{ if true }\n    a\n  %{ endif }\n  E\n", r#""\n  a\n\n""#),
    ("<<-E\n  %{ for i in [1, 2] ~}\n  n${i}\n  %{ endfor ~}\n  E\n", r#""  n1\n  n2\n""#),
    ("<<E\na \n \n${~ 1 ~} \n b\nE\n", r#""a \n1 b\n""#),
    ("<<A\n${<<B\nA\nB\n}A\nA\n", r#""A\nA\n""#),
];

#[test]
fn expressions_have_tofus_values() {
    for (text, expected) in VALUES {
        assert_eq!(plan(&format!("output \"v\" {{\n value = {text}\n}}\n")).output("v"), *expected, "{text}");
    }
}

#[test]
fn a_byte_order_mark_is_skipped_in_both_syntaxes() {
    assert_eq!(plan("\u{feff}output \"v\" { value = 1 }\r\n").output("v"), "1");
    assert_eq!(plan("-- a.tf.json --\n\u{feff}{\"output\": {\"v\": {\"value\": 1}}}").output("v"), "1");
}

#[test]
fn parsing_goes_on_after_each_mistake() {
    let text = "a = \"open\nb {\n  c = (1\n}\nd = 1 2\ne {\n  f = 'x'\n  g = 1 & 2\n}\nh = 1\n";
    let problems = syntax::parse(&Source::new("a.tf", text)).unwrap_err();
    let found: Vec<_> =
        problems.iter().map(|problem| (problem.span.as_ref().unwrap().start().line, &*problem.summary)).collect();
    assert_eq!(
        found,
        [
            (1, "Invalid multi-line string"),
            (4, "Unbalanced parentheses"),
            (5, "Missing newline after argument"),
            (7, "Invalid character"),
            (8, "Unsupported operator"),
        ]
    );
}

const NESTINGS: [(&str, &str); 9] = [
    ("(", ")"),
    ("[", "]"),
    ("{a=", "}"),
    ("-", ""),
    ("try(", ")"),
    ("\"a${", "}\""),
    ("true?1:", ""),
    ("[for a in [1]:", "]"),
    ("", "[*]"),
];

#[test]
fn deep_nesting_is_refused_and_the_deepest_allowed_is_evaluated() {
    for (open, close) in NESTINGS {
        let nested = |depth| format!("output \"v\" {{ value = {}1{} }}", open.repeat(depth), close.repeat(depth));
        assert_eq!(summaries(&load(&nested(10_000)).err().unwrap()), ["Nesting too deep"], "{open}{close}");
        assert!(!plan(&nested(MAX_DEPTH - 3)).output("v").is_empty());
    }
    for text in ["a {\n".repeat(10_000), format!("a = \"{}\"", "%{if true}".repeat(10_000))] {
        assert_eq!(summaries(&load(&text).err().unwrap())[0], "Nesting too deep");
    }
    assert_eq!(
        summaries(&load(&format!("-- a.tf.json --\n{}", "[".repeat(10_000))).err().unwrap()),
        ["Nesting too deep"]
    );
}

#[test]
fn a_long_sum_is_not_deep() {
    assert_eq!(plan(&format!("output \"v\" {{ value = 0{} }}", " + 1".repeat(10_000))).output("v"), "10000");
}

#[test]
fn a_template_that_includes_itself_is_refused() {
    let walked = plan("output \"v\" { value = templatefile(\"t\", {}) }\n-- t --\n${templatefile(\"t\", {})}");
    assert!(walked.problems.to_string().contains("too deeply"), "{}", walked.problems);
}

/// Found by fuzzing.
#[test]
fn formatting_does_not_join_an_index_to_the_number_before_it() {
    for (text, expected) in [("b.0 . 1", "b.0. 1"), ("b.0 . e1", "b.0. e1"), ("b.0 . e", "b.0.e")] {
        assert_eq!(syntax::format(&Source::new("a.tf", format!("a = {text}"))).unwrap(), format!("a = {expected}"));
    }
}

const FRAGMENTS: &[&str] = &[
    "a", "é", "for", "in", "if", "1", "1.", "e", " ", "\n", "\r\n", "\r", "=", "=>", "{", "}", "[", "]", "(", ")",
    "\"", "\\", "${", "%{", "$", "~}", "<<E\n", "<<-E\n", "E\n", ".", "*", "...", ",", ":", "::", "?", "-", "#", "/*",
    "*/", "endif",
];

fn seeded() -> ProptestConfig {
    ProptestConfig { cases: 3000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() }
}

fn jumble() -> impl Strategy<Value = String> {
    prop::collection::vec(prop::sample::select(FRAGMENTS), 0..24).prop_map(|parts| parts.concat())
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn only_spaces_lie_between_tokens(text in jumble()) {
        let mut end = 0;
        for token in tokenize(&text, Mode::Code) {
            prop_assert!(text[end..token.range.start].bytes().all(|gap| gap == b' '));
            end = token.range.end;
        }
        prop_assert_eq!(end, text.len());
    }

    #[test]
    fn any_text_is_parsed_or_refused_with_a_place(text in jumble()) {
        let (argument, bare) = (Source::new("a.tf", format!("a = {text}")), Source::new("a", text));
        let bodies = [syntax::parse_native(&argument).err(), syntax::parse_json(&bare).err()];
        for refusal in bodies.into_iter().chain([syntax::parse_template(&bare).err()]).flatten() {
            prop_assert!(refusal.has_errors() && refusal.iter().all(|problem| problem.span.is_some()));
        }
    }
}
