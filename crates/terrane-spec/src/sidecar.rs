//! What a Spec leaves in its state for the day when a resource has left it, or the Spec is not at hand.
//!
//! A Spec carries a provider's settings on each resource, so removing the last resource would remove the means to
//! delete it. The sidecar is JSON: its `format`, each provider configuration's address, version, settings and context,
//! and the resources that have `prevent_destroy`.

use std::collections::BTreeSet;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use terrane_model::{BlockAddr, Diagnostic, ProviderAddr, Sidecar, Source, State, Version};

use crate::providers::{ProviderUse, text_of};
use crate::settings::SpecSettings;
use crate::yaml;

/// Format 1 lacks `protected`.
const FORMAT: u32 = 2;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Remembered<P = Vec<Provider>> {
    format: u32,
    providers: P,
    #[serde(default)]
    protected: BTreeSet<BlockAddr>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Provider {
    addr: ProviderAddr,
    version: Option<Version>,
    /// `providerMeta`, as JSON text.
    meta: Option<String>,
    #[serde(flatten)]
    settings: SpecSettings,
}

impl Remembered {
    pub(crate) fn read(state: &State) -> Result<Self, Diagnostic> {
        let Some(text) = state.sidecar.as_ref().map(Sidecar::text) else { return Ok(Self::default()) };
        let refuse =
            |why: &str| Diagnostic::error("Error loading state", format!("The Spec's settings in the state {why}."));
        let damaged = |_| refuse("are damaged");
        if !(1..=FORMAT).contains(&serde_json::from_str::<Remembered<IgnoredAny>>(text).map_err(damaged)?.format) {
            return Err(refuse("were written by a newer terrane. Use that"));
        }
        serde_json::from_str(text).map_err(damaged)
    }

    /// Those of the provider configurations that are `wanted`.
    pub(crate) fn providers(self, wanted: &BTreeSet<&ProviderAddr>) -> Result<Vec<ProviderUse>, Diagnostic> {
        let restore = |Provider { addr, version, meta, settings }| {
            let nodes =
                yaml::documents(&Source::new(format!("<the stored settings of {addr}>"), meta.unwrap_or_default()))?;
            Ok(ProviderUse { addr, version, meta: nodes.into_iter().next(), settings })
        };
        self.providers.into_iter().filter(|it| wanted.contains(&it.addr)).map(restore).collect()
    }
}

/// The resources that the sidecar of a Spec's `state` protects.
pub fn protected(state: &State) -> Result<BTreeSet<BlockAddr>, Diagnostic> {
    Ok(Remembered::read(state)?.protected)
}

/// Has it protect `more` too.
pub fn protect(state: &mut State, more: BTreeSet<BlockAddr>) -> Result<(), Diagnostic> {
    let mut remembered = Remembered::read(state)?;
    remembered.format = FORMAT;
    remembered.protected.extend(more);
    state.sidecar = Some(Sidecar::from(serde_json::to_string(&remembered).unwrap_or_default()));
    Ok(())
}

pub(crate) fn write<'a>(providers: impl Iterator<Item = &'a ProviderUse>, protected: BTreeSet<BlockAddr>) -> Sidecar {
    let remember = |ProviderUse { addr, version, meta, settings }| Provider {
        addr,
        version,
        meta: text_of(meta.as_ref()),
        settings,
    };
    let mut providers: Vec<_> = providers.cloned().map(remember).collect();
    providers.sort_by(|a, b| a.addr.cmp(&b.addr));
    Sidecar::from(serde_json::to_string(&Remembered { format: FORMAT, providers, protected }).unwrap_or_default())
}
