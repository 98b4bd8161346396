//! Plans, asks, and carries the plan out.

use std::path::Path;
use std::sync::Arc;

use clap::{Arg, Args};
use futures_util::future::join;
use terrane_run::model::{Diagnostic, PlanMode, PlanOptions};
use terrane_run::store::{DEFAULT_WORKSPACE, Purpose};
use terrane_run::{Applied, Input, Run, SavedPlan};
use tracing::Instrument;

use crate::options::{Goal, RunOptions, Switch};
use crate::profile::phase;
use crate::{Outcome, Session, Status};

/// The options of an apply.
#[derive(Args)]
#[group(skip)]
pub struct Apply {
    /// Do not ask for approval
    #[arg(long, switch = false)]
    auto_approve: bool,

    /// Whether the command is `refresh`.
    #[arg(skip)]
    is_refresh: bool,

    #[command(flatten)]
    goal: Goal,

    /// How it goes about its work.
    #[command(flatten)]
    pub run: RunOptions,
}

impl Apply {
    /// Keeps from the help of a destroy the options that cannot change what it does.
    pub fn destroy_help(option: Arg) -> Arg {
        hiding(option, &["destroy", "refresh_only", "replace"])
    }

    /// The same for a refresh.
    pub fn refresh_help(option: Arg) -> Arg {
        let of_an_apply = ["auto_approve", "plan", "refresh", "force_conflicts", "wait", "timeout"];
        hiding(Self::destroy_help(option), &of_an_apply)
    }

    /// Has it delete every object.
    pub fn destroying(mut self) -> Self {
        self.goal.destroy = true;
        self
    }

    /// Has it change only the state, without asking.
    pub fn refreshing(mut self) -> Self {
        self.goal.refresh_only = true;
        self.auto_approve = true;
        self.is_refresh = true;
        self
    }

    /// Plans `input`, and applies the plan once it is approved.
    pub async fn run(&self, session: &Session, input: Input) -> Outcome {
        let plan_first = self.is_refresh && matches!(input, Input::Module(_));
        let options = PlanOptions { plan_first, ..self.goal.options()? };
        if self.run.json && !self.auto_approve {
            let detail = "With -json nothing can be asked. Give a saved plan, or -auto-approve.";
            return Err(Diagnostic::error("Plan file or auto-approve required", detail).into());
        }
        let mut run = session.begin(input, &self.run, &options, Purpose::Apply).await?;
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

    /// Applies the plan at `path` without asking. `input` may only set variables.
    pub async fn run_saved(&self, session: &Session, path: &Path, input: Input) -> Outcome {
        let (runner, options) = (&session.runner, self.goal.options()?);
        let saved = Arc::new(SavedPlan::read(&runner.context().directory.join(path))?);
        let mode = saved.plan.options.mode;
        let adds_nothing =
            options == PlanOptions::default() || options == PlanOptions { mode, ..PlanOptions::default() };
        let (Input::Module(variables), true) = (input, adds_nothing) else {
            let detail = "A saved plan already says what to do. Give these options to `plan` instead.";
            return Err(Diagnostic::error("Can't set planning options when applying a saved plan", detail).into());
        };
        let restore = join(runner.restore(&saved, variables), runner.prestart());
        let mut project = restore.instrument(phase("Read the saved plan")).await.0?;
        session.ask_for_variables(&mut project, &self.run).await;
        let mut run = session.lock(project, &self.run, Purpose::Apply).await?;
        session.view.resuming(&saved.plan);
        let outcome = run.apply_saved(&saved).await.map(|applied| report(session, &applied, options.mode));
        session.finish(run, outcome.map_err(Into::into)).await
    }
}

fn hiding(option: Arg, ids: &[&str]) -> Arg {
    if ids.contains(&option.get_id().as_str()) { option.hide(true) } else { option }
}

fn report(session: &Session, applied: &Applied, mode: PlanMode) -> Status {
    session.view.diagnostics(&applied.diagnostics);
    if applied.diagnostics.has_errors() {
        return Status::Failure;
    }
    session.view.applied(applied, mode);
    Status::Success
}
