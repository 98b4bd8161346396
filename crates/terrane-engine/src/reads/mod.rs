//! A plan's reads of objects and data sources. They mostly wait for a network, so they do not take the slots that other
//! work has. Each provider configuration has a [window](window::Window) instead, which finds its own [size](size::Size).
//!
//! Some providers fail when they are throttled, and some then say that the object is gone. So once a cloud has been
//! asked more at once than OpenTofu would ask it, such an answer counts only when a calm repeat has given it too.

mod accounts;
mod calls;
mod cores;
mod size;
mod window;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use terrane_model::value::Value;
use terrane_model::{Code, Diagnostics, Object, Provider, ProviderInstance, Reply, ResourceAddr};
use tokio::sync::SemaphorePermit;
use tokio::time::Instant;

pub use self::accounts::ReadWindows;
use self::cores::Cores;
pub(crate) use self::window::Turn;
use self::window::{REST, User, Verdict, Window};
use crate::session::{Failed, Outcome, Session};

/// How often a read is repeated at most, if repeats have helped others. Otherwise it is repeated once.
const MOST_REPEATS: u32 = 5;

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
    /// The window's size as the profile last heard of it.
    size: AtomicUsize,
}

/// The right to make one read.
pub(crate) struct Place<'s> {
    reader: Arc<Reader>,
    /// Absent once the window has been left.
    id: Option<u64>,
    _slot: Option<SemaphorePermit<'s>>,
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
            size: AtomicUsize::new(0),
        }
    }

    /// Waits until the reads ahead of earlier callers have all begun. The guard keeps later ones waiting.
    pub(crate) async fn turn_ahead(&self) -> tokio::sync::MutexGuard<'_, ()> {
        self.line_ahead.lock().await
    }

    /// Whether the cloud has refused so much that it is better to read in the order of the graph.
    pub(crate) fn has_given_way(&self) -> bool {
        self.window.has_given_way()
    }

    /// Waits until a read of `resource` may begin. The caller must not hold a slot.
    pub(crate) async fn enter<'s>(
        self: &Arc<Self>,
        session: &'s Session<'_>,
        resource: &ResourceAddr,
        turn: Turn,
    ) -> Outcome<Place<'s>> {
        let _first_in_line = self.line.lock().await;
        let enter = async {
            let options = &session.engine.options;
            session.check_not_halted()?;
            // `-parallelism` is a ceiling on all work together.
            let slot = if options.parallelism.is_some() { Some(session.slot().await?) } else { None };
            let id = tokio::select! {
                biased;
                () = options.interrupt.requested() => return session.check_not_halted().and(Err(Failed)),
                id = self.window.enter(self.user, (resource.mode, resource.type_name.clone()), turn) => id,
            };
            self.report_size();
            Ok(Place { reader: Arc::clone(self), id: Some(id), _slot: slot })
        };
        Box::pin(enter).await
    }

    /// Gives the reply that counts: that of `answer`, or of the last repeat of `read`.
    pub(crate) async fn confirm<F: Future<Output = Reply<Object>>>(
        self: &Arc<Self>,
        session: &Session<'_>,
        resource: &ResourceAddr,
        mut answer: Answer,
        read: impl Fn() -> F,
    ) -> Reply<Object> {
        for repeats in 0..MOST_REPEATS {
            let verdict = verdict(&answer.reply);
            if verdict == Verdict::Found || has_crashed(&answer.reply.diagnostics) || !self.window.has_pressed() {
                break;
            }
            // Files are often gone, and a provider that has answered at once has asked no cloud.
            let rest = if verdict == Verdict::Gone { REST.min(answer.took * 10) } else { REST };
            let began = Instant::now();
            if repeats > 0 {
                let interrupted = session.engine.options.interrupt.requested();
                let _elapsed = tokio::time::timeout(rest * (1 << (repeats - 1)), interrupted).await;
                if !self.window.has_recovered() {
                    break;
                }
            }
            drop(self.turn_ahead().await);
            let Ok(place) = self.enter(session, resource, Turn::Repeat { rest }).await else { break };
            let lost = answer.took + began.elapsed();
            answer = place.read(read()).await;
            if self::verdict(&answer.reply) == Verdict::Found {
                self.report_loss(lost);
            }
        }
        answer.reply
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
        if let Some(lateness) =
            self.id.take().and_then(|id| reader.window.leave(id, Some(verdict(&reply)), &reader.cores))
        {
            reader.report_loss(lateness);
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

fn verdict(reply: &Reply<Object>) -> Verdict {
    match &reply.value {
        Some(object) if !reply.diagnostics.has_errors() && object.value.is_null() => Verdict::Gone,
        Some(_) if !reply.diagnostics.has_errors() => Verdict::Found,
        _ => Verdict::Failed,
    }
}

/// Whether the provider's process has ended. Only one of its calls is told why, so that error must not be dropped.
pub(crate) fn has_crashed(diagnostics: &Diagnostics) -> bool {
    diagnostics.iter().any(|diagnostic| diagnostic.is(Code::ProviderCrash))
}
