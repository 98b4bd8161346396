//! Evaluation before there is a plan, for module sources and the backend.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use terrane_model::value::{Marks, Str, Value};
use terrane_model::{Diagnostic, Diagnostics, Span};

use super::{Module, ModuleCall, Surroundings};
use crate::eval::{Environment, Mentions, Reference, Resolved, Scope, Subject};
use crate::syntax::{Expr, Traversal};

/// How many locals may wait for one another here, where each is evaluated by recursion.
const MAX_CHAIN: usize = 50;

/// A module's variables and locals, evaluated when first asked for.
pub(super) struct Early<'a> {
    pub(super) module: &'a Arc<Module>,
    surroundings: &'a Surroundings,
    caller: Option<(&'a Early<'a>, &'a ModuleCall)>,
    locals: RefCell<BTreeMap<Str, Result<Value, Diagnostics>>>,
    under_way: RefCell<Vec<Str>>,
}

impl<'a> Early<'a> {
    pub(super) fn root(module: &'a Arc<Module>, surroundings: &'a Surroundings) -> Self {
        Self { module, surroundings, caller: None, locals: RefCell::default(), under_way: RefCell::default() }
    }

    pub(super) fn child(&'a self, module: &'a Arc<Module>, call: &'a ModuleCall) -> Self {
        Self { caller: Some((self, call)), ..Self::root(module, self.surroundings) }
    }

    /// This module, its caller, and so on to the root.
    pub(super) fn callers(&self) -> impl Iterator<Item = &Module> {
        std::iter::successors(Some(self), |scope| scope.caller.map(|(caller, _)| caller)).map(|scope| &**scope.module)
    }

    /// Checks, without needing any values, that `expr` depends on no resource or module.
    pub(super) fn require_static(&self, expr: &Expr) -> Result<(), Diagnostic> {
        let (mut waiting, mut seen) = (vec![expr], BTreeSet::new());
        while let Some(expr) = waiting.pop() {
            for reference in Mentions::of([expr]).references() {
                match &reference.subject {
                    Subject::Resource(_) | Subject::Module(_) => return Err(dynamic(&reference.span)),
                    Subject::Local(name) if seen.insert(name.clone()) => {
                        waiting.extend(self.module.locals.get(name).map(|local| &local.value));
                    }
                    _ => {}
                }
            }
        }
        Ok(())
    }

    fn variable(&self, name: &str, span: &Span) -> Result<Value, Diagnostics> {
        let variable = self.module.variables.get(name).ok_or_else(|| {
            Diagnostic::error("Undefined variable", format!("This module declares no variable named {name:?}."))
                .at(span)
        })?;
        let given = &self.surroundings.given;
        let Some((caller, call)) = self.caller else {
            given.unreadable()?;
            return Ok(given.prepare(variable, &given.value(variable)?)?);
        };
        let value = match (call.arguments.get(name), &variable.default) {
            (Some(argument), _) => argument.value.evaluate(Some(caller))?,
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

    fn local(&self, name: &Str, span: &Span) -> Result<Value, Diagnostics> {
        if let Some(known) = self.locals.borrow().get(name) {
            return known.clone();
        }
        let refuse = |summary, detail: String| Err(Diagnostic::error(summary, detail).at(span).into());
        let Some(local) = self.module.locals.get(name) else {
            return refuse("Undefined local", format!("This module declares no local value named {name:?}."));
        };
        if self.under_way.borrow().contains(name) {
            return refuse("Circular reference", format!("local.{name} depends on itself, in a cycle."));
        }
        if self.under_way.borrow().len() == MAX_CHAIN {
            return refuse(
                "Nesting too deep",
                format!("A source or backend can go through at most {MAX_CHAIN} locals."),
            );
        }
        self.under_way.borrow_mut().push(name.clone());
        let value = local.value.evaluate(Some(self));
        self.under_way.borrow_mut().pop();
        self.locals.borrow_mut().insert(name.clone(), value.clone());
        value
    }
}

impl Scope for Early<'_> {
    fn resolve<'t>(&self, traversal: Traversal<'t>) -> Result<Resolved<'t>, Diagnostics> {
        let Reference { subject, rest, span } = Reference::parse(traversal)?;
        let value = match &subject {
            Subject::Variable(name) => self.variable(name, &span)?,
            Subject::Local(name) => self.local(name, &span)?,
            _ => self.surroundings.describe(&subject, self.module, false).ok_or_else(|| dynamic(&span))?,
        };
        Ok(Resolved { value, rest, varies: false })
    }

    fn environment(&self) -> &Environment {
        &self.surroundings.environment
    }
}

impl Surroundings {
    /// The value of `subject` in `module`, if it is an attribute of `path` or `terraform`.
    pub(crate) fn describe(&self, subject: &Subject, module: &Module, applying: bool) -> Option<Value> {
        Some(match subject {
            Subject::ModulePath => path_value(&module.directory),
            Subject::RootPath => path_value(Path::new(".")),
            Subject::WorkingPath => path_value(&self.start_directory),
            Subject::Workspace => Value::string(&self.workspace),
            Subject::Applying => Value::bool(applying).with_marks(Marks::EPHEMERAL),
            _ => return None,
        })
    }
}

fn dynamic(span: &Span) -> Diagnostic {
    let detail =
        format!("This is needed before the plan, when only variables and locals are known, and not {}.", span.text());
    Diagnostic::error("Dynamic value in static context", detail).at(span)
}

fn path_value(path: &Path) -> Value {
    Value::string(path.to_string_lossy())
}
