//! Stores the results of a run that has no directory to leave them in, once its backend allows.

use std::time::Duration;

use terrane_engine::{Divergence, Interrupt, Merged, Side, Unsaved};
use terrane_model::{Diagnostic, State, Store, StoreError, Stored};
use terrane_store::{Backend, LockRequest, Purpose, is_transient};
use tokio::time::{sleep, timeout};

use super::Rescue;
use crate::access::give_version;
use crate::locking::Locked;

pub(super) const PAUSE: Duration = Duration::from_secs(5);
const SUMMARY: &str = "Failed to persist state to backend";

/// Gives the lock up, takes it again, and merges `unsaved` with what is stored by then. If that fails, results that are
/// kept outside the process are left to a later run. For any others it waits for a server that is away and for another
/// run's lock. Gives the state if it was stored, and an error that says what happened.
pub(crate) async fn store_late(
    rescue: &Rescue,
    mut locked: Option<Locked>,
    unsaved: &Unsaved,
    interrupt: &Interrupt,
) -> (Option<State>, Diagnostic) {
    let errors = loop {
        // Before the lock is free, so that the next run finds them. Even the journal may go, with its namespace.
        let keeping = match &rescue.kept {
            Some(kept) => Some(kept.keep(unsaved).await.map(|()| kept.place())),
            None => None,
        };
        if let Some(locked) = locked.take() {
            let _lost_or_expires = locked.release().await;
        }
        let error = match attempt(&*rescue.backend, unsaved).await {
            Ok((state, conflicts)) => {
                let detail =
                    format!("Its results were stored once the backend and the lock could be had again.{conflicts}");
                return (Some(state), Diagnostic::error("The run was cut short", detail));
            }
            Err(error) => error,
        };
        match keeping {
            Some(Ok(place)) => {
                let detail = format!("Its results are kept in {place}, and are stored before any later run.");
                return (None, Diagnostic::error(SUMMARY, detail));
            }
            _ if !unsaved.exceeds_journal() => {
                let detail = "The journal has every result, and the next run stores them.";
                return (None, Diagnostic::error(SUMMARY, detail));
            }
            // Even once the run is stopped: the outage may be why it was, and only this process has the results.
            Some(Err(failure)) if is_transient(&failure) => sleep(PAUSE).await,
            _ if is_transient(&error) && !interrupt.is_stopping() => {
                let _or_stopped = timeout(PAUSE, interrupt.stopped()).await;
            }
            keeping => break (error, keeping.and_then(Result::err)),
        }
    };
    let journal = unsaved.records.iter().skip(unsaved.journalled).cloned().collect();
    let lost = Divergence::of(&Stored { state: State::default(), journal }, false).differences;
    let lost: String = lost.iter().map(|it| format!("\n  {}: {}", it.instance, it.description)).collect();
    let mut failure = Diagnostic { summary: SUMMARY.into(), ..Diagnostic::from(errors.0) };
    if let Some(error) = errors.1 {
        failure.detail += &format!("; {}", Diagnostic::from(error).detail);
    }
    failure.detail += &format!("\n\nThese results are not in the state:{lost}");
    (None, failure)
}

async fn attempt(backend: &dyn Backend, unsaved: &Unsaved) -> Result<(State, String), StoreError> {
    let mut store = backend.lock(&LockRequest::new(Purpose::Apply, Duration::ZERO)).await?;
    let merged = async {
        let (stored, diverged) = store.load_diverged().await?;
        merge(store.as_mut(), &stored, diverged, unsaved).await
    };
    let merged = merged.await;
    let _expires = store.unlock().await;
    merged
}

/// Nobody is there to ask, so a conflict leaves the state as it is, and the other object is named in the text.
pub(super) async fn merge(
    store: &mut dyn Store,
    stored: &Stored,
    diverged: bool,
    unsaved: &Unsaved,
) -> Result<(State, String), StoreError> {
    let disagreement = || StoreError::Diverged { journal: "the backend's journal".into() };
    let mut divergence = Divergence::of_unsaved(stored, diverged, unsaved).ok_or_else(disagreement)?;
    let mut detail = String::new();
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
