//! Names the value that a node waits for.

use terrane_model::{Awaited, NodeId, Span};

use super::HclProgram;
use super::outline::{Work, targets};
use crate::eval::Mentions;

/// The most characters of an expression that a plan quotes.
const LONGEST: usize = 100;

impl HclProgram {
    /// The expression at `span`, for which `node` waits.
    pub(super) fn awaited_at(&self, node: NodeId, span: &Span) -> Option<Awaited> {
        if span.source().is_confidential() {
            return None;
        }
        let task = &self.tasks[node.0];
        let repeat = match (&task.work, &self.modules[task.module].call) {
            (Work::Resource(work), _) => Some((task.module, &work.resource.repeat)),
            (Work::Action(work), _) => Some((task.module, &work.action.repeat)),
            (Work::Expansion, Some(call)) => Some((call.caller, &call.block.repeat)),
            _ => None,
        };
        // Any other expression may get its value through `each`, and so from whatever the node needs.
        let needs = match repeat.and_then(|(module, repeat)| Some((module, repeat.expr()?))) {
            Some((module, expr)) if expr.span() == span => targets(&self.modules, module, &Mentions::of([expr])),
            _ => self.outline[node].needs.clone(),
        };
        let mut text = span.text().split_whitespace().collect::<Vec<_>>().join(" ");
        if let Some((end, _)) = text.char_indices().nth(LONGEST) {
            text.replace_range(end.., "...");
        }
        Some(Awaited { text: format!("{text} ({span})"), needs })
    }
}
