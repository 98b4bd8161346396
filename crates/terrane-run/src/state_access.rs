//! Reads and edits a state by itself, without providers and without the modules that the root calls.

use terrane_engine::next_version;
use terrane_model::{Diagnostic, Diagnostics, Recovered, State, Store};

use crate::runner::blocking;
use crate::{Input, Locking, Project, Runner};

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
        let mut store = self.runner.lock(&self.project, locking).await?;
        let edited = rewrite(store.as_mut(), edit).await;
        let unlocked = store.unlock().await;
        Ok(edited.and_then(|result| unlocked.map(|()| result).map_err(Diagnostic::from))?)
    }
}

async fn rewrite<T>(
    store: &mut dyn Store,
    edit: impl FnOnce(&mut State) -> Result<T, Diagnostic>,
) -> Result<T, Diagnostic> {
    let stored = store.load().await?;
    let Recovered { mut state, interrupted, .. } = stored.recover();
    let result = edit(&mut state)?;
    if state.lineage == stored.state.lineage || state.lineage.is_empty() {
        let wanted = state.serial;
        next_version(&stored.state, &mut state)?;
        state.serial = state.serial.max(wanted);
    }
    store.checkpoint(&state, &interrupted).await?;
    Ok(result)
}
