//! The planner, step graph and applier of terrane.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! An [`Engine`] brings the objects behind some [`Providers`] in line with a [`Program`]. It knows no language, no
//! protocol and no file system.
//!
//! Its futures must be awaited to their end: dropping one would lose the answers of running calls. Use an
//! [`Interrupt`] to end them early.
//!
//! They are boxed, so that their code is compiled here, once and fully optimised, and not in each crate that awaits them.

mod action;
mod apply;
mod batches;
mod deferrals;
mod divergence;
mod durations;
mod ephemeral;
mod graph;
mod handle;
mod identity;
mod inspect;
mod interrupt;
mod journal;
mod memo;
mod moves;
mod notices;
mod object;
mod plan;
mod providers;
mod reads;
mod recovery;
mod redaction;
mod references;
mod rounds;
mod scope;
mod secrets;
mod selection;
mod session;
mod steps;
mod structure;
mod validate;
mod varying;

use std::num::NonZeroUsize;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use parking_lot::Mutex;
use terrane_model::{
    Deferred, Diagnostics, Evaluator, Observer, Plan, PlanOptions, Program, Providers, RemoteShell, Reply, Schemas,
    Shell, State, Store, Stored, Tally,
};
use tracing::Instrument;

pub use crate::divergence::{Difference, Divergence, Merged, Side, Unsaved, object_key};
pub use crate::durations::Durations;
pub use crate::interrupt::Interrupt;
pub use crate::journal::{SpareCopy, next_version};
pub use crate::notices::CreateHints;
use crate::providers::ProviderInstances;
pub use crate::reads::ReadWindows;
pub use crate::recovery::{Finding, Missing, Recovery};
pub use crate::session::MAX_EVALUATIONS;
use crate::structure::Structure;
use crate::validate::{ProviderConfigs, validate};

/// As many objects as OpenTofu works on at once.
pub const DEFAULT_PARALLELISM: NonZeroUsize = NonZeroUsize::new(10).expect("ten is not zero");

/// What an engine is given besides its program.
#[derive(Clone)]
pub struct EngineOptions {
    /// Starts providers. The caller shuts them down when it has finished with the engine.
    pub providers: Arc<dyn Providers>,
    /// Runs `local-exec` provisioners.
    pub shell: Arc<dyn Shell>,
    /// Is told of progress.
    pub observer: Arc<dyn Observer>,
    /// Ends the work early.
    pub interrupt: Interrupt,
    /// The most objects that are worked on at once. Without it a plan's reads find their own number, and all other
    /// work has [`DEFAULT_PARALLELISM`].
    pub parallelism: Option<NonZeroUsize>,
}

impl EngineOptions {
    fn slots(&self) -> usize {
        self.parallelism.unwrap_or(DEFAULT_PARALLELISM).get()
    }
}

/// Validates, plans and applies one program. Providers that it configures for a plan serve that plan's apply too.
pub struct Engine {
    program: Arc<dyn Program>,
    structure: Structure,
    options: EngineOptions,
    recovery: Option<Arc<dyn Recovery>>,
    remote_shell: Option<Arc<dyn RemoteShell>>,
    store_timeout: Duration,
    spare_copy: Option<Arc<dyn SpareCopy>>,
    providers: ProviderInstances,
    known_configs: plan::KnownConfigs,
    known_outputs: scope::KnownOutputs,
    rounds: Mutex<rounds::Rounds>,
    varying_users: OnceLock<varying::Users>,
    create_hints: Arc<dyn CreateHints>,
    read_windows: ReadWindows,
    durations: Arc<Durations>,
}

/// What came of an apply.
#[derive(Debug)]
pub struct Applied {
    /// The state afterwards, with everything that finished.
    pub state: State,
    /// The results that the store failed to take. The caller must keep them somewhere else.
    pub unsaved: Option<Unsaved>,
    /// What was done.
    pub tally: Tally,
    /// What is left for [the next round](Engine::plan_next_round). It may be more than the plan has said.
    pub deferred: Deferred,
    /// Errors and warnings.
    pub diagnostics: Diagnostics,
}

impl Applied {
    /// For an apply of `plan` that could not even begin.
    pub fn refused(plan: &Plan, diagnostics: Diagnostics) -> Self {
        Self {
            state: plan.prior.clone(),
            unsaved: None,
            tally: Tally::default(),
            deferred: Deferred::default(),
            diagnostics,
        }
    }
}

impl Engine {
    /// Prepares to run `program`. Fails if its outline has cycles.
    pub fn new(program: Arc<dyn Program>, options: EngineOptions) -> Result<Self, Diagnostics> {
        let structure = Structure::new(program.outline())?;
        Ok(Self {
            program,
            structure,
            options,
            recovery: None,
            remote_shell: None,
            store_timeout: Duration::ZERO,
            spare_copy: None,
            providers: ProviderInstances::default(),
            known_configs: Mutex::default(),
            known_outputs: Arc::default(),
            rounds: Mutex::default(),
            varying_users: OnceLock::new(),
            create_hints: Arc::new(notices::NoHints),
            read_windows: ReadWindows::default(),
            durations: Arc::default(),
        })
    }

    /// Has each plan ask `recovery` for the objects of interrupted creates, and import them.
    pub fn with_recovery(self, recovery: Option<Arc<dyn Recovery>>) -> Self {
        Self { recovery, ..self }
    }

    /// Has `remote_shell` run the provisioners `remote-exec` and `file`. Without one, a plan that needs them is refused.
    pub fn with_remote_shell(self, remote_shell: Option<Arc<dyn RemoteShell>>) -> Self {
        Self { remote_shell, ..self }
    }

    /// Lets the journal and the warnings about interrupted creates say what `create_hints` knows.
    pub fn with_create_hints(self, create_hints: Arc<dyn CreateHints>) -> Self {
        Self { create_hints, ..self }
    }

    /// Has an apply retry an unavailable store for this long, before it gives up and leaves results unsaved.
    pub fn with_store_timeout(self, store_timeout: Duration) -> Self {
        Self { store_timeout, ..self }
    }

    /// Has an apply copy its results to `spare_copy` while the store does not take them. If they stay unsaved, removing
    /// the copy is up to the caller.
    pub fn with_spare_copy(self, spare_copy: Option<Arc<dyn SpareCopy>>) -> Self {
        Self { spare_copy, ..self }
    }

    /// Has plans share `read_windows` with those of other engines.
    pub fn with_read_windows(self, read_windows: ReadWindows) -> Self {
        Self { read_windows, ..self }
    }

    /// Has an apply go by `durations` when more steps are ready than it has slots, and add what it learns.
    pub fn use_durations(&mut self, durations: Arc<Durations>) {
        self.durations = durations;
    }

    /// Gives an interrupt that ends this engine's work and nothing else. The one in its options still ends it too.
    pub fn own_interrupt(&mut self) -> Interrupt {
        self.options.interrupt = self.options.interrupt.child();
        self.options.interrupt.clone()
    }

    /// Finds the mistakes that depend on neither inputs nor state.
    pub fn validate(&self) -> BoxFuture<'_, Diagnostics> {
        Box::pin(validate(self, ProviderConfigs::Check).instrument(phase("Validate")))
    }

    /// Validates the program, then works out what an apply would do. It changes no object and writes nothing.
    ///
    /// With errors there may still be a plan, marked as [`Plan::errored`].
    pub fn plan<'a>(&'a self, stored: &'a Stored, options: &'a PlanOptions) -> BoxFuture<'a, Reply<Plan>> {
        Box::pin(async move {
            let validated = match options.imports {
                Some(_) => Diagnostics::new(),
                None => validate(self, ProviderConfigs::LeaveToPlan).instrument(phase("Validate")).await,
            };
            if validated.has_errors() {
                return Reply::failed(validated);
            }
            *self.rounds.lock() = rounds::Rounds::default();
            plan::plan(self, stored, options, validated).instrument(phase("Plan")).await
        })
    }

    /// Plans what this engine's last apply has [left](Applied::deferred), with the options of its plan. What the earlier
    /// rounds have finished is neither read nor planned again.
    pub fn plan_next_round<'a>(&'a self, stored: &'a Stored, options: &'a PlanOptions) -> BoxFuture<'a, Reply<Plan>> {
        Box::pin(rounds::plan_next(self, stored, options).instrument(phase("Plan")))
    }

    /// Carries out a plan that was made for the same program and the state that `store` still holds.
    pub fn apply<'a>(&'a self, plan: &'a Plan, store: &'a mut dyn Store) -> BoxFuture<'a, Applied> {
        Box::pin(apply::apply(self, plan, store).instrument(phase("Apply")))
    }

    /// Evaluates the program against `state` as it is, and gives the evaluator for further questions. No provider is
    /// configured. Call the evaluator on a blocking thread.
    pub fn inspect<'a>(&'a self, state: &'a State) -> BoxFuture<'a, Result<Arc<dyn Evaluator>, Diagnostics>> {
        Box::pin(inspect::inspect(self, state))
    }

    /// The schemas that the engine has loaded so far: after planning, all that the plan needs.
    pub fn schemas(&self) -> Schemas {
        self.providers.schemas()
    }
}

/// The span that `-profile` shows as one phase of a command. Phases follow one another.
pub fn phase(what: &'static str) -> tracing::Span {
    tracing::trace_span!(target: "profile", "phase", what)
}
