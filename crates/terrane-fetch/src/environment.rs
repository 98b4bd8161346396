//! The variables that say where a user's files are.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// The surroundings of one command. Nothing is taken from the process.
#[derive(Clone)]
pub struct Environment {
    directory: PathBuf,
    variables: BTreeMap<OsString, OsString>,
}

impl Environment {
    /// `directory` is absolute. It is where the command was given, before any `-chdir`.
    pub fn new(
        directory: impl Into<PathBuf>,
        variables: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let variables = variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect();
        Self { directory: directory.into(), variables }
    }

    /// Where terrane remembers things between runs: `TERRANE_CACHE_DIR`, or `terrane` in the user's cache directory.
    pub fn cache_directory(&self) -> Option<PathBuf> {
        let of_user = || self.path("XDG_CACHE_HOME").or_else(|| self.at_home(".cache"));
        self.path("TERRANE_CACHE_DIR").or_else(|| Some(of_user()?.join("terrane")))
    }

    /// The `.terraform` directory of the root module in `root`, unless `TF_DATA_DIR` moves it.
    pub fn data_directory(&self, root: &Path) -> PathBuf {
        root.join(self.get("TF_DATA_DIR").unwrap_or(OsStr::new(".terraform")))
    }

    pub(crate) fn directory(&self) -> &Path {
        &self.directory
    }

    /// An empty variable counts as unset.
    pub(crate) fn get(&self, name: &str) -> Option<&OsStr> {
        self.variables.get(OsStr::new(name)).map(OsString::as_os_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn path(&self, name: &str) -> Option<PathBuf> {
        Some(self.directory.join(self.get(name)?))
    }

    pub(crate) fn at_home(&self, name: &str) -> Option<PathBuf> {
        Some(self.path("HOME")?.join(name))
    }
}
