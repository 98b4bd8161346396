//! A finished operation survives a crash or a failing store, and an interrupted one is named.

use std::time::Duration;

use terrane_model::PlanOptions;

use crate::world::{Fault, Sketch, Thing, World, summary, thing, titles};

fn chain() -> [Thing; 3] {
    [thing("network"), thing("cluster").reading("network"), thing("app").reading("cluster")]
}

/// Dropping the apply is a crash: the engine gets no chance to tidy up.
async fn crash_after(world: &World, things: &[Thing], time: Duration) {
    assert!(tokio::time::timeout(time, world.apply(things)).await.is_err());
}

#[tokio::test(start_paused = true)]
async fn a_crash_keeps_finished_creates_and_names_the_running_one() {
    let world = World::default();
    world.cloud.fail("cluster", Fault::Stuck);
    crash_after(&world, &chain(), Duration::from_secs(1)).await;
    world.cloud.heal();

    let reply = world.plan(&chain()).await;

    assert_eq!(summary(&reply), ["thing.app Create", "thing.cluster Create"]);
    assert_eq!(titles(&reply.diagnostics), ["A create was interrupted", "Recovered from an interrupted run"]);
    assert_eq!(reply.diagnostics[0].detail, r#"create of thing.cluster {"name": "cluster"}"#);
    assert!(reply.diagnostics[1].detail.contains("thing.network"));

    world.converge(&chain()).await;
    assert_eq!(titles(&world.plan(&chain()).await.diagnostics), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn other_tools_see_finished_work_after_a_few_quiet_seconds() {
    let world = World::default();
    world.cloud.fail("cluster", Fault::Stuck);

    crash_after(&world, &chain(), Duration::from_secs(5)).await;

    assert_eq!(world.store.stored().state.objects.len(), 1);
    assert_eq!(titles(&world.plan(&chain()).await.diagnostics), ["A create was interrupted"]);
}

#[tokio::test(start_paused = true)]
async fn a_create_without_an_answer_is_named_by_the_next_run() {
    let world = World::default();
    world.cloud.fail("network", Fault::Crashed);

    world.apply(&chain()).await;

    assert_eq!(world.addresses(), [""; 0]);
    assert_eq!(titles(&world.plan(&chain()).await.diagnostics), ["A create was interrupted"]);
}

#[tokio::test(start_paused = true)]
async fn a_create_that_was_cancelled_is_named_and_one_that_was_refused_is_not() {
    let mut world = World::default();
    world.cloud.fail("network", Fault::Refused);
    world.apply(&chain()).await;
    assert_eq!(titles(&world.plan(&chain()).await.diagnostics), [""; 0]);

    let (things, interrupt) = (chain(), async {
        world.cloud.changed.notified().await;
        world.interrupt.stop();
    });
    tokio::join!(world.apply(&things), interrupt);

    world.interrupt = Default::default();
    assert_eq!(titles(&world.plan(&chain()).await.diagnostics), ["A create was interrupted"]);
}

#[tokio::test(start_paused = true)]
async fn a_crash_in_a_provisioner_leaves_the_object_tainted() {
    let world = World::default();

    crash_after(&world, &[Thing { provisioner: Some("hang"), ..thing("a") }], Duration::from_secs(1)).await;

    assert!(world.object("thing.a").tainted);
}

#[tokio::test(start_paused = true)]
async fn a_plan_is_stale_once_the_journal_has_more() {
    let world = World::with(&[]).await;
    let plan = world.plan(&chain()).await.value.unwrap();
    world.cloud.fail("cluster", Fault::Stuck);
    crash_after(&world, &chain(), Duration::from_secs(1)).await;
    assert_eq!(world.store.stored().state.serial, plan.prior.serial);

    let applied = world.engine(Sketch::new(&chain())).apply(&plan, &mut world.store.clone()).await;

    assert_eq!(titles(&applied.diagnostics), ["Saved plan is stale"]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_is_stale_once_one_of_its_creates_has_begun() {
    let world = World::with(&[]).await;
    let plan = world.plan(&chain()).await.value.unwrap();
    world.cloud.fail("network", Fault::Stuck);
    crash_after(&world, &chain(), Duration::from_secs(1)).await;
    world.cloud.heal();

    let applied = world.engine(Sketch::new(&chain())).apply(&plan, &mut world.store.clone()).await;

    assert_eq!(titles(&applied.diagnostics), ["Saved plan is stale"]);
}

#[tokio::test(start_paused = true)]
async fn a_plan_is_stale_once_an_update_or_a_delete_has_begun() {
    for other in [vec![], vec![Thing { size: 7, ..thing("a") }]] {
        let world = World::with(&[thing("a")]).await;
        let things = [thing("a"), thing("b").reading("a")];
        let plan = world.plan(&things).await.value.unwrap();
        world.cloud.fail("a", Fault::Stuck);
        crash_after(&world, &other, Duration::from_secs(1)).await;

        let applied = world.engine(Sketch::new(&things)).apply(&plan, &mut world.store.clone()).await;

        assert_eq!(titles(&applied.diagnostics), ["Saved plan is stale"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_delete_is_named_and_refreshed_even_when_nothing_else_is() {
    let world = World::with(&[thing("a")]).await;
    world.cloud.fail("a", Fault::Stuck);
    crash_after(&world, &[], Duration::from_secs(1)).await;

    let reply = world.plan_with(&[thing("a")], &PlanOptions { skip_refresh: true, ..PlanOptions::default() }).await;

    assert_eq!(summary(&reply), ["thing.a Create"]);
    assert!(reply.diagnostics[0].detail.contains("deleting thing.a"));
}

#[tokio::test(start_paused = true)]
async fn an_interrupted_successor_is_not_mistaken_for_the_object_that_it_replaces() {
    let server = |zone| [Thing { create_first: true, zone, ..thing("server") }];
    let world = World::with(&server(0)).await;
    world.cloud.fail("server", Fault::Crashed);
    world.apply(&server(1)).await;
    world.cloud.fail("server", Fault::Refused);
    world.apply(&server(1)).await;

    let reply = world.plan(&server(1)).await;

    assert_eq!(titles(&reply.diagnostics), ["A create was interrupted"]);
    assert!(reply.diagnostics[0].detail.starts_with("replacement of thing.server"));
}

#[tokio::test(start_paused = true)]
async fn whichever_write_fails_no_object_goes_unrecorded() {
    for good_writes in 0.. {
        let world = World::default();
        world.store.fail_after(Some(good_writes));

        let applied = world.apply(&chain()).await;

        let in_cloud = world.cloud.names().len();
        assert_eq!(applied.state.objects.len(), in_cloud, "after {good_writes} writes");
        let recovered = world.store.stored().recover();
        assert_eq!(recovered.state.objects.len() + recovered.interrupted.len(), in_cloud, "after {good_writes} writes");
        if !applied.diagnostics.has_errors() {
            assert_eq!((in_cloud, good_writes), (3, 8));
            break;
        }
        assert_eq!(applied.unsaved.is_some(), good_writes > 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_patient_apply_outlasts_an_outage_but_not_a_longer_one() {
    for (minutes, objects) in [(9, 3), (30, 0)] {
        let world = World::default();
        let engine = world.engine(Sketch::new(&chain())).with_store_timeout(Duration::from_mins(10));
        let plan = engine.plan(&world.store.stored(), &PlanOptions::default()).await.value.unwrap();
        world.store.fail_after(Some(2));
        let outage = async {
            tokio::time::sleep(Duration::from_mins(minutes)).await;
            world.store.fail_after(None);
        };

        let (applied, ()) = tokio::join!(async { engine.apply(&plan, &mut world.store.clone()).await }, outage);

        assert_eq!((world.addresses().len(), applied.unsaved.is_some()), (objects, objects == 0));
    }
}
