//! What holds for all values.

use std::ops::Bound;

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use terrane_value::{Marks, Number, Path, Type, Value, json, msgpack};

fn types() -> impl Strategy<Value = Type> {
    prop::sample::select(vec![Type::Bool, Type::Number, Type::String]).prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(Type::list),
            inner.clone().prop_map(Type::set),
            inner.clone().prop_map(Type::map),
            vec(inner.clone(), 0..3).prop_map(Type::tuple),
            btree_map("[a-c]", inner, 0..3).prop_map(Type::object),
        ]
    })
}

fn numbers() -> impl Strategy<Value = Number> {
    prop_oneof![
        any::<i64>().prop_map(Number::from),
        any::<u64>().prop_map(Number::from),
        (-1e9..1e9).prop_filter_map("NaN", Number::from_f64),
        "-?[0-9]{1,30}\\.[0-9]{1,30}e-?[0-9]{1,2}".prop_filter_map("a decimal", |text| text.parse().ok()),
    ]
}

fn unknowns(ty: Type) -> impl Strategy<Value = Value> {
    (any::<[bool; 2]>(), "[a-z]{0,3}", 0..3usize).prop_map(move |([not_null, narrow], prefix, least)| {
        let mut value = Value::unknown(ty.clone());
        if narrow {
            let bounds = (Bound::Excluded(least.into()), Bound::Included(9.into()));
            value = value.refine_exact_prefix(&prefix).refine_length(least..=9).refine_bounds(bounds.0, bounds.1);
        }
        if not_null { value.refine_not_null() } else { value }
    })
}

/// Values of `ty`, with nulls and marks, and with unknowns if `unknown` has any weight.
fn values(ty: Type, unknown: u32) -> BoxedStrategy<Value> {
    let of = move |ty: &Type| values(ty.clone(), unknown);
    let known = match ty.clone() {
        Type::Dynamic | Type::Bool => any::<bool>().prop_map(Value::bool).boxed(),
        Type::Number => numbers().prop_map(Value::number).boxed(),
        Type::String => ".{0,6}".prop_map(Value::string).boxed(),
        Type::List(ty) => vec(of(&ty), 0..3).prop_map(move |items| Value::list(Type::clone(&ty), items)).boxed(),
        Type::Set(ty) => vec(of(&ty), 0..4).prop_map(move |items| Value::set(Type::clone(&ty), items)).boxed(),
        Type::Map(ty) => {
            btree_map(".{0,2}", of(&ty), 0..3).prop_map(move |items| Value::map(Type::clone(&ty), items)).boxed()
        }
        Type::Tuple(types) => types.iter().map(of).collect::<Vec<_>>().prop_map(Value::tuple).boxed(),
        Type::Object(object) => {
            let attributes = object.attributes.iter().map(|(name, ty)| (Just(name.clone()), of(ty)));
            attributes.collect::<Vec<_>>().prop_map(Value::object).boxed()
        }
    };
    let options = [(8, known), (1, Just(Value::null(ty.clone())).boxed()), (unknown, unknowns(ty).boxed())];
    let value = prop::strategy::Union::new_weighted(options.into_iter().filter(|option| option.0 > 0).collect());
    let marks = prop_oneof![8 => Just(Marks::NONE), 1 => Just(Marks::SENSITIVE), 1 => Just(Marks::EPHEMERAL)];
    (value, marks).prop_map(|(value, marks)| value.with_marks(marks)).boxed()
}

fn any_value(unknown: u32) -> impl Strategy<Value = Value> {
    types().prop_flat_map(move |ty| values(ty, unknown))
}

/// A type that every value of `ty` converts to without losing a part: strings for scalars, and lists for sets.
fn widened(ty: &Type) -> Type {
    match ty {
        Type::List(element) | Type::Set(element) => Type::list(widened(element)),
        Type::Map(element) => Type::map(widened(element)),
        Type::Tuple(types) => Type::tuple(types.iter().map(widened)),
        Type::Object(object) => Type::object(object.attributes.iter().map(|(name, ty)| (name.clone(), widened(ty)))),
        _ => Type::String,
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn values_survive_msgpack(value in any_value(1)) {
        for ty in [value.ty(), Type::Dynamic] {
            prop_assert_eq!(msgpack::decode(&msgpack::encode(&value, &ty)?, &ty)?, value.unmarked_deep());
        }
    }

    #[test]
    fn values_and_their_marks_survive_the_state(value in any_value(0)) {
        let marks = value.marked_paths();
        let stored = |(path, marks): &(Path, Marks)| Ok((serde_json::from_str(&serde_json::to_string(path)?)?, *marks));
        let marks = marks.iter().map(stored).collect::<serde_json::Result<Vec<(Path, Marks)>>>()?;
        for ty in [value.ty(), Type::Dynamic] {
            prop_assert_eq!(&json::decode(&json::encode(&value, &ty)?, &ty)?.with_marked_paths(&marks), &value);
        }
    }

    #[test]
    fn conversion_keeps_marks_where_they_are(value in any_value(1)) {
        let converted = value.convert(&widened(&value.ty()))?;
        prop_assert_eq!(converted.ty(), widened(&value.ty()));
        prop_assert_eq!(converted.marked_paths(), value.marked_paths());
    }

    #[test]
    fn a_set_does_not_depend_on_order_or_repeats(items in types().prop_flat_map(|ty| vec(values(ty, 0), 1..5))) {
        let set = Value::set(Type::Dynamic, items.clone());
        prop_assert_eq!(&set, &Value::set(Type::Dynamic, items.iter().rev().chain(&items).cloned()));
        prop_assert!(items.iter().all(|item| set.has_element(item).as_bool() == Some(true)));
    }

    #[test]
    fn damaged_encodings_never_decode_to_another_type(value in any_value(1), place: prop::sample::Index, byte: u8) {
        let ty = value.ty();
        let mut bytes = msgpack::encode(&value, &ty)?;
        prop_assert!(msgpack::decode(&bytes[..place.index(bytes.len())], &ty).is_err());
        *place.get_mut(&mut bytes) = byte;
        let mut text = json::encode(&value.unknown_as_null(), &ty)?.into_bytes();
        *place.get_mut(&mut text) = byte;
        for decoded in [msgpack::decode(&bytes, &ty), json::decode(&String::from_utf8_lossy(&text), &ty)].into_iter().flatten() {
            prop_assert_eq!(&decoded.ty(), &ty);
        }
    }

    #[test]
    fn at_the_precision_of_floats_numbers_behave_as_floats(a in -1e12..1e12f64, b in 1e-6..1e6f64) {
        let [x, y] = [a, b].map(|float| Number::from_f64(float).expect("it is not NaN"));
        prop_assert_eq!([x.plus(&y)?, x.minus(&y)?, x.divided_by(&y)?].map(|n| n.to_f64()), [a + b, a - b, a / b]);
        prop_assert_eq!(x.to_string().parse::<f64>()?, a);
        prop_assert_eq!(x.to_string().len(), a.to_string().len());
    }
}
