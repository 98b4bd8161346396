//! What earlier rounds have finished. Planning that again would repeat whatever changes in every plan, such as a trigger
//! that holds the time, and what waits for it would never be planned.

use std::sync::Arc;

use terrane_model::value::Value;
use terrane_model::{Action, Change, Instance, Mode, ResourceNode, Schema, State};

use super::Planner;
use crate::handle::ObjectHandle;
use crate::session::Outcome;
use crate::{object, references};

impl Planner<'_> {
    /// Takes an instance as it is stored, if a round of this run has finished it.
    pub(super) fn plan_settled(
        &self,
        resource: &ResourceNode,
        schema: &Schema,
        instance: &Instance,
    ) -> Outcome<Option<Value>> {
        let addr = &instance.addr;
        if !self.session.engine.rounds.lock().is_settled(addr) {
            return Ok(None);
        }
        let Some(value) = references::stored_value(self.stored, addr, schema) else { return Ok(None) };
        if addr.resource.mode == Mode::Managed {
            let provider = self.session.provider_of(resource, instance)?;
            let change = Change::new(Action::NoOp, provider, value.clone(), value.clone());
            self.draft.lock().changes.insert(addr.current(), change);
        }
        Ok(Some(value))
    }

    /// Whether a round of another run has applied the instance, and its `planned` object differs from the `present` one only
    /// by what is not known in any plan.
    pub(super) fn was_applied(
        &self,
        handle: &ObjectHandle<'_>,
        config: &Value,
        present: &Value,
        planned: &Value,
    ) -> bool {
        let is_noted = self.stored.objects.get(&handle.addr).is_some_and(|stored| stored.reminders().applied);
        let Some(node) = handle.node.filter(|_| is_noted && !config.is_wholly_known()) else { return false };
        let draft = self.draft.lock();
        self.session.engine.structure.needed_blocks(node).all(|(block, _)| !draft.pending.contains_key(block))
            && object::incompatibilities(handle.schema(), &planned.unmarked_deep(), &present.unmarked_deep()).is_empty()
    }
}

/// Is called for the prior state of the last round.
pub(super) fn forget(prior: &mut State) {
    for object in prior.objects.values_mut().filter(|object| object.reminders().applied) {
        Arc::make_mut(object).edit_reminders(|it| it.applied = false);
    }
}
