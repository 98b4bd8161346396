//! Deletes objects.

use std::sync::Arc;

use terrane_model::{Action, ApplyRequest, Identifier, Object, ObjectAddr, Operation, When};
use tokio::sync::SemaphorePermit;

use super::Applier;
use crate::object;
use crate::session::Outcome;
use crate::subject::Subject;

impl Applier<'_> {
    pub(super) async fn delete(&self, planned_at: &ObjectAddr, slot: SemaphorePermit<'_>) -> Outcome<()> {
        let change = &self.plan.changes[planned_at];
        let superseded = matches!(change.action, Action::Replace(_)) && self.steps.late.contains(planned_at);
        let addr = if superseded { self.deposed(planned_at) } else { planned_at.clone() };
        let subject = Subject::new(self.session, addr.clone(), change.provider.clone()).await?;
        let stored = self.stored(planned_at).ok_or_else(|| {
            subject.fail("Invalid plan", format!("The plan deletes {addr}, which is not in its state. Plan again."))
        })?;

        let work = async {
            if addr.deposed.is_none() && !stored.tainted {
                let first = self.provisioner(&subject, When::Destroy, 0, &change.before).await?;
                self.provision(&subject, When::Destroy, &change.before, first).await?;
            }
            let id = self.begin(self.journal.operation(&addr, Operation::Delete)).await?;
            self.session.redaction.note(&change.before);
            let (prior, null) = (change.before.unmarked_deep(), subject.null());
            let planned = Object { value: null.clone(), private: change.private.clone() };
            let request = ApplyRequest {
                kind: subject.kind(),
                prior: &prior,
                planned: &planned,
                config: &null,
                meta: subject.meta(),
            };
            let reply = subject.runtime.apply(request).await;
            drop(slot);

            let (verdict, remains) = subject.examine(reply, &null)?;
            let writes = match remains {
                None if verdict.is_ok() => vec![(addr.clone(), None)],
                // After an error, null is no proof that the object is gone.
                None => Vec::new(),
                Some(remains) => {
                    let value = object::marked_like(subject.schema(), &remains.value, &change.before);
                    vec![(addr.clone(), Some(Arc::new(subject.reencode(stored, &Object { value, ..remains })?)))]
                }
            };
            self.journal.end(Some(id), writes).await?;
            verdict.map(|()| null.into())
        };
        subject.track(Operation::Delete, Identifier::of(&change.before), work).await?;
        self.tally.lock().destroy += 1;
        Ok(())
    }
}
