//! What the controller remembers of a Configuration.
//!
//! It is a Secret in the operator's namespace. So it may hold credentials, no tenant can forge it, it outlasts the
//! Configuration's namespace, and it works with CRDs whose status has no room for it.

use std::collections::BTreeMap;
use std::ops::Add;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use super::inputs::Inputs;
use super::pins::Pinning;
use super::restore::Arrival;
use crate::Error;
use crate::api::Engine;
use crate::credentials::Variables;
use crate::execution::{Failure, HeldPlan, Outcome, Output, Pins, RunReport, Slot, Stage, StateLocation};
use crate::manager::Operator;
use crate::names::digest;
use crate::objects::{MANAGED_BY, Objects, metadata, owner_of};
use crate::packed::Packed;

const KEY: &str = "ledger";
const PREFIX: &str = "terrane-ledger-";
/// A label by which the ledgers of one namespace and name are found, whatever their UIDs.
const OWNER_DIGEST: &str = "terrane.dev/owner-digest";
/// The limit on a run's inputs, after compression. The Secret has room for two sets of them, a copy of the source and
/// the outputs.
pub(super) const LARGEST_INPUTS: usize = 256 << 10;

/// Milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct Moment(pub(super) u64);

impl Moment {
    pub(super) fn now() -> Self {
        Self(Timestamp::now().as_millisecond().unsigned_abs())
    }

    /// The time since `earlier`; zero if that is in fact later.
    pub(super) fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }

    pub(super) fn rfc3339(self) -> String {
        format!("{:.0}", Timestamp::from_millisecond(self.0.cast_signed()).unwrap_or_default())
    }
}

impl Add<Duration> for Moment {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0.saturating_add(later.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// One Configuration's history. Inputs are mostly known by their [digest](Inputs::digest): a `String` that is called
/// `inputs` is one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Ledger {
    /// Goes into every digest, as the inputs have secrets in them.
    pub(super) salt: String,
    /// terraform-controller managed the Configuration first.
    pub(super) inherited: bool,
    /// Whether the Configuration was restored from a backup. It matters only until a state has been adopted.
    pub(super) arrival: Arrival,
    /// A state that is believed to list the Configuration's resources: the one that terraform-controller used, or the
    /// one from before a change of backend. Until a state is adopted, this is the one to destroy.
    pub(super) former: Option<StateLocation>,
    /// Its runs have had the cloud identity of terraform-controller's account, or may have.
    pub(super) has_old_identity: bool,

    /// The state that has been claimed.
    pub(super) state: Option<StateLocation>,
    /// Where the state was before a move, until the copy there has been deleted.
    pub(super) superseded: Option<StateLocation>,
    /// The state is known to be this Configuration's: it was empty, or its first plan was empty or approved. Until then
    /// every plan is held.
    pub(super) adopted: bool,
    /// The state has listed objects, so it is a fault if there is none.
    pub(super) expects_state: bool,
    /// The state is known to list no object.
    pub(super) is_empty: bool,

    /// The run that has been started, and whose end has not been recorded.
    pub(super) running: Option<Running>,
    /// A Job that has ended and still has its grants, with their namespaces.
    pub(super) unreleased: Option<(Slot, Vec<String>)>,
    /// The Job of the last run, if it was one.
    pub(super) job: Option<(Slot, Purpose)>,
    /// The inputs that the objects were last brought in line with, unless a run has failed to change them since.
    pub(super) applied: Option<String>,
    /// The digest of the applied inputs, and their [digest without the credentials](Inputs::intent).
    pub(super) intent: Option<(String, String)>,
    /// The credentials have changed since the last check.
    pub(super) check_is_due: bool,
    /// A check has held a plan, and no run has converged since. Any plan may have those changes in it.
    pub(super) has_unapproved_drift: bool,
    /// The plan that waits for approval.
    pub(super) held: Option<Held>,
    /// The plan that the last run was allowed to apply. If that run failed early, the next may apply it.
    pub(super) approved: Option<String>,
    /// The last run's failure, if it failed.
    pub(super) failed: Option<Failed>,
    /// When the last run ended.
    pub(super) last_run: Option<Moment>,

    /// The outputs after the last run that converged.
    pub(super) outputs: BTreeMap<String, Output>,
    /// What was fetched for the inputs that were applied.
    pub(super) pins: Pins,
    pub(super) pinning: Pinning,
    /// Objects that may exist twice, as a run was killed while it created them.
    pub(super) interrupted: Vec<String>,
    /// The namespace and the name of the connection Secret that was last written.
    pub(super) connection: Option<(String, String)>,

    /// For a destroy: the last inputs that got as far as an apply, with a copy of their source.
    pub(super) last_good: Option<Inputs>,
    /// For a destroy: later inputs, whose run is going on or has ended without a report.
    pub(super) unconfirmed: Option<Inputs>,
    /// The digest of the spec when its deletion was first seen.
    #[serde(rename = "doomedSpec")]
    pub(super) spec_at_deletion: Option<String>,
    /// A destroy has succeeded.
    pub(super) destroyed: bool,
    /// For a destroy: the credentials that the other controller had, or later ones, until there are `last_good` inputs.
    pub(super) inherited_keys: Variables,
    /// The Secret `variable-ID` is known to have no credentials.
    pub(super) has_withdrawn_keys: bool,
    /// A run may have changed objects without seeing them ready, and none has converged since.
    pub(super) awaits_readiness: bool,
    /// The deletion has dealt with the state.
    pub(super) is_closed: bool,
}

impl Packed for Ledger {
    const FORMAT: &str = "terrane ledger";
    const VERSION: u8 = 2;
}

/// Why a run is made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Purpose {
    /// To bring the objects in line with new inputs.
    Apply,
    /// To look for drift from the inputs that were applied, and perhaps to repair it.
    Check,
    Destroy,
}

/// A run that has been started.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Running {
    pub(super) slot: Slot,
    pub(super) ticket: String,
    pub(super) purpose: Purpose,
    pub(super) engine: Engine,
    pub(super) inputs: String,
    pub(super) since: Moment,
    /// For a Job: the namespaces in which it was granted something.
    pub(super) granted: Option<Vec<String>>,
    /// It cannot change an object, as it would hold any plan.
    pub(super) only_plans: bool,
    /// The controller has asked it to stop.
    pub(super) stopped: bool,
}

#[cfg(test)]
impl Running {
    /// A run inside the operator that may change objects.
    pub(super) fn of(purpose: Purpose, inputs: &str, since: Moment) -> Self {
        Self {
            slot: Slot::new("a", "b", "c"),
            ticket: String::new(),
            purpose,
            engine: Engine::default(),
            inputs: inputs.into(),
            since,
            granted: None,
            only_plans: false,
            stopped: false,
        }
    }
}

/// A plan that waits for approval, and the inputs that it was made from.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Held {
    pub(super) inputs: String,
    /// Without its text, which is in a ConfigMap.
    pub(super) plan: HeldPlan,
}

/// The failures of one set of inputs.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Failed {
    pub(super) inputs: String,
    pub(super) last: Failure,
    /// How many runs in a row have failed.
    pub(super) count: u32,
    /// How many of those ended with the operator, or lost their Job. They do not use up the retry limit.
    pub(super) lost: u32,
}

impl Failed {
    /// A failure that no run reported, but that the controller has found after `count` runs.
    pub(super) fn first(inputs: &str, message: String, count: usize) -> Self {
        let last = Failure { stage: Stage::Apply, message };
        let count = count.try_into().unwrap_or(u32::MAX);
        Self { inputs: inputs.into(), last, count, lost: 0 }
    }
}

impl Ledger {
    pub(super) fn has_applied(&self, inputs: &str) -> bool {
        self.applied.as_deref() == Some(inputs)
    }

    /// The plan that waits for approval, if it was made from the inputs with this digest.
    pub(super) fn held(&self, inputs: &str) -> Option<&HeldPlan> {
        self.held.as_ref().filter(|held| held.inputs == inputs).map(|held| &held.plan)
    }

    /// The failures so far, if they are of the inputs with this digest.
    pub(super) fn failed(&self, inputs: &str) -> Option<&Failed> {
        self.failed.as_ref().filter(|failed| failed.inputs == inputs)
    }

    /// Notes the current inputs of a Configuration that has an `interval`. If only the credentials have changed, they
    /// count as applied and a check is made due: an apply would repair any drift without approval.
    pub(super) fn note_inputs(&mut self, inputs: &str, intent: String) {
        let is_rotation = self.intent.as_ref().is_some_and(|(of, known)| self.has_applied(of) && *known == intent);
        if is_rotation && self.running.is_none() && !self.has_applied(inputs) {
            self.applied = Some(inputs.into());
            self.check_is_due = true;
        }
        if self.has_applied(inputs) {
            self.intent = Some((inputs.into(), intent));
        }
    }

    /// Records how `run` has ended. Without a report, the run was lost.
    pub(super) fn record_result(&mut self, run: &Running, report: Option<RunReport>, now: Moment) {
        let is_lost = report.is_none();
        let mut report = report.unwrap_or_else(|| {
            RunReport::failure(Stage::Unknown, "The run was interrupted. What it had finished is in the state.")
        });
        report.changed &= !run.only_plans;
        let has_converged = matches!(report.outcome, Outcome::Converged(_));
        self.running = None;
        self.held = None;
        self.last_run = Some(now);

        self.check_is_due = false;
        self.has_unapproved_drift |= run.purpose == Purpose::Check && matches!(report.outcome, Outcome::Held(_));
        self.has_unapproved_drift &= !has_converged;
        self.is_empty &= !report.changed;
        if let Some(state) = &report.state {
            self.is_empty = state.objects == 0;
            self.expects_state = state.objects > 0;
        }
        self.adopted |= has_converged || report.changed || self.is_empty && report.interrupted.is_empty();
        if self.adopted {
            self.arrival = Arrival::New;
        }
        if run.purpose != Purpose::Destroy {
            self.record_pins(&report);
        }
        if !report.interrupted.is_empty() || has_converged && run.purpose == Purpose::Apply {
            self.interrupted = report.interrupted;
        }
        let is_unknown = matches!(&report.outcome, Outcome::Failed(failure) if failure.stage == Stage::Unknown);
        // Inputs whose run gave no report stay unconfirmed beside the last good ones, so that a destroy can try both.
        // If there are no good ones, they take that place.
        if run.purpose != Purpose::Destroy
            && (!is_unknown || self.last_good.is_none())
            && let Some(inputs) = self.unconfirmed.take()
            && (has_converged || report.changed)
        {
            self.last_good = Some(inputs.pinned(report.snapshot, report.pins.clone()));
        }

        if !matches!(report.outcome, Outcome::Failed(_)) {
            self.approved = None;
        }
        let earlier = self.failed.take().filter(|failed| failed.inputs == run.inputs);
        // A run that has failed, or has held a later round, has left the objects between two sets of inputs.
        if report.changed && !has_converged {
            self.applied = None;
        }
        match report.outcome {
            Outcome::Converged(_) if run.purpose == Purpose::Destroy => self.destroyed = true,
            Outcome::Converged(_) => {
                self.applied = Some(run.inputs.clone());
                self.outputs = report.state.unwrap_or_default().outputs;
            }
            Outcome::Held(plan) => {
                self.held = Some(Held { inputs: run.inputs.clone(), plan: HeldPlan { text: String::new(), ..plan } });
            }
            Outcome::Failed(last) => {
                let (count, lost) = earlier.map_or((0, 0), |failed| (failed.count, failed.lost));
                let count = count.saturating_add(1);
                let lost = lost.saturating_add(is_lost.into());
                // A run that the controller itself stopped has not failed.
                self.failed = (!run.stopped).then(|| Failed { inputs: run.inputs.clone(), last, count, lost });
            }
        }
    }
}

/// The Secret of one ledger.
pub(super) struct LedgerSecret {
    secrets: Objects<Secret>,
    secret: Secret,
    stored: Option<Ledger>,
}

impl LedgerSecret {
    fn name(uid: &str) -> String {
        format!("{PREFIX}{uid}")
    }

    fn owner_digest(owner: &str) -> String {
        digest([owner])[..32].into()
    }

    /// The ledgers of `owner` under other UIDs than `uid`, each with its UID.
    pub(super) async fn of_earlier_uids(
        operator: &Operator,
        uid: &str,
        owner: &str,
    ) -> Result<Vec<(String, Ledger)>, Error> {
        let secrets = Objects::<Secret>::new(&operator.client, &operator.namespace);
        let mut found = secrets.labelled(&format!("{OWNER_DIGEST}={}", Self::owner_digest(owner))).await?;
        // Those of version 1 lack the label.
        found.extend(secrets.labelled(&format!("{MANAGED_BY}=terrane,!{OWNER_DIGEST}")).await?);
        let mut ledgers = Vec::new();
        for secret in found.iter().filter(|secret| owner_of(*secret) == Some(owner)) {
            if let Some(other) = secret.name_any().strip_prefix(PREFIX).filter(|other| *other != uid)
                && let (_, Some(ledger)) = Self::open(operator, other, owner).await?
            {
                ledgers.push((other.into(), ledger));
            }
        }
        Ok(ledgers)
    }

    /// Reads the ledger of the Configuration `uid`, which has none before its first pass.
    pub(super) async fn open(operator: &Operator, uid: &str, owner: &str) -> Result<(Self, Option<Ledger>), Error> {
        let secrets = Objects::<Secret>::new(&operator.client, &operator.namespace);
        let name = Self::name(uid);
        let mut secret =
            secrets.get(&name).await?.unwrap_or(Secret { metadata: metadata(&name, owner), ..Secret::default() });
        secret.labels_mut().insert(OWNER_DIGEST.into(), Self::owner_digest(owner));
        let stored = secret.data.take().and_then(|mut data| data.remove(KEY)).map(|bytes| Ledger::unpack(&bytes.0));
        let stored = stored.transpose().map_err(Error::other(format!("read the {}", secrets.describe(&name))))?;
        Ok((Self { secrets, secret, stored: stored.clone() }, stored))
    }

    /// Writes `ledger` if it has changed. Fails if another operator has written since it was read.
    pub(super) async fn save(&mut self, ledger: &Ledger) -> Result<(), Error> {
        if self.stored.as_ref() == Some(ledger) {
            return Ok(());
        }
        self.secret.data = Some([(KEY.into(), ledger.pack().map_err(Error::other("encode the ledger"))?)].into());
        self.secret = match self.secret.resource_version() {
            Some(_) => self.secrets.replace(&self.secret).await?,
            None => self.secrets.create(&self.secret).await?,
        };
        self.stored = Some(ledger.clone());
        Ok(())
    }

    pub(super) async fn discard(operator: &Operator, uid: &str) -> Result<(), Error> {
        Objects::<Secret>::new(&operator.client, &operator.namespace).delete_if(&Self::name(uid), |_| true).await
    }
}
