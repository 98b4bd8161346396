//! Evaluation before there is a plan, for module sources and the backend.

use std::cell::RefCell;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use terrane_model::value::{Marks, Str, Value};
use terrane_model::{Diagnostic, Diagnostics, Span};

use super::{Module, ModuleCall, StaticContext, Variable};
use crate::eval::{Environment, Mentions, Reference, Referenceable, Resolved, Scope};
use crate::syntax::{Expr, Traversal};

/// How many variables and locals may wait for one another here, where each is evaluated by recursion.
const MAX_CHAIN: usize = 100;

/// A module's variables and locals, evaluated when first asked for.
pub(super) struct StaticEvaluator<'a> {
    pub(super) module: &'a Arc<Module>,
    static_context: &'a StaticContext,
    caller: Option<(&'a StaticEvaluator<'a>, &'a ModuleCall)>,
    /// `None` while a value is being worked out.
    values: RefCell<BTreeMap<Referenceable, Option<Result<Value, Diagnostics>>>>,
}

impl<'a> StaticEvaluator<'a> {
    pub(super) fn root(module: &'a Arc<Module>, static_context: &'a StaticContext) -> Self {
        Self { module, static_context, caller: None, values: RefCell::default() }
    }

    pub(super) fn child(&'a self, module: &'a Arc<Module>, call: &'a ModuleCall) -> Self {
        Self { caller: Some((self, call)), ..Self::root(module, self.static_context) }
    }

    /// This module, its caller, and so on to the root.
    pub(super) fn callers(&self) -> impl Iterator<Item = &Module> {
        std::iter::successors(Some(self), |scope| scope.caller.map(|(caller, _)| caller)).map(|scope| &**scope.module)
    }

    /// Checks, without needing any values, that what the callers give to the `const` variables is known before the plan.
    pub(super) fn check_constants(&self) -> Result<(), Diagnostic> {
        let constants = self.module.variables.values().filter(|variable| variable.constant == Some(true));
        let mut names: BTreeSet<_> = constants.map(|variable| variable.name.clone()).collect();
        let mut scope = self;
        while let Some((caller, call)) = scope.caller {
            let mut needed = BTreeSet::new();
            for argument in names.iter().filter_map(|name| call.arguments.get(name)) {
                needed.extend(caller.require_static(&argument.value)?);
            }
            names = needed;
            scope = caller;
        }
        Ok(())
    }

    /// Checks, without needing any values, that `expr` depends on no resource or module. Gives the variables that it
    /// does depend on.
    fn require_static(&self, expr: &Expr) -> Result<BTreeSet<Str>, Diagnostic> {
        let mut waiting = vec![expr];
        let mut seen = BTreeSet::new();
        let mut variables = BTreeSet::new();
        while let Some(expr) = waiting.pop() {
            for reference in Mentions::of([expr]).references() {
                match &reference.subject {
                    Referenceable::Resource(_) | Referenceable::Module(_) => return Err(dynamic(&reference.span)),
                    Referenceable::Local(name) if seen.insert(name.clone()) => {
                        waiting.extend(self.module.locals.get(name).map(|local| &local.value));
                    }
                    Referenceable::Variable(name) if let Some(variable) = self.module.variables.get(name) => {
                        allow_static(variable, &reference.span)?;
                        variables.insert(name.clone());
                    }
                    _ => {}
                }
            }
        }
        Ok(variables)
    }

    fn variable(&self, name: &str, span: &Span, chain: usize) -> Result<Value, Diagnostics> {
        let variable = self.module.variables.get(name).ok_or_else(|| {
            Diagnostic::error("Undefined variable", format!("This module declares no variable named {name:?}."))
                .at(span)
        })?;
        allow_static(variable, span)?;
        let given = &self.static_context.given;
        let Some((caller, call)) = self.caller else {
            given.unreadable()?;
            return Ok(given.prepare(variable, &given.value(variable)?)?);
        };
        let value = match (call.arguments.get(name), &variable.default) {
            (Some(argument), _) => caller.evaluate(&argument.value, chain)?,
            (None, Some(default)) => default.clone(),
            (None, None) => {
                let detail = format!("The variable {name:?} is required, but is not set.");
                return Err(Diagnostic::error("Missing required variable in module call", detail)
                    .at(&call.span)
                    .into());
            }
        };
        Ok(variable.prepare(&value).map_err(|problem| problem.at(&call.span))?)
    }

    fn local(&self, name: &str, span: &Span, chain: usize) -> Result<Value, Diagnostics> {
        let local = self.module.locals.get(name).ok_or_else(|| {
            Diagnostic::error("Undefined local", format!("This module declares no local value named {name:?}."))
                .at(span)
        })?;
        self.evaluate(&local.value, chain)
    }

    /// Evaluates what `expr` refers to beforehand, so that the stack holds only one expression at a time.
    fn evaluate(&self, expr: &Expr, chain: usize) -> Result<Value, Diagnostics> {
        for reference in Mentions::of([expr]).references() {
            self.value(&reference, chain + 1)?;
        }
        expr.evaluate(Some(self))
    }

    fn value(&self, Reference { subject, span, .. }: &Reference<'_>, chain: usize) -> Result<Value, Diagnostics> {
        let refuse = |summary, detail: String| Err(Diagnostic::error(summary, detail).at(span).into());
        if chain > MAX_CHAIN {
            return refuse(
                "Nesting too deep",
                format!("A source or backend can go through at most {MAX_CHAIN} names."),
            );
        }
        match self.values.borrow_mut().entry(subject.clone()) {
            Entry::Vacant(slot) => slot.insert(None),
            Entry::Occupied(known) => {
                let cycle = || refuse("Circular reference", format!("{} depends on itself, in a cycle.", span.text()));
                return known.get().clone().unwrap_or_else(cycle);
            }
        };
        let value = match subject {
            Referenceable::Variable(name) => self.variable(name, span, chain),
            Referenceable::Local(name) => self.local(name, span, chain),
            _ => self.static_context.describe(subject, self.module, false).ok_or_else(|| dynamic(span).into()),
        };
        self.values.borrow_mut().insert(subject.clone(), Some(value.clone()));
        value
    }
}

impl Scope for StaticEvaluator<'_> {
    fn resolve<'t>(&self, traversal: Traversal<'t>) -> Result<Resolved<'t>, Diagnostics> {
        let reference = Reference::parse(traversal)?;
        Ok(Resolved { value: self.value(&reference, 0)?, rest: reference.rest, varies: false })
    }

    fn environment(&self) -> &Environment {
        &self.static_context.environment
    }
}

impl StaticContext {
    /// The value of `subject` in `module`, if it is an attribute of `path` or `terraform`.
    pub(crate) fn describe(&self, subject: &Referenceable, module: &Module, applying: bool) -> Option<Value> {
        Some(match subject {
            Referenceable::ModulePath => path_value(&module.directory),
            Referenceable::RootPath => path_value(&self.root_directory),
            Referenceable::WorkingPath => path_value(&self.start_directory),
            Referenceable::Workspace => Value::string(&self.workspace),
            Referenceable::Applying => Value::bool(applying).with_marks(Marks::EPHEMERAL),
            _ => return None,
        })
    }
}

fn allow_static(variable: &Variable, span: &Span) -> Result<(), Diagnostic> {
    if variable.constant != Some(false) {
        return Ok(());
    }
    let detail = format!("This is needed before the plan, and var.{} has `const = false`.", variable.name);
    Err(Diagnostic::error("Unable to use variable in static context", detail).at(span))
}

fn dynamic(span: &Span) -> Diagnostic {
    let detail =
        format!("This is needed before the plan, when only variables and locals are known, and not {}.", span.text());
    Diagnostic::error("Dynamic value in static context", detail).at(span)
}

fn path_value(path: &Path) -> Value {
    Value::string(path.to_string_lossy())
}
