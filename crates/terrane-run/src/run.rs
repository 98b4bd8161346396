//! Plans and applies while the state is locked.

use std::collections::BTreeSet;
use std::sync::Arc;

use terrane_engine::{Applied, Engine, Interrupt};
use terrane_model::{
    Catalogs, Diagnostic, Diagnostics, Plan, PlanMode, PlanOptions, ProviderSource, Recovered, Reply, Sidecar, State,
    Stored, Tally, Version,
};
use terrane_store::Settings;

use crate::locking::Locked;
use crate::program::Safeguard;
use crate::providers::Providers;
use crate::render::Labels;
use crate::rescue::Rescue;
use crate::saved_plan::Bundle;
use crate::spec::with_ids;
use crate::{SavedPlan, gzip_notice};

pub(crate) struct Prepared {
    pub(crate) engine: Engine,
    pub(crate) stored: Stored,
    pub(crate) sidecar: Option<Sidecar>,
    /// The state is a Spec's, and no Spec was given.
    pub(crate) lacks_spec: bool,
    pub(crate) safeguard: Safeguard,
    pub(crate) runtimes: Arc<Providers>,
    pub(crate) interrupt: Interrupt,
    pub(crate) rescue: Rescue,
    pub(crate) workspace: String,
    pub(crate) backend: Settings,
    pub(crate) bundle: Bundle,
    pub(crate) providers: BTreeSet<(ProviderSource, Version)>,
    pub(crate) warnings: Diagnostics,
}

/// A project whose state is locked. End it with [`Run::finish`].
///
/// Its futures must be awaited to their end: dropping one would lose the answers of running calls. The context's
/// interrupt ends them early.
pub struct Run {
    prepared: Prepared,
    locked: Locked,
}

impl Run {
    pub(crate) fn new(prepared: Prepared, locked: Locked) -> Self {
        Self { prepared, locked }
    }

    /// Works out what an apply would do to the state as it was when the run began. It changes nothing.
    pub async fn plan(&mut self, options: &PlanOptions) -> Reply<Plan> {
        if self.prepared.lacks_spec && options.mode == PlanMode::Normal {
            let detail = "Give the Spec with -spec. Without it, its objects can only be refreshed or destroyed.";
            return Reply { value: None, diagnostics: Diagnostic::error("The state belongs to a Spec", detail).into() };
        }
        if let Err(refusal) = self.prepared.safeguard.admit() {
            return Reply::failed(refusal);
        }
        let mut reply = self.prepared.engine.plan(&self.prepared.stored, options).await;
        if let Some(plan) = &mut reply.value {
            plan.prior.sidecar.clone_from(&self.prepared.sidecar);
            reply.diagnostics.extend(self.prepared.safeguard.enforce(plan));
        }
        let mut warnings = std::mem::take(&mut self.prepared.warnings);
        warnings.extend(self.prepared.rescue.reminder(&self.prepared.stored));
        warnings.extend(reply.value.iter().flat_map(gzip_notice::warnings));
        Reply { diagnostics: self.labelled(warnings.into_iter().chain(reply.diagnostics).collect()), ..reply }
    }

    /// What its front end calls objects.
    pub fn labels(&self) -> Labels {
        if matches!(self.prepared.bundle, Bundle::Spec { .. }) { Labels::SpecIds } else { Labels::Addresses }
    }

    fn labelled(&self, diagnostics: Diagnostics) -> Diagnostics {
        if self.labels() == Labels::SpecIds { with_ids(diagnostics) } else { diagnostics }
    }

    /// The name of the workspace.
    pub fn workspace(&self) -> &str {
        &self.prepared.workspace
    }

    /// The schemas needed to show a plan of this run.
    pub fn catalogs(&self) -> Catalogs {
        self.prepared.engine.catalogs()
    }

    /// Bundles a plan of this run with what another process needs to apply it.
    pub fn save(&self, plan: Plan) -> SavedPlan {
        let Prepared { workspace, backend, bundle, providers, .. } = &self.prepared;
        SavedPlan {
            plan,
            workspace: workspace.clone(),
            backend: backend.clone(),
            bundle: bundle.clone(),
            providers: providers.clone(),
        }
    }

    /// Carries out a plan of this run, and waits until the Kubernetes objects that it changed are ready.
    pub async fn apply(&mut self, plan: &Plan) -> Applied {
        if let Err(refusal) = self.prepared.rescue.allow_writing(&self.prepared.stored) {
            let diagnostics = refusal.into();
            return Applied { state: plan.prior.clone(), unsaved: false, tally: Tally::default(), diagnostics };
        }
        let mut applied = self.prepared.engine.apply(plan, self.locked.store.as_mut()).await;
        if applied.unsaved {
            applied.diagnostics.push(self.prepared.rescue.keep(&applied.state));
        }
        if !applied.diagnostics.has_errors() {
            let Prepared { runtimes, interrupt, .. } = &self.prepared;
            applied.diagnostics.extend(runtimes.kubernetes.wait_until_ready(interrupt.requested()).await);
        }
        Applied { diagnostics: self.labelled(applied.diagnostics), ..applied }
    }

    /// The state as it was when the run began, and what an earlier run left unfinished.
    pub fn recovered(&self) -> Recovered {
        self.prepared.stored.recover()
    }

    pub(crate) fn has_objects(&self) -> bool {
        self.recovered().state.managed().next().is_some()
    }

    /// The state that plans start from. What is put there is stored only if such a plan is applied.
    pub(crate) fn starting_state(&mut self) -> &mut State {
        &mut self.prepared.stored.state
    }

    /// Carries out a saved plan. The run must have begun with the project restored from it.
    pub async fn apply_saved(&mut self, saved: &SavedPlan) -> Result<Applied, Diagnostic> {
        if let Some((source, version)) = self.prepared.providers.difference(&saved.providers).next() {
            let detail = format!("The plan was not made with version {version} of {}. Plan again.", source.short());
            return Err(Diagnostic::error("Inconsistent dependency lock file", detail));
        }
        Ok(self.apply(&saved.plan).await)
    }

    /// Releases the lock, and warns of anything unusual in how the state was kept.
    pub async fn finish(self) -> Diagnostics {
        let warnings = self.locked.store.warnings();
        warnings.into_iter().chain(self.locked.release().await.err()).collect()
    }
}
