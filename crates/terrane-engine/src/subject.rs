//! The calls that concern one object, with their answers checked and their marks restored.

use std::sync::Arc;

use terrane_model::value::{Path, PathError, Step, Value, json};
use terrane_model::{
    Adoption, Attributes, Block, Desired, Diagnostic, Diagnostics, Evaluator, Event, Identifier, IgnoreChanges,
    Instance, Mode, NodeId, Object, ObjectAddr, Operation, PlanRequest, Proposal, Provider, ProviderInstance, Reply,
    ResourceNode, Schema, StoredObject,
};
use tokio::time::Instant;

use crate::object;
use crate::secrets::Secrets;
use crate::session::{Failed, Outcome, Session, Site, provider_of};

/// An object may repeat its arguments, as `terraform_data` does, and must still be small enough to be read back.
const MAX_ARGUMENTS: usize = terrane_model::value::MAX_SIZE / 4;

/// One object, and the runtime that deals with it. The values that its methods take and give have their marks.
pub(crate) struct Subject<'s> {
    pub(crate) session: &'s Session<'s>,
    pub(crate) addr: ObjectAddr,
    /// Its block, if the program still has that.
    pub(crate) node: Option<NodeId>,
    pub(crate) provider: ProviderInstance,
    pub(crate) runtime: Arc<dyn Provider>,
    schema: Arc<Schema>,
    /// Its errors are reported as warnings.
    pub(crate) advisory: bool,
}

/// A runtime's plan for an object.
pub(crate) struct Planned {
    pub(crate) object: Object,
    /// The changed attributes that cannot change in place.
    pub(crate) replace_paths: Vec<Path>,
}

impl<'s> Subject<'s> {
    pub(crate) async fn new(session: &'s Session<'s>, addr: ObjectAddr, provider: ProviderInstance) -> Outcome<Self> {
        let runtime = session.runtime(&provider, &addr).await?;
        let resource = &addr.instance.resource;
        let catalog = session.engine.providers.provider_schema(&provider.addr);
        let schema = catalog.and_then(|catalog| catalog.resource(resource.mode, &resource.kind)).ok_or_else(|| {
            let detail = format!(
                "The state holds {addr}, but the provider {} has no such resource type. Use a version that has it.",
                provider.addr.source.short()
            );
            session.fail(Site::default(), Diagnostic::error("Invalid resource type", detail))
        })?;
        let node = session.engine.structure.block(&addr.instance.block());
        Ok(Self { session, addr, node, provider, runtime, schema, advisory: false })
    }

    /// The current object of a declared instance, with the provider that its block names.
    pub(crate) async fn declared(session: &'s Session<'s>, block: &ResourceNode, instance: &Instance) -> Outcome<Self> {
        let addr = provider_of(session.outline(), block).ok_or(Failed)?.clone();
        let provider = ProviderInstance { addr, key: instance.provider_key.clone() };
        Self::new(session, instance.addr.current(), provider).await
    }

    pub(crate) fn kind(&self) -> &str {
        &self.addr.instance.resource.kind
    }

    pub(crate) fn schema(&self) -> &Block {
        &self.schema.block
    }

    pub(crate) fn block(&self) -> Option<&'s ResourceNode> {
        self.session.outline()[self.node?].resource()
    }

    pub(crate) fn meta(&self) -> Option<&Value> {
        self.session.meta(self.node?)
    }

    pub(crate) fn site(&self) -> Site<'_> {
        Site { node: self.node, instance: Some(&self.addr.instance), advisory: self.advisory }
    }

    /// The absence of an object.
    pub(crate) fn null(&self) -> Value {
        Value::null(self.schema().ty().clone())
    }

    pub(crate) fn fail(&self, summary: &str, detail: impl Into<String>) -> Failed {
        self.session.fail(self.site(), Diagnostic::error(summary, detail))
    }

    pub(crate) fn accept<T>(&self, reply: Reply<T>) -> Outcome<T> {
        self.session.accept(self.site(), reply)
    }

    /// Fails if the runtime broke a rule of the protocol.
    pub(crate) fn blame(&self, summary: &str, findings: impl IntoIterator<Item = PathError>) -> Outcome<()> {
        let errors = findings.into_iter().map(|PathError { path, message, .. }| {
            // The path into a set spells out the element, which may be secret.
            let place: Path = path.iter().take_while(|s| !matches!(s, Step::Element(_))).cloned().collect();
            let detail = format!(
                "The provider {} gave a wrong answer for {}{place}: {message}. This is a fault in the provider; \
                 please report it to its maintainers.",
                self.provider.addr.source.short(),
                self.addr.instance,
            );
            Diagnostic::error(summary, detail)
        });
        self.session.report(self.site(), errors.collect::<Diagnostics>())
    }

    pub(crate) fn conforming(&self, summary: &str, value: &Value) -> Outcome<()> {
        self.blame(summary, value.conforms_to(self.schema().ty()).err())
    }

    /// Checks an answer that must be a whole object, or null.
    pub(crate) fn complete(&self, value: &Value) -> Outcome<()> {
        const SUMMARY: &str = "Provider produced invalid object";
        self.conforming(SUMMARY, value)?;
        self.blame(SUMMARY, (!value.is_wholly_known()).then(|| PathError::new("it holds unknown values")))
    }

    /// Reports `work` as an operation on the object, which is known by `id` until then.
    pub(crate) async fn track(
        &self,
        operation: Operation,
        id: Option<Identifier>,
        work: impl Future<Output = Outcome<Object>>,
    ) -> Outcome<Object> {
        let (session, began) = (self.session, Instant::now());
        session.emit(Event::Started { object: self.addr.clone(), operation, id: id.clone() });
        let running = |elapsed| Event::Running { object: self.addr.clone(), operation, id: id.clone(), elapsed };
        let result = session.with_progress(work, running).await;
        session.emit(Event::Finished {
            object: self.addr.clone(),
            operation,
            id: result.as_ref().ok().and_then(|after| Identifier::of(&after.value)),
            elapsed: began.elapsed(),
            failed: result.is_err(),
        });
        result
    }

    /// Checks the instance's preconditions, and evaluates its configuration.
    pub(crate) async fn desired(&self) -> Outcome<Desired> {
        let node = self.node.ok_or(Failed)?;
        let desired = match self.session.batched(node, &self.addr.instance, &self.schema).await {
            Some(answer) => answer.map_err(|errors| self.session.fail(self.site(), errors))?,
            None => {
                let (addr, schema) = (self.addr.instance.clone(), Arc::clone(&self.schema));
                let question = move |evaluator: &dyn Evaluator| {
                    evaluator.preconditions(node, &addr)?;
                    evaluator.desired(node, &addr, &schema.block)
                };
                self.session.ask(self.site(), question).await?
            }
        };
        if desired.config.size() > MAX_ARGUMENTS {
            let detail = format!("The arguments of {} come to more than {} MiB.", self.addr, MAX_ARGUMENTS >> 20);
            return Err(self.fail("Value too large", detail));
        }
        self.session.redaction.note_config(self.schema(), &desired.config);
        Ok(desired)
    }

    pub(crate) async fn preconditions(&self) -> Outcome<()> {
        let (node, addr) = (self.node.ok_or(Failed)?, self.addr.instance.clone());
        self.session.ask(self.site(), move |evaluator| evaluator.preconditions(node, &addr)).await
    }

    pub(crate) async fn postconditions(&self, object: &Value) -> Outcome<()> {
        let Some(node) = self.node.filter(|_| self.block().is_some_and(|b| b.lifecycle.has_conditions)) else {
            return Ok(());
        };
        let (addr, object) = (self.addr.instance.clone(), object.clone());
        self.session.ask(self.site(), move |evaluator| evaluator.postconditions(node, &addr, &object)).await
    }

    pub(crate) async fn validate(&self, config: &Value) -> Outcome<()> {
        let mode = self.addr.instance.resource.mode;
        self.session.relay(self.site(), self.runtime.validate(mode, self.kind(), &config.unmarked_deep()).await)
    }

    /// Decodes a stored object, which was of the type `stored_kind`, into the current schema.
    pub(crate) async fn load(&self, stored: &StoredObject, stored_kind: &str) -> Outcome<Object> {
        let secrets = self.secrets_if_rearranged(stored, stored_kind);
        if let Some(secrets) = &secrets {
            self.session.redaction.note(&secrets.to_value());
        }
        let object = if stored_kind != self.kind() {
            self.accept(self.runtime.convert(self.kind(), stored_kind, stored).await)?
        } else if stored.schema_version > self.schema.version {
            let detail = format!(
                "{} was stored with version {} of its schema, and this provider knows only up to {}. Use a newer one.",
                self.addr, stored.schema_version, self.schema.version
            );
            return Err(self.fail("Resource instance managed by newer provider version", detail));
        } else {
            let reply = self.runtime.upgrade(self.kind(), stored.schema_version, &stored.attributes).await;
            Object { value: self.accept(reply)?, private: stored.private.clone() }
        };
        self.complete(&object.value)?;
        // Null would be taken for an object that is gone, and so forgotten.
        self.blame("Invalid resource state upgrade", object.value.is_null().then(|| PathError::new("it is null")))?;
        let value = object::normalize(self.schema(), &self.schema().without_write_only(&object.value));
        let mut value = stored.mark(value);
        if let Some(secrets) = secrets {
            value = secrets.mark_those_that_moved(value);
        }
        let value = self.schema().mark_sensitive(&value);
        self.session.redaction.note(&value);
        Ok(Object { value, ..object })
    }

    /// Whether the provider gives a stored object, which was of the type `stored_kind`, another shape.
    pub(crate) fn is_rearranged(&self, stored: &StoredObject, stored_kind: &str) -> bool {
        stored_kind != self.kind() || stored.schema_version != self.schema.version
    }

    /// The secrets of a stored object, if the provider is about to give it another shape.
    fn secrets_if_rearranged(&self, stored: &StoredObject, stored_kind: &str) -> Option<Secrets> {
        if !self.is_rearranged(stored, stored_kind) {
            return None;
        }
        let catalog = self.session.engine.providers.provider_schema(&stored.provider.addr);
        let schema = catalog.and_then(|catalog| catalog.resource(Mode::Managed, stored_kind));
        Some(Secrets::of(stored, schema.as_deref()))
    }

    /// Reads the object afresh. A null value means that it is gone.
    pub(crate) async fn refresh(&self, prior: &Object) -> Outcome<Object> {
        let read = async {
            let found = self.accept(self.runtime.read(self.kind(), &unmarked(prior), self.meta()).await)?;
            self.complete(&found.value)?;
            let value = object::normalize(self.schema(), &found.value);
            Ok(Object { value: object::marked_like(self.schema(), &value, &prior.value), ..found })
        };
        self.track(Operation::Refresh, Identifier::of(&prior.value), read).await
    }

    pub(crate) fn has_drifted(&self, before: &Value, now: &Value) -> bool {
        self.runtime.has_drifted(self.kind(), &before.unmarked_deep(), &now.unmarked_deep())
    }

    /// Finds and reads an existing object.
    pub(crate) async fn import(&self, id: &str) -> Outcome<Object> {
        let find = async { self.accept(self.runtime.import(self.kind(), id).await) };
        let mut found = self.track(Operation::Import, Some(Identifier { key: "id", value: id.into() }), find).await?;
        if !found.value.is_null() {
            found.value = self.schema().mark_sensitive(&found.value);
            found = self.refresh(&found).await?;
        }
        if found.value.is_null() {
            let detail = format!(
                "The provider found no object with the id {id:?} to import as {}. Check the id, and the region or \
                 endpoint of the provider.",
                self.addr
            );
            return Err(self.fail("Cannot import non-existent remote object", detail));
        }
        Ok(found)
    }

    /// The object that a create with `config` would overwrite, if the runtime can tell.
    pub(crate) async fn find_existing(&self, config: &Value, was_interrupted: bool) -> Outcome<Option<Adoption>> {
        let reply = self.runtime.find_existing(self.kind(), &config.unmarked_deep(), was_interrupted).await;
        let Some(mut found) = self.accept(reply)? else { return Ok(None) };
        self.complete(&found.object.value)?;
        found.object.value = self.schema().mark_sensitive(&found.object.value);
        self.session.redaction.note(&found.object.value);
        Ok(Some(found))
    }

    /// The object of an instance that is only observed. A plan's apply sees what the plan saw.
    pub(crate) async fn observe(&self, instance: &Instance) -> Outcome<Value> {
        let observed = &self.session.engine.observed;
        if let Some(value) = observed.lock().get(&instance.addr) {
            return Ok(value.clone());
        }
        let Some(id) = &instance.import_id else { return Ok(Value::unknown(self.schema().ty().clone())) };
        let value = self.import(id).await?.value;
        observed.lock().insert(instance.addr.clone(), value.clone());
        Ok(value)
    }

    /// Reads a data source whose configuration is known.
    pub(crate) async fn read_data(&self, config: &Value) -> Outcome<Value> {
        let read = self.validate_and_read(config).await;
        if let Some(node) = self.node.filter(|_| self.advisory && read.is_err()) {
            self.session.evaluator.read_failed(node, &self.addr.instance);
        }
        read
    }

    async fn validate_and_read(&self, config: &Value) -> Outcome<Value> {
        self.validate(config).await?;
        let read = async {
            let value = self.accept(self.runtime.read_data(self.kind(), &config.unmarked_deep(), self.meta()).await)?;
            self.complete(&value)?;
            self.blame("Provider produced null object", value.is_null().then(|| PathError::new("it is null")))?;
            Ok(object::marked_like(self.schema(), &value, config).into())
        };
        Ok(self.track(Operation::Read, None, read).await?.value)
    }

    /// Asks what `config` would make of `prior`, which is null for a create.
    pub(crate) async fn plan(&self, prior: &Object, config: &Value, replacing: bool) -> Outcome<Planned> {
        const INVALID: &str = "Provider produced invalid plan";
        let schema = self.schema();
        let nothing = IgnoreChanges::default();
        let ignored = self.block().map_or(&nothing, |block| &block.lifecycle.ignore_changes);
        let marked_config = object::ignore_changes(schema, ignored, &prior.value, config);
        let (prior, config) = (unmarked(prior), marked_config.unmarked_deep());
        let proposed = schema.without_write_only(&object::propose(schema, &prior.value, &config));
        let request = PlanRequest {
            kind: self.kind(),
            prior: &prior,
            proposed: &proposed,
            config: &config,
            replacing,
            meta: self.meta(),
        };
        let Proposal { object: mut planned, requires_replace, legacy_type_system, .. } =
            self.accept(self.runtime.plan(request).await)?;

        self.conforming(INVALID, &planned.value)?;
        match ignored {
            _ if !legacy_type_system => {
                self.blame(INVALID, object::broken_plan(schema, &prior.value, &config, &planned.value))?
            }
            _ if prior.value.is_null() => {}
            // The legacy SDK may change what it was told to keep.
            IgnoreChanges::All => planned.value = prior.value.clone(),
            IgnoreChanges::Paths(paths) => planned.value = object::ignore_paths(paths, &prior.value, &planned.value),
        }
        self.blame(INVALID, planned.value.entries().is_none().then(|| PathError::new("it is not an object")))?;
        let replace_paths = object::forcing_replacement(schema, &prior.value, &planned.value, &requires_replace)
            .or_else(|path| {
                let message = "it is said to force a replacement, but does not exist".into();
                self.blame(INVALID, [PathError { path, message, limit: None }]).and(Err(Failed))
            })?;
        planned.value = object::marked_like(schema, &planned.value, &marked_config);
        Ok(Planned { object: planned, replace_paths })
    }

    /// Tells the runtime of a coming delete, which it may refuse.
    pub(crate) async fn plan_delete(&self, prior: &Object) -> Outcome<Proposal> {
        let (prior, null) = (unmarked(prior), self.null());
        let request = PlanRequest {
            kind: self.kind(),
            prior: &prior,
            proposed: &null,
            config: &null,
            replacing: false,
            meta: self.meta(),
        };
        let planned = self.accept(self.runtime.plan(request).await)?;
        let finding =
            (!planned.object.value.is_null()).then(|| PathError::new("it is to be deleted, but planned to exist"));
        self.blame("Provider produced invalid plan", finding).map(|()| planned)
    }

    /// The stored form of an object that is made or read now, with its block's current dependencies.
    pub(crate) fn encode(&self, object: &Object) -> Outcome<StoredObject> {
        let text = json::encode(&object.value, self.schema().ty())
            .map_err(|error| self.fail("Failed to encode an object", format!("{}: {}.", self.addr, error.message)))?;
        let structure = &self.session.engine.structure;
        let managed = self.node.filter(|_| self.addr.instance.resource.mode == Mode::Managed);
        Ok(StoredObject {
            sensitive_paths: object.value.marked_paths().into_iter().map(|(path, _)| path).collect(),
            private: object.private.clone(),
            dependencies: managed.map(|node| Arc::clone(structure.dependencies(node))).unwrap_or_default(),
            create_before_destroy: managed.is_some_and(|node| structure.creates_first(node)),
            ..StoredObject::new(self.provider.clone(), self.schema.version, Attributes::Json(text.into()))
        })
    }

    /// The stored form of a new reading of `stored`. Only the attributes and the provider change.
    pub(crate) fn reencode(&self, stored: &StoredObject, object: &Object) -> Outcome<StoredObject> {
        let StoredObject { provider, schema_version, attributes, sensitive_paths, private, .. } =
            self.encode(object)?;
        Ok(StoredObject { provider, schema_version, attributes, sensitive_paths, private, ..stored.clone() })
    }
}

pub(crate) fn unmarked(object: &Object) -> Object {
    Object { value: object.value.unmarked_deep(), private: object.private.clone() }
}
