//! Where providers are kept: `.terraform/providers`, and the cache that its entries may be links into.

use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

use terrane_model::{ProviderSource, Version};

use crate::checksum::{Checksums, Writer};
use crate::disk::{self, Staging};
use crate::network::Network;
use crate::package::{self, Hashes, Package};
use crate::remote::Download;
use crate::{Installed, Origin, mirror};

pub(crate) struct Store {
    pub(crate) providers: PathBuf,
    /// Shared by all of a user's modules, and laid out as OpenTofu's plugin cache, which it may be.
    cache: Option<PathBuf>,
    checksums: Checksums,
}

impl Store {
    pub(crate) fn new(root: &Path, network: &Network) -> Self {
        let own = network.environment.cache_directory();
        Self {
            providers: network.environment.data_directory(root).join("providers"),
            cache: network.config.plugin_cache.clone().or_else(|| Some(own.as_ref()?.join("providers-v1"))),
            checksums: Checksums::new(own),
        }
    }

    /// The installed package, if it has one of the `locked` hashes.
    pub(crate) fn reuse(
        &self,
        source: &ProviderSource,
        version: &Version,
        locked: &BTreeSet<String>,
    ) -> Option<Installed> {
        let directory = mirror::unpacked(&self.providers, source, version);
        self.matches(&directory, locked).then(|| self.describe(source, version, &directory, Origin::Reused).ok())?
    }

    /// Installs the cache's package, if it has one of the `locked` hashes.
    pub(crate) fn link_cached(
        &self,
        source: &ProviderSource,
        version: &Version,
        locked: &BTreeSet<String>,
    ) -> Option<Installed> {
        let cached = mirror::unpacked(self.cache.as_ref()?, source, version);
        let target = mirror::unpacked(&self.providers, source, version);
        self.matches(&cached, locked).then(|| link(&cached, &target).ok())??;
        self.describe(source, version, &target, Origin::Cache).ok()
    }

    fn matches(&self, directory: &Path, locked: &BTreeSet<String>) -> bool {
        !locked.is_empty()
            && self.checksums.of_package(directory, Writer::Anyone).is_ok_and(|hash| locked.contains(&hash))
    }

    /// Installs a package, and gives the hashes to lock. If it fails a check, what was installed is as it was.
    pub(crate) fn install(
        &self,
        network: &Network,
        (source, version): (&ProviderSource, &Version),
        package: &Package,
        locked: &BTreeSet<String>,
    ) -> io::Result<(Installed, BTreeSet<String>)> {
        let target = mirror::unpacked(&self.providers, source, version);
        let cached = self.cache.as_ref().map(|cache| mirror::unpacked(cache, source, version));
        let locking = |home: PathBuf| disk::lock(&home, &network.environment).map(|lock| (home, lock));
        let (home, _lock) = match (package, cached) {
            (Package::Remote(download), Some(cached)) => match locking(cached.clone()) {
                // A read-only cache still serves what it has.
                Err(_) if self.holds(&cached, download) => (cached, locking(target.clone())?.1),
                // A cache that nobody asked for must not fail a run whose home directory is read-only.
                Err(_) if network.config.plugin_cache.is_none() => locking(target.clone())?,
                other => other.map_err(|why| io::Error::other(format!("the plugin cache cannot be used: {why}")))?,
            },
            (Package::Directory(directory), _) if is_same(directory, &target) && !target.is_symlink() => {
                return Err(io::Error::other("the mirror is the directory that providers are installed into"));
            }
            _ => locking(target.clone())?,
        };

        let present = self.checksums.of_package(&home, Writer::Anyone).ok();
        let known = match (package, &present) {
            (Package::Remote(download), Some(files)) => self.recognise(download, files),
            _ => None,
        };
        let origin = match package {
            Package::Directory(path) | Package::Archive(path) => Origin::Mirror(path.clone()),
            Package::Remote(_) if known.is_some() => Origin::Cache,
            Package::Remote(_) => Origin::Download,
        };
        let hashes = if let Some(hashes) = known {
            hashes.check(locked)?;
            hashes
        } else {
            let staging = Staging::under_lock(&home)?;
            let hashes =
                package.stage(&format!("{} v{version}", source.short()), &staging, network, &self.checksums)?;
            hashes.check(locked)?;
            package::executable(&staging.path(), &source.name)?;
            // Another run may be about to start the program that is there.
            if present.as_ref() != Some(&hashes.files) {
                staging.commit(&home)?;
            }
            hashes
        };
        if home != target {
            link(&home, &target)?;
        }
        Ok((self.describe(source, version, &target, origin)?, package.lockable(&hashes)))
    }

    fn holds(&self, directory: &Path, download: &Download) -> bool {
        let files = self.checksums.of_package(directory, Writer::Anyone);
        files.is_ok_and(|files| self.recognise(download, &files).is_some())
    }

    /// The hashes of `download`, if it is known to hold the files whose hash is `files`.
    fn recognise(&self, download: &Download, files: &str) -> Option<Hashes> {
        let archive = download.expected.iter().find(|zh| self.checksums.content_of(zh).as_deref() == Some(files))?;
        Some(Hashes { files: files.into(), archive: Some(archive.clone()) })
    }

    pub(crate) fn describe(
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
}

fn link(cached: &Path, target: &Path) -> io::Result<()> {
    if is_same(cached, target) {
        return Ok(());
    }
    let staging = Staging::beside(target)?;
    std::os::unix::fs::symlink(cached, staging.path())?;
    staging.commit(target)
}

fn is_same(one: &Path, other: &Path) -> bool {
    one.canonicalize().is_ok_and(|one| other.canonicalize().is_ok_and(|other| one == other))
}
