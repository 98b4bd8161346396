//! Repeats a write to the store, and gives it up in time.

use std::time::Duration;

use futures_util::future::BoxFuture;
use terrane_model::{Event, Store, StoreError};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep, timeout};

use crate::Engine;

/// The pauses between attempts at a write. The last is repeated until the store's timeout.
const PAUSES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];
/// A store that has not answered for so long counts as unavailable.
const SILENCE: Duration = Duration::from_secs(10);
/// The same once the run is stopping, when SIGKILL may be seconds away.
const SILENCE_WHILE_STOPPING: Duration = Duration::from_secs(1);

/// Why a write was given up.
pub(super) enum Failure {
    /// The store returned an error.
    Answered(StoreError),
    /// The store did not answer, and may still carry the write out.
    Unanswered(StoreError),
}

pub(super) fn no_answer() -> StoreError {
    unavailable("the backend did not answer in time")
}

fn unavailable(cause: &str) -> StoreError {
    StoreError::Unavailable { place: "the state".into(), cause: cause.into() }
}

/// The attempts at one write.
pub(super) struct Retries<'a> {
    engine: &'a Engine,
    /// How long an unavailable store is waited for, unless the run is stopped.
    store_timeout: Duration,
    /// How long a slow connection may take to send the bytes. It is added to each limit.
    upload: Duration,
    /// Is notified after each failed attempt.
    failed: Notify,
}

impl<'a> Retries<'a> {
    pub(super) fn new(engine: &'a Engine, store_timeout: Duration, upload: Duration) -> Self {
        Self { engine, store_timeout, upload, failed: Notify::new() }
    }

    /// Calls `write` until it succeeds. An unavailable store is tried until the timeout, and any other failed write a
    /// few times.
    pub(super) async fn run<T>(
        &self,
        store: &mut dyn Store,
        data: &T,
        write: impl for<'b> Fn(&'b mut dyn Store, &'b T) -> BoxFuture<'b, Result<(), StoreError>>,
    ) -> Result<(), Failure> {
        let interrupt = &self.engine.options.interrupt;
        let began = Instant::now();
        let mut last_error = None;
        let attempts = async {
            for attempt in 0.. {
                let error = match write(store, data).await {
                    Ok(()) => break,
                    Err(error) => error,
                };
                self.failed.notify_one();
                let may_wait = began.elapsed() < self.store_timeout && !interrupt.is_stopping();
                // A request to a server takes seconds to fail, and a run that is stopped should end soon.
                let is_short_of_time = interrupt.is_stopping() && began.elapsed() > PAUSES[PAUSES.len() - 1];
                match &error {
                    StoreError::Unavailable { place, .. } if may_wait => {
                        if attempt == 1 {
                            self.announce_wait(place);
                        }
                    }
                    StoreError::Unavailable { .. } | StoreError::Write { .. }
                        if attempt < PAUSES.len() && !is_short_of_time => {}
                    _ => return Err(error),
                }
                last_error = Some(error);
                sleep(PAUSES[attempt.min(PAUSES.len() - 1)]).await;
            }
            Ok(())
        };
        // A server may still carry out a request that it has not answered, over whatever came later. A store therefore
        // waits minutes before it sends the request again, and this limit leaves it the time for that.
        let silence = async {
            let _or_stopped =
                timeout(self.store_timeout.saturating_mul(3).saturating_sub(SILENCE), interrupt.stopped()).await;
            sleep(SILENCE + self.upload).await;
        };
        tokio::select! {
            biased;
            () = interrupt.abandoned() => Err(Failure::Unanswered(unavailable("the run was told not to wait for it"))),
            written = attempts => written.map_err(Failure::Answered),
            () = silence => Err(Failure::Unanswered(last_error.unwrap_or_else(no_answer))),
        }
    }

    /// Completes once an attempt has failed, or has gone unanswered for too long.
    pub(super) async fn in_doubt(&self) {
        let stopping = async {
            self.engine.options.interrupt.stopped().await;
            sleep(SILENCE_WHILE_STOPPING).await;
        };
        tokio::select! {
            () = self.failed.notified() => {}
            () = stopping => {}
            () = sleep(SILENCE + self.upload) => self.announce_wait("the state"),
        }
    }

    fn announce_wait(&self, place: &str) {
        let awaited = "the backend, which is unavailable".into();
        self.engine.options.observer.event(Event::Waiting { object: place.into(), awaited });
    }
}
