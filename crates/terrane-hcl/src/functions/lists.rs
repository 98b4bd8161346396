//! Functions on lists and tuples.

use std::ops::{Bound, Range};

use terrane_model::value::{Data, Marks, Type, Value, unify};

use super::function::{Call, CallError, Function, Group, Outcome, any, bad_argument, failed, integer, list, number};
use super::strings;
use crate::limits::check_gathered_count;

pub(super) fn functions() -> Group {
    let texts = || Type::list(Type::String);
    let lists = |names: [_; 3]| names.map(|name| list(name, Type::Dynamic));
    let alternatives = || any("vals").null().unknown().untyped();
    vec![
        ("alltrue", Function::new([list("list", Type::Bool)], Type::Bool, all_true)),
        ("anytrue", Function::new([list("list", Type::Bool)], Type::Bool, any_true)),
        (
            "chunklist",
            Function::generic(
                [list("list", Type::Dynamic).marked(), number("size").marked()],
                |args| Ok(Type::list(args[0].ty())),
                chunk,
            ),
        ),
        ("coalesce", Function::generic([], coalesce_type, coalesce).rest(alternatives())),
        ("coalescelist", Function::generic([], coalesce_list_type, coalesce_list).rest(alternatives())),
        ("compact", Function::new([list("list", Type::String)], texts(), compact)),
        ("concat", Function::generic([], concat_type, concat).rest(any("seqs").marked())),
        ("contains", Function::new([any("list"), any("value")], Type::Bool, contains)),
        ("distinct", Function::generic([list("list", Type::Dynamic)], |args| Ok(args[0].ty()), distinct)),
        ("element", Function::generic([any("list").marked(), number("index")], element_type, element).nullable()),
        ("flatten", Function::new([any("list").marked()], Type::Dynamic, flatten)),
        ("index", Function::new([any("list"), any("value")], Type::Number, index)),
        ("length", Function::new([any("value").unknown().untyped().marked()], Type::Number, length)),
        ("matchkeys", Function::generic(lists(["values", "keys", "searchset"]), match_keys_type, match_keys)),
        ("one", Function::generic([any("list")], one_type, one).nullable()),
        ("reverse", Function::generic([any("list").marked()], reverse_type, reverse)),
        (
            "slice",
            Function::generic([any("list").marked(), number("start_index"), number("end_index")], slice_type, slice),
        ),
        ("sort", Function::new([list("list", Type::String).unknown()], texts(), sort)),
    ]
}

pub(super) fn is_sequence(ty: &Type) -> bool {
    matches!(ty, Type::List(_) | Type::Set(_) | Type::Tuple(_))
}

pub(super) fn has_known_length(value: &Value) -> bool {
    let bounds = value.length_bounds();
    value.is_known() && bounds.start() == bounds.end()
}

/// A list if `ty` is a list type, and otherwise a tuple.
pub(super) fn sequence(ty: &Type, items: impl IntoIterator<Item = Value>) -> Value {
    match ty.element() {
        Some(element) => Value::list(element.clone(), items),
        None => Value::tuple(items),
    }
}

fn not_a_list(index: usize, ty: &Type) -> CallError {
    let hint = if let Type::Set(_) = ty { "; convert it with tolist if its order does not matter" } else { "" };
    bad_argument(index, format!("a list or tuple is required, not {ty}{hint}"))
}

fn all_true(call: &Call<'_>) -> Outcome {
    match call.elements(0).iter().find(|item| item.as_bool() != Some(true)) {
        Some(item) if !item.is_known() => call.unknown(),
        other => Ok(other.is_none().into()),
    }
}

fn any_true(call: &Call<'_>) -> Outcome {
    let found = call.elements(0).iter().any(|item| item.as_bool() == Some(true));
    if found || call.args[0].is_wholly_known() { Ok(found.into()) } else { call.unknown() }
}

fn chunk(call: &Call<'_>) -> Outcome {
    let size = usize::try_from(call.integer(1)?).map_err(|_| bad_argument(1, "it must not be negative"))?;
    let ty = call.args[0].ty();
    let chunks = call.elements(0).chunks(if size == 0 { usize::MAX } else { size });
    let chunks = chunks.map(|chunk| sequence(&ty, chunk.iter().cloned()));
    Ok(sequence(&call.ty, chunks).with_marks(call.args[0].marks() | call.args[1].marks()))
}

fn coalesce_type(args: &[Value]) -> Outcome<Type> {
    unify(&args.iter().map(Value::ty).collect::<Vec<_>>())
        .ok_or_else(|| failed("all arguments must have the same type"))
}

fn coalesce(call: &Call<'_>) -> Outcome {
    for (index, arg) in call.args.iter().enumerate() {
        let arg = arg.convert(&call.ty).map_err(|error| CallError::unconverted(index, &error, &error.message))?;
        if !arg.is_known() {
            return call.unknown();
        }
        if !arg.is_null() && arg.as_str() != Some("") {
            return Ok(arg);
        }
    }
    Err(failed("no non-null, non-empty-string arguments"))
}

fn coalesce_list_type(args: &[Value]) -> Outcome<Type> {
    let first = args.first().ok_or_else(|| failed("at least one argument is required"))?.ty();
    for (index, arg) in args.iter().enumerate() {
        match arg.ty() {
            _ if !arg.is_known() => return Ok(Type::Dynamic),
            Type::List(_) | Type::Tuple(_) => {}
            other => return Err(not_a_list(index, &other)),
        }
    }
    Ok(if args.iter().all(|arg| arg.ty() == first) { first } else { Type::Dynamic })
}

fn coalesce_list(call: &Call<'_>) -> Outcome {
    match call.args.iter().find(|arg| !arg.is_known() || arg.elements().is_some_and(|items| !items.is_empty())) {
        Some(arg) if arg.is_known() => Ok(arg.clone()),
        Some(_) => call.unknown(),
        None => Err(failed("no non-null, non-empty arguments")),
    }
}

fn compact(call: &Call<'_>) -> Outcome {
    if !call.args[0].is_wholly_known() {
        return call.unknown();
    }
    let kept = call.elements(0).iter().filter(|item| item.as_str().is_some_and(|text| !text.is_empty()));
    Ok(Value::list(Type::String, kept.cloned()))
}

fn concat_type(args: &[Value]) -> Outcome<Type> {
    if args.is_empty() {
        return Err(failed("at least one argument is required"));
    }
    let types: Vec<_> = args.iter().map(Value::ty).collect();
    if types.iter().all(|ty| matches!(ty, Type::List(_)))
        && let Some(common) = unify(&types)
    {
        return Ok(common);
    }
    let mut elements = Vec::new();
    for (index, (arg, ty)) in args.iter().zip(&types).enumerate() {
        match (ty, arg.elements()) {
            (Type::Tuple(types), _) => elements.extend(types.iter().cloned()),
            (Type::List(_), Some(items)) => elements.extend(items.iter().map(Value::ty)),
            (Type::List(_), None) => return Ok(Type::Dynamic),
            _ => return Err(not_a_list(index, ty)),
        }
    }
    Ok(Type::tuple(elements))
}

fn concat(call: &Call<'_>) -> Outcome {
    let target = if call.ty.is_collection() { &call.ty } else { &Type::Dynamic };
    let mut items = Vec::new();
    for (index, arg) in call.args.iter().enumerate() {
        let arg = arg.convert(target).map_err(|error| CallError::unconverted(index, &error, &error.message))?;
        items.extend_from_slice(arg.elements().unwrap_or_default());
    }
    Ok(sequence(&call.ty, items).with_marks(call.args.iter().map(Value::marks).collect()))
}

fn contains(call: &Call<'_>) -> Outcome {
    let within = &call.args[0];
    let wanted = &call.args[1];
    if matches!(within.data(), Data::Set(_)) && within.is_wholly_known() && wanted.is_wholly_known() {
        return Ok(within.has_element(wanted));
    }
    let mut undecided = false;
    for item in within.elements().ok_or_else(|| bad_argument(0, "a list, tuple or set is required"))? {
        match wanted.equals(item).as_bool() {
            Some(true) => return Ok(true.into()),
            answer => undecided |= answer.is_none(),
        }
    }
    if undecided { call.unknown() } else { Ok(false.into()) }
}

fn distinct(call: &Call<'_>) -> Outcome {
    if call.args[0].is_wholly_known() {
        Ok(sequence(&call.ty, Value::distinct(call.elements(0))))
    } else {
        call.unknown()
    }
}

/// The second argument as an index that wraps around a sequence of `length` elements.
fn wrapped_index(args: &[Value], length: usize) -> Outcome<usize> {
    let index = integer(args, 1)?.checked_rem_euclid(length as i64);
    index.map(|index| index as usize).ok_or_else(|| failed("cannot use element function with an empty list"))
}

fn element_type(args: &[Value]) -> Outcome<Type> {
    match args[0].ty() {
        Type::List(element) => Ok(Type::clone(&element)),
        Type::Tuple(_) if !args[1].is_known() => Ok(Type::Dynamic),
        Type::Tuple(types) => Ok(types[wrapped_index(args, types.len())?].clone()),
        other => Err(not_a_list(0, &other)),
    }
}

fn element(call: &Call<'_>) -> Outcome {
    let items = call.elements(0);
    Ok(items[wrapped_index(&call.args, items.len())?].clone().with_marks(call.args[0].marks()))
}

fn flatten(call: &Call<'_>) -> Outcome {
    /// Returns whether all the lengths were known.
    fn collect(nested: &Value, flat: &mut Vec<Value>, marks: &mut Marks) -> Outcome<bool> {
        check_gathered_count(flat.len())?;
        *marks |= nested.marks();
        let mut known = has_known_length(nested);
        for item in nested.elements().unwrap_or_default() {
            if item.elements().is_some() || (!item.is_known() && (item.is_untyped() || is_sequence(&item.ty()))) {
                known &= collect(item, flat, marks)?;
            } else {
                flat.push(item.clone());
            }
        }
        Ok(known)
    }
    if call.args[0].elements().is_none() {
        return Err(bad_argument(0, "can only flatten lists, sets and tuples"));
    }
    let mut flat = Vec::new();
    let mut marks = Marks::NONE;
    let known = collect(&call.args[0], &mut flat, &mut marks)?;
    Ok(if known { Value::tuple(flat) } else { Value::dynamic() }.with_marks(marks))
}

fn index(call: &Call<'_>) -> Outcome {
    let (Data::List(items) | Data::Tuple(items)) = call.args[0].data() else {
        return Err(not_a_list(0, &call.args[0].ty()));
    };
    let mut answers = items.iter().map(|item| item.equals(&call.args[1]).as_bool()).enumerate();
    match answers.find(|(_, equal)| *equal != Some(false)) {
        Some((index, Some(_))) => Ok(Value::number(index)),
        Some((_, None)) => call.unknown(),
        None => Err(failed("item not found")),
    }
}

fn length(call: &Call<'_>) -> Outcome {
    let value = &call.args[0];
    let length = match value.data() {
        Data::String(text) => Value::number(strings::length(text)),
        Data::Unknown(Type::String, refinements) => {
            let least = Bound::Included(strings::length(refinements.prefix()).into());
            Value::unknown(Type::Number).refine_bounds(least, Bound::Unbounded)
        }
        Data::Unknown(Type::Dynamic, _) => Value::unknown(Type::Number),
        Data::Bool(_) | Data::Number(_) | Data::Unknown(Type::Bool | Type::Number, _) => {
            return Err(failed("argument must be a string, a collection type, or a structural type"));
        }
        _ => value.length(),
    };
    Ok(length.with_marks(value.marks()))
}

fn key_list_type(args: &[Value]) -> Outcome<Type> {
    unify(&[args[1].ty(), args[2].ty()]).ok_or_else(|| failed("keys and searchset must be of the same type"))
}

fn match_keys_type(args: &[Value]) -> Outcome<Type> {
    key_list_type(args).map(|_| args[0].ty())
}

fn match_keys(call: &Call<'_>) -> Outcome {
    if call.elements(0).len() != call.elements(1).len() {
        return Err(failed("length of keys and values should be equal"));
    }
    if call.elements(2).is_empty() {
        return Ok(sequence(&call.ty, []));
    }
    // OpenTofu answers with an empty list if only `searchset` has unknowns, and then contradicts that at apply.
    if !call.args.iter().all(Value::is_wholly_known) {
        return call.unknown();
    }
    let ty = key_list_type(&call.args)?;
    let convert = |index: usize| {
        call.args[index].convert(&ty).map_err(|error| CallError::unconverted(index, &error, &error.message))
    };
    let keys = convert(1)?;
    let wanted = convert(2)?;
    let wanted = Value::set(Type::Dynamic, wanted.elements().unwrap_or_default().iter().cloned());
    let pairs = call.elements(0).iter().zip(keys.elements().unwrap_or_default());
    let matching = pairs.filter(|(_, key)| wanted.has_element(key).as_bool() == Some(true));
    Ok(sequence(&call.ty, matching.map(|(value, _)| value.clone())))
}

fn more_than_one() -> CallError {
    bad_argument(0, "must be a list, set, or tuple value with either zero or one elements")
}

fn one_type(args: &[Value]) -> Outcome<Type> {
    match args[0].ty() {
        Type::List(element) | Type::Set(element) => Ok(Type::clone(&element)),
        Type::Tuple(types) if types.len() <= 1 => Ok(types.first().cloned().unwrap_or(Type::Dynamic)),
        _ => Err(more_than_one()),
    }
}

fn one(call: &Call<'_>) -> Outcome {
    match call.elements(0) {
        [] => Ok(Value::null(call.ty.clone())),
        [only] => Ok(only.clone()),
        _ if has_known_length(&call.args[0]) => Err(more_than_one()),
        _ => call.unknown(),
    }
}

fn reverse_type(args: &[Value]) -> Outcome<Type> {
    match args[0].ty() {
        Type::Tuple(types) => Ok(Type::tuple(types.iter().rev().cloned())),
        Type::List(element) | Type::Set(element) => Ok(Type::List(element)),
        other => Err(not_a_list(0, &other)),
    }
}

fn reverse(call: &Call<'_>) -> Outcome {
    let reversed = if has_known_length(&call.args[0]) {
        sequence(&call.ty, call.elements(0).iter().rev().cloned())
    } else {
        call.unknown()?
    };
    Ok(reversed.with_marks(call.args[0].marks()))
}

/// The indices of a slice, if both are known.
fn slice_range(args: &[Value]) -> Outcome<Option<Range<usize>>> {
    let bound = |index: usize| {
        let known = args[index].is_known().then(|| integer(args, index)).transpose()?;
        let within = |bound| usize::try_from(bound).ok().filter(|bound| bound <= args[0].length_bounds().end());
        let outside = || bad_argument(index, "the index must be between zero and the length of the list");
        known.map(|bound| within(bound).ok_or_else(outside)).transpose()
    };
    match bound(1)?.zip(bound(2)?) {
        Some((start, end)) if start > end => Err(bad_argument(1, "start index must not be greater than end index")),
        both => Ok(both.map(|(start, end)| start..end)),
    }
}

fn slice_type(args: &[Value]) -> Outcome<Type> {
    match args[0].ty() {
        list @ Type::List(_) => slice_range(args).map(|_| list),
        Type::Tuple(types) => Ok(slice_range(args)?.map_or(Type::Dynamic, |range| Type::Tuple(types[range].into()))),
        other => Err(not_a_list(0, &other)),
    }
}

fn slice(call: &Call<'_>) -> Outcome {
    let items = &call.elements(0)[slice_range(&call.args)?.unwrap_or_default()];
    Ok(sequence(&call.ty, items.iter().cloned()).with_marks(call.args[0].marks()))
}

fn sort(call: &Call<'_>) -> Outcome {
    if !call.args[0].is_wholly_known() {
        return Ok(call.unknown()?.refine_length(call.args[0].length_bounds()));
    }
    let mut items = call.elements(0).to_vec();
    if let Some(index) = items.iter().position(Value::is_null) {
        return Err(bad_argument(0, format!("element {index} is null, and cannot be sorted")));
    }
    items.sort_by(|a, b| a.as_str().cmp(&b.as_str()));
    Ok(Value::list(Type::String, items))
}
