//! Manifests: their mistakes, and the form in which they are sent.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde_json::Value as Json;
use terrane_model::value::{Path, Step, Value, json};
use terrane_model::{Diagnostic, Diagnostics};

use crate::identity::{Identity, Reference};
use crate::resource::LAST_APPLIED;

const INVALID: &str = "Invalid Kubernetes manifest";

/// What an exported object carries, but only the server may set.
const SERVER_METADATA: [&str; 6] =
    ["creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid"];

/// The annotations of an exported object that only the server, a controller or kubectl sets.
const SERVER_ANNOTATIONS: [&str; 3] =
    [LAST_APPLIED, "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"];

/// The path of a field of the manifest, from the resource.
pub(crate) fn path<'a>(keys: impl IntoIterator<Item = &'a str>) -> Path {
    ["manifest"].into_iter().chain(keys).map(|key| Step::Attribute(key.into())).collect()
}

/// Finds the mistakes that need no server. What is unknown passes.
pub(crate) fn validate(manifest: &Value) -> Diagnostics {
    let mut problems = Diagnostics::new();
    let mut report = |keys: &[&str], fault: &str| {
        let error = Diagnostic::error(INVALID, format!("The manifest's {} {fault}.", keys.join(".")));
        problems.push(Diagnostic { path: Some(Box::new(path(keys.iter().copied()))), ..error });
    };
    for keys in [&["apiVersion"][..], &["kind"], &["metadata", "name"], &["metadata", "namespace"]] {
        let found =
            keys.iter().try_fold(manifest, |value, key| if value.is_known() { value.get(key) } else { Some(value) });
        let slashes = usize::from(keys == ["apiVersion"]);
        match found.filter(|value| !value.is_null()).map(|value| (value.is_known(), value.as_str())) {
            Some((false, _)) => {}
            None | Some((_, Some(""))) if keys.ends_with(&["namespace"]) => {}
            None | Some((_, Some(""))) => report(keys, "is required"),
            Some((_, None)) => report(keys, "must be a string; put it in quotes"),
            Some((_, Some(text))) => {
                if text.matches('/').count() > slashes || text.split('/').any(|part| matches!(part, "" | "." | "..")) {
                    report(keys, "is not a valid name");
                }
            }
        }
    }
    if [("apiVersion", "v1"), ("kind", "Secret")]
        .iter()
        .all(|(k, v)| manifest.get(k).and_then(Value::as_str) == Some(v))
    {
        // The server's own messages would quote the values.
        for field in ["data", "stringData"] {
            let Some(all) = manifest.get(field).filter(|all| all.is_known() && !all.is_null()) else { continue };
            let Some(entries) = all.entries() else {
                report(&[field], "must be a map");
                continue;
            };
            for (key, value) in entries.iter().filter(|(_, value)| value.is_known() && !value.is_null()) {
                match value.as_str() {
                    None => report(&[field, key], "must be a string; put it in quotes"),
                    Some(text) if field == "data" && BASE64.decode(text.replace(['\r', '\n'], "")).is_err() => {
                        report(&[field, key], "is not base64; plain text belongs in stringData");
                    }
                    Some(_) => {}
                }
            }
        }
    }
    problems
}

/// A wholly known value as JSON.
pub(crate) fn to_json(value: &Value) -> Result<Json, Diagnostic> {
    let text = json::encode_plain(value).map_err(|error| Diagnostic::from_error(INVALID, &error))?;
    serde_json::from_str(&text).map_err(|error| Diagnostic::from_error(INVALID, &error))
}

/// The manifest that only names an object. It stands for what was last applied to one that is imported.
pub(crate) fn naming(reference: &Reference) -> Value {
    let Identity { kind, namespace, name, .. } = &reference.identity;
    let namespace = namespace.as_ref().map(|namespace| ("namespace", Value::string(namespace)));
    Value::object([
        ("apiVersion", reference.api_version().into()),
        ("kind", Value::string(kind)),
        ("metadata", Value::object([("name", Value::string(name))].into_iter().chain(namespace))),
    ])
}

/// What is sent to the server for `manifest`, which `reference` names.
pub(crate) fn body(manifest: &Value, reference: &Reference) -> Result<Json, Diagnostic> {
    let mut body = to_json(manifest)?;
    drop_null_timestamps(&mut body);
    drop_placeholders(&mut body, &reference.identity);
    let Some(fields) = body.as_object_mut() else { return Ok(body) };
    if fields.get("status").is_some_and(is_blank) {
        fields.remove("status");
    }
    if let Some(Json::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|key, _| key != "namespace" && !SERVER_METADATA.contains(&key.as_str()));
        if let Some(Json::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.retain(|key, _| !SERVER_ANNOTATIONS.contains(&key.as_str()));
        }
        metadata.extend(reference.identity.namespace.clone().map(|name| ("namespace".into(), name.into())));
    }
    // The server would merge `stringData` into `data` without recording an owner, and so never prune a key.
    if reference.identity.is_secret()
        && let Some(Json::Object(plain)) = fields.remove("stringData")
    {
        let mut data = fields.get("data").and_then(Json::as_object).cloned().unwrap_or_default();
        data.extend(plain.into_iter().map(|(key, text)| (key, BASE64.encode(text.as_str().unwrap_or("")).into())));
        fields.insert("data".into(), data.into());
    }
    Ok(body)
}

/// Leaves out what manifests commonly hold in the place of a value that a controller writes. Applying it would be a
/// conflict with that controller, or would undo its work.
fn drop_placeholders(body: &mut Json, identity: &Identity) {
    let drop_authority = |parent: Option<&mut Json>| {
        if let Some(Json::Object(fields)) = parent {
            // The last is a line break in base64, as kubebuilder writes it.
            fields.retain(|key, value| key != "caBundle" || !matches!(value.as_str(), None | Some("" | "Cg==")));
        }
    };
    match (&*identity.group, &*identity.kind) {
        ("rbac.authorization.k8s.io", "ClusterRole") if !is_blank(&body["aggregationRule"]) => {
            if let Some(fields) = body.as_object_mut() {
                fields.remove("rules");
            }
        }
        ("admissionregistration.k8s.io", _) => {
            let webhooks = body.get_mut("webhooks").and_then(Json::as_array_mut).into_iter().flatten();
            for webhook in webhooks {
                drop_authority(webhook.get_mut("clientConfig"));
            }
        }
        ("apiextensions.k8s.io", _) => drop_authority(body.pointer_mut("/spec/conversion/webhook/clientConfig")),
        ("apiregistration.k8s.io", _) => drop_authority(body.get_mut("spec")),
        _ => {}
    }
}

/// Removes `creationTimestamp: null`. Go writes it into every template's metadata, where a custom resource's schema may
/// refuse it.
fn drop_null_timestamps(json: &mut Json) {
    match json {
        Json::Object(fields) => {
            fields.retain(|key, value| key != "creationTimestamp" || !value.is_null());
            for field in fields.values_mut() {
                drop_null_timestamps(field);
            }
        }
        Json::Array(items) => {
            for item in items {
                drop_null_timestamps(item);
            }
        }
        _ => {}
    }
}

/// Null, or a map of nothing else.
pub(crate) fn is_blank(json: &Json) -> bool {
    json.is_null() || json.as_object().is_some_and(|fields| fields.values().all(is_blank))
}

/// Whether two manifests differ only in nulls and empty maps. Those can matter, as `emptyDir: {}` does, so only a
/// dry run can tell that the two mean the same.
pub(crate) fn alike(a: &Json, b: &Json) -> bool {
    match (a, b) {
        (Json::Object(x), Json::Object(y)) => {
            x.iter().all(|(key, value)| alike(value, &b[key]))
                && y.iter().all(|(key, value)| x.contains_key(key) || is_blank(value))
        }
        (Json::Array(x), Json::Array(y)) => x.len() == y.len() && x.iter().zip(y).all(|(a, b)| alike(a, b)),
        _ => a == b || is_blank(a) && is_blank(b),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::alike;

    #[test]
    fn manifests_as_deep_as_a_definitions_schema_are_compared() {
        let deep = |leaf| (0..100).fold(leaf, |inner, _| json!({"properties": inner}));
        assert!(alike(&deep(json!({"a": 1, "b": null})), &deep(json!({"a": 1, "c": {}}))));
        assert!(!alike(&deep(json!({"a": 1})), &deep(json!({"a": 1, "c": 0}))));
    }
}
