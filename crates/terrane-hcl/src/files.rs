//! The files that a configuration may read: its modules, and whatever it passes to `file` and its relatives.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use terrane_model::read_at_most;

use crate::limits::MAX_TEXT;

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
    /// The whole contents of a file. If it is too large for that, the error's kind is `FileTooLarge`.
    fn read(&self, path: &Path) -> io::Result<Vec<u8>>;

    /// The contents of a file that may be too large to [`read`](Files::read).
    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(Box::new(Cursor::new(self.read(path)?)))
    }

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
        read_at_most(File::open(self.base.join(path))?, MAX_TEXT)
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn Read>> {
        Ok(match self.kind(path)? {
            FileKind::File => Box::new(File::open(self.base.join(path))?),
            // A device or pipe may have no end.
            _ => Box::new(Cursor::new(self.read(path)?)),
        })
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

/// The shortest equivalent path, found from the text alone.
pub(crate) fn clean(path: &str) -> String {
    let rooted = path.starts_with('/');
    let mut kept = Vec::new();
    for part in path.split('/') {
        match part {
            "" | "." => {}
            ".." if kept.pop_if(|last| *last != "..").is_some() || rooted => {}
            _ => kept.push(part),
        }
    }
    match (rooted, kept.join("/")) {
        (true, joined) => format!("/{joined}"),
        (false, joined) if joined.is_empty() => ".".to_owned(),
        (false, joined) => joined,
    }
}
