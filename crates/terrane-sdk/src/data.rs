//! Which Rust types outputs hold, and which of them may stand for which.

use std::collections::{BTreeMap, HashMap};

use terrane_model::value::{Number, PathError, Step, Type, Value, json};

use crate::expr::{Expr, Kind};
use crate::{Json, Map, Output};

/// What an [`Output`] can hold: `String`, `bool`, numbers, [`Json`], the structs of generated crates, and `Option`s,
/// `Vec`s, [`Map`]s and tuples of these.
///
/// A null is `None`, an empty `Vec` or an empty `Map`. Other types cannot be null.
#[diagnostic::on_unimplemented(
    message = "an output cannot hold `{Self}`",
    note = "use `String`, `bool`, a number or `Json`, or an `Option`, `Vec`, `Map` or tuple of them"
)]
pub trait Data: Input<Json> + Sized + 'static {
    /// What an `Output<Self>` dereferences to: for a generated struct, the getters of its fields.
    type Fields: From<Expr> + AsRef<Expr> + Clone + Send + Sync;

    /// `value` is wholly known, and has no marks.
    #[doc(hidden)]
    fn decode(value: &Value) -> Result<Self, PathError>;
}

/// What an argument of the type `T` takes: a plain value or an [`Output`], by value or by reference, at any depth.
///
/// | `T` | Takes |
/// |---|---|
/// | `String` | `&str` and `String` |
/// | `f64` | Any number |
/// | `Vec<T>` | A `Vec`, an array or a slice of what `T` takes |
/// | `Map<T>` | A `BTreeMap`, a `HashMap`, or an array or a `Vec` of pairs |
/// | [`Json`] | Any [`Data`], and what [`value!`](crate::value!) makes |
/// | Any | An `Option`, whose `None` leaves the argument unset |
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot be given where `{T}` is wanted",
    label = "expected a plain `{T}`, or an `Output` of one"
)]
pub trait Input<T> {
    #[doc(hidden)]
    fn into_expr(self) -> Expr;
}

/// What [`all`](crate::all) joins: outputs and plain values, and tuples, lists and maps of them.
#[diagnostic::on_unimplemented(message = "`{Self}` cannot become an output")]
pub trait ToOutput {
    /// What the joined output holds.
    type Value: Data;

    #[doc(hidden)]
    fn to_expr(&self) -> Expr;
}

fn primitive(value: &Value, ty: &Type) -> Result<Value, PathError> {
    if value.is_null() {
        return Err(PathError::new("it is null, which only an `Option` can be (see `Output::nullable`)"));
    }
    value.convert(ty)
}

/// By way of its shortest text, so that `0.1` is the number that it is in HCL.
fn number(text: String) -> Expr {
    match text.parse::<Number>() {
        Ok(number) if !number.is_infinite() => Expr::literal(number),
        _ => Expr::new(Kind::Invalid(format!("{text} is not a finite number."))),
    }
}

fn decode_number<N: std::str::FromStr>(value: &Value) -> Result<N, PathError> {
    let parsed = primitive(value, &Type::Number)?.as_number().and_then(|number| number.to_string().parse().ok());
    parsed.ok_or_else(|| PathError::new(format!("the number does not fit `{}`", std::any::type_name::<N>())))
}

fn decode_json(value: &Value) -> Result<Json, PathError> {
    json::encode_plain(value)?.parse().map_err(|_| PathError::new("it nests too deeply for JSON"))
}

pub(crate) fn from_json(json: &Json) -> Result<Value, PathError> {
    json::decode_plain(&json.to_string())
}

/// Types without parts, each with what else it may stand for.
macro_rules! plain {
    ($($ty:ty $(as $other:ty)*: $encode:expr, $decode:expr;)*) => {$(
        impl Data for $ty {
            type Fields = Expr;

            fn decode(value: &Value) -> Result<Self, PathError> {
                $decode(value)
            }
        }

        impl ToOutput for $ty {
            type Value = Self;

            fn to_expr(&self) -> Expr {
                $encode(self)
            }
        }

        plain!(@inputs $ty: $ty $(, $other)*);
    )*};
    (@inputs $ty:ty: $($wanted:ty),*) => {$(
        impl Input<$wanted> for $ty {
            fn into_expr(self) -> Expr {
                self.to_expr()
            }
        }
    )*};
}

macro_rules! numbers {
    ($($ty:ty),*) => {
        plain!($($ty as f64 as Json: |it: &$ty| number(it.to_string()), decode_number;)*);
    };
}

numbers!(i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize, f32);

plain! {
    f64 as Json: |it: &f64| number(it.to_string()), decode_number;
    bool as Json: |it: &bool| Expr::literal(*it), |it| Ok(primitive(it, &Type::Bool)?.as_bool() == Some(true));
    String as Json: |it: &String| it.as_str().to_expr(),
        |it| Ok(primitive(it, &Type::String)?.as_str().unwrap_or_default().to_owned());
    Json: |it| Expr::new(from_json(it).map_or_else(|why| Kind::Invalid(why.message), Kind::Literal)), decode_json;
}

plain!(@inputs &str: String, Json);

impl ToOutput for str {
    type Value = String;

    fn to_expr(&self) -> Expr {
        Expr::literal(self)
    }
}

impl<T, U: Data + Input<T>> Input<T> for Output<U> {
    fn into_expr(self) -> Expr {
        self.to_expr()
    }
}

impl<T: Data> ToOutput for Output<T> {
    type Value = T;

    fn to_expr(&self) -> Expr {
        self.expr().clone()
    }
}

#[diagnostic::do_not_recommend]
impl<T, I: Input<T> + Clone> Input<T> for &I {
    fn into_expr(self) -> Expr {
        I::into_expr(self.clone())
    }
}

impl<J: ToOutput + ?Sized> ToOutput for &J {
    type Value = J::Value;

    fn to_expr(&self) -> Expr {
        J::to_expr(self)
    }
}

impl<T: Data> Data for Option<T> {
    type Fields = Expr;

    fn decode(value: &Value) -> Result<Self, PathError> {
        (!value.is_null()).then(|| T::decode(value)).transpose()
    }
}

fn null() -> Expr {
    Expr::literal(Value::null(Type::Dynamic))
}

impl<T, I: Input<T>> Input<T> for Option<I> {
    fn into_expr(self) -> Expr {
        self.map_or_else(null, I::into_expr)
    }
}

impl<J: ToOutput> ToOutput for Option<J> {
    type Value = Option<J::Value>;

    fn to_expr(&self) -> Expr {
        self.as_ref().map_or_else(null, J::to_expr)
    }
}

fn elements(value: &Value) -> Result<&[Value], PathError> {
    value.elements().or(value.is_null().then_some(&[])).ok_or_else(|| PathError::new("a list is required"))
}

fn element<T: Data>(index: usize, value: &Value) -> Result<T, PathError> {
    T::decode(value).map_err(|why| why.within(Step::Index(index)))
}

impl<T: Data> Data for Vec<T> {
    type Fields = Expr;

    fn decode(value: &Value) -> Result<Self, PathError> {
        elements(value)?.iter().enumerate().map(|(index, item)| element(index, item)).collect()
    }
}

impl<T: Data> Data for Map<T> {
    type Fields = Expr;

    fn decode(value: &Value) -> Result<Self, PathError> {
        if value.entries().is_none() && !value.is_null() {
            return Err(PathError::new("a map is required"));
        }
        let entries = value.entries().into_iter().flatten();
        entries
            .map(|(key, item)| {
                Ok((key.to_string(), T::decode(item).map_err(|why| why.within(Step::Key(key.clone())))?))
            })
            .collect()
    }
}

macro_rules! lists {
    ($([$($generics:tt)*] $list:ty;)*) => {$(
        impl<T, I: Input<T>, $($generics)*> Input<Vec<T>> for $list {
            fn into_expr(self) -> Expr {
                Expr::list(self.into_iter().map(I::into_expr))
            }
        }

        impl<I: Input<Json>, $($generics)*> Input<Json> for $list {
            fn into_expr(self) -> Expr {
                <Self as Input<Vec<Json>>>::into_expr(self)
            }
        }

        impl<I: ToOutput, $($generics)*> ToOutput for $list {
            type Value = Vec<I::Value>;

            fn to_expr(&self) -> Expr {
                Expr::list(self.iter().map(I::to_expr))
            }
        }
    )*};
}

lists! {
    [] Vec<I>;
    [const N: usize] [I; N];
}

impl<T, I: Input<T> + Clone> Input<Vec<T>> for &[I] {
    fn into_expr(self) -> Expr {
        Expr::list(self.iter().cloned().map(I::into_expr))
    }
}

macro_rules! maps {
    ($([$($generics:tt)*] $map:ty $(as $any:ty)?;)*) => {$(
        impl<T, K: AsRef<str>, I: Input<T>, $($generics)*> Input<Map<T>> for $map {
            fn into_expr(self) -> Expr {
                Expr::record(self.into_iter().map(|(key, item)| (key, item.into_expr())))
            }
        }

        maps!(@dynamic [$($generics)*] $map $(, $any)?);
    )*};
    (@dynamic [$($generics:tt)*] $map:ty) => {};
    (@dynamic [$($generics:tt)*] $map:ty, $any:ty) => {
        impl<K: AsRef<str>, I: Input<$any>, $($generics)*> Input<$any> for $map {
            fn into_expr(self) -> Expr {
                <Self as Input<Map<$any>>>::into_expr(self)
            }
        }

        impl<K: AsRef<str>, I: ToOutput, $($generics)*> ToOutput for $map {
            type Value = Map<I::Value>;

            fn to_expr(&self) -> Expr {
                Expr::record(self.iter().map(|(key, item)| (key, item.to_expr())))
            }
        }
    };
}

maps! {
    [] BTreeMap<K, I> as Json;
    [S] HashMap<K, I, S> as Json;
    [] Vec<(K, I)>;
    [const N: usize] [(K, I); N];
}

macro_rules! tuples {
    () => { tuples!(@one); };
    ($first:ident $($rest:ident)*) => {
        tuples!(@one $first $($rest)*);
        tuples!($($rest)*);
    };
    (@one $($item:ident)*) => {
        impl<$($item: Data),*> Data for ($($item,)*) {
            type Fields = Expr;

            fn decode(value: &Value) -> Result<Self, PathError> {
                let wrong_length = || PathError::new("a list of the tuple's length is required");
                let mut items = elements(value)?.iter().enumerate();
                let tuple = ($(items.next().ok_or_else(wrong_length).and_then(|(at, it)| element::<$item>(at, it))?,)*);
                items.next().is_none().then_some(tuple).ok_or_else(wrong_length)
            }
        }

        #[allow(non_snake_case)]
        impl<$($item: Input<Json>),*> Input<Json> for ($($item,)*) {
            fn into_expr(self) -> Expr {
                let ($($item,)*) = self;
                Expr::list([$($item.into_expr()),*])
            }
        }

        #[allow(non_snake_case)]
        impl<$($item: ToOutput),*> ToOutput for ($($item,)*) {
            type Value = ($($item::Value,)*);

            fn to_expr(&self) -> Expr {
                let ($($item,)*) = self;
                Expr::list([$($item.to_expr()),*])
            }
        }
    };
}

tuples!(A B C D E F G H I J K L);
