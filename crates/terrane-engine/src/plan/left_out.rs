//! The instances that `-target` and `-exclude` leave out.
//!
//! One that has no object may still be in sight, as `web[2]` is when `web[3]` exists. It is then unknown, and stays so
//! through the apply. OpenTofu plans what needs it, and fails half way, perhaps after the delete of a replacement.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use terrane_model::value::{Type, Value};
use terrane_model::{
    Action, Diagnostic, Evaluator, Host, Instance, InstanceAddr, Mode, NodeId, NodeKind, Phase, PlanMode, Repetition,
    ResourceNode, Schema, When,
};

use super::Planner;
use crate::references;
use crate::scope::Purpose;
use crate::session::{Outcome, Session, Site};
use crate::subject::Subject;

impl Planner<'_> {
    /// What references see of a declared instance that the run leaves out.
    pub(super) async fn left_out(&self, block: &ResourceNode, schema: &Schema, instance: &Instance) -> Option<Value> {
        let addr = &instance.addr;
        let mut value = references::stored_value(&self.draft.lock().prior, addr, schema);
        if value.as_ref().is_some_and(|value| !value.is_known()) && addr.resource.mode == Mode::Managed {
            value = self.upgraded(block, instance).await.ok().or(value);
        }
        value.or_else(|| references::absent(self.options, schema))
    }

    /// Has the provider bring an object that an older version of it stored up to its schema. Nothing is read.
    async fn upgraded(&self, block: &ResourceNode, instance: &Instance) -> Outcome<Value> {
        let _slot = self.session.slot().await?;
        let mut subject = Subject::declared(self.session, block, instance).await?;
        subject.advisory = true;
        let stored = &self.stored.objects[&subject.addr];
        let object = subject.load(stored, self.stored_kind(&instance.addr)).await?;
        self.store(&subject.addr, Some(subject.reencode(stored, &object)?));
        Ok(object.value)
    }

    /// Notes which of a block's `declared` instances are left out, and unknown to a reference that sees `objects`.
    pub(super) fn note_missing(
        &self,
        block: &ResourceNode,
        declared: &HashSet<InstanceAddr>,
        objects: &[(InstanceAddr, Value)],
    ) {
        if !self.options.is_partial() {
            return;
        }
        let seen: HashMap<_, _> = objects.iter().map(|(addr, value)| (addr, value)).collect();
        let mut highest = HashMap::new();
        for addr in seen.keys() {
            let key = highest.entry(&addr.module).or_insert(&addr.key);
            *key = (*key).max(&addr.key);
        }
        let is_unknown = |addr: &InstanceAddr| match (seen.get(addr), block.repetition) {
            (Some(value), _) => !value.is_known(),
            // A block's own provisioners see every instance that it declares.
            (None, _) if block.lifecycle.provisioners_name.is_some() => true,
            (None, Repetition::Single) => true,
            (None, Repetition::Count) => highest.get(&addr.module).is_some_and(|key| **key > addr.key),
            (None, Repetition::Enabled | Repetition::ForEach) => false,
        };
        let missing = declared.iter().filter(|addr| !self.selection.includes(addr) && is_unknown(addr));
        self.draft.lock().missing.extend(missing.cloned());
    }

    /// Refuses the changes that no apply of this plan could finish.
    ///
    /// It evaluates the program once more, with a made-up value for everything that the apply will find out. What is
    /// unknown even then comes from a missing instance. A made-up value may make an expression fail, which shows nothing,
    /// so what it leaves open is refused only where a failure would cost an object.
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
        let at_risk = std::mem::take(&mut self.draft.lock().at_risk);
        at_risk.iter().for_each(|addr| self.refuse_if_it_needs_missing(addr));
    }

    async fn try_block(&self, trial: &Session<'_>, node: NodeId, block: &ResourceNode) -> Outcome<()> {
        let schema = trial.schema(node, block)?;
        let instances = trial.expand(node).await?;
        let planned = self.session.scope.published(node, &block.addr.resource).into_iter();
        let objects = planned.map(|(addr, value)| {
            let is_final = self.selection.includes(&addr);
            (addr, if is_final { made_up(&value) } else { value })
        });
        trial.scope.publish(node, objects);

        for Instance { addr, .. } in instances {
            let change = self.draft.lock().changes.get(&addr.current()).map(|it| (it.action, made_up(&it.after)));
            let Some((action, object)) = change.filter(|(action, _)| *action != Action::NoOp && !block.in_check) else {
                continue;
            };
            let (owned, schema) = (addr.clone(), Arc::clone(&schema));
            let creates = matches!(action, Action::Create | Action::Replace(_));
            let question = move |evaluator: &dyn Evaluator| {
                let is_known = evaluator.desired(node, &owned, &schema.block).map(|it| it.config.is_wholly_known());
                Ok((is_known.ok(), creates && !has_known_provisioners(evaluator, node, &owned, &object)))
            };
            let (is_known, provisioner_fails) = trial.ask(node.into(), question).await?;
            if is_known.is_some() {
                self.draft.lock().at_risk.remove(&addr);
            }
            if is_known == Some(false) || provisioner_fails {
                self.refuse_if_it_needs_missing(&addr);
            }
        }
        Ok(())
    }

    fn refuse_if_it_needs_missing(&self, addr: &InstanceAddr) {
        let (structure, own) = (&self.session.engine.structure, addr.block());
        let Some(node) = structure.block(&own) else { return };
        let names_siblings =
            self.session.outline()[node].resource().is_some_and(|it| it.lifecycle.provisioners_name.is_some());
        let is_needed = |block| structure.dependencies(node).contains(&block) || names_siblings && block == own;
        let missing: BTreeSet<_> =
            self.draft.lock().missing.iter().filter(|it| is_needed(it.block())).cloned().collect();
        if missing.is_empty() {
            return;
        }
        let names: Vec<_> = missing.iter().take(10).map(InstanceAddr::to_string).collect();
        let detail = format!(
            "{addr} depends on an instance that does not exist yet, and that -target or -exclude leaves out, so its \
             apply could fail half way. Make that part of the plan too. Left out are: {}.",
            names.join(", ")
        );
        let error = Diagnostic::error("Configuration contains unknown value", detail);
        self.session.fail(Site { instance: Some(addr), ..node.into() }, error);
    }
}

/// Whether all the provisioners that follow the create of `object` can be evaluated.
fn has_known_provisioners(evaluator: &dyn Evaluator, node: NodeId, addr: &InstanceAddr, object: &Value) -> bool {
    let all = (0..).map_while(|index| evaluator.provisioner(node, addr, When::Create, index, object).transpose());
    all.collect::<Result<Vec<_>, _>>().is_ok()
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
