//! The order of steps, against a model of the four rules that shares no code with the engine.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};
use terrane_model::{Action, Operation};

use crate::world::{Call, Thing, World, destroy, summary, thing, titles};

type Names = BTreeSet<String>;
/// Whether it is a delete, and of which thing.
type Step = (bool, String);

pub(crate) fn reachable<T: Ord + Clone>(edges: &BTreeMap<T, BTreeSet<T>>, start: &T) -> BTreeSet<T> {
    let (mut seen, mut stack) = (BTreeSet::new(), vec![start]);
    while let Some(node) = stack.pop() {
        stack.extend(edges.get(node).into_iter().flatten().filter(|next| seen.insert((*next).clone())));
    }
    seen
}

/// What each thing needs at any distance, and which things are create-before-destroy.
pub(crate) fn closure(things: &[Thing]) -> (BTreeMap<String, Names>, Names) {
    let direct =
        things.iter().map(|t| (t.name.clone(), t.depends_on.iter().chain(&t.reads).cloned().collect())).collect();
    let needs: BTreeMap<_, _> = things.iter().map(|t| (t.name.clone(), reachable(&direct, &t.name))).collect();
    let flagged = things.iter().filter(|t| t.create_first);
    let late = flagged.flat_map(|t| needs[&t.name].iter().chain([&t.name]).cloned()).collect();
    (needs, late)
}

/// For each step of going from `old` to `new`, the steps that it waits for.
fn model(old: &[Thing], new: &[Thing]) -> BTreeMap<Step, BTreeSet<Step>> {
    let ((mut recorded, was_late), (needs, mut late)) = (closure(old), closure(new));
    let (mut puts, mut deletes) = (Names::new(), Names::new());
    for name in recorded.keys().chain(needs.keys()) {
        let [before, after] = [old, new].map(|all| all.iter().find(|t| t.name == *name).map(|t| (t.zone, t.size)));
        if after.is_some() && after != before {
            puts.insert(name.clone());
        }
        if before.is_some() && before.map(|it| it.0) != after.map(|it| it.0) {
            deletes.insert(name.clone());
        }
    }
    late.extend(was_late.into_iter().filter(|name| !needs.contains_key(name)));
    for (name, now) in needs.iter() {
        recorded.entry(name.clone()).or_default().extend(now.clone());
    }
    let among_deletes = deletes.iter().map(|name| (name.clone(), &recorded[name] & &deletes)).collect();
    late.extend((&late & &deletes).iter().flat_map(|name| reachable(&among_deletes, name)));

    let mut waits: BTreeMap<Step, BTreeSet<Step>> = BTreeMap::new();
    let mut order = |first: Step, then: Step| waits.entry(then).or_default().insert(first);
    for b in &puts {
        for a in &needs[b] & &puts {
            _ = order((false, a), (false, b.clone()));
        }
    }
    for x in &deletes {
        for a in &among_deletes[x] {
            _ = order((true, x.clone()), (true, String::clone(a)));
        }
        for y in puts.iter().filter(|y| x == *y || recorded[x].contains(*y) || recorded[*y].contains(x)) {
            let (delete, put) = ((true, x.clone()), (false, y.clone()));
            if late.contains(x) {
                order(put, delete)
            } else {
                order(delete, put)
            };
        }
    }
    waits
}

/// Some of six things, each of which needs some of those before it.
fn things(names: impl Strategy<Value = Vec<char>>) -> impl Strategy<Value = Vec<Thing>> {
    let chance = prop::bool::weighted;
    let one = (chance(0.8), prop::array::uniform6(chance(0.4)), chance(0.25), 0..2i64, 0..2i64);
    (names, prop::collection::vec(one, 6)).prop_map(|(names, choices)| {
        let mut all: Vec<Thing> = Vec::new();
        for (name, (_, needs, create_first, size, zone)) in names.into_iter().zip(choices).filter(|(_, it)| it.0) {
            let depends_on = all.iter().zip(needs).filter(|it| it.1).map(|it| it.0.name.clone()).collect();
            // Each thing keeps its count, so that only the choices above decide what happens to it.
            let count = (name > 'd').then_some(2);
            all.push(Thing { depends_on, create_first, size, zone, count, ..thing(&name.to_string()) });
        }
        all
    })
}

fn assert_obeyed(waits: &BTreeMap<Step, BTreeSet<Step>>, calls: &[Call]) {
    let of = |step: &Step| {
        let fits = |call: &&Call| (call.operation == Operation::Delete) == step.0 && call.name.starts_with(&step.1);
        let found: Vec<_> = calls.iter().filter(fits).collect();
        assert!(!found.is_empty(), "{step:?} never ran");
        found
    };
    for (then, firsts) in waits {
        for first in firsts {
            for (a, b) in of(first).into_iter().flat_map(|a| of(then).into_iter().map(move |b| (a, b))) {
                let siblings = first.1 == then.1 && a.name != b.name;
                assert!(siblings || a.ended <= b.began, "{b:?} did not wait for {a:?}");
            }
        }
    }
}

#[test]
fn steps_obey_the_four_rules() {
    let names = || Just("abcdef".chars().collect::<Vec<_>>());
    let edited = prop_oneof![2 => names(), 1 => names().prop_shuffle()];
    let histories = (things(names()), things(edited), prop::collection::vec(0..50u64, 24));
    let config = Config { cases: 300, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]));
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();

    let history = async |old: Vec<Thing>, new: Vec<Thing>, delays: Vec<u64>| {
        let world = World::with(&old).await;
        let waits = model(&old, &new);
        if waits.keys().any(|step| reachable(&waits, step).contains(step)) {
            let refusal = world.plan(&new).await.diagnostics;
            return assert!(titles(&refusal)[0].starts_with("Cycle"), "{refusal}");
        }
        world.cloud.delay(&delays);
        world.converge(&new).await;
        assert_obeyed(&waits, &world.cloud.calls());
        assert_eq!(summary(&world.plan(&new).await), [""; 0]);

        world.cloud.delay(&delays);
        world.apply_with(&new, &destroy()).await;
        assert_obeyed(&model(&new, &[]), &world.cloud.calls());
        assert_eq!((world.cloud.names(), world.addresses()), (vec![], vec![]));
    };
    runner
        .run(&histories, |(old, new, delays)| {
            runtime.block_on(history(old, new, delays));
            Ok(())
        })
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_provider_outlives_the_thing_that_configures_it() {
    let pod = Thing { inside: Some("cluster".into()), ..thing("pod") };
    let world = World::with(&[thing("cluster"), pod.clone()]).await;

    world.apply_with(&[thing("cluster"), pod], &destroy()).await;

    assert_eq!(world.cloud.log(), ["Delete pod", "Delete cluster"]);
}

#[tokio::test(start_paused = true)]
async fn replacing_what_configures_a_provider_is_no_cycle() {
    let inside = |name, zone| Thing { inside: Some("cluster".into()), zone, ..thing(name) };
    let world = World::with(&[thing("cluster"), inside("pod", 0)]).await;

    world.converge(&[Thing { zone: 1, ..thing("cluster") }, inside("pod", 1)]).await;

    assert_eq!(world.cloud.log(), ["Delete cluster", "Create cluster", "Delete pod", "Create pod"]);
}

#[tokio::test(start_paused = true)]
async fn a_late_delete_turns_round_the_replacement_that_it_depends_on() {
    let old = [thing("network"), Thing { create_first: true, ..thing("server").reading("network") }];
    let world = World::with(&old).await;

    let plan = world.plan(&[Thing { zone: 1, ..thing("network") }]).await.value.unwrap();

    let shown = plan.changes[&"thing.network".parse().unwrap()].action;
    assert_eq!(shown, Action::Replace(terrane_model::ReplaceOrder::CreateFirst));
}

#[tokio::test(start_paused = true)]
async fn a_reversed_dependency_that_was_never_applied_does_not_prevent_a_destroy() {
    let world = World::with(&[thing("a"), thing("b").reading("a")]).await;

    world.apply_with(&[thing("a").reading("b"), thing("b")], &destroy()).await;

    assert_eq!(world.cloud.log(), ["Delete b", "Delete a"]);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_follows_both_directions_of_a_dependency_that_a_replacement_has_reversed() {
    let [b, keeper] = ["b", "keeper"].map(|name| Thing { create_first: true, ..thing(name) });
    let world = World::with(&[thing("a"), b.clone().reading("a"), keeper.reading("b")]).await;
    let reversed = [Thing { zone: 1, ..b }, thing("a").reading("b")];
    world.cloud.fail("keeper", crate::world::Fault::Refused);
    world.apply(&reversed).await;
    assert_eq!(world.cloud.log(), ["Create b", "Update a", "Delete keeper"]);
    world.cloud.heal();

    world.apply_with(&reversed, &destroy()).await;

    assert_eq!(world.cloud.log(), ["Delete keeper", "Delete b", "Delete a", "Delete b"]);
}

#[tokio::test(start_paused = true)]
async fn a_deposed_object_does_not_wait_for_what_uses_its_successor() {
    let b = Thing { create_first: true, ..thing("b") };
    let world = World::with(&[thing("a"), b.clone().reading("a")]).await;
    world.cloud.lose("a");
    let reversed = [Thing { zone: 1, ..b }, thing("a").reading("b")];
    world.cloud.fail("a", crate::world::Fault::HalfDone);
    world.apply(&reversed).await;
    assert_eq!(world.addresses().len(), 3);
    world.cloud.heal();

    world.converge(&reversed).await;

    assert_eq!(world.cloud.log(), ["Create a", "Delete b", "Delete a"]);
}
