//! Declares providers, and finds the one for each resource.

use std::collections::BTreeMap;

use terrane_model::{Diagnostic, ProviderAddr, ProviderSource, ResourceAddr, Version};

use super::{Context, Declaration, Declared};
use crate::expr::Expr;
use crate::site::Site;
use crate::{Input, Json, Options, Plugin, ProviderHandle};

impl Context {
    /// Configures a provider for all resources that name no other configuration, wherever they are declared.
    ///
    /// Settings may be outputs. A generated crate has a typed `Provider`, and needs no call if it needs no settings.
    #[track_caller]
    pub fn provider(&mut self, plugin: Plugin, settings: impl Input<Json>) -> ProviderHandle {
        self.configure(plugin, None, settings.into_expr())
    }

    /// Configures a provider for the resources that have it as their [`Options::provider`].
    #[track_caller]
    pub fn provider_as(&mut self, plugin: Plugin, alias: &str, settings: impl Input<Json>) -> ProviderHandle {
        self.configure(plugin, Some(alias), settings.into_expr())
    }

    /// Sets an environment variable for the process of one provider configuration, and for no other.
    #[track_caller]
    pub fn provider_env(&mut self, provider: &ProviderHandle, name: &str, value: &str) {
        let site = Site::caller();
        if provider.addr.source.is_builtin() {
            self.problems.push(site.error("Invalid option", format!("{provider:?} has no process of its own.")));
        } else if self.is_ours(&provider.origin, site)
            && let Declaration::Provider { environment, .. } = &mut self.entries[provider.node.0].declaration
        {
            environment.insert(name.into(), value.into());
        }
    }

    #[track_caller]
    pub(crate) fn configure(&mut self, plugin: Plugin, alias: Option<&str>, settings: Expr) -> ProviderHandle {
        let site = Site::caller();
        let source = self.require(plugin, site).unwrap_or_else(ProviderSource::builtin);
        let addr = ProviderAddr { alias: alias.map(Into::into), ..ProviderAddr::default_for(source) };
        self.claim(alias.unwrap_or("default"), &addr.to_string(), "Duplicate provider configuration", site);
        let needs = self.needs(&settings, None, site);
        let declaration =
            Declaration::Provider { addr: addr.clone(), settings: Some(settings), environment: BTreeMap::new() };
        let node = self.add(declaration, addr.to_string(), needs, Some(site));
        ProviderHandle { origin: self.origin.clone(), node, addr }
    }

    /// Notes that the program needs `plugin`.
    pub(super) fn require(&mut self, plugin: Plugin, site: Site) -> Option<ProviderSource> {
        let invalid = |why: String| site.error("Invalid provider requirement", why + ".");
        let source: ProviderSource =
            self.problems.absorb(plugin.source.parse().map_err(|why| invalid(format!("{why}"))))?;
        if !source.is_builtin() {
            let version: Version =
                self.problems.absorb(plugin.version.parse().map_err(|why| invalid(format!("{why}"))))?;
            let (first, place) = self.plugins.entry(source.clone()).or_insert((version.clone(), site));
            if *first != version {
                let name = source.short();
                let why =
                    format!("This needs {name} {version}, but {place} needs {first}, and a stack has one version");
                self.problems.push(invalid(why));
            }
        }
        Some(source)
    }

    pub(super) fn own_providers(&mut self, options: &Options, site: Site) -> Vec<ProviderHandle> {
        options.providers.iter().filter(|provider| self.is_ours(&provider.origin, site)).cloned().collect()
    }

    /// Its own choice, or else its nearest parent's, or else the default configuration.
    pub(super) fn provider_of(&self, resource: &Declared) -> Result<ProviderAddr, Diagnostic> {
        let refuse = |detail| Err(Diagnostic::error("Provider type mismatch", detail));
        match (&resource.provider, &resource.source) {
            (Some(chosen), Some(source)) if chosen.addr.source != *source => {
                return refuse(format!("This is a resource of {}, and {chosen:?} is not that.", source.short()));
            }
            (Some(chosen), _) => return Ok(chosen.addr.clone()),
            (None, _) => {}
        }
        let source = resource.source.clone().map_or_else(|| self.implied(&resource.target.resource.type_name), Ok)?;
        let inherited = resource.target.module.providers.iter().find(|provider| provider.addr.source == source);
        Ok(inherited.map_or_else(|| ProviderAddr::default_for(source), |provider| provider.addr.clone()))
    }

    fn implied(&self, type_name: &str) -> Result<ProviderSource, Diagnostic> {
        let name = type_name.split('_').next().unwrap_or(type_name);
        let named: Vec<_> = self.plugins.keys().filter(|source| &*source.name == name).collect();
        let detail = match named[..] {
            _ if type_name == ResourceAddr::KUBERNETES_TYPE => return Ok(ProviderSource::kubernetes()),
            _ if name == "terraform" => return Ok(ProviderSource::builtin()),
            [only] => return Ok(only.clone()),
            [] => format!(
                "The program has no provider named {name:?} for {type_name}. Declare one with its version: \
                 cx.provider(Plugin::new(\"hashicorp/{name}\", \"1.2.3\"), value!({{}}))."
            ),
            _ => format!("The program has several providers named {name:?}. Choose one with `Options::provider`."),
        };
        Err(Diagnostic::error("Missing required provider", detail))
    }
}
