//! Modes, targets, and what an apply takes over from its plan.

use std::time::Duration;

use terrane_model::value::Value;
use terrane_model::{Action, Plan, PlanMode, PlanOptions};

use crate::world::{Sketch, Thing, World, destroy, summary, thing};

fn stack() -> [Thing; 4] {
    [thing("network"), thing("db").reading("network"), thing("app").reading("db"), thing("other")]
}

fn only(addr: &str, base: PlanOptions) -> PlanOptions {
    PlanOptions { targets: vec![addr.parse().unwrap()], ..base }
}

fn without(addr: &str, base: PlanOptions) -> PlanOptions {
    PlanOptions { excludes: vec![addr.parse().unwrap()], ..base }
}

#[tokio::test(start_paused = true)]
async fn a_dependent_gets_the_real_id_from_a_plan_that_another_engine_saved() {
    let world = World::default();
    let saved = serde_json::to_string(&world.plan(&stack()).await.value.unwrap()).unwrap();
    let plan: Plan = serde_json::from_str(&saved).unwrap();

    let applied = world.engine(Sketch::new(&stack())).apply(&plan, &mut world.store.clone()).await;

    assert_eq!(applied.tally.add, 4);
    let upstream: Vec<Value> = world.cloud.find("app").get("upstream").unwrap().elements().unwrap().to_vec();
    assert_eq!(upstream, [world.cloud.find("db").get("id").unwrap().clone()]);
}

#[tokio::test(start_paused = true)]
async fn only_what_was_unknown_or_follows_a_change_is_planned_twice() {
    let after = Thing { depends_on: vec!["a".into()], ..thing("c") };
    let world = World::with(&[thing("a"), thing("b").reading("a"), after, thing("d")]).await;

    assert_eq!(world.cloud.plans(), 4 + 2);
}

#[tokio::test(start_paused = true)]
async fn a_provider_is_configured_again_only_if_what_it_needs_has_changed() {
    let things =
        |size| [Thing { size, ..thing("cluster") }, Thing { inside: Some("cluster".into()), size, ..thing("pod") }];
    let world = World::with(&things(0)).await;

    world.converge(&things(1)).await;
    assert_eq!(world.cloud.configurations(), ["outer", "inner", "inner"]);

    world.converge(&[things(1)[0].clone(), things(2)[1].clone()]).await;
    assert_eq!(world.cloud.configurations(), ["outer", "inner"]);
}

#[tokio::test(start_paused = true)]
async fn a_provider_is_configured_again_after_a_wait_for_approval() {
    for (wait, configurations) in [(Duration::ZERO, 1), (Duration::from_secs(2), 2)] {
        let world = World::default();
        let engine = world.engine(Sketch::new(&stack()));
        let plan = engine.plan(&world.store.stored(), &PlanOptions::default()).await.value.unwrap();

        tokio::time::sleep(wait).await;
        let applied = engine.apply(&plan, &mut world.store.clone()).await;

        assert_eq!((applied.tally.add, world.cloud.configurations().len()), (4, configurations));
    }
}

#[tokio::test(start_paused = true)]
async fn an_apply_without_changes_leaves_the_serial_alone() {
    let world = World::with(&stack()).await;
    let before = world.state();

    world.converge(&stack()).await;

    assert_eq!(world.state(), before);
}

#[tokio::test(start_paused = true)]
async fn a_refresh_records_drift_and_changes_no_object() {
    let world = World::with(&stack()).await;
    world.cloud.lose("db");
    let options = PlanOptions { mode: PlanMode::RefreshOnly, ..PlanOptions::default() };

    let plan = world.plan_with(&[], &options).await.value.unwrap();
    assert_eq!(plan.drift.values().map(|change| change.action).collect::<Vec<_>>(), [Action::Delete]);
    world.apply_with(&[], &options).await;

    assert_eq!(world.cloud.log(), [""; 0]);
    assert_eq!(world.addresses(), ["thing.app", "thing.network", "thing.other"]);
}

#[tokio::test(start_paused = true)]
async fn a_target_brings_what_it_needs_and_deletes_nothing_else() {
    let world = World::with(&[thing("orphan")]).await;

    world.apply_with(&stack(), &only("thing.db", PlanOptions::default())).await;

    assert_eq!(world.addresses(), ["thing.db", "thing.network", "thing.orphan"]);
}

#[tokio::test(start_paused = true)]
async fn an_exclusion_leaves_out_what_needs_it() {
    let reply = World::default().plan_with(&stack(), &without("thing.db", PlanOptions::default())).await;

    assert_eq!(summary(&reply), ["thing.network Create", "thing.other Create"]);
}

#[tokio::test(start_paused = true)]
async fn a_partial_destroy_follows_the_dependencies_in_the_state() {
    for things in [&stack()[..], &[]] {
        let world = World::with(&stack()).await;
        world.apply_with(things, &only("thing.db", destroy())).await;
        assert_eq!(world.addresses(), ["thing.network", "thing.other"]);

        let world = World::with(&stack()).await;
        world.apply_with(things, &without("thing.db", destroy())).await;
        assert_eq!(world.addresses(), ["thing.db", "thing.network"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_can_be_one_instance() {
    let many = |size| [Thing { count: Some(3), size, ..thing("many") }];
    let world = World::with(&many(0)).await;

    world.apply_with(&many(1), &only("thing.many[1]", PlanOptions::default())).await;

    assert_eq!(world.cloud.log(), ["Update many[1]"]);
}

#[test]
fn the_engines_futures_can_move_between_threads() {
    fn sendable(_: impl Send) {}
    let (world, options) = (World::default(), PlanOptions::default());
    let engine = world.engine(Sketch::new(&[]));
    sendable(async {
        let plan = engine.plan(&world.store.stored(), &options).await.value.unwrap();
        engine.apply(&plan, &mut world.store.clone()).await
    });
}
