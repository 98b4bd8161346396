//! What must hold after a run. It shares no code with the engine.

use std::collections::{BTreeMap, BTreeSet};

use terrane_model::value::{Value, json};
use terrane_model::{Action, Attributes, ObjectAddr, Operation, Plan, PlanMode, ReplaceOrder, State, StoredObject};

use super::fate::{Call, Seen};
use super::scenario::instances;
use crate::order::{closure, reachable};
use crate::world::{Thing, text};

pub(super) type Verdict<T = ()> = Result<T, String>;
/// Objects by their ids.
pub(super) type Objects = BTreeMap<String, Value>;

pub(super) fn require(holds: bool, complaint: impl FnOnce() -> String) -> Verdict {
    if holds { Ok(()) } else { Err(complaint()) }
}

fn attributes(object: &StoredObject) -> Value {
    let Attributes::Json(text) = &object.attributes else { panic!("the engine writes only JSON") };
    json::decode_plain(text).unwrap()
}

pub(super) fn recorded(state: &State) -> Objects {
    state.objects.values().map(|object| attributes(object)).map(|object| (text(&object, "id"), object)).collect()
}

fn upstream(object: &Value) -> Vec<&str> {
    object.get("upstream").unwrap().elements().unwrap().iter().map(|id| id.as_str().unwrap()).collect()
}

fn is_alike(a: &Value, b: &Value) -> bool {
    ["name", "size", "zone"].into_iter().all(|key| a.get(key) == b.get(key)) && upstream(a) == upstream(b)
}

/// Whatever the user was told is done, `state` has as the cloud has it.
pub(super) fn nothing_is_forgotten(seen: &Seen, state: &State, cloud: &Objects) -> Verdict {
    let recorded = recorded(state);
    seen.done.iter().try_for_each(|(operation, id)| {
        let agrees = match (recorded.get(id), cloud.get(id)) {
            (Some(stored), Some(real)) => is_alike(stored, real),
            (stored, real) => stored.is_none() && real.is_none(),
        };
        require(agrees, || format!("{operation:?} of {id} was reported as done, and is forgotten"))
    })
}

/// The states around a merge of a first run's results with what a second writer has stored.
pub(super) struct Merge<'a> {
    /// What the first run began with.
    pub(super) prior: &'a State,
    pub(super) ours: &'a State,
    pub(super) theirs: &'a State,
    pub(super) merged: &'a State,
    pub(super) rejected: &'a State,
    /// The instances that the user was asked about.
    pub(super) asked: &'a BTreeSet<String>,
}

/// Each object that exists and that either side recorded is in the state once, unless the user chose to give it up.
pub(super) fn merge_keeps_both_sides(merge: &Merge<'_>, cloud: &Objects) -> Verdict {
    let [prior, merged, rejected] = [merge.prior, merge.merged, merge.rejected].map(recorded);
    require(merged.len() == merge.merged.objects.len(), || "an object is in the merged state twice".into())?;
    for (state, is_first) in [(merge.theirs, false), (merge.ours, true)] {
        for (addr, object) in &state.objects {
            let id = text(&attributes(object), "id");
            // An old object that the second writer has taken out of the state stays out without a question.
            let may_go = merge.asked.contains(&addr.instance.to_string()) || is_first && prior.contains_key(&id);
            let is_kept = merged.contains_key(&id) || may_go && rejected.contains_key(&id);
            let fate = if is_first { "the first run is lost" } else { "the second writer is erased" };
            require(is_kept || !cloud.contains_key(&id), || format!("{id} of {fate}"))?;
        }
    }
    Ok(())
}

/// A put or a delete that a plan calls for.
pub(super) struct Work<'a> {
    pub(super) addr: &'a ObjectAddr,
    pub(super) block: String,
    pub(super) deletes: bool,
    /// Its object is create-before-destroy or deposed.
    pub(super) is_flagged: bool,
    /// The blocks that its object records a dependency on.
    pub(super) needs: BTreeSet<String>,
    /// An update is left out if what was unknown turns out not to have changed.
    optional: bool,
    pub(super) call: Option<&'a Call>,
}

pub(super) fn work_of<'a>(things: &[Thing], plan: &'a Plan, calls: &'a [Call]) -> Vec<Work<'a>> {
    let declared = closure(things).0;
    let mut all = Vec::new();
    for (addr, change) in &plan.changes {
        let (block, stored) = (addr.instance.resource.name.to_string(), plan.prior.objects.get(addr));
        let needs: BTreeSet<_> = match stored {
            Some(stored) => stored.dependencies.iter().map(|block| block.resource.name.to_string()).collect(),
            None => declared[&block].clone(),
        };
        let is_flagged = match change.action {
            Action::Replace(order) => order == ReplaceOrder::CreateFirst,
            Action::Delete => addr.deposed.is_some() || stored.is_some_and(|it| it.create_before_destroy),
            _ => false,
        };
        let mut add = |deletes, key, value: &Value| {
            let is_it = |call: &&Call| {
                (call.operation == Operation::Delete) == deletes && call.object.get(key) == value.get(key)
            };
            let (call, optional) = (calls.iter().find(is_it), change.action == Action::Update);
            all.push(Work { addr, block: block.clone(), deletes, is_flagged, needs: needs.clone(), optional, call });
        };
        if matches!(change.action, Action::Create | Action::Update | Action::Replace(_)) {
            add(false, "name", &change.after);
        }
        if matches!(change.action, Action::Delete | Action::Replace(_)) && !plan.deferred.changes.contains_key(addr) {
            add(true, "id", &change.before);
        }
    }
    all
}

/// The four rules of the architecture, over any state. A step whose predecessor did not succeed must not have begun.
pub(super) fn rules_are_obeyed(things: &[Thing], plan: &Plan, calls: &[Call]) -> Verdict {
    let (declared, all) = (closure(things).0, work_of(things, plan, calls));
    let flagged: BTreeSet<_> =
        all.iter().filter(|work| work.deletes && work.is_flagged).map(|work| work.addr).collect();
    let made = all.iter().filter(|work| work.call.is_some()).count();
    require(made == calls.len(), || "a call was not in the plan, or was made twice".into())?;

    let deletes = || all.iter().filter(|work| work.deletes);
    let spreads_to =
        |work: &Work<'_>| deletes().filter(|it| work.needs.contains(&it.block)).map(|it| it.addr).collect();
    let spread: BTreeMap<_, BTreeSet<_>> = deletes().map(|work| (work.addr, spreads_to(work))).collect();
    let late: BTreeSet<_> = flagged.iter().flat_map(|addr| reachable(&spread, addr)).chain(flagged.clone()).collect();
    let gives_way = |user: &ObjectAddr, used: &ObjectAddr| {
        let is_deposed_twin = |it: &ObjectAddr| it.deposed.is_some() && it.instance.block() == used.instance.block();
        let may_mean_another = plan.options.mode == PlanMode::Destroy && plan.changes.keys().any(is_deposed_twin);
        (may_mean_another || plan.prior.objects[user].tainted && plan.changes[used].action == Action::Delete)
            && reachable(&spread, &used).contains(user)
    };
    for (first, then) in all.iter().flat_map(|first| all.iter().map(move |then| (first, then))) {
        let related = first.addr.instance == then.addr.instance
            || first.block != then.block && (first.needs.contains(&then.block) || then.needs.contains(&first.block));
        let waits = match (first.deletes, then.deletes) {
            (false, false) => declared[&then.block].contains(&first.block),
            (true, true) if gives_way(first.addr, then.addr) => false,
            (true, true) => first.block != then.block && first.needs.contains(&then.block),
            (true, false) => related && !late.contains(first.addr),
            (false, true) => related && late.contains(then.addr),
        };
        if !waits {
            continue;
        }
        let Some(call) = then.call else { continue };
        let waited = first.call.map_or(first.optional, |it| it.succeeded.is_some_and(|end| end <= call.began));
        require(waited, || format!("{:?} of {} did not wait for {}", call.operation, then.addr, first.addr))?;
    }
    Ok(())
}

/// Going by the cloud alone: no delete began before that of an object which held its id. `adopted` ones are exempt,
/// as nothing recorded what they were made from.
pub(super) fn users_go_first(calls: &[Call], adopted: &BTreeSet<String>) -> Verdict {
    let deletes = || calls.iter().filter(|call| call.operation == Operation::Delete);
    for (user, used) in deletes().flat_map(|user| deletes().map(move |used| (user, used))) {
        let (id, user_id) = (text(&used.object, "id"), text(&user.object, "id"));
        let holds = upstream(&user.object).contains(&id.as_str()) && !adopted.contains(&user_id);
        let gone = user.succeeded.is_some_and(|end| end <= used.began);
        require(!holds || gone, || format!("{id} was still in use by {user_id} when it was deleted"))?;
    }
    Ok(())
}

/// The state holds exactly what `things` declare, and the cloud holds that and the `strays`.
pub(super) fn has_converged(things: &[Thing], state: &State, cloud: &Objects, strays: &BTreeSet<String>) -> Verdict {
    let recorded = recorded(state);
    let accounted: BTreeSet<_> = recorded.keys().chain(strays).collect();
    require(accounted.into_iter().eq(cloud.keys()), || format!("the state has {recorded:?}, and the cloud {cloud:?}"))?;
    let declared = things.iter().flat_map(instances).count();
    require(state.objects.len() == declared, || format!("{declared} are declared, and the state has {recorded:?}"))?;

    let id_of = |name: &str| {
        let stored = state.objects.get(&format!("thing.{name}").parse().unwrap()).filter(|stored| !stored.tainted);
        stored.map(|stored| text(&attributes(stored), "id")).ok_or_else(|| format!("{name} is missing or tainted"))
    };
    for thing in things {
        let read = thing.reads.iter().filter_map(|name| things.iter().find(|other| other.name == *name));
        let firsts = read.filter_map(|other| instances(other).into_iter().next());
        let ids = firsts.map(|name| id_of(&name).map(Value::from)).collect::<Verdict<Vec<_>>>()?;
        for name in instances(thing) {
            let id = id_of(&name)?;
            let wanted = Value::object([
                ("name", name.into()),
                ("size", thing.size.into()),
                ("zone", thing.zone.into()),
                ("upstream", Value::tuple(ids.clone())),
            ]);
            let agrees = is_alike(&wanted, &cloud[&id]) && is_alike(&wanted, &recorded[&id]);
            require(agrees, || format!("wanted {wanted:?}, stored {:?}, made {:?}", recorded[&id], cloud[&id]))?;
        }
    }
    Ok(())
}
