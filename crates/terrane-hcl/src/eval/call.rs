//! Function calls, and `try`, `can` and `convert`, which take expressions instead of values.

use std::cell::Cell;

use terrane_model::value::{Type, Value};
use terrane_model::{Code, Diagnostic, Span};

use super::world::CallSite;
use super::{Callee, Constraint, Interpreter, Scope};
use crate::functions::{self, CallError};
use crate::limits::{check_result, check_type};
use crate::newer;
use crate::syntax::{Call, Expr, ExprKind, Name, suggestion};

/// The functions that take expressions.
const SPECIAL: [&str; 3] = ["try", "can", "convert"];

impl Call {
    /// The function's name without `core::`.
    fn bare_name(&self) -> &str {
        self.name.text.strip_prefix("core::").unwrap_or(&self.name.text)
    }

    /// The arguments that are values, which the type in a call of `convert` is not.
    pub(super) fn value_arguments(&self) -> &[Expr] {
        match self.arguments.as_slice() {
            [value, ..] if self.bare_name() == "convert" => std::slice::from_ref(value),
            all => all,
        }
    }

    /// Whether each call gives another result.
    pub(super) fn is_impure(&self) -> bool {
        functions::lookup(self.bare_name()).is_some_and(|function| !function.is_pure())
    }

    /// Whether it calls a function of the language that terrane does not have.
    pub(super) fn is_unknown(&self) -> bool {
        let bare = self.bare_name();
        !bare.contains("::") && !SPECIAL.contains(&bare) && functions::lookup(bare).is_none()
    }

    /// The error for a call that [is unknown](Self::is_unknown).
    pub(super) fn unknown_function(&self) -> Diagnostic {
        let bare = self.bare_name();
        let hint = match suggestion(bare, functions::names().chain(SPECIAL)) {
            near if near.is_empty() => newer::hint(),
            near => near,
        };
        Diagnostic::error("Call to unknown function", format!("There is no function named {bare:?}.{hint}"))
            .at(&self.name.span)
    }
}

impl<'a> Interpreter<'a> {
    pub(super) fn call(&mut self, call: &Call, span: &Span) -> Value {
        let name = &call.name;
        let Some(scope) = self.scope else {
            let detail = format!("Only constants can be used here, so the function `{name}` cannot be called.");
            return self.fail("Function calls not allowed", detail, span);
        };
        let bare = call.bare_name();
        if bare == "convert" {
            return self.convert(call, span);
        }
        if matches!(bare, "try" | "can") {
            let Some(arguments) = self.spread(call) else { return Value::dynamic() };
            return if bare == "try" { self.first_success(&arguments, span) } else { self.succeeds(&arguments, span) };
        }
        let Some(function) = self.function(scope, call) else { return Value::dynamic() };
        let Some(arguments) = self.spread(call) else { return Value::dynamic() };
        let problems = self.problems.len();
        let values = arguments.iter().map(|argument| self.eval(argument)).collect();
        if self.problems.len() > problems || self.has_ended() {
            return Value::dynamic();
        }

        let result = match &function {
            Callee::BuiltIn(function) => {
                let environment = scope.environment();
                let site = CallSite {
                    environment,
                    budget: Cell::new(self.budget),
                    varied: Cell::new(!function.is_pure()),
                    has_read_files: Cell::new(function.reads_files() && environment.applying),
                };
                let result = function.call(&site, values);
                self.budget = site.budget.get();
                self.has_read_files |= site.has_read_files.get();
                if site.varied.get() {
                    self.varies();
                }
                result
            }
            Callee::Plugin(function) => function.call(values),
        };
        let result = result.and_then(|value| Ok(check_result(&value).map(|()| value)?));
        result.unwrap_or_else(|error| self.explain(error, &function, name, &arguments, span))
    }

    fn function(&mut self, scope: &'a dyn Scope, call: &Call) -> Option<Callee<'a>> {
        let name = &call.name;
        let bare = call.bare_name();
        if name.text.starts_with("provider::") {
            return scope.provider_function(name).map_err(|problems| self.problems.extend(problems)).ok();
        }
        let found = functions::lookup(bare);
        if found.is_none() && bare.contains("::") {
            let detail = format!("In `{name}`, the namespace must be `core::` or `provider::`.");
            self.fail("Unknown function namespace", detail, &name.span);
        } else if found.is_none() {
            self.problems.push(call.unknown_function());
        }
        found.map(Callee::BuiltIn)
    }

    /// The arguments, with an expanded last one spelled out. Nothing if that is unknown or wrong.
    fn spread(&mut self, call: &Call) -> Option<Vec<Expr>> {
        let (true, Some((last, before))) = (call.expand_last, call.arguments.split_last()) else {
            return Some(call.arguments.clone());
        };
        let list = self.checked(last)?;
        if list.is_null() || !matches!(list.ty(), Type::Dynamic | Type::List(_) | Type::Set(_) | Type::Tuple(_)) {
            let detail = "The argument before `...` must be a list, set or tuple, and not null.";
            self.fail("Invalid expanding argument value", detail, last.span());
            return None;
        }
        let literal =
            |value: &Value| Expr::new(ExprKind::Literal(value.clone().with_marks(list.marks())), last.span().clone());
        Some(before.iter().cloned().chain(list.elements()?.iter().map(literal)).collect())
    }

    fn explain(
        &mut self,
        error: CallError,
        function: &Callee<'_>,
        name: &Name,
        arguments: &[Expr],
        span: &Span,
    ) -> Value {
        let parameter = |index| match function {
            Callee::BuiltIn(function) => function.parameter_name(index),
            Callee::Plugin(function) => function.parameter_name(index),
        };
        let at = |index: usize| arguments.get(index).map_or(span, Expr::span);
        let sentence = |text: &str| format!("{}.", text.trim_end().trim_end_matches('.'));
        match error {
            CallError::Excess(excess) => self.exceed(excess),
            CallError::TooFew { missing } => {
                let missing = if missing.is_empty() { parameter(arguments.len()) } else { missing };
                let detail = format!("Function \"{name}\" also needs a value for {missing:?}.");
                self.fail("Not enough function arguments", detail, span)
            }
            CallError::TooMany { expected } => {
                let detail = format!("Function \"{name}\" takes only {expected} argument(s).");
                self.fail("Too many function arguments", detail, at(expected))
            }
            CallError::Argument { index, message } => {
                let detail =
                    format!("Invalid value for the {:?} parameter of {name}: {}", parameter(index), sentence(&message));
                self.fail("Invalid function argument", detail, at(index))
            }
            CallError::Failed(message) => {
                self.fail_call(format!("The call to \"{name}\" failed: {}", sentence(&message)), span)
            }
            CallError::Diagnostics(problems) => {
                // A template that includes itself would otherwise repeat this at every level.
                if problems.iter().all(|problem| problem.is(Code::FunctionCall)) {
                    self.problems.extend(problems);
                    return Value::dynamic();
                }
                self.fail_call(format!("The call to \"{name}\" failed:\n{problems}"), span)
            }
        }
    }

    fn fail_call(&mut self, detail: String, span: &Span) -> Value {
        self.problems.push(Diagnostic::error("Error in function call", detail).with_code(Code::FunctionCall).at(span));
        Value::dynamic()
    }

    fn convert(&mut self, call: &Call, span: &Span) -> Value {
        let ([argument, ty], false) = (call.arguments.as_slice(), call.expand_last) else {
            let summary = if call.arguments.len() < 2 { "Not enough" } else { "Too many" };
            let detail = "Function \"convert\" takes a value and a type, as in `convert(x, list(string))`.";
            return self.fail(format!("{summary} function arguments"), detail, span);
        };
        let constraint = Constraint::parse(ty).map_err(|problems| self.problems.extend(problems)).ok();
        let (Some(value), Some(constraint)) = (self.checked(argument), constraint) else { return Value::dynamic() };
        let marks = value.deep_marks();
        match constraint.apply(&value.unmarked_deep()) {
            Ok(converted) => match check_result(&converted).and_then(|()| check_type(&converted.ty())) {
                Ok(()) => converted.with_marks(marks),
                Err(excess) => self.exceed(excess),
            },
            Err(error) => {
                let why = error.for_showing(!marks.is_empty());
                let detail = format!("Invalid value for the \"value\" parameter of convert: {why}.");
                self.fail("Invalid function argument", detail, argument.span())
            }
        }
    }

    fn first_success(&mut self, arguments: &[Expr], span: &Span) -> Value {
        let mut failures = Vec::new();
        for argument in arguments {
            let (value, problems) = self.catch(argument);
            if problems.is_empty() {
                // What is unknown now may fail later, and then another argument is the result.
                self.operands.has_unknown = true;
                return if value.is_wholly_known() { value } else { Value::dynamic() };
            }
            failures.extend(problems);
        }
        let reasons: String = failures.iter().map(|failure: &Diagnostic| format!("\n- {failure}")).collect();
        self.fail_call(format!("The call to \"try\" failed: no expression succeeded.{reasons}"), span)
    }

    fn succeeds(&mut self, arguments: &[Expr], span: &Span) -> Value {
        let [argument] = arguments else {
            let summary =
                if arguments.is_empty() { "Not enough function arguments" } else { "Too many function arguments" };
            return self.fail(summary, "Function \"can\" takes one expression.", span);
        };
        match self.catch(argument) {
            (value, problems) if problems.is_empty() && !value.is_wholly_known() => {
                self.operands.has_unknown = true;
                Value::unknown(Type::Bool)
            }
            (_, problems) => Value::bool(problems.is_empty()),
        }
    }
}
