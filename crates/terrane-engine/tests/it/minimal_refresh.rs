//! Which objects a plan with `minimal_refresh` reads.

use terrane_model::{Event, Plan, PlanOptions, Reply};

use crate::world::{Manner, Thing, World, destroy, summary, thing, titles};

fn things() -> Vec<Thing> {
    vec![
        Thing { ignores_zone: true, ..thing("network") },
        thing("subnet").reading("network").times(2),
        thing("server").reading("subnet").times(2),
        Thing { copies_zone: true, ..thing("peering").reading("network").reading("partner") },
        thing("partner"),
        thing("bucket"),
    ]
}

/// Gives the plan, and the names of what was read.
async fn plan(world: &World, things: &[Thing], options: PlanOptions) -> (Reply<Plan>, String) {
    world.cloud.api.behave(Manner::distant());
    world.cloud.forget_calls();
    world.events.lock().clear();
    let planned = world.plan_with(things, &PlanOptions { minimal_refresh: true, ..options }).await;
    (planned, world.cloud.api.log().addresses().join(" ").replace("thing.", ""))
}

#[tokio::test(start_paused = true)]
async fn without_a_change_nothing_is_read() {
    let world = World::with(&things()).await;
    world.cloud.tamper("bucket", "size", 3);

    let (planned, read) = plan(&world, &things(), PlanOptions::default()).await;

    assert_eq!((summary(&planned), read.as_str()), (vec![], ""));
    assert_eq!(planned.value.unwrap().unread, 8);
}

#[tokio::test(start_paused = true)]
async fn what_changes_is_read_with_what_it_needs_and_no_call_is_made_twice() {
    let mut things = things();
    let world = World::with(&things).await;
    things[2].count = Some(3);
    things.pop();

    let (planned, read) = plan(&world, &things, PlanOptions::default()).await;

    assert_eq!(summary(&planned), ["thing.bucket Delete", "thing.server[2] Create"]);
    assert_eq!(read, "bucket network subnet[0] subnet[1]");
    assert_eq!((world.cloud.plans(), world.cloud.configurations().len()), (9, 1));
    assert_eq!(planned.value.unwrap().unread, 4);
}

#[tokio::test(start_paused = true)]
async fn drift_that_a_read_finds_brings_in_the_objects_that_it_changes() {
    let mut things = things();
    let world = World::with(&things).await;
    world.cloud.tamper("network", "zone", 4);
    things[1].size = 1;

    let (planned, read) = plan(&world, &things, PlanOptions::default()).await;

    assert_eq!(summary(&planned), ["thing.peering Update", "thing.subnet[0] Update", "thing.subnet[1] Update"]);
    assert_eq!(read, "network partner peering subnet[0] subnet[1]");
    assert_eq!(summary(&planned), summary(&world.plan(&things).await));
}

#[tokio::test(start_paused = true)]
async fn a_replacement_that_the_cloud_has_had_already_is_not_planned() {
    let mut things = things();
    let world = World::with(&things).await;
    world.cloud.tamper("bucket", "zone", 2);
    things[5].zone = 2;

    let (planned, read) = plan(&world, &things, PlanOptions::default()).await;

    assert_eq!((summary(&planned), read.as_str()), (vec![], "bucket"));
}

#[tokio::test(start_paused = true)]
async fn an_error_counts_only_once_what_its_block_needs_has_been_read() {
    let mut things = things();
    let world = World::with(&things).await;
    things[1].broken = true;

    let (planned, read) = plan(&world, &things, PlanOptions::default()).await;

    assert_eq!(titles(&planned.diagnostics), ["Broken", "Broken"]);
    assert_eq!(read, "network subnet[0] subnet[1]");
}

#[tokio::test(start_paused = true)]
async fn data_sources_are_read_and_ephemeral_resources_opened_once() {
    let mut things = [
        Thing { prefix: "ephemeral.", ..thing("tunnel") },
        Thing { prefix: "data.", ..thing("image") },
        Thing { depends_on: vec!["tunnel".into()], ..thing("server").reading("image") },
    ];
    let world = World::with(&things).await;
    things[2].size = 1;

    let (_, read) = plan(&world, &things, PlanOptions::default()).await;

    assert_eq!(read, "data.image ephemeral.tunnel server");
    let events = world.events.lock();
    let mut begun: Vec<_> = events
        .iter()
        .filter_map(
            |event| if let Event::Started { operation, .. } = event { Some(format!("{operation:?}")) } else { None },
        )
        .collect();
    begun[..2].sort();
    assert_eq!(begun, ["Open", "Read", "Refresh", "Close"]);
}

#[tokio::test(start_paused = true)]
async fn the_cause_of_a_crash_is_not_lost_to_another_walk() {
    let things = [thing("network"), Thing { prefix: "data.", ..thing("image").reading("network") }];
    let world = World::with(&things).await;
    world.cloud.api.behave(Manner { fatal: Some("data.thing.image"), ..Manner::distant() });

    let planned = world.plan_with(&things, &PlanOptions { minimal_refresh: true, ..PlanOptions::default() }).await;

    assert_eq!(planned.diagnostics.iter().map(|it| it.detail.as_str()).collect::<Vec<_>>(), ["A stack trace."]);
}

#[tokio::test(start_paused = true)]
async fn a_destroy_reads_everything() {
    let world = World::with(&things()).await;

    let (planned, read) = plan(&world, &things(), destroy()).await;

    assert_eq!((read.split(' ').count(), planned.value.unwrap().unread), (8, 0));
}
