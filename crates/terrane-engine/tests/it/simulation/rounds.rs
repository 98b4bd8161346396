//! What must hold of an apply that takes several rounds. It shares no code with the engine.

use std::collections::BTreeSet;

use terrane_model::value::Value;
use terrane_model::{Action, Change, ObjectAddr, Operation, Plan, ReplaceOrder};

use super::audit::{Verdict, Work, require, work_of};
use super::fate::Call;
use crate::order::closure;
use crate::world::{Thing, text};

/// A round that has been applied, wholly or in part.
pub(super) struct Round {
    pub(super) plan: Plan,
    pub(super) calls: Vec<Call>,
    /// The plan has warned that an object is deleted before what depends on it.
    pub(super) gives_way: bool,
}

/// Whether the new object of a replacement cannot exist beside the old one.
pub(super) fn keeps_name(new: &Value) -> bool {
    new.get("zone") == Some(&2.into()) || text(new, "name") == "b"
}

/// The things whose counts `plan` cannot know, as it makes the object that gives them, and those that need such a thing.
fn waiting(things: &[Thing], plan: &Plan) -> BTreeSet<String> {
    let is_made = |name: &String| {
        let mut changes = plan.changes.iter().filter(|(addr, _)| *addr.instance.resource.name == **name);
        changes.find(|(_, change)| !change.after.is_null()).is_some_and(|(_, change)| change.action.creates())
    };
    let unknown: BTreeSet<_> =
        things.iter().filter(|it| it.counts_by.as_ref().is_some_and(is_made)).map(|it| &it.name).collect();
    let needs = closure(things).0;
    let waits = |name: &String| unknown.contains(name) || needs[name].iter().any(|other| unknown.contains(other));
    things.iter().map(|thing| thing.name.clone()).filter(waits).collect()
}

/// No call has touched an object of a block that waits.
pub(super) fn waiting_changes_nothing(things: &[Thing], plan: &Plan, calls: &[Call]) -> Verdict {
    let waiting = waiting(things, plan);
    let mut calls: Vec<_> = calls.iter().map(|call| (call.operation, text(&call.object, "name"))).collect();
    calls.sort_by_key(|(operation, _)| *operation != Operation::Delete);
    calls.into_iter().try_for_each(|(operation, name)| {
        let verb = if operation == Operation::Delete { "deleted" } else { "written" };
        require(!waiting.contains(&name[..1]), || format!("{name} was {verb} while its block waited"))
    })
}

/// The rules of order between the calls of one round and those of a later one.
///
/// A put that makes a count known cannot wait for a delete that the count decides. Nor can the delete of its old object
/// if the two have one name or a create beside it has failed, and then the plan has to say so.
pub(super) fn order_holds_across(things: &[Thing], rounds: &[Round]) -> Verdict {
    let declared = closure(things).0;
    let counted = things.iter().filter_map(|thing| thing.counts_by.as_ref());
    let needed: BTreeSet<_> = counted.flat_map(|name| declared[name].iter().chain([name])).collect();
    for (index, Round { plan, calls, gives_way }) in rounds.iter().enumerate() {
        let is_in_the_way = |(addr, change): (&ObjectAddr, &Change)| {
            change.action == Action::Replace(ReplaceOrder::DeleteFirst)
                && (keeps_name(&change.after) || plan.prior.objects[addr].reminders().refused_successor.is_some())
        };
        require(!gives_way || plan.changes.iter().any(is_in_the_way), || "the order gave way without need".into())?;
        // What a replacement in the way takes with it is made again in the same round, and so is what that needs.
        let has_taken_others = plan.changes.iter().any(is_in_the_way);
        let made = |work: &Work<'_>| work.call.is_some();
        let later = rounds[index + 1..].iter().flat_map(|round| work_of(things, &round.plan, &round.calls));
        for mut then in later.filter(made) {
            // Each plan adds its block's present dependencies, which a waiting object may never have had.
            if let Some(stored) = plan.prior.objects.get(then.addr).filter(|_| then.deletes) {
                then.needs = stored.dependencies.iter().map(|block| block.resource.name.to_string()).collect();
            }
            for first in work_of(things, plan, calls).into_iter().filter(made).filter(|it| it.block != then.block) {
                let is_related = first.needs.contains(&then.block) || then.needs.contains(&first.block);
                let had_to_wait = match (first.deletes, then.deletes) {
                    (false, false) => declared[&first.block].contains(&then.block),
                    (true, true) => then.needs.contains(&first.block) && !gives_way,
                    (true, false) => is_related && first.is_flagged,
                    (false, true) => {
                        is_related
                            && !then.is_flagged
                            && !needed.contains(&first.block)
                            && !has_taken_others
                            && !is_made_late(plan, &then)
                    }
                };
                require(!had_to_wait, || format!("{} did not wait for a later round's {}", first.addr, then.addr))?;
            }
        }
    }
    Ok(())
}

/// Whether `plan` has left the delete to a later round, where rule 4 made it follow a create-before-destroy one.
fn is_made_late(plan: &Plan, delete: &Work<'_>) -> bool {
    let all = plan.deferred.changes.iter().chain(&plan.changes).filter(|(_, change)| change.action.deletes());
    all.filter_map(|(addr, change)| Some((addr, change, plan.prior.objects.get(addr)?))).any(
        |(addr, change, stored)| {
            let is_late = addr.deposed.is_some()
                || stored.create_before_destroy
                || change.action == Action::Replace(ReplaceOrder::CreateFirst);
            is_late && stored.dependencies.iter().any(|block| *block.resource.name == *delete.block)
        },
    )
}
