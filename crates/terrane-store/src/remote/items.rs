//! Writes of a state and of its journal that never replace what another run has written, and that survive a lost
//! answer.

use std::borrow::Cow;
use std::sync::Arc;

use terrane_model::State;

use super::{Blob, Fault, Guard, Item, Medium};
use crate::codec;
use crate::journal::Base;

/// A workspace's two items, as this run last knew them.
pub(super) struct Items {
    pub(super) medium: Arc<dyn Medium>,
    pub(super) guards: Vec<Box<dyn Guard>>,
    pub(super) state: Blob,
    pub(super) journal: Blob,
    /// The states that this run has loaded or sent. A write that failed may have been stored all the same.
    pub(super) known: Vec<Base>,
    /// A write of the journal has failed, so its version is not known.
    journal_in_doubt: bool,
}

impl Items {
    pub(super) fn new(medium: Arc<dyn Medium>, guards: Vec<Box<dyn Guard>>) -> Self {
        let (state, journal) = Default::default();
        Self { medium, guards, state, journal, known: Vec::new(), journal_in_doubt: false }
    }

    /// Identifies `state`, which is stored as `bytes`.
    pub(super) fn base_of(&self, state: &State, bytes: &[u8]) -> Base {
        let mut bytes = Cow::Borrowed(bytes);
        if self.medium.may_reformat()
            && let Ok(mut json) = serde_json::from_slice::<serde_json::Value>(&bytes)
        {
            json.sort_all_objects();
            bytes = json.to_string().into_bytes().into();
        }
        Base::of(state, &bytes)
    }

    /// Fails if a lock is known to be lost.
    pub(super) async fn confirm(&self) -> Result<(), Fault> {
        for guard in &self.guards {
            guard.confirm().await?;
        }
        Ok(())
    }

    async fn send(&self, item: Item, bytes: &[u8], over: &Blob) -> Result<Option<String>, Fault> {
        tracing::trace!(target: "profile", bytes_written = bytes.len());
        let lock_id = self.guards.first().map(|guard| guard.id());
        self.medium.put(item, bytes, over.version.as_deref(), lock_id).await
    }

    /// Reads the state again, and says whether it is `wanted`. Fails if another program has written it.
    async fn read_back(&mut self, wanted: &Base, bytes: &[u8]) -> Result<bool, Fault> {
        let found = self.medium.get(Item::State).await?;
        let mut is_wanted = found.bytes == bytes;
        if !is_wanted && found.bytes != self.state.bytes {
            let state = codec::decode(&found.bytes).map_err(|_| Fault::Conflict)?;
            let base = self.base_of(&state, &found.bytes);
            if !self.known.contains(&base) {
                return Err(Fault::Conflict);
            }
            is_wanted = base == *wanted;
        }
        self.state = found;
        Ok(is_wanted && !self.state.torn && self.state.damage.is_none())
    }

    /// Stores `bytes`, which `base` identifies.
    pub(super) async fn put_state(&mut self, base: &Base, bytes: Vec<u8>) -> Result<(), Fault> {
        self.confirm().await?;
        if !self.known.contains(base) {
            self.known.push(base.clone());
        }
        if !self.medium.checks_versions() && self.read_back(base, &bytes).await? {
            return Ok(());
        }
        let version = match self.send(Item::State, &bytes, &self.state).await {
            Ok(version) => version,
            Err(Fault::TooLarge) => return Err(Fault::TooLarge),
            // Any refusal may be of a repeated request whose first answer was lost: GitLab takes each serial once.
            Err(fault) => match (self.read_back(base, &bytes).await, fault) {
                (Ok(true), _) => return Ok(()),
                // Only metadata has changed, or an earlier write of ours went through unanswered.
                (Ok(false), Fault::Conflict) => self.send(Item::State, &bytes, &self.state).await?,
                (Err(fault @ (Fault::Conflict | Fault::Passing(_))), _) | (_, fault) => return Err(fault),
            },
        };
        self.state = Blob { bytes, version, ..Blob::default() };
        Ok(())
    }

    pub(super) fn journal_may_exist(&self) -> bool {
        self.journal_in_doubt || !self.journal.bytes.is_empty()
    }

    /// The lock is confirmed after the reading, so the version that was read cannot be a later holder's.
    async fn prepare_journal_write(&mut self) -> Result<(), Fault> {
        if self.journal_in_doubt {
            self.journal = self.medium.get(Item::Journal).await?;
            self.journal_in_doubt = false;
        }
        self.confirm().await
    }

    pub(super) async fn put_journal(&mut self, bytes: Vec<u8>) -> Result<(), Fault> {
        self.prepare_journal_write().await?;
        // The caller may give up waiting for the answer.
        self.journal_in_doubt = true;
        let mut sent = self.send(Item::Journal, &bytes, &self.journal).await;
        if matches!(sent, Err(Fault::Conflict)) {
            sent = match self.medium.get(Item::Journal).await {
                Ok(found) if found.bytes == bytes => Ok(found.version),
                // Only metadata has changed, unless the next holder of the lock has left the same journal.
                Ok(found) if found.bytes == self.journal.bytes => {
                    self.confirm().await?;
                    self.send(Item::Journal, &bytes, &found).await
                }
                Ok(_) => Err(Fault::Conflict),
                Err(fault) => Err(fault),
            };
        }
        self.journal_in_doubt = matches!(sent, Err(Fault::Passing(_)));
        self.journal = Blob { bytes, version: sent?, ..Blob::default() };
        Ok(())
    }

    pub(super) async fn remove_journal(&mut self) -> Result<(), Fault> {
        self.prepare_journal_write().await?;
        match self.medium.remove(Item::Journal, self.journal.version.as_deref()).await {
            Ok(()) => self.journal = Blob::default(),
            // An empty journal is as good as none, and needs no right to delete.
            Err(Fault::Denied(_) | Fault::Conflict) => self.put_journal(Vec::new()).await?,
            Err(fault) => {
                self.journal_in_doubt = true;
                return Err(fault);
            }
        }
        Ok(())
    }
}
