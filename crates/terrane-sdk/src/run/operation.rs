//! One run of a stack.

use std::future::ready;
use std::pin::Pin;
use std::str::FromStr;
use std::sync::Arc;

use terrane_model::{AddressError, Advice, Diagnostic, Diagnostics, Observer, Plan, PlanMode, PlanOptions};
use terrane_run::store::Purpose;
use terrane_run::{Applied, Approver, Ending, Input, Locking, Runner, Task};

use super::{Event, Report, Stack};
use crate::guard;

type Boxed<T> = Pin<Box<dyn Future<Output = T> + Send>>;

/// The caller's code that approves plans.
enum Decide {
    Once(Option<Box<dyn FnOnce(Report) -> Boxed<bool> + Send>>),
    EachRound(Box<dyn Fn(Report) -> Boxed<bool> + Send>),
}

const IN_ROUNDS: &str = "An `up` plans this in a later round, unless it has `approve` in place of \
                         `approve_each_round`. With `allow_deferral`, a preview gives the first round alone.";

/// A preview, an `up`, a refresh or a destroy. It begins when it is awaited.
///
/// If it fails, all that it has done is in the state. Dropping its future is safe too: the run then starts nothing
/// new, and in the background lets running calls finish, saves their results and releases the lock.
#[must_use = "a run does nothing unless it is awaited"]
pub struct Run {
    stack: Stack,
    options: PlanOptions,
    is_dry: bool,
    observer: Arc<dyn Observer>,
    approver: Option<Decide>,
    interrupt: Interrupt,
    problems: Diagnostics,
}

impl Run {
    pub(super) fn new(stack: Stack, mode: PlanMode) -> Self {
        Self {
            stack,
            options: PlanOptions { mode, ..PlanOptions::default() },
            is_dry: false,
            observer: Arc::new(|_: terrane_model::Event| {}),
            approver: None,
            interrupt: Interrupt::new(),
            problems: Diagnostics::new(),
        }
    }

    /// Only works out what it would do.
    pub fn dry_run(self) -> Self {
        Self { is_dry: true, ..self }
    }

    /// Trusts the state instead of reading the objects.
    pub fn skip_refresh(mut self) -> Self {
        self.options.skip_refresh = true;
        self
    }

    /// Reads only the objects that would change, and what they need. Drift in the others goes unnoticed.
    pub fn minimal_refresh(mut self) -> Self {
        self.options.minimal_refresh = true;
        self
    }

    /// Limits it to the resource or component at `address`, and to what that needs. It may be repeated.
    pub fn target(mut self, address: &str) -> Self {
        self.options.targets.extend(self.problems.absorb(parse(address)));
        self
    }

    /// Leaves out the resource or component at `address`, and what needs that. It may be repeated.
    pub fn exclude(mut self, address: &str) -> Self {
        self.options.excludes.extend(self.problems.absorb(parse(address)));
        self
    }

    /// Replaces the resource at `address` even if nothing requires it. It may be repeated.
    pub fn replace(mut self, address: &str) -> Self {
        self.options.replace.extend(self.problems.absorb(parse(address)));
        self
    }

    /// Tells `observe` of progress. It is called on the run's thread, and must not block for long.
    pub fn on_event(self, observe: impl Fn(Event) + Send + Sync + 'static) -> Self {
        // Unwinding would drop running calls, and so lose their results.
        let observer = move |event| drop(guard::catch(false, || Event::of(event).map(&observe)));
        Self { observer: Arc::new(observer), ..self }
    }

    /// Asks `decide` before it changes anything, if there is anything to change. The state stays locked meanwhile,
    /// so what is approved is what is done. A refusal fails the run.
    ///
    /// It can be asked only once, so a run that needs several rounds fails. For that, use [`Run::approve_each_round`].
    pub fn approve<F>(self, decide: impl FnOnce(Report) -> F + Send + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        let decide = Box::new(|report| Box::pin(async { decide(report).await }) as Boxed<bool>);
        Self { approver: Some(Decide::Once(Some(decide))), ..self }
    }

    /// Like [`Run::approve`], for each round that has something to change. After a refusal, what the earlier rounds have
    /// done stays.
    pub fn approve_each_round<F>(self, decide: impl Fn(Report) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = bool> + Send + 'static,
    {
        let decide = Arc::new(decide);
        let decide = move |report| {
            let decide = Arc::clone(&decide);
            Box::pin(async move { decide(report).await }) as Boxed<bool>
        };
        Self { approver: Some(Decide::EachRound(Box::new(decide))), ..self }
    }

    /// Lets a preview give only the first round, where it would fail because something cannot be planned until that is
    /// applied. [`Report::waiting`] then lists the rest.
    pub fn allow_deferral(mut self) -> Self {
        self.options.allow_deferral = true;
        self
    }

    /// What ends this run early, from anywhere. Go on awaiting the run: it fails if work was left, and its events tell
    /// what had finished.
    pub fn interrupt(&self) -> Interrupt {
        self.interrupt.clone()
    }

    async fn execute(mut self) -> Result<Report, Diagnostics> {
        self.problems.absorb(terrane_cli::options::check_plan_options(&self.options));
        std::mem::take(&mut self.problems).into_result()?;
        if !self.is_dry {
            self.options.allow_deferral = !matches!(self.approver, Some(Decide::Once(_)));
        }
        let (mut context, input) = self.stack.prepare()?;
        context.observer = Arc::clone(&self.observer);
        context.interrupt = self.interrupt.0.clone();
        let runner = Runner::new(context)?;
        let outcome = self.perform(&runner, input).await;
        runner.shutdown().await;
        outcome
    }

    async fn perform(self, runner: &Runner, input: Box<dyn Input>) -> Result<Report, Diagnostics> {
        let purpose = if self.is_dry { Purpose::Plan } else { Purpose::Apply };
        let locking = Locking::Wait { purpose, timeout: self.stack.lock_timeout };
        let project = runner.load(input).await?;
        project.refuse_empty(self.options.mode)?;
        let Self { stack, options, is_dry, approver: decide, interrupt, .. } = self;
        let caller = Caller { stack: &stack.name, is_dry, decide, interrupt, report: None, earlier: None };
        let finished = runner.perform(project, locking, Task::Plan(&options), caller).await?;
        let (report, diagnostics) = finished.outcome;
        let mut diagnostics = diagnostics
            .map(|it| if it.advice == Some(Advice::AllowDeferral) { it.reworded(|_| IN_ROUNDS) } else { it });
        diagnostics.extend(finished.unlocking);
        match report {
            Some(report) => Ok(Report { warnings: crate::Diagnostics::of(diagnostics.into_result()?), ..report }),
            None => Err(diagnostics),
        }
    }
}

/// The program that awaits a run. It gets a report, and may have asked to approve the plan.
struct Caller<'a> {
    stack: &'a str,
    is_dry: bool,
    decide: Option<Decide>,
    interrupt: Interrupt,
    /// That of the plan, once there is one without errors.
    report: Option<Report>,
    /// That of the rounds before it.
    earlier: Option<Report>,
}

impl Approver for Caller<'_> {
    /// Without a report, there is an error among the diagnostics.
    type Outcome = (Option<Report>, Diagnostics);

    fn planned(
        &mut self,
        run: &terrane_run::Run,
        plan: Option<&Plan>,
        diagnostics: &mut Diagnostics,
    ) -> Result<(), Diagnostics> {
        if let Some(plan) = plan.filter(|plan| !plan.errored) {
            self.report = Some(Report::of_plan(self.stack, plan, run, crate::Diagnostics::of(diagnostics.clone())));
        }
        Ok(())
    }

    async fn approve(&mut self, _run: &terrane_run::Run, plan: &Plan) -> Result<bool, Diagnostics> {
        if self.is_dry {
            return Ok(false);
        }
        if plan.has_changes()
            && let (Some(decide), Some(report)) = (&mut self.decide, self.report.clone())
        {
            let answer = match decide {
                Decide::Once(decide) => decide.take().map_or_else(|| Box::pin(ready(false)) as _, |it| it(report)),
                Decide::EachRound(decide) => decide(report),
            };
            // In a task of its own, a panic of the caller's code is a refusal, and the lock is still released.
            let is_approved = tokio::select! {
                answer = tokio::spawn(answer) => answer.unwrap_or(false),
                () = self.interrupt.0.requested() => false,
            };
            if !is_approved {
                let result =
                    if self.earlier.is_some() { "The earlier rounds stay applied" } else { "Nothing has changed" };
                let detail = format!("The plan was not approved. {result}.");
                return Err(Diagnostic::error("Operation cancelled", detail).into());
            }
        }
        Ok(true)
    }

    fn round_applied(&mut self, _run: &mut terrane_run::Run, _applied: &Applied) {
        self.earlier = self.report.take().map(|report| report.after(self.earlier.take()));
    }

    fn conclude(self, ending: Ending, diagnostics: Diagnostics) -> Self::Outcome {
        let report = match ending {
            Ending::Failed => None,
            Ending::NotApproved => self.report,
            Ending::Applied(applied) => self.report.map(|report| report.after(self.earlier).applied(&applied)),
        };
        (report, diagnostics)
    }
}

fn parse<A: FromStr<Err = AddressError>>(address: &str) -> Result<A, Diagnostic> {
    terrane_run::ids::parse_address(address).map_err(|why| Diagnostic::from_error("Invalid address", &why))
}

impl IntoFuture for Run {
    type Output = Result<Report, crate::Diagnostics>;
    type IntoFuture = Boxed<Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(detached(self.interrupt(), move || self.execute()))
    }
}

impl std::fmt::Debug for Run {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Run").field("stack", &self.stack).field("options", &self.options).finish_non_exhaustive()
    }
}

/// Ends a run early. Clones share their effect.
#[derive(Clone, Debug)]
pub struct Interrupt(terrane_run::Interrupt);

impl Interrupt {
    pub(super) fn new() -> Self {
        Self(terrane_run::Interrupt::default())
    }

    /// Starts nothing new. Running calls finish, and their results are saved.
    pub fn drain(&self) {
        self.0.drain();
    }

    /// Drains, and also asks providers to cut running calls short. What they answer is saved.
    pub fn stop(&self) {
        self.0.stop();
    }
}

/// Drains the run if the caller drops its future. It is set to `None` once the run has ended.
struct DrainOnDrop(Option<Interrupt>);

impl Drop for DrainOnDrop {
    fn drop(&mut self) {
        if let Some(interrupt) = &self.0 {
            interrupt.drain();
        }
    }
}

/// Does `work` on a thread of its own, because the engine's futures must never be dropped and the caller's may be.
pub(super) async fn detached<T: Send + 'static, F: Future<Output = Result<T, Diagnostics>>>(
    interrupt: Interrupt,
    work: impl FnOnce() -> F + Send + 'static,
) -> Result<T, crate::Diagnostics> {
    let failed = |why: &dyn std::error::Error| {
        crate::Diagnostics::of(Diagnostic::from_error("The run failed unexpectedly", why))
    };
    let (sender, receiver) = tokio::sync::oneshot::channel();
    terrane_run::threads::spawn_detached("terrane", move || drop(sender.send(terrane_cli::block_on(1, work()))))
        .map_err(|why| failed(&why))?;
    let mut watch = DrainOnDrop(Some(interrupt));
    let outcome = receiver.await;
    watch.0 = None;
    outcome.map_err(|why| failed(&why))?.map_err(|why| failed(&why))?.map_err(crate::Diagnostics::of)
}
