//! Runs inside the operator, a bounded number at once.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Secret, ServiceAccount};
use kube::Client;
use parking_lot::Mutex;
use serde_json::json;
use terrane_run::model::ProviderSource;
use terrane_run::{AllowedProvider, Confinement, Interrupt, ReadWindows};
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;
use tracing::Instrument;

use super::accounts::credentials;
use super::kubeconfig::{kubeconfig, token};
use super::perform::{HostProcess, perform};
use super::superseded::Superseded;
use super::warm::{WarmDirectory, WarmPool};
use super::{EnvValue, Launch, Outcome, Progress, RunReport, RunRequest, Slot, Source, Stage, wind_down};
use crate::Error;
use crate::names::digest;
use crate::objects::Objects;
use crate::threads::on_own_thread;

/// The lifetime of a run's service account token. A run that takes longer loses its access to the cluster, but not to
/// its state.
const TOKEN_LIFE: Duration = Duration::from_hours(6);

/// How runs inside the operator are limited.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InProcessSettings {
    /// How many go on at once.
    pub concurrency: usize,
    /// Where they keep their files.
    pub directory: PathBuf,
    /// What they have of the operator's variables, such as `PATH` and `TERRANE_CACHE_DIR`.
    pub environment: BTreeMap<OsString, OsString>,
    /// The providers that they may start.
    pub providers: Vec<AllowedProvider>,
    /// Whether their modules may have provisioners.
    pub provisioners: bool,
    /// The providers whose processes serve one run after another, within a namespace and for sources other than Git.
    pub warm_providers: Vec<ProviderSource>,
}

impl InProcessSettings {
    /// One run at a time in `directory`, with no variable, provider or provisioner.
    pub fn new(directory: impl Into<PathBuf>) -> Self {
        Self {
            concurrency: 1,
            directory: directory.into(),
            environment: BTreeMap::new(),
            providers: Vec::new(),
            provisioners: false,
            warm_providers: Vec::new(),
        }
    }
}

/// What one run inside the operator may do.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct InProcess {
    /// The account, in the run's namespace, as which it reaches the cluster. Without one it reaches only its state.
    pub service_account: Option<String>,
    /// Runs of one tenant may share the processes of warm providers. Without one, none is shared.
    pub tenant: Option<String>,
    /// The module and the variables' names are the operator's own, so the limits on tenants' do not apply.
    pub built_in: bool,
}

impl InProcess {
    /// Why `request` cannot run inside the operator, if that can be told from it alone.
    pub(super) fn refusal(&self, request: &RunRequest) -> Option<String> {
        let name = request.environment.keys().find(|name| !self.built_in && leads_outside(name))?;
        Some(format!(
            "The variable {name} cannot be set for a run inside the operator, as it chooses files or programs."
        ))
    }
}

/// The handles to one run, which are kept until its report has been taken.
struct Task {
    ticket: String,
    interrupt: Interrupt,
    superseded: CancellationToken,
    progress: watch::Receiver<Progress>,
}

/// The executor for runs inside the operator.
pub(super) struct Pool {
    client: Client,
    cluster: kube::Config,
    settings: InProcessSettings,
    grace: Duration,
    /// One permit for each run that may go on at once.
    permits: Semaphore,
    pool: Option<WarmPool>,
    read_windows: ReadWindows,
    tasks: Mutex<HashMap<Slot, Task>>,
    tracker: TaskTracker,
}

impl Pool {
    pub(super) fn new(client: Client, cluster: kube::Config, settings: InProcessSettings, grace: Duration) -> Self {
        let permits = Semaphore::new(settings.concurrency.clamp(1, Semaphore::MAX_PERMITS));
        let pool = WarmPool::new(settings.directory.clone(), settings.warm_providers.clone(), settings.concurrency);
        Self {
            client,
            cluster,
            settings,
            grace,
            permits,
            pool,
            read_windows: ReadWindows::default(),
            tasks: Mutex::default(),
            tracker: TaskTracker::new(),
        }
    }

    /// Starts a run as soon as a place is free, and calls `ended` once its report is there. With a `refusal`, the run
    /// fails at once with that message.
    pub(super) fn start(
        self: &Arc<Self>,
        launch: Launch,
        how: InProcess,
        refusal: Option<String>,
        ended: impl FnOnce() + Send + 'static,
    ) {
        let Launch { slot, ticket, request, .. } = launch;
        let interrupt = Interrupt::default();
        let superseded = CancellationToken::new();
        let (tell, progress) = watch::channel(Progress::Pending(None));
        self.tasks.lock().insert(
            slot.clone(),
            Task { ticket, interrupt: interrupt.clone(), superseded: superseded.clone(), progress },
        );
        if self.tracker.is_closed() {
            interrupt.stop();
        }
        let pool = Arc::clone(self);
        let span = tracing::info_span!(parent: None, "run", %slot);
        let run = async move {
            let report = tokio::select! {
                biased;
                Some(why) = std::future::ready(refusal) => RunReport::failure(Stage::Init, why),
                () = interrupt.requested() => RunReport::failure(Stage::Init, "The run was stopped before it began."),
                _place = pool.permits.acquire() => {
                    tell.send_replace(Progress::Running);
                    let work = Arc::clone(&pool).carry_out(slot, request, how, interrupt.clone(), superseded);
                    let report = on_own_thread("run", work).await;
                    report.unwrap_or_else(|error| RunReport::failure(Stage::Unknown, error.explain()))
                }
            };
            tell.send_replace(Progress::Finished(Box::new(report)));
            ended();
        };
        self.tracker.spawn(run.instrument(span));
    }

    /// Resolves the request's Secret references, gets a token of the run's account, and performs the run.
    async fn carry_out(
        self: Arc<Self>,
        slot: Slot,
        mut request: RunRequest,
        how: InProcess,
        interrupt: Interrupt,
        superseded: CancellationToken,
    ) -> RunReport {
        let account = async {
            self.resolve(&slot, &mut request).await?;
            let Some(account) = &how.service_account else { return Ok(None) };
            self.kubeconfig(&slot, account).await.map(Some)
        };
        let kubeconfig = match account.await {
            Ok(kubeconfig) => kubeconfig,
            Err(error) => return RunReport::failure(Stage::Init, Error::explain(&error)),
        };
        let warm_directory = self.warm_directory_for(&how, &request);
        // Every run in a slot gets the same directory, as a module may put its own path into an object, which must not
        // change.
        let own = self.settings.directory.join(format!("terrane-{}", &digest([slot.to_string()])[..16]));
        let host = HostProcess {
            client: self.client.clone(),
            directory: warm_directory.as_ref().map_or(own, |warm_directory| warm_directory.directory().into()),
            warm: warm_directory.as_ref().map(|warm_directory| Arc::clone(&warm_directory.warm)),
            environment: self.settings.environment.clone(),
            kubeconfig,
            confinement: (!how.built_in).then(|| self.confinement()),
            read_windows: self.read_windows.with_credentials(credentials(&slot, &request)),
            interrupt: interrupt.clone(),
            rescued: request.rescue.as_ref().map(|place| place.open(&self.client)),
            superseded: Superseded::Told(superseded),
        };
        let report = wind_down(perform(request, host), &interrupt, self.grace).await;
        // The providers of a failed run may be what is broken, so they are not kept.
        if !matches!(report.outcome, Outcome::Failed(_))
            && let (Some(pool), Some(warm_directory)) = (&self.pool, warm_directory)
        {
            pool.give_back(warm_directory);
        }
        report
    }

    /// A directory with warm providers for the run, if it may have one. A provider's working directory is fixed at its
    /// start, so the root module must be at the top of the source.
    fn warm_directory_for(&self, how: &InProcess, request: &RunRequest) -> Option<WarmDirectory> {
        let is_at_top = matches!(&request.source, Source::Spec(_))
            || matches!(&request.source, Source::Files { path, .. } if path.is_empty());
        if !is_at_top {
            return None;
        }
        let pool = self.pool.as_ref()?;
        let tenant = how.tenant.as_deref()?;
        let variables = request.known_environment().filter(|(name, _)| !name.starts_with("TF_VAR_"));
        let identity = [(tenant, how.service_account.as_deref().unwrap_or_default())].into_iter().chain(variables);
        pool.lease(digest(identity.flat_map(<[&str; 2]>::from))).ok()
    }

    /// The limits on a tenant's module: which providers it may start, and whether provisioners.
    fn confinement(&self) -> Confinement {
        let mut confinement = Confinement::new(PathBuf::new());
        confinement.providers.clone_from(&self.settings.providers);
        confinement.provisioners = self.settings.provisioners;
        confinement.advice = "This run is inside the operator: ask its administrator to allow that, or use a \
                              namespace that is not trusted, whose runs are Jobs."
            .into();
        confinement
    }

    /// Replaces each reference to a Secret's key in the request's environment by its value, as a kubelet does for a
    /// Job.
    async fn resolve(&self, slot: &Slot, request: &mut RunRequest) -> Result<(), Error> {
        let secrets = Objects::<Secret>::new(&self.client, &slot.namespace);
        let mut read = HashMap::new();
        for value in request.environment.values_mut() {
            let EnvValue::SecretKey { name, key } = value else { continue };
            if !read.contains_key(name) {
                read.insert(name.clone(), secrets.get(name).await?.and_then(|secret| secret.data).unwrap_or_default());
            }
            let failed = || format!("read the key {key:?} of the {}", secrets.describe(name));
            let bytes = read[name].get(key).ok_or("it does not exist").map_err(Error::other(failed()))?;
            *value = EnvValue::Secret(str::from_utf8(&bytes.0).map_err(Error::other(failed()))?.into());
        }
        Ok(())
    }

    /// A kubeconfig with a token of `account`, so that the operator's own token never reaches a provider.
    async fn kubeconfig(&self, slot: &Slot, account: &str) -> Result<String, Error> {
        let accounts = Objects::<ServiceAccount>::new(&self.client, &slot.namespace);
        let token = token(&accounts, account, TOKEN_LIFE).await?;
        Ok(kubeconfig(&self.cluster, json!({ "token": token }), &slot.namespace))
    }

    pub(super) fn watch(&self, slot: &Slot, ticket: &str) -> Option<watch::Receiver<Progress>> {
        self.tasks.lock().get(slot).filter(|task| task.ticket == ticket).map(|task| task.progress.clone())
    }

    pub(super) fn ticket(&self, slot: &Slot) -> Option<String> {
        self.tasks.lock().get(slot).map(|task| task.ticket.clone())
    }

    /// Drains the run in `slot`. False if there is none.
    pub(super) fn stop(&self, slot: &Slot) -> bool {
        self.tasks.lock().get(slot).inspect(|task| task.interrupt.drain()).is_some()
    }

    /// Tells the run in `slot` not to wait for readiness. False if there is none.
    pub(super) fn supersede(&self, slot: &Slot) -> bool {
        self.tasks.lock().get(slot).inspect(|task| task.superseded.cancel()).is_some()
    }

    /// Drops the run in `slot`, with its report. False if there was none.
    pub(super) fn forget(&self, slot: &Slot) -> bool {
        self.tasks.lock().remove(slot).is_some()
    }

    /// Cancels every run, and waits until each has saved its results. A node that shuts down or evicts may kill the
    /// Pod long before its grace period is over, so nothing is left to finish.
    pub(super) async fn shutdown(&self) {
        self.tracker.close();
        for task in self.tasks.lock().values() {
            task.interrupt.stop();
        }
        self.tracker.wait().await;
        if let Some(pool) = &self.pool {
            pool.clear();
        }
    }
}

/// Whether a variable chooses files or programs for the loader, Git, terrane itself or a cloud's library.
fn leads_outside(name: &str) -> bool {
    const STARTS: [&str; 11] = [
        "LD_",
        "GIT_",
        "SSH_",
        "KUBE",
        "XDG_",
        "TERRANE_",
        "TF_CLI_",
        "TF_DATA_",
        "TF_PLUGIN_",
        "BASH_",
        "TERRAFORM_CONFIG",
    ];
    const ENDS: [&str; 5] = ["PATH", "_FILE", "_DIR", "NETRC", "_APPLICATION_CREDENTIALS"];
    let is_listed = STARTS.iter().any(|start| name.starts_with(start)) || ENDS.iter().any(|end| name.ends_with(end));
    is_listed && !name.starts_with("TF_VAR_")
}
