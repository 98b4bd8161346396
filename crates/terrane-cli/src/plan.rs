//! Shows what an apply would do.

use std::path::Path;

use clap::Args;
use terrane_run::model::PlanOptions;
use terrane_run::store::Purpose;
use terrane_run::{Input, Run};

use crate::options::{Goal, RunOptions, Switch};
use crate::{Outcome, Session, Status};

/// The options of a plan.
#[derive(Args)]
#[group(skip)]
pub struct Plan {
    /// Exit with 2 if there are changes
    #[arg(long, switch = false)]
    detailed_exitcode: bool,

    #[command(flatten)]
    goal: Goal,

    /// How it goes about its work.
    #[command(flatten)]
    pub run: RunOptions,
}

impl Plan {
    /// Plans `input`, and saves the plan at `out`.
    pub async fn run(&self, session: &Session, input: Input, out: Option<&Path>) -> Outcome {
        let options = self.goal.options()?;
        let mut run = session.begin(input, &self.run, &options, Purpose::Plan).await?;
        let outcome = self.plan(session, &mut run, &options, out).await;
        session.finish(run, outcome).await
    }

    async fn plan(&self, session: &Session, run: &mut Run, options: &PlanOptions, out: Option<&Path>) -> Outcome {
        let Some(plan) = session.plan(run, options, false).await else { return Ok(Status::Failure) };
        let status = match () {
            () if plan.errored => Status::Failure,
            () if self.detailed_exitcode && plan.has_changes() => Status::Changes,
            () => Status::Success,
        };
        if let Some(path) = out {
            let applicable = plan.has_changes() && !plan.errored;
            run.save(plan).write(&session.runner.context().directory.join(path))?;
            // Automation compares the text of two plans, whose files have different paths.
            if applicable && session.runner.context().variable("TF_IN_AUTOMATION").is_none() {
                session.view.saved(path);
            }
        }
        Ok(status)
    }
}
