//! Where providers are kept: `.terraform/providers`, and the caches that downloads go through.
//!
//! Two mirrors may serve different builds of one version, and a run may start its provider at any time. So a package in
//! a cache is never replaced by another.

use std::collections::BTreeSet;
use std::io;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use terrane_model::{ProviderSource, Version};

use crate::checksum::{Checksums, Writer};
use crate::disk::{self, Staging};
use crate::network::Network;
use crate::package::{self, Hashes, Package};
use crate::remote::Download;
use crate::{Environment, Installed, Origin, mirror};

/// One version of one provider.
type Release<'a> = (&'a ProviderSource, &'a Version);

pub(crate) struct Store {
    pub(crate) providers: PathBuf,
    /// The user's `plugin_cache_dir`, in OpenTofu's layout, which has room for one build of each version.
    plugin_cache: Option<PathBuf>,
    /// terrane's cache directory. Below OpenTofu's layout, each build is in a directory named by its checksum.
    own_cache: Option<PathBuf>,
    checksums: Checksums,
    environment: Environment,
}

impl Store {
    pub(crate) fn new(root: &Path, network: &Network) -> Self {
        let environment = network.environment.clone();
        let providers = environment.data_directory(root).join("providers");
        // A cache that is the directory itself, by whatever path, would have an installation wait for its own lock.
        let resolved = |path: &Path| disk::follow_links(root, &root.join(path)).unwrap_or_else(|_| disk::clean(path));
        Self {
            plugin_cache: network.config.plugin_cache.clone().filter(|cache| resolved(cache) != resolved(&providers)),
            own_cache: environment.cache_directory(),
            checksums: Checksums::new(environment.cache_directory()),
            providers,
            environment,
        }
    }

    /// No host has this name, so OpenTofu and Terraform take nothing in it for a provider.
    pub(crate) fn hints_directory(&self) -> Option<PathBuf> {
        self.plugin_cache.as_ref().map(|cache| cache.join("_terrane")).or_else(|| self.own_cache.clone())
    }

    /// Where `release` is installed in `.terraform/providers`.
    fn target(&self, (source, version): Release<'_>) -> PathBuf {
        mirror::unpacked(&self.providers, source, version)
    }

    fn in_plugin_cache(&self, (source, version): Release<'_>) -> Option<PathBuf> {
        Some(mirror::unpacked(self.plugin_cache.as_ref()?, source, version))
    }

    /// The directory of terrane's cache that has each build of `release`.
    fn builds(&self, (source, version): Release<'_>) -> Option<PathBuf> {
        Some(mirror::unpacked(&self.own_cache.as_ref()?.join("providers-v2"), source, version))
    }

    fn has_hash(&self, directory: &Path, files: &str) -> bool {
        self.checksums.of_package(directory, Writer::Anyone).is_ok_and(|hash| hash == files)
    }

    /// The installed package, if it has one of the `locked` hashes.
    pub(crate) fn reuse(&self, release: Release<'_>, locked: &BTreeSet<String>) -> Option<Installed> {
        let directory = self.target(release);
        if locked.is_empty() || !locked.contains(&self.checksums.of_package(&directory, Writer::Anyone).ok()?) {
            return None;
        }
        self.describe(release, &directory, Origin::Reused).ok()
    }

    /// Installs a cache's package that has one of the `locked` hashes.
    pub(crate) fn install_cached(&self, release: Release<'_>, locked: &BTreeSet<String>) -> Option<Installed> {
        locked.iter().filter(|hash| hash.starts_with("h1:")).find(|files| self.take_from_cache(release, files))?;
        self.describe(release, &self.target(release), Origin::Cache).ok()
    }

    /// Whether a cache had the package whose hash is `files`, which is then installed.
    fn take_from_cache(&self, release: Release<'_>, files: &str) -> bool {
        let target = self.target(release);
        if let Some(cached) = self.in_plugin_cache(release).filter(|cached| self.has_hash(cached, files)) {
            return link(&cached, &target).is_ok();
        }
        let cached = self.builds(release).and_then(|builds| build_in(&builds, files).ok());
        cached.is_some_and(|cached| cached.is_dir() && self.take(&cached, &target, files).is_ok())
    }

    /// Installs a package of our own cache so that the directory works on a machine without it.
    fn take(&self, cached: &Path, target: &Path, files: &str) -> io::Result<()> {
        let damaged = || io::Error::other(format!("{} has been changed", cached.display()));
        if self.environment.is_scratch {
            return if self.has_hash(cached, files) { link(cached, target) } else { Err(damaged()) };
        }
        let _lock = disk::lock(target, &self.environment)?;
        if !target.is_symlink() && self.has_hash(target, files) {
            return Ok(());
        }
        let staging = Staging::under_lock(target)?;
        disk::duplicate(cached, &staging.path(), &self.checksums)?;
        if self.checksums.of_package(&staging.path(), Writer::Unpacker)? != files {
            return Err(damaged());
        }
        staging.commit(target)
    }

    /// If the installed package is only a link into our own cache, puts its files there.
    pub(crate) fn detach(&self, release: Release<'_>) -> io::Result<()> {
        let target = self.target(release);
        let Ok(cached) = target.read_link() else { return Ok(()) };
        let is_in = |cache: &Option<PathBuf>| cache.as_ref().is_some_and(|cache| cached.starts_with(cache));
        if is_in(&self.own_cache) && !is_in(&self.plugin_cache) {
            self.take(&cached, &target, &self.checksums.of_package(&cached, Writer::Anyone)?)?;
        }
        Ok(())
    }

    /// Installs a package, and gives the hashes to lock. If it fails a check, what was installed is as it was.
    pub(crate) fn install(
        &self,
        network: &Network,
        release: Release<'_>,
        package: &Package,
        locked: &BTreeSet<String>,
    ) -> io::Result<(Installed, BTreeSet<String>)> {
        let target = self.target(release);
        let stage = |staging: &Staging| {
            let (source, version) = release;
            let hashes = package.stage(&format!("{} v{version}", source.short()), staging, network, &self.checksums)?;
            hashes.check(locked)?;
            package::executable(&staging.path(), &source.name)?;
            Ok(hashes)
        };
        let (hashes, origin) = match package {
            Package::Directory(directory) if is_same(directory, &target) && !target.is_symlink() => {
                return Err(io::Error::other("the mirror is the directory that providers are installed into"));
            }
            Package::Directory(path) | Package::Archive(path) => {
                (self.install_directly(&target, stage)?, Origin::Mirror(path.clone()))
            }
            Package::Remote(download) => self.download(release, download, locked, stage)?,
        };
        Ok((self.describe(release, &target, origin)?, package.lockable(&hashes)))
    }

    fn install_directly(&self, target: &Path, stage: impl Fn(&Staging) -> io::Result<Hashes>) -> io::Result<Hashes> {
        let _lock = disk::lock(target, &self.environment)?;
        let staging = Staging::under_lock(target)?;
        let hashes = stage(&staging)?;
        self.commit(staging, target, &hashes)?;
        Ok(hashes)
    }

    /// Installs a package of a server: from a cache that has it, or else by a download that also fills a cache.
    fn download(
        &self,
        release: Release<'_>,
        download: &Download,
        locked: &BTreeSet<String>,
        stage: impl Fn(&Staging) -> io::Result<Hashes>,
    ) -> io::Result<(Hashes, Origin)> {
        // Of the runs that want one release, the first downloads it. A read-only cache still serves what it has.
        let lock = |home: PathBuf| disk::lock(&home, &self.environment).map(|lock| (home, lock));
        let shared = self.in_plugin_cache(release).map(lock);
        let own = self.builds(release).map(lock);
        for archive in &download.expected {
            if let Some(files) = self.checksums.content_of(archive) {
                let hashes = Hashes { files, archive: Some(archive.clone()) };
                if hashes.check(locked).is_ok() && self.take_from_cache(release, &hashes.files) {
                    return Ok((hashes, Origin::Cache));
                }
            }
        }

        let target = self.target(release);
        let shared =
            shared.transpose().map_err(|why| io::Error::other(format!("the plugin cache cannot be used: {why}")))?;
        let hashes = if let Some((vacant, _lock)) = &shared
            && package::executable(vacant, &release.0.name).is_err()
        {
            let staging = Staging::under_lock(vacant)?;
            let hashes = stage(&staging)?;
            staging.commit(vacant)?;
            link(vacant, &target)?;
            hashes
        } else if let Some(Ok((builds, _lock))) = &own {
            let staging = Staging::under_lock(builds)?;
            let hashes = stage(&staging)?;
            if !self.take_from_cache(release, &hashes.files) {
                let cached = build_in(builds, &hashes.files)?;
                std::fs::create_dir_all(builds)?;
                self.commit(staging, &cached, &hashes)?;
                self.take(&cached, &target, &hashes.files)?;
            }
            hashes
        } else {
            // A cache that nobody asked for must not fail a run whose home directory is read-only.
            self.install_directly(&target, stage)?
        };
        Ok((hashes, Origin::Download))
    }

    /// Puts the staged package at `home`, unless the same files are there: another run may be about to start the
    /// provider among them.
    fn commit(&self, staging: Staging, home: &Path, hashes: &Hashes) -> io::Result<()> {
        if self.has_hash(home, &hashes.files) { Ok(()) } else { staging.commit(home) }
    }

    /// The installed provider whose package is in `directory`.
    pub(crate) fn describe(&self, release: Release<'_>, directory: &Path, origin: Origin) -> io::Result<Installed> {
        let (source, version) = release;
        let executable = package::executable(directory, &source.name)?;
        let checksum = self.checksums.of_file(&executable)?;
        Ok(Installed { source: source.clone(), version: version.clone(), executable, checksum, origin })
    }
}

/// The directory among `builds` of the one whose `h1:` hash is `files`.
fn build_in(builds: &Path, files: &str) -> io::Result<PathBuf> {
    let digest = BASE64_STANDARD.decode(files.trim_start_matches("h1:")).map_err(io::Error::other)?;
    Ok(builds.join(hex::encode(digest)))
}

fn link(cached: &Path, target: &Path) -> io::Result<()> {
    if is_same(cached, target) {
        return Ok(());
    }
    let staging = Staging::beside(target)?;
    symlink(cached, staging.path())?;
    staging.commit(target)
}

fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
