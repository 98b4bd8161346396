//! Deletes objects.

use std::sync::Arc;

use terrane_model::{Action, ApplyRequest, Identifier, Object, ObjectAddr, Operation, When};

use super::Applier;
use super::slots::Slot;
use crate::handle::ObjectHandle;
use crate::object;
use crate::session::Outcome;

impl Applier<'_> {
    /// Runs the object's destroy-time provisioners and deletes it. `planned_at` is its address in the plan.
    pub(super) async fn delete(&self, planned_at: &ObjectAddr, slot: Slot<'_>) -> Outcome<()> {
        let change = &self.plan.changes[planned_at];
        // In a `create_before_destroy` replacement, the create has already deposed the old object.
        let is_deposed = matches!(change.action, Action::Replace(_)) && self.steps.late.contains(planned_at);
        let addr = if is_deposed { self.deposed(planned_at) } else { planned_at.clone() };
        let handle = ObjectHandle::new(self.session, addr.clone(), change.provider.clone()).await?;
        let stored = self.stored(planned_at).ok_or_else(|| {
            handle.fail("Invalid plan", format!("The plan deletes {addr}, which is not in its state. Plan again."))
        })?;

        let work = async {
            // As in OpenTofu, a tainted or deposed object runs no destroy-time provisioner.
            if addr.deposed.is_none() && !stored.tainted {
                let first = self.provisioner(&handle, When::Destroy, 0, &change.before).await?;
                self.provision(&handle, When::Destroy, &change.before, first).await?;
            }
            let id = self.begin(self.journal.operation(&addr, Operation::Delete)).await?;
            self.session.redaction.note(&change.before);
            let prior = change.before.unmarked_deep();
            let null = handle.null();
            let planned = Object {
                value: null.clone(),
                private: change.private.clone(),
                identity: change.before_identity.clone(),
            };
            let request = ApplyRequest {
                addr: &addr.instance,
                prior: &prior,
                prior_private: &stored.private,
                planned: &planned,
                config: &null,
                provider_meta: handle.provider_meta(),
            };
            let reply = handle.provider.apply_resource_change(request).await;
            // The next object need not wait for the journal.
            drop(slot);

            let (outcome, remains) = handle.check_apply_response(reply, &null)?;
            let writes = match remains {
                None if outcome.is_ok() => {
                    let mut writes = if change.action.replaces() { self.fired_triggers(&addr) } else { Vec::new() };
                    writes.push((addr.clone(), None));
                    writes
                }
                // After an error, null is no proof that the object is gone.
                None => Vec::new(),
                Some(remains) => {
                    let value = object::marked_like(handle.schema(), &remains.value, &change.before);
                    vec![(addr.clone(), Some(Arc::new(handle.reencode(stored, &Object { value, ..remains })?)))]
                }
            };
            self.journal.end(Some(id), writes).await?;
            outcome.map(|()| null.into())
        };
        handle.track(Operation::Delete, Identifier::of(&change.before), work).await?;
        self.tally.lock().destroy += 1;
        if planned_at.deposed.is_some() { Box::pin(self.check_successor(planned_at)).await } else { Ok(()) }
    }
}
