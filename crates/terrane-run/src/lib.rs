//! Runs plans and applies: the wiring of terrane's parts.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! A [`Runner`] loads a [front end](front)'s input, installs its providers, locks its [`state`], and takes it through
//! the one [course of a run](Runner::perform). A way to run, such as a command or an operator, is an [`Approver`].
//!
//! ```no_run
//! use terrane_run::front::module::ModuleInput;
//! use terrane_run::model::{Diagnostics, PlanOptions};
//! use terrane_run::{AutoApprove, Context, Locking, Runner, Task};
//!
//! async fn converge(runner: &Runner) -> Result<Diagnostics, Diagnostics> {
//!     let project = runner.load(Box::new(ModuleInput::default())).await?;
//!     let task = Task::Plan(&PlanOptions::default());
//!     let finished = runner.perform(project, Locking::default(), task, AutoApprove).await?;
//!     finished.unlocking.into_result()?;
//!     finished.outcome
//! }
//!
//! # async fn example() -> Result<(), Diagnostics> {
//! let runner = Runner::new(Context::new("/srv/network", std::env::vars_os()))?;
//! let warnings = converge(&runner).await;
//! runner.shutdown().await;
//! # warnings.map(drop)
//! # }
//! ```

mod confinement;
mod context;
mod course;
mod durations;
mod encrypting;
mod front_ends;
mod guessing;
mod hosts;
pub mod ids;
mod installing;
#[cfg_attr(feature = "provider-kubernetes", path = "kubernetes/present.rs")]
#[cfg_attr(not(feature = "provider-kubernetes"), path = "kubernetes/absent.rs")]
mod kubernetes;
mod project;
mod providers;
mod run;
mod runner;
pub mod threads;

pub use terrane_engine::{
    Applied, DEFAULT_PARALLELISM, Difference, Divergence, Finding, Interrupt, Missing, ReadWindows, Recovery, Side,
    phase,
};
pub use terrane_fetch as fetch;
pub use terrane_front as front;
pub use terrane_front::Input;
pub use terrane_hcl::config::{DeprecationWarnings, GivenValue, Variable, VariableArgument};
pub use terrane_hcl::syntax;
pub use terrane_model as model;
pub use terrane_plugin::{Warm, open_files};
pub use terrane_render as render;
pub use terrane_state as state;
pub use terrane_state::Locking;
pub use terrane_store as store;

pub use crate::confinement::{AllowedProvider, Confinement};
pub use crate::context::{ClusterOptions, Context};
pub use crate::course::{Approver, AutoApprove, Ending, Finished, Task};
pub use crate::front_ends::owner_of;
pub use crate::installing::Installs;
pub use crate::project::Project;
pub use crate::run::Run;
pub use crate::runner::{Runner, blocking};
