//! The file that `plan -out` writes.
//!
//! It holds the plan and the sources that it was made from, so it applies the same after they have been edited.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use terrane_model::{Code, Diagnostic, MAX_STORED, Plan, ProviderSource, Version, read_at_most};
use terrane_store::{BackendConfig, Codec, Encrypted, PackedError, PackedFormat};

const FORMAT: PackedFormat =
    PackedFormat { heading: "terrane plan, format", version: 5, largest: MAX_STORED, compact: false };

/// A plan with all that is needed to show or apply it in another process. It is as secret as the state.
#[derive(Serialize, Deserialize)]
pub struct SavedPlan {
    /// The changes.
    pub plan: Plan,
    /// The workspace that it is for.
    pub workspace: String,
    /// The settings in force when it was made, so that it is applied to the state that it was made from.
    pub backend: BackendConfig,
    /// What it was made from.
    pub bundle: Bundle,
    /// The providers that made it.
    pub providers: BTreeSet<(ProviderSource, Version)>,
}

/// The inputs of a front end, in a format of its own, under its name. There is one entry.
pub type Bundle = BTreeMap<String, Box<RawValue>>;

/// Why a file cannot be applied.
#[derive(Debug, thiserror::Error)]
enum ReadError {
    #[error(transparent)]
    Read(#[from] std::io::Error),
    #[error("it was saved by OpenTofu or Terraform, whose plans terrane cannot read; plan again")]
    Foreign,
    #[error("it is not a saved plan")]
    NoPlan,
    #[error("it was saved by a newer terrane; use that, or plan again")]
    Newer,
    #[error(transparent)]
    Damaged(PackedError),
}

impl SavedPlan {
    /// Whether `bytes` are meant to be a saved plan, of terrane or of another tool.
    pub fn is_plan(bytes: &[u8]) -> bool {
        FORMAT.is_format_of(bytes) || is_foreign(bytes) || Encrypted::of(bytes) == Some(Encrypted::Other)
    }

    /// Reads the file at `path`.
    pub fn read(codec: &Codec, path: &Path) -> Result<Self, Diagnostic> {
        let read = || {
            let bytes = read_at_most(std::fs::File::open(path)?, MAX_STORED)?;
            codec.unpack(&FORMAT, &bytes).map_err(|error| match error {
                // What else is encrypted as a plan is OpenTofu's.
                PackedError::OtherFormat if Self::is_plan(&bytes) => ReadError::Foreign,
                PackedError::OtherFormat => ReadError::NoPlan,
                PackedError::Newer => ReadError::Newer,
                damaged => ReadError::Damaged(damaged),
            })
        };
        read().map_err(|why| {
            let error = Diagnostic::error("Failed to load the plan file", format!("{}: {why}.", path.display()));
            let is_of_key = matches!(why, ReadError::Damaged(PackedError::Encryption(_)));
            if is_of_key { error.with_code(Code::Encryption) } else { error }
        })
    }

    /// Writes the file at `path`, which only its owner may read.
    pub fn write(&self, codec: &Codec, path: &Path) -> Result<(), Diagnostic> {
        codec.pack(&FORMAT, self).and_then(|bytes| crate::private_file::write(path, &bytes)).map_err(|error| {
            Diagnostic::error("Failed to write the plan file", format!("{}: {error}.", path.display()))
        })
    }
}

/// OpenTofu and Terraform save zip archives.
fn is_foreign(bytes: &[u8]) -> bool {
    bytes.starts_with(b"PK\x03\x04")
}
