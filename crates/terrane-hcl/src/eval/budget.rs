//! Holds an evaluation to the [limits](crate::limits), and ends it at the first that it passes.

use terrane_model::value::{MAX_DEPTH, MAX_SHARED_SIZE, MAX_SIZE, PathError, Value};
use terrane_model::{Diagnostic, Span};

use super::Interpreter;
use crate::limits::{Excess, MAX_TURNS};
use crate::syntax::Expr;

/// Up to here shared parts count each time, which is too much but takes no walk.
const COUNTED_ROUGHLY: usize = MAX_SIZE / 16;

/// What an evaluation has used, with the templates that it rendered.
#[derive(Clone, Copy, Default)]
pub(super) struct Budget {
    /// How many expressions are being evaluated.
    pub(super) depth: usize,
    /// The memory of the operands, arguments and elements that those have gathered so far.
    held: usize,
    turns: usize,
    /// How often a template was too deep inside others to be rendered.
    cuts: usize,
    excess: Option<Excess>,
}

impl Budget {
    /// This does not end the evaluation: a template that includes itself also does so in the branch that it leaves out.
    pub(super) fn cut_short(self) -> Self {
        Self { cuts: self.cuts + 1, ..self }
    }

    pub(super) fn past(self, excess: Excess) -> Self {
        Self { excess: self.excess.or(Some(excess)), ..self }
    }
}

impl Interpreter<'_> {
    /// Gives what `make` does, and counts it as held until the enclosing value is finished.
    pub(crate) fn measured(&mut self, span: &Span, make: impl FnOnce(&mut Self) -> Value) -> Value {
        self.counted(span, false, make)
    }

    /// As [`measured`](Self::measured), for a value that is sent or stored, where nothing is shared.
    pub(crate) fn written_out(&mut self, span: &Span, make: impl FnOnce(&mut Self) -> Value) -> Value {
        self.counted(span, true, make)
    }

    fn counted(&mut self, span: &Span, in_full: bool, make: impl FnOnce(&mut Self) -> Value) -> Value {
        if self.budget.excess.is_none() {
            let before = self.budget.held;
            let value = make(self);
            self.budget.held = before.saturating_add(value.size());
            if !in_full && self.budget.held > COUNTED_ROUGHLY {
                self.budget.held = before.saturating_add(value.memory());
            }
            if self.budget.held > MAX_SIZE {
                self.exceed(if in_full { Excess::Size } else { Excess::Memory });
            } else if value.size() > MAX_SHARED_SIZE {
                self.exceed(Excess::SharedSize);
            } else if value.depth() > MAX_DEPTH {
                self.exceed(Excess::Depth);
            } else if self.budget.excess.is_none() {
                return value;
            }
        }
        self.ended_at.get_or_insert_with(|| span.clone());
        // A result that depends on an exceeded limit must not be cached.
        self.varies();
        Value::dynamic()
    }

    /// Ends the evaluation: from now on every expression is unknown, and [`finish`](Self::finish) fails.
    pub(super) fn exceed(&mut self, excess: Excess) -> Value {
        self.budget = self.budget.past(excess);
        self.varies();
        Value::dynamic()
    }

    /// Ends the evaluation if a conversion failed only because of a limit.
    pub(super) fn note_limit(&mut self, error: &PathError) {
        if let Some(limit) = error.limit {
            self.exceed(limit.into());
        }
    }

    /// As [`attempt`](Self::attempt), for `try` and `can`, which must not hide a limit.
    pub(super) fn catch(&mut self, expr: &Expr) -> (Value, Vec<Diagnostic>) {
        let cuts = self.budget.cuts;
        let (value, problems) = self.attempt(expr);
        if !problems.is_empty() && self.budget.cuts > cuts {
            self.exceed(Excess::Template);
        }
        (value, problems)
    }

    /// Counts `turns`, and says whether they may be taken.
    pub(crate) fn may_take(&mut self, turns: usize) -> bool {
        self.budget.turns += turns;
        if self.budget.turns > MAX_TURNS {
            self.exceed(Excess::Turns);
        }
        !self.has_ended()
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.budget.excess.is_some()
    }

    /// Why the evaluation was ended, if it was.
    pub(super) fn ending(&self) -> Option<Diagnostic> {
        self.budget.excess.map(|excess| Diagnostic::from(excess).or_at(self.ended_at.as_ref()))
    }
}
