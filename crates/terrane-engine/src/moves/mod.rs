//! Gives stored objects their new addresses, before anything is evaluated.

mod check;
mod dependencies;

use std::collections::{BTreeMap, HashMap, HashSet};

use terrane_model::{
    Diagnostic, Diagnostics, InstanceAddr, InstanceKey, Mode, ModulePath, ModuleStep, Move, ObjectAddr, Outline,
    Repetition, State, TargetAddr,
};

pub(crate) use self::check::{check, check_across_modules};
use crate::structure::Structure;

/// What moving did to a state.
#[derive(Default)]
pub(crate) struct Moved {
    /// The old address of each instance that moved, by its new one.
    pub(crate) origins: HashMap<InstanceAddr, InstanceAddr>,
    pub(crate) warnings: Diagnostics,
}

/// Moves the objects of `state`. One whose new address is taken stays where it is.
pub(crate) fn apply(outline: &Outline, structure: &Structure, state: &mut State) -> Moved {
    let mover = Mover::new(outline, structure);
    let mut relocations: Vec<(InstanceAddr, InstanceAddr, usize)> = Vec::new();
    for instance in state.objects.keys().map(|addr| &addr.instance) {
        let (destination, move_count) = mover.destination(instance);
        if destination != *instance && relocations.last().is_none_or(|(last, ..)| last != instance) {
            relocations.push((instance.clone(), destination, move_count));
        }
    }
    let mut moved = Moved::default();
    if relocations.is_empty() {
        return moved;
    }

    // If two instances would end at one address, the one with fewer moves gets it. An instance that is blocked stays
    // where it is, and may block another in turn, so this repeats until nothing changes.
    relocations.sort_by_key(|(_, _, move_count)| *move_count);
    let mut blocked = Vec::new();
    loop {
        let leaving: HashSet<_> = relocations.iter().map(|(from, ..)| from.clone()).collect();
        let mut taken: HashSet<_> = state.objects.keys().map(|addr| &addr.instance).cloned().collect();
        taken.retain(|instance| !leaving.contains(instance));
        let before = blocked.len();
        blocked.extend(relocations.extract_if(.., |(_, to, _)| !taken.insert(to.clone())));
        if blocked.len() == before {
            break;
        }
    }
    moved.warnings.extend(blocked.iter().map(|(from, to, _)| {
        Diagnostic::warning(
            "Unresolved resource instance address changes",
            format!(
                "{from} cannot move to {to}, which already has an object. It stays where it is, so the plan may \
                 destroy it. Decide which of the two to keep before you apply."
            ),
        )
    }));

    let destinations: HashMap<_, _> = relocations.into_iter().map(|(from, to, _)| (from, to)).collect();
    let relocate = |addr: ObjectAddr| match destinations.get(&addr.instance) {
        Some(to) => ObjectAddr { instance: to.clone(), ..addr },
        None => addr,
    };
    let objects = std::mem::take(&mut state.objects).into_iter().map(|(addr, object)| (relocate(addr), object));
    state.objects = objects.collect::<BTreeMap<_, _>>();
    moved.origins = destinations.into_iter().map(|(from, to)| (to, from)).collect();
    dependencies::follow_moves(state, &moved.origins, structure);
    moved
}

/// The module, from the root, that one end of a move names or lies in.
pub(crate) fn module_of(statement: &Move, end: &TargetAddr) -> ModulePath {
    statement.module.iter().chain(end.module.iter().map(|step| &step.name)).cloned().collect()
}

/// Whether every instance moves and keeps its key.
pub(crate) fn is_whole(statement: &Move) -> bool {
    statement.from.last_key().is_none() && statement.to.last_key().is_none()
}

/// Works out the new address of each stored instance.
struct Mover<'a> {
    outline: &'a Outline,
    structure: &'a Structure,
    /// The most specific first, so that a resource leaves a module before the module moves.
    statements: Vec<&'a Move>,
}

impl<'a> Mover<'a> {
    fn new(outline: &'a Outline, structure: &'a Structure) -> Self {
        let mut statements: Vec<_> = outline.moves.iter().collect();
        statements.sort_by_key(|m| {
            std::cmp::Reverse((m.module.len() + m.from.module.len(), m.from.resource.is_some(), !is_whole(m)))
        });
        Self { outline, structure, statements }
    }

    /// Where an instance ends up, and after how many `moved` blocks. Like OpenTofu, it also makes the moves that are
    /// implied when a resource or a module gains or loses `count`.
    fn destination(&self, original: &InstanceAddr) -> (InstanceAddr, usize) {
        let mut addr = original.clone();
        if let Some(resource) = self.structure.block(&original.block()).and_then(|node| self.outline[node].resource())
            && !self.statements.iter().any(|statement| mentions_resource(statement, original))
        {
            addr.key = implied_key(resource.repetition, &addr.key);
        }
        let mut used = Vec::new();
        addr = self.follow(addr, &mut used);
        let steps = addr.module.iter().enumerate().map(|(depth, step)| {
            let path: ModulePath = addr.module[..=depth].iter().map(|step| step.name.clone()).collect();
            let here = &addr.module[..=depth];
            let unmoved =
                original.module.starts_with(here) && !self.statements.iter().any(|it| mentions_module(it, here));
            let Some(call) = self.outline.modules.get(&path) else { return step.clone() };
            if !unmoved {
                return step.clone();
            }
            let implied = ModuleStep { name: step.name.clone(), key: implied_key(call.repetition, &step.key) };
            if implied == *step {
                return implied;
            }
            // No move is implied to an address that a `moved` block gives to another instance.
            let there = [&addr.module[..depth], std::slice::from_ref(&implied)].concat();
            if self.statements.iter().any(|it| moves_module_to(it, &there)) { step.clone() } else { implied }
        });
        addr.module = steps.collect();
        (self.follow(addr, &mut used), used.len())
    }

    /// Follows a chain of `moved` blocks. Each applies at most once, so that a cycle ends; `used` has those that did.
    fn follow(&self, mut addr: InstanceAddr, used: &mut Vec<usize>) -> InstanceAddr {
        loop {
            let mut unused = self.statements.iter().enumerate().filter(|(index, _)| !used.contains(index));
            let Some((index, next)) = unused.find_map(|(i, statement)| Some((i, rewrite(statement, &addr)?))) else {
                return addr;
            };
            used.push(index);
            addr = next;
        }
    }
}

/// Whether an end of the move names the resource of `instance`, in that instance of its module. No move is implied
/// there.
fn mentions_resource(statement: &Move, instance: &InstanceAddr) -> bool {
    let is_end = |end: &TargetAddr| {
        end.resource.as_ref().is_some_and(|(resource, _)| *resource == instance.resource)
            && below(statement, &instance.module) == Some(&end.module[..])
    };
    is_end(&statement.from) || is_end(&statement.to)
}

/// The steps of `module` below the module that holds the `moved` block, if it lies there.
fn below<'a>(statement: &Move, module: &'a [ModuleStep]) -> Option<&'a [ModuleStep]> {
    let (base, rest) = module.split_at_checked(statement.module.len())?;
    base.iter().map(|step| &step.name).eq(statement.module.iter()).then_some(rest)
}

/// Whether an end of the move names the module instance `module`, or lies directly in it.
fn mentions_module(statement: &Move, module: &[ModuleStep]) -> bool {
    let Some(rest) = below(statement, module) else { return false };
    let is_end = |end: &TargetAddr| match (rest.split_last(), end.module.split_last()) {
        (Some((step, parents)), Some((call, callers))) if end.resource.is_none() && is_whole(statement) => {
            step.name == call.name && parents == callers
        }
        _ => rest == &end.module[..],
    };
    is_end(&statement.from) || is_end(&statement.to)
}

/// Whether the move takes one instance of a module to `module`.
fn moves_module_to(statement: &Move, module: &[ModuleStep]) -> bool {
    statement.to.resource.is_none()
        && !is_whole(statement)
        && below(statement, module) == Some(&statement.to.module[..])
}

/// The key after an implied move: a single instance becomes `[0]` when its block gains `count`, and the other way
/// round.
fn implied_key(repetition: Repetition, key: &InstanceKey) -> InstanceKey {
    match (repetition, key) {
        (Repetition::Count, InstanceKey::None) => InstanceKey::Int(0),
        (Repetition::Single | Repetition::Enabled, InstanceKey::Int(0)) => InstanceKey::None,
        _ => key.clone(),
    }
}

/// The address that `statement` moves `addr` to, if it applies to `addr`.
fn rewrite(statement: &Move, addr: &InstanceAddr) -> Option<InstanceAddr> {
    let Move { module, from, to, .. } = statement;
    if !addr.module.is_under(module) {
        return None;
    }
    let (base, rest) = addr.module.split_at_checked(module.len())?;
    let new_key = |key: &InstanceKey| {
        if is_whole(statement) { Some(key.clone()) } else { (key == from.last_key()).then(|| to.last_key().clone()) }
    };
    match (&from.resource, &to.resource) {
        (Some((old, _)), Some((new, _))) if *old == addr.resource && rest == &from.module[..] => {
            let module = base.iter().chain(to.module.iter()).cloned().collect();
            let allowed = old.mode == new.mode && old.mode != Mode::Ephemeral;
            allowed.then_some(InstanceAddr { module, resource: new.clone(), key: new_key(&addr.key)? })
        }
        (None, None) => {
            let ((old, old_parents), (new, new_parents)) = (from.module.split_last()?, to.module.split_last()?);
            let (call, below) = rest.strip_prefix(old_parents)?.split_first().filter(|(c, _)| c.name == old.name)?;
            let call = ModuleStep { name: new.name.clone(), key: new_key(&call.key)? };
            let module = base.iter().chain(new_parents).chain([&call]).chain(below).cloned().collect();
            Some(InstanceAddr { module, ..addr.clone() })
        }
        _ => None,
    }
}
