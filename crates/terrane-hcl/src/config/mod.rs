//! Loads a tree of modules, and finds the mistakes that need neither providers nor values.

mod action;
mod address;
mod call;
mod condition;
mod describe;
mod directory;
mod early;
mod encryption;
mod inputs;
mod language;
mod module;
mod output;
mod overrides;
mod provider;
mod provisioner;
mod reading;
mod refactoring;
mod resource;
mod settings;
pub mod test;
mod tree;
mod variable;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use terrane_model::value::Value;
use terrane_model::{Constraints, Diagnostics, EncryptionSettings, ProviderSource, Source};

pub(crate) use self::action::{Action, ActionRef, ActionTrigger};
pub(crate) use self::address::{for_key, instance_key};
pub(crate) use self::call::ModuleCall;
pub(crate) use self::condition::{Check, Condition};
use self::early::StaticEvaluator;
pub use self::encryption::encryption_without_module;
use self::inputs::Given;
pub use self::inputs::{DeprecationWarnings, GivenValue, Inputs, VariableArgument};
pub(crate) use self::module::Module;
pub(crate) use self::output::Output;
pub(crate) use self::provider::{ProviderBlock, ProviderName, ProviderRef};
pub(crate) use self::provisioner::Provisioner;
pub(crate) use self::refactoring::{Import, ImportSource, Removed};
pub(crate) use self::resource::{Repeat, Resource, key_step};
pub use self::settings::Backend;
pub use self::tree::{LocalOnly, ModuleRequest, ModuleResolver};
pub(crate) use self::tree::{Origin, Tree, check_imports};
pub use self::variable::Variable;
use crate::Files;
use crate::eval::Environment;

/// A root module with the modules that it calls, and the values given for its variables.
#[derive(Clone)]
pub struct Configuration {
    pub(crate) tree: Tree,
    pub(crate) static_context: StaticContext,
    sources: Vec<Arc<Source>>,
    warnings: Diagnostics,
}

/// Each provider of `requirements` once, with the versions that all of them accept.
pub fn merge_requirements(
    requirements: impl IntoIterator<Item = (ProviderSource, Constraints)>,
) -> BTreeMap<ProviderSource, Constraints> {
    let mut all: BTreeMap<_, Constraints> = BTreeMap::new();
    for (source, constraints) in requirements {
        all.entry(source).or_default().merge(&constraints);
    }
    all
}

/// What expressions can see before any phase begins: the files, the workspace and the values given for root variables.
#[derive(Clone)]
pub(crate) struct StaticContext {
    /// As functions see it before any phase has begun.
    pub(crate) environment: Environment,
    workspace: String,
    /// `path.cwd`.
    start_directory: PathBuf,
    /// `path.root`.
    root_directory: PathBuf,
    given: Given,
    generates_config: bool,
    pub(crate) deprecation_warnings: DeprecationWarnings,
}

impl Configuration {
    /// Loads the module in the working directory of `files`, and every module that it calls.
    ///
    /// Missing or wrong variable values are no error yet, unless a module's source depends on them.
    pub fn load(files: Arc<dyn Files>, inputs: &Inputs, resolver: &dyn ModuleResolver) -> Result<Self, Diagnostics> {
        Self::read(files, inputs, Some(resolver))
    }

    /// Loads the root module alone, which is enough to find the backend but not to make a program.
    pub fn load_root(files: Arc<dyn Files>, inputs: &Inputs) -> Result<Self, Diagnostics> {
        Self::read(files, inputs, None)
    }

    fn read(
        files: Arc<dyn Files>,
        inputs: &Inputs,
        resolver: Option<&dyn ModuleResolver>,
    ) -> Result<Self, Diagnostics> {
        let static_context = StaticContext {
            given: Given::collect(&*files, inputs),
            generates_config: inputs.generates_config,
            deprecation_warnings: inputs.deprecation_warnings,
            workspace: inputs.workspace.clone(),
            start_directory: inputs.start_directory.clone().unwrap_or_else(|| files.base().to_owned()),
            root_directory: inputs.root_directory.clone(),
            environment: Environment { files, applying: false, plan_time: None },
        };
        Self::read_tree(static_context, resolver)
    }

    fn read_tree(static_context: StaticContext, resolver: Option<&dyn ModuleResolver>) -> Result<Self, Diagnostics> {
        let (tree, sources, problems) = tree::load(&static_context, resolver);
        Ok(Self { warnings: problems.into_result()?, tree, static_context, sources })
    }

    /// Loads the module in `directory` as another root, with the same files and the same values for variables.
    fn load_beside(&self, directory: &std::path::Path, resolver: &dyn ModuleResolver) -> Result<Self, Diagnostics> {
        let static_context = StaticContext { root_directory: directory.to_owned(), ..self.static_context.clone() };
        Self::read_tree(static_context, Some(resolver))
    }

    /// From now on, functions such as `file` and `fileset` read through `files`.
    ///
    /// This is for a configuration that was loaded from a saved copy of its sources, and not from the disk.
    pub fn with_files(mut self, files: Arc<dyn Files>) -> Self {
        self.static_context.environment.files = files;
        self
    }

    /// The warnings found while loading.
    pub fn warnings(&self) -> &Diagnostics {
        &self.warnings
    }

    /// Whether the working directory has no configuration files.
    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// The configuration files that were read, each named by its path. Variable files are not among them.
    pub fn sources(&self) -> &[Arc<Source>] {
        &self.sources
    }

    /// The directory of each module that is called.
    pub fn module_directories(&self) -> impl Iterator<Item = (&terrane_model::ModulePath, &std::path::Path)> {
        self.tree.modules().into_iter().skip(1).map(|tree| (&tree.path, tree.module.directory.as_path()))
    }

    /// Every provider that some module names or implies, the built-in one included, with the versions that all accept.
    pub fn provider_requirements(&self) -> BTreeMap<ProviderSource, Constraints> {
        merge_requirements(self.tree.modules().iter().flat_map(|tree| tree.module.provider_requirements()))
    }

    /// Whether the root module has a resource or calls a module.
    pub fn declares_objects(&self) -> bool {
        !self.tree.module.resources.is_empty() || !self.tree.module.calls.is_empty()
    }

    /// Where each provisioner of each module is written.
    pub fn provisioners(&self) -> impl Iterator<Item = &terrane_model::Span> {
        let of_modules = self.tree.modules().into_iter().flat_map(|tree| {
            let of_resources = tree.module.resources.values().flat_map(|resource| &resource.provisioners);
            of_resources.chain(tree.module.removals.iter().flat_map(|removal| &removal.provisioners))
        });
        of_modules.map(|provisioner| provisioner.body.span())
    }

    /// The root module's `backend` block, whose settings may use variables and locals.
    pub fn backend(&self) -> Result<Option<Backend>, Diagnostics> {
        let scope = StaticEvaluator::root(&self.tree.module, &self.static_context);
        self.tree.module.settings.backend.as_ref().map(|block| Backend::evaluate(block, &scope)).transpose()
    }

    /// The root module's `encryption` block, with `variable`, the text of `TF_ENCRYPTION`, laid over it. It may
    /// differ for each `workspace`.
    pub fn encryption(&self, variable: &str, workspace: &str) -> Result<EncryptionSettings, Diagnostics> {
        let context = StaticContext { workspace: workspace.into(), ..self.static_context.clone() };
        let scope = StaticEvaluator::root(&self.tree.module, &context);
        self.tree.module.settings.encryption.clone().evaluate(variable, &scope)
    }

    /// The root module's variables, by name.
    pub fn variables(&self) -> impl Iterator<Item = &Variable> {
        self.tree.module.variables.values().map(Arc::as_ref)
    }

    /// The root variables that have neither a default nor a value.
    pub fn missing_variables(&self) -> impl Iterator<Item = &Variable> {
        self.variables().filter(|variable| variable.default.is_none() && !self.static_context.given.has(&variable.name))
    }

    /// The variables to which `inputs.arguments` give another value than `inputs.values` do.
    pub fn overruled_arguments(&self, inputs: &Inputs) -> Vec<&str> {
        let given = Given::from_arguments(&*self.static_context.environment.files, &inputs.arguments);
        let differs = |variable: &&Variable| {
            if !given.has(&variable.name) {
                return false;
            }
            let Some(kept) = inputs.values.get(&*variable.name) else { return false };
            given.value(variable).ok().and_then(|value| variable.prepare(&value).ok()) != variable.prepare(kept).ok()
        };
        self.variables().filter(differs).map(|variable| &*variable.name).collect()
    }

    /// The root variables that would have another value, or none, with `other` inputs. Each comes with the name of the
    /// file that would set it, if one would.
    pub fn variables_that_differ(&self, other: &Inputs) -> BTreeMap<String, Option<String>> {
        let other = Given::collect(&*self.static_context.environment.files, other);
        let value = |given: &Given, variable: &Variable| variable.prepare(&given.value(variable).ok()?).ok();
        let differing = self.variables().filter(|it| value(&other, it) != value(&self.static_context.given, it));
        differing.map(|variable| (variable.name.to_string(), other.file_of(&variable.name))).collect()
    }

    /// Makes the root variables that have neither a default nor a value unknown.
    pub fn leave_missing_unknown(&mut self) {
        let missing: Vec<_> = self.missing_variables().map(|variable| variable.name.clone()).collect();
        for name in missing {
            self.static_context.given.set(name, Value::dynamic());
        }
    }

    /// Sets a root variable to what a user typed at a prompt. The text is read as that of `-var` is.
    pub fn answer(&mut self, name: &str, text: &str) {
        self.static_context.given.answer(name, text);
    }

    /// The value of every root variable as given, or else its default, and the warnings about them.
    ///
    /// They are not converted yet, and have no marks. A saved plan keeps these, and gives them back through
    /// [`Inputs::values`].
    pub fn variable_values(&self) -> Result<(BTreeMap<String, Value>, Diagnostics), Diagnostics> {
        let given = &self.static_context.given;
        let mut problems = given.problems(&self.tree.module);
        let values = self.variables().filter_map(|variable| {
            let value = problems.absorb(given.value(variable))?;
            // A value is checked here because only here is it known where it came from.
            problems.absorb(given.prepare(variable, &value))?;
            Some((variable.name.to_string(), value))
        });
        Ok((values.collect(), problems.into_result()?))
    }
}
