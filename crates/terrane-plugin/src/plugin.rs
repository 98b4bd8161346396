//! One provider binary during one run: its schemas, and the processes started from it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Instant;

use bytes::Bytes;
use futures_util::future::join_all;
use terrane_model::value::Value;
use terrane_model::{Diagnostic, Diagnostics, LANGUAGE_VERSION, Provider, ProviderInstance, ProviderSchema, Reply};
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tracing::Instrument;

use crate::cache::{Cache, Found};
use crate::child::Children;
use crate::connection::{CLIENT_CAPABILITIES, Connection, diagnostics, encode, work};
use crate::host::{Binary, PluginSettings};
use crate::process::{Launch, Process};
use crate::protocol::{self, wire};
use crate::provider::GrpcProvider;
use crate::schema::PluginSchema;
use crate::schema_comparison::plan_alike;
use crate::schema_file::SchemaFile;

/// Done at most once, and a failure is not tried again.
type Once<T> = OnceCell<Result<Arc<T>, Diagnostics>>;

pub(crate) struct Plugin {
    binary: Binary,
    settings: Arc<PluginSettings>,
    cache: Cache,
    cached: OnceCell<Found<Arc<PluginSchema>>>,
    /// From the provider, or from a cache that is trusted.
    schemas: Once<PluginSchema>,
    /// Unverified schemas, with which the run goes ahead until the provider has given its own.
    guess: OnceLock<Arc<PluginSchema>>,
    /// The process that answers what needs no configuration.
    first: Once<Connection>,
    unconfigured: Once<GrpcProvider>,
    /// Whether a configuration has claimed the first process. A process can hold only one.
    first_is_claimed: AtomicBool,
    /// The configuration that the first process has accepted, in this run or an earlier one.
    first_config: OnceLock<Bytes>,
    /// No later than the first process's start.
    started_at: Instant,
    /// The result of validating each encoded configuration.
    validated: Mutex<HashMap<Bytes, Arc<OnceCell<Diagnostics>>>>,
    connections: Mutex<Vec<Arc<Connection>>>,
    /// The process of each provider instance, unless it may be kept for later runs.
    claimed: Mutex<HashMap<ProviderInstance, Arc<Connection>>>,
    first_has_ended: AtomicBool,
    /// Answers what needs no configuration once the first process has ended.
    spare: Once<GrpcProvider>,
    children: Children,
}

impl Plugin {
    pub(crate) fn new(binary: Binary, settings: Arc<PluginSettings>) -> Self {
        let idle = settings.warm.as_ref().and_then(|warm| warm.take(&binary, &settings));
        let provider = idle.as_ref().map(|idle| &idle.provider);
        Self {
            cache: Cache::new(&binary, &settings),
            cached: OnceCell::new(),
            guess: OnceLock::new(),
            binary,
            settings,
            schemas: Once::new_with(provider.map(|provider| Ok(Arc::clone(&provider.schemas)))),
            first: Once::new_with(provider.map(|provider| Ok(Arc::clone(&provider.connection)))),
            unconfigured: Once::new_with(provider.cloned().map(Ok)),
            connections: Mutex::new(provider.iter().map(|provider| Arc::clone(&provider.connection)).collect()),
            started_at: idle.as_ref().map_or_else(Instant::now, |idle| idle.started_at),
            first_config: idle.map(|idle| idle.config.into()).unwrap_or_default(),
            first_is_claimed: AtomicBool::new(false),
            validated: Mutex::default(),
            claimed: Mutex::default(),
            first_has_ended: AtomicBool::new(false),
            spare: Once::new(),
            children: Children::new(),
        }
    }

    /// The same binary with the same settings, as if nothing had been started or guessed.
    pub(crate) fn afresh(&self) -> Self {
        Self::new(self.binary.clone(), Arc::clone(&self.settings))
    }

    /// The provider's schemas, or the guess at them. No process is started if the cache has them.
    pub(crate) async fn schemas(&self) -> Result<Arc<PluginSchema>, Diagnostics> {
        if let Some(guess) = self.guess.get()
            && !self.schemas.initialized()
        {
            return Ok(Arc::clone(guess));
        }
        self.schemas.get_or_init(|| self.load_schemas(false)).await.clone()
    }

    /// Starts the first process and loads the schemas, in such a way that a guess can still get ahead of them.
    pub(crate) async fn prestart(&self) {
        let _ = tokio::join!(self.first(), self.schemas.get_or_init(|| self.load_schemas(true)));
    }

    /// Has [`Self::schemas`] give unverified ones, if that saves a wait. Tells whether it does.
    pub(crate) async fn guess_schemas(&self) -> bool {
        if self.schemas.initialized() {
            return false;
        }
        let Found::Unverified(guess) = self.cached().await else { return false };
        self.guess.get_or_init(|| Arc::clone(guess));
        true
    }

    /// Asks the provider whether the guess, if there was one, was right.
    pub(crate) async fn confirm_guess(&self) -> bool {
        let Some(guess) = self.guess.get().cloned() else { return true };
        let Ok(truth) = self.schemas.get_or_init(|| self.load_schemas(true)).await.clone() else { return false };
        let is_right = spawn_blocking(move || plan_alike(&guess.file, &truth.file)).await.unwrap_or(false);
        if !is_right {
            tracing::info!(provider = %self.binary.source, "the cached schemas are not those that the provider gives");
        }
        is_right
    }

    async fn cached(&self) -> &Found<Arc<PluginSchema>> {
        let cache = self.cache.clone();
        // A process that has worked with a guess must not be left to another run.
        let may_guess = self.settings.warm.is_none();
        let open = |file| PluginSchema::new(file).ok().map(Arc::new);
        let read = move || match cache.schemas() {
            Found::Trusted(file) => open(file).map(Found::Trusted),
            Found::Unverified(file) if may_guess => open(file).map(Found::Unverified),
            Found::Unverified(_) | Found::Nothing => None,
        };
        self.cached.get_or_init(async || spawn_blocking(read).await.ok().flatten().unwrap_or(Found::Nothing)).await
    }

    /// If the run `may_guess` meanwhile, the first process is left free for it: a provider that is made of several
    /// servers answers nothing about a resource type while it builds its schemas.
    async fn load_schemas(&self, may_guess: bool) -> Result<Arc<PluginSchema>, Diagnostics> {
        match self.cached().await {
            Found::Trusted(schemas) => Ok(Arc::clone(schemas)),
            Found::Unverified(_) if may_guess => {
                let connection = self.start().await?;
                let schemas = self.ask_for_schemas(&connection).await;
                tokio::spawn(async move { connection.process.shut_down().await });
                schemas
            }
            Found::Unverified(_) | Found::Nothing => self.ask_for_schemas(&*self.first().await?).await,
        }
    }

    async fn ask_for_schemas(&self, connection: &Connection) -> Result<Arc<PluginSchema>, Diagnostics> {
        let mut reply = connection.schemas().await?;
        let identities: wire::get_resource_identity_schemas::Response = connection
            .call_if_known(protocol::GET_RESOURCE_IDENTITY_SCHEMAS, &wire::get_resource_identity_schemas::Request {})
            .await?;
        reply.diagnostics.extend(identities.diagnostics);
        diagnostics(std::mem::take(&mut reply.diagnostics)).into_result()?;
        let unusable = |why: &dyn std::fmt::Display| {
            let detail = format!("The schema of the provider {} is unusable: {why}.", self.binary.source.short());
            Diagnostic::error("Failed to load plugin schemas", detail)
        };
        let packed = Bytes::from(SchemaFile::pack(connection.process.protocol, reply, identities.identity_schemas));
        let file = SchemaFile::open(packed.clone()).ok_or_else(|| unusable(&"it cannot be packed"))?;
        let schemas = PluginSchema::new(file).map_err(|error| unusable(&error))?;
        // With this capability a provider says that its schemas may be cached.
        if schemas.capabilities().get_provider_schema_optional {
            let cache = self.cache.clone();
            let _ = spawn_blocking(move || cache.remember_schemas(&packed)).await;
        }
        Ok(Arc::new(schemas))
    }

    async fn first(&self) -> Result<Arc<Connection>, Diagnostics> {
        self.first.get_or_init(|| self.start()).await.clone()
    }

    async fn start(&self) -> Result<Arc<Connection>, Diagnostics> {
        let source = &self.binary.source;
        let launch = Launch {
            executable: &self.binary.executable,
            name: &source.name,
            directory: &self.settings.directory,
            environment: &self.settings.environment,
            children: &self.children,
        };
        let process = Process::start(&launch).instrument(work(source, "Start")).await.map_err(|error| {
            let Diagnostic { summary, detail, .. } = Diagnostic::from_error("Failed to load plugin schemas", &error);
            Diagnostic::error(summary, format!("The provider {} did not start: {detail}", source.short()))
        })?;
        Ok(Arc::clone(lock(&self.connections).push_mut(Arc::new(Connection::new(source.clone(), process)))))
    }

    async fn provider(
        &self,
        connection: impl Future<Output = Result<Arc<Connection>, Diagnostics>>,
    ) -> Result<Arc<GrpcProvider>, Diagnostics> {
        let (connection, schemas) = tokio::join!(connection, self.schemas());
        Ok(Arc::new(GrpcProvider::new(connection?, schemas?).await?))
    }

    pub(crate) async fn unconfigured(&self) -> Result<Arc<GrpcProvider>, Diagnostics> {
        if self.first_has_ended.load(Ordering::Relaxed) {
            return self.spare.get_or_init(|| self.provider(self.start())).await.clone();
        }
        self.unconfigured.get_or_init(|| self.provider(self.first())).await.clone()
    }

    async fn encode_config(&self, config: &Value) -> Result<wire::DynamicValue, Diagnostics> {
        Ok(encode(config, self.schemas().await?.provider().block.ty())?)
    }

    pub(crate) async fn validate(&self, config: &Value) -> Diagnostics {
        let config = match self.encode_config(config).await {
            Ok(config) => config,
            Err(errors) => return errors,
        };
        let problems = Arc::clone(lock(&self.validated).entry(config.msgpack.clone()).or_default());
        problems.get_or_init(async || self.ask_to_validate(config).await.unwrap_or_else(|errors| errors)).await.clone()
    }

    async fn ask_to_validate(&self, config: wire::DynamicValue) -> Result<Diagnostics, Diagnostics> {
        let encoded = config.msgpack.clone();
        if self.cache.has_accepted(&encoded) {
            return Ok(Diagnostics::new());
        }
        let request = wire::validate_provider_config::Request { config: Some(config) };
        let provider = self.unconfigured().await?;
        let reply: wire::validate_provider_config::Response =
            provider.connection.call(protocol::VALIDATE_PROVIDER_CONFIG, &request).await?;
        if reply.diagnostics.is_empty() {
            self.cache.remember_accepted(&encoded);
        }
        Ok(diagnostics(reply.diagnostics))
    }

    pub(crate) async fn configure(&self, instance: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>> {
        // Only a process that may be kept needs to be told apart by its configuration.
        let reusable_config = if self.settings.warm.is_some() && config.is_wholly_known() {
            self.encode_config(config).await.ok().map(|encoded| encoded.msgpack)
        } else {
            None
        };
        // A process can be configured only once. The first configuration takes over the process that has already
        // answered the schema and validation calls, unless an earlier run left it warm with another configuration.
        let fits_first = self.first_config.get().is_none_or(|held| Some(held) == reusable_config.as_ref());
        let takes_first = fits_first && !self.first_is_claimed.swap(true, Ordering::Relaxed);
        let claim = async { if takes_first { self.unconfigured().await } else { self.provider(self.start()).await } };
        // The aws provider validates for seconds, so the process is started meanwhile.
        let (mut problems, provider) = tokio::join!(self.validate(config), claim);
        if problems.has_errors() {
            return Reply::failed(problems);
        }
        let Some(provider) = problems.absorb(provider) else { return Reply::failed(problems) };
        if !takes_first || self.first_config.get().is_none() {
            problems.extend(self.ask_to_configure(&provider, config).await.unwrap_or_else(|errors| errors));
        }
        // A warm process is not configured again, so its warnings would be lost to later runs.
        if takes_first
            && problems.is_empty()
            && let Some(config) = reusable_config
        {
            self.first_config.get_or_init(|| config);
        }
        if !takes_first || self.first_config.get().is_none() {
            lock(&self.claimed).insert(instance.clone(), Arc::clone(&provider.connection));
        }
        Reply { value: (!problems.has_errors()).then_some(provider), diagnostics: problems }
    }

    /// Ends the process that `instance` had for the plan, so that its apply does not need twice the memory.
    pub(crate) async fn release(&self, instance: &ProviderInstance) {
        let Some(connection) = lock(&self.claimed).remove(instance) else { return };
        if self.first.get().is_some_and(|first| first.as_ref().is_ok_and(|first| Arc::ptr_eq(first, &connection))) {
            self.first_has_ended.store(true, Ordering::Relaxed);
        }
        connection.process.shut_down().await;
    }

    async fn ask_to_configure(&self, provider: &GrpcProvider, config: &Value) -> Result<Diagnostics, Diagnostics> {
        let request = wire::configure_provider::Request {
            terraform_version: LANGUAGE_VERSION.into(),
            config: Some(self.encode_config(config).await?),
            client_capabilities: CLIENT_CAPABILITIES,
        };
        let deadline = self.settings.configure_deadline;
        let call =
            provider.connection.call::<wire::configure_provider::Response>(protocol::CONFIGURE_PROVIDER, &request);
        let reply = tokio::time::timeout(deadline, call).await.map_err(|_| {
            let detail = format!(
                "The provider {} did not accept its configuration within {} seconds. It may be waiting for a \
                 service that it cannot reach: check its endpoints, credentials and proxy.",
                self.binary.source.short(),
                deadline.as_secs()
            );
            Diagnostic::error("Plugin did not respond", detail)
        })?;
        Ok(diagnostics(reply?.diagnostics))
    }

    pub(crate) fn process_ids(&self) -> Vec<u32> {
        lock(&self.connections).iter().map(|connection| connection.process.id()).collect()
    }

    pub(crate) async fn shut_down(&self) {
        let connections = lock(&self.connections).clone();
        let spared = self.leave_warm();
        let ended = connections.iter().filter(|connection| Some(connection.process.id()) != spared);
        join_all(ended.map(|connection| connection.process.shut_down())).await;
        self.children.end(spared).await;
    }

    /// Leaves the first process to the next run, if this one has used it and found no fault. Gives its id.
    fn leave_warm(&self) -> Option<u32> {
        let warm = self.settings.warm.as_ref()?;
        let config = self.first_config.get()?;
        let provider = self.unconfigured.get()?.as_ref().ok()?;
        if !self.first_is_claimed.load(Ordering::Relaxed) || !provider.connection.is_reusable() {
            return None;
        }
        warm.keep(&self.binary, &self.settings, Arc::clone(provider), config.clone(), self.started_at);
        Some(provider.connection.process.id())
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
