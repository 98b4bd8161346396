//! Promises that hold for functions and operators on any arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use terrane_hcl::{DiskFiles, evaluate_with};
use terrane_model::value::{Marks, Path, Type, Value};

/// Expressions over the strings `s` and `t`, numbers `n` and `k`, bool `b`, lists `l` and `j`, and map `m`.
const EXPRESSIONS: &str = r#"n + k; n - k; n * k; n / k; n % k; -n; n < k; n >= k; s == t; l != j; !b; b && n < k; b || s == t
b ? n : k; b ? l : j; "a-${s}" == t; "${s}${n}"; l[n]; m[s]; [for v in l : v if v != s]; { for v in l : v => n... }; l[*]
abs(n); ceil(n / 2); floor(n / 2); signum(n); max(n, k); min(n, k); pow(n, k); log(n, k); range(n); sum([n, k]); parseint(s, 16)
upper(s); lower(s); title(s); strrev(s); chomp(s); trimspace(s); trim(s, t); trimprefix(s, t); trimsuffix(s, t); indent(n, s)
startswith("a-${s}", t); endswith(s, t); strcontains(s, t); substr(s, n, k); split(s, t); join(s, l); replace(s, t, "x")
regex(s, t); regexall(s, t); format("a-%s%d", s, n) == t; formatlist("%s%s", l, s); length("a-${s}") > n; length(l) < n
alltrue([b, n < k]); anytrue([b, n < k]); chunklist(l, n); coalesce(s, t); coalescelist(l, j); compact(l); concat(l, j)
contains(l, s); contains(toset(l), s); distinct(l); element(l, n); flatten([l, [j]]); index(l, s); matchkeys(l, l, j); one(l)
reverse(l); reverse(toset(l)); slice(l, n, k); sort(l); keys(m); values(m); lookup(m, s, t); merge(m, { a = s }); zipmap(l, j)
transpose({ a = l, b = j }); setunion(l, j); setintersection(l, j); setsubtract(l, j); setproduct(l, j); length(toset(l)) == n
length(setproduct(toset(l), j)) > n; toset(l) == toset(j); tolist(toset(l)); tomap({ a = s, b = n }); tostring(n); tonumber(s)
jsonencode(l) == s; jsondecode(s); yamlencode(m); yamldecode(s); csvdecode(s); base64encode(s); urlencode(s); urldecode(s)
md5(s); sha256(s); uuidv5("dns", s); basename(s); dirname(s); cidrhost("10.0.0.0/8", n); cidrsubnet("10.0.0.0/8", n, k)
templatestring("$${a}!", { a = s }); try(l[n], s)"#;

fn inputs() -> impl Strategy<Value = Value> {
    let text = || prop::sample::select(vec!["", "a", "b", "1", "a-", "a-b", "\u{301}"]).prop_map(Value::from);
    let number = || (-1..4i64).prop_map(Value::from);
    let list = || prop::collection::vec(text(), 0..3).prop_map(|items| Value::list(Type::String, items));
    let map = prop::collection::btree_map("[ab]", text(), 0..3).prop_map(|entries| Value::map(Type::String, entries));
    (text(), text(), number(), number(), any::<bool>(), list(), list(), map).prop_map(|(s, t, n, k, b, l, j, m)| {
        Value::object([("s", s), ("t", t), ("n", n), ("k", k), ("b", b.into()), ("l", l), ("j", j), ("m", m)])
    })
}

/// The path of each input and of each of its elements.
fn places(inputs: &Value) -> Vec<Path> {
    let below = |(step, input): (_, &Value)| {
        let path = Path(vec![step]);
        input.children().map(|(step, _)| path.join(step)).chain([path.clone()]).collect::<Vec<_>>()
    };
    inputs.children().flat_map(below).collect()
}

fn rewritten(value: &Value, path: &[terrane_model::value::Step], rewrite: &dyn Fn(&Value) -> Value) -> Value {
    let Some((first, rest)) = path.split_first() else { return rewrite(value) };
    let mut steps = value.children().map(|(step, _)| step);
    value.map_children(|child| {
        if steps.next().as_ref() == Some(first) { rewritten(child, rest, rewrite) } else { child.clone() }
    })
}

fn evaluate(text: &str, inputs: &Value) -> Option<Value> {
    let variables: BTreeMap<_, _> = inputs.entries()?.clone();
    evaluate_with(text, Arc::new(DiskFiles::new("/")), &variables).ok()
}

/// Whether everything that `planned` claims is true of `actual`.
fn foretells(planned: &Value, actual: &Value) -> bool {
    match planned.ty() {
        _ if planned.is_wholly_known() => planned == actual,
        _ if !planned.is_known() => planned.is_untyped() || planned.could_become(actual),
        Type::Set(_) => planned.length_bounds().contains(actual.length_bounds().end()),
        _ => {
            planned.children().count() == actual.children().count()
                && planned
                    .children()
                    .all(|(step, part)| actual.child(&step).is_some_and(|other| foretells(part, other)))
        }
    }
}

/// Whether two results look the same to someone who may not see what is marked in the first.
fn alike_in_public(marked: &Value, other: &Value) -> bool {
    let steps = |value: &Value| value.children().map(|(step, _)| step).collect::<Vec<_>>();
    !marked.marks().is_empty()
        || !other.marks().is_empty()
        || marked == other
        || (marked.depth() > 0
            && steps(marked) == steps(other)
            && marked.children().zip(other.children()).all(|((_, a), (_, b))| alike_in_public(a, b)))
}

proptest! {
    #![proptest_config(Config { cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn making_an_input_unknown_never_changes_a_known_result(inputs in inputs(), place: prop::sample::Index) {
        let hidden = rewritten(&inputs, &place.get(&places(&inputs)).0, &|part| Value::unknown(part.ty()));
        for text in EXPRESSIONS.split([';', '\n']) {
            if let Some(actual) = evaluate(text, &inputs) {
                let planned = evaluate(text, &hidden);
                prop_assert!(planned.as_ref().is_some_and(|planned| foretells(planned, &actual)), "{text}: {planned:?} became {actual:?}");
            }
        }
    }

    #[test]
    fn whatever_depends_on_a_sensitive_input_is_sensitive(inputs in inputs(), others in inputs(), place: prop::sample::Index) {
        let place = place.get(&places(&inputs)).clone();
        let secret = |value: &Value| rewritten(&inputs, &place, &|_| value.clone().with_marks(Marks::SENSITIVE));
        let first = secret(inputs.at(&place).expect("it is one of the places"));
        let second = secret(others.at(&place).unwrap_or(&"other".into()));
        // Whether `try` falls back shows, as it does in OpenTofu.
        for text in EXPRESSIONS.split([';', '\n']).filter(|text| !text.contains("try(")) {
            if let (Some(a), Some(b)) = (evaluate(text, &first), evaluate(text, &second)) {
                prop_assert!(alike_in_public(&a, &b), "{text}: {a:?} and {b:?}");
            }
        }
    }
}
