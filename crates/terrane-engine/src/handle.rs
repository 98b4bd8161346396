//! The provider calls about one object. Values lose their marks on the way in, and responses are checked and marked
//! again.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use terrane_model::value::{Path, PathError, Step, Value, json};
use terrane_model::{
    Attributes, Block, Diagnostic, Diagnostics, Evaluator, Event, ExistingObject, Identifier, IgnoreChanges, Instance,
    InstanceConfig, Mode, NodeId, Object, ObjectAddr, Operation, PlanRequest, PlanResponse, Provider, ProviderInstance,
    Reply, ResourceNode, Schema, StoredObject,
};
use tokio::time::Instant;

use crate::object;
use crate::secrets::Secrets;
use crate::session::{Failed, Outcome, Session, Site};

/// The limit on the size of a resource's configuration. It is a part of the limit on any value, because an object may
/// repeat its arguments, as `terraform_data` does, and must still be small enough to be read back.
const MAX_ARGUMENTS: usize = terrane_model::value::MAX_SIZE / 4;

/// One object, with its provider, its schema and its block. The planner and the applier make every provider call
/// through this. The values that its methods take and give have their marks.
pub(crate) struct ObjectHandle<'s> {
    pub(crate) session: &'s Session<'s>,
    pub(crate) addr: ObjectAddr,
    /// The object's block. Absent for an orphan whose block has left the program.
    pub(crate) node: Option<NodeId>,
    pub(crate) provider_instance: ProviderInstance,
    pub(crate) provider: Arc<dyn Provider>,
    schema: Arc<Schema>,
    /// Whether errors are reported as warnings, as those of a data source in a `check` block are.
    pub(crate) advisory: bool,
    /// See [`Site::withheld`].
    pub(crate) withheld: Option<&'s AtomicBool>,
}

/// A provider's plan for an object.
pub(crate) struct Planned {
    pub(crate) object: Object,
    /// The changed attributes that cannot change in place.
    pub(crate) replace_paths: Vec<Path>,
}

impl<'s> ObjectHandle<'s> {
    /// Configures the provider if this is its first use.
    pub(crate) async fn new(
        session: &'s Session<'s>,
        addr: ObjectAddr,
        provider_instance: ProviderInstance,
    ) -> Outcome<Self> {
        let provider = session.configured_provider(&provider_instance, &addr).await?;
        let resource = &addr.instance.resource;
        let provider_schema = session.engine.providers.provider_schema(&provider_instance.addr);
        let Some(schema) = provider_schema.and_then(|all| all.resource(resource.mode, &resource.type_name)) else {
            let detail = format!(
                "The state holds {addr}, but the provider {} has no such resource type. Use a version that has it.",
                provider_instance.addr.source.short()
            );
            return Err(session.fail(Site::default(), Diagnostic::error("Invalid resource type", detail)));
        };
        let node = session.engine.structure.block(&addr.instance.block());
        Ok(Self { session, addr, node, provider_instance, provider, schema, advisory: false, withheld: None })
    }

    /// The current object of a declared instance, with the provider that its block names.
    pub(crate) async fn declared(session: &'s Session<'s>, block: &ResourceNode, instance: &Instance) -> Outcome<Self> {
        Self::new(session, instance.addr.current(), session.provider_of(block, instance)?).await
    }

    pub(crate) fn type_name(&self) -> &str {
        &self.addr.instance.resource.type_name
    }

    pub(crate) fn schema(&self) -> &Block {
        &self.schema.block
    }

    pub(crate) fn block(&self) -> Option<&'s ResourceNode> {
        self.session.outline()[self.node?].resource()
    }

    pub(crate) fn provider_meta(&self) -> Option<&Value> {
        self.session.provider_meta(self.node?)
    }

    /// Where diagnostics about this object point.
    pub(crate) fn site(&self) -> Site<'_> {
        Site { node: self.node, instance: Some(&self.addr.instance), advisory: self.advisory, withheld: self.withheld }
    }

    /// The null value of the resource's type, which stands for no object.
    pub(crate) fn null(&self) -> Value {
        Value::null(self.schema().ty().clone())
    }

    pub(crate) fn fail(&self, summary: &str, detail: impl Into<String>) -> Failed {
        self.session.fail(self.site(), Diagnostic::error(summary, detail))
    }

    /// Records a reply's diagnostics, and gives its value unless there was an error.
    pub(crate) fn accept<T>(&self, reply: Reply<T>) -> Outcome<T> {
        self.session.accept_from(&self.provider_instance, self.site(), reply)
    }

    /// Reports each of `findings` as a bug in the provider, and fails if there is one.
    pub(crate) fn report_provider_bugs(
        &self,
        summary: &str,
        findings: impl IntoIterator<Item = PathError>,
    ) -> Outcome<()> {
        let errors = findings.into_iter().map(|PathError { path, message, .. }| {
            // The path into a set spells out the element, which may be secret.
            let place: Path = path.iter().take_while(|s| !matches!(s, Step::Element(_))).cloned().collect();
            let detail = format!(
                "The provider {} gave a wrong answer for {}{place}: {message}. This is a fault in the provider; \
                 please report it to its maintainers.",
                self.provider_instance.addr.source.short(),
                self.addr.instance,
            );
            Diagnostic::error(summary, detail)
        });
        self.session.report(self.site(), errors.collect::<Diagnostics>())
    }

    /// Checks that a value from the provider has the schema's type.
    pub(crate) fn check_type(&self, summary: &str, value: &Value) -> Outcome<()> {
        self.report_provider_bugs(summary, value.conforms_to(self.schema().ty()).err())
    }

    /// Checks that a value from the provider has the schema's type, and no unknown part.
    pub(crate) fn check_complete(&self, value: &Value) -> Outcome<()> {
        const SUMMARY: &str = "Provider produced invalid object";
        self.check_type(SUMMARY, value)?;
        self.report_provider_bugs(
            SUMMARY,
            (!value.is_wholly_known()).then(|| PathError::new("it holds unknown values")),
        )
    }

    /// Runs `work`, and reports its start, its progress and its end as events. `id` is the object's id before the
    /// operation.
    pub(crate) async fn track(
        &self,
        operation: Operation,
        id: Option<Identifier>,
        work: impl Future<Output = Outcome<Object>>,
    ) -> Outcome<Object> {
        let session = self.session;
        let began = Instant::now();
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
    pub(crate) async fn instance_config(&self) -> Outcome<InstanceConfig> {
        let node = self.node.ok_or(Failed)?;
        let evaluated = match self.session.batched(node, &self.addr.instance, &self.schema).await {
            Some(answer) => answer.map_err(|errors| self.session.fail(self.site(), errors))?,
            None => {
                let addr = self.addr.instance.clone();
                let schema = Arc::clone(&self.schema);
                let evaluate = move |evaluator: &dyn Evaluator| {
                    evaluator.preconditions(node, &addr)?;
                    evaluator.instance_config(node, &addr, &schema.block)
                };
                self.session.with_evaluator(self.site(), evaluate).await?
            }
        };
        if evaluated.config.size() > MAX_ARGUMENTS {
            let detail = format!("The arguments of {} come to more than {} MiB.", self.addr, MAX_ARGUMENTS >> 20);
            return Err(self.fail("Value too large", detail));
        }
        self.session.redaction.note_config(self.schema(), &evaluated.config);
        Ok(evaluated)
    }

    pub(crate) async fn preconditions(&self) -> Outcome<()> {
        let node = self.node.ok_or(Failed)?;
        let addr = self.addr.instance.clone();
        self.session.with_evaluator(self.site(), move |evaluator| evaluator.preconditions(node, &addr)).await
    }

    /// Checks the instance's postconditions, with `object` as `self`.
    pub(crate) async fn postconditions(&self, object: &Value) -> Outcome<()> {
        if !self.block().is_some_and(|block| block.lifecycle.has_conditions) {
            return Ok(());
        }
        let node = self.node.ok_or(Failed)?;
        let addr = self.addr.instance.clone();
        let object = object.clone();
        self.session.with_evaluator(self.site(), move |evaluator| evaluator.postconditions(node, &addr, &object)).await
    }

    /// Has the program write the block's configuration from `object`.
    pub(crate) async fn generate_config(&self, object: &Value) -> Outcome<String> {
        let node = self.node.ok_or(Failed)?;
        let schema = Arc::clone(&self.schema);
        let object = object.clone();
        let generate = move |evaluator: &dyn Evaluator| evaluator.generate_config(node, &schema.block, &object);
        self.session.with_evaluator(self.site(), generate).await
    }

    /// Whether the block's `prevent_destroy` is true for this object.
    pub(crate) async fn prevents_destroy(&self) -> Outcome<bool> {
        let Some(block) = self.block() else { return Ok(false) };
        let Some(node) = block.lifecycle.prevent_destroy_if else { return Ok(block.lifecycle.prevent_destroy) };
        let addr = self.addr.instance.clone();
        self.session.with_evaluator(self.site(), move |evaluator| evaluator.prevents_destroy(node, &addr)).await
    }

    /// Has the provider validate the instance's configuration.
    pub(crate) async fn validate(&self, config: &Value) -> Outcome<()> {
        let config = config.unmarked_deep();
        let validate = async {
            Reply {
                value: Some(()),
                diagnostics: self.provider.validate_resource_config(&self.addr.instance, &config).await,
            }
        };
        // A configuration that is invalid stays so, whatever becomes known of its provider's.
        self.session.accept(self.site(), self.once(|memo| &memo.validations, config.clone(), validate).await)
    }

    /// Has the provider convert a stored object to the current schema: an upgrade, or a move if the object was stored
    /// under another resource type.
    pub(crate) async fn load(&self, stored: &StoredObject, stored_type_name: &str) -> Outcome<Object> {
        let Session { redaction, redaction_ahead, .. } = self.session;
        let redaction = if self.withheld.is_some() { redaction_ahead } else { redaction };
        // The provider's errors may quote the stored attributes, so their secrets are noted before the call.
        let secrets = self.secrets_if_rearranged(stored, stored_type_name);
        if let Some(secrets) = &secrets {
            redaction.note(&secrets.to_value());
        }
        let object = if stored_type_name != self.type_name() {
            self.accept(self.provider.move_resource_state(&self.addr.instance, stored_type_name, stored).await)?
        } else if stored.schema_version > self.schema.version {
            let detail = format!(
                "{} was stored with version {} of its schema, and this provider knows only up to {}. Use a newer one.",
                self.addr, stored.schema_version, self.schema.version
            );
            return Err(self.fail("Resource instance managed by newer provider version", detail));
        } else {
            let upgrade =
                self.provider.upgrade_resource_state(&self.addr.instance, stored.schema_version, &stored.attributes);
            let value = self.accept(self.once(|memo| &memo.upgrades, (), upgrade).await)?;
            Object { value, private: stored.private.clone(), identity: self.load_identity(stored).await? }
        };
        self.check_complete(&object.value)?;
        // The planner would take null for an object that is gone, and drop it from the state.
        self.report_provider_bugs(
            "Invalid resource state upgrade",
            object.value.is_null().then(|| PathError::new("it is null")),
        )?;
        let value = object::normalize(self.schema(), &self.schema().without_write_only(&object.value));
        let mut value = stored.mark(value);
        if let Some(secrets) = secrets {
            value = secrets.mark_those_that_moved(value);
        }
        let value = self.schema().mark_sensitive(&value);
        redaction.note(&value);
        Ok(Object { value, ..object })
    }

    /// Notes the secrets that [`Self::load`] has met when it gave `loaded` ahead of its turn.
    pub(crate) fn note_loaded(&self, stored: &StoredObject, stored_type_name: &str, loaded: &Value) {
        if let Some(secrets) = self.secrets_if_rearranged(stored, stored_type_name) {
            self.session.redaction.note(&secrets.to_value());
        }
        self.session.redaction.note(loaded);
    }

    /// Whether [`Self::load`] may change the shape of a stored object, because its type or its schema version differs.
    pub(crate) fn is_rearranged(&self, stored: &StoredObject, stored_type_name: &str) -> bool {
        stored_type_name != self.type_name() || stored.schema_version != self.schema.version
    }

    /// The secrets of a stored object, if the provider is about to give it another shape.
    fn secrets_if_rearranged(&self, stored: &StoredObject, stored_type_name: &str) -> Option<Secrets> {
        if !self.is_rearranged(stored, stored_type_name) {
            return None;
        }
        let provider_schema = self.session.engine.providers.provider_schema(&stored.provider.addr);
        let schema =
            provider_schema.and_then(|provider_schema| provider_schema.resource(Mode::Managed, stored_type_name));
        Some(Secrets::of(stored, schema.as_deref()))
    }

    /// Whether the provider counts the difference between two readings of the object as drift.
    pub(crate) fn has_drifted(&self, before: &Value, now: &Value) -> bool {
        self.provider.has_drifted(&self.addr.instance, &before.unmarked_deep(), &now.unmarked_deep())
    }

    /// The object that a create with `config` would overwrite, if the provider can tell.
    pub(crate) async fn find_existing(&self, config: &Value, was_interrupted: bool) -> Outcome<Option<ExistingObject>> {
        let config = config.unmarked_deep();
        let reply =
            self.beside_reads(|| self.provider.find_existing(&self.addr.instance, &config, was_interrupted)).await;
        let Some(mut found) = self.accept(reply)? else { return Ok(None) };
        self.check_complete(&found.object.value)?;
        found.object.value = self.schema().mark_sensitive(&found.object.value);
        self.session.redaction.note(&found.object.value);
        Ok(Some(found))
    }

    /// Applies `ignore_changes`, has the provider plan the change from `prior` to `config`, and checks that plan.
    /// `prior` is null for a create.
    pub(crate) async fn plan(&self, prior: &Object, config: &Value, replacing: bool) -> Outcome<Planned> {
        const INVALID: &str = "Provider produced invalid plan";
        let schema = self.schema();
        let nothing = IgnoreChanges::default();
        let ignored = self.block().map_or(&nothing, |block| &block.lifecycle.ignore_changes);
        let marked_config = object::ignore_changes(schema, ignored, &prior.value, config);
        let prior = unmarked(prior);
        let config = marked_config.unmarked_deep();
        let proposed = schema.without_write_only(&object::proposed_new_state(schema, &prior.value, &config));
        let request = PlanRequest {
            addr: &self.addr.instance,
            prior: &prior,
            proposed: &proposed,
            config: &config,
            replacing,
            provider_meta: self.provider_meta(),
        };
        let PlanResponse { object: mut planned, requires_replace, legacy_type_system, .. } =
            self.ask_to_plan(request).await?;

        self.check_type(INVALID, &planned.value)?;
        if !legacy_type_system {
            self.report_provider_bugs(INVALID, object::invalid_plan(schema, &prior.value, &config, &planned.value))?;
        } else if !prior.value.is_null() {
            // A provider on the legacy SDK may plan another value than the configured one, such as its hash, and so
            // undo `ignore_changes`. OpenTofu therefore applies that a second time, to the planned object.
            planned.value = match ignored {
                IgnoreChanges::All => prior.value.clone(),
                IgnoreChanges::Paths(paths) => object::ignore_paths(paths, &prior.value, &planned.value),
            };
        }
        self.report_provider_bugs(
            INVALID,
            planned.value.entries().is_none().then(|| PathError::new("it is not an object")),
        )?;
        let replace_paths = object::forcing_replacement(schema, &prior.value, &planned.value, &requires_replace)
            .or_else(|path| {
                let message = "it is said to force a replacement, but does not exist".into();
                self.report_provider_bugs(INVALID, [PathError { path, message, limit: None }]).and(Err(Failed))
            })?;
        planned.value = object::marked_like(schema, &planned.value, &marked_config);
        Ok(Planned { object: planned, replace_paths })
    }

    /// Has the provider plan the object's delete, which it may refuse.
    pub(crate) async fn plan_delete(&self, prior: &Object) -> Outcome<PlanResponse> {
        let prior = unmarked(prior);
        let null = self.null();
        let request = PlanRequest {
            addr: &self.addr.instance,
            prior: &prior,
            proposed: &null,
            config: &null,
            replacing: false,
            provider_meta: self.provider_meta(),
        };
        let planned = self.ask_to_plan(request).await?;
        let finding =
            (!planned.object.value.is_null()).then(|| PathError::new("it is to be deleted, but planned to exist"));
        self.report_provider_bugs("Provider produced invalid plan", finding).map(|()| planned)
    }

    /// The provider's answer to `request`, now or in an earlier walk.
    async fn ask_to_plan(&self, request: PlanRequest<'_>) -> Outcome<PlanResponse> {
        let key = (request.prior.clone(), request.config.clone(), request.replacing);
        let call = self.beside_reads(|| self.provider.plan_resource_change(request));
        self.accept(self.once(|memo| &memo.plans, key, call).await)
    }

    /// The stored form of an object that is made or read now, with its block's current dependencies.
    pub(crate) fn encode(&self, object: &Object) -> Outcome<StoredObject> {
        let text = json::encode(&object.value, self.schema().ty())
            .map_err(|error| self.fail("Failed to encode an object", format!("{}: {}.", self.addr, error.message)))?;
        let structure = &self.session.engine.structure;
        // Dependencies order deletions, and a data source is never deleted.
        let managed = if self.addr.instance.resource.mode == Mode::Managed { self.node } else { None };
        Ok(StoredObject {
            sensitive_paths: object.value.marked_paths().into_iter().map(|(path, _)| path).collect(),
            private: object.private.clone(),
            identity: self.encode_identity(object.identity.as_ref()),
            skip_destroy: self.block().is_some_and(|block| block.lifecycle.skip_destroy),
            dependencies: managed.map(|node| Arc::clone(structure.dependencies(node))).unwrap_or_default(),
            create_before_destroy: managed.is_some_and(|node| structure.creates_first(node)),
            ..StoredObject::new(self.provider_instance.clone(), self.schema.version, Attributes::Json(text.into()))
        })
    }

    /// `stored` with the attributes, private data and provider of `object`, and its identity if it has one. The rest stays.
    pub(crate) fn reencode(&self, stored: &StoredObject, object: &Object) -> Outcome<StoredObject> {
        let StoredObject { provider, schema_version, attributes, sensitive_paths, private, identity, .. } =
            self.encode(object)?;
        let identity = identity.or_else(|| stored.identity.clone());
        Ok(StoredObject { provider, schema_version, attributes, identity, sensitive_paths, private, ..stored.clone() })
    }
}

/// `object` without its marks, as a provider is given it.
pub(crate) fn unmarked(object: &Object) -> Object {
    Object { value: object.value.unmarked_deep(), private: object.private.clone(), identity: object.identity.clone() }
}
