//! Functions on maps and objects.

use std::collections::BTreeMap;

use terrane_model::value::{Data, Marks, Str, Type, Value};

use super::function::{Call, CallError, Function, Group, Outcome, Parameter, any, bad_argument, failed, list, string};
use super::lists::sequence;

pub(super) fn functions() -> Group {
    let groups = || Type::map(Type::list(Type::String));
    let lookup = Function::generic([any("inputMap").marked(), string("key").marked()], lookup_type, lookup);
    vec![
        (
            "keys",
            Function::generic(
                [any("inputMap").unknown().marked()],
                |args| sequence_type(&args[0], |_| Type::String),
                keys,
            ),
        ),
        ("values", Function::generic([any("mapping").marked()], |args| sequence_type(&args[0], Type::clone), values)),
        ("lookup", lookup.rest(any("default").raw()).nullable()),
        ("merge", Function::generic([], merge_type, merge).rest(any("maps").null().untyped().marked())),
        ("transpose", Function::new([Parameter::new("values", groups())], groups(), transpose)),
        ("zipmap", Function::generic([list("keys", Type::String).marked(), any("values").marked()], zip_type, zip)),
    ]
}

fn not_a_map(index: usize, ty: &Type) -> CallError {
    bad_argument(index, format!("a map or object is required, not {ty}"))
}

/// A map if `ty` is a map type, and otherwise an object.
fn mapping(ty: &Type, entries: impl IntoIterator<Item = (Str, Value)>) -> Value {
    match ty.element() {
        Some(element) => Value::map(element.clone(), entries),
        None => Value::object(entries),
    }
}

/// The type of a sequence with an element for each entry of `map`.
fn sequence_type(map: &Value, element: fn(&Type) -> Type) -> Outcome<Type> {
    match map.ty() {
        Type::Map(ty) => Ok(Type::list(element(&ty))),
        Type::Object(object) => Ok(Type::tuple(object.attributes.values().map(element))),
        other => Err(not_a_map(0, &other)),
    }
}

fn keys(call: &Call<'_>) -> Outcome {
    let keys = match call.args[0].data() {
        Data::Map(entries) | Data::Object(entries) => sequence(&call.ty, entries.keys().cloned().map(Value::from)),
        Data::Unknown(Type::Object(object), _) => Value::tuple(object.attributes.keys().cloned().map(Value::from)),
        _ => call.unknown()?,
    };
    Ok(keys.with_marks(call.args[0].marks()))
}

fn values(call: &Call<'_>) -> Outcome {
    let values = call.args[0].entries().into_iter().flat_map(BTreeMap::values);
    Ok(sequence(&call.ty, values.cloned()).with_marks(call.args[0].marks()))
}

fn lookup_type(args: &[Value]) -> Outcome<Type> {
    if args.len() > 3 {
        return Err(failed("two or three arguments are required"));
    }
    match (args[0].ty(), args.get(2)) {
        (Type::Map(element), Some(default)) if default.convert(&element).is_err_and(|error| error.limit.is_none()) => {
            Err(bad_argument(2, "the default value must have the same type as the map elements"))
        }
        (Type::Map(element), _) => Ok(Type::clone(&element)),
        (Type::Object(object), default) => {
            let found = args[1].as_str().and_then(|key| object.attributes.get(key).cloned().or(default.map(Value::ty)));
            Ok(found.unwrap_or(Type::Dynamic))
        }
        (other, _) => Err(not_a_map(0, &other)),
    }
}

fn lookup(call: &Call<'_>) -> Outcome {
    let found = match (call.args[0].get(call.str(1)), call.args.get(2)) {
        (Some(found), _) => found.clone(),
        (None, Some(default)) => {
            default.convert(&call.ty).map_err(|error| CallError::unconverted(2, &error, &error.message))?
        }
        (None, None) if matches!(call.args[0].data(), Data::Object(_)) => {
            return Err(bad_argument(0, format!("the given object has no attribute {}", call.quoted(1))));
        }
        (None, None) => return Err(failed(format!("lookup failed to find key {}", call.quoted(1)))),
    };
    Ok(found.with_marks(call.args[0].marks() | call.args[1].marks()))
}

fn merge_type(args: &[Value]) -> Outcome<Type> {
    for (index, arg) in args.iter().enumerate() {
        match arg.ty() {
            Type::Dynamic => return Ok(Type::Dynamic),
            Type::Map(_) | Type::Object(_) => {}
            other => return Err(not_a_map(index, &other)),
        }
    }
    if let Some(first) = args.first().map(Value::ty).filter(|first| args.iter().all(|arg| arg.ty() == *first)) {
        return Ok(first);
    }
    // A known result is an object, which works out its own type.
    if args.iter().all(Value::is_known) {
        return Ok(Type::Dynamic);
    }
    let mut attributes = BTreeMap::new();
    for arg in args {
        match arg.data() {
            Data::Unknown(Type::Object(object), _) => attributes.extend(object.attributes.clone()),
            Data::Unknown(..) => return Ok(Type::Dynamic),
            _ => attributes.extend(arg.entries().into_iter().flatten().map(|(key, item)| (key.clone(), item.ty()))),
        }
    }
    Ok(Type::object(attributes))
}

fn merge(call: &Call<'_>) -> Outcome {
    let mut entries = Vec::new();
    let mut marks = Marks::NONE;
    for (index, arg) in call.args.iter().enumerate().filter(|(_, arg)| !arg.is_null()) {
        // After an untyped null, OpenTofu lets an empty list through.
        if arg.entries().is_none() && arg.elements() != Some(&[]) {
            return Err(not_a_map(index, &arg.ty()));
        }
        entries.extend(arg.entries().into_iter().flatten().map(|(key, item)| (key.clone(), item.clone())));
        marks |= arg.marks();
    }
    Ok(mapping(&call.ty, entries).with_marks(marks))
}

fn transpose(call: &Call<'_>) -> Outcome {
    if !call.args[0].is_wholly_known() {
        return call.unknown();
    }
    let mut groups = BTreeMap::<&str, Vec<Value>>::new();
    for (key, members) in call.args[0].entries().into_iter().flatten() {
        let null =
            || bad_argument(0, format!("there is a null under the key {}", call.show(0, format_args!("{key:?}"))));
        for member in members.elements().ok_or_else(null)? {
            groups.entry(member.as_str().ok_or_else(null)?).or_default().push(key.clone().into());
        }
    }
    Ok(mapping(&call.ty, groups.into_iter().map(|(member, keys)| (member.into(), Value::list(Type::String, keys)))))
}

/// The first argument's known keys, of which there must be `count`.
fn zip_keys(args: &[Value], count: usize) -> Outcome<Vec<Str>> {
    let keys = args[0].elements().unwrap_or_default();
    if keys.len() != count {
        return Err(failed(format!("number of keys ({}) does not match number of values ({count})", keys.len())));
    }
    let key = |(index, key): (usize, &Value)| match key.data() {
        Data::String(key) => Ok(key.clone()),
        _ => Err(bad_argument(0, format!("element {index} is null"))),
    };
    keys.iter().enumerate().map(key).collect()
}

fn zip_type(args: &[Value]) -> Outcome<Type> {
    match args[1].ty() {
        Type::List(element) => Ok(Type::Map(element)),
        Type::Tuple(_) if !args[0].is_wholly_known() => Ok(Type::Dynamic),
        Type::Tuple(types) => Ok(Type::object(zip_keys(args, types.len())?.into_iter().zip(types.iter().cloned()))),
        other => Err(bad_argument(1, format!("a list or tuple is required, not {other}"))),
    }
}

fn zip(call: &Call<'_>) -> Outcome {
    if !call.args[0].is_wholly_known() {
        return Ok(call.unknown()?.with_marks(call.args[0].marks() | call.args[1].marks()));
    }
    let entries = zip_keys(&call.args, call.elements(1).len())?.into_iter().zip(call.elements(1).iter().cloned());
    Ok(mapping(&call.ty, entries).with_marks(call.args[0].deep_marks() | call.args[1].marks()))
}
