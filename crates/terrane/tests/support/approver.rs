//! A way to run, for the tests that drive a `Runner` themselves.

use terrane_run::front::module::ModuleInput;
use terrane_run::model::{Diagnostics, Plan, PlanOptions};
use terrane_run::{Approver, Ending, Locking, Project, Run, Runner, Task};

/// Applies a plan if the function, which is called while the state is locked, says so.
struct Deciding<F>(Option<F>);

impl<F: AsyncFnOnce() -> bool> Approver for Deciding<F> {
    type Outcome = Diagnostics;

    async fn approve(&mut self, _run: &Run, _plan: &Plan) -> Result<bool, Diagnostics> {
        Ok(self.0.take().unwrap()().await)
    }

    fn conclude(self, _ending: Ending, diagnostics: Diagnostics) -> Diagnostics {
        diagnostics
    }
}

pub(crate) async fn module_of(runner: &Runner) -> Project {
    runner.load(Box::new(ModuleInput::default())).await.unwrap()
}

/// Plans `project`, and applies the plan if `decide` says so. Gives all that is said, releasing the lock included.
pub(crate) async fn perform(runner: &Runner, project: Project, decide: impl AsyncFnOnce() -> bool) -> Diagnostics {
    let task = Task::Plan(&PlanOptions::default());
    match runner.perform(project, Locking::default(), task, Deciding(Some(decide))).await {
        Ok(finished) => finished.outcome.into_iter().chain(finished.unlocking).collect(),
        Err(errors) => errors,
    }
}
