//! Sets of fields, in the form of `managedFields[].fieldsV1`. All of it is pure.
//!
//! A set is a tree of maps. A key is `f:NAME` for a field, `k:{"name":"web"}` or `v:VALUE` for a list's element, or
//! `.` for the node itself. A node without children is a member.

use serde_json::{Map, Value as Json, json};

use crate::manifest::is_blank;

fn children(set: &Json) -> impl Iterator<Item = (&String, &Json)> {
    set.as_object().into_iter().flatten().filter(|(key, _)| *key != ".")
}

pub(crate) fn is_leaf(set: &Json) -> bool {
    children(set).next().is_none()
}

pub(crate) fn unite(all: &mut Json, more: &Json) {
    let (Some(all), Some(more)) = (all.as_object_mut(), more.as_object()) else { return };
    for (key, within) in more {
        unite(all.entry(key).or_insert_with(|| json!({})), within);
    }
}

/// Takes out of `set` the fields that the manifest `last` has and the manifest `next` lacks, and gives them.
pub(crate) fn take_dropped(set: &mut Json, last: &Json, next: &Json) -> Json {
    let mut taken = Map::new();
    let Some(set) = set.as_object_mut() else { return taken.into() };
    set.retain(|key, within| {
        let was = part(last, key);
        let is = part(next, key);
        if was.is_null() {
            return true;
        }
        if is.is_null() && (is_leaf(within) || goes_whole(key) && !is_blank(was)) {
            taken.insert(key.clone(), within.take());
            return false;
        }
        let below = take_dropped(within, was, is);
        if is_leaf(&below) {
            return true;
        }
        taken.insert(key.clone(), below);
        // A node that has lost all its children would otherwise become a member.
        !is_leaf(within) || !is.is_null() && within.get(".").is_some()
    });
    taken.into()
}

/// Whether all that is below `key` goes with it. A list's element, a probe or a hook is invalid if only its defaults
/// are left. Elsewhere fields are independent, as labels, limits and the elements of a list are.
fn goes_whole(key: &str) -> bool {
    key.starts_with("k:") || key.ends_with("Probe") || matches!(key, "f:postStart" | "f:preStop")
}

/// The part of an object or a manifest that `key` stands for, or null.
fn part<'a>(json: &'a Json, key: &str) -> &'a Json {
    match (json, key.strip_prefix("f:")) {
        (Json::Array(items), None) => items.iter().find(|item| selects(key, item)).unwrap_or(&Json::Null),
        (_, Some(name)) => &json[name],
        _ => &Json::Null,
    }
}

/// Removes from `object` the fields of `released` in which `kept` has no part, as the server's pruning does.
pub(crate) fn prune(object: &mut Json, released: &Json, kept: &Json) {
    for (key, below) in children(released) {
        match (&mut *object, key.strip_prefix("f:"), kept.get(key)) {
            (Json::Object(fields), Some(name), None) => {
                fields.remove(name);
            }
            (Json::Object(fields), Some(name), Some(kept)) => {
                if let Some(field) = fields.get_mut(name) {
                    prune(field, below, kept);
                }
            }
            (Json::Array(items), _, None) => items.retain(|item| !selects(key, item)),
            (Json::Array(items), _, Some(kept)) => {
                for item in items.iter_mut().filter(|item| selects(key, item)) {
                    prune(item, below, kept);
                }
            }
            _ => {}
        }
    }
}

fn selects(key: &str, item: &Json) -> bool {
    match key.split_once(':').map(|(prefix, text)| (prefix, text.parse::<Json>())) {
        Some(("k", Ok(Json::Object(keys)))) => keys.iter().all(|(name, value)| has_key(item, name, value)),
        Some(("v", Ok(value))) => *item == value,
        _ => false,
    }
}

/// Whether a list's element has `value` for one of the keys that identify it. A manifest may leave a default out.
pub(crate) fn has_key(item: &Json, name: &str, value: &Json) -> bool {
    match &item[name] {
        Json::Null => *value == if name == "protocol" { "TCP" } else { "" },
        given => given == value,
    }
}

/// The members of `before` that `after` lacks, written as the server writes them: `.spec.ports[port=80].name`.
pub(crate) fn lost(before: &Json, after: &Json) -> Vec<String> {
    let mut paths = Vec::new();
    for (key, within) in children(before) {
        if !is_leaf(within) {
            paths.extend(lost(within, &after[key]).into_iter().map(|rest| step(key) + &rest));
        } else if after.get(key).is_none() {
            paths.push(step(key));
        }
    }
    paths
}

fn step(key: &str) -> String {
    let (prefix, text) = key.split_once(':').unwrap_or(("f", key));
    match (prefix, text.parse::<Json>()) {
        ("f", _) => format!(".{text}"),
        ("k", Ok(Json::Object(keys))) => {
            let pairs: Vec<_> = keys.iter().map(|(name, value)| format!("{name}={value}")).collect();
            format!("[{}]", pairs.join(","))
        }
        _ => format!("[={text}]"),
    }
}
