//! What a program leaves in its state for the day when its code has gone: which resources it protected, and the
//! versions of its providers.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use terrane_model::{BlockAddr, Diagnostic, Outline, ProviderSource, Sidecar, State, Version};

use super::Programs;
use crate::{FrontEndKind, ProviderVersions};

const FORMAT: u32 = 1;

#[derive(Deserialize)]
struct Envelope<T> {
    format: u32,
    program: T,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct ProgramNotes {
    pub(super) protected: BTreeSet<BlockAddr>,
    pub(super) providers: BTreeMap<ProviderSource, Version>,
}

impl ProgramNotes {
    /// Empty unless a program was the last to apply to `state`.
    pub(super) fn read(state: &State) -> Result<Self, Diagnostic> {
        let Some(sidecar) = state.sidecar.as_ref().filter(|sidecar| sidecar.owner() == Programs.name()) else {
            return Ok(Self::default());
        };
        let refuse = |why| Diagnostic::error("Error loading state", format!("The program's notes in the state {why}."));
        let damaged = |_| refuse("are damaged");
        if serde_json::from_str::<Envelope<IgnoredAny>>(sidecar.text()).map_err(damaged)?.format != FORMAT {
            return Err(refuse("were written by a newer terrane. Use that"));
        }
        Ok(serde_json::from_str::<Envelope<Self>>(sidecar.text()).map_err(damaged)?.program)
    }

    pub(super) fn of(outline: &Outline, installed: &ProviderVersions) -> Self {
        let declared = outline.resources().filter(|(_, resource)| resource.lifecycle.prevent_destroy);
        let protected = declared.map(|(_, resource)| resource.addr.clone()).collect();
        Self { protected, providers: installed.iter().cloned().collect() }
    }

    pub(super) fn to_sidecar(&self) -> Sidecar {
        json!({ "format": FORMAT, "program": self }).to_string().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/program-sidecar-1.tfstate");
        let state = terrane_store::Codec::default().decode_state(&std::fs::read(file).unwrap()).unwrap();

        let notes = ProgramNotes::read(&state).unwrap();

        assert_eq!(notes.protected, ["module.shop.random_pet.db".parse().unwrap()].into());
        assert_eq!(notes.providers, [(ProviderSource::implied("random"), "3.9.0".parse().unwrap())].into());
    }
}
