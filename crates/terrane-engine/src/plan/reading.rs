//! Plans the resources that are only read: each is used at once, unless it must wait for the apply.

use terrane_model::value::{Marks, Value};
use terrane_model::{Action, Change, Instance, NodeId, PlanMode, Reason, ResourceNode};

use super::Planner;
use crate::object;
use crate::session::Outcome;
use crate::subject::Subject;

impl Planner<'_> {
    pub(super) async fn data(
        &self,
        mut subject: Subject<'_>,
        block: &ResourceNode,
        deferring: &[NodeId],
    ) -> Outcome<Value> {
        let config = subject.desired().await?.config;
        let mut reason = self.reason_to_wait(&subject, &config, deferring);
        subject.advisory = block.in_check;
        let read = match reason {
            Some(_) => None,
            None if block.in_check => {
                reason = Some(Reason::ReadBecauseCheckNested);
                subject.read_data(&config).await.ok()
            }
            None => Some(subject.read_data(&config).await?),
        };
        self.store(&subject.addr, read.clone().map(|value| subject.encode(&value.into())).transpose()?);
        let value = read.unwrap_or_else(|| placeholder(&subject, &config));
        if reason.is_some() && self.options.mode == PlanMode::Normal {
            let change = Change::new(Action::Read, subject.provider.clone(), subject.null(), value.clone());
            self.propose(&subject, Change { reason, ..change })?;
        }
        subject.postconditions(&value).await.map(|()| value)
    }

    pub(super) async fn ephemeral(&self, subject: &Subject<'_>, deferring: &[NodeId]) -> Outcome<Value> {
        let config = subject.desired().await?.config;
        let value = match self.reason_to_wait(subject, &config, deferring) {
            Some(_) => placeholder(subject, &config).with_marks(Marks::EPHEMERAL),
            None => subject.open(&config).await?,
        };
        subject.postconditions(&value).await.map(|()| value)
    }

    pub(super) async fn observed(
        &self,
        subject: &Subject<'_>,
        instance: &Instance,
        deferring: &[NodeId],
    ) -> Outcome<Value> {
        match self.awaits_change(subject, deferring) {
            true => Ok(Value::unknown(subject.schema().ty().clone())),
            false => subject.observe(instance).await,
        }
    }

    fn reason_to_wait(&self, subject: &Subject<'_>, config: &Value, deferring: &[NodeId]) -> Option<Reason> {
        if !config.is_wholly_known() {
            return Some(Reason::ReadBecauseConfigUnknown);
        }
        self.awaits_change(subject, deferring).then_some(Reason::ReadBecauseDependencyPending)
    }

    fn awaits_change(&self, subject: &Subject<'_>, deferring: &[NodeId]) -> bool {
        let module = &subject.addr.instance.module;
        let (path, draft) = (module.path(), self.draft.lock());
        let is_pending = |node: &NodeId| {
            let beside = self.session.outline()[*node].resource().is_some_and(|other| other.addr.module == path);
            // A block of the same module matters only within the same instance of that module.
            draft.pending.get(node).is_some_and(|modules| !beside || modules.contains(module))
        };
        self.options.mode == PlanMode::Normal && deferring.iter().any(is_pending)
    }
}

fn placeholder(subject: &Subject<'_>, config: &Value) -> Value {
    let schema = subject.schema();
    object::marked_like(schema, &object::unknown_until_read(schema, &config.unmarked_deep()), config)
}
