//! The `checks` of a plan or a state.

use serde_json::{Value as Json, json};
use terrane_model::{CheckKind, CheckResult, CheckedObject, InstanceAddr};

use super::values;

pub(super) fn all(checks: &[CheckResult]) -> Vec<Json> {
    let mut sorted: Vec<_> = checks.iter().collect();
    sorted.sort_by_key(|check| &check.config_addr);
    sorted.into_iter().map(declaration).collect()
}

fn declaration(check: &CheckResult) -> Json {
    let mut address = place(check.object_kind, &check.config_addr);
    address["kind"] = match check.object_kind {
        CheckKind::Output => json!("output_value"),
        kind => json!(kind),
    };
    address["name"] = json!(check.config_addr.rsplit('.').next());
    if let Some(InstanceAddr { resource, .. }) = resource(check.object_kind, &check.config_addr) {
        address["mode"] = json!(resource.mode.as_str());
        address["type"] = json!(resource.type_name);
    }

    let mut objects: Vec<_> = check.objects.iter().flatten().collect();
    objects.sort_by_key(|object| &object.object_addr);
    let mut declaration = json!({"address": address, "status": check.status});
    if !objects.is_empty() {
        declaration["instances"] = objects.into_iter().map(|object| instance(check.object_kind, object)).collect();
    }
    declaration
}

fn instance(kind: CheckKind, object: &CheckedObject) -> Json {
    let mut instance = json!({"address": place(kind, &object.object_addr), "status": object.status});
    if let Some(key) = resource(kind, &object.object_addr).and_then(|addr| values::key(&addr.key)) {
        instance["address"]["instance_key"] = key;
    }
    let mut messages: Vec<_> = object.failure_messages.iter().collect();
    messages.sort();
    if !messages.is_empty() {
        instance["problems"] = messages.into_iter().map(|message| json!({"message": message})).collect();
    }
    instance
}

/// The address, and its module unless that is the root.
fn place(kind: CheckKind, address: &str) -> Json {
    let module = match resource(kind, address) {
        Some(instance) => instance.module.to_string(),
        // The others end in a keyword and a name, neither of which has a dot.
        None => address.rsplitn(3, '.').nth(2).unwrap_or_default().to_owned(),
    };
    if module.is_empty() { json!({"to_display": address}) } else { json!({"to_display": address, "module": module}) }
}

fn resource(kind: CheckKind, address: &str) -> Option<InstanceAddr> {
    (kind == CheckKind::Resource).then(|| address.parse().ok()).flatten()
}
