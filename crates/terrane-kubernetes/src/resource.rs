//! The resource type: its schema, and its values taken apart.

use std::sync::{Arc, LazyLock};

use serde_json::Value as Json;
use terrane_model::value::{Number, Str, Type, Value};
use terrane_model::{Attribute, Block, Diagnostic, Mode, ProviderSchema, Schema, repeats_secret_data};

use crate::TYPE_NAME;
use crate::identity::Reference;

/// kubectl's annotation that repeats the whole manifest, a Secret's data included.
pub(crate) const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

static PROVIDER: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let text = || Attribute::optional(Type::String);
    let content = Attribute { sensitive: true, ..text() };
    let block = Block::of([("context", text()), ("kubeconfig_content", content), ("kubeconfig_paths", text())]);
    Arc::new(Schema { version: 0, block })
});

static RESOURCE: LazyLock<Arc<Schema>> = LazyLock::new(|| {
    let block = Block::of([
        ("id", Attribute::computed(Type::String)),
        ("manifest", Attribute::required(Type::Dynamic)),
        ("object", Attribute { echoes: Some("manifest".into()), ..Attribute::computed(Type::Dynamic) }),
        ("secret_data", Attribute { sensitive: true, ..Attribute::computed(Type::Dynamic) }),
    ]);
    Arc::new(Schema { version: 0, block })
});

pub(crate) struct KubernetesSchema;

impl ProviderSchema for KubernetesSchema {
    fn provider(&self) -> Arc<Schema> {
        Arc::clone(&PROVIDER)
    }

    fn resource(&self, mode: Mode, kind: &str) -> Option<Arc<Schema>> {
        (mode == Mode::Managed && kind == TYPE_NAME).then(|| Arc::clone(&RESOURCE))
    }

    fn type_names(&self, mode: Mode) -> Vec<Str> {
        if mode == Mode::Managed { vec![TYPE_NAME.into()] } else { Vec::new() }
    }
}

pub(crate) fn ty() -> &'static Type {
    RESOURCE.block.ty()
}

pub(crate) fn absent() -> Value {
    Value::null(ty().clone())
}

/// A value of the resource type.
#[derive(Clone)]
pub(crate) struct Resource {
    pub(crate) id: Value,
    pub(crate) manifest: Value,
    /// The object, with a Secret's data in its place. Null if it has never been read.
    pub(crate) object: Value,
}

impl Resource {
    /// What is known of an object before its server has been asked.
    pub(crate) fn unchecked(manifest: &Value) -> Self {
        Self { id: Value::unknown(Type::String), manifest: manifest.clone(), object: Value::dynamic() }
    }

    /// Absent if `value` is null.
    pub(crate) fn of(value: &Value) -> Option<Self> {
        let mut object = value.get("object")?.clone();
        let data = value.get("secret_data").filter(|data| !data.is_null());
        if let (Some(mut fields), Some(data)) = (object.entries().cloned(), data) {
            fields.insert("data".into(), data.clone());
            object = Value::object(fields);
        }
        Some(Self { id: value.get("id")?.clone(), manifest: value.get("manifest")?.clone(), object })
    }

    /// What the server holds for a manifest.
    pub(crate) fn found(manifest: Value, reference: &Reference, object: Json) -> Self {
        Self { id: reference.id().into(), manifest, object: to_value(&content(object)) }
    }

    pub(crate) fn reference(&self) -> Result<Reference, Diagnostic> {
        let detail = "The stored manifest lacks an apiVersion, a kind or a name. Remove it from the state.";
        Reference::of(&self.manifest).ok_or_else(|| Diagnostic::error("Invalid Kubernetes manifest", detail))
    }

    pub(crate) fn uid(&self) -> Option<&str> {
        self.object.get("metadata")?.get("uid")?.as_str()
    }

    pub(crate) fn into_value(self) -> Value {
        let Self { id, manifest, mut object } = self;
        let could_be = |key, text| manifest.get(key).and_then(Value::as_str).is_none_or(|found| found == text);
        let mut data = None;
        if could_be("apiVersion", "v1") && could_be("kind", "Secret") {
            data = (!object.is_known()).then(Value::dynamic);
            if let Some(mut fields) = object.entries().cloned() {
                data = fields.remove("data");
                object = Value::object(fields);
            }
        }
        let data = data.unwrap_or(Value::null(Type::Dynamic));
        Value::object([("id", id), ("manifest", manifest), ("object", object), ("secret_data", data)])
    }
}

/// An object without the server's bookkeeping, which can change while nothing else does.
pub(crate) fn content(mut object: Json) -> Json {
    let is_secret = object["apiVersion"] == "v1" && object["kind"] == "Secret";
    let kind = object["kind"].clone();
    // Other tools keep the manifest in an annotation too, and no sensitive mark reaches into that.
    let is_copy = |text: &str| {
        is_secret && repeats_secret_data(text)
            || text.starts_with('{') && text.parse::<Json>().is_ok_and(|copy| copy["kind"] == kind)
    };
    if let Some(Json::Object(metadata)) = object.get_mut("metadata") {
        metadata.retain(|key, _| !matches!(&**key, "generation" | "managedFields" | "resourceVersion" | "selfLink"));
        if let Some(Json::Object(annotations)) = metadata.get_mut("annotations") {
            annotations.remove(LAST_APPLIED);
            annotations.retain(|_, text| !text.as_str().is_some_and(is_copy));
            if annotations.is_empty() {
                metadata.remove("annotations");
            }
        }
    }
    object
}

pub(crate) fn uid(object: &Json) -> Option<&str> {
    object["metadata"]["uid"].as_str()
}

pub(crate) fn version(object: &Json) -> Option<&str> {
    object["metadata"]["resourceVersion"].as_str()
}

pub(crate) fn is_terminating(object: &Json) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(crate) fn to_value(json: &Json) -> Value {
    match json {
        Json::Null => Value::null(Type::Dynamic),
        Json::Bool(truth) => (*truth).into(),
        // By way of its digits, so that it is the same number when the state is read back.
        Json::Number(number) => number.to_string().parse::<Number>().map_or(Value::null(Type::Dynamic), Value::from),
        Json::String(text) => Value::string(text),
        Json::Array(items) => Value::tuple(items.iter().map(to_value)),
        Json::Object(fields) => Value::object(fields.iter().map(|(key, value)| (key.as_str(), to_value(value)))),
    }
}
