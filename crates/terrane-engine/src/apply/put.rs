//! Creates and updates objects, and reads the data sources that had to wait.

use std::sync::Arc;

use terrane_model::value::{PathError, Value};
use terrane_model::{
    Action, ApplyRequest, Change, Identifier, Object, ObjectAddr, Operation, Proposal, Reply, StoredObject, When,
};
use tokio::sync::SemaphorePermit;

use super::{Applier, known_config};
use crate::journal::Writes;
use crate::session::{Failed, Outcome};
use crate::subject::{Planned, Subject, unmarked};
use crate::{notices, object};

impl Applier<'_> {
    pub(super) async fn put(&self, addr: &ObjectAddr, slot: SemaphorePermit<'_>) -> Outcome<()> {
        let change = &self.plan.changes[addr];
        let mut subject = Subject::new(self.session, addr.clone(), change.provider.clone()).await?;
        if !self.declared.lock().contains(&addr.instance) {
            let detail =
                format!("{addr} was planned, but count or for_each has given another result since. Plan again.");
            return Err(subject.fail("The configuration has changed since the plan", detail));
        }
        let value = if change.action == Action::Read {
            subject.advisory = subject.block().is_some_and(|block| block.in_check);
            match self.read(&subject).await {
                Err(Failed) if subject.advisory => Value::unknown(subject.schema().ty().clone()),
                read => read?,
            }
        } else {
            self.write(&subject, change, slot).await?
        };
        subject.postconditions(&value).await?;
        if let Some(node) = subject.node
            && subject.block().is_some_and(|block| block.lifecycle.provisioners_name.is_some())
        {
            self.session.scope.publish_one(node, &addr.instance, value.clone());
        }
        self.results.lock().insert(addr.instance.clone(), value);
        Ok(())
    }

    async fn read(&self, subject: &Subject<'_>) -> Outcome<Value> {
        let object = Object::from(subject.read_data(&known_config(subject).await?).await?);
        self.journal.end(None, vec![(subject.addr.clone(), Some(Arc::new(subject.encode(&object)?)))]).await?;
        Ok(object.value)
    }

    async fn write(&self, subject: &Subject<'_>, change: &Change, slot: SemaphorePermit<'_>) -> Outcome<Value> {
        let config = known_config(subject).await?;
        let (operation, prior) = match self.stored(&subject.addr).filter(|_| change.action == Action::Update) {
            Some(stored) => {
                (Operation::Update, Object { value: change.before.clone(), private: stored.private.clone() })
            }
            None => (Operation::Create, subject.null().into()),
        };
        let planned = self.final_plan(subject, change, &prior, &config).await?;
        let unchanged = object::same(&prior.value.unmarked_deep(), &planned.value.unmarked_deep());
        if unchanged && object::in_place(&prior.value, &planned.value) == Action::NoOp {
            // What was unknown has turned out to be what the object already has.
            return Ok(prior.value);
        }

        let work = async {
            if !unchanged {
                return self.call(subject, operation, &prior.value, &planned, &config, slot).await;
            }
            // Only sensitivity has changed, which is no concern of the runtime.
            let object = Object { value: planned.value.clone(), private: prior.private.clone() };
            self.journal
                .end(None, self.writes(subject, self.encode(subject, &object, operation)?))
                .await
                .map(|()| object)
        };
        let made = subject.track(operation, Identifier::of(&prior.value), work).await?;
        let mut tally = self.tally.lock();
        *if operation == Operation::Create { &mut tally.add } else { &mut tally.change } += 1;
        Ok(made.value)
    }

    /// Plans again now that everything is known, and checks that the result keeps the promises of the first plan.
    async fn final_plan(
        &self,
        subject: &Subject<'_>,
        change: &Change,
        prior: &Object,
        config: &Value,
    ) -> Outcome<Object> {
        const INCONSISTENT: &str = "Provider produced inconsistent final plan";
        let known = self.session.engine.known_configs.lock().remove(&subject.addr.instance);
        let undisturbed = subject.node.is_some_and(|node| !self.follows_change[node.0]);
        if undisturbed && known.is_some_and(|(before, planned)| before == *config && planned == change.after) {
            return Ok(Object { value: change.after.clone(), private: change.private.clone() });
        }
        subject.validate(config).await?;
        let Planned { object: planned, replace_paths } = subject.plan(prior, config, false).await?;
        let message = || "an update was planned, but now this forces a replacement".to_owned();
        subject.blame(
            INCONSISTENT,
            replace_paths.into_iter().map(|path| PathError { path, limit: None, message: message() }),
        )?;
        let broken =
            object::broken_promises(subject.schema(), &change.after.unmarked_deep(), &planned.value.unmarked_deep());
        subject.blame(INCONSISTENT, broken).map(|()| planned)
    }

    async fn call(
        &self,
        subject: &Subject<'_>,
        operation: Operation,
        prior: &Value,
        planned: &Object,
        config: &Value,
        slot: SemaphorePermit<'_>,
    ) -> Outcome<Object> {
        let mut begun = self.journal.operation(&subject.addr, operation);
        if operation == Operation::Create {
            (begun.replaces, begun.clues) = (self.steps.late.contains(&subject.addr), notices::clues(&planned.value));
        }
        let id = self.begin(begun).await?;
        self.session.redaction.note(prior);
        let (prior, bare, config) = (prior.unmarked_deep(), unmarked(planned), config.unmarked_deep());
        let request =
            ApplyRequest { kind: subject.kind(), prior: &prior, planned: &bare, config: &config, meta: subject.meta() };
        let reply = subject.runtime.apply(request).await;

        // A failed create may still have made something billable, so the object is recorded whatever the errors.
        // Without an answer that can be stored, the operation stays open in the journal, and the next run names it.
        let is_refusal = reply.diagnostics.has_errors() && !self.session.engine.surroundings.interrupt.is_stopping();
        let (mut verdict, answer) = subject.examine(reply, &planned.value)?;
        let Some(object) = answer else {
            // After a claim of success, or from a call that was cancelled, null is no proof that nothing was made.
            if is_refusal {
                self.journal.end(Some(id), Vec::new()).await?;
            }
            return Err(Failed);
        };
        let stored = self.encode(subject, &object, operation)?;
        let mut provisioner = None;
        if operation == Operation::Create && verdict.is_ok() {
            verdict = self.provisioner(subject, When::Create, 0, &object.value).await.map(|first| provisioner = first);
        }
        let tainted = operation == Operation::Create && (verdict.is_err() || provisioner.is_some());
        let mut open = Some(id);
        let mut writes = self.writes(subject, StoredObject { tainted, ..stored.clone() });
        if provisioner.is_some() {
            let _running = self.journal.end_before_provisioners(id, writes).await?;
            self.provision(subject, When::Create, &object.value, provisioner).await?;
            open = None;
            writes = self.writes(subject, stored);
        }
        // The next object need not wait for the disk; only this one's dependents do.
        drop(slot);
        self.journal.end(open, writes).await?;
        verdict?;
        Ok(object)
    }

    /// The stored form of an object that `operation` has made or changed, with what a newer tool recorded of it.
    fn encode(&self, subject: &Subject<'_>, object: &Object, operation: Operation) -> Outcome<StoredObject> {
        let mut stored = subject.encode(object)?;
        if let Some(old) = self.stored(&subject.addr) {
            stored.unknown_resource_fields = old.unknown_resource_fields.clone();
            if operation == Operation::Update {
                stored.skip_destroy = old.skip_destroy;
                stored.unknown_fields = old.unknown_fields.clone();
            }
        }
        Ok(stored)
    }

    /// Stores an instance's new object. An old one that is to be deleted later is deposed in the same record, so a
    /// create that fails needs no undoing.
    fn writes(&self, subject: &Subject<'_>, object: StoredObject) -> Writes {
        let addr = &subject.addr;
        let old = self.stored(addr).filter(|_| self.steps.late.contains(addr));
        let depose = old.map(|old| (self.deposed(addr), Some(Arc::clone(old))));
        depose.into_iter().chain([(addr.clone(), Some(Arc::new(object)))]).collect()
    }
}

impl Subject<'_> {
    /// Reports what is wrong with the answer to an apply. Gives whether the apply succeeded, and the object that now
    /// exists, if any. Fails if the answer does not tell.
    pub(super) fn examine(&self, reply: Reply<Proposal>, planned: &Value) -> Outcome<(Outcome<()>, Option<Object>)> {
        const INVALID: &str = "Provider returned invalid result object after apply";
        let Some(answer) = reply.value else { return self.accept(reply).and(Err(Failed)) };
        let mut verdict = self.session.relay(self.site(), reply.diagnostics);
        let Object { value, private } = answer.object;
        self.conforming(INVALID, &value)?;
        let finding = match (planned.is_null(), value.is_null()) {
            _ if !value.is_wholly_known() => Some("it holds unknown values, which are stored as null"),
            (true, false) => Some("it was deleted, but is said to exist"),
            (false, true) => Some("it was applied, but is said not to exist"),
            _ => None,
        };
        verdict = verdict.and_then(|()| self.blame(INVALID, finding.map(PathError::new)));
        let value = value.unknown_as_null();
        if verdict.is_ok() && !answer.legacy_type_system {
            let broken = object::broken_promises(
                self.schema(),
                &planned.unmarked_deep(),
                &self.schema().without_write_only(&value),
            );
            verdict = self.blame("Provider produced inconsistent result after apply", broken);
        }
        let object = Object { value: object::marked_like(self.schema(), &value, planned), private };
        Ok((verdict, (!value.is_null()).then_some(object)))
    }
}
