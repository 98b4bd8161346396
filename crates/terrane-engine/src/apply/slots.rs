//! Gives the slots of an apply to the steps with the longest paths behind them.
//!
//! The next step of a chain is not ready at the moment that the last gives up its slot: a result must reach the journal,
//! and a block be evaluated. If the slot went to any ready step meanwhile, the chain would wait at each of its links. So
//! a step that needs no slot, or none any more, keeps one free for what comes after it, if that is more urgent.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::oneshot;
use tokio::time::Instant;

/// A reservation lapses after this long. Some backends take a result only once a minute.
const LONGEST_RESERVATION: Duration = Duration::from_secs(2);

/// The longer path comes first. Among equals a step that is ready does, and then the earlier.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    length: Reverse<u64>,
    is_reservation: bool,
    number: u64,
}

pub(super) struct Slots(Mutex<Line>);

enum Claim {
    /// A step waits to be told that it has its slot.
    Ready(oneshot::Sender<()>),
    ReservedSince(Instant),
}

struct Line {
    free: usize,
    claims: BTreeMap<Rank, Claim>,
    claims_made: u64,
}

/// Keeps a slot from steps with shorter paths, until it is dropped.
pub(super) struct Reservation<'a>(&'a Slots, Rank);

/// The right to work on one object.
pub(super) struct Slot<'a> {
    slots: &'a Slots,
    /// The reservation that begins when the slot is given up.
    then: Option<Rank>,
}

impl Slots {
    pub(super) fn new(count: usize) -> Self {
        Self(Mutex::new(Line { free: count, claims: BTreeMap::new(), claims_made: 0 }))
    }

    /// Awaits `walk`, which must hold all users of the slots. They are given out only when it has nothing else to do,
    /// so that every step which has become ready has made its claim. Reservations lapse only if this is polled now and then.
    pub(super) async fn serve<T>(&self, walk: impl Future<Output = T>) -> T {
        let mut walk = pin!(walk);
        poll_fn(|context| {
            let result = walk.as_mut().poll(context);
            self.0.lock().give_out();
            result
        })
        .await
    }

    pub(super) fn reserve(&self, length: u64) -> Reservation<'_> {
        let mut line = self.0.lock();
        let rank = line.rank(length, true);
        line.claims.insert(rank, Claim::ReservedSince(Instant::now()));
        Reservation(self, rank)
    }

    /// Waits for a slot, for a step that begins a path of `length`. It must be awaited to its end.
    pub(super) async fn take(&self, length: u64) -> Slot<'_> {
        let (tell, told) = oneshot::channel();
        let rank = self.0.lock().rank(length, false);
        self.0.lock().claims.insert(rank, Claim::Ready(tell));
        let _given = told.await;
        Slot { slots: self, then: None }
    }
}

impl<'a> Slot<'a> {
    /// A reservation that begins only when this slot is given up. It must outlive the slot.
    pub(super) fn then_reserve(&mut self, length: u64) -> Reservation<'a> {
        Reservation(self.slots, *self.then.insert(self.slots.0.lock().rank(length, true)))
    }
}

impl Line {
    fn rank(&mut self, length: u64, is_reservation: bool) -> Rank {
        self.claims_made += 1;
        Rank { length: Reverse(length), is_reservation, number: self.claims_made }
    }

    fn give_out(&mut self) {
        let is_lapsed =
            |claim: &Claim| matches!(claim, Claim::ReservedSince(it) if it.elapsed() >= LONGEST_RESERVATION);
        let first = self.claims.iter().filter(|(_, claim)| !is_lapsed(claim)).take(self.free);
        let ready: Vec<_> = first.map(|(rank, _)| *rank).filter(|rank| !rank.is_reservation).collect();
        for rank in ready {
            if let Some(Claim::Ready(tell)) = self.claims.remove(&rank) {
                self.free -= usize::from(tell.send(()).is_ok());
            }
        }
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        self.0.0.lock().claims.remove(&self.1);
    }
}

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        let mut line = self.slots.0.lock();
        line.free += 1;
        line.claims.extend(self.then.map(|rank| (rank, Claim::ReservedSince(Instant::now()))));
    }
}
