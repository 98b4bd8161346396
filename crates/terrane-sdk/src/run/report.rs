//! What a run has done, or would do.

use terrane_model::{self as engine, Deferred, Labels, ObjectAddr, Plan, PlanMode, State};
use terrane_run::render::phrases;
use terrane_run::{Applied, Run, render};

use crate::handles::urn;
use crate::{Diagnostics, Map, Value};

/// What a run has done, or would do. `Debug` shows no secret.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The plan's changes, by address, without the objects that stay as they are. For a refresh, what has changed
    /// outside the program.
    pub changes: Vec<Change>,
    /// What is left to a later round. It is empty once an `up` has ended, whose other fields are those of all its rounds.
    pub waiting: Vec<Waiting>,
    /// How many objects are adopted, made, changed and deleted.
    pub tally: Tally,
    /// What the program exports. In a preview, parts may be unknown.
    pub outputs: Map<Value>,
    /// The plan as `terrane plan` prints it, without colour.
    pub diff: String,
    /// What the engine and the providers have warned of.
    pub warnings: Diagnostics,
}

/// A resource that a plan leaves to a later round.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Waiting {
    /// Its address, with `[*]` for each key that is not known.
    pub address: String,
    /// What it waits for, in words.
    pub waits_for: String,
}

/// What a plan does to one object.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Change {
    /// Its address in the state.
    pub address: String,
    /// What [`Resource::urn`](crate::Resource::urn) gives.
    pub urn: String,
    /// What is done. `NoOp` is for an object that is only moved or adopted.
    pub action: Action,
    /// Its attributes before; null if there was no object.
    pub before: Value,
    /// Its attributes as planned; null if there will be no object.
    pub after: Value,
    /// Its earlier address, if an alias has moved it.
    pub moved_from: Option<String>,
    /// The id by which it is adopted.
    pub import_id: Option<String>,
}

/// What is done to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Action {
    /// Nothing.
    NoOp,
    /// It is created.
    Create,
    /// A lookup is made during the apply.
    Read,
    /// It is changed in place.
    Update,
    /// It is deleted, and another is created.
    Replace(ReplaceOrder),
    /// It is deleted.
    Delete,
    /// It leaves the state, and goes on existing.
    Forget,
}

/// Which half of a replacement comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ReplaceOrder {
    /// The old object is deleted first.
    DeleteFirst,
    /// The new object is created first.
    CreateFirst,
}

/// How many objects a run touches. A replacement adds one and destroys one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// Adopted.
    pub import: usize,
    /// Created.
    pub add: usize,
    /// Updated in place.
    pub change: usize,
    /// Deleted.
    pub destroy: usize,
    /// Removed from the state and left in place.
    pub forget: usize,
}

impl Action {
    fn of(action: engine::Action) -> Self {
        match action {
            engine::Action::NoOp => Self::NoOp,
            engine::Action::Create => Self::Create,
            engine::Action::Read => Self::Read,
            engine::Action::Update => Self::Update,
            engine::Action::Replace(engine::ReplaceOrder::DeleteFirst) => Self::Replace(ReplaceOrder::DeleteFirst),
            engine::Action::Replace(engine::ReplaceOrder::CreateFirst) => Self::Replace(ReplaceOrder::CreateFirst),
            // Only a module's `destroy = false` leads to this, and the old object is then none of the run's concern.
            engine::Action::ForgetThenCreate => Self::Replace(ReplaceOrder::CreateFirst),
            engine::Action::Delete => Self::Delete,
            engine::Action::Forget => Self::Forget,
        }
    }
}

impl Tally {
    fn of(engine::Tally { import, add, change, destroy, forget, .. }: engine::Tally) -> Self {
        Self { import, add, change, destroy, forget }
    }
}

impl Report {
    pub(super) fn of_plan(stack: &str, plan: &Plan, run: &Run, warnings: Diagnostics) -> Self {
        let all = if plan.options.mode == PlanMode::RefreshOnly { &plan.drift } else { &plan.changes };
        let changes = all.iter().filter(|(_, change)| change.is_notable()).map(|(addr, change)| Change {
            address: addr.to_string(),
            urn: urn(stack, &addr.instance),
            action: Action::of(change.action),
            before: Value(change.before.clone()),
            after: Value(change.after.clone()),
            moved_from: change.moved_from.as_ref().map(ToString::to_string),
            import_id: change.import.as_ref().map(ToString::to_string),
        });
        // A partial plan says nothing of the outputs that it leaves as they are.
        let mut outputs = outputs(&plan.prior);
        outputs.extend(plan.outputs.iter().map(|(name, change)| (name.clone(), Value(change.after.clone()))));
        outputs.retain(|_, value| !value.is_null());
        let diff = render::plan(plan, &run.schemas(), run.labels(), false);
        let waiting = waiting(&plan.deferred, run.labels());
        Self { changes: changes.collect(), waiting, tally: Tally::of(plan.tally()), outputs, diff, warnings }
    }

    /// The report of this round and of the `earlier` ones.
    pub(super) fn after(self, earlier: Option<Self>) -> Self {
        let Some(earlier) = earlier else { return self };
        Self { changes: [earlier.changes, self.changes].concat(), diff: earlier.diff + &self.diff, ..self }
    }

    pub(super) fn applied(self, applied: &Applied) -> Self {
        Self { tally: Tally::of(applied.tally), outputs: outputs(&applied.state), ..self }
    }
}

fn waiting(deferred: &Deferred, labels: Labels) -> Vec<Waiting> {
    let unplanned = deferred.waits.iter().flat_map(|wait| {
        let addresses = wait.blocks.iter().flat_map(move |block| phrases::waiting(block, labels));
        addresses.map(move |address| Waiting { address, waits_for: phrases::awaited(wait, labels) })
    });
    let held =
        |addr: &ObjectAddr| Waiting { address: addr.to_string(), waits_for: "the others, to keep the order".into() };
    unplanned.chain(deferred.changes.keys().map(held)).collect()
}

pub(super) fn outputs(state: &State) -> Map<Value> {
    state.outputs.iter().map(|(name, output)| (name.clone(), Value(output.marked()))).collect()
}
