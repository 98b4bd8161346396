//! What is remembered on disk about a provider binary: its schemas, and the configurations that it has accepted.
//!
//! Nothing here can fail. What cannot be read is a miss, and what cannot be written is asked for again next time.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use crate::schema_file::SchemaFile;

/// The part of the cache that belongs to one binary in one kind of environment.
#[derive(Clone)]
pub(crate) struct Cache {
    root: PathBuf,
    key: [u8; 32],
}

impl Cache {
    /// A schema depends on the environment as well as the binary: an argument that can be given by a variable is
    /// optional only while that variable is set, and some providers have switches for new features. Other values
    /// are left out of the key, or no two CI jobs would share an entry.
    pub(crate) fn new(root: &Path, checksum: &[u8; 32], environment: &BTreeMap<OsString, OsString>) -> Self {
        const NOT_FOR_PROVIDERS: [&str; 9] =
            ["TF_VAR_", "TF_CLI_ARGS", "TERRANE_", "OLDPWD", "SHLVL", "MAKE", "HOSTNAME", "KUBERNETES_", "KUBECONFIG"];
        let mut key = Sha256::new_with_prefix(checksum);
        for (name, value) in environment {
            let name = name.as_encoded_bytes();
            if !value.is_empty() && !NOT_FOR_PROVIDERS.iter().any(|prefix| name.starts_with(prefix.as_bytes())) {
                let on = ["true", "1", "on", "yes"].iter().any(|word| value.eq_ignore_ascii_case(word));
                key.update(name);
                key.update([0, u8::from(on)]);
            }
        }
        Self { root: root.into(), key: key.finalize().into() }
    }

    pub(crate) fn schemas(&self) -> Option<SchemaFile> {
        SchemaFile::open(fs::read(self.schemas_path()).ok()?.into())
    }

    pub(crate) fn remember_schemas(&self, packed: &[u8]) {
        remember(&self.schemas_path(), packed);
    }

    fn schemas_path(&self) -> PathBuf {
        self.root.join("schemas-v1").join(hex::encode(self.key))
    }

    /// The record of whether this binary has found nothing to say about `config`.
    pub(crate) fn validation(&self, config: &[u8]) -> Option<Validation> {
        let directory = self.root.join("validated-v1");
        // The digest is keyed because a configuration holds secrets, which a plain digest would let one guess at.
        let mut digest = Hmac::<Sha256>::new_from_slice(&secret(&directory.join("key")).ok()?).ok()?;
        digest.update(&self.key);
        digest.update(config);
        let digest = hex::encode(digest.finalize().into_bytes());
        // Entries share 4,096 slots, so configurations with short-lived tokens cannot fill the disk.
        Some(Validation { slot: directory.join(&digest[..3]), digest })
    }
}

/// The place in the cache for one provider configuration.
pub(crate) struct Validation {
    slot: PathBuf,
    digest: String,
}

impl Validation {
    pub(crate) fn has_passed(&self) -> bool {
        fs::read(&self.slot).is_ok_and(|found| found == self.digest.as_bytes())
    }

    pub(crate) fn remember_pass(&self) {
        remember(&self.slot, self.digest.as_bytes());
    }
}

/// Reads the key, or makes one. If two runs make one at once, the loser's entry is merely never found.
fn secret(path: &Path) -> io::Result<[u8; 32]> {
    if let Some(key) = fs::read(path).ok().and_then(|key| key.try_into().ok()) {
        return Ok(key);
    }
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
    write_atomically(path, &key)?;
    Ok(key)
}

fn remember(path: &Path, content: &[u8]) {
    if let Err(error) = write_atomically(path, content) {
        tracing::debug!(path = %path.display(), %error, "could not write to the cache");
    }
}

/// The file has mode 0600.
fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let directory = path.parent().unwrap_or(Path::new("."));
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    let mut file = NamedTempFile::new_in(directory)?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cache(root: &Path, checksum: u8, variables: &[(&str, &str)]) -> Cache {
        Cache::new(root, &[checksum; 32], &variables.iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    #[test]
    fn a_pass_holds_for_one_binary_configuration_and_kind_of_environment() {
        let root = tempfile::tempdir().unwrap();
        let passed = |checksum, variables: &[_], config: &str| {
            cache(root.path(), checksum, variables).validation(config.as_bytes()).unwrap().has_passed()
        };
        cache(root.path(), 1, &[("TOKEN", "a"), ("BETA", "false")]).validation(b"config").unwrap().remember_pass();

        assert!(passed(1, &[("TOKEN", "b"), ("BETA", "false"), ("TF_VAR_x", "1")], "config"));
        assert!(!passed(1, &[("TOKEN", "a"), ("BETA", "false")], "other"));
        assert!(!passed(2, &[("TOKEN", "a"), ("BETA", "false")], "config"));
        assert!(!passed(1, &[("TOKEN", "a"), ("BETA", "true")], "config"));
        assert!(!passed(1, &[("BETA", "false")], "config"));
    }
}
