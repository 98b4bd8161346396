//! A recorded program, and its outline for the engine.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use terrane_model::{
    Diagnostics, Lifecycle, ModuleCall, Node, NodeId, NodeKind, Outline, ProviderAddr, ProviderSource, Repetition,
    ResourceNode, Version,
};

use super::{Context, Declared, Recorded};
use crate::expr::Expr;
use crate::handles::Module;

pub(crate) enum Declaration {
    Resource(Box<Declared>),
    /// Without settings if the program only implies it.
    Provider {
        addr: ProviderAddr,
        settings: Option<Expr>,
        environment: BTreeMap<String, String>,
    },
    /// The instances of a module: one in each of its parent, or one for each entry of `over`.
    Expansion {
        module: Arc<Module>,
        over: Option<Expr>,
    },
    /// Waits for all that is in a module.
    Contents,
    Export {
        name: String,
        value: Expr,
    },
}

/// What a program has declared.
#[cfg_attr(not(feature = "engine-core"), expect(dead_code, reason = "mocks install nothing"))]
pub(crate) struct Graph {
    pub(crate) outline: Outline,
    /// Indexed like the outline's nodes.
    pub(crate) declarations: Vec<Declaration>,
    pub(crate) plugins: BTreeMap<ProviderSource, Version>,
    pub(crate) warnings: Diagnostics,
    /// `$KUBECONFIG`.
    pub(crate) kubeconfig: Option<String>,
}

impl Context {
    pub(super) fn finish(mut self) -> Result<Graph, Diagnostics> {
        let providers = self.assign_providers();
        self.problems.extend(self.config.unused());
        let warnings = self.problems.into_result()?;

        let mut outline = Outline { moves: self.moves, ..Outline::default() };
        let mut declarations = Vec::new();
        for (index, Recorded { declaration, name, needs, site }) in self.entries.into_iter().enumerate() {
            let id = NodeId(index);
            let kind = match &declaration {
                Declaration::Resource(resource) => NodeKind::Resource(ResourceNode {
                    addr: resource.target.block(),
                    provider: providers[&id],
                    depends_on: resource.depends_on.clone(),
                    module_depends_on: resource.target.module.depends_on.clone(),
                    repetition: Repetition::Single,
                    lifecycle: Lifecycle {
                        ignore_changes: resource.lifecycle.ignore_changes.clone().with_exact_keys(),
                        ..resource.lifecycle.clone()
                    },
                    in_check: false,
                }),
                Declaration::Provider { addr, .. } => NodeKind::Provider(addr.clone()),
                Declaration::Expansion { module, over } if module.parent.is_some() => {
                    let repetition = if over.is_some() { Repetition::ForEach } else { Repetition::Single };
                    outline.modules.insert(module.path.clone(), ModuleCall { repetition, expansion: id });
                    NodeKind::Value
                }
                Declaration::Export { name, .. } => {
                    outline.outputs.insert(name.clone(), id);
                    NodeKind::Value
                }
                Declaration::Expansion { .. } | Declaration::Contents => NodeKind::Value,
            };
            outline.push(Node { kind, name, needs, span: site.map(|site| site.span()) });
            declarations.push(declaration);
        }
        let plugins = self.plugins.into_iter().map(|(source, (version, _))| (source, version)).collect();
        Ok(Graph { outline, declarations, plugins, warnings, kubeconfig: None })
    }

    /// The provider node of each resource node. It adds those that are only implied.
    fn assign_providers(&mut self) -> HashMap<NodeId, NodeId> {
        let mut nodes = HashMap::new();
        let mut wanted = Vec::new();
        let mut problems = Diagnostics::new();
        for (index, Recorded { declaration, site, .. }) in self.entries.iter().enumerate() {
            match declaration {
                Declaration::Provider { addr, .. } => drop(nodes.insert(addr.clone(), NodeId(index))),
                Declaration::Resource(resource) => {
                    let found = self.provider_of(resource).map_err(|it| it.or_at(site.map(|it| it.span()).as_ref()));
                    wanted.extend(problems.absorb(found).map(|addr| (NodeId(index), addr)));
                }
                _ => {}
            }
        }
        self.problems.extend(problems);
        let mut node_of = |addr: ProviderAddr| {
            *nodes.entry(addr.clone()).or_insert_with(|| {
                let name = addr.to_string();
                let implied = Declaration::Provider { addr, settings: None, environment: BTreeMap::new() };
                self.add(implied, name, Vec::new(), None)
            })
        };
        // Objects that have left the program are in the cluster that `$KUBECONFIG` names, too.
        // An engine that was built without the provider refuses every program that names it.
        if cfg!(feature = "provider-kubernetes") || !cfg!(feature = "engine-core") {
            node_of(ProviderAddr::default_for(ProviderSource::kubernetes()));
        }
        wanted.into_iter().map(|(resource, addr)| (resource, node_of(addr))).collect()
    }
}
