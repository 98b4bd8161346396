//! What an approver is asked, and what follows from its answers.

use std::sync::Arc;

use terrane_run::model::{Diagnostic, Diagnostics, Plan, PlanOptions};
use terrane_run::state::SavedPlan;
use terrane_run::{Approver, Ending, Locking, Run, Task};

use crate::{Directory, apply, module};

const ONE: &str = r#"resource "terraform_data" "one" {}"#;

/// Notes each call, and fails at the one that is named.
#[derive(Default)]
struct Scripted {
    approves: bool,
    fails_at: &'static str,
    calls: Vec<String>,
    saved: Option<SavedPlan>,
}

impl Scripted {
    fn note(&mut self, call: &str) -> Result<(), Diagnostics> {
        self.calls.push(call.into());
        if call == self.fails_at { Err(Diagnostic::error("On purpose", "").into()) } else { Ok(()) }
    }
}

impl Approver for Scripted {
    type Outcome = Self;

    async fn locked(&mut self, _run: &mut Run) -> Result<(), Diagnostics> {
        self.note("locked")
    }

    fn planned(&mut self, run: &Run, plan: Option<&Plan>, diagnostics: &mut Diagnostics) -> Result<(), Diagnostics> {
        self.saved = plan.map(|plan| run.save(plan).unwrap());
        *diagnostics = Diagnostics::new();
        self.note("planned")
    }

    async fn approve(&mut self, _run: &Run, _plan: &Plan) -> Result<bool, Diagnostics> {
        self.note("approve").map(|()| self.approves)
    }

    fn conclude(mut self, ending: Ending, diagnostics: Diagnostics) -> Self {
        let ending = match ending {
            Ending::Applied(applied) => format!("added {}", applied.tally.add),
            other => format!("{other:?}"),
        };
        self.calls.push(format!("{ending} [{diagnostics}]"));
        self
    }
}

async fn perform(directory: &Directory, approver: Scripted) -> Scripted {
    let runner = directory.runner();
    let project = runner.load(module()).await.unwrap();
    let task = Task::Plan(&PlanOptions::default());
    let finished = runner.perform(project, Locking::default(), task, approver).await.unwrap();
    assert_eq!(finished.unlocking, Diagnostics::new());
    finished.outcome
}

#[tokio::test]
async fn only_an_approved_plan_is_applied_and_every_ending_releases_the_lock() {
    let directory = Directory::with(ONE);
    for (approves, fails_at, calls) in [
        (true, "locked", "locked, Failed [On purpose]"),
        (true, "planned", "locked, planned, Failed [On purpose]"),
        (true, "approve", "locked, planned, approve, Failed [On purpose]"),
        (false, "", "locked, planned, approve, NotApproved []"),
        (true, "", "locked, planned, approve, added 1 []"),
    ] {
        assert!(directory.addresses().await.is_empty());

        let approver = perform(&directory, Scripted { approves, fails_at, ..Scripted::default() }).await;

        assert_eq!(approver.calls.join(", "), calls);
    }
    assert_eq!(directory.addresses().await, ["terraform_data.one"]);
}

#[tokio::test]
async fn a_plan_with_errors_is_never_offered_even_if_the_approver_has_taken_them() {
    let directory =
        Directory::with(&format!("{ONE}\nresource \"terraform_data\" \"two\" {{ input = file(\"absent\") }}"));

    let approver = perform(&directory, Scripted { approves: true, ..Scripted::default() }).await;

    assert_eq!(approver.calls.join(", "), "locked, planned, Failed []");
    assert!(directory.addresses().await.is_empty());
}

#[tokio::test]
async fn a_saved_plan_is_offered_without_planning_again() {
    let directory = Directory::with(ONE);
    let saved = Arc::new(perform(&directory, Scripted::default()).await.saved.unwrap());
    std::fs::write(directory.0.path().join("main.tf"), "").unwrap();
    let runner = directory.runner();
    let project = runner.restore(&saved, Vec::new()).await.unwrap();

    let approver = Scripted { approves: true, ..Scripted::default() };
    let finished = runner.perform(project, Locking::default(), Task::Saved(&saved), approver).await.unwrap();

    assert_eq!(finished.outcome.calls.join(", "), "locked, approve, added 1 []");
}

#[tokio::test]
async fn a_project_that_cannot_be_compiled_leaves_the_state_unlocked() {
    let directory = Directory::with(r#"variable "needed" {}"#);
    let runner = directory.runner();

    for _ in 0..2 {
        assert_eq!(apply(&runner, module()).await.unwrap_err()[0].summary, "No value for required variable");
    }
}
