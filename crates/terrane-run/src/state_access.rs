//! Reads and edits a state by itself, without providers and without the modules that the root calls.

use std::path::PathBuf;

use terrane_engine::next_version;
use terrane_model::{Diagnostic, Diagnostics, Interrupted, ObjectAddr, Recovered, State, Store};

use crate::backend::keep_state;
use crate::divergence::{identity, plain};
use crate::locking::with_lock;
use crate::rescue::Rescue;
use crate::runner::blocking;
use crate::{Divergence, Input, Locking, Project, Runner, surgery};

/// The state of one workspace.
pub struct StateAccess<'a> {
    runner: &'a Runner,
    project: Project,
}

impl Runner {
    /// Finds the state of a module or a Spec.
    pub async fn state_access(&self, input: Input) -> Result<StateAccess<'_>, Diagnostics> {
        let context = self.context().clone();
        Ok(StateAccess { runner: self, project: blocking(move || Project::load_root(&context, input)).await? })
    }
}

impl StateAccess<'_> {
    /// The state with what its journal adds. It takes no lock.
    pub async fn read(&self) -> Result<State, Diagnostics> {
        let backend = self.project.backend(self.runner.context()).await?;
        Ok(backend.read().await.map_err(Diagnostic::from)?.recover().state)
    }

    /// Locks the state, lets `edit` change it, and stores the result unless `edit` fails.
    ///
    /// The serial grows if the content has changed. `edit` may raise it further, or give another lineage.
    pub async fn edit<T>(
        &self,
        locking: Locking,
        edit: impl FnOnce(&mut State) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostics> {
        let rewrite = async |store: &mut dyn Store| {
            let stored = store.load().await?;
            Rescue::of(self.runner.context()).allow_writing(&stored)?;
            let Recovered { mut state, interrupted, .. } = stored.recover();
            let result = edit(&mut state)?;
            save(store, &stored.state, state, &interrupted).await.map(|()| result)
        };
        self.locked(locking, rewrite).await
    }

    /// Locks the state and replaces it by `new`. Without `force`, that must descend from it, journal included.
    pub async fn push(&self, locking: Locking, new: State, force: bool) -> Result<(), Diagnostics> {
        let push = async |store: &mut dyn Store| {
            let stored = store.load().await?;
            let recovered = stored.recover();
            if !force {
                Rescue::of(self.runner.context()).allow_pushing(&stored, &new)?;
                check_nothing_is_forgotten(&stored.state, &recovered, &new)?;
            }
            let Recovered { mut state, mut interrupted, .. } = recovered;
            // A rescued state has the results that the journal could not take.
            let is_replaced = |addr: &ObjectAddr| {
                identity_at(&state, addr).zip(identity_at(&new, addr)).is_some_and(|(old, new)| old != new)
            };
            interrupted.retain(|begun| !(begun.replaces && is_replaced(&begun.object)));
            surgery::replace(&mut state, new, force)?;
            save(store, &stored.state, state, &interrupted).await
        };
        self.locked(locking, push).await
    }

    /// Locks the state, and compares it with the journal of an interrupted run. If `decide` then says yes, the state
    /// gets what was chosen and the journal is done with. Returns the file that keeps what was not chosen, if any.
    pub async fn recover(
        &self,
        locking: Locking,
        decide: impl AsyncFnOnce(&mut Divergence) -> Result<bool, Diagnostic>,
    ) -> Result<Option<PathBuf>, Diagnostics> {
        let recover = async |store: &mut dyn Store| {
            let (stored, diverged) = store.load_diverged().await?;
            // A diverged journal stops a push too, so it is settled first.
            if !diverged {
                Rescue::of(self.runner.context()).allow_writing(&stored)?;
            }
            let mut divergence = Divergence::of(&stored, diverged);
            if !decide(&mut divergence).await? || stored.journal.is_empty() {
                return Ok(None);
            }
            let (mut state, rejected, interrupted) = divergence.resolve(&stored)?;
            next_version(&stored.state, &mut state)?;
            let name = format!("rejected-{}-{}.tfstate", self.project.workspace, stored.state.serial);
            let kept = rejected.map(|state| keep_state(self.runner.context(), &name, &state)).transpose()?;
            store.checkpoint(&state, &interrupted).await?;
            Ok(kept)
        };
        self.locked(locking, recover).await
    }

    async fn locked<T>(
        &self,
        locking: Locking,
        work: impl AsyncFnOnce(&mut dyn Store) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostics> {
        let backend = self.project.backend(self.runner.context()).await?;
        Ok(with_lock(self.runner.context(), &*backend, locking, work).await?)
    }
}

fn identity_at(state: &State, addr: &ObjectAddr) -> Option<(String, String)> {
    state.objects.get(addr).map(|object| identity(addr, object))
}

/// Fails if `new` lacks a result that only the journal after `checkpoint` has.
fn check_nothing_is_forgotten(checkpoint: &State, recovered: &Recovered, new: &State) -> Result<(), Diagnostic> {
    let is_forgotten = |addr: &&ObjectAddr| {
        let [before, journalled, pushed] =
            [checkpoint, &recovered.state, new].map(|state| state.objects.get(*addr).map(|object| plain(object)));
        if journalled.is_none() || pushed == journalled {
            return false;
        }
        // An operation that has no end in the journal may have given a rescued state another object.
        let is_open = recovered.interrupted.iter().any(|begun| begun.object == **addr);
        let is_another = identity_at(new, addr) != identity_at(&recovered.state, addr);
        pushed.is_none() || pushed == before || (is_another && !is_open)
    };
    recovered.replayed.iter().filter(|addr| addr.deposed.is_none()).find(is_forgotten).map_or(Ok(()), |addr| {
        let detail = format!(
            "The given state lacks {addr} as an interrupted run has left it in the journal. Pull the state again, or \
             use -force to forget that object."
        );
        Err(Diagnostic::error("Failed to write state", detail))
    })
}

/// Stores `state` as the successor of `stored`.
async fn save(store: &mut dyn Store, stored: &State, mut state: State, open: &[Interrupted]) -> Result<(), Diagnostic> {
    if state.lineage == stored.lineage || state.lineage.is_empty() {
        let wanted = state.serial;
        next_version(stored, &mut state)?;
        state.serial = state.serial.max(wanted);
    }
    Ok(store.checkpoint(&state, open).await?)
}
