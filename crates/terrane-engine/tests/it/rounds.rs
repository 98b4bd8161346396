//! What waits for a later round, and what that round still has to do.

use terrane_model::PlanOptions;

use crate::world::{Manner, Sketch, Thing, World, summary, thing, titles};

fn in_rounds() -> PlanOptions {
    PlanOptions { allow_deferral: true, ..PlanOptions::default() }
}

/// Applies `things` to the end. Gives the changes of each round, and what its plan has read.
async fn apply(world: &World, things: &[Thing]) -> Vec<(String, String)> {
    let engine = world.engine(Sketch::new(things));
    let options = in_rounds();
    let mut rounds = Vec::new();
    loop {
        world.cloud.api.behave(Manner::distant());
        world.cloud.forget_calls();
        let stored = world.store.stored();
        let planning =
            if rounds.is_empty() { engine.plan(&stored, &options) } else { engine.plan_next_round(&stored, &options) };
        let planned = planning.await;
        assert!(!planned.diagnostics.has_errors(), "{}", planned.diagnostics);
        let read = world.cloud.api.log().addresses().join(" ").replace("thing.", "");
        let applied = engine.apply(&planned.value.unwrap(), &mut world.store.clone()).await;
        assert!(!applied.diagnostics.has_errors(), "{}", applied.diagnostics);
        rounds.push((world.cloud.log().join(", "), read));
        if applied.deferred.is_empty() {
            return rounds;
        }
    }
}

async fn changes(world: &World, things: &[Thing]) -> Vec<String> {
    apply(world, things).await.into_iter().map(|(changes, _)| changes).collect()
}

/// A world in which `things` have been applied.
async fn world_with(things: &[Thing]) -> World {
    let world = World::default();
    apply(&world, things).await;
    world
}

fn pool_and_node() -> Vec<Thing> {
    vec![thing("pool"), thing("node").times(1).counting_by("pool")]
}

#[tokio::test(start_paused = true)]
async fn without_the_option_a_count_that_is_not_known_is_an_error() {
    let planned = World::default().plan(&pool_and_node()).await;

    assert_eq!(titles(&planned.diagnostics), ["Invalid count argument"]);
}

#[tokio::test(start_paused = true)]
async fn a_later_round_reads_nothing_that_the_run_has_read() {
    let lookup = Thing { prefix: "data.", ..thing("lookup") };
    let mut things = vec![lookup, thing("bucket").reading("lookup"), thing("network")];
    let world = world_with(&things).await;
    things.extend(pool_and_node());
    things.push(thing("disk").times(1).counting_by("node"));

    let rounds = apply(&world, &things).await;

    let expected = [("Create pool", "data.lookup bucket network"), ("Create node[0]", ""), ("Create disk[0]", "")];
    assert_eq!(rounds, expected.map(|(changes, read)| (changes.into(), read.into())));
    assert_eq!(summary(&world.plan(&things).await), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn the_old_object_of_a_replacement_stays_until_the_waiting_ones_have_let_go_of_it() {
    let mut things = pool_and_node();
    let world = world_with(&things).await;
    things[0].zone = 1;

    assert_eq!(changes(&world, &things).await, ["Create pool", "Update node[0], Delete pool"]);
    assert_eq!(world.addresses(), ["thing.node[0]", "thing.pool"]);
}

#[tokio::test(start_paused = true)]
async fn an_orphan_that_a_waiting_object_depends_on_is_deleted_after_it() {
    let world = world_with(&[thing("old"), thing("spare"), thing("node").times(1).reading("old")]).await;
    let things = [thing("pool"), thing("node").times(0).counting_by("pool")];

    let mut rounds = changes(&world, &things).await;

    assert_eq!(rounds.pop().unwrap(), "Delete node[0], Delete old");
    assert!(matches!(&*rounds.concat(), "Create pool, Delete spare" | "Delete spare, Create pool"), "{rounds:?}");
}

#[tokio::test(start_paused = true)]
async fn a_count_that_no_round_can_make_known_is_an_error_before_any_change() {
    let things = [thing("pool"), Thing { unknown_count: true, ..thing("node").times(1) }];

    let planned = World::default().plan_with(&things, &in_rounds()).await;

    assert!(planned.diagnostics.has_errors());
    assert!(planned.diagnostics.to_string().contains("No round can make a count known"), "{}", planned.diagnostics);
}
