//! What a front end keeps in the states that it writes, and what it knows about them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{BlockAddr, Diagnostic, Labels, State};

/// A front end's notes, which are kept with the state and are as secret. A module has none.
///
/// They are a JSON object with the members `format` and, named after the front end, an object of its own. Only a
/// Spec's notes lie directly beside `format`, and none of those is an object.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub struct Sidecar {
    owner: String,
    text: String,
}

impl Sidecar {
    /// The name of the front end that wrote it.
    pub fn owner(&self) -> &str {
        &self.owner
    }

    /// The JSON, as it is stored.
    pub fn text(&self) -> &str {
        &self.text
    }
}

/// Any text is a sidecar, so that a state with damaged notes can still be listed, pulled and mended.
impl From<String> for Sidecar {
    fn from(text: String) -> Self {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(&text).unwrap_or_default();
        let named = members.into_iter().find(|(_, value)| value.get().starts_with('{'));
        Self { owner: named.map_or_else(|| "spec".to_owned(), |(name, _)| name), text }
    }
}

impl From<Sidecar> for String {
    fn from(sidecar: Sidecar) -> Self {
        sidecar.text
    }
}

impl fmt::Debug for Sidecar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sidecar").field("owner", &self.owner).finish_non_exhaustive()
    }
}

/// What a front end knows about its own states, without any configuration at hand.
pub trait StateOwner: Sync {
    /// What its users call their resources.
    fn labels(&self) -> Labels {
        Labels::ADDRESSES
    }

    /// The resources that the sidecar of `state` protects from being destroyed, even once nothing declares them.
    fn protected(&self, _state: &State) -> Result<BTreeSet<BlockAddr>, Diagnostic> {
        Ok(BTreeSet::new())
    }

    /// Has the sidecar protect `more` too. A front end that implements [`StateOwner::protected`] implements this.
    fn protect(&self, _state: &mut State, _more: BTreeSet<BlockAddr>) -> Result<(), Diagnostic> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sidecar_names_its_owner() {
        for (text, owner) in [
            (r#"{"format":1,"program":{"protected":[],"providers":{}}}"#, "program"),
            (r#"{"format":1, "newcomer": {}}"#, "newcomer"),
            (r#"{"format":1,"providers":[{"addr":"a"}]}"#, "spec"),
            (r#"{"format":2,"providers":[],"protected":[]}"#, "spec"),
            ("damaged", "spec"),
        ] {
            let sidecar = Sidecar::from(text.to_owned());
            assert_eq!((sidecar.owner(), sidecar.text()), (owner, text));
        }
    }
}
