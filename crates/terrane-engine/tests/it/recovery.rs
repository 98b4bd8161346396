//! A finished operation survives a crash or a failing store, and an interrupted one is named.

use std::time::Duration;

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
    assert!(reply.diagnostics[0].detail.contains("to = thing.cluster"));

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
        assert_eq!(applied.unsaved, good_writes > 0);
    }
}
