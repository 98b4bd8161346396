//! Function calls.

use terrane_model::Span;
use terrane_model::value::Value;

use super::Interpreter;
use crate::syntax::Call;

impl Interpreter<'_> {
    pub(super) fn call(&mut self, call: &Call, span: &Span) -> Value {
        self.fail("Function calls not allowed", format!("The function `{}` cannot be called here.", call.name), span)
    }
}
