//! The front end for Kusion Specs.

mod adopt;
mod secrets;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use terrane_fetch::Requirements;
use terrane_hcl::config::{ModuleResolver, VariableArgument};
use terrane_model::{
    Advice, BlockAddr, Constraints, Diagnostic, Diagnostics, InstanceAddr, Labels, Program, ResourceAddr, Source,
    State, StateOwner, Version,
};
use terrane_spec::{Document, SpecInputs, SpecProgram, names, sidecar};

pub use self::adopt::KusionRelease;
use crate::module::is_bare_module;
use crate::{Bundle, Compiled, FrontEnd, FrontEndKind, Handover, Input, LoadContext, Pin, Pins, ProviderVersions};

/// What a caller decides in a Spec's place. A saved plan keeps it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SpecOptions {
    /// Versions to use instead of those that the Spec pins, by a provider's name or source.
    pub provider_versions: BTreeMap<String, Version>,
    /// A kubeconfig that comes before all that the Spec and the environment say.
    pub kubeconfig: Option<String>,
    /// The kubeconfig's context to use, instead of its current one.
    pub kube_context: Option<String>,
}

/// A Kusion Spec.
pub struct SpecInput {
    /// Its YAML or JSON.
    pub source: Arc<Source>,
    /// What the caller decides in its place.
    pub options: SpecOptions,
}

impl Input for SpecInput {
    fn load(
        self: Box<Self>,
        context: &LoadContext,
        _modules: &dyn ModuleResolver,
    ) -> Result<Box<dyn FrontEnd>, Diagnostics> {
        Ok(Box::new(LoadedSpec::parse(context, &self.source, self.options)?))
    }
}

/// Whether the Spec in `text` says for itself which cluster its Kubernetes objects are for. False if it cannot be read.
pub fn chooses_cluster(text: &str) -> bool {
    Document::parse(&Source::new("", text)).is_ok_and(|document| document.chooses_cluster())
}

struct LoadedSpec {
    document: Document,
    options: SpecOptions,
    /// `$KUBECONFIG` when the plan was made.
    kubeconfig_variable: Option<String>,
    /// The program with its secrets, once [`FrontEnd::prepare`] has looked them up.
    prepared: Option<SpecProgram>,
}

impl LoadedSpec {
    fn parse(context: &LoadContext, source: &Arc<Source>, options: SpecOptions) -> Result<Self, Diagnostics> {
        let mut document = Document::parse(source)?;
        for (name, version) in &options.provider_versions {
            if !document.override_version(name, version) {
                let detail = format!("The Spec has no resource of a provider named {name:?}.");
                return Err(Diagnostic::error("Invalid -provider-version option", detail).into());
            }
        }
        Ok(Self::new(context, document, options))
    }

    fn new(context: &LoadContext, document: Document, options: SpecOptions) -> Self {
        let kubeconfig_variable = context.environment.variable(&["KUBECONFIG"]).map(String::from);
        Self { document, options, kubeconfig_variable, prepared: None }
    }

    /// The program for `state`, in which secrets are unknown.
    fn program(&self, context: &LoadContext, state: &State) -> Result<SpecProgram, Diagnostics> {
        let mut inputs = SpecInputs::new(Arc::clone(&context.files));
        inputs.kubeconfig.clone_from(&self.options.kubeconfig);
        inputs.kube_context.clone_from(&self.options.kube_context);
        inputs.kubeconfig_variable.clone_from(&self.kubeconfig_variable);
        SpecProgram::new(self.document.clone(), state, inputs)
    }
}

#[async_trait]
impl FrontEnd for LoadedSpec {
    fn kind(&self) -> &'static dyn FrontEndKind {
        &Specs
    }

    /// Two resources of a Spec may pin different versions of a provider, which requirements cannot express.
    fn requirements(&self) -> Requirements {
        Requirements::new()
    }

    fn pins(&self, context: &LoadContext, state: &State) -> Result<Option<Pins>, Diagnostics> {
        Ok(Some(match &self.prepared {
            Some(program) => pins_of(program),
            None => pins_of(&self.program(context, state)?),
        }))
    }

    async fn prepare(&mut self, context: &LoadContext, state: &State) -> Result<(), Diagnostics> {
        let mut program = self.program(context, state)?;
        secrets::resolve(context, &mut program).await?;
        self.prepared = Some(program);
        Ok(())
    }

    fn compile(
        mut self: Box<Self>,
        context: &LoadContext,
        state: &State,
        _installed: &ProviderVersions,
    ) -> Result<Compiled, Diagnostics> {
        let program = self.prepared.take().map_or_else(|| self.program(context, state), Ok)?;
        let source = self.document.source();
        let bundle = Bundle::new(SavedSpec {
            name: source.name().into(),
            text: source.text().into(),
            options: self.options,
            kubeconfig_variable: self.kubeconfig_variable,
        });
        Ok(Compiled {
            sidecar: Some(program.sidecar(state)),
            program: Arc::new(program),
            bundle: Some(bundle),
            warnings: self.document.warnings().clone(),
        })
    }

    fn compile_for_validation(
        self: Box<Self>,
        context: &LoadContext,
    ) -> Result<(Arc<dyn Program>, Diagnostics), Diagnostics> {
        Ok((Arc::new(self.program(context, &State::default())?), self.document.warnings().clone()))
    }
}

/// The provider of Kubernetes objects is built in, and so has no version.
fn pins_of(program: &SpecProgram) -> Pins {
    let pins = program.providers().iter().filter_map(|provider| {
        let allowed = Constraints::exactly(provider.version.clone()?);
        let environment = program.context(provider).into_iter().map(|(name, value)| (name.into(), value.into()));
        Some(Pin { addr: provider.addr.clone(), allowed, environment: environment.collect() })
    });
    Pins { by_configuration: pins.collect(), ..Pins::default() }
}

/// What a saved plan keeps of a Spec.
#[derive(Serialize, Deserialize)]
struct SavedSpec {
    name: String,
    text: String,
    options: SpecOptions,
    /// So that the plan is applied to the cluster that it was made for.
    kubeconfig_variable: Option<String>,
}

/// The kind of Specs.
pub struct Specs;

impl StateOwner for Specs {
    fn labels(&self) -> Labels {
        Labels::by_id(|resource| names::id_of(&resource.name))
    }

    fn protected(&self, state: &State) -> Result<BTreeSet<BlockAddr>, Diagnostic> {
        sidecar::protected(state)
    }

    fn protect(&self, state: &mut State, more: BTreeSet<BlockAddr>) -> Result<(), Diagnostic> {
        sidecar::protect(state, more)
    }
}

impl FrontEndKind for Specs {
    fn name(&self) -> &'static str {
        "spec"
    }

    fn noun(&self) -> &'static str {
        "Spec"
    }

    fn likely_address(&self, id: &str) -> Option<ResourceAddr> {
        names::likely_address(id)
    }

    /// The engine writes addresses into its sentences, where only the names that spell out an id can be told apart.
    fn relabel(&self, diagnostic: Diagnostic) -> Diagnostic {
        let summary = names::message_with_ids(&diagnostic.summary);
        let detail = names::message_with_ids(&diagnostic.detail);
        Diagnostic { summary, detail, ..diagnostic }.labelled(self.labels())
    }

    fn uses_default_registry(&self) -> bool {
        false
    }

    fn hand_over(&self, context: &LoadContext, state: &State, other: &dyn FrontEnd) -> Result<Handover, Diagnostic> {
        if state.objects.is_empty() {
            return Ok(Handover::Allowed);
        }
        if is_bare_module(other) {
            // The sidecar has the providers' settings, so an empty Spec can show, refresh and destroy the objects.
            let empty = LoadedSpec::new(context, Document::empty(), context.without_spec.clone());
            let detail = "Without the Spec, its objects can only be refreshed or destroyed.";
            let refusal = Diagnostic::error("The state belongs to a Spec", detail).advising(Advice::GiveSpec);
            return Ok(Handover::WithoutInput { front_end: Box::new(empty), refusal });
        }
        let noun = other.kind().noun();
        let summary = format!("The state belongs to a Spec, not to a {noun}");
        Err(if other.module().is_some() {
            Diagnostic::error(summary, "Applying this module would delete the Spec's objects.")
                .advising(Advice::GiveSpec)
        } else {
            let detail = format!("Running this {noun} would delete the Spec's objects. Use another state or stack.");
            Diagnostic::error(summary, detail)
        })
    }

    fn explain_protection(&self, addr: &InstanceAddr) -> String {
        format!(
            "{addr} had prevent_destroy set when it was last in the Spec, but the plan would destroy it. To delete it, \
             first apply a Spec that has it without prevent_destroy."
        )
    }

    fn restore(
        &self,
        context: &LoadContext,
        bundle: &RawValue,
        _arguments: Vec<VariableArgument>,
    ) -> Result<Box<dyn FrontEnd>, Diagnostics> {
        let SavedSpec { name, text, options, kubeconfig_variable } = Bundle::decode(bundle)?;
        let spec = LoadedSpec::parse(context, &Source::new(name, text), options)?;
        Ok(Box::new(LoadedSpec { kubeconfig_variable, ..spec }))
    }
}
