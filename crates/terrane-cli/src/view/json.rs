//! A run as a stream of JSON objects.

use std::time::SystemTime;

use parking_lot::Mutex;
use terrane_run::Applied;
use terrane_run::model::{Diagnostics, Event, Labels, Observer, Plan, PlanMode, Schemas};
use terrane_run::render::json::stream::{self, Message};

use super::View;
use crate::json_options::write_line;
use crate::outlet::Stream;

pub(crate) struct Json {
    stream: Stream,
    labels: Mutex<Labels>,
}

impl Json {
    /// Begins the stream.
    pub(crate) fn new(stream: Stream) -> Self {
        let view = Self { stream, labels: Mutex::default() };
        view.send([stream::version()]);
        view
    }

    fn send(&self, messages: impl IntoIterator<Item = Message>) {
        for message in messages {
            self.message(&message);
        }
    }
}

impl Observer for Json {
    fn use_labels(&self, labels: Labels) {
        *self.labels.lock() = labels;
    }

    fn event(&self, event: Event) {
        let labels = *self.labels.lock();
        self.send(stream::event(&event, labels));
    }
}

impl View for Json {
    fn diagnostics(&self, diagnostics: &Diagnostics) {
        self.send(diagnostics.iter().map(stream::diagnostic));
    }

    fn diagnostics_as(&self, diagnostics: &Diagnostics, amend: &dyn Fn(Message) -> Message) {
        self.send(diagnostics.iter().map(stream::diagnostic).map(amend));
    }

    fn note(&self, text: &str) {
        self.send([stream::log(text)]);
    }

    fn message(&self, message: &Message) {
        self.document(&message.line(SystemTime::now()));
    }

    fn document(&self, json: &str) {
        write_line(self.stream, json);
    }

    fn plan(&self, plan: &Plan, _schemas: &Schemas) {
        let labels = *self.labels.lock();
        self.send(stream::plan(plan, labels));
    }

    fn resuming(&self, plan: &Plan) {
        let labels = *self.labels.lock();
        self.send(stream::planned_changes(plan, labels));
    }

    fn round_applied(&self, round: usize, applied: &Applied) {
        self.send([stream::round_applied(round, applied.tally)]);
    }

    fn applied(&self, applied: &Applied, mode: PlanMode) {
        let labels = *self.labels.lock();
        self.send(stream::applied(applied.tally, &applied.deferred, mode, labels));
        self.send([stream::outputs(&applied.state.outputs)]);
    }
}
