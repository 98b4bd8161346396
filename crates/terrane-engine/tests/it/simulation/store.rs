//! A store that does everything that its contract allows, at the step that fate picks.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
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
    /// As the `http` backend: only checkpoints keep anything.
    Plain,
}

pub(super) struct Disk {
    /// What a crash leaves.
    pub(super) durable: Stored,
    kind: Kind,
    fate: Arc<Fate>,
    sabotage: Option<Sabotage>,
    /// Acknowledged, but durable only after the next write.
    unsynced: Vec<Record>,
    behind: bool,
    away_until: Option<Instant>,
}

impl Disk {
    pub(super) fn new(durable: Stored, kind: Kind, fate: Arc<Fate>, sabotage: Option<Sabotage>) -> Self {
        Self { durable, kind, fate, sabotage, unsynced: Vec::new(), behind: false, away_until: None }
    }

    /// `effect` is told whether it is cut short.
    async fn write(&mut self, what: String, effect: impl FnOnce(&mut Self, bool) + Send) -> Result<(), StoreError> {
        let mishap = self.fate.step(Step::Write, what).await;
        match mishap {
            Some(Mishap::Outage | Mishap::OutageAfter) => self.away_until = Some(Instant::now() + OUTAGE),
            Some(Mishap::LostLock) => self.away_until = Some(Instant::now() + Duration::from_hours(24)),
            _ => {}
        }
        let away = self.away_until.is_some_and(|until| Instant::now() < until);
        if !away && mishap != Some(Mishap::Error) || mishap == Some(Mishap::OutageAfter) {
            effect(self, mishap == Some(Mishap::Torn));
        }
        if matches!(mishap, Some(Mishap::CrashAfter | Mishap::Torn)) {
            self.fate.die().await;
        }
        match away || mishap.is_some() {
            true => Err(StoreError::Write { place: "the disk".into(), cause: "fate".into() }),
            false => Ok(()),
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
        Ok(self.durable.clone())
    }

    async fn append(&mut self, batch: &[Record]) -> Result<(), StoreError> {
        let effect = |disk: &mut Self, torn| {
            let batch = &batch[..if torn { disk.fate.below(batch.len()) } else { batch.len() }];
            if matches!(disk.kind, Kind::Plain) {
                disk.behind |= batch.iter().any(|record| matches!(record, Record::End { .. }));
                return;
            }
            disk.unsynced.extend_from_slice(batch);
            if !disk.skips_sync(batch) {
                disk.durable.journal.append(&mut disk.unsynced);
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
            if state.serial != disk.durable.state.serial {
                disk.durable.state = state.clone();
            }
            let kept = open.iter().filter(|_| matches!(disk.kind, Kind::Journal(_)));
            disk.durable.journal = kept.cloned().map(Record::Begin).collect();
            (disk.unsynced, disk.behind) = Default::default();
        };
        self.write(format!("checkpoint {}", state.serial), effect).await
    }

    fn wants_checkpoint(&self) -> bool {
        match self.kind {
            Kind::Journal(limit) => self.durable.journal.len() > limit,
            Kind::Plain => self.behind,
        }
    }

    async fn unlock(self: Box<Self>) -> Result<(), StoreError> {
        Ok(())
    }
}
