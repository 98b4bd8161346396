//! What the provider keeps with each object, in the state's field `private`, and with each planned change.

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use terrane_model::Diagnostic;

use crate::api::MANAGER;
use crate::cluster_id::ClusterId;

const FORMAT: u32 = 2;
/// In format 1, the notes of a stored object were this and a `resourceVersion` in quotes.
const APPLIED_1: &[u8] = b"applied/1 ";
/// In format 1, the notes of a planned delete that was to leave the object in the cluster.
pub(crate) const HANDED_OVER_1: &[u8] = b"handed-over/1";

/// The notes on one object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Notes {
    /// Where it is. Format 1 does not say.
    pub(crate) cluster: Option<ClusterId>,
    pub(crate) origin: Origin,
    /// The field manager that writes it, if that is not the usual one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) manager: Option<String>,
    /// Its `resourceVersion`, for as long as nobody has written to it since it was applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) applied_version: Option<String>,
}

/// Whether an object is the stack's to delete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Origin {
    /// It comes from format 1 or from Kusion, and nothing shows who made it.
    #[default]
    Unknown,
    /// The stack made it, or has taken it over.
    Own,
    /// It was there before the stack, and becomes the stack's own when that first writes it.
    Adopting,
    /// It was there before the stack, and others are likely to need it.
    Found,
}

#[derive(Serialize, Deserialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    notes: T,
}

impl Notes {
    pub(crate) fn decode(bytes: &[u8]) -> Result<Self, Diagnostic> {
        if bytes.is_empty() || bytes == HANDED_OVER_1 {
            return Ok(Self::default());
        }
        if let Some(version) = bytes.strip_prefix(APPLIED_1) {
            return Ok(Self { applied_version: serde_json::from_slice(version).ok(), ..Self::default() });
        }
        let refuse = |why| Diagnostic::error("Error loading state", format!("The notes on a Kubernetes object {why}."));
        let damaged = |_| refuse("are damaged");
        if serde_json::from_slice::<Versioned<Json>>(bytes).map_err(damaged)?.format != FORMAT {
            return Err(refuse("were written by a newer terrane. Use that"));
        }
        Ok(serde_json::from_slice::<Versioned<Self>>(bytes).map_err(damaged)?.notes)
    }

    pub(crate) fn encode(&self) -> Vec<u8> {
        serde_json::to_vec(&Versioned { format: FORMAT, notes: self }).unwrap_or_default()
    }

    pub(crate) fn manager(&self) -> &str {
        self.manager.as_deref().unwrap_or(MANAGER)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stored(name: &str) -> Vec<u8> {
        std::fs::read(format!("{}/../../tests/stored/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
    }

    #[test]
    fn each_format_opens_whole_and_a_later_one_is_refused() {
        let first = Notes::decode(&stored("kubernetes-notes-1")).unwrap();
        assert_eq!(first, Notes { applied_version: Some("212".into()), ..Notes::default() });

        let bytes = stored("kubernetes-notes-2");
        let second = Notes::decode(&bytes).unwrap();
        assert_eq!((second.origin, second.encode()), (Origin::Found, bytes));

        let refusal = Notes::decode(br#"{"format": 3}"#).unwrap_err();
        assert!(refusal.detail.contains("a newer terrane"), "{refusal}");
    }
}
