//! Numbers the steps of a run, has one of them go wrong, and notes what the cloud and the user saw.

use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use terrane_engine::Interrupt;
use terrane_model::value::Value;
use terrane_model::{Event, Observer, Operation, ShellError};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::scenario::Dice;
use crate::world::{Fault, Weather, text};

/// A moment at which something can go wrong.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Request,
    Answer,
    Provisioner,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Mishap {
    /// The process dies before the step has any effect.
    Crash,
    /// It dies when a write is durable, and has not been acknowledged.
    CrashAfter,
    /// It dies when a part of a write is durable.
    Torn,
    /// The step fails without effect.
    Error,
    /// The step has its effect, and reports an error.
    ErrorAfter,
    /// The provider dies after it has made a change.
    NoAnswer,
    /// The provider's answer is not what it had planned.
    Nonsense,
    /// The store fails for longer than the engine retries, and then comes back.
    Outage,
    /// The same, and the write with which it begins has its effect.
    OutageAfter,
    /// The store takes no more writes from this run.
    LostLock,
    /// The process stands still until a second run has taken its lock over and ended. Its calls then go on.
    Suspend,
    Drain,
    Stop,
}

/// A multiple of the number of mishaps of each kind of step.
pub(super) const MISHAPS: usize = 36;

impl Step {
    fn mishaps(self) -> &'static [Mishap] {
        use Mishap::*;
        match self {
            Self::Request => &[Crash, Error, ErrorAfter, NoAnswer, Nonsense, Stop],
            Self::Answer => &[Crash, Crash, Crash, Drain, Suspend, Suspend],
            Self::Provisioner => &[Crash, Error, Stop],
            Self::Write => &[
                Crash,
                CrashAfter,
                Torn,
                Error,
                ErrorAfter,
                Outage,
                OutageAfter,
                LostLock,
                LostLock,
                Suspend,
                Drain,
                Crash,
            ],
        }
    }
}

/// A change that the engine asked of the cloud. Its times are places in the trace.
#[derive(Debug)]
pub(super) struct Call {
    pub(super) operation: Operation,
    /// As it was for a delete, and otherwise as it was planned.
    pub(super) object: Value,
    pub(super) began: usize,
    pub(super) succeeded: Option<usize>,
}

#[derive(Default)]
pub(super) struct Seen {
    pub(super) steps: usize,
    pub(super) struck: Option<Mishap>,
    pub(super) calls: Vec<Call>,
    /// What the user was told has been done: the operation, and the object's id.
    pub(super) done: Vec<(Operation, String)>,
    /// The id of each instance when the engine last said that it was deleting it.
    deleting: Vec<(String, String)>,
    pub(super) trace: Vec<String>,
}

/// The course of one run.
pub(super) struct Fate {
    /// The number of a step, and the place of a mishap among those of that step.
    doom: Option<(usize, usize)>,
    dice: Mutex<Dice>,
    pub(super) seen: Mutex<Seen>,
    pub(super) interrupt: Interrupt,
    pub(super) dead: CancellationToken,
    pub(super) suspended: CancellationToken,
    pub(super) resumed: CancellationToken,
}

impl Fate {
    pub(super) fn new(dice: Dice, doom: Option<(usize, usize)>) -> Self {
        let (seen, interrupt, dead, suspended, resumed) = Default::default();
        Self { doom, dice: Mutex::new(dice), seen, interrupt, dead, suspended, resumed }
    }

    /// What has been seen in the round. The steps of the next one are numbered on.
    pub(super) fn end_round(&self) -> Seen {
        let seen = &mut *self.seen.lock();
        let next = Seen { steps: seen.steps, struck: seen.struck, ..Seen::default() };
        std::mem::replace(seen, next)
    }

    pub(super) fn below(&self, limit: usize) -> usize {
        self.dice.lock().below(limit)
    }

    /// Takes some time. Gives the mishap of this step, unless that is the same for every kind of step.
    pub(super) async fn step(&self, step: Step, what: String) -> Option<Mishap> {
        // Now and then a call outlasts the pause after which the engine makes a checkpoint.
        let slow = step == Step::Answer && self.below(10) == 0;
        sleep(Duration::from_millis(if slow { 3000 } else { 1 + self.below(20) as u64 })).await;
        if self.dead.is_cancelled() {
            self.die().await;
        }
        let mishap = {
            let mut seen = self.seen.lock();
            let doom = self.doom.filter(|(number, _)| *number == seen.steps);
            let mishap = doom.map(|(_, place)| step.mishaps()[place % step.mishaps().len()]);
            seen.steps += 1;
            seen.struck = seen.struck.or(mishap);
            seen.trace.push(format!("{step:?} {what}{}", mishap.map(|it| format!(" <- {it:?}")).unwrap_or_default()));
            mishap
        };
        match mishap? {
            Mishap::Crash => self.die().await,
            Mishap::Suspend => {
                self.suspended.cancel();
                self.resumed.cancelled().await;
            }
            Mishap::Drain => self.interrupt.drain(),
            Mishap::Stop => self.interrupt.stop(),
            other => return Some(other),
        }
        None
    }

    /// Never returns: whoever runs the engine drops it.
    pub(super) async fn die(&self) {
        self.dead.cancel();
        std::future::pending().await
    }
}

#[async_trait]
impl Weather for Fate {
    async fn request(&self, operation: Operation, object: &Value) -> Option<Fault> {
        {
            let mut seen = self.seen.lock();
            let began = seen.trace.len();
            seen.calls.push(Call { operation, object: object.clone(), began, succeeded: None });
        }
        self.step(Step::Request, format!("{operation:?} {}", text(object, "name"))).await.map(|mishap| match mishap {
            Mishap::Error => Fault::Refused,
            Mishap::NoAnswer => Fault::Crashed,
            Mishap::Nonsense if operation != Operation::Delete => Fault::Fickle,
            _ => Fault::HalfDone,
        })
    }

    async fn answer(&self, operation: Operation, object: &Value, fault: Option<Fault>) {
        self.step(Step::Answer, format!("{operation:?} {}", text(object, "name"))).await;
        let mut seen = self.seen.lock();
        let now = seen.trace.len();
        let is_it = |call: &&mut Call| {
            call.operation == operation && ["name", "id"].into_iter().all(|key| call.object.get(key) == object.get(key))
        };
        seen.calls.iter_mut().find(is_it).unwrap().succeeded = fault.is_none().then_some(now);
    }

    async fn provision(&self) -> Result<(), ShellError> {
        self.step(Step::Provisioner, String::new()).await.map_or(Ok(()), |_| Err(ShellError::ExitCode(1)))
    }
}

impl Observer for Fate {
    fn event(&self, event: Event) {
        let seen = &mut *self.seen.lock();
        match event {
            _ if self.dead.is_cancelled() => {}
            Event::Started { object, operation: Operation::Delete, id: Some(id) } => {
                seen.deleting.push((object.to_string(), id.value));
            }
            Event::Finished { object, operation: Operation::Delete, failed: false, .. } => {
                let (_, id) = seen.deleting.iter().rfind(|(addr, _)| *addr == object.to_string()).unwrap();
                seen.done.push((Operation::Delete, id.clone()));
            }
            Event::Finished {
                operation: operation @ (Operation::Create | Operation::Update), id: Some(id), ..
            } => {
                seen.done.push((operation, id.value));
            }
            _ => {}
        }
    }
}
