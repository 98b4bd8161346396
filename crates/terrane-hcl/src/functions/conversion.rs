//! Functions that change a value's type or marks.

use terrane_model::value::{Marks, Type, Value};

use super::function::{Call, CallError, Function, Group, Outcome, any, bad_argument, failed};

pub(super) fn functions() -> Group {
    let to = |returns| Function::generic([any("v").null().untyped().marked()], returns, convert).nullable();
    let remark = |body| Function::generic([any("value").raw()], |args| Ok(args[0].ty()), body).nullable();
    let removed = |refuse| Function::generic([], refuse, |call| call.unknown()).rest(any("vals").raw());
    vec![
        ("tobool", to(|args| target(&args[0], Type::Bool))),
        ("tonumber", to(|args| target(&args[0], Type::Number))),
        ("tostring", to(|args| target(&args[0], Type::String))),
        ("tolist", to(|args| target(&args[0], Type::list(Type::Dynamic)))),
        ("toset", to(|args| target(&args[0], Type::set(Type::Dynamic)))),
        ("tomap", to(|args| target(&args[0], Type::map(Type::Dynamic)))),
        ("list", removed(|_| Err(failed("the \"list\" function no longer exists; write tolist([ ... ]) instead")))),
        ("map", removed(|_| Err(failed("the \"map\" function no longer exists; write tomap({ ... }) instead")))),
        ("sensitive", remark(|call| Ok(call.args[0].clone().with_marks(Marks::SENSITIVE)))),
        ("nonsensitive", remark(|call| Ok(without_mark(&call.args[0], Marks::SENSITIVE)))),
        ("ephemeralasnull", remark(|call| Ok(ephemeral_as_null(&call.args[0])))),
        ("issensitive", Function::new([any("value").null().untyped().marked()], Type::Bool, is_sensitive)),
    ]
}

fn target(value: &Value, wanted: Type) -> Outcome<Type> {
    if value.ty().converts_to(&wanted) {
        Ok(wanted)
    } else {
        Err(bad_argument(0, format!("cannot convert {} to {}", value.ty(), wanted.constraint_name())))
    }
}

fn convert(call: &Call<'_>) -> Outcome {
    call.args[0].convert(&call.ty).map_err(|error| {
        let reason = match call.ty {
            Type::Bool => format!("cannot convert {} to bool; it must be \"true\" or \"false\"", call.quoted(0)),
            Type::Number => format!("cannot convert {} to number; it must be written in decimal", call.quoted(0)),
            _ => format!("cannot convert {} to {}: {}", call.args[0].ty(), call.ty.constraint_name(), error.message),
        };
        CallError::unconverted(0, &error, reason)
    })
}

fn is_sensitive(call: &Call<'_>) -> Outcome {
    Ok(call.args[0].marks().contains(Marks::SENSITIVE).into())
}

fn without_mark(value: &Value, mark: Marks) -> Value {
    value.clone().unmarked().with_marks(value.marks().without(mark))
}

fn ephemeral_as_null(value: &Value) -> Value {
    let kept = value.marks().without(Marks::EPHEMERAL);
    if !value.is_known() {
        Value::unknown(value.ty()).with_marks(kept)
    } else if kept != value.marks() {
        Value::null(value.ty()).with_marks(kept)
    } else {
        value.map_children(ephemeral_as_null)
    }
}
