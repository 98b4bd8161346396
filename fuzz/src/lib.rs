//! What the targets for HCL share.

use std::io::{self, ErrorKind};
use std::path::Path;
use std::sync::Arc;

use terrane_hcl::config::{Configuration, Inputs, LocalOnly};
use terrane_hcl::{FileKind, Files};
use terrane_model::Diagnostics;

/// A file system of one directory with one file, so that no input reaches the real one.
pub struct OneFile {
    name: &'static str,
    text: String,
}

impl OneFile {
    /// The directory in which `name` holds `text`.
    pub fn new(name: &'static str, text: &str) -> Arc<Self> {
        Arc::new(Self { name, text: text.to_owned() })
    }
}

impl Files for OneFile {
    fn read(&self, path: &Path) -> io::Result<Vec<u8>> {
        (self.kind(path)? == FileKind::File).then(|| self.text.clone().into()).ok_or(ErrorKind::IsADirectory.into())
    }

    fn kind(&self, path: &Path) -> io::Result<FileKind> {
        match path.strip_prefix(".").unwrap_or(path).to_str() {
            Some("") => Ok(FileKind::Directory),
            Some(name) if name == self.name => Ok(FileKind::File),
            _ => Err(ErrorKind::NotFound.into()),
        }
    }

    fn list(&self, directory: &Path) -> io::Result<Vec<String>> {
        let is_directory = self.kind(directory)? == FileKind::Directory;
        is_directory.then(|| vec![self.name.to_owned()]).ok_or(ErrorKind::NotADirectory.into())
    }

    fn base(&self) -> &Path {
        Path::new("/module")
    }

    fn home(&self) -> Option<&Path> {
        None
    }
}

/// Loads `text` as the only file of a module.
pub fn load(name: &'static str, text: &str) {
    if let Err(problems) = Configuration::load(OneFile::new(name, text), &Inputs::default(), &LocalOnly) {
        check_refusal(&problems);
    }
}

/// A refusal says why, and the places that it names can be quoted.
pub fn check_refusal(problems: &Diagnostics) {
    assert!(problems.has_errors());
    for problem in problems.iter() {
        assert!(!problem.summary.is_empty());
        if let Some(span) = &problem.span {
            assert_eq!(span.text().len(), span.end().byte - span.start().byte);
        }
    }
}
