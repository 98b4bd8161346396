//! How long operations on each resource type take, as earlier applies have seen it.

use std::collections::BTreeMap;
use std::time::Duration;

use parking_lot::Mutex;
use terrane_model::{Operation, ProviderSource};

/// No operation is expected to take longer, whatever a file says. Sums of durations then cannot overflow.
const LONGEST: Duration = Duration::from_hours(24);

/// They only choose among the steps that are ready, and tell the time that is left. Wrong ones change no result.
#[derive(Default)]
pub struct Durations {
    remembered: BTreeMap<String, Duration>,
    learned: Mutex<BTreeMap<String, Duration>>,
}

impl Durations {
    /// Starts from what earlier runs have [learned](Self::learned).
    pub fn new(remembered: BTreeMap<String, Duration>) -> Self {
        Self { remembered, learned: Mutex::default() }
    }

    /// The entries that have changed. Their keys name a provider, a type and an operation, and nothing of any object.
    pub fn learned(&self) -> BTreeMap<String, Duration> {
        self.learned.lock().clone()
    }

    pub(crate) fn key(provider: &ProviderSource, type_name: &str, operation: Operation) -> String {
        format!("{provider} {type_name} {operation:?}")
    }

    pub(crate) fn expected(&self, key: &str) -> Option<Duration> {
        self.learned.lock().get(key).or(self.remembered.get(key)).map(|duration| LONGEST.min(*duration))
    }

    /// The newest operation counts for half.
    pub(crate) fn learn(&self, key: &str, took: Duration) {
        let mean = self.expected(key).map_or(took, |mean| (mean + took) / 2);
        self.learned.lock().insert(key.to_owned(), mean);
    }
}
