//! A state that is locked for the plans and applies of one run.

use std::sync::Arc;

use parking_lot::Mutex;
use terrane_engine::{Applied, Engine};
use terrane_model::{Advice, Diagnostic, Diagnostics, Plan, State, Stored};
use terrane_store::{BackendConfig, Intent};

use crate::locking::Locked;
use crate::rescue::{self, Rescue, relock_and_store};
use crate::{BackendChoice, ImportHints, Locking, StateContext};

/// A workspace's state as it was when it was locked, or last reloaded. End it with [`LockedState::unlock`].
pub struct LockedState {
    context: Arc<StateContext>,
    backend_config: BackendConfig,
    stored: Stored,
    rescue: Rescue,
    /// Absent once an apply has had to give the lock up.
    /// The mutex is never waited for. It lets a run be shared between threads, which a store does not allow.
    lock: Mutex<Option<Locked>>,
}

impl LockedState {
    /// Locks and reads the state of `workspace`. The warnings tell of earlier results that were merged into it first.
    pub async fn open(
        context: &Arc<StateContext>,
        choice: BackendChoice,
        workspace: &str,
        intent: Intent,
        locking: Locking,
    ) -> Result<(Self, Diagnostics), Diagnostics> {
        let resolved = choice.resolve(context)?;
        let (backend, ignored_files) =
            context.files.redirect(context, context.codec(), resolved.open(context, workspace).await?)?;
        let rescue = Rescue::of(context, &backend, workspace);
        let objection = backend.admit(intent).await?;
        let mut lock = Locked::take(context, &*backend, locking).await?;
        let mut warnings: Diagnostics = ignored_files.into_iter().chain(objection).collect();
        let loaded = match &rescue.external {
            Some(external) => external.load(lock.store.as_mut(), &mut warnings).await,
            None => rescue.load(lock.store.as_mut()).await,
        };
        match loaded {
            Ok(stored) => {
                let context = Arc::clone(context);
                Ok((
                    Self { context, backend_config: resolved.config, stored, rescue, lock: Mutex::new(Some(lock)) },
                    warnings,
                ))
            }
            Err(error) => Err([error].into_iter().chain(lock.release().await.err()).collect()),
        }
    }

    /// The checkpoint and its journal.
    pub fn stored(&self) -> &Stored {
        &self.stored
    }

    /// The checkpoint that plans start from. A change is stored only if such a plan is applied.
    pub fn checkpoint_mut(&mut self) -> &mut State {
        &mut self.stored.state
    }

    /// The settings that lead to this state, for a saved plan.
    pub fn backend_config(&self) -> &BackendConfig {
        &self.backend_config
    }

    /// Tells the place of this state from others.
    pub fn backend_identity(&self) -> String {
        self.rescue.backend.identity()
    }

    /// Tells `engine` how to keep its results safe while the backend is unavailable, and after a crash.
    pub fn configure_engine(&self, engine: Engine) -> Result<Engine, Diagnostic> {
        Ok(engine
            .with_store_timeout(rescue::backend_timeout(&self.context)?)
            .with_spare_copy(self.rescue.spare_copy.clone())
            .with_create_hints(Arc::new(ImportHints)))
    }

    /// Warns if an earlier run has left results in the directory that the state lacks. Nothing can then be applied.
    pub fn unsaved_results(&self) -> Option<Diagnostic> {
        self.rescue.unsaved_warning(&self.stored, false)
    }

    /// Fails if `plan` deletes the namespace or the bucket that holds the state, as no later result could be saved.
    pub async fn check_backend_survives(&self, plan: &Plan) -> Result<(), Diagnostic> {
        for (addr, change) in &plan.changes {
            if change.action.deletes()
                && self.rescue.backend.is_kept_in(&addr.instance.resource.type_name, &change.before).await
            {
                let detail = format!("The plan deletes {addr}, in which this state and its journal are kept.");
                let error = Diagnostic::error("The plan would delete its own state", detail);
                return Err(error.advising(Advice::MoveState));
            }
        }
        Ok(())
    }

    /// Has `engine` apply `plan` to this state, and rescues the results that the backend does not take.
    pub async fn apply(&mut self, engine: &Engine, plan: &Plan) -> Applied {
        let refused = |error: Diagnostic| Applied::refused(plan, error.into());
        let outdated_files = match self.rescue.allow_writing(&self.stored) {
            Ok(files) => files,
            Err(error) => return refused(error),
        };
        let Some(lock) = self.lock.get_mut() else { return refused(not_locked()) };
        let applying = engine.apply(plan, lock.store.as_mut());
        let mut applied = match &self.rescue.external {
            Some(external) => external.copy_during(applying).await,
            None => applying.await,
        };
        // The markers are files, and are written only after the apply: `fileset` must see in the apply what it saw in
        // the plan.
        for file in &outdated_files {
            self.rescue.note_stored(file);
        }
        self.rescue_unsaved(&mut applied).await;
        applied
    }

    /// Reads what an apply has stored, so that the next round is planned from that.
    pub async fn reload(&mut self) -> Result<(), Diagnostic> {
        self.stored = self.lock.get_mut().as_mut().ok_or_else(not_locked)?.store.load().await?;
        Ok(())
    }

    /// Keeps the results that the backend has not taken, and adds the error that says where they are.
    async fn rescue_unsaved(&mut self, applied: &mut Applied) {
        match &applied.unsaved {
            Some(unsaved) if self.rescue.directory_is_temporary => {
                let (state, error) =
                    relock_and_store(&self.rescue, self.lock.get_mut().take(), unsaved, &self.context.interrupt).await;
                applied.diagnostics.push(error);
                if let Some(state) = state {
                    applied.state = state;
                    applied.unsaved = None;
                }
            }
            Some(unsaved) => applied.diagnostics.push(self.rescue.keep(unsaved)),
            None => {}
        }
        if let Some(external) = &self.rescue.external
            && applied.unsaved.is_none()
        {
            external.clear().await;
        }
    }

    /// Whether an apply will encrypt the state with another key, even if it changes nothing.
    pub fn is_outdated(&self) -> bool {
        self.lock.lock().as_ref().is_some_and(|lock| lock.store.is_outdated())
    }

    /// What users should know of how the state was kept.
    pub fn warnings(&self) -> Diagnostics {
        self.lock.lock().iter().flat_map(|lock| lock.store.warnings()).collect()
    }

    /// Releases the lock.
    pub async fn unlock(self) -> Result<(), Diagnostic> {
        match self.lock.into_inner() {
            Some(lock) => lock.release().await,
            None => Ok(()),
        }
    }
}

fn not_locked() -> Diagnostic {
    Diagnostic::error("The state is not locked", "An earlier apply of this run has lost its lock.")
}
