//! Joins the [`Forecast`](super::forecast::Forecast) of an apply to its [`Slots`](super::slots::Slots) and its observer.

use std::fmt::Display;
use std::pin::pin;
use std::time::Duration;

use terrane_model::Event;

use super::Applier;
use super::slots::{Reservation, Slot};
use crate::session::{Outcome, work_on};

impl Applier<'_> {
    /// Awaits `walk`, and tells every second how much longer it will take.
    pub(super) async fn with_time_left<T>(&self, walk: impl Future<Output = T>) -> T {
        let mut told = None;
        let mut tell = |left: Option<Duration>| {
            if std::mem::replace(&mut told, left).or(left).is_some() {
                self.session.emit(Event::TimeLeft(left));
            }
        };
        let mut walk = pin!(walk);
        loop {
            match tokio::time::timeout(Duration::from_secs(1), &mut walk).await {
                Ok(result) => {
                    tell(None);
                    return result;
                }
                Err(_) => tell(self.forecast.time_left(self.session.engine.options.slots())),
            }
        }
    }

    /// Waits until `-parallelism` and the steps with longer paths allow work on one more object for the step `index`.
    pub(super) async fn slot(&self, index: usize) -> Outcome<Slot<'_>> {
        let slot = self.slots.take(self.forecast.from(index)).await;
        self.session.check_not_halted().map(|()| slot)
    }

    /// Does the `work` of a step that calls a provider, once it has a slot.
    pub(super) async fn in_slot<'s, F: Future<Output = Outcome<()>>>(
        &'s self,
        index: usize,
        reservation: Reservation<'_>,
        object: &impl Display,
        work: impl FnOnce(Slot<'s>) -> F,
    ) -> Outcome<()> {
        drop(reservation);
        let mut slot = self.slot(index).await?;
        let _reservation = slot.then_reserve(self.forecast.after(index));
        self.forecast.begin(index);
        work_on(object, || work(slot)).await
    }
}
