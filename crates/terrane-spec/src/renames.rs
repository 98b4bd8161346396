//! Finds Kubernetes objects whose id has changed, as it does with their API version.
//!
//! Otherwise the plan would adopt such an object under its new id, and delete it under its old one.

use std::collections::HashMap;

use terrane_model::value::{Value, json};
use terrane_model::{Attributes, InstanceKey, ModuleInstance, ModulePath, Move, ResourceAddr, State, TargetAddr};

use crate::document::{Details, Document, Manifest};
use crate::names;
use crate::program::address;

pub(crate) fn renames(document: &Document, state: &State) -> Vec<Move> {
    let declared = document.resources.iter().filter_map(|resource| match &resource.details {
        Details::Kubernetes(manifest) => Some((manifest.identity(), resource)),
        Details::Terraform(_) => None,
    });
    let declared: HashMap<_, _> = declared.collect();
    let moves = state.managed().filter_map(|(addr, object)| {
        let old = &addr.instance.resource;
        if &*old.type_name != ResourceAddr::KUBERNETES_TYPE || document.ids.contains_key(&names::id_of(&old.name)?) {
            return None;
        }
        let successor = declared.get(&stored_manifest(&object.attributes)?.identity()).copied()?;
        let to = TargetAddr { module: ModuleInstance::root(), resource: Some((address(successor), InstanceKey::None)) };
        Some(Move {
            module: ModulePath::root(),
            from: addr.instance.clone().into(),
            to,
            span: Some(successor.span.clone()),
        })
    });
    moves.collect()
}

fn stored_manifest(attributes: &Attributes) -> Option<Manifest> {
    let Attributes::Json(text) = attributes else { return None };
    let all = json::decode_plain(text).ok()?;
    // A dynamic attribute is stored as its value and its type.
    let manifest = all.get("manifest")?.get("value")?;
    let metadata = manifest.get("metadata")?;
    let text = |object: &Value, key| object.get(key).and_then(Value::as_str).map(String::from);
    Some(Manifest {
        api_version: text(manifest, "apiVersion")?,
        kind: text(manifest, "kind")?,
        namespace: text(metadata, "namespace").unwrap_or_default(),
        name: text(metadata, "name")?,
    })
}
