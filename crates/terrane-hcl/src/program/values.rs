//! Evaluates variables, locals, outputs, checks and module calls.

use std::sync::Arc;

use terrane_model::value::{Marks, Type, Value};
use terrane_model::{Diagnostic, Diagnostics, InstanceKey, NodeId, Phase, Program};

use super::conditions::Rule;
use super::expansion::Each;
use super::outline::{CallNodes, ModuleId, Work, qualified};
use super::walk::{Frame, HclEvaluator, lock};
use crate::config::{Output, Variable};
use crate::limits::{check_result, check_written_out};
use crate::syntax::Expr;

impl HclEvaluator {
    pub(super) fn evaluate_value(&self, node: NodeId) -> Result<(), Diagnostics> {
        let task = &self.program.tasks[node.0];
        let references = self.check_references(node);
        if let (Work::Expansion, Some(call)) = (&task.work, &self.program.modules[task.module].call) {
            // The module's contents are validated even if its call is wrong.
            return references.and(self.expand_module(task.module, call));
        }
        references?;
        self.check_results.open(node, &task.work);
        let mut previous = None;
        self.in_each_frame(task.module, |frame| match &task.work {
            Work::Variable(variable) => self.evaluate_variable(node, variable, frame, &mut previous),
            Work::Local(expr) => self
                .place(frame, &Each::Single)
                .evaluate(expr)
                .map(|value| frame.set_value(node, self.steady(node, frame, value))),
            Work::Output(output) => self.evaluate_output(node, output, frame),
            Work::Check(check) => {
                let object = qualified(&frame.addr, format_args!("check.{}", check.name));
                let data = check.data.as_ref().and_then(|data| self.program.modules[task.module].resources.get(data));
                if data.is_some_and(|data| lock(&self.unreadable).contains(&(*data, frame.addr.clone()))) {
                    self.check_results.fail(node, &object, &task.work, "Its data source could not be read.");
                    return Ok(());
                }
                self.place(frame, &Each::Single).check(Rule::Assertion, node, &object, &check.assertions)
            }
            Work::Removal(removed) => self.check_removal(removed),
            Work::PreventDestroy(expr) => {
                let value = self.place(frame, &Each::Single).evaluate(expr)?;
                frame.set_value(node, check_prevent_destroy(&value).map_err(|problem| problem.at(expr.span()))?);
                Ok(())
            }
            Work::Triggers(resource_node, resource) => self.validate_triggers(*resource_node, resource, frame),
            Work::Expansion
            | Work::Completion
            | Work::Resource(_)
            | Work::Action(_)
            | Work::Provider(_)
            | Work::Functions => Ok(()),
        })
    }

    /// `value`, unless it differs each time and an earlier round has had another.
    fn steady(&self, node: NodeId, frame: &Frame, value: Value) -> Value {
        if self.program.varies(node) { self.eval_context.same_in_each_round(node, &frame.addr, value) } else { value }
    }

    fn expand_module(&self, module: ModuleId, call: &CallNodes) -> Result<(), Diagnostics> {
        let mut frames = Vec::new();
        let expanded = self.in_each_frame(call.caller, |caller| {
            let (instances, outcome) = match self.place(caller, &Each::Single).instances(&call.block.repeat) {
                Ok(instances) => (instances, Ok(())),
                Err(failure) => (Each::only(Each::stand_in(call.block.repeat.kind())), Err(failure)),
            };
            frames.extend(instances.iter().map(|(key, each)| {
                let addr = caller.addr.child(call.block.name.clone(), key.clone());
                Frame::new(addr, module, Some(caller.clone()), each.clone())
            }));
            caller.set_instances(call.expansion, Arc::new(instances));
            outcome
        });
        if expanded.is_ok() || self.phase == Phase::Validate {
            self.set_frames(module, frames);
        }
        expanded
    }

    /// `previous` is the last instance's argument before and after conversion. Instances are often all given one large
    /// collection, and then share its converted form.
    fn evaluate_variable(
        &self,
        node: NodeId,
        variable: &Variable,
        frame: &Frame,
        previous: &mut Option<(Value, Value)>,
    ) -> Result<(), Diagnostics> {
        let call = self.program.modules[frame.module].call.as_ref();
        let argument = call.and_then(|call| call.block.arguments.get(&variable.name)).map(|argument| &argument.value);
        let given_at = argument.map_or(&variable.span, Expr::span);
        let value = match (&frame.caller, argument) {
            (Some(caller), Some(expr)) => {
                let deprecation = variable.deprecation("Variable marked as deprecated by the module author");
                if let (Phase::Plan, Some(warning)) = (self.phase, deprecation) {
                    self.warn_of_deprecated(caller.module, frame.module, warning.at(given_at));
                }
                let given = self.place(caller, &frame.each).evaluate(expr)?;
                let prepared = match previous.take() {
                    Some((same, prepared)) if same == given => prepared,
                    _ => variable.prepare(&given).map_err(|problem| problem.at(given_at))?,
                };
                previous.insert((given, prepared)).1.clone()
            }
            (Some(_), None) => variable.prepare(variable.default.as_ref().unwrap_or(&Value::dynamic()))?,
            (None, _) => match self.program.variables.get(&variable.name) {
                Some(value) if self.phase != Phase::Validate => value.clone(),
                _ => variable.unknown(),
            },
        };
        let value = self.steady(node, frame, value);
        frame.set_value(node, value.clone());
        if variable.validations.is_empty() {
            return Ok(());
        }
        let object = qualified(&frame.addr, format_args!("var.{}", variable.name));
        let place = self.place(frame, &Each::Single).knowing(node, &InstanceKey::None, &value);
        place.check(Rule::Validation { given_at }, node, &object, &variable.validations)
    }

    fn evaluate_output(&self, node: NodeId, output: &Output, frame: &Frame) -> Result<(), Diagnostics> {
        let object = qualified(&frame.addr, format_args!("output.{}", output.name));
        let conditions =
            self.place(frame, &Each::Single).check(Rule::OutputPrecondition, node, &object, &output.preconditions);
        let evaluate = || {
            let value = self.place(frame, &Each::Single).evaluate(&output.value)?;
            let marked = mark_output(output, convert_output(output, value)?, frame.addr.is_root())?;
            self.eval_context.note_output(node, &frame.addr, &marked);
            Ok(marked)
        };
        let value = self.eval_context.planned_output(node, &frame.addr).map_or_else(evaluate, Ok);
        let stored = value.map(|value| frame.set_value(node, self.steady(node, frame, value)));
        // A failed precondition is reported instead of the value's own error, which it is there to explain.
        conditions.and(stored)
    }
}

/// The value of `prevent_destroy` as a bool, which may be null or unknown: that matters only when an object is to go.
fn check_prevent_destroy(value: &Value) -> Result<Value, Diagnostic> {
    let detail = match value.convert(&Type::Bool) {
        Ok(flag) if flag.marks().contains(Marks::SENSITIVE) => {
            "The value is sensitive, and a plan would give it away. If that does no harm, use nonsensitive()."
                .to_owned()
        }
        Ok(flag) if flag.marks().contains(Marks::EPHEMERAL) => {
            "The value is ephemeral, but must be the same for a plan and its apply.".to_owned()
        }
        Ok(flag) => return Ok(flag),
        Err(error) => format!("This value does not suit: {error}."),
    };
    Err(Diagnostic::error("Invalid value for prevent_destroy", detail))
}

fn convert_output(output: &Output, value: Value) -> Result<Value, Diagnostic> {
    let Some(constraint) = &output.constraint else { return Ok(value) };
    let converted = constraint.apply(&value).map_err(|error| {
        let error = error.for_showing(output.sensitive || !value.deep_marks().is_empty());
        Diagnostic::error("Invalid output value", format!("The value does not suit the output's type: {error}."))
    });
    let checked = converted.and_then(|converted| Ok(check_result(&converted).map(|()| converted)?));
    checked.map_err(|problem| problem.at(output.value.span()))
}

fn mark_output(output: &Output, value: Value, in_root: bool) -> Result<Value, Diagnostic> {
    if in_root {
        check_written_out([&value]).map_err(|excess| Diagnostic::from(excess).at(&output.span))?;
    }
    let marks = value.deep_marks();
    let (summary, detail) = if in_root && output.ephemeral {
        ("Invalid output configuration", "The root module's outputs are stored, so they cannot be ephemeral.")
    } else if marks.contains(Marks::EPHEMERAL) && !output.ephemeral {
        (
            "Output does not allow ephemeral value",
            "The value is ephemeral. Use ephemeralasnull(), or in a child module set `ephemeral = true`.",
        )
    } else if in_root && marks.contains(Marks::SENSITIVE) && !output.sensitive {
        (
            "Output refers to sensitive values",
            "The value is derived from a sensitive one. If it is meant to be exported, set `sensitive = true`.",
        )
    } else {
        let sensitive = if output.sensitive { Marks::SENSITIVE } else { Marks::NONE };
        return Ok(value.with_marks(if output.ephemeral { sensitive | Marks::EPHEMERAL } else { sensitive }));
    };
    Err(Diagnostic::error(summary, detail).at(&output.span))
}
