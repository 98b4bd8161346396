//! `terrane apply` and `terrane destroy`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use terrane_run::model::{Diagnostic, PlanMode, PlanOptions};
use terrane_run::store::{DEFAULT_WORKSPACE, Purpose};
use terrane_run::{Applied, Run, SavedPlan};

use super::{Outcome, Session};
use crate::Status;
use crate::options::{Goal, RunOptions, Switch};

#[derive(Args)]
pub(crate) struct Apply {
    /// A plan saved by `plan -out`, which is applied without asking
    plan: Option<PathBuf>,

    /// Do not ask for approval
    #[arg(long, switch = false)]
    auto_approve: bool,

    #[command(flatten)]
    goal: Goal,

    #[command(flatten)]
    pub(super) run: RunOptions,
}

impl Apply {
    pub(super) fn destroying(mut self) -> Self {
        self.goal.destroy = true;
        self
    }

    pub(super) fn refreshing(mut self) -> Self {
        (self.goal.refresh_only, self.auto_approve) = (true, true);
        self
    }

    pub(super) async fn run(self, session: &Session) -> Outcome {
        let options = self.goal.options()?;
        if let Some(path) = &self.plan {
            return self.apply_saved(session, path, &options).await;
        }
        if self.run.json && !self.auto_approve {
            let detail = "With -json nothing can be asked. Give a saved plan, or -auto-approve.";
            return Err(Diagnostic::error("Plan file or auto-approve required", detail).into());
        }
        let mut run = session.begin(&self.run, &options, Purpose::Apply).await?;
        let outcome = self.plan_and_apply(session, &mut run, &options).await;
        session.finish(run, outcome).await
    }

    async fn plan_and_apply(&self, session: &Session, run: &mut Run, options: &PlanOptions) -> Outcome {
        let Some(plan) = session.plan(run, options, self.auto_approve).await.filter(|plan| !plan.errored) else {
            return Ok(Status::Failure);
        };
        if plan.has_changes() && !self.auto_approve && !self.is_approved(session, run, options.mode).await? {
            session.console.line(if options.mode == PlanMode::Destroy {
                "Destroy cancelled."
            } else {
                "Apply cancelled."
            });
            return Ok(Status::Failure);
        }
        Ok(report(session, &run.apply(&plan).await, options.mode))
    }

    async fn is_approved(&self, session: &Session, run: &Run, mode: PlanMode) -> Result<bool, Diagnostic> {
        let unanswered = |why: &str| {
            Diagnostic::error("Error asking for approval", format!("{why} To apply without asking, use -auto-approve."))
        };
        if !self.run.input {
            return Err(unanswered("The plan needs approval, but -input=false forbids asking."));
        }
        let (question, consequence) = match mode {
            PlanMode::Normal => ("Do you want to perform these actions", "terrane will do what is described above."),
            PlanMode::Destroy => ("Do you really want to destroy all resources", "There is no undo."),
            PlanMode::RefreshOnly => {
                ("Would you like to update the state to reflect these changes", "No object will change.")
            }
        };
        let place = Some(run.workspace())
            .filter(|name| *name != DEFAULT_WORKSPACE)
            .map(|name| format!(" in workspace {name:?}"));
        let title = format!("\n{question}{}?", place.unwrap_or_default());
        let answer =
            session.ask(&title, &format!("{consequence}\nOnly 'yes' will be accepted to approve."), false).await;
        Ok(answer.ok_or_else(|| unanswered("No answer came."))?.trim() == "yes")
    }

    async fn apply_saved(&self, session: &Session, path: &Path, options: &PlanOptions) -> Outcome {
        let runner = &session.runner;
        let saved = Arc::new(SavedPlan::read(&runner.context().directory.join(path))?);
        let mode = saved.plan.options.mode;
        let repeats_mode = *options == PlanOptions { mode, ..PlanOptions::default() };
        if *options != PlanOptions::default() && !repeats_mode || self.run.input_source.spec.is_some() {
            let detail = "A saved plan already says what to do. Give these options to `plan` instead.";
            return Err(Diagnostic::error("Can't set planning options when applying a saved plan", detail).into());
        }
        let restore = runner.restore(&saved, self.run.input_source.variables.0.clone());
        let mut project = tokio::join!(restore, runner.prestart()).0?;
        session.ask_for_variables(&mut project, &self.run).await;
        let mut run = runner.begin(project, self.run.lock.locking(Purpose::Apply)).await?;
        session.view.resuming(&saved.plan);
        let outcome = run.apply_saved(&saved).await.map(|applied| report(session, &applied, options.mode));
        session.finish(run, outcome.map_err(Into::into)).await
    }
}

fn report(session: &Session, applied: &Applied, mode: PlanMode) -> Status {
    session.view.diagnostics(&applied.diagnostics);
    if applied.diagnostics.has_errors() {
        return Status::Failure;
    }
    session.view.applied(applied, mode);
    Status::Success
}
