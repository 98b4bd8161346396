//! Creates and updates objects, and reads the data sources that had to wait.

use std::sync::Arc;

use terrane_model::value::{PathError, Value};
use terrane_model::{
    Action, ApplyRequest, ApplyResponse, Change, Identifier, Object, ObjectAddr, Operation, Reply, StoredObject, When,
};

use super::deferral::Leftover;
use super::slots::Slot;
use super::{Applier, known_config};
use crate::handle::{ObjectHandle, Planned, unmarked};
use crate::journal::Writes;
use crate::object;
use crate::session::{Failed, Outcome};

impl Applier<'_> {
    /// Creates or updates an instance's object, or reads its data source, and checks its postconditions.
    pub(super) async fn create_or_update(&self, addr: &ObjectAddr, slot: Slot<'_>) -> Outcome<()> {
        let change = &self.plan.changes[addr];
        let mut handle = ObjectHandle::new(self.session, addr.clone(), change.provider.clone()).await?;
        if !self.declared.lock().contains(&addr.instance) {
            let detail =
                format!("{addr} was planned, but count or for_each has given another result since. Plan again.");
            return Err(handle.fail("The configuration has changed since the plan", detail));
        }
        let value = if change.action == Action::Read {
            handle.advisory = handle.block().is_some_and(|block| block.in_check);
            match self.read_deferred(&handle).await {
                Err(Failed) if handle.advisory => Value::unknown(handle.schema().ty().clone()),
                read => read?,
            }
        } else {
            let made = async {
                self.owe_actions(&addr.instance).await?;
                self.apply_managed(&handle, change, slot).await
            };
            let made = made.await;
            // A call that was cancelled may have made the change all the same.
            if made.is_err() && !self.session.engine.options.interrupt.is_stopping() {
                self.cancel_actions(&addr.instance).await?;
            }
            made?
        };
        handle.postconditions(&value).await?;
        if let Some(node) = handle.node
            && handle.block().is_some_and(|block| block.lifecycle.provisioner_siblings.is_some())
        {
            self.session.scope.publish_one(node, &addr.instance, value.clone());
        }
        self.results.lock().insert(addr.instance.clone(), value);
        Ok(())
    }

    /// Reads a data source that the plan deferred, and stores the result.
    async fn read_deferred(&self, handle: &ObjectHandle<'_>) -> Outcome<Value> {
        let object = Object::from(handle.read_data(&known_config(handle).await?).await?);
        self.journal.end(None, vec![(handle.addr.clone(), Some(Arc::new(handle.encode(&object)?)))]).await?;
        Ok(object.value)
    }

    /// Plans a managed object once more, and has the provider create or update it.
    async fn apply_managed(&self, handle: &ObjectHandle<'_>, change: &Change, slot: Slot<'_>) -> Outcome<Value> {
        let config = known_config(handle).await?;
        let (operation, prior) = match self.stored(&handle.addr) {
            Some(stored) if change.action == Action::Update => {
                let identity = change.before_identity.clone();
                (Operation::Update, Object { value: change.before.clone(), private: stored.private.clone(), identity })
            }
            _ => (Operation::Create, handle.null().into()),
        };
        let planned = self.final_plan(handle, change, &prior, &config).await?;
        let unchanged = object::same(&prior.value.unmarked_deep(), &planned.value.unmarked_deep());
        if unchanged && object::update_or_no_op(&prior.value, &planned.value) == Action::NoOp {
            // What was unknown has turned out to be what the object already has.
            return Ok(prior.value);
        }

        let work = async {
            if !unchanged {
                return self.call_provider(handle, operation, &prior, &planned, &config, slot).await;
            }
            // Only sensitivity has changed. Providers never see marks, so as in OpenTofu only the state is updated.
            let object = Object { value: planned.value.clone(), ..prior.clone() };
            let stored = self.encode(handle, &object, operation)?;
            self.journal.end(None, self.writes(handle, stored)).await?;
            Ok(object)
        };
        let made = handle.track(operation, Identifier::of(&prior.value), work).await?;
        let mut tally = self.tally.lock();
        if operation == Operation::Create {
            tally.add += 1;
            tally.forget += usize::from(change.action == Action::ForgetThenCreate);
        } else {
            tally.change += 1;
        }
        Ok(made.value)
    }

    /// Plans again now that the configuration is wholly known, and checks that the result is compatible with the first
    /// plan. If the first could not tell how many blocks there would be, that is no fault of the provider's: the next
    /// round then shows the new plan.
    async fn final_plan(
        &self,
        handle: &ObjectHandle<'_>,
        change: &Change,
        prior: &Object,
        config: &Value,
    ) -> Outcome<Object> {
        const INCONSISTENT: &str = "Provider produced inconsistent final plan";
        // The call is skipped if it would repeat the first one: the same configuration, and no dependency has changed.
        let known = self.session.engine.known_configs.lock().remove(&handle.addr.instance);
        let dependencies_unchanged = handle.node.is_some_and(|node| !self.follows_change[node.0]);
        if dependencies_unchanged && known.is_some_and(|(before, planned)| before == *config && planned == change.after)
        {
            let identity = change.after_identity.clone();
            return Ok(Object { value: change.after.clone(), private: change.private.clone(), identity });
        }
        handle.validate(config).await?;
        let Planned { object: planned, replace_paths } = handle.plan(prior, config, false).await?;
        let broken =
            object::incompatibilities(handle.schema(), &change.after.unmarked_deep(), &planned.value.unmarked_deep());
        if change.has_unknown_blocks && !(replace_paths.is_empty() && broken.is_empty()) {
            return Err(self.leave(&handle.addr.instance, Leftover::UnknownBlocks));
        }
        let message = || "an update was planned, but now this forces a replacement".to_owned();
        handle.report_provider_bugs(
            INCONSISTENT,
            replace_paths.into_iter().map(|path| PathError { path, limit: None, message: message() }),
        )?;
        handle.report_provider_bugs(INCONSISTENT, broken).map(|()| planned)
    }

    /// Makes the provider call between the two journal records, and runs the provisioners of a new object.
    async fn call_provider(
        &self,
        handle: &ObjectHandle<'_>,
        operation: Operation,
        prior: &Object,
        planned: &Object,
        config: &Value,
        slot: Slot<'_>,
    ) -> Outcome<Object> {
        let mut begun = self.journal.operation(&handle.addr, operation);
        if operation == Operation::Create {
            // The old object is still at the address, unless it was deleted first.
            begun.replaces = self.steps.late.contains(&handle.addr)
                || self.plan.changes[&handle.addr].action == Action::ForgetThenCreate;
            begun.clues = self.session.engine.create_hints.clues(&planned.value);
        }
        let id = self.begin(begun).await?;
        self.session.redaction.note(&prior.value);
        let request = ApplyRequest {
            addr: &handle.addr.instance,
            prior: &prior.value.unmarked_deep(),
            prior_private: &prior.private,
            planned: &unmarked(planned),
            config: &config.unmarked_deep(),
            provider_meta: handle.provider_meta(),
        };
        let reply = handle.provider.apply_resource_change(request).await;

        // A failed create may still have made something billable, so the object is recorded whatever the errors.
        // Without an answer that can be stored, the operation stays open in the journal, and the next run names it.
        let is_refusal = reply.diagnostics.has_errors() && !self.session.engine.options.interrupt.is_stopping();
        let (mut outcome, response) = handle.check_apply_response(reply, &planned.value)?;
        let Some(object) = response else {
            // Only null with an error shows that nothing was made. Null without one, or from a cancelled call, does
            // not.
            if is_refusal {
                self.journal.end(Some(id), self.refused_beside_old(handle)).await?;
            }
            return Err(Failed);
        };
        let stored = self.encode(handle, &object, operation)?;
        let mut provisioner = None;
        if operation == Operation::Create && outcome.is_ok() {
            outcome = self.provisioner(handle, When::Create, 0, &object.value).await.map(|first| provisioner = first);
        }
        // A new object is stored as tainted until its provisioners have succeeded, so that a crash among them leaves it
        // to be replaced.
        let tainted = operation == Operation::Create && (outcome.is_err() || provisioner.is_some());
        let mut open = Some(id);
        let mut writes = self.writes(handle, StoredObject { tainted, ..stored.clone() });
        if provisioner.is_some() {
            let _running = self.journal.end_before_provisioners(id, writes).await?;
            self.provision(handle, When::Create, &object.value, provisioner).await?;
            open = None;
            writes = self.writes(handle, stored);
        }
        // The next object need not wait for the disk; only this one's dependents do.
        drop(slot);
        self.journal.end(open, writes).await?;
        outcome?;
        Ok(object)
    }

    /// The stored form of an object that `operation` has made or changed, with what a newer tool recorded of it.
    fn encode(&self, handle: &ObjectHandle<'_>, object: &Object, operation: Operation) -> Outcome<StoredObject> {
        let mut stored = handle.encode(object)?;
        if let Some(old) = self.stored(&handle.addr) {
            stored.unknown_resource_fields = old.unknown_resource_fields.clone();
            if operation == Operation::Update {
                stored.identity = stored.identity.or_else(|| old.identity.clone());
                stored.skip_destroy |= old.skip_destroy;
                stored.unknown_fields = old.unknown_fields.clone();
            }
        }
        Ok(stored)
    }

    /// The journal's writes for an instance's new object. With `create_before_destroy` the old object is deposed in the
    /// same record, so a create that fails has nothing to undo. An old object that is to be forgotten is just written over.
    fn writes(&self, handle: &ObjectHandle<'_>, object: StoredObject) -> Writes {
        let addr = &handle.addr;
        let mut writes = self.fired_triggers(addr);
        if self.steps.late.contains(addr)
            && let Some(old) = self.stored(addr)
        {
            writes.push((self.deposed(addr), Some(Arc::clone(old))));
        }
        writes.push((addr.clone(), Some(Arc::new(object))));
        writes
    }
}

impl ObjectHandle<'_> {
    /// Checks the response to an apply, and reports what is wrong with it. Gives whether the apply succeeded, and the
    /// object that now exists, if any. Fails if the response does not tell whether there is one.
    pub(super) fn check_apply_response(
        &self,
        reply: Reply<ApplyResponse>,
        planned: &Value,
    ) -> Outcome<(Outcome<()>, Option<Object>)> {
        const INVALID: &str = "Provider returned invalid result object after apply";
        let Some(response) = reply.value else { return self.accept(reply).and(Err(Failed)) };
        let mut outcome = self.session.report_redacted(self.site(), reply.diagnostics);
        let Object { value, private, identity } = response.object;
        self.check_type(INVALID, &value)?;
        let finding = if !value.is_wholly_known() {
            Some("it holds unknown values, which are stored as null")
        } else if planned.is_null() && !value.is_null() {
            Some("it was deleted, but is said to exist")
        } else if !planned.is_null() && value.is_null() {
            Some("it was applied, but is said not to exist")
        } else {
            None
        };
        outcome = outcome.and_then(|()| self.report_provider_bugs(INVALID, finding.map(PathError::new)));
        let value = value.unknown_as_null();
        // The legacy SDK cannot keep planned values exactly, so OpenTofu tolerates any difference from it.
        if outcome.is_ok() && !response.legacy_type_system {
            let broken = object::incompatibilities(
                self.schema(),
                &planned.unmarked_deep(),
                &self.schema().without_write_only(&value),
            );
            outcome = self.report_provider_bugs("Provider produced inconsistent result after apply", broken);
        }
        let object = Object { value: object::marked_like(self.schema(), &value, planned), private, identity };
        Ok((outcome, (!value.is_null()).then_some(object)))
    }
}
