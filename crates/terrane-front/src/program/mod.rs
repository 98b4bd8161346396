//! The front end for a [`Program`] that the caller makes, such as one written with the SDK.

mod sidecar;

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::sync::Arc;

use terrane_fetch::Requirements;
use terrane_hcl::config::{Configuration, ModuleResolver};
use terrane_model::{
    BlockAddr, Constraints, Diagnostic, Diagnostics, InstanceAddr, Program, ProviderAddr, ProviderSource, State,
    StateOwner, Version,
};
use terrane_store::BackendConfig;

use self::sidecar::ProgramNotes;
use crate::module::is_bare_module;
use crate::{Compiled, FrontEnd, FrontEndKind, Handover, Input, LoadContext, Pin, Pins, ProviderVersions};

type Recorder = dyn FnOnce(&str) -> Result<Recorded, Diagnostics> + Send;

/// How to get a program, and where its state is.
#[non_exhaustive]
pub struct ProgramInput {
    record: Box<Recorder>,
    /// The backend, instead of the one that a `backend` block in the run's directory describes.
    pub backend: Option<BackendConfig>,
}

impl ProgramInput {
    /// `record` is given the workspace's name, on a thread where it may block. It is not called for work that needs
    /// only the state.
    pub fn new(record: impl FnOnce(&str) -> Result<Recorded, Diagnostics> + Send + 'static) -> Self {
        Self { record: Box::new(record), backend: None }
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
    /// The warnings to show with its first plan.
    pub warnings: Diagnostics,
}

impl Recorded {
    /// A program that needs no plugin.
    pub fn new(program: Arc<dyn Program>) -> Self {
        Self { program, providers: BTreeMap::new(), environments: BTreeMap::new(), warnings: Diagnostics::new() }
    }
}

impl Input for ProgramInput {
    fn load(
        self: Box<Self>,
        context: &LoadContext,
        _modules: &dyn ModuleResolver,
    ) -> Result<Box<dyn FrontEnd>, Diagnostics> {
        Ok(Box::new((self.record)(&context.workspace)?))
    }

    fn backend(&self) -> Option<BackendConfig> {
        self.backend.clone()
    }

    fn check_root_module(&self, root: &Configuration) -> Result<(), Diagnostic> {
        if root.declares_objects() {
            let detail = "The directory has a module with resources of its own, and the program would share its state. \
                          Leave only a backend block there, or use another directory or state.";
            return Err(Diagnostic::error("The directory belongs to a module", detail));
        }
        Ok(())
    }
}

impl FrontEnd for Recorded {
    fn kind(&self) -> &'static dyn FrontEndKind {
        &Programs
    }

    fn requirements(&self) -> Requirements {
        exactly(self.providers.clone())
    }

    fn pins(&self, _context: &LoadContext, state: &State) -> Result<Option<Pins>, Diagnostics> {
        let by_source = with_providers_of(state, self.requirements())?;
        let pins = self.environments.iter().filter_map(|(addr, environment)| {
            let allowed = by_source.get(&addr.source)?.clone();
            Some(Pin { addr: addr.clone(), allowed, environment: environment.clone() })
        });
        Ok(Some(Pins { by_configuration: pins.collect(), by_source }))
    }

    /// There is no bundle, as a program's closures cannot be stored.
    fn compile(
        self: Box<Self>,
        _context: &LoadContext,
        _state: &State,
        installed: &ProviderVersions,
    ) -> Result<Compiled, Diagnostics> {
        let sidecar = ProgramNotes::of(self.program.outline(), installed).to_sidecar();
        Ok(Compiled { program: self.program, bundle: None, sidecar: Some(sidecar), warnings: self.warnings })
    }

    fn compile_for_validation(
        self: Box<Self>,
        _context: &LoadContext,
    ) -> Result<(Arc<dyn Program>, Diagnostics), Diagnostics> {
        Ok((self.program, self.warnings))
    }
}

fn exactly(versions: impl IntoIterator<Item = (ProviderSource, Version)>) -> Requirements {
    versions.into_iter().map(|(source, version)| (source, Constraints::exactly(version))).collect()
}

/// Adds the providers that only `state` still uses. Each keeps the version that it last had.
fn with_providers_of(state: &State, mut required: Requirements) -> Result<Requirements, Diagnostic> {
    let last = exactly(ProgramNotes::read(state)?.providers);
    for (_, object) in state.managed() {
        let source = &object.provider.addr.source;
        required.entry(source.clone()).or_insert_with(|| last.get(source).cloned().unwrap_or_default());
    }
    Ok(required)
}

/// The kind of programs.
pub struct Programs;

impl StateOwner for Programs {
    fn protected(&self, state: &State) -> Result<BTreeSet<BlockAddr>, Diagnostic> {
        Ok(ProgramNotes::read(state)?.protected)
    }

    fn protect(&self, state: &mut State, more: BTreeSet<BlockAddr>) -> Result<(), Diagnostic> {
        let mut notes = ProgramNotes::read(state)?;
        notes.protected.extend(more);
        state.sidecar = Some(notes.to_sidecar());
        Ok(())
    }
}

impl FrontEndKind for Programs {
    fn name(&self) -> &'static str {
        "program"
    }

    /// A module with resources may take the state over. One without would delete everything, and is more likely just
    /// the home of the program's `backend` block.
    fn hand_over(&self, _context: &LoadContext, state: &State, other: &dyn FrontEnd) -> Result<Handover, Diagnostic> {
        if !is_bare_module(other) {
            return Ok(Handover::Allowed);
        }
        let pins = Pins { by_source: with_providers_of(state, other.requirements())?, ..Pins::default() };
        let detail = "Only the program knows what should exist, and how its providers are configured. Run that.";
        let has_objects = state.managed().next().is_some();
        let refusal = has_objects.then(|| Diagnostic::error("The state belongs to a program", detail));
        Ok(Handover::WithOwnersProviders { pins, refusal })
    }

    fn explain_protection(&self, addr: &InstanceAddr) -> String {
        format!(
            "{addr} was protected when it was last in the program, but the plan would destroy it. Put it back, or give \
             its successor an alias. To delete it, first apply it once without protection."
        )
    }
}
