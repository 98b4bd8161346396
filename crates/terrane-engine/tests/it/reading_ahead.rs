//! Reads that begin before the walk has come to their blocks.

use std::num::NonZeroUsize;

use terrane_model::{Event, Operation, PlanOptions};

use crate::world::{Manner, Thing, World, destroy, layers, summary, thing, titles};

async fn distant(things: &[Thing]) -> World {
    let world = World::with(things).await;
    world.cloud.api.behave(Manner::distant());
    world.events.lock().clear();
    world
}

/// Whether the read of `later` began only when that of `earlier` had ended.
fn waited(world: &World, later: &str, earlier: &str) -> bool {
    let log = world.cloud.api.log();
    Some(log.first(later).began) >= log.first(earlier).ended
}

#[tokio::test(start_paused = true)]
async fn reads_are_made_at_once_and_reported_in_the_order_of_the_graph() {
    let things = [thing("c").reading("b"), thing("b").reading("a"), thing("a")];
    let world = distant(&things).await;

    world.plan(&things).await;

    assert_eq!(world.cloud.api.log().most_at_once, 3);
    let events = world.events.lock();
    let events = events.iter().map(|event| match event {
        Event::Started { object, operation: Operation::Refresh, .. } => format!("{object}..."),
        Event::Finished { object, operation: Operation::Refresh, .. } => format!("{object}"),
        other => format!("{other:?}"),
    });
    assert_eq!(events.collect::<Vec<_>>(), ["thing.a...", "thing.a", "thing.b...", "thing.b", "thing.c...", "thing.c"]);
}

#[tokio::test(start_paused = true)]
async fn the_plan_and_the_objects_read_are_those_of_a_walk_that_reads_nothing_ahead() {
    let target = |addr: &str| vec![addr.parse().unwrap()];
    let all_options = [
        PlanOptions::default(),
        PlanOptions { skip_refresh: true, ..PlanOptions::default() },
        PlanOptions { targets: target("thing.layer2[1]"), ..PlanOptions::default() },
        PlanOptions { excludes: target("thing.layer2[1]"), ..PlanOptions::default() },
        PlanOptions { targets: target("thing.layer3"), ..destroy() },
        destroy(),
    ];
    let mut things = layers(6, 3);
    let mut world = distant(&things).await;
    world.cloud.tamper("layer1[2]", "size", 5);
    things.pop();
    things[3].count = Some(2);
    for options in all_options {
        let mut results = Vec::new();
        for parallelism in [None, NonZeroUsize::new(1)] {
            world.parallelism = parallelism;
            world.cloud.api.behave(Manner::distant());
            let plan = world.plan_with(&things, &options).await.value.unwrap();
            results.push((plan.changes, plan.drift, plan.prior.objects, world.cloud.api.log().addresses().join(" ")));
        }
        assert_eq!(results[0], results[1], "{options:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_for_what_may_open_a_tunnel_or_log_in() {
    let named = |name: &str, other: &str| Thing { depends_on: vec![other.into()], ..thing(name) };
    let things = [
        thing("bastion"),
        Thing { prefix: "ephemeral.", ..thing("tunnel").reading("bastion") },
        named("database", "tunnel"),
        thing("table").reading("database"),
        Thing { prefix: "data.", ..thing("login").reading("bastion") },
        named("role", "login"),
        thing("grant").reading("role"),
        Thing { prefix: "data.", inside: Some("bastion".into()), ..thing("script") },
        thing("scripted").reading("script"),
        Thing { prefix: "data.", ..thing("image").reading("bastion") },
        thing("server").reading("image"),
    ];
    let world = distant(&things).await;

    assert_eq!(summary(&world.plan(&things).await), [""; 0]);

    assert!(waited(&world, "thing.database", "ephemeral.thing.tunnel"));
    assert!(waited(&world, "thing.table", "ephemeral.thing.tunnel"));
    assert!(!waited(&world, "thing.table", "thing.database"));
    assert!(waited(&world, "thing.role", "data.thing.login"));
    assert!(waited(&world, "thing.grant", "data.thing.login"));
    assert!(waited(&world, "thing.scripted", "data.thing.script"));
    assert!(!waited(&world, "thing.server", "thing.bastion"));
}

#[tokio::test(start_paused = true)]
async fn a_block_that_is_not_reached_reports_nothing_and_configures_no_provider() {
    let mut things = [
        thing("a"),
        thing("b").reading("a"),
        thing("c").reading("b"),
        Thing { inside: Some("a".into()), ..thing("d").reading("b") },
    ];
    let world = distant(&things).await;
    world.cloud.api.behave(Manner { forbidden: Some("thing.c"), ..Manner::distant() });
    world.cloud.forget_calls();
    things[1].broken = true;

    let planned = world.plan(&things).await;

    assert_eq!(titles(&planned.diagnostics), ["Broken"]);
    assert_eq!(world.cloud.api.log().addresses(), ["thing.a", "thing.b", "thing.c"]);
    assert_eq!(world.cloud.configurations(), ["outer"]);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_seemed_gone_is_read_again_in_its_turn() {
    let things = [thing("a"), thing("b").reading("a")];
    let world = distant(&things).await;
    world.cloud.lose("b");

    assert_eq!(summary(&world.plan(&things).await), ["thing.b Create"]);

    let log = world.cloud.api.log();
    assert_eq!(log.addresses(), ["thing.a", "thing.b", "thing.b"]);
    assert!(Some(log.reads[2].began) >= log.first("thing.a").ended);
}

#[tokio::test(start_paused = true)]
async fn the_cause_of_a_crash_is_reported_although_its_block_is_never_reached() {
    let things = [thing("a"), thing("b").reading("a")];
    let world = distant(&things).await;
    world.cloud.api.behave(Manner { fatal: Some("thing.b"), ..Manner::distant() });

    let planned = world.plan(&things).await;

    let details: Vec<_> = planned.diagnostics.iter().map(|it| it.detail.as_str()).collect();
    assert_eq!(details, ["A stack trace.", "Its process has ended."]);
}
