//! Directories that outlast a run, each with the provider processes that were started in it.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tempfile::TempDir;
use terrane_run::Warm;
use terrane_run::model::ProviderSource;
use tokio::time::Instant;

const LONGEST_IDLE: Duration = Duration::from_mins(2);

/// Dropping it ends its processes, and removes its files.
pub(super) struct WarmDirectory {
    pub(super) warm: Arc<Warm>,
    directory: TempDir,
    tenant: String,
    idle_since: Instant,
}

impl WarmDirectory {
    pub(super) fn directory(&self) -> &Path {
        self.directory.path()
    }
}

pub(super) struct WarmPool {
    parent: PathBuf,
    providers: Vec<ProviderSource>,
    most_idle: usize,
    /// The one that was used last comes last.
    idle: Arc<Mutex<Vec<WarmDirectory>>>,
}

impl WarmPool {
    /// Absent if no provider is to be kept warm.
    pub(super) fn new(parent: PathBuf, providers: Vec<ProviderSource>, most_idle: usize) -> Option<Self> {
        (!providers.is_empty()).then(|| Self { parent, providers, most_idle, idle: Arc::default() })
    }

    /// An idle directory of `tenant`, or a new one. A directory never passes to another tenant.
    pub(super) fn lease(&self, tenant: String) -> io::Result<WarmDirectory> {
        let mut idle = self.idle.lock();
        if let Some(index) = idle.iter().rposition(|kept| kept.tenant == tenant) {
            return Ok(idle.remove(index));
        }
        let directory = tempfile::Builder::new().prefix("terrane-").tempdir_in(&self.parent)?;
        Ok(WarmDirectory {
            warm: Arc::new(Warm::new(self.providers.clone())),
            directory,
            tenant,
            idle_since: Instant::now(),
        })
    }

    pub(super) fn give_back(&self, kept: WarmDirectory) {
        let mut idle = self.idle.lock();
        idle.push(WarmDirectory { idle_since: Instant::now(), ..kept });
        let surplus = idle.len().saturating_sub(self.most_idle);
        idle.drain(..surplus);
        let all = Arc::downgrade(&self.idle);
        tokio::spawn(async move {
            tokio::time::sleep(LONGEST_IDLE).await;
            if let Some(all) = all.upgrade() {
                all.lock().retain(|kept| kept.idle_since.elapsed() < LONGEST_IDLE);
            }
        });
    }

    pub(super) fn clear(&self) {
        self.idle.lock().clear();
    }
}
