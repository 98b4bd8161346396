//! Carries the mark of a left-out instance through expressions.
//!
//! The other marks follow OpenTofu's rules, by which an unknown result often loses them: `try(x)`, `map[x]` and
//! `[for y in x : y]` all do. This one must reach whatever may be unknown because of the value that has it.

use terrane_model::value::{Marks, Value};

use super::Interpreter;
use crate::syntax::Expr;

/// What has been seen of the operands of the expression that is being evaluated.
#[derive(Clone, Copy, Default)]
pub(super) struct Operands {
    /// Whether one of them has the mark anywhere.
    has_mark: bool,
    /// Whether one of them is unknown. If none is, an unknown result was picked out of one, and has its own marks.
    pub(super) has_unknown: bool,
}

impl Operands {
    pub(super) fn and(self, operand: &Value) -> Self {
        Self {
            has_mark: self.has_mark || operand.deep_marks().contains(Marks::LEFT_OUT),
            has_unknown: self.has_unknown || !operand.is_known(),
        }
    }

    pub(super) fn mark(self, result: Value) -> Value {
        if self.has_mark && self.has_unknown && !result.is_known() {
            result.with_marks(Marks::LEFT_OUT)
        } else {
            result
        }
    }
}

impl Interpreter<'_> {
    /// An unknown value that stands for what `skipped` would give, had something else been known. The apply will
    /// evaluate those expressions, so it has the mark if they come upon it.
    pub(crate) fn unknown_for<'e>(&mut self, skipped: impl IntoIterator<Item = &'e Expr>) -> Value {
        let looks = self.scope.is_some_and(|scope| scope.looks_for_left_out());
        let is_left_out = |expr| self.attempt(expr).0.deep_marks().contains(Marks::LEFT_OUT);
        if looks && skipped.into_iter().any(is_left_out) {
            Value::dynamic().with_marks(Marks::LEFT_OUT)
        } else {
            Value::dynamic()
        }
    }
}
