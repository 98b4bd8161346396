//! A plan with `minimal_refresh` may miss changes, but must not make any up.

use terrane_model::PlanOptions;

use super::scenario::{Dice, edit};
use crate::world::{Manner, Thing, World};

#[tokio::test(start_paused = true)]
async fn each_change_is_that_of_the_plain_plan_and_its_object_has_been_read() {
    let (mut changes, mut unread) = (0, 0);
    for seed in 0..300 {
        let dice = &mut Dice(seed);
        let in_one_round =
            |things: Vec<Thing>| things.into_iter().map(|it| Thing { counts_by: None, ..it }).collect::<Vec<_>>();
        let old = in_one_round(edit(dice, &[]));
        let world = World::with(&old).await;
        for name in world.cloud.names() {
            match dice.below(8) {
                0 => world.cloud.lose(&name),
                1 => world.cloud.tamper(&name, "size", 1),
                2 => world.cloud.tamper(&name, "zone", 1),
                _ => {}
            }
        }
        let new = in_one_round(edit(dice, &old));
        let plain = world.plan(&new).await.value.unwrap();
        world.cloud.api.behave(Manner::distant());

        let options = PlanOptions { minimal_refresh: true, ..PlanOptions::default() };
        let minimal = world.plan_with(&new, &options).await.value.unwrap();

        let log = world.cloud.api.log();
        for (addr, change) in minimal.changes.iter().filter(|(_, change)| change.is_notable()) {
            assert_eq!(plain.changes.get(addr), Some(change), "seed {seed}: {addr}");
            let was_read = log.addresses().contains(&addr.to_string().as_str());
            assert_eq!(was_read, world.state().objects.contains_key(addr), "seed {seed}: {addr}");
            changes += 1;
        }
        unread += minimal.unread;
    }
    assert!(changes > 500 && unread > 50, "{changes} changes, {unread} objects not read");
}
