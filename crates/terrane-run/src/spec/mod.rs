//! Runs Kusion Specs: their providers, their secrets and their sidecar.

mod adopt;
pub mod ids;
mod secrets;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use terrane_fetch::Installation;
use terrane_hcl::config::Configuration;
use terrane_model::{Advice, Constraints, Diagnostic, Diagnostics, Source, State, Version};
use terrane_spec::names::message_with_ids;
use terrane_spec::{Document, SpecInputs, SpecProgram};

use crate::project::{Compiled, Front};
use crate::saved_plan::Bundle;
use crate::{Context, Project, Runner, program};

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

/// How a run deals with a cluster.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct ClusterOptions {
    /// Take fields from other field managers, instead of reporting a conflict.
    pub force_conflicts: bool,
    /// A plan may give the state to another cluster than the one that it records.
    pub move_cluster: bool,
    /// Whether an apply ends only when its objects are ready.
    pub wait: bool,
    /// The longest that it waits for that.
    pub timeout: Duration,
}

impl Default for ClusterOptions {
    fn default() -> Self {
        Self { force_conflicts: false, move_cluster: false, wait: true, timeout: Duration::from_hours(1) }
    }
}

/// A Spec that has been read.
pub(crate) struct SpecFront {
    pub(crate) document: Document,
    pub(crate) options: SpecOptions,
    /// `$KUBECONFIG` when the plan was made.
    pub(crate) kubeconfig_variable: Option<String>,
    /// The module in the directory, if there is one. Only its `backend` block counts.
    pub(crate) root: Option<Configuration>,
}

impl SpecFront {
    pub(crate) fn parse(context: &Context, source: &Arc<Source>, options: SpecOptions) -> Result<Self, Diagnostics> {
        let mut document = Document::parse(source)?;
        for (name, version) in &options.provider_versions {
            if !document.override_version(name, version) {
                let detail = format!("The Spec has no resource of a provider named {name:?}.");
                return Err(Diagnostic::error("Invalid -provider-version option", detail).into());
            }
        }
        Ok(Self::new(context, document, options))
    }

    fn new(context: &Context, document: Document, options: SpecOptions) -> Self {
        Self { document, options, kubeconfig_variable: context.variable("KUBECONFIG").map(String::from), root: None }
    }

    pub(crate) fn program(&self, context: &Context, state: &State) -> Result<SpecProgram, Diagnostics> {
        let mut inputs = SpecInputs::new(context.files());
        inputs.kubeconfig.clone_from(&self.options.kubeconfig);
        inputs.kube_context.clone_from(&self.options.kube_context);
        inputs.kubeconfig_variable.clone_from(&self.kubeconfig_variable);
        SpecProgram::new(self.document.clone(), state, inputs)
    }
}

/// Whether the Spec in `text` says for itself which cluster its Kubernetes objects are for. False if it cannot be read.
pub fn chooses_cluster(text: &str) -> bool {
    Document::parse(&Source::new("", text)).is_ok_and(|document| document.chooses_cluster())
}

/// Has the diagnostics of a Spec's run name its resources by their ids.
pub(crate) fn with_ids(diagnostics: Diagnostics) -> Diagnostics {
    diagnostics.map(|mut diagnostic| {
        for text in [&mut diagnostic.summary, &mut diagnostic.detail].into_iter().chain(&mut diagnostic.address) {
            *text = message_with_ids(text);
        }
        diagnostic
    })
}

impl Project {
    /// The Spec that governs `state`, if one does. For a module without resources that is an empty one, so that a
    /// Spec's state can be shown and destroyed without its file.
    pub(crate) fn with_spec<T>(
        &self,
        context: &Context,
        state: &State,
        with: impl FnOnce(&SpecFront) -> Result<T, Diagnostics>,
    ) -> Result<Option<T>, Diagnostics> {
        match &self.front {
            Front::Spec(spec) => with(spec).map(Some),
            _ if state.sidecar.is_none() || state.objects.is_empty() || program::owns(state) => Ok(None),
            Front::Module(_) if program::is_bare_module(self) => {
                with(&SpecFront::new(context, Document::empty(), context.without_spec.clone())).map(Some)
            }
            Front::Program(_) => {
                let detail = "Running this program would delete the Spec's objects. Use another state or stack.";
                Err(Diagnostic::error("The state belongs to a Spec, not to a program", detail).into())
            }
            Front::Module(_) => {
                let detail = "Applying this module would delete the Spec's objects.";
                Err(Diagnostic::error("The state belongs to a Spec, not to a module", detail)
                    .advising(Advice::GiveSpec)
                    .into())
            }
        }
    }

    /// The program of that Spec, whose secrets are yet to be looked up.
    pub(crate) fn spec_program(&self, context: &Context, state: &State) -> Result<Option<SpecProgram>, Diagnostics> {
        self.with_spec(context, state, |spec| spec.program(context, state))
    }
}

impl Runner {
    /// Readies the Spec that governs `state`, if one does, for a plan or an apply.
    pub(crate) async fn compile_spec(
        &self,
        project: &Project,
        state: &State,
    ) -> Result<Option<(Compiled, Installation)>, Diagnostics> {
        let context = self.context();
        let read = project.with_spec(context, state, |spec| {
            let source = spec.document.source();
            let bundle = Bundle::Spec {
                name: source.name().into(),
                text: source.text().into(),
                options: spec.options.clone(),
                kubeconfig_variable: spec.kubeconfig_variable.clone(),
            };
            Ok((spec.program(context, state)?, bundle, spec.document.warnings().clone()))
        });
        let Some((mut program, bundle, warnings)) = read? else { return Ok(None) };
        self.interruptible(secrets::resolve(context, &mut program)).await?;
        let installation = self.install_spec(&program).await?;
        let sidecar = Some(program.sidecar(state));
        Ok(Some((Compiled { program: Arc::new(program), bundle, warnings, sidecar }, installation)))
    }

    /// A Spec pins exact versions, so it has no lock file.
    pub(crate) async fn install_spec(&self, program: &SpecProgram) -> Result<Installation, Diagnostics> {
        let mut installation = Installation::default();
        for provider in program.providers() {
            let Some(version) = &provider.version else { continue };
            let installed =
                self.install_unlocked(&provider.addr.source, &Constraints::exactly(version.clone())).await?;
            let environment = program.context(provider).into_iter().map(|(name, value)| (name.into(), value.into()));
            self.providers.add_for(&provider.addr, &installed, environment.collect());
            installation.providers.push(installed);
        }
        Ok(installation)
    }
}
