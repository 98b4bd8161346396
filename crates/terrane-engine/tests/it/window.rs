//! How many reads a plan makes at once. The times are those of the paused clock, and so the same in every run.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use terrane_model::PlanOptions;
use tokio::time::{Instant, sleep};

use crate::world::{Limit, Manner, OnRefusal, Thing, World, layers, summary, text, thing, titles};

/// The seconds that ten at a time take for `count` reads of a distant cloud.
fn at_ten(count: usize) -> f64 {
    count as f64 * 0.045
}

/// Plans `things`, which must not change, and gives the seconds that it took.
async fn replan(world: &World, things: &[Thing]) -> f64 {
    let began = Instant::now();
    let planned = world.plan(things).await;
    assert_eq!((summary(&planned), titles(&planned.diagnostics)), (vec![], vec![]));
    began.elapsed().as_secs_f64()
}

async fn world(things: &[Thing], manner: Manner) -> World {
    let world = World::with(things).await;
    world.cloud.api.behave(manner);
    world
}

#[tokio::test(start_paused = true)]
async fn it_grows_while_answers_stay_as_quick() {
    for (things, rounds) in [(layers(30, 3), 2.0), (layers(2, 400), 5.0)] {
        let world = world(&things, Manner::distant()).await;

        assert!(replan(&world, &things).await < rounds * 0.46);
    }
}

#[tokio::test(start_paused = true)]
async fn data_sources_have_it_too() {
    let things = [Thing { prefix: "data.", ..thing("many").times(90) }];
    let world = world(&things, Manner::distant()).await;

    assert!(replan(&world, &things).await < 1.0);
}

#[tokio::test(start_paused = true)]
async fn it_does_not_grow_for_a_provider_that_needs_no_network_or_keeps_the_cores_busy() {
    let local = Manner { delay: Duration::from_millis(1), ..Manner::default() };
    let busy = Manner { cpu_time: Duration::from_millis(18), ..Manner::distant() };
    for manner in [local, busy] {
        let things = layers(1, 400);
        let world = world(&things, manner).await;

        replan(&world, &things).await;

        assert_eq!(world.cloud.api.log().most_at_once, 24);
    }
}

#[tokio::test(start_paused = true)]
async fn parallelism_is_a_ceiling() {
    let things = layers(3, 100);
    for ceiling in [1, 4, 10, 50] {
        let world = World { parallelism: NonZeroUsize::new(ceiling), ..world(&things, Manner::distant()).await };

        replan(&world, &things).await;

        assert_eq!(world.cloud.api.log().most_at_once, ceiling);
    }
}

#[tokio::test(start_paused = true)]
async fn it_settles_at_what_a_rate_limit_allows() {
    for (rate, width) in [(10, 200), (20, 200), (40, 100), (40, 400), (100, 400), (300, 1000)] {
        let things = layers(2, width);
        let world = world(&things, Manner { limit: Limit::Rate(rate), ..Manner::distant() }).await;

        let took = replan(&world, &things).await;

        let (least, refused) = (width as f64 * 6.0 / f64::from(rate), world.cloud.api.log().share_refused());
        let tolerated = if rate < 20 { 0.1 } else { 0.05 };
        assert!(took < least * 1.3 && refused < tolerated, "{rate} a second: {took} s for {least}, {refused} refused");
    }
}

#[tokio::test(start_paused = true)]
async fn reads_that_differ_by_themselves_are_not_taken_for_throttling() {
    let spread: fn(&str, f64) -> f64 = |_, chance| 0.4 + 1.2 * chance;
    let long_tail: fn(&str, f64) -> f64 = |_, chance| 0.5 - 0.5 * (1.0 - chance).ln();
    let two_kinds: fn(&str, f64) -> f64 = |_, chance| if chance < 0.2 { 3.0 } else { 0.5 };
    for (stretch, gain) in [(spread, 10.0), (long_tail, 5.0), (two_kinds, 1.5)] {
        let things = layers(2, 400);
        let world = world(&things, Manner { stretch: Some(stretch), ..Manner::distant() }).await;

        let took = replan(&world, &things).await;

        assert!(took < at_ten(800) / gain, "{took} s");
    }
}

#[tokio::test(start_paused = true)]
async fn a_provider_that_never_retries_still_gets_its_plan() {
    for on_refusal in [OnRefusal::Fail, OnRefusal::SayGone] {
        for limit in [Limit::AtOnce(10), Limit::AtOnce(30), Limit::Rate(70)] {
            let things = layers(2, 100);
            let world = world(&things, Manner { limit, on_refusal, ..Manner::distant() }).await;

            replan(&world, &things).await;

            assert!(world.cloud.api.log().share_refused() > 0.0);
        }
    }
}

/// OpenTofu reads three at a time there.
#[tokio::test(start_paused = true)]
async fn so_does_one_whose_limit_is_below_ten() {
    for limit in [Limit::AtOnce(3), Limit::Rate(25)] {
        let things = layers(30, 3);
        let world = world(&things, Manner { limit, on_refusal: OnRefusal::Fail, ..Manner::distant() }).await;

        replan(&world, &things).await;
    }
}

#[tokio::test(start_paused = true)]
async fn the_calls_beside_the_reads_are_repeated_too() {
    for width in [8, 30] {
        let stored = layers(1, width);
        let world = World::with(&[&stored[..], &[thing("found")]].concat()).await;
        let id = text(&world.cloud.find("found"), "id");
        let imports = (0..5).map(|index| Thing { import: Some(id.clone()), ..thing(&format!("imported{index}")) });
        let tunnels = Thing { prefix: "ephemeral.", ..thing("tunnel").times(3) };
        let things: Vec<_> = stored.into_iter().chain(imports).chain([tunnels]).collect();
        world.cloud.api.behave(Manner { limit: Limit::AtOnce(10), on_refusal: OnRefusal::Fail, ..Manner::distant() });

        let planned = world.plan(&things).await;

        assert_eq!((titles(&planned.diagnostics), planned.value.unwrap().tally().import), (vec![], 5));
        assert!(world.cloud.api.log().share_refused() > 0.0);
    }
}

#[tokio::test(start_paused = true)]
async fn errors_that_repeats_have_mended_cast_no_more_doubt_on_objects_that_are_gone() {
    let things = layers(4, 8);
    let manner = Manner { limit: Limit::AtOnce(10), on_refusal: OnRefusal::Fail, ..Manner::distant() };
    let world = world(&things, manner).await;
    (0..4).for_each(|layer| world.cloud.lose(&format!("layer{layer}[7]")));
    let began = Instant::now();

    assert_eq!(world.plan(&things).await.value.unwrap().tally().add, 4);

    assert!(began.elapsed() < Duration::from_secs(8), "{:?}", began.elapsed());
}

#[tokio::test(start_paused = true)]
async fn one_runs_lasting_error_does_not_narrow_the_window_of_another() {
    let broken = [thing("broken").times(20)];
    let first = world(&broken, Manner { forbidden: Some("thing.broken[0]"), ..Manner::distant() }).await;
    let things = layers(2, 400);
    let second = World { read_windows: first.read_windows.clone(), ..world(&things, Manner::distant()).await };

    let (_, took) = tokio::join!(first.plan(&broken), replan(&second, &things));

    assert!(took < at_ten(800) / 5.0, "{took}");
}

#[tokio::test(start_paused = true)]
async fn reads_that_are_slow_by_themselves_cost_little_more_than_at_ten() {
    let later: fn(&str, f64) -> f64 = |addr, _| if addr.contains("quick") { 0.1 } else { 4.0 };
    for (prefix, most) in [("data.", 0.6), ("", 1.3)] {
        let things = [
            Thing { prefix, ..thing("quick").times(30) },
            Thing { prefix, ..thing("slow").reading("quick").times(100) },
        ];
        let world = world(&things, Manner { stretch: Some(later), ..Manner::distant() }).await;

        let took = replan(&world, &things).await;

        assert!(took < at_ten(100) * 4.0 * most, "{prefix}: {took} s");
    }
}

#[tokio::test(start_paused = true)]
async fn an_error_that_lasts_is_reported_once_and_after_one_repeat() {
    let things = layers(1, 50);
    let world = world(&things, Manner { forbidden: Some("thing.layer0[7]"), ..Manner::distant() }).await;

    let planned = world.plan(&things).await;

    assert_eq!(titles(&planned.diagnostics), ["Forbidden"]);
    assert_eq!(world.cloud.api.log().reads.len(), 51);
}

#[tokio::test(start_paused = true)]
async fn among_few_reads_nothing_is_repeated() {
    let things = layers(1, 10);
    let world = world(&things, Manner { forbidden: Some("thing.layer0[7]"), ..Manner::distant() }).await;
    world.cloud.lose("layer0[2]");

    let planned = world.plan(&things).await;

    assert_eq!(summary(&planned), ["thing.layer0[2] Create"]);
    assert_eq!(world.cloud.api.log().reads.len(), 10);
}

#[tokio::test(start_paused = true)]
async fn runs_that_share_an_account_share_its_window() {
    let things = layers(2, 50);
    let world = world(&things, Manner { limit: Limit::Rate(40), ..Manner::distant() }).await;

    let took = join_all((0..8).map(|_| replan(&world, &things))).await;

    let log = world.cloud.api.log();
    assert_eq!(log.most_at_once, 24);
    assert!(log.share_refused() < 0.05, "{}", log.share_refused());
    assert!(took.iter().all(|it| *it > 40.0), "they take turns: {took:?}");
}

#[tokio::test(start_paused = true)]
async fn reads_that_hang_do_not_hold_up_another_run_for_long() {
    let hanging = [thing("hanging").times(50)];
    let stretch: fn(&str, f64) -> f64 = |addr, _| if addr.contains("hanging") { 1000.0 } else { 1.0 };
    let manner = Manner { stretch: Some(stretch), ..Manner::distant() };
    let first = world(&hanging, manner).await;
    let things = layers(1, 20);
    let second = World { read_windows: first.read_windows.clone(), ..world(&things, manner).await };
    let later = async {
        sleep(Duration::from_secs(1)).await;
        replan(&second, &things).await
    };

    let (_, took) = tokio::join!(replan(&first, &hanging), later);

    assert!((9.0..11.0).contains(&took), "{took}");
}

#[tokio::test(start_paused = true)]
async fn an_interrupt_begins_no_more_reads() {
    let things = layers(3, 100);
    let world = Arc::new(world(&things, Manner::distant()).await);
    let interrupt = async {
        sleep(Duration::from_millis(100)).await;
        world.interrupt.drain();
    };

    let options = PlanOptions::default();
    let (planned, ()) = tokio::join!(world.plan_with(&things, &options), interrupt);

    assert_eq!(titles(&planned.diagnostics), ["Operation cancelled"]);
    assert_eq!(world.cloud.api.log().reads.len(), 24);
}
