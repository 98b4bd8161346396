//! Finds Configurations that wait for each other.
//!
//! Each Configuration lists in its status the ones that it waits for. So a cycle is found whether it runs through
//! `dependsOn`, `extraResources` or both, and whichever operators serve its members.

use std::collections::{HashSet, VecDeque};

use super::pass::Pass;
use super::standing::{Halt, Standing, State};
use crate::api::{Awaited, Configuration};
use crate::manager::ObjectKey;
use crate::names::shortened;

/// How many awaited Configurations a status lists. A cycle through a further one is found once these are Available.
const MOST_AWAITED: usize = 100;
const LONGEST_CYCLE: usize = 4096;

impl Pass<'_> {
    /// Halts at `waiting` until `others` are Available, or at `fault` if one of them waits for this one.
    pub(super) fn wait_for(&self, mut others: Vec<ObjectKey>, waiting: Standing, fault: State) -> Halt {
        others.truncate(MOST_AWAITED);
        let cycle = cycle(self.key, &others, |other| self.look_up(other).map_or_else(Vec::new, |it| awaited(&it)));
        let standing = match cycle {
            None => waiting,
            Some(cycle) => fault.because(format!(
                "These Configurations wait for each other in a cycle: {cycle}. \
                 Take one of them out of the dependsOn or the extraResources of the one before it."
            )),
        };
        let awaited = others.into_iter().map(|it| Awaited { namespace: it.namespace, name: it.name }).collect();
        Standing { awaited, ..standing }.into()
    }
}

/// The Configurations that `configuration` waits for; none if its status is about an earlier generation.
fn awaited(configuration: &Configuration) -> Vec<ObjectKey> {
    let status = configuration.status.iter().filter(|it| it.observed_generation == configuration.metadata.generation);
    status.flat_map(|it| &it.waiting_for).map(|it| ObjectKey::new::<Configuration>(&it.namespace, &it.name)).collect()
}

/// The shortest way from `start` through one of `first` back to `start`, as `a/x -> a/y -> a/x`.
pub(super) fn cycle(
    start: &ObjectKey,
    first: &[ObjectKey],
    next: impl Fn(&ObjectKey) -> Vec<ObjectKey>,
) -> Option<String> {
    let step = |way: &str, to: &ObjectKey| shortened(&format!("{way} -> {}/{}", to.namespace, to.name), LONGEST_CYCLE);
    let origin = format!("{}/{}", start.namespace, start.name);
    let mut ways: VecDeque<_> = first.iter().map(|other| (step(&origin, other), other.clone())).collect();
    let mut reached: HashSet<_> = first.iter().cloned().collect();
    while let Some((way, end)) = ways.pop_front() {
        if end == *start {
            return Some(way);
        }
        for other in next(&end) {
            if reached.insert(other.clone()) {
                ways.push_back((step(&way, &other), other));
            }
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cycle_from_a(edges: &[(&str, &str)]) -> Option<String> {
        let key = |name| ObjectKey::new::<Configuration>("n", name);
        let next = |from: &ObjectKey| edges.iter().filter(|it| it.0 == from.name).map(|it| key(it.1)).collect();
        let first: Vec<_> = next(&key("a"));
        cycle(&key("a"), &first, next)
    }

    #[test]
    fn the_shortest_cycle_is_named() {
        let edges = [("a", "b"), ("b", "c"), ("c", "d"), ("d", "a"), ("c", "a")];
        assert_eq!(cycle_from_a(&edges).unwrap(), "n/a -> n/b -> n/c -> n/a");
        assert_eq!(cycle_from_a(&[("a", "a")]).unwrap(), "n/a -> n/a");
    }

    #[test]
    fn waiting_for_a_cycle_of_others_is_no_cycle() {
        assert_eq!(cycle_from_a(&[("a", "b"), ("b", "c"), ("c", "b")]), None);
    }
}
