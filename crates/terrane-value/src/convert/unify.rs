//! Finding one type that several types convert to.

use std::cmp::Ordering;
use std::collections::{HashSet, VecDeque};

use super::{Mode, convertible, members};
use crate::Type;

/// The most specific type that all of `types` convert to, as the branches of a conditional do.
pub fn unify(types: &[Type]) -> Option<Type> {
    unify_with(&types.iter().collect::<Vec<_>>(), Mode::Fallible)
}

pub(super) fn unify_with(types: &[&Type], mode: Mode) -> Option<Type> {
    let first = *types.first()?;
    if types.iter().all(|ty| *ty == first) {
        return Some(first.clone());
    }
    let mut seen = HashSet::new();
    let types: Vec<&Type> = types.iter().copied().filter(|ty| seen.insert(*ty)).collect();
    let mut kinds: Vec<_> = types.iter().filter(|ty| ***ty != Type::Dynamic).map(|ty| ty.kind()).collect();
    kinds.sort_unstable();
    kinds.dedup();
    let accepted = |candidate: &Type| types.iter().all(|ty| convertible(ty, candidate, mode));

    match kinds.as_slice() {
        ["list" | "set" | "map" | "tuple" | "object"] if seen.contains(&Type::Dynamic) => Some(Type::Dynamic),
        ["list" | "set" | "map"] => {
            let element = unify_with(&types.iter().filter_map(|ty| ty.element()).collect::<Vec<_>>(), mode)?;
            Some(first.map_element(|_| element)).filter(accepted)
        }
        ["tuple" | "object"] if types.iter().all(|ty| same_shape(ty, first)) => {
            Some(memberwise(&types, mode)?).filter(accepted).or_else(|| as_collection(&types, mode))
        }
        ["tuple" | "object"] => as_collection(&types, mode),
        ["list", "tuple"] | ["map", "object"] => {
            let (structures, mut others): (Vec<&Type>, Vec<&Type>) =
                types.iter().partition(|ty| matches!(ty, Type::Tuple(_) | Type::Object(_)));
            let collection = as_collection(&structures, mode);
            let merged = collection.as_ref().and_then(|collection| {
                others.push(collection);
                unify_with(&others, mode).filter(Type::is_collection)
            });
            merged.or_else(|| by_preference(&types).find(|ty| accepted(ty)).cloned())
        }
        _ if kinds.contains(&"tuple") && kinds.contains(&"object") => None,
        _ => by_preference(&types).find(|ty| accepted(ty)).cloned(),
    }
}

/// Whether two tuples have one length, or two objects the same attribute names.
fn same_shape(a: &Type, b: &Type) -> bool {
    match (a, b) {
        (Type::Tuple(a), Type::Tuple(b)) => a.len() == b.len(),
        (Type::Object(a), Type::Object(b)) => a.attributes.keys().eq(b.attributes.keys()),
        _ => false,
    }
}

/// Unifies tuples or objects of one shape, member by member.
fn memberwise(types: &[&Type], mode: Mode) -> Option<Type> {
    let rows: Vec<_> = types.iter().map(|ty| members(ty)).collect();
    let column = |index: usize| unify_with(&rows.iter().map(|row| row[index]).collect::<Vec<_>>(), mode);
    let unified = (0..rows.first()?.len()).map(column).collect::<Option<Vec<_>>>()?;
    Some(match types.first()? {
        Type::Object(object) => Type::object(object.attributes.keys().cloned().zip(unified)),
        _ => Type::tuple(unified),
    })
}

/// The list that all these tuples convert to, or the map that all these objects do.
fn as_collection(types: &[&Type], mode: Mode) -> Option<Type> {
    let element = unify_with(&types.iter().flat_map(|ty| members(ty)).collect::<Vec<_>>(), mode)?;
    let collection = if matches!(types.first()?, Type::Tuple(_)) { Type::list(element) } else { Type::map(element) };
    types.iter().all(|ty| convertible(ty, &collection, mode)).then_some(collection)
}

/// The distinct `types` in a topological order of [`preference`], which is only a partial order.
fn by_preference<'a>(types: &[&'a Type]) -> impl Iterator<Item = &'a Type> {
    let better = |a: usize, b: usize| preference(types[a], types[b]).is_lt();
    let all = 0..types.len();
    let mut waiting: Vec<_> = all.clone().map(|b| all.clone().filter(|&a| better(a, b)).count()).collect();
    let mut ready: VecDeque<_> = all.clone().filter(|&index| waiting[index] == 0).collect();
    std::iter::from_fn(move || {
        let next = ready.pop_front()?;
        for other in all.clone().filter(|&other| better(next, other)) {
            waiting[other] -= 1;
            if waiting[other] == 0 {
                ready.push_back(other);
            }
        }
        Some(types[next])
    })
}

/// `Less` if `a` is the better type to convert both to, and `Equal` if neither is.
fn preference(a: &Type, b: &Type) -> Ordering {
    let wins = |a: &Type, b: &Type| {
        matches!(
            (a, b),
            (Type::String, Type::Number | Type::Bool)
                | (Type::List(_), Type::Tuple(_) | Type::Set(_))
                | (Type::Tuple(_), Type::Set(_))
                | (Type::Map(_), Type::Object(_))
        ) || (*a != Type::Dynamic && *b == Type::Dynamic)
    };
    match (a, b) {
        (Type::List(a), Type::List(b)) | (Type::Set(a), Type::Set(b)) | (Type::Map(a), Type::Map(b)) => {
            preference(a, b)
        }
        _ if same_shape(a, b) => {
            let orders: Vec<_> = members(a).into_iter().zip(members(b)).map(|(a, b)| preference(a, b)).collect();
            orders.contains(&Ordering::Greater).cmp(&orders.contains(&Ordering::Less))
        }
        _ => wins(b, a).cmp(&wins(a, b)),
    }
}
