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
    Approver, Confinement, Context, Ending, Input, Interrupt, Locking, Project, Run, Runner, Task, Warm, model, render,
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
/// How long a run waits for a backend that is away. It then ends, and its results are kept for the next.
const PATIENCE: Duration = Duration::from_mins(15);
const MOST_WARNINGS: usize = 5;

/// What a run has from the process that it is in.
pub(super) struct Site {
    /// Reaches the state.
    pub(super) client: Client,
    /// For the run's files.
    pub(super) directory: PathBuf,
    /// Providers that were started in that directory. With them it is emptied, and otherwise made and removed.
    pub(super) warm: Option<Arc<Warm>>,
    /// The request's variables are laid over these.
    pub(super) environment: BTreeMap<OsString, OsString>,
    /// Reaches the cluster as the run's service account.
    pub(super) kubeconfig: Option<String>,
    /// Its root and kubeconfig are filled in here.
    pub(super) confinement: Option<Confinement>,
    pub(super) interrupt: Interrupt,
    /// Reaches the request's place for results that cannot be saved.
    pub(super) rescued: Option<Rescued>,
    pub(super) superseded: Superseded,
}

/// Every variable of `request` must have its value. The future must be awaited to its end.
pub(super) async fn perform(request: RunRequest, site: Site) -> RunReport {
    let mut work = Work {
        redaction: Redaction::of(&request),
        request: Arc::new(request),
        report: RunReport::of(Outcome::Converged(Changes::default())),
        stage: Stage::Init,
        changed_values: Vec::new(),
    };
    let outcome = work.everything(site).await.unwrap_or_else(|errors| {
        let mut message = work.redaction.errors(&errors);
        if work.stage != Stage::Apply && !work.changed_values.is_empty() {
            let values = work.changed_values.join("; ");
            message = format!("{message}\n\nThe spec's values now reach the module intact. That changes {values}.");
            work.report.has_changed_values = true;
        }
        Outcome::Failed(Failure { stage: work.stage, message })
    });
    RunReport { outcome, ..work.report }.bounded()
}

struct Work {
    request: Arc<RunRequest>,
    redaction: Redaction,
    /// All but the outcome, filled in as it becomes known.
    report: RunReport,
    stage: Stage,
    changed_values: Vec<String>,
}

impl Work {
    async fn everything(&mut self, site: Site) -> Result<Outcome, Diagnostics> {
        let workplace = Arc::new(Workplace::create(&site.directory, site.warm.is_some()).map_err(unwritable)?);
        let mut context = self.context(&site, &workplace)?;
        let outcome = async {
            context.directory = self.fetch(&context, &workplace).await?;
            context.start_directory.clone_from(&context.directory);
            let runner = Runner::new(context.clone())?;
            let outcome = self.with_runner(&runner, &site, &workplace).await;
            runner.shutdown().await;
            outcome
        };
        match outcome.await {
            // A source that is broken or gone does not matter if there is nothing to destroy.
            Err(_) if self.request.goal == Goal::Destroy && self.finds_nothing(&site, &context).await => {
                Ok(Outcome::Converged(Changes::default()))
            }
            outcome => outcome,
        }
    }

    fn context(&self, site: &Site, workplace: &Workplace) -> Result<Context, Diagnostic> {
        let mut context = Context::new(workplace.home(), site.environment.clone());
        let environment = &mut context.environment;
        environment.extend(self.request.known_environment().map(|(name, value)| (name.into(), value.into())));
        environment.extend([("HOME".into(), workplace.home().into()), ("TMPDIR".into(), workplace.temporary().into())]);
        let kubeconfig = site.kubeconfig.as_deref().map(|text| workplace.write_kubeconfig(text)).transpose();
        let kubeconfig = kubeconfig.map_err(unwritable)?;
        if let Some(mut confinement) = site.confinement.clone() {
            environment.extend(kubeconfig.iter().map(|path| ("KUBE_CONFIG_PATH".into(), path.into())));
            confinement.root = workplace.source();
            confinement.kubeconfig = kubeconfig;
            context.confinement = Some(Arc::new(confinement));
        }
        context.is_scratch = true;
        let modules = self.request.pins.as_ref().and_then(|pins| pins.modules.clone());
        context.module_lock = Arc::new(ModuleLock::new(modules.unwrap_or_default()));
        context.parallelism = self.request.parallelism.unwrap_or(context.parallelism);
        context.recovery = self.request.recovery.as_ref().map(|RecoveryHook::OpenStack(lookup)| {
            lookup.recovery(self.request.known_environment().map(|(name, value)| (name.into(), value.into())).collect())
        });
        context.backend_timeout = Some(PATIENCE);
        context.rescue_store = site.rescued.clone().map(|rescued| Arc::new(rescued) as _);
        context.reads_terraform_mirrors = true;
        context.cluster.force_conflicts = self.request.force_conflicts;
        context.cluster.move_cluster = self.request.move_cluster;
        context.warm.clone_from(&site.warm);
        context.interrupt = site.interrupt.clone();
        let (redaction, span) = (self.redaction.clone(), tracing::Span::current());
        context.observer = Arc::new(move |event| span.in_scope(|| log(event, &redaction)));
        Ok(context)
    }

    /// Gives the root module's directory.
    async fn fetch(&mut self, context: &Context, workplace: &Arc<Workplace>) -> Result<PathBuf, Diagnostic> {
        let mut variables = context.environment.clone();
        if self.request.home.contains_key(SSH_KEY) {
            let ssh = context.variable("GIT_SSH_COMMAND").unwrap_or("ssh");
            let login = format!("-i \"$HOME/{SSH_KEY}\" -o IdentitiesOnly=yes");
            let hosts = format!("-o UserKnownHostsFile=\"$HOME/{KNOWN_HOSTS}\" -o StrictHostKeyChecking=yes");
            variables.insert("GIT_SSH_COMMAND".into(), format!("{ssh} {login} {hosts}").into());
        }
        let git = Environment::new(workplace.home(), variables).confined(context.confinement.is_some());
        let (request, workplace, stoppable) = (Arc::clone(&self.request), Arc::clone(workplace), git.clone());
        let mut furnishing = spawn_blocking(move || workplace.furnish(&request, &git));
        let furnished = tokio::select! {
            furnished = &mut furnishing => furnished,
            () = context.interrupt.requested() => {
                stoppable.stop();
                furnishing.await
            }
        };
        let (root, revision) = furnished.unwrap_or_else(|panic| Err(panic.into())).map_err(|why| {
            Diagnostic::error("Failed to fetch the source", format!("The source cannot be used: {why}."))
        })?;
        self.report.pins.revision = revision;
        Ok(root)
    }

    async fn with_runner(
        &mut self,
        runner: &Runner,
        site: &Site,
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
        let codec = match self.request.source {
            Source::Spec(_) => runner.states().codec.clone(),
            _ => runner.states().codec.for_terraform(project.requirements().into_keys()),
        };
        let backend = self.request.state.open(&site.client, &runner.context().host(), &codec).await?;
        project.keep_state_in(backend.into())?;

        let mode = if self.request.goal == Goal::Destroy { PlanMode::Destroy } else { PlanMode::Normal };
        let options = PlanOptions { mode, ..PlanOptions::default() };
        let locking = Locking::Wait { purpose: Purpose::Apply, timeout: LOCK_TIMEOUT };
        let gatekeeper = Gatekeeper { work: self, site, workplace, root, hold: None, held: None };
        let finished = runner.perform(project, locking, Task::Plan(&options), gatekeeper).await?;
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

    /// Nothing, if the request itself has every file.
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

    /// The ways in which its inputs may differ from the applied ones although nobody has changed them.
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

    async fn finds_nothing(&mut self, site: &Site, context: &Context) -> bool {
        // A recovery may find objects that the state does not list.
        if self.stage != Stage::Init || self.request.recovery.is_some() {
            return false;
        }
        if let Some(rescued) = &site.rescued
            && !matches!(rescued.is_empty().await, Ok(true))
        {
            return false;
        }
        let Ok(backend) = self.request.state.open(&site.client, &context.host(), &Codec::default()).await else {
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

    fn warn<'a>(&mut self, warnings: impl Iterator<Item = &'a Diagnostic>) {
        let room = MOST_WARNINGS.saturating_sub(self.report.warnings.len());
        let shown = |warning: &Diagnostic| self.redaction.message(&for_status(warning.clone()).to_string());
        self.report.warnings.extend(warnings.take(room).map(shown));
    }
}

/// Approves a plan unless the request holds it for a person, and fills in the report as the run goes on.
struct Gatekeeper<'a> {
    work: &'a mut Work,
    site: &'a Site,
    workplace: &'a Workplace,
    /// The root module's directory.
    root: &'a Path,
    /// Why a plan with changes would need approval.
    hold: Option<Hold>,
    /// The plan that waits for it.
    held: Option<HeldPlan>,
}

impl Approver for Gatekeeper<'_> {
    type Outcome = Result<Outcome, Diagnostics>;

    async fn locked(&mut self, run: &mut Run) -> Result<(), Diagnostics> {
        let work = &mut *self.work;
        work.report.pins.note_providers(run, self.root);
        self.workplace.clear_home().map_err(unwritable)?;

        work.stage = Stage::Plan;
        let recovered = run.recovered();
        let RunRequest { gate, goal, state, .. } = &*work.request;
        work.report.interrupted = interrupted_creates(&recovered).collect();
        self.hold = gate.hold(&recovered).or_else(|| gate.hold_for(&work.doubts(), &recovered));
        if self.hold != Some(Hold::StateMissing) {
            work.report.state = Some((&recovered.state).into());
        } else if *goal == Goal::Destroy {
            let detail = format!("There is no state in {state}, although it has listed objects.");
            return Err(Diagnostic::error("The state is missing", detail).into());
        }
        Ok(())
    }

    /// The plan's warnings are reported whatever comes of the apply.
    fn planned(&mut self, _run: &Run, _plan: Option<&Plan>, diagnostics: &mut Diagnostics) -> Result<(), Diagnostics> {
        self.work.warn(diagnostics.iter().filter(|diagnostic| !diagnostic.is_error()));
        *diagnostics = std::mem::take(diagnostics).into_iter().filter(Diagnostic::is_error).collect();
        Ok(())
    }

    async fn approve(&mut self, run: &Run, plan: &Plan) -> Result<bool, Diagnostics> {
        let Work { request, redaction, report, stage, changed_values } = &mut *self.work;
        if let Some(reason) = self.hold
            && plan.has_changes()
        {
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
        report.changed = plan.has_changes();
        if request.awaits_unchanged {
            run.await_unchanged();
        }
        Ok(true)
    }

    fn stop_waiting(&self) -> impl Future<Output = ()> {
        self.site.superseded.wait()
    }

    fn conclude(self, ending: Ending, diagnostics: Diagnostics) -> Self::Outcome {
        let Ending::Applied(applied) = ending else { return self.held.map(Outcome::Held).ok_or(diagnostics) };
        self.work.report.state = applied.unsaved.is_none().then(|| (&applied.state).into());
        self.work.warn(diagnostics.into_result()?.iter());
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
        Event::ProvisionerOutput { instance, line } => {
            tracing::info!(%instance, line = redaction.text(&line), "provisioner");
        }
        _ => {}
    }
}
