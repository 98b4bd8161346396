//! The trait of a front end, and the front ends for [`module`]s, Kusion [`spec`]s and [`program`]s.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! A front end says which objects should exist. It neither plans, nor installs providers, nor finds the state.
//!
//! | Trait | Is |
//! |---|---|
//! | [`Input`] | What a caller gives, such as the text of a Spec |
//! | [`FrontEnd`] | That input once it has been read. It names its providers, and compiles to a [`Program`] |
//! | [`FrontEndKind`] | What holds without any input: the name, the sidecar, and how a saved plan is read |

mod confined_files;
mod context;
pub mod module;
pub mod program;
mod protection;
pub mod spec;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use terrane_fetch::Requirements;
pub use terrane_hcl::config::ModuleResolver;
use terrane_hcl::config::{Configuration, VariableArgument};
use terrane_model::value::Value;
use terrane_model::{
    Constraints, Diagnostic, Diagnostics, InstanceAddr, Program, ProviderAddr, ProviderSource, ResourceAddr, Sidecar,
    State, StateOwner, Version,
};
use terrane_store::BackendConfig;

pub use crate::confined_files::ConfinedFiles;
pub use crate::context::LoadContext;
pub use crate::protection::Protection;

/// The version of each provider that was installed for a run.
pub type ProviderVersions = BTreeSet<(ProviderSource, Version)>;

/// What says which objects should exist, before it has been read.
///
/// Unless it is a module, or names its own [backend](Input::backend), a `backend` block in the run's directory says where
/// its state is.
pub trait Input: Send {
    /// Reads and checks it, on a thread where it may block. `modules` installs the modules that it calls.
    fn load(
        self: Box<Self>,
        context: &LoadContext,
        modules: &dyn ModuleResolver,
    ) -> Result<Box<dyn FrontEnd>, Diagnostics>;

    /// Its `-var` and `-var-file` options, if it is the module in the run's directory.
    fn module_arguments(&self) -> Option<&[VariableArgument]> {
        None
    }

    /// Its backend, if the directory has no say in that.
    fn backend(&self) -> Option<BackendConfig> {
        None
    }

    /// Fails if it must not share its state with `root`, the module whose `backend` block it uses.
    fn check_root_module(&self, _root: &Configuration) -> Result<(), Diagnostic> {
        Ok(())
    }
}

/// An input that has been read and checked.
///
/// A run calls [`prepare`](FrontEnd::prepare), installs the [`pins`](FrontEnd::pins) and then calls
/// [`compile`](FrontEnd::compile), all with the same state.
#[async_trait]
pub trait FrontEnd: Send + Sync {
    /// Which front end it is.
    fn kind(&self) -> &'static dyn FrontEndKind;

    /// The providers that it names, whatever the state holds.
    fn requirements(&self) -> Requirements;

    /// The providers to install for `state`. Absent if the lock file chooses among the [`FrontEnd::requirements`].
    fn pins(&self, context: &LoadContext, state: &State) -> Result<Option<Pins>, Diagnostics>;

    /// Fetches what a plan needs besides providers, such as secrets. It changes nothing, and may be dropped.
    async fn prepare(&mut self, _context: &LoadContext, _state: &State) -> Result<(), Diagnostics> {
        Ok(())
    }

    /// Makes the program for plans and applies on `state`, on a thread where it may block.
    fn compile(
        self: Box<Self>,
        context: &LoadContext,
        state: &State,
        installed: &ProviderVersions,
    ) -> Result<Compiled, Diagnostics>;

    /// Makes a program that needs neither inputs nor a state, and is good for validation alone. Also gives warnings.
    fn compile_for_validation(
        self: Box<Self>,
        context: &LoadContext,
    ) -> Result<(Arc<dyn Program>, Diagnostics), Diagnostics>;

    /// The module tree, if it is one. Only a module has variables, modules to call and a lock file.
    fn module(&self) -> Option<&Configuration> {
        None
    }

    /// The same, to give its variables values.
    fn module_mut(&mut self) -> Option<&mut Configuration> {
        None
    }

    /// If it was restored from a saved plan: the variables that the plan was made with, less the ephemeral ones.
    fn saved_variables(&self) -> BTreeMap<String, Value> {
        BTreeMap::new()
    }
}

/// What is true of a front end whatever its input. `terrane-run` has the table of all kinds.
pub trait FrontEndKind: StateOwner {
    /// Names it in saved plans and [sidecars](Sidecar::owner), and so must never change.
    fn name(&self) -> &'static str;

    /// Names it in a sentence.
    fn noun(&self) -> &'static str {
        self.name()
    }

    /// The address that `id` probably stands for, if it has the form of this front end's ids.
    fn likely_address(&self, _id: &str) -> Option<ResourceAddr> {
        None
    }

    /// Has `diagnostic` name objects as its users do.
    fn relabel(&self, diagnostic: Diagnostic) -> Diagnostic {
        diagnostic.labelled(self.labels())
    }

    /// Whether a provider without a host is of the default registry. A state that Terraform has written is then moved
    /// to that registry, as OpenTofu does.
    fn uses_default_registry(&self) -> bool {
        true
    }

    /// Decides what `other`, which is of another kind, may do with a `state` of this kind.
    fn hand_over(&self, _context: &LoadContext, _state: &State, _other: &dyn FrontEnd) -> Result<Handover, Diagnostic> {
        Ok(Handover::Allowed)
    }

    /// Says why `addr`, which the sidecar protects and nothing declares, is not destroyed, and what to do.
    fn explain_protection(&self, addr: &InstanceAddr) -> String {
        format!("{addr} was protected when it was last declared, but the plan would destroy it.")
    }

    /// Reads again the input whose [`Bundle`] a saved plan holds. `arguments` can set only what the plan does not.
    fn restore(
        &self,
        _context: &LoadContext,
        _bundle: &RawValue,
        _arguments: Vec<VariableArgument>,
    ) -> Result<Box<dyn FrontEnd>, Diagnostics> {
        let detail = format!("The plan was made by a {0}, which only that {0} can run.", self.noun());
        Err(unusable_plan(detail).into())
    }
}

/// What the owner of a state lets another front end do with it.
pub enum Handover {
    /// Anything: the other takes the state over.
    Allowed,
    /// The owner runs in the other's place, without its own input. That is enough to show, refresh and destroy.
    WithoutInput {
        /// What runs.
        front_end: Box<dyn FrontEnd>,
        /// The answer to an ordinary plan, which would delete everything.
        refusal: Diagnostic,
    },
    /// The other runs, with the providers that wrote the state and without a lock file.
    WithOwnersProviders {
        /// Those providers.
        pins: Pins,
        /// The answer to any plan, if the state may only be read.
        refusal: Option<Diagnostic>,
    },
}

/// The providers of a front end that has no lock file.
#[derive(Clone, Default)]
pub struct Pins {
    /// Those that serve every configuration of their provider.
    pub by_source: Requirements,
    /// The configurations that have a version or variables of their own.
    pub by_configuration: Vec<Pin>,
}

/// The provider for one configuration.
#[derive(Clone)]
pub struct Pin {
    /// The configuration.
    pub addr: ProviderAddr,
    /// The versions that will do.
    pub allowed: Constraints,
    /// What is added to the environment of its process.
    pub environment: BTreeMap<OsString, OsString>,
}

/// A front end that is ready for an engine.
pub struct Compiled {
    /// What the engine runs.
    pub program: Arc<dyn Program>,
    /// Absent if its plans cannot be saved.
    pub bundle: Option<Bundle>,
    /// What its plans are to keep with the state.
    pub sidecar: Option<Sidecar>,
    /// The warnings to show with its first plan.
    pub warnings: Diagnostics,
}

/// What a saved plan keeps of a front end's input. It is serialised only if a plan is saved.
pub struct Bundle(Box<dyn Fn() -> serde_json::Result<Box<RawValue>> + Send + Sync>);

impl Bundle {
    /// [`FrontEndKind::restore`] is given the JSON of `inputs`, which is thus a stored format.
    pub fn new(inputs: impl Serialize + Send + Sync + 'static) -> Self {
        Self(Box::new(move || serde_json::value::to_raw_value(&inputs)))
    }

    /// The JSON.
    pub fn encode(&self) -> serde_json::Result<Box<RawValue>> {
        (self.0)()
    }

    /// Reads that JSON. The error does not quote it, as it may hold secrets.
    pub fn decode<T: DeserializeOwned>(json: &RawValue) -> Result<T, Diagnostic> {
        serde_json::from_str(json.get()).map_err(|_| unusable_plan("The sources in the plan are damaged."))
    }
}

fn unusable_plan(detail: impl Into<String>) -> Diagnostic {
    Diagnostic::error("Failed to load the plan file", detail)
}
