//! What came of a run.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use terrane_run::model::State;
use terrane_run::model::value::json;

use super::{Hold, Pins, Source};
use crate::names::shortened;
use crate::packed::{Packed, packed_size};

/// The largest copy of a source, after compression. A report must fit into a Secret, and so must a ledger that keeps
/// part of it beside its inputs.
pub(super) const LARGEST_SNAPSHOT: usize = 256 << 10;
/// The limit for the rest of a report, after compression.
const LARGEST_REST: usize = 192 << 10;
/// The longest text of a plan, which must fit into a ConfigMap.
const LONGEST_PLAN: usize = 512 << 10;
/// Changed values are listed in a status, so their number and length are limited.
const MOST_CHANGED_VALUES: usize = 20;
const LONGEST_CHANGED_VALUE: usize = 200;

/// What a run tells its controller. Its messages and plan hold no secret. Its outputs and its copy of the source may,
/// so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct RunReport {
    /// How it ended.
    pub outcome: Outcome,
    /// Whether it may have changed an object, or the key of the state.
    pub changed: bool,
    /// Whether it has told the user of variables that an earlier release has applied with other values.
    #[serde(default)]
    pub has_changed_values: bool,
    /// What the state holds now, if the run got as far as reading it.
    pub state: Option<StateSummary>,
    /// The addresses of objects that an earlier run was creating when it was killed, and that may exist.
    pub interrupted: Vec<String>,
    /// Each on one line.
    pub warnings: Vec<String>,
    /// What it fetched.
    pub pins: Pins,
    /// A copy of the files that it fetched, if they are few enough to keep.
    pub snapshot: Option<Source>,
}

impl Packed for RunReport {
    const FORMAT: &str = "terrane run report";
    const VERSION: u8 = 2;
}

impl RunReport {
    pub(crate) fn of(outcome: Outcome) -> Self {
        // A run that ended without a report may have changed anything.
        let changed = matches!(outcome, Outcome::Failed(Failure { stage: Stage::Unknown, .. }));
        Self {
            outcome,
            changed,
            has_changed_values: false,
            state: None,
            interrupted: Vec::new(),
            warnings: Vec::new(),
            pins: Pins::default(),
            snapshot: None,
        }
    }

    /// Cuts the report down to what can be stored. The operator does this to a Job's report too, since a tenant's
    /// module may have written that.
    pub(super) fn bounded(mut self) -> Self {
        self.snapshot.take_if(|snapshot| packed_size(snapshot) > LARGEST_SNAPSHOT);
        let outcome = match &mut self.outcome {
            Outcome::Held(plan) => {
                plan.text = shortened(&plan.text, LONGEST_PLAN);
                plan.changed_values.truncate(MOST_CHANGED_VALUES);
                for it in plan.changed_values.iter_mut() {
                    *it = shortened(it, LONGEST_CHANGED_VALUE);
                }
                plan.id.as_str()
            }
            Outcome::Failed(failure) => failure.message.as_str(),
            Outcome::Converged(_) => "",
        };
        if packed_size(&(outcome, &self.state, &self.interrupted, &self.warnings, &self.pins)) <= LARGEST_REST {
            return self;
        }
        let message = format!("The outputs take more than {} KiB after compression.", LARGEST_REST >> 10);
        let state = self.state.map(|state| StateSummary { outputs: BTreeMap::new(), ..state });
        Self { changed: self.changed, state, snapshot: self.snapshot, ..Self::failure(Stage::Apply, message) }
    }

    pub(crate) fn failure(stage: Stage, message: impl Into<String>) -> Self {
        Self::of(Outcome::Failed(Failure { stage, message: message.into() }))
    }
}

/// How a run ended.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Outcome {
    /// The goal has been reached, by these changes.
    Converged(Changes),
    /// The plan waits for approval. No object was changed, unless by an earlier round.
    Held(HeldPlan),
    /// It ended early. What it finished is in the state.
    Failed(Failure),
}

/// How many objects a plan touches. A replacement adds one and destroys one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Changes {
    /// Created.
    pub add: usize,
    /// Updated in place.
    pub change: usize,
    /// Deleted.
    pub destroy: usize,
}

impl std::fmt::Display for Changes {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} to add, {} to change, {} to destroy", self.add, self.change, self.destroy)
    }
}

impl From<terrane_run::model::Tally> for Changes {
    fn from(tally: terrane_run::model::Tally) -> Self {
        Self { add: tally.add, change: tally.change, destroy: tally.destroy }
    }
}

/// A plan that was not applied. A later run applies it if it makes the same plan, and is given its id.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HeldPlan {
    /// A digest of the changes, of the state that they start from, and of the gate's seal.
    pub id: String,
    /// Why it was held.
    pub reason: Hold,
    /// What it would do.
    pub changes: Changes,
    /// The plan as people read it, or the start of a very long one.
    pub text: String,
    /// The variables that the request's earlier environment gives other values, each with the reason.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_values: Vec<String>,
}

/// Why a run ended early.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Failure {
    /// How far it got.
    pub stage: Stage,
    /// Its errors, as the command line shows them.
    pub message: String,
}

impl Failure {
    /// Whether the message names `what`, such as a Secret or a version. A report has no field for the cause of a
    /// failure, so this is all that a controller can tell of it. Use it only for hints, never to decide on a change.
    pub(crate) fn names(&self, what: &str) -> bool {
        self.message.contains(what)
    }
}

/// A part of a run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub enum Stage {
    /// Fetching and reading the source, installing providers, and locking the state.
    Init,
    /// Planning.
    Plan,
    /// Applying.
    Apply,
    /// Its process ended without a report.
    Unknown,
}

/// What callers need to know of a state.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct StateSummary {
    /// How many managed objects it lists.
    pub objects: usize,
    /// The root module's outputs.
    pub outputs: BTreeMap<String, Output>,
}

/// A root output.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Output {
    /// Its value.
    pub value: serde_json::Value,
    /// Whether it must stay out of sight.
    pub sensitive: bool,
}

impl From<&State> for StateSummary {
    fn from(state: &State) -> Self {
        let outputs = state.outputs.iter().map(|(name, output)| {
            let text = json::encode_plain(&output.value).unwrap_or_default();
            // A number beyond a double's range is passed on as text.
            let value = serde_json::from_str(&text).unwrap_or(serde_json::Value::String(text));
            (name.clone(), Output { value, sensitive: output.sensitive })
        });
        Self { objects: state.managed().count(), outputs: outputs.collect() }
    }
}
