//! A plan's reads of objects and data sources. They mostly wait for a network, so they do not take the slots that other
//! work has. Each provider configuration has a [window](window::Window) instead, which finds its own [size](size::Size).

mod accounts;
mod calls;
mod cores;
mod repeats;
mod size;
mod window;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use terrane_model::value::Value;
use terrane_model::{Code, Diagnostics, Object, Provider, ProviderInstance, Reply, ResourceAddr};
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

pub use self::accounts::ReadWindows;
use self::cores::Cores;
use self::size::Kind;
pub(crate) use self::window::Turn;
use self::window::{User, Verdict, Window};
use crate::session::{Failed, Outcome, Session};

/// The reads of one provider instance in one plan, which take their places in the order of their coming.
pub(crate) struct Reader {
    provider: ProviderInstance,
    window: Arc<Window>,
    user: User,
    cores: Cores,
    line: tokio::sync::Mutex<()>,
    /// Lets only one read ahead stand in `line`, so that those which are due get past the others. A repeat waits here
    /// too, as it would hold them all up.
    line_ahead: tokio::sync::Mutex<()>,
    /// A call has failed under pressure.
    has_given_way: AtomicBool,
    /// The window's size as the profile last heard of it.
    size: AtomicUsize,
}

/// The right to make one read.
pub(crate) struct Place<'s> {
    session: &'s Session<'s>,
    reader: Arc<Reader>,
    /// Absent once the window has been left.
    id: Option<u64>,
    slot: Option<SemaphorePermit<'s>>,
}

/// A provider's reply to a read, which may yet be doubted.
pub(crate) struct Answer {
    pub(crate) reply: Reply<Object>,
    took: Duration,
}

impl Reader {
    pub(crate) fn new(
        windows: &ReadWindows,
        provider: &ProviderInstance,
        config: &Value,
        configured: Arc<dyn Provider>,
    ) -> Self {
        let window = windows.window(&provider.addr.source, config);
        Self {
            provider: provider.clone(),
            user: window.new_user(),
            window,
            cores: Cores::new(configured),
            line: tokio::sync::Mutex::default(),
            line_ahead: tokio::sync::Mutex::default(),
            has_given_way: AtomicBool::new(false),
            size: AtomicUsize::new(0),
        }
    }

    /// Waits until the reads ahead of earlier callers have all begun. The guard keeps later ones waiting.
    pub(crate) async fn turn_ahead(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.line_ahead.lock().await
    }

    /// Whether the plan asks no more than OpenTofu would from now on: it reads nothing ahead, and each read takes a slot.
    pub(crate) fn is_calm(&self) -> bool {
        self.has_given_way.load(Ordering::Relaxed) || self.window.is_refusing()
    }

    /// Waits until a read of `resource` may begin. The caller must not hold a slot.
    pub(crate) async fn enter<'s>(
        self: &Arc<Self>,
        session: &'s Session<'s>,
        resource: &ResourceAddr,
        turn: Turn,
    ) -> Outcome<Place<'s>> {
        let _first_in_line = self.line.lock().await;
        // `-parallelism` is a ceiling on all work together.
        let needs_slot = || session.engine.options.parallelism.is_some() || turn.is_repeat() || self.is_calm();
        let enter = async {
            loop {
                let slot = if needs_slot() { Some(session.slot().await?) } else { None };
                let place = self.place(session, self.user, resource, turn, slot).await?;
                if place.slot.is_some() || !needs_slot() {
                    return Ok(place);
                }
            }
        };
        Box::pin(enter).await
    }

    async fn place<'s>(
        self: &Arc<Self>,
        session: &'s Session<'s>,
        user: User,
        resource: &ResourceAddr,
        turn: Turn,
        slot: Option<SemaphorePermit<'s>>,
    ) -> Outcome<Place<'s>> {
        session.check_not_halted()?;
        let id = tokio::select! {
            biased;
            () = session.engine.options.interrupt.requested() => return session.check_not_halted().and(Err(Failed)),
            id = self.window.enter(user, Kind::of(resource), turn) => id,
        };
        self.report_size();
        Ok(Place { session, reader: Arc::clone(self), id: Some(id), slot })
    }

    /// Is told of a call that has failed. If pressure may be the cause, the window pauses and the plan is calm from now
    /// on: a provider that does not retry gives no warning. `ended` counts that call if it is no longer running.
    fn give_way(&self, session: &Session<'_>, ended: usize) -> bool {
        if session.engine.options.parallelism.is_none() && !self.is_calm() {
            self.window.note_others(session.busy_slots() + ended);
        }
        let has_pressed = self.window.has_pressed();
        if has_pressed && !self.has_given_way.swap(true, Ordering::Relaxed) {
            self.window.pause();
        }
        has_pressed
    }

    fn report_size(&self) {
        let size = self.window.size();
        if self.size.swap(size, Ordering::Relaxed) != size {
            tracing::trace!(target: "profile", window = %self.provider, size);
        }
    }

    fn report_loss(&self, lost: Duration) {
        tracing::trace!(target: "profile", window = %self.provider, lost_micros = lost.as_micros() as u64);
    }
}

impl Place<'_> {
    /// Awaits `read`, tells the window how it went, and frees the place.
    pub(crate) async fn read(mut self, read: impl Future<Output = Reply<Object>>) -> Answer {
        let began = Instant::now();
        let reply = read.await;
        let reader = &self.reader;
        let verdict = Verdict::of(&reply);
        if let Some(lateness) = self.id.take().and_then(|id| reader.window.leave(id, Some(verdict), &reader.cores)) {
            reader.report_loss(lateness);
        }
        if verdict == Verdict::Failed {
            reader.give_way(self.session, 1);
        }
        reader.report_size();
        Answer { reply, took: began.elapsed() }
    }
}

impl Drop for Place<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.id {
            self.reader.window.leave(id, None, &self.reader.cores);
        }
    }
}

/// Whether the provider's process has ended. Only one of its calls is told why, so that error must not be dropped.
pub(crate) fn has_crashed(diagnostics: &Diagnostics) -> bool {
    diagnostics.iter().any(|diagnostic| diagnostic.is(Code::ProviderCrash))
}
