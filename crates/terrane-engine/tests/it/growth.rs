//! Costs grow with the number of instances, not with its square. Counters tell; clocks would not.

use std::sync::atomic::Ordering;
use std::time::Duration;

use terrane_model::PlanOptions;

use crate::world::{Sketch, Thing, World, thing};

/// Evaluations, plan calls and objects written, for replacing two blocks of `count` instances.
async fn costs(count: usize) -> [usize; 3] {
    let things = |zone| [thing("a"), thing("b").reading("a")].map(|one| Thing { count: Some(count), zone, ..one });
    let world = World::with(&things(0)).await;
    let sketch = Sketch::new(&things(1));
    let engine = world.engine(sketch.clone());
    let plan = engine.plan(&world.store.stored(), &PlanOptions::default()).await.value.unwrap();
    let applied = engine.apply(&plan, &mut world.store.clone()).await;
    assert_eq!((applied.tally.add, applied.tally.destroy), (2 * count, 2 * count));
    [sketch.evaluations.load(Ordering::Relaxed), world.cloud.plans(), world.store.objects_written()]
}

#[tokio::test(start_paused = true)]
async fn four_times_the_instances_cost_about_four_times_as_much() {
    let (small, large) = (costs(50).await, costs(200).await);

    assert!(small.iter().zip(large).all(|(small, large)| large <= small * 5), "{small:?} grew to {large:?}");
}

#[tokio::test(start_paused = true)]
async fn results_that_wait_for_a_checkpoint_are_gathered() {
    let world = World::default();
    world.store.keep_journal_locally();

    world.converge(&[Thing { count: Some(400), ..thing("a") }]).await;

    // Two records for each object, and a few checkpoints. One for each ten results would write 8,000 objects.
    assert!(world.store.objects_written() < 400 * 7, "{}", world.store.objects_written());
}

#[tokio::test(start_paused = true)]
async fn a_run_with_no_quiet_moment_still_makes_checkpoints() {
    let world = World::default();
    let things = [Thing { count: Some(15), ..thing("a") }];
    // A result each second, for fifteen seconds.
    world.cloud.delay(&[10, 10, 10, 10, 10, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1].map(|seconds| seconds * 1000));
    let watch = async {
        tokio::time::sleep(Duration::from_millis(12_500)).await;
        world.store.stored().state.objects.len()
    };

    let ((), seen) = tokio::join!(world.converge(&things), watch);

    assert!(seen >= 10, "{seen}");
}
