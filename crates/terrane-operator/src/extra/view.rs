//! What a module sees of an object. Any change of that starts a run, so it lacks what changes for no reason.

use kube::Resource;
use serde_json::{Value as Json, json};
use terrane_select::Requirement;

use crate::api::Configuration;
use crate::configuration::is_whole_output;

/// The annotation in which kubectl keeps a copy of the whole object.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// `object`, which was found for `requirement`, as it goes into a variable.
pub(super) fn as_input(mut object: Json, requirement: &Requirement) -> Json {
    let Some(fields) = object.as_object_mut() else { return object };
    // The items of a built-in kind's list lack these, and those of its watch have them.
    fields.insert("apiVersion".into(), requirement.api_version.as_str().into());
    fields.insert("kind".into(), requirement.kind.as_str().into());
    if let Some(Json::Object(metadata)) = fields.get_mut("metadata") {
        metadata.retain(|name, value| match (name.as_str(), value) {
            ("resourceVersion" | "managedFields", _) => false,
            ("annotations", Json::Object(annotations)) => {
                annotations.remove(LAST_APPLIED);
                !annotations.is_empty()
            }
            _ => true,
        });
    }
    if is_configuration(&object) {
        // Its times and conditions change with every run, and its outputs are there only while it is Available.
        let status = &object["status"];
        let generation = &object["metadata"]["generation"];
        let is_available = status["apply"]["state"] == "Available" && status["observedGeneration"] == *generation;
        let mut outputs = status["apply"]["outputs"].as_object().cloned().unwrap_or_default();
        // A module would take a placeholder for the value.
        outputs.retain(|_, output| output["value"].as_str().is_none_or(is_whole_output));
        let available = json!({ "apply": { "state": "Available", "outputs": outputs } });
        object["status"] = if is_available { available } else { Json::Null };
    }
    object
}

fn is_configuration(object: &Json) -> bool {
    let group = object["apiVersion"].as_str().and_then(|version| Some(version.split_once('/')?.0));
    object["kind"] == *Configuration::kind(&()) && group == Some(&Configuration::group(&()))
}

/// Whether it is a Configuration whose current spec has not been applied, so that its outputs cannot be read.
pub(crate) fn is_unavailable(object: &Json) -> bool {
    is_configuration(object) && object["status"].is_null()
}

/// Whether it is a Secret.
pub(crate) fn is_secret(object: &Json) -> bool {
    object["apiVersion"] == "v1" && object["kind"] == "Secret"
}
