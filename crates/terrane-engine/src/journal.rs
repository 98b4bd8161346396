//! Makes the results of an apply durable as they come, and folds them into checkpoints.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};
use terrane_model::{Interrupted, ObjectAddr, Operation, OperationId, Record, State, Store, StoreError, StoredObject};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tracing::{Instrument, trace_span};

use crate::Engine;
use crate::session::{Failed, Outcome};

/// Other tools see only checkpoints, so one is made whenever results have waited this long for more.
const QUIET: Duration = Duration::from_secs(2);
/// The pauses between attempts at a write. The last is repeated while there is patience.
const RETRIES: [Duration; 3] = [Duration::from_millis(100), Duration::from_millis(500), Duration::from_secs(2)];

pub(crate) type Writes = Vec<(ObjectAddr, Option<Arc<StoredObject>>)>;

/// Identifies what a journal holds. An operation that has only begun counts too: a plan from before it has neither
/// named it nor read its object afresh.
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

/// The steps' end of the journal. Each call returns once its record is durable.
pub(crate) struct Journal {
    records: mpsc::UnboundedSender<Entry>,
    next_id: AtomicU64,
}

pub(crate) struct Entry {
    record: Record,
    durable: oneshot::Sender<()>,
}

impl Journal {
    /// `open` are the operations that earlier runs left without an end.
    pub(crate) fn new(open: &[Interrupted]) -> (Self, mpsc::UnboundedReceiver<Entry>) {
        let (records, entries) = mpsc::unbounded_channel();
        let first_id = open.iter().map(|begun| begun.id.0.saturating_add(1)).max().unwrap_or(0);
        (Self { records, next_id: AtomicU64::new(first_id) }, entries)
    }

    /// Gives an operation its id.
    pub(crate) fn operation(&self, object: &ObjectAddr, operation: Operation) -> Interrupted {
        Interrupted::new(OperationId(self.next_id.fetch_add(1, Ordering::Relaxed)), object.clone(), operation)
    }

    /// Notes that a runtime is about to be called. The operation needs an end even if this fails.
    pub(crate) async fn begin(&self, operation: Interrupted) -> Outcome<()> {
        self.write(Record::Begin(operation)).await
    }

    /// Notes a result. Even if this fails, the result reaches the final state.
    pub(crate) async fn end(&self, id: Option<OperationId>, writes: Writes) -> Outcome<()> {
        self.write(Record::End { id, writes }).await
    }

    async fn write(&self, record: Record) -> Outcome<()> {
        let (durable, confirmation) = oneshot::channel();
        self.records.send(Entry { record, durable }).map_err(|_| Failed)?;
        confirmation.await.map_err(|_| Failed)
    }
}

/// The store's end of the journal: it batches whatever arrives during the previous write.
pub(crate) struct Writer<'a> {
    engine: &'a Engine,
    store: &'a mut dyn Store,
    /// The last checkpoint that was attempted.
    stored: State,
    /// With every result so far.
    pub(crate) state: State,
    open: BTreeMap<OperationId, Interrupted>,
    /// Why the store takes no more records.
    failure: Option<StoreError>,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        store: &'a mut dyn Store,
        stored: State,
        state: State,
        open: &[Interrupted],
    ) -> Self {
        let open = open.iter().map(|begun| (begun.id, begun.clone())).collect();
        Self { engine, store, stored, state, open, failure: None }
    }

    /// Serves the journal until it is dropped. Returns the error that made the store unusable, if one did; `halt` is
    /// called at that moment.
    pub(crate) async fn serve(
        &mut self,
        mut entries: mpsc::UnboundedReceiver<Entry>,
        halt: impl Fn(),
    ) -> Option<StoreError> {
        let mut batch = Vec::new();
        let mut behind = false;
        loop {
            let result = tokio::select! {
                received = entries.recv_many(&mut batch, usize::MAX) => match received {
                    0 => return self.failure.take(),
                    _ => self.append(std::mem::take(&mut batch), &mut behind).await,
                },
                () = tokio::time::sleep(QUIET), if behind && self.failure.is_none() => {
                    behind = false;
                    self.checkpoint().await
                }
            };
            if let Err(error) = result {
                self.failure = Some(error);
                halt();
            }
        }
    }

    async fn append(&mut self, batch: Vec<Entry>, behind: &mut bool) -> Result<(), StoreError> {
        let (records, waiting): (Vec<_>, Vec<_>) = batch.into_iter().map(|entry| (entry.record, entry.durable)).unzip();
        for record in &records {
            self.absorb(record);
            *behind |= matches!(record, Record::End { .. });
        }
        if self.failure.is_some() {
            return Ok(());
        }
        let span = trace_span!(target: "profile", "work", what = "Write the journal");
        with_retries(self.engine, self.store, &records, |store, records| store.append(records))
            .instrument(span)
            .await?;
        // A store without a journal has kept nothing yet.
        if self.store.wants_checkpoint() {
            *behind = false;
            self.checkpoint().await?;
        }
        waiting.into_iter().for_each(|durable| durable.send(()).unwrap_or(()));
        Ok(())
    }

    fn absorb(&mut self, record: &Record) {
        match record {
            Record::Begin(begun) => drop(self.open.insert(begun.id, begun.clone())),
            Record::End { id, writes } => {
                id.iter().for_each(|id| drop(self.open.remove(id)));
                writes.iter().for_each(|(addr, object)| self.state.write(addr.clone(), object.clone()));
            }
        }
    }

    /// Stops naming the interrupted operations that fail `keep`.
    pub(crate) fn retain_open(&mut self, keep: impl Fn(&Interrupted, &State) -> bool) {
        self.open.retain(|_, begun| keep(begun, &self.state));
    }

    pub(crate) async fn checkpoint(&mut self) -> Result<(), StoreError> {
        next_version(&self.stored, &mut self.state)?;
        let open: Vec<_> = self.open.values().cloned().collect();
        // A write that fails may have been stored, so other content can never have its serial.
        self.stored = self.state.clone();
        let next = (&self.stored, open);
        let span = trace_span!(target: "profile", "work", what = "Write the state");
        let write = with_retries(self.engine, self.store, &next, |store, (state, open)| store.checkpoint(state, open));
        write.instrument(span).await
    }
}

/// Repeats a write that fails, as the fault may pass.
async fn with_retries<T>(
    engine: &Engine,
    store: &mut dyn Store,
    data: &T,
    write: impl for<'a> Fn(&'a mut dyn Store, &'a T) -> BoxFuture<'a, Result<(), StoreError>>,
) -> Result<(), StoreError> {
    let (interrupt, began) = (&engine.surroundings.interrupt, Instant::now());
    let attempts = async {
        let mut pauses = RETRIES.into_iter();
        loop {
            let written = write(store, data).await;
            let is_patient = began.elapsed() < engine.patience && !interrupt.is_stopping();
            let pause = match &written {
                Err(StoreError::Away { .. }) if is_patient => pauses.next().or(RETRIES.last().copied()),
                Err(StoreError::Away { .. } | StoreError::Write { .. }) => pauses.next(),
                _ => None,
            };
            let Some(pause) = pause else { return written };
            tokio::time::sleep(pause).await;
        }
    };
    tokio::select! {
        biased;
        () = interrupt.abandoned() => {
            Err(StoreError::Away { place: "the state".into(), cause: "the run was told not to wait for it".into() })
        }
        written = attempts => written,
    }
}
