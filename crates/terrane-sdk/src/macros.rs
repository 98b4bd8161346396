//! Strings and untyped values with outputs in them.

/// Like `format!`, with up to twelve outputs or plain values as arguments. It gives an `Output<String>`.
///
/// ```
/// # use terrane_sdk::prelude::*;
/// # let host = Output::new("db");
/// let url = interpolate!("postgres://{}:{}/app", host, 5432);
/// ```
#[macro_export]
macro_rules! interpolate {
    ($format:literal $(, $argument:expr)* $(,)?) => {
        $crate::interpolate!(@name $format [] $($argument,)*)
    };
    (@name $format:literal [$($named:tt)*] $next:expr, $($rest:expr,)*) => {
        $crate::interpolate!(@name $format [$($named)* part = $next,] $($rest,)*)
    };
    (@name $format:literal [$($name:ident = $argument:expr,)*]) => {
        $crate::all(($(&$argument,)*)).map(move |($($name,)*)| ::std::format!($format $(, $name)*))
    };
}

/// Like `json!`, with outputs at any depth. It gives an `Output<Json>`.
///
/// A key is a string, a variable, or an expression in parentheses.
///
/// ```
/// # use terrane_sdk::prelude::*;
/// # let host = Output::new("db");
/// let manifest = value!({
///     "apiVersion": "v1",
///     "kind": "ConfigMap",
///     "metadata": { "name": "settings", "finalizers": ["example.com/keep"] },
///     "data": { "host": &host },
/// });
/// ```
#[macro_export]
macro_rules! value {
    // Each element or member is taken off the front. One of a single token may be `null`, an array or an object.
    (@list [$($done:expr,)*]) => {
        $crate::generated::list([$($done),*])
    };
    (@list [$($done:expr,)*] $next:tt $(, $($rest:tt)*)?) => {
        $crate::value!(@list [$($done,)* $crate::value!($next),] $($($rest)*)?)
    };
    (@list [$($done:expr,)*] $next:expr $(, $($rest:tt)*)?) => {
        $crate::value!(@list [$($done,)* $crate::generated::dynamic($next),] $($($rest)*)?)
    };
    (@object [$($done:expr,)*]) => {
        $crate::generated::object([$($done),*])
    };
    (@object [$($done:expr,)*] $key:tt : $next:tt $(, $($rest:tt)*)?) => {
        $crate::value!(@object [$($done,)* (::core::convert::AsRef::<str>::as_ref(&$key), $crate::value!($next)),] $($($rest)*)?)
    };
    (@object [$($done:expr,)*] $key:tt : $next:expr $(, $($rest:tt)*)?) => {
        $crate::value!(@object [$($done,)* (::core::convert::AsRef::<str>::as_ref(&$key), $crate::generated::dynamic($next)),] $($($rest)*)?)
    };
    (null) => {
        $crate::generated::dynamic($crate::Json::Null)
    };
    ([$($elements:tt)*]) => {
        $crate::value!(@list [] $($elements)*)
    };
    ({$($members:tt)*}) => {
        $crate::value!(@object [] $($members)*)
    };
    ($other:expr) => {
        $crate::generated::dynamic($other)
    };
}
