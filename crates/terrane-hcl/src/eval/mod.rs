//! Evaluates expressions as OpenTofu does, with unknowns, refinements and marks.

mod access;
mod call;
mod constraint;
mod interpreter;
mod loops;
mod operators;
mod unknown;

use terrane_model::Diagnostics;
use terrane_model::value::Value;

pub use self::constraint::Constraint;
pub(crate) use self::interpreter::{Interpreter, Memo, key_value_pairs};
use crate::syntax::{Access, Expr, Traversal};

/// What the names in an expression mean.
pub(crate) trait Scope {
    /// The value that the start of `traversal` names.
    fn resolve<'t>(&self, traversal: Traversal<'t>) -> Result<Resolved<'t>, Diagnostics>;

    /// Where to remember values. All scopes that share it agree on every name that does not vary.
    fn memo(&self) -> Option<&Memo> {
        None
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
