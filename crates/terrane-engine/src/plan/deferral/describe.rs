//! Lists what waits, by what it waits for.

use std::collections::BTreeMap;

use terrane_model::{BlockAddr, DeferralReason, ModulePath, NodeId, ObjectAddr, Repetition, Wait, WaitingBlock};

use super::cause::Causes;
use crate::plan::Planner;

impl Planner<'_> {
    /// `unplanned` are the stored objects that wait.
    pub(super) fn describe(&self, causes: &Causes, unplanned: &[&ObjectAddr]) -> Vec<Wait> {
        let outline = self.session.outline();
        let address = |node: &NodeId| Some(outline[*node].resource()?.addr.clone());
        let mut waits = Vec::new();
        // Causes that read the same are one wait.
        let mut indexes = BTreeMap::new();
        let mut index_of = Vec::new();
        for cause in &causes.all {
            let own = cause.node.filter(|_| !cause.instances.is_empty());
            let needs: Vec<_> = cause.needs.iter().filter(|it| Some(**it) != own).filter_map(address).collect();
            index_of.push(*indexes.entry((&cause.awaited, needs.clone())).or_insert_with(|| {
                let reason = cause.code.deferral_reason().unwrap_or(DeferralReason::Unknown);
                waits.push(Wait {
                    reason,
                    awaited: cause.awaited.clone(),
                    needs,
                    blocks: Vec::new(),
                    outputs: Vec::new(),
                });
                waits.len() - 1
            }));
        }

        for (node, block) in outline.resources().filter(|(_, it)| !it.in_check) {
            let (Some(index), Some(provider)) = (causes.of(node), outline.provider(block.provider)) else { continue };
            let cause = &causes.all[index];
            let is_call_around = |root: NodeId| {
                outline.modules.iter().any(|(path, call)| call.expansion == root && block.addr.module.starts_with(path))
            };
            let is_direct =
                cause.node.is_some_and(|root| root == node || root == block.provider || is_call_around(root));
            waits[index_of[index]].blocks.push(WaitingBlock {
                addr: block.addr.clone(),
                module: self.pattern_of(&block.addr.module),
                has_keys: has_keys(block.repetition),
                instances: if cause.node == Some(node) { cause.instances.clone() } else { Vec::new() },
                provider: provider.clone(),
                is_indirect: !is_direct,
                is_gone: false,
            });
        }
        let mut orphans: BTreeMap<BlockAddr, Vec<&ObjectAddr>> = BTreeMap::new();
        for addr in unplanned.iter().filter(|addr| self.node_of(addr).is_none()) {
            orphans.entry(addr.instance.block()).or_default().push(addr);
        }
        for (addr, objects) in orphans {
            let Some(index) = self.cause_of_orphan(causes, objects[0]) else { continue };
            let mut instances: Vec<_> = objects.iter().map(|object| object.instance.clone()).collect();
            instances.dedup();
            let (module, provider) = (addr.module.to_string(), self.stored.objects[objects[0]].provider.addr.clone());
            let block =
                WaitingBlock { addr, module, has_keys: false, instances, provider, is_indirect: false, is_gone: true };
            waits[index_of[index]].blocks.push(block);
        }
        for (name, index) in outline.outputs.iter().filter_map(|(name, node)| Some((name, causes.of(*node)?))) {
            waits[index_of[index]].outputs.push(name.clone());
        }
        for wait in &mut waits {
            wait.blocks.sort_by_cached_key(|block| (block.is_indirect, block.pattern()));
        }
        waits
    }

    fn pattern_of(&self, module: &ModulePath) -> String {
        let steps = module.iter().enumerate().map(|(depth, name)| {
            let call = self.session.outline().modules.get(&module[..=depth].iter().cloned().collect());
            format!("module.{name}{}", if call.is_some_and(|call| has_keys(call.repetition)) { "[*]" } else { "" })
        });
        steps.collect::<Vec<_>>().join(".")
    }
}

fn has_keys(repetition: Repetition) -> bool {
    matches!(repetition, Repetition::Count | Repetition::ForEach)
}
