//! Turns what terrane stores into bytes, and back.
//!
//! Every state, journal, rescued state and saved plan passes through a [`Codec`]. Whatever must hold for all stored
//! bytes belongs here, and not in a backend: today that is keeping unknown fields, and the registry that providers are
//! stored under.

pub(crate) mod journal;
mod legacy;
mod packed;
mod registry;
mod state;
mod unknown;

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use terrane_model::{ProviderSource, Record, State, Stored};

use self::journal::{Base, Frame, JournalError, Replay};
pub use self::packed::{PackedError, PackedFormat};
pub use self::registry::migrate_to_default_registry;
pub use self::state::CodecError;
pub(crate) use self::state::as_go_writes;

/// How the bytes of one run are written. The default writes what OpenTofu would.
#[derive(Clone, Debug, Default)]
pub struct Codec {
    /// Present if states are kept for Terraform: the providers that the configuration requires.
    for_terraform: Option<Arc<BTreeSet<ProviderSource>>>,
}

impl Codec {
    /// Stores the providers of the default registry under Terraform's, so that Terraform can go on with the state.
    /// Decoding moves them back. A provider that is `required` from Terraform's registry is never renamed.
    pub fn for_terraform(&self, required: impl IntoIterator<Item = ProviderSource>) -> Self {
        Self { for_terraform: Some(Arc::new(required.into_iter().collect())) }
    }

    /// Reads a state. No bytes at all mean that there is no state yet; anything else must be a whole state.
    pub fn decode_state(&self, bytes: &[u8]) -> Result<State, CodecError> {
        let mut state = state::decode(bytes)?;
        // A state with a sidecar is not a module's, and its providers are stored under the names that they have.
        if let Some(required) = &self.for_terraform
            && state.sidecar.is_none()
        {
            migrate_to_default_registry(&mut state, |source| required.contains(source));
        }
        Ok(state)
    }

    /// Writes a state.
    pub fn encode_state(&self, state: &State) -> Result<Vec<u8>, CodecError> {
        match &self.for_terraform {
            Some(required) => state::encode(&registry::under_terraform_registry(state, required)),
            None => state::encode(state),
        }
    }

    /// Writes `value` in `format`, such as that of a saved plan.
    pub fn pack(&self, format: &PackedFormat, value: &impl Serialize) -> io::Result<Vec<u8>> {
        format.compress(&serde_json::to_vec(value)?)
    }

    /// Reads what [`Codec::pack`] wrote, in this version of `format` or an earlier one.
    pub fn unpack<T: DeserializeOwned>(&self, format: &PackedFormat, bytes: &[u8]) -> Result<T, PackedError> {
        // The parser's own message may quote a value, which may be secret.
        serde_json::from_slice(&format.decompress(bytes)?).map_err(|error| PackedError::Json { byte: error.column() })
    }

    /// A whole journal that follows the checkpoint `base` and holds `records`.
    pub(crate) fn start_journal(&self, base: &Base, records: &[Record]) -> Result<String, JournalError> {
        journal::start(base, records)
    }

    /// The line that adds `frame` to a journal.
    pub(crate) fn journal_line(&self, frame: &Frame<'_>) -> Result<String, JournalError> {
        frame.encode()
    }

    /// Reads the journal that lies beside the checkpoint `base`.
    pub(crate) fn replay_journal(&self, bytes: &[u8], base: &Base) -> Result<Replay, JournalError> {
        journal::replay(bytes, base)
    }

    /// A whole journal that says the same as the one that was `loaded` beside `base`, without a torn last line.
    pub(crate) fn rewrite_journal(&self, loaded: &(Stored, bool), base: &Base) -> Result<String, JournalError> {
        journal::rewritten(loaded, base)
    }
}
