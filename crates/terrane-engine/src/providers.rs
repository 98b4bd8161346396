//! Configures runtimes when they are first needed, and keeps them while their configuration is fresh.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use terrane_model::value::Value;
use terrane_model::{
    Action, Change, Diagnostic, Diagnostics, Event, Expected, InstanceKey, Interrupted, NodeId, ObjectAddr, Phase,
    Plan, Provider, ProviderAddr, ProviderInstance, ProviderSchema, Providers, Schemas, State,
};
use tokio::sync::OnceCell;
use tokio::time::Instant;

use crate::Engine;
use crate::session::{Failed, Outcome, Session, Site, provider_of};

/// For how long a provider that was configured for a plan may still serve its apply. Configuring may have got it a
/// token with a short life, of which OpenTofu gives the apply the whole.
const FRESH: Duration = Duration::from_secs(1);

/// What outlives a phase.
#[derive(Default)]
pub(crate) struct ProviderInstances {
    schemas: Mutex<Schemas>,
    configured: Mutex<HashMap<ProviderInstance, Configured>>,
}

#[derive(Clone)]
struct Configured {
    config: Value,
    runtime: Arc<dyn Provider>,
    since: Instant,
}

impl ProviderInstances {
    pub(crate) async fn load_schemas(
        &self,
        runtimes: &dyn Providers,
        wanted: BTreeSet<ProviderAddr>,
    ) -> Result<Schemas, Diagnostics> {
        let answers = join_all(wanted.iter().map(|addr| runtimes.provider_schema(addr))).await;
        let mut problems = Diagnostics::new();
        let mut schemas = self.schemas.lock();
        for (addr, answer) in wanted.into_iter().zip(answers) {
            match answer {
                Ok(catalog) => drop(schemas.0.insert(addr, catalog)),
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

    /// Has the configurations that are no longer fresh, or that fail `keep`, made again when they are next needed.
    pub(crate) async fn retain(&self, runtimes: &dyn Providers, keep: impl Fn(&ProviderAddr) -> bool) {
        let is_spent =
            |instance: &ProviderInstance, kept: &mut Configured| kept.since.elapsed() >= FRESH || !keep(&instance.addr);
        let spent: Vec<_> = self.configured.lock().extract_if(is_spent).map(|(instance, _)| instance).collect();
        join_all(spent.iter().map(|instance| runtimes.release(instance))).await;
    }

    pub(crate) async fn stop(&self) {
        let all = std::mem::take(&mut *self.configured.lock());
        join_all(all.values().map(|configured| configured.runtime.stop())).await;
    }
}

type Once<T> = Arc<OnceCell<Outcome<T>>>;

/// What one phase has worked out about providers.
#[derive(Default)]
pub(crate) struct Connections {
    keys: Mutex<HashMap<NodeId, Once<Arc<HashSet<InstanceKey>>>>>,
    runtimes: Mutex<HashMap<ProviderInstance, Once<Arc<dyn Provider>>>>,
}

impl Session<'_> {
    async fn provider_keys(&self, node: NodeId) -> Outcome<Arc<HashSet<InstanceKey>>> {
        let cell = Arc::clone(self.connections.keys.lock().entry(node).or_default());
        let keys = || self.ask(node.into(), move |e| Ok(Arc::new(e.provider_keys(node)?.into_iter().collect())));
        cell.get_or_init(keys).await.clone()
    }

    /// The provider instance in charge of a stored object that no expansion speaks of.
    pub(crate) async fn orphan_provider(
        &self,
        addr: &ObjectAddr,
        stored: &ProviderInstance,
    ) -> Outcome<ProviderInstance> {
        let custodian = custodian(self.engine, addr, &stored.addr);
        let declared = self.engine.structure.block(&addr.instance.block()).is_some();
        let single = match self.engine.structure.provider(custodian) {
            Some(node) if declared => self.provider_keys(node).await?.contains(&InstanceKey::None),
            _ => false,
        };
        let key = if single { InstanceKey::None } else { stored.key.clone() };
        Ok(ProviderInstance { addr: custodian.clone(), key })
    }

    /// The configured runtime of a provider instance, whose needs have settled. `user` is what it is wanted for.
    pub(crate) async fn runtime(&self, provider: &ProviderInstance, user: &ObjectAddr) -> Outcome<Arc<dyn Provider>> {
        let node = self.engine.structure.provider(&provider.addr);
        let absent = |summary: &str, cure: &str| {
            let detail = format!("{user} needs {provider}, which is not in the configuration. {cure}");
            Err(self.fail(Site::default(), Diagnostic::error(summary, detail)))
        };
        match node {
            Some(node) if !self.provider_keys(node).await?.contains(&provider.key) => {
                let cure = "If its key has left for_each, put it back until its objects are destroyed.";
                return absent("Provider instance not present", cure);
            }
            None if *provider != ProviderAddr::default_for(provider.addr.source.clone()).into() => {
                let cure = "Put the provider block back until its objects are destroyed.";
                return absent("Provider configuration not present", cure);
            }
            _ => {}
        }
        let cell = Arc::clone(self.connections.runtimes.lock().entry(provider.clone()).or_default());
        cell.get_or_init(|| Box::pin(self.configure(node, provider))).await.clone()
    }

    /// Configures now, and not at their first change, the providers that would refuse to work in the wrong place.
    /// Those that need other nodes have to wait for them.
    pub(crate) async fn check_locations(&self, plan: &Plan) -> Outcome<()> {
        let Engine { structure, surroundings, .. } = self.engine;
        let mut seen = HashSet::new();
        for (addr, Change { action, provider, .. }) in &plan.changes {
            if !matches!(action, Action::NoOp | Action::Forget)
                && surroundings.providers.checks_location(&provider.addr)
                && seen.insert(provider)
                && structure.provider(&provider.addr).is_none_or(|node| structure.graph.waits(node.0).is_empty())
            {
                self.runtime(provider, addr).await?;
            }
        }
        Ok(())
    }

    async fn configure(&self, node: Option<NodeId>, provider: &ProviderInstance) -> Outcome<Arc<dyn Provider>> {
        let providers = &self.engine.providers;
        let site = Site { node, ..Site::default() };
        let schema = providers.provider_schema(&provider.addr).ok_or(Failed)?.provider();
        let (key, shared) = (provider.key.clone(), Arc::clone(&schema));
        let config = match node {
            Some(node) => self.ask(site, move |e| e.provider_config(node, &key, &shared.block)).await?,
            None => schema.block.empty_value(),
        };
        self.redaction.note_config(&schema.block, &config);
        let config = config.unmarked_deep();
        if let Some(kept) = providers.configured.lock().get(provider)
            && kept.config == config
        {
            return Ok(Arc::clone(&kept.runtime));
        }

        let surroundings = &self.engine.surroundings;
        let work = self.with_progress(surroundings.providers.configure(provider, &config), |elapsed| {
            Event::Configuring { provider: provider.clone(), elapsed }
        });
        // Configuring changes no object, so nothing is lost by giving up on it.
        let mut reply = tokio::select! {
            reply = work => reply,
            () = surroundings.interrupt.requested() => return self.go_on().and(Err(Failed)),
        };
        reply.diagnostics = reply.diagnostics.map(|diagnostic| diagnostic.about(provider));
        let runtime = self.accept(site, reply)?;
        let configured = Configured { config, runtime: Arc::clone(&runtime), since: Instant::now() };
        providers.configured.lock().insert(provider.clone(), configured);
        Ok(runtime)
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
    let runtimes = &engine.surroundings.providers;
    let stored = state.managed().filter(|(_, object)| runtimes.checks_location(&object.provider.addr));
    let stored = stored.map(|(addr, object)| Expected {
        provider: match changes.get(addr) {
            Some(change) => change.provider.clone(),
            None => ProviderInstance {
                addr: custodian(engine, addr, &object.provider.addr).clone(),
                key: object.provider.key.clone(),
            },
        },
        attributes: Some(&object.attributes),
        private: &object.private,
    });
    let planned = changes.values().filter(|change| runtimes.checks_location(&change.provider.addr));
    let planned = planned.map(|change| Expected {
        provider: change.provider.clone(),
        attributes: None,
        private: &change.private,
    });
    runtimes.expect(phase, &stored.chain(planned).collect::<Vec<_>>(), interrupted);
}

/// The provider configuration in charge of a stored object: that of its block, if it still has one.
pub(crate) fn custodian<'a>(engine: &'a Engine, addr: &ObjectAddr, stored: &'a ProviderAddr) -> &'a ProviderAddr {
    let outline = engine.program.outline();
    let block = engine.structure.block(&addr.instance.block()).and_then(|node| outline[node].resource());
    block.and_then(|resource| provider_of(outline, resource)).unwrap_or(stored)
}
