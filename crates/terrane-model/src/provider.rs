//! The engine's interface to providers. Its calls are named after those of the plugin protocol.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::value::{Path, Str, Type, Value, json};
use crate::{
    Attributes, Diagnostic, Diagnostics, InstanceAddr, Interrupted, Mode, Phase, ProviderAddr, ProviderInstance,
    ResourceAddr, Schema, StoredIdentity, StoredObject, encoding,
};

/// The result of a call, with its errors and warnings.
///
/// Not a `Result`: a failed create can return a half-made object that must reach the state.
#[derive(Clone, Debug)]
pub struct Reply<T> {
    /// Present unless there is an error, and sometimes even then.
    pub value: Option<T>,
    /// Errors and warnings.
    pub diagnostics: Diagnostics,
}

impl<T> Reply<T> {
    /// A result without diagnostics.
    pub fn ok(value: T) -> Self {
        Self { value: Some(value), diagnostics: Diagnostics::new() }
    }

    /// Errors without a result.
    pub fn failed(errors: impl Into<Diagnostics>) -> Self {
        Self { value: None, diagnostics: errors.into() }
    }
}

impl<T, E: Into<Diagnostics>> From<Result<T, E>> for Reply<T> {
    fn from(result: Result<T, E>) -> Self {
        result.map_or_else(Self::failed, Self::ok)
    }
}

/// A remote object as its provider sees it.
#[derive(Clone, Debug, PartialEq)]
pub struct Object {
    /// Conforms to the schema. Null means that there is no object.
    pub value: Value,
    /// The provider's private data. The engine stores what the latest response had, and sends it with the next request.
    pub private: Vec<u8>,
    /// Its resource identity, which conforms to the type's identity schema and is not null.
    pub identity: Option<Value>,
}

impl From<Value> for Object {
    fn from(value: Value) -> Self {
        Self { value, private: Vec::new(), identity: None }
    }
}

/// How the object of an import is named. An id serialises as its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ImportBy {
    /// By a string whose form the provider documents.
    Id(String),
    /// By a known value without marks that conforms to the type's identity schema.
    Identity(#[serde(with = "encoding::value")] Value),
}

/// The id itself, or the identity as JSON.
impl fmt::Display for ImportBy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Id(id) => f.write_str(id),
            Self::Identity(identity) => f.write_str(&json::encode(identity, &identity.ty()).unwrap_or_default()),
        }
    }
}

/// The arguments of [`Provider::plan_resource_change`].
#[derive(Clone, Copy, Debug)]
pub struct PlanRequest<'a> {
    /// The instance whose object, current or deposed, this is about.
    pub addr: &'a InstanceAddr,
    /// The object now; null for a create.
    pub prior: &'a Object,
    /// The proposed new state: the configuration merged with `prior`, or null for a delete. A provider that does not
    /// plan deletes answers with null and `prior`'s private data.
    pub proposed: &'a Value,
    /// The configuration; null for a delete.
    pub config: &'a Value,
    /// The engine has already decided to replace the object, as for `-replace`. The provider must then not fail because
    /// an attribute cannot change in place.
    pub replacing: bool,
    /// The module's `provider_meta`.
    pub provider_meta: Option<&'a Value>,
}

/// The arguments of [`Provider::apply_resource_change`].
#[derive(Clone, Copy, Debug)]
pub struct ApplyRequest<'a> {
    /// The instance whose object, current or deposed, this is about.
    pub addr: &'a InstanceAddr,
    /// The object now; null for a create.
    pub prior: &'a Value,
    /// The private data that is stored with `prior`. A plugin is not sent it, and has only that of `planned`.
    pub prior_private: &'a [u8],
    /// The provider's plan; null for a delete.
    pub planned: &'a Object,
    /// The configuration, with its write-only values; null for a delete.
    pub config: &'a Value,
    /// The module's `provider_meta`.
    pub provider_meta: Option<&'a Value>,
}

/// What a provider says an object will become.
#[derive(Clone, Debug)]
pub struct PlanResponse {
    /// The planned state, with the private data for the apply.
    pub object: Object,
    /// The attributes that cannot change in place.
    pub requires_replace: Vec<Path>,
    /// The provider uses the legacy SDK, so its plan is not checked against the configuration.
    pub legacy_type_system: bool,
    /// In the plan of a delete: the object belongs to someone else, so it is only removed from the state.
    pub forgets: bool,
}

impl From<Object> for PlanResponse {
    fn from(object: Object) -> Self {
        Self { object, requires_replace: Vec::new(), legacy_type_system: false, forgets: false }
    }
}

/// What a provider says an object has become.
#[derive(Clone, Debug)]
pub struct ApplyResponse {
    /// The new state; null after a delete.
    pub object: Object,
    /// The provider uses the legacy SDK, so the new state is not checked against the plan.
    pub legacy_type_system: bool,
}

impl From<Object> for ApplyResponse {
    fn from(object: Object) -> Self {
        Self { object, legacy_type_system: false }
    }
}

/// A remote object that already exists where a create would put one.
#[derive(Clone, Debug)]
pub struct ExistingObject {
    /// The id by which it could be imported.
    pub id: String,
    /// The object, as a read would give it.
    pub object: Object,
}

/// A stored or planned object, as [`Providers::announce_objects`] is told of it.
#[derive(Clone, Debug)]
pub struct ManagedObject<'a> {
    /// The provider instance.
    pub provider: ProviderInstance,
    /// The stored attributes. Absent for a planned change.
    pub attributes: Option<&'a Attributes>,
    /// The provider's private data.
    pub private: &'a [u8],
    /// An earlier round has set out to replace the place that it is in, so the provider may now reach another.
    pub location_replaced: bool,
}

/// An ephemeral resource that is open.
#[derive(Clone, Debug)]
pub struct OpenResponse {
    /// Its value.
    pub value: Value,
    /// What keeps it open.
    pub lease: Lease,
}

/// What is needed to renew and close an ephemeral resource.
#[derive(Clone, Debug, Default)]
pub struct Lease {
    /// The provider's private data.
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

/// The functions of a provider, by name.
pub type Functions = BTreeMap<Str, Arc<Signature>>;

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

    /// The schema of one resource type, or of an action type.
    fn resource(&self, mode: Mode, type_name: &str) -> Option<Arc<Schema>>;

    /// The identity schema of a managed resource type. Its attributes are `required` or `optional` for an import.
    fn identity(&self, _type_name: &str) -> Option<Arc<Schema>> {
        None
    }

    /// The names of all resource types of one mode, sorted.
    fn type_names(&self, mode: Mode) -> Vec<Str>;

    /// The signature of one function.
    fn function(&self, _name: &str) -> Option<Arc<Signature>> {
        None
    }

    /// The names of all functions, sorted.
    fn functions(&self) -> Vec<Str> {
        Vec::new()
    }
}

/// The schemas of each provider configuration that a plan or a state mentions.
#[derive(Clone, Default)]
pub struct Schemas(pub BTreeMap<ProviderAddr, Arc<dyn ProviderSchema>>);

impl Schemas {
    /// The schema of a resource.
    pub fn schema(&self, provider: &ProviderAddr, resource: &ResourceAddr) -> Option<Arc<Schema>> {
        self.0.get(provider)?.resource(resource.mode, &resource.type_name)
    }
}

/// Makes, reads and deletes the objects of one provider configuration.
///
/// Values go in without marks and come back without them. The engine checks the responses. It awaits every call to its
/// end, because dropping one would lose the response; [`Provider::stop`] is how calls are cut short. The exception is a
/// refresh that it has begun ahead of the graph, and for which a failed plan has no use.
///
/// Each call about a resource has the address of its instance, which gives the mode and the type name. A plugin is sent
/// only the type name, but a wrapper can tell instances apart, as mocks and overrides must.
#[async_trait]
pub trait Provider: Send + Sync {
    /// Checks a resource's or an action's configuration, which may hold unknowns. Works before the provider is configured. In
    /// [`Phase::Validate`], `addr` has no instance keys.
    async fn validate_resource_config(&self, addr: &InstanceAddr, config: &Value) -> Diagnostics;

    /// Decodes stored attributes, written with schema `version`, into the current schema.
    async fn upgrade_resource_state(&self, addr: &InstanceAddr, version: u64, attributes: &Attributes) -> Reply<Value>;

    /// Converts an identity that was stored under an earlier version of the identity schema.
    async fn upgrade_resource_identity(&self, addr: &InstanceAddr, _stored: &StoredIdentity) -> Reply<Value> {
        Reply::failed(unsupported(addr, "upgrade its identity"))
    }

    /// Converts an object that a `moved` block takes from the type `from`, perhaps of another provider, to the type of
    /// `addr`.
    async fn move_resource_state(&self, addr: &InstanceAddr, from: &str, _stored: &StoredObject) -> Reply<Object> {
        Reply::failed(unsupported(addr, &format!("take over an object of type {from}")))
    }

    /// Refreshes an object. A null value means that the object is gone. It may be called before the objects that this
    /// one depends on have been read, and again if it fails or finds nothing.
    async fn read_resource(&self, addr: &InstanceAddr, prior: &Object, provider_meta: Option<&Value>) -> Reply<Object>;

    /// Whether the plan reports the difference between the stored and the refreshed object as drift. The refreshed one
    /// is stored either way.
    fn has_drifted(&self, _addr: &InstanceAddr, before: &Value, now: &Value) -> bool {
        before != now
    }

    /// Finds the one existing object with this id or identity. The engine reads it next.
    async fn import_resource_state(&self, addr: &InstanceAddr, _by: &ImportBy) -> Reply<Object> {
        Reply::failed(unsupported(addr, "be imported"))
    }

    /// Finds the object that a create with `config` would overwrite, so that the plan imports it instead.
    /// `was_interrupted` says that an earlier run ended while it was creating this instance.
    async fn find_existing(
        &self,
        _addr: &InstanceAddr,
        _config: &Value,
        _was_interrupted: bool,
    ) -> Reply<Option<ExistingObject>> {
        Reply::ok(None)
    }

    /// Plans a create, an update or a delete.
    ///
    /// A provider may rely on the order of the calls. Outside a destroy, the orphans of a block are planned after its
    /// declared instances, and the objects of blocks that have left the program after all others. A call that fails may
    /// be made again, and must then fail again if its cause is still there.
    async fn plan_resource_change(&self, request: PlanRequest<'_>) -> Reply<PlanResponse>;

    /// Is called before the engine plans every object anew, as `-minimal-refresh` does. A provider whose plans depend on
    /// its earlier ones forgets those, and answers true. Of any other, the engine reuses the answers that it has.
    fn forget_plans(&self) -> bool {
        false
    }

    /// Makes a planned change. A reply without a value means that no response came, so the outcome is not known.
    async fn apply_resource_change(&self, request: ApplyRequest<'_>) -> Reply<ApplyResponse>;

    /// Reads a data source.
    async fn read_data_source(
        &self,
        addr: &InstanceAddr,
        _config: &Value,
        _provider_meta: Option<&Value>,
    ) -> Reply<Value> {
        Reply::failed(unsupported(addr, "be read as a data source"))
    }

    /// Opens an ephemeral resource.
    async fn open_ephemeral_resource(&self, addr: &InstanceAddr, _config: &Value) -> Reply<OpenResponse> {
        Reply::failed(unsupported(addr, "be opened as an ephemeral resource"))
    }

    /// Keeps an ephemeral resource open.
    async fn renew_ephemeral_resource(&self, addr: &InstanceAddr, _lease: &Lease) -> Reply<Lease> {
        Reply::failed(unsupported(addr, "be renewed"))
    }

    /// Closes an ephemeral resource.
    async fn close_ephemeral_resource(&self, _addr: &InstanceAddr, _lease: &Lease) -> Diagnostics {
        Diagnostics::new()
    }

    /// Checks that an action could run with `config`, which may hold unknowns.
    async fn plan_action(&self, addr: &InstanceAddr, _config: &Value) -> Diagnostics {
        unsupported(addr, "be invoked as an action").into()
    }

    /// Runs an action to its end, and gives `progress` each message that it sends meanwhile. A reply without a value
    /// means that no end was reported, so the outcome is not known.
    async fn invoke_action(
        &self,
        addr: &InstanceAddr,
        _config: &Value,
        _progress: &(dyn Fn(String) + Send + Sync),
    ) -> Reply<()> {
        Reply::failed(unsupported(addr, "be invoked as an action"))
    }

    /// The functions of the provider as it is configured, which may be more than its schema lists.
    async fn functions(&self) -> Reply<Functions> {
        Reply::ok(Functions::new())
    }

    /// Calls a function with arguments that fit its signature. Works before the provider is configured.
    async fn call_function(&self, name: &str, _args: &[Value]) -> Result<Value, FunctionError> {
        Err(FunctionError { message: format!("the provider has no function named {name:?}"), argument: None })
    }

    /// The CPU time that the provider and the programs that it runs have used so far, divided by the machine's cores,
    /// if that is known. While it keeps them busy, the engine does not ask it for more reads at once.
    fn cpu_time_per_core(&self) -> Option<Duration> {
        None
    }

    /// Asks every running call to answer soon. The provider must not be used for anything new afterwards.
    async fn stop(&self) {}
}

fn unsupported(addr: &InstanceAddr, what: &str) -> Diagnostic {
    let type_name = &addr.resource.type_name;
    Diagnostic::error("Unsupported operation", format!("The resource type {type_name} cannot {what}."))
}

/// Starts the providers of one run, and ends them afterwards.
///
/// Providers are named by configuration, not by source, because two configurations may use different versions.
#[async_trait]
pub trait Providers: Send + Sync {
    /// The provider's schemas. Repeated calls are cheap.
    async fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics>;

    /// A provider on which only [`Provider::validate_resource_config`] and [`Provider::call_function`] may be called.
    /// It may be one that is configured, now or later. Repeated calls are cheap.
    async fn unconfigured(&self, provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics>;

    /// Checks a provider's configuration without using it.
    async fn validate_provider_config(&self, provider: &ProviderAddr, config: &Value) -> Diagnostics;

    /// Whether configuring the provider verifies that it reaches the place where its objects are, such as the right
    /// Kubernetes cluster. [`Providers::announce_objects`] then lists those objects, and an apply configures the
    /// provider before any change, unless its configuration depends on other nodes.
    fn checks_location(&self, _provider: &ProviderAddr) -> bool {
        false
    }

    /// Whether `other`, an object of any provider, is the place where an object with this `private` data is. Asked only
    /// about providers that [check their location](Self::checks_location).
    fn is_location(&self, _other: &Value, _private: &[u8]) -> bool {
        false
    }

    /// Is called at the start of each plan and each apply, with the objects of all providers that [check their
    /// location](Self::checks_location), and the operations that earlier runs left unfinished.
    fn announce_objects(&self, _phase: Phase, _objects: &[ManagedObject<'_>], _interrupted: &[Interrupted]) {}

    /// Validates `config`, which may hold unknowns, and gives a provider that has had this configuration and no other.
    /// The engine may keep a plan's provider for the apply.
    async fn configure_provider(&self, provider: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>>;

    /// Is called when the engine will make no more calls on the configured `provider`. No call of any provider is
    /// running.
    async fn release(&self, _provider: &ProviderInstance) {}

    /// Is called between two rounds, after each provider's [`Self::release`]. None may be kept for the next round: it
    /// would remember how things were before, such as the kinds that a cluster serves.
    async fn end_round(&self) {}

    /// Ends every provider, and returns once their processes have exited.
    async fn shutdown(&self) {}
}
