//! Carries out a request in this process, be it the operator's or a Job's.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kube::Client;
use terrane_run::fetch::{Environment, ModuleLock};
use terrane_run::model::{Diagnostic, Diagnostics, Event, Operation, PlanMode, PlanOptions};
use terrane_run::store::Purpose;
use terrane_run::{
    Confinement, Context, Input, Interrupt, Locking, Project, Run, Runner, SpecOptions, Warm, model, render,
};
use tokio::task::spawn_blocking;

use super::redaction::Redaction;
use super::state::ForTerraform;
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
            (confinement.root, confinement.kubeconfig) = (workplace.source(), kubeconfig);
            context.confinement = Some(Arc::new(confinement));
        }
        context.is_scratch = true;
        let modules = self.request.pins.as_ref().and_then(|pins| pins.modules.clone());
        context.module_lock = Arc::new(ModuleLock::new(modules.unwrap_or_default()));
        context.parallelism = self.request.parallelism.unwrap_or(context.parallelism);
        context.recovery = self.request.recovery.as_ref().map(|RecoveryHook::OpenStack(lookup)| {
            lookup.recovery(self.request.known_environment().map(|(name, value)| (name.into(), value.into())).collect())
        });
        context.patience = Some(PATIENCE);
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
        let backend = self.request.state.open(&site.client, &runner.context().host()).await?;
        project.keep_state_in(match self.request.source {
            Source::Spec(_) => backend.into(),
            _ => Arc::new(ForTerraform { inner: backend, required: Arc::new(project.requirements()) }),
        })?;

        let mut run = runner.begin(project, Locking::Wait { purpose: Purpose::Apply, timeout: LOCK_TIMEOUT }).await?;
        self.report.pins.note_providers(&run, root);
        let outcome = match workplace.clear_home() {
            Ok(()) => self.converge(&mut run, &site.superseded).await,
            Err(error) => Err(unwritable(error).into()),
        };
        // A lock that could not be released is free when its heartbeat has stopped.
        self.warn(run.finish().await.iter());
        outcome
    }

    fn input(&self) -> Result<Input, Diagnostic> {
        if let Source::Spec(text) = &self.request.source {
            let mut options = SpecOptions::default();
            options.kubeconfig = Some(KUBECONFIG.into());
            return Ok(Input::Spec(model::Source::new("resources", text).to_confidential(), options));
        }
        Ok(Input::Module(self.request.arguments()?))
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

    async fn converge(&mut self, run: &mut Run, superseded: &Superseded) -> Result<Outcome, Diagnostics> {
        self.stage = Stage::Plan;
        let (request, recovered) = (Arc::clone(&self.request), run.recovered());
        self.report.interrupted = interrupted_creates(&recovered).collect();
        let hold = request.gate.hold(&recovered).or_else(|| request.gate.hold_for(&self.doubts(), &recovered));
        if hold != Some(Hold::StateMissing) {
            self.report.state = Some((&recovered.state).into());
        } else if request.goal == Goal::Destroy {
            let detail = format!("There is no state in {}, although it has listed objects.", request.state);
            return Err(Diagnostic::error("The state is missing", detail).into());
        }

        let mode = if request.goal == Goal::Destroy { PlanMode::Destroy } else { PlanMode::Normal };
        let planned = run.plan(&PlanOptions { mode, ..PlanOptions::default() }).await;
        self.warn(planned.diagnostics.iter().filter(|diagnostic| !diagnostic.is_error()));
        let plan = planned.value.filter(|plan| !plan.errored && !planned.diagnostics.has_errors());
        let plan = plan.ok_or(planned.diagnostics)?;
        if let Some(reason) = hold.filter(|_| plan.has_changes()) {
            let id = request.gate.id_of(&plan, self.report.pins.revision.as_deref())?;
            if request.gate.approved.as_ref() != Some(&id) {
                let text = self.redaction.text(&render::plan(&plan, &run.schemas(), false));
                let has_applied = request.gate.hold_for(&[Hold::ChangedValues], &recovered).is_some();
                let changed_values = if has_applied { self.changed_values.clone() } else { Vec::new() };
                self.report.has_changed_values = !changed_values.is_empty();
                return Ok(Outcome::Held(HeldPlan { id, reason, changes: plan.tally().into(), text, changed_values }));
            }
        }

        (self.stage, self.report.changed) = (Stage::Apply, plan.has_changes());
        if request.awaits_unchanged {
            run.await_unchanged();
        }
        let applied = run.apply_until(&plan, superseded.wait()).await;
        self.report.state = applied.unsaved.is_none().then(|| (&applied.state).into());
        self.warn(applied.diagnostics.into_result()?.iter());
        Ok(Outcome::Converged(applied.tally.into()))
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
        let Ok(backend) = self.request.state.open(&site.client, &context.host()).await else { return false };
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
