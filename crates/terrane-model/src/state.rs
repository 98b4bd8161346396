//! The state: the objects and outputs that earlier runs have recorded.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::value::{Marks, Path, PathError, Value, json};
use crate::{BlockAddr, CheckResult, Mode, ObjectAddr, ProviderInstance, Schema, Sidecar, encoding};

/// The content of a v4 state. Its own serialisation is for saved plans; the v4 codec is in `terrane-store`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct State {
    /// Chosen at the first write and kept for ever. Empty before that.
    pub lineage: String,
    /// Grows with each write that changes the content. Zero before the first.
    pub serial: u64,
    /// The root module's outputs. One whose value is null is left out.
    pub outputs: BTreeMap<String, Output>,
    /// Managed objects, and the last results of data sources.
    pub objects: BTreeMap<ObjectAddr, Arc<StoredObject>>,
    /// How conditions came out in the last run.
    pub checks: Vec<CheckResult>,
    /// What a front end needs in order to delete objects that have left its program, in a format of its own.
    pub sidecar: Option<Sidecar>,
    /// What a newer tool wrote at the top of the file.
    #[serde(default, skip_serializing_if = "UnknownFields::is_empty")]
    pub unknown_fields: UnknownFields,
    /// What a newer tool wrote beside the value of each output.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub unknown_output_fields: BTreeMap<String, UnknownFields>,
}

impl State {
    /// Whether the two states are equal apart from lineage and serial.
    pub fn same_content(&self, other: &Self) -> bool {
        self.objects == other.objects
            && self.outputs == other.outputs
            && self.checks == other.checks
            && self.sidecar == other.sidecar
            && self.unknown_fields == other.unknown_fields
    }

    /// The objects of managed resources.
    pub fn managed(&self) -> impl Iterator<Item = (&ObjectAddr, &Arc<StoredObject>)> {
        self.objects.iter().filter(|(addr, _)| addr.instance.resource.mode == Mode::Managed)
    }

    /// Sets an output, or removes it. A null value counts as none.
    pub fn write_output(&mut self, name: &str, output: Option<Output>) {
        match output.filter(|output| !output.value.is_null()) {
            Some(output) => self.outputs.insert(name.to_owned(), output),
            None => self.outputs.remove(name),
        };
    }

    /// Stores `object` at `addr`, or removes what is there.
    pub fn write(&mut self, addr: ObjectAddr, object: Option<Arc<StoredObject>>) {
        match object {
            Some(object) => self.objects.insert(addr, object),
            None => self.objects.remove(&addr),
        };
    }
}

/// The fields of a JSON object in a state that this release does not know, in their order. They are written back as
/// they were read, and are as secret as the state.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct UnknownFields(Arc<[(String, String)]>);

impl UnknownFields {
    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The name of each field, and its value as JSON.
    pub fn iter(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter()
    }
}

impl FromIterator<(String, String)> for UnknownFields {
    fn from_iter<I: IntoIterator<Item = (String, String)>>(fields: I) -> Self {
        Self(fields.into_iter().collect())
    }
}

impl fmt::Debug for UnknownFields {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter().map(|(name, _)| name)).finish()
    }
}

/// The value of a root output.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Output {
    /// Without marks.
    #[serde(with = "encoding::value")]
    pub value: Value,
    /// Whether it is hidden unless asked for by name.
    pub sensitive: bool,
    /// Why it should no longer be used.
    pub deprecated: Option<String>,
}

impl Output {
    /// The value, marked if the output is sensitive.
    pub fn marked(&self) -> Value {
        self.value.clone().with_marks(if self.sensitive { Marks::SENSITIVE } else { Marks::NONE })
    }
}

impl fmt::Debug for Output {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.marked().fmt(f)
    }
}

/// One object as it is stored. Reading its attributes takes a schema.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredObject {
    /// The provider instance that manages it.
    pub provider: ProviderInstance,
    /// Its creation did not finish, so the next plan replaces it.
    pub tainted: bool,
    /// The version of the schema that its attributes follow.
    pub schema_version: u64,
    /// Its attributes.
    pub attributes: Attributes,
    /// What its provider knows it by, if its resource type has an identity schema.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub identity: Option<StoredIdentity>,
    /// The paths of the sensitive attributes.
    pub sensitive_paths: Vec<Path>,
    /// The provider's private data.
    #[serde(with = "encoding::bytes")]
    pub private: Vec<u8>,
    /// Every resource block that this object's block depended on, at any distance, sorted. They order the object's
    /// deletion once its block is gone.
    pub dependencies: Arc<[BlockAddr]>,
    /// Whether the object is deleted after the creates and updates that it is ordered with, instead of before.
    pub create_before_destroy: bool,
    /// The object is forgotten instead of deleted, as its block last had `lifecycle { destroy = false }`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_destroy: bool,
    /// What a newer tool wrote about this object. A replacement does not inherit it.
    #[serde(default, skip_serializing_if = "UnknownFields::is_empty")]
    pub unknown_fields: UnknownFields,
    /// What a newer tool wrote about the resource as a whole.
    #[serde(default, skip_serializing_if = "UnknownFields::is_empty")]
    pub unknown_resource_fields: UnknownFields,
}

impl StoredObject {
    /// An untainted object without private data, dependencies or sensitive paths.
    pub fn new(provider: ProviderInstance, schema_version: u64, attributes: Attributes) -> Self {
        Self {
            provider,
            tainted: false,
            schema_version,
            attributes,
            identity: None,
            sensitive_paths: Vec::new(),
            private: Vec::new(),
            dependencies: Arc::default(),
            create_before_destroy: false,
            skip_destroy: false,
            unknown_fields: UnknownFields::default(),
            unknown_resource_fields: UnknownFields::default(),
        }
    }

    /// The attributes with their sensitive marks. They must follow `schema`: no upgrade is done.
    pub fn decode(&self, schema: &Schema) -> Result<Value, PathError> {
        let refuse = |message: &str| Err(PathError::new(message));
        if self.schema_version != schema.version {
            return refuse("it was stored by another version of its provider");
        }
        match &self.attributes {
            Attributes::Flat(_) => refuse("it is stored in the flat format of Terraform 0.11"),
            Attributes::Json(text) => {
                Ok(schema.block.mark_sensitive(&self.mark(json::decode(text, schema.block.ty())?)))
            }
        }
    }

    /// The attributes, as far as they can be read without a schema.
    pub fn untyped_attributes(&self) -> Option<Value> {
        match &self.attributes {
            Attributes::Json(text) => json::decode_plain(text).ok(),
            Attributes::Flat(attributes) => Some(Value::object([("id", attributes.get("id")?.as_str().into())])),
        }
    }

    /// Gives `value` the sensitive marks that this object was stored with.
    pub fn mark(&self, value: Value) -> Value {
        let marks: Vec<_> = self.sensitive_paths.iter().map(|path| (path.clone(), Marks::SENSITIVE)).collect();
        value.with_marked_paths(&marks)
    }
}

/// The resource identity of a stored object, still encoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredIdentity {
    /// The version of the identity schema that it follows.
    pub version: u64,
    /// The text of a JSON object.
    pub json: Arc<str>,
}

/// The attributes of a stored object, still encoded.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Attributes {
    /// The text of a JSON object.
    Json(Arc<str>),
    /// The format of Terraform 0.11, which only the provider can read.
    Flat(BTreeMap<String, String>),
}

impl fmt::Debug for Attributes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Attributes(..)")
    }
}
