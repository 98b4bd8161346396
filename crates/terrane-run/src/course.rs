//! The course of every run: lock; plan, approve and apply, for as many rounds as it takes; and unlock.

use std::borrow::Cow;
use std::future::{pending, ready};

use terrane_engine::{Applied, phase};
use terrane_model::{Diagnostic, Diagnostics, Plan, PlanOptions, Tally, Wait};
use terrane_state::{Locking, SavedPlan};
use terrane_store::Intent;
use tracing::Instrument;

use crate::{Project, Run, Runner};

/// Where a run gets its plan.
#[derive(Clone, Copy)]
pub enum Task<'a> {
    /// It makes one with these options.
    Plan(&'a PlanOptions),
    /// It is given one. The project must have been [restored](Runner::restore) from that.
    Saved(&'a SavedPlan),
}

/// A way to run: it is shown each step, and decides whether the plan is applied.
///
/// Its methods are called in this order, while the state is locked. Those from [`Approver::planned`] to
/// [`Approver::round_applied`] are called for each round, if the options [allow](PlanOptions::allow_deferral) several.
/// After an error, only [`Approver::conclude`] follows.
pub trait Approver {
    /// What it makes of the run.
    type Outcome;

    /// The state has been read and the providers are installed, but none is configured yet.
    fn locked(&mut self, _run: &mut Run) -> impl Future<Output = Result<(), Diagnostics>> {
        ready(Ok(()))
    }

    /// Planning has ended, with a plan that may have errors, or with none. Whatever is left in `diagnostics` is passed on
    /// to [`Approver::conclude`]; taking an error out does not make the plan valid. It is not called for a saved plan.
    fn planned(&mut self, _run: &Run, _plan: Option<&Plan>, _diagnostics: &mut Diagnostics) -> Result<(), Diagnostics> {
        Ok(())
    }

    /// Whether to apply `plan`. It is asked even if nothing would change, as an apply also stores what was refreshed.
    fn approve(&mut self, run: &Run, plan: &Plan) -> impl Future<Output = Result<bool, Diagnostics>>;

    /// A round has been applied without errors, and another is about to be planned.
    fn round_applied(&mut self, _run: &mut Run, _applied: &Applied) {}

    /// Completes when the apply should stop waiting for objects to be ready. It is polled only after every change.
    fn stop_waiting(&self) -> impl Future<Output = ()> {
        pending()
    }

    /// The run is over. `diagnostics` are the errors and warnings of all its steps. This comes before the lock is
    /// released, as a user may not wait for a backend that does not answer.
    fn conclude(self, ending: Ending, diagnostics: Diagnostics) -> Self::Outcome;
}

/// How far the last round of a run has come. Any before it have been applied.
#[derive(Debug)]
pub enum Ending {
    /// There was an error before any change.
    Failed,
    /// The plan was not approved.
    NotApproved,
    /// The plan was applied, wholly unless there are errors. Its diagnostics have been moved to the run's, and its tally
    /// is that of all rounds. Only a saved plan that is [known to be a part](Plan::deferred) leaves anything without an
    /// error.
    Applied(Box<Applied>),
}

/// A run that has released its lock, or tried to.
pub struct Finished<T> {
    /// What the approver has concluded.
    pub outcome: T,
    /// A failure to release the lock, and warnings about how the state was kept.
    pub unlocking: Diagnostics,
}

/// Applies any plan that has no errors, and gives the warnings or the errors.
pub struct AutoApprove;

impl Approver for AutoApprove {
    type Outcome = Result<Diagnostics, Diagnostics>;

    async fn approve(&mut self, _run: &Run, _plan: &Plan) -> Result<bool, Diagnostics> {
        Ok(true)
    }

    fn conclude(self, _ending: Ending, diagnostics: Diagnostics) -> Self::Outcome {
        diagnostics.into_result()
    }
}

impl Runner {
    /// Locks the project's state, plans, applies the plan if `approver` says so, and releases the lock. It fails, without
    /// a word to `approver`, if the state cannot be locked and read or the project cannot be made ready.
    ///
    /// The future must be awaited to its end: dropping it would lose the answers of running calls. The context's
    /// interrupt ends it early.
    pub async fn perform<A: Approver>(
        &self,
        project: Project,
        locking: Locking,
        task: Task<'_>,
        mut approver: A,
    ) -> Result<Finished<A::Outcome>, Diagnostics> {
        let is_import = matches!(task, Task::Plan(options) if options.imports.is_some());
        let intent = if is_import { Intent::Import } else { Intent::Run };
        let begin = Box::pin(Run::begin(self, project, intent, locking));
        let mut run = begin.instrument(phase("Lock and read the state, and install providers")).await?;
        self.context().observer.use_labels(run.labels());
        let mut diagnostics = Diagnostics::new();
        let ending = plan_and_apply(self, &mut run, task, &mut approver, &mut diagnostics).await;
        let ending = diagnostics.absorb(ending).unwrap_or(Ending::Failed);
        let outcome = approver.conclude(ending, diagnostics);
        Ok(Finished { outcome, unlocking: run.finish().instrument(phase("Unlock the state")).await })
    }
}

async fn plan_and_apply(
    runner: &Runner,
    run: &mut Run,
    task: Task<'_>,
    approver: &mut impl Approver,
    diagnostics: &mut Diagnostics,
) -> Result<Ending, Diagnostics> {
    approver.locked(run).await?;
    let mut tally = Tally::default();
    let mut said = Diagnostics::new();
    loop {
        let (plan, may_go_on) = match task {
            Task::Plan(options) => {
                let planned = Box::pin(run.plan(runner, options)).await;
                let has_errors = planned.diagnostics.has_errors();
                let news: Diagnostics = planned.diagnostics.into_iter().filter(|it| !said.contains(it)).collect();
                said.extend(news.iter().cloned());
                diagnostics.extend(news);
                approver.planned(run, planned.value.as_ref(), diagnostics)?;
                match planned.value {
                    Some(plan) if !plan.errored && !has_errors => (Cow::Owned(plan), options.allow_deferral),
                    _ => return Ok(Ending::Failed),
                }
            }
            Task::Saved(saved) => {
                run.check_providers(saved)?;
                (Cow::Borrowed(&saved.plan), false)
            }
        };
        if !approver.approve(run, &plan).await? {
            return Ok(Ending::NotApproved);
        }
        let mut applied = Box::pin(run.apply(runner, &plan, approver.stop_waiting())).await;
        diagnostics.extend(std::mem::take(&mut applied.diagnostics));
        tally += applied.tally;
        if !may_go_on && plan.deferred.is_empty() {
            diagnostics.extend(applied.deferred.waits.iter().map(unexpected));
        }
        if !may_go_on || applied.deferred.is_empty() || diagnostics.has_errors() {
            return Ok(Ending::Applied(Box::new(Applied { tally, ..applied })));
        }
        let reloaded = run.begin_next_round().await;
        approver.round_applied(run, &applied);
        reloaded?;
    }
}

/// The error for what an apply has left, when its plan was taken for the whole and no other round follows.
fn unexpected(wait: &Wait) -> Diagnostic {
    let instances: Vec<_> = wait.blocks.iter().flat_map(|block| &block.instances).map(ToString::to_string).collect();
    let detail = format!(
        "{} has had to wait for {}, and so has what needs it. The rest of the plan is applied. Plan again.",
        instances.join(", "),
        wait.awaited
    );
    Diagnostic::error("Another round is needed", detail)
}
