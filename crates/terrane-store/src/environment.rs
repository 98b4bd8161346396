//! The directory and the environment variables of one run.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::PathBuf;

use terrane_net::Proxies;

use crate::remote::BackendError;

/// Where a backend finds its files and variables. One process serves many runs, so a backend never looks at the
/// process's own.
#[derive(Clone)]
pub struct RunEnvironment {
    /// The root module's directory, to which paths are relative.
    pub directory: PathBuf,
    /// The run's whole environment.
    pub variables: BTreeMap<OsString, OsString>,
}

impl RunEnvironment {
    /// The value of the first of `names` that is set and not empty.
    pub fn variable(&self, names: &[&str]) -> Option<&str> {
        names.iter().find_map(|name| self.variables.get(OsStr::new(name))?.to_str().filter(|text| !text.is_empty()))
    }

    /// The `.terraform` directory.
    pub(crate) fn data_directory(&self) -> PathBuf {
        self.directory.join(self.variable(&["TF_DATA_DIR"]).unwrap_or(".terraform"))
    }

    /// The proxies that `HTTP_PROXY` and its relatives name.
    pub(crate) fn proxies(&self) -> Proxies<'_> {
        Proxies::of(|name| self.variable(&[name]))
    }

    /// A path as users write it, in which `~/` is their home.
    pub(crate) fn path(&self, written: &str) -> PathBuf {
        match (written.strip_prefix("~/"), self.variable(&["HOME"])) {
            (Some(rest), Some(home)) => self.directory.join(home).join(rest),
            _ => self.directory.join(written),
        }
    }

    /// The text of the file at a path as users write it.
    pub(crate) fn read(&self, written: &str) -> Result<String, BackendError> {
        std::fs::read_to_string(self.path(written)).map_err(|error| format!("cannot read {written}: {error}").into())
    }
}
