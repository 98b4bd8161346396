//! The objects of a provider that [checks its location](terrane_model::Providers::checks_location), when the plan
//! replaces that location: Kubernetes objects whose cluster is made anew.

use std::collections::{HashMap, HashSet};

use terrane_model::{Code, Diagnostic, NodeId, ProviderAddr};

use super::cause::{Cause, Causes};
use crate::plan::Planner;

/// What the objects of `provider` wait for.
pub(super) fn awaited(provider: &ProviderAddr) -> String {
    format!("the new cluster of {provider}")
}

impl Planner<'_> {
    /// The providers whose configuration is known, as the path of a kubeconfig is, and leads to an object that the plan
    /// replaces. What they have read and planned will not hold.
    pub(super) fn replaced_locations(&self) -> HashMap<NodeId, Cause> {
        let providers = &self.session.engine.options.providers;
        let draft = self.draft.lock();
        let replaced: Vec<_> = draft.changes.iter().filter(|(_, change)| change.action.replaces()).collect();
        let cause = |(node, provider): (NodeId, &ProviderAddr)| {
            let (_, object) =
                self.stored.managed().find(|(addr, _)| self.provider_of_stored(addr) == Some(provider))?;
            let needed = self.needed_by_objects_of(node);
            let (addr, location) = replaced.iter().find_map(|(addr, change)| {
                let block = self.node_of(addr).filter(|block| needed.contains(block))?;
                providers.is_location(&change.before, &object.private).then_some((addr, block))
            })?;
            let detail =
                format!("The plan replaces {addr}, and with it the cluster in which the objects of {provider} are.");
            let errors = Diagnostic::error("The cluster is replaced", detail).about(&addr.instance).into();
            let (code, awaited) = (Code::UnknownProviderConfig, awaited(provider));
            Some((
                node,
                Cause { node: Some(node), instances: Vec::new(), code, awaited, needs: vec![location], errors },
            ))
        };
        self.providers_with_location().filter(|_| !replaced.is_empty()).filter_map(cause).collect()
    }

    /// The providers that may reach another place after this round, since it makes an object that leads them there.
    pub(super) fn providers_with_new_location(&self, causes: &Causes) -> HashSet<&ProviderAddr> {
        let structure = &self.session.engine.structure;
        let draft = self.draft.lock();
        let creates = draft.changes.iter().filter(|(_, change)| change.action.creates());
        let created: HashSet<_> = creates.filter_map(|(addr, _)| self.node_of(addr)).collect();
        let is_led_there = |node: NodeId| {
            let own = causes.all.iter().filter(|cause| cause.node == Some(node)).flat_map(|cause| &cause.needs);
            own.chain(structure.needed_blocks(node).map(|(block, _)| block)).any(|block| created.contains(block))
        };
        self.providers_with_location().filter(|(node, _)| is_led_there(*node)).map(|(_, addr)| addr).collect()
    }

    /// The blocks that those of the `provider` need, and that do not need the provider themselves.
    pub(super) fn needed_by_objects_of(&self, provider: NodeId) -> Vec<NodeId> {
        let structure = &self.session.engine.structure;
        let outline = self.session.outline();
        let needed =
            structure.graph.reach(outline.resources().filter(|(_, it)| it.provider == provider).map(|it| it.0.0));
        let dependents = structure.dependents([provider]);
        outline.resources().map(|(node, _)| node).filter(|node| needed[node.0] && !dependents[node.0]).collect()
    }

    fn providers_with_location(&self) -> impl Iterator<Item = (NodeId, &ProviderAddr)> {
        let outline = self.session.outline();
        let providers = outline.iter().filter_map(|(node, _)| Some((node, outline.provider(node)?)));
        providers.filter(|(_, addr)| self.session.engine.options.providers.checks_location(addr))
    }
}
