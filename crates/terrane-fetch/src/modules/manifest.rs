//! `.terraform/modules/modules.json`: the directory of each module call, in OpenTofu's format.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::disk;
use crate::http::if_found;

/// By key: the names of the calls that lead to a module, joined with dots.
#[derive(Clone, Default, PartialEq, Eq)]
pub(super) struct Manifest(pub(super) BTreeMap<String, Record>);

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub(super) struct Record {
    pub(super) key: String,
    /// In any spelling: both tools parse it before they compare it.
    pub(super) source: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) version: Option<String>,
    pub(super) dir: PathBuf,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Stored {
    modules: Option<Vec<Record>>,
}

impl Manifest {
    pub(super) fn read(path: &Path) -> io::Result<Self> {
        let Some(json) = if_found(std::fs::read(path))?.filter(|json| !json.is_empty()) else {
            return Ok(Self::default());
        };
        let records = serde_json::from_slice::<Stored>(&json)?.modules.unwrap_or_default();
        Ok(Self(records.into_iter().map(|record| (record.key.clone(), record)).collect()))
    }

    pub(super) fn write(&mut self, path: &Path) -> io::Result<()> {
        self.insert(Record { key: String::new(), source: String::new(), version: None, dir: ".".into() });
        disk::write(path, &serde_json::to_vec(&Stored { modules: Some(self.0.values().cloned().collect()) })?)
    }

    pub(super) fn insert(&mut self, record: Record) {
        self.0.insert(record.key.clone(), record);
    }

    /// Forgets a call and all below it.
    pub(super) fn forget(&mut self, key: &str) {
        self.0.retain(|other, _| !other.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')));
    }
}
