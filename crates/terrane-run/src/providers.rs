//! The runtimes of one run: installed plugins, and the built-in provider.

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::join_all;
use terrane_fetch::{Installed, Installer};
use terrane_model::value::Value;
use terrane_model::{Catalog, Catalogs, Diagnostics, ProviderAddr, ProviderInstance, Reply, Runtime, Runtimes};
use terrane_plugin::{Binary, Plugins, Settings};

use crate::Context;
use crate::builtin::Builtin;

pub(crate) struct Providers {
    plugins: Plugins,
    builtin: Arc<Builtin>,
}

impl Providers {
    pub(crate) fn new(context: &Context) -> Self {
        let settings = Settings::new(&context.directory, context.environment.clone());
        let plugins = Plugins::new(settings.with_cache(context.user_files().cache_directory()));
        Self { plugins, builtin: Arc::new(Builtin::new(context.clone())) }
    }

    /// Starts what the last run installed, so that it is ready by the time the configuration has been read.
    pub(crate) async fn prestart(&self, installer: &Installer) {
        installer.already_installed().await.iter().for_each(|installed| self.plugins.prestart(&binary(installed)));
    }

    /// Uses `installed` for one configuration, or for all of its provider's.
    pub(crate) fn add(&self, only: Option<&ProviderAddr>, installed: &Installed) {
        match only {
            Some(addr) => self.plugins.add_for(addr.clone(), &binary(installed)),
            None => self.plugins.add(&binary(installed)),
        }
    }

    pub(crate) async fn catalogs(&self, wanted: BTreeSet<ProviderAddr>) -> Result<Catalogs, Diagnostics> {
        let found = join_all(wanted.iter().map(|addr| self.catalog(addr))).await;
        wanted
            .into_iter()
            .zip(found)
            .map(|(addr, catalog)| Ok((addr, catalog?)))
            .collect::<Result<_, _>>()
            .map(Catalogs)
    }

    fn builtin_for(&self, provider: &ProviderAddr) -> Option<Arc<Builtin>> {
        (provider.source.is_builtin() && &*provider.source.name == "terraform").then(|| Arc::clone(&self.builtin))
    }
}

fn binary(installed: &Installed) -> Binary {
    Binary { source: installed.source.clone(), executable: installed.executable.clone(), checksum: installed.checksum }
}

#[async_trait]
impl Runtimes for Providers {
    async fn catalog(&self, provider: &ProviderAddr) -> Result<Arc<dyn Catalog>, Diagnostics> {
        match self.builtin_for(provider) {
            Some(builtin) => Ok(builtin),
            None => self.plugins.catalog(provider).await,
        }
    }

    async fn unconfigured(&self, provider: &ProviderAddr) -> Result<Arc<dyn Runtime>, Diagnostics> {
        match self.builtin_for(provider) {
            Some(builtin) => Ok(builtin),
            None => self.plugins.unconfigured(provider).await,
        }
    }

    async fn validate_config(&self, provider: &ProviderAddr, config: &Value) -> Diagnostics {
        match self.builtin_for(provider) {
            Some(_) => Diagnostics::new(),
            None => self.plugins.validate_config(provider, config).await,
        }
    }

    async fn configure(&self, provider: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Runtime>> {
        match self.builtin_for(&provider.addr) {
            Some(builtin) => Reply::ok(builtin),
            None => self.plugins.configure(provider, config).await,
        }
    }

    async fn shutdown(&self) {
        self.plugins.shutdown().await;
    }
}
