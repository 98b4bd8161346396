//! The providers of one run.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use futures_util::future::join_all;
use terrane_model::value::Value;
use terrane_model::{
    Diagnostic, Diagnostics, Provider, ProviderAddr, ProviderInstance, ProviderSchema, ProviderSource, Providers, Reply,
};

use crate::attachment::Attachment;
use crate::plugin::Plugin;
use crate::warm::Warm;

/// How provider processes are started. Nothing is taken from terrane's own process.
#[derive(Clone)]
#[non_exhaustive]
pub struct PluginSettings {
    /// Their working directory, against which they resolve relative paths. It is absolute.
    pub directory: PathBuf,
    /// Their whole environment.
    pub environment: BTreeMap<OsString, OsString>,
    /// Where schemas and validations are remembered between runs, if anywhere. What is there is believed.
    pub cache: Option<PathBuf>,
    /// Where large schemas are kept for other machines and environments, if anywhere. Others may read it and write to it.
    pub hints: Option<PathBuf>,
    /// A secret with which what is kept among the hints is signed, so that a run that has it too can believe it.
    pub signing_key: Option<Vec<u8>>,
    /// How long a provider may take to accept its configuration, which can involve the network and a login.
    pub configure_deadline: Duration,
    /// The pool from which this run may take warm processes, and to which it leaves its own.
    pub warm: Option<Arc<Warm>>,
}

impl PluginSettings {
    /// Settings without a cache, and with a deadline of ten minutes.
    pub fn new(
        directory: impl Into<PathBuf>,
        environment: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        Self {
            directory: directory.into(),
            environment: environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            cache: None,
            hints: None,
            signing_key: None,
            configure_deadline: Duration::from_secs(600),
            warm: None,
        }
    }

    /// Remembers schemas and validations below `directory`, which is made when first needed.
    pub fn with_cache(self, directory: Option<PathBuf>) -> Self {
        Self { cache: directory, ..self }
    }
}

/// A provider's program, already verified.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Binary {
    /// The provider that it implements.
    pub source: ProviderSource,
    /// What runs.
    pub executable: Executable,
    /// The SHA-256 of the executable, by which the cache knows it.
    pub checksum: [u8; 32],
    /// It comes from `dev_overrides`, and may start anything. Nothing is remembered about it.
    pub is_override: bool,
}

/// Where a provider's process comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Executable {
    /// The program at this absolute path is started.
    File(PathBuf),
    /// It is running already, and is left running. Nothing is remembered about it.
    Running(Attachment),
}

/// Runs provider plugins for one run, inside a Tokio runtime.
///
/// End it with [`Providers::shutdown`]. Dropping it and the providers that it gave out kills the processes, but does
/// not wait for them.
pub struct Plugins {
    settings: PluginSettings,
    registry: Mutex<Registry>,
}

type Additions = BTreeMap<OsString, OsString>;

#[derive(Default)]
struct Registry {
    /// Processes are shared only where the environment is the same too.
    plugins: BTreeMap<(Binary, Additions), Arc<Plugin>>,
    by_source: BTreeMap<ProviderSource, Arc<Plugin>>,
    by_configuration: BTreeMap<ProviderAddr, Arc<Plugin>>,
    /// For each provider that was running already: the instances that use its one process, and their configurations.
    attached: BTreeMap<ProviderSource, Vec<(ProviderInstance, Value)>>,
}

impl Plugins {
    /// A host that knows no providers yet.
    pub fn new(settings: PluginSettings) -> Self {
        Self { settings, registry: Mutex::default() }
    }

    /// Uses `binary` for every configuration of its provider. Nothing is started.
    pub fn add(&self, binary: &Binary) {
        let plugin = self.plugin(binary, Additions::new());
        self.registry().by_source.insert(binary.source.clone(), plugin);
    }

    /// Uses `binary` for one configuration, whatever the others of its provider use, and adds to its environment.
    pub fn add_for(&self, provider: ProviderAddr, binary: &Binary, environment: BTreeMap<OsString, OsString>) {
        let plugin = self.plugin(binary, environment);
        self.registry().by_configuration.insert(provider, plugin);
    }

    /// Starts `binary` and loads its schemas in the background, so that they are ready when the run asks.
    /// It need not have been added yet. A failure is reported when the provider is first used, if it is.
    pub fn prestart(&self, binary: &Binary) {
        let plugin = self.plugin(binary, Additions::new());
        tokio::spawn(async move { plugin.prestart().await });
    }

    /// Lets the run go ahead with unverified schemas, for the providers that were added and whose own are not known yet.
    /// Tells whether there are any.
    ///
    /// If so, the caller must change nothing, and show nothing that comes of them, until [`Self::confirm_guesses`] has
    /// said yes. Otherwise it must call [`Self::restart`], and drop all the schemas and providers that it was given.
    pub async fn guess_schemas(&self) -> bool {
        let added: Vec<_> = {
            let registry = self.registry();
            registry.by_source.values().chain(registry.by_configuration.values()).cloned().collect()
        };
        join_all(added.iter().map(|plugin| plugin.guess_schemas())).await.contains(&true)
    }

    /// Asks each provider whose schemas were guessed for its own, in a process of its own. Tells whether all were right.
    pub async fn confirm_guesses(&self) -> bool {
        let plugins: Vec<_> = self.registry().plugins.values().cloned().collect();
        !join_all(plugins.iter().map(|plugin| plugin.confirm_guess())).await.contains(&false)
    }

    /// Ends every process and forgets every guess. The providers stay added.
    pub async fn restart(&self) {
        self.shutdown().await;
        let Registry { plugins, by_source, by_configuration, attached } = &mut *self.registry();
        for plugin in plugins.values_mut() {
            let fresh = Arc::new(plugin.afresh());
            for added in by_source.values_mut().chain(by_configuration.values_mut()) {
                if Arc::ptr_eq(added, plugin) {
                    *added = Arc::clone(&fresh);
                }
            }
            *plugin = fresh;
        }
        attached.values_mut().for_each(Vec::clear);
    }

    /// The ids of the processes that have been started and connected to, ended or not.
    pub fn process_ids(&self) -> Vec<u32> {
        self.registry().plugins.values().flat_map(|plugin| plugin.process_ids()).collect()
    }

    fn registry(&self) -> MutexGuard<'_, Registry> {
        self.registry.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn plugin(&self, binary: &Binary, additions: Additions) -> Arc<Plugin> {
        let new = |(_, additions): &(Binary, Additions)| {
            let mut settings = self.settings.clone();
            settings.environment.extend(additions.clone());
            settings.warm.take_if(|warm| !warm.keeps(&binary.source));
            // A warm process is reused only with the same environment, and `TF_VAR_*` changes from run to run.
            if settings.warm.is_some() {
                settings.environment.retain(|name, _| !name.as_encoded_bytes().starts_with(b"TF_VAR_"));
            }
            Arc::new(Plugin::new(binary.clone(), Arc::new(settings)))
        };
        let mut registry = self.registry();
        if let Executable::Running(_) = binary.executable {
            registry.attached.entry(binary.source.clone()).or_default();
        }
        Arc::clone(registry.plugins.entry((binary.clone(), additions)).or_insert_with_key(new))
    }

    /// A process holds one configuration. A second would move the objects of the first to its own account or region.
    fn claim_if_attached(&self, provider: &ProviderInstance, config: &Value) -> Result<(), Diagnostic> {
        let mut registry = self.registry();
        let Some(users) = registry.attached.get_mut(&provider.addr.source) else { return Ok(()) };
        users.retain(|(user, _)| user != provider);
        if let Some((other, _)) = users.iter().find(|(_, held)| held != config) {
            let detail = format!(
                "{other} and {provider} are configured differently, but {} gives them one process, which can hold \
                 only one configuration. To run a local build for each, use dev_overrides.",
                Attachment::VARIABLE
            );
            return Err(Diagnostic::error("Attached provider has several configurations", detail));
        }
        users.push((provider.clone(), config.clone()));
        Ok(())
    }

    fn find(&self, provider: &ProviderAddr) -> Result<Arc<Plugin>, Diagnostic> {
        let registry = self.registry();
        let found = registry.by_configuration.get(provider).or_else(|| registry.by_source.get(&provider.source));
        found.cloned().ok_or_else(|| {
            let source = provider.source.short();
            let detail = format!("The provider {source} is not installed. Declare it in required_providers.");
            Diagnostic::error("Missing required provider", detail)
        })
    }
}

#[async_trait]
impl Providers for Plugins {
    async fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        Ok(self.find(provider)?.schemas().await?)
    }

    async fn unconfigured(&self, provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        Ok(self.find(provider)?.unconfigured().await?)
    }

    async fn validate_provider_config(&self, provider: &ProviderAddr, config: &Value) -> Diagnostics {
        match self.find(provider) {
            Ok(plugin) => plugin.validate(config).await,
            Err(error) => error.into(),
        }
    }

    async fn configure_provider(&self, provider: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>> {
        match self.claim_if_attached(provider, config).and_then(|()| self.find(&provider.addr)) {
            Ok(plugin) => plugin.configure(provider, config).await,
            Err(error) => Reply::failed(error),
        }
    }

    async fn release(&self, provider: &ProviderInstance) {
        if let Some(users) = self.registry().attached.get_mut(&provider.addr.source) {
            users.retain(|(user, _)| user != provider);
        }
        if let Ok(plugin) = self.find(&provider.addr) {
            plugin.release(provider).await;
        }
    }

    async fn shutdown(&self) {
        let plugins: Vec<_> = self.registry().plugins.values().cloned().collect();
        join_all(plugins.iter().map(|plugin| plugin.shut_down())).await;
    }
}
