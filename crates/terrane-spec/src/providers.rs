//! The provider configurations of a Spec, and the sidecar that remembers them.
//!
//! A Spec carries a provider's settings on each resource, so removing the last resource would remove the means to
//! delete it. The sidecar is JSON: its `format`, and each configuration's address, version, settings and context.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use terrane_model::value::json;
use terrane_model::{Diagnostic, ProviderAddr, ProviderSource, Source, Version};

use crate::document::{Details, Document, Terraform};
use crate::settings::Settings;
use crate::yaml::{self, Node};

const FORMAT: u32 = 1;

/// One provider configuration that a Spec or its state needs.
#[derive(Clone)]
pub struct ProviderUse {
    /// Its address in the state.
    pub addr: ProviderAddr,
    /// The exact version of its plugin. Absent for Kubernetes, which is built in.
    pub version: Option<Version>,
    pub(crate) meta: Option<Node>,
    pub(crate) settings: Settings,
}

#[derive(Serialize, Deserialize)]
struct Sidecar<P> {
    format: u32,
    providers: P,
}

#[derive(Serialize, Deserialize)]
struct Remembered {
    addr: ProviderAddr,
    version: Option<Version>,
    /// `providerMeta`, as JSON text.
    meta: Option<String>,
    #[serde(flatten)]
    settings: Settings,
}

/// The configurations in the order of their first use, and for each resource the index of its own.
pub(crate) fn declared(document: &Document) -> (Vec<ProviderUse>, Vec<usize>) {
    let (mut all, mut indexes) = (Vec::<ProviderUse>::new(), BTreeMap::new());
    let mut index_of = |details: &Details| {
        let (addr, version, meta) = match details {
            Details::Kubernetes(_) => (ProviderAddr::default_for(ProviderSource::kubernetes()), None, None),
            Details::Terraform(it) => (address(it, &all), Some(it.version.clone()), it.meta.clone()),
        };
        *indexes.entry(addr.clone()).or_insert_with(|| {
            all.push(ProviderUse { addr, version, meta, settings: document.settings.clone() });
            all.len() - 1
        })
    };
    let of_resources = document.resources.iter().map(|resource| index_of(&resource.details)).collect();
    (all, of_resources)
}

/// The first configuration without settings is the default one. Any other gets an alias from its version and
/// settings, so that an alias never comes to stand for another account or region.
fn address(resource: &Terraform, earlier: &[ProviderUse]) -> ProviderAddr {
    let default = ProviderAddr::default_for(resource.source.clone());
    let taken = earlier.iter().any(|other| other.addr == default && other.version.as_ref() != Some(&resource.version));
    if resource.meta.is_none() && !taken {
        return default;
    }
    let digest =
        Sha256::digest(format!("{} {}", resource.version, text_of(resource.meta.as_ref()).unwrap_or_default()));
    let alias = format!("config_{}", hex::encode(&digest[..6]));
    ProviderAddr { alias: Some(alias.into()), ..default }
}

fn text_of(meta: Option<&Node>) -> Option<String> {
    json::encode_plain(&meta?.to_value()).ok()
}

/// Those of the configurations in `sidecar` that are `wanted`.
pub(crate) fn remembered(sidecar: &str, wanted: &BTreeSet<&ProviderAddr>) -> Result<Vec<ProviderUse>, Diagnostic> {
    let refuse =
        |why: &str| Diagnostic::error("Error loading state", format!("The Spec's settings in the state {why}."));
    let damaged = |_| refuse("are damaged");
    if serde_json::from_str::<Sidecar<serde::de::IgnoredAny>>(sidecar).map_err(damaged)?.format != FORMAT {
        return Err(refuse("were written by a newer terrane. Use that"));
    }
    let all = serde_json::from_str::<Sidecar<Vec<Remembered>>>(sidecar).map_err(damaged)?.providers;
    let restore = |Remembered { addr, version, meta, settings }| {
        let nodes =
            yaml::documents(&Source::new(format!("<the stored settings of {addr}>"), meta.unwrap_or_default()))?;
        Ok(ProviderUse { addr, version, meta: nodes.into_iter().next(), settings })
    };
    all.into_iter().filter(|it| wanted.contains(&it.addr)).map(restore).collect()
}

pub(crate) fn sidecar<'a>(providers: impl Iterator<Item = &'a ProviderUse>) -> String {
    let mut providers: Vec<_> = providers
        .cloned()
        .map(|ProviderUse { addr, version, meta, settings }| Remembered {
            addr,
            version,
            meta: text_of(meta.as_ref()),
            settings,
        })
        .collect();
    providers.sort_by(|a, b| a.addr.cmp(&b.addr));
    serde_json::to_string(&Sidecar { format: FORMAT, providers }).unwrap_or_default()
}
