//! The providers of one run: installed plugins, the built-in provider, and Kubernetes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use terrane_fetch::{Installed, Installer, Origin};
use terrane_kubernetes::{Kubernetes, Options};
use terrane_model::value::Value;
use terrane_model::{
    Diagnostics, Event, Interrupted, ManagedObject, Phase, Provider, ProviderAddr, ProviderInstance, ProviderSchema,
    ProviderSource, Providers, Reply, Schemas,
};
use terrane_plugin::{Binary, PluginSettings, Plugins};

use crate::Context;
use crate::builtin::BuiltinHost;

pub(crate) struct InstalledProviders {
    plugins: Plugins,
    builtin: BuiltinHost,
    pub(crate) kubernetes: Kubernetes,
}

impl InstalledProviders {
    pub(crate) fn new(context: &Context) -> Self {
        let mut settings = PluginSettings::new(&context.directory, context.environment.clone());
        settings.warm.clone_from(&context.warm);
        let plugins = Plugins::new(settings.with_cache(context.user_files().cache_directory()));
        let observer = Arc::clone(&context.observer);
        let kubernetes = Kubernetes::new(Options {
            force_conflicts: context.cluster.force_conflicts,
            move_cluster: context.cluster.move_cluster,
            wait: context.cluster.wait,
            timeout: context.cluster.timeout,
            progress: Arc::new(move |object, awaited| {
                observer.event(Event::Waiting { object: object.into(), awaited: awaited.into() })
            }),
            ..Options::new(context.directory.clone(), context.environment.clone())
        });
        Self { plugins, builtin: BuiltinHost::new(context.clone()), kubernetes }
    }

    /// Starts what the last run installed, so that it is ready by the time the configuration has been read.
    pub(crate) async fn prestart(&self, installer: &Installer) {
        installer.already_installed().await.iter().for_each(|installed| self.plugins.prestart(&binary(installed)));
    }

    /// Uses `installed` for every configuration of its provider.
    pub(crate) fn add(&self, installed: &Installed) {
        self.plugins.add(&binary(installed));
    }

    /// Uses `installed` for one configuration, and adds to its environment.
    pub(crate) fn add_for(
        &self,
        addr: &ProviderAddr,
        installed: &Installed,
        environment: BTreeMap<OsString, OsString>,
    ) {
        self.plugins.add_for(addr.clone(), &binary(installed), environment);
    }

    pub(crate) async fn schemas(&self, wanted: BTreeSet<ProviderAddr>) -> Result<Schemas, Diagnostics> {
        let found = join_all(wanted.iter().map(|addr| self.provider_schema(addr))).await;
        wanted
            .into_iter()
            .zip(found)
            .map(|(addr, provider_schema)| Ok((addr, provider_schema?)))
            .collect::<Result<_, _>>()
            .map(Schemas)
    }

    fn host(&self, provider: &ProviderAddr) -> &dyn Providers {
        match &provider.source {
            source if *source == ProviderSource::builtin() => &self.builtin,
            source if *source == ProviderSource::kubernetes() => &self.kubernetes,
            _ => &self.plugins,
        }
    }
}

fn binary(installed: &Installed) -> Binary {
    Binary {
        source: installed.source.clone(),
        executable: installed.executable.clone(),
        checksum: installed.checksum,
        is_override: installed.origin == Origin::Override,
    }
}

#[async_trait]
impl Providers for InstalledProviders {
    async fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        self.host(provider).provider_schema(provider).await
    }

    async fn unconfigured(&self, provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        self.host(provider).unconfigured(provider).await
    }

    async fn validate_provider_config(&self, provider: &ProviderAddr, config: &Value) -> Diagnostics {
        self.host(provider).validate_provider_config(provider, config).await
    }

    fn checks_location(&self, provider: &ProviderAddr) -> bool {
        self.kubernetes.checks_location(provider)
    }

    fn announce_objects(&self, phase: Phase, objects: &[ManagedObject<'_>], interrupted: &[Interrupted]) {
        self.kubernetes.announce_objects(phase, objects, interrupted);
    }

    async fn configure_provider(&self, provider: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>> {
        self.host(&provider.addr).configure_provider(provider, config).await
    }

    async fn release(&self, provider: &ProviderInstance) {
        self.host(&provider.addr).release(provider).await;
    }

    async fn shutdown(&self) {
        self.plugins.shutdown().await;
    }
}
