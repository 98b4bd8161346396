//! Makes the results of an apply durable as they come, and folds them into checkpoints.

mod pace;
mod results;
mod retries;
mod writer;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use sha2::{Digest, Sha256};
use terrane_model::{Interrupted, ObjectAddr, Operation, OperationId, Record, State, StoreError, StoredObject};
use tokio::sync::{mpsc, oneshot};

pub(crate) use self::writer::Writer;
use crate::divergence::Unsaved;
use crate::session::{Failed, Outcome};

/// Holds an apply's results while its store does not take them, in case the process is killed before it gives up.
pub trait SpareCopy: Send + Sync {
    /// Replaces the copy.
    fn write(&self, unsaved: &Unsaved);

    /// Removes the copy. It is called after each write that the store has taken, so it must cost nothing if there is
    /// none.
    fn remove(&self);
}

pub(crate) type Writes = Vec<(ObjectAddr, Option<Arc<StoredObject>>)>;

/// A digest of the journal, by which an apply tells that its plan is stale. An operation that has only begun counts
/// too: a plan from before it has neither warned of it nor refreshed its object.
pub(crate) fn digest(journal: &[Record]) -> String {
    if journal.is_empty() {
        return String::new();
    }
    hex::encode(Sha256::digest(serde_json::to_vec(journal).unwrap_or_default()))
}

/// Gives `next` the lineage and the serial with which it follows `stored`. The serial grows if the content differs.
pub fn next_version(stored: &State, next: &mut State) -> Result<(), StoreError> {
    next.serial = stored.serial + u64::from(stored.serial == 0 || !next.same_content(stored));
    next.lineage.clone_from(&stored.lineage);
    if next.lineage.is_empty() {
        let mut bytes = [0; 16];
        let failed = |cause: getrandom::Error| StoreError::Write {
            place: "a new lineage".into(),
            cause: cause.to_string().into(),
        };
        getrandom::fill(&mut bytes).map_err(failed)?;
        next.lineage = [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| hex::encode(&bytes[part])).join("-");
    }
    Ok(())
}

/// The handle through which steps send records to the [`Writer`]. Each call returns once its record is durable.
pub(crate) struct Journal {
    records: mpsc::UnboundedSender<Entry>,
    next_id: AtomicU64,
    provisioning: Arc<()>,
}

/// A record on its way to the [`Writer`], with the steps that wait for it. A sender that is dropped means failure.
struct Entry {
    record: Record,
    /// Signalled once any journal has the record, even one in the working directory.
    journalled: Option<oneshot::Sender<()>>,
    /// Signalled once a run on another machine would find the result too.
    shared: oneshot::Sender<()>,
}

/// While it lives, an object's provisioners count as an operation that is running.
pub(crate) struct Provisioning {
    _counted: Arc<()>,
}

impl Journal {
    fn new(records: mpsc::UnboundedSender<Entry>, open: &[Interrupted]) -> Self {
        let unused = open.iter().map(|begun| begun.id.0.saturating_add(1)).max().unwrap_or(0);
        // Ids start at a random number, because a rescued state is merged with the journals of other runs, whose ids
        // must differ.
        let first_id = unused.saturating_add(getrandom::u32().unwrap_or_default().into());
        Self { records, next_id: AtomicU64::new(first_id), provisioning: Arc::default() }
    }

    /// Gives an operation its id.
    pub(crate) fn operation(&self, object: &ObjectAddr, operation: Operation) -> Interrupted {
        Interrupted::new(OperationId(self.next_id.fetch_add(1, Ordering::Relaxed)), object.clone(), operation)
    }

    /// Records that a provider is about to be called. The operation needs an end even if this fails.
    pub(crate) async fn begin(&self, operation: Interrupted) -> Outcome<()> {
        self.write(Record::Begin(operation)).await
    }

    /// Notes a result. Even if this fails, the result reaches the final state.
    pub(crate) async fn end(&self, id: Option<OperationId>, writes: Writes) -> Outcome<()> {
        self.write(Record::End { id, writes }).await
    }

    /// Records the create of an object whose provisioners come next. Unlike [`Self::end`], it does not wait for a
    /// checkpoint, as the create is not reported as finished yet. The provisioners keep the object's slot, so waiting
    /// would send a backend without a journal the whole state for every few objects.
    pub(crate) async fn end_before_provisioners(&self, id: OperationId, writes: Writes) -> Outcome<Provisioning> {
        let provisioning = Provisioning { _counted: Arc::clone(&self.provisioning) };
        let (journalled, confirmation) = oneshot::channel();
        let record = Record::End { id: Some(id), writes };
        // Nothing waits on `shared`. The writer still holds it like any other, and so checkpoints as soon as for any
        // result.
        let entry = Entry { record, journalled: Some(journalled), shared: oneshot::channel().0 };
        self.records.send(entry).map_err(|_| Failed)?;
        confirmation.await.map(|()| provisioning).map_err(|_| Failed)
    }

    async fn write(&self, record: Record) -> Outcome<()> {
        let (shared, confirmation) = oneshot::channel();
        self.records.send(Entry { record, journalled: None, shared }).map_err(|_| Failed)?;
        confirmation.await.map_err(|_| Failed)
    }
}
