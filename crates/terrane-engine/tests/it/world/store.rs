//! A store in memory, which can start to fail at any write.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use terrane_model::{Interrupted, Record, State, Store, StoreError, Stored};

/// Clones share their contents.
#[derive(Clone, Default)]
pub(crate) struct Memory(Arc<Mutex<Inner>>);

#[derive(Default)]
struct Inner {
    stored: Stored,
    /// How many more writes succeed, if not all.
    writes_left: Option<usize>,
    objects_written: usize,
    has_local_journal: bool,
}

impl Memory {
    pub(crate) fn stored(&self) -> Stored {
        self.0.lock().stored.clone()
    }

    pub(crate) fn fail_after(&self, writes: Option<usize>) {
        self.0.lock().writes_left = writes;
    }

    /// As the `http` backend, whose journal no other run sees.
    pub(crate) fn keep_journal_locally(&self) {
        self.0.lock().has_local_journal = true;
    }

    /// In records and checkpoints together.
    pub(crate) fn objects_written(&self) -> usize {
        self.0.lock().objects_written
    }

    fn write(&self, objects: usize, change: impl FnOnce(&mut Stored)) -> Result<(), StoreError> {
        let mut inner = self.0.lock();
        if inner.writes_left == Some(0) {
            return Err(StoreError::Unavailable { place: "memory".into(), cause: "it does not answer".into() });
        }
        inner.writes_left = inner.writes_left.map(|left| left - 1);
        inner.objects_written += objects;
        change(&mut inner.stored);
        Ok(())
    }
}

#[async_trait]
impl Store for Memory {
    async fn load(&mut self) -> Result<Stored, StoreError> {
        Ok(self.stored())
    }

    async fn append(&mut self, batch: &[Record]) -> Result<(), StoreError> {
        self.write(batch.len(), |stored| stored.journal.extend_from_slice(batch))
    }

    async fn checkpoint(&mut self, state: &State, open: &[Interrupted]) -> Result<(), StoreError> {
        let journal = open.iter().cloned().map(Record::Begin).collect();
        self.write(state.objects.len(), |stored| *stored = Stored { state: state.clone(), journal })
    }

    fn wants_checkpoint(&self) -> bool {
        let stored = &self.0.lock().stored;
        stored.journal.len() > 32 + 2 * stored.state.objects.len()
    }

    fn has_shared_journal(&self) -> bool {
        !self.0.lock().has_local_journal
    }

    async fn unlock(self: Box<Self>) -> Result<(), StoreError> {
        Ok(())
    }
}
