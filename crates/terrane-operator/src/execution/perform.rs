//! Carries out a request in this process, be it the operator's or a Job's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use terrane_run::fetch::{Environment, ModuleLock};
use terrane_run::front::module::ModuleInput;
use terrane_run::front::spec::{SpecInput, SpecOptions};
use terrane_run::model::{Diagnostic, Diagnostics, Event, Operation, Plan, PlanMode, PlanOptions};
use terrane_run::store::{Codec, Purpose};
use terrane_run::{
    Applied, Approver, Confinement, Context, Ending, Input, Interrupt, Locking, Project, ReadWindows, Run, Runner,
    Task, Warm, model, render,
};
use tokio::task::spawn_blocking;

use super::redaction::Redaction;
use super::superseded::Superseded;
use super::verdict::interrupted_creates;
use super::workplace::{KNOWN_HOSTS, KUBECONFIG, SSH_KEY, Workplace};
use super::{
    Changes, Failure, Goal, HeldPlan, Hold, Outcome, RecoveryHook, Rescued, RunReport, RunRequest, Source, Stage,
    for_status,
};

/// Longer than it takes for the lock of a killed run to be free again.
const LOCK_TIMEOUT: Duration = Duration::from_secs(45);
/// How long a run waits for a backend that is unavailable. It then ends, and its results are kept for the next run.
const BACKEND_TIMEOUT: Duration = Duration::from_mins(15);
const MOST_WARNINGS: usize = 5;

/// What a run has from the process that it is in.
pub(super) struct HostProcess {
    /// The Kubernetes client through which the state is reached.
    pub(super) client: Client,
    /// For the run's files.
    pub(super) directory: PathBuf,
    /// Provider processes that earlier runs started in that directory. With them the directory is only emptied;
    /// without, it is created and removed.
    pub(super) warm: Option<Arc<Warm>>,
    /// The request's variables are laid over these.
    pub(super) environment: BTreeMap<OsString, OsString>,
    /// Reaches the cluster as the run's service account.
    pub(super) kubeconfig: Option<String>,
    /// The limits of a run inside the operator. The run fills in their root and kubeconfig.
    pub(super) confinement: Option<Confinement>,
    pub(super) read_windows: ReadWindows,
    pub(super) interrupt: Interrupt,
    /// Reaches the request's place for results that cannot be saved.
    pub(super) rescued: Option<Rescued>,
    pub(super) superseded: Superseded,
}

/// Fetches the source, plans, and applies unless the plan is held. Every environment variable of `request` must have
/// its value already. The future must be awaited to its end.
pub(super) async fn perform(request: RunRequest, host: HostProcess) -> RunReport {
    let mut execution = Execution {
        redaction: Redaction::of(&request),
        request: Arc::new(request),
        report: RunReport::of(Outcome::Converged(Changes::default())),
        stage: Stage::Init,
        changed_values: Vec::new(),
    };
    let outcome = execution.execute(host).await.unwrap_or_else(|errors| {
        let mut message = execution.redaction.errors(&errors);
        if execution.stage != Stage::Apply && !execution.changed_values.is_empty() {
            let values = execution.changed_values.join("; ");
            message = format!("{message}\n\nThe spec's values now reach the module intact. That changes {values}.");
            execution.report.has_changed_values = true;
        }
        Outcome::Failed(Failure { stage: execution.stage, message })
    });
    RunReport { outcome, ..execution.report }.bounded()
}

/// One request while it is being carried out.
struct Execution {
    request: Arc<RunRequest>,
    redaction: Redaction,
    /// All but the outcome, filled in as it becomes known.
    report: RunReport,
    stage: Stage,
    changed_values: Vec<String>,
}

impl Execution {
    /// Sets up the directory and the runner, runs, and ends the providers.
    async fn execute(&mut self, host: HostProcess) -> Result<Outcome, Diagnostics> {
        let workplace = Arc::new(Workplace::create(&host.directory, host.warm.is_some()).map_err(unwritable)?);
        let mut context = self.context(&host, &workplace)?;
        let outcome = async {
            context.directory = self.fetch(&context, &workplace).await?;
            context.start_directory.clone_from(&context.directory);
            let runner = Runner::new(context.clone())?;
            let outcome = self.with_runner(&runner, &host, &workplace).await;
            runner.shutdown().await;
            outcome
        };
        match outcome.await {
            // A source that is broken or gone does not matter if there is nothing to destroy.
            Err(_) if self.request.goal == Goal::Destroy && self.has_nothing_to_destroy(&host, &context).await => {
                Ok(Outcome::Converged(Changes::default()))
            }
            outcome => outcome,
        }
    }

    /// The context for the runner: the request's environment and options, within the limits of `host`.
    fn context(&self, host: &HostProcess, workplace: &Workplace) -> Result<Context, Diagnostic> {
        let mut context = Context::new(workplace.home(), host.environment.clone());
        let environment = &mut context.environment;
        environment.extend(self.request.known_environment().map(|(name, value)| (name.into(), value.into())));
        environment.extend([("HOME".into(), workplace.home().into()), ("TMPDIR".into(), workplace.temporary().into())]);
        let kubeconfig = host.kubeconfig.as_deref().map(|text| workplace.write_kubeconfig(text)).transpose();
        let kubeconfig = kubeconfig.map_err(unwritable)?;
        if let Some(mut confinement) = host.confinement.clone() {
            environment.extend(kubeconfig.iter().map(|path| ("KUBE_CONFIG_PATH".into(), path.into())));
            confinement.root = workplace.source();
            confinement.kubeconfig = kubeconfig;
            context.confinement = Some(Arc::new(confinement));
        }
        context.is_scratch = true;
        let modules = self.request.pins.as_ref().and_then(|pins| pins.modules.clone());
        context.module_lock = Arc::new(ModuleLock::new(modules.unwrap_or_default()));
        context.parallelism = self.request.parallelism;
        context.read_windows = host.read_windows.clone();
        context.recovery = self.request.recovery.as_ref().map(|RecoveryHook::OpenStack(lookup)| {
            lookup.recovery(self.request.known_environment().map(|(name, value)| (name.into(), value.into())).collect())
        });
        context.backend_timeout = Some(BACKEND_TIMEOUT);
        context.rescue_store = host.rescued.clone().map(|rescued| Arc::new(rescued) as _);
        context.reads_terraform_mirrors = true;
        context.cluster.force_conflicts = self.request.force_conflicts;
        context.cluster.move_cluster = self.request.move_cluster;
        context.warm.clone_from(&host.warm);
        context.interrupt = host.interrupt.clone();
        let redaction = self.redaction.clone();
        let span = tracing::Span::current();
        context.observer = Arc::new(move |event| span.in_scope(|| log(event, &redaction)));
        Ok(context)
    }

    /// Writes or clones the source, and gives the root module's directory. An interrupt stops Git.
    async fn fetch(&mut self, context: &Context, workplace: &Arc<Workplace>) -> Result<PathBuf, Diagnostic> {
        let mut variables = context.environment.clone();
        if self.request.home.contains_key(SSH_KEY) {
            let ssh = context.variable("GIT_SSH_COMMAND").unwrap_or("ssh");
            let login = format!("-i \"$HOME/{SSH_KEY}\" -o IdentitiesOnly=yes");
            let hosts = format!("-o UserKnownHostsFile=\"$HOME/{KNOWN_HOSTS}\" -o StrictHostKeyChecking=yes");
            variables.insert("GIT_SSH_COMMAND".into(), format!("{ssh} {login} {hosts}").into());
        }
        let git = Environment::new(workplace.home(), variables).confined(context.confinement.is_some());
        let request = Arc::clone(&self.request);
        let workplace = Arc::clone(workplace);
        let stoppable = git.clone();
        let mut writing = spawn_blocking(move || workplace.write_files(&request, &git));
        let written = tokio::select! {
            written = &mut writing => written,
            () = context.interrupt.requested() => {
                stoppable.stop();
                writing.await
            }
        };
        let (root, revision) = written.unwrap_or_else(|panic| Err(panic.into())).map_err(|why| {
            Diagnostic::error("Failed to fetch the source", format!("The source cannot be used: {why}."))
        })?;
        self.report.pins.revision = revision;
        Ok(root)
    }

    /// Loads the project, notes what was fetched for the report, and plans and applies under the lock.
    async fn with_runner(
        &mut self,
        runner: &Runner,
        host: &HostProcess,
        workplace: &Arc<Workplace>,
    ) -> Result<Outcome, Diagnostics> {
        let mut project = runner.load(self.input()?).await?;
        let root = &runner.context().directory;
        if project.is_empty() {
            let detail = "The module's directory has no .tf file. Applying that would delete every object.";
            return Err(Diagnostic::error("No configuration files", detail).into());
        }
        for variable in project.variables().filter(|variable| variable.sensitive || variable.ephemeral) {
            self.redaction.add_variable(&self.request, &variable.name);
        }
        self.changed_values = self.request.changed_values(&project, runner.context())?;
        self.report.pins.modules = Some(runner.context().module_lock.installed());
        if let Some(pins) = &self.request.pins {
            pins.lock_providers(root, &project.requirements())?;
        }
        self.report.snapshot = self.snapshot(&project, root.clone(), Arc::clone(workplace)).await;
        // A module's state stays one that Terraform can go on with. Only terrane runs a Spec.
        let codec = runner.codec_for(&project)?;
        let codec = match self.request.source {
            Source::Spec(_) => codec.clone(),
            _ => codec.for_terraform(project.requirements().into_keys()),
        };
        let backend = self.request.state.open(&host.client, &runner.context().run_environment(), &codec).await?;
        project.keep_state_in(backend.into())?;

        let mode = if self.request.goal == Goal::Destroy { PlanMode::Destroy } else { PlanMode::Normal };
        let options = PlanOptions { mode, allow_deferral: true, ..PlanOptions::default() };
        let locking = Locking::Wait { purpose: Purpose::Apply, timeout: LOCK_TIMEOUT };
        let approver = GateApprover { execution: self, host, workplace, root, hold: None, held: None };
        let finished = runner.perform(project, locking, Task::Plan(&options), approver).await?;
        // A lock that could not be released is free when its heartbeat has stopped.
        self.warn(finished.unlocking.iter());
        finished.outcome
    }

    fn input(&self) -> Result<Box<dyn Input>, Diagnostic> {
        if let Source::Spec(text) = &self.request.source {
            let mut options = SpecOptions::default();
            options.kubeconfig = Some(KUBECONFIG.into());
            return Ok(Box::new(SpecInput {
                source: model::Source::new("resources", text).to_confidential(),
                options,
            }));
        }
        Ok(Box::new(ModuleInput(self.request.arguments()?)))
    }

    /// A copy of the fetched files, for a later destroy. There is none if the request itself has every file, or is a
    /// destroy.
    fn snapshot(
        &self,
        project: &Project,
        root: PathBuf,
        workplace: Arc<Workplace>,
    ) -> impl Future<Output = Option<Source>> + use<> {
        let modules: Vec<_> = project.module_directories().map(PathBuf::from).collect();
        let has_fetched = self.report.pins.revision.is_some() || !modules.is_empty();
        let is_wanted = has_fetched && self.request.goal == Goal::Apply;
        async move { is_wanted.then(|| spawn_blocking(move || workplace.snapshot(&root, &modules)))?.await.ok()? }
    }

    /// The reasons to hold the plan because the run's inputs may differ from the applied ones, although nobody has
    /// changed them.
    fn doubts(&self) -> Vec<Hold> {
        let mut doubts = Vec::new();
        if !self.changed_values.is_empty() {
            doubts.push(Hold::ChangedValues);
        }
        if self.request.pins.as_ref().is_some_and(|pins| pins.leave_open(&self.report.pins)) {
            doubts.push(Hold::UnknownSource);
        }
        doubts
    }

    /// After a failure before planning: whether it is certain that no object exists. If so, the state goes into the
    /// report.
    async fn has_nothing_to_destroy(&mut self, host: &HostProcess, context: &Context) -> bool {
        // A recovery may find objects that the state does not list.
        if self.stage != Stage::Init || self.request.recovery.is_some() {
            return false;
        }
        if let Some(rescued) = &host.rescued
            && !matches!(rescued.is_empty().await, Ok(true))
        {
            return false;
        }
        let Ok(backend) = self.request.state.open(&host.client, &context.run_environment(), &Codec::default()).await
        else {
            return false;
        };
        // A journal that another tool has overtaken may have objects too.
        let Ok((stored, false)) = backend.read_diverged().await else { return false };
        let recovered = stored.recover();
        let is_empty = recovered.state.managed().next().is_none() && recovered.interrupted.is_empty();
        let is_certain = is_empty && self.request.gate.hold(&recovered).is_none();
        self.report.state = is_certain.then(|| (&recovered.state).into());
        is_certain
    }

    /// Adds redacted warnings to the report, up to [`MOST_WARNINGS`].
    fn warn<'a>(&mut self, warnings: impl Iterator<Item = &'a Diagnostic>) {
        let room = MOST_WARNINGS.saturating_sub(self.report.warnings.len());
        let shown = |warning: &Diagnostic| self.redaction.message(&for_status(warning.clone()).to_string());
        self.report.warnings.extend(warnings.take(room).map(shown));
    }
}

/// Approves a plan unless the request holds it for a person, and fills in the report as the run goes on.
struct GateApprover<'a> {
    execution: &'a mut Execution,
    host: &'a HostProcess,
    workplace: &'a Workplace,
    /// The root module's directory.
    root: &'a Path,
    /// Why a plan with changes would need approval.
    hold: Option<Hold>,
    /// The plan that waits for it.
    held: Option<HeldPlan>,
}

impl Approver for GateApprover<'_> {
    type Outcome = Result<Outcome, Diagnostics>;

    async fn locked(&mut self, run: &mut Run) -> Result<(), Diagnostics> {
        let execution = &mut *self.execution;
        execution.report.pins.note_providers(run, self.root);
        self.workplace.clear_home().map_err(unwritable)?;

        execution.stage = Stage::Plan;
        let recovered = run.recovered();
        let RunRequest { gate, goal, state, .. } = &*execution.request;
        execution.report.interrupted = interrupted_creates(&recovered).collect();
        self.hold = gate.hold(&recovered).or_else(|| gate.hold_for(&execution.doubts(), &recovered));
        if self.hold != Some(Hold::StateMissing) {
            execution.report.state = Some((&recovered.state).into());
        } else if *goal == Goal::Destroy {
            let detail = format!("There is no state in {state}, although it has listed objects.");
            return Err(Diagnostic::error("The state is missing", detail).into());
        }
        Ok(())
    }

    /// The plan's warnings are reported whatever comes of the apply.
    fn planned(&mut self, _run: &Run, _plan: Option<&Plan>, diagnostics: &mut Diagnostics) -> Result<(), Diagnostics> {
        self.execution.warn(diagnostics.iter().filter(|diagnostic| !diagnostic.is_error()));
        *diagnostics = std::mem::take(diagnostics).into_iter().filter(Diagnostic::is_error).collect();
        Ok(())
    }

    async fn approve(&mut self, run: &Run, plan: &Plan) -> Result<bool, Diagnostics> {
        let Execution { request, redaction, report, stage, changed_values } = &mut *self.execution;
        if let Some(reason) = self.hold
            && plan.has_changes()
        {
            if reason == Hold::Always {
                plan.deferred.unless_in_one_run.clone().into_result()?;
            }
            let id = request.gate.id_of(plan, report.pins.revision.as_deref())?;
            if request.gate.approved.as_ref() != Some(&id) {
                let text = redaction.text(&render::plan(plan, &run.schemas(), run.labels(), false));
                let has_applied = request.gate.hold_for(&[Hold::ChangedValues], &run.recovered()).is_some();
                let changed_values = if has_applied { changed_values.clone() } else { Vec::new() };
                report.has_changed_values = !changed_values.is_empty();
                self.held = Some(HeldPlan { id, reason, changes: plan.tally().into(), text, changed_values });
                return Ok(false);
            }
        }
        *stage = Stage::Apply;
        // After a change of key, only these inputs can destroy the objects.
        report.changed |= plan.has_changes() || run.changes_key();
        if request.awaits_unchanged {
            run.await_unchanged();
        }
        Ok(true)
    }

    fn round_applied(&mut self, run: &mut Run, applied: &Applied) {
        let execution = &mut *self.execution;
        execution.report.state = Some((&applied.state).into());
        // Whoever has approved a round has answered the doubts about its inputs.
        execution.changed_values.clear();
        self.hold = execution.request.gate.hold(&run.recovered());
        // A held plan is applied by a later run, which must make the same one.
        if self.hold.is_some() {
            run.forget_rounds();
        }
    }

    fn stop_waiting(&self) -> impl Future<Output = ()> {
        self.host.superseded.wait()
    }

    fn conclude(self, ending: Ending, diagnostics: Diagnostics) -> Self::Outcome {
        let Ending::Applied(applied) = ending else { return self.held.map(Outcome::Held).ok_or(diagnostics) };
        self.execution.report.state = applied.unsaved.is_none().then(|| (&applied.state).into());
        self.execution.warn(diagnostics.into_result()?.iter());
        Ok(Outcome::Converged(applied.tally.into()))
    }
}

fn unwritable(error: std::io::Error) -> Diagnostic {
    Diagnostic::from_error("Failed to write the run's files", &error)
}

fn log(event: Event, redaction: &Redaction) {
    let is_change = |operation| matches!(operation, Operation::Create | Operation::Update | Operation::Delete);
    match event {
        Event::Started { object, operation, .. } if is_change(operation) => {
            tracing::info!(%object, ?operation, "started");
        }
        Event::Finished { object, operation, elapsed, failed, .. } if is_change(operation) => {
            tracing::info!(%object, ?operation, seconds = elapsed.as_secs_f64(), failed, "finished");
        }
        Event::Waiting { object, awaited } => tracing::info!(object, awaited, "waiting"),
        Event::ProvisionerOutput { instance, line, .. } => {
            tracing::info!(%instance, line = redaction.text(&line), "provisioner");
        }
        _ => {}
    }
}
