//! Carries the mark of a left-out instance through expressions.
//!
//! The other marks follow OpenTofu's rules, by which an unknown result often loses them: `try(x)`, `map[x]` and
//! `[for y in x : y]` all do. This one must reach whatever is unknown because of the value that has it.

use terrane_model::value::{Marks, Value};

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
