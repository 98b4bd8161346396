//! Makes a call again if its answer may be due to the pressure of the plan's reads.
//!
//! Some providers fail when they are throttled, and some then say that the object is gone. So once a cloud has been
//! asked more at once than OpenTofu would ask it, such an answer counts only when a calm repeat has given it too.

use std::sync::Arc;
use std::time::Duration;

use terrane_model::{Object, Reply, ResourceAddr};
use tokio::time::Instant;

use super::window::{REST, Turn, Verdict};
use super::{Answer, Reader, has_crashed};
use crate::handle::ObjectHandle;
use crate::session::Session;

impl Reader {
    /// Gives the reply that counts: that of `answer`, or of the last repeat of `read`.
    pub(super) async fn confirm<F: Future<Output = Reply<Object>>>(
        self: &Arc<Self>,
        session: &Session<'_>,
        resource: &ResourceAddr,
        mut answer: Answer,
        read: impl Fn() -> F,
    ) -> Reply<Object> {
        for repeats in 0.. {
            let doubted = Verdict::of(&answer.reply);
            let (most, rest) = match doubted {
                Verdict::Found => break,
                // Files are often gone, and a provider that has answered at once has asked no cloud.
                Verdict::Gone => (2, REST.min(answer.took * 10)),
                Verdict::Failed => (5, REST),
            };
            if repeats >= most || has_crashed(&answer.reply.diagnostics) || !self.window.has_pressed() {
                break;
            }
            let began = Instant::now();
            if repeats > 0 && !self.await_another_repeat(session, doubted, rest * (1 << (repeats - 1))).await {
                break;
            }
            drop(self.turn_ahead().await);
            let Ok(place) = self.enter(session, resource, Turn::Repeat { rest }).await else { break };
            let lost = answer.took + began.elapsed();
            answer = place.read(read()).await;
            if Verdict::of(&answer.reply) == Verdict::Found {
                self.window.disprove(doubted);
                self.report_loss(lost);
            }
        }
        answer.reply
    }

    /// Waits for `pause` before a further repeat, and gives whether to make it. It is worth it only if others have helped.
    async fn await_another_repeat(&self, session: &Session<'_>, doubted: Verdict, pause: Duration) -> bool {
        // The repeats of other errors may still be on their way.
        if doubted == Verdict::Failed || self.window.has_disproved(doubted) {
            let _elapsed = tokio::time::timeout(pause, session.engine.options.interrupt.requested()).await;
        }
        self.window.has_disproved(doubted)
    }
}

impl ObjectHandle<'_> {
    /// Makes a `call` that has a slot, and no place in the window. In a plan it may reach the cloud beside many reads,
    /// and so is made once more if it fails.
    pub(crate) async fn beside_reads<T, F: Future<Output = Reply<T>>>(&self, call: impl Fn() -> F) -> Reply<T> {
        let began = Instant::now();
        let reply = call().await;
        if !reply.diagnostics.has_errors() || has_crashed(&reply.diagnostics) {
            return reply;
        }
        let Some(reader) = self.session.reader_now(&self.provider_instance) else { return reply };
        if !reader.give_way(self.session, 0) {
            return reply;
        }
        let repeat = async {
            // It does not stand in the reader's line, whose first may be waiting for this very slot.
            let (user, turn) = (reader.window.new_user(), Turn::Repeat { rest: REST });
            let _place = reader.place(self.session, user, &self.addr.instance.resource, turn, None).await.ok()?;
            let lost = began.elapsed();
            let reply = call().await;
            if !reply.diagnostics.has_errors() {
                reader.window.disprove(Verdict::Failed);
                reader.report_loss(lost);
            }
            Some(reply)
        };
        Box::pin(repeat).await.unwrap_or(reply)
    }
}
