//! Evaluates expressions as OpenTofu does, with unknowns, refinements and marks.

mod access;
mod budget;
mod call;
mod conditional;
mod constraint;
mod interpreter;
mod left_out;
mod loops;
mod operators;
mod provider;
mod reference;
mod unknown;
mod world;

use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::{Str, Value};
use terrane_model::{Diagnostic, Diagnostics, Source};

pub use self::constraint::Constraint;
pub(crate) use self::interpreter::{Interpreter, Memo, key_value_pairs};
pub(crate) use self::provider::{Callee, PluginFunction};
pub(crate) use self::reference::{Mentions, Reference, Referenceable};
pub(crate) use self::world::{Environment, Variables};
use crate::Files;
use crate::limits::check_written_out;
use crate::syntax::{self, Access, Expr, Name, Traversal};

/// Evaluates an expression that uses functions but no names, as it would be at apply time.
pub fn evaluate_expression(text: &str, files: Arc<dyn Files>) -> Result<Value, Diagnostics> {
    evaluate_with(text, files, &BTreeMap::new())
}

/// Like [`evaluate_expression`], for an expression that also uses the names in `variables`.
pub fn evaluate_with(
    text: &str,
    files: Arc<dyn Files>,
    variables: &BTreeMap<Str, Value>,
) -> Result<Value, Diagnostics> {
    let environment = Environment { files, applying: true, plan_time: Some(jiff::Timestamp::now()) };
    let expr = syntax::parse_expression(&Source::new("<expression>", text))?;
    let value = expr.evaluate(Some(&Variables::new(&environment, variables)))?;
    check_written_out([&value]).map_err(Diagnostic::from)?;
    Ok(value)
}

/// What the names in an expression mean.
pub(crate) trait Scope {
    /// The value that the start of `traversal` names.
    fn resolve<'t>(&self, traversal: Traversal<'t>) -> Result<Resolved<'t>, Diagnostics>;

    /// What built-in functions see of the outside world.
    fn environment(&self) -> &Environment;

    /// The function that `name`, which begins with `provider::`, stands for.
    fn provider_function(&self, name: &Name) -> Result<Callee<'_>, Diagnostics> {
        let detail = format!("A provider's function, such as `{name}`, cannot be called here.");
        Err(Diagnostic::error("Call to unknown function", detail).at(&name.span).into())
    }

    /// Where to remember values. All scopes that share it agree on every name that does not vary.
    fn memo(&self) -> Option<&Memo> {
        None
    }

    /// Whether this evaluation only looks for what needs an instance that a partial run leaves out.
    fn looks_for_left_out(&self) -> bool {
        false
    }

    /// Whether the same expressions are evaluated again for other instances.
    fn repeats(&self) -> bool {
        false
    }
}

/// A name's value.
pub(crate) struct Resolved<'t> {
    pub(crate) value: Value,
    /// The steps that are still to be applied to it.
    pub(crate) rest: &'t [Access],
    /// Whether it differs between the instances of a block, as `count.index` does.
    pub(crate) varies: bool,
}

impl Expr {
    /// The value of an expression that uses neither names nor functions. JSON strings are plain text here.
    pub fn constant(&self) -> Result<Value, Diagnostics> {
        self.evaluate(None)
    }

    pub(crate) fn evaluate(&self, scope: Option<&dyn Scope>) -> Result<Value, Diagnostics> {
        let mut interpreter = Interpreter::new(scope);
        let value = interpreter.eval(self);
        interpreter.finish(value)
    }
}
