//! A program, a module or a Spec, with a place for its state.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use terrane_model::{Diagnostic, PlanMode, Source};
use terrane_run::front::module::ModuleInput;
use terrane_run::front::spec::{SpecInput, SpecOptions};
use terrane_run::store::{BackendConfig, DEFAULT_WORKSPACE};
use terrane_run::{ClusterOptions, Input, VariableArgument};

use super::operation::detached;
use super::report::outputs;
use super::{Interrupt, Job, Program, Run, workspace};
use crate::data::from_json;
use crate::record::Config;
use crate::{Context, Diagnostics, Json, Map, Value, json};

/// Where states are kept.
#[derive(Clone)]
pub struct Backend(Place);

#[derive(Clone)]
enum Place {
    File(PathBuf),
    Workspaces { kind: String, settings: Json },
}

impl Backend {
    /// One file for one stack, whatever its name. A relative path starts from the stack's directory.
    pub fn file(path: impl Into<PathBuf>) -> Self {
        Self(Place::File(path.into()))
    }

    /// What a `backend` block describes: `local`, `s3`, `kubernetes` or `http`, with an object of its settings.
    ///
    /// Each stack is the workspace of its name, so an `http` backend takes only the stack `default`.
    pub fn new(kind: impl Into<String>, settings: Json) -> Self {
        Self(Place::Workspaces { kind: kind.into(), settings })
    }

    /// The workspace, unless the stack's name decides.
    pub(super) fn workspace(&self) -> Option<String> {
        matches!(self.0, Place::File(_)).then(|| DEFAULT_WORKSPACE.into())
    }

    pub(super) fn settings(&self) -> Result<BackendConfig, Diagnostic> {
        let refuse = |detail: &str| Diagnostic::error("Invalid backend configuration", detail);
        let (kind, settings) = match &self.0 {
            Place::File(path) => match path.to_str().filter(|path| !path.is_empty()) {
                Some(path) => ("local", json!({ "path": path })),
                None => return Err(refuse("The path of the state file is empty, or is not Unicode.")),
            },
            Place::Workspaces { kind, settings } => (kind.as_str(), settings.clone()),
        };
        let entries = from_json(&settings).ok().and_then(|settings| settings.entries().cloned());
        let entries = entries.ok_or_else(|| refuse("The settings of the backend must be an object."))?;
        BackendConfig::new(kind, entries.into_iter().map(|(name, value)| (name.to_string(), value)).collect())
    }
}

/// Shows no settings, as they may hold credentials.
impl fmt::Debug for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Place::File(path) => f.debug_tuple("Backend").field(path).finish(),
            Place::Workspaces { kind, .. } => f.debug_tuple("Backend").field(kind).finish(),
        }
    }
}

/// A program, a module or a Spec, with a name, its config and a place for its state, to be run from async Rust.
///
/// Stacks share nothing, so one process can run many at once. Each run has a thread of its own, and works under any
/// executor.
///
/// ```no_run
/// use terrane_sdk::{Backend, Stack};
///
/// # fn infra(_: &mut terrane_sdk::Context) -> terrane_sdk::Result<()> { Ok(()) }
/// # async fn example() -> terrane_sdk::Result<()> {
/// let stack = Stack::new("dev", Backend::file("dev.tfstate"), infra).config("zone", "us-central1-a");
/// println!("{}", stack.preview().await?.diff);
/// let report = stack.up().on_event(|event| println!("{event:?}")).await?;
/// let endpoint: String = report.outputs["endpoint"].read()?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use]
pub struct Stack {
    pub(super) name: String,
    pub(super) lock_timeout: Duration,
    front: Front,
    config: Config,
    directory: PathBuf,
    environment: BTreeMap<OsString, OsString>,
    parallelism: Option<NonZeroUsize>,
    cluster: ClusterOptions,
}

/// What says which objects should exist.
#[derive(Clone)]
enum Front {
    Program(Program, Backend),
    Module,
    Spec(Arc<Source>),
}

impl Stack {
    /// A stack that works in the current directory, with a copy of the process's environment.
    pub fn new(
        name: impl Into<String>,
        backend: Backend,
        program: impl Fn(&mut Context) -> crate::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self::of(name.into(), Front::Program(Arc::new(program), backend))
    }

    /// The Terraform module in `directory`, run as the `terrane` command would run it there in the workspace `name`.
    ///
    /// So its `backend` block says where the state is, and the usual workspace is `default`. Its variables come from
    /// [`Stack::config`], and else from `terraform.tfvars` and `TF_VAR_*`.
    ///
    /// ```no_run
    /// # async fn example() -> terrane_sdk::Result<()> {
    /// let network = terrane_sdk::Stack::module("default", "infra/network").config("zones", ["a", "b"]);
    /// let id: String = network.up().await?.outputs["id"].read()?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn module(name: impl Into<String>, directory: impl Into<PathBuf>) -> Self {
        Self::of(name.into(), Front::Module).directory(directory)
    }

    /// The Kusion Spec in `text`, which is YAML or JSON, run as `terrane -spec` would run it in the workspace `name`.
    /// A Spec takes no config.
    pub fn spec(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self::of(name.into(), Front::Spec(Source::new("spec", text)))
    }

    fn of(name: String, front: Front) -> Self {
        Self {
            name,
            lock_timeout: Duration::ZERO,
            front,
            config: Config::default(),
            directory: ".".into(),
            environment: std::env::vars_os().collect(),
            parallelism: None,
            cluster: ClusterOptions::default(),
        }
    }

    /// Gives a value for `key`. For a program nothing else does: no file and no `TF_VAR_*` is read.
    pub fn config(mut self, key: &str, value: impl Into<Json>) -> Self {
        self.config.insert_json(key, &value.into());
        self
    }

    /// Sets the directory in which providers start and are installed.
    pub fn directory(self, directory: impl Into<PathBuf>) -> Self {
        Self { directory: directory.into(), ..self }
    }

    /// Replaces the whole environment of the engine, its backend and its providers.
    pub fn environment(self, all: impl IntoIterator<Item = (impl Into<OsString>, impl Into<OsString>)>) -> Self {
        Self { environment: all.into_iter().map(|(name, value)| (name.into(), value.into())).collect(), ..self }
    }

    /// Sets one variable of that environment.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.environment.insert(name.into(), value.into());
        self
    }

    /// Sets the most objects that are worked on at once. Otherwise that is ten, and for reads what the cloud takes.
    pub fn parallelism(self, parallelism: NonZeroUsize) -> Self {
        Self { parallelism: Some(parallelism), ..self }
    }

    /// Waits this long for a state that another run has locked, instead of failing at once.
    pub fn lock_timeout(self, lock_timeout: Duration) -> Self {
        Self { lock_timeout, ..self }
    }

    /// Waits this long for Kubernetes objects to be ready, instead of an hour, or with `None` not at all.
    pub fn readiness_timeout(mut self, timeout: Option<Duration>) -> Self {
        self.cluster.wait = timeout.is_some();
        self.cluster.timeout = timeout.unwrap_or(self.cluster.timeout);
        self
    }

    /// Takes the fields of Kubernetes objects that another field manager owns.
    pub fn force_conflicts(mut self) -> Self {
        self.cluster.force_conflicts = true;
        self
    }

    /// Leaves the state's Kubernetes objects in their cluster, and goes on in the one that the kubeconfig now leads
    /// to. Without this, a run refuses another cluster.
    pub fn move_cluster(mut self) -> Self {
        self.cluster.move_cluster = true;
        self
    }

    /// Works out what [`Stack::up`] would do.
    pub fn preview(&self) -> Run {
        self.up().dry_run()
    }

    /// Creates, changes and deletes objects to match the program.
    pub fn up(&self) -> Run {
        Run::new(self.clone(), PlanMode::Normal)
    }

    /// Brings the state up to date with the objects, and changes none of them.
    pub fn refresh(&self) -> Run {
        Run::new(self.clone(), PlanMode::RefreshOnly)
    }

    /// Deletes every object in the state.
    pub fn destroy(&self) -> Run {
        Run::new(self.clone(), PlanMode::Destroy)
    }

    /// What the program exported in its last `up`. This neither runs it nor takes the lock.
    pub async fn outputs(&self) -> Result<Map<Value>, Diagnostics> {
        let (context, input) = self.prepare().map_err(Diagnostics::of)?;
        let read = async move || {
            let runner = terrane_run::Runner::new(context)?;
            Ok(outputs(&runner.state_access(input).await?.read().await?))
        };
        detached(Interrupt::new(), read).await
    }

    pub(super) fn prepare(&self) -> Result<(terrane_run::Context, Box<dyn Input>), Diagnostic> {
        let directory = self.directory.join(".").canonicalize().map_err(|error| {
            Diagnostic::error("No working directory", format!("{}: {error}.", self.directory.display()))
        })?;
        let mut context = terrane_run::Context::new(directory, self.environment.clone());
        context.parallelism = self.parallelism;
        context.cluster = self.cluster;
        let Self { name, front, config, .. } = self.clone();
        context.workspace = Some(name.clone());
        let input: Box<dyn Input> = match front {
            Front::Program(program, backend) => {
                context.workspace = workspace(Some(&name), Some(&backend));
                Job { program, config, stack: Some(name), backend: Some(backend) }.into_input(&context)?
            }
            Front::Module => {
                let values = config.into_values()?.into_iter();
                Box::new(ModuleInput(values.map(|(key, value)| VariableArgument::Value(key, value)).collect()))
            }
            Front::Spec(source) => {
                if let Some((key, _)) = config.into_values()?.first() {
                    let detail = format!("{key:?} is set, but a Spec has no variables.");
                    return Err(Diagnostic::error("Value for undeclared variable", detail));
                }
                Box::new(SpecInput { source, options: SpecOptions::default() })
            }
        };
        Ok((context, input))
    }
}

/// Shows neither config nor environment, as they may be secret.
impl fmt::Debug for Stack {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stack").field("name", &self.name).finish_non_exhaustive()
    }
}
