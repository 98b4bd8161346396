//! JSON merge patches (RFC 7386), in which null removes a field and a list is replaced whole. All of it is pure.

use serde_json::{Map, Value as Json};

/// The patch that gives `live` all of `wanted`, and takes from it what `last` has and `wanted` lacks.
pub(crate) fn three_way(last: &Json, wanted: &Json, live: &Json) -> Json {
    let Some(fields) = wanted.as_object() else { return wanted.clone() };
    let mut patch = Map::new();
    for (key, was) in last.as_object().into_iter().flatten().filter(|(key, _)| !fields.contains_key(*key)) {
        patch.extend(removal(was, &live[key]).map(|removal| (key.clone(), removal)));
    }
    for (key, value) in fields.iter().filter(|(key, value)| !value.is_null() || !last[*key].is_null()) {
        let change = if value.is_null() {
            removal(&last[key], &live[key])
        } else {
            Some(three_way(&last[key], value, &live[key]))
        };
        patch.extend(change.map(|change| (key.clone(), change)));
    }
    patch.into()
}

/// What removes `last` from `live`, but not what others have added to it.
fn removal(last: &Json, live: &Json) -> Option<Json> {
    match (last, live) {
        (Json::Null, _) | (_, Json::Null) => None,
        (Json::Object(was), Json::Object(fields)) => {
            let below = was.iter().filter_map(|(key, was)| Some((key.clone(), removal(was, &live[key])?)));
            let below: Map<_, _> = below.collect();
            let is_whole = fields.keys().all(|key| below.get(key).is_some_and(Json::is_null));
            Some(if is_whole { Json::Null } else { below.into() })
        }
        _ => Some(Json::Null),
    }
}

/// Has `patch` remove the field at a dotted `path`, if `live` has it and the patch does not speak of it. False if
/// that changes nothing.
pub(crate) fn remove_unmentioned(patch: &mut Json, path: &str, live: &Json) -> bool {
    let keys: Vec<_> = path.split('.').collect();
    let is_in = |all: &Json| keys.iter().try_fold(all, |within, key| within.get(key)).is_some();
    if !is_in(live) || is_in(patch) {
        return false;
    }
    let Some((last, parents)) = keys.split_last() else { return false };
    // The patch must set a sibling, such as `strategy.type`: that is what has made the field invalid.
    let parent = parents.iter().try_fold(patch, |within, key| within.get_mut(key)).and_then(Json::as_object_mut);
    parent.map(|parent| parent.insert((*last).into(), Json::Null)).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_the_last_manifest_set_is_removed() {
        let last = json!({"labels": {"ours": "1"}, "affinity": {"a": {"b": 1}}, "blank": null, "n": 1, "list": [1]});
        let live =
            json!({"labels": {"ours": "1", "theirs": "2"}, "affinity": {"a": {"b": 1}}, "blank": 1, "n": 1, "x": 1});
        let wanted = json!({"n": null, "x": null, "list": [2]});

        let patch = three_way(&last, &wanted, &live);

        assert_eq!(patch, json!({"labels": {"ours": null}, "affinity": null, "n": null, "list": [2]}));
    }
}
