//! Plans and applies while the state is locked.

use std::collections::BTreeSet;
use std::sync::Arc;

use terrane_engine::{Applied, Engine, Interrupt};
use terrane_model::{
    Action, Advice, Diagnostic, Diagnostics, Plan, PlanMode, PlanOptions, Program, ProviderSource, Recovered, Reply,
    Schemas, Sidecar, State, Stored, Tally, Version,
};
use terrane_store::{Backend, BackendConfig};

use crate::SavedPlan;
use crate::locking::Locked;
use crate::providers::InstalledProviders;
use crate::render::Labels;
use crate::rescue::{Rescue, store_late};
use crate::safeguard::Safeguard;
use crate::saved_plan::Bundle;
use crate::spec::{ids, with_ids};

pub(crate) struct Prepared {
    pub(crate) program: Arc<dyn Program>,
    pub(crate) engine: Engine,
    pub(crate) stored: Stored,
    pub(crate) sidecar: Option<Sidecar>,
    /// The state is a Spec's, and no Spec was given.
    pub(crate) lacks_spec: bool,
    /// The state is a program's, and the run is of a module without resources, which would delete everything.
    pub(crate) lacks_program: bool,
    pub(crate) safeguard: Safeguard,
    pub(crate) move_cluster: bool,
    pub(crate) providers: Arc<InstalledProviders>,
    pub(crate) interrupt: Interrupt,
    pub(crate) rescue: Rescue,
    pub(crate) workspace: String,
    pub(crate) backend: BackendConfig,
    pub(crate) bundle: Bundle,
    pub(crate) provider_versions: BTreeSet<(ProviderSource, Version)>,
    pub(crate) warnings: Diagnostics,
}

/// A project whose state is locked. End it with [`Run::finish`].
///
/// Its futures must be awaited to their end: dropping one would lose the answers of running calls. The context's
/// interrupt ends them early.
pub struct Run {
    prepared: Prepared,
    /// Absent once an apply has had to give the lock up.
    locked: Option<Locked>,
}

impl Run {
    pub(crate) fn new(prepared: Prepared, locked: Locked) -> Self {
        Self { prepared, locked: Some(locked) }
    }

    /// Works out what an apply would do to the state as it was when the run began. It changes nothing.
    pub async fn plan(&mut self, options: &PlanOptions) -> Reply<Plan> {
        if self.prepared.lacks_spec && options.mode == PlanMode::Normal {
            let detail = "Without the Spec, its objects can only be refreshed or destroyed.";
            return Reply::failed(Diagnostic::error("The state belongs to a Spec", detail).advising(Advice::GiveSpec));
        }
        if self.prepared.lacks_program {
            let detail = "Only the program knows what should exist, and how its providers are configured. Run that.";
            return Reply::failed(Diagnostic::error("The state belongs to a program", detail));
        }
        if self.prepared.move_cluster && (options.is_partial() || options.skip_refresh) {
            let detail = "-move-cluster needs a plan that reads every object, or the state would be in two clusters.";
            return Reply::failed(Diagnostic::error("Incompatible plan options", detail));
        }
        let mut options = options.clone();
        let mut warnings = self.correct_ids(&mut options);
        if warnings.has_errors() {
            return Reply::failed(warnings);
        }
        let mut reply = self.prepared.engine.plan(&self.prepared.stored, &options).await;
        if let Some(plan) = &mut reply.value {
            plan.prior.sidecar.clone_from(&self.prepared.sidecar);
            let mut refusals = self.prepared.safeguard.enforce(plan);
            // A plan that has failed lacks deletions that it would have had.
            if !plan.errored {
                refusals.extend(terrane_kubernetes::check_deletions(plan));
            }
            plan.errored |= refusals.has_errors();
            reply.diagnostics.extend(refusals);
            reply.diagnostics.extend(protect_the_backend(&*self.prepared.rescue.backend, plan).await);
        }
        warnings.extend(std::mem::take(&mut self.prepared.warnings));
        warnings.extend(self.prepared.rescue.reminder(&self.prepared.stored, false));
        Reply { diagnostics: self.labelled(warnings.into_iter().chain(reply.diagnostics).collect()), ..reply }
    }

    fn correct_ids(&self, options: &mut PlanOptions) -> Diagnostics {
        if !options.is_partial() && options.replace.is_empty() && options.imports.is_none() {
            return Diagnostics::new();
        }
        let state = self.recovered().state;
        let declared: Vec<_> = self.prepared.program.outline().resources().map(|(_, it)| &it.addr.resource).collect();
        ids::correct_options(options, declared.iter().copied().chain(ids::resources_in(&state)))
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

    /// The providers that were installed for it.
    pub fn providers(&self) -> &BTreeSet<(ProviderSource, Version)> {
        &self.prepared.provider_versions
    }

    /// The schemas needed to show a plan of this run.
    pub fn schemas(&self) -> Schemas {
        self.prepared.engine.schemas()
    }

    /// Bundles a plan of this run with what another process needs to apply it.
    pub fn save(&self, mut plan: Plan) -> SavedPlan {
        // It may be applied in another directory, which cannot know of the results that it lacks.
        plan.errored |= self.prepared.rescue.reminder(&self.prepared.stored, false).is_some();
        let Prepared { workspace, backend, bundle, provider_versions: providers, .. } = &self.prepared;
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
        self.apply_until(plan, std::future::pending()).await
    }

    /// The same, but `superseded` ends the wait for readiness. It is not polled before every change has been made.
    pub async fn apply_until(&mut self, plan: &Plan, superseded: impl Future<Output = ()>) -> Applied {
        let Prepared { rescue, stored, engine, interrupt, .. } = &self.prepared;
        let unlocked =
            || Diagnostic::error("The state is not locked", "An earlier apply of this run has lost its lock.");
        let allowed = rescue.allow_writing(stored);
        let (outdated, locked) = match allowed.and_then(|files| Ok((files, self.locked.as_mut().ok_or_else(unlocked)?)))
        {
            Ok(allowed) => allowed,
            Err(refusal) => {
                let diagnostics = refusal.into();
                return Applied { state: plan.prior.clone(), unsaved: None, tally: Tally::default(), diagnostics };
            }
        };
        let applying = Box::pin(engine.apply(plan, locked.store.as_mut()));
        let mut applied = match &rescue.kept {
            Some(kept) => kept.during(applying).await,
            None => applying.await,
        };
        // Not before the apply, in which `fileset` must see the files that the plan saw.
        outdated.iter().for_each(|file| rescue.note_stored(file));
        match &applied.unsaved {
            Some(unsaved) if rescue.is_futile => {
                let (state, error) = store_late(rescue, self.locked.take(), unsaved, interrupt).await;
                applied.diagnostics.push(error);
                if let Some(state) = state {
                    applied.state = state;
                    applied.unsaved = None;
                }
            }
            Some(unsaved) => applied.diagnostics.push(rescue.keep(unsaved)),
            None => {}
        }
        if let (Some(kept), None) = (&rescue.kept, &applied.unsaved) {
            kept.clear().await;
        }
        if !applied.diagnostics.has_errors() {
            let Prepared { providers, interrupt, .. } = &self.prepared;
            let end = async {
                tokio::select! {
                    () = interrupt.requested() => {}
                    () = superseded => {}
                }
            };
            applied.diagnostics.extend(providers.kubernetes.wait_until_ready(end).await);
        }
        Applied { diagnostics: self.labelled(applied.diagnostics), ..applied }
    }

    /// Has the next apply also wait for the Kubernetes objects that it leaves as they are, since an earlier wait was
    /// cut short.
    pub fn await_unchanged(&self) {
        self.prepared.providers.kubernetes.await_unchanged();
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
        if let Some((source, version)) = self.prepared.provider_versions.difference(&saved.providers).next() {
            let detail = format!("The plan was not made with version {version} of {}. Plan again.", source.short());
            return Err(Diagnostic::error("Inconsistent dependency lock file", detail));
        }
        Ok(self.apply(&saved.plan).await)
    }

    /// Releases the lock, and warns of anything unusual in how the state was kept.
    pub async fn finish(self) -> Diagnostics {
        let Some(locked) = self.locked else { return Diagnostics::new() };
        let warnings = locked.store.warnings();
        warnings.into_iter().chain(locked.release().await.err()).collect()
    }
}

/// Fails a plan that deletes the namespace or the bucket that holds the state: no later result could be saved.
async fn protect_the_backend(backend: &dyn Backend, plan: &mut Plan) -> Option<Diagnostic> {
    for (addr, change) in &plan.changes {
        if matches!(change.action, Action::Delete | Action::Replace(_))
            && backend.is_kept_in(&addr.instance.resource.type_name, &change.before).await
        {
            let detail = format!("The plan deletes {addr}, in which this state and its journal are kept.");
            plan.errored = true;
            return Some(Diagnostic::error("The plan would delete its own state", detail).advising(Advice::MoveState));
        }
    }
    None
}
