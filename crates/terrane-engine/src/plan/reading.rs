//! Plans data sources, ephemeral resources and `observe_only` blocks. Each is read now, unless it must wait for the
//! apply.

use terrane_model::value::{Marks, Value};
use terrane_model::{Action, Change, Instance, NodeId, PlanMode, Reason, ResourceNode};
use tokio::sync::SemaphorePermit;

use super::Planner;
use crate::handle::ObjectHandle;
use crate::object;
use crate::session::Outcome;

impl Planner<'_> {
    /// Reads a data source, or plans to read it during apply. `deferring` are the blocks whose changes it must wait
    /// for.
    pub(super) async fn plan_data(
        &self,
        mut handle: ObjectHandle<'_>,
        block: &ResourceNode,
        deferring: &[NodeId],
        slot: SemaphorePermit<'_>,
    ) -> Outcome<Value> {
        let config = handle.instance_config().await?.config;
        let mut reason = self.reason_to_wait(&handle, &config, deferring);
        handle.advisory = block.in_check;
        let read = match reason {
            Some(_) => None,
            // A `check` block's data source is read now for the plan's warnings, and again at the end of the apply.
            None if block.in_check => {
                reason = Some(Reason::ReadBecauseCheckNested);
                handle.read_data_in_window(&config, slot).await.ok()
            }
            None => Some(handle.read_data_in_window(&config, slot).await?),
        };
        self.set_prior(&handle.addr, read.clone().map(|value| handle.encode(&value.into())).transpose()?);
        let value = read.unwrap_or_else(|| placeholder(&handle, &config));
        if reason.is_some() && self.options.mode == PlanMode::Normal {
            let change = Change::new(Action::Read, handle.provider_instance.clone(), handle.null(), value.clone());
            self.record_change(&handle, Change { reason, ..change });
        }
        handle.postconditions(&value).await.map(|()| value)
    }

    /// Opens an ephemeral resource, unless it must wait for the apply.
    pub(super) async fn plan_ephemeral(&self, handle: &ObjectHandle<'_>, deferring: &[NodeId]) -> Outcome<Value> {
        let config = handle.instance_config().await?.config;
        let value = match self.reason_to_wait(handle, &config, deferring) {
            Some(_) => placeholder(handle, &config).with_marks(Marks::EPHEMERAL),
            None => handle.open(&config).await?,
        };
        handle.postconditions(&value).await.map(|()| value)
    }

    /// Imports the object of an `observe_only` instance, unless it must wait for the apply.
    pub(super) async fn plan_observed(
        &self,
        handle: &ObjectHandle<'_>,
        instance: &Instance,
        deferring: &[NodeId],
    ) -> Outcome<Value> {
        if self.awaits_change(handle, deferring) {
            Ok(Value::unknown(handle.schema().ty().clone()))
        } else {
            handle.observe(instance).await
        }
    }

    /// Why the resource cannot be read while planning, if it cannot.
    fn reason_to_wait(&self, handle: &ObjectHandle<'_>, config: &Value, deferring: &[NodeId]) -> Option<Reason> {
        if !config.is_wholly_known() {
            return Some(Reason::ReadBecauseConfigUnknown);
        }
        self.awaits_change(handle, deferring).then_some(Reason::ReadBecauseDependencyPending)
    }

    /// Whether one of the `deferring` blocks has a planned change that matters to this instance.
    fn awaits_change(&self, handle: &ObjectHandle<'_>, deferring: &[NodeId]) -> bool {
        let module = &handle.addr.instance.module;
        let path = module.path();
        let draft = self.draft.lock();
        let is_pending = |node: &NodeId| {
            let is_in_same_module =
                self.session.outline()[*node].resource().is_some_and(|other| other.addr.module == path);
            // A block of the same module matters only within the same instance of that module.
            draft.pending.get(node).is_some_and(|modules| !is_in_same_module || modules.contains(module))
        };
        self.options.mode == PlanMode::Normal && deferring.iter().any(is_pending)
    }
}

/// What references see of a resource that is read during apply: its configuration, with the computed attributes
/// unknown.
fn placeholder(handle: &ObjectHandle<'_>, config: &Value) -> Value {
    let schema = handle.schema();
    object::marked_like(schema, &object::unknown_until_read(schema, &config.unmarked_deep()), config)
}
