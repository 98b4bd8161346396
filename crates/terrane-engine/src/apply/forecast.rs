//! How much work lies behind each step of an apply, and how long the rest will take.

use std::time::Duration;

use parking_lot::Mutex;
use terrane_model::{Action, Operation, Plan};
use tokio::time::Instant;

use crate::durations::Durations;
use crate::graph::Graph;
use crate::steps::{Step, Steps};

/// What an operation counts for at least, and without a remembered duration. A long chain of them so still comes
/// first, and small differences between runs do not change the order.
const UNIT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
enum Progress {
    Waiting,
    Running(Instant),
    Ended,
}

pub(super) struct Forecast<'a> {
    durations: &'a Durations,
    /// For each step that calls a provider, its key in `durations`.
    keys: Vec<Option<String>>,
    dependents: Graph,
    /// Each step comes after all that wait for it.
    backwards: Vec<usize>,
    /// For each step, the length of the longest path that begins with it, in [`UNIT`]s.
    lengths: Vec<u64>,
    progress: Mutex<Vec<Progress>>,
}

impl<'a> Forecast<'a> {
    pub(super) fn new(plan: &Plan, steps: &Steps, durations: &'a Durations) -> Self {
        let dependents = steps.graph.reversed();
        let mut forecast = Self {
            durations,
            keys: steps.steps.iter().map(|step| key(plan, step)).collect(),
            backwards: dependents.post_order(),
            dependents,
            lengths: Vec::new(),
            progress: Mutex::new(vec![Progress::Waiting; steps.steps.len()]),
        };
        let length = |key: &String| UNIT * durations.expected(key).unwrap_or(UNIT).div_duration_f64(UNIT).ceil() as u32;
        let own: Vec<_> = forecast.keys.iter().map(|key| key.as_ref().map(length).unwrap_or_default()).collect();
        forecast.lengths = forecast.longest_paths(&own).iter().map(Duration::as_secs).collect();
        forecast
    }

    /// The length of the longest path that begins with `step`.
    pub(super) fn from(&self, step: usize) -> u64 {
        self.lengths[step]
    }

    /// The same without the step itself.
    pub(super) fn after(&self, step: usize) -> u64 {
        self.dependents.waits(step).iter().map(|next| self.lengths[*next]).max().unwrap_or_default()
    }

    pub(super) fn begin(&self, step: usize) {
        self.progress.lock()[step] = Progress::Running(Instant::now());
    }

    /// What waits for a step that has failed will not run.
    pub(super) fn end(&self, step: usize, succeeded: bool) {
        let mut progress = self.progress.lock();
        if succeeded && let (Progress::Running(began), Some(key)) = (progress[step], &self.keys[step]) {
            self.durations.learn(key, began.elapsed());
        }
        let mut ended = vec![step];
        while let Some(step) = ended.pop() {
            if !matches!(std::mem::replace(&mut progress[step], Progress::Ended), Progress::Ended) && !succeeded {
                ended.extend(self.dependents.waits(step));
            }
        }
    }

    /// The longer of the longest path and of all work spread over `slots`. Absent while an operation is left whose
    /// duration is not known, or once one has taken twice as long as expected.
    pub(super) fn time_left(&self, slots: usize) -> Option<Duration> {
        let progress = self.progress.lock();
        let left = self.keys.iter().zip(progress.iter()).map(|step| match step {
            (None, _) | (_, Progress::Ended) => Some(Duration::ZERO),
            (Some(key), Progress::Waiting) => self.durations.expected(key),
            (Some(key), Progress::Running(began)) => {
                let expected = self.durations.expected(key).filter(|it| began.elapsed() < *it * 2 + UNIT * 10)?;
                Some(expected.saturating_sub(began.elapsed()))
            }
        });
        let left: Vec<_> = left.collect::<Option<_>>()?;
        let spread = left.iter().sum::<Duration>().div_f64(slots as f64);
        self.longest_paths(&left).into_iter().chain([spread]).max()
    }

    /// For each step, the longest path that begins with it, if each takes its `own` time.
    fn longest_paths(&self, own: &[Duration]) -> Vec<Duration> {
        let mut paths = own.to_vec();
        for &step in &self.backwards {
            let behind = self.dependents.waits(step).iter().map(|next| paths[*next]).max().unwrap_or_default();
            paths[step] += behind;
        }
        paths
    }
}

fn key(plan: &Plan, step: &Step) -> Option<String> {
    let (provider, addr, operation) = match step {
        Step::CreateOrUpdate(addr) => {
            let change = &plan.changes[addr];
            let operation = match change.action {
                Action::Read => Operation::Read,
                Action::Update => Operation::Update,
                _ => Operation::Create,
            };
            (&change.provider, &addr.instance, operation)
        }
        Step::Delete(addr) => (&plan.changes[addr].provider, &addr.instance, Operation::Delete),
        Step::Invoke(index) => {
            let invocation = &plan.invocations[*index];
            (&invocation.provider, &invocation.action, Operation::Invoke)
        }
        Step::Evaluate(_) | Step::Expand(_) | Step::Publish(_) | Step::Forget(_) | Step::Gate => return None,
    };
    Some(Durations::key(&provider.addr.source, &addr.resource.type_name, operation))
}
