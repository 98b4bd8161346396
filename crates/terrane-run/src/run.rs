//! Plans and applies while the state is locked.

use std::collections::BTreeSet;
use std::sync::Arc;

use terrane_engine::{Applied, Engine, Interrupt};
use terrane_front::{Bundle, Compiled, FrontEndKind, Handover, Protection, ProviderVersions};
use terrane_model::{
    Diagnostic, Diagnostics, InstanceAddr, Labels, Plan, PlanMode, PlanOptions, Program, Recovered, Reply, Schemas,
    Sidecar, StoredObject,
};
use terrane_state::{LockedState, Locking, SavedPlan};
use terrane_store::Intent;

use crate::providers::InstalledProviders;
use crate::runner::{blocking, versions};
use crate::{Project, Runner, ids, owner_of};

/// A project whose state is locked, as an [`Approver`](crate::Approver) sees it.
pub struct Run {
    state: LockedState,
    prepared: Prepared,
    /// The next plan takes over from the round that has been applied.
    goes_on: bool,
}

/// A project that is ready to plan on one state.
struct Prepared {
    workspace: String,
    /// The front end that runs, which may be the state's owner in the place of the project's.
    kind: &'static dyn FrontEndKind,
    program: Arc<dyn Program>,
    bundle: Option<Bundle>,
    sidecar: Option<Sidecar>,
    restriction: Restriction,
    protection: Protection,
    engine: Engine,
    installed: Arc<InstalledProviders>,
    provider_versions: ProviderVersions,
    move_cluster: bool,
    interrupt: Interrupt,
    /// The warnings to show with the first plan.
    warnings: Diagnostics,
}

/// The plans that the state's owner refuses, and the error for them.
enum Restriction {
    None,
    OrdinaryPlans(Diagnostic),
    AllPlans(Diagnostic),
}

impl Prepared {
    /// Installs the providers of `project`, and compiles it for `locked`.
    async fn new(runner: &Runner, mut project: Project, locked: &mut LockedState) -> Result<Self, Diagnostics> {
        project.migrate(locked.checkpoint_mut());
        let state = Arc::new(locked.stored().recover().state);
        let (handover, restriction) = match project.handover(&state)? {
            Handover::Allowed => (Handover::Allowed, Restriction::None),
            Handover::WithoutInput { front_end, refusal } => {
                project.front_end = front_end;
                (Handover::Allowed, Restriction::OrdinaryPlans(refusal))
            }
            Handover::WithOwnersProviders { pins, refusal } => {
                let restriction = refusal.clone().map_or(Restriction::None, Restriction::AllPlans);
                (Handover::WithOwnersProviders { pins, refusal }, restriction)
            }
        };
        let kind = project.front_end.kind();
        let workspace = project.workspace().to_owned();

        runner.installs().interruptible(project.front_end.prepare(&project.context, &state)).await?;
        let installation = runner.install(&project, &handover, &state).await?;
        let provider_versions = versions(&installation);
        let compile = {
            let state = Arc::clone(&state);
            let installed = provider_versions.clone();
            move || project.front_end.compile(&project.context, &state, &installed)
        };
        let Compiled { program, bundle, sidecar, mut warnings } = blocking(compile).await?;
        warnings.extend(installation.warnings);

        // A module has no sidecar: if it takes a state over, its own blocks say what is protected.
        let protected = if sidecar.is_some() { owner_of(&state).protected(&state)? } else { BTreeSet::new() };
        runner.installed.name_stack(&format!("{} {workspace}", locked.backend_identity()));
        let engine = runner.engine(Arc::clone(&program))?;
        Ok(Self {
            workspace,
            kind,
            bundle,
            sidecar,
            restriction,
            protection: Protection::new(kind, program.outline(), protected),
            engine: locked.configure_engine(engine)?,
            program,
            installed: Arc::clone(&runner.installed),
            provider_versions,
            move_cluster: runner.context().cluster.move_cluster,
            interrupt: runner.context().interrupt.clone(),
            warnings,
        })
    }

    /// Fails if no plan with `options` may be made.
    fn allow(&self, options: &PlanOptions) -> Result<(), Diagnostic> {
        match &self.restriction {
            Restriction::AllPlans(refusal) => return Err(refusal.clone()),
            Restriction::OrdinaryPlans(refusal) if options.mode == PlanMode::Normal => return Err(refusal.clone()),
            Restriction::OrdinaryPlans(_) | Restriction::None => {}
        }
        if self.move_cluster && (options.is_partial() || options.skip_refresh || options.minimal_refresh) {
            let detail = "-move-cluster needs a plan that reads every object, or the state would be in two clusters.";
            return Err(Diagnostic::error("Incompatible plan options", detail));
        }
        Ok(())
    }
}

impl Run {
    /// Locks the state, and gets ready to plan and to apply. End the run with [`Run::finish`].
    pub(crate) async fn begin(
        runner: &Runner,
        project: Project,
        intent: Intent,
        locking: Locking,
    ) -> Result<Self, Diagnostics> {
        let (mut state, merged) = LockedState::open(
            &runner.state_context,
            runner.backend_for(&project)?,
            project.workspace(),
            intent,
            locking,
        )
        .await?;
        match Prepared::new(runner, project, &mut state).await {
            Ok(mut prepared) => {
                prepared.warnings = merged.into_iter().chain(prepared.warnings).collect();
                Ok(Self { state, prepared, goes_on: false })
            }
            Err(mut errors) => {
                errors.absorb(state.unlock().await);
                Err(errors)
            }
        }
    }

    /// Works out what an apply would do to the state. It changes nothing.
    pub(crate) async fn plan(&mut self, runner: &Runner, options: &PlanOptions) -> Reply<Plan> {
        if let Err(refusal) = self.prepared.allow(options) {
            return Reply::failed(refusal);
        }
        let mut options = options.clone();
        let mut diagnostics = self.correct_ids(&mut options);
        if diagnostics.has_errors() {
            return Reply::failed(diagnostics);
        }
        let mut reply = if self.goes_on {
            self.prepared.engine.plan_next_round(self.state.stored(), &options).await
        } else {
            self.plan_with_verified_schemas(runner, &options).await.unwrap_or_else(Reply::failed)
        };
        diagnostics.extend(std::mem::take(&mut self.prepared.warnings));
        diagnostics.extend(self.state.unsaved_results());
        diagnostics.extend(reply.diagnostics);
        if let Some(plan) = &mut reply.value {
            plan.prior.sidecar.clone_from(&self.prepared.sidecar);
            let refusals = self.check_deletions(plan).await;
            plan.errored |= refusals.has_errors();
            diagnostics.extend(refusals);
        }
        Reply { value: reply.value, diagnostics: self.relabelled(diagnostics) }
    }

    /// Goes ahead with unverified schemas if there are any, and plans again if they turn out to be wrong.
    async fn plan_with_verified_schemas(
        &mut self,
        runner: &Runner,
        options: &PlanOptions,
    ) -> Result<Reply<Plan>, Diagnostics> {
        let end_plan = self.prepared.engine.own_interrupt();
        let guessed = self.prepared.engine.plan(self.state.stored(), options);
        if let Some(reply) = runner.with_guesses(guessed, &end_plan).await {
            return Ok(reply);
        }
        if self.prepared.interrupt.is_requested() {
            let detail = "The run was asked to end before its plan was made. Run it again to go on.";
            return Err(Diagnostic::error("Operation cancelled", detail).into());
        }
        // An engine keeps the schemas and the providers that it was given.
        let engine = runner.engine(Arc::clone(&self.prepared.program))?;
        self.prepared.engine = self.state.configure_engine(engine)?;
        Ok(self.prepared.engine.plan(self.state.stored(), options).await)
    }

    /// Refuses the deletions in `plan` that the engine cannot know to be dangerous.
    async fn check_deletions(&self, plan: &mut Plan) -> Diagnostics {
        let mut refusals = self.prepared.protection.enforce(plan);
        // This check asks what else the plan deletes, and a plan that has failed lacks some of its deletions.
        if !plan.errored {
            refusals.extend(self.prepared.installed.check_deletions(plan));
        }
        refusals.absorb(self.state.check_backend_survives(plan).await);
        refusals
    }

    fn correct_ids(&self, options: &mut PlanOptions) -> Diagnostics {
        if !options.is_partial() && options.replace.is_empty() && options.imports.is_none() {
            return Diagnostics::new();
        }
        let state = self.recovered().state;
        let declared: Vec<_> = self.prepared.program.outline().resources().map(|(_, it)| &it.addr.resource).collect();
        ids::correct_options(options, declared.iter().copied().chain(ids::resources_in(&state)))
    }

    /// Fails unless `saved` was made with the providers that this run has.
    pub(crate) fn check_providers(&self, saved: &SavedPlan) -> Result<(), Diagnostic> {
        if let Some((source, version)) = self.prepared.provider_versions.difference(&saved.providers).next() {
            let detail = format!("The plan was not made with version {version} of {}. Plan again.", source.short());
            return Err(Diagnostic::error("Inconsistent dependency lock file", detail));
        }
        Ok(())
    }

    /// Carries out `plan`. If that leaves nothing for another round, it then waits until the Kubernetes objects that the
    /// run has changed are ready: one may need what a later round makes. `stop_waiting` ends that wait, and is not polled
    /// before every change has been made.
    pub(crate) async fn apply(
        &mut self,
        runner: &Runner,
        plan: &Plan,
        stop_waiting: impl Future<Output = ()>,
    ) -> Applied {
        let kept = runner.durations().await;
        self.prepared.engine.use_durations(Arc::clone(&kept.durations));
        let mut applied = self.state.apply(&self.prepared.engine, plan).await;
        kept.save().await;
        if !applied.diagnostics.has_errors() && applied.deferred.is_empty() {
            let Prepared { installed, interrupt, .. } = &self.prepared;
            let end = async {
                tokio::select! {
                    () = interrupt.requested() => {}
                    () = stop_waiting => {}
                }
            };
            applied.diagnostics.extend(installed.wait_until_ready(end).await);
        }
        Applied { diagnostics: self.relabelled(applied.diagnostics), ..applied }
    }

    /// Gets ready to plan what an apply has left.
    pub(crate) async fn begin_next_round(&mut self) -> Result<(), Diagnostic> {
        self.goes_on = true;
        self.state.reload().await
    }

    /// Has the next round read and plan every object, and so make the plan that another run would make.
    pub fn forget_rounds(&mut self) {
        self.goes_on = false;
    }

    /// Releases the lock, and warns of anything unusual in how the state was kept.
    pub(crate) async fn finish(self) -> Diagnostics {
        let mut diagnostics = self.state.warnings();
        diagnostics.absorb(self.state.unlock().await);
        diagnostics
    }

    /// What its front end calls objects.
    pub fn labels(&self) -> Labels {
        self.prepared.kind.labels()
    }

    fn relabelled(&self, diagnostics: Diagnostics) -> Diagnostics {
        diagnostics.map(|diagnostic| self.prepared.kind.relabel(diagnostic))
    }

    /// The name of the workspace.
    pub fn workspace(&self) -> &str {
        &self.prepared.workspace
    }

    /// The providers that were installed for it.
    pub fn providers(&self) -> &ProviderVersions {
        &self.prepared.provider_versions
    }

    /// The schemas needed to show a plan of this run.
    pub fn schemas(&self) -> Schemas {
        self.prepared.engine.schemas()
    }

    /// The state as it was when this round began, and what an earlier run left unfinished.
    pub fn recovered(&self) -> Recovered {
        self.state.stored().recover()
    }

    /// Whether an apply will encrypt the state with another key, even if it changes nothing.
    pub fn changes_key(&self) -> bool {
        self.state.is_outdated()
    }

    /// Has plans start as if the state held `object`. It is stored only if such a plan is applied.
    pub fn assume_object(&mut self, addr: &InstanceAddr, object: StoredObject) {
        self.state.checkpoint_mut().write(addr.current(), Some(Arc::new(object)));
    }

    /// Has the apply also wait for the Kubernetes objects that it leaves as they are, since an earlier wait was cut
    /// short.
    pub fn await_unchanged(&self) {
        self.prepared.installed.await_unchanged();
    }

    /// Bundles a plan of this run with what another process needs to apply it.
    pub fn save(&self, plan: &Plan) -> Result<SavedPlan, Diagnostic> {
        const SUMMARY: &str = "Failed to write the plan file";
        let Prepared { workspace, kind, bundle, provider_versions, .. } = &self.prepared;
        let Some(bundle) = bundle else {
            return Err(Diagnostic::error(SUMMARY, format!("The plan of a {} cannot be saved.", kind.noun())));
        };
        let bundle = bundle.encode().map_err(|error| Diagnostic::from_error(SUMMARY, &error))?;
        // It may be applied in another directory, which cannot know of the results that the state lacks.
        let errored = plan.errored || self.state.unsaved_results().is_some();
        Ok(SavedPlan {
            plan: Plan { errored, ..plan.clone() },
            workspace: workspace.clone(),
            backend: self.state.backend_config().clone(),
            bundle: [(kind.name().to_owned(), bundle)].into(),
            providers: provider_versions.clone(),
        })
    }
}
