//! Ending a run early without losing anything.

use tokio_util::sync::CancellationToken;

/// Asks an engine to end early. Clones share their effect.
#[derive(Clone, Debug, Default)]
pub struct Interrupt {
    draining: CancellationToken,
    stopping: CancellationToken,
    abandoning: CancellationToken,
}

impl Interrupt {
    /// Start nothing new. Running calls finish, and their results are saved.
    pub fn drain(&self) {
        self.draining.cancel();
    }

    /// Drain, and also ask providers to cut running calls short and end provisioners. What they answer is saved.
    pub fn stop(&self) {
        self.drain();
        self.stopping.cancel();
    }

    /// Stop, and wait no longer for the store either. The caller then gets the results as unsaved.
    pub fn abandon(&self) {
        self.stop();
        self.abandoning.cancel();
    }

    /// One that this one raises too, and that can be raised without this one.
    pub(crate) fn child(&self) -> Self {
        Self {
            draining: self.draining.child_token(),
            stopping: self.stopping.child_token(),
            abandoning: self.abandoning.child_token(),
        }
    }

    /// Whether an end has been asked for.
    pub fn is_requested(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// Completes once an end has been asked for.
    pub async fn requested(&self) {
        self.draining.cancelled().await;
    }

    /// Whether running calls are to be cut short.
    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Completes once running calls are to be cut short.
    pub async fn stopped(&self) {
        self.stopping.cancelled().await;
    }

    pub(crate) async fn abandoned(&self) {
        self.abandoning.cancelled().await;
    }
}
