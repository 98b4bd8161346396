//! Random programs, and random edits of them.

use terrane_model::{InstanceAddr, PlanOptions};

use crate::world::{Thing, destroy, thing};

/// SplitMix64. It is written out so that a seed means the same with every version of every dependency.
#[derive(Clone)]
pub(super) struct Dice(pub(super) u64);

impl Dice {
    pub(super) fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        ((mixed ^ (mixed >> 31)) % limit as u64) as usize
    }

    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    pub(super) fn pick<'a, T>(&mut self, all: &'a [T]) -> Option<&'a T> {
        all.get(self.below(all.len().max(1)))
    }
}

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

/// Has `thing` need some of `earlier`.
fn link(dice: &mut Dice, thing: &mut Thing, earlier: &[Thing]) {
    (thing.reads, thing.depends_on) = Default::default();
    for other in earlier {
        match dice.below(6) {
            0 | 1 => thing.reads.push(other.name.clone()),
            2 => thing.depends_on.push(other.name.clone()),
            _ => {}
        }
    }
    thing.counts_by = dice.pick(&thing.reads).filter(|_| dice.one_in(3)).cloned();
}

/// Removes, changes, turns round and adds things. A thing needs only those before it.
pub(super) fn edit(dice: &mut Dice, old: &[Thing]) -> Vec<Thing> {
    let mut kept: Vec<_> = old.iter().filter(|_| !dice.one_in(5)).cloned().collect();
    if dice.one_in(8) {
        kept.reverse();
    }
    let mut new: Vec<Thing> = Vec::new();
    for mut thing in kept {
        thing.reads.retain(|name| new.iter().any(|other| other.name == *name));
        thing.depends_on.retain(|name| new.iter().any(|other| other.name == *name));
        thing.counts_by.take_if(|name| !thing.reads.contains(name));
        thing.size += i64::from(dice.one_in(3));
        thing.zone += i64::from(dice.one_in(3));
        thing.create_first ^= dice.one_in(10);
        thing.count = thing.count.map(|count| if dice.one_in(3) { dice.below(4) } else { count });
        if dice.one_in(5) {
            link(dice, &mut thing, &new);
        }
        new.push(thing);
    }
    for name in NAMES.into_iter().filter(|name| old.iter().all(|thing| thing.name != *name)) {
        let mut added = Thing {
            // A name always has a count or never, as the program has no way to say that an instance has moved.
            count: (name > "c").then(|| 1 + dice.below(2)),
            create_first: dice.one_in(5),
            provisioner: dice.one_in(6).then_some("true"),
            ..thing(name)
        };
        link(dice, &mut added, &new);
        new.extend((!dice.one_in(3)).then_some(added));
    }
    new
}

/// The names of the objects that `thing` declares.
pub(super) fn instances(thing: &Thing) -> Vec<String> {
    match thing.count {
        Some(count) => (0..count).map(|index| format!("{}[{index}]", thing.name)).collect(),
        None => vec![thing.name.clone()],
    }
}

pub(super) fn options(dice: &mut Dice, things: &[Thing]) -> PlanOptions {
    let names: Vec<_> = things.iter().flat_map(instances).collect();
    let chosen: Option<InstanceAddr> = dice.pick(&names).map(|name| format!("thing.{name}").parse().unwrap());
    match dice.below(8) {
        0 => destroy(),
        1 => PlanOptions { replace: chosen.into_iter().collect(), ..PlanOptions::default() },
        2 => PlanOptions { targets: chosen.into_iter().map(Into::into).collect(), ..PlanOptions::default() },
        _ => PlanOptions::default(),
    }
}
