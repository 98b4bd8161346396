//! Provider processes that outlast a run, for the next one in the same directory.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bytes::Bytes;
use terrane_model::ProviderSource;

use crate::host::{Binary, PluginSettings};
use crate::provider::GrpcProvider;

/// How long a process is kept at most, as a provider may leak memory or hold a token that expires.
const LONGEST_LIFE: Duration = Duration::from_mins(10);

/// Keeps one configured process of each of some providers, and lends it to one run at a time.
///
/// A process serves a later run only if that has the same binary, directory, environment and provider configuration.
/// The directory itself must be kept, and not made anew. Such providers are given no `TF_VAR_*` variable.
///
/// Do not list a provider that caches what it reads: its plans would miss drift. Dropping this ends the processes.
pub struct Warm {
    sources: BTreeSet<ProviderSource>,
    idle: Mutex<BTreeMap<ProviderSource, Idle>>,
}

/// A process that has been configured, and that no run is using.
pub(crate) struct Idle {
    pub(crate) provider: Arc<GrpcProvider>,
    pub(crate) config: Bytes,
    pub(crate) started_at: Instant,
    origin: Origin,
}

/// What a process was started with.
#[derive(PartialEq)]
struct Origin([u8; 32], PathBuf, BTreeMap<OsString, OsString>);

impl Origin {
    fn of(binary: &Binary, settings: &PluginSettings) -> Self {
        Self(binary.checksum, settings.directory.clone(), settings.environment.clone())
    }
}

impl Warm {
    /// Keeps processes of `sources`, and has none yet.
    pub fn new(sources: impl IntoIterator<Item = ProviderSource>) -> Self {
        Self { sources: sources.into_iter().collect(), idle: Mutex::default() }
    }

    pub(crate) fn keeps(&self, source: &ProviderSource) -> bool {
        self.sources.contains(source)
    }

    /// Takes the idle process of `binary`'s provider. One that is too old, or was started in another way, is ended
    /// instead.
    pub(crate) fn take(&self, binary: &Binary, settings: &PluginSettings) -> Option<Idle> {
        let idle = self.idle().remove(&binary.source)?;
        let fits = idle.origin == Origin::of(binary, settings) && idle.started_at.elapsed() < LONGEST_LIFE;
        (fits && idle.provider.connection.is_reusable()).then_some(idle)
    }

    pub(crate) fn keep(
        &self,
        binary: &Binary,
        settings: &PluginSettings,
        provider: Arc<GrpcProvider>,
        config: Bytes,
        started_at: Instant,
    ) {
        self.idle()
            .insert(binary.source.clone(), Idle { provider, config, started_at, origin: Origin::of(binary, settings) });
    }

    fn idle(&self) -> MutexGuard<'_, BTreeMap<ProviderSource, Idle>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
