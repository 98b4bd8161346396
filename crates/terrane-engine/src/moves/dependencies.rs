//! Updates the dependencies in the state when the blocks that they name have moved.
//!
//! OpenTofu leaves them under their old names, and so loses the order of objects that move and are deleted in one run.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use terrane_model::{BlockAddr, InstanceAddr, State};

use crate::structure::Structure;

/// Adds to each object's dependencies the blocks that those have moved to. The old names stay, as a block may have
/// moved only in part.
pub(super) fn follow_moves(state: &mut State, origins: &HashMap<InstanceAddr, InstanceAddr>, structure: &Structure) {
    let mut successors: HashMap<BlockAddr, HashSet<BlockAddr>> = HashMap::new();
    for (to, from) in origins.iter().map(|(to, from)| (to.block(), from.block())).filter(|(to, from)| to != from) {
        successors.entry(from).or_default().insert(to);
    }
    if successors.is_empty() {
        return;
    }
    let successors_of = |blocks: &[BlockAddr]| -> Vec<BlockAddr> {
        blocks.iter().filter_map(|block| successors.get(block)).flatten().cloned().collect()
    };

    // The instances of a block nearly always have the same list, so each distinct list is worked out once.
    let lists: HashSet<_> =
        state.objects.iter().map(|(addr, object)| (addr.instance.block(), Arc::clone(&object.dependencies))).collect();
    let mut needs: HashMap<&BlockAddr, HashSet<BlockAddr>> = HashMap::new();
    for (block, recorded) in &lists {
        let configured = structure.block(block).map(|node| structure.dependencies(node));
        let known = needs.entry(block).or_default();
        known.extend(recorded.iter().chain(configured.into_iter().flat_map(|blocks| blocks.iter())).cloned());
        known.extend(successors_of(recorded));
    }

    let mut updated = HashMap::new();
    for list @ (block, recorded) in &lists {
        let mut all = successors_of(recorded);
        // Where the dependency now runs the other way, both together would be a cycle.
        all.retain(|new| new != block && needs.get(new).is_none_or(|needed| !needed.contains(block)));
        if !all.is_empty() {
            all.extend(recorded.iter().cloned());
            all.sort_by_cached_key(BlockAddr::to_string);
            all.dedup();
            updated.insert(list, Arc::<[BlockAddr]>::from(all));
        }
    }
    for (addr, object) in &mut state.objects {
        if let Some(all) = updated.get(&(addr.instance.block(), Arc::clone(&object.dependencies))) {
            Arc::make_mut(object).dependencies = Arc::clone(all);
        }
    }
}
