//! The fields of a spec that say when to run, read and checked.

use std::collections::BTreeSet;
use std::time::Duration;

use kube::ResourceExt;

use super::ledger::{Ledger, Purpose};
use super::spec_error::SpecError;
use crate::ConfigurationSettings;
use crate::api::{Configuration, Drift, OnInterruptedCreate, given};
use crate::execution::Hold;
use crate::names::digest;

/// Does what `spec.approvePlan` does, where the CRD has no such field or the spec is not the approver's to edit.
const APPROVE: &str = "terrane.dev/approve-plan";

/// When a Configuration runs, and which of its plans wait for approval.
#[derive(Clone, Debug)]
pub(super) struct Policy {
    /// How often to check for drift.
    pub(super) interval: Option<Duration>,
    /// An offset into the interval, from the UID, which spreads the checks of many Configurations evenly.
    pub(super) phase: u64,
    /// Whether a check applies its plan, instead of holding it.
    pub(super) repairs: bool,
    pub(super) requires_approval: bool,
    pub(super) stops_after_interrupted_create: bool,
    /// The ids of the plans that the user has approved.
    pub(super) approvals: Vec<String>,
    pub(super) retry_limit: Option<u64>,
    pub(super) first_pause: Duration,
    pub(super) longest_pause: Duration,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            interval: None,
            phase: 0,
            repairs: false,
            requires_approval: false,
            stops_after_interrupted_create: false,
            approvals: Vec::new(),
            retry_limit: None,
            first_pause: Duration::from_secs(10),
            longest_pause: Duration::from_mins(10),
        }
    }
}

impl Policy {
    pub(super) fn of(configuration: &Configuration, settings: &ConfigurationSettings) -> Result<Self, SpecError> {
        let spec = &configuration.spec;
        let usual = Self::default();
        let retry = spec.retry.clone().unwrap_or_default();
        let interval = duration("interval", &spec.interval)?;
        if spec.drift.is_some() && interval.is_none() {
            return Err(SpecError::DriftWithoutInterval);
        }
        let first_pause = duration("retry.interval", &retry.interval)?.unwrap_or(usual.first_pause);
        Ok(Self {
            interval,
            phase: u64::from_str_radix(&digest(configuration.uid())[..12], 16).unwrap_or_default(),
            repairs: spec.drift == Some(Drift::Repair),
            requires_approval: spec.require_approval == Some(true),
            stops_after_interrupted_create: spec.on_interrupted_create == Some(OnInterruptedCreate::Stop),
            approvals: spec.approve_plan.iter().chain(configuration.annotations().get(APPROVE)).cloned().collect(),
            retry_limit: retry.limit.map(i64::unsigned_abs).or(settings.retry_limit),
            first_pause,
            longest_pause: duration("retry.maxInterval", &retry.max_interval)?
                .unwrap_or(usual.longest_pause.max(first_pause)),
        })
    }

    /// The cases in which a run for `purpose` holds its plan.
    pub(super) fn holds(&self, ledger: &Ledger, purpose: Purpose) -> BTreeSet<Hold> {
        let may_have_drift = purpose == Purpose::Check || ledger.has_unapproved_drift && self.interval.is_some();
        let always = !ledger.adopted || self.requires_approval || may_have_drift && !self.repairs;
        let cases = [
            (Hold::StateMissing, ledger.expects_state),
            (Hold::InterruptedCreate, purpose != Purpose::Destroy && self.stops_after_interrupted_create),
            (Hold::Always, purpose != Purpose::Destroy && always),
            (Hold::ChangedValues, purpose != Purpose::Destroy),
            (Hold::UnknownSource, purpose != Purpose::Destroy),
        ];
        cases.into_iter().filter_map(|(hold, applies)| applies.then_some(hold)).collect()
    }
}

/// Reads a duration as Go writes it, such as `1h30m`.
fn duration(field: &'static str, text: &Option<String>) -> Result<Option<Duration>, SpecError> {
    let Some(text) = given(text) else { return Ok(None) };
    match text.parse::<kube::core::Duration>() {
        Ok(duration) if !duration.is_negative() && Duration::from(duration).as_secs() >= 1 => Ok(Some(duration.into())),
        _ => Err(SpecError::Duration { field, text: text.into() }),
    }
}
