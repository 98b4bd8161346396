//! Shows operations as they go: a line for each event, and on a terminal a live list of those under way.

use std::collections::HashMap;
use std::time::Duration;

use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use parking_lot::Mutex;
use terrane_run::model::{ActionProgress, Event, Identifier, Labels, ObjectAddr, Operation};
use terrane_run::render::harmless;
use terrane_run::render::phrases::clock;

use super::terminal::live_area;
use crate::console::Console;
use crate::outlet::Stream;

/// How many refreshes and reads the live list shows at most. Hundreds may be under way.
const LISTED_READS: usize = 10;

pub(super) struct Progress {
    console: Console,
    live: Option<Live>,
}

struct Live {
    area: MultiProgress,
    spinners: Mutex<HashMap<(ObjectAddr, Operation), ProgressBar>>,
    time_left: Mutex<Option<ProgressBar>>,
}

impl Progress {
    pub(super) fn new(console: Console) -> Self {
        let area = live_area(Stream::Output);
        let live = (!area.is_hidden()).then(|| Live { area, spinners: Mutex::default(), time_left: Mutex::default() });
        Self { console, live }
    }

    pub(super) fn line(&self, text: &str) {
        match &self.live {
            Some(live) => live.area.suspend(|| self.console.line(text)),
            None => self.console.line(text),
        }
    }

    pub(super) fn show(&self, event: &Event, labels: Labels) {
        let text = describe(event, labels).map(|text| match event {
            // A provider's message may be a command's whole output.
            Event::Action { .. } => text.lines().map(harmless).collect::<Vec<_>>().join("\n  "),
            _ => harmless(&text).into_owned(),
        });
        match (&self.live, event) {
            (Some(live), Event::Started { object, operation, .. }) => {
                return live.start(object, *operation, text.unwrap_or_default());
            }
            (Some(_), Event::Running { .. }) => return,
            (Some(live), Event::Finished { object, operation, .. }) => {
                live.remove(live.spinners.lock().remove(&(object.clone(), *operation)));
            }
            (Some(live), Event::TimeLeft(left)) => live.show_time_left(*left),
            _ => {}
        }
        if let Some(text) = text {
            self.line(&text);
        }
    }
}

impl Live {
    fn start(&self, object: &ObjectAddr, operation: Operation, text: String) {
        let mut spinners = self.spinners.lock();
        if matches!(operation, Operation::Refresh | Operation::Read) && spinners.len() >= LISTED_READS {
            return;
        }
        let spinner = self.area.add(ProgressBar::new_spinner()).with_message(text);
        spinner.set_style(style("{spinner} {wide_msg} {elapsed}"));
        spinner.enable_steady_tick(Duration::from_millis(120));
        spinners.insert((object.clone(), operation), spinner);
    }

    /// The line stands above the spinners.
    fn show_time_left(&self, left: Option<Duration>) {
        let mut line = self.time_left.lock();
        let Some(left) = left else { return self.remove(line.take()) };
        let new = || self.area.insert(0, ProgressBar::new_spinner().with_style(style("{wide_msg}")));
        line.get_or_insert_with(new).set_message(format!("About {} left", clock(rounded_up(left))));
    }

    fn remove(&self, line: Option<ProgressBar>) {
        if let Some(line) = line {
            line.finish_and_clear();
            self.area.remove(&line);
        }
    }
}

fn style(template: &str) -> ProgressStyle {
    ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner())
}

/// An estimate does not deserve its last digit.
fn rounded_up(time: Duration) -> Duration {
    let unit = if time < Duration::from_mins(2) { 5 } else { 30 };
    Duration::from_secs((time.as_secs() + 1).next_multiple_of(unit))
}

/// The event in OpenTofu's words, which scripts look for.
fn describe(event: &Event, labels: Labels) -> Option<String> {
    let known_as = |id: &Option<Identifier>| id.as_ref().map(|Identifier { key, value }| format!("{key}={value}"));
    let suffix = |id| known_as(id).map(|id| format!(" [{id}]")).unwrap_or_default();
    Some(match event {
        Event::Started { object, operation, id } => {
            format!("{}: {}...{}", labels.object(object), words(*operation).0, suffix(id))
        }
        Event::Running { object, operation, id, elapsed } => {
            let id = known_as(id).map(|id| id + ", ").unwrap_or_default();
            format!(
                "{}: Still {}... [{id}{} elapsed]",
                labels.object(object),
                words(*operation).0.to_lowercase(),
                clock(*elapsed)
            )
        }
        Event::Finished { failed: true, .. } | Event::ProvisionerFinished { .. } | Event::TimeLeft(_) => return None,
        Event::Finished { object, operation, id, elapsed, .. } => {
            format!(
                "{}: {} complete after {}{}",
                labels.instance(&object.instance),
                words(*operation).1?,
                clock(*elapsed),
                suffix(id)
            )
        }
        Event::Configuring { provider, elapsed } => {
            format!("{provider}: Still configuring... [{} elapsed]", clock(*elapsed))
        }
        Event::Waiting { object, awaited } => format!("{object}: Waiting for {awaited}..."),
        Event::ProvisionerStarted { instance, provisioner } => {
            format!("{}: Provisioning with '{provisioner}'...", labels.instance(instance))
        }
        Event::Action { action, trigger, progress } => {
            let cause = trigger.as_ref().map_or_else(|| "CLI".to_owned(), |it| labels.instance(&it.resource));
            let subject = format!("{action} (triggered by {cause})");
            match progress {
                ActionProgress::Started => format!("Action started: {subject}"),
                ActionProgress::Message(message) if message.trim().is_empty() => return None,
                ActionProgress::Message(message) => format!("Action {subject}: {}", message.trim()),
                ActionProgress::Complete => format!("Action complete: {subject}"),
                ActionProgress::Failed => format!("Action failed: {subject}"),
            }
        }
        Event::ProvisionerOutput { instance, provisioner, line } => {
            format!("{} ({provisioner}): {line}", labels.instance(instance))
        }
    })
}

/// What an operation is called while it runs, and when it is complete, if that is worth a line.
fn words(operation: Operation) -> (&'static str, Option<&'static str>) {
    match operation {
        Operation::Refresh => ("Refreshing state", None),
        Operation::Import => ("Preparing import", None),
        Operation::Read => ("Reading", Some("Read")),
        Operation::Create => ("Creating", Some("Creation")),
        Operation::Update => ("Modifying", Some("Modifications")),
        Operation::Delete => ("Destroying", Some("Destruction")),
        Operation::Open => ("Opening", Some("Open")),
        Operation::Renew => ("Renewing", Some("Renew")),
        Operation::Close => ("Closing", Some("Close")),
        Operation::Invoke => ("Invoking", None),
    }
}
