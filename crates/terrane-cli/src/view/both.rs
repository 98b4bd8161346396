//! A run as text for people and as JSON in a file, as `-json-into` asks.

use std::path::Path;
use std::sync::Arc;

use terrane_run::Applied;
use terrane_run::model::{Diagnostics, Event, Labels, Observer, Plan, PlanMode, Schemas};
use terrane_run::render::json::stream::Message;

use super::View;

pub(crate) struct Both(pub(crate) [Arc<dyn View>; 2]);

impl Both {
    fn each(&self, show: impl Fn(&dyn View)) {
        for view in &self.0 {
            show(&**view);
        }
    }
}

impl Observer for Both {
    fn use_labels(&self, labels: Labels) {
        self.each(|view| view.use_labels(labels));
    }

    fn event(&self, event: Event) {
        self.each(|view| view.event(event.clone()));
    }
}

impl View for Both {
    fn diagnostics(&self, diagnostics: &Diagnostics) {
        self.each(|view| view.diagnostics(diagnostics));
    }

    fn diagnostics_as(&self, diagnostics: &Diagnostics, amend: &dyn Fn(Message) -> Message) {
        self.each(|view| view.diagnostics_as(diagnostics, amend));
    }

    fn note(&self, text: &str) {
        self.each(|view| view.note(text));
    }

    fn text(&self, lines: &str) {
        self.each(|view| view.text(lines));
    }

    fn message(&self, message: &Message) {
        self.each(|view| view.message(message));
    }

    fn document(&self, json: &str) {
        self.each(|view| view.document(json));
    }

    fn plan(&self, plan: &Plan, schemas: &Schemas) {
        self.each(|view| view.plan(plan, schemas));
    }

    fn resuming(&self, plan: &Plan) {
        self.each(|view| view.resuming(plan));
    }

    fn saved(&self, path: &Path) {
        self.each(|view| view.saved(path));
    }

    fn round_applied(&self, round: usize, applied: &Applied) {
        self.each(|view| view.round_applied(round, applied));
    }

    fn applied(&self, applied: &Applied, mode: PlanMode) {
        self.each(|view| view.applied(applied, mode));
    }
}
