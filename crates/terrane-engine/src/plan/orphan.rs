//! Plans the end of stored objects that nothing declares.

use terrane_model::{
    Action, Change, Diagnostic, InstanceAddr, InstanceKey, Mode, Object, ObjectAddr, PlanMode, Reason, Repetition,
    ResourceNode,
};

use super::Planner;
use super::managed::Existing;
use crate::session::{Outcome, work_on};
use crate::subject::Subject;

impl Planner<'_> {
    /// Deals with a stored object that is deposed, or that no expansion has claimed.
    pub(super) async fn orphan(&self, addr: &ObjectAddr) -> Outcome<()> {
        if !self.selection.includes_object(addr) {
            return Ok(());
        }
        if addr.instance.resource.mode != Mode::Managed {
            if !self.is_shown_as_stored(addr) {
                self.store(addr, None);
            }
            return Ok(());
        }
        let _slot = self.session.slot().await?;
        work_on(addr, || self.managed_orphan(addr)).await
    }

    /// A destroy plan reads only the data sources that providers need. The others stay in its prior state, where
    /// policies look for them, unless their block is gone or their provider's schema has changed.
    fn is_shown_as_stored(&self, addr: &ObjectAddr) -> bool {
        let Some(node) = self.session.engine.structure.block(&addr.instance.block()) else { return false };
        let stored = &self.stored.objects[addr];
        let catalog = self.session.engine.providers.provider_schema(&stored.provider.addr);
        let schema = catalog.and_then(|catalog| catalog.resource(Mode::Data, &addr.instance.resource.kind));
        !self.selection.evaluates(node) && schema.is_some_and(|schema| stored.decode(&schema).is_ok())
    }

    async fn managed_orphan(&self, addr: &ObjectAddr) -> Outcome<()> {
        let provider = self.session.orphan_provider(addr, &self.stored.objects[addr].provider).await?;
        let subject = Subject::new(self.session, addr.clone(), provider).await?;
        let Some(Existing { object, mut stored }) = self.refresh(&subject).await? else { return Ok(()) };
        if self.options.mode == PlanMode::Destroy && addr.deposed.is_none() {
            self.adopt(&subject, &mut stored);
        }
        let block = addr.instance.block();
        let removal = self.session.outline().removals.iter().rfind(|removal| removal.covers(&block));
        // A `removed` block is a later word than the one in the state.
        let keeps = removal.map_or(stored.skip_destroy, |removal| !removal.destroy);
        self.store(addr, Some(stored));

        let observed = subject.block().is_some_and(|block| block.lifecycle.observe_only);
        let explained = self.options.mode == PlanMode::Normal && addr.deposed.is_none() && !observed;
        let reason = explained.then(|| self.reason(&addr.instance, subject.block()));
        if self.options.mode == PlanMode::RefreshOnly {
            Ok(())
        } else if observed || keeps {
            self.forget(&subject, &object, reason)
        } else {
            self.delete(&subject, &object, reason).await
        }
    }

    pub(super) fn forget(&self, subject: &Subject<'_>, object: &Object, reason: Option<Reason>) -> Outcome<()> {
        let detail = format!(
            "After the apply, {} goes on existing but is no longer managed. To manage it again, import it.",
            subject.addr
        );
        if !self.options.plan_first {
            self.session.scope.record([Diagnostic::warning("Resource going to be removed from the state", detail)]);
        }
        let change = Change::new(Action::Forget, subject.provider.clone(), object.value.clone(), subject.null());
        self.propose(subject, Change { reason, ..change })
    }

    pub(super) async fn delete(&self, subject: &Subject<'_>, object: &Object, reason: Option<Reason>) -> Outcome<()> {
        let planned = subject.plan_delete(object).await?;
        let action = if planned.forgets { Action::Forget } else { Action::Delete };
        let change = Change::new(action, subject.provider.clone(), object.value.clone(), subject.null());
        self.propose(subject, Change { reason, private: planned.object.private, ..change })
    }

    fn reason(&self, addr: &InstanceAddr, block: Option<&ResourceNode>) -> Reason {
        let Some(block) = block else {
            let moved = self.origins.contains_key(addr);
            return if moved { Reason::DeleteBecauseNoMoveTarget } else { Reason::DeleteBecauseNoResourceConfig };
        };
        match (block.repetition, &addr.key) {
            _ if !self.module_instances(&block.addr.module).contains(&addr.module) => Reason::DeleteBecauseNoModule,
            (Repetition::Enabled, InstanceKey::None) => Reason::DeleteBecauseEnabledFalse,
            (Repetition::Count, InstanceKey::Int(_)) => Reason::DeleteBecauseCountIndex,
            (Repetition::ForEach, InstanceKey::Str(_)) => Reason::DeleteBecauseEachKey,
            _ => Reason::DeleteBecauseWrongRepetition,
        }
    }
}
