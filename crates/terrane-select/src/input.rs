//! The types of `extra-resources.fn.crossplane.io/v1beta1`. Their doc comments are the descriptions in CRDs.
//!
//! A CRD's schema may not forbid unknown fields, so only serde is told to. As in Go, an empty enum is the default.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::crd::{count, plain_enum};

/// Where the function leaves its result unless [`Context::key`] says otherwise.
pub const DEFAULT_CONTEXT_KEY: &str = "apiextensions.crossplane.io/extra-resources";
pub(crate) const DEFAULT_SORT_PATH: &str = "metadata.name";

/// The input of a pipeline step that selects objects for the steps after it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
#[schemars(!deny_unknown_fields)]
pub struct Input {
    /// extra-resources.fn.crossplane.io/v1beta1
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// Input
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// Has no effect.
    #[serde(default, skip_serializing_if = "serde_json::Map::is_empty")]
    pub metadata: serde_json::Map<String, serde_json::Value>,
    /// What to select, and where to leave it.
    #[serde(default)]
    pub spec: Spec,
}

/// What to select, and where to leave it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields, expecting = "a map")]
#[schemars(!deny_unknown_fields)]
pub struct Spec {
    /// The place of the result in the pipeline's context.
    pub context: Context,
    /// How strict the entries are.
    pub policy: Policies,
    /// One entry for each list of objects.
    pub extra_resources: Vec<Entry>,
}

/// The place of the result in the pipeline's context.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a map")]
#[schemars(!deny_unknown_fields)]
pub struct Context {
    /// The key whose value the result replaces.
    pub key: String,
}

impl Default for Context {
    fn default() -> Self {
        Self { key: DEFAULT_CONTEXT_KEY.to_owned() }
    }
}

/// How strict the entries are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, expecting = "a map")]
#[schemars(!deny_unknown_fields)]
pub struct Policies {
    /// With Optional, a Reference whose object does not exist is left out of the result. Selectors are not affected.
    pub resolution: Policy,
}

/// Whether something may be missing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
pub enum Policy {
    /// Its absence is an error.
    #[default]
    #[serde(alias = "")]
    Required,
    /// Whatever needs it is left out.
    Optional,
}

/// Names one object, or selects objects by their labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
#[schemars(!deny_unknown_fields)]
pub struct Entry {
    /// The name of the resulting list. No two entries may share it.
    pub into: String,
    /// The objects' API group and version, such as v1 or example.org/v1.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub api_version: String,
    /// The objects' kind.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub kind: String,
    /// The namespace to look in. Without one, a Selector looks in all, and a Reference is to a cluster-scoped object
    /// or, on a Configuration, to one in its namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<String>,
    /// A field of the composite that holds the namespace. Cannot be combined with namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_from_composite_field_path: Option<String>,
    /// Whether ref or selector is used. The other is ignored.
    #[serde(default)]
    pub r#type: EntryType,
    /// The object, if type is Reference.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub r#ref: Option<Reference>,
    /// The labels, order and number of the objects, if type is Selector.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub selector: Option<Selector>,
}

/// How an entry finds its objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
pub enum EntryType {
    /// By name.
    #[default]
    #[serde(alias = "")]
    Reference,
    /// By labels.
    Selector,
}

/// One object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, expecting = "a map")]
#[schemars(!deny_unknown_fields)]
pub struct Reference {
    /// The object's name.
    pub name: String,
}

/// Any number of objects, in an order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields, expecting = "a map")]
#[schemars(!deny_unknown_fields)]
pub struct Selector {
    /// The fewest matches that are accepted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = count)]
    pub min_match: Option<u64>,
    /// How many matches are kept, from the start of the sorted list.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(transform = count)]
    pub max_match: Option<u64>,
    /// The field, a string or a number, by which the objects are put in ascending order.
    pub sort_by_field_path: String,
    /// The labels that an object must all have. Without any, every object of the kind matches.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_labels: Vec<LabelMatcher>,
}

impl Default for Selector {
    fn default() -> Self {
        Self { min_match: None, max_match: None, sort_by_field_path: DEFAULT_SORT_PATH.into(), match_labels: vec![] }
    }
}

/// A label that an object must have.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "a map")]
#[schemars(!deny_unknown_fields)]
pub struct LabelMatcher {
    /// The label's key. If it is repeated, the last value counts.
    pub key: String,
    /// Whether valueFromFieldPath or value is used.
    #[serde(default)]
    pub r#type: MatcherType,
    /// The label's value, if type is Value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value: Option<String>,
    /// The field of the composite that holds the label's value, a string, if type is FromCompositeFieldPath.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub value_from_field_path: Option<String>,
    /// With Optional, this label is dropped if that field holds no string. If all are dropped, so is the entry.
    #[serde(default)]
    pub from_field_path_policy: Policy,
}

/// Where a label's value comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(transform = plain_enum)]
pub enum MatcherType {
    /// A field of the composite.
    #[default]
    #[serde(alias = "")]
    FromCompositeFieldPath,
    /// The matcher itself.
    Value,
}

/// How a patch treats its source and its target. Part of the API's first version, though no field of an Input has it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct PatchPolicy {
    /// Whether the source field must exist. Optional if not given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from_field_path: Option<Policy>,
    /// How the value is combined with the one in the target.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge_options: Option<MergeOptions>,
}

impl PatchPolicy {
    /// The policy in effect. Unlike every other, it defaults to `Optional`.
    pub fn from_field_path_policy(&self) -> Policy {
        self.from_field_path.unwrap_or(Policy::Optional)
    }
}

/// How a patch combines a value with the one in its target.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct MergeOptions {
    /// Where both maps have a key, the target's value stays.
    pub keep_map_values: bool,
    /// A list is added to the end of the target's.
    pub append_slice: bool,
}
