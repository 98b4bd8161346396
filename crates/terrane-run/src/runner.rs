//! Brings a project together with its providers and its state.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use futures_util::future::join_all;
use terrane_builtin::LocalShell;
use terrane_engine::{Engine, EngineOptions};
use terrane_fetch::{InitOptions, Installation, ModulePolicy, Requirements};
use terrane_front::{Handover, Input, LoadContext, Pins, ProviderVersions};
use terrane_hcl::HclProgram;
use terrane_hcl::config::test::Suite;
use terrane_hcl::config::{Configuration, ModuleResolver};
use terrane_model::{
    Advice, Constraints, Diagnostic, Diagnostics, Evaluator, Program, ProviderAddr, ProviderSchema, ProviderSource,
    Providers, Schemas, State, Version,
};
use terrane_state::{
    BackendChange, BackendChoice, BackendSetup, SavedPlan, StateAccess, StateContext, WorkspaceAccess,
};

use crate::durations::KeptDurations;
use crate::guessing::Progress;
use crate::providers::InstalledProviders;
use crate::{Context, Installs, Project, VariableArgument, project};

/// Does the work of one command, inside a Tokio runtime. End it with [`Runner::shutdown`], whatever has happened.
pub struct Runner {
    context: Arc<Context>,
    pub(crate) state_context: Arc<StateContext>,
    installs: Installs,
    pub(crate) installed: Arc<InstalledProviders>,
    /// What the engine calls: the installed providers, or what the caller has put around them.
    providers: Arc<dyn Providers>,
    /// What the engine tells of its progress.
    pub(crate) progress: Arc<Progress>,
}

impl Runner {
    /// Reads the CLI configuration. It starts nothing.
    pub fn new(context: Context) -> Result<Self, Diagnostics> {
        Self::with_providers(context, |installed| installed)
    }

    /// The same, but the engine calls the providers that `given` returns. That is handed the ones that the run installs,
    /// so that it can watch them, or answer some calls in their place.
    pub fn with_providers(
        context: Context,
        given: impl FnOnce(Arc<dyn Providers>) -> Arc<dyn Providers>,
    ) -> Result<Self, Diagnostics> {
        let context = Arc::new(context);
        let state_context = Arc::new(context.for_states());
        let installs = Installs::new(&context, &state_context)?;
        let installed = Arc::clone(&installs.providers);
        let progress = Arc::new(Progress::new(&context.observer));
        Ok(Self { providers: given(installed.clone()), context, state_context, installs, installed, progress })
    }

    /// Where it works.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// How it reaches the states of its directory.
    pub fn state_context(&self) -> &StateContext {
        &self.state_context
    }

    /// Its installations of modules and providers.
    pub fn installs(&self) -> &Installs {
        &self.installs
    }

    /// Starts the providers that are installed in the directory. Awaited beside [`Runner::load`], it saves a plan
    /// or an apply the wait for them.
    pub async fn prestart(&self) {
        self.installed.prestart(&self.installs.installer).await;
    }

    /// Ends every provider, and returns when nothing of them is left.
    pub async fn shutdown(&self) {
        self.installs.installer.stop();
        self.installed.shutdown().await;
    }

    pub(crate) fn load_context(&self) -> Result<LoadContext, Diagnostic> {
        Ok(self.context.for_loading(&self.state_context.selected_workspace()?))
    }

    /// Reads `input`, and installs the modules that are missing.
    pub async fn load(&self, input: Box<dyn Input>) -> Result<Project, Diagnostics> {
        Ok(self.load_with(input, None, |_, _| ()).await?.0)
    }

    /// Like [`Self::load_with`], and the project also has the test files beside it and in `directory`.
    pub async fn load_with_tests(
        &self,
        input: Box<dyn Input>,
        policy: Option<ModulePolicy>,
        directory: PathBuf,
    ) -> Result<Project, Diagnostics> {
        let (mut project, tests) =
            self.load_with(input, policy, move |root, modules| Suite::load(root, &directory, modules)).await?;
        project.tests = tests.unwrap_or_default();
        Ok(project)
    }

    /// Reads `input` and, if it is a module, has `more` read others beside it. With a `policy`, it installs modules as
    /// that says, and records every call for OpenTofu.
    pub async fn load_with<T: Send + 'static>(
        &self,
        input: Box<dyn Input>,
        policy: Option<ModulePolicy>,
        more: impl FnOnce(&Configuration, &dyn ModuleResolver) -> T + Send + 'static,
    ) -> Result<(Project, Option<T>), Diagnostics> {
        self.installs.load(self.load_context()?, input, policy, more).await
    }

    /// Reads the project that a plan was made from. Its ephemeral variables must be given again.
    pub async fn restore(
        &self,
        saved: &Arc<SavedPlan>,
        variables: Vec<VariableArgument>,
    ) -> Result<Project, Diagnostics> {
        let context = self.context.for_loading(&saved.workspace);
        let saved = Arc::clone(saved);
        blocking(move || Project::restore(context, &saved, variables)).await
    }

    /// Finds the state of `input`, which is neither read whole nor run.
    pub async fn state_access(&self, input: Box<dyn Input>) -> Result<StateAccess<'_>, Diagnostics> {
        Ok(StateAccess::new(
            &self.state_context,
            self.backend_of(input).await?,
            &self.state_context.selected_workspace()?,
        ))
    }

    /// Connects to the backend of `input`, for its workspaces.
    pub async fn workspaces(&self, input: Box<dyn Input>) -> Result<WorkspaceAccess<'_>, Diagnostics> {
        Ok(WorkspaceAccess::connect(&self.state_context, &self.backend_of(input).await?).await?)
    }

    async fn backend_of(&self, input: Box<dyn Input>) -> Result<BackendChoice, Diagnostics> {
        let context = self.load_context()?;
        let reading = context.clone();
        let (backend, root) = blocking(move || project::backend_of(&reading, &*input)).await?;
        self.choose_encryption(&context, root.as_ref()).map(|()| backend)
    }

    /// Where the state of `project` is. From now on it is encrypted as the project says.
    pub(crate) fn backend_for(&self, project: &Project) -> Result<BackendChoice, Diagnostics> {
        self.codec_for(project)?;
        project.backend()
    }

    /// Connects to the project's backend, for `init`. `overrides` are the values of `-backend-config`.
    pub async fn set_up_backend(
        &self,
        project: &Project,
        overrides: &[String],
        on_change: BackendChange,
    ) -> Result<BackendSetup<'_>, Diagnostics> {
        self.codec_for(project)?;
        BackendSetup::connect(
            &self.state_context,
            project.backend_block()?,
            overrides,
            &project.context.files,
            on_change,
        )
        .await
    }

    /// The project's state, with what its journal adds. It takes no lock.
    pub async fn state(&self, project: &Project) -> Result<State, Diagnostics> {
        let mut state =
            StateAccess::new(&self.state_context, self.backend_for(project)?, project.workspace()).read().await?;
        project.migrate(&mut state);
        Ok(state)
    }

    /// Installs the providers of the project and of its state. A module's lock file then lists exactly those.
    pub async fn init(&self, project: &Project, options: InitOptions) -> Result<Installation, Diagnostics> {
        self.init_for(project, self.state(project).await?, options).await
    }

    /// The same for `-backend=false`, which ignores the `backend` block and needs no key. The state is that of the
    /// backend that the directory last used. If it cannot be read, the lock file keeps the providers that it may need.
    pub async fn init_without_backend(
        &self,
        project: &Project,
        mut options: InitOptions,
    ) -> Result<Installation, Diagnostics> {
        let context = &self.state_context;
        let read =
            async { StateAccess::new(context, BackendChoice::last_used(context)?, project.workspace()).read().await };
        let read = read.await;
        options.keeps_unused = read.is_err();
        let mut state = read.unwrap_or_default();
        project.migrate(&mut state);
        self.init_for(project, state, options).await
    }

    async fn init_for(
        &self,
        project: &Project,
        state: State,
        mut options: InitOptions,
    ) -> Result<Installation, Diagnostics> {
        let handover = project.handover(&state)?;
        if project.front_end.module().is_none() || matches!(handover, Handover::WithoutInput { .. }) {
            return self.install(project, &handover, &state).await;
        }
        options.keeps_unused |= project.tests.diagnostics.has_errors();
        self.installs.installer.init(&requirements(project, &state)?, options).await
    }

    /// Sees that the providers of `project` and `state` are installed, and makes them available to the engine.
    pub(crate) async fn install(
        &self,
        project: &Project,
        handover: &Handover,
        state: &State,
    ) -> Result<Installation, Diagnostics> {
        match project.pins(handover, state)? {
            Some(pins) => self.installs.install_pinned(pins).await,
            None => self.installs.install_locked(&requirements(project, state)?).await,
        }
    }

    /// Finds the mistakes that depend on neither variables nor state.
    pub async fn validate(&self, mut project: Project) -> Diagnostics {
        let kind = project.front_end.kind();
        let validation = async {
            let mut diagnostics = self.install(&project, &Handover::Allowed, &State::default()).await?.warnings;
            let tests = std::mem::take(&mut project.tests);
            let (program, warnings) = compile_for_validation(project).await?;
            diagnostics.extend(warnings);
            diagnostics.extend(self.engine(program)?.validate().await);
            for helper in tests.helpers().cloned() {
                let program = blocking(move || HclProgram::for_validation(helper)).await?;
                diagnostics.extend(self.engine(Arc::new(program))?.validate().await);
            }
            diagnostics.extend(tests.diagnostics);
            Ok(diagnostics)
        };
        validation.await.unwrap_or_else(|errors| errors).map(|diagnostic| kind.relabel(diagnostic))
    }

    /// The program, without values for its variables.
    pub async fn program(&self, project: Project) -> Result<Arc<dyn Program>, Diagnostics> {
        Ok(compile_for_validation(project).await?.0)
    }

    /// Evaluates a module against its state, for a console. Variables without a value are unknown.
    pub async fn inspect(&self, mut project: Project) -> Result<Arc<dyn Evaluator>, Diagnostics> {
        let state = self.state(&project).await?;
        let installed = versions(&self.install(&project, &project.handover(&state)?, &state).await?);
        let noun = project.front_end.kind().noun();
        let Some(module) = project.front_end.module_mut() else {
            let detail = format!("This works on a module, and not on a {noun}.");
            return Err(Diagnostic::error("Unsupported operation", detail).into());
        };
        module.leave_missing_unknown();
        let compile = move || Ok((project.front_end.compile(&project.context, &state, &installed)?, state));
        let (compiled, state) = blocking(compile).await?;
        self.engine(compiled.program)?.inspect(&state).await
    }

    /// The schemas needed to show `project`, `state`, and the objects of the providers in `more`.
    pub async fn schemas(
        &self,
        project: &Project,
        state: &State,
        more: impl IntoIterator<Item = ProviderAddr>,
    ) -> Result<Schemas, Diagnostics> {
        let in_state = state.objects.values().map(|object| object.provider.addr.clone());
        let wanted = in_state.chain(more).chain(project.described_providers()).collect();
        self.install(project, &project.handover(state)?, state).await?;
        self.installed_schemas(wanted).await
    }

    /// The schemas of providers that have been installed already.
    pub async fn installed_schemas(&self, wanted: BTreeSet<ProviderAddr>) -> Result<Schemas, Diagnostics> {
        let found = join_all(wanted.iter().map(|addr| self.providers.provider_schema(addr))).await;
        wanted.into_iter().zip(found).map(|(addr, schema)| Ok((addr, schema?))).collect::<Result<_, _>>().map(Schemas)
    }

    /// The schemas of a version of a provider that `allowed` allows, and which version that is.
    pub async fn provider_schema(
        &self,
        source: &ProviderSource,
        allowed: &Constraints,
    ) -> Result<(Option<Version>, Arc<dyn ProviderSchema>), Diagnostics> {
        let pins = Pins { by_source: [(source.clone(), allowed.clone())].into(), ..Pins::default() };
        let version =
            self.installs.install_pinned(pins).await?.providers.into_iter().next().map(|installed| installed.version);
        Ok((version, self.providers.provider_schema(&ProviderAddr::default_for(source.clone())).await?))
    }

    /// What a caller has put in the providers' place, such as a test's mocks, tells nothing of how long they take.
    pub(crate) async fn durations(&self) -> KeptDurations {
        KeptDurations::load(self.installs.installer.hints_directory().filter(|_| !self.wraps_providers())).await
    }

    /// Whether a caller has put something around the installed providers.
    pub(crate) fn wraps_providers(&self) -> bool {
        !std::ptr::addr_eq(Arc::as_ptr(&self.providers), Arc::as_ptr(&self.installed))
    }

    pub(crate) fn engine(&self, program: Arc<dyn Program>) -> Result<Engine, Diagnostics> {
        let Context { directory, environment, interrupt, parallelism, read_windows, recovery, .. } =
            self.context().clone();
        let observer = self.progress.clone();
        let shell = Arc::new(LocalShell { directory, environment });
        #[cfg(feature = "provisioners-ssh")]
        let remote_shell = Some(Arc::new(terrane_ssh::Ssh::new(&shell.directory, &shell.environment)) as _);
        #[cfg(not(feature = "provisioners-ssh"))]
        let remote_shell = None;
        let options = EngineOptions { providers: Arc::clone(&self.providers), shell, observer, interrupt, parallelism };
        Ok(Engine::new(program, options)?
            .with_read_windows(read_windows)
            .with_recovery(recovery)
            .with_remote_shell(remote_shell))
    }
}

async fn compile_for_validation(project: Project) -> Result<(Arc<dyn Program>, Diagnostics), Diagnostics> {
    blocking(move || project.front_end.compile_for_validation(&project.context)).await
}

pub(crate) fn versions(installation: &Installation) -> ProviderVersions {
    installation.providers.iter().map(|installed| (installed.source.clone(), installed.version.clone())).collect()
}

/// The providers that the project names, and those of the objects in `state`.
fn requirements(project: &Project, state: &State) -> Result<Requirements, Diagnostic> {
    let mut all = project.requirements();
    for (addr, object) in &state.objects {
        let source = &object.provider.addr.source;
        if source.is_legacy() {
            let detail = format!(
                "The state is from before Terraform 0.13, and does not say who publishes {name:?}, the provider of \
                 {addr}.",
                name = source.name
            );
            return Err(Diagnostic::error("Invalid legacy provider address", detail).advising(Advice::ReplaceProvider));
        }
        all.entry(source.clone()).or_default();
    }
    Ok(all)
}

/// Does `work` off the async threads, with the large stack that parsing and evaluation need.
pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Diagnostics> + Send + 'static,
) -> Result<T, Diagnostics> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|panic| Diagnostic::from_error("Loading failed unexpectedly", &panic))?
}
