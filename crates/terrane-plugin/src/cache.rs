//! What is remembered on disk about a provider binary: its schemas, and for one provider the configurations that it
//! has accepted.
//!
//! | Where | Holds | Is believed |
//! |---|---|---|
//! | `schemas-v3` in the user's own cache | Both, for one environment | Always |
//! | `signed-schemas-v1` among the hints | The same | If it is signed with the run's key |
//! | `unverified-schemas-v1` among the hints | The schemas that the binary last gave, in any environment | Never: see [`crate::Plugins::guess_schemas`] |
//!
//! Nothing here can fail. What cannot be read is a miss, and what cannot be written is asked for again next time.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;
use terrane_model::ProviderSource;

use crate::cache_entry::{Entry, Header};
use crate::cache_file::{self, Readers};
use crate::host::{Binary, Executable, PluginSettings};
use crate::schema_file::SchemaFile;

/// Smaller schemas are not kept among the hints. Their provider gives them about as soon as a second process starts.
const LARGE_SCHEMAS: usize = 1 << 20;

/// Variables that terrane, shells and Pods set, and that no schema is built from.
const NOT_FOR_PROVIDERS: [&str; 9] =
    ["TF_VAR_", "TF_CLI_ARGS", "TERRANE_", "OLDPWD", "SHLVL", "MAKE", "HOSTNAME", "KUBERNETES_", "KUBECONFIG"];

/// The parts of the caches that belong to one binary in one environment.
#[derive(Clone, Default)]
pub(crate) struct Cache {
    own: Option<Keyed>,
    signed: Option<Keyed>,
    unverified: Option<Entry>,
    is_aws: bool,
}

/// What a run finds of a binary's schemas.
pub(crate) enum Found<T> {
    Trusted(T),
    /// They may be another environment's, or anyone's invention.
    Unverified(T),
    Nothing,
}

impl Cache {
    /// It is empty if the binary's checksum does not say what runs, as with a script that starts another program.
    pub(crate) fn new(binary: &Binary, settings: &PluginSettings) -> Self {
        let Executable::File(file) = &binary.executable else { return Self::default() };
        if binary.is_override || is_script(file) {
            return Self::default();
        }
        let checksum = hex::encode(binary.checksum);
        let keyed = |root: PathBuf, key: &[u8], is_signed| {
            let digest = digest_of_run(key, binary, &settings.environment)?;
            Some(Keyed { directory: root.join(&checksum), digest, is_signed })
        };
        let own = settings.cache.as_ref().map(|cache| cache.join("schemas-v3"));
        let signed = settings.hints.as_ref().zip(settings.signing_key.as_ref());
        Self {
            own: own.and_then(|root| keyed(root.clone(), &secret(&root.join("key")).ok()?, false)),
            signed: signed.and_then(|(hints, key)| keyed(hints.join("signed-schemas-v1"), key, true)),
            unverified: settings.hints.as_ref().map(|hints| Entry {
                file: hints.join("unverified-schemas-v1").join(&checksum),
                header: Header::Plain(checksum.clone()),
                readers: Readers::Anyone,
            }),
            is_aws: is_aws(&binary.source),
        }
    }

    pub(crate) fn schemas(&self) -> Found<SchemaFile> {
        let open = |entry: &Entry| SchemaFile::open(entry.read()?);
        let [own, signed] = self.schemas_entries();
        if let Some(file) = signed.as_ref().and_then(open) {
            return Found::Trusted(file);
        }
        if let Some(file) = own.as_ref().and_then(open) {
            // The plugin cache may be newer than the user's own.
            if file.packed().len() >= LARGE_SCHEMAS {
                let missing = self.unverified.iter().filter(|entry| !entry.file.exists());
                signed.iter().chain(missing).for_each(|entry| entry.write(file.packed()));
            }
            return Found::Trusted(file);
        }
        self.unverified.as_ref().and_then(open).map_or(Found::Nothing, Found::Unverified)
    }

    /// Keeps what the provider itself has answered.
    pub(crate) fn remember_schemas(&self, packed: &[u8]) {
        let [own, signed] = self.schemas_entries();
        if let Some(entry) = own {
            entry.write(packed);
        }
        if packed.len() >= LARGE_SCHEMAS {
            // Some CI systems upload a cache again if any of its files is new.
            let outdated = self.unverified.iter().filter(|entry| entry.read().is_none_or(|held| held != packed));
            signed.iter().chain(outdated).for_each(|entry| entry.write(packed));
        }
    }

    fn schemas_entries(&self) -> [Option<Entry>; 2] {
        [&self.own, &self.signed].map(|keyed| Some(keyed.as_ref()?.entry("schemas", 1, &[])))
    }

    /// Whether this binary has validated `config` without any diagnostic.
    pub(crate) fn has_accepted(&self, config: &[u8]) -> bool {
        let (held, missing): (Vec<_>, Vec<_>) = self.validations(config).partition(|entry| entry.read().is_some());
        if held.is_empty() {
            return false;
        }
        for entry in missing {
            entry.write(&[]);
        }
        true
    }

    pub(crate) fn remember_accepted(&self, config: &[u8]) {
        self.validations(config).for_each(|entry| entry.write(&[]));
    }

    /// There are none if the provider must be asked every time: a validation may look at anything, as google's does at
    /// the file that `credentials` names.
    fn validations(&self, config: &[u8]) -> impl Iterator<Item = Entry> {
        let places = if self.is_aws { [&self.own, &self.signed] } else { [&None, &None] };
        places.into_iter().flatten().map(|keyed| keyed.entry("valid", 3, config))
    }
}

/// A directory whose entries are found by a keyed digest.
#[derive(Clone)]
struct Keyed {
    directory: PathBuf,
    /// Fed with the binary and the environment. It is keyed because those and configurations hold secrets, which a
    /// plain digest would let one guess at.
    digest: Hmac<Sha256>,
    /// Others can read and write the directory, but the key is not in it.
    is_signed: bool,
}

impl Keyed {
    /// Entries share files, named by some `digits` of their digests, so short-lived tokens cannot fill the disk.
    fn entry(&self, kind: &str, digits: usize, subject: &[u8]) -> Entry {
        let digest = hex::encode(self.digest.clone().chain_update(subject).finalize().into_bytes());
        let file = self.directory.join(format!("{kind}-{}", &digest[..digits]));
        if self.is_signed {
            let signer = self.digest.clone().chain_update(kind).chain_update(digest);
            Entry { file, header: Header::Signature(Box::new(signer)), readers: Readers::Anyone }
        } else {
            Entry { file, header: Header::Plain(digest), readers: Readers::Owner }
        }
    }
}

/// A schema depends on the environment as well as the binary: an argument that can be given by a variable is optional
/// only while that variable is set, and some providers have switches for new features.
fn digest_of_run(key: &[u8], binary: &Binary, environment: &BTreeMap<OsString, OsString>) -> Option<Hmac<Sha256>> {
    let is_aws = is_aws(&binary.source);
    let mut digest = Hmac::<Sha256>::new_from_slice(key).ok()?;
    digest.update(&binary.checksum);
    for (name, value) in environment {
        let name = name.as_encoded_bytes();
        let is_ours = name == b"PWD" || NOT_FOR_PROVIDERS.iter().any(|prefix| name.starts_with(prefix.as_bytes()));
        if !is_ours {
            // The aws provider looks only at whether a variable is set, so rotating credentials keep their cache
            // entries.
            let value = if is_aws { &[u8::from(value.is_empty())] } else { value.as_encoded_bytes() };
            for part in [name, b"=", value, b"\0"] {
                digest.update(part);
            }
        }
    }
    Some(digest)
}

/// The aws provider takes seconds to validate an `endpoints` block, and its source shows that the answer can be
/// remembered: the checks of its arguments read no file, and neither they nor its schemas use a variable's value.
/// <https://github.com/hashicorp/terraform-provider-aws/blob/main/internal/provider/sdkv2/provider.go>
fn is_aws(source: &ProviderSource) -> bool {
    let is_public = [ProviderSource::DEFAULT_HOST, "registry.terraform.io"].contains(&&*source.host);
    is_public && &*source.namespace == "hashicorp" && &*source.name == "aws"
}

fn is_script(executable: &Path) -> bool {
    let mut start = [0; 2];
    File::open(executable).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!"
}

/// Reads the key, or makes one. If two runs make one at once, the loser's entry is merely never found.
fn secret(path: &Path) -> io::Result<[u8; 32]> {
    if let Some(key) = fs::read(path).ok().and_then(|key| key.try_into().ok()) {
        return Ok(key);
    }
    let mut key = [0; 32];
    getrandom::fill(&mut key).map_err(|error| io::Error::other(error.to_string()))?;
    cache_file::write(path, &[&key], Readers::Owner)?;
    Ok(key)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::{Protocol, wire};

    /// One job's view of the hints in `root`. Jobs with the same `machine` share their own cache.
    #[derive(Clone, Copy)]
    struct Job<'a> {
        root: &'a Path,
        machine: &'a str,
        provider: &'a str,
        checksum: u8,
        variables: &'a [(&'a str, &'a str)],
        key: Option<&'a str>,
    }

    impl<'a> Job<'a> {
        fn new(root: &'a Path) -> Self {
            Self { root, machine: "first", provider: "aws", checksum: 1, variables: &[("TOKEN", "a")], key: None }
        }

        fn cache(self) -> Cache {
            let binary = Binary {
                source: ProviderSource::implied(self.provider),
                executable: Executable::File("/bin/sh".into()),
                checksum: [self.checksum; 32],
                is_override: false,
            };
            let mut settings = PluginSettings::new(self.root, self.variables.iter().copied());
            settings.cache = Some(self.root.join(self.machine));
            settings.hints = Some(self.root.join("hints"));
            settings.signing_key = self.key.map(Into::into);
            Cache::new(&binary, &settings)
        }

        fn finds(self) -> &'static str {
            match self.cache().schemas() {
                Found::Trusted(_) => "trusted",
                Found::Unverified(_) => "unverified",
                Found::Nothing => "nothing",
            }
        }
    }

    fn schemas(byte: u8, size: usize) -> Vec<u8> {
        let resource_schemas = [("a".into(), vec![byte; size].into())].into();
        let reply = wire::get_provider_schema::Response { resource_schemas, ..Default::default() };
        SchemaFile::pack(Protocol::V6, reply, BTreeMap::new())
    }

    #[test]
    fn only_a_pass_of_the_aws_provider_is_remembered_and_for_one_binary_and_configuration() {
        let root = tempfile::tempdir().unwrap();
        let job = Job::new(root.path());
        job.cache().remember_accepted(b"config");

        assert!(Job { variables: &[("TOKEN", "b"), ("TF_VAR_x", "1")], ..job }.cache().has_accepted(b"config"));
        assert!(!job.cache().has_accepted(b"other"));
        assert!(!Job { checksum: 2, ..job }.cache().has_accepted(b"config"));
        assert!(!Job { variables: &[], ..job }.cache().has_accepted(b"config"));
        let google = Job { provider: "google", ..job }.cache();
        google.remember_accepted(b"config");
        assert!(!google.has_accepted(b"config"));
        assert!(!root.path().join("hints").exists());
    }

    #[test]
    fn schemas_hold_for_the_values_of_the_variables() {
        let root = tempfile::tempdir().unwrap();
        let job = Job { provider: "thing", variables: &[("FEATURES", "a")], ..Job::new(root.path()) };
        job.cache().remember_schemas(&schemas(1, 10));

        assert_eq!(job.finds(), "trusted");
        assert_eq!(Job { variables: &[("FEATURES", "a,b")], ..job }.finds(), "nothing");
    }

    #[test]
    fn large_schemas_of_another_machine_or_environment_are_unverified() {
        let root = tempfile::tempdir().unwrap();
        let job = Job::new(root.path());
        job.cache().remember_schemas(&schemas(1, LARGE_SCHEMAS));
        assert_eq!(Job { machine: "second", ..job }.finds(), "unverified");
        assert_eq!(Job { variables: &[], ..job }.finds(), "unverified");

        let file = |byte| root.path().join("hints/unverified-schemas-v1").join(hex::encode([byte; 32]));
        fs::rename(file(1), file(2)).unwrap();
        assert_eq!(Job { checksum: 2, ..job }.finds(), "nothing");
        assert_eq!(job.finds(), "trusted");
        assert!(file(1).exists());
    }

    #[test]
    fn a_signed_entry_holds_for_one_key_binary_environment_and_content() {
        let root = tempfile::tempdir().unwrap();
        let first = Job { key: Some("key"), ..Job::new(root.path()) };
        first.cache().remember_schemas(&schemas(1, LARGE_SCHEMAS));
        first.cache().remember_accepted(b"config");
        let directory = |byte| root.path().join("hints/signed-schemas-v1").join(hex::encode([byte; 32]));
        std::os::unix::fs::symlink(directory(1), directory(2)).unwrap();

        let job = Job { machine: "second", ..first };
        for other in [
            Job { key: None, ..job },
            Job { key: Some("other"), ..job },
            Job { checksum: 2, ..job },
            Job { variables: &[], ..job },
        ] {
            assert_ne!(other.finds(), "trusted");
            assert!(!other.cache().has_accepted(b"config"));
        }
        assert_eq!(job.finds(), "trusted");
        assert!(job.cache().has_accepted(b"config") && !job.cache().has_accepted(b"other"));

        // Other schemas, which are whole and have the right CRC, under the same signature.
        let [_, signed] = job.cache().schemas_entries();
        let file = signed.unwrap().file;
        fs::write(&file, [&fs::read(&file).unwrap()[..64], &schemas(2, LARGE_SCHEMAS)].concat()).unwrap();
        assert_eq!(job.finds(), "unverified");
    }
}
