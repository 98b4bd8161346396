//! Plans, asks, and carries the plan out.

use std::path::Path;

use clap::{Arg, Args};
use futures_util::future::join;
use terrane_run::model::{Code, Diagnostic, Diagnostics, ObjectAddr, Plan, PlanMode, PlanOptions, Reason, listing};
use terrane_run::render::json::stream;
use terrane_run::store::{DEFAULT_WORKSPACE, Purpose};
use terrane_run::{Applied, Approver, Ending, Input, Run, Task, phase};
use tracing::Instrument;

use crate::options::{PlanFlags, RunOptions, Switch};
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

    /// Whether a destroy succeeds although `destroy = false` has left objects behind. Only modules have that setting.
    #[arg(skip)]
    pub suppress_forget_errors: bool,

    /// What the plan aims at.
    #[command(flatten)]
    pub planning: PlanFlags,

    /// How it goes about its work.
    #[command(flatten)]
    pub run: RunOptions,
}

impl Apply {
    /// Keeps from the help of a destroy the options that cannot change what it does.
    pub fn destroy_help(option: Arg) -> Arg {
        hiding(option, &["destroy", "refresh_only", "minimal_refresh", "replace", "invoke"])
    }

    /// The same for a refresh.
    pub fn refresh_help(option: Arg) -> Arg {
        let of_an_apply =
            ["auto_approve", "plan", "refresh", "force_conflicts", "wait", "timeout", "suppress_forget_errors"];
        hiding(Self::destroy_help(option), &of_an_apply)
    }

    /// Has it delete every object.
    pub fn destroying(mut self) -> Self {
        self.planning.destroy = true;
        self
    }

    /// Has it change only the state, without asking.
    pub fn refreshing(mut self) -> Self {
        self.planning.refresh_only = true;
        self.auto_approve = true;
        self.is_refresh = true;
        self
    }

    /// Plans `input`, and applies the plan once it is approved.
    pub async fn run(&self, session: &Session, input: Box<dyn Input>) -> Outcome {
        let plan_first = self.is_refresh && input.module_arguments().is_some();
        let options = PlanOptions {
            plan_first,
            allow_deferral: true,
            ..self.planning.options(&session.runner.context().directory)?
        };
        if self.run.json.json && !self.auto_approve {
            let detail = "With -json nothing can be asked. Give a saved plan, or -auto-approve.";
            return Err(Diagnostic::error("Plan file or auto-approve required", detail).into());
        }
        let project = session.load(input, &self.run, options.mode).await?;
        let approval = if self.auto_approve { Approval::Given } else { Approval::Ask };
        let approver = User { approval, may_ask: self.run.input, ..self.user(session, options.mode) };
        session.perform(project, self.run.lock.locking(Purpose::Apply), Task::Plan(&options), approver).await
    }

    /// Applies the plan at `path` without asking. `input` may only set variables.
    pub async fn run_saved(&self, session: &Session, path: &Path, input: Box<dyn Input>) -> Outcome {
        let runner = &session.runner;
        let options = self.planning.options(&runner.context().directory)?;
        let saved = runner.read_plan(path, input.module_arguments().unwrap_or_default().to_vec()).await?;
        let mode = saved.plan.options.mode;
        let adds_nothing =
            options == PlanOptions::default() || options == PlanOptions { mode, ..PlanOptions::default() };
        let variables = if adds_nothing { input.module_arguments() } else { None };
        let Some(variables) = variables else {
            let detail = "A saved plan already says what to do. Give these options to `plan` instead.";
            return Err(Diagnostic::error("Can't set planning options when applying a saved plan", detail).into());
        };
        let restore = join(runner.restore(&saved, variables.to_vec()), runner.prestart());
        let mut project = restore.instrument(phase("Read the saved plan")).await.0?;
        session.ask_for_variables(&mut project, &self.run).await;
        // OpenTofu words its last line by the command, and not by the plan: `apply` of a destroy says "Apply complete".
        let approver = self.user(session, options.mode);
        session.perform(project, self.run.lock.locking(Purpose::Apply), Task::Saved(&saved), approver).await
    }

    fn user<'a>(&self, session: &'a Session, mode: PlanMode) -> User<'a> {
        let suppress_forget_errors = self.suppress_forget_errors;
        User {
            session,
            approval: Approval::Saved,
            may_ask: false,
            mode,
            suppress_forget_errors,
            left_behind: Vec::new(),
            rounds: 0,
        }
    }
}

fn hiding(option: Arg, ids: &[&str]) -> Arg {
    if ids.contains(&option.get_id().as_str()) { option.hide(true) } else { option }
}

/// How a plan comes to be approved.
#[derive(Clone, Copy, PartialEq)]
enum Approval {
    /// The user is asked, if it has changes.
    Ask,
    /// By `-auto-approve`.
    Given,
    /// By naming its file.
    Saved,
}

/// The person at the terminal, who is shown the plan and its result.
struct User<'a> {
    session: &'a Session,
    approval: Approval,
    may_ask: bool,
    mode: PlanMode,
    suppress_forget_errors: bool,
    /// The objects that a destroy only forgets, because of `destroy = false`.
    left_behind: Vec<ObjectAddr>,
    /// How many rounds have been applied before the present one.
    rounds: usize,
}

impl Approver for User<'_> {
    type Outcome = Status;

    fn planned(&mut self, run: &Run, plan: Option<&Plan>, diagnostics: &mut Diagnostics) -> Result<(), Diagnostics> {
        // Nobody decides on this plan, and its apply runs the checks again, so OpenTofu shows only the apply's results.
        if self.approval == Approval::Given && self.mode == PlanMode::Normal && !diagnostics.has_errors() {
            *diagnostics = std::mem::take(diagnostics).into_iter().filter(|it| !it.is(Code::CheckAssertion)).collect();
        }
        self.session.show_plan(run, plan, diagnostics);
        Ok(())
    }

    async fn approve(&mut self, run: &Run, plan: &Plan) -> Result<bool, Diagnostics> {
        if plan.options.mode == PlanMode::Destroy && !self.suppress_forget_errors {
            let reasons = [Reason::ForgotBecauseLifecycleDestroyInConfig, Reason::ForgotBecauseLifecycleDestroyInState];
            let kept = plan.changes.iter().filter(|(_, change)| change.reason.is_some_and(|it| reasons.contains(&it)));
            self.left_behind = kept.map(|(addr, _)| addr.clone()).collect();
        }
        match self.approval {
            Approval::Ask if plan.has_changes() => Ok(self.ask(run, plan).await?),
            Approval::Ask | Approval::Given => Ok(true),
            Approval::Saved => {
                self.session.view.resuming(plan);
                Ok(true)
            }
        }
    }

    fn round_applied(&mut self, _run: &mut Run, applied: &Applied) {
        self.rounds += 1;
        self.session.view.round_applied(self.rounds, applied);
    }

    fn conclude(self, ending: Ending, mut diagnostics: Diagnostics) -> Status {
        let Session { view, .. } = self.session;
        if matches!(ending, Ending::Applied(_)) && !diagnostics.has_errors() && !self.left_behind.is_empty() {
            let detail = format!(
                "Because of `destroy = false`, these objects still exist, and are no longer in the state: {}. To have \
                 such a destroy succeed, give -suppress-forget-errors.",
                listing(self.left_behind.iter(), 10)
            );
            diagnostics.push(Diagnostic::error("Destroy was successful but left behind forgotten instances", detail));
        }
        view.diagnostics(&diagnostics);
        match ending {
            Ending::Applied(applied) if !diagnostics.has_errors() => {
                view.applied(&applied, self.mode);
                return Status::Success;
            }
            Ending::NotApproved if self.mode == PlanMode::Destroy => {
                view.report("Destroy cancelled.", stream::log("Destroy cancelled"))
            }
            Ending::NotApproved if self.rounds > 0 => {
                let text = "Apply cancelled. What the earlier rounds have done stays; apply again to do the rest.";
                view.report(text, stream::log(text))
            }
            Ending::NotApproved => view.report("Apply cancelled.", stream::log("Apply cancelled")),
            Ending::Applied(_) | Ending::Failed => {}
        }
        Status::Failure
    }
}

impl User<'_> {
    async fn ask(&self, run: &Run, plan: &Plan) -> Result<bool, Diagnostic> {
        let unanswered = |why: &str| {
            Diagnostic::error("Error asking for approval", format!("{why} To apply without asking, use -auto-approve."))
        };
        if !self.may_ask {
            return Err(unanswered("The plan needs approval, but -input=false forbids asking."));
        }
        let (question, consequence) = match self.mode {
            _ if plan.options.invoke.is_some() => ("Do you want to invoke these actions", "There is no undo."),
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
            self.session.ask(&title, &format!("{consequence}\nOnly 'yes' will be accepted to approve."), false).await;
        Ok(answer.ok_or_else(|| unanswered("No answer came."))?.trim() == "yes")
    }
}
