//! The model's [`Provider`], spoken to a provider process.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bytes::Bytes;
use serde_json::value::{RawValue, to_raw_value};
use terrane_model::value::{Type, Value};
use terrane_model::{
    Advice, ApplyRequest, Attributes, Diagnostic, Diagnostics, FunctionError, Lease, Mode, Object, Opened, PlanRequest,
    Proposal, Provider, ProviderSchema, Reply, StoredObject,
};

use crate::catalog::PluginSchema;
use crate::connection::{CAPABILITIES, Connection, diagnostics, encode, path};
use crate::protocol::{self, wire};

/// A reply, unless the call itself failed.
type Answer<T> = Result<Reply<T>, Diagnostic>;

pub(crate) struct GrpcProvider {
    pub(crate) connection: Arc<Connection>,
    pub(crate) schemas: Arc<PluginSchema>,
}

impl GrpcProvider {
    pub(crate) async fn new(connection: Arc<Connection>, schemas: Arc<PluginSchema>) -> Result<Self, Diagnostic> {
        // Older providers set themselves up in this call, so each process needs it even if its answer is known.
        if !schemas.capabilities().schema_call_optional && !connection.has_given_schemas() {
            connection.schemas().await?;
        }
        Ok(Self { connection, schemas })
    }

    fn type_of(&self, mode: Mode, kind: &str) -> Result<Type, Diagnostic> {
        self.schemas.resource(mode, kind).map(|schema| schema.block.ty().clone()).ok_or_else(|| {
            let provider = self.connection.source.short();
            let detail = format!("The provider {provider} has no {} resource type named {kind:?}.", mode.as_str());
            Diagnostic::error("Invalid resource type", detail)
        })
    }

    /// Without a `provider_meta` block the value is null. An object of nulls makes some providers fail.
    fn meta(&self, meta: Option<&Value>) -> Result<Option<wire::Encoded>, Diagnostic> {
        let Some(schema) = self.schemas.provider_meta() else { return Ok(None) };
        let ty = schema.block.ty();
        encode(meta.unwrap_or(&Value::null(ty.clone())), ty).map(Some)
    }

    fn object(&self, state: Option<wire::Encoded>, private: Bytes, ty: &Type) -> Result<Object, Diagnostic> {
        Ok(Object { value: self.connection.decode(state, ty)?, private: private.into() })
    }

    /// A deferred answer is a placeholder. Taking it for the truth could make an object seem gone.
    fn refuse_deferral(&self, deferred: Option<wire::Empty>) -> Result<(), Diagnostic> {
        deferred.map_or(Ok(()), |_| {
            let detail = format!(
                "The provider {} cannot answer until more is known, and terrane does not plan in rounds.",
                self.connection.source.short()
            );
            Err(Diagnostic::error("Provider deferred its answer", detail).advising(Advice::ApplyProviderInputsFirst))
        })
    }

    async fn upgrade_once(&self, kind: &str, version: u64, attributes: &Attributes) -> Answer<Value> {
        let ty = self.type_of(Mode::Managed, kind)?;
        let request =
            wire::UpgradeRequest { type_name: kind.into(), version: version.cast_signed(), stored: stored(attributes) };
        let reply: wire::UpgradeReply = self.connection.call(protocol::UPGRADE, &request).await?;
        Ok(unless_failed(reply.problems, || self.connection.decode(reply.state, &ty)))
    }
}

#[async_trait]
impl Provider for GrpcProvider {
    async fn validate(&self, mode: Mode, kind: &str, config: &Value) -> Diagnostics {
        let (method, capabilities) = match mode {
            Mode::Managed => (protocol::VALIDATE_MANAGED, CAPABILITIES),
            Mode::Data => (protocol::VALIDATE_DATA, None),
            Mode::Ephemeral => (protocol::VALIDATE_EPHEMERAL, None),
        };
        problems_of(async {
            let config = Some(encode(config, &self.type_of(mode, kind)?)?);
            self.connection.call(method, &wire::ConfigRequest { type_name: kind.into(), config, capabilities }).await
        })
        .await
    }

    async fn upgrade(&self, kind: &str, version: u64, attributes: &Attributes) -> Reply<Value> {
        let reply = settle(self.upgrade_once(kind, version, attributes)).await;
        // A provider may drop an attribute without raising the schema's version. Most then ignore it in stored
        // objects; for the others, it is the host that leaves it out.
        if reply.value.is_none()
            && let Attributes::Json(text) = attributes
            && let Some(schema) = self.schemas.resource(Mode::Managed, kind).filter(|schema| schema.version == version)
            && let Some(pruned) = serde_json::from_str(text).ok().and_then(|raw| prune(raw, schema.block.ty()))
            && let Ok(second) = self.upgrade_once(kind, version, &Attributes::Json(pruned.get().into())).await
        {
            return second;
        }
        reply
    }

    async fn convert(&self, kind: &str, from: &str, object: &StoredObject) -> Reply<Object> {
        settle(async {
            let ty = self.type_of(Mode::Managed, kind)?;
            let request = wire::MoveRequest {
                source_provider: object.provider.addr.source.to_string(),
                source_type: from.into(),
                source_version: object.schema_version.cast_signed(),
                source: stored(&object.attributes),
                target_type: kind.into(),
                private: object.private.clone().into(),
            };
            let reply: wire::MoveReply = self.connection.call(protocol::MOVE, &request).await?;
            Ok(unless_failed(reply.problems, || self.object(reply.state, reply.private, &ty)))
        })
        .await
    }

    async fn read(&self, kind: &str, prior: &Object, meta: Option<&Value>) -> Reply<Object> {
        settle(async {
            let ty = self.type_of(Mode::Managed, kind)?;
            let request = wire::ReadRequest {
                type_name: kind.into(),
                state: Some(encode(&prior.value, &ty)?),
                private: prior.private.clone().into(),
                provider_meta: self.meta(meta)?,
                capabilities: CAPABILITIES,
            };
            let reply: wire::ReadReply = self.connection.call(protocol::READ, &request).await?;
            self.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.problems, || self.object(reply.state, reply.private, &ty)))
        })
        .await
    }

    async fn import(&self, kind: &str, id: &str) -> Reply<Object> {
        settle(async {
            let ty = self.type_of(Mode::Managed, kind)?;
            let request = wire::ImportRequest { type_name: kind.into(), id: id.into(), capabilities: CAPABILITIES };
            let reply: wire::ImportReply = self.connection.call(protocol::IMPORT, &request).await?;
            self.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.problems, || match <[_; 1]>::try_from(reply.objects) {
                Ok([only]) => self.object(only.state, only.private, &ty),
                Err(found) => {
                    let summary = match found.len() {
                        0 => "Import returned no resources",
                        _ => "Multiple import states not supported",
                    };
                    let count = found.len();
                    let detail = format!("For the {kind} with id {id:?} the provider gave {count} objects, not one.");
                    Err(Diagnostic::error(summary, detail))
                }
            }))
        })
        .await
    }

    async fn plan(&self, request: PlanRequest<'_>) -> Reply<Proposal> {
        let PlanRequest { kind, prior, proposed, config, meta, replacing: _ } = request;
        if proposed.is_null() && !self.schemas.capabilities().plan_destroy {
            return Reply::ok(Object { value: proposed.clone(), private: prior.private.clone() }.into());
        }
        settle(async {
            let ty = self.type_of(Mode::Managed, kind)?;
            let request = wire::PlanRequest {
                type_name: kind.into(),
                prior: Some(encode(&prior.value, &ty)?),
                proposed: Some(encode(proposed, &ty)?),
                config: Some(encode(config, &ty)?),
                private: prior.private.clone().into(),
                provider_meta: self.meta(meta)?,
                capabilities: CAPABILITIES,
            };
            let reply: wire::PlanReply = self.connection.call(protocol::PLAN, &request).await?;
            self.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.problems, || {
                Ok(Proposal {
                    object: self.object(reply.planned, reply.private, &ty)?,
                    requires_replace: reply.requires_replace.into_iter().map(path).collect(),
                    legacy_type_system: reply.legacy_type_system,
                    forgets: false,
                })
            }))
        })
        .await
    }

    async fn apply(&self, request: ApplyRequest<'_>) -> Reply<Proposal> {
        let ApplyRequest { kind, prior, planned, config, meta } = request;
        settle(async {
            let ty = self.type_of(Mode::Managed, kind)?;
            let request = wire::ApplyRequest {
                type_name: kind.into(),
                prior: Some(encode(prior, &ty)?),
                planned: Some(encode(&planned.value, &ty)?),
                config: Some(encode(config, &ty)?),
                private: planned.private.clone().into(),
                provider_meta: self.meta(meta)?,
            };
            let reply: wire::ApplyReply = self.connection.call(protocol::APPLY, &request).await?;
            // A failed apply may still have made or changed something, so the object is kept beside the errors.
            let mut diagnostics = diagnostics(reply.problems);
            let object = diagnostics.absorb(self.object(reply.state, reply.private, &ty));
            let value = object.map(|object| Proposal { legacy_type_system: reply.legacy_type_system, ..object.into() });
            Ok(Reply { value, diagnostics })
        })
        .await
    }

    async fn read_data(&self, kind: &str, config: &Value, meta: Option<&Value>) -> Reply<Value> {
        settle(async {
            let ty = self.type_of(Mode::Data, kind)?;
            let request = wire::ReadDataRequest {
                type_name: kind.into(),
                config: Some(encode(config, &ty)?),
                provider_meta: self.meta(meta)?,
                capabilities: CAPABILITIES,
            };
            let reply: wire::ReadDataReply = self.connection.call(protocol::READ_DATA, &request).await?;
            self.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.problems, || self.connection.decode(reply.state, &ty)))
        })
        .await
    }

    async fn open(&self, kind: &str, config: &Value) -> Reply<Opened> {
        settle(async {
            let ty = self.type_of(Mode::Ephemeral, kind)?;
            let config = Some(encode(config, &ty)?);
            let request = wire::ConfigRequest { type_name: kind.into(), config, capabilities: CAPABILITIES };
            let reply: wire::OpenReply = self.connection.call(protocol::OPEN, &request).await?;
            self.refuse_deferral(reply.deferred)?;
            Ok(unless_failed(reply.problems, || {
                let value = self.connection.decode(reply.result, &ty)?;
                Ok(Opened { value, lease: lease(reply.private, reply.renew_at) })
            }))
        })
        .await
    }

    async fn renew(&self, kind: &str, held: &Lease) -> Reply<Lease> {
        settle(async {
            let reply: wire::RenewReply = self.connection.call(protocol::RENEW, &lease_request(kind, held)).await?;
            Ok(unless_failed(reply.problems, || Ok(lease(reply.private, reply.renew_at))))
        })
        .await
    }

    async fn close(&self, kind: &str, held: &Lease) -> Diagnostics {
        problems_of(self.connection.call(protocol::CLOSE, &lease_request(kind, held))).await
    }

    async fn call_function(&self, name: &str, args: &[Value]) -> Result<Value, FunctionError> {
        let failed = |message, argument| FunctionError { message, argument };
        let signature = self.schemas.function(name);
        let signature =
            signature.ok_or_else(|| failed(format!("the provider has no function named {name:?}"), None))?;
        let arguments = args.iter().enumerate().map(|(index, argument)| {
            let parameter = signature.parameters.get(index).or(signature.variadic.as_ref());
            let parameter = parameter.ok_or_else(|| failed("there are too many arguments".into(), Some(index)))?;
            encode(argument, &parameter.ty).map_err(|error| failed(error.detail, Some(index)))
        });
        let request = wire::CallRequest { name: name.into(), arguments: arguments.collect::<Result<_, _>>()? };
        let reply = self.connection.call::<wire::CallReply>(protocol::CALL_FUNCTION, &request).await;
        match reply.map_err(|error| failed(error.detail, None))? {
            wire::CallReply { failure: Some(wire::CallFailure { text, argument }), .. } => {
                Err(failed(text, argument.and_then(|index| index.try_into().ok()).filter(|index| *index < args.len())))
            }
            reply => self.connection.decode(reply.result, &signature.returns).map_err(|e| failed(e.detail, None)),
        }
    }

    async fn stop(&self) {
        self.connection.stop().await;
    }
}

async fn settle<T>(answer: impl Future<Output = Answer<T>>) -> Reply<T> {
    answer.await.unwrap_or_else(Reply::failed)
}

async fn problems_of(reply: impl Future<Output = Result<wire::ProblemsReply, Diagnostic>>) -> Diagnostics {
    reply.await.map_or_else(Diagnostics::from, |reply| diagnostics(reply.problems))
}

/// What comes with an error means nothing. In particular, a null there does not say that an object is gone.
fn unless_failed<T>(problems: Vec<wire::Problem>, value: impl FnOnce() -> Result<T, Diagnostic>) -> Reply<T> {
    let mut diagnostics = diagnostics(problems);
    let value = if diagnostics.has_errors() { None } else { diagnostics.absorb(value()) };
    Reply { value, diagnostics }
}

fn stored(attributes: &Attributes) -> Option<wire::Stored> {
    Some(match attributes {
        Attributes::Json(text) => wire::Stored { json: Bytes::copy_from_slice(text.as_bytes()), flat: BTreeMap::new() },
        Attributes::Flat(flat) => wire::Stored { json: Bytes::new(), flat: flat.clone() },
    })
}

fn lease(private: Option<Bytes>, renew_at: Option<wire::Timestamp>) -> Lease {
    let time = |at: wire::Timestamp| {
        let since = Duration::new(at.seconds.try_into().unwrap_or(0), at.nanos.try_into().unwrap_or(0));
        SystemTime::UNIX_EPOCH.checked_add(since)
    };
    Lease { private: private.unwrap_or_default().into(), renew_at: renew_at.and_then(time) }
}

fn lease_request(kind: &str, held: &Lease) -> wire::LeaseRequest {
    let private = (!held.private.is_empty()).then(|| held.private.clone().into());
    wire::LeaseRequest { type_name: kind.into(), private }
}

/// `json` without the attributes that `ty` lacks, at any depth; nothing if it has none of those.
fn prune(json: &RawValue, ty: &Type) -> Option<Box<RawValue>> {
    let mut changed = false;
    let mut within = |json: &RawValue, ty: Option<&Type>| {
        let pruned = ty.map(|ty| prune(json, ty));
        changed |= !matches!(pruned, Some(None));
        pruned.map(|pruned| pruned.unwrap_or_else(|| json.to_owned()))
    };
    let rewritten = match ty {
        Type::Object(_) | Type::Map(_) => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(json.get()).ok()?;
            let member =
                |(name, json): (String, _)| within(json, ty.attribute(&name).or(ty.element())).map(|json| (name, json));
            to_raw_value(&members.into_iter().filter_map(member).collect::<BTreeMap<_, _>>())
        }
        Type::List(element) | Type::Set(element) => {
            let items: Vec<&RawValue> = serde_json::from_str(json.get()).ok()?;
            to_raw_value(&items.into_iter().filter_map(|json| within(json, Some(element))).collect::<Vec<_>>())
        }
        _ => return None,
    };
    rewritten.ok().filter(|_| changed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pruning_drops_unknown_attributes_and_keeps_numbers_exact() {
        let ty = Type::object([
            ("rules", Type::list(Type::object([("port", Type::Number)]))),
            ("tags", Type::map(Type::String)),
        ]);
        let pruned = |text| prune(serde_json::from_str(text).unwrap(), &ty).map(|json| json.get().to_owned());

        assert_eq!(
            pruned(r#"{"gone":1,"rules":[{"gone":2,"port":18446744073709551617}],"tags":{"a":"b"}}"#).unwrap(),
            r#"{"rules":[{"port":18446744073709551617}],"tags":{"a":"b"}}"#
        );
        assert_eq!(pruned(r#"{"rules":null,"tags":{"a":"b"}}"#), None);
    }
}
