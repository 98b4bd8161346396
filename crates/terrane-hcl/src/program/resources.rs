//! Expands resource and action blocks, and evaluates the configuration of each instance.

use std::sync::Arc;

use terrane_model::value::{Marks, Path, Step, Value};
use terrane_model::{
    Block, Diagnostic, Diagnostics, Instance, InstanceAddr, InstanceConfig, InstanceKey, Mode, NodeId, Phase,
    Repetition, ReplaceTrigger, ResourceAddr, Watched,
};

use super::actions::ActionWork;
use super::conditions::Rule;
use super::decode::locate;
use super::expansion::Each;
use super::form::Form;
use super::outline::{ModuleId, ResourceWork, Work};
use super::place::Place;
use super::providers::ProviderKey;
use super::references::undeclared;
use super::walk::{Frame, HclEvaluator};
use crate::config::{Repeat, instance_key, key_step};
use crate::eval::{Interpreter, Reference, Referenceable};
use crate::syntax::{Access, Body, Expr};

fn misuse(what: impl std::fmt::Display) -> Diagnostics {
    let detail = format!("The engine asked about {what}, which this program does not have. This is a bug in terrane.");
    Diagnostic::error("Unknown resource instance", detail).into()
}

/// What resource and action blocks have in common.
struct Expandable<'a> {
    addr: &'a ResourceAddr,
    body: &'a Body,
    repeat: &'a Repeat,
    provider_key: Option<&'a ProviderKey>,
}

impl HclEvaluator {
    fn expandable(&self, node: NodeId) -> Result<Expandable<'_>, Diagnostics> {
        if let Work::Action(ActionWork { action, provider_key }) = &self.program.tasks[node.0].work {
            let provider_key = provider_key.as_ref();
            return Ok(Expandable { addr: &action.addr, body: &action.config, repeat: &action.repeat, provider_key });
        }
        let ResourceWork { resource, provider_key, .. } = self.resource_work(node)?;
        let provider_key = provider_key.as_ref();
        Ok(Expandable { addr: &resource.addr, body: &resource.body, repeat: &resource.repeat, provider_key })
    }

    pub(super) fn resource_work(&self, node: NodeId) -> Result<&ResourceWork, Diagnostics> {
        match &self.program.tasks[node.0].work {
            Work::Resource(work) => Ok(work),
            _ => Err(misuse(&self.program.outline[node].name)),
        }
    }

    /// Where an instance that has been expanded is evaluated.
    pub(super) fn instance(&self, node: NodeId, addr: &InstanceAddr) -> Result<(&Frame, Each), Diagnostics> {
        let frame = self.frame(self.program.tasks[node.0].module, &addr.module);
        let found = frame.and_then(|frame| Some((&**frame, frame.instances(node)?.get(&addr.key)?.clone())));
        found.ok_or_else(|| misuse(addr))
    }

    pub(super) fn expand_resource(&self, node: NodeId) -> Result<Vec<Instance>, Diagnostics> {
        let task = &self.program.tasks[node.0];
        let block = self.expandable(node)?;
        let mut all = Vec::new();
        let expanded = self.check_references(node).and_then(|()| {
            self.in_each_frame(task.module, |frame| {
                let instances = Arc::new(self.place(frame, &Each::Single).instances(block.repeat)?);
                frame.set_instances(node, instances.clone());
                for (key, each) in instances.iter() {
                    let addr =
                        InstanceAddr { module: frame.addr.clone(), resource: block.addr.clone(), key: key.clone() };
                    let provider_key = block.provider_key.map(|key| self.provider_key(key, frame, each)).transpose()?;
                    all.push(Instance { addr, provider_key: provider_key.unwrap_or_default(), import: None });
                }
                Ok(())
            })
        });
        if let Err(mut problems) = expanded {
            // The body will not be asked for, so the mistakes in its form are added now.
            let schema = self.eval_context.schema(node);
            problems.extend(schema.into_iter().flat_map(|schema| Form::new(block.body, &schema.block).into_problems()));
            return Err(problems);
        }
        if self.phase != Phase::Validate
            && !all.is_empty()
            && let Some(span) = self.find_self_reference(node)
        {
            return Err(self.self_reference(node, &span));
        }
        let Work::Resource(work) = &task.work else { return Ok(all) };
        self.assign_imports(node, &work.imports, &mut all)?;
        self.check_results.open(node, &task.work);
        if work.resource.lifecycle.has_conditions {
            for instance in all.iter() {
                self.check_results.expect(node, &instance.addr.to_string(), &task.work);
            }
        }
        Ok(all)
    }

    /// Checks the postconditions of an instance if its `object` is given, and otherwise its preconditions.
    pub(super) fn check_resource(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        object: Option<&Value>,
    ) -> Result<(), Diagnostics> {
        let resource = &self.resource_work(node)?.resource;
        if !resource.lifecycle.has_conditions {
            return Ok(());
        }
        let (frame, each) = self.instance(node, addr)?;
        let place = self.place(frame, &each);
        let name = addr.to_string();
        match object {
            None => place.check(Rule::Precondition, node, &name, &resource.preconditions),
            Some(object) => {
                let rule = Rule::Postcondition { preconditions: resource.preconditions.len() };
                place.knowing(node, &addr.key, object).check(rule, node, &name, &resource.postconditions)
            }
        }
    }

    pub(super) fn resource_config(
        &self,
        node: NodeId,
        addr: &InstanceAddr,
        schema: &Block,
    ) -> Result<InstanceConfig, Diagnostics> {
        let block = self.expandable(node)?;
        let (frame, each) = self.instance(node, addr)?;
        let place = self.place(frame, &each);
        let form = self.forms[node.0].get_or_init(|| Form::new(block.body, schema));
        let decoded = form.decode_checking(Interpreter::new(Some(&place)), &|block| self.check_content(node, block));
        let has_unknown_blocks = decoded.as_ref().is_ok_and(|decoded| decoded.has_unknown_blocks);
        let config = decoded.and_then(|decoded| refuse_ephemeral(&block, schema, decoded.value));
        let Work::Resource(ResourceWork { resource, .. }) = &self.program.tasks[node.0].work else {
            return config.map(InstanceConfig::from);
        };
        if self.phase != Phase::Validate {
            return Ok(InstanceConfig { config: config?, has_unknown_blocks, watched: self.watched_at(node, &place)? });
        }

        let mut problems = Diagnostics::new();
        let unknown = Value::dynamic();
        let config = problems.absorb(config).unwrap_or_else(Value::dynamic);
        problems.absorb(self.check_resource(node, addr, None));
        problems.absorb(self.check_resource(node, addr, Some(&unknown)));
        problems.absorb(self.check_provisioners(resource, &place.knowing(node, &addr.key, &unknown)));
        for entry in &resource.ignored {
            problems.absorb(self.check_ignored(entry, schema));
        }
        self.conclude(problems).map(|()| config.into())
    }

    /// The value of the `prevent_destroy` node `node` for an object that the plan would delete.
    pub(super) fn prevents_destroy_of(&self, node: NodeId, addr: &InstanceAddr) -> Result<bool, Diagnostics> {
        let frame = self.frame(self.program.tasks[node.0].module, &addr.module);
        let complaint = match frame.and_then(|frame| frame.value(node)) {
            Some(value) if let Some(flag) = value.as_bool() => return Ok(flag),
            Some(value) if value.is_null() => "is null. To allow that, make it false".to_owned(),
            Some(_) => {
                "is not known until apply. Leave the resource out with -exclude, and apply the rest first".to_owned()
            }
            None if frame.is_none() => format!(
                "cannot be evaluated, as {0} is no longer declared. Put that back, and destroy it with -target='{0}'",
                addr.module
            ),
            None => "could not be evaluated".to_owned(),
        };
        let detail = format!("The plan would destroy {addr}, and its prevent_destroy {complaint}.");
        Err(Diagnostic::error("Invalid value for prevent_destroy", detail)
            .or_at(self.program.outline[node].span.as_ref())
            .into())
    }

    fn check_ignored(&self, entry: &Expr, schema: &Block) -> Result<(), Diagnostics> {
        let Some(traversal) = entry.as_traversal() else { return Ok(()) };
        let name = traversal.root;
        if schema.attributes.get(name).is_some_and(|attribute| attribute.computed && !attribute.optional) {
            let detail = format!("Only the provider sets {name}, so ignoring changes to it has no effect.");
            self.eval_context.warn(Diagnostic::warning("Redundant ignore_changes element", detail).at(entry.span()));
        }
        self.check_member(schema, name, entry.span(), traversal.steps)
    }

    /// The entries of `replace_triggered_by` for an instance that may not have been expanded. Their keys can refer only to
    /// `count.index` and `each.key`.
    pub(super) fn watched_by_stored(&self, node: NodeId, addr: &InstanceAddr) -> Result<Watched, Diagnostics> {
        // An object with another kind of key is to be deleted, and not replaced.
        match (self.resource_work(node)?.resource.repeat.kind(), &addr.key) {
            (Repetition::Count, InstanceKey::None | InstanceKey::Str(_))
            | (Repetition::ForEach, InstanceKey::None | InstanceKey::Int(_)) => return Ok(Watched::default()),
            _ => {}
        }
        self.watched_at(node, &self.detached_place(self.program.tasks[node.0].module, &Each::of_key(&addr.key)))
    }

    fn watched_at(&self, node: NodeId, place: &Place<'_>) -> Result<Watched, Diagnostics> {
        let module = self.program.tasks[node.0].module;
        let triggers =
            self.resource_work(node)?.resource.triggers.iter().map(|entry| self.trigger(entry, module, place));
        Ok(Watched { triggers: triggers.collect::<Result<_, _>>()?, replace_with: Vec::new() })
    }

    fn trigger(&self, entry: &Expr, module: ModuleId, place: &Place<'_>) -> Result<ReplaceTrigger, Diagnostics> {
        let invalid = || {
            let detail = "Each key here must be a known string or whole number.";
            Diagnostics::from(Diagnostic::error("Invalid replace_triggered_by expression", detail).at(entry.span()))
        };
        let reference = Reference::parse(entry.as_traversal().ok_or_else(invalid)?)?;
        let nodes = &self.program.modules[module];
        let Referenceable::Resource(addr) = &reference.subject else { return Err(invalid()) };
        let node = *nodes.resources.get(addr).ok_or_else(|| undeclared(&reference, nodes))?;
        let (key, steps) = match reference.rest {
            [first, steps @ ..] if let Some(key) = first.as_index() => {
                (instance_key(&place.evaluate(key)?).ok_or_else(invalid)?, steps)
            }
            steps => (InstanceKey::None, steps),
        };
        let step = |step: &Access| match step.as_index() {
            Some(key) => key_step(&place.evaluate(key)?).ok_or_else(invalid),
            None => step.as_attribute().cloned().map(Step::Attribute).ok_or_else(invalid),
        };
        let path = steps.iter().map(step).collect::<Result<Path, _>>()?;
        Ok(ReplaceTrigger { node, key, path, span: Some(entry.span().clone()) })
    }
}

/// Refuses ephemeral values in every argument but the write-only ones, as all others are stored in the state.
fn refuse_ephemeral(block: &Expandable<'_>, schema: &Block, config: Value) -> Result<Value, Diagnostics> {
    if block.addr.mode == Mode::Ephemeral || !config.deep_marks().contains(Marks::EPHEMERAL) {
        return Ok(config);
    }
    let stored = schema.without_write_only(&config).marked_paths();
    let problems = stored.into_iter().filter(|(_, marks)| marks.contains(Marks::EPHEMERAL)).map(|(path, _)| {
        let name: Path = path.iter().take_while(|step| !matches!(step, Step::Element(_))).cloned().collect();
        let detail =
            format!("{}{name} would be stored, so it cannot be ephemeral. Only a write-only argument can.", block.addr);
        Diagnostic::error("Ephemeral value used in non-ephemeral context", detail).at(&locate(block.body, &path))
    });
    problems.collect::<Diagnostics>().into_result().map(|_| config)
}
