//! Looks up a Spec's `ref://` references, before anything changes.

use futures_util::{StreamExt, stream};
use terrane_model::{Diagnostic, Diagnostics};
use terrane_spec::{SecretRef, SecretStore, SpecProgram, VaultVersion};
use terrane_store::{Host, secrets};

use crate::Context;

pub(super) async fn resolve(context: &Context, program: &mut SpecProgram) -> Result<(), Diagnostics> {
    let host = &context.host();
    let lookups = program.secrets()?.into_iter().map(|((store, reference), span)| async move {
        let found = look_up(host, &store, &reference).await.map_err(|why| {
            let detail = format!("{reference} cannot be read from the {} store: {why}.", store.name());
            Diagnostic::error("Unresolved secret reference", detail).or_at(span.as_ref())
        });
        found.map(|value| ((store, reference), value))
    });
    let lookups: Vec<_> = lookups.collect();
    let answers: Vec<_> = stream::iter(lookups).buffered(context.parallelism.get()).collect().await;
    let mut problems = Diagnostics::new();
    for (secret, value) in answers.into_iter().filter_map(|answer| problems.absorb(answer)) {
        program.provide(secret, value);
    }
    problems.into_result().map(drop)
}

async fn look_up(host: &Host, store: &SecretStore, reference: &SecretRef) -> Result<Vec<u8>, String> {
    let SecretRef { name, property, version } = reference;
    let whole = match store {
        SecretStore::Fake { data } => {
            let found = data.iter().find(|secret| secret.key == *name && secret.version == *version);
            found.ok_or("it has no such key and version")?.value.clone().into_bytes()
        }
        SecretStore::Aws { region, profile } => {
            secrets::from_aws(host, region.as_deref(), profile.as_deref(), name, version).await?
        }
        SecretStore::Vault { server, path, version: engine } => {
            let versioned = *engine == Some(VaultVersion::V2);
            secrets::from_vault(host, server, &vault_path(path.as_deref(), name, versioned), versioned, version).await?
        }
        _ => return Err("terrane does not support it; it has fake, vault and aws".into()),
    };
    reference.select(whole).ok_or_else(|| format!("the secret has no property {property:?}"))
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
