//! Configures each provider when a resource first needs it, and lets an apply reuse a plan's provider where that is
//! safe.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use terrane_model::value::Value;
use terrane_model::{
    Action, Change, Diagnostic, Diagnostics, EvalContext, Event, Instance, InstanceKey, Interrupted, ManagedObject,
    NodeId, ObjectAddr, Phase, Plan, Provider, ProviderAddr, ProviderInstance, ProviderSchema, Providers, ResourceNode,
    Schemas, State,
};
use tokio::sync::{OnceCell, SetOnce};
use tokio::time::Instant;

use crate::Engine;
use crate::reads::Reader;
use crate::session::{Failed, Outcome, Session, Site};

/// For how long a provider that was configured for a plan may still serve the apply. Configuring may have fetched a
/// short-lived token. OpenTofu configures again for the apply, which so has the token's whole lifetime, and ours must
/// have nearly as much.
const FRESH: Duration = Duration::from_secs(1);

/// The schemas and the configured providers, which last from one phase to the next.
#[derive(Default)]
pub(crate) struct ProviderInstances {
    schemas: Mutex<Schemas>,
    configured: Mutex<HashMap<ProviderInstance, Configured>>,
}

#[derive(Clone)]
struct Configured {
    config: Value,
    provider: Arc<dyn Provider>,
    warnings: Diagnostics,
    since: Instant,
}

impl ProviderInstances {
    /// Loads the schemas of the `wanted` providers at once, and gives all that have been loaded so far.
    pub(crate) async fn load_schemas(
        &self,
        providers: &dyn Providers,
        wanted: BTreeSet<ProviderAddr>,
    ) -> Result<Schemas, Diagnostics> {
        let answers = join_all(wanted.iter().map(|addr| providers.provider_schema(addr))).await;
        let mut problems = Diagnostics::new();
        let mut schemas = self.schemas.lock();
        for (addr, answer) in wanted.into_iter().zip(answers) {
            match answer {
                Ok(provider_schema) => {
                    schemas.0.insert(addr, provider_schema);
                }
                // Configurations of one provider all fail in the same way.
                Err(errors) if errors.iter().all(|error| problems.contains(error)) => {}
                Err(errors) => problems.extend(errors),
            }
        }
        problems.into_result().map(|_| schemas.clone())
    }

    pub(crate) fn schemas(&self) -> Schemas {
        self.schemas.lock().clone()
    }

    pub(crate) fn provider_schema(&self, addr: &ProviderAddr) -> Option<Arc<dyn ProviderSchema>> {
        self.schemas.lock().0.get(addr).cloned()
    }

    /// Releases the providers that are older than [`FRESH`] or fail `keep`. They are configured again when next needed.
    pub(crate) async fn retain(&self, providers: &dyn Providers, keep: impl Fn(&ProviderAddr) -> bool) {
        let is_stale =
            |instance: &ProviderInstance, kept: &mut Configured| kept.since.elapsed() >= FRESH || !keep(&instance.addr);
        let stale: Vec<_> = self.configured.lock().extract_if(is_stale).map(|(instance, _)| instance).collect();
        join_all(stale.iter().map(|instance| providers.release(instance))).await;
    }

    /// Releases every provider, with all that it remembers of its cloud.
    pub(crate) async fn release_all(&self, providers: &dyn Providers) {
        self.retain(providers, |_| false).await;
        providers.end_round().await;
    }

    /// Asks every configured provider to cancel its running calls.
    pub(crate) async fn stop(&self) {
        let all = std::mem::take(&mut *self.configured.lock());
        join_all(all.values().map(|configured| configured.provider.stop())).await;
    }
}

type Once<T> = Arc<OnceCell<Outcome<T>>>;

/// The providers that one phase has used. The cells make concurrent resources wait for one evaluation and one
/// configuration.
#[derive(Default)]
pub(crate) struct PhaseProviders {
    keys: Mutex<HashMap<NodeId, Once<Arc<HashSet<InstanceKey>>>>>,
    configured: Mutex<HashMap<ProviderInstance, Once<Arc<dyn Provider>>>>,
    /// Each is set once its provider has been configured for a plan.
    readers: Mutex<HashMap<ProviderInstance, Arc<SetOnce<Arc<Reader>>>>>,
}

impl Session<'_> {
    async fn provider_keys(&self, node: NodeId) -> Outcome<Arc<HashSet<InstanceKey>>> {
        let cell = Arc::clone(self.phase_providers.keys.lock().entry(node).or_default());
        let keys = || {
            self.with_evaluator(node.into(), move |evaluator| {
                Ok(Arc::new(evaluator.provider_keys(node)?.into_iter().collect()))
            })
        };
        cell.get_or_init(keys).await.clone()
    }

    /// The provider instance that `block` names for one of its instances.
    pub(crate) fn provider_of(&self, block: &ResourceNode, instance: &Instance) -> Outcome<ProviderInstance> {
        let addr = self.outline().provider(block.provider).ok_or(Failed)?.clone();
        Ok(ProviderInstance { addr, key: instance.provider_key.clone() })
    }

    /// Waits until the plan has configured `provider`, and gives what its reads go through.
    pub(crate) async fn reader(&self, provider: &ProviderInstance) -> Arc<Reader> {
        Arc::clone(self.reader_cell(provider).wait().await)
    }

    /// The same without waiting. Only a plan has readers.
    pub(crate) fn reader_now(&self, provider: &ProviderInstance) -> Option<Arc<Reader>> {
        self.reader_cell(provider).get().cloned()
    }

    fn reader_cell(&self, provider: &ProviderInstance) -> Arc<SetOnce<Arc<Reader>>> {
        Arc::clone(self.phase_providers.readers.lock().entry(provider.clone()).or_default())
    }

    /// The provider instance for an orphan or a deposed object, which no expansion gives a provider key. The stored key
    /// holds, unless the object's block now uses a provider without `for_each`.
    pub(crate) async fn orphan_provider(
        &self,
        addr: &ObjectAddr,
        stored: &ProviderInstance,
    ) -> Outcome<ProviderInstance> {
        let provider = managing_provider(self.engine, addr, &stored.addr);
        let is_declared = self.engine.structure.block(&addr.instance.block()).is_some();
        let has_one_instance = match self.engine.structure.provider(provider) {
            Some(node) if is_declared => self.provider_keys(node).await?.contains(&InstanceKey::None),
            _ => false,
        };
        let key = if has_one_instance { InstanceKey::None } else { stored.key.clone() };
        Ok(ProviderInstance { addr: provider.clone(), key })
    }

    /// The configured provider, whose dependencies must have been evaluated. `user` is the object that needs it, for
    /// messages.
    pub(crate) async fn configured_provider(
        &self,
        provider: &ProviderInstance,
        user: &ObjectAddr,
    ) -> Outcome<Arc<dyn Provider>> {
        let node = self.engine.structure.provider(&provider.addr);
        let absent = |summary: &str, remedy: &str| {
            let detail = format!("{user} needs {provider}, which is not in the configuration. {remedy}");
            Err(self.fail(Site::default(), Diagnostic::error(summary, detail)))
        };
        match node {
            Some(node) if !self.provider_keys(node).await?.contains(&provider.key) => {
                let remedy = "If its key has left for_each, put it back until its objects are destroyed.";
                return absent("Provider instance not present", remedy);
            }
            // Only the root module's default configuration exists without a `provider` block.
            None if *provider != ProviderAddr::default_for(provider.addr.source.clone()).into() => {
                let remedy = "Put the provider block back until its objects are destroyed.";
                return absent("Provider configuration not present", remedy);
            }
            _ => {}
        }
        self.configure_once(node, provider).await
    }

    async fn configure_once(&self, node: Option<NodeId>, provider: &ProviderInstance) -> Outcome<Arc<dyn Provider>> {
        let cell = Arc::clone(self.phase_providers.configured.lock().entry(provider.clone()).or_default());
        cell.get_or_init(|| Box::pin(self.configure(node, provider))).await.clone()
    }

    /// Configures the provider of `node`, and lets the evaluator call its functions.
    pub(crate) async fn offer_functions(&self, node: NodeId) -> Outcome<()> {
        self.check_not_halted()?;
        let addr = self.outline().provider(node).ok_or(Failed)?;
        let provider = self.configure_once(Some(node), &addr.clone().into()).await?;
        let functions = self.accept(node.into(), provider.functions().await)?;
        self.scope.offer_functions(addr.clone(), provider, functions);
        Ok(())
    }

    /// Configures, before any object changes, the providers that [check their location](Providers::checks_location), so
    /// that a wrong cluster fails the apply while it has done nothing. A provider whose configuration depends on other
    /// nodes is still configured only at its first use.
    pub(crate) async fn check_locations(&self, plan: &Plan) -> Outcome<()> {
        let Engine { structure, options, .. } = self.engine;
        let mut seen = HashSet::new();
        for (addr, Change { action, provider, .. }) in &plan.changes {
            if !matches!(action, Action::NoOp | Action::Forget)
                && options.providers.checks_location(&provider.addr)
                && seen.insert(provider)
                && structure.provider(&provider.addr).is_none_or(|node| structure.graph.waits(node.0).is_empty())
            {
                self.configured_provider(provider, addr).await?;
            }
        }
        Ok(())
    }

    /// Evaluates the configuration, and gives a provider that has it.
    async fn configure(&self, node: Option<NodeId>, provider: &ProviderInstance) -> Outcome<Arc<dyn Provider>> {
        let providers = &self.engine.providers;
        let site = Site { node, ..Site::default() };
        let schema = providers.provider_schema(&provider.addr).ok_or(Failed)?.provider();
        let key = provider.key.clone();
        let shared = Arc::clone(&schema);
        let config = match node {
            Some(node) => {
                self.with_evaluator(site, move |evaluator| evaluator.provider_config(node, &key, &shared.block)).await?
            }
            None => schema.block.empty_value(),
        };
        self.redaction.note_config(&schema.block, &config);
        let config = config.unmarked_deep();
        if let Some(deferrals) = &self.deferrals {
            deferrals.note_config(provider, &config);
        }
        let ready = self.configure_with(site, provider, config.clone()).await?;
        if self.scope.phase() == Phase::Plan {
            let reader = Reader::new(&self.engine.read_windows, provider, &config, Arc::clone(&ready));
            let _first = self.reader_cell(provider).set(Arc::new(reader));
        }
        Ok(ready)
    }

    /// Reuses the provider of the plan, or of its last walk, if that is still kept and had the same configuration.
    async fn configure_with(
        &self,
        site: Site<'_>,
        provider: &ProviderInstance,
        config: Value,
    ) -> Outcome<Arc<dyn Provider>> {
        let providers = &self.engine.providers;
        let kept = providers.configured.lock().get(provider).filter(|kept| kept.config == config).cloned();
        match (kept, &self.memo) {
            (Some(kept), Some(memo)) => {
                if kept.provider.forget_plans() {
                    memo.plans.forget(provider);
                }
                return self.report_redacted(site, kept.warnings).map(|()| kept.provider);
            }
            (Some(kept), None) => return Ok(kept.provider),
            (None, Some(memo)) => memo.forget(provider),
            (None, None) => {}
        }

        let options = &self.engine.options;
        let work = self.with_progress(options.providers.configure_provider(provider, &config), |elapsed| {
            Event::Configuring { provider: provider.clone(), elapsed }
        });
        // Configuring changes no object, so nothing is lost by giving up on it.
        let mut reply = tokio::select! {
            reply = work => reply,
            () = options.interrupt.requested() => return self.check_not_halted().and(Err(Failed)),
        };
        reply.diagnostics = reply.diagnostics.map(|diagnostic| diagnostic.about(provider));
        let warnings = reply.diagnostics.clone();
        let ready = self.accept_from(provider, site, reply)?;
        let configured = Configured { config, provider: Arc::clone(&ready), warnings, since: Instant::now() };
        providers.configured.lock().insert(provider.clone(), configured);
        Ok(ready)
    }
}

/// Tells the providers that check their location which objects they are in charge of, stored or planned.
pub(crate) fn announce(
    engine: &Engine,
    phase: Phase,
    state: &State,
    changes: &BTreeMap<ObjectAddr, Change>,
    interrupted: &[Interrupted],
) {
    let providers = &engine.options.providers;
    let stored = state.managed().filter(|(_, object)| providers.checks_location(&object.provider.addr));
    let stored = stored.map(|(addr, object)| ManagedObject {
        provider: match changes.get(addr) {
            Some(change) => change.provider.clone(),
            None => ProviderInstance {
                addr: managing_provider(engine, addr, &object.provider.addr).clone(),
                key: object.provider.key.clone(),
            },
        },
        attributes: Some(&object.attributes),
        private: &object.private,
        location_replaced: object.reminders().location_replaced,
    });
    let planned = changes.values().filter(|change| providers.checks_location(&change.provider.addr));
    let planned = planned.map(|change| ManagedObject {
        provider: change.provider.clone(),
        attributes: None,
        private: &change.private,
        location_replaced: false,
    });
    providers.announce_objects(phase, &stored.chain(planned).collect::<Vec<_>>(), interrupted);
}

/// The provider configuration that manages a stored object from now on: the one that its block names, or the `stored`
/// one if the block is gone.
pub(crate) fn managing_provider<'a>(
    engine: &'a Engine,
    addr: &ObjectAddr,
    stored: &'a ProviderAddr,
) -> &'a ProviderAddr {
    let outline = engine.program.outline();
    let block = engine.structure.block(&addr.instance.block()).and_then(|node| outline[node].resource());
    block.and_then(|resource| outline.provider(resource.provider)).unwrap_or(stored)
}
