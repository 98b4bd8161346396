//! Which of the steps that are ready an apply begins first. The times are those of the paused clock.

use std::num::NonZeroUsize;
use std::time::Duration;

use terrane_model::Event;
use tokio::time::Instant;

use crate::world::{Thing, World, destroy, layers, thing};

#[tokio::test(start_paused = true)]
async fn a_long_chain_never_waits_for_the_short_steps_beside_it() {
    let things = [vec![thing("a_short").times(200)], layers(30, 1)].concat();
    let world = World::default();
    world.cloud.slow_down("a_short", 699);
    world.cloud.slow_down("layer", 599);

    for options in [Default::default(), destroy()] {
        let began = Instant::now();
        world.apply_with(&things, &options).await;

        let calls = world.cloud.calls();
        assert_eq!(calls.len(), 230);
        assert!(began.elapsed() < Duration::from_millis(30 * 620), "{:?}", began.elapsed());
        let at_once = |time| calls.iter().filter(|call| (call.began..call.ended).contains(&time)).count();
        assert_eq!(calls.iter().map(|call| at_once(call.began)).max(), Some(10));
    }
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_has_taken_long_before_begins_first() {
    // The two providers' things are of different types.
    let things = [
        thing("host"),
        thing("a").reading("host"),
        thing("b").reading("a"),
        Thing { inside: Some("host".into()), ..thing("z") },
    ];
    let world = World { parallelism: NonZeroUsize::new(1), ..World::default() };
    world.cloud.slow_down("z", 60_000);

    world.converge(&things).await;
    assert_eq!(world.cloud.log()[..2], ["Create host", "Create a"]);
    world.apply_with(&things, &destroy()).await;
    world.converge(&things).await;

    assert_eq!(world.cloud.log()[..2], ["Create host", "Create z"]);
}

#[tokio::test(start_paused = true)]
async fn the_time_left_is_told_once_the_durations_are_known() {
    let world = World::default();
    world.cloud.slow_down("", 2_500);
    let told = || {
        let events = std::mem::take(&mut *world.events.lock()).into_iter();
        let left = events.filter_map(|event| if let Event::TimeLeft(left) = event { Some(left) } else { None });
        left.map(|left| left.map(|it| it.as_secs())).collect::<Vec<_>>()
    };

    world.converge(&layers(3, 1)).await;
    assert_eq!(told(), [Some(4), Some(3), Some(2), Some(1), Some(0), None]);

    world.converge(&[layers(3, 1), vec![thing("wide").times(20)]].concat()).await;
    assert_eq!(told(), [Some(4), Some(3), Some(2), Some(1), Some(0), None]);
}
