//! The threads that runs work on, and how to let go of them.
//!
//! Dropping a thread's handle detaches it, and glibc's `pthread_detach` reads the thread's stack once more after it has
//! let go (glibc bug 19951). If the thread ends just then, that is a segmentation fault, as stacks of our size are
//! unmapped and not kept for reuse. So a thread here is held back while it is being detached.

use std::io;
use std::ops::Deref;
use std::sync::{Arc, Mutex, mpsc};

use tokio::runtime::{Builder, Runtime};

/// How many blocking threads a Tokio runtime needs for each run. Evaluations and installations keep theirs while they
/// wait for other blocking work, so there are four more: for that work, the loader and a prompt.
pub const BLOCKING_THREADS: usize = terrane_engine::MAX_EVALUATIONS + terrane_fetch::MAX_INSTALLS + 4;

/// Evaluation recurses as deep as the language's limits allow, which a debug build needs this much stack for. Only
/// what is used takes memory.
pub const THREAD_STACK: usize = 32 << 20;

/// Starts `work` on a thread that nobody joins, with a stack that suits the engine.
pub fn spawn_detached(name: &str, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let (detaching, detached) = mpsc::channel::<()>();
    let thread = std::thread::Builder::new().name(name.into()).stack_size(THREAD_STACK).spawn(move || {
        let _closed = detached.recv();
        work();
    })?;
    drop(thread);
    drop(detaching);
    Ok(())
}

/// A Tokio runtime that, when dropped, ends its tasks and does not wait for its blocking threads.
pub struct DetachingRuntime {
    /// Taken only by `drop`.
    runtime: Option<Runtime>,
    /// Held while the threads are detached. Each takes it before it ends. One that has just timed out may be past
    /// that point, but only the end of another would unmap its stack.
    detaching: Arc<Mutex<()>>,
}

impl DetachingRuntime {
    /// Builds the runtime that `builder` describes, in which it replaces `on_thread_stop`.
    pub fn build(builder: &mut Builder) -> io::Result<Self> {
        let detaching = Arc::new(Mutex::new(()));
        let detached = Arc::clone(&detaching);
        let runtime = builder.on_thread_stop(move || drop(detached.lock())).build()?;
        Ok(Self { runtime: Some(runtime), detaching })
    }
}

impl Deref for DetachingRuntime {
    type Target = Runtime;

    fn deref(&self) -> &Runtime {
        self.runtime.as_ref().expect("the runtime is there until it is dropped")
    }
}

impl Drop for DetachingRuntime {
    #[expect(clippy::disallowed_methods, reason = "no thread can end meanwhile")]
    fn drop(&mut self) {
        let _detaching = self.detaching.lock();
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
    use std::time::Duration;

    use super::*;

    thread_local! {
        static DROPPED_AT_THE_END: Cell<Option<Sender<()>>> = const { Cell::new(None) };
    }

    /// Tokio drops its tasks right after it has detached its threads.
    struct Task {
        thread_ended: Arc<Mutex<Receiver<()>>>,
        saw: Sender<Result<(), RecvTimeoutError>>,
    }

    impl Drop for Task {
        fn drop(&mut self) {
            self.saw.send(self.thread_ended.lock().unwrap().recv_timeout(Duration::from_millis(100))).unwrap();
        }
    }

    #[test]
    fn an_idle_thread_ends_only_after_it_has_been_detached() {
        let runtime = DetachingRuntime::build(&mut Builder::new_current_thread()).unwrap();
        let ((alive, thread_ended), (saw, seen)) = (mpsc::channel(), mpsc::channel());
        let thread_ended = Arc::new(Mutex::new(thread_ended));
        runtime.block_on(runtime.spawn_blocking(|| DROPPED_AT_THE_END.set(Some(alive)))).unwrap();
        let task = Task { thread_ended: Arc::clone(&thread_ended), saw };
        runtime.spawn(async move { drop(task) });

        drop(runtime);

        assert_eq!(seen.try_recv(), Ok(Err(RecvTimeoutError::Timeout)));
        assert_eq!(thread_ended.lock().unwrap().recv(), Err(mpsc::RecvError));
    }

    #[test]
    fn a_thread_that_is_still_blocked_is_not_waited_for() {
        let runtime = DetachingRuntime::build(&mut Builder::new_current_thread()).unwrap();
        let ((ask, asked), (answer, answered)) = (mpsc::channel(), mpsc::channel());
        runtime.spawn_blocking(move || (answer.send(0), answer.send(asked.recv().unwrap())));
        assert_eq!(answered.recv(), Ok(0));

        drop(runtime);

        ask.send(1).unwrap();
        assert_eq!(answered.recv(), Ok(1));
    }
}
