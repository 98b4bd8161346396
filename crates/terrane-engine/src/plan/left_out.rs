//! The instances that `-target` and `-exclude` leave out.
//!
//! A reference can reach such an instance although it has no object, as `web[*]` reaches `web[2]` when `web[3]` exists.
//! Its value is then unknown, and stays so through the apply. OpenTofu plans what depends on it and fails half way,
//! perhaps after the delete of a replacement. terrane refuses or warns while planning.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use terrane_model::value::{Marks, Value};
use terrane_model::{
    Action, BlockAddr, Diagnostic, EvalContext, Evaluator, Instance, InstanceAddr, Mode, ModuleInstance, NodeId,
    NodeKind, Phase, PlanMode, Repetition, ReplaceOrder, ResourceNode, Schema,
};

use super::Planner;
use crate::handle::ObjectHandle;
use crate::references;
use crate::scope::WalkOptions;
use crate::session::{Outcome, Session, Site};

impl Planner<'_> {
    /// What references see of a declared instance that the run leaves out.
    pub(super) async fn value_of_left_out(
        &self,
        block: &ResourceNode,
        schema: &Schema,
        instance: &Instance,
    ) -> Option<Value> {
        let addr = &instance.addr;
        let mut value = references::stored_value(&self.draft.lock().prior, addr, schema);
        // A stored object is unknown if it has an older schema. If the upgrade fails, it stays unknown.
        if value.as_ref().is_some_and(|value| !value.is_known()) && addr.resource.mode == Mode::Managed {
            value = self.upgraded(block, instance).await.ok().or(value);
        }
        value.or_else(|| references::absent(self.options, schema))
    }

    /// Has the provider upgrade a stored object to its current schema, without a refresh. Errors are only warnings.
    async fn upgraded(&self, block: &ResourceNode, instance: &Instance) -> Outcome<Value> {
        let _slot = self.session.slot().await?;
        let mut handle = ObjectHandle::declared(self.session, block, instance).await?;
        handle.advisory = true;
        let stored = &self.stored.objects[&handle.addr];
        let object = handle.load(stored, self.stored_type_name(&instance.addr)).await?;
        self.set_prior(&handle.addr, Some(handle.reencode(stored, &object)?));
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
            (None, _) if block.lifecycle.provisioner_siblings.is_some() => true,
            (None, Repetition::Single) => true,
            (None, Repetition::Count) => highest.get(&addr.module).is_some_and(|key| **key > addr.key),
            (None, Repetition::Enabled | Repetition::ForEach) => false,
        };
        let missing = declared.iter().filter(|addr| !self.selection.includes(addr) && is_unknown(addr));
        self.draft.lock().missing.extend(missing.cloned());
    }

    /// Refuses the changes that an apply of this plan may not finish, if that would cost an object, and warns of
    /// others.
    ///
    /// The program is evaluated once more, with [`Marks::LEFT_OUT`] on the unknown value of each missing instance. The
    /// mark tells those values from the unknowns that the apply will resolve. One of those may still lead an expression
    /// away from the missing instance, as in `coalesce`, so a marked change is refused only if its failure would cost
    /// an object.
    pub(super) async fn refuse_what_stays_unknown(&self) {
        let session = self.session;
        if self.options.mode != PlanMode::Normal || self.draft.lock().missing.is_empty() || session.scope.has_errors() {
            return;
        }
        let walk_options = WalkOptions::new(Phase::Plan, PlanMode::RefreshOnly, session.scope.plan_time());
        let walk_options = WalkOptions { marks_of_missing: Marks::LEFT_OUT, ..walk_options };
        let Ok(trial) = &Session::start(session.engine, walk_options, BTreeSet::new()).await else { return };
        let at_risk = &self.at_risk();
        let visit = |index| async move {
            let node = NodeId(index);
            if !self.selection.evaluates(node) {
                return false;
            }
            match &session.outline()[node].kind {
                NodeKind::Value => trial.evaluate(node).await.is_ok(),
                NodeKind::Provider(_) | NodeKind::Action(_) | NodeKind::Triggers(_) => true,
                NodeKind::Functions(provider) => trial.offer_functions(*provider).await.is_ok(),
                NodeKind::Resource(block) => {
                    Box::pin(self.check_block_in_trial(trial, node, block, at_risk)).await.is_ok()
                }
            }
        };
        trial.walk_outline(visit).await;
    }

    /// The blocks that must be applied before an object that the plan deletes first can be created again.
    fn at_risk(&self) -> HashSet<BlockAddr> {
        let structure = &self.session.engine.structure;
        let draft = self.draft.lock();
        let replaced = draft.changes.iter().filter(|(_, it)| it.action == Action::Replace(ReplaceOrder::DeleteFirst));
        let replaced: HashSet<_> = replaced.map(|(addr, _)| addr.instance.block()).collect();
        let nodes = replaced.iter().filter_map(|block| structure.block(block));
        nodes.flat_map(|node| structure.dependencies(node).iter()).chain(&replaced).cloned().collect()
    }

    /// Evaluates a block's changing instances in `trial`, the session of the second evaluation, and reports those that
    /// depend on a missing instance.
    async fn check_block_in_trial(
        &self,
        trial: &Session<'_>,
        node: NodeId,
        block: &ResourceNode,
        at_risk: &HashSet<BlockAddr>,
    ) -> Outcome<()> {
        let schema = trial.schema(node, block)?;
        let instances = trial.expand(node).await?;
        let planned = self.session.scope.published(node, &block.addr.resource).into_iter();
        let objects = planned.map(|(addr, value)| {
            let is_missing = !value.is_known() && !self.selection.includes(&addr);
            (addr, if is_missing { value.with_marks(Marks::LEFT_OUT) } else { value })
        });
        trial.scope.publish(node, objects);

        // A check's failure is only a warning, and changes no object.
        if block.in_check {
            return Ok(());
        }
        for Instance { addr, .. } in instances {
            let change = self.draft.lock().changes.get(&addr.current()).map(|it| (it.action, it.after.clone()));
            let created = match change {
                Some((action, object)) if action.creates() => Some(object),
                Some((Action::Update | Action::Read, _)) => None,
                None if addr.resource.mode == Mode::Ephemeral && self.selection.includes(&addr) => None,
                _ => continue,
            };
            let owned = addr.clone();
            let schema = Arc::clone(&schema);
            let evaluate = move |evaluator: &dyn Evaluator| {
                let config = evaluator.instance_config(node, &owned, &schema.block).map(|desired| desired.config);
                let mut provisioners = created.iter().flat_map(|it| evaluator.provisioner_arguments(node, &owned, it));
                Ok((config.is_ok_and(|it| stays_unknown(&it)), provisioners.any(|it| stays_unknown(&it))))
            };
            let (in_config, in_provisioner) = trial.with_evaluator(node.into(), evaluate).await?;
            if !in_config && !in_provisioner {
                continue;
            }
            let site = Site { instance: Some(&addr), ..node.into() };
            let detail = self.describe_missing(node, block, &addr);
            // A provisioner that fails leaves its new object tainted.
            let diagnostic = if in_provisioner || at_risk.contains(&block.addr) {
                Diagnostic::error("Configuration contains unknown value", detail)
            } else {
                Diagnostic::warning("Configuration may stay unknown", detail)
            };
            // The error does not end the loop, so that every affected instance is reported.
            let _ = self.session.report(site, diagnostic.into());
        }
        Ok(())
    }

    /// The detail of the diagnostic for `addr`, which lists the missing instances that it can depend on.
    fn describe_missing(&self, node: NodeId, block: &ResourceNode, addr: &InstanceAddr) -> String {
        let dependencies = self.session.engine.structure.dependencies(node);
        let is_needed = |other: &&InstanceAddr| {
            let is_sibling = block.lifecycle.provisioner_siblings.is_some() && other.block() == block.addr;
            (is_sibling || dependencies.contains(&other.block())) && can_refer(&addr.module, &other.module)
        };
        let missing: BTreeSet<_> = self.draft.lock().missing.iter().filter(is_needed).cloned().collect();
        let names: Vec<_> = missing.iter().take(10).map(InstanceAddr::to_string).collect();
        format!(
            "{addr} depends on an instance that does not exist yet, and that -target or -exclude leaves out, so its \
             apply could fail half way. Make that part of the plan too. Left out are: {}.",
            names.join(", ")
        )
    }
}

/// Whether a part of `value` is unknown because of a missing instance.
fn stays_unknown(value: &Value) -> bool {
    if value.marks().contains(Marks::LEFT_OUT) {
        return !value.is_wholly_known();
    }
    value.deep_marks().contains(Marks::LEFT_OUT) && value.children().any(|(_, child)| stays_unknown(child))
}

/// Whether a value can get from the module instance `to` into `from`. None can between two instances of one module
/// call.
pub(super) fn can_refer(from: &ModuleInstance, to: &ModuleInstance) -> bool {
    from.iter().zip(to.iter()).find(|(a, b)| a != b).is_none_or(|(a, b)| a.name != b.name)
}
