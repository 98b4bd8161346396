//! Costs grow with the number of instances, not with its square. Counters tell; clocks would not.

use std::sync::atomic::Ordering;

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
