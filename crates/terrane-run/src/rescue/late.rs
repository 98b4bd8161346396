//! Stores the results of a run that has no directory to leave them in, once its backend allows.

use std::time::Duration;

use terrane_engine::{Divergence, Interrupt, Merged, Side, Unsaved};
use terrane_model::{Diagnostic, State, Store, StoreError, Stored};
use terrane_store::{Backend, LockRequest, Purpose, may_pass};
use tokio::time::timeout;

use crate::state_access::give_version;

const PAUSE: Duration = Duration::from_secs(5);
const SUMMARY: &str = "Failed to persist state to backend";

/// Takes the lock again, and merges `unsaved` with what is stored by then. It waits for a server that is away and for
/// another run's lock until the run is stopped. Gives the state if it was stored, and an error that says what happened.
pub(crate) async fn store_late(
    backend: &dyn Backend,
    unsaved: &Unsaved,
    interrupt: &Interrupt,
) -> (Option<State>, Diagnostic) {
    let error = loop {
        match attempt(backend, unsaved).await {
            Ok((state, detail)) => return (Some(state), Diagnostic::error("The run was cut short", detail)),
            Err(_) if !unsaved.exceeds_journal() => {
                return (
                    None,
                    Diagnostic::error(SUMMARY, "The journal has every result, and the next run stores them."),
                );
            }
            Err(error) if may_pass(&error) && !interrupt.is_stopping() => {
                let _or_stopped = timeout(PAUSE, interrupt.stopped()).await;
            }
            Err(error) => break Diagnostic::from(error),
        }
    };
    let journal = unsaved.records.iter().skip(unsaved.journalled).cloned().collect();
    let lost = Divergence::of(&Stored { state: State::default(), journal }, false).differences;
    let lost: String = lost.iter().map(|it| format!("\n  {}: {}", it.instance, it.description)).collect();
    (None, Diagnostic::error(SUMMARY, format!("{}\n\nThese results are not in the state:{lost}", error.detail)))
}

async fn attempt(backend: &dyn Backend, unsaved: &Unsaved) -> Result<(State, String), StoreError> {
    let mut store = backend.lock(&LockRequest::new(Purpose::Apply, Duration::ZERO)).await?;
    let merged = merge(store.as_mut(), unsaved).await;
    let _expires = store.unlock().await;
    merged
}

/// Nobody is there to ask, so a conflict leaves the state as it is, and the other object is named.
async fn merge(store: &mut dyn Store, unsaved: &Unsaved) -> Result<(State, String), StoreError> {
    let (stored, diverged) = store.load_diverged().await?;
    let disagreement = || StoreError::Diverged { journal: "the backend's journal".into() };
    let mut divergence = Divergence::of_unsaved(&stored, diverged, unsaved).ok_or_else(disagreement)?;
    let mut detail = String::from("Its results were stored once the backend and the lock could be had again.");
    for conflict in divergence.differences.iter_mut().filter(|difference| difference.choice.is_none()) {
        conflict.choice = Some(Side::State);
        detail += &format!(
            "\n\nAnother run has written {} meanwhile: {}. The state was left as it is, and this run's object may \
             still exist.",
            conflict.instance, conflict.description
        );
    }
    let Merged { mut state, open, .. } = divergence.resolve().map_err(|_| disagreement())?;
    give_version(&stored.state, &mut state, unsaved.state.serial)?;
    store.checkpoint(&state, &open).await?;
    Ok((state, detail))
}
