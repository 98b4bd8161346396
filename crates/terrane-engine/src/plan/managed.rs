//! Plans one declared instance of a managed resource.

use std::collections::HashSet;
use std::sync::Arc;

use terrane_model::value::Value;
use terrane_model::{
    Action, BlockAddr, Change, ImportBy, InstanceConfig, Object, PlanMode, Reason, ReplaceOrder, ResourceNode,
    StoredObject,
};

use super::Planner;
use super::orphan::reason_to_forget;
use super::refresh::Existing;
use crate::handle::{ObjectHandle, Planned};
use crate::object;
use crate::session::{Failed, Outcome};

impl Planner<'_> {
    /// Plans what the mode calls for, from the instance's `refreshed` object or from one that it imports. Gives the
    /// object that references see, if there is one.
    pub(super) async fn plan_managed(
        &self,
        handle: &ObjectHandle<'_>,
        block: &ResourceNode,
        refreshed: Option<Existing>,
        import: Option<&ImportBy>,
    ) -> Outcome<Option<Value>> {
        let mode = self.options.mode;
        let import = if self.stored.objects.contains_key(&handle.addr) {
            // An `import` block may stay in the configuration once its object is in the state.
            None
        } else if let Some(imports) = &self.options.imports {
            imports.get(&handle.addr.instance).cloned().map(ImportBy::Id)
        } else if mode == PlanMode::Normal {
            import.cloned()
        } else {
            None
        };
        let mut existing = match &import {
            Some(by) => {
                let object = handle.import(by).await?;
                Some(Existing { stored: handle.encode(&object)?, object })
            }
            None => refreshed,
        };
        if let Some(existing) = &mut existing {
            self.update_dependencies(handle, &mut existing.stored);
            // As in OpenTofu, a destroy without a refresh goes by what was last applied as well.
            let keeps_stored = mode == PlanMode::Destroy && self.options.skip_refresh && existing.stored.skip_destroy;
            existing.stored.skip_destroy = block.lifecycle.skip_destroy || keeps_stored;
            if block.lifecycle.generates_config && mode == PlanMode::Normal {
                let text = handle.generate_config(&existing.object.value).await?;
                self.draft.lock().generated_config.insert(handle.addr.instance.clone(), text);
            }
        }
        let value = match (mode, existing) {
            (PlanMode::Normal, existing) => {
                let found = self.found_id(&handle.addr).map(|id| ImportBy::Id(id.to_owned()));
                self.plan_change(handle, existing, import.or(found)).await?
            }
            (_, None) => return Ok(None),
            (PlanMode::RefreshOnly, Some(Existing { object, stored })) => {
                self.set_prior(&handle.addr, Some(stored));
                if block.lifecycle.has_conditions {
                    handle.preconditions().await?;
                }
                object.value
            }
            (PlanMode::Destroy, Some(Existing { object, stored })) => {
                let reason = reason_to_forget(handle, &stored);
                self.set_prior(&handle.addr, Some(stored));
                if reason.is_some() {
                    self.plan_forget(handle, &object, reason);
                } else {
                    self.plan_delete(handle, &object, None).await?;
                }
                return Ok(Some(object.value));
            }
        };
        handle.postconditions(&value).await.map(|()| Some(value))
    }

    /// Gives a stored object its block's present `create_before_destroy` and dependencies. The recorded dependencies
    /// stay too: until the object is updated or found unchanged, the remote object may still rely on them.
    pub(super) fn update_dependencies(&self, handle: &ObjectHandle<'_>, stored: &mut StoredObject) {
        let Some(node) = handle.node else { return };
        let structure = &self.session.engine.structure;
        stored.create_before_destroy = structure.creates_first(node);
        let current = structure.dependencies(node);
        // If the configuration has reversed a dependency but that was never applied, keeping both directions would be a
        // cycle, and a destroy impossible. The recorded direction is the one that the remote objects have. Beside a
        // deposed object both may be true, each of another object, and the steps then sort that out.
        let own = handle.addr.instance.block();
        let has_deposed = |block| self.stored_by_block.get(block).into_iter().flatten().any(|it| it.deposed.is_some());
        let is_reversed = |other| {
            self.recorded.get(other).is_some_and(|needed| needed.contains(&own))
                && !(stored.dependencies.contains(other) && has_deposed(other))
        };
        let reversed: HashSet<_> = current.iter().filter(|other| is_reversed(other)).collect();
        if reversed.is_empty() && stored.dependencies == *current {
            return;
        }
        let all: HashSet<_> =
            current.iter().chain(stored.dependencies.iter()).filter(|other| !reversed.contains(other)).collect();
        let mut all: Vec<_> = all.into_iter().cloned().collect();
        all.sort_by_cached_key(BlockAddr::to_string);
        stored.dependencies = all.into();
    }

    /// Decides how to get from `existing` to the configuration, and gives the planned object.
    async fn plan_change(
        &self,
        handle: &ObjectHandle<'_>,
        mut existing: Option<Existing>,
        mut import: Option<ImportBy>,
    ) -> Outcome<Value> {
        let addr = &handle.addr;
        let structure = &self.session.engine.structure;
        let node = handle.node.ok_or(Failed)?;
        let InstanceConfig { config, has_unknown_blocks, watched } = &handle.instance_config().await?;
        handle.validate(config).await?;

        // A Kubernetes apply would silently overwrite an object of the same name, so the plan imports that instead.
        let mut already_existed = false;
        if existing.is_none()
            && !self.options.plan_first
            && let Some(found) =
                handle.find_existing(config, self.interrupted_instances.contains(&addr.instance)).await?
        {
            existing = Some(Existing { stored: handle.encode(&found.object)?, object: found.object });
            import = Some(ImportBy::Id(found.id));
            already_existed = true;
        }
        if import.is_some()
            && let Some(Existing { object, stored }) = &mut existing
        {
            // An imported object has no marks of its own. Without the configuration's, the plan would show a
            // sensitive argument as the old value.
            object.value = object::marked_like(handle.schema(), &object.value, config);
            object.value = handle.schema().mark_sensitive_beside(&object.value, config);
            *stored = handle.reencode(stored, object)?;
        }

        let has_fired = self.is_triggered(handle, watched, existing.as_mut().map(|existing| &mut existing.stored))?;
        // A trigger replaces what this resource created, and an object that was already there is not that.
        let triggered = has_fired && !already_existed;
        let tainted = existing.as_ref().is_some_and(|existing| existing.stored.tainted);
        let forced = if existing.is_none() {
            None
        } else if triggered {
            Some(Reason::ReplaceByTriggers)
        } else if tainted {
            Some(Reason::ReplaceBecauseTainted)
        } else if self.options.replace.contains(&addr.instance) {
            Some(Reason::ReplaceByRequest)
        } else {
            None
        };

        // As in OpenTofu, a tainted object is planned as if it did not exist: its attributes may be incomplete.
        let nothing = Object::from(handle.null());
        let before = existing.as_ref().map_or(&nothing, |existing| &existing.object);
        let Planned { object: mut planned, replace_paths } =
            handle.plan(if tainted { &nothing } else { before }, config, forced.is_some()).await?;
        let reason = forced.or((!replace_paths.is_empty()).then_some(Reason::ReplaceBecauseCannotUpdate));
        let mut action = match reason {
            Some(_) if handle.block().is_some_and(|block| block.lifecycle.skip_destroy) => Action::ForgetThenCreate,
            Some(_) if structure.creates_first(node) => Action::Replace(ReplaceOrder::CreateFirst),
            Some(_) => Action::Replace(ReplaceOrder::DeleteFirst),
            None if existing.is_none() => Action::Create,
            None => object::update_or_no_op(&before.value, &planned.value),
        };
        let before_identity = before.identity.clone();
        let mut before = before.value.clone();
        if action == Action::Update && self.only_guessed_marks_differ(handle, &before, &planned.value) {
            action = Action::NoOp;
            before = planned.value.clone();
            if let Some(Existing { object, stored }) = &mut existing {
                *stored = handle.reencode(stored, &Object { value: before.clone(), ..object.clone() })?;
            }
        }
        match action {
            // The first plan was for an update, and has the old object's computed values. So the new object is planned
            // as a create, and like OpenTofu we send that call the first plan's private data.
            Action::Replace(_) | Action::ForgetThenCreate if !tainted => {
                let nothing = Object { private: planned.private, ..handle.null().into() };
                planned = handle.plan(&nothing, config, false).await?.object;
            }
            Action::Create | Action::Update if config.is_wholly_known() => {
                let known = (config.clone(), planned.value.clone());
                self.session.engine.known_configs.lock().insert(addr.instance.clone(), known);
            }
            _ => {}
        }

        let change = Change {
            // OpenTofu gives a trigger as the reason even when the action is a create.
            reason: reason.or(triggered.then_some(Reason::ReplaceByTriggers)),
            private: planned.private,
            replace_paths,
            import,
            before_identity,
            after_identity: planned.identity,
            already_existed,
            has_unknown_blocks: *has_unknown_blocks,
            ..Change::new(action, handle.provider_instance.clone(), before, planned.value.clone())
        };
        if let Some(Existing { mut stored, .. }) = existing {
            // No step of the apply will write an unchanged object, so its old dependencies are dropped here.
            if action == Action::NoOp {
                stored.dependencies = Arc::clone(structure.dependencies(node));
            }
            stored.edit_reminders(|it| drop(it.refused_successor.take_if(|_| !action.replaces())));
            self.set_prior(addr, Some(stored));
        }
        self.add_change(handle, change).await?;
        Ok(planned.value)
    }

    /// Whether the object is unchanged except for marks that [`crate::secrets`] guessed after an upgrade or a move. A
    /// guess must not cause an update, which could fire a `replace_triggered_by`.
    fn only_guessed_marks_differ(&self, handle: &ObjectHandle<'_>, before: &Value, after: &Value) -> bool {
        let Some(stored) = self.stored.objects.get(&handle.addr) else { return false };
        let plain = before.unmarked_deep();
        handle.is_rearranged(stored, self.stored_type_name(&handle.addr.instance))
            && object::same(&plain, &after.unmarked_deep())
            && handle.schema().mark_sensitive(&stored.mark(plain)).marked_paths() != before.marked_paths()
    }
}
