//! A front end's input, read and checked but not yet run.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::value::RawValue;
use terrane_fetch::Requirements;
use terrane_hcl::HclProgram;
use terrane_hcl::config::{Configuration, Inputs, LocalOnly, ModuleResolver, Variable, VariableArgument};
use terrane_model::{Catalogs, Diagnostic, Diagnostics, Program, ProviderAddr, SavedValue, Source};
use terrane_spec::SpecProgram;
use terrane_store::{Backend, Settings};

use crate::backend::selected_workspace;
use crate::bundled_files::BundledFiles;
use crate::installing::Remembered;
use crate::saved_plan::Bundle;
use crate::{Context, SavedPlan};

/// What says which objects should exist.
#[derive(Clone)]
#[non_exhaustive]
pub enum Input {
    /// The module in the run's directory, with its `-var` and `-var-file` options.
    Module(Vec<VariableArgument>),
    /// The text of a Kusion Spec.
    Spec(Arc<Source>),
}

/// A module tree or a Spec that has been read, and the workspace that it is for.
pub struct Project {
    pub(crate) front: Front,
    pub(crate) workspace: String,
    /// Overrules the `backend` block and what the directory remembers.
    pub(crate) fixed_backend: Option<Settings>,
}

pub(crate) enum Front {
    Module(Box<Configuration>),
    Spec(Arc<SpecProgram>),
}

/// A project that is ready for an engine.
pub(crate) struct Compiled {
    pub(crate) program: Arc<dyn Program>,
    pub(crate) bundle: Bundle,
    pub(crate) warnings: Diagnostics,
}

impl Project {
    pub(crate) fn load(context: &Context, input: Input, modules: &dyn ModuleResolver) -> Result<Self, Diagnostics> {
        let workspace = selected_workspace(context)?;
        let front = match input {
            Input::Module(arguments) => {
                let inputs = inputs(context, arguments, &workspace);
                Front::Module(Box::new(Configuration::load(Arc::new(context.files()), &inputs, modules)?))
            }
            Input::Spec(source) => Front::Spec(Arc::new(SpecProgram::parse(&source, Arc::new(context.files()))?)),
        };
        Ok(Self { fixed_backend: None, front, workspace })
    }

    /// Only as much of the project as says where its state is.
    pub(crate) fn load_root(context: &Context, input: Input) -> Result<Self, Diagnostics> {
        let Input::Module(arguments) = input else { return Self::load(context, input, &LocalOnly) };
        let workspace = selected_workspace(context)?;
        let root = Configuration::load_root(Arc::new(context.files()), &inputs(context, arguments, &workspace))?;
        Ok(Self { front: Front::Module(Box::new(root)), fixed_backend: None, workspace })
    }

    /// The project that a plan was made from. `arguments` can set only what the plan does not hold.
    pub(crate) fn restore(
        context: &Context,
        saved: &SavedPlan,
        arguments: Vec<VariableArgument>,
    ) -> Result<Self, Diagnostics> {
        let (workspace, fixed_backend) = (saved.workspace.clone(), Some(saved.backend.clone()));
        let (files, modules, start_directory) = match &saved.bundle {
            Bundle::Module { files, modules, start_directory, .. } => (files, Remembered(modules), start_directory),
            Bundle::Spec { name, text } => {
                return Ok(Self {
                    workspace,
                    fixed_backend,
                    ..Self::load(context, Input::Spec(Source::new(name, text)), &LocalOnly)?
                });
            }
        };
        let inputs = Inputs {
            values: saved.variables(),
            start_directory: Some(start_directory.clone()),
            ..inputs(context, arguments, &workspace)
        };
        let bundled = Arc::new(BundledFiles::new(files, context.files()));
        let configuration = Configuration::load(bundled, &inputs, &modules)?.with_files(Arc::new(context.files()));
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

    /// The root variables that still need a value.
    pub fn missing_variables(&self) -> Vec<&Variable> {
        self.configuration().into_iter().flat_map(Configuration::missing_variables).collect()
    }

    /// Sets a root variable to a text that is read as that of `-var` is.
    pub fn answer(&mut self, name: &str, text: &str) {
        if let Front::Module(configuration) = &mut self.front {
            configuration.answer(name, text);
        }
    }

    /// The `configuration` part of a plan's JSON, if the project is a module.
    pub fn describe(&self, catalogs: &Catalogs) -> Option<Box<RawValue>> {
        self.configuration().map(|configuration| configuration.describe(catalogs))
    }

    /// A configuration of each provider that a module names. Describing the module takes their schemas.
    pub(crate) fn described_providers(&self) -> impl Iterator<Item = ProviderAddr> {
        let sources = self.configuration().into_iter().flat_map(|module| module.provider_requirements().into_keys());
        sources.map(ProviderAddr::default_for)
    }

    fn configuration(&self) -> Option<&Configuration> {
        match &self.front {
            Front::Module(configuration) => Some(configuration),
            Front::Spec(_) => None,
        }
    }

    /// The providers that the project itself names.
    pub fn requirements(&self) -> Requirements {
        match &self.front {
            Front::Module(configuration) => configuration.provider_requirements(),
            Front::Spec(spec) => spec.providers().map(|(addr, _)| (addr.source.clone(), Default::default())).collect(),
        }
    }

    pub(crate) async fn backend(&self, context: &Context) -> Result<Box<dyn Backend>, Diagnostics> {
        Ok(self.resolve_backend(context)?.open(context, &self.workspace).await?)
    }

    pub(crate) fn backend_block(&self) -> Result<Option<terrane_hcl::config::Backend>, Diagnostics> {
        Ok(self.configuration().map(Configuration::backend).transpose()?.flatten())
    }

    /// The program without values for its variables, which is good for validation alone.
    pub(crate) fn into_unbound(self) -> Result<(Arc<dyn Program>, Diagnostics), Diagnostics> {
        Ok(match self.front {
            Front::Module(configuration) => {
                let warnings = configuration.warnings().clone();
                (Arc::new(HclProgram::for_validation(*configuration)?), warnings)
            }
            Front::Spec(spec) => (spec, Diagnostics::new()),
        })
    }

    pub(crate) fn compile(self, context: &Context) -> Result<Compiled, Diagnostics> {
        let configuration = match self.front {
            Front::Module(configuration) => *configuration,
            Front::Spec(spec) => {
                let bundle = Bundle::Spec { name: spec.source().name().into(), text: spec.source().text().into() };
                return Ok(Compiled { program: spec, bundle, warnings: Diagnostics::new() });
            }
        };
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
        Ok(Compiled { program: Arc::new(HclProgram::new(configuration, &values)?), bundle, warnings })
    }
}

fn inputs(context: &Context, arguments: Vec<VariableArgument>, workspace: &str) -> Inputs {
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
