//! How a run is shown: to people or to programs.

mod both;
mod downloads;
mod human;
mod json;
mod progress;
mod terminal;

use std::path::Path;

use terrane_run::Applied;
use terrane_run::model::{Diagnostics, Observer, Plan, PlanMode, Schemas};
use terrane_run::render::harmless;
use terrane_run::render::json::stream::{self, Message};

pub(crate) use self::both::Both;
pub(crate) use self::downloads::Downloads;
pub(crate) use self::human::Human;
pub(crate) use self::json::Json;

/// Shows what a run has to say.
pub trait View: Observer {
    /// Errors and warnings.
    fn diagnostics(&self, diagnostics: &Diagnostics);

    /// The same, and `amend` adds to each of their messages for programs.
    fn diagnostics_as(&self, diagnostics: &Diagnostics, _amend: &dyn Fn(Message) -> Message) {
        self.diagnostics(diagnostics);
    }

    /// A sentence about the run itself.
    fn note(&self, text: &str);

    /// Lines for people alone, which may have the console's styles.
    fn text(&self, _lines: &str) {}

    /// A message for programs alone.
    fn message(&self, _message: &Message) {}

    /// A whole JSON document for programs alone, among their messages.
    fn document(&self, _json: &str) {}

    /// The same news for people and for programs.
    fn report(&self, lines: &str, message: Message) {
        self.text(lines);
        self.message(&message);
    }

    /// The same where one line serves both.
    fn say(&self, line: &str) {
        self.report(&harmless(line), stream::info(line));
    }

    /// A plan that has just been made.
    fn plan(&self, plan: &Plan, schemas: &Schemas);

    /// A plan that was made earlier, and is about to be applied.
    fn resuming(&self, _plan: &Plan) {}

    /// Where a plan has been saved.
    fn saved(&self, _path: &Path) {}

    /// The round with this number, from 1, has succeeded, and another follows.
    fn round_applied(&self, round: usize, applied: &Applied);

    /// An apply that succeeded. That of a saved plan may have left something.
    fn applied(&self, applied: &Applied, mode: PlanMode);
}
