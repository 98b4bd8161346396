//! The order of a set's elements. It is visible to users, through `tolist` and `for`, so it is OpenTofu's.

use std::cmp::Ordering;
use std::collections::HashSet;

use crate::text::push_quoted;
use crate::{Data, Notation, Value};

/// Sorts unmarked `items` and drops duplicates. An item that holds an unknown equals nothing, so it always stays.
pub(crate) fn arrange(mut items: Vec<Value>) -> Vec<Value> {
    if items.len() < 2 {
        return items;
    }
    if items.iter().all(|item| item.depth() == 0) {
        items.sort_by(compare_scalars);
        items.dedup_by(|a, b| a.is_known() && a == b);
    } else {
        let mut seen = HashSet::new();
        items.retain(|item| !item.is_wholly_known() || seen.insert(identity(item)));
        items.sort_by_cached_key(position);
    }
    items
}

/// Whether the arranged `items` include one equal to the wholly known `wanted`.
pub(crate) fn contains(items: &[Value], wanted: &Value) -> bool {
    if wanted.depth() == 0 {
        let index = items.partition_point(|item| compare_scalars(item, wanted).is_lt());
        let nearest = items.iter().take(index + 1).skip(index.saturating_sub(1));
        nearest.into_iter().any(|item| item == wanted)
    } else {
        let place = position(wanted);
        let tied = &items[items.partition_point(|item| position(item) < place)..];
        tied.iter().take_while(|item| position(item) == place).any(|item| item == wanted)
    }
}

/// Whether two wholly known sets of one type and size hold the same elements, in any order.
pub(crate) fn same_elements(a: &[Value], b: &[Value]) -> bool {
    let a: HashSet<_> = a.iter().map(identity).collect();
    b.iter().all(|item| a.contains(&identity(item)))
}

/// What containers sort by. It has only ten digits of each number; ties keep the order in which they were given.
fn position(item: &Value) -> (u8, String) {
    (rank(item), key(item, Some(10)))
}

fn rank(item: &Value) -> u8 {
    match item.data() {
        Data::Unknown(..) => 1,
        Data::Null(_) => 2,
        _ => 0,
    }
}

fn compare_scalars(a: &Value, b: &Value) -> Ordering {
    (rank(a), a.as_str(), a.as_number(), a.as_bool()).cmp(&(rank(b), b.as_str(), b.as_number(), b.as_bool()))
}

/// A text that two wholly known values of one type share only if they are equal.
pub(crate) fn identity(value: &Value) -> String {
    key(value, None)
}

fn key(value: &Value, digits: Option<u32>) -> String {
    let mut out = String::new();
    push_key(&mut out, value, digits);
    out
}

fn push_key(out: &mut String, value: &Value, digits: Option<u32>) {
    let (open, close) = match value.data() {
        Data::Unknown(..) => return out.push('?'),
        Data::Null(_) => return out.push('~'),
        Data::Bool(value) => return out.push(if *value { 'T' } else { 'F' }),
        Data::String(text) => return push_quoted(out, text),
        Data::Number(number) if digits.is_some() => return out.push_str(&number.to_text(Notation::General, digits)),
        Data::Number(number) => {
            return out.push_str(&number.to_i64().map_or_else(|| number.to_string(), |small| small.to_string()));
        }
        Data::List(_) | Data::Set(_) => ('[', ']'),
        Data::Map(_) => ('{', '}'),
        Data::Tuple(_) | Data::Object(_) => ('<', '>'),
    };
    out.push(open);
    for item in value.elements().unwrap_or_default() {
        push_key(out, item, digits);
        out.push(';');
    }
    for (name, item) in value.entries().into_iter().flatten() {
        if matches!(value.data(), Data::Map(_)) {
            push_quoted(out, name);
            out.push(':');
        }
        push_key(out, item, digits);
        out.push(';');
    }
    out.push(close);
}
