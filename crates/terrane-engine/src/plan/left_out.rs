//! The instances that `-target` and `-exclude` leave out.
//!
//! One that has no object may still be in sight, as `web[2]` is when `web[3]` exists. It is then unknown, and stays so
//! through the apply. OpenTofu plans what needs it, and fails half way, perhaps after the delete of a replacement.

use std::collections::BTreeSet;
use std::sync::Arc;

use terrane_model::value::{Type, Value};
use terrane_model::{
    Action, Diagnostic, Evaluator, Host, Instance, InstanceAddr, Mode, NodeId, NodeKind, Phase, PlanMode, ResourceNode,
    Schema,
};

use super::Planner;
use crate::references;
use crate::scope::Purpose;
use crate::session::{Outcome, Session, Site};

impl Planner<'_> {
    /// What references see of a declared instance that the run leaves out.
    pub(super) async fn left_out(&self, block: &ResourceNode, schema: &Schema, instance: &Instance) -> Option<Value> {
        let addr = &instance.addr;
        let mut value = references::stored_value(&self.draft.lock().prior, addr, schema);
        if value.as_ref().is_some_and(|value| !value.is_known()) && addr.resource.mode == Mode::Managed {
            value = self.upgraded(block, instance).await.ok().or(value);
        }
        if value.as_ref().is_none_or(|value| !value.is_known()) {
            self.draft.lock().missing.push(addr.clone());
        }
        value.or_else(|| references::absent(self.options, schema))
    }

    /// Has the provider bring an object that an older version of it stored up to its schema. Nothing is read.
    async fn upgraded(&self, block: &ResourceNode, instance: &Instance) -> Outcome<Value> {
        let _slot = self.session.slot().await?;
        let mut subject = self.subject(block, instance).await?;
        subject.advisory = true;
        let stored = &self.stored.objects[&subject.addr];
        let origin = self.origins.get(&instance.addr).unwrap_or(&instance.addr);
        let object = subject.load(stored, &origin.resource.kind).await?;
        self.store(&subject.addr, Some(subject.reencode(stored, &object)?));
        Ok(object.value)
    }

    /// Refuses the changes whose configuration no apply of this plan could know.
    ///
    /// It evaluates the program once more, with a made-up value for everything that the apply will find out. What is
    /// unknown even then comes from a missing instance. A made-up value may make an expression fail, which shows nothing.
    pub(super) async fn refuse_what_stays_unknown(&self) {
        let session = self.session;
        if self.options.mode != PlanMode::Normal || self.draft.lock().missing.is_empty() || session.scope.has_errors() {
            return;
        }
        let purpose =
            Purpose { phase: Phase::Apply, mode: PlanMode::RefreshOnly, plan_time: session.scope.plan_time() };
        let Ok(trial) = &Session::start(session.engine, purpose, BTreeSet::new()).await else { return };
        let visit = |index| async move {
            let node = NodeId(index);
            match &session.outline()[node].kind {
                _ if !self.selection.evaluates(node) => false,
                NodeKind::Value => trial.settle(node).await.is_ok(),
                NodeKind::Provider(_) => true,
                NodeKind::Resource(block) => Box::pin(self.try_block(trial, node, block)).await.is_ok(),
            }
        };
        trial.walk_outline(visit).await;
    }

    async fn try_block(&self, trial: &Session<'_>, node: NodeId, block: &ResourceNode) -> Outcome<()> {
        let schema = trial.schema(node, block)?;
        for Instance { addr, .. } in trial.expand(node).await? {
            let action = self.draft.lock().changes.get(&addr.current()).map(|change| change.action);
            if action.is_none_or(|action| action == Action::NoOp) || block.in_check {
                continue;
            }
            let (owned, schema) = (addr.clone(), Arc::clone(&schema));
            let question = move |evaluator: &dyn Evaluator| evaluator.desired(node, &owned, &schema.block);
            if !trial.ask(node.into(), question).await?.config.is_wholly_known() {
                return Err(self
                    .session
                    .fail(Site { instance: Some(&addr), ..node.into() }, self.never_known(node, &addr)));
            }
        }
        let planned = self.session.scope.published(node, &block.addr.resource).into_iter();
        let made_up = planned.map(|(addr, value)| {
            let is_final = self.selection.includes(&addr);
            (addr, if is_final { made_up(&value) } else { value })
        });
        trial.scope.publish(node, made_up);
        Ok(())
    }

    fn never_known(&self, node: NodeId, addr: &InstanceAddr) -> Diagnostic {
        let needed = self.session.engine.structure.dependencies(node);
        let mut missing = self.draft.lock().missing.clone();
        missing.retain(|other| needed.contains(&other.block()));
        missing.sort();
        let names: Vec<_> = missing.iter().take(10).map(InstanceAddr::to_string).collect();
        let detail = format!(
            "The configuration of {addr} needs an instance that does not exist yet, and that -target or -exclude leaves \
             out, so it could not be applied. Make that part of the plan too. Left out are: {}.",
            names.join(", ")
        );
        Diagnostic::error("Configuration contains unknown value", detail)
    }
}

fn made_up(value: &Value) -> Value {
    if value.is_wholly_known() {
        return value.clone();
    }
    if value.is_known() {
        return value.map_children(made_up);
    }
    // This string converts to a number and to a bool.
    let known = Value::string("1").convert(&value.ty()).unwrap_or_else(|_| match value.ty() {
        Type::List(element) => Value::list((*element).clone(), []),
        Type::Set(element) => Value::set((*element).clone(), []),
        ty => Value::null(ty),
    });
    known.with_marks(value.marks())
}
