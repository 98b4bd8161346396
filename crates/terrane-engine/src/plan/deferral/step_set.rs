//! Tells whether a step is ordered with any of a set, without comparing it with each.

use std::collections::{HashMap, HashSet};

use terrane_model::{BlockAddr, InstanceAddr, ModuleInstance};

/// Some steps, by their blocks and by the blocks that they depend on.
#[derive(Default)]
pub(super) struct StepSet {
    blocks: Places,
    dependencies: Places,
}

/// Blocks, each in some instances of its module. `None` stands for all of them.
#[derive(Default)]
struct Places(HashMap<BlockAddr, HashSet<Option<ModuleInstance>>>);

impl Places {
    fn add(&mut self, block: &BlockAddr, module: Option<&ModuleInstance>) {
        self.0.entry(block.clone()).or_default().insert(module.cloned());
    }

    fn has(&self, block: &BlockAddr, module: Option<&ModuleInstance>) -> bool {
        self.0.get(block).is_some_and(|all| module.is_none() || all.contains(&None) || all.contains(&module.cloned()))
    }
}

/// Each of the `dependencies` of `block`, with the module instance that it means. Those of one module cannot refer to each
/// other.
fn scoped<'a>(
    block: &'a BlockAddr,
    module: Option<&'a ModuleInstance>,
    dependencies: &'a [BlockAddr],
) -> impl Iterator<Item = (&'a BlockAddr, Option<&'a ModuleInstance>)> {
    let others = dependencies.iter().filter(move |other| *other != block);
    others.map(move |other| (other, module.filter(|_| other.module == block.module)))
}

impl StepSet {
    pub(super) fn add(&mut self, block: &BlockAddr, module: Option<&ModuleInstance>, dependencies: &[BlockAddr]) {
        self.blocks.add(block, module);
        for (other, module) in scoped(block, module, dependencies) {
            self.dependencies.add(other, module);
        }
    }

    pub(super) fn add_object(&mut self, addr: &InstanceAddr, dependencies: &[BlockAddr]) {
        self.add(&addr.block(), Some(&addr.module), dependencies);
    }

    /// Whether one of the steps has a dependency on `addr`.
    pub(super) fn depends_on(&self, addr: &InstanceAddr) -> bool {
        self.dependencies.has(&addr.block(), Some(&addr.module))
    }

    /// Whether one of the steps is among the `dependencies` of `addr`.
    pub(super) fn is_among(&self, addr: &InstanceAddr, dependencies: &[BlockAddr]) -> bool {
        scoped(&addr.block(), Some(&addr.module), dependencies).any(|(other, module)| self.blocks.has(other, module))
    }

    pub(super) fn is_ordered_with(&self, addr: &InstanceAddr, dependencies: &[BlockAddr]) -> bool {
        self.depends_on(addr) || self.is_among(addr, dependencies)
    }
}
