//! A front end's input, read and checked but not yet run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::value::RawValue;
use terrane_fetch::{Requirements, migrate_state};
use terrane_hcl::HclProgram;
use terrane_hcl::config::{Configuration, Inputs, ModuleResolver, Variable, VariableArgument};
use terrane_model::{
    Diagnostic, Diagnostics, PlanMode, Program, ProviderAddr, SavedValue, Schemas, Sidecar, Source, State,
};
use terrane_store::{Backend, BackendConfig};

use crate::backend::selected_workspace;
use crate::bundled_files::BundledFiles;
use crate::installing::Remembered;
use crate::program::ProgramFront;
use crate::saved_plan::Bundle;
use crate::spec::SpecFront;
use crate::{Context, ProgramInput, SavedPlan, SpecOptions};

/// What says which objects should exist.
#[derive(Clone)]
#[non_exhaustive]
pub enum Input {
    /// The module in the run's directory, with its `-var` and `-var-file` options.
    Module(Vec<VariableArgument>),
    /// The text of a Kusion Spec. A `backend` block in the run's directory says where its state is.
    Spec(Arc<Source>, SpecOptions),
    /// A program that the caller makes, such as one written with the SDK.
    Program(ProgramInput),
}

/// A module tree, a Spec or a program that has been read, and the workspace that it is for.
pub struct Project {
    pub(crate) front: Front,
    pub(crate) workspace: String,
    /// Overrules the `backend` block and what the directory remembers.
    pub(crate) fixed_backend: Option<FixedBackend>,
}

pub(crate) enum FixedBackend {
    Settings(BackendConfig),
    Open(Arc<dyn Backend>),
}

pub(crate) enum Front {
    Module(Box<Configuration>),
    Spec(Box<SpecFront>),
    Program(Box<ProgramFront>),
}

/// A project that is ready for an engine.
pub(crate) struct Compiled {
    pub(crate) program: Arc<dyn Program>,
    pub(crate) bundle: Bundle,
    pub(crate) warnings: Diagnostics,
    /// What its plans are to keep with the state.
    pub(crate) sidecar: Option<Sidecar>,
}

impl Project {
    pub(crate) fn load(context: &Context, input: Input, modules: &dyn ModuleResolver) -> Result<Self, Diagnostics> {
        let workspace = selected_workspace(context)?;
        let front = match input {
            Input::Module(arguments) => {
                let inputs = inputs(context, arguments, &workspace);
                let configuration = Configuration::load(context.files(), &inputs, modules)?;
                context.confinement.iter().try_for_each(|confinement| confinement.admit_module(&configuration))?;
                Front::Module(Box::new(configuration))
            }
            Input::Spec(source, options) => {
                return Self::of_spec(context, SpecFront::parse(context, &source, options)?);
            }
            Input::Program(input) => return Self::of_program(context, &input, true),
        };
        Ok(Self { fixed_backend: None, front, workspace })
    }

    pub(crate) fn of_spec(context: &Context, spec: SpecFront) -> Result<Self, Diagnostics> {
        let mut project = Self::load_root(context, Input::Module(Vec::new()))?;
        if let Front::Module(root) = project.front {
            project.front = Front::Spec(Box::new(SpecFront { root: Some(*root), ..spec }));
        }
        Ok(project)
    }

    /// Only as much of the project as says where its state is.
    pub(crate) fn load_root(context: &Context, input: Input) -> Result<Self, Diagnostics> {
        let arguments = match input {
            Input::Module(arguments) => arguments,
            Input::Spec(..) => Vec::new(),
            Input::Program(input) => return Self::of_program(context, &input, false),
        };
        let workspace = selected_workspace(context)?;
        let root = Configuration::load_root(context.files(), &inputs(context, arguments, &workspace))?;
        Ok(Self { front: Front::Module(Box::new(root)), fixed_backend: None, workspace })
    }

    /// The project that a plan was made from. `arguments` can set only what the plan does not hold.
    pub(crate) fn restore(
        context: &Context,
        saved: &SavedPlan,
        arguments: Vec<VariableArgument>,
    ) -> Result<Self, Diagnostics> {
        let (workspace, fixed_backend) = (saved.workspace.clone(), Some(FixedBackend::Settings(saved.backend.clone())));
        let (files, modules, start_directory) = match &saved.bundle {
            Bundle::Module { files, modules, start_directory, .. } => (files, Remembered(modules), start_directory),
            Bundle::Program => {
                let detail = "The plan was made by a program, which only that program can run.";
                return Err(Diagnostic::error("Failed to load the plan file", detail).into());
            }
            Bundle::Spec { name, text, options, kubeconfig_variable } => {
                let spec = SpecFront::parse(context, &Source::new(name, text), options.clone())?;
                let spec = SpecFront { kubeconfig_variable: kubeconfig_variable.clone(), ..spec };
                return Ok(Self { front: Front::Spec(Box::new(spec)), workspace, fixed_backend });
            }
        };
        let inputs = Inputs {
            values: saved.variables(),
            start_directory: Some(start_directory.clone()),
            ..inputs(context, arguments, &workspace)
        };
        let bundled = Arc::new(BundledFiles::new(files, context.files()));
        let configuration = Configuration::load(bundled, &inputs, &modules)?.with_files(context.files());
        let mismatches = configuration.overruled_arguments(&inputs).into_iter().map(|name| {
            let detail =
                format!("The plan was made with another value of var.{name}. Leave the option out, or plan again.");
            Diagnostic::error("Mismatch between input and plan variable value", detail)
        });
        mismatches.collect::<Diagnostics>().into_result()?;
        Ok(Self { front: Front::Module(Box::new(configuration)), fixed_backend, workspace })
    }

    /// The name of the workspace.
    pub fn workspace(&self) -> &str {
        &self.workspace
    }

    /// Whether it is a module without any configuration file.
    pub fn is_empty(&self) -> bool {
        self.configuration().is_some_and(Configuration::is_empty)
    }

    /// Fails if it is such a module and the plan is not a destroy: the directory is then more likely the wrong one.
    pub fn refuse_empty(&self, mode: PlanMode) -> Result<(), Diagnostic> {
        if self.is_empty() && mode != PlanMode::Destroy {
            let detail = "The directory has no configuration, so a plan would delete everything. For a Spec, give -spec FILE. To delete everything, run `terrane destroy`.";
            return Err(Diagnostic::error("No configuration files", detail));
        }
        Ok(())
    }

    /// The root variables that still need a value.
    pub fn missing_variables(&self) -> Vec<&Variable> {
        self.configuration().into_iter().flat_map(Configuration::missing_variables).collect()
    }

    /// The root module's variables.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.configuration().into_iter().flat_map(Configuration::variables)
    }

    /// The root variables that would have another value if it had been read with `context` and `arguments`. Each comes
    /// with the name of the file that would set it, if one would.
    pub fn variables_that_differ(
        &self,
        context: &Context,
        arguments: Vec<VariableArgument>,
    ) -> BTreeMap<String, Option<String>> {
        let other = inputs(context, arguments, &self.workspace);
        self.configuration().map(|configuration| configuration.variables_that_differ(&other)).unwrap_or_default()
    }

    /// The directories of the modules that are called, as seen from the root module's.
    pub fn module_directories(&self) -> impl Iterator<Item = &Path> {
        self.configuration().into_iter().flat_map(Configuration::module_directories).map(|(_, directory)| directory)
    }

    /// Sets a root variable to a text that is read as that of `-var` is.
    pub fn answer(&mut self, name: &str, text: &str) {
        if let Front::Module(configuration) = &mut self.front {
            configuration.answer(name, text);
        }
    }

    /// The `configuration` part of a plan's JSON, if the project is a module.
    pub fn describe(&self, schemas: &Schemas) -> Option<Box<RawValue>> {
        self.configuration().map(|configuration| configuration.describe(schemas))
    }

    /// A configuration of each provider that a module names. Describing the module takes their schemas.
    pub(crate) fn described_providers(&self) -> impl Iterator<Item = ProviderAddr> {
        let sources = self.configuration().into_iter().flat_map(|module| module.provider_requirements().into_keys());
        sources.map(ProviderAddr::default_for)
    }

    fn configuration(&self) -> Option<&Configuration> {
        match &self.front {
            Front::Module(configuration) => Some(configuration),
            Front::Spec(_) | Front::Program(_) => None,
        }
    }

    /// The providers that a module or a program itself names.
    pub fn requirements(&self) -> Requirements {
        match &self.front {
            Front::Module(configuration) => configuration.provider_requirements(),
            Front::Spec(_) => Requirements::new(),
            Front::Program(program) => program.requirements(),
        }
    }

    /// Has a module's objects use the default registry's providers in the place of Terraform's, as OpenTofu does.
    /// A Spec names its registries.
    pub(crate) fn migrate(&self, state: &mut State) {
        if !matches!(self.front, Front::Spec(_)) && state.sidecar.is_none() {
            migrate_state(state, &self.requirements());
        }
    }

    pub(crate) async fn backend(&self, context: &Context) -> Result<Arc<dyn Backend>, Diagnostics> {
        Ok(self.resolve_backend(context)?.open(context, &self.workspace).await?)
    }

    pub(crate) fn backend_block(&self) -> Result<Option<terrane_hcl::config::Backend>, Diagnostics> {
        let root = match &self.front {
            Front::Module(configuration) => Some(&**configuration),
            Front::Spec(spec) => spec.root.as_ref(),
            Front::Program(program) => program.root.as_ref(),
        };
        Ok(root.map(Configuration::backend).transpose()?.flatten())
    }

    /// The program without values for its variables, which is good for validation alone.
    pub(crate) fn into_unbound(self, context: &Context) -> Result<(Arc<dyn Program>, Diagnostics), Diagnostics> {
        Ok(match self.front {
            Front::Module(configuration) => {
                let warnings = configuration.warnings().clone();
                (Arc::new(HclProgram::for_validation(*configuration)?), warnings)
            }
            Front::Spec(spec) => {
                (Arc::new(spec.program(context, &State::default())?), spec.document.warnings().clone())
            }
            Front::Program(front) => front.recorded().cloned().map(|it| (it.program, it.warnings))?,
        })
    }

    /// Readies a module. A Spec needs its state for that: see `Runner::compile_spec`.
    pub(crate) fn compile(self, context: &Context) -> Result<Compiled, Diagnostics> {
        let Front::Module(configuration) = self.front else {
            return Err(Diagnostic::error("Unsupported operation", "This works on a module, and not on a Spec.").into());
        };
        let configuration = *configuration;
        let (values, mut warnings) = configuration.variable_values()?;
        warnings.extend(configuration.warnings().clone());
        let lasting = configuration.variables().filter(|variable| !variable.ephemeral);
        let saved =
            |variable: &Variable| Some((variable.name.to_string(), SavedValue(values.get(&*variable.name)?.clone())));
        let bundle = Bundle::Module {
            files: configuration
                .sources()
                .iter()
                .map(|file| (PathBuf::from(file.name()), file.text().into()))
                .collect(),
            modules: configuration.module_directories().map(|(call, path)| (call.to_string(), path.into())).collect(),
            variables: lasting.filter_map(saved).collect(),
            start_directory: context.start_directory.clone(),
        };
        Ok(Compiled { program: Arc::new(HclProgram::new(configuration, &values)?), bundle, warnings, sidecar: None })
    }
}

pub(crate) fn inputs(context: &Context, arguments: Vec<VariableArgument>, workspace: &str) -> Inputs {
    let text = context
        .environment
        .iter()
        .filter_map(|(name, value)| Some((name.to_str()?.into(), value.to_string_lossy().into())));
    Inputs {
        environment: text.collect(),
        arguments,
        workspace: workspace.into(),
        start_directory: Some(context.start_directory.clone()),
        ..Inputs::default()
    }
}
