//! Makes a node of every declaration, and an edge of every reference.
//!
//! The edges are OpenTofu's, because the resources that they reach are recorded in the state.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::sync::Arc;

use terrane_model::value::Str;
use terrane_model::{
    BlockAddr, Diagnostics, ModulePath, Move, Node, NodeId, NodeKind, Outline, ProviderAddr, Removal, Repetition,
    ResourceAddr, ResourceNode, Span, When,
};

use super::actions::ActionWork;
use super::providers::ProviderKey;
use super::siblings;
use crate::config::{
    Check, Condition, Import, Module, ModuleCall, Origin, Output, ProviderBlock, ProviderName, Provisioner, Removed,
    Resource, Tree, Variable,
};
use crate::eval::{Mentions, Reference, Referenceable};
use crate::syntax::{Body, Expr};

/// An index into the program's modules.
pub(super) type ModuleId = usize;

pub(super) const ROOT: ModuleId = 0;

/// The nodes of a module at one place in the tree of calls.
pub(super) struct ModuleNodes {
    pub(super) path: ModulePath,
    pub(super) module: Arc<Module>,
    pub(super) origin: Origin,
    pub(super) call: Option<CallNodes>,
    pub(super) variables: BTreeMap<Str, NodeId>,
    pub(super) locals: BTreeMap<Str, NodeId>,
    pub(super) outputs: BTreeMap<Str, NodeId>,
    pub(super) resources: BTreeMap<ResourceAddr, NodeId>,
    pub(super) actions: BTreeMap<ResourceAddr, NodeId>,
    /// For each provider configuration whose functions this module calls as configured, its address.
    pub(super) function_providers: BTreeMap<ProviderName, ProviderAddr>,
    pub(super) children: BTreeMap<Str, ModuleId>,
}

/// How a module other than the root is called.
pub(super) struct CallNodes {
    pub(super) caller: ModuleId,
    pub(super) block: Arc<ModuleCall>,
    /// Decides the instances. Everything inside needs it.
    pub(super) expansion: NodeId,
    /// Stands for the whole module, and needs everything inside.
    pub(super) completion: NodeId,
}

/// What to evaluate for a node.
pub(super) struct Task {
    pub(super) module: ModuleId,
    pub(super) work: Work,
    pub(super) sites: Vec<Site>,
}

pub(super) enum Work {
    Variable(Arc<Variable>),
    Local(Expr),
    Output(Arc<Output>),
    Check(Arc<Check>),
    Expansion,
    Completion,
    Resource(ResourceWork),
    /// A `prevent_destroy` that is no constant.
    PreventDestroy(Expr),
    Action(ActionWork),
    /// The `action_trigger` blocks of a resource, with that resource's node.
    Triggers(NodeId, Arc<Resource>),
    /// Stands for a provider that is configured for its functions.
    Functions,
    /// Without a block, the configuration is empty.
    Provider(Option<Arc<ProviderBlock>>),
    Removal(Arc<Removed>),
}

pub(super) struct ResourceWork {
    pub(super) resource: Arc<Resource>,
    pub(super) provider_key: Option<ProviderKey>,
    pub(super) imports: Vec<Arc<Import>>,
}

/// Some of a node's expressions, and what they may refer to.
pub(super) struct Site {
    /// The module whose names they use.
    pub(super) module: ModuleId,
    pub(super) mentions: Mentions,
    /// Whether `count` or `each` is set.
    pub(super) repetition: Repetition,
    /// Whether `self`, or the node's own name, is in order.
    pub(super) knows_itself: bool,
}

impl Site {
    pub(super) fn new(module: ModuleId, mentions: Mentions) -> Self {
        Self { module, mentions, repetition: Repetition::Single, knows_itself: false }
    }

    pub(super) fn repeated(self, repetition: Repetition) -> Self {
        Self { repetition, ..self }
    }

    fn knowing_itself(self) -> Self {
        Self { knows_itself: true, ..self }
    }
}

impl Work {
    /// The conditions whose outcomes are recorded for the node, in order.
    pub(super) fn conditions(&self) -> impl Iterator<Item = &Condition> {
        let (first, second): (&[Condition], &[Condition]) = match self {
            Work::Variable(variable) => (&variable.validations, &[]),
            Work::Output(output) => (&output.preconditions, &[]),
            Work::Check(check) => (&check.assertions, &[]),
            Work::Resource(work) => (&work.resource.preconditions, &work.resource.postconditions),
            _ => (&[], &[]),
        };
        first.iter().chain(second)
    }
}

pub(super) fn build(root: &Tree) -> Result<(Outline, Vec<Task>, Vec<ModuleNodes>), Diagnostics> {
    let mut builder = Builder::default();
    builder.add_module(root, None);
    builder.connect();
    builder.connect_functions();
    builder.problems.into_result()?;
    Ok((builder.outline, builder.tasks, builder.modules))
}

#[derive(Default)]
pub(super) struct Builder {
    pub(super) outline: Outline,
    pub(super) tasks: Vec<Task>,
    pub(super) modules: Vec<ModuleNodes>,
    pub(super) providers: BTreeMap<ProviderAddr, NodeId>,
    pub(super) problems: Diagnostics,
}

/// `name` as seen from the root.
pub(super) fn qualified(module: &impl Display, name: impl Display) -> String {
    match module.to_string() {
        root if root.is_empty() => name.to_string(),
        module => format!("{module}.{name}"),
    }
}

impl Builder {
    pub(super) fn push(&mut self, kind: NodeKind, name: String, span: Option<&Span>, task: Task) -> NodeId {
        self.tasks.push(task);
        self.outline.push(Node { kind, name, needs: Vec::new(), span: span.cloned() })
    }

    fn add_value(&mut self, module: ModuleId, name: String, span: &Span, work: Work, sites: Vec<Site>) -> NodeId {
        let name = qualified(&self.modules[module].path, name);
        self.push(NodeKind::Value, name, Some(span), Task { module, work, sites })
    }

    fn add_module(&mut self, tree: &Tree, call: Option<(ModuleId, &Arc<ModuleCall>)>) -> ModuleId {
        let id = self.modules.len();
        let module = &tree.module;
        let call = call.map(|(caller, block)| self.add_call(id, &tree.path, caller, block));
        self.modules.push(ModuleNodes {
            path: tree.path.clone(),
            module: module.clone(),
            origin: tree.origin,
            call,
            variables: BTreeMap::new(),
            locals: BTreeMap::new(),
            outputs: BTreeMap::new(),
            resources: BTreeMap::new(),
            actions: BTreeMap::new(),
            function_providers: BTreeMap::new(),
            children: BTreeMap::new(),
        });
        self.add_providers(id);
        self.add_named_values(id, module);
        for action in module.actions.values() {
            self.add_action(id, action);
        }
        for resource in module.resources.values() {
            self.add_resource(id, resource);
            self.add_triggers(id, resource);
        }
        self.add_refactoring(id, tree);
        for (name, child) in &tree.children {
            let child = self.add_module(child, module.calls.get(name).map(|block| (id, block)));
            self.modules[id].children.insert(name.clone(), child);
        }
        id
    }

    fn add_call(
        &mut self,
        module: ModuleId,
        path: &ModulePath,
        caller: ModuleId,
        block: &Arc<ModuleCall>,
    ) -> CallNodes {
        let keys = Mentions::of(block.providers.values().filter_map(|provider| provider.key.as_ref()));
        let sites = vec![
            Site::new(caller, Mentions::of(block.repeat.expr().into_iter().chain(&block.depends_on))),
            Site::new(caller, keys).repeated(block.repeat.kind()),
        ];
        let mut add = |suffix, work, sites| {
            self.push(NodeKind::Value, format!("{path} ({suffix})"), Some(&block.span), Task { module, work, sites })
        };
        let expansion = add("expand", Work::Expansion, sites);
        let completion = add("close", Work::Completion, Vec::new());
        self.outline
            .modules
            .insert(path.clone(), terrane_model::ModuleCall { repetition: block.repeat.kind(), expansion });
        CallNodes { caller, block: block.clone(), expansion, completion }
    }

    fn add_named_values(&mut self, id: ModuleId, module: &Module) {
        for (name, variable) in &module.variables {
            let mut sites = vec![Site::new(id, Condition::mentions(&variable.validations)).knowing_itself()];
            sites.extend(self.modules[id].call.as_ref().and_then(|CallNodes { caller, block, .. }| {
                Some(
                    Site::new(*caller, Mentions::of([&block.arguments.get(name)?.value])).repeated(block.repeat.kind()),
                )
            }));
            let node =
                self.add_value(id, format!("var.{name}"), &variable.span, Work::Variable(variable.clone()), sites);
            self.modules[id].variables.insert(name.clone(), node);
        }
        for (name, local) in &module.locals {
            let sites = vec![Site::new(id, Mentions::of([&local.value]))];
            let node =
                self.add_value(id, format!("local.{name}"), &local.name.span, Work::Local(local.value.clone()), sites);
            self.modules[id].locals.insert(name.clone(), node);
        }
        for (name, output) in &module.outputs {
            let sites = vec![
                Site::new(id, Mentions::of([&output.value].into_iter().chain(&output.depends_on))),
                Site::new(id, Condition::mentions(&output.preconditions)),
            ];
            let node = self.add_value(id, format!("output.{name}"), &output.span, Work::Output(output.clone()), sites);
            self.modules[id].outputs.insert(name.clone(), node);
            if id == ROOT {
                self.outline.outputs.insert(name.to_string(), node);
            }
        }
        for (name, check) in &module.checks {
            let sites = vec![Site::new(id, Condition::mentions(&check.assertions))];
            self.add_value(id, format!("check.{name}"), &check.span, Work::Check(check.clone()), sites);
        }
    }

    fn add_resource(&mut self, module: ModuleId, resource: &Arc<Resource>) {
        let chosen =
            self.choose_provider(module, resource.provider_name(), resource.provider.as_ref(), resource.span());
        let Some((provider, provider_key)) = chosen else { return };
        let addr = BlockAddr { module: self.modules[module].path.clone(), resource: resource.addr.clone() };
        let repetition = resource.repeat.kind();
        let per_instance = |mentions| Site::new(module, mentions).repeated(repetition);
        let own_key = resource.provider.as_ref().and_then(|provider| provider.key.as_ref());
        let mut sites = vec![
            Site::new(module, Mentions::of(resource.repeat.expr())),
            Site::new(module, Mentions::of(&resource.depends_on)).knowing_itself(),
            per_instance(Mentions::of_body(&resource.body)),
            per_instance(Mentions::of(resource.triggers.iter().chain(own_key))),
            per_instance(Condition::mentions(&resource.preconditions)),
            per_instance(Condition::mentions(&resource.postconditions)).knowing_itself(),
        ];
        let creating = resource.provisioners.iter().any(|provisioner| provisioner.when == When::Create);
        let connection = if creating { resource.connection.as_ref() } else { None };
        let bodies = resource.provisioners.iter().flat_map(provisioner_bodies).chain(connection);
        let in_provisioners: Vec<_> = bodies.map(Mentions::of_body).collect();
        let mut lifecycle = resource.lifecycle.clone();
        lifecycle.provisioner_siblings = siblings::named(resource, &in_provisioners);
        lifecycle.has_destroy_provisioner = resource.provisioners.iter().any(|it| it.when == When::Destroy);
        lifecycle.prevent_destroy_if = resource.prevent_destroy.as_ref().map(|expr| {
            let name = format!("{} (prevent_destroy)", resource.addr);
            let sites = vec![Site::new(module, Mentions::of([expr]))];
            self.add_value(module, name, expr.span(), Work::PreventDestroy(expr.clone()), sites)
        });
        sites.extend(in_provisioners.into_iter().map(|mentions| per_instance(mentions).knowing_itself()));

        let all_imports = self.modules[ROOT].module.imports.iter();
        let imports: Vec<_> = all_imports
            .filter(|import| import.to.resource() == Some(&addr.resource) && import.to.module() == addr.module)
            .cloned()
            .collect();
        for import in &imports {
            let repetition = if import.for_each.is_some() { Repetition::ForEach } else { Repetition::Single };
            sites.push(Site::new(ROOT, Mentions::of(&import.for_each)));
            sites.push(
                Site::new(ROOT, Mentions::of(import.to.keys().chain([import.source.expr()]))).repeated(repetition),
            );
        }

        let name = addr.to_string();
        let in_check = resource.check.is_some();
        let kind = NodeKind::Resource(ResourceNode {
            addr,
            provider,
            depends_on: Vec::new(),
            module_depends_on: Vec::new(),
            repetition,
            lifecycle,
            in_check,
        });
        let work = Work::Resource(ResourceWork { resource: resource.clone(), provider_key, imports });
        let node = self.push(kind, name, Some(resource.span()), Task { module, work, sites });
        self.modules[module].resources.insert(resource.addr.clone(), node);
    }

    pub(super) fn provider_task(module: ModuleId, block: Option<&Arc<ProviderBlock>>) -> Task {
        let sites = block.into_iter().flat_map(|block| {
            let repetition = if block.for_each.is_some() { Repetition::ForEach } else { Repetition::Single };
            [
                Site::new(module, Mentions::of(&block.for_each)),
                Site::new(module, Mentions::of_body(&block.body)).repeated(repetition),
            ]
        });
        Task { module, sites: sites.collect(), work: Work::Provider(block.cloned()) }
    }

    fn add_refactoring(&mut self, id: ModuleId, tree: &Tree) {
        self.outline.moves.extend(tree.module.moves.iter().map(|moved| Move {
            module: tree.path.clone(),
            from: moved.from.clone(),
            to: moved.to.clone(),
            span: Some(moved.span.clone()),
        }));
        for removed in &tree.module.removals {
            let provisioners = (!removed.provisioners.is_empty()).then(|| {
                let name = format!("{} (removed)", removed.from.span.text());
                self.add_value(id, name, &removed.span, Work::Removal(removed.clone()), Vec::new())
            });
            self.outline.removals.push(Removal {
                module: tree.path.iter().chain(removed.from.module().iter()).cloned().collect(),
                resource: removed.from.resource().cloned(),
                destroy: removed.destroy,
                provisioners,
            });
        }
    }

    fn connect(&mut self) {
        let mut members = vec![Vec::new(); self.modules.len()];
        for (index, task) in self.tasks.iter().enumerate() {
            match (&task.work, &self.modules[task.module].call) {
                (Work::Completion, Some(call)) => members[call.caller].push(NodeId(index)),
                // A check comes after every change, and an action's needs are not its module's. So what waits for the
                // module waits for neither.
                (Work::Check(_) | Work::Action(_) | Work::Triggers(..), _) => {}
                (Work::Resource(work), _) if work.resource.check.is_some() => {}
                _ => members[task.module].push(NodeId(index)),
            }
        }
        for (index, task) in self.tasks.iter().enumerate() {
            let nodes = &self.modules[task.module];
            let modules = &self.modules;
            let mentioned = task.sites.iter().flat_map(|site| targets(modules, site.module, &site.mentions));
            let mut needs: Vec<_> = mentioned.collect();
            let enclosing = match (&task.work, &nodes.call) {
                (Work::Expansion, Some(call)) => &modules[call.caller].call,
                (_, call) => call,
            };
            needs.extend(enclosing.as_ref().map(|call| call.expansion));
            match &task.work {
                Work::Completion => needs.extend(&members[task.module]),
                Work::Check(check) => needs.extend(check.data.as_ref().and_then(|data| nodes.resources.get(data))),
                Work::Triggers(node, resource) => {
                    let named = resource.action_triggers.iter().flat_map(|trigger| &trigger.actions);
                    needs.extend(named.filter_map(|action| nodes.actions.get(&action.addr)).chain([node]));
                }
                Work::Output(output) => {
                    let named = targets(modules, task.module, &Mentions::of(&output.depends_on));
                    self.outline.awaited_by_outputs.extend(named);
                }
                Work::Resource(_) => {
                    needs.extend(self.outline.nodes[index].resource().and_then(|it| it.lifecycle.prevent_destroy_if));
                }
                _ => {}
            }
            // A reference to itself is either in order, or is reported with the node's other references.
            needs.retain(|need| need.0 != index);
            needs.sort_unstable();
            needs.dedup();

            let node = &mut self.outline.nodes[index];
            node.needs = needs;
            if let (NodeKind::Resource(resource), Work::Resource(work)) = (&mut node.kind, &task.work) {
                let calls = std::iter::successors(nodes.call.as_ref(), |call| modules[call.caller].call.as_ref());
                let named = |module, list| targets(modules, module, &Mentions::of(list));
                resource.module_depends_on =
                    calls.flat_map(|call| named(call.caller, &call.block.depends_on)).collect();
                resource.depends_on = named(task.module, &work.resource.depends_on);
                resource.depends_on.retain(|named| named.0 != index);
            }
        }
    }
}

fn provisioner_bodies(provisioner: &Provisioner) -> impl Iterator<Item = &Body> {
    [&provisioner.body].into_iter().chain(&provisioner.connection)
}

pub(super) fn targets(modules: &[ModuleNodes], module: ModuleId, mentions: &Mentions) -> Vec<NodeId> {
    mentions.references().filter_map(|reference| target(modules, module, &reference)).collect()
}

/// The node that must have been evaluated before `reference` is read.
pub(super) fn target(modules: &[ModuleNodes], module: ModuleId, reference: &Reference<'_>) -> Option<NodeId> {
    let nodes = &modules[module];
    match &reference.subject {
        Referenceable::Variable(name) => nodes.variables.get(name).copied(),
        Referenceable::Local(name) => nodes.locals.get(name).copied(),
        Referenceable::Resource(addr) => nodes.resources.get(addr).copied(),
        Referenceable::Module(name) => {
            let callee = &modules[*nodes.children.get(name)?];
            let call = callee.call.as_ref()?;
            Some(match reference.output(call.block.repeat.is_keyed()) {
                Some(output) => callee.outputs.get(output).copied().unwrap_or(call.expansion),
                None => call.completion,
            })
        }
        _ => None,
    }
}
