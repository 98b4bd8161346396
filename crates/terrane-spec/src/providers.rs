//! The provider configurations of a Spec.

use std::collections::BTreeMap;

use sha2::{Digest, Sha256};
use terrane_model::value::json;
use terrane_model::{ProviderAddr, ProviderSource, Version};

use crate::document::{Details, Document, Terraform};
use crate::settings::SpecSettings;
use crate::yaml::Node;

/// One provider configuration that a Spec or its state needs.
#[derive(Clone)]
pub struct ProviderUse {
    /// Its address in the state.
    pub addr: ProviderAddr,
    /// The exact version of its plugin. Absent for Kubernetes, which is built in.
    pub version: Option<Version>,
    pub(crate) meta: Option<Node>,
    pub(crate) settings: SpecSettings,
}

/// The configurations in the order of their first use, and for each resource the index of its own.
pub(crate) fn declared(document: &Document) -> (Vec<ProviderUse>, Vec<usize>) {
    let mut all = Vec::<ProviderUse>::new();
    let mut indexes = BTreeMap::new();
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

pub(crate) fn text_of(meta: Option<&Node>) -> Option<String> {
    json::encode_plain(&meta?.to_value()).ok()
}
