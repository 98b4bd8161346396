//! Installs a project's modules and providers, within the run's limits, and hands the providers to the engine.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use futures_util::future::join_all;
use terrane_fetch::{
    Installation, Installed, Installer, LockOutcome, LockSource, MirrorOutcome, ModulePolicy, Modules, Requirements,
};
use terrane_front::{Input, LoadContext, Pins};
use terrane_hcl::DiskFiles;
use terrane_hcl::config::{Configuration, LocalOnly, ModuleRequest, ModuleResolver};
use terrane_model::{Constraints, Diagnostic, Diagnostics, ProviderSource};
use terrane_plugin::{Attachment, Binary};
use terrane_state::StateContext;

use crate::providers::{self, InstalledProviders};
use crate::runner::blocking;
use crate::{Context, Project};

/// The installations of one run.
pub struct Installs {
    context: Arc<Context>,
    pub(crate) installer: Installer,
    pub(crate) providers: Arc<InstalledProviders>,
    attachments: BTreeMap<ProviderSource, Attachment>,
}

impl Installs {
    /// Reads the CLI configuration.
    pub(crate) fn new(context: &Arc<Context>, state_context: &Arc<StateContext>) -> Result<Self, Diagnostics> {
        let attachments = attachments(context)?;
        let environment = context.user_files().with_attached(attachments.keys().cloned().collect());
        let installer = Installer::new(&context.directory, &environment)?;
        let providers = Arc::new(InstalledProviders::new(context, state_context, &installer)?);
        Ok(Self { context: Arc::clone(context), installer, providers, attachments })
    }

    /// Makes the run's directory, which must be empty, a copy of the module at `source`.
    pub async fn copy_module(&self, source: &str) -> Result<(), Diagnostics> {
        let mut modules = self.installer.modules(ModulePolicy::Missing);
        let inputs = self.context.for_loading("default").inputs(Vec::new());
        let source = source.to_owned();
        self.interruptible(blocking(move || {
            let module = modules.root_module(&source)?;
            let calls = CallsToParent::default();
            // Its other mistakes are reported once it is read as the root module.
            let _ = Configuration::load(Arc::new(DiskFiles::new(module.directory())), &inputs, &calls);
            calls.0.into_inner().into_result()?;
            Ok(module.copy()?)
        }))
        .await
    }

    /// Puts the archives of the project's providers for `platforms` into the mirror in `directory`.
    pub async fn mirror_providers(
        &self,
        project: &Project,
        platforms: &[String],
        directory: &Path,
    ) -> Result<MirrorOutcome, Diagnostics> {
        self.interruptible(self.installer.mirror(&project.requirements(), platforms, directory)).await
    }

    /// Adds checksums for `platforms` to the lock file: of the providers in `only`, or if it is empty, of all that
    /// the project names.
    pub async fn lock_providers(
        &self,
        project: &Project,
        only: &[ProviderSource],
        platforms: &[String],
        from: &LockSource,
    ) -> Result<LockOutcome, Diagnostics> {
        let mut required = project.requirements();
        let unknown = only.iter().filter(|source| !required.contains_key(source)).map(|source| {
            Diagnostic::error("Invalid provider argument", format!("The configuration does not need {source}."))
        });
        unknown.collect::<Diagnostics>().into_result()?;
        required.retain(|source, _| only.is_empty() || only.contains(source));
        self.interruptible(self.installer.lock(&required, platforms, from)).await
    }

    /// Reads `input`, and installs the modules that it calls. Unless a policy was `asked` for, only missing modules are
    /// installed, and nothing is written if there are none. If it is a module, `more` may then read others beside it.
    pub(crate) async fn load<T: Send + 'static>(
        &self,
        context: LoadContext,
        input: Box<dyn Input>,
        asked: Option<ModulePolicy>,
        more: impl FnOnce(&Configuration, &dyn ModuleResolver) -> T + Send + 'static,
    ) -> Result<(Project, Option<T>), Diagnostics> {
        let policy = asked.unwrap_or(ModulePolicy::Missing);
        let modules = self.installer.modules(policy).held_by(&self.context.module_lock);
        let confinement = self.context.confinement.clone();
        self.interruptible(blocking(move || {
            let resolver = InstallingResolver(RefCell::new(modules));
            let project = Project::load(context, input, &resolver)?;
            if let (Some(confinement), Some(module)) = (confinement, project.front_end.module()) {
                confinement.admit_module(module)?;
            }
            let more = project.front_end.module().map(|root| more(root, &resolver));
            let modules = resolver.0.into_inner();
            if asked.is_some() || modules.has_installed() {
                modules.finish()?;
            }
            Ok((project, more))
        }))
        .await
    }

    /// Installs what a module requires, in the versions of its lock file.
    pub(crate) async fn install_locked(&self, required: &Requirements) -> Result<Installation, Diagnostics> {
        self.admit(required.keys())?;
        let installation = self.interruptible(self.installer.ensure(required)).await?;
        for installed in &installation.providers {
            self.admit_build(installed)?;
        }
        for installed in &installation.providers {
            self.providers.add(&self.binary(installed));
        }
        Ok(installation)
    }

    /// Installs the providers of a front end that has no lock file.
    pub(crate) async fn install_pinned(&self, pins: Pins) -> Result<Installation, Diagnostics> {
        let of_configurations = pins.by_configuration.iter().map(|pin| (&pin.addr.source, &pin.allowed));
        let mut wanted = Vec::new();
        for (source, allowed) in pins.by_source.iter().chain(of_configurations) {
            if !source.is_builtin() && !wanted.contains(&(source, allowed)) {
                wanted.push((source, allowed));
            }
        }
        let results = join_all(wanted.iter().map(|(source, allowed)| self.install_one(source, allowed))).await;

        let mut installation = Installation::default();
        let mut problems = Diagnostics::new();
        for ((source, allowed), result) in wanted.into_iter().zip(results) {
            let installed = match result {
                Ok(installed) => installed,
                Err(errors) => {
                    // An interrupt fails every installation in the same words.
                    let new: Vec<_> = errors.into_iter().filter(|error| !problems.contains(error)).collect();
                    problems.extend(new);
                    continue;
                }
            };
            if pins.by_source.get(source) == Some(allowed) {
                self.providers.add(&self.binary(&installed));
            }
            for pin in pins.by_configuration.iter().filter(|pin| pin.addr.source == *source && pin.allowed == *allowed)
            {
                self.providers.add_for(&pin.addr, &self.binary(&installed), pin.environment.clone());
            }
            installation.providers.push(installed);
        }
        problems.into_result().map(|_| installation)
    }

    async fn install_one(&self, source: &ProviderSource, allowed: &Constraints) -> Result<Installed, Diagnostics> {
        self.admit([source])?;
        let installed = self.interruptible(self.installer.unlocked(source, allowed)).await?;
        self.admit_build(&installed)?;
        Ok(installed)
    }

    fn binary(&self, installed: &Installed) -> Binary {
        providers::binary(installed, self.attachments.get(&installed.source))
    }

    fn admit<'a>(&self, sources: impl IntoIterator<Item = &'a ProviderSource>) -> Result<(), Diagnostics> {
        self.context.confinement.as_ref().map_or(Ok(()), |confinement| confinement.admit(sources))
    }

    fn admit_build(&self, installed: &Installed) -> Result<(), Diagnostic> {
        self.context.confinement.as_ref().map_or(Ok(()), |confinement| confinement.admit_build(installed))
    }

    /// Gives up on `work`, which may be a long download, when the run is interrupted.
    pub(crate) async fn interruptible<T>(
        &self,
        work: impl Future<Output = Result<T, Diagnostics>>,
    ) -> Result<T, Diagnostics> {
        tokio::select! {
            biased;
            outcome = work => outcome,
            () = self.context.interrupt.requested() => {
                self.installer.stop();
                Err(Diagnostic::error("Operation cancelled", "No object has changed.").into())
            }
        }
    }
}

/// The providers that are running already.
///
/// The operator's runs, which all have scratch directories, get their variables from tenants. Those must not choose
/// which sockets it connects to, nor get around its list of providers.
fn attachments(context: &Context) -> Result<BTreeMap<ProviderSource, Attachment>, Diagnostic> {
    let Some(json) = context.variable(Attachment::VARIABLE) else { return Ok(BTreeMap::new()) };
    if context.is_scratch || context.confinement.is_some() {
        let detail = "Only a command in a directory of your own can attach to running providers. Unset it.";
        return Err(Diagnostic::error(format!("Unsupported variable {}", Attachment::VARIABLE), detail));
    }
    Attachment::parse_all(json)
}

/// Finds the calls of a module that lead out of its directory, and so would lead elsewhere in a copy of it.
#[derive(Default)]
struct CallsToParent(RefCell<Diagnostics>);

impl ModuleResolver for CallsToParent {
    fn resolve(&self, request: &ModuleRequest<'_>) -> Result<PathBuf, Diagnostic> {
        LocalOnly.resolve(request)
    }

    fn local(&self, request: &ModuleRequest<'_>, directory: PathBuf) -> PathBuf {
        if directory.starts_with("..") {
            let detail = format!(
                "{} has the source {:?}, which is in a part of the package that would not be copied. Copy the whole \
                 package, or give that call a remote source.",
                request.path, request.source
            );
            self.0.borrow_mut().push(Diagnostic::error("Root module references parent directory", detail));
        }
        directory
    }
}

struct InstallingResolver(RefCell<Modules>);

impl ModuleResolver for InstallingResolver {
    fn resolve(&self, request: &ModuleRequest<'_>) -> Result<PathBuf, Diagnostic> {
        self.0.borrow_mut().remote(request.path, request.source, request.version)
    }

    fn local(&self, request: &ModuleRequest<'_>, directory: PathBuf) -> PathBuf {
        self.0.borrow_mut().local(request.path, request.source, &directory)
    }
}
