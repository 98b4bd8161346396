//! Keeps the durations of operations from one run to the next, as a JSON object of milliseconds.
//!
//! They are only hints, so nothing here can fail: what cannot be read or written is learned again.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use terrane_engine::Durations;
use terrane_plugin::cache_file::{self, Readers};
use tokio::task::spawn_blocking;

const NAME: &str = "durations-v1.json";
/// Room for some ten thousand resource types.
const LARGEST: u64 = 4 << 20;

/// The durations of one run, and the directory that they are kept in, if any.
pub(crate) struct KeptDurations {
    pub(crate) durations: Arc<Durations>,
    directory: Option<PathBuf>,
}

impl KeptDurations {
    pub(crate) async fn load(directory: Option<PathBuf>) -> Self {
        let reading = directory.clone();
        let kept = spawn_blocking(move || reading.map(|directory| read(&directory))).await.ok().flatten();
        let remembered = kept.into_iter().flatten().map(|(key, millis)| (key, Duration::from_millis(millis)));
        Self { durations: Arc::new(Durations::new(remembered.collect())), directory }
    }

    /// Adds what the run has learned to what the file holds by now.
    pub(crate) async fn save(&self) {
        let learned = self.durations.learned();
        let Some(directory) = self.directory.clone().filter(|_| !learned.is_empty()) else { return };
        let write = move || -> io::Result<()> {
            let mut all = read(&directory);
            all.extend(learned.into_iter().map(|(key, took)| (key, took.as_millis() as u64)));
            cache_file::write(&directory.join(NAME), &[&serde_json::to_vec(&all)?], Readers::Anyone)
        };
        if let Ok(Err(error)) = spawn_blocking(write).await {
            tracing::debug!(%error, "could not remember the durations of operations");
        }
    }
}

fn read(directory: &Path) -> BTreeMap<String, u64> {
    let content = cache_file::read(&directory.join(NAME), LARGEST);
    content.and_then(|content| serde_json::from_slice(&content).ok()).unwrap_or_default()
}
