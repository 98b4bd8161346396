//! The file that has an apply's results for as long as its backend does not take them.

use std::fs;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};

use terrane_engine::{SpareCopy, Unsaved};
use terrane_store::Codec;

use super::file::{self, Origin};

/// The spare copy in the working directory. It is named and written like a rescued state, so the next run finds it
/// after a kill.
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
        // A spare copy that fails does not stop the apply. If the backend never takes the results, that is reported at
        // its end.
        let _ = file::write(&self.codec, &self.path, &self.origin, unsaved);
    }

    fn remove(&self) {
        if self.exists.swap(false, Ordering::Relaxed) {
            // If the file stays, the next run treats it like any other rescued state.
            let _ = fs::remove_file(&self.path);
        }
    }
}
