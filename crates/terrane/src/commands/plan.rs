//! `terrane plan`, and the planning that `apply` begins with.

use std::path::PathBuf;

use clap::Args;
use terrane_run::model::{self, Diagnostic, Diagnostics, PlanMode, PlanOptions};
use terrane_run::store::Purpose;
use terrane_run::{Project, Run};

use super::{Outcome, Session};
use crate::Status;
use crate::options::{Goal, RunOptions, Switch};

#[derive(Args)]
pub(crate) struct Plan {
    /// Save the plan, for `apply` and `show`
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,

    /// Exit with 2 if there are changes
    #[arg(long, switch = false)]
    detailed_exitcode: bool,

    #[command(flatten)]
    goal: Goal,

    #[command(flatten)]
    pub(super) run: RunOptions,
}

impl Plan {
    pub(super) async fn run(self, session: &Session) -> Outcome {
        let options = self.goal.options()?;
        let mut run = session.begin(&self.run, &options, Purpose::Plan).await?;
        let outcome = self.plan(session, &mut run, &options).await;
        session.finish(run, outcome).await
    }

    async fn plan(&self, session: &Session, run: &mut Run, options: &PlanOptions) -> Outcome {
        let Some(plan) = session.plan(run, options, false).await else { return Ok(Status::Failure) };
        let status = match () {
            () if plan.errored => Status::Failure,
            () if self.detailed_exitcode && plan.has_changes() => Status::Changes,
            () => Status::Success,
        };
        if let Some(path) = &self.out {
            let applicable = plan.has_changes() && !plan.errored;
            run.save(plan).write(&session.runner.context().directory.join(path))?;
            if applicable {
                session.view.saved(path);
            }
        }
        Ok(status)
    }
}

impl Session {
    /// Loads the project, asks for what it lacks, and locks its state.
    pub(super) async fn begin(
        &self,
        options: &RunOptions,
        goal: &PlanOptions,
        purpose: Purpose,
    ) -> Result<Run, Diagnostics> {
        let input = options.input_source.read(self.runner.context())?;
        let prestart = async {
            if options.input_source.spec.is_none() {
                self.runner.prestart().await;
            }
        };
        let mut project = tokio::join!(self.runner.load(input), prestart).0?;
        if project.is_empty() && goal.mode != PlanMode::Destroy {
            let detail = "The directory has no configuration, so a plan would delete everything. To do that, run `terrane destroy`.";
            return Err(Diagnostic::error("No configuration files", detail).into());
        }
        self.ask_for_variables(&mut project, options).await;
        self.runner.begin(project, options.lock.locking(purpose)).await
    }

    pub(super) async fn ask_for_variables(&self, project: &mut Project, options: &RunOptions) {
        let forbidden = matches!(self.runner.context().variable("TF_INPUT"), Some("0" | "false" | "False" | "FALSE"));
        if !options.input || options.json || forbidden {
            return;
        }
        let missing = project.missing_variables().into_iter();
        let questions: Vec<_> =
            missing.map(|v| (v.name.clone(), v.description.clone(), v.sensitive || v.ephemeral)).collect();
        for (name, description, secret) in questions {
            let Some(answer) = self.ask(&format!("var.{name}"), &description, secret).await else { return };
            project.answer(&name, &answer);
        }
    }

    /// Absent if the input has ended, or the user interrupts.
    pub(super) async fn ask(&self, title: &str, explanation: &str, secret: bool) -> Option<String> {
        self.console.line(&self.console.bold(title));
        explanation.lines().for_each(|line| self.console.line(&format!("  {}", terrane_run::render::harmless(line))));
        if !explanation.is_empty() {
            self.console.line("");
        }
        tokio::select! {
            answer = self.console.prompt(secret) => answer,
            () = self.runner.context().interrupt.requested() => None,
        }
    }

    /// Makes a plan and shows it, with its diagnostics. If it is `approved` already, what checks say is left to the
    /// apply, which runs them again.
    pub(super) async fn plan(&self, run: &mut Run, options: &PlanOptions, approved: bool) -> Option<model::Plan> {
        let reply = run.plan(options).await;
        if let Some(plan) =
            reply.value.as_ref().filter(|plan| !plan.errored || plan.changes.values().any(|c| c.is_notable()))
        {
            self.view.plan(plan, &run.catalogs());
        }
        let rechecked = approved && options.mode == PlanMode::Normal && !reply.diagnostics.has_errors();
        let shown =
            reply.diagnostics.into_iter().filter(|it| !(rechecked && it.summary.starts_with("Check block assertion")));
        self.view.diagnostics(&shown.collect());
        reply.value
    }

    /// Releases the lock, whatever the `outcome`.
    pub(super) async fn finish(&self, run: Run, outcome: Outcome) -> Outcome {
        let mut problems = Diagnostics::new();
        let status = problems.absorb(outcome);
        problems.extend(run.finish().await);
        self.view.diagnostics(&problems.into_result()?);
        Ok(status.unwrap_or(Status::Failure))
    }
}
