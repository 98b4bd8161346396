//! Plans the deletion of orphans: stored objects that the program no longer declares.

use terrane_model::{
    Action, Change, Diagnostic, InstanceAddr, InstanceKey, Mode, Object, ObjectAddr, PlanMode, ProviderInstance,
    Reason, Repetition, ResourceNode, StoredObject,
};

use super::Planner;
use super::refresh::Existing;
use crate::handle::ObjectHandle;
use crate::session::{Outcome, work_on};

/// Whether `destroy = false` keeps an object from being deleted, and where that is written.
pub(super) fn reason_to_forget(handle: &ObjectHandle<'_>, stored: &StoredObject) -> Option<Reason> {
    if handle.block().is_some_and(|block| block.lifecycle.skip_destroy) {
        Some(Reason::ForgotBecauseLifecycleDestroyInConfig)
    } else {
        stored.skip_destroy.then_some(Reason::ForgotBecauseLifecycleDestroyInState)
    }
}

impl Planner<'_> {
    /// Plans the removal of a stored object that is deposed, or whose instance is no longer declared. A data source
    /// just leaves the state.
    pub(super) async fn plan_orphan(&self, addr: &ObjectAddr) -> Outcome<()> {
        // A count may give another result in a later round, as when it asks for a file that an earlier one has made.
        let is_settled = addr.deposed.is_none() && self.session.engine.rounds.lock().is_settled(&addr.instance);
        if is_settled || !self.selection.includes_object(addr) {
            return Ok(());
        }
        if addr.instance.resource.mode != Mode::Managed {
            if !self.keeps_unread_data_source(addr) {
                self.set_prior(addr, None);
            }
            return Ok(());
        }
        self.session.check_not_halted()?;
        let provider = Box::pin(self.session.orphan_provider(addr, &self.stored.objects[addr].provider)).await?;
        let Some(existing) = self.refresh(addr, &provider).await? else { return Ok(()) };
        let _slot = self.session.slot().await?;
        work_on(addr, || self.plan_managed_orphan(addr, provider, *existing)).await
    }

    /// Whether a data source that the plan has not read stays in its prior state. A destroy reads only the data sources
    /// that providers need. The others stay, because policy tools look for them there, unless their block is gone or
    /// their provider's schema has changed.
    fn keeps_unread_data_source(&self, addr: &ObjectAddr) -> bool {
        let Some(node) = self.session.engine.structure.block(&addr.instance.block()) else { return false };
        let stored = &self.stored.objects[addr];
        let provider_schema = self.session.engine.providers.provider_schema(&stored.provider.addr);
        let schema = provider_schema
            .and_then(|provider_schema| provider_schema.resource(Mode::Data, &addr.instance.resource.type_name));
        !self.selection.evaluates(node) && schema.is_some_and(|schema| stored.decode(&schema).is_ok())
    }

    /// Plans to delete or forget an object that its refresh has found.
    async fn plan_managed_orphan(
        &self,
        addr: &ObjectAddr,
        provider: ProviderInstance,
        existing: Existing,
    ) -> Outcome<()> {
        let handle = ObjectHandle::new(self.session, addr.clone(), provider).await?;
        let Existing { object, mut stored } = existing;
        if self.options.mode == PlanMode::Destroy && addr.deposed.is_none() {
            self.update_dependencies(&handle, &mut stored);
        }
        let block = addr.instance.block();
        let removal = self.session.outline().removals.iter().rfind(|removal| removal.covers(&block));
        // A `removed` block overrides the `skip_destroy` that the state recorded earlier.
        let kept_by_lifecycle = reason_to_forget(&handle, &stored);
        let must_stay = removal.map_or(kept_by_lifecycle.is_some(), |removal| !removal.destroy);
        self.set_prior(addr, Some(stored));

        let observed = handle.block().is_some_and(|block| block.lifecycle.observe_only);
        let reason = if self.options.mode == PlanMode::Normal && addr.deposed.is_none() && !observed {
            Some(self.reason_to_delete(&addr.instance, handle.block()).await?)
        } else {
            None
        };
        if self.options.mode == PlanMode::RefreshOnly {
            Ok(())
        } else if observed || must_stay {
            self.plan_forget(&handle, &object, kept_by_lifecycle.or(reason));
            Ok(())
        } else {
            self.plan_delete(&handle, &object, reason).await
        }
    }

    /// Plans to remove the object from the state without deleting it.
    pub(super) fn plan_forget(&self, handle: &ObjectHandle<'_>, object: &Object, reason: Option<Reason>) {
        let detail = format!(
            "After the apply, {} goes on existing but is no longer managed. To manage it again, import it.",
            handle.addr
        );
        if !self.options.plan_first {
            self.session.scope.record([Diagnostic::warning("Resource going to be removed from the state", detail)]);
        }
        let change = Change::new(Action::Forget, handle.provider_instance.clone(), object.value.clone(), handle.null());
        self.record_change(handle, Change { reason, before_identity: object.identity.clone(), ..change });
    }

    /// Plans to delete the object, or to forget it if its provider says that it belongs to someone else.
    pub(super) async fn plan_delete(
        &self,
        handle: &ObjectHandle<'_>,
        object: &Object,
        reason: Option<Reason>,
    ) -> Outcome<()> {
        let planned = handle.plan_delete(object).await?;
        let action = if planned.forgets { Action::Forget } else { Action::Delete };
        let change = Change::new(action, handle.provider_instance.clone(), object.value.clone(), handle.null());
        let before_identity = object.identity.clone();
        self.add_change(handle, Change { reason, private: planned.object.private, before_identity, ..change }).await
    }

    /// Why an instance is no longer declared, which the plan shows beside its deletion.
    async fn reason_to_delete(&self, addr: &InstanceAddr, block: Option<&ResourceNode>) -> Outcome<Reason> {
        let Some(block) = block else {
            let moved = self.origins.contains_key(addr);
            return Ok(if moved { Reason::DeleteBecauseNoMoveTarget } else { Reason::DeleteBecauseNoResourceConfig });
        };
        // The lock is held across the call, so that the evaluator is asked once for a module, however many orphans it
        // has.
        let mut modules = self.modules.lock().await;
        let path = &block.addr.module;
        if !modules.contains_key(path) {
            modules.extend(self.module_instances([path.clone()]).await?);
        }
        if !modules[path].contains(&addr.module) {
            return Ok(Reason::DeleteBecauseNoModule);
        }
        Ok(match (block.repetition, &addr.key) {
            (Repetition::Enabled, InstanceKey::None) => Reason::DeleteBecauseEnabledFalse,
            (Repetition::Count, InstanceKey::Int(_)) => Reason::DeleteBecauseCountIndex,
            (Repetition::ForEach, InstanceKey::Str(_)) => Reason::DeleteBecauseEachKey,
            _ => Reason::DeleteBecauseWrongRepetition,
        })
    }
}
