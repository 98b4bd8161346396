//! The providers of one run: installed plugins, the built-in provider, and Kubernetes.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::sync::Arc;

use async_trait::async_trait;
use terrane_builtin::{BuiltinProviders, RemoteStateLimits};
use terrane_fetch::{Installed, Installer, Origin};
use terrane_model::value::Value;
use terrane_model::{
    Diagnostic, Diagnostics, Interrupted, ManagedObject, Phase, Plan, Provider, ProviderAddr, ProviderInstance,
    ProviderSchema, ProviderSource, Providers, Reply,
};
use terrane_plugin::{Attachment, Binary, Executable, PluginSettings, Plugins};
use terrane_state::StateContext;

use crate::Context;
use crate::kubernetes::{self, Kubernetes};

pub(crate) struct InstalledProviders {
    pub(crate) plugins: Plugins,
    builtin: BuiltinProviders,
    kubernetes: Kubernetes,
}

impl InstalledProviders {
    pub(crate) fn new(
        context: &Context,
        state_context: &Arc<StateContext>,
        installer: &Installer,
    ) -> Result<Self, Diagnostic> {
        let mut settings = PluginSettings::new(&context.directory, context.environment.clone());
        settings.warm.clone_from(&context.warm);
        settings.hints = installer.hints_directory();
        settings.signing_key = signing_key(context)?;
        let plugins = Plugins::new(settings.with_cache(context.user_files().cache_directory()));
        let limits = context.confinement.as_ref().map(|confinement| RemoteStateLimits {
            kubeconfig: confinement.kubeconfig.clone(),
            advice: confinement.advice.clone(),
        });
        Ok(Self {
            plugins,
            builtin: BuiltinProviders::new(Arc::clone(state_context), limits),
            kubernetes: kubernetes::provider(context),
        })
    }

    /// Starts what the last run installed, so that it is ready by the time the configuration has been read.
    pub(crate) async fn prestart(&self, installer: &Installer) {
        for installed in installer.already_installed().await {
            self.plugins.prestart(&binary(&installed, None));
        }
    }

    /// Uses `binary` for every configuration of its provider.
    pub(crate) fn add(&self, binary: &Binary) {
        self.plugins.add(binary);
    }

    /// Uses `binary` for one configuration, and adds to its environment.
    pub(crate) fn add_for(&self, addr: &ProviderAddr, binary: &Binary, environment: BTreeMap<OsString, OsString>) {
        self.plugins.add_for(addr.clone(), binary, environment);
    }

    /// Tells the stack from others that have objects in the same cluster. `name` stays the same after a destroy.
    pub(crate) fn name_stack(&self, name: &str) {
        self.kubernetes.name_stack(name);
    }

    /// Refuses the deletions of a whole `plan` that would take other objects with them, as that of a Namespace can.
    pub(crate) fn check_deletions(&self, plan: &Plan) -> Diagnostics {
        kubernetes::check_deletions(plan)
    }

    /// Has the next wait include the objects that the apply leaves as they are.
    pub(crate) fn await_unchanged(&self) {
        self.kubernetes.await_unchanged();
    }

    /// Waits until the objects that an apply has changed are ready, or until `end`.
    pub(crate) async fn wait_until_ready(&self, end: impl Future<Output = ()>) -> Diagnostics {
        self.kubernetes.wait_until_ready(end).await
    }

    fn served_by(&self, provider: &ProviderAddr) -> &dyn Providers {
        match &provider.source {
            source if *source == ProviderSource::builtin() => &self.builtin,
            source if *source == ProviderSource::kubernetes() => &self.kubernetes,
            _ => &self.plugins,
        }
    }
}

/// The secret that signs what is kept in the plugin cache. Signatures are public, so a short one could be guessed.
fn signing_key(context: &Context) -> Result<Option<Vec<u8>>, Diagnostic> {
    let key = context.environment.get(OsStr::new("TERRANE_CACHE_KEY")).map(|key| key.as_encoded_bytes().trim_ascii());
    match key {
        None | Some([]) => Ok(None),
        Some(key) if key.len() >= 32 => Ok(Some(key.to_vec())),
        Some(_) => {
            let detail = "It must have at least 32 characters. Make one with \"openssl rand -hex 32\", or unset it.";
            Err(Diagnostic::error("Invalid TERRANE_CACHE_KEY", detail))
        }
    }
}

/// What runs for `installed`: its program, or the process that `attachment` leads to.
pub(crate) fn binary(installed: &Installed, attachment: Option<&Attachment>) -> Binary {
    Binary {
        source: installed.source.clone(),
        executable: attachment
            .cloned()
            .map_or_else(|| Executable::File(installed.executable.clone()), Executable::Running),
        checksum: installed.checksum,
        is_override: installed.origin == Origin::Override,
    }
}

#[async_trait]
impl Providers for InstalledProviders {
    async fn provider_schema(&self, provider: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        self.served_by(provider).provider_schema(provider).await
    }

    async fn unconfigured(&self, provider: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        self.served_by(provider).unconfigured(provider).await
    }

    async fn validate_provider_config(&self, provider: &ProviderAddr, config: &Value) -> Diagnostics {
        self.served_by(provider).validate_provider_config(provider, config).await
    }

    fn checks_location(&self, provider: &ProviderAddr) -> bool {
        self.kubernetes.checks_location(provider)
    }

    fn is_location(&self, other: &Value, private: &[u8]) -> bool {
        self.kubernetes.is_location(other, private)
    }

    fn announce_objects(&self, phase: Phase, objects: &[ManagedObject<'_>], interrupted: &[Interrupted]) {
        self.kubernetes.announce_objects(phase, objects, interrupted);
    }

    async fn configure_provider(&self, provider: &ProviderInstance, config: &Value) -> Reply<Arc<dyn Provider>> {
        self.served_by(&provider.addr).configure_provider(provider, config).await
    }

    async fn release(&self, provider: &ProviderInstance) {
        self.served_by(&provider.addr).release(provider).await;
    }

    async fn shutdown(&self) {
        self.plugins.shutdown().await;
    }
}
