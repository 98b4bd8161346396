//! What a program leaves in its state for the day when its code has gone: which resources it protected, and the
//! versions of its providers.

use std::collections::{BTreeMap, BTreeSet};

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::json;
use terrane_fetch::Installation;
use terrane_model::{
    Action, BlockAddr, Diagnostic, Diagnostics, InstanceAddr, Outline, Plan, PlanMode, ProviderSource, Sidecar, State,
    Version,
};

use crate::Project;
use crate::project::Front;

const FORMAT: u32 = 1;

/// The member `program` tells it from a Spec's.
#[derive(Deserialize)]
struct Envelope<T> {
    format: u32,
    program: T,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Remembered {
    protected: BTreeSet<BlockAddr>,
    pub(super) providers: BTreeMap<ProviderSource, Version>,
}

fn envelope(state: &State) -> Option<(u32, &str)> {
    let text = &state.sidecar.as_ref()?.0;
    let Envelope { format, program: IgnoredAny } = serde_json::from_str(text).ok()?;
    Some((format, text))
}

/// Whether a program was the last to apply to `state`.
pub(crate) fn owns(state: &State) -> bool {
    envelope(state).is_some()
}

impl Remembered {
    pub(super) fn read(state: &State) -> Result<Self, Diagnostic> {
        let refuse = |why| Diagnostic::error("Error loading state", format!("The program's notes in the state {why}."));
        match envelope(state) {
            None => Ok(Self::default()),
            Some((FORMAT, text)) => {
                serde_json::from_str(text).map(|it: Envelope<Self>| it.program).map_err(|_| refuse("are damaged"))
            }
            Some(_) => Err(refuse("were written by a newer terrane. Use that")),
        }
    }

    /// The blocks that were protected, that `state` still has, and that `outline` no longer speaks for.
    fn abandoned(mut self, outline: &Outline, state: &State) -> BTreeSet<BlockAddr> {
        let stored: BTreeSet<_> = state.managed().map(|(addr, _)| addr.instance.block()).collect();
        self.protected.retain(|block| stored.contains(block));
        for (_, resource) in outline.resources() {
            self.protected.remove(&resource.addr);
        }
        self.protected
    }

    pub(super) fn renewed(self, outline: &Outline, state: &State, installation: &Installation) -> Sidecar {
        let mut protected = self.abandoned(outline, state);
        let declared = outline.resources().filter(|(_, resource)| resource.lifecycle.prevent_destroy);
        protected.extend(declared.map(|(_, resource)| resource.addr.clone()));
        let providers = installation.providers.iter().map(|it| (it.source.clone(), it.version.clone())).collect();
        Self { protected, providers }.to_sidecar()
    }

    fn to_sidecar(&self) -> Sidecar {
        Sidecar(json!({ "format": FORMAT, "program": self }).to_string())
    }
}

/// What a plan must not do to a program's state, beyond what the engine refuses.
#[derive(Default)]
pub(crate) struct Safeguard {
    protected: BTreeSet<BlockAddr>,
    /// The run is of a module without resources, and so would delete everything.
    lacks_program: bool,
}

impl Safeguard {
    pub(crate) fn of(project: &Project, state: &State) -> Result<Self, Diagnostic> {
        if !owns(state) || state.managed().next().is_none() {
            return Ok(Self::default());
        }
        let outline = match &project.front {
            Front::Program(front) => front.recorded()?.program.outline(),
            _ if super::is_bare_module(project) => return Ok(Self { lacks_program: true, ..Self::default() }),
            // A module takes over, and its own blocks say what is protected.
            _ => return Ok(Self::default()),
        };
        Ok(Self { protected: Remembered::read(state)?.abandoned(outline, state), lacks_program: false })
    }

    /// Fails if no plan is to be made at all.
    pub(crate) fn admit(&self) -> Result<(), Diagnostic> {
        let detail = "Only the program knows what should exist, and how its providers are configured. Run that.";
        if self.lacks_program { Err(Diagnostic::error("The state belongs to a program", detail)) } else { Ok(()) }
    }

    /// Marks `plan` as failed if it goes too far, and says why.
    pub(crate) fn enforce(&self, plan: &mut Plan) -> Diagnostics {
        if plan.options.mode == PlanMode::RefreshOnly && !self.protected.is_empty() {
            self.follow_moves(plan);
        }
        let refusals = self.refusals(plan);
        plan.errored |= !refusals.is_empty();
        refusals
    }

    /// A refresh stores new addresses and deletes nothing, so protection has to go with them.
    fn follow_moves(&self, plan: &mut Plan) {
        let Ok(mut notes) = Remembered::read(&plan.prior) else { return };
        let was_protected = |from: &InstanceAddr| self.protected.contains(&from.block());
        let moved = plan.drift.iter().filter(|(_, change)| change.moved_from.as_ref().is_some_and(was_protected));
        notes.protected.extend(moved.map(|(addr, _)| addr.instance.block()));
        plan.prior.sidecar = Some(notes.to_sidecar());
    }

    fn refusals(&self, plan: &Plan) -> Diagnostics {
        let doomed = plan.changes.iter().filter(|(addr, change)| {
            // The alias of a component moves even what is no longer declared in it.
            let stored_at = change.moved_from.as_ref().unwrap_or(&addr.instance);
            change.action == Action::Delete && addr.deposed.is_none() && self.protected.contains(&stored_at.block())
        });
        let refusal = |(addr, _)| {
            let detail = format!(
                "{addr} was protected when it was last in the program, but the plan would destroy it. Put it back, or \
                 give its successor an alias. To delete it, first apply it once without protection."
            );
            Diagnostic::error("Instance cannot be destroyed", detail)
        };
        doomed.map(refusal).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn format_1_opens_whole() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/stored/program-sidecar-1.tfstate");
        let state = terrane_store::codec::decode(&std::fs::read(file).unwrap()).unwrap();

        let notes = Remembered::read(&state).unwrap();

        assert_eq!(notes.protected, ["module.shop.random_pet.db".parse().unwrap()].into());
        assert_eq!(notes.providers, [(ProviderSource::implied("random"), "3.9.0".parse().unwrap())].into());
    }
}
