//! A Spec as plain data.

use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::{Str, Value, json};
use terrane_model::{Diagnostic, Diagnostics, Source};

use crate::{Document, SecretStore};

/// A whole application: its resources, in no meaningful order, and what they share.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Spec {
    /// In the order of the file.
    pub resources: Vec<Resource>,
    /// Where `ref://` references are looked up.
    pub secret_store: Option<SecretStore>,
    /// The cluster, and settings for the providers' environment.
    pub context: BTreeMap<Str, Value>,
}

/// One Kubernetes object or Terraform resource.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Resource {
    /// Unique within the Spec.
    pub id: String,
    /// The Spec's `type`.
    pub kind: ResourceType,
    /// The whole manifest, or the resource's arguments.
    pub attributes: BTreeMap<Str, Value>,
    /// The ids of the resources that must be applied first.
    pub depends_on: Vec<String>,
    /// `provider`, `resourceType` and the like. Keys that mean nothing to terrane are kept.
    pub extensions: BTreeMap<Str, Value>,
}

/// What applies a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ResourceType {
    /// The cluster's API server.
    Kubernetes,
    /// A Terraform provider.
    Terraform,
}

impl ResourceType {
    /// As a Spec spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Kubernetes => "Kubernetes",
            Self::Terraform => "Terraform",
        }
    }
}

impl Resource {
    /// A resource without attributes, dependencies or extensions.
    pub fn new(id: impl Into<String>, kind: ResourceType) -> Self {
        Self {
            id: id.into(),
            kind,
            attributes: Default::default(),
            depends_on: Default::default(),
            extensions: Default::default(),
        }
    }

    /// What the resource is indexed and sorted by: its id.
    pub fn key(&self) -> &str {
        &self.id
    }

    fn to_value(&self) -> Value {
        Value::object([
            ("id", Value::string(&self.id)),
            ("type", self.kind.as_str().into()),
            ("attributes", Value::object(self.attributes.clone())),
            ("dependsOn", Value::tuple(self.depends_on.iter().map(Value::string))),
            ("extensions", Value::object(self.extensions.clone())),
        ])
    }
}

impl Spec {
    /// Reads and checks a Spec in any of its four file shapes, in YAML or JSON.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Diagnostics> {
        Ok(Document::parse(source)?.spec())
    }

    /// The resources by id. If an id is repeated, which a parsed Spec never has, the last wins.
    pub fn index(&self) -> BTreeMap<&str, &Resource> {
        self.resources.iter().map(|resource| (resource.key(), resource)).collect()
    }

    /// Sorts the resources by the bytes of their ids, keeping the order of equals.
    pub fn sort(&mut self) {
        self.resources.sort_by(|a, b| a.id.cmp(&b.id));
    }

    /// The `Cluster` extension of the first resource, or else `""`. It once selected a state, and names no
    /// kubeconfig context. Fails if any is not a string, or if two differ.
    pub fn cluster(&self) -> Result<&str, Diagnostic> {
        let named: Vec<_> =
            self.resources.iter().map(|it| it.extensions.get("Cluster").filter(|it| !it.is_null())).collect();
        let mut given = self.resources.iter().zip(&named).filter_map(|(resource, name)| Some((resource, (*name)?)));
        let first = given.clone().next().and_then(|(_, name)| name.as_str());
        match given.find(|(_, name)| name.as_str().is_none() || name.as_str() != first) {
            Some((resource, _)) => {
                let detail =
                    format!("The Cluster of {} must be a string, and the same as that of the others.", resource.id);
                Err(Diagnostic::error("Invalid Spec", detail))
            }
            None => Ok(named.first().copied().flatten().and_then(Value::as_str).unwrap_or_default()),
        }
    }

    /// The Spec as JSON, which is how one that was built in code is run. Fails if it holds an unknown value.
    pub fn to_source(&self, name: &str) -> Result<Arc<Source>, Diagnostic> {
        let unwritable = |error: &dyn std::error::Error| Diagnostic::from_error("Invalid Spec", error);
        let store =
            serde_json::to_string(&self.secret_store.as_ref().map(|store| BTreeMap::from([("provider", store)])));
        let store =
            json::decode_plain(&store.map_err(|error| unwritable(&error))?).map_err(|error| unwritable(&error))?;
        let whole = Value::object([
            ("resources", Value::tuple(self.resources.iter().map(Resource::to_value))),
            ("secretStore", store),
            ("context", Value::object(self.context.clone())),
        ]);
        Ok(Source::new(name, json::encode_plain(&whole).map_err(|error| unwritable(&error))?))
    }
}
