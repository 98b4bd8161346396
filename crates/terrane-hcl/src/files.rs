//! The files that a configuration may read: its modules, and whatever it passes to `file` and its relatives.

use std::path::{Path, PathBuf};
use std::{fs, io};

/// What a path leads to, after following symbolic links.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileKind {
    /// A regular file.
    File,
    /// A directory.
    Directory,
    /// A device, pipe or socket.
    Other,
}

/// A view of a file system. Relative paths start at [`Files::base`].
pub trait Files: Send + Sync {
    /// The whole contents of a file.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// What is at `path`. If nothing is, the error's kind is `NotFound`.
    fn kind(&self, path: &Path) -> io::Result<FileKind>;

    /// The names in a directory, sorted.
    fn list(&self, directory: &Path) -> io::Result<Vec<String>>;

    /// The absolute path of the working directory.
    fn base(&self) -> &Path;

    /// The directory that `~` stands for.
    fn home(&self) -> Option<&Path>;
}

/// The real file system, seen from a working directory. It does not confine paths to that directory.
#[derive(Clone, Debug)]
pub struct DiskFiles {
    base: PathBuf,
    home: Option<PathBuf>,
}

impl DiskFiles {
    /// Files as seen from the absolute path `base`, with no home directory.
    pub fn new(base: impl Into<PathBuf>) -> Self {
        Self { base: base.into(), home: None }
    }

    /// Sets the directory that `~` stands for.
    pub fn with_home(self, home: Option<PathBuf>) -> Self {
        Self { home, ..self }
    }
}

impl Files for DiskFiles {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        fs::read(self.base.join(path))
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        Ok(match fs::metadata(self.base.join(path))? {
            found if found.is_file() => FileKind::File,
            found if found.is_dir() => FileKind::Directory,
            _ => FileKind::Other,
        })
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let entries = fs::read_dir(self.base.join(directory))?;
        let names = entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let mut names = names.collect::<io::Result<Vec<_>>>()?;
        names.sort_unstable();
        Ok(names)
    }

    fn base(&self) -> &Path {
        &self.base
    }

    fn home(&self) -> Option<&Path> {
        self.home.as_deref()
    }
}
