//! When the next checkpoint is due.
//!
//! A checkpoint writes the whole state, so the pauses between them grow with its size. Their total cost is then in
//! proportion to the time that a run takes, and not to the square of its objects.

use std::time::Duration;

use terrane_model::{Attributes, State};
use tokio::time::Instant;

/// The bytes a second that checkpoints may take when only time makes them due.
const RATE: u32 = 256 << 10;
/// Other tools see only checkpoints, so one is made after this long without a record.
const QUIET: Duration = Duration::from_secs(2);
/// While records keep coming, a checkpoint is made when the oldest unsaved result is this old.
const BUSY: Duration = Duration::from_secs(10);
/// [`QUIET`] when steps are waiting for the checkpoint, because the backend has no journal.
const QUIET_WHILE_AWAITED: Duration = Duration::from_millis(250);
/// [`BUSY`] in the same case.
const BUSY_WHILE_AWAITED: Duration = Duration::from_secs(1);
/// With nothing running, how long to wait in case the next operation is just about to begin.
const HANDOVER: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(super) struct Pace {
    /// How long a checkpoint takes at [`RATE`].
    cost: Duration,
    /// When the first result came that no checkpoint has, and when the last record did.
    unsaved: Option<(Instant, Instant)>,
}

impl Pace {
    /// The pace after a checkpoint of `state`, whose size is estimated without encoding it.
    pub(super) fn after(state: &State) -> Self {
        const BYTES_PER_OBJECT: usize = 150;
        const BYTES_PER_NAME: usize = 30;
        let sizes = state.objects.values().map(|object| {
            let attributes = match &object.attributes {
                Attributes::Json(text) => text.len(),
                Attributes::Flat(attributes) => attributes.len() * BYTES_PER_NAME,
            };
            (BYTES_PER_OBJECT + attributes + object.private.len() + object.dependencies.len() * BYTES_PER_NAME) as u64
        });
        Self { cost: Duration::from_secs(sizes.sum()) / RATE, unsaved: None }
    }

    /// How long a connection with an eighth of [`RATE`] takes to send that state.
    pub(super) fn slowest_upload(&self) -> Duration {
        self.cost * 8
    }

    /// Notes that records have been journalled. Only a result, and not a begun operation, makes a checkpoint due.
    pub(super) fn note(&mut self, has_result: bool) {
        let now = Instant::now();
        match &mut self.unsaved {
            Some((_, last)) => *last = now,
            None if has_result => self.unsaved = Some((now, now)),
            None => {}
        }
    }

    /// When the next checkpoint is due, if no step is waiting for it. Absent while every result is in the last one.
    pub(super) fn due(&self) -> Option<Instant> {
        let (first, last) = self.unsaved?;
        Some((last + QUIET.max(self.cost)).min(first + BUSY.max(self.cost)))
    }

    /// When the next checkpoint is due, if steps are waiting for it. While all `slots` are busy, the wait delays
    /// nothing, so results are gathered. With fewer operations `running`, the waiting steps' dependents may be all that
    /// is left to do, so it comes sooner.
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
