//! Plans with schemas from a restored cache, while the providers are asked whether those are right.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use terrane_engine::Interrupt;
use terrane_model::{Event, Observer};

use crate::Runner;

impl Runner {
    /// Awaits `work`, which changes nothing, and lets it use unverified schemas meanwhile. If one of those was wrong it
    /// gives nothing: the observer has then heard nothing of the work, and its providers have ended. `end_work`
    /// is raised as soon as that is known.
    pub(crate) async fn with_guesses<T>(&self, work: impl Future<Output = T>, end_work: &Interrupt) -> Option<T> {
        let plugins = &self.installed.plugins;
        // What a caller has put around the providers might keep a wrong schema.
        if self.wraps_providers() || !plugins.guess_schemas().await {
            return Some(work.await);
        }
        self.progress.hold();
        let confirm = async {
            let is_right = tokio::select! {
                is_right = plugins.confirm_guesses() => is_right,
                () = self.context().interrupt.requested() => false,
            };
            if is_right {
                self.progress.release();
            } else {
                end_work.drain();
            }
            is_right
        };
        // The work is awaited even after a wrong guess, so that it closes its ephemeral resources.
        let (outcome, is_right) = tokio::join!(work, confirm);
        if is_right {
            return Some(outcome);
        }
        plugins.restart().await;
        self.progress.discard();
        tracing::trace!(target: "profile", discarded_plans = 1_u64);
        None
    }
}

/// Passes events on to an observer and the log, or holds them back. An event shows an object's id unless the
/// schema says that it is sensitive.
pub(crate) struct Progress {
    observer: Arc<dyn Observer>,
    held: Mutex<Option<Vec<Event>>>,
}

impl Progress {
    pub(crate) fn new(observer: &Arc<dyn Observer>) -> Self {
        Self { observer: Arc::clone(observer), held: Mutex::default() }
    }

    fn held(&self) -> MutexGuard<'_, Option<Vec<Event>>> {
        self.held.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn hold(&self) {
        *self.held() = Some(Vec::new());
    }

    fn release(&self) {
        // The lock is kept, so that no later event overtakes these.
        let mut held = self.held();
        held.take().into_iter().flatten().for_each(|event| self.pass_on(event));
    }

    fn pass_on(&self, event: Event) {
        if let Event::Started { object, operation, .. } | Event::Finished { object, operation, .. } = &event {
            tracing::info!(%object, ?operation, finished = matches!(event, Event::Finished { .. }));
        }
        self.observer.event(event);
    }

    fn discard(&self) {
        *self.held() = None;
    }
}

impl Observer for Progress {
    fn event(&self, event: Event) {
        if let Some(held) = &mut *self.held() {
            return held.push(event);
        }
        self.pass_on(event);
    }
}
