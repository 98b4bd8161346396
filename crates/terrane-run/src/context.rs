//! Everything that a run takes from its caller's world. Nothing is read from the process, so runs can share one.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use terrane_engine::{DEFAULT_PARALLELISM, Interrupt, ReadWindows, Recovery};
use terrane_fetch::{Environment, Host, ModuleLock, Unwatched, Watcher};
use terrane_front::spec::SpecOptions;
use terrane_front::{ConfinedFiles, LoadContext};
use terrane_hcl::config::DeprecationWarnings;
use terrane_hcl::{DiskFiles, Files};
use terrane_model::{Diagnostic, Event, Observer};
use terrane_plugin::Warm;
use terrane_state::{RescueStore, StateContext, StateFiles};
use terrane_store::RunEnvironment;

use crate::Confinement;
use crate::hosts::UserHosts;

/// How a run deals with a cluster.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ClusterOptions {
    /// Take fields from other field managers, instead of reporting a conflict.
    pub force_conflicts: bool,
    /// A plan may give the state to another cluster than the one that it records.
    pub move_cluster: bool,
    /// Whether an apply ends only when its objects are ready.
    pub wait: bool,
    /// The longest that it waits for that.
    pub timeout: Duration,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self { force_conflicts: false, move_cluster: false, wait: true, timeout: Duration::from_hours(1) }
    }
}

/// Where a run works, and who watches it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Context {
    /// The root module's directory, in which providers and provisioners start. It is absolute.
    pub directory: PathBuf,
    /// Where the command was given, before any `-chdir`. It is absolute.
    pub start_directory: PathBuf,
    /// The whole environment of terrane, its providers and its provisioners.
    pub environment: BTreeMap<OsString, OsString>,
    /// The workspace, instead of the one that the directory or the environment selects.
    pub workspace: Option<String>,
    /// The files of a local state, instead of the workspace's.
    pub state_files: StateFiles,
    /// Is told of progress.
    pub observer: Arc<dyn Observer>,
    /// Is told of downloads.
    pub downloads: Arc<dyn Watcher>,
    /// Limits what the run may use.
    pub confinement: Option<Arc<Confinement>>,
    /// The directory is thrown away and never handed on, so it need not hold its providers itself.
    pub is_scratch: bool,
    /// Holds remote modules to what an earlier run installed, and notes what this one does.
    pub module_lock: Arc<ModuleLock>,
    /// Provider processes of earlier runs in the same directory, to which this run's are left.
    pub warm: Option<Arc<Warm>>,
    /// Ends the run early.
    pub interrupt: Interrupt,
    /// The most objects that are worked on at once. Without it a plan's reads find their own number.
    pub parallelism: Option<NonZeroUsize>,
    /// How many reads each account takes at once. Runs that are given clones of one share them.
    pub read_windows: ReadWindows,
    /// For a run whose directory is thrown away: how long it waits for a backend that is unavailable. It then stores its
    /// results as soon as it can. Other runs leave them in the directory.
    pub backend_timeout: Option<Duration>,
    /// Where such a run keeps the results that its backend does not take. The next run stores them first.
    pub rescue_store: Option<Arc<dyn RescueStore>>,
    /// A provider of the default registry may also come from a mirror that has it under Terraform's.
    pub reads_terraform_mirrors: bool,
    /// Looks for the objects of interrupted creates, so that plans import them.
    pub recovery: Option<Arc<dyn Recovery>>,
    /// How a Spec's Kubernetes objects are applied.
    pub cluster: ClusterOptions,
    /// The options for a Spec's state that is run without the Spec.
    pub without_spec: SpecOptions,
    /// Whether the plan writes the blocks that the targets of imports lack.
    pub generates_config: bool,
    /// Which uses of deprecated things get a warning.
    pub deprecation_warnings: DeprecationWarnings,
    /// Whether a state may be edited although its hosted workspace executes with another version.
    pub ignores_remote_version: bool,
}

impl Context {
    /// A run in the absolute path `directory`, which nobody watches.
    pub fn new(
        directory: impl Into<PathBuf>,
        environment: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>,
    ) -> Self {
        let directory = directory.into();
        Self {
            start_directory: directory.clone(),
            directory,
            environment: environment.into_iter().map(|(name, value)| (name.into(), value.into())).collect(),
            workspace: None,
            state_files: StateFiles::default(),
            observer: Arc::new(|_: Event| {}),
            downloads: Arc::new(Unwatched),
            confinement: None,
            is_scratch: false,
            module_lock: Arc::default(),
            warm: None,
            interrupt: Interrupt::default(),
            parallelism: None,
            read_windows: ReadWindows::default(),
            backend_timeout: None,
            rescue_store: None,
            reads_terraform_mirrors: false,
            recovery: None,
            cluster: ClusterOptions::default(),
            without_spec: SpecOptions::default(),
            generates_config: false,
            deprecation_warnings: DeprecationWarnings::All,
            ignores_remote_version: false,
        }
    }

    /// An environment variable, unless it is unset, empty or not text.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.environment.get(OsStr::new(name))?.to_str().filter(|value| !value.is_empty())
    }

    /// What a front end is told when it is read for `workspace`.
    pub fn for_loading(&self, workspace: &str) -> LoadContext {
        LoadContext {
            files: self.files(),
            environment: self.run_environment(),
            start_directory: self.start_directory.clone(),
            workspace: workspace.into(),
            parallelism: self.parallelism.unwrap_or(DEFAULT_PARALLELISM),
            without_spec: self.without_spec.clone(),
            generates_config: self.generates_config,
            deprecation_warnings: self.deprecation_warnings,
        }
    }

    pub(crate) fn for_states(&self) -> StateContext {
        let mut context = StateContext::new(self.run_environment(), self.user_files().data_directory(&self.directory));
        context.workspace.clone_from(&self.workspace);
        context.files = self.state_files.clone();
        context.interrupt = self.interrupt.clone();
        context.backend_timeout = self.backend_timeout;
        context.rescue_store.clone_from(&self.rescue_store);
        context.hosted.ignores_version = self.ignores_remote_version;
        // A confined run must not use the tokens and the credentials helper of the process's user.
        if self.confinement.is_none() {
            let hosts = UserHosts { environment: self.user_files(), root: self.directory.clone() };
            context.hosted.hosts = Some(Arc::new(hosts));
        }
        context
    }

    /// The host `name`, as the CLI configuration and the variables describe it.
    pub fn host(&self, name: &str) -> Result<Host, Diagnostic> {
        Host::new(name, &self.user_files(), &self.directory)
    }

    pub(crate) fn user_files(&self) -> Environment {
        let environment = Environment::new(&self.start_directory, self.environment.clone());
        environment
            .watched_by(Arc::clone(&self.downloads))
            .confined(self.confinement.is_some())
            .scratch(self.is_scratch)
            .with_terraform_mirrors(self.reads_terraform_mirrors)
    }

    /// The run's directory and environment variables, which is all that a backend may know of the machine.
    pub fn run_environment(&self) -> RunEnvironment {
        RunEnvironment { directory: self.directory.clone(), variables: self.environment.clone() }
    }

    pub(crate) fn files(&self) -> Arc<dyn Files> {
        let disk = DiskFiles::new(&self.directory).with_home(self.variable("HOME").map(PathBuf::from));
        match &self.confinement {
            Some(confinement) => Arc::new(ConfinedFiles::new(disk, confinement.root.clone())),
            None => Arc::new(disk),
        }
    }
}
