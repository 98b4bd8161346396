//! Refuses moves that contradict each other, whatever the state holds.

use std::collections::HashMap;

use terrane_model::{Diagnostic, Diagnostics, ModuleInstance, ModulePath, Move, TargetAddr};

use super::is_whole;
use crate::graph::Graph;

/// Compares the moves that each module declares.
pub(crate) fn check(moves: &[Move]) -> Diagnostics {
    let mut problems = Diagnostics::new();
    let mut by_source = HashMap::new();
    let mut by_target = HashMap::new();
    for (index, statement) in moves.iter().enumerate() {
        let Move { module, from, to, span } = statement;
        // An address without a key means the whole resource if the other end has none either, and otherwise its single
        // instance. The two do not conflict.
        let whole = is_whole(statement);
        let same_source = &moves[*by_source.entry((module, from, whole)).or_insert(index)];
        let same_target = &moves[*by_target.entry((module, to, whole)).or_insert(index)];
        let (summary, detail) = if from == to {
            ("Redundant move statement", format!("It moves {from} to the same address. Remove it."))
        } else if same_source.to != *to {
            ("Ambiguous move statements", format!("{from} moves both to {} and to {to}. Keep one.", same_source.to))
        } else if same_target.from != *from {
            ("Ambiguous move statements", format!("Both {} and {from} move to {to}. Keep one.", same_target.from))
        } else {
            continue;
        };
        problems.push(Diagnostic::error(summary, detail).or_at(span.as_ref()));
    }
    let mut chains = Graph::default();
    for statement in moves {
        chains.add(by_source.get(&(&statement.module, &statement.to, is_whole(statement))).copied());
    }
    for members in chains.cycles().iter().filter(|members| members.len() > 1) {
        let sources: Vec<_> = members.iter().map(|&index| moves[index].from.to_string()).collect();
        let detail = format!("The moves of {} form a cycle, so they have no end. Remove one.", sources.join(", "));
        problems.push(
            Diagnostic::error("Cyclic dependency in move statements", detail).or_at(moves[members[0]].span.as_ref()),
        );
    }
    problems
}

/// Compares the moves of different modules, which can be done only once the `instances` of each module are known.
pub(crate) fn check_across_modules(
    moves: &[Move],
    instances: impl Fn(&ModulePath) -> Vec<ModuleInstance>,
) -> Diagnostics {
    if moves.iter().all(|statement| statement.module == moves[0].module) {
        return Diagnostics::new();
    }
    let mut from_root = Vec::new();
    for Move { module, from, to, span } in moves {
        for instance in instances(module) {
            let [from, to] = [from, to].map(|end| TargetAddr {
                module: instance.iter().chain(end.module.iter()).cloned().collect(),
                resource: end.resource.clone(),
            });
            from_root.push(Move { module: ModulePath::root(), from, to, span: span.clone() });
        }
    }
    check(&from_root)
}
