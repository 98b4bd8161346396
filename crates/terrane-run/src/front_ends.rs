//! The table of front ends.

use std::collections::BTreeSet;

use terrane_front::module::Modules;
use terrane_front::program::Programs;
use terrane_front::spec::Specs;
use terrane_front::{FrontEnd, FrontEndKind, Handover, LoadContext};
use terrane_model::{BlockAddr, Diagnostic, State, StateOwner};

/// A front end is listed here so that its states and saved plans are known as its own.
pub(crate) const FRONT_ENDS: &[&dyn FrontEndKind] = &[&Modules, &Specs, &Programs];

/// The front end that sidecars and saved plans call `name`.
pub(crate) fn named(name: &str) -> Option<&'static dyn FrontEndKind> {
    FRONT_ENDS.iter().copied().find(|kind| kind.name() == name)
}

/// The front end that last applied to `state`.
pub fn owner_of(state: &State) -> &'static dyn FrontEndKind {
    match &state.sidecar {
        Some(sidecar) => named(sidecar.owner()).unwrap_or(&Unknown),
        None => &Modules,
    }
}

/// The owner of a state whose front end this release lacks. No other may plan with that state, as it would delete all.
struct Unknown;

fn unknown_owner() -> Diagnostic {
    let detail = "The state belongs to a front end that this terrane does not have. Use the terrane that wrote it.";
    Diagnostic::error("Error loading state", detail)
}

impl StateOwner for Unknown {
    fn protected(&self, _state: &State) -> Result<BTreeSet<BlockAddr>, Diagnostic> {
        Err(unknown_owner())
    }
}

impl FrontEndKind for Unknown {
    fn name(&self) -> &'static str {
        "unknown"
    }

    fn hand_over(&self, _context: &LoadContext, _state: &State, _other: &dyn FrontEnd) -> Result<Handover, Diagnostic> {
        Err(unknown_owner())
    }
}
