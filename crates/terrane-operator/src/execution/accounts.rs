//! Keeps the runs that use one cloud account from multiplying their reads of it.
//!
//! Runs inside the operator share their windows for reads. Jobs cannot, so of those with the same credentials only one
//! at a time has a window that may grow. The others read as few objects at once as OpenTofu does.

use std::collections::HashMap;

use parking_lot::Mutex;
use terrane_run::DEFAULT_PARALLELISM;

use super::{EnvValue, RunRequest, Slot, TF_VAR};
use crate::names::digest;

/// A name for the credentials in the environment of `request`. Without any, the run's namespace stands for them: a
/// tenant's reads must not hold up those of another who has nothing in common with it.
pub(super) fn credentials(slot: &Slot, request: &RunRequest) -> String {
    let is_credential = |(name, value): &(&String, &EnvValue)| {
        !matches!(value, EnvValue::Text(_)) && !name.starts_with(TF_VAR) && !name.to_uppercase().ends_with("_PROXY")
    };
    let secrets = request.environment.iter().filter(is_credential);
    // The operator does not read a Job's Secret, so any two may hold the same.
    let parts: Vec<&str> = secrets.flat_map(|(name, value)| [name, value.text().unwrap_or_default()]).collect();
    if parts.is_empty() { slot.namespace.clone() } else { digest(parts) }
}

/// For each name of credentials, the Job whose window may grow.
#[derive(Default)]
pub(super) struct WideJobs(Mutex<HashMap<String, Slot>>);

impl WideJobs {
    /// Limits the `request` of a Job that is about to start, if another with its credentials has the wide window.
    pub(super) fn admit(&self, slot: &Slot, request: &mut RunRequest) {
        self.release(slot);
        if request.parallelism.is_none()
            && self.0.lock().entry(credentials(slot, request)).or_insert_with(|| slot.clone()) != slot
        {
            request.parallelism = Some(DEFAULT_PARALLELISM);
        }
    }

    /// The Job in `slot` has ended.
    pub(super) fn release(&self, slot: &Slot) {
        self.0.lock().retain(|_, wide| wide != slot);
    }
}
