//! Recognises the namespace that holds a state among the objects of that state.

use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, Client, ResourceExt};
use terrane_model::value::Value;

use super::connection::with_retries;

/// Whether `object`, of the resource type `kind`, is the namespace `name` of the cluster that `client` reaches.
///
/// Another cluster may have one of the same name. Only their uids tell them apart, so if either uid is unknown,
/// the answer is yes.
pub(super) async fn holds_state(client: Client, name: &str, kind: &str, object: &Value) -> bool {
    let Some(metadata) = metadata(kind, object) else { return false };
    if text(metadata, "name") != Some(name) {
        return false;
    }
    let Some(uid) = text(metadata, "live_uid").or_else(|| text(metadata, "uid")) else { return true };
    let namespaces = Api::<Namespace>::all(client);
    match with_retries(|| namespaces.get_metadata(name)).await {
        Ok(ours) => ours.uid().as_deref() == Some(uid),
        Err(_) => true,
    }
}

/// The part of `object` that has its name and its uid, if `object` is a namespace.
fn metadata<'a>(kind: &str, object: &'a Value) -> Option<&'a Value> {
    match kind {
        "kubernetes_namespace" | "kubernetes_namespace_v1" => object.get("metadata")?.elements()?.first(),
        "kubectl_manifest" if text(object, "kind") == Some("Namespace") => Some(object),
        // `kubernetes_manifest`, and the objects of a Spec.
        _ => {
            let live = object.get("manifest").and(object.get("object"))?;
            if text(live, "kind") == Some("Namespace") { live.get("metadata") } else { None }
        }
    }
}

fn text<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object.get(name)?.as_str().filter(|text| !text.is_empty())
}
