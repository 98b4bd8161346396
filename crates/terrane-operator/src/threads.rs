//! Keeps what one tenant's work computes from holding up anything else.
//!
//! | Thread | Does |
//! |---|---|
//! | The caller's runtime | Connections, timers, watches, and the heartbeats of state locks |
//! | One for each run and each reconciliation | All that these compute |
//! | One with a runtime of its own | Probes, metrics and leader election |

use terrane_run::threads::{DetachingRuntime, spawn_detached};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use crate::Error;

/// Starts `work` on a new thread. The tasks that it spawns, and its connections, stay with the current runtime.
/// It goes on if the result is dropped, and a panic in it is an error.
pub(crate) fn on_own_thread<T, F>(name: &'static str, work: F) -> impl Future<Output = Result<T, Error>> + use<T, F>
where
    T: Send + 'static,
    F: Future<Output = T> + Send + 'static,
{
    let (runtime, (tell, told)) = (Handle::current(), oneshot::channel());
    let work = Box::pin(work.in_current_span());
    let started = spawn_detached(name, move || drop(tell.send(runtime.block_on(work))));
    async move {
        started.map_err(Error::other(format!("start a thread for a {name}")))?;
        told.await.map_err(|_| Error::other(format!("finish a {name}"))("it ended in an internal error"))
    }
}

/// The runtime for what shows that the operator is alive. Dropping it ends its tasks and does not block, so a task may.
pub(crate) struct Liveness(DetachingRuntime);

impl Liveness {
    pub(crate) fn start() -> Result<Self, Error> {
        DetachingRuntime::build(Builder::new_multi_thread().worker_threads(1).thread_name("liveness").enable_all())
            .map(Self)
            .map_err(Error::other("start a thread for probes"))
    }

    /// The tasks and the sockets that `make` makes belong to this runtime.
    pub(crate) fn within<T>(&self, make: impl FnOnce() -> T) -> T {
        let _entered = self.0.enter();
        make()
    }

    /// Does `work` there, until the result is dropped.
    pub(crate) async fn run<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) -> T {
        let done = AbortOnDropHandle::new(self.0.spawn(work)).await;
        // Nothing else can abort it, so the error is a panic.
        done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn work_that_never_yields_holds_up_neither_its_own_tasks_nor_other_work() {
        let (tell, told) = std::sync::mpsc::channel();
        let also_tell = tell.clone();
        let blocked = on_own_thread("run", async move {
            tokio::spawn(async move { tell.send("its task") });
            let mut heard = [told.recv().unwrap(), told.recv().unwrap()];
            heard.sort_unstable();
            heard
        });

        on_own_thread("run", async move { also_tell.send("other work").unwrap() }).await.unwrap();

        assert_eq!(blocked.await.unwrap(), ["its task", "other work"]);
    }

    #[tokio::test]
    async fn a_panic_is_an_error() {
        let error = on_own_thread::<(), _>("run", async { panic!("on purpose") }).await.unwrap_err();
        assert_eq!(error.explain(), "cannot finish a run: it ended in an internal error");
    }
}
