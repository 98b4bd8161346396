//! How many reads a window lets run at once.
//!
//! A provider that is throttled sleeps and tries again, and says nothing of it. From outside that is a read which is
//! *late*: it takes far longer than is usual for its resource type. A machine without a free core makes all reads a
//! little slower instead. So the size shrinks when reads are late, stays while they are slower or the provider
//! keeps the cores busy, and otherwise grows.

use std::collections::HashMap;
use std::time::Duration;

use terrane_model::value::Str;
use terrane_model::{Mode, ResourceAddr};

use super::cores::Cores;
use crate::DEFAULT_PARALLELISM;

/// As many as OpenTofu runs at once. What a read says among so few is believed.
pub(super) const CALM: usize = DEFAULT_PARALLELISM.get();
/// Enough for a small state to be read in two rounds, and few enough for the burst that most rate limits allow.
const FIRST: usize = 24;
const MOST: usize = 256;
/// By this factor the size grows in a round until it first has to shrink, and it never shrinks by more.
const STEP: usize = 3;
/// After it has shrunk, it takes this many good rounds to double.
const DOUBLING: usize = 16;
/// The size shrinks if more than one read in this many is late.
const TOLERATED: usize = 10;
/// The size does not grow while reads take this many times as long as usual.
const SLOWER: f64 = 1.25;
/// A read that is this quick waits for a core and not for a network, so that more at once would gain nothing.
const LOCAL: Duration = Duration::from_millis(20);
/// A provider sleeps at least this long before it tries again.
const SHORTEST_SLEEP: Duration = Duration::from_millis(200);
/// What is usual is learned from this many reads. Learning on would take a slow rise for normal.
const SAMPLES: u32 = 32;

/// Reads of one kind are expected to take about equally long.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Kind {
    type_name: Str,
    /// The name of a data source's block. One such as `http` or `external` may do anything.
    block: Option<Str>,
}

impl Kind {
    pub(super) fn of(resource: &ResourceAddr) -> Self {
        Self {
            type_name: resource.type_name.clone(),
            block: (resource.mode == Mode::Data).then(|| resource.name.clone()),
        }
    }
}

/// How long the reads of one kind take when nothing holds them up.
#[derive(Clone, Copy, Default)]
struct Usual {
    samples: u32,
    mean: Duration,
    deviation: Duration,
    /// The longest that one was late although it ran alone.
    alone: Duration,
}

impl Usual {
    fn learn(&mut self, took: Duration) {
        self.samples += 1;
        let weight = self.samples.min(SAMPLES / 4);
        if self.samples > 1 {
            self.deviation = (self.deviation * (weight - 1) + self.mean.abs_diff(took)) / weight;
        }
        self.mean = (self.mean * (weight - 1) + took) / weight;
    }

    fn longest(&self) -> Duration {
        (self.mean + self.mean.max(self.deviation * 4).max(SHORTEST_SLEEP)).max(self.alone * 2)
    }
}

/// What has been seen since the size was last decided.
#[derive(Default)]
struct Round {
    number: u64,
    late: usize,
    /// The reads that began in this round and were not late: how many, how long they took, and how long is usual.
    in_time: usize,
    took: Duration,
    usual: Duration,
    /// A read has had to wait for a place.
    was_full: bool,
}

pub(super) struct Size {
    now: usize,
    usual: HashMap<Kind, Usual>,
    round: Round,
    shrunk: Option<Shrunk>,
}

/// The last time that the size has shrunk.
struct Shrunk {
    to: usize,
    /// The round that began then. Earlier reads were late because of a size that is gone.
    round: u64,
    /// The rounds since then in which all went well.
    good_rounds: usize,
    /// The first of the latest rounds with a size of one.
    single: u64,
}

impl Default for Size {
    fn default() -> Self {
        Self { now: FIRST, usual: HashMap::new(), round: Round::default(), shrunk: None }
    }
}

impl Size {
    pub(super) fn get(&self) -> usize {
        self.now
    }

    /// The round that a read belongs to if it begins now.
    pub(super) fn round(&self) -> u64 {
        self.round.number
    }

    /// If a read of `kind` that has taken `so_far` is late, by how much it is over the usual time.
    pub(super) fn lateness(&self, kind: &Kind, so_far: Duration) -> Option<Duration> {
        self.usual.get(kind).filter(|usual| so_far > usual.longest()).map(|usual| so_far - usual.mean)
    }

    pub(super) fn note_full(&mut self) {
        self.round.was_full = true;
    }

    /// Counts a read that began in `round` as late. It need not have ended.
    pub(super) fn note_late(&mut self, round: u64) {
        self.round.late += usize::from(self.is_since_shrinking(round));
    }

    /// Learns from a read that began in `round`, and has found its object.
    pub(super) fn note_answer(&mut self, kind: &Kind, round: u64, took: Duration, is_late: bool) {
        let usual = self.usual.entry(kind.clone()).or_default();
        if is_late && self.now == 1 && self.shrunk.as_ref().is_some_and(|shrunk| shrunk.single <= round) {
            // Shrinking has not helped, so such reads are slow by themselves.
            *usual = Usual { alone: took, ..Usual::default() };
            return self.restart_at(CALM);
        }
        if !is_late && usual.samples < SAMPLES {
            usual.learn(took);
        }
        if !is_late && round == self.round.number {
            self.round.in_time += 1;
            self.round.took += took;
            self.round.usual += usual.mean;
        }
    }

    /// Ends the round, if enough of it has been seen. The size passes [`CALM`] only if it `may_press`.
    pub(super) fn decide(&mut self, cores: &Cores, may_press: bool) {
        let Round { late, in_time, took, usual, was_full, .. } = self.round;
        if late * TOLERATED > self.now.max(in_time + late) {
            // Late reads are asleep, so the others show how many the cloud takes at once.
            let awake = self.now.saturating_sub(late);
            self.restart_at(awake.max(self.now / STEP));
        } else if in_time * 4 >= self.now * 3 {
            let is_as_quick = took < usual.mul_f64(SLOWER) && late * TOLERATED * 2 <= self.now;
            if was_full && is_as_quick && took > LOCAL * in_time as u32 && cores.are_free() {
                self.grow(if may_press { MOST } else { CALM });
            }
            self.next_round();
        }
    }

    pub(super) fn shrink_to_calm(&mut self) {
        if self.now > CALM {
            self.restart_at(CALM);
        }
    }

    /// Halves the size because a read that began in `round` was refused, unless it has shrunk since then.
    pub(super) fn halve(&mut self, round: u64) {
        if self.is_since_shrinking(round) {
            self.restart_at(self.now / 2);
        }
    }

    fn is_since_shrinking(&self, round: u64) -> bool {
        self.shrunk.as_ref().is_none_or(|shrunk| round >= shrunk.round)
    }

    /// A limit that it has met is probably still there. So it stays near for some rounds, and then leaves ever faster,
    /// as TCP's CUBIC does.
    fn grow(&mut self, most: usize) {
        let wanted = self.shrunk.as_mut().map_or(MOST, |shrunk| {
            shrunk.good_rounds = (shrunk.good_rounds + 1).min(DOUBLING * 8);
            shrunk.to + shrunk.to * shrunk.good_rounds.pow(3) / DOUBLING.pow(3)
        });
        self.now = wanted.min(self.now * STEP).min(most);
    }

    fn restart_at(&mut self, size: usize) {
        self.next_round();
        let single = self.shrunk.as_ref().filter(|_| self.now == 1).map_or(self.round.number, |shrunk| shrunk.single);
        self.now = size.max(1);
        self.shrunk = Some(Shrunk { to: self.now, round: self.round.number, good_rounds: 0, single });
    }

    fn next_round(&mut self) {
        self.round = Round { number: self.round.number + 1, ..Round::default() };
    }
}
