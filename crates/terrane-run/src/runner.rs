//! Brings a project together with its providers and its state.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex, PoisonError};

use terrane_engine::{Engine, EngineOptions};
use terrane_fetch::{InitOptions, Installation, Installer, Requirements};
use terrane_model::{
    Advice, Diagnostic, Diagnostics, Evaluator, Program, ProviderAddr, Providers, Schemas, State, Store, Stored,
};
use terrane_store::BackendConfig;

use crate::locking::Locked;
use crate::program;
use crate::project::Front;
use crate::providers::InstalledProviders;
use crate::rescue::{self, Rescue};
use crate::run::Prepared;
use crate::safeguard::Safeguard;
use crate::shell::LocalShell;
use crate::spec::with_ids;
use crate::{Context, Input, Locking, Project, Run, SavedPlan, VariableArgument};

/// Does the work of one command, inside a Tokio runtime. End it with [`Runner::shutdown`], whatever has happened.
pub struct Runner {
    context: Context,
    pub(crate) installer: Installer,
    pub(crate) providers: Arc<InstalledProviders>,
    warnings: Mutex<Diagnostics>,
}

impl Runner {
    /// Reads the CLI configuration. It starts nothing.
    pub fn new(context: Context) -> Result<Self, Diagnostics> {
        let installer = Installer::new(&context.directory, &context.user_files())?;
        Ok(Self {
            providers: Arc::new(InstalledProviders::new(&context)),
            installer,
            context,
            warnings: Mutex::default(),
        })
    }

    /// Where it works.
    pub fn context(&self) -> &Context {
        &self.context
    }

    /// The warnings of reading and editing a state by itself. Show them apart from the result, which tools may parse.
    pub fn take_warnings(&self) -> Diagnostics {
        std::mem::take(&mut self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(crate) fn warn(&self, warning: Option<Diagnostic>) {
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).extend(warning);
    }

    /// Starts the providers that are installed in the directory. Awaited beside [`Runner::load`], it saves a plan
    /// or an apply the wait for them.
    pub async fn prestart(&self) {
        self.providers.prestart(&self.installer).await;
    }

    /// Reads a module tree or a Spec, and installs the modules that are missing.
    pub async fn load(&self, input: Input) -> Result<Project, Diagnostics> {
        self.load_with_modules(input, None).await
    }

    /// Reads the project that a plan was made from. Its ephemeral variables must be given again.
    pub async fn restore(
        &self,
        saved: &Arc<SavedPlan>,
        variables: Vec<VariableArgument>,
    ) -> Result<Project, Diagnostics> {
        let (context, saved) = (self.context.clone(), Arc::clone(saved));
        blocking(move || Project::restore(&context, &saved, variables)).await
    }

    /// The project's state, with what its journal adds. It takes no lock.
    pub async fn state(&self, project: &Project) -> Result<State, Diagnostics> {
        let mut state = self.read_state(project).await?;
        project.migrate(&mut state);
        Ok(state)
    }

    /// Installs the providers of the project and of its state, and makes the lock file list exactly those.
    pub async fn init(&self, project: &Project, options: impl Into<InitOptions>) -> Result<Installation, Diagnostics> {
        let state = self.state(project).await?;
        match project.spec_program(&self.context, &state)? {
            Some(spec) => self.install_spec(&spec).await,
            None => self.installer.init(&requirements(project, &state)?, options).await,
        }
    }

    /// Finds the mistakes that depend on neither variables nor state.
    pub async fn validate(&self, project: Project) -> Diagnostics {
        let is_spec = matches!(project.front, Front::Spec(_));
        let validation = async {
            let mut diagnostics = self.install(&project, &State::default()).await?.warnings;
            let (program, warnings) = self.unbound(project).await?;
            diagnostics.extend(warnings);
            diagnostics.extend(self.engine(program)?.validate().await);
            Ok(diagnostics)
        };
        let diagnostics = validation.await.unwrap_or_else(|errors| errors);
        if is_spec { with_ids(diagnostics) } else { diagnostics }
    }

    /// The program, without values for its variables.
    pub async fn program(&self, project: Project) -> Result<Arc<dyn Program>, Diagnostics> {
        Ok(self.unbound(project).await?.0)
    }

    async fn unbound(&self, project: Project) -> Result<(Arc<dyn Program>, Diagnostics), Diagnostics> {
        let context = self.context.clone();
        blocking(move || project.into_unbound(&context)).await
    }

    /// Evaluates the project against its state, for a console. Variables without a value are unknown.
    pub async fn inspect(&self, mut project: Project) -> Result<Arc<dyn Evaluator>, Diagnostics> {
        let state = self.state(&project).await?;
        self.install(&project, &state).await?;
        if let Front::Module(configuration) = &mut project.front {
            configuration.leave_missing_unknown();
        }
        let context = self.context.clone();
        let compiled = blocking(move || project.compile(&context)).await?;
        self.engine(compiled.program)?.inspect(&state).await
    }

    /// The schemas needed to show `project`, `state`, and the objects of the providers in `more`.
    pub async fn schemas(
        &self,
        project: &Project,
        state: &State,
        more: impl IntoIterator<Item = ProviderAddr>,
    ) -> Result<Schemas, Diagnostics> {
        let wanted: BTreeSet<_> = state
            .objects
            .values()
            .map(|object| object.provider.addr.clone())
            .chain(more)
            .chain(project.described_providers())
            .collect();
        self.install(project, state).await?;
        self.providers.schemas(wanted).await
    }

    /// Locks the state, and gets ready to plan and to apply.
    pub async fn begin(&self, project: Project, locking: Locking) -> Result<Run, Diagnostics> {
        let resolved = project.resolve_backend(&self.context)?;
        let backend = resolved.open(&self.context, &project.workspace).await?;
        let rescue = Rescue::of(&self.context, &backend, &project.workspace);
        let mut locked = Locked::take(&self.context, &*backend, locking).await?;
        match self.prepare(project, resolved.settings, rescue, locked.store.as_mut()).await {
            Ok(prepared) => Ok(Run::new(prepared, locked)),
            Err(mut errors) => {
                errors.absorb(locked.release().await);
                Err(errors)
            }
        }
    }

    /// Completes when none of its work holds a state's lock, or is asking for one. Until then, dropping that work
    /// could leave the lock on a server.
    pub async fn unlocked(&self) {
        self.context.locks.none().await;
    }

    /// Ends every provider, and returns when nothing of them is left.
    pub async fn shutdown(&self) {
        self.installer.stop();
        self.providers.shutdown().await;
    }

    async fn prepare(
        &self,
        project: Project,
        backend: BackendConfig,
        rescue: Rescue,
        store: &mut dyn Store,
    ) -> Result<Prepared, Diagnostics> {
        let mut merged = Diagnostics::new();
        let mut stored: Stored = match &rescue.kept {
            Some(kept) => kept.load(store, &mut merged).await?,
            None => rescue.load(store).await?,
        };
        project.migrate(&mut stored.state);
        let state = stored.recover().state;
        let workspace = project.workspace.clone();
        let is_module = matches!(project.front, Front::Module(_));
        let lacks_program =
            program::owns(&state) && state.managed().next().is_some() && program::is_bare_module(&project);
        let (mut compiled, installation) = match (self.compile_spec(&project, &state).await?, &project.front) {
            (Some(spec), _) => spec,
            (None, Front::Program(front)) => self.compile_program(front, &state).await?,
            (None, _) => {
                let (installation, context) = (self.install(&project, &state).await?, self.context.clone());
                (blocking(move || project.compile(&context)).await?, installation)
            }
        };
        compiled.warnings = merged.into_iter().chain(compiled.warnings).chain(installation.warnings).collect();
        // A module has no sidecar: if it takes a state over, its own blocks say what is protected.
        let safeguard = match compiled.sidecar {
            Some(_) => Safeguard::new(&state, compiled.program.outline())?,
            None => Safeguard::default(),
        };
        self.providers.kubernetes.name_stack(&format!("{} {workspace}", rescue.backend.identity()));
        Ok(Prepared {
            lacks_spec: is_module && compiled.sidecar.is_some(),
            lacks_program,
            safeguard,
            program: Arc::clone(&compiled.program),
            engine: self.engine(compiled.program)?.with_spare_copy(rescue.spare_copy.clone()),
            move_cluster: self.context.cluster.move_cluster,
            stored,
            sidecar: compiled.sidecar,
            providers: Arc::clone(&self.providers),
            interrupt: self.context.interrupt.clone(),
            rescue,
            workspace,
            backend,
            bundle: compiled.bundle,
            provider_versions: installation
                .providers
                .into_iter()
                .map(|installed| (installed.source, installed.version))
                .collect(),
            warnings: compiled.warnings,
        })
    }

    /// Sees that the providers of `project` and `state` are installed, and makes them available.
    async fn install(&self, project: &Project, state: &State) -> Result<Installation, Diagnostics> {
        if let Some(spec) = project.spec_program(&self.context, state)? {
            return self.install_spec(&spec).await;
        }
        if let Some(versions) = program::pinned_providers(project, state)? {
            return self.install_pinned(versions).await;
        }
        let installation = self.install_locked(&requirements(project, state)?).await?;
        installation.providers.iter().for_each(|installed| self.providers.add(installed));
        Ok(installation)
    }

    fn engine(&self, program: Arc<dyn Program>) -> Result<Engine, Diagnostics> {
        let Context { directory, environment, observer, interrupt, parallelism, recovery, .. } = self.context.clone();
        let shell = Arc::new(LocalShell { directory, environment });
        let options = EngineOptions { providers: self.providers.clone(), shell, observer, interrupt, parallelism };
        let patience = rescue::patience(&self.context)?;
        Ok(Engine::new(program, options)?.with_recovery(recovery).with_store_timeout(patience))
    }
}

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

pub(crate) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, Diagnostics> + Send + 'static,
) -> Result<T, Diagnostics> {
    tokio::task::spawn_blocking(work)
        .await
        .map_err(|panic| Diagnostic::from_error("Loading failed unexpectedly", &panic))?
}
