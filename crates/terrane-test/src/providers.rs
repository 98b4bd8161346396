//! The providers of a test: processes that last from run to run, with each run's mocks in front of them.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use parking_lot::Mutex;
use terrane_hcl::config::test::Mocks;
use terrane_run::model::value::{Str, Value};
use terrane_run::model::{
    Diagnostic, Diagnostics, Mode, Outline, Plan, Provider, ProviderAddr, ProviderInstance, ProviderSchema, Providers,
    Reply, Schema, Signature, State,
};

use crate::mock::Mocked;
use crate::origin::is_made_up;
use crate::places::{Places, Surroundings};

/// The providers that read once which kinds of object their cluster has. A run may have added one, as by a
/// CustomResourceDefinition, so they are started again after each run that has changed a real object.
const READ_THEIR_API_ONCE: [&str; 3] = ["helm", "kubectl", "kubernetes"];

/// What the providers must know of the run that is under way.
#[derive(Default)]
pub(crate) struct RunFacts {
    pub(crate) mocks: Mocks,
    /// The configurations that need a resource. When that changes, the same settings may lead somewhere else.
    dependent: HashSet<ProviderAddr>,
    /// It only destroys what other runs have made.
    pub(crate) is_cleanup: bool,
    /// If present, a provider is configured only if its settings are among these.
    expected: Option<Places>,
    /// The settings of the real providers that it has configured.
    pub(crate) places: Mutex<Places>,
    pub(crate) has_changed_real_objects: AtomicBool,
}

impl RunFacts {
    /// Whether the run has only a mock of the provider of a real object in `state`.
    pub(crate) fn hides_real_objects(&self, state: &State) -> bool {
        state.managed().any(|(_, object)| self.mocks.replaces(&object.provider.addr) && !is_made_up(&object.private))
    }

    /// Fails if `plan` makes a real object that providers with the settings of `places` would not find.
    pub(crate) fn check_destroyable_in(&self, places: &Places, plan: &Plan) -> Result<(), Diagnostic> {
        let own = self.places.lock();
        let is_elsewhere = |provider: &ProviderInstance| {
            let name = provider.to_string();
            own.get(&name).is_some_and(|now| !places.get(&name).is_some_and(|earlier| earlier.is_kept_by(now)))
        };
        let mut creates = plan.changes.iter().filter(|(_, change)| change.action.creates());
        let Some((addr, _)) = creates.find(|(addr, change)| {
            self.mocks.of(&change.provider.addr, &addr.instance).is_none() && is_elsewhere(&change.provider)
        }) else {
            return Ok(());
        };
        let detail = format!(
            "This run mocks the provider of objects that an earlier run really made, and would really make {addr} with \
             settings that the earlier one lacks. No one run could destroy both. Give it a state_key of its own."
        );
        Err(Diagnostic::error("The test could not clean up after this run", detail))
    }
}

/// A process that has been configured.
struct Configured {
    config: Value,
    provider: Arc<dyn Provider>,
    is_dependent: bool,
}

pub(crate) struct TestProviders {
    surroundings: Surroundings,
    installed: OnceLock<Arc<dyn Providers>>,
    run: Mutex<Arc<RunFacts>>,
    configured: Mutex<HashMap<ProviderInstance, Configured>>,
}

impl TestProviders {
    pub(crate) fn new(surroundings: Surroundings) -> Self {
        Self { surroundings, installed: OnceLock::new(), run: Mutex::default(), configured: Mutex::default() }
    }

    /// Stands in front of the `installed` providers from now on.
    pub(crate) fn around(self: &Arc<Self>, installed: Arc<dyn Providers>) -> Arc<dyn Providers> {
        self.installed.get_or_init(|| installed);
        self.clone()
    }

    fn installed(&self) -> Result<&dyn Providers, Diagnostics> {
        let unready = || Diagnostic::error("No providers", "The test has no runner yet. This is a bug in terrane.");
        Ok(self.installed.get().ok_or_else(unready)?.as_ref())
    }

    pub(crate) fn facts(&self) -> Arc<RunFacts> {
        Arc::clone(&self.run.lock())
    }

    pub(crate) fn begin_run(&self, mocks: Mocks, outline: &Outline, is_cleanup: bool, expected: Option<Places>) {
        let needs_resource = |node| outline.reach(node).any(|need| outline[need].resource().is_some());
        let providers = outline.iter().filter(|(id, _)| outline.provider(*id).is_some() && needs_resource(*id));
        let dependent = providers.filter_map(|(id, _)| outline.provider(id).cloned()).collect();
        *self.run.lock() = Arc::new(RunFacts { mocks, dependent, is_cleanup, expected, ..RunFacts::default() });
    }

    /// Ends the processes that must not serve another run.
    pub(crate) async fn end_run(&self) {
        let has_changed = self.facts().has_changed_real_objects.load(Ordering::Relaxed);
        let is_spent = |instance: &ProviderInstance, configured: &mut Configured| {
            configured.is_dependent || has_changed && READ_THEIR_API_ONCE.contains(&&*instance.addr.source.name)
        };
        let spent: Vec<_> = self.configured.lock().extract_if(is_spent).map(|(instance, _)| instance).collect();
        for instance in spent {
            self.end(&instance).await;
        }
    }

    async fn end(&self, instance: &ProviderInstance) {
        self.configured.lock().remove(instance);
        if let Ok(installed) = self.installed() {
            installed.release(instance).await;
        }
    }

    /// Notes where `config` leads, and fails if that is not where the run's objects were made.
    fn check_place(&self, instance: &ProviderInstance, config: &Value) -> Result<(), Diagnostic> {
        if instance.addr.source.is_builtin() {
            return Ok(());
        }
        let run = self.facts();
        let place = self.surroundings.place(&instance.addr.source, config);
        let name = instance.to_string();
        if run.expected.as_ref().is_some_and(|expected| !expected.get(&name).is_some_and(|it| it.is_kept_by(&place))) {
            let detail = format!(
                "The configuration, variables or credentials of {name} are not those with which an earlier test made \
                 its objects. In another account or cluster, the same names would be other objects. Test with those \
                 settings again, or if these lead to the same place, with -destroy-leftovers."
            );
            return Err(Diagnostic::error("The provider's settings have changed", detail));
        }
        run.places.lock().insert(name, place);
        Ok(())
    }

    /// The real provider with this configuration: that of an earlier run, or else a new one.
    async fn real(&self, instance: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>> {
        if let Err(error) = self.check_place(instance, config) {
            return Reply::failed(error);
        }
        let kept = self.configured.lock().get(instance).map(|it| (it.config == *config, Arc::clone(&it.provider)));
        match kept {
            Some((true, provider)) => return Reply::ok(provider),
            Some((false, _)) => self.end(instance).await,
            None => {}
        }
        let reply = match self.installed() {
            Ok(installed) => installed.configure_provider(instance, config).await,
            Err(errors) => return Reply::failed(errors),
        };
        if let Some(provider) = &reply.value {
            let is_dependent = self.facts().dependent.contains(&instance.addr);
            let configured = Configured { config: config.clone(), provider: Arc::clone(provider), is_dependent };
            self.configured.lock().insert(instance.clone(), configured);
        }
        reply
    }
}

#[async_trait]
impl Providers for TestProviders {
    async fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        let schema = self.installed()?.provider_schema(provider).await?;
        Ok(if self.facts().mocks.replaces(provider) { Arc::new(WithoutSettings(schema)) } else { schema })
    }

    async fn unconfigured(&self, provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        self.installed()?.unconfigured(provider).await
    }

    async fn validate_provider_config(&self, provider: &ProviderAddr, config: &Value) -> Diagnostics {
        match self.installed() {
            Ok(_) if self.facts().mocks.replaces(provider) => Diagnostics::new(),
            Ok(installed) => installed.validate_provider_config(provider, config).await,
            Err(errors) => errors,
        }
    }

    async fn configure_provider(&self, instance: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>> {
        let run = self.facts();
        let addr = instance.addr.clone();
        let Reply { value, mut diagnostics } = if run.mocks.replaces(&addr) {
            self.unconfigured(&addr).await.into()
        } else {
            self.real(instance, config).await
        };
        let schema = diagnostics.absorb(self.provider_schema(&addr).await);
        let value = value.zip(schema).map(|(real, schema)| Arc::new(Mocked { real, schema, addr, run }) as _);
        Reply { value, diagnostics }
    }

    async fn release(&self, instance: &ProviderInstance) {
        if self.facts().dependent.contains(&instance.addr) {
            self.end(instance).await;
        }
    }

    async fn end_round(&self) {
        self.end_run().await;
    }
}

/// The schemas of a provider that is mocked, and so needs no settings.
struct WithoutSettings(Arc<dyn ProviderSchema>);

impl ProviderSchema for WithoutSettings {
    fn provider(&self) -> Arc<Schema> {
        Arc::default()
    }

    fn provider_meta(&self) -> Option<Arc<Schema>> {
        self.0.provider_meta()
    }

    fn resource(&self, mode: Mode, type_name: &str) -> Option<Arc<Schema>> {
        self.0.resource(mode, type_name)
    }

    fn identity(&self, type_name: &str) -> Option<Arc<Schema>> {
        self.0.identity(type_name)
    }

    fn type_names(&self, mode: Mode) -> Vec<Str> {
        self.0.type_names(mode)
    }

    fn function(&self, name: &str) -> Option<Arc<Signature>> {
        self.0.function(name)
    }

    fn functions(&self) -> Vec<Str> {
        self.0.functions()
    }
}
