//! Writes the journal's records and the checkpoints to the store.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use terrane_model::{Interrupted, Mode, Record, State, Store, StoreError};
use tokio::sync::{mpsc, oneshot};
use tokio::time::Instant;
use tracing::{Instrument, trace_span};

use super::pace::Pace;
use super::results::Results;
use super::retries::{Failure, Retries, no_answer};
use super::{Entry, Journal, next_version};
use crate::Engine;

/// Makes records durable. It batches whatever arrives during the previous write.
pub(crate) struct Writer<'a> {
    engine: &'a Engine,
    store: &'a mut dyn Store,
    inbox: Inbox,
    /// The last checkpoint that was attempted.
    stored: State,
    pub(crate) results: Results,
    /// How many open operations earlier runs have left.
    inherited: usize,
    /// Has one more owner for each object whose provisioners are running.
    provisioning: Arc<()>,
    /// The steps whose results count only once a checkpoint has them.
    awaiting_checkpoint: Vec<oneshot::Sender<()>>,
    pace: Pace,
    /// When the last checkpoint was made, or else when the apply began.
    checkpointed: Instant,
    /// The store has failed for good, and takes no more records.
    has_failed: bool,
    /// A write was given up without an answer. The store could still carry it out over a later one, so no later one is
    /// made.
    is_unanswered: bool,
}

struct Inbox {
    entries: mpsc::UnboundedReceiver<Entry>,
    /// Received, and not yet written.
    batch: Vec<Entry>,
}

impl Inbox {
    /// False once the journal has been dropped.
    async fn receive(&mut self) -> bool {
        self.entries.recv_many(&mut self.batch, usize::MAX).await > 0
    }
}

impl<'a> Writer<'a> {
    /// `open` are the operations that earlier runs left without an end.
    pub(crate) fn new(
        engine: &'a Engine,
        store: &'a mut dyn Store,
        stored: State,
        state: State,
        open: &[Interrupted],
    ) -> (Self, Journal) {
        let (records, entries) = mpsc::unbounded_channel();
        let journal = Journal::new(records, open);
        let writer = Self {
            engine,
            store,
            inbox: Inbox { entries, batch: Vec::new() },
            results: Results::following(&stored, state, open),
            stored,
            inherited: open.len(),
            provisioning: Arc::clone(&journal.provisioning),
            awaiting_checkpoint: Vec::new(),
            pace: Pace::default(),
            checkpointed: Instant::now(),
            has_failed: false,
            is_unanswered: false,
        };
        (writer, journal)
    }

    /// Writes records and checkpoints until the [`Journal`] is dropped. Returns the error that made the store unusable,
    /// if one did; `halt` is called at that moment.
    pub(crate) async fn serve(&mut self, halt: impl Fn()) -> Option<StoreError> {
        let mut failure = None;
        loop {
            let due = self.checkpoint_due();
            let result = tokio::select! {
                biased;
                has_batch = async { !self.inbox.batch.is_empty() || self.inbox.receive().await } => {
                    if !has_batch {
                        return failure;
                    }
                    self.append().await
                }
                () = tokio::time::sleep_until(due.unwrap_or_else(Instant::now)), if due.is_some() => {
                    self.checkpoint().await
                }
                // The checkpoint is then due sooner.
                () = self.engine.options.interrupt.requested(), if !self.interval().is_zero() => Ok(()),
            };
            if let Err(error) = result {
                failure = Some(error);
                self.has_failed = true;
                halt();
                // Dropping their senders fails the waiting steps.
                self.awaiting_checkpoint.clear();
            }
            if self.has_failed {
                keep_spare_copy(self.engine, &self.results, &self.inbox.batch);
            }
        }
    }

    fn checkpoint_due(&self) -> Option<Instant> {
        if self.has_failed {
            return None;
        }
        let earliest = self.checkpointed + self.interval();
        if self.awaiting_checkpoint.is_empty() {
            return self.pace.due().map(|due| due.max(earliest));
        }
        // The writer and the journal are the other two owners.
        let provisioning = Arc::strong_count(&self.provisioning).saturating_sub(2);
        let running = self.results.open.len().saturating_sub(self.inherited) + provisioning;
        let due = self.pace.due_while_awaited(running, self.engine.options.slots())?;
        Some(if running == 0 { due } else { due.max(earliest) })
    }

    /// The pause between checkpoints that the store asks for. An interrupted run may soon be killed, and keeps none.
    fn interval(&self) -> Duration {
        if self.engine.options.interrupt.is_requested() { Duration::ZERO } else { self.store.checkpoint_interval() }
    }

    /// Writes the received records, and lets their steps go on, or has them wait for a checkpoint.
    async fn append(&mut self) -> Result<(), StoreError> {
        let (records, waiting): (Vec<_>, Vec<_>) =
            self.inbox.batch.drain(..).map(|entry| (entry.record, (entry.journalled, entry.shared))).unzip();
        for record in records.iter() {
            self.results.apply_record(record);
        }
        // The results stay in memory, for the last checkpoint or for the caller to rescue.
        if self.has_failed {
            return Ok(());
        }
        let span = trace_span!(target: "profile", "work", what = "Write the journal");
        self.write(Duration::ZERO, &records, |store, records| store.append(records)).instrument(span).await?;
        self.pace.note(records.iter().any(|record| matches!(record, Record::End { .. })));

        // A journal that wants a checkpoint may not have taken the batch.
        let is_journalled = !self.store.wants_checkpoint();
        let is_shared = self.store.has_shared_journal();
        for (record, (journalled, shared)) in records.iter().zip(waiting) {
            if let Some(journalled) = journalled {
                self.confirm_or_hold(journalled, is_journalled);
            }
            self.confirm_or_hold(shared, is_journalled && (is_shared || !changes_an_object(record)));
        }
        if is_journalled && is_shared {
            self.results.note_journalled();
        }
        if !is_journalled || self.checkpoint_due().is_some_and(|due| due <= Instant::now()) {
            self.checkpoint().await?;
        }
        Ok(())
    }

    fn confirm_or_hold(&mut self, step: oneshot::Sender<()>, is_done: bool) {
        if is_done {
            step.send(()).unwrap_or(());
        } else {
            self.awaiting_checkpoint.push(step);
        }
    }

    /// Stores the whole state, and lets the steps that waited for it go on.
    pub(crate) async fn checkpoint(&mut self) -> Result<(), StoreError> {
        next_version(&self.stored, &mut self.results.state)?;
        if self.store.is_outdated() {
            self.results.state.serial = self.stored.serial + 1;
        }
        let open: Vec<_> = self.results.open.values().cloned().collect();
        let next = (self.results.state.clone(), open);
        self.results.since.attempts.push((next.0.serial, self.results.since.records.len()));
        let pace = Pace::after(&next.0);
        let span = trace_span!(target: "profile", "work", what = "Write the state");
        let writing = self.write(pace.slowest_upload(), &next, |store, (state, open)| store.checkpoint(state, open));
        let written = writing.instrument(span).await;
        // A write that fails may have been stored, so other content can never have its serial.
        let (attempted, open) = next;
        self.stored = attempted;
        written?;

        self.results = Results::following(&self.stored, std::mem::take(&mut self.results.state), &open);
        if self.store.has_shared_journal() {
            self.results.note_journalled();
        }
        self.pace = pace;
        self.checkpointed = Instant::now();
        for shared in self.awaiting_checkpoint.drain(..) {
            shared.send(()).unwrap_or(());
        }
        Ok(())
    }

    /// Makes one write, with retries. Once an attempt has failed or hangs, the results go to the spare copy, as do
    /// those that arrive meanwhile.
    async fn write<T>(
        &mut self,
        upload: Duration,
        data: &T,
        write: impl for<'b> Fn(&'b mut dyn Store, &'b T) -> BoxFuture<'b, Result<(), StoreError>>,
    ) -> Result<(), StoreError> {
        let Self { engine, store, inbox, results, has_failed, is_unanswered, .. } = self;
        if *is_unanswered {
            return Err(no_answer());
        }
        let retries = Retries::new(engine, if *has_failed { Duration::ZERO } else { engine.store_timeout }, upload);
        let copying = async {
            retries.in_doubt().await;
            keep_spare_copy(engine, results, &inbox.batch);
            while inbox.receive().await {
                keep_spare_copy(engine, results, &inbox.batch);
            }
            std::future::pending::<Infallible>().await
        };
        let written = tokio::select! {
            biased;
            written = retries.run(*store, data, write) => written,
            never = copying => match never {},
        };
        *is_unanswered = matches!(written, Err(Failure::Unanswered(_)));
        written.map_err(|(Failure::Answered(error) | Failure::Unanswered(error))| error)?;
        if let Some(spare) = &engine.spare_copy {
            spare.remove();
        }
        Ok(())
    }
}

/// Copies the results and the `waiting` records to the spare copy, if a change to a managed object is stored nowhere
/// else.
fn keep_spare_copy(engine: &Engine, results: &Results, waiting: &[Entry]) {
    let Some(spare) = &engine.spare_copy else { return };
    let mut results = results.clone();
    for entry in waiting.iter() {
        results.apply_record(&entry.record);
    }
    let unsaved = results.unsaved();
    if unsaved.records.iter().skip(unsaved.journalled).any(changes_an_object) {
        spare.write(&unsaved);
    }
}

fn changes_an_object(record: &Record) -> bool {
    let Record::End { writes, .. } = record else { return false };
    writes.iter().any(|(addr, _)| addr.instance.resource.mode == Mode::Managed)
}
