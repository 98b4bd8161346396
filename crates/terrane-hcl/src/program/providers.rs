//! Which provider configuration a resource uses, and what that configuration says.

use std::sync::Arc;

use terrane_model::value::{Type, Value};
use terrane_model::{
    Block, Diagnostic, Diagnostics, InstanceKey, Node, NodeId, NodeKind, Phase, ProviderAddr, ProviderSource, Span,
};

use super::expansion::{Each, Instances};
use super::form::Form;
use super::outline::{Builder, ModuleId, ModuleNodes, ROOT, Work};
use super::walk::{Frame, HclEvaluator};
use crate::config::{ProviderBlock, ProviderName, ProviderRef, for_key, instance_key};
use crate::eval::Interpreter;
use crate::syntax::Expr;

/// The expression that picks one instance of a provider that has `for_each`.
pub(super) struct ProviderKey {
    expr: Expr,
    /// 0 if it is the resource's own, 1 if it stands in the call of the resource's module, and so on upwards.
    calls_up: usize,
}

impl ModuleNodes {
    /// What the module's call passes for its configuration `name` of the provider `source`.
    pub(super) fn passed_provider(&self, source: &ProviderSource, name: &ProviderName) -> Option<&ProviderRef> {
        let is_this =
            |inner: &ProviderName| inner.alias == name.alias && self.module.provider_source(&inner.local) == *source;
        self.call.as_ref()?.block.providers.iter().find(|(inner, _)| is_this(inner)).map(|(_, passed)| passed)
    }
}

impl Builder {
    /// Adds a module's `provider` blocks, apart from the empty ones that its caller fills.
    pub(super) fn add_providers(&mut self, id: ModuleId) {
        let module = self.modules[id].module.clone();
        for block in module.providers.values() {
            if !self.modules[id].call.as_ref().is_some_and(|call| call.block.providers.contains_key(&block.name)) {
                self.provider_node(id, module.provider_source(&block.name.local), &block.name, Some(block));
            }
        }
        if id == ROOT {
            for (local, requirement) in &module.settings.requirements {
                self.provider_node(
                    ROOT,
                    requirement.source.clone(),
                    &ProviderName { local: local.clone(), alias: None },
                    None,
                );
            }
            // A module that expects to be given configurations can still be validated on its own.
            for name in module.settings.aliases() {
                self.provider_node(ROOT, module.provider_source(&name.local), &name, None);
            }
        }
    }

    fn provider_node(
        &mut self,
        module: ModuleId,
        source: ProviderSource,
        name: &ProviderName,
        block: Option<&Arc<ProviderBlock>>,
    ) -> NodeId {
        let addr = ProviderAddr { module: self.modules[module].path.clone(), source, alias: name.alias.clone() };
        if let Some(node) = self.providers.get(&addr) {
            return *node;
        }
        let kind = NodeKind::Provider(addr.clone());
        let span = block.map(|block| block.body.span());
        let node = self.push(kind, addr.to_string(), span, Self::provider_task(module, block));
        self.providers.insert(addr, node);
        node
    }

    /// Follows the provider `name` up through the calls, to the configuration that is passed or inherited. `own` is the
    /// `provider` argument of the block at `block`.
    pub(super) fn choose_provider(
        &mut self,
        mut module: ModuleId,
        mut name: ProviderName,
        own: Option<&ProviderRef>,
        block: &Span,
    ) -> Option<(NodeId, Option<ProviderKey>)> {
        let source = self.modules[module].module.provider_source(&name.local);
        let mut key = own.and_then(|provider| provider.key.clone()).map(|expr| ProviderKey { expr, calls_up: 0 });
        let mut span = own.map_or(block, |provider| &provider.span).clone();
        for calls_up in 1.. {
            let nodes = &self.modules[module];
            let addr = ProviderAddr { module: nodes.path.clone(), source: source.clone(), alias: name.alias.clone() };
            if let Some(&node) = self.providers.get(&addr) {
                let repeated = nodes.module.providers.get(&name).is_some_and(|block| block.for_each.is_some());
                return self.problems.absorb(check_key(&name, repeated, key.as_ref(), &span)).map(|()| (node, key));
            }
            let Some(call) = &nodes.call else { break };
            match nodes.passed_provider(&source, &name) {
                Some(passed) => {
                    // A module call passes one instance of a provider, so the module cannot give a key.
                    self.problems.absorb(check_key(&name, false, key.as_ref(), &span))?;
                    key = passed.key.clone().map(|expr| ProviderKey { expr, calls_up });
                    name = passed.name.clone();
                    span = passed.span.clone();
                }
                None if name.alias.is_some() => break,
                None => {}
            }
            module = call.caller;
        }
        if name.alias.is_none() {
            return Some((self.provider_node(ROOT, source, &name, None), None));
        }
        let detail = format!(
            "There is no provider configuration {name} here. Add a provider block with that alias, or pass one in."
        );
        self.problems.push(Diagnostic::error("Provider configuration not present", detail).at(&span));
        None
    }
}

fn check_key(name: &ProviderName, repeated: bool, key: Option<&ProviderKey>, span: &Span) -> Result<(), Diagnostic> {
    let detail = match (repeated, key) {
        (true, None) => format!("{name} has for_each, so pick one of its instances: `{name}[key]`."),
        (false, Some(_)) => format!("{name} has no for_each in this module, so it takes no instance key."),
        _ => return Ok(()),
    };
    let place = if key.is_some_and(|key| key.calls_up > 0) { "module" } else { "resource" };
    Err(Diagnostic::error(format!("Invalid {place} provider configuration"), detail).at(span))
}

impl HclEvaluator {
    /// The provider instance for one instance of a resource in `frame`.
    pub(super) fn provider_key(
        &self,
        key: &ProviderKey,
        frame: &Frame,
        each: &Each,
    ) -> Result<InstanceKey, Diagnostics> {
        let mut frame = frame;
        let mut each = each;
        for _ in 0..key.calls_up {
            each = &frame.each;
            frame = frame.caller.as_deref().unwrap_or(frame);
        }
        let value = self.place(frame, each).evaluate(&key.expr)?;
        if self.phase == Phase::Validate {
            return Ok(InstanceKey::None);
        }
        value.convert(&Type::String).ok().as_ref().and_then(instance_key).ok_or_else(|| {
            let detail = "The key must be a string that is known while planning, and neither sensitive nor ephemeral.";
            let error = Diagnostic::error("Invalid provider instance key", detail).at(key.expr.span());
            for_key(error, &value).into()
        })
    }

    pub(super) fn provider_instances(&self, node: NodeId) -> Result<Arc<Instances>, Diagnostics> {
        let task = &self.program.tasks[node.0];
        match (&task.work, self.frames(task.module).next()) {
            (Work::Provider(Some(block)), Some(frame)) if let Some(for_each) = &block.for_each => {
                if let Some(known) = frame.instances(node) {
                    return Ok(known);
                }
                self.check_references(node)?;
                let instances = Arc::new(self.place(frame, &Each::Single).for_each(for_each, false)?);
                frame.set_instances(node, instances.clone());
                Ok(instances)
            }
            _ => Ok(Arc::new(Each::only(Each::Single))),
        }
    }

    pub(super) fn configure(&self, node: NodeId, key: &InstanceKey, schema: &Block) -> Result<Value, Diagnostics> {
        let task = &self.program.tasks[node.0];
        let block = match &task.work {
            Work::Provider(Some(block)) if !block.body.items().is_empty() => block,
            _ => return self.empty_configuration(node, schema),
        };
        self.check_references(node)?;
        let instances = self.provider_instances(node)?;
        let (frame, each) = self.frames(task.module).next().zip(instances.get(key)).ok_or_else(|| {
            let detail = format!("{} has no instance {key}. Add that key to its for_each.", block.name);
            Diagnostic::error("Provider instance not present", detail).at(block.body.span())
        })?;
        let place = self.place(frame, each);
        let check_content = |for_each: &Span| self.check_content(node, for_each);
        Form::new(&block.body, schema)
            .decode_checking(Interpreter::new(Some(&place)), &check_content)
            .map(|decoded| decoded.value)
    }

    fn empty_configuration(&self, node: NodeId, schema: &Block) -> Result<Value, Diagnostics> {
        // A module on its own is valid without the settings that its user is to add.
        if self.phase == Phase::Validate {
            return Ok(schema.empty_value());
        }
        let Node { kind, name, span, .. } = &self.program.outline[node];
        if let (NodeKind::Provider(ProviderAddr { alias: Some(_), .. }), None) = (kind, span) {
            let detail =
                format!("{name} is in configuration_aliases, but the root module has no provider block for it.");
            return Err(Diagnostic::error("Provider configuration not present", detail).into());
        }
        let required = schema.attributes.iter().filter(|(_, attribute)| attribute.required).map(|(name, _)| &**name);
        let blocks = schema.blocks.iter().filter(|(_, nested)| nested.min_items > 0).map(|(name, _)| &**name);
        let missing: Vec<_> = required.chain(blocks).collect();
        if missing.is_empty() {
            return Ok(schema.empty_value());
        }
        let detail = format!("{name} needs a provider block that sets {}.", missing.join(", "));
        Err(Diagnostic::error("Invalid provider configuration", detail).or_at(span.as_ref()).into())
    }
}
