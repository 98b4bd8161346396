//! Copies states from one backend to another. The old ones stay.

use terrane_engine::next_version;
use terrane_model::{Diagnostic, Recovered, State, Store, StoreError};
use terrane_store::{DEFAULT_WORKSPACE, Workspaces};

use super::{back_up_displaced_state, open};
use crate::locking::with_lock;
use crate::{Locking, StateContext};

/// A state that the new backend lacks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Transfer {
    /// Its workspace in the old backend.
    pub from: String,
    /// Its workspace in the new one.
    pub to: String,
    /// How many managed objects it has.
    pub objects: usize,
    /// The serial of another state that the new backend has in its place, and whether that has the same lineage.
    pub replaces: Option<(u64, bool)>,
    /// What the new backend held when this was decided.
    found: State,
}

fn is_blank(state: &State) -> bool {
    state.objects.is_empty() && state.outputs.is_empty()
}

/// What a migration would copy. A backend without workspaces gets only the state of the `selected` one.
pub(super) async fn transfers(
    context: &StateContext,
    old: &dyn Workspaces,
    new: &dyn Workspaces,
    selected: &str,
) -> Result<Vec<Transfer>, Diagnostic> {
    let names: Vec<String> = if old.has_names() && !new.has_names() {
        vec![selected.into()]
    } else {
        std::iter::once(DEFAULT_WORKSPACE.into()).chain(old.names().await?).collect()
    };
    let mut all = Vec::new();
    for from in names {
        let (stored, diverged) = open(context, old, &from)?.read_diverged().await?;
        if diverged {
            return Err(StoreError::Diverged { journal: format!("the journal of the workspace {from:?}") }.into());
        }
        let Recovered { state, interrupted, .. } = stored.recover();
        let to = if new.has_names() { from.clone() } else { DEFAULT_WORKSPACE.into() };
        if is_blank(&state) && interrupted.is_empty() && to == DEFAULT_WORKSPACE {
            continue;
        }
        let found = open(context, new, &to)?.read().await?.recover().state;
        // The old and the new backend may be the same place, reached with other credentials or locks.
        let is_there = found.lineage == state.lineage && found.same_content(&state);
        if !(is_there || is_blank(&state) && !found.lineage.is_empty()) {
            let replaces = (!is_blank(&found)).then(|| (found.serial, found.lineage == state.lineage));
            all.push(Transfer { from, to, objects: state.managed().count(), replaces, found });
        }
    }
    Ok(all)
}

impl Transfer {
    /// Copies the state under both locks. One that it replaces is kept in `.terraform`.
    pub(super) async fn copy(
        &self,
        context: &StateContext,
        (old, new): (&dyn Workspaces, &dyn Workspaces),
        locking: Locking,
    ) -> Result<(), Diagnostic> {
        let source = open(context, old, &self.from)?;
        let destination = open(context, new, &self.to)?;
        let copy = async |source: &mut dyn Store| {
            let recovered = source.load().await?.recover();
            with_lock(context, &*destination, locking, async |store: &mut dyn Store| {
                self.put(context, store, recovered).await
            })
            .await
        };
        with_lock(context, &*source, locking, copy).await
    }

    async fn put(&self, context: &StateContext, store: &mut dyn Store, recovered: Recovered) -> Result<(), Diagnostic> {
        let Recovered { mut state, interrupted, replayed } = recovered;
        let found = store.load().await?.recover().state;
        if !found.same_content(&self.found) {
            let detail = format!("Someone has written the state of {:?} in the new backend meanwhile.", self.to);
            return Err(Diagnostic::error("Failed to migrate the state", detail));
        }
        if self.replaces.is_some() {
            back_up_displaced_state(context, &format!("replaced-{}-{}", self.to, found.serial), &found)?;
        }
        state.serial += u64::from(!replayed.is_empty());
        if state.lineage.is_empty() {
            next_version(&State::default(), &mut state)?;
        } else if state.lineage == found.lineage {
            state.serial = state.serial.max(found.serial + 1);
        }
        Ok(store.checkpoint(&state, &interrupted).await?)
    }
}
