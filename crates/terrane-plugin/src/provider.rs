//! [`Provider`] over gRPC: each method is one call of the plugin protocol.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use terrane_model::value::{Type, Value};
use terrane_model::{
    ApplyRequest, ApplyResponse, Attributes, Diagnostic, Diagnostics, FunctionError, Functions, ImportBy, InstanceAddr,
    Lease, Mode, Object, OpenResponse, PlanRequest, PlanResponse, Provider, ProviderSchema, Reply, ResourceAddr,
    StoredIdentity, StoredObject,
};

use crate::connection::{CLIENT_CAPABILITIES, Connection, diagnostics, encode, path};
use crate::protocol::{self, wire};
use crate::prune::prune;
use crate::schema::{self, PluginSchema};

/// The provider's reply, or the reason why the call itself failed.
type CallResult<T> = Result<Reply<T>, Diagnostic>;

pub(crate) struct GrpcProvider {
    pub(crate) connection: Arc<Connection>,
    pub(crate) schemas: Arc<PluginSchema>,
    /// What the provider said that it offers, once it was configured.
    configured_functions: OnceLock<Functions>,
}

impl GrpcProvider {
    pub(crate) async fn new(connection: Arc<Connection>, schemas: Arc<PluginSchema>) -> Result<Self, Diagnostic> {
        // Older providers set themselves up in this call, so each process needs it even if its answer is known.
        if !schemas.capabilities().get_provider_schema_optional && !connection.has_given_schemas() {
            connection.schemas().await?;
        }
        Ok(Self { connection, schemas, configured_functions: OnceLock::new() })
    }

    fn type_of(&self, mode: Mode, type_name: &str) -> Result<Type, Diagnostic> {
        self.schemas.resource(mode, type_name).map(|schema| schema.block.ty().clone()).ok_or_else(|| {
            let provider = self.connection.source.short();
            let detail = format!("The provider {provider} has no {} resource type named {type_name:?}.", mode.as_str());
            Diagnostic::error("Invalid resource type", detail)
        })
    }

    /// Without a `provider_meta` block the value is null. An object of nulls makes some providers fail.
    fn provider_meta(&self, provider_meta: Option<&Value>) -> Result<Option<wire::DynamicValue>, Diagnostic> {
        let Some(schema) = self.schemas.provider_meta() else { return Ok(None) };
        let ty = schema.block.ty();
        encode(provider_meta.unwrap_or(&Value::null(ty.clone())), ty).map(Some)
    }

    fn object(
        &self,
        type_name: &str,
        state: Option<wire::DynamicValue>,
        private: Bytes,
        identity: Option<wire::ResourceIdentityData>,
    ) -> Result<Object, Diagnostic> {
        Ok(Object {
            value: self.connection.decode(state, &self.type_of(Mode::Managed, type_name)?)?,
            private: private.into(),
            identity: self.decode_identity(type_name, identity)?,
        })
    }

    fn encode_identity(
        &self,
        type_name: &str,
        identity: Option<&Value>,
    ) -> Result<Option<wire::ResourceIdentityData>, Diagnostic> {
        let (Some(identity), Some(schema)) = (identity, self.schemas.identity(type_name)) else { return Ok(None) };
        Ok(Some(wire::ResourceIdentityData { identity_data: Some(encode(identity, schema.block.ty())?) }))
    }

    fn decode_identity(
        &self,
        type_name: &str,
        sent: Option<wire::ResourceIdentityData>,
    ) -> Result<Option<Value>, Diagnostic> {
        let (Some(sent), Some(schema)) = (sent, self.schemas.identity(type_name)) else { return Ok(None) };
        Ok(Some(self.connection.decode(sent.identity_data, schema.block.ty())?).filter(|identity| !identity.is_null()))
    }

    async fn upgrade_once(&self, type_name: &str, version: u64, attributes: &Attributes) -> CallResult<Value> {
        let ty = self.type_of(Mode::Managed, type_name)?;
        let request = wire::upgrade_resource_state::Request {
            type_name: type_name.into(),
            version: version.cast_signed(),
            raw_state: raw_state(attributes),
        };
        let reply: wire::upgrade_resource_state::Response =
            self.connection.call(protocol::UPGRADE_RESOURCE_STATE, &request).await?;
        Ok(unless_failed(reply.diagnostics, || self.connection.decode(reply.upgraded_state, &ty)))
    }
}

#[async_trait]
impl Provider for GrpcProvider {
    async fn validate_resource_config(&self, addr: &InstanceAddr, config: &Value) -> Diagnostics {
        let ResourceAddr { mode, type_name, .. } = &addr.resource;
        let (method, client_capabilities) = match mode {
            Mode::Managed => (protocol::VALIDATE_RESOURCE_CONFIG, CLIENT_CAPABILITIES),
            Mode::Action => (protocol::VALIDATE_ACTION_CONFIG, None),
            Mode::Data => (protocol::VALIDATE_DATA_RESOURCE_CONFIG, None),
            Mode::Ephemeral => (protocol::VALIDATE_EPHEMERAL_RESOURCE_CONFIG, None),
        };
        let call = async {
            let config = Some(encode(config, &self.type_of(*mode, type_name)?)?);
            let request = wire::validate_resource_config::Request {
                type_name: type_name.to_string(),
                config,
                client_capabilities,
            };
            self.connection.call::<wire::validate_resource_config::Response>(method, &request).await
        };
        call.await.map_or_else(Diagnostics::from, |reply| diagnostics(reply.diagnostics))
    }

    async fn upgrade_resource_state(&self, addr: &InstanceAddr, version: u64, attributes: &Attributes) -> Reply<Value> {
        let type_name = &*addr.resource.type_name;
        let reply = into_reply(self.upgrade_once(type_name, version, attributes)).await;
        // A provider may drop an attribute without raising the schema's version. Most then ignore it in stored
        // objects; for the others, it is the host that leaves it out.
        if reply.value.is_none()
            && let Attributes::Json(text) = attributes
            && let Some(schema) =
                self.schemas.resource(Mode::Managed, type_name).filter(|schema| schema.version == version)
            && let Some(pruned) = serde_json::from_str(text).ok().and_then(|raw| prune(raw, schema.block.ty()))
            && let Ok(second) = self.upgrade_once(type_name, version, &Attributes::Json(pruned.get().into())).await
        {
            return second;
        }
        reply
    }

    async fn upgrade_resource_identity(&self, addr: &InstanceAddr, stored: &StoredIdentity) -> Reply<Value> {
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let request = wire::upgrade_resource_identity::Request {
                type_name: type_name.into(),
                version: stored.version.cast_signed(),
                raw_identity: raw_identity(stored),
            };
            let reply: wire::upgrade_resource_identity::Response =
                self.connection.call(protocol::UPGRADE_RESOURCE_IDENTITY, &request).await?;
            Ok(unless_failed(reply.diagnostics, || {
                Ok(self.decode_identity(type_name, reply.upgraded_identity)?.unwrap_or(Value::null(Type::Dynamic)))
            }))
        })
        .await
    }

    async fn move_resource_state(&self, addr: &InstanceAddr, from: &str, object: &StoredObject) -> Reply<Object> {
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let request = wire::move_resource_state::Request {
                source_provider_address: object.provider.addr.source.to_string(),
                source_type_name: from.into(),
                source_schema_version: object.schema_version.cast_signed(),
                source_state: raw_state(&object.attributes),
                target_type_name: type_name.into(),
                source_private: object.private.clone().into(),
                source_identity: object.identity.as_ref().and_then(raw_identity),
                source_identity_schema_version: object.identity.as_ref().map_or(0, |it| it.version.cast_signed()),
            };
            let reply: wire::move_resource_state::Response =
                self.connection.call(protocol::MOVE_RESOURCE_STATE, &request).await?;
            Ok(unless_failed(reply.diagnostics, || {
                self.object(type_name, reply.target_state, reply.target_private, reply.target_identity)
            }))
        })
        .await
    }

    async fn read_resource(&self, addr: &InstanceAddr, prior: &Object, provider_meta: Option<&Value>) -> Reply<Object> {
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let ty = self.type_of(Mode::Managed, type_name)?;
            let request = wire::read_resource::Request {
                type_name: type_name.into(),
                current_state: Some(encode(&prior.value, &ty)?),
                private: prior.private.clone().into(),
                current_identity: self.encode_identity(type_name, prior.identity.as_ref())?,
                provider_meta: self.provider_meta(provider_meta)?,
                client_capabilities: CLIENT_CAPABILITIES,
            };
            let reply: wire::read_resource::Response = self.connection.call(protocol::READ_RESOURCE, &request).await?;
            self.connection.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.diagnostics, || {
                self.object(type_name, reply.new_state, reply.private, reply.new_identity)
            }))
        })
        .await
    }

    async fn import_resource_state(&self, addr: &InstanceAddr, by: &ImportBy) -> Reply<Object> {
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let (id, identity) = match by {
                ImportBy::Id(id) => (id.clone(), None),
                ImportBy::Identity(identity) => (String::new(), self.encode_identity(type_name, Some(identity))?),
            };
            let request = wire::import_resource_state::Request {
                type_name: type_name.into(),
                id,
                identity,
                client_capabilities: CLIENT_CAPABILITIES,
            };
            let reply: wire::import_resource_state::Response =
                self.connection.call(protocol::IMPORT_RESOURCE_STATE, &request).await?;
            self.connection.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.diagnostics, || match <[_; 1]>::try_from(reply.imported_resources) {
                Ok([only]) => self.object(type_name, only.state, only.private, only.identity),
                Err(found) => {
                    let summary = match found.len() {
                        0 => "Import returned no resources",
                        _ => "Multiple import states not supported",
                    };
                    let count = found.len();
                    let detail = format!("For the {type_name} \"{by}\" the provider gave {count} objects, not one.");
                    Err(Diagnostic::error(summary, detail))
                }
            }))
        })
        .await
    }

    async fn plan_resource_change(&self, request: PlanRequest<'_>) -> Reply<PlanResponse> {
        let PlanRequest { addr, prior, proposed, config, provider_meta, replacing: _ } = request;
        let type_name = &*addr.resource.type_name;
        // A provider without this capability does not expect a call for a delete, so OpenTofu makes none either.
        if proposed.is_null() && !self.schemas.capabilities().plan_destroy {
            return Reply::ok(Object { value: proposed.clone(), ..prior.clone() }.into());
        }
        into_reply(async {
            let ty = self.type_of(Mode::Managed, type_name)?;
            let request = wire::plan_resource_change::Request {
                type_name: type_name.into(),
                prior_state: Some(encode(&prior.value, &ty)?),
                proposed_new_state: Some(encode(proposed, &ty)?),
                config: Some(encode(config, &ty)?),
                prior_private: prior.private.clone().into(),
                prior_identity: self.encode_identity(type_name, prior.identity.as_ref())?,
                provider_meta: self.provider_meta(provider_meta)?,
                client_capabilities: CLIENT_CAPABILITIES,
            };
            let reply: wire::plan_resource_change::Response =
                self.connection.call(protocol::PLAN_RESOURCE_CHANGE, &request).await?;
            self.connection.refuse_deferral(reply.deferred)?;
            let planned = unless_failed(reply.diagnostics, || {
                Ok(PlanResponse {
                    object: self.object(
                        type_name,
                        reply.planned_state,
                        reply.planned_private,
                        reply.planned_identity,
                    )?,
                    requires_replace: reply.requires_replace.into_iter().map(path).collect(),
                    legacy_type_system: reply.legacy_type_system,
                    forgets: false,
                })
            });
            Ok(if planned.value.is_some() { planned } else { self.connection.offer_to_defer(request, planned).await })
        })
        .await
    }

    async fn apply_resource_change(&self, request: ApplyRequest<'_>) -> Reply<ApplyResponse> {
        let ApplyRequest { addr, prior, planned, config, provider_meta, .. } = request;
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let ty = self.type_of(Mode::Managed, type_name)?;
            let request = wire::apply_resource_change::Request {
                type_name: type_name.into(),
                prior_state: Some(encode(prior, &ty)?),
                planned_state: Some(encode(&planned.value, &ty)?),
                config: Some(encode(config, &ty)?),
                planned_private: planned.private.clone().into(),
                planned_identity: self.encode_identity(type_name, planned.identity.as_ref())?,
                provider_meta: self.provider_meta(provider_meta)?,
            };
            let reply: wire::apply_resource_change::Response =
                self.connection.call(protocol::APPLY_RESOURCE_CHANGE, &request).await?;
            // A failed apply may still have made or changed something, so the object is kept beside the errors.
            let mut diagnostics = diagnostics(reply.diagnostics);
            let identity = diagnostics.absorb(self.decode_identity(type_name, reply.new_identity)).flatten();
            let object = diagnostics.absorb(self.object(type_name, reply.new_state, reply.private, None));
            let object = object.map(|object| Object { identity, ..object });
            let value =
                object.map(|object| ApplyResponse { legacy_type_system: reply.legacy_type_system, ..object.into() });
            Ok(Reply { value, diagnostics })
        })
        .await
    }

    async fn read_data_source(
        &self,
        addr: &InstanceAddr,
        config: &Value,
        provider_meta: Option<&Value>,
    ) -> Reply<Value> {
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let ty = self.type_of(Mode::Data, type_name)?;
            let request = wire::read_data_source::Request {
                type_name: type_name.into(),
                config: Some(encode(config, &ty)?),
                provider_meta: self.provider_meta(provider_meta)?,
                client_capabilities: CLIENT_CAPABILITIES,
            };
            let reply: wire::read_data_source::Response =
                self.connection.call(protocol::READ_DATA_SOURCE, &request).await?;
            self.connection.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.diagnostics, || self.connection.decode(reply.state, &ty)))
        })
        .await
    }

    async fn open_ephemeral_resource(&self, addr: &InstanceAddr, config: &Value) -> Reply<OpenResponse> {
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let ty = self.type_of(Mode::Ephemeral, type_name)?;
            let config = Some(encode(config, &ty)?);
            let request = wire::open_ephemeral_resource::Request {
                type_name: type_name.into(),
                config,
                client_capabilities: CLIENT_CAPABILITIES,
            };
            let reply: wire::open_ephemeral_resource::Response =
                self.connection.call(protocol::OPEN_EPHEMERAL_RESOURCE, &request).await?;
            self.connection.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.diagnostics, || {
                let value = self.connection.decode(reply.result, &ty)?;
                Ok(OpenResponse { value, lease: lease(reply.private, reply.renew_at) })
            }))
        })
        .await
    }

    async fn renew_ephemeral_resource(&self, addr: &InstanceAddr, held: &Lease) -> Reply<Lease> {
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let request =
                wire::renew_ephemeral_resource::Request { type_name: type_name.into(), private: private_of(held) };
            let reply: wire::renew_ephemeral_resource::Response =
                self.connection.call(protocol::RENEW_EPHEMERAL_RESOURCE, &request).await?;
            Ok(unless_failed(reply.diagnostics, || Ok(lease(reply.private, reply.renew_at))))
        })
        .await
    }

    async fn close_ephemeral_resource(&self, addr: &InstanceAddr, held: &Lease) -> Diagnostics {
        let type_name = &*addr.resource.type_name;
        let request =
            wire::close_ephemeral_resource::Request { type_name: type_name.into(), private: private_of(held) };
        let call = self
            .connection
            .call::<wire::close_ephemeral_resource::Response>(protocol::CLOSE_EPHEMERAL_RESOURCE, &request);
        call.await.map_or_else(Diagnostics::from, |reply| diagnostics(reply.diagnostics))
    }

    async fn plan_action(&self, addr: &InstanceAddr, config: &Value) -> Diagnostics {
        let type_name = &*addr.resource.type_name;
        let call = async {
            let request = wire::plan_action::Request {
                action_type: type_name.into(),
                config: Some(encode(config, &self.type_of(Mode::Action, type_name)?)?),
                client_capabilities: CLIENT_CAPABILITIES,
            };
            let reply: wire::plan_action::Response = self.connection.call(protocol::PLAN_ACTION, &request).await?;
            self.connection.refuse_deferral(reply.deferred).map(|()| reply.diagnostics)
        };
        call.await.map_or_else(Diagnostics::from, diagnostics)
    }

    async fn invoke_action(
        &self,
        addr: &InstanceAddr,
        config: &Value,
        progress: &(dyn Fn(String) + Send + Sync),
    ) -> Reply<()> {
        use wire::invoke_action::{Event, Request, event};
        let type_name = &*addr.resource.type_name;
        into_reply(async {
            let request = Request {
                action_type: type_name.into(),
                config: Some(encode(config, &self.type_of(Mode::Action, type_name)?)?),
                client_capabilities: CLIENT_CAPABILITIES,
            };
            let mut completed = None;
            let take = |event: Event| match event.r#type {
                Some(event::Type::Progress(event::Progress { message })) => progress(message),
                Some(event::Type::Completed(end)) => completed = Some(diagnostics(end.diagnostics)),
                None => {}
            };
            self.connection.stream(protocol::INVOKE_ACTION, &request, take).await?;
            let diagnostics = completed.ok_or_else(|| {
                let provider = self.connection.source.short();
                let detail =
                    format!("The provider {provider} has stopped {addr} without a result, as when it is cancelled.");
                Diagnostic::error("Action did not finish", detail)
            })?;
            Ok(Reply { value: Some(()), diagnostics })
        })
        .await
    }

    async fn functions(&self) -> Reply<Functions> {
        into_reply(async {
            let reply: wire::get_functions::Response =
                self.connection.call_if_known(protocol::GET_FUNCTIONS, &wire::get_functions::Request {}).await?;
            Ok(unless_failed(reply.diagnostics, || {
                let functions = schema::functions(&reply.functions)
                    .map_err(|error| Diagnostic::from_error("Failed to load a provider's functions", &error))?;
                Ok(self.configured_functions.get_or_init(|| functions).clone())
            }))
        })
        .await
    }

    async fn call_function(&self, name: &str, args: &[Value]) -> Result<Value, FunctionError> {
        let failed = |message, argument| FunctionError { message, argument };
        let configured = self.configured_functions.get().and_then(|functions| functions.get(name).cloned());
        let signature = configured.or_else(|| self.schemas.function(name));
        let signature =
            signature.ok_or_else(|| failed(format!("the provider has no function named {name:?}"), None))?;
        let arguments = args.iter().enumerate().map(|(index, argument)| {
            let parameter = signature.parameters.get(index).or(signature.variadic.as_ref());
            let parameter = parameter.ok_or_else(|| failed("there are too many arguments".into(), Some(index)))?;
            encode(argument, &parameter.ty).map_err(|error| failed(error.detail, Some(index)))
        });
        let request =
            wire::call_function::Request { name: name.into(), arguments: arguments.collect::<Result<_, _>>()? };
        let reply = self.connection.call::<wire::call_function::Response>(protocol::CALL_FUNCTION, &request).await;
        match reply.map_err(|error| failed(error.detail, None))? {
            wire::call_function::Response {
                error: Some(wire::FunctionError { text, function_argument: argument }),
                ..
            } => {
                Err(failed(text, argument.and_then(|index| index.try_into().ok()).filter(|index| *index < args.len())))
            }
            reply => self.connection.decode(reply.result, &signature.returns).map_err(|e| failed(e.detail, None)),
        }
    }

    fn cpu_time_per_core(&self) -> Option<Duration> {
        crate::cpu::time_per_core(self.connection.process.id())
    }

    async fn stop(&self) {
        self.connection.stop().await;
    }
}

async fn into_reply<T>(call: impl Future<Output = CallResult<T>>) -> Reply<T> {
    call.await.unwrap_or_else(Reply::failed)
}

/// A reply that has a value only if the provider sent no error. A value beside an error means nothing: in particular, a
/// null there does not say that the object is gone.
fn unless_failed<T>(sent: Vec<wire::Diagnostic>, value: impl FnOnce() -> Result<T, Diagnostic>) -> Reply<T> {
    let mut diagnostics = diagnostics(sent);
    let value = if diagnostics.has_errors() { None } else { diagnostics.absorb(value()) };
    Reply { value, diagnostics }
}

fn raw_state(attributes: &Attributes) -> Option<wire::RawState> {
    Some(match attributes {
        Attributes::Json(text) => {
            wire::RawState { json: Bytes::copy_from_slice(text.as_bytes()), flatmap: BTreeMap::new() }
        }
        Attributes::Flat(flat) => wire::RawState { json: Bytes::new(), flatmap: flat.clone() },
    })
}

fn raw_identity(identity: &StoredIdentity) -> Option<wire::RawState> {
    raw_state(&Attributes::Json(Arc::clone(&identity.json)))
}

fn lease(private: Option<Bytes>, renew_at: Option<wire::Timestamp>) -> Lease {
    let time = |at: wire::Timestamp| {
        let since = Duration::new(at.seconds.try_into().unwrap_or(0), at.nanos.try_into().unwrap_or(0));
        SystemTime::UNIX_EPOCH.checked_add(since)
    };
    Lease { private: private.unwrap_or_default().into(), renew_at: renew_at.and_then(time) }
}

/// The lease's private data, which is left out of a request if it is empty.
fn private_of(lease: &Lease) -> Option<Bytes> {
    (!lease.private.is_empty()).then(|| lease.private.clone().into())
}
