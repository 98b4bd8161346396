//! Chooses a version of each provider, and sees that it is installed and unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use terrane_model::{Constraints, Diagnostic, Diagnostics, ProviderSource, Version};
use tokio::task::spawn_blocking;

use crate::checksum::Checksums;
use crate::cli_config::{CliConfig, Location};
use crate::package::{self, Package};
use crate::{Environment, LockFile, Locked, migrate, mirror};

/// The providers that a configuration and its state need. The built-in one may be among them, and is passed over.
pub type Requirements = BTreeMap<ProviderSource, Constraints>;

/// Whether to choose versions afresh.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Upgrade {
    /// The lock file's versions stay.
    No,
    /// The newest allowed versions are taken.
    Yes,
}

/// A provider that is ready to run.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Installed {
    /// Which provider.
    pub source: ProviderSource,
    /// Which version of it.
    pub version: Version,
    /// The absolute path of its program.
    pub executable: PathBuf,
    /// The SHA-256 of that program.
    pub checksum: [u8; 32],
    /// How it came to be there.
    pub origin: Origin,
}

/// How a provider came to be installed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Origin {
    /// It was there already.
    Reused,
    /// From this place in a filesystem mirror.
    Mirror(PathBuf),
}

/// The outcome of installing all that was required.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Installation {
    /// Sorted by source.
    pub providers: Vec<Installed>,
    /// Whether the lock file was made or changed.
    pub wrote_lock_file: bool,
    /// For the user.
    pub warnings: Diagnostics,
}

/// Installs the providers of one root module. Clones share their settings.
#[derive(Clone)]
pub struct Installer(Arc<Settings>);

struct Settings {
    root: PathBuf,
    providers: PathBuf,
    config: CliConfig,
    checksums: Checksums,
}

impl Installer {
    /// Reads the CLI configuration. `root` is the root module's directory.
    pub fn new(root: &Path, environment: &Environment) -> Result<Self, Diagnostics> {
        let root = environment.directory().join(root);
        Ok(Self(Arc::new(Settings {
            providers: environment.data_directory(&root).join("providers"),
            config: CliConfig::load(environment, &root)?,
            checksums: Checksums::new(environment.cache_directory()),
            root,
        })))
    }

    /// What `init` does: installs the providers, and makes the lock file list exactly those.
    pub async fn init(&self, requirements: &Requirements, upgrade: Upgrade) -> Result<Installation, Diagnostics> {
        self.install_all(requirements, upgrade, |_, chosen| chosen).await
    }

    /// What other commands do: gives verified providers, and installs any that are missing. The lock file changes
    /// only to gain a provider or a checksum. When all is in place, this hashes nothing and writes nothing.
    pub async fn ensure(&self, requirements: &Requirements) -> Result<Installation, Diagnostics> {
        self.install_all(requirements, Upgrade::No, |before, mut chosen| {
            for (source, old) in &before.0 {
                chosen.0.entry(source.clone()).or_insert_with(|| old.clone()).constraints = old.constraints.clone();
            }
            chosen
        })
        .await
    }

    /// The newest allowed version of one provider, without a lock file: for a Spec, which names exact versions.
    pub async fn unlocked(&self, source: &ProviderSource, allowed: &Constraints) -> Result<Installed, Diagnostics> {
        let (settings, source, allowed) = (Arc::clone(&self.0), source.clone(), allowed.clone());
        spawn_blocking(move || settings.unlocked(&source, &allowed)).await.map_err(interrupted)?.map_err(Into::into)
    }

    /// The lock file's providers that are installed and unchanged: a good guess, before the configuration has been
    /// read, at what a run will need. It writes nothing in the module and reports no problems.
    pub async fn already_installed(&self) -> Vec<Installed> {
        let settings = Arc::clone(&self.0);
        let find = move || {
            let locks = LockFile::read(&settings.root).unwrap_or_default();
            let allowed = locks.0.iter().filter(|(source, _)| settings.config.refuse_override(source).is_ok());
            allowed.filter_map(|(source, locked)| settings.reuse(source, locked)).collect()
        };
        spawn_blocking(find).await.unwrap_or_default()
    }

    /// `merge` makes the new lock file from the old one and the entries for `requirements`.
    async fn install_all(
        &self,
        requirements: &Requirements,
        upgrade: Upgrade,
        merge: impl FnOnce(&LockFile, LockFile) -> LockFile,
    ) -> Result<Installation, Diagnostics> {
        let before = LockFile::read(&self.0.root)?;
        let mut said = self.0.config.warnings.clone();
        let mut tasks = Vec::new();
        for (source, allowed) in requirements.iter().filter(|(source, _)| !source.is_builtin()) {
            let locked = before.0.get(source).cloned().or_else(|| {
                let (locked, notice) = migrate::inherited_lock(&before, source)?;
                said.push(notice);
                Some(locked)
            });
            let (settings, source, allowed) = (Arc::clone(&self.0), source.clone(), allowed.clone());
            tasks.push(spawn_blocking(move || settings.install(&source, allowed, locked, upgrade)));
        }

        let (mut providers, mut chosen) = (Vec::new(), LockFile::default());
        for task in tasks {
            if let Some((installed, locked)) = said.absorb(task.await.map_err(interrupted).flatten()) {
                chosen.0.insert(installed.source.clone(), locked);
                said.extend(self.0.unasked(&installed.source).filter(|_| upgrade == Upgrade::Yes).map(|method| {
                    let detail = format!(
                        "terrane does not support the installation method {method}, which may offer a newer {}.",
                        installed.source.short()
                    );
                    Diagnostic::warning("Only filesystem mirrors were searched", detail)
                }));
                providers.push(installed);
            }
        }
        let warnings = said.into_result()?;
        let after = merge(&before, chosen);
        if after != before {
            after.write(&self.0.root)?;
        }
        Ok(Installation { providers, wrote_lock_file: after != before, warnings })
    }
}

impl Settings {
    fn install(
        &self,
        source: &ProviderSource,
        allowed: Constraints,
        locked: Option<Locked>,
        upgrade: Upgrade,
    ) -> Result<(Installed, Locked), Diagnostic> {
        self.config.refuse_override(source)?;
        let version = match locked.as_ref().map(|locked| &locked.version).filter(|_| upgrade == Upgrade::No) {
            // A provider that only the state needs has no constraints, and may be locked to a pre-release.
            Some(version) if allowed.is_empty() || allowed.allow(version) => version.clone(),
            Some(version) => {
                let detail = format!(
                    "The lock file has version {version} of {}, which the constraint {allowed} does not allow. \
                     Run \"terrane init -upgrade\" to choose another.",
                    source.short()
                );
                return Err(Diagnostic::error("Inconsistent dependency lock file", detail));
            }
            None => self.newest(source, &allowed)?.0,
        };
        let hashes = locked.filter(|locked| locked.version == version).map(|locked| locked.hashes).unwrap_or_default();
        let mut locked = Locked { version, constraints: allowed, hashes };
        if let Some(installed) = self.reuse(source, &locked) {
            return Ok((installed, locked));
        }

        let (version, package) = self.newest(source, &Constraints::exactly(locked.version.clone()))?;
        let failed = |why: io::Error| failure(source, &version, &package, &why);
        let target = mirror::unpacked(&self.providers, source, &version);
        let hash = package.install(&target, &locked.hashes, &self.checksums).map_err(failed)?.ok_or_else(|| {
            let why = format!(
                "it matches none of the checksums in {}. Either it has been changed, or the file has only those of \
                 other platforms; if you trust the package, remove the provider's entry",
                LockFile::NAME
            );
            failed(io::Error::other(why))
        })?;
        locked.hashes.insert(hash);
        Ok((self.describe(source, &version, &target, Origin::Mirror(package.path().into())).map_err(failed)?, locked))
    }

    fn unlocked(&self, source: &ProviderSource, allowed: &Constraints) -> Result<Installed, Diagnostic> {
        self.config.refuse_override(source)?;
        let (version, package) = self.newest(source, allowed)?;
        let origin = Origin::Mirror(package.path().into());
        let target = mirror::unpacked(&self.providers, source, &version);
        match &package {
            Package::Directory(directory) => self.describe(source, &version, directory, origin),
            Package::Archive(_) if target.is_dir() => self.describe(source, &version, &target, Origin::Reused),
            Package::Archive(_) => (package.install(&target, &BTreeSet::new(), &self.checksums))
                .and_then(|_| self.describe(source, &version, &target, origin)),
        }
        .map_err(|why| failure(source, &version, &package, &why))
    }

    fn reuse(&self, source: &ProviderSource, locked: &Locked) -> Option<Installed> {
        let directory = mirror::unpacked(&self.providers, source, &locked.version);
        (!locked.hashes.is_empty() && locked.hashes.contains(&self.checksums.of_package(&directory).ok()?))
            .then_some(())?;
        self.describe(source, &locked.version, &directory, Origin::Reused).ok()
    }

    fn describe(
        &self,
        source: &ProviderSource,
        version: &Version,
        directory: &Path,
        origin: Origin,
    ) -> io::Result<Installed> {
        let executable = package::executable(directory, &source.name)?;
        let checksum = self.checksums.of_file(&executable)?;
        Ok(Installed { source: source.clone(), version: version.clone(), executable, checksum, origin })
    }

    /// The newest allowed package. Among equals, the first method's wins.
    fn newest(&self, source: &ProviderSource, allowed: &Constraints) -> Result<(Version, Package), Diagnostic> {
        let unavailable = |detail: String| Diagnostic::error("Failed to query available provider packages", detail);
        let (mut found, mut searched) = (BTreeMap::new(), Vec::new());
        for method in self.config.methods(source) {
            if let Location::Directory(path) = &method.location {
                let unreadable = |why| unavailable(format!("The mirror {} cannot be read: {why}.", path.display()));
                for (version, package) in mirror::packages(path, source).map_err(unreadable)? {
                    found.entry(version).or_insert(package);
                }
                searched.push(path.display().to_string());
            }
        }
        let offered: Vec<_> = found.keys().map(Version::to_string).collect();
        found.into_iter().rfind(|(version, _)| allowed.allow(version)).ok_or_else(|| {
            let wanted = if allowed.is_empty() { source.to_string() } else { format!("{source} {allowed}") };
            let mut detail = format!("No package of the provider {wanted} was found for {}", mirror::platform());
            detail += &if searched.is_empty() { ".".into() } else { format!(" in {}.", searched.join(" or ")) };
            if !offered.is_empty() {
                detail += &format!(" The versions there are {}.", offered.join(", "));
            }
            if let Some(method) = self.unasked(source) {
                detail += &format!(
                    " terrane does not support the installation method {method}, which uses the network. Put the \
                     provider in a directory that the CLI configuration names as a filesystem_mirror, or let \
                     \"tofu init\" install it."
                );
            }
            unavailable(detail)
        })
    }

    /// The first method that applies to `source` and that terrane cannot use.
    fn unasked(&self, source: &ProviderSource) -> Option<String> {
        self.config.methods(source).find_map(|method| match &method.location {
            Location::Unsupported(name) => Some(name.clone()),
            Location::Directory(_) => None,
        })
    }
}

fn failure(source: &ProviderSource, version: &Version, package: &Package, why: &io::Error) -> Diagnostic {
    let detail = format!("{} {version} cannot be installed from {}: {why}.", source.short(), package.path().display());
    Diagnostic::error("Failed to install provider", detail)
}

fn interrupted(error: tokio::task::JoinError) -> Diagnostic {
    Diagnostic::from_error("Failed to install provider", &error)
}
