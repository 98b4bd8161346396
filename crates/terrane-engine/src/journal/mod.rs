//! Makes the results of an apply durable as they come, and folds them into checkpoints.

mod pace;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures_util::future::BoxFuture;
use sha2::{Digest, Sha256};
use terrane_model::{
    Event, Interrupted, Mode, ObjectAddr, Operation, OperationId, Record, State, Store, StoreError, StoredObject,
};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tracing::{Instrument, trace_span};

use self::pace::Pace;
use crate::Engine;
use crate::divergence::Unsaved;
use crate::session::{Failed, Outcome};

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
        let unused = open.iter().map(|begun| begun.id.0.saturating_add(1)).max().unwrap_or(0);
        // A rescued state is merged with the journals of other runs, so their ids must not meet.
        let first_id = unused.saturating_add(getrandom::u32().unwrap_or_default().into());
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
    /// How many of those earlier runs have left.
    inherited: usize,
    /// What has happened since the last checkpoint that the store confirmed. Its `state` is filled in at the end.
    since: Unsaved,
    /// The objects that it has written.
    touched: HashSet<ObjectAddr>,
    /// The steps whose results count only once a checkpoint has them.
    held: Vec<oneshot::Sender<()>>,
    pace: Pace,
    /// The store has failed for good, and takes no more records.
    has_failed: bool,
}

impl<'a> Writer<'a> {
    pub(crate) fn new(
        engine: &'a Engine,
        store: &'a mut dyn Store,
        stored: State,
        state: State,
        open: &[Interrupted],
    ) -> Self {
        Self {
            engine,
            store,
            since: Unsaved::following(&stored, open),
            stored,
            state,
            open: open.iter().map(|begun| (begun.id, begun.clone())).collect(),
            inherited: open.len(),
            touched: HashSet::new(),
            held: Vec::new(),
            pace: Pace::default(),
            has_failed: false,
        }
    }

    /// Serves the journal until it is dropped. Returns the error that made the store unusable, if one did; `halt` is
    /// called at that moment.
    pub(crate) async fn serve(
        &mut self,
        mut entries: mpsc::UnboundedReceiver<Entry>,
        halt: impl Fn(),
    ) -> Option<StoreError> {
        let (mut batch, mut failure) = (Vec::new(), None);
        loop {
            let due = self.checkpoint_due();
            let result = tokio::select! {
                biased;
                received = entries.recv_many(&mut batch, usize::MAX) => match received {
                    0 => return failure,
                    _ => self.append(std::mem::take(&mut batch)).await,
                },
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.checkpoint().await
                }
            };
            if let Err(error) = result {
                failure = Some(error);
                self.has_failed = true;
                halt();
                self.held.clear();
            }
        }
    }

    fn checkpoint_due(&self) -> Option<Instant> {
        if self.has_failed {
            return None;
        }
        if self.held.is_empty() {
            return self.pace.due();
        }
        let running = self.open.len().saturating_sub(self.inherited);
        self.pace.due_while_awaited(running, self.engine.surroundings.parallelism.get())
    }

    async fn append(&mut self, batch: Vec<Entry>) -> Result<(), StoreError> {
        let (records, waiting): (Vec<_>, Vec<_>) = batch.into_iter().map(|entry| (entry.record, entry.durable)).unzip();
        records.iter().for_each(|record| self.absorb(record));
        if self.has_failed {
            return Ok(());
        }
        let span = trace_span!(target: "profile", "work", what = "Write the journal");
        with_retries(self.engine, self.engine.patience, self.store, &records, |store, records| store.append(records))
            .instrument(span)
            .await?;
        self.pace.note(records.iter().any(|record| matches!(record, Record::End { .. })));

        // A journal that wants a checkpoint may not have taken the batch.
        let is_kept = !self.store.wants_checkpoint();
        let is_shared = self.store.has_shared_journal();
        for (record, durable) in records.iter().zip(waiting) {
            if is_kept && (is_shared || !changes_an_object(record)) {
                durable.send(()).unwrap_or(());
            } else {
                self.held.push(durable);
            }
        }
        if is_kept && is_shared {
            self.since.journalled = self.since.records.len();
        }
        if !is_kept || self.checkpoint_due().is_some_and(|due| due <= Instant::now()) {
            self.checkpoint().await?;
        }
        Ok(())
    }

    fn absorb(&mut self, record: &Record) {
        match record {
            Record::Begin(begun) => drop(self.open.insert(begun.id, begun.clone())),
            Record::End { id, writes } => {
                id.iter().for_each(|id| drop(self.open.remove(id)));
                for (addr, object) in writes {
                    if self.touched.insert(addr.clone()) {
                        self.since.before.write(addr.clone(), self.state.objects.get(addr).cloned());
                    }
                    self.state.write(addr.clone(), object.clone());
                }
            }
        }
        self.since.records.push(record.clone());
    }

    /// Stops naming the interrupted operations that fail `keep`.
    pub(crate) fn retain_open(&mut self, keep: impl Fn(&Interrupted, &State) -> bool) {
        let dropped: Vec<_> = self.open.values().filter(|begun| !keep(begun, &self.state)).map(|it| it.id).collect();
        for id in dropped {
            self.absorb(&Record::End { id: Some(id), writes: Vec::new() });
        }
    }

    pub(crate) async fn checkpoint(&mut self) -> Result<(), StoreError> {
        next_version(&self.stored, &mut self.state)?;
        let open: Vec<_> = self.open.values().cloned().collect();
        // A write that fails may have been stored, so other content can never have its serial.
        self.stored = self.state.clone();
        self.since.attempts.push((self.stored.serial, self.since.records.len()));
        let patience = if self.has_failed { Duration::ZERO } else { self.engine.patience };
        let next = (&self.stored, open);
        let span = trace_span!(target: "profile", "work", what = "Write the state");
        with_retries(self.engine, patience, self.store, &next, |store, (state, open)| store.checkpoint(state, open))
            .instrument(span)
            .await?;

        self.since = Unsaved::following(&self.stored, &next.1);
        if self.store.has_shared_journal() {
            self.since.journalled = self.since.records.len();
        }
        self.touched.clear();
        self.pace = Pace::after(&self.stored);
        self.held.drain(..).for_each(|durable| durable.send(()).unwrap_or(()));
        Ok(())
    }

    /// What the store has not confirmed in a checkpoint.
    pub(crate) fn unsaved(&self) -> Unsaved {
        Unsaved { state: self.state.clone(), ..self.since.clone() }
    }
}

impl Unsaved {
    /// Nothing has happened since `checkpoint` yet.
    fn following(checkpoint: &State, open: &[Interrupted]) -> Self {
        let before = State {
            lineage: checkpoint.lineage.clone(),
            serial: checkpoint.serial,
            outputs: checkpoint.outputs.clone(),
            ..State::default()
        };
        let records = open.iter().cloned().map(Record::Begin).collect();
        Self { state: State::default(), before, records, journalled: 0, attempts: Vec::new() }
    }
}

fn changes_an_object(record: &Record) -> bool {
    let Record::End { writes, .. } = record else { return false };
    writes.iter().any(|(addr, _)| addr.instance.resource.mode == Mode::Managed)
}

/// Repeats a write that fails, as the fault may pass. A store that is away gets `patience`, until the run is stopped.
async fn with_retries<T>(
    engine: &Engine,
    patience: Duration,
    store: &mut dyn Store,
    data: &T,
    write: impl for<'a> Fn(&'a mut dyn Store, &'a T) -> BoxFuture<'a, Result<(), StoreError>>,
) -> Result<(), StoreError> {
    let (interrupt, began) = (&engine.surroundings.interrupt, Instant::now());
    let attempts = async {
        let mut attempt = 0;
        loop {
            let written = write(store, data).await;
            let is_patient = began.elapsed() < patience && !interrupt.is_stopping();
            // A request to a server takes seconds to fail, and a run that is stopped has few to keep its results in.
            let is_short_of_time = interrupt.is_stopping() && began.elapsed() > RETRIES[RETRIES.len() - 1];
            match &written {
                Err(StoreError::Away { place, .. }) if is_patient => {
                    if attempt == 1 {
                        let awaited = "the backend, which is unavailable".into();
                        engine.surroundings.observer.event(Event::Waiting { object: place.clone(), awaited });
                    }
                }
                Err(StoreError::Away { .. } | StoreError::Write { .. })
                    if attempt < RETRIES.len() && !is_short_of_time => {}
                _ => return written,
            }
            tokio::time::sleep(RETRIES[attempt.min(RETRIES.len() - 1)]).await;
            attempt += 1;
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
