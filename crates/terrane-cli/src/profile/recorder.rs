//! Gathers the spans and counters of a run.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tracing::field::{Field, Visit};
use tracing::span::{Attributes, Id};
use tracing::{Event, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Context;
use tracing_subscriber::registry::LookupSpan;

use super::cpu::Cpu;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Kind {
    /// A part of the command.
    Phase,
    /// A vertex of a phase's graph, from when it was ready. Gates have no name.
    Step,
    /// The work on one object, from when it got its turn.
    Object,
    /// A call to a provider, an evaluation or a write.
    #[default]
    Work,
}

#[derive(Debug, Default)]
pub(super) struct Span {
    pub(super) kind: Kind,
    pub(super) what: String,
    pub(super) provider: Option<String>,
    /// An index into the recording's spans.
    pub(super) parent: Option<usize>,
    /// Since the recording began.
    pub(super) start: Duration,
    pub(super) end: Duration,
    /// A step's number in its graph.
    vertex: Option<u64>,
    /// The number of the step that it waited for longest.
    after: Option<u64>,
}

impl Span {
    pub(super) fn length(&self) -> Duration {
        self.end.saturating_sub(self.start)
    }

    pub(super) fn title(&self) -> String {
        self.provider.as_ref().map_or_else(|| self.what.clone(), |provider| format!("{provider}: {}", self.what))
    }
}

/// What has happened to the window for the reads of one provider instance.
#[derive(Default)]
pub(super) struct Window {
    /// Each size, with the time at which it began.
    pub(super) sizes: Vec<(Duration, u64)>,
    /// For each read that was late or had to be repeated, the time that this cost.
    pub(super) losses: Vec<Duration>,
}

/// The fields of an event. One that names a window is about that, and any other adds to the counters.
#[derive(Default)]
struct Fields {
    window: Option<String>,
    numbers: Vec<(&'static str, u64)>,
}

#[derive(Default)]
pub(super) struct Recording {
    /// In the order in which they began.
    pub(super) spans: Vec<Span>,
    pub(super) counters: BTreeMap<&'static str, u64>,
    pub(super) windows: BTreeMap<String, Window>,
    pub(super) length: Duration,
    pub(super) cpu: Cpu,
}

impl Recording {
    pub(super) fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (usize, &Span)> {
        self.spans.iter().enumerate().filter(move |(_, span)| span.kind == kind)
    }

    /// The indexes of the spans around the one at `index`, innermost first.
    pub(super) fn around(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(self.spans[index].parent, |&outer| self.spans[outer].parent)
    }

    /// The named steps that decided when the phase at `phase` ended, in order: each had to wait for the one before.
    pub(super) fn critical_path(&self, phase: usize) -> Vec<usize> {
        let steps = self.of_kind(Kind::Step).filter(|(_, step)| step.parent == Some(phase));
        let by_vertex: HashMap<_, _> = steps.filter_map(|(index, step)| Some((step.vertex?, index))).collect();
        let last = by_vertex.values().copied().max_by_key(|&index| (self.spans[index].end, index));
        let backwards = std::iter::successors(last, |&index| by_vertex.get(&self.spans[index].after?).copied());
        let mut path: Vec<_> = backwards.filter(|&index| !self.spans[index].what.is_empty()).collect();
        path.reverse();
        path
    }
}

#[derive(Clone)]
pub(crate) struct Recorder {
    began: Instant,
    cpu_before: Cpu,
    recording: Arc<Mutex<Recording>>,
}

/// Where a span is in the recording.
struct Index(usize);

impl Recorder {
    pub(super) fn new() -> Self {
        Self { began: Instant::now(), cpu_before: Cpu::so_far(), recording: Arc::default() }
    }

    /// What is still open ends now.
    pub(super) fn take(&self) -> Recording {
        let length = self.began.elapsed();
        let cpu = Cpu::so_far().since(self.cpu_before);
        let mut recording = Recording { length, cpu, ..std::mem::take(&mut *self.recording.lock()) };
        for span in &mut recording.spans {
            span.end = span.end.min(recording.length);
        }
        recording
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, attributes: &Attributes<'_>, id: &Id, context: Context<'_, S>) {
        let Some(opened) = context.span(id) else { return };
        let kind = match opened.name() {
            "phase" => Kind::Phase,
            "step" => Kind::Step,
            "object" => Kind::Object,
            _ => Kind::Work,
        };
        let parent = opened.parent().and_then(|parent| Some(parent.extensions().get::<Index>()?.0));
        let mut span = Span { kind, parent, end: Duration::MAX, ..Span::default() };
        attributes.record(&mut span);
        let mut recording = self.recording.lock();
        opened.extensions_mut().insert(Index(recording.spans.len()));
        recording.spans.push(Span { start: self.began.elapsed(), ..span });
    }

    fn on_close(&self, id: Id, context: Context<'_, S>) {
        let index = context.span(&id).and_then(|closed| Some(closed.extensions().get::<Index>()?.0));
        if let Some(index) = index
            && let Some(span) = self.recording.lock().spans.get_mut(index)
        {
            span.end = self.began.elapsed();
        }
    }

    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let mut fields = Fields::default();
        event.record(&mut fields);
        let recording = &mut *self.recording.lock();
        // A plan that went by wrong schemas may have taken a secret for an instance's key.
        if fields.numbers.iter().any(|(name, _)| *name == "discarded_plans") {
            for span in recording.spans.iter_mut().filter(|span| span.kind == Kind::Object) {
                span.what = "an object of a discarded plan".into();
            }
        }
        let mut window = fields.window.map(|name| recording.windows.entry(name).or_default());
        for (name, number) in fields.numbers {
            match (&mut window, name) {
                (Some(window), "size") => window.sizes.push((self.began.elapsed(), number)),
                (Some(window), _) => window.losses.push(Duration::from_micros(number)),
                (None, _) => *recording.counters.entry(name).or_default() += number,
            }
        }
    }
}

impl Visit for Span {
    fn record_u64(&mut self, field: &Field, value: u64) {
        match field.name() {
            "vertex" => self.vertex = Some(value),
            "after" => self.after = Some(value),
            _ => {}
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "what" => self.what = format!("{value:?}"),
            "provider" => self.provider = Some(format!("{value:?}")),
            _ => {}
        }
    }
}

impl Visit for Fields {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.numbers.push((field.name(), value));
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        if field.name() == "window" {
            self.window = Some(format!("{value:?}"));
        }
    }
}
