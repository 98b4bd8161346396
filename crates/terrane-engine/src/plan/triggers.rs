//! Whether the changes of others force an instance's replacement, as with `replace_triggered_by`.

use std::collections::BTreeSet;

use terrane_model::{
    Action, BlockAddr, Diagnostic, InstanceAddr, ModuleInstance, ObjectAddr, ReplaceTrigger, StoredObject, Watched,
};

use super::Planner;
use crate::handle::ObjectHandle;
use crate::object;
use crate::session::Outcome;

impl Planner<'_> {
    /// Whether doing `action` to `addr` fires `replace_triggered_by`. A create does only if it makes a lost object again.
    /// In OpenTofu 1.12 any does, so that adding a trigger to a database replaces it.
    pub(super) fn fires_triggers(&self, addr: &ObjectAddr, action: Action) -> bool {
        match action {
            Action::Create => self.stored.objects.contains_key(addr),
            _ => action == Action::Update || action.replaces(),
        }
    }

    /// Whether something that the instance watches changes now, or has changed while its `stored` object waited. The blocks
    /// that it watches have been planned already.
    pub(super) fn is_triggered(
        &self,
        handle: &ObjectHandle<'_>,
        watched: &Watched,
        stored: Option<&mut StoredObject>,
    ) -> Outcome<bool> {
        let module = &handle.addr.instance.module;
        for trigger in watched.triggers.iter().filter(|trigger| !is_whole_block(trigger)) {
            // An instance that targeting leaves out has no change in the plan, though it may exist.
            if let Some(addr) = self.instance_of(trigger, module)
                && self.selection.includes(&addr)
                && !self.draft.lock().changes.contains_key(&addr.current())
            {
                let detail = format!("replace_triggered_by names {addr}, which does not exist. Check its key.");
                let error = Diagnostic::error("Invalid replace_triggered_by expression", detail);
                return Err(self.session.fail(handle.site(), error.or_at(trigger.span.as_ref())));
            }
        }
        let has_fired_earlier = stored.is_some_and(|stored| {
            stored.edit_reminders(|it| it.triggered_by.retain(|block| self.watches(watched, module, block)));
            !stored.reminders().triggered_by.is_empty()
        });
        Ok(has_fired_earlier || !self.firing(watched, module).is_empty())
    }

    /// The blocks whose planned changes replace an instance in `module` that watches them.
    pub(super) fn firing(&self, watched: &Watched, module: &ModuleInstance) -> BTreeSet<BlockAddr> {
        let draft = self.draft.lock();
        let fired = watched.triggers.iter().filter_map(|trigger| {
            let addr = self.instance_of(trigger, module)?.current();
            let fires = if is_whole_block(trigger) {
                draft.altered.contains(&(trigger.node, module.clone()))
            } else {
                let change = draft.changes.get(&addr)?;
                let values = [&change.before, &change.after];
                let [before, after] = values.map(|all| object::follow(&all.unmarked_deep(), &trigger.path));
                self.fires_triggers(&addr, change.action) && (trigger.path.is_empty() || before != after)
            };
            fires.then(|| addr.instance.block())
        });
        let is_replaced =
            |addr: &&InstanceAddr| draft.changes.get(&addr.current()).is_some_and(|it| it.action.replaces());
        fired.chain(watched.replace_with.iter().filter(is_replaced).map(InstanceAddr::block)).collect()
    }

    fn watches(&self, watched: &Watched, module: &ModuleInstance, block: &BlockAddr) -> bool {
        let triggers = watched.triggers.iter().filter_map(|trigger| self.instance_of(trigger, module));
        triggers.chain(watched.replace_with.iter().cloned()).any(|addr| addr.block() == *block)
    }

    fn instance_of(&self, trigger: &ReplaceTrigger, module: &ModuleInstance) -> Option<InstanceAddr> {
        let resource = self.session.outline()[trigger.node].resource()?.addr.resource.clone();
        Some(InstanceAddr { module: module.clone(), resource, key: trigger.key.clone() })
    }
}

fn is_whole_block(trigger: &ReplaceTrigger) -> bool {
    trigger.key.is_none() && trigger.path.is_empty()
}
