//! Shows what an apply would do.

use std::path::Path;

use clap::Args;
use terrane_run::model::{self, Diagnostics, PlanOptions};
use terrane_run::store::Purpose;
use terrane_run::{Approver, Ending, Input, Run, Task};

use crate::generated_config;
use crate::options::{PlanFlags, RunOptions, Switch};
use crate::{Outcome, Session, Status};

/// The options of a plan.
#[derive(Args)]
#[group(skip)]
pub struct Plan {
    /// Exit with 2 if there are changes
    #[arg(long, switch = false)]
    detailed_exitcode: bool,

    /// Let -out and -json give only the first round, if something cannot be planned until that is applied
    #[arg(long, switch = false)]
    allow_deferral: bool,

    /// What the plan aims at.
    #[command(flatten)]
    pub planning: PlanFlags,

    /// How it goes about its work.
    #[command(flatten)]
    pub run: RunOptions,
}

/// The files that a plan writes.
#[derive(Clone, Copy, Default)]
pub struct PlanFiles<'a> {
    /// The saved plan.
    pub out: Option<&'a Path>,
    /// The blocks of imported objects that have none.
    pub generated_config: Option<&'a Path>,
}

impl Plan {
    /// Plans `input`, and saves the plan at `out`.
    pub async fn run(&self, session: &Session, input: Box<dyn Input>, files: PlanFiles<'_>) -> Outcome {
        // A person reads that the plan is only a part. A program must have said that it can tell.
        let allow_deferral = self.allow_deferral || files.out.is_none() && !self.run.json.is_wanted();
        let options = PlanOptions { allow_deferral, ..self.planning.options(&session.runner.context().directory)? };
        if let Some(path) = files.generated_config {
            generated_config::check_absent(&session.runner.context().directory, path)?;
        }
        let project = session.load(input, &self.run, options.mode).await?;
        let approver = OnlyShow { session, files, detailed_exitcode: self.detailed_exitcode, has_changes: false };
        session.perform(project, self.run.lock.locking(Purpose::Plan), Task::Plan(&options), approver).await
    }
}

/// Shows the plan, saves it if asked to, and approves nothing.
struct OnlyShow<'a> {
    session: &'a Session,
    files: PlanFiles<'a>,
    detailed_exitcode: bool,
    has_changes: bool,
}

impl Approver for OnlyShow<'_> {
    type Outcome = Status;

    /// A plan with errors is saved too, as OpenTofu saves it, so that `show` can be asked about it.
    fn planned(
        &mut self,
        run: &Run,
        plan: Option<&model::Plan>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Diagnostics> {
        let Session { runner, view, .. } = self.session;
        self.session.show_plan(run, plan, diagnostics);
        // A plan that has failed has its blocks too: they often need mending by hand.
        if let (Some(plan), Some(path)) = (plan, self.files.generated_config)
            && generated_config::write(plan, &runner.context().directory, path)?
        {
            view.say(&format!("terrane has written configuration to {}. Review it before you apply.", path.display()));
            // Without its blocks, the saved plan could not be applied.
            if self.files.out.is_some() {
                view.say("A plan that is saved now can be shown, but to apply it you must plan again.");
            }
        }
        let (Some(plan), Some(path)) = (plan, self.files.out) else { return Ok(()) };
        plan.deferred.unless_in_one_run.clone().into_result()?;
        run.save(plan)?.write(runner.state_context().codec(), &runner.context().directory.join(path))?;
        // Automation compares the text of two plans, whose files have different paths.
        if plan.has_changes()
            && !plan.errored
            && plan.generated_config.is_empty()
            && runner.context().variable("TF_IN_AUTOMATION").is_none()
        {
            view.saved(path);
        }
        Ok(())
    }

    async fn approve(&mut self, _run: &Run, plan: &model::Plan) -> Result<bool, Diagnostics> {
        self.has_changes = plan.has_changes();
        Ok(false)
    }

    fn conclude(self, ending: Ending, diagnostics: Diagnostics) -> Status {
        self.session.view.diagnostics(&diagnostics);
        match ending {
            Ending::Failed => Status::Failure,
            _ if self.detailed_exitcode && self.has_changes => Status::Changes,
            _ => Status::Success,
        }
    }
}
