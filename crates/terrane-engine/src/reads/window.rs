//! The reads that are running against one account, and when another may begin.

use std::collections::VecDeque;
use std::time::Duration;

use parking_lot::Mutex;
use terrane_model::{Object, Reply};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::cores::Cores;
use super::size::{CALM, Kind, Size};

/// How long a rate limit is given to recover.
pub(super) const REST: Duration = Duration::from_secs(1);
/// Reads that hang for this long no longer keep a run from having [`CALM`] of its own.
const STUCK: Duration = Duration::from_secs(10);
/// How long it is remembered that the cloud has refused a call. An operator's plans may keep a window for days.
const MEMORY: Duration = Duration::from_mins(5);

/// Why a read is made.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Turn {
    /// The plan has not come to its object yet.
    Ahead,
    /// The plan is waiting for it.
    Due,
    /// An earlier answer is doubted. It begins once the cloud has been asked no more than OpenTofu would ask it for
    /// `rest`, and keeps it so.
    Repeat { rest: Duration },
}

impl Turn {
    pub(super) fn is_repeat(self) -> bool {
        matches!(self, Self::Repeat { .. })
    }
}

/// What a read has said.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Verdict {
    Found,
    Gone,
    Failed,
}

impl Verdict {
    pub(super) fn of(reply: &Reply<Object>) -> Self {
        match reply.value.as_ref().filter(|_| !reply.diagnostics.has_errors()) {
            Some(object) if object.value.is_null() => Self::Gone,
            Some(_) => Self::Found,
            None => Self::Failed,
        }
    }
}

/// Tells the users of a window apart. Each has at most one read waiting.
pub(super) type User = u64;

struct Running {
    id: u64,
    user: User,
    kind: Kind,
    turn: Turn,
    round: u64,
    began: Instant,
    is_late: bool,
}

/// Several runs may share one, each on a thread and a runtime of its own.
#[derive(Default)]
pub(super) struct Window {
    state: Mutex<State>,
    changed: Notify,
}

#[derive(Default)]
struct State {
    size: Size,
    /// In the order in which they began.
    running: Vec<Running>,
    waiting: VecDeque<(User, Turn)>,
    /// The last id that a read or a user was given.
    last_id: u64,
    /// When the cloud was last asked more than OpenTofu would: more than [`CALM`] reads at once, or one ahead.
    pressed_until: Option<Instant>,
    paused_until: Option<Instant>,
    /// The answers that a repeat has shown to be wrong, each with the last time. The cloud does refuse calls then, and
    /// the provider gives up.
    disproved: Vec<(Verdict, Instant)>,
}

impl Window {
    pub(super) fn new_user(&self) -> User {
        self.state.lock().new_id()
    }

    pub(super) fn size(&self) -> usize {
        self.state.lock().size.get()
    }

    /// Whether the cloud has been asked more at once than OpenTofu would ask it.
    pub(super) fn has_pressed(&self) -> bool {
        self.state.lock().pressed_until.is_some()
    }

    /// Is told of `others`, the calls that are running beside the reads.
    pub(super) fn note_others(&self, others: usize) {
        let mut state = self.state.lock();
        if state.running.len() + others > CALM {
            state.pressed_until = Some(Instant::now());
        }
    }

    /// Lets no read begin while a rate limit recovers.
    pub(super) fn pause(&self) {
        self.state.lock().paused_until = Some(Instant::now() + REST);
    }

    /// Is told that a repeat has succeeded after an answer like `verdict`. The window then stays at [`CALM`] or below.
    pub(super) fn disprove(&self, verdict: Verdict) {
        let mut state = self.state.lock();
        state.disproved.retain(|(earlier, _)| *earlier != verdict);
        state.disproved.push((verdict, Instant::now()));
        state.size.shrink_to_calm();
    }

    pub(super) fn has_disproved(&self, verdict: Verdict) -> bool {
        self.state.lock().has_disproved(verdict)
    }

    /// Whether repeats have lately helped.
    pub(super) fn is_refusing(&self) -> bool {
        !self.state.lock().disproved.is_empty()
    }

    /// Waits for a place, and gives the id with which to [leave](Self::leave) it. Users take turns.
    pub(super) async fn enter(&self, user: User, kind: Kind, turn: Turn) -> u64 {
        struct InLine<'a>(&'a Window, User);
        impl Drop for InLine<'_> {
            fn drop(&mut self) {
                self.0.state.lock().waiting.retain(|(user, _)| *user != self.1);
                self.0.changed.notify_waiters();
            }
        }

        self.state.lock().waiting.push_back((user, turn));
        let _in_line = InLine(self, user);
        loop {
            let changed = self.changed.notified();
            let look_again = {
                let mut state = self.state.lock();
                let now = Instant::now();
                if state.next_user(now) == Some(user) {
                    return state.begin(user, kind, turn, now);
                }
                state.size.note_full();
                state.next_change(turn, now)
            };
            match look_again {
                Some(time) => drop(tokio::time::timeout_at(time, changed).await),
                None => changed.await,
            }
        }
    }

    /// Frees a place. Without a `verdict` the read was not made, or its answer was not awaited. Gives by how much it
    /// was late, if it was.
    pub(super) fn leave(&self, id: u64, verdict: Option<Verdict>, cores: &Cores) -> Option<Duration> {
        let lateness = self.state.lock().end(id, verdict, cores, Instant::now());
        self.changed.notify_waiters();
        lateness
    }
}

impl State {
    fn new_id(&mut self) -> u64 {
        self.last_id += 1;
        self.last_id
    }

    fn has_disproved(&self, verdict: Verdict) -> bool {
        self.disproved.iter().any(|(disproved, _)| *disproved == verdict)
    }

    fn is_pressing(&self) -> bool {
        self.running.len() > CALM || self.running.iter().any(|read| read.turn == Turn::Ahead)
    }

    /// The first user in line whose read may begin. None gets past a repeat, which would otherwise wait for ever.
    fn next_user(&self, now: Instant) -> Option<User> {
        if self.paused_until.is_some_and(|until| now < until) {
            return None;
        }
        let stuck = self.running.partition_point(|read| now - read.began >= STUCK);
        let mut must_be_calm = self.running.iter().any(|read| read.turn.is_repeat());
        for &(user, turn) in &self.waiting {
            must_be_calm |= turn.is_repeat();
            let size = if must_be_calm { self.size.get().min(CALM) } else { self.size.get() };
            let has_few = || self.running.iter().filter(|read| read.user == user).count() < CALM;
            let fits = self.running.len() < size || self.running.len() - stuck < size && has_few();
            let is_its_time = match turn {
                Turn::Ahead => !must_be_calm,
                Turn::Due => true,
                Turn::Repeat { .. } => !self.is_pressing() && self.rested_at(turn).is_none_or(|time| now >= time),
            };
            if fits && is_its_time {
                return Some(user);
            }
        }
        None
    }

    fn rested_at(&self, turn: Turn) -> Option<Instant> {
        let Turn::Repeat { rest } = turn else { return None };
        Some(self.pressed_until? + rest)
    }

    /// When time alone may next let a read begin.
    fn next_change(&self, turn: Turn, now: Instant) -> Option<Instant> {
        let next_stuck = self.running.iter().map(|read| read.began + STUCK).find(|time| *time > now);
        [self.paused_until, self.rested_at(turn), next_stuck].into_iter().flatten().filter(|time| *time > now).min()
    }

    fn begin(&mut self, user: User, kind: Kind, turn: Turn, now: Instant) -> u64 {
        let id = self.new_id();
        self.running.push(Running { id, user, kind, turn, round: self.size.round(), began: now, is_late: false });
        self.note_pressure(now);
        id
    }

    fn note_pressure(&mut self, now: Instant) {
        if self.is_pressing() {
            self.pressed_until = Some(now);
        }
    }

    fn end(&mut self, id: u64, verdict: Option<Verdict>, cores: &Cores, now: Instant) -> Option<Duration> {
        self.note_pressure(now);
        self.find_late(now);
        self.disproved.retain(|(_, time)| now - *time < MEMORY);
        let read = self.running.remove(self.running.iter().position(|read| read.id == id)?);
        let took = now - read.began;
        let lateness = self.size.lateness(&read.kind, took);
        match verdict? {
            Verdict::Found => self.size.note_answer(&read.kind, read.round, took, lateness.is_some()),
            refusal if self.has_disproved(refusal) => self.size.halve(read.round),
            Verdict::Failed | Verdict::Gone => {}
        }
        self.size.decide(cores, self.disproved.is_empty());
        lateness
    }

    /// A sleeping read tells of throttling long before it ends.
    fn find_late(&mut self, now: Instant) {
        for read in self.running.iter_mut().filter(|read| !read.is_late) {
            if self.size.lateness(&read.kind, now - read.began).is_some() {
                read.is_late = true;
                self.size.note_late(read.round);
            }
        }
    }
}
