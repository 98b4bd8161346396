//! Whether a provider leaves cores free.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use terrane_model::Provider;
use tokio::time::Instant;

/// With more than this share of the cores in use, more reads would mostly wait for them. Each may be a whole program, as
/// those of the `external` provider are, and so take much memory meanwhile.
const BUSY: f64 = 0.6;

pub(super) struct Cores {
    provider: Arc<dyn Provider>,
    /// The time of the last look, and the provider's CPU time then.
    last: Mutex<(Instant, Option<Duration>)>,
}

impl Cores {
    pub(super) fn new(provider: Arc<dyn Provider>) -> Self {
        Self { last: Mutex::new((Instant::now(), provider.cpu_time_per_core())), provider }
    }

    /// Whether they have been since the last call. They are taken to be if the provider cannot tell.
    pub(super) fn are_free(&self) -> bool {
        let used = self.provider.cpu_time_per_core();
        let (then, used_then) = std::mem::replace(&mut *self.last.lock(), (Instant::now(), used));
        used.zip(used_then).is_none_or(|(now, before)| now.saturating_sub(before) < then.elapsed().mul_f64(BUSY))
    }
}
