//! The file that `plan -out` writes: a line that names the format and its version, then gzipped JSON.
//!
//! It holds the plan and the sources that it was made from, so it applies the same after they have been edited.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use serde::{Deserialize, Serialize};
use terrane_model::value::Value;
use terrane_model::{Diagnostic, MAX_STORED, Plan, ProviderSource, SavedValue, Version, read_at_most};
use terrane_store::BackendConfig;

use crate::SpecOptions;

const MAGIC: &str = "terrane plan, format ";
const FORMAT: &str = "2\n";
/// Format 1 differs only in that it lacks some fields.
const FORMAT_1: &str = "1\n";

/// A plan with all that is needed to show or apply it in another process. It is as secret as the state.
#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    /// The changes.
    pub plan: Plan,
    pub(crate) workspace: String,
    /// Those in force when it was made, so that it is applied to the state that it was made from.
    pub(crate) backend: BackendConfig,
    pub(crate) bundle: Bundle,
    pub(crate) providers: BTreeSet<(ProviderSource, Version)>,
}

/// The inputs of a front end.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Bundle {
    Module {
        /// The text of each configuration file, by its path.
        files: BTreeMap<PathBuf, String>,
        /// The directory of each module call, by its address.
        #[serde(default)]
        modules: BTreeMap<String, PathBuf>,
        /// The root variables, less the ephemeral ones.
        variables: BTreeMap<String, SavedValue>,
        start_directory: PathBuf,
    },
    Spec {
        name: String,
        text: String,
        options: SpecOptions,
        /// So that the plan is applied to the cluster that it was made for.
        kubeconfig_variable: Option<String>,
    },
    /// Closures cannot be stored.
    Program,
}

impl SavedPlan {
    /// The root variables that it was made with, less the ephemeral ones.
    pub fn variables(&self) -> BTreeMap<String, Value> {
        match &self.bundle {
            Bundle::Module { variables, .. } => {
                variables.iter().map(|(name, saved)| (name.clone(), saved.0.clone())).collect()
            }
            Bundle::Spec { .. } | Bundle::Program => BTreeMap::new(),
        }
    }

    /// Whether `bytes` are meant to be a saved plan, of terrane or of another tool.
    pub fn is_plan(bytes: &[u8]) -> bool {
        bytes.starts_with(MAGIC.as_bytes()) || is_foreign(bytes)
    }

    /// Reads the file at `path`.
    pub fn read(path: &Path) -> Result<Self, Diagnostic> {
        let refuse =
            |why: String| Diagnostic::error("Failed to load the plan file", format!("{}: {why}.", path.display()));
        let bytes = std::fs::File::open(path).and_then(|file| read_at_most(file, MAX_STORED));
        Self::decode(&bytes.map_err(|error| refuse(error.to_string()))?).map_err(refuse)
    }

    fn decode(bytes: &[u8]) -> Result<Self, String> {
        if is_foreign(bytes) {
            return Err("it was saved by OpenTofu or Terraform, whose plans terrane cannot read; plan again".into());
        }
        let rest = bytes.strip_prefix(MAGIC.as_bytes()).ok_or("it is not a saved plan")?;
        let body = [FORMAT, FORMAT_1].iter().find_map(|format| rest.strip_prefix(format.as_bytes()));
        let body = body.ok_or("it was saved by a newer terrane; use that, or plan again")?;
        let json =
            read_at_most(GzDecoder::new(body), MAX_STORED).map_err(|error| format!("it is damaged ({error})"))?;
        serde_json::from_slice(&json).map_err(|error| format!("it is damaged (at byte {})", error.column()))
    }

    /// Writes the file at `path`, which only its owner may read.
    pub fn write(&self, path: &Path) -> Result<(), Diagnostic> {
        let encode = || -> io::Result<Vec<u8>> {
            let mut encoder = GzEncoder::new(format!("{MAGIC}{FORMAT}").into_bytes(), Compression::fast());
            encoder.write_all(&serde_json::to_vec(self)?)?;
            encoder.finish()
        };
        encode().and_then(|bytes| crate::private_file::write(path, &bytes)).map_err(|error| {
            Diagnostic::error("Failed to write the plan file", format!("{}: {error}.", path.display()))
        })
    }
}

/// OpenTofu and Terraform save zip archives.
fn is_foreign(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}
