//! What an apply leaves to a later round, and what it tells that round.

use std::collections::HashSet;

use terrane_model::{
    Action, DeferralReason, Deferred, Diagnostic, InstanceAddr, Mode, NodeId, ObjectAddr, Plan, PlanMode, State, Wait,
    WaitingBlock,
};

use super::Applier;
use crate::Engine;
use crate::handle::ObjectHandle;
use crate::rounds::Done;
use crate::session::{Failed, Outcome, Session};
use crate::steps::Step;

/// The steps that a plan has left out on purpose. What waits for one of them is not run either.
pub(super) struct Waiting {
    nodes: HashSet<NodeId>,
    /// Those of them in which some instances are planned all the same.
    in_part: HashSet<NodeId>,
}

impl Waiting {
    pub(super) fn new(engine: &Engine, plan: &Plan) -> Self {
        let nodes = engine.program.outline().iter().filter(|(_, node)| plan.deferred.nodes.contains(&node.name));
        let nodes: HashSet<_> = nodes.map(|(id, _)| id).collect();
        let changed = plan.changes.keys().filter(|_| !nodes.is_empty());
        Self { in_part: changed.filter_map(|addr| engine.structure.block(&addr.instance.block())).collect(), nodes }
    }

    /// Whether `step`, which has this `index`, is left out.
    pub(super) fn has(&self, index: usize, step: &Step) -> bool {
        match step {
            Step::Expand(node) => self.nodes.contains(node) && !self.in_part.contains(node),
            _ => self.nodes.contains(&NodeId(index)),
        }
    }
}

/// Why the apply itself has left an instance to the next round.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Leftover {
    /// Its `dynamic` blocks are known now, and its plan does not fit them.
    UnknownBlocks,
    /// Its new object has gone with the one that it replaced.
    Lost,
}

/// What a round has come to.
pub(super) struct Account {
    done: Done,
    deferred: Deferred,
}

impl Applier<'_> {
    /// Leaves `addr` and what needs it to the next round. That is no error.
    pub(super) fn leave(&self, addr: &InstanceAddr, why: Leftover) -> Failed {
        self.leftovers.lock().push((addr.clone(), why));
        Failed
    }

    /// Is called when the deposed object at `addr` has been deleted. If its block did not ask to create first, the
    /// provider may have given the old object for the new one, as for two of one name. Then that is gone too.
    pub(super) async fn check_successor(&self, addr: &ObjectAddr) -> Outcome<()> {
        let current = addr.instance.current();
        let (Some(old), Some(new)) = (self.stored(addr), self.stored(&current)) else { return Ok(()) };
        let Some(change) = self.plan.changes.get(&current).filter(|it| it.action == Action::NoOp) else {
            return Ok(());
        };
        if old.create_before_destroy || self.plan.options.mode != PlanMode::Normal {
            return Ok(());
        }
        let handle = ObjectHandle::new(self.session, current.clone(), change.provider.clone()).await?;
        let prior = handle.load(new, handle.type_name()).await?;
        if handle.accept_read(&prior, handle.ask_to_read(&prior).await)?.value.is_null() {
            self.journal.end(None, vec![(current, None)]).await?;
            self.leave(&addr.instance, Leftover::Lost);
        }
        Ok(())
    }

    /// `succeeded` is the result of the walk.
    pub(super) async fn account(&self, succeeded: &[bool]) -> Account {
        let plan = self.plan;
        let mut leftovers = std::mem::take(&mut *self.leftovers.lock());
        let mut account = Account { done: Done::default(), deferred: plan.deferred.clone() };
        if plan.deferred.is_empty() && leftovers.is_empty() {
            return account;
        }

        if !leftovers.is_empty() {
            self.remind_of_missed_triggers().await;
        }
        let done = &mut account.done;
        done.observed.clone_from(&self.session.observed.lock());
        done.finished = std::mem::take(&mut self.declared.lock());
        done.finished.retain(|addr| addr.resource.mode == Mode::Data || plan.changes.contains_key(&addr.current()));
        for (step, has_succeeded) in self.steps.steps.iter().zip(succeeded) {
            match step {
                Step::CreateOrUpdate(addr) if *has_succeeded => {
                    done.changed.push(addr.clone());
                    if plan.changes[addr].action.deletes() && !plan.deletes(addr) {
                        done.deposed.push((addr.clone(), self.deposed(addr)));
                    }
                }
                Step::CreateOrUpdate(addr) => {
                    done.finished.remove(&addr.instance);
                }
                Step::Delete(addr) if *has_succeeded => {
                    done.deleted_in.insert(addr.instance.block());
                    done.changed.push(addr.clone());
                }
                _ => {}
            }
        }

        leftovers.sort_by(|a, b| a.0.cmp(&b.0));
        done.lost = leftovers.iter().filter(|(_, why)| *why == Leftover::Lost).map(|(it, _)| it.clone()).collect();
        account.deferred.waits.extend(leftovers.into_iter().map(|(addr, why)| wait(plan, addr, why)));
        account
    }
}

fn wait(plan: &Plan, addr: InstanceAddr, why: Leftover) -> Wait {
    let (reason, awaited) = match why {
        Leftover::UnknownBlocks => (DeferralReason::ResourceConfigUnknown, "the for_each of its dynamic blocks"),
        Leftover::Lost => (DeferralReason::AbsentPrereq, "another create, as the new object has gone with the old one"),
    };
    let block = WaitingBlock {
        addr: addr.block(),
        module: addr.module.to_string(),
        has_keys: false,
        provider: plan.changes[&addr.current()].provider.addr.clone(),
        instances: vec![addr],
        is_indirect: false,
        is_gone: false,
    };
    Wait { reason, awaited: awaited.into(), needs: Vec::new(), blocks: vec![block], outputs: Vec::new() }
}

impl Account {
    /// Whether a later round may yet deal with the interrupted operation on `addr`.
    pub(super) fn leaves(&self, addr: &ObjectAddr) -> bool {
        !self.deferred.is_empty() && !self.done.finished.contains(&addr.instance)
    }

    /// Tells the engine of the round that has left `state`, and gives what is left. That is an error if another round would
    /// get no further.
    pub(super) fn close(self, session: &Session<'_>, state: &State) -> Deferred {
        let Self { done, deferred } = self;
        let nodes = session.outline().nodes.len();
        if !deferred.is_empty()
            && !session.scope.has_errors()
            && !session.engine.rounds.lock().note_apply(done, state, nodes)
        {
            session.scope.record(deferred.waits.iter().map(|wait| {
                let block = wait.blocks.first();
                let subject = block.map_or_else(|| "The configuration".to_owned(), WaitingBlock::pattern);
                let detail = format!(
                    "{subject} waits for {}, and no round makes that known. Derive it from something else. What the \
                     rounds have done is in the state.",
                    wait.awaited
                );
                Diagnostic::error("A value stays unknown", detail).or_at(block.and_then(|it| session.span_of(&it.addr)))
            }));
        }
        deferred
    }
}
