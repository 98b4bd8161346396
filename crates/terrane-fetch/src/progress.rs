//! Telling the user of downloads.

use std::io;

use crate::Environment;

/// What has become of one download.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Progress<'a> {
    /// It has begun.
    Started,
    /// Bytes have arrived. A retry counts from zero again.
    Received {
        /// So far.
        bytes: u64,
        /// In all, if the server says.
        total: Option<u64>,
    },
    /// It is complete and checked.
    Finished {
        /// A few words on what vouches for it, or on where it is.
        note: &'a str,
    },
    /// It has failed. The reason comes as a diagnostic.
    Failed,
}

/// Is told of downloads, several of which may be under way on different threads.
pub trait Watcher: Send + Sync {
    /// `name` tells the downloads apart, and is fit to show.
    fn report(&self, name: &str, progress: Progress<'_>);

    /// Whether someone is at a terminal, so that `git` and `ssh` may ask for a password.
    fn is_interactive(&self) -> bool {
        false
    }
}

/// The watcher of a run that nobody watches.
#[derive(Clone, Copy, Debug)]
pub struct Unwatched;

impl Watcher for Unwatched {
    fn report(&self, _: &str, _: Progress<'_>) {}
}

impl Environment {
    /// Reports the start and the end of `work`.
    pub(crate) fn watch<T>(&self, name: &str, note: &str, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        self.watcher.report(name, Progress::Started);
        let outcome = work();
        self.watcher.report(name, if outcome.is_ok() { Progress::Finished { note } } else { Progress::Failed });
        outcome
    }
}
