//! When the next checkpoint is due.
//!
//! Each one writes the whole state, so the pauses grow with its size. What they cost is then in proportion to the time
//! that a run takes, and not to the square of its objects.

use std::time::Duration;

use terrane_model::{Attributes, State};
use tokio::time::Instant;

/// The bytes a second that checkpoints may take when only time makes them due.
const RATE: u32 = 256 << 10;
/// Other tools see only checkpoints, so one is made after this long without a record,
const QUIET: Duration = Duration::from_secs(2);
/// and in a busy run when a result is this old.
const BUSY: Duration = Duration::from_secs(10);
/// The same two for results that count only once a checkpoint has them.
const QUIET_WHILE_AWAITED: Duration = Duration::from_millis(250);
const BUSY_WHILE_AWAITED: Duration = Duration::from_secs(1);
/// How long it may take until a free slot's next operation has begun.
const HANDOVER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Pace {
    /// How long a checkpoint takes at [`RATE`].
    cost: Duration,
    /// When the first result came that no checkpoint has, and when the last record did.
    unsaved: Option<(Instant, Instant)>,
}

impl Pace {
    /// For the time after `state` has been stored.
    pub(super) fn after(state: &State) -> Self {
        const OBJECT: usize = 150;
        const NAME: usize = 30;
        let sizes = state.objects.values().map(|object| {
            let attributes = match &object.attributes {
                Attributes::Json(text) => text.len(),
                Attributes::Flat(attributes) => attributes.len() * NAME,
            };
            (OBJECT + attributes + object.private.len() + object.dependencies.len() * NAME) as u64
        });
        Self { cost: Duration::from_secs(sizes.sum()) / RATE, unsaved: None }
    }

    /// How long a connection with an eighth of [`RATE`] takes to send that state.
    pub(super) fn slowest_upload(&self) -> Duration {
        self.cost * 8
    }

    /// Records have been written.
    pub(super) fn note(&mut self, has_result: bool) {
        let now = Instant::now();
        match &mut self.unsaved {
            Some((_, last)) => *last = now,
            None if has_result => self.unsaved = Some((now, now)),
            None => {}
        }
    }

    pub(super) fn due(&self) -> Option<Instant> {
        let (first, last) = self.unsaved?;
        Some((last + QUIET.max(self.cost)).min(first + BUSY.max(self.cost)))
    }

    /// Steps are waiting for the checkpoint. While all `slots` are busy that costs nothing, so results are gathered.
    /// With few operations `running`, the results' dependents may be all that is left to do.
    pub(super) fn due_while_awaited(&self, running: usize, slots: usize) -> Option<Instant> {
        let (first, last) = self.unsaved?;
        let latest = first + BUSY_WHILE_AWAITED.max(self.cost);
        if running >= slots {
            return Some(latest);
        }
        let quiet = if running == 0 { HANDOVER } else { QUIET_WHILE_AWAITED };
        Some(latest.min(last + quiet + self.cost / 32))
    }
}
