//! What an apply has done so far, and how much of it the store has confirmed.

use std::collections::{BTreeMap, HashSet};

use terrane_model::{Interrupted, ObjectAddr, OperationId, Record, State};

use crate::divergence::Unsaved;

#[derive(Clone)]
pub(crate) struct Results {
    /// With every result so far.
    pub(crate) state: State,
    /// The operations that have begun and not ended, those of earlier runs too.
    pub(super) open: BTreeMap<OperationId, Interrupted>,
    /// What has happened since the last checkpoint that the store confirmed. Its `state` is filled in on demand.
    pub(super) since: Unsaved,
    /// The objects that have been written since that checkpoint, whose old values are in `since.before`.
    touched: HashSet<ObjectAddr>,
}

impl Results {
    /// The results just after the store has confirmed `checkpoint`.
    pub(super) fn following(checkpoint: &State, state: State, open: &[Interrupted]) -> Self {
        let before = State {
            lineage: checkpoint.lineage.clone(),
            serial: checkpoint.serial,
            outputs: checkpoint.outputs.clone(),
            ..State::default()
        };
        let records = open.iter().cloned().map(Record::Begin).collect();
        Self {
            state,
            open: open.iter().map(|begun| (begun.id, begun.clone())).collect(),
            since: Unsaved { state: State::default(), before, records, journalled: 0, attempts: Vec::new() },
            touched: HashSet::new(),
        }
    }

    /// Applies a record to the state and to the open operations.
    pub(super) fn apply_record(&mut self, record: &Record) {
        match record {
            Record::Begin(begun) => {
                self.open.insert(begun.id, begun.clone());
            }
            Record::End { id, writes } => {
                if let Some(id) = id {
                    self.open.remove(id);
                }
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

    /// Notes that a journal in the backend has every record so far.
    pub(super) fn note_journalled(&mut self) {
        self.since.journalled = self.since.records.len();
    }

    /// Ends the open operations that fail `keep`, so that later plans no longer warn of them.
    pub(crate) fn retain_open(&mut self, keep: impl Fn(&Interrupted, &State) -> bool) {
        let dropped: Vec<_> = self.open.values().filter(|begun| !keep(begun, &self.state)).map(|it| it.id).collect();
        for id in dropped {
            self.apply_record(&Record::End { id: Some(id), writes: Vec::new() });
        }
    }

    /// What the store has not confirmed in a checkpoint.
    pub(crate) fn unsaved(&self) -> Unsaved {
        Unsaved { state: self.state.clone(), ..self.since.clone() }
    }
}
