//! What lies below the engine: things that make, read and delete objects.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;

use crate::value::{Path, Str, Type, Value};
use crate::{
    Attributes, Diagnostic, Diagnostics, Interrupted, Mode, Phase, ProviderAddr, ProviderInstance, ResourceAddr,
    Schema, StoredObject,
};

/// An answer and what was said about it.
///
/// Not a `Result`: a failed create can return a half-made object that must reach the state.
#[derive(Debug)]
pub struct Reply<T> {
    /// Present unless there is an error, and sometimes even then.
    pub value: Option<T>,
    /// Errors and warnings.
    pub diagnostics: Diagnostics,
}

impl<T> Reply<T> {
    /// An answer with nothing to add.
    pub fn ok(value: T) -> Self {
        Self { value: Some(value), diagnostics: Diagnostics::new() }
    }

    /// No answer.
    pub fn failed(errors: impl Into<Diagnostics>) -> Self {
        Self { value: None, diagnostics: errors.into() }
    }
}

impl<T, E: Into<Diagnostics>> From<Result<T, E>> for Reply<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::failed, Self::ok)
    }
}

/// A remote object as its runtime sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Conforms to the schema. Null means that there is no object.
    pub value: Value,
    /// The runtime's own notes, which always come from its latest answer.
    pub private: Vec<u8>,
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self { value, private: Vec::new() }
    }
}

/// Asks what an object would become.
#[derive(Clone, Copy, Debug)]
pub struct PlanRequest<'a> {
    /// The resource type.
    pub kind: &'a str,
    /// The object now; null for a create.
    pub prior: &'a Object,
    /// The configuration merged with `prior`; null for a delete. A runtime that does not plan deletes answers
    /// with null and `prior`'s private bytes.
    pub proposed: &'a Value,
    /// The configuration; null for a delete.
    pub config: &'a Value,
    /// An object exists and is going to be replaced, whatever the answer. What cannot change in place is then no
    /// reason to fail.
    pub replacing: bool,
    /// The module's `provider_meta`.
    pub meta: Option<&'a Value>,
}

/// Asks for a planned change to be made.
#[derive(Clone, Copy, Debug)]
pub struct ApplyRequest<'a> {
    /// The resource type.
    pub kind: &'a str,
    /// The object now; null for a create.
    pub prior: &'a Value,
    /// The runtime's plan; null for a delete.
    pub planned: &'a Object,
    /// The configuration, with its write-only values; null for a delete.
    pub config: &'a Value,
    /// The module's `provider_meta`.
    pub meta: Option<&'a Value>,
}

/// What a runtime says an object will become, or has become.
#[derive(Clone, Debug)]
pub struct Proposal {
    /// The planned or the final object.
    pub object: Object,
    /// In a plan: the attributes that cannot change in place.
    pub requires_replace: Vec<Path>,
    /// The runtime cannot promise to keep configured and planned values (`legacy_type_system`).
    pub legacy_type_system: bool,
    /// In the plan of a delete: the object is not the state's to delete, so it is only forgotten.
    pub forgets: bool,
}

impl From<Object> for Proposal {
    fn from(object: Object) -> Self {
        Self { object, requires_replace: Vec::new(), legacy_type_system: false, forgets: false }
    }
}

/// An object that is there already, in the place where a create would put one.
#[derive(Clone, Debug)]
pub struct Adoption {
    /// The id by which it could be imported.
    pub id: String,
    /// The object, as a read would give it.
    pub object: Object,
}

/// An object that a provider instance is in charge of.
#[derive(Clone, Debug)]
pub struct Expected<'a> {
    /// The provider instance.
    pub provider: ProviderInstance,
    /// Absent for one that is only planned.
    pub attributes: Option<&'a Attributes>,
    /// The runtime's own notes.
    pub private: &'a [u8],
}

/// An ephemeral resource that is open.
#[derive(Clone, Debug)]
pub struct Opened {
    /// Its value.
    pub value: Value,
    /// What keeps it open.
    pub lease: Lease,
}

/// What is needed to renew and close an ephemeral resource.
#[derive(Clone, Debug, Default)]
pub struct Lease {
    /// The runtime's own notes.
    pub private: Vec<u8>,
    /// When it must be renewed, if ever.
    pub renew_at: Option<SystemTime>,
}

/// The parameters and result of a provider's function.
#[derive(Clone, Debug)]
pub struct Signature {
    /// The positional parameters.
    pub parameters: Vec<Parameter>,
    /// The parameter that takes any further arguments.
    pub variadic: Option<Parameter>,
    /// The type of the result.
    pub returns: Type,
    /// What it does, in a line.
    pub summary: String,
    /// What it does, at length.
    pub description: String,
    /// Why it should no longer be used; empty if it may be.
    pub deprecation: String,
}

/// One parameter of a provider's function.
#[derive(Clone, Debug)]
pub struct Parameter {
    /// Its name, for messages.
    pub name: String,
    /// The type that arguments are converted to.
    pub ty: Type,
    /// Otherwise a null argument is an error.
    pub allow_null: bool,
    /// Otherwise an argument that holds an unknown gives an unknown result, without a call.
    pub allow_unknown: bool,
    /// What it is for.
    pub description: String,
}

/// Why a provider's function gave no result.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct FunctionError {
    /// What went wrong.
    pub message: String,
    /// The index of the argument at fault.
    pub argument: Option<usize>,
}

/// The schemas of one provider. A module uses few of them, so each is decoded when first asked for.
pub trait ProviderSchema: Send + Sync {
    /// The schema of the provider's configuration.
    fn provider(&self) -> Arc<Schema>;

    /// The schema of its `provider_meta` block, if it takes one.
    fn provider_meta(&self) -> Option<Arc<Schema>> {
        None
    }

    /// The schema of one resource type.
    fn resource(&self, mode: Mode, kind: &str) -> Option<Arc<Schema>>;

    /// The names of all resource types of one mode, sorted.
    fn kinds(&self, mode: Mode) -> Vec<Str>;

    /// The signature of one function.
    fn function(&self, _name: &str) -> Option<Arc<Signature>> {
        None
    }

    /// The names of all functions, sorted.
    fn functions(&self) -> Vec<Str> {
        Vec::new()
    }
}

/// The catalog of each provider configuration that a plan or a state mentions.
#[derive(Clone, Default)]
pub struct Schemas(pub BTreeMap<ProviderAddr, Arc<dyn ProviderSchema>>);

impl Schemas {
    /// The schema of a resource.
    pub fn schema(&self, provider: &ProviderAddr, resource: &ResourceAddr) -> Option<Arc<Schema>> {
        self.0.get(provider)?.resource(resource.mode, &resource.kind)
    }
}

/// Makes, reads and deletes the objects of one provider configuration.
///
/// Values go in without marks and come back without them. The engine checks the answers. It awaits every call to its
/// end, because dropping one would lose the answer; [`Provider::stop`] is how calls are cut short.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Checks a resource's configuration, which may hold unknowns. Works before the provider is configured.
    async fn validate(&self, mode: Mode, kind: &str, config: &Value) -> Diagnostics;

    /// Decodes stored attributes, written with schema `version`, into the current schema.
    async fn upgrade(&self, kind: &str, version: u64, attributes: &Attributes) -> Reply<Value>;

    /// Turns an object stored under the type `from`, perhaps by another provider, into one of type `kind`.
    async fn convert(&self, kind: &str, from: &str, _stored: &StoredObject) -> Reply<Object> {
        Reply::failed(unsupported(kind, &format!("take over an object of type {from}")))
    }

    /// Reads an object afresh. A null value means that it is gone.
    async fn read(&self, kind: &str, prior: &Object, meta: Option<&Value>) -> Reply<Object>;

    /// Whether two readings of an object differ in a way that its owner would want to hear of. The later one is
    /// stored either way.
    fn has_drifted(&self, _kind: &str, before: &Value, now: &Value) -> bool {
        before != now
    }

    /// Finds the one existing object with this id. The engine reads it next.
    async fn import(&self, kind: &str, _id: &str) -> Reply<Object> {
        Reply::failed(unsupported(kind, "be imported"))
    }

    /// Finds the object that a create with `config` would overwrite, so that the plan imports it instead.
    /// `was_interrupted` says that an earlier run ended while it was creating this instance.
    async fn find_existing(&self, _kind: &str, _config: &Value, _was_interrupted: bool) -> Reply<Option<Adoption>> {
        Reply::ok(None)
    }

    /// Says what an object would become. Outside a destroy, the objects of a block that has left the program are
    /// planned after all others, and those that have left a block after the rest of it.
    async fn plan(&self, request: PlanRequest<'_>) -> Reply<Proposal>;

    /// Makes a change. No value means that no answer came, so the outcome is not known.
    async fn apply(&self, request: ApplyRequest<'_>) -> Reply<Proposal>;

    /// Reads a data source.
    async fn read_data(&self, kind: &str, _config: &Value, _meta: Option<&Value>) -> Reply<Value> {
        Reply::failed(unsupported(kind, "be read as a data source"))
    }

    /// Opens an ephemeral resource.
    async fn open(&self, kind: &str, _config: &Value) -> Reply<Opened> {
        Reply::failed(unsupported(kind, "be opened as an ephemeral resource"))
    }

    /// Keeps an ephemeral resource open.
    async fn renew(&self, kind: &str, _lease: &Lease) -> Reply<Lease> {
        Reply::failed(unsupported(kind, "be renewed"))
    }

    /// Closes an ephemeral resource.
    async fn close(&self, _kind: &str, _lease: &Lease) -> Diagnostics {
        Diagnostics::new()
    }

    /// Calls a function with arguments that fit its signature. Works before the provider is configured.
    async fn call_function(&self, name: &str, _args: &[Value]) -> Result<Value, FunctionError> {
        Err(FunctionError { message: format!("the provider has no function named {name:?}"), argument: None })
    }

    /// Asks every running call to answer soon. The runtime must not be used for anything new afterwards.
    async fn stop(&self) {}
}

fn unsupported(kind: &str, what: &str) -> Diagnostic {
    Diagnostic::error("Unsupported operation", format!("The resource type {kind} cannot {what}."))
}

/// Starts the runtimes of one run, and ends them afterwards.
///
/// Providers are named by configuration, not by source, because two configurations may use different versions.
#[async_trait]
pub trait Providers: Send + Sync {
    /// The provider's schemas. Repeated calls are cheap.
    async fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics>;

    /// A runtime that is good for [`Provider::validate`] and [`Provider::call_function`] alone. It may be one that
    /// is configured, now or later. Repeated calls are cheap.
    async fn unconfigured(&self, provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics>;

    /// Checks a provider's configuration without using it.
    async fn validate_config(&self, provider: &ProviderAddr, config: &Value) -> Diagnostics;

    /// Whether configuring the provider makes sure that it reaches the place where its objects are. It is then told of
    /// them by [`Providers::expect`], and an apply configures it before any change, if it needs nothing for that.
    fn checks_location(&self, _provider: &ProviderAddr) -> bool {
        false
    }

    /// Is told of the objects of all such providers, and of what an earlier run left unfinished, at
    /// the start of each plan and each apply.
    fn expect(&self, _phase: Phase, _objects: &[Expected<'_>], _interrupted: &[Interrupted]) {}

    /// Checks `config`, which may hold unknowns, and configures with it a runtime that has had no other
    /// configuration. The engine may keep the runtime from a plan for its apply.
    async fn configure(&self, provider: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>>;

    /// Is told that the runtime of `provider` will not be used again. No call of any runtime is under way.
    async fn release(&self, _provider: &ProviderInstance) {}

    /// Ends every runtime, and returns when nothing of them is left.
    async fn shutdown(&self) {}
}
