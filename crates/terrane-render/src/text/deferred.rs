//! What waits for a later round.

use terrane_model::{Action, Deferred, Labels};

use super::style::{Paint, Style, harmless};
use crate::phrases;

/// The end of a plan that is only one round.
pub(super) fn in_plan(deferred: &Deferred, labels: Labels, paint: Paint) -> String {
    if deferred.is_empty() {
        return String::new();
    }
    let title = paint.strong(Style::Yellow, "This plan is not complete.");
    format!("\n{title} The rest is planned once it has been applied.\n{}", list(deferred, labels, paint))
}

/// What the apply of such a plan has left.
pub fn left(deferred: &Deferred, labels: Labels, colour: bool) -> String {
    let title = Paint(colour).strong(Style::Yellow, "Not everything has been applied.");
    format!("\n{title} Plan again for the rest.\n{}", list(deferred, labels, Paint(colour)))
}

fn list(deferred: &Deferred, labels: Labels, paint: Paint) -> String {
    let group = |heading: &str, lines: Vec<String>| {
        let lines: String = lines.iter().map(|line| format!("    {}\n", harmless(line))).collect();
        format!("\n  {}\n{lines}", paint.with(Style::Bold, harmless(heading)))
    };
    let waits = deferred.waits.iter().map(|wait| {
        let blocks = wait.blocks.iter().flat_map(|block| {
            let note = if block.is_gone { " (to be destroyed)" } else { "" };
            phrases::waiting(block, labels).into_iter().map(move |name| name + note)
        });
        let outputs = wait.outputs.iter().map(|name| format!("output.{name}"));
        group(&format!("Waiting for {}:", phrases::awaited(wait, labels)), blocks.chain(outputs).collect())
    });
    let held: Vec<_> =
        deferred.changes.iter().map(|(addr, it)| format!("{} ({})", labels.object(addr), fate(it.action))).collect();
    waits.chain((!held.is_empty()).then(|| group("Waiting for those, to keep the order:", held))).collect()
}

fn fate(action: Action) -> &'static str {
    match action {
        Action::NoOp => "to be moved or imported",
        Action::Create => "to be created",
        Action::Read => "to be read",
        Action::Update => "to be updated",
        Action::Replace(_) | Action::ForgetThenCreate => "to be replaced",
        Action::Delete => "to be destroyed",
        Action::Forget => "to be forgotten",
    }
}
