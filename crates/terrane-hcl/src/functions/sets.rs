//! Functions on sets.

use terrane_model::value::{MAX_SIZE, Marks, Type, Value, unify};

use super::function::{Call, Function, Group, Outcome, Parameter, any, bad_argument, failed};
use super::lists::has_known_length;
use crate::limits::{Excess, check_element_count};

pub(super) fn functions() -> Group {
    let set = |name| Parameter::new(name, Type::set(Type::Dynamic));
    let variadic = |body| Function::generic([set("first_set")], common_type, body).rest(set("other_sets"));
    vec![
        ("setunion", variadic(union)),
        ("setintersection", variadic(|call| filter(call, true))),
        ("setsubtract", Function::generic([set("a"), set("b")], common_type, |call| filter(call, false))),
        ("setproduct", Function::generic([], product_type, product).rest(any("sets").unknown().marked())),
    ]
}

fn common_type(args: &[Value]) -> Outcome<Type> {
    let undecided = Type::set(Type::Dynamic);
    let deciding = args.iter().filter(|arg| arg.elements() != Some(&[]) || arg.ty() != undecided);
    let types: Vec<_> = deciding.map(Value::ty).collect();
    let common = if types.is_empty() { Some(undecided) } else { unify(&types) };
    common.ok_or_else(|| failed("given sets must all have compatible element types"))
}

fn converted(call: &Call<'_>) -> Outcome<Vec<Value>> {
    let convert = |(index, arg): (usize, &Value)| arg.convert(&call.ty).map_err(|e| bad_argument(index, e.message));
    call.args.iter().enumerate().map(convert).collect()
}

fn union(call: &Call<'_>) -> Outcome {
    let sets = converted(call)?;
    Ok(sets[0].with_elements(sets.iter().filter_map(Value::elements).flatten().cloned().collect()))
}

/// The elements of the first set that are in all the others, or in none of them.
fn filter(call: &Call<'_>, in_others: bool) -> Outcome {
    if !call.args.iter().all(Value::is_wholly_known) {
        return call.unknown();
    }
    let sets = converted(call)?;
    let kept = |item: &&Value| sets[1..].iter().all(|set| set.has_element(item).as_bool() == Some(in_others));
    Ok(sets[0].with_elements(sets[0].elements().unwrap_or_default().iter().filter(kept).cloned().collect()))
}

fn product_type(args: &[Value]) -> Outcome<Type> {
    if args.len() < 2 {
        return Err(failed("at least two arguments are required"));
    }
    let element = |(index, arg): (usize, &Value)| match arg.ty() {
        Type::List(element) | Type::Set(element) => Ok(Type::clone(&element)),
        Type::Tuple(types) if types.is_empty() => Ok(Type::Dynamic),
        Type::Tuple(types) => unify(&types).ok_or_else(|| bad_argument(index, "all elements must be of the same type")),
        _ => Err(bad_argument(index, "a set or a list is required")),
    };
    let row = Type::tuple(args.iter().enumerate().map(element).collect::<Outcome<Vec<_>>>()?);
    Ok(if args.iter().any(|arg| matches!(arg.ty(), Type::Set(_))) { Type::set(row) } else { Type::list(row) })
}

fn product(call: &Call<'_>) -> Outcome {
    let marks: Marks = call.args.iter().map(Value::marks).collect();
    let bounds = call.args.iter().map(Value::length_bounds);
    let (least, most) =
        bounds.fold((1, 1usize), |(least, most), next| (least.min(*next.start()), most.saturating_mul(*next.end())));
    if !call.args.iter().all(has_known_length) {
        // OpenTofu bounds only small products, and a bound here could make known what it leaves unknown.
        let is_small = most <= 2048 && call.args.iter().all(|arg| *arg.length_bounds().end() <= 1024);
        let bounded = if is_small { call.unknown()?.refine_length(least..=most) } else { call.unknown()? };
        return Ok(bounded.with_marks(marks));
    }
    check_element_count(most.saturating_mul(call.args.len()))?;
    // A set writes out each of its elements to sort them, so this cannot wait for the result.
    let share = |(index, arg): (usize, &Value)| arg.size().saturating_mul(most / call.elements(index).len().max(1));
    if call.args.iter().enumerate().map(share).fold(0, usize::saturating_add) > MAX_SIZE {
        return Err(Excess::Size.into());
    }

    let row_type = call.ty.element().unwrap_or(&Type::Dynamic);
    let column = |index: usize| {
        let ty = row_type.at_index(index).unwrap_or(&Type::Dynamic);
        let items =
            call.elements(index).iter().map(|item| item.convert(ty).map_err(|e| bad_argument(index, e.message)));
        items.collect::<Outcome<Vec<_>>>()
    };
    let columns = (0..call.args.len()).map(column).collect::<Outcome<Vec<_>>>()?;
    let rows = (0..most).map(|row| {
        let mut stride = most;
        Value::tuple(columns.iter().map(|column| {
            stride /= column.len();
            column[row / stride % column.len()].clone()
        }))
    });
    Ok(call.unknown()?.with_elements(rows.collect()).with_marks(marks))
}
