//! Looks up a Spec's `ref://` references, before anything changes.

use std::collections::{BTreeMap, BTreeSet};

use futures_util::{StreamExt, stream};
use terrane_model::{Diagnostic, Diagnostics};
use terrane_spec::{FakeSecret, SecretRef, SecretStore, SpecProgram, VaultVersion};
use terrane_store::RunEnvironment;
use terrane_store::secrets::{Aws, SecretError, Vault};

use crate::LoadContext;

pub(super) async fn resolve(context: &LoadContext, program: &mut SpecProgram) -> Result<(), Diagnostics> {
    let wanted = Vec::from_iter(program.secrets()?);
    let mut readers = BTreeMap::new();
    for store in BTreeSet::from_iter(wanted.iter().map(|((store, _), _)| store.clone())) {
        readers.insert(store.clone(), Reader::connect(&context.environment, store).await);
    }
    let readers = &readers;
    let lookups = wanted.into_iter().map(|((store, reference), span)| async move {
        let unresolved = |why: &LookupError| {
            let detail = format!("{reference} cannot be read from the {} store: {why}.", store.name());
            Diagnostic::error("Unresolved secret reference", detail).or_at(span.as_ref())
        };
        let reader = readers[&store].as_ref().map_err(unresolved)?;
        let value = reader.read(&reference).await.map_err(|why| unresolved(&why))?;
        Ok::<_, Diagnostic>(((store, reference), value))
    });
    let lookups: Vec<_> = lookups.collect();
    let answers: Vec<_> = stream::iter(lookups).buffered(context.parallelism.get()).collect().await;
    let mut problems = Diagnostics::new();
    for (secret, value) in answers.into_iter().filter_map(|answer| problems.absorb(answer)) {
        program.provide(secret, value);
    }
    problems.into_result().map(drop)
}

/// Why a reference has no value.
#[derive(Debug, thiserror::Error)]
enum LookupError {
    #[error(transparent)]
    Store(#[from] SecretError),
    #[error("terrane does not support it; it has fake, vault and aws")]
    UnsupportedStore,
    #[error("it has no such key and version")]
    NoSuchKey,
    #[error("the secret has no property {0:?}")]
    NoSuchProperty(String),
}

/// A store that is ready to be asked.
enum Reader {
    Fake(Vec<FakeSecret>),
    Aws(Aws),
    Vault { vault: Vault, mount: Option<String>, versioned: bool },
}

impl Reader {
    async fn connect(environment: &RunEnvironment, store: SecretStore) -> Result<Self, LookupError> {
        Ok(match store {
            SecretStore::Fake { data } => Self::Fake(data),
            SecretStore::Aws { region, profile } => {
                Self::Aws(Aws::connect(environment, region.as_deref(), profile.as_deref()).await?)
            }
            SecretStore::Vault { server, path: mount, version } => Self::Vault {
                vault: Vault::connect(environment, &server)?,
                mount,
                versioned: version == Some(VaultVersion::V2),
            },
            _ => return Err(LookupError::UnsupportedStore),
        })
    }

    async fn read(&self, reference: &SecretRef) -> Result<Vec<u8>, LookupError> {
        let SecretRef { name, property, version } = reference;
        let whole = match self {
            Self::Fake(data) => {
                let found = data.iter().find(|secret| secret.key == *name && secret.version == *version);
                found.ok_or(LookupError::NoSuchKey)?.value.clone().into_bytes()
            }
            Self::Aws(aws) => aws.read(name, version).await?,
            Self::Vault { vault, mount, versioned } => {
                vault.read(&vault_path(mount.as_deref(), name, *versioned), *versioned, version).await?
            }
        };
        reference.select(whole).ok_or_else(|| LookupError::NoSuchProperty(property.clone()))
    }
}

/// Where Vault keeps the secret `name`. The name may repeat the mount, or begin with it if the store names none.
fn vault_path(mount: Option<&str>, name: &str, versioned: bool) -> String {
    let data = if versioned { "data/" } else { "" };
    match mount.map(|mount| mount.trim_matches('/')) {
        Some(mount) => {
            let inner = name.strip_prefix(&format!("{mount}/")).map(|inner| inner.strip_prefix(data).unwrap_or(inner));
            format!("{mount}/{data}{}", inner.unwrap_or(name))
        }
        None if name.contains("/data/") => name.into(),
        None => name.split_once('/').map_or_else(|| name.into(), |(mount, inner)| format!("{mount}/{data}{inner}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_vault_secret_can_be_named_with_or_without_its_mount() {
        for (mount, name) in [(Some("kv"), "a/b"), (Some("kv"), "kv/a/b"), (None, "kv/a/b")] {
            assert_eq!([true, false].map(|versioned| vault_path(mount, name, versioned)), ["kv/data/a/b", "kv/a/b"]);
        }
        assert_eq!([Some("kv"), None].map(|mount| vault_path(mount, "kv/data/a/b", true)), ["kv/data/a/b"; 2]);
    }
}
