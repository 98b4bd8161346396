//! Chooses a version of each provider, and sees that it is installed and unchanged.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use terrane_model::{Constraints, Diagnostic, Diagnostics, ProviderSource, Version};
use tokio::sync::Semaphore;
use tokio::task::{JoinHandle, spawn_blocking};
use tokio_util::sync::CancellationToken;

use crate::cli_config::{CliConfig, Location};
use crate::http::if_found;
use crate::network::Network;
use crate::package::Package;
use crate::search::Search;
use crate::store::Store;
use crate::{Environment, LockFile, Locked, disk, migrate, mirror, platform};

/// How many providers are installed at once, each on one of the runtime's blocking threads. The runtime must have more
/// than these: a download waits for its host's address, whose lookup needs a blocking thread too.
pub const MAX_INSTALLS: usize = 8;

/// The providers that a configuration and its state need. The built-in one may be among them, and is passed over.
pub type Requirements = BTreeMap<ProviderSource, Constraints>;

/// Whether to choose versions afresh.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Upgrade {
    /// The lock file's versions stay.
    #[default]
    No,
    /// The newest allowed versions are taken.
    Yes,
}

/// How `init` installs providers.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct InitOptions {
    /// Whether to choose versions afresh.
    pub upgrade: Upgrade,
    /// Leaves the lock file as it is. It is then an error if it does not list exactly the required providers.
    pub read_only_lock_file: bool,
    /// If there are any, providers come from these directories alone, until the next `init`.
    pub plugin_directories: Vec<PathBuf>,
    /// A test file or the state could not be read, so it may need any provider. What the lock file has and nothing else
    /// needs then stays in it.
    pub keeps_unused: bool,
}

/// Adds to `locks` the entries and constraints of `before` that it lacks.
fn keep_unused(before: &LockFile, locks: &mut LockFile) {
    for (source, locked) in &mut locks.0 {
        if let Some(earlier) = before.0.get(source).filter(|earlier| earlier.version == locked.version) {
            locked.constraints.merge(&earlier.constraints);
        }
    }
    let carried_over: BTreeSet<_> = locks.0.keys().filter_map(ProviderSource::in_terraform_registry).collect();
    for (source, locked) in before.0.iter().filter(|(source, _)| !carried_over.contains(source)) {
        locks.0.entry(source.clone()).or_insert_with(|| locked.clone());
    }
}

impl From<Upgrade> for InitOptions {
    fn from(upgrade: Upgrade) -> Self {
        Self { upgrade, ..Self::default() }
    }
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
    /// From the shared cache, without a download.
    Cache,
    /// From a registry or a network mirror.
    Download,
    /// It is the local build that `dev_overrides` names. Its version is given as 0.0.0.
    Override,
    /// It is running already, and the run attaches to it. Its version is given as 0.0.0, and it has no program.
    Attached,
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

/// Installs the providers and the modules of one root module. Clones share their settings.
#[derive(Clone)]
pub struct Installer(pub(crate) Arc<SharedInstaller>);

/// What the clones of an [`Installer`] and its blocking threads share.
pub(crate) struct SharedInstaller {
    pub(crate) root: PathBuf,
    pub(crate) network: Network,
    store: Store,
    permits: Arc<Semaphore>,
}

/// The providers that were installed, and the lock file before and after.
struct Chosen {
    before: LockFile,
    /// The entries for the required providers.
    locks: LockFile,
    installation: Installation,
}

impl Installer {
    /// Reads the CLI configuration. `root` is the root module's directory.
    pub fn new(root: &Path, environment: &Environment) -> Result<Self, Diagnostics> {
        let root = environment.directory().join(root);
        let mut environment = environment.clone();
        environment.stop = CancellationToken::new();
        let config = CliConfig::load(&environment, &root)?;
        let network = Network::new(environment, config);
        let permits = Arc::new(Semaphore::new(MAX_INSTALLS));
        Ok(Self(Arc::new(SharedInstaller { store: Store::new(&root, &network), network, root, permits })))
    }

    /// Where runs keep what they have learned, to make later runs quicker: `_terrane` in the plugin cache if there is
    /// one, and otherwise terrane's cache directory. Each kind of thing has a name with a version in it.
    ///
    /// It may not exist yet, be read-only, or be in use by other runs. CI systems upload it and others may write to it,
    /// so nothing in it may be secret, and nothing that is read from it may decide a result unchecked.
    pub fn hints_directory(&self) -> Option<PathBuf> {
        self.0.store.hints_directory()
    }

    /// Makes every download fail, now and from now on. Dropping a future does not end the download that it began.
    pub fn stop(&self) {
        self.0.network.environment.stop();
    }

    /// What `init` does: installs the providers, and makes the lock file list exactly those.
    pub async fn init(
        &self,
        requirements: &Requirements,
        options: impl Into<InitOptions>,
    ) -> Result<Installation, Diagnostics> {
        let InitOptions { upgrade, read_only_lock_file, plugin_directories, keeps_unused } = options.into();
        self.0.remember_plugin_directories(&plugin_directories).map_err(|error| {
            Diagnostic::error(
                "Error saving -plugin-dir values",
                format!("{}: {error}.", self.0.plugin_path().display()),
            )
        })?;
        let Chosen { before, mut locks, mut installation } = self.install_all(requirements, upgrade).await?;
        if keeps_unused {
            keep_unused(&before, &mut locks);
        }
        self.detach(installation.providers.clone()).await?;
        if !read_only_lock_file {
            return self.record(&before, &locks, installation);
        }
        let listed: BTreeSet<_> = before.0.keys().collect();
        let needed: BTreeSet<_> = locks.0.keys().collect();
        let differing: Vec<_> = listed.symmetric_difference(&needed).map(ToString::to_string).collect();
        let advice = "Run \"terrane init\" without -lockfile=readonly to record that.";
        if !differing.is_empty() {
            let detail = format!("The lock file would gain or lose {}. {advice}", differing.join(", "));
            return Err(Diagnostic::error("Provider dependency changes detected", detail).into());
        }
        if locks != before {
            let detail = format!("The constraints or checksums of a provider are not those in the lock file. {advice}");
            installation.warnings.push(Diagnostic::warning("Provider lock file not updated", detail));
        }
        Ok(installation)
    }

    /// What other commands do: gives verified providers, and installs any that are missing. The lock file changes
    /// only to gain a provider or a checksum. When all is in place, this asks no server, hashes nothing and writes
    /// nothing.
    pub async fn ensure(&self, requirements: &Requirements) -> Result<Installation, Diagnostics> {
        let Chosen { before, mut locks, installation } = self.install_all(requirements, Upgrade::No).await?;
        for (source, old) in &before.0 {
            locks.0.entry(source.clone()).or_insert_with(|| old.clone()).constraints = old.constraints.clone();
        }
        self.record(&before, &locks, installation)
    }

    /// An allowed version of one provider, without a lock file: for a Spec, which names exact versions.
    pub async fn unlocked(&self, source: &ProviderSource, allowed: &Constraints) -> Result<Installed, Diagnostics> {
        let shared = Arc::clone(&self.0);
        let source = source.clone();
        let allowed = allowed.clone();
        let task = self.spawn_limited(move || shared.unlocked(&source, &allowed)).await;
        task.await.map_err(interrupted)?.map_err(Into::into)
    }

    /// The lock file's providers that are installed and unchanged: a good guess, before the configuration has been
    /// read, at what a run will need. It writes nothing in the module and reports no problems.
    pub async fn already_installed(&self) -> Vec<Installed> {
        let shared = Arc::clone(&self.0);
        let find = move || {
            let locks = LockFile::read(&shared.root).unwrap_or_default();
            let Network { config, environment, .. } = &shared.network;
            let is_replaced =
                |source| config.dev_overrides.contains_key(source) || environment.attached.contains(source);
            let released = locks.0.iter().filter(|(source, _)| !is_replaced(*source));
            released
                .filter_map(|(source, locked)| shared.store.reuse((source, &locked.version), &locked.hashes))
                .collect()
        };
        spawn_blocking(find).await.unwrap_or_default()
    }

    /// Has the data directory hold `providers` itself, so that it can be handed to another machine.
    async fn detach(&self, providers: Vec<Installed>) -> Result<(), Diagnostic> {
        let shared = Arc::clone(&self.0);
        let detach = move || providers.iter().try_for_each(|it| shared.store.detach((&it.source, &it.version)));
        let detached = spawn_blocking(detach).await.map_err(interrupted)?;
        detached.map_err(|error| Diagnostic::from_error("Failed to install provider", &error))
    }

    async fn install_all(&self, requirements: &Requirements, upgrade: Upgrade) -> Result<Chosen, Diagnostics> {
        let before = LockFile::read(&self.0.root)?;
        let mut diagnostics = self.0.network.config.warnings.clone();
        diagnostics.extend(self.0.network.config.override_warning());
        let mut tasks = Vec::new();
        for (source, allowed) in requirements.iter().filter(|(source, _)| !source.is_builtin()) {
            let locked = migrate::lock_of(&before, source, &mut diagnostics);
            let shared = Arc::clone(&self.0);
            let source = source.clone();
            let allowed = allowed.clone();
            tasks.push(self.spawn_limited(move || shared.install(&source, allowed, locked, upgrade)).await);
        }

        let mut providers = Vec::new();
        let mut locks = LockFile::default();
        for task in tasks {
            if let Some((installed, locked, warnings)) = diagnostics.absorb(task.await.map_err(interrupted).flatten()) {
                locks.0.extend(locked.map(|locked| (installed.source.clone(), locked)));
                providers.push(installed);
                diagnostics.extend(warnings);
            }
        }
        let installation = Installation { providers, wrote_lock_file: false, warnings: diagnostics.into_result()? };
        Ok(Chosen { before, locks, installation })
    }

    /// Starts `work` on a blocking thread, once fewer than [`MAX_INSTALLS`] others are running.
    pub(crate) async fn spawn_limited<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let permit = Arc::clone(&self.0.permits).acquire_owned().await;
        spawn_blocking(move || {
            let _permit = permit;
            work()
        })
    }

    /// Writes the lock file if it has changed.
    fn record(
        &self,
        before: &LockFile,
        after: &LockFile,
        installation: Installation,
    ) -> Result<Installation, Diagnostics> {
        if after != before {
            after.write(&self.0.root)?;
        }
        Ok(Installation { wrote_lock_file: after != before, ..installation })
    }
}

impl SharedInstaller {
    /// Installs one provider. Also gives its entry in the lock file, which an overridden provider may lack.
    fn install(
        &self,
        source: &ProviderSource,
        allowed: Constraints,
        locked: Option<Locked>,
        upgrade: Upgrade,
    ) -> Result<(Installed, Option<Locked>, Diagnostics), Diagnostic> {
        if let Some(installed) = self.overridden(source)? {
            return Ok((installed, locked, Diagnostics::new()));
        }
        let own = self.search(source)?;
        let install = |search| self.install_from(search, source, allowed.clone(), locked.clone(), upgrade);
        if !self.network.environment.reads_terraform_mirrors {
            return install(own);
        }
        let Some(renamed) = source.in_terraform_registry() else { return install(own) };
        let for_terraform = self.network.config.locations(&renamed);
        let (mirrors, is_preferred) = migrate::terraform_mirrors(&own.locations, for_terraform);
        if mirrors.is_empty() {
            return install(own);
        }
        let other = Search::new(&self.network, &renamed, mirrors);
        // The two builds may differ, so a lock file's checksums can also be why only one of them installs.
        let (first, second) = if is_preferred { (other, own) } else { (own, other) };
        install(first).or_else(|failure| {
            install(second).map_err(|also| Diagnostic { detail: joined(&failure.detail, &also.detail), ..failure })
        })
    }

    /// Installs as `source` what `search` finds, under whichever address that looks.
    fn install_from(
        &self,
        mut search: Search<'_>,
        source: &ProviderSource,
        allowed: Constraints,
        locked: Option<Locked>,
        upgrade: Upgrade,
    ) -> Result<(Installed, Option<Locked>, Diagnostics), Diagnostic> {
        let kept = if upgrade == Upgrade::No { locked.as_ref() } else { None };
        let version = search.version(&allowed, kept, &platform())?;
        let mut hashes =
            locked.filter(|locked| locked.version == version).map(|locked| locked.hashes).unwrap_or_default();
        let release = (source, &version);
        let present = self.store.reuse(release, &hashes).or_else(|| self.store.install_cached(release, &hashes));
        let installed = if let Some(installed) = present {
            installed
        } else {
            let package = search.package(&version, &platform())?;
            let (installed, found) = (self.store.install(&self.network, release, &package, &hashes))
                .map_err(|why| search.failure(&version, &package.place(), &why))?;
            hashes.extend(found);
            installed
        };
        Ok((installed, Some(Locked { version, constraints: allowed, hashes }), search.warnings))
    }

    fn unlocked(&self, source: &ProviderSource, allowed: &Constraints) -> Result<Installed, Diagnostic> {
        if let Some(installed) = self.overridden(source)? {
            return Ok(installed);
        }
        // Whatever is installed and allowed will do, so that a warm run asks no server.
        let installed = mirror::packages(&self.store.providers, source, &platform()).unwrap_or_default();
        let present = installed.into_iter().filter(|(version, _)| allowed.allow(version)).max_by(|a, b| a.0.cmp(&b.0));
        let mut search = self.search(source)?;
        let (version, package, origin) = if let Some((version, package)) = present {
            (version, package, Some(Origin::Reused))
        } else {
            let version = search.version(allowed, None, &platform())?;
            let package = search.package(&version, &platform())?;
            (version, package, None)
        };
        match &package {
            Package::Directory(directory) => self.store.describe(
                (source, &version),
                directory,
                origin.unwrap_or_else(|| Origin::Mirror(directory.clone())),
            ),
            _ => self.store.install(&self.network, (source, &version), &package, &BTreeSet::new()).map(|(it, _)| it),
        }
        .map_err(|why| search.failure(&version, &package.place(), &why))
    }

    /// What runs in place of the released provider, if anything does.
    fn overridden(&self, source: &ProviderSource) -> Result<Option<Installed>, Diagnostic> {
        if self.network.environment.attached.contains(source) {
            return Ok(Some(Installed {
                source: source.clone(),
                version: Version::default(),
                executable: PathBuf::new(),
                checksum: [0; 32],
                origin: Origin::Attached,
            }));
        }
        let Some(directory) = self.network.config.dev_overrides.get(source) else { return Ok(None) };
        self.store.describe((source, &Version::default()), directory, Origin::Override).map(Some).map_err(|why| {
            let detail = format!("dev_overrides has {} in {}: {why}.", source.short(), directory.display());
            Diagnostic::error("Failed to load provider development override", detail)
        })
    }

    fn search<'a>(&'a self, source: &'a ProviderSource) -> Result<Search<'a>, Diagnostic> {
        let forced = self.plugin_directories().map_err(|error| {
            let detail = format!("{}: {error}. Run \"terrane init\" again.", self.plugin_path().display());
            Diagnostic::error("Error loading plugin path", detail)
        })?;
        let locations = if forced.is_empty() {
            self.network.config.locations(source)
        } else {
            forced.iter().map(|directory| Location::Directory(self.root.join(directory))).collect()
        };
        Ok(Search::new(&self.network, source, locations))
    }

    /// OpenTofu's record of `-plugin-dir`. A plan heeds it too, since whoever gave the option wants no downloads.
    fn plugin_path(&self) -> PathBuf {
        self.network.environment.data_directory(&self.root).join("plugin_path")
    }

    fn plugin_directories(&self) -> io::Result<Vec<PathBuf>> {
        if_found(std::fs::read(self.plugin_path()))?.map_or(Ok(Vec::new()), |json| Ok(serde_json::from_slice(&json)?))
    }

    fn remember_plugin_directories(&self, directories: &[PathBuf]) -> io::Result<()> {
        if directories.is_empty() {
            if_found(std::fs::remove_file(self.plugin_path())).map(drop)
        } else {
            disk::write(&self.plugin_path(), &serde_json::to_vec_pretty(directories)?)
        }
    }
}

fn joined(first: &str, second: &str) -> String {
    if first == second { first.into() } else { format!("{first}\n\n{second}") }
}

pub(crate) fn interrupted(error: tokio::task::JoinError) -> Diagnostic {
    Diagnostic::from_error("Failed to install provider", &error)
}
