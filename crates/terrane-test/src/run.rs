//! Takes one program through the engine: the plan and the apply of a `run` block, or the destroy that follows it.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use terrane_hcl::TestProgram;
use terrane_hcl::config::test::Mocks;
use terrane_run::fetch::Requirements;
use terrane_run::model::{Diagnostics, Plan, PlanMode, PlanOptions, Program, Schemas, State};
use terrane_run::store::Purpose;
use terrane_run::{Applied, Approver, Ending, Locking, Run, Task};

use crate::Tester;
use crate::input::RunInput;
use crate::places::Places;

/// Where and with what a program runs.
pub(crate) struct Job<'a> {
    pub(crate) program: &'a Arc<TestProgram>,
    pub(crate) mocks: Mocks,
    pub(crate) requirements: &'a Requirements,
    pub(crate) state: &'a Path,
    pub(crate) options: &'a PlanOptions,
    /// If present, the only settings with which providers may be configured.
    pub(crate) places: Option<Places>,
}

/// How far a [`Job`] has come.
#[derive(Default)]
pub(crate) struct Performed {
    /// It may be one that has errors.
    pub(crate) plan: Option<Plan>,
    pub(crate) of_plan: Diagnostics,
    /// Absent unless the apply began.
    pub(crate) of_apply: Option<Diagnostics>,
    /// As it is afterwards. Absent if it could not be read.
    pub(crate) state: Option<State>,
    pub(crate) destroyed: usize,
    pub(crate) schemas: Schemas,
}

/// Applies a plan if `approve` says so.
struct Performer<F> {
    approve: F,
    performed: Performed,
}

impl Tester<'_> {
    /// Plans, and applies the plan if `approve`, which is asked only if the plan has no errors, gives true.
    pub(crate) async fn perform(
        &self,
        job: Job<'_>,
        approve: impl FnMut(&Plan) -> Result<bool, Diagnostics>,
    ) -> Performed {
        self.providers.begin_run(job.mocks, job.program.outline(), job.options.mode == PlanMode::Destroy, job.places);
        let perform = async {
            let input = RunInput::new(Arc::clone(job.program), job.requirements.clone(), job.state)?;
            let mut project = self.runner.load(Box::new(input)).await?;
            // In another workspace, the local backend would open that workspace's own state.
            project.select_workspace("default".to_owned());
            let locking = Locking::Wait { purpose: Purpose::Command("test"), timeout: Duration::ZERO };
            let performer = Performer { approve, performed: Performed::default() };
            let finished = self.runner.perform(project, locking, Task::Plan(job.options), performer).await?;
            let mut performed = finished.outcome;
            performed.of_apply.as_mut().unwrap_or(&mut performed.of_plan).extend(finished.unlocking);
            Ok(performed)
        };
        let performed = Box::pin(perform).await;
        self.providers.end_run().await;
        performed.unwrap_or_else(|errors| Performed { of_plan: errors, ..Performed::default() })
    }
}

impl<F: FnMut(&Plan) -> Result<bool, Diagnostics>> Approver for Performer<F> {
    type Outcome = Performed;

    async fn locked(&mut self, run: &mut Run) -> Result<(), Diagnostics> {
        self.performed.state = Some(run.recovered().state);
        Ok(())
    }

    fn planned(&mut self, run: &Run, plan: Option<&Plan>, diagnostics: &mut Diagnostics) -> Result<(), Diagnostics> {
        self.performed.plan = plan.cloned();
        self.performed.schemas = run.schemas();
        self.performed.of_plan.extend(std::mem::take(diagnostics));
        Ok(())
    }

    async fn approve(&mut self, _run: &Run, plan: &Plan) -> Result<bool, Diagnostics> {
        (self.approve)(plan)
    }

    fn round_applied(&mut self, _run: &mut Run, applied: &Applied) {
        self.performed.state = Some(applied.state.clone());
    }

    fn conclude(mut self, ending: Ending, diagnostics: Diagnostics) -> Performed {
        match ending {
            Ending::Applied(applied) => {
                self.performed.of_apply = Some(diagnostics);
                self.performed.destroyed = applied.tally.destroy;
                self.performed.state = Some(applied.state);
            }
            Ending::Failed | Ending::NotApproved => self.performed.of_plan.extend(diagnostics),
        }
        self.performed
    }
}
