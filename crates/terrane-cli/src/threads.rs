//! The threads on which a command works.

use terrane_run::threads::{BLOCKING_THREADS, DetachingRuntime, THREAD_STACK};

/// Does `work` on this thread, in a Tokio runtime that suits the engine and has room for so many `runs` at once.
pub fn block_on<T>(runs: usize, work: impl Future<Output = T>) -> std::io::Result<T> {
    // The engine mostly waits for providers, and evaluates on blocking threads. More workers only add wake-ups.
    let mut builder = tokio::runtime::Builder::new_current_thread();
    builder
        .enable_all()
        .thread_stack_size(THREAD_STACK)
        // Tokio adds a thread unless one is idle already, and one that has just given its result is not. On a busy
        // machine eight evaluations at a time thus grow to fifty threads, whose stacks count against `ulimit -v`.
        .max_blocking_threads(runs * BLOCKING_THREADS);
    // An ordinary shutdown would wait for the thread of an interrupted prompt, which is still reading its line.
    Ok(DetachingRuntime::build(&mut builder)?.block_on(work))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::{Arc, Barrier};

    use futures_util::future::try_join_all;
    use tokio::task::spawn_blocking;

    use super::*;

    #[test]
    fn each_run_gets_its_share_of_threads_and_no_more() {
        for runs in [1, 3] {
            let share = runs * BLOCKING_THREADS;
            let used = block_on(runs, async {
                // No task ends before all have been given, so none finds an idle thread.
                let all_given = Arc::new(Barrier::new(share + 1));
                let give = |number| {
                    let all_given = Arc::clone(&all_given);
                    spawn_blocking(move || {
                        if number < share {
                            all_given.wait();
                        }
                        std::thread::current().id()
                    })
                };
                let tasks: Vec<_> = (0..2 * share).map(give).collect();
                all_given.wait();
                try_join_all(tasks).await.unwrap().into_iter().collect::<HashSet<_>>()
            });

            assert_eq!(used.unwrap().len(), share);
        }
    }
}
