//! Schemas in the form that Kubernetes accepts.

use schemars::Schema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

use crate::Input;

impl Input {
    /// The CustomResourceDefinition that describes an Input to tools.
    pub fn crd() -> Value {
        let settings = SchemaSettings::openapi3().with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<Self>().to_value();
        // Kubernetes has its own schema for this field, and allows no other.
        schema["properties"]["metadata"] = json!({"type": "object"});
        let mut crd = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": "inputs.extra-resources.fn.crossplane.io"},
            "spec": {
                "group": "extra-resources.fn.crossplane.io",
                "names": {
                    "categories": ["crossplane"],
                    "kind": "Input",
                    "listKind": "InputList",
                    "plural": "inputs",
                    "singular": "input",
                },
                "scope": "Namespaced",
                "versions": [{"name": "v1beta1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        crd.sort_all_objects();
        crd
    }
}

/// Turns the `oneOf` that documented variants get into a list of strings.
pub(crate) fn plain_enum(schema: &mut Schema) {
    if let Some(Value::Array(variants)) = schema.remove("oneOf") {
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), variants.iter().map(|variant| variant["const"].clone()).collect());
    }
}

/// Kubernetes knows no unsigned formats.
pub(crate) fn count(schema: &mut Schema) {
    schema.insert("format".into(), "int64".into());
}
