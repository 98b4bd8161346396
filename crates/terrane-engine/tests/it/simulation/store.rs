//! A store that does everything that its contract allows, at the step that fate picks.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use terrane_model::{Interrupted, Record, State, Store, StoreError, Stored};
use tokio::time::Instant;

use super::fate::{Fate, Mishap, Step};
use super::history::Sabotage;

/// The engine gives up on a write after 2.6 seconds.
const OUTAGE: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Debug)]
pub(super) enum Kind {
    /// It wants a checkpoint when its journal has more than so many records.
    Journal(usize),
    /// As the `http` backend: the journal is in the working directory, and no other run sees it.
    Local,
    /// The same in a directory that is thrown away: only checkpoints keep anything.
    Plain,
}

pub(super) struct Disk {
    /// What a crash leaves.
    durable: Arc<Mutex<Stored>>,
    kind: Kind,
    fate: Arc<Fate>,
    sabotage: Option<Sabotage>,
    /// Acknowledged, but durable only after the next write.
    unsynced: Vec<Record>,
    unavailable_until: Option<Instant>,
}

impl Disk {
    pub(super) fn new(durable: Arc<Mutex<Stored>>, kind: Kind, fate: Arc<Fate>, sabotage: Option<Sabotage>) -> Self {
        Self { durable, kind, fate, sabotage, unsynced: Vec::new(), unavailable_until: None }
    }

    /// `effect` is told whether it is cut short.
    async fn write(&mut self, what: String, effect: impl FnOnce(&mut Self, bool) + Send) -> Result<(), StoreError> {
        let mishap = self.fate.step(Step::Write, what).await;
        match mishap {
            Some(Mishap::Outage | Mishap::OutageAfter) => self.unavailable_until = Some(Instant::now() + OUTAGE),
            Some(Mishap::LostLock) => self.unavailable_until = Some(Instant::now() + Duration::from_hours(24)),
            _ => {}
        }
        let is_fenced = self.fate.resumed.is_cancelled() && self.sabotage != Some(Sabotage::NoFence);
        let is_unavailable = is_fenced || self.unavailable_until.is_some_and(|until| Instant::now() < until);
        if !is_unavailable && mishap != Some(Mishap::Error) || mishap == Some(Mishap::OutageAfter) {
            effect(self, mishap == Some(Mishap::Torn));
        }
        if matches!(mishap, Some(Mishap::CrashAfter | Mishap::Torn)) {
            self.fate.die().await;
        }
        if is_unavailable || mishap.is_some() {
            Err(StoreError::Write { place: "the disk".into(), cause: "fate".into() })
        } else {
            Ok(())
        }
    }

    fn skips_sync(&self, batch: &[Record]) -> bool {
        let begins = |record: &Record| matches!(record, Record::Begin(_));
        match self.sabotage {
            Some(Sabotage::UnsyncedResults) => !batch.iter().any(begins),
            Some(Sabotage::UnsyncedBeginnings) => batch.iter().all(begins),
            _ => false,
        }
    }
}

#[async_trait]
impl Store for Disk {
    async fn load(&mut self) -> Result<Stored, StoreError> {
        Ok(self.durable.lock().clone())
    }

    async fn append(&mut self, batch: &[Record]) -> Result<(), StoreError> {
        let effect = |disk: &mut Self, torn| {
            let batch = &batch[..if torn { disk.fate.below(batch.len()) } else { batch.len() }];
            if matches!(disk.kind, Kind::Plain) {
                return;
            }
            disk.unsynced.extend_from_slice(batch);
            if !disk.skips_sync(batch) {
                disk.durable.lock().journal.append(&mut disk.unsynced);
            }
        };
        self.write(format!("{} records", batch.len()), effect).await
    }

    async fn checkpoint(&mut self, state: &State, open: &[Interrupted]) -> Result<(), StoreError> {
        let effect = |disk: &mut Self, torn| {
            if torn && disk.fate.below(2) == 0 {
                return;
            }
            // As real stores do, it takes the serial's word for whether the state has changed.
            let mut durable = disk.durable.lock();
            if state.serial != durable.state.serial {
                durable.state = state.clone();
            }
            let kept = if matches!(disk.kind, Kind::Plain) { &[] } else { open };
            durable.journal = kept.iter().cloned().map(Record::Begin).collect();
            disk.unsynced.clear();
        };
        self.write(format!("checkpoint {}", state.serial), effect).await
    }

    fn wants_checkpoint(&self) -> bool {
        match self.kind {
            Kind::Journal(limit) => self.durable.lock().journal.len() > limit,
            Kind::Local | Kind::Plain => false,
        }
    }

    fn has_shared_journal(&self) -> bool {
        matches!(self.kind, Kind::Journal(_))
    }

    async fn unlock(self: Box<Self>) -> Result<(), StoreError> {
        Ok(())
    }
}
