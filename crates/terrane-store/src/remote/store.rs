//! Loading, journalling and checkpointing a state on a server.
//!
//! The journal is one item that is replaced whole. Where there is none, or it cannot take a batch, the store asks
//! for a checkpoint instead.

use std::borrow::Cow;
use std::error::Error;
use std::sync::Arc;

use async_trait::async_trait;
use terrane_model::{Diagnostic, Interrupted, Record, State, Store, StoreError, Stored};

use super::{Blob, Fault, Guard, Item, Medium};
use crate::codec;
use crate::journal::{self, Base, Frame, Replay};

/// Each batch sends the whole journal, so it is kept small.
const JOURNAL_LIMIT: usize = 128 << 10;

pub(super) struct RemoteStore {
    medium: Arc<dyn Medium>,
    guards: Vec<Box<dyn Guard>>,
    /// What the server was last known to hold.
    state: Blob,
    stored_journal: Blob,
    /// States whose writes failed, and which the server may hold all the same.
    unanswered: Vec<Vec<u8>>,
    /// Identifies `state`, once that has been loaded.
    base: Option<Base>,
    /// What the journal holds, or would hold if it existed.
    journal: String,
    /// A write of the journal has failed, and may have left one all the same.
    journal_in_doubt: bool,
    /// Why the server will not keep a journal for us.
    denied: Option<String>,
    /// There are results that only a checkpoint can save.
    behind: bool,
}

impl RemoteStore {
    pub(super) fn new(medium: Arc<dyn Medium>, guards: Vec<Box<dyn Guard>>) -> Self {
        let (state, stored_journal, unanswered, base, journal, journal_in_doubt, denied, behind) = Default::default();
        Self { medium, guards, state, stored_journal, unanswered, base, journal, journal_in_doubt, denied, behind }
    }

    /// Reads while a run may be writing. A checkpoint is announced in the journal before it is stored, so the two
    /// agree unless one falls between our readings; the state is then complete up to that checkpoint.
    pub(super) async fn peek(mut self) -> Result<Stored, StoreError> {
        let (state, _, records) = self.fetch().await?;
        Ok(Stored { state, journal: records.applicable() })
    }

    fn reading<E: Into<Box<dyn Error + Send + Sync>>>(&self, item: Item) -> impl FnOnce(E) -> StoreError {
        move |cause| StoreError::Read { place: self.medium.place(item), cause: cause.into() }
    }

    fn writing<E: Into<Box<dyn Error + Send + Sync>>>(&self, item: Item) -> impl FnOnce(E) -> StoreError {
        move |cause| StoreError::Write { place: self.medium.place(item), cause: cause.into() }
    }

    fn failed_write(&self, item: Item, fault: Fault) -> StoreError {
        match fault {
            Fault::Passing(_) => StoreError::Away { place: self.medium.place(item), cause: fault.into() },
            _ => self.writing(item)(fault),
        }
    }

    fn has_journal(&self) -> bool {
        self.medium.has_journal() && self.denied.is_none()
    }

    async fn fetch(&mut self) -> Result<(State, Base, Replay), StoreError> {
        let journal = match self.has_journal() {
            true => self.medium.get(Item::Journal).await,
            false => Ok(Blob::default()),
        };
        match journal {
            Ok(journal) => self.stored_journal = journal,
            Err(Fault::Denied(why)) => self.denied = Some(why),
            // What keeps us from the journal keeps us from the state, which is the name that users know.
            Err(fault) => return Err(self.reading(Item::State)(fault)),
        }
        let found = self.medium.get(Item::State).await;
        self.state = found.map_err(self.reading(Item::State))?;
        let state = codec::decode(&self.state.bytes).map_err(self.reading(Item::State))?;
        let base = Base::of(&state, &self.state.bytes);
        let records = match self.stored_journal.bytes.as_slice() {
            [] => Replay::default(),
            journal => journal::replay(journal, &base).map_err(self.reading(Item::Journal))?,
        };
        Ok((state, base, records))
    }

    async fn confirm(&self) -> Result<(), Fault> {
        for guard in &self.guards {
            guard.confirm().await?;
        }
        Ok(())
    }

    async fn put(&mut self, item: Item, bytes: Vec<u8>) -> Result<(), Fault> {
        self.confirm().await?;
        tracing::trace!(target: "profile", bytes_written = bytes.len());
        let lock_id = self.guards.first().map(|guard| guard.id());
        let known = if item == Item::State { &mut self.state } else { &mut self.stored_journal };
        if item == Item::State && !self.unanswered.contains(&bytes) {
            self.unanswered.push(bytes.clone());
        }
        let version = match self.medium.put(item, &bytes, known.version.as_deref(), lock_id).await {
            // It is no conflict if only metadata has changed, or if a write of ours went through unanswered.
            Err(Fault::Conflict) => match self.medium.get(item).await? {
                found
                    if found.bytes == known.bytes || found.bytes == bytes || self.unanswered.contains(&found.bytes) =>
                {
                    self.medium.put(item, &bytes, found.version.as_deref(), lock_id).await?
                }
                _ => return Err(Fault::Conflict),
            },
            written => written?,
        };
        *known = Blob { bytes, version, torn: false };
        if item == Item::State {
            self.unanswered.clear();
        }
        Ok(())
    }

    /// False if the journal cannot take `text`.
    async fn put_journal(&mut self, text: String) -> Result<bool, StoreError> {
        if !self.has_journal() {
            return Ok(false);
        }
        if self.journal_in_doubt {
            let found = self.medium.get(Item::Journal).await;
            self.stored_journal = found.map_err(|fault| self.failed_write(Item::Journal, fault))?;
            self.journal_in_doubt = false;
        }
        match self.put(Item::Journal, text.clone().into_bytes()).await {
            Ok(()) => self.journal = text,
            Err(Fault::TooLarge) => return Ok(false),
            Err(Fault::Denied(why)) if self.stored_journal.bytes.is_empty() => self.denied = Some(why),
            Err(fault) => {
                self.journal_in_doubt = matches!(fault, Fault::Passing(_));
                return Err(self.failed_write(Item::Journal, fault));
            }
        }
        Ok(self.has_journal())
    }

    async fn extend_journal(&mut self, frame: Frame<'_>) -> Result<bool, StoreError> {
        let line = frame.encode().map_err(self.writing(Item::Journal))?;
        self.put_journal(self.journal.clone() + &line).await
    }

    fn journal_exists(&self) -> bool {
        self.journal_in_doubt || !self.stored_journal.bytes.is_empty()
    }

    async fn drop_journal(&mut self) -> Result<(), Fault> {
        self.confirm().await?;
        match self.medium.remove(Item::Journal).await {
            Ok(()) => self.stored_journal = Blob::default(),
            // An empty journal is as good as none, and needs no right to delete.
            Err(Fault::Denied(_)) => self.put(Item::Journal, Vec::new()).await?,
            Err(fault) => return Err(fault),
        }
        self.journal_in_doubt = false;
        Ok(())
    }

    fn loaded(&self) -> Result<Base, StoreError> {
        self.base.clone().ok_or("the state has not been loaded").map_err(self.writing(Item::State))
    }
}

#[async_trait]
impl Store for RemoteStore {
    async fn load(&mut self) -> Result<Stored, StoreError> {
        match self.load_diverged().await? {
            (stored, false) => Ok(stored),
            (_, true) => Err(StoreError::Diverged { journal: self.medium.place(Item::Journal) }),
        }
    }

    async fn load_diverged(&mut self) -> Result<(Stored, bool), StoreError> {
        let (state, base, journal) = self.fetch().await?;
        // Without the lock, the unfinished write may be one that a live run is making.
        if self.state.torn && !self.guards.is_empty() {
            let repaired = self.put(Item::State, self.state.bytes.clone()).await;
            repaired.map_err(self.writing(Item::State))?;
        }
        self.journal = journal.rewritten(&base).map_err(self.reading(Item::Journal))?;
        self.base = Some(base);
        Ok((Stored { state, journal: journal.records }, journal.diverged))
    }

    async fn append(&mut self, batch: &[Record]) -> Result<(), StoreError> {
        self.loaded()?;
        if !self.extend_journal(Frame::Batch(batch.into())).await? {
            let confirmed = self.confirm().await;
            confirmed.map_err(|fault| self.failed_write(Item::State, fault))?;
            self.behind |= self.has_journal() || batch.iter().any(|record| matches!(record, Record::End { .. }));
        }
        Ok(())
    }

    async fn checkpoint(&mut self, state: &State, open: &[Interrupted]) -> Result<(), StoreError> {
        let begun: Vec<_> = open.iter().cloned().map(Record::Begin).collect();
        let mut base = self.loaded()?;
        if (&base.lineage, base.serial) != (&state.lineage, state.serial) {
            let bytes = codec::encode(state).map_err(self.writing(Item::State))?;
            base = Base::of(state, &bytes);
            if self.journal_exists() || !begun.is_empty() {
                self.extend_journal(Frame::Checkpoint(Cow::Borrowed(&base), begun.as_slice().into())).await?;
            }
            let written = self.put(Item::State, bytes).await;
            written.map_err(|fault| self.failed_write(Item::State, fault))?;
            self.base = Some(base.clone());
        }
        self.behind = false;
        self.journal = journal::start(&base, &begun).map_err(self.writing(Item::Journal))?;
        if !begun.is_empty() {
            self.put_journal(self.journal.clone()).await?;
        } else if self.journal_exists() {
            let dropped = self.drop_journal().await;
            dropped.map_err(|fault| self.failed_write(Item::Journal, fault))?;
        }
        Ok(())
    }

    fn wants_checkpoint(&self) -> bool {
        self.behind || self.has_journal() && self.journal.len() > JOURNAL_LIMIT
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        let denied = self.denied.iter().map(|why| {
            let detail = format!(
                "terrane may not use {}: {why}. It saves the whole state after each batch of results instead, and \
                 cannot name an operation that a crash interrupts.",
                self.medium.place(Item::Journal)
            );
            Diagnostic::warning("The state has no journal", detail)
        });
        denied.chain(self.medium.warning()).collect()
    }

    async fn unlock(self: Box<Self>) -> Result<(), StoreError> {
        let mut outcome = Ok(());
        for guard in &self.guards {
            let released = guard.release().await;
            outcome = outcome.and(released.map_err(|fault| StoreError::Unlock {
                place: format!("{} (lock id {})", self.medium.place(Item::State), guard.id()),
                cause: fault.into(),
            }));
        }
        outcome
    }
}
