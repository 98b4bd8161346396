//! Keeps a program's or a Spec's protected resources from being destroyed once nothing declares them.
//!
//! The sidecar lists them. A resource leaves that list only by an ordinary plan that includes it without protection.

use std::collections::BTreeSet;

use terrane_model::{Action, BlockAddr, Diagnostic, Diagnostics, Outline, Plan, PlanMode};

use crate::FrontEndKind;

/// What a run must not do, beyond what the engine refuses.
pub struct Protection {
    /// The front end that runs.
    kind: &'static dyn FrontEndKind,
    /// The blocks that were protected when the run began.
    protected: BTreeSet<BlockAddr>,
    /// Those of them that are no longer declared, so that the engine knows nothing of their protection.
    undeclared: BTreeSet<BlockAddr>,
}

impl Protection {
    /// For a run of `outline`, which is of the front end `kind`, on a state whose sidecar lists `protected`.
    pub fn new(kind: &'static dyn FrontEndKind, outline: &Outline, protected: BTreeSet<BlockAddr>) -> Self {
        let mut undeclared = protected.clone();
        for (_, resource) in outline.resources() {
            undeclared.remove(&resource.addr);
        }
        Self { kind, protected, undeclared }
    }

    /// Adds to the new sidecar of `plan` what stays protected, and says where the plan goes too far.
    pub fn enforce(&self, plan: &mut Plan) -> Diagnostics {
        if self.protected.is_empty() {
            return Diagnostics::new();
        }
        let mut problems = Diagnostics::new();
        let mut still_protected = BTreeSet::new();
        for (addr, _) in plan.prior.managed().filter(|(addr, _)| addr.deposed.is_none()) {
            let change = plan.changes.get(addr);
            // The alias of a component moves even what is no longer declared in it.
            let moved_from = change.or(plan.drift.get(addr)).and_then(|change| change.moved_from.as_ref());
            let stored_at = moved_from.unwrap_or(&addr.instance).block();
            let action = change.map(|change| change.action);
            if action == Some(Action::Delete) && self.undeclared.contains(&stored_at) {
                let detail = self.kind.explain_protection(&addr.instance);
                problems.push(Diagnostic::error("Instance cannot be destroyed", detail));
            }
            let is_decided = plan.options.mode == PlanMode::Normal && action.is_some();
            if !is_decided && self.protected.contains(&stored_at) {
                still_protected.insert(addr.instance.block());
            }
        }
        if !still_protected.is_empty() {
            problems.absorb(self.kind.protect(&mut plan.prior, still_protected));
        }
        problems
    }
}
