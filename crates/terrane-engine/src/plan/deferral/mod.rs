//! Takes out of a finished walk what must wait for a later round.
//!
//! A [cause](cause) is something that is not known yet. The nodes that need it could not be planned, so nothing is known
//! of what will become of their objects. The rules of order then [hold back](hold) changes that have been planned.

mod cause;
mod describe;
mod hold;
mod location;
mod notices;
mod one_run;
mod step_set;
mod together;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use terrane_model::{
    Action, Advice, BlockAddr, Change, Deferred, Diagnostics, Evaluator, InstanceAddr, Mode, NodeId, ObjectAddr,
    ProviderAddr, ReplaceOrder,
};

use self::cause::{Cause, Causes};
use self::hold::Held;
use super::{Draft, Planner};
use crate::providers::managing_provider;
use crate::session::Site;
use crate::steps::{self, writes};

impl Planner<'_> {
    /// Gives what waits, and has `succeeded` say so. If it may not wait, that is an error.
    pub(super) async fn defer(&self, succeeded: &mut [bool]) -> Deferred {
        let Some(deferrals) = &self.session.deferrals else { return Deferred::default() };
        let scope = &self.session.scope;
        let causes = self.causes(deferrals);
        if causes.all.is_empty() {
            return Deferred::default();
        }
        for cause in &causes.all {
            if cause.is_hopeless() {
                scope.record(cause.for_ever());
            } else if !self.options.allow_deferral {
                scope.record(cause.errors.clone().map(|error| error.advising(Advice::AllowDeferral)));
            }
        }
        if scope.has_errors() {
            return Deferred::default();
        }
        self.leave_to_later_round(&causes, succeeded).await.unwrap_or_else(|errors| {
            scope.record(errors);
            Deferred::default()
        })
    }

    async fn leave_to_later_round(&self, causes: &Causes, succeeded: &mut [bool]) -> Result<Deferred, Diagnostics> {
        let outline = self.session.outline();
        let unplanned: Vec<_> =
            self.stored.managed().map(|it| it.0).filter(|it| self.is_unplanned(causes, it)).collect();
        let held = {
            let draft = &mut *self.draft.lock();
            let dropped: Vec<_> = draft.changes.keys().filter(|addr| self.is_dropped(causes, addr)).cloned().collect();
            for addr in &dropped {
                draft.changes.remove(addr);
            }
            let late = steps::late_deletes(&draft.changes, &draft.prior);
            steps::show_order(&late, &mut draft.changes);
            self.hold(causes, &unplanned, draft, &late)?
        };
        let changes = self.take_held(&held);
        self.refuse_to_strand_protected(&unplanned).await?;
        self.warn_of_deletes_out_of_order(&held, &unplanned);
        self.warn_of_waiting_replace_options(&held);
        for (has_succeeded, waits) in succeeded.iter_mut().zip(&held.waits) {
            *has_succeeded &= !waits;
        }
        if !self.draft.lock().changes.values().any(|change| change.action != Action::NoOp) {
            return Err(causes.all.iter().flat_map(Cause::for_ever).collect());
        }

        let triggers = self.fired_triggers(&held).await;
        let put_back = self.put_back(causes, &held);
        let roots = causes.all.iter().filter_map(|cause| cause.node).chain(held.blocks.iter().copied());
        Ok(Deferred {
            waits: self.describe(causes, &unplanned),
            changes,
            unless_in_one_run: self.errors_of_separate_runs(causes, &held),
            nodes: roots.map(|node| outline[node].name.clone()).collect(),
            triggers: triggers.into_iter().filter_map(|(addr, by)| Some((put_back.get(&addr)?.clone(), by))).collect(),
        })
    }

    fn node_of(&self, addr: &ObjectAddr) -> Option<NodeId> {
        self.session.engine.structure.block(&addr.instance.block())
    }

    /// The blocks for which `draft` has a create, an update or a read.
    fn written_blocks(&self, draft: &Draft) -> HashSet<NodeId> {
        draft.changes.iter().filter(|(_, change)| writes(change)).filter_map(|(addr, _)| self.node_of(addr)).collect()
    }

    fn provider_of_stored(&self, addr: &ObjectAddr) -> Option<&ProviderAddr> {
        Some(managing_provider(self.session.engine, addr, &self.stored.objects.get(addr)?.provider.addr))
    }

    /// Whether a change of `addr` does not count, because it was planned before its block turned out to wait.
    fn is_dropped(&self, causes: &Causes, addr: &ObjectAddr) -> bool {
        match self.node_of(addr) {
            Some(node) => causes.of(node).is_some() && !causes.is_planned_in_part(node),
            None => self.cause_of_orphan(causes, addr).is_some(),
        }
    }

    /// Whether it is not known what will become of the stored object at `addr`.
    fn is_unplanned(&self, causes: &Causes, addr: &ObjectAddr) -> bool {
        let is_in_part = self.node_of(addr).is_some_and(|node| causes.is_planned_in_part(node));
        self.selection.includes_object(addr)
            && (self.is_dropped(causes, addr) || is_in_part && !self.draft.lock().changes.contains_key(addr))
    }

    /// Takes the `held` changes out of the draft, and gives those that users would want to know of.
    fn take_held(&self, held: &Held) -> BTreeMap<ObjectAddr, Change> {
        let outline = self.session.outline();
        let draft = &mut *self.draft.lock();
        let mut taken = BTreeMap::new();
        for (addr, mut change) in std::mem::take(&mut draft.changes) {
            let node = self.node_of(&addr);
            if node.is_some_and(|node| held.nodes[node.0]) {
                let is_in_check = node.and_then(|node| outline[node].resource()).is_some_and(|block| block.in_check);
                taken.extend((change.is_notable() && !is_in_check).then_some((addr, change)));
            } else if !held.deletes.contains(&addr) {
                draft.changes.insert(addr, change);
            } else if let Action::Replace(order) = &mut change.action {
                *order = ReplaceOrder::CreateFirst;
                let null = terrane_model::value::Value::null(change.before.ty());
                taken.insert(
                    addr.clone(),
                    Change::new(Action::Delete, change.provider.clone(), change.before.clone(), null),
                );
                draft.changes.insert(addr, change);
            } else {
                taken.insert(addr, change);
            }
        }
        let changes = &draft.changes;
        draft
            .invocations
            .retain(|it| it.trigger.as_ref().is_none_or(|by| changes.contains_key(&by.resource.current())));
        draft.altered.retain(|(node, _)| !held.waits[node.0]);
        taken
    }

    /// The waiting objects whose `replace_triggered_by` this round fires, each with the blocks that do so.
    async fn fired_triggers(&self, held: &Held) -> Vec<(ObjectAddr, BTreeSet<BlockAddr>)> {
        let outline = self.session.outline();
        let watching: Vec<_> = {
            let draft = self.draft.lock();
            let altered: HashSet<_> = draft.altered.iter().map(|(node, _)| *node).collect();
            let waiting =
                self.stored.managed().filter(|(it, _)| it.deposed.is_none() && !draft.changes.contains_key(it));
            let nodes = waiting.filter_map(|(addr, _)| Some((self.node_of(addr)?, addr.clone())));
            nodes
                .filter(|(node, _)| held.waits[node.0] && outline[*node].needs.iter().any(|it| altered.contains(it)))
                .collect()
        };
        let ask = move |evaluator: &dyn Evaluator| {
            watching.into_iter().map(|(node, addr)| Ok((evaluator.watched(node, &addr.instance)?, addr))).collect()
        };
        let all: Vec<_> = self.session.with_evaluator(Site::default(), ask).await.unwrap_or_default();
        let fired = all.into_iter().map(|(watched, addr)| (self.firing(&watched, &addr.instance.module), addr));
        fired.filter(|(blocks, _)| !blocks.is_empty()).map(|(blocks, addr)| (addr, blocks)).collect()
    }

    /// Has the prior state hold each waiting object as it is stored, and where: the round that plans it shows its move and
    /// its drift. Gives the address of each there.
    fn put_back(&self, causes: &Causes, held: &Held) -> BTreeMap<ObjectAddr, ObjectAddr> {
        let relocated = self.providers_with_new_location(causes);
        let draft = &mut *self.draft.lock();
        let planned: HashSet<&InstanceAddr> = draft.changes.keys().map(|addr| &addr.instance).collect();
        let waits = |addr: &ObjectAddr| {
            let in_block = self.node_of(addr).is_some_and(|node| held.waits[node.0]);
            let waits = in_block || held.deletes.contains(addr) || self.is_dropped(causes, addr);
            waits && !planned.contains(&addr.instance)
        };
        draft.prior.objects.retain(|addr, _| !waits(addr));
        draft.drift.retain(|addr, _| !waits(addr));
        let mut places = BTreeMap::new();
        for (addr, object) in self.stored.objects.iter().filter(|(it, _)| waits(it) && self.found_id(it).is_none()) {
            let origin = self.origins.get(&addr.instance).map(|it| ObjectAddr { instance: it.clone(), ..*addr });
            let place = origin.filter(|it| !self.stored.objects.contains_key(it)).unwrap_or_else(|| addr.clone());
            let mut object = Arc::clone(object);
            if self.provider_of_stored(addr).is_some_and(|provider| relocated.contains(provider)) {
                Arc::make_mut(&mut object).edit_reminders(|it| it.location_replaced = true);
            }
            draft.prior.objects.insert(place.clone(), object);
            places.insert(addr.clone(), place);
        }
        places
    }
}

fn is_stored(mode: Mode) -> bool {
    matches!(mode, Mode::Managed | Mode::Data)
}
