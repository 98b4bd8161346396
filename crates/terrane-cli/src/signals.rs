//! Turns Ctrl-C and SIGTERM into an orderly end.

use std::time::Duration;

use terrane_run::Interrupt;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::time::timeout;

/// How long running calls may go on undisturbed. Kubernetes waits 30 seconds before it kills.
const GRACE: Duration = Duration::from_secs(10);
/// How long they have to answer once the user has asked twice.
const LAST_CHANCE: Duration = Duration::from_secs(5);

pub(crate) struct Signals {
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    pub(crate) fn listen() -> std::io::Result<Self> {
        Ok(Self { interrupt: signal(SignalKind::interrupt())?, terminate: signal(SignalKind::terminate())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.interrupt.recv() => {}
            _ = self.terminate.recv() => {}
        }
    }

    /// Passes signals on to the run. Completes when the user will wait for it no longer.
    pub(crate) async fn forward(mut self, interrupt: &Interrupt, tell: impl Fn(&str)) {
        self.next().await;
        interrupt.drain();
        tell("Interrupt received. Nothing new starts; waiting for running operations. Interrupt again to cancel them.");
        let insisted = timeout(GRACE, self.next()).await.is_ok();
        interrupt.stop();
        let why = if insisted { "Interrupted again" } else { "They are taking too long" };
        tell(&format!("{why}. Asking providers to cancel running operations..."));
        if !insisted {
            self.next().await;
        }
        tokio::time::sleep(LAST_CHANCE).await;
    }
}
