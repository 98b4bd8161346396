//! The program of a test's run, which keeps its evaluators so that assertions see what the run saw.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use terrane_model::value::{Marks, Path, Str, Type, Value};
use terrane_model::{
    Address, Awaited, Block, Code, Diagnostic, Diagnostics, EvalContext, Evaluator, NodeId, Outline, Phase, PlanMode,
    Program, ResourceAddr, Severity, Span, State,
};

use super::HclProgram;
use super::expansion::{Each, assemble};
use super::outline::ROOT;
use super::place::{Place, visible_keys};
use super::walk::{Frame, HclEvaluator, lock};
use crate::config::Condition;
use crate::config::test::{Checkable, Command, FileScope, Run};
use crate::eval::{Callee, Environment, Interpreter, Reference, Referenceable, Resolved, Scope};
use crate::syntax::{Access, Name, Traversal, suggestion};

/// The [`Program`] of one `run` block. It serves one plan, or the rounds of one apply.
pub struct TestProgram {
    program: Arc<HclProgram>,
    file_scope: FileScope,
    planned: OnceLock<Arc<HclEvaluator>>,
    /// That of the last round.
    applied: Mutex<Option<Arc<HclEvaluator>>>,
}

/// How the assertions of a run came out, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// All hold.
    Pass,
    /// One is false.
    Fail,
    /// One could not be evaluated.
    Error,
}

impl Program for TestProgram {
    fn outline(&self) -> &Outline {
        self.program.outline()
    }

    fn evaluator(self: Arc<Self>, eval_context: Arc<dyn EvalContext>) -> Arc<dyn Evaluator> {
        let evaluator = Arc::new(HclEvaluator::new(Arc::clone(&self.program), eval_context));
        // A later evaluator of a plan is one of the engine's trials, or that of a later round.
        match evaluator.phase {
            Phase::Validate => {}
            Phase::Plan => drop(self.planned.set(Arc::clone(&evaluator))),
            Phase::Apply => *lock(&self.applied) = Some(Arc::clone(&evaluator)),
        }
        evaluator
    }

    fn locate(&self, node: NodeId, path: &Path) -> Option<Span> {
        self.program.locate(node, path)
    }

    fn awaited(&self, node: NodeId, span: Option<&Span>) -> Option<Awaited> {
        self.program.awaited(node, span)
    }

    fn varies(&self, node: NodeId) -> bool {
        self.program.varies(node)
    }

    fn provider_meta(&self, node: NodeId, schema: Option<&Block>) -> Result<Option<Value>, Diagnostics> {
        self.program.provider_meta(node, schema)
    }
}

impl TestProgram {
    pub(crate) fn new(program: HclProgram, file_scope: FileScope) -> Self {
        Self { program: Arc::new(program), file_scope, planned: OnceLock::new(), applied: Mutex::default() }
    }

    /// The module as the run has it.
    pub fn configuration(&self) -> &crate::config::Configuration {
        self.program.configuration()
    }

    /// Takes the failures that `run` expects out of `diagnostics`, and adds an error for each that is not there. A failed
    /// `check` that is not expected becomes an error.
    pub fn settle_expected_failures(&self, run: &Run, diagnostics: Diagnostics) -> Diagnostics {
        let mut is_seen = vec![false; run.expected_failures.len()];
        let mut left = Diagnostics::new();
        for mut diagnostic in diagnostics {
            let mut is_expected = false;
            for ((checkable, _), is_seen) in run.expected_failures.iter().zip(&mut is_seen) {
                if self.is_failure_of(checkable, &diagnostic) {
                    *is_seen = true;
                    is_expected = true;
                }
            }
            if diagnostic.is(Code::CheckAssertion) {
                diagnostic.severity = Severity::Error;
            }
            if !is_expected {
                left.push(diagnostic);
            }
        }
        for ((_, span), _) in run.expected_failures.iter().zip(is_seen).filter(|(_, is_seen)| !is_seen) {
            let detail = format!("{} was expected to fail a condition, but did not.", span.text());
            left.push(Diagnostic::error("Missing expected failure", detail).at(span));
        }
        left
    }

    /// Whether `diagnostic` is one of the failures that `run` expects.
    pub fn is_expected(&self, run: &Run, diagnostic: &Diagnostic) -> bool {
        run.expected_failures.iter().any(|(checkable, _)| self.is_failure_of(checkable, diagnostic))
    }

    fn is_failure_of(&self, checkable: &Checkable, diagnostic: &Diagnostic) -> bool {
        let module = &self.program.modules[ROOT].module;
        let is_among = |all: &[Condition]| all.iter().any(|it| Some(it.condition.span()) == diagnostic.span.as_ref());
        let is_condition = diagnostic.is(Code::Condition) && diagnostic.is_error();
        let instance = match diagnostic.about.as_ref().map(|about| &about.address) {
            Some(Address::Instance(instance)) if instance.module.is_root() => Some(instance),
            _ => None,
        };
        match checkable {
            Checkable::Variable(name) => {
                is_condition && module.variables.get(name).is_some_and(|it| Some(&it.span) == diagnostic.span.as_ref())
            }
            Checkable::Output(name) => {
                is_condition && module.outputs.get(name).is_some_and(|it| is_among(&it.preconditions))
            }
            Checkable::Check(name) => module.checks.get(name).is_some_and(|check| {
                let is_about_its_data = instance.is_some_and(|it| Some(&it.resource) == check.data.as_ref());
                is_about_its_data || diagnostic.is(Code::CheckAssertion) && is_among(&check.assertions)
            }),
            Checkable::Resource(addr, key) => {
                is_condition && instance.is_some_and(|it| it.resource == *addr && (key.is_none() || it.key == *key))
            }
        }
    }

    /// Evaluates the assertions of `run`, which has left `state`. Gives the verdict, its reasons and the run's outputs.
    /// Call it on a blocking thread.
    pub fn check(&self, run: &Run, state: &State) -> (Verdict, Diagnostics, Value) {
        // The apply of a refresh evaluates nothing.
        let has_applied = run.command == Command::Apply && run.options.mode == PlanMode::Normal;
        let evaluator = if has_applied { lock(&self.applied).clone() } else { self.planned.get().cloned() };
        let Some((evaluator, frame)) = evaluator.as_ref().and_then(|it| Some((it, it.frames(ROOT).next()?))) else {
            let error = Diagnostic::error("Nothing to check", "The run ended before its module was evaluated.");
            return (Verdict::Error, error.into(), Value::dynamic());
        };
        let scope =
            AssertionScope { place: evaluator.place(frame, &Each::Single), frame, file_scope: &self.file_scope, state };
        let mut problems = Diagnostics::new();
        let verdicts = run.assertions.iter().map(|assertion| scope.check(assertion, &mut problems));
        let verdict = verdicts.max().unwrap_or(Verdict::Pass);
        // As in OpenTofu, where they come from the state, later runs see outputs without their marks.
        let outputs =
            self.outline().outputs.keys().filter_map(|name| Some((&**name, scope.output(name)?.unmarked_deep())));
        (verdict, problems, Value::object(outputs))
    }
}

/// The root module's scope, with `output`, `run` and the variables that only the test has.
struct AssertionScope<'a> {
    place: Place<'a>,
    frame: &'a Frame,
    file_scope: &'a FileScope,
    /// Has what a run with `target` has not evaluated.
    state: &'a State,
}

impl AssertionScope<'_> {
    fn check(&self, assertion: &Condition, problems: &mut Diagnostics) -> Verdict {
        let span = assertion.condition.span();
        let mut interpreter = Interpreter::new(Some(self));
        let result = interpreter.typed(&assertion.condition, &Type::Bool, "Invalid condition run");
        let message = interpreter.typed(&assertion.message, &Type::String, "Invalid error message");
        match problems.absorb(interpreter.finish(result.as_bool())) {
            Some(Some(true)) => Verdict::Pass,
            Some(Some(false)) => {
                let message = match (message.marks(), message.as_str()) {
                    (Marks::NONE, Some(text)) => text.trim(),
                    (Marks::NONE, None) => "The condition is false. Its error message is not known until apply.",
                    _ => "The condition is false. Its error message includes a secret, so it is not shown.",
                };
                problems.push(Diagnostic::error("Test assertion failed", message).at(span));
                Verdict::Fail
            }
            Some(None) => {
                let detail = "The condition needs a value that is not known until apply. Use `command = apply`, or \
                              override the resource.";
                problems.push(Diagnostic::error("Unknown condition run", detail).at(span));
                Verdict::Error
            }
            None => Verdict::Error,
        }
    }

    fn output(&self, name: &str) -> Option<Value> {
        let node = *self.place.walk.program.outline.outputs.get(name)?;
        let stored = || self.state.outputs.get(name).map(terrane_model::Output::marked);
        Some(self.frame.value(node).or_else(stored).unwrap_or_else(|| Value::null(Type::Dynamic)))
    }

    /// The stored objects of a block that the run has not expanded.
    fn stored(&self, addr: &ResourceAddr) -> Option<Value> {
        let walk = self.place.walk;
        let nodes = &walk.program.modules[ROOT];
        let node = *nodes.resources.get(addr).filter(|node| self.frame.instances(**node).is_none())?;
        let schema = walk.eval_context.schema(node)?;
        let own =
            self.state.objects.iter().filter(|(it, _)| {
                it.deposed.is_none() && it.instance.module.is_root() && it.instance.resource == *addr
            });
        let objects: BTreeMap<_, _> =
            own.filter_map(|(it, object)| Some((&it.instance.key, object.decode(&schema).ok()?))).collect();
        let repetition = nodes.module.resources.get(addr)?.repeat.kind();
        let ty = || schema.block.ty().clone();
        let object = |key| objects.get(key).cloned().unwrap_or_else(|| Value::unknown(ty()));
        let keys = visible_keys(repetition, objects.keys().copied());
        Some(assemble(repetition, keys.iter().map(|key| (key, object(key))), ty))
    }
}

impl Scope for AssertionScope<'_> {
    fn resolve<'t>(&self, traversal: Traversal<'t>) -> Result<Resolved<'t>, Diagnostics> {
        let program = &self.place.walk.program;
        let name: Option<&Str> = traversal.steps.first().and_then(Access::as_attribute);
        match (&**traversal.root, name) {
            ("run", _) => return self.file_scope.resolve(traversal),
            ("var", Some(name)) if !program.modules[ROOT].variables.contains_key(name) => {
                return self.file_scope.resolve(traversal);
            }
            ("output", Some(name)) => {
                let value = self.output(name).ok_or_else(|| {
                    let hint = suggestion(name, program.outline.outputs.keys().map(String::as_str));
                    let detail = format!("The module has no output named {name:?}.{hint}");
                    Diagnostic::error("Reference to undeclared output value", detail).at(traversal.span)
                })?;
                return Ok(Resolved { value, rest: &traversal.steps[1..], varies: false });
            }
            _ => {}
        }
        match Reference::parse(traversal)? {
            Reference { subject: Referenceable::Resource(addr), rest, .. } if let Some(value) = self.stored(&addr) => {
                Ok(Resolved { value, rest, varies: false })
            }
            _ => self.place.resolve(traversal),
        }
    }

    fn environment(&self) -> &Environment {
        self.place.environment()
    }

    fn provider_function(&self, name: &Name) -> Result<Callee<'_>, Diagnostics> {
        self.place.provider_function(name)
    }
}
