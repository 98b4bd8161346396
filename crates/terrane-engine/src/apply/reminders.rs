//! Leaves [`Reminders`] for a later round. They go through the journal, so that neither a kill nor a merge loses one.

use std::sync::Arc;

use terrane_model::{Action, BlockAddr, Diagnostic, ObjectAddr, Reason, Reminders, ReplaceOrder, StoredObject};

use super::Applier;
use crate::handle::ObjectHandle;
use crate::journal::Writes;
use crate::rounds;

impl Applier<'_> {
    /// Is called after a walk that has left something. A planned replacement that it has not begun keeps its trigger.
    pub(super) async fn remind_of_missed_triggers(&self) {
        let triggered = self.plan.changes.iter().filter(|(_, it)| it.reason == Some(Reason::ReplaceByTriggers));
        let missed = triggered.filter(|(addr, _)| !self.begun.lock().contains(addr));
        let remind = |(addr, _)| self.reminded(addr, |it| it.triggered_by.extend(self.written_needs(addr)));
        let writes: Writes = missed.filter_map(remind).collect();
        if !writes.is_empty() {
            // If this fails, the writer reports it.
            let _ = self.journal.end(None, writes).await;
        }
    }

    /// The blocks that the one of `addr` refers to, and that the walk has changed.
    fn written_needs(&self, addr: &ObjectAddr) -> Vec<BlockAddr> {
        let outline = self.session.outline();
        let node = self.session.engine.structure.block(&addr.instance.block());
        let needs = node.iter().flat_map(|node| outline[*node].waits_for());
        let blocks = needs.filter_map(|need| Some(outline[need].resource()?.addr.clone()));
        blocks.filter(|block| self.written.lock().contains(block)).collect()
    }

    /// What goes into the journal with the first change of the block of `addr`: reminders for the waiting objects whose
    /// `replace_triggered_by` that fires. A kill so leaves both or neither.
    pub(super) fn fired_triggers(&self, addr: &ObjectAddr) -> Writes {
        let block = addr.instance.block();
        if !self.written.lock().insert(block.clone()) {
            return Writes::new();
        }
        let fired = self.plan.deferred.triggers.iter().filter(|(_, by)| by.contains(&block));
        fired.filter_map(|(addr, by)| self.reminded(addr, |it| it.triggered_by.extend(by.iter().cloned()))).collect()
    }

    /// What goes into the journal when the provider has refused to create the object at `addr`. If the plan has put that
    /// before the delete, the old object may be in the way.
    pub(super) fn refused_beside_old(&self, handle: &ObjectHandle<'_>) -> Writes {
        let addr = &handle.addr;
        let is_turned = self.plan.changes[addr].action == Action::Replace(ReplaceOrder::CreateFirst)
            && !self.plan.deletes(addr)
            && self.stored(addr).is_some_and(|old| !old.create_before_destroy);
        if !is_turned {
            return Writes::new();
        }
        let detail = format!(
            "The new object of {addr} was to be created first, so that what waits could keep the old one. As the two may \
             not be able to exist at once, the next plan of the same object deletes the old one first."
        );
        self.session.scope.record([Diagnostic::warning("A replacement could not be created first", detail)]);
        Writes::from_iter(
            self.reminded(addr, |it| it.refused_successor = Some(rounds::successor(&self.plan.changes[addr]))),
        )
    }

    /// The write of an object that is still as the plan found it.
    fn reminded(
        &self,
        addr: &ObjectAddr,
        edit: impl FnOnce(&mut Reminders),
    ) -> Option<(ObjectAddr, Option<Arc<StoredObject>>)> {
        let mut object = StoredObject::clone(self.stored(addr)?);
        object.edit_reminders(edit);
        Some((addr.clone(), Some(Arc::new(object))))
    }
}
