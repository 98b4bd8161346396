//! The file that has an apply's results for as long as its backend does not take them.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use terrane_engine::{SpareCopy, Unsaved};
use terrane_store::Codec;

use super::file::{self, Origin};

/// It has the form and a name of a rescued state, so a kill leaves what a run that gives up does.
pub(super) struct SpareFile {
    codec: Codec,
    origin: Origin,
    path: PathBuf,
    exists: AtomicBool,
}

impl SpareFile {
    pub(super) fn new(codec: Codec, origin: Origin, path: PathBuf) -> Self {
        Self { codec, origin, path, exists: AtomicBool::new(false) }
    }
}

impl SpareCopy for SpareFile {
    fn write(&self, unsaved: &Unsaved) {
        self.exists.store(true, Ordering::Relaxed);
        // The run goes on, and reports it if it can keep its results nowhere in the end.
        let _ = file::write(&self.codec, &self.path, &self.origin, unsaved);
    }

    fn remove(&self) {
        if self.exists.swap(false, Ordering::Relaxed) {
            // One that stays has no news for the next run, or is merged like any other.
            let _ = fs::remove_file(&self.path);
        }
    }
}
