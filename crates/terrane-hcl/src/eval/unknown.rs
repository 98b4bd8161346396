//! What can be said of a result that is not known yet.

use std::ops::Bound;

use terrane_model::value::{Data, Number, Type, Value};

/// OpenTofu keeps no more of a known prefix than this, so no more can decide a `count`.
const MAX_PREFIX: usize = 128;

pub(crate) fn not_null(ty: Type) -> Value {
    Value::unknown(ty).refine_not_null()
}

pub(super) fn could_be_null(value: &Value) -> bool {
    match value.data() {
        Data::Unknown(_, refinements) => !refinements.is_not_null(),
        _ => value.is_null(),
    }
}

pub(super) fn starting_with(prefix: &str) -> Value {
    not_null(Type::String).refine_prefix(&prefix[..prefix.floor_char_boundary(MAX_PREFIX)])
}

pub(super) fn as_long_as(ty: Type, other: &Value) -> Value {
    not_null(ty).refine_length(other.length_bounds())
}

/// A value of type `ty` that will be `a` or `b`.
pub(super) fn either(a: &Value, b: &Value, ty: Type) -> Value {
    if a.is_null() && b.is_null() {
        return Value::null(ty);
    }
    let value = if could_be_null(a) || could_be_null(b) { Value::unknown(ty) } else { not_null(ty) };
    match a.ty() {
        ty if ty != b.ty() => value,
        Type::Number => {
            let a = a.number_bounds();
            let b = b.number_bounds();
            value.refine_bounds(looser(a.0, b.0, Number::lt), looser(a.1, b.1, Number::gt))
        }
        _ => {
            let a = a.length_bounds();
            let b = b.length_bounds();
            value.refine_length(*a.start().min(b.start())..=*a.end().max(b.end()))
        }
    }
}

/// The bound that admits more, where `beyond` says whether one number is further out than another.
fn looser(a: Bound<&Number>, b: Bound<&Number>, beyond: fn(&Number, &Number) -> bool) -> Bound<Number> {
    match (a, b) {
        (Bound::Unbounded, _) | (_, Bound::Unbounded) => Bound::Unbounded,
        (Bound::Included(x) | Bound::Excluded(x), Bound::Included(y) | Bound::Excluded(y)) => {
            if beyond(x, y) || (x == y && matches!(a, Bound::Included(_))) { a.cloned() } else { b.cloned() }
        }
    }
}
