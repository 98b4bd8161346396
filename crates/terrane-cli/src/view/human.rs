//! A run as text for people.

use std::path::Path;

use parking_lot::Mutex;
use terrane_run::Applied;
use terrane_run::model::{Diagnostics, Event, Labels, Observer, Plan, PlanMode, Schemas};
use terrane_run::render::{self, phrases};

use super::View;
use super::progress::Progress;
use crate::console::Console;

pub(crate) struct Human {
    console: Console,
    progress: Progress,
    compact_warnings: bool,
    labels: Mutex<Labels>,
}

impl Human {
    pub(crate) fn new(console: Console, compact_warnings: bool) -> Self {
        Self { console, progress: Progress::new(console), compact_warnings, labels: Mutex::default() }
    }
}

impl Observer for Human {
    fn use_labels(&self, labels: Labels) {
        *self.labels.lock() = labels;
    }

    fn event(&self, event: Event) {
        let labels = *self.labels.lock();
        self.progress.show(&event, labels);
    }
}

impl View for Human {
    fn diagnostics(&self, diagnostics: &Diagnostics) {
        let console = &self.console;
        for diagnostic in diagnostics.iter() {
            if diagnostic.is_error() {
                console.error(render::diagnostic(diagnostic, console.error_colour).trim_end_matches('\n'));
            } else if self.compact_warnings {
                let place = diagnostic.span.as_ref().map(|span| format!(" ({span})")).unwrap_or_default();
                console.line(&render::harmless(&format!("Warning: {}{place}", diagnostic.summary)));
            } else {
                console.write(&render::diagnostic(diagnostic, console.colour));
            }
        }
    }

    fn note(&self, text: &str) {
        self.progress.line(&format!("\n{text}"));
    }

    fn plan(&self, plan: &Plan, schemas: &Schemas) {
        let labels = *self.labels.lock();
        self.console.write(&render::plan(plan, schemas, labels, self.console.colour));
    }

    fn saved(&self, path: &Path) {
        let shown = path.display();
        self.console.line(&format!("\n{}", render::rule()));
        self.console
            .line(&format!("\nSaved the plan to: {shown}\n\nTo do exactly this, run:\n    terrane apply {path:?}"));
    }

    fn applied(&self, applied: &Applied, mode: PlanMode) {
        let console = &self.console;
        console.line(&format!("\n{}", console.good(&phrases::completed(applied.tally, mode))));
        if !applied.state.outputs.is_empty() {
            console.write(&format!("\n{}\n\n{}", console.good("Outputs:"), render::outputs(&applied.state.outputs)));
        }
    }
}
