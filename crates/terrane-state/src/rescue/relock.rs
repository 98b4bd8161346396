//! Stores the results of a run that has no directory to leave them in, once its backend allows.

use std::time::Duration;

use terrane_engine::{Divergence, Interrupt, Merged, Side, Unsaved};
use terrane_model::{Diagnostic, State, Store, StoreError, Stored};
use terrane_store::{Backend, LockRequest, Purpose, is_transient};
use tokio::time::{sleep, timeout};

use super::Rescue;
use crate::access::advance_serial_after_merge;
use crate::locking::Locked;

pub(super) const RETRY_PAUSE: Duration = Duration::from_secs(5);
const SUMMARY: &str = "Failed to persist state to backend";

/// Gives the lock up, takes it again, and merges `unsaved` with what is stored by then. If that fails, results that the
/// rescue store or the journal has are left to a later run. For any others it waits while the backend is unavailable or
/// locked. Gives the state if it was stored, and an error that says what happened.
pub(crate) async fn relock_and_store(
    rescue: &Rescue,
    mut locked: Option<Locked>,
    unsaved: &Unsaved,
    interrupt: &Interrupt,
) -> (Option<State>, Diagnostic) {
    let (backend_error, rescue_error) = loop {
        // The results are rescued before the lock is released, so that the next run finds them. The journal is not
        // enough, as it goes if its namespace is deleted.
        let rescued = match &rescue.external {
            Some(external) => Some(external.keep(unsaved).await.map(|()| external.place())),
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
        match rescued {
            Some(Ok(place)) => {
                let detail = format!("Its results are kept in {place}, and are stored before any later run.");
                return (None, Diagnostic::error(SUMMARY, detail));
            }
            _ if !unsaved.exceeds_journal() => {
                let detail = "The journal has every result, and the next run stores them.";
                return (None, Diagnostic::error(SUMMARY, detail));
            }
            // This retries even after an interrupt, which the outage may have caused: only this process has the
            // results.
            Some(Err(failure)) if is_transient(&failure) => sleep(RETRY_PAUSE).await,
            _ if is_transient(&error) && !interrupt.is_stopping() => {
                let _or_stopped = timeout(RETRY_PAUSE, interrupt.stopped()).await;
            }
            rescued => break (error, rescued.and_then(Result::err)),
        }
    };
    let journal = unsaved.records.iter().skip(unsaved.journalled).cloned().collect();
    let lost = Divergence::of(&Stored { state: State::default(), journal }, false).differences;
    let lost: String = lost.iter().map(|it| format!("\n  {}: {}", it.instance, it.description)).collect();
    let mut failure = Diagnostic { summary: SUMMARY.into(), ..Diagnostic::from(backend_error) };
    if let Some(error) = rescue_error {
        failure.detail += &format!("; {}", Diagnostic::from(error).detail);
    }
    failure.detail += &format!("\n\nThese results are not in the state:{lost}");
    (None, failure)
}

/// Locks the state without waiting, [merges](merge) `unsaved` into it, and unlocks it.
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

/// Merges `unsaved` into the locked state. Nobody can be asked, so the stored object wins each conflict. Gives the new
/// state, and a text that names the conflicts.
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
    advance_serial_after_merge(&stored.state, &mut state, unsaved.state.serial)?;
    store.checkpoint(&state, &open).await?;
    Ok((state, detail))
}
