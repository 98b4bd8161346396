//! The configuration files of a saved plan, in the place of those on disk.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use terrane_hcl::{FileKind, Files};

/// A directory holds the bundled files, and from the disk only variable files, which may set ephemeral variables.
pub(crate) struct BundledFiles {
    files: BTreeMap<PathBuf, String>,
    disk: Arc<dyn Files>,
}

impl BundledFiles {
    pub(crate) fn new(files: &BTreeMap<PathBuf, String>, disk: Arc<dyn Files>) -> Self {
        Self { files: files.iter().map(|(path, text)| (plain(path), text.clone())).collect(), disk }
    }

    fn within(&self, directory: &Path) -> impl Iterator<Item = &Path> {
        let directory = plain(directory);
        self.files.keys().map(PathBuf::as_path).filter(move |path| path.parent() == Some(&directory))
    }
}

fn plain(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

impl Files for BundledFiles {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        self.files.get(&plain(path)).map_or_else(|| self.disk.read(path), |text| Ok(text.clone().into_bytes()))
    }

    fn open(&self, path: &Path) -> io::Result<Box<dyn io::Read>> {
        match self.files.get(&plain(path)) {
            Some(text) => Ok(Box::new(io::Cursor::new(text.clone()))),
            None => self.disk.open(path),
        }
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        if self.files.contains_key(&plain(path)) {
            Ok(FileKind::File)
        } else if self.within(path).next().is_some() {
            Ok(FileKind::Directory)
        } else {
            self.disk.kind(path)
        }
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let bundled = self.within(directory).filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
        let on_disk = self.disk.list(directory).unwrap_or_default().into_iter();
        let variables = on_disk.filter(|name| name.ends_with(".tfvars") || name.ends_with(".tfvars.json"));
        Ok(bundled.chain(variables).collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn base(&self) -> &Path {
        self.disk.base()
    }

    fn home(&self) -> Option<&Path> {
        self.disk.home()
    }
}
