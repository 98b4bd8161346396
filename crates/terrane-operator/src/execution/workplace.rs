//! The files of one run: its source, a home and a place for temporary files, all below one private directory.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};

use terrane_run::fetch::{Environment, check_out};

use super::report::LARGEST_SNAPSHOT;
use super::{File, GitReference, RunRequest, Source};
use crate::packed::packed_size;

/// In the home directory. With these two, Git logs in by that key alone, and only to those hosts.
pub(crate) const SSH_KEY: &str = ".ssh/ssh-privatekey";
pub(crate) const KNOWN_HOSTS: &str = ".ssh/known_hosts";
/// In the home directory.
pub(crate) const CLI_CONFIG: &str = ".terraformrc";
/// As seen from a Spec's directory. A state remembers this path, so it is the same wherever a run takes place.
pub(super) const KUBECONFIG: &str = "../kubeconfig";
const KUBECONFIG_FILE: &str = "kubeconfig";
const MODULE_MANIFEST: &str = ".terraform/modules/modules.json";
/// The limit on a snapshot's files, before compression.
const LARGEST_FILES: u64 = 4 << 20;

/// Removes its files when it is dropped.
pub(super) struct Workplace {
    top: PathBuf,
    /// Its directories stay, as providers that outlast the run work in them.
    is_reused: bool,
}

impl Workplace {
    /// Creates the directories at `top`, without anything that an earlier run has left. If `is_reused`, `top` exists
    /// already.
    pub(super) fn create(top: &Path, is_reused: bool) -> io::Result<Self> {
        if !is_reused {
            let _absent_as_a_rule = fs::remove_dir_all(top);
            DirBuilder::new().mode(0o700).create(top)?;
        }
        let workplace = Self { top: top.canonicalize()?, is_reused };
        for directory in [workplace.source(), workplace.home(), workplace.temporary()] {
            fs::create_dir_all(directory)?;
        }
        workplace.empty()?;
        Ok(workplace)
    }

    /// Removes the run's files, except the temporary ones: warm providers have their sockets among those.
    fn empty(&self) -> io::Result<()> {
        let _only_with_an_account = fs::remove_file(self.top.join(KUBECONFIG_FILE));
        empty(&self.source()).and(self.clear_home())
    }

    pub(super) fn source(&self) -> PathBuf {
        self.top.join("source")
    }

    pub(super) fn home(&self) -> PathBuf {
        self.top.join("home")
    }

    pub(super) fn temporary(&self) -> PathBuf {
        self.top.join("tmp")
    }

    pub(super) fn write_kubeconfig(&self, text: &str) -> io::Result<PathBuf> {
        write(&self.top, KUBECONFIG_FILE, &File::new(text)).map(|()| self.top.join(KUBECONFIG_FILE))
    }

    /// Writes the home's files and the source. Gives the root module's directory, and the commit. It blocks.
    pub(super) fn write_files(&self, request: &RunRequest, git: &Environment) -> io::Result<(PathBuf, Option<String>)> {
        for (name, file) in &request.home {
            write(&self.home(), name, file)?;
        }
        let (path, revision) = match &request.source {
            Source::Files { files, path } => {
                for (name, file) in files {
                    write(&self.source(), name, file)?;
                }
                (path.as_str(), None)
            }
            Source::Git { url, reference, path } => {
                fs::remove_dir(self.source())?;
                let pinned = request.pins.as_ref().and_then(|pins| pins.revision.clone());
                let revision = pinned.or_else(|| reference.as_ref().map(GitReference::in_clone));
                (path.as_str(), Some(check_out(url, revision.as_deref(), &self.source(), git)?))
            }
            Source::Spec(_) => ("", None),
        };
        let root = self.source().join(path.trim_start_matches('/')).canonicalize().ok();
        let root = root.filter(|root| root.is_dir() && root.starts_with(self.source()));
        let root = root.ok_or_else(|| io::Error::other(format!("it has no directory {path:?}")))?;
        Ok((root, revision))
    }

    /// Takes the credentials for fetching away, before any provider or provisioner starts.
    pub(super) fn clear_home(&self) -> io::Result<()> {
        empty(&self.home())
    }

    /// A copy of the root module and of the `modules` that it calls: with all that is below their directories if
    /// that is little enough, or else with the files beside their own.
    pub(super) fn snapshot(&self, root: &Path, modules: &[PathBuf]) -> Option<Source> {
        let path = root.strip_prefix(self.source()).ok()?.to_str()?.to_owned();
        let copy = |deep| {
            let mut copy = Snapshot { top: self.source(), files: BTreeMap::new(), room: LARGEST_FILES };
            copy.directory(root, deep)?;
            for module in modules {
                copy.directory(&root.join(module).canonicalize().ok()?, deep)?;
            }
            copy.file(&root.join(MODULE_MANIFEST))?;
            (packed_size(&copy.files) <= LARGEST_SNAPSHOT).then_some(copy.files)
        };
        Some(Source::Files { files: copy(true).or_else(|| copy(false))?, path })
    }
}

impl Drop for Workplace {
    fn drop(&mut self) {
        if let Err(error) = if self.is_reused { self.empty() } else { fs::remove_dir_all(&self.top) } {
            tracing::warn!(%error, directory = %self.top.display(), "cannot remove a run's files");
        }
    }
}

fn empty(directory: &Path) -> io::Result<()> {
    for entry in directory.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())?;
        } else {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}

fn write(directory: &Path, name: &str, file: &File) -> io::Result<()> {
    if !Path::new(name).components().all(|part| matches!(part, Component::Normal(_))) {
        return Err(io::Error::other(format!("{name:?} is not a plain relative path")));
    }
    let path = directory.join(name);
    if let Some(parent) = path.parent() {
        fs::create_dir_all(parent)?;
    }
    let mode = if file.executable { 0o700 } else { 0o600 };
    OpenOptions::new().write(true).create_new(true).mode(mode).open(path)?.write_all(&file.content.0)
}

/// Collects the files of a snapshot. Its methods give `None` once those are too large, or one cannot be read.
struct Snapshot {
    top: PathBuf,
    files: BTreeMap<String, File>,
    room: u64,
}

impl Snapshot {
    fn directory(&mut self, directory: &Path, deep: bool) -> Option<()> {
        for entry in directory.read_dir().ok()? {
            let entry = entry.ok()?;
            if !entry.file_type().ok()?.is_dir() {
                self.file(&entry.path())?;
            } else if deep && entry.file_name() != ".git" && entry.file_name() != ".terraform" {
                self.directory(&entry.path(), deep)?;
            }
        }
        Some(())
    }

    fn file(&mut self, path: &Path) -> Option<()> {
        let name = path.strip_prefix(&self.top).ok()?.to_str()?;
        if !self.files.contains_key(name)
            && let Ok(found) = path.metadata()
            && found.is_file()
        {
            self.room = self.room.checked_sub(found.len())?;
            let executable = found.permissions().mode() & 0o100 != 0;
            self.files.insert(name.into(), File { executable, ..File::new(fs::read(path).ok()?) });
        }
        Some(())
    }
}
