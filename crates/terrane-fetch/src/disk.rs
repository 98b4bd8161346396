//! Changing files and directories that other runs may be using, and following links.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;

use crate::Environment;
use crate::checksum::Checksums;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

/// A place beside a target, where its next content is made. Whatever is left in it goes when it is dropped.
pub(crate) struct Staging(TempDir);

impl Staging {
    pub(crate) fn beside(target: &Path) -> io::Result<Self> {
        fs::create_dir_all(parent(target))?;
        tempfile::Builder::new().prefix(&Self::prefix(target)).tempdir_in(parent(target)).map(Self)
    }

    /// For the holder of the target's lock. It first removes what runs that were killed have left.
    pub(crate) fn under_lock(target: &Path) -> io::Result<Self> {
        let prefix = Self::prefix(target);
        for entry in parent(target).read_dir().into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().starts_with(&prefix) {
                // Failing to tidy only costs space.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Self::beside(target)
    }

    fn prefix(target: &Path) -> String {
        format!(".staging-{}~", target.file_name().unwrap_or_default().to_string_lossy())
    }

    /// Where the content goes. Nothing is there at first.
    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("new")
    }

    /// A nameless file on the same disk. The usual temporary directory may be too small for a provider.
    pub(crate) fn scratch_file(&self) -> io::Result<File> {
        tempfile::tempfile_in(self.0.path())
    }

    /// Puts the content in place of `target`.
    pub(crate) fn commit(self, target: &Path) -> io::Result<()> {
        // A link replaces a link at once. Anything else has to make way first.
        if fs::rename(self.path(), target).is_err() {
            fs::rename(target, self.0.path().join("old"))?;
            fs::rename(self.path(), target)?;
        }
        Ok(())
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(Path::new("."))
}

/// Replaces a file at once.
pub(crate) fn write(path: &Path, content: &[u8]) -> io::Result<()> {
    fs::create_dir_all(parent(path))?;
    let mut file = tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o644)).tempfile_in(parent(path))?;
    file.write_all(content)?;
    file.persist(path)?;
    Ok(())
}

/// Waits for the lock on `target`, which is held until the file is closed. OpenTofu locks a provider the same way.
pub(crate) fn lock(target: &Path, environment: &Environment) -> io::Result<File> {
    fs::create_dir_all(parent(target))?;
    let file = File::options().write(true).create(true).truncate(false).open(target.with_added_extension("lock"))?;
    environment.wait(async {
        while !try_lock(&file)? {
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
        Ok(())
    })?;
    Ok(file)
}

/// On Linux, only this kind of lock keeps out both our other threads and OpenTofu, which uses `fcntl`.
#[cfg(target_os = "linux")]
fn try_lock(file: &File) -> io::Result<bool> {
    use nix::errno::Errno;
    use nix::fcntl::{FcntlArg, fcntl};
    use nix::libc::{F_WRLCK, SEEK_SET, flock};

    let whole = flock { l_type: F_WRLCK as _, l_whence: SEEK_SET as _, l_start: 0, l_len: 0, l_pid: 0 };
    match fcntl(file, FcntlArg::F_OFD_SETLK(&whole)) {
        Ok(_) => Ok(true),
        Err(Errno::EAGAIN | Errno::EACCES) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

#[cfg(not(target_os = "linux"))]
fn try_lock(file: &File) -> io::Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(fs::TryLockError::WouldBlock) => Ok(false),
        Err(fs::TryLockError::Error(error)) => Err(error),
    }
}

/// `path` without `.`, and with `..` only at its start. The disk is not consulted, so `.` becomes the empty path.
pub(crate) fn clean(path: &Path) -> PathBuf {
    let mut cleaned = PathBuf::new();
    for part in path.components() {
        step(&mut cleaned, part);
    }
    cleaned
}

fn step(path: &mut PathBuf, part: Component<'_>) {
    match part {
        Component::CurDir => {}
        Component::ParentDir if path.file_name().is_some() || path.has_root() => drop(path.pop()),
        _ => path.push(part),
    }
}

/// Where `path`, which starts at `base`, leads. It stays relative unless a link is absolute, and need not exist.
pub(crate) fn follow_links(base: &Path, path: &Path) -> io::Result<PathBuf> {
    fn walk(base: &Path, path: &Path, reached: &mut PathBuf, links: &mut usize) -> io::Result<()> {
        for part in path.components() {
            step(reached, part);
            if let Component::Normal(_) = part
                && let Some(target) = link_target(&base.join(&reached))?
            {
                *links = links.checked_sub(1).ok_or_else(|| io::Error::other("its links form a loop"))?;
                reached.pop();
                walk(base, &target, reached, links)?;
            }
        }
        Ok(())
    }
    let mut reached = PathBuf::new();
    let mut links = MAX_LINKS;
    walk(base, path, &mut reached, &mut links)?;
    Ok(reached)
}

/// The target of `path`, or `None` if it is no link. A path that cannot be examined, as when it is too long, is an
/// error: it may be a link.
fn link_target(path: &Path) -> io::Result<Option<PathBuf>> {
    use io::ErrorKind::{InvalidInput, NotADirectory, NotFound};
    match path.read_link() {
        Err(error) if matches!(error.kind(), InvalidInput | NotFound | NotADirectory) => Ok(None),
        found => found.map(Some),
    }
}

/// Whether a clean path leaves the directory that it starts at.
pub(crate) fn escapes(path: &Path) -> bool {
    path.has_root() || path.starts_with("..")
}

/// Fails if any link under `root` leads out of it.
pub(crate) fn confine_links(root: &Path) -> io::Result<()> {
    let mut directories = vec![PathBuf::new()];
    while let Some(directory) = directories.pop() {
        for entry in root.join(&directory).read_dir()? {
            let entry = entry?;
            let path = directory.join(entry.file_name());
            let kind = entry.file_type()?;
            if kind.is_symlink() && escapes(&follow_links(root, &path)?) {
                return Err(io::Error::other(format!("the link {path:?} leads out of the package")));
            } else if kind.is_dir() {
                directories.push(path);
            }
        }
    }
    Ok(())
}

/// Copies a package, with its links as links and without its Git history.
pub(crate) fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let kind = from.symlink_metadata()?.file_type();
    if kind.is_symlink() {
        std::os::unix::fs::symlink(from.read_link()?, to)
    } else if kind.is_dir() {
        fs::create_dir(to)?;
        for entry in from.read_dir()? {
            let name = entry?.file_name();
            if name != ".git" {
                copy(&from.join(&name), &to.join(&name))?;
            }
        }
        Ok(())
    } else {
        fs::copy(from, to).map(drop)
    }
}

/// Gives a package a second place that outlasts the first: by hard links, or on another disk by copies.
pub(crate) fn duplicate(from: &Path, to: &Path, checksums: &Checksums) -> io::Result<()> {
    let original = from.symlink_metadata()?;
    if original.is_symlink() {
        std::os::unix::fs::symlink(from.read_link()?, to)
    } else if original.is_dir() {
        fs::create_dir(to)?;
        from.read_dir()?.try_for_each(|entry| {
            let name = entry?.file_name();
            duplicate(&from.join(&name), &to.join(&name), checksums)
        })
    } else if checksums.hard_link(from, to).is_ok() {
        Ok(())
    } else {
        fs::copy(from, to)?;
        File::open(to)?.set_modified(original.modified()?)
    }
}
