//! A configuration as the engine sees it: an outline, and an evaluator for each phase.

mod actions;
mod awaited;
mod conditions;
mod decode;
mod deprecation;
mod expansion;
mod form;
mod functions;
mod generate;
mod imports;
mod outline;
mod place;
mod providers;
mod provisioners;
mod references;
mod resources;
mod siblings;
mod test;
mod values;
mod walk;

use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::{Path, Str, Value};
use terrane_model::{
    Awaited, Block, Diagnostic, Diagnostics, EvalContext, Evaluator, NodeId, NodeKind, Outline, Program, Span,
};

pub use self::decode::decode_body;
use self::form::Form;
use self::outline::{ModuleNodes, Task, Work};
pub use self::test::{TestProgram, Verdict};
use self::walk::HclEvaluator;
use crate::config::{Configuration, check_imports};
use crate::eval::Interpreter;

/// The [`Program`] that a [`Configuration`] describes.
pub struct HclProgram {
    configuration: Configuration,
    /// The root variables, converted and marked.
    variables: BTreeMap<Str, Value>,
    outline: Outline,
    /// What to evaluate for each node, indexed as the outline is.
    tasks: Vec<Task>,
    /// Every place in the tree of calls. The root is first.
    modules: Vec<ModuleNodes>,
}

impl HclProgram {
    /// The program with these root variables, usually from [`Configuration::variable_values`].
    /// A variable that is left out takes its default.
    pub fn new(configuration: Configuration, values: &BTreeMap<String, Value>) -> Result<Self, Diagnostics> {
        let mut problems = Diagnostics::new();
        let mut variables = BTreeMap::new();
        for variable in configuration.variables() {
            let prepared = match values.get(&*variable.name).or(variable.default.as_ref()) {
                Some(value) => variable.prepare(value),
                None => Err(Diagnostic::error("No value for required variable", format!("Set var.{}.", variable.name))),
            };
            let prepared = problems.absorb(prepared.map_err(|problem| problem.at(&variable.span)));
            variables.extend(prepared.map(|value| (variable.name.clone(), value)));
        }
        problems.into_result()?;
        Self::build(configuration, variables)
    }

    /// The program with every root variable unknown, which is all that the validate phase needs.
    pub fn for_validation(configuration: Configuration) -> Result<Self, Diagnostics> {
        let variables = configuration.variables().map(|variable| (variable.name.clone(), variable.unknown())).collect();
        Self::build(configuration, variables)
    }

    fn build(configuration: Configuration, variables: BTreeMap<Str, Value>) -> Result<Self, Diagnostics> {
        check_imports(&configuration.tree).into_result()?;
        let (outline, tasks, modules) = outline::build(&configuration.tree)?;
        Ok(Self { configuration, variables, outline, tasks, modules })
    }

    /// The configuration that it was made from.
    pub fn configuration(&self) -> &Configuration {
        &self.configuration
    }
}

impl Program for HclProgram {
    fn outline(&self) -> &Outline {
        &self.outline
    }

    fn evaluator(self: Arc<Self>, eval_context: Arc<dyn EvalContext>) -> Arc<dyn Evaluator> {
        Arc::new(HclEvaluator::new(self, eval_context))
    }

    fn locate(&self, node: NodeId, path: &Path) -> Option<Span> {
        match &self.tasks.get(node.0)?.work {
            Work::Resource(work) => Some(decode::locate(&work.resource.body, path)),
            Work::Action(work) => Some(decode::locate(&work.action.config, path)),
            Work::Provider(Some(block)) => Some(decode::locate(&block.body, path)),
            _ => None,
        }
    }

    fn awaited(&self, node: NodeId, span: Option<&Span>) -> Option<Awaited> {
        self.awaited_at(node, span?)
    }

    fn varies(&self, node: NodeId) -> bool {
        let task = &self.tasks[node.0];
        let is_impure = |node: NodeId| self.tasks[node.0].sites.iter().any(|site| site.mentions.is_impure);
        match (&task.work, &self.modules[task.module].call) {
            // Its argument may be `each.value`.
            (Work::Variable(_), Some(call)) => is_impure(node) || is_impure(call.expansion),
            (Work::Local(_) | Work::Output(_), _) => is_impure(node),
            _ => false,
        }
    }

    fn provider_meta(&self, node: NodeId, schema: Option<&Block>) -> Result<Option<Value>, Diagnostics> {
        let provider = self.outline[node].resource().map(|resource| &self.outline[resource.provider].kind);
        let Some(NodeKind::Provider(provider)) = provider else { return Ok(None) };
        let module = &self.modules[self.tasks[node.0].module].module;
        let mut metas = module.settings.metas.iter();
        let Some((_, body)) = metas.find(|(local, _)| module.provider_source(local) == provider.source) else {
            return Ok(None);
        };
        let Some(schema) = schema else {
            let summary = format!("Provider {} doesn't support provider_meta", provider.source);
            return Err(Diagnostic::error(summary, "Remove this provider_meta block.").at(body.span()).into());
        };
        Form::new(body, schema).decode(Interpreter::new(None)).map(Some)
    }
}
