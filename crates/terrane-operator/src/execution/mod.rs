//! Runs: what they are asked, what they report, and the two places where they take place.
//!
//! A controller either awaits [`Executors::run`], or calls [`Executors::start`], asks for the [`Progress`] whenever
//! [`Executors::endings`] or the Job says that there is news, and ends with [`Executors::release`].

mod accounts;
mod advice;
mod in_process;
mod jobs;
mod kubeconfig;
mod perform;
mod pod;
mod provider_lock;
mod redaction;
mod report;
mod request;
mod rescue_account;
mod rescued;
mod state;
mod superseded;
mod variables;
mod verdict;
mod warm;
mod worker;
mod workplace;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::batch::v1::Job as JobObject;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::wait::await_condition;
use kube::{Api, Client};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use terrane_run::Interrupt;
use tokio::sync::mpsc;

use self::accounts::WideJobs;
pub(crate) use self::advice::for_status;
use self::in_process::Pool;
pub use self::in_process::{InProcess, InProcessSettings};
use self::jobs::Jobs;
pub(crate) use self::jobs::job_result;
pub use self::pod::{Job, JobSettings};
pub(crate) use self::redaction::Redaction;
pub use self::report::{Changes, Failure, HeldPlan, Outcome, Output, RunReport, Stage, StateSummary};
pub(crate) use self::request::TF_VAR;
pub use self::request::{EnvValue, File, Form, Gate, GitReference, Goal, Hold, Pins, RecoveryHook, RunRequest, Source};
pub use self::rescued::RescuePlace;
pub(crate) use self::rescued::Rescued;
pub use self::state::StateLocation;
pub(crate) use self::state::s3;
pub(crate) use self::verdict::{interrupted_creates, is_blank};
pub use self::worker::{Assignment, work};
pub(crate) use self::workplace::{CLI_CONFIG, KNOWN_HOSTS, SSH_KEY};
use crate::Error;
use crate::names::{digest, fitted};
use crate::objects::typed;

/// Where one run at a time takes place: the namespace and the name that its Job has, or would have.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Slot {
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Slot {
    /// The Job is named `NAME-SUFFIX`, or as much of that as fits.
    pub fn new(namespace: &str, name: &str, suffix: &str) -> Self {
        Self { namespace: namespace.into(), name: fitted(name, &format!("-{suffix}")) }
    }

    /// The name of a Job's Secret, account, Roles and bindings. It has a digest of the namespace, because Jobs of
    /// several namespaces may get Roles in the same one.
    fn companion(&self) -> String {
        format!("terrane-{}-{}", self.name, &digest([&self.namespace])[..8])
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

/// Which executor a run is for.
#[derive(Clone, Debug, PartialEq)]
pub enum Placement {
    /// The operator's own process.
    InProcess(InProcess),
    /// A Job.
    Job(Job),
}

impl Placement {
    /// The namespaces that [`Executors::release`] must be told of.
    pub fn granted(&self) -> Vec<String> {
        match self {
            Self::InProcess(_) => Vec::new(),
            Self::Job(job) => job.grants.keys().cloned().collect(),
        }
    }
}

/// A run that is to begin.
#[derive(Clone)]
pub struct Launch {
    /// Where it takes place. No other run may be going on there.
    pub slot: Slot,
    /// Whom it is for, as `KIND NAMESPACE/NAME`. An object that was made for anyone else is never touched.
    pub owner: String,
    /// Tells it from the other runs in its slot. It is shown on the Job.
    pub ticket: String,
    /// What it is to do.
    pub request: RunRequest,
    /// Which executor does it.
    pub placement: Placement,
}

/// How far a run has come.
#[derive(Clone)]
pub enum Progress {
    /// Nothing is known of it: its Job was deleted, or the operator that it was in has ended.
    Absent,
    /// It has not begun, for this reason if one is known. Stopping it loses nothing.
    Pending(Option<String>),
    /// It is going on.
    Running,
    /// It has ended.
    Finished(Box<RunReport>),
}

/// What an administrator decides for all runs.
#[derive(Clone)]
#[non_exhaustive]
pub struct ExecutorSettings {
    /// For runs inside the operator.
    pub in_process: InProcessSettings,
    /// For Jobs.
    pub jobs: JobSettings,
    /// Variables that a run has unless its request sets them, such as proxies.
    pub environment: BTreeMap<String, String>,
    /// The CLI configuration of a run that brings none of its own.
    pub cli_config: Option<String>,
    /// How long a run has to end once it is stopped. Providers are asked to cancel shortly before that is over.
    pub grace: Duration,
}

impl ExecutorSettings {
    /// With no variables or CLI configuration, and ten minutes' grace.
    pub fn new(in_process: InProcessSettings, jobs: JobSettings) -> Self {
        Self { in_process, jobs, environment: BTreeMap::new(), cli_config: None, grace: Duration::from_mins(10) }
    }
}

/// Starts runs, and keeps track of them.
pub struct Executors {
    pool: Arc<Pool>,
    jobs: Jobs,
    wide_jobs: WideJobs,
    environment: BTreeMap<String, String>,
    cli_config: Option<String>,
    listeners: Arc<Mutex<Vec<mpsc::UnboundedSender<Slot>>>>,
}

impl Executors {
    /// `cluster` is what `client` was made from.
    pub fn new(client: Client, cluster: kube::Config, settings: ExecutorSettings) -> Self {
        let ExecutorSettings { in_process, jobs, environment, cli_config, grace } = settings;
        Self {
            jobs: Jobs { client: client.clone(), home: cluster.default_namespace.clone(), settings: jobs, grace },
            wide_jobs: WideJobs::default(),
            pool: Arc::new(Pool::new(client, cluster, in_process, grace)),
            environment,
            cli_config,
            listeners: Arc::default(),
        }
    }

    /// The variables that every run has unless it sets them.
    pub(crate) fn environment(&self) -> &BTreeMap<String, String> {
        &self.environment
    }

    /// The results that the runs for the object `uid` have not been able to save.
    pub(crate) fn rescued(&self, uid: &str) -> Rescued {
        RescuePlace::new(&self.jobs.home, uid).open(&self.jobs.client)
    }

    /// A channel that receives the slot of each in-process run that ends from now on.
    pub fn endings(&self) -> mpsc::UnboundedReceiver<Slot> {
        let (listener, endings) = mpsc::unbounded_channel();
        self.listeners.lock().push(listener);
        endings
    }

    /// Begins a run, in the place of one that has ended.
    pub async fn start(&self, mut launch: Launch) -> Result<(), Error> {
        let refusal = match &launch.placement {
            Placement::InProcess(how) => how.refusal(&launch.request),
            Placement::Job(_) => None,
        };
        for (name, value) in &self.environment {
            // A proxy's address may have a password in it.
            let hide = if value.contains('@') { EnvValue::Secret } else { EnvValue::Text };
            launch.request.environment.entry(name.clone()).or_insert_with(|| hide(value.clone()));
        }
        if let Some(text) = &self.cli_config {
            launch.request.home.entry(CLI_CONFIG.into()).or_insert_with(|| File::new(text.as_str()));
        }
        match launch.placement.clone() {
            Placement::Job(job) => {
                self.wide_jobs.admit(&launch.slot, &mut launch.request);
                self.jobs.start(&launch, &job).await.inspect_err(|_| self.wide_jobs.release(&launch.slot))
            }
            Placement::InProcess(how) => {
                let listeners = Arc::clone(&self.listeners);
                let slot = launch.slot.clone();
                let ended = move || listeners.lock().retain(|listener| listener.send(slot.clone()).is_ok());
                self.pool.start(launch, how, refusal, ended);
                Ok(())
            }
        }
    }

    /// How far the run has come that was launched in `slot` with `ticket`.
    pub async fn progress(&self, slot: &Slot, ticket: &str) -> Result<Progress, Error> {
        match self.pool.watch(slot, ticket) {
            Some(progress) => Ok(progress.borrow().clone()),
            None => self.jobs.progress(slot, ticket).await,
        }
    }

    /// Has the run in `slot` start nothing new, end its calls and save their results. It does not wait for that.
    pub async fn stop(&self, slot: &Slot) -> Result<(), Error> {
        if self.pool.stop(slot) { Ok(()) } else { self.jobs.stop(slot).await }
    }

    /// Has the run in `slot` make all its changes, and then not wait for Kubernetes objects to be ready. A Job that has
    /// not begun cannot be told, so ask again for as long as it goes on.
    pub async fn supersede(&self, slot: &Slot) -> Result<(), Error> {
        if self.pool.supersede(slot) { Ok(()) } else { self.jobs.supersede(slot).await }
    }

    /// Drops the report of a run that has ended, and takes back what it was `granted`. Its Job stays, for its log.
    pub async fn release(&self, slot: &Slot, owner: &str, granted: &[String]) -> Result<(), Error> {
        self.wide_jobs.release(slot);
        if self.pool.forget(slot) { Ok(()) } else { self.jobs.release(slot, owner, granted).await }
    }

    /// Takes back what a Job that has ended was `granted`. If another Job has taken its slot, with the grants of
    /// `successor`, that one keeps what the two have in common.
    pub(crate) async fn release_job(
        &self,
        slot: &Slot,
        owner: &str,
        granted: &[String],
        successor: Option<&[String]>,
    ) -> Result<(), Error> {
        let Some(kept) = successor else {
            self.wide_jobs.release(slot);
            return self.jobs.release(slot, owner, granted).await;
        };
        for namespace in granted.iter().filter(|it| **it != slot.namespace && !kept.contains(it)) {
            self.jobs.revoke(namespace, &slot.companion(), owner).await?;
        }
        Ok(())
    }

    /// Drops the report of a run inside the operator, and makes no request.
    pub(crate) fn forget(&self, slot: &Slot) {
        self.pool.forget(slot);
    }

    /// Deletes the Job of a run that has been released.
    pub async fn remove(&self, slot: &Slot, owner: &str) -> Result<(), Error> {
        self.jobs.remove(slot, owner).await
    }

    /// Waits for the run in `slot`, if there is one, whoever launched it. Gives its ticket and its report.
    pub async fn join(&self, slot: &Slot) -> Result<Option<(String, RunReport)>, Error> {
        let ticket = match self.pool.ticket(slot) {
            Some(ticket) => Some(ticket),
            None => self.jobs.ticket(slot).await?,
        };
        let Some(ticket) = ticket else { return Ok(None) };
        Ok(self.await_end(slot, &ticket).await?.map(|report| (ticket, report)))
    }

    /// Waits for the run that was launched in `slot` with `ticket`. Gives its report, if that is still there.
    pub(crate) async fn await_end(&self, slot: &Slot, ticket: &str) -> Result<Option<RunReport>, Error> {
        loop {
            match self.progress(slot, ticket).await? {
                Progress::Absent => return Ok(None),
                Progress::Finished(report) => return Ok(Some(*report)),
                Progress::Pending(_) | Progress::Running => {}
            }
            if let Some(mut progress) = self.pool.watch(slot, ticket) {
                progress
                    .wait_for(|it| matches!(it, Progress::Finished(_)))
                    .await
                    .map_err(Error::other("await a run"))?;
            } else {
                // Untyped, for the reason that `manager/watch.rs` gives.
                let kind = ApiResource::erase::<JobObject>(&());
                let jobs = Api::namespaced_with(self.jobs.client.clone(), &slot.namespace, &kind);
                let goes_on = |job: &DynamicObject| typed(job).is_ok_and(|job| job_result(&job).is_none());
                let is_over = |job: Option<&DynamicObject>| !job.is_some_and(goes_on);
                await_condition(jobs, &slot.name, is_over)
                    .await
                    .map_err(Error::other(format!("await the Job {slot}")))?;
                // A Pod can outlast its Job.
                tokio::time::sleep(Duration::from_millis(250)).await;
            }
        }
    }

    /// Carries out a run, and leaves nothing of it behind.
    ///
    /// A run that is in the slot already is awaited first, and is the answer if it has the same ticket. So dropping
    /// the future leaves the run going, and calling again, in this process or the next, adopts it.
    pub async fn run(&self, launch: Launch) -> Result<RunReport, Error> {
        let slot = launch.slot.clone();
        let owner = launch.owner.clone();
        let granted = launch.placement.granted();
        let mut report = self.join(&slot).await?.filter(|(ticket, _)| *ticket == launch.ticket);
        if report.is_none() {
            self.pool.forget(&slot);
            self.start(launch).await?;
            report = self.join(&slot).await?;
        }
        // The Job goes first: if a crash left it without its Secret, it would look like a run that gave no report.
        self.remove(&slot, &owner).await?;
        self.release(&slot, &owner, &granted).await?;
        let deleted = || RunReport::failure(Stage::Unknown, format!("The Job {slot} was deleted before it had ended."));
        Ok(report.map_or_else(deleted, |(_, report)| report))
    }

    /// Stops the runs inside the operator, and waits until they have saved what they finished. Jobs go on.
    pub async fn shutdown(&self) {
        self.pool.shutdown().await;
    }
}

/// Awaits `run`. Once it has been told to drain, its calls have the `grace` period to finish, and are then cancelled.
async fn wind_down<T>(run: impl Future<Output = T>, interrupt: &Interrupt, grace: Duration) -> T {
    let stop_after_grace = async {
        interrupt.requested().await;
        tokio::time::sleep(grace).await;
        interrupt.stop();
        std::future::pending().await
    };
    tokio::select! {
        outcome = run => outcome,
        never = stop_after_grace => never,
    }
}
