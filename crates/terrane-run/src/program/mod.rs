//! Runs a [`Program`] that the caller has made: its providers, its place for the state, and its sidecar.

mod sidecar;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::sync::Arc;

use futures_util::future::join_all;
use terrane_fetch::{Installation, Requirements};
use terrane_hcl::config::Configuration;
use terrane_model::{
    Constraints, Diagnostic, Diagnostics, Program, ProviderAddr, ProviderSchema, ProviderSource, Providers, State,
    Version,
};
use terrane_store::BackendConfig;

use self::sidecar::Remembered;
pub(crate) use self::sidecar::{owns, protect, protected};
use crate::backend::selected_workspace;
use crate::project::{Compiled, FixedBackend, Front, inputs};
use crate::saved_plan::Bundle;
use crate::{Context, GivenValue, Project, Runner, VariableArgument};

type Recorder = dyn Fn(&str) -> Result<Recorded, Diagnostics> + Send + Sync;

/// How to get a program, and where its state is.
#[derive(Clone)]
#[non_exhaustive]
pub struct ProgramInput {
    record: Arc<Recorder>,
    /// The backend, instead of the one that a `backend` block in the run's directory describes.
    pub backend: Option<BackendConfig>,
}

impl ProgramInput {
    /// `record` is given the workspace's name, on a thread where it may block. It is not called for work that needs
    /// only the state.
    pub fn new(record: impl Fn(&str) -> Result<Recorded, Diagnostics> + Send + Sync + 'static) -> Self {
        Self { record: Arc::new(record), backend: None }
    }
}

/// A program with what it needs.
#[derive(Clone)]
#[non_exhaustive]
pub struct Recorded {
    /// The program.
    pub program: Arc<dyn Program>,
    /// The exact version of each plugin that it uses. There is no lock file.
    pub providers: BTreeMap<ProviderSource, Version>,
    /// What to add to the environment of each provider configuration that has additions.
    pub environments: BTreeMap<ProviderAddr, BTreeMap<OsString, OsString>>,
    /// What is to be said with its first plan.
    pub warnings: Diagnostics,
}

impl Recorded {
    /// A program that needs no plugin.
    pub fn new(program: Arc<dyn Program>) -> Self {
        Self { program, providers: BTreeMap::new(), environments: BTreeMap::new(), warnings: Diagnostics::new() }
    }
}

pub(crate) struct ProgramFront {
    /// Absent if only the state is wanted.
    recorded: Option<Recorded>,
    /// The module in the directory, unless the caller has chosen the backend. Only its `backend` block counts.
    pub(crate) root: Option<Configuration>,
}

impl ProgramFront {
    pub(crate) fn recorded(&self) -> Result<&Recorded, Diagnostic> {
        self.recorded.as_ref().ok_or_else(|| Diagnostic::error("Unsupported operation", "The program has not run."))
    }

    pub(crate) fn requirements(&self) -> Requirements {
        exactly(self.recorded.iter().flat_map(|recorded| recorded.providers.clone()))
    }
}

fn exactly(versions: impl IntoIterator<Item = (ProviderSource, Version)>) -> Requirements {
    versions.into_iter().map(|(source, version)| (source, Constraints::exactly(version))).collect()
}

impl Context {
    /// What `TF_VAR_*`, the directory's variable files and `arguments` say, for a program to read.
    pub fn given_values(&self, arguments: Vec<VariableArgument>) -> Result<BTreeMap<String, GivenValue>, Diagnostics> {
        inputs(self, arguments, "").given_values(&*self.files())
    }
}

impl Project {
    /// Unless told to `record` the program, it is only as much as says where the state is.
    pub(crate) fn of_program(context: &Context, input: &ProgramInput, record: bool) -> Result<Self, Diagnostics> {
        let workspace = selected_workspace(context)?;
        let load = || Configuration::load_root(context.files(), &inputs(context, Vec::new(), &workspace));
        let root = input.backend.is_none().then(load).transpose()?;
        if record && root.as_ref().is_some_and(Configuration::declares_objects) {
            let detail = "The directory has a module with resources of its own, and the program would share its state. \
                          Leave only a backend block there, or use another directory or state.";
            return Err(Diagnostic::error("The directory belongs to a module", detail).into());
        }
        let recorded = record.then(|| (input.record)(&workspace)).transpose()?;
        let front = Front::Program(Box::new(ProgramFront { recorded, root }));
        Ok(Self { front, workspace, fixed_backend: input.backend.clone().map(FixedBackend::Settings) })
    }
}

/// The providers to install, unless a module's lock file decides. One that only the state still uses keeps the
/// version that it last had.
pub(crate) fn pinned_providers(project: &Project, state: &State) -> Result<Option<Requirements>, Diagnostic> {
    let is_program = matches!(project.front, Front::Program(_));
    (is_program || owns(state) && is_bare_module(project)).then(|| pinned(project.requirements(), state)).transpose()
}

/// Whether it is a module without resources, such as one that holds a program's `backend` block.
pub(crate) fn is_bare_module(project: &Project) -> bool {
    matches!(&project.front, Front::Module(module) if !module.declares_objects())
}

fn pinned(mut all: Requirements, state: &State) -> Result<Requirements, Diagnostic> {
    let last = exactly(Remembered::read(state)?.providers);
    for (_, object) in state.managed() {
        let source = &object.provider.addr.source;
        all.entry(source.clone()).or_insert_with(|| last.get(source).cloned().unwrap_or_default());
    }
    Ok(all)
}

impl Runner {
    /// The schemas of a version of a provider that `allowed` allows, and which version that is.
    pub async fn provider_schema(
        &self,
        source: &ProviderSource,
        allowed: &Constraints,
    ) -> Result<(Option<Version>, Arc<dyn ProviderSchema>), Diagnostics> {
        let installation = self.install_pinned([(source.clone(), allowed.clone())].into()).await?;
        let version = installation.providers.into_iter().next().map(|installed| installed.version);
        Ok((version, self.providers.provider_schema(&ProviderAddr::default_for(source.clone())).await?))
    }

    pub(crate) async fn compile_program(
        &self,
        front: &ProgramFront,
        state: &State,
    ) -> Result<(Compiled, Installation), Diagnostics> {
        let Recorded { program, environments, warnings, .. } = front.recorded()?.clone();
        let installation = self.install_pinned(pinned(front.requirements(), state)?).await?;
        for (addr, additions) in environments {
            if let Some(installed) = installation.providers.iter().find(|installed| installed.source == addr.source) {
                self.providers.add_for(&addr, installed, additions);
            }
        }
        let sidecar = Some(Remembered::of(program.outline(), &installation));
        Ok((Compiled { program, bundle: Bundle::Program, warnings, sidecar }, installation))
    }

    pub(crate) async fn install_pinned(&self, required: Requirements) -> Result<Installation, Diagnostics> {
        let plugins = required.iter().filter(|(source, _)| !source.is_builtin());
        let all = plugins.map(|(source, allowed)| self.install_unlocked(source, allowed));
        let (mut installation, mut problems) = (Installation::default(), Diagnostics::new());
        installation.providers.extend(join_all(all).await.into_iter().filter_map(|one| problems.absorb(one)));
        installation.providers.iter().for_each(|installed| self.providers.add(installed));
        problems.into_result().map(|_| installation)
    }
}
