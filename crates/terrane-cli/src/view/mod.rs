//! How a run is shown: to people or to programs.

mod downloads;
mod human;
mod json;
mod progress;
mod terminal;

use std::path::Path;

use terrane_run::Applied;
use terrane_run::model::{Diagnostics, Observer, Plan, PlanMode, Schemas};

pub(crate) use self::downloads::Downloads;
pub(crate) use self::human::Human;
pub(crate) use self::json::Json;

/// Shows what a run has to say.
pub trait View: Observer {
    /// Errors and warnings.
    fn diagnostics(&self, diagnostics: &Diagnostics);

    /// A sentence about the run itself.
    fn note(&self, text: &str);

    /// A plan that has just been made.
    fn plan(&self, plan: &Plan, schemas: &Schemas);

    /// A plan that was made earlier, and is about to be applied.
    fn resuming(&self, _plan: &Plan) {}

    /// Where a plan has been saved.
    fn saved(&self, _path: &Path) {}

    /// An apply that succeeded.
    fn applied(&self, applied: &Applied, mode: PlanMode);
}
