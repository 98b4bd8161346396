//! A run as text for people.

use std::path::Path;

use parking_lot::Mutex;
use terrane_run::Applied;
use terrane_run::model::{Diagnostics, Event, Labels, Observer, Plan, PlanMode, Schemas};
use terrane_run::render::{self, Sensitive, phrases};

use super::View;
use super::progress::Progress;
use crate::console::Console;
use crate::options::TextOptions;

pub(crate) struct Human {
    console: Console,
    progress: Progress,
    options: TextOptions,
    sensitive: Sensitive,
    labels: Mutex<Labels>,
}

impl Human {
    pub(crate) fn new(console: Console, options: TextOptions, sensitive: Sensitive) -> Self {
        Self { console, progress: Progress::new(console), options, sensitive, labels: Mutex::default() }
    }
}

impl Observer for Human {
    fn use_labels(&self, labels: Labels) {
        *self.labels.lock() = labels;
    }

    fn event(&self, event: Event) {
        if !self.options.concise {
            let labels = *self.labels.lock();
            self.progress.show(&event, labels);
        }
    }
}

impl View for Human {
    fn diagnostics(&self, diagnostics: &Diagnostics) {
        let Self { console, options, .. } = self;
        let groups = render::consolidate(diagnostics, |diagnostic| {
            if diagnostic.is_error() { options.consolidate_errors } else { options.consolidate_warnings }
        });
        // A warning may explain an error, so beside one it is shown in full.
        if options.compact_warnings && !groups.is_empty() && !diagnostics.has_errors() {
            return console.write(&render::compact_warnings(&groups, console.colour));
        }
        for diagnostic in groups.iter().map(render::Consolidated::diagnostic) {
            if diagnostic.is_error() {
                console.error(render::diagnostic(&diagnostic, console.error_colour).trim_end_matches('\n'));
            } else {
                console.write(&render::diagnostic(&diagnostic, console.colour));
            }
        }
    }

    fn note(&self, text: &str) {
        self.progress.line(&format!("\n{text}"));
    }

    fn text(&self, lines: &str) {
        self.progress.line(lines);
    }

    fn plan(&self, plan: &Plan, schemas: &Schemas) {
        let labels = *self.labels.lock();
        self.console.write(&render::plan(&self.sensitive.in_plan(plan), schemas, labels, self.console.colour));
    }

    fn saved(&self, path: &Path) {
        let shown = path.display();
        self.console.line(&format!("\n{}", render::rule()));
        self.console
            .line(&format!("\nSaved the plan to: {shown}\n\nTo do exactly this, run:\n    terrane apply {path:?}"));
    }

    fn round_applied(&self, round: usize, applied: &Applied) {
        let console = &self.console;
        console.line(&format!("\n{}", console.bold(&phrases::round_completed(Some(round), applied.tally))));
        console.line(&format!("\n{}\n\n{}", render::rule(), console.bold(&format!("Planning round {}.", round + 1))));
    }

    fn applied(&self, applied: &Applied, mode: PlanMode) {
        let console = &self.console;
        if applied.deferred.is_empty() {
            console.line(&format!("\n{}", console.good(&phrases::completed(applied.tally, mode))));
        } else {
            console.line(&format!("\n{}", console.bold(&phrases::round_completed(None, applied.tally))));
            console.write(&render::left(&applied.deferred, *self.labels.lock(), console.colour));
        }
        if !applied.state.outputs.is_empty() {
            console.write(&format!(
                "\n{}\n\n{}",
                console.good("Outputs:"),
                render::outputs(&applied.state.outputs, self.sensitive)
            ));
        }
    }
}
