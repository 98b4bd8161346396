//! Compares what a run could not save with what is stored now.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use terrane_model::{
    InstanceAddr, Interrupted, Mode, ObjectAddr, OperationId, Record, Recovered, State, Stored, StoredObject,
};

use super::{Divergence, InstanceHistory, Side, same_record, writes_in};

/// The results of a run whose store failed: a journal, with what is needed of the checkpoint that it follows.
#[derive(Clone, Debug)]
pub struct Unsaved {
    /// The state with every result of the run.
    pub state: State,
    /// The last checkpoint that the store confirmed, with only the objects that `records` write.
    pub before: State,
    /// What happened since, after the operations that were open then.
    pub records: Vec<Record>,
    /// How many of them a journal in the backend has confirmed.
    pub journalled: usize,
    /// The later checkpoints, which may have been stored although they failed: the serial of each, and how many
    /// records it has.
    pub attempts: Vec<(u64, usize)>,
}

impl Unsaved {
    /// Whether some of the records are not in the backend's journal, and so would be lost with this.
    pub fn exceeds_journal(&self) -> bool {
        self.journalled < self.records.len()
    }

    /// Whether `state` still has what the records wrote. Both come from a file that a user may have edited.
    pub fn is_consistent(&self) -> bool {
        let last: BTreeMap<_, _> = writes_in(&self.records).collect();
        let mut managed = last.into_iter().filter(|(addr, _)| addr.instance.resource.mode == Mode::Managed);
        managed.all(|(addr, object)| same_record(object.map(|it| &**it), self.state.objects.get(addr).map(|it| &**it)))
    }

    /// Whether this run wrote `checkpoint`. A serial cannot tell, as another run takes the same next one.
    fn wrote(&self, checkpoint: &State) -> bool {
        let all = self.attempts.iter().copied().chain([(self.before.serial, 0)]);
        let mut candidates = all.filter(|(serial, _)| *serial == checkpoint.serial);
        let has_our_outputs = [&self.before.outputs, &self.state.outputs].contains(&&checkpoint.outputs);
        has_our_outputs && candidates.any(|(_, count)| same_objects(&self.after(count), checkpoint))
    }

    /// The objects as they were after the first `count` records.
    fn after(&self, count: usize) -> State {
        let mut state = self.state.clone();
        for (addr, _) in writes_in(&self.records) {
            state.write(addr.clone(), self.before.objects.get(addr).cloned());
        }
        for (addr, object) in writes_in(&self.records[..count.min(self.records.len())]) {
            state.write(addr.clone(), object.cloned());
        }
        state
    }

    /// Whether every result in `journal` is one of this run's.
    fn includes(&self, journal: &[Record]) -> bool {
        let mut ours = HashMap::<_, Vec<_>>::new();
        for (addr, object) in writes_in(&self.records) {
            ours.entry(addr).or_default().push(object);
        }
        writes_in(journal).all(|(addr, object)| ours.get(addr).is_some_and(|all| all.contains(&object)))
    }

    fn open(&self) -> Vec<Interrupted> {
        Stored { state: self.state.clone(), journal: self.records.clone() }.recover().interrupted
    }
}

fn same_objects(a: &State, b: &State) -> bool {
    let is_in_b = |(addr, object): (&ObjectAddr, &Arc<StoredObject>)| {
        same_record(Some(object), b.objects.get(addr).map(|it| &**it))
    };
    a.managed().count() == b.managed().count() && a.managed().all(is_in_b)
}

fn begun_in(records: &[Record]) -> HashSet<OperationId> {
    records.iter().filter_map(|record| if let Record::Begin(begun) = record { Some(begun.id) } else { None }).collect()
}

impl Divergence {
    /// Compares `unsaved` with `stored`. Absent if the journal has `diverged` with the results of yet another run,
    /// which must be recovered first.
    pub fn of_unsaved(stored: &Stored, diverged: bool, unsaved: &Unsaved) -> Option<Self> {
        let is_our_journal = unsaved.includes(&stored.journal);
        if diverged && !is_our_journal {
            return None;
        }
        if stored.state.lineage != unsaved.state.lineage {
            // The state has been lost or replaced. A journal of ours that is left says nothing new.
            let journal = if diverged { Vec::new() } else { stored.journal.clone() };
            let mut divergence =
                Self::of_state(&Stored { state: stored.state.clone(), journal }, false, &unsaved.state)?;
            divergence.add_open(unsaved.open());
            return Some(divergence);
        }
        let Recovered { state: replayed, interrupted: mut open, .. } = stored.recover();
        let is_our_checkpoint = unsaved.wrote(&stored.state);
        // A later run has replayed the records that the backend's journal had confirmed, and may have changed those
        // objects again.
        let handed_over = if diverged || is_our_checkpoint { 0 } else { unsaved.journalled.min(unsaved.records.len()) };
        let handed_over = &unsaved.records[..handed_over];

        let mut histories = InstanceHistory::of_each(&unsaved.records);
        for (addr, object) in writes_in(&unsaved.records) {
            if let Some(history) = histories.get_mut(&addr.instance) {
                history.earlier.extend(object.into_iter().chain(unsaved.before.objects.get(addr)).cloned());
            }
        }
        for (addr, object) in writes_in(handed_over) {
            if let Some(history) = histories.get_mut(&addr.instance) {
                history.may_have_left |= addr.deposed.is_none() && object.is_some();
            }
        }
        let state = if diverged { stored.state.clone() } else { replayed };
        histories.retain(|_, history| !history.is_in(&state));

        let ours = begun_in(&unsaved.records);
        let still_open = unsaved.open();
        open.retain(|begun| !ours.contains(&begun.id) || still_open.iter().any(|it| it.id == begun.id));
        let mut divergence = Self::compare(state, !(is_our_checkpoint && is_our_journal), histories);
        divergence.set_open(open, diverged);
        let handed_over = begun_in(handed_over);
        divergence.add_open(still_open.into_iter().filter(|begun| !handed_over.contains(&begun.id)).collect());
        divergence.rest = Some((unsaved.before.clone(), unsaved.state.clone()));
        Some(divergence)
    }

    /// Like [`Self::of_unsaved`], for a rescued state that does not say which checkpoint it follows, such as OpenTofu's
    /// `errored.tfstate`. Nothing then tells who changed an object, so none is dropped unasked, and two different
    /// records at one address are a conflict.
    pub fn of_state(stored: &Stored, diverged: bool, rescued: &State) -> Option<Self> {
        if diverged {
            return None;
        }
        let Recovered { mut state, interrupted, .. } = stored.recover();
        let is_same_lineage = state.lineage == rescued.lineage;
        let is_newer = is_same_lineage && rescued.serial > state.serial;
        // The backend has lost the state.
        let is_blank = !is_same_lineage && state.managed().next().is_none();

        let mut histories = BTreeMap::<InstanceAddr, InstanceHistory>::new();
        for (addr, object) in rescued.managed() {
            let history = histories.entry(addr.instance.clone()).or_default();
            history.writes.insert(addr.clone(), Some(Arc::clone(object)));
            history.created = is_newer || !state.objects.contains_key(&addr.instance.current());
            history.may_have_left = !is_newer;
        }
        if is_newer {
            for (addr, _) in state.managed() {
                let absent = || InstanceHistory {
                    writes: [(addr.clone(), None)].into(),
                    is_only_absent: true,
                    ..InstanceHistory::default()
                };
                histories.entry(addr.instance.clone()).or_insert_with(absent);
            }
        }
        histories.retain(|_, history| !history.is_in(&state));
        let mut before = State::default();
        if is_blank {
            before = state.clone();
            state.lineage.clone_from(&rescued.lineage);
        }
        let mut divergence = Self::compare(state, !is_blank, histories);
        divergence.open = interrupted;
        if is_blank || is_newer {
            divergence.rest = Some((before, rescued.clone()));
        }
        Some(divergence)
    }

    /// Whether the state lacks something that must not be forgotten.
    pub fn has_unsaved_results(&self) -> bool {
        self.has_new_operations || self.differences.iter().any(|difference| difference.choice != Some(Side::State))
    }

    /// A diverged journal's operations were begun on the run's own state, and the others on the stored one.
    fn set_open(&mut self, open: Vec<Interrupted>, diverged: bool) {
        if diverged {
            self.open_in_run = open;
        } else {
            self.open = open;
        }
    }

    fn add_open(&mut self, mut open: Vec<Interrupted>) {
        open.retain(|begun| !self.open.iter().chain(&self.open_in_run).any(|known| known.id == begun.id));
        self.has_new_operations = !open.is_empty();
        self.open_in_run.extend(open);
    }
}

impl InstanceHistory {
    fn is_in(&self, state: &State) -> bool {
        (self.writes.iter()).all(|(addr, ours)| same_record(ours.as_deref(), state.objects.get(addr).map(|it| &**it)))
    }
}
