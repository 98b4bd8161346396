//! The checks that need a finished walk: `moved` blocks against the declared instances, and options that matched
//! nothing.

use std::collections::{BTreeSet, HashSet};

use terrane_model::{
    Action, Advice, BlockAddr, Diagnostic, Evaluator, InstanceAddr, Mode, ModuleInstance, ModulePath, ModuleStep, Move,
    NodeId, PlanMode, PlanOptions,
};

use super::{ModuleInstances, Planner};
use crate::moves;
use crate::session::{Outcome, Site};

impl Planner<'_> {
    /// Reports mistakes in `moved` blocks, `import`, `-target` and `-replace`. `succeeded` says, for each node, whether
    /// the walk has evaluated it.
    pub(super) async fn review(&self, succeeded: &[bool]) {
        self.check_moves(succeeded).await;
        if let Some(imports) = &self.options.imports {
            let missed: Vec<_> = imports.keys().filter_map(|addr| self.missed_import(addr)).collect();
            self.session.scope.record(missed);
        } else if self.options.invoke.is_some() {
            self.check_invoked();
        } else if self.options.is_partial() {
            self.check_targeting();
        }
        self.check_replace_options(succeeded);
    }

    /// Refuses a move whose source is still declared, and moves of different modules that contradict each other.
    async fn check_moves(&self, succeeded: &[bool]) {
        let statements = &self.session.outline().moves;
        let mut paths = BTreeSet::new();
        for statement in statements {
            let source = moves::module_of(statement, &statement.from);
            paths.extend(source.parent());
            paths.extend([source, statement.module.clone()]);
        }
        let Ok(modules) = self.module_instances(paths).await else { return };

        for statement in statements.iter().filter(|statement| self.is_still_declared(statement, succeeded, &modules)) {
            let Move { from, to, span, .. } = statement;
            let detail = format!(
                "This moves {from} to {to}, but {from} is still declared. Declare it under its new name only, or \
                 remove the move."
            );
            self.session.scope.record([Diagnostic::error("Moved object still exists", detail).or_at(span.as_ref())]);
        }
        let sorted_instances = |path: &ModulePath| {
            let mut all: Vec<_> = modules.get(path).into_iter().flatten().cloned().collect();
            all.sort();
            all
        };
        self.session.scope.record(moves::check_across_modules(statements, sorted_instances));
    }

    /// Refuses a partial plan that leaves out a moved object, and warns that the plan is partial.
    fn check_targeting(&self) {
        let scope = &self.session.scope;
        let PlanOptions { targets, excludes, .. } = self.options;
        for (to, from) in self.origins.iter().filter(|(to, _)| !self.selection.includes(to)) {
            // An instance that is left out only because it depends on an excluded resource may still change its
            // address. It cannot change its type, for which its provider would have to be called.
            let is_left_out_by_name = !targets.is_empty() || excludes.iter().any(|exclude| exclude.contains(to));
            if is_left_out_by_name || to.resource.type_name != from.resource.type_name {
                let detail = format!(
                    "{from} has moved to {to}, so it must be part of this plan. Add -target={to}, or do not exclude it."
                );
                scope.record([Diagnostic::error("Moved resource instances excluded by targeting", detail)]);
            }
        }
        let detail = "With -target or -exclude, the plan may leave out changes that the configuration asks for.";
        scope.record([Diagnostic::warning("Resource targeting is in effect", detail)]);
    }

    /// Warns of each `-replace` that has neither replaced nor created anything, in the round that plans its block.
    fn check_replace_options(&self, succeeded: &[bool]) {
        let engine = self.session.engine;
        let draft = self.draft.lock();
        let missed = self.options.replace.iter().filter(|addr| {
            let action = draft.changes.get(&addr.current()).map(|change| change.action);
            let is_unplanned = |node: NodeId| self.selection.evaluates(node) && !succeeded[node.0];
            let is_for_another_round = engine.structure.block(&addr.block()).is_some_and(is_unplanned)
                || engine.rounds.lock().is_settled(addr);
            self.options.mode == PlanMode::Normal && !action.is_some_and(Action::creates) && !is_for_another_round
        });
        self.session.scope.record(missed.map(|addr| {
            let detail =
                format!("-replace={addr} matches no instance. If the resource has several, give the key of one.");
            Diagnostic::warning("Incompletely-matched force-replace resource instance", detail)
        }));
    }

    /// The error for an address that the `import` command was given, if nothing was imported there.
    fn missed_import(&self, addr: &InstanceAddr) -> Option<Diagnostic> {
        if self.stored.objects.contains_key(&addr.current()) {
            let detail = format!("The state already has an object for {addr}.");
            return Some(
                Diagnostic::error("Resource already managed by OpenTofu", detail).advising(Advice::ForgetToImport),
            );
        }
        let imported =
            addr.resource.mode == Mode::Managed && self.draft.lock().prior.objects.contains_key(&addr.current());
        // After another error, the walk may just not have reached the block.
        if imported || self.session.scope.has_errors() {
            return None;
        }
        let detail =
            format!("The configuration declares no managed resource {addr}. Write its block first, and check its key.");
        Some(Diagnostic::error("Import target does not exist", detail))
    }

    /// The instances of each of the modules at `paths`, from at most one call of the evaluator.
    pub(super) async fn module_instances(
        &self,
        paths: impl IntoIterator<Item = ModulePath>,
    ) -> Outcome<ModuleInstances> {
        let mut modules = ModuleInstances::new();
        let mut called = Vec::new();
        for path in paths {
            if let Some(call) = self.session.outline().modules.get(&path) {
                called.push((path, call.expansion));
            } else if path.is_root() {
                modules.insert(path, HashSet::from([ModuleInstance::root()]));
            } else {
                modules.insert(path, HashSet::new());
            }
        }
        if called.is_empty() {
            return Ok(modules);
        }
        let list = move |evaluator: &dyn Evaluator| {
            for (path, expansion) in called {
                modules.insert(path, evaluator.module_instances(expansion).into_iter().collect());
            }
            Ok(modules)
        };
        self.session.with_evaluator(Site::default(), list).await
    }

    /// Whether the program still declares what `statement` moves from. `modules` has the instances of the module that
    /// the source lies in, and of its caller.
    fn is_still_declared(&self, statement: &Move, succeeded: &[bool], modules: &ModuleInstances) -> bool {
        let outline = self.session.outline();
        let from = &statement.from;
        let path = moves::module_of(statement, from);
        let exists = |path: &ModulePath, ending: &[ModuleStep]| {
            outline.modules.get(path).is_none_or(|call| succeeded[call.expansion.0])
                && modules.get(path).into_iter().flatten().any(|module| module.ends_with(ending))
        };
        match (&from.resource, path.parent().zip(from.module.split_last())) {
            (Some((resource, key)), _) => {
                let block = BlockAddr { module: path.clone(), resource: resource.clone() };
                let Some(node) = self.session.engine.structure.block(&block) else { return false };
                if moves::is_whole(statement) {
                    return exists(&path, &from.module);
                }
                let declared = self.draft.lock().declared.get(&node).cloned().unwrap_or_default();
                declared.iter().any(|addr| addr.key == *key && addr.module.ends_with(&from.module))
            }
            (None, Some((parent, (_, above)))) if moves::is_whole(statement) => {
                outline.modules.contains_key(&path) && exists(&parent, above)
            }
            (None, _) => exists(&path, &from.module),
        }
    }
}
