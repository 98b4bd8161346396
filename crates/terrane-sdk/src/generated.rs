//! What generated crates and this crate's macros are made of. Programs have no use for it.
//!
//! Generated crates are checked in, so this is as stable as the rest.

use std::collections::BTreeMap;
use std::fmt;

#[doc(hidden)]
pub use terrane_model::value::{PathError as Mismatch, Value as Raw};
use terrane_model::value::{Str, Value};

pub use crate::expr::Expr;
use crate::expr::{Kind, Member, Part};
use crate::record::{Request, Role};
use crate::site::Site;
use crate::{Context, Data, Field, Input, Json, Options, Output, Plugin, ProviderHandle, Resource, ToOutput};

/// The arguments that have been set, each with the place of its setter.
#[derive(Clone, Default)]
pub struct Arguments(BTreeMap<Str, Member>);

impl Arguments {
    /// None.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets one, in place of any earlier value.
    #[track_caller]
    pub fn set<T>(self, name: &str, value: impl Input<T>) -> Self {
        self.with(name, value.into_expr(), Some(Site::caller()))
    }

    fn with(mut self, name: &str, expr: Expr, site: Option<Site>) -> Self {
        self.0.insert(name.into(), Member { expr, site });
        self
    }

    #[doc(hidden)]
    pub fn into_expr(self) -> Expr {
        Expr::new(Kind::Record(self.0))
    }

    #[doc(hidden)]
    pub fn decode(value: &Value) -> Result<Self, Mismatch> {
        let entries = value.entries().ok_or_else(|| Mismatch::new("an object is required"))?;
        Ok(entries.iter().fold(Self::new(), |all, (name, item)| all.with(name, Expr::literal(item.clone()), None)))
    }

    /// Declares a resource of the type `kind`.
    #[track_caller]
    pub fn register(self, cx: &mut Context, plugin: Plugin, kind: &str, name: &str, options: Options) -> Resource {
        cx.declare(Request { plugin: Some(plugin), kind, name, role: Role::Manage(self.into_expr()), options })
    }

    /// Declares a data source of the type `kind`.
    #[track_caller]
    pub fn lookup(self, cx: &mut Context, plugin: Plugin, kind: &str, name: &str, options: Options) -> Resource {
        cx.declare(Request { plugin: Some(plugin), kind, name, role: Role::Lookup(self.into_expr()), options })
    }

    /// Declares a configuration of a provider: the default one, unless it has an `alias`.
    #[track_caller]
    pub fn configure(self, cx: &mut Context, plugin: Plugin, alias: Option<&str>) -> ProviderHandle {
        cx.configure(plugin, alias, self.into_expr())
    }
}

/// Shows only the names, as any value may be secret.
impl fmt::Debug for Arguments {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Declares an existing object of the type `kind`.
#[track_caller]
pub fn get(
    cx: &mut Context,
    plugin: Plugin,
    kind: &str,
    name: &str,
    id: impl Input<String>,
    options: Options,
) -> Resource {
    cx.declare(Request { plugin: Some(plugin), kind, name, role: Role::Get(id.into_expr()), options })
}

/// An attribute or a block of a resource, or of the fields of an output.
pub fn attribute<T: Data>(object: &impl Object, name: &'static str) -> Output<T> {
    Output::of(object.object().part(Part::Attribute(name)))
}

/// An attribute that the schema calls sensitive.
pub fn secret<T: Data>(object: &impl Object, name: &'static str) -> Output<T> {
    Output::secret(attribute::<T>(object, name))
}

/// The object in a list or a set that holds at most one.
pub fn only<T: Data>(list: Output<Vec<T>>) -> Output<T> {
    Output::of(list.expr().part(Part::Only))
}

/// The path of an argument that is a list of at most one object.
pub const fn only_field<T, Of>(name: &'static str) -> Field<T, Of> {
    Field::starting(name, true)
}

/// What has attributes.
pub trait Object {
    #[doc(hidden)]
    fn object(&self) -> &Expr;
}

impl Object for Expr {
    fn object(&self) -> &Expr {
        self
    }
}

impl Object for Resource {
    fn object(&self) -> &Expr {
        &self.object
    }
}

/// Any value, untyped.
#[doc(hidden)]
pub fn dynamic(value: impl Input<Json>) -> Output<Json> {
    Output::of(value.into_expr())
}

/// An untyped list.
#[doc(hidden)]
pub fn list<const N: usize>(items: [Output<Json>; N]) -> Output<Json> {
    Output::of(items.to_expr())
}

/// An untyped object.
#[doc(hidden)]
pub fn object<const N: usize>(members: [(&str, Output<Json>); N]) -> Output<Json> {
    Output::of(Input::<crate::Map<Json>>::into_expr(members))
}

/// Makes `$name`, a newtype of [`Arguments`], a value whose outputs have the getters of `$fields`, a newtype of
/// [`Expr`].
#[doc(hidden)]
#[macro_export]
macro_rules! __shape {
    ($name:ident, $fields:ident) => {
        impl $crate::Data for $name {
            type Fields = $fields;

            #[inline]
            fn decode(value: &$crate::generated::Raw) -> ::core::result::Result<Self, $crate::generated::Mismatch> {
                $crate::generated::Arguments::decode(value).map(Self)
            }
        }

        impl $crate::Input<$name> for $name {
            #[inline]
            fn into_expr(self) -> $crate::generated::Expr {
                self.0.into_expr()
            }
        }

        impl $crate::Input<$crate::Json> for $name {
            #[inline]
            fn into_expr(self) -> $crate::generated::Expr {
                self.0.into_expr()
            }
        }

        impl $crate::ToOutput for $name {
            type Value = Self;

            #[inline]
            fn to_expr(&self) -> $crate::generated::Expr {
                ::core::clone::Clone::clone(&self.0).into_expr()
            }
        }

        impl ::core::convert::From<$crate::generated::Expr> for $fields {
            #[inline]
            fn from(expr: $crate::generated::Expr) -> Self {
                Self(expr)
            }
        }

        impl ::core::convert::AsRef<$crate::generated::Expr> for $fields {
            #[inline]
            fn as_ref(&self) -> &$crate::generated::Expr {
                &self.0
            }
        }
    };
}

/// Lets `$name`, a newtype of [`Resource`], stand for that resource in options.
#[doc(hidden)]
#[macro_export]
macro_rules! __handle {
    ($name:ident) => {
        impl ::core::convert::AsRef<$crate::Resource> for $name {
            #[inline]
            fn as_ref(&self) -> &$crate::Resource {
                &self.0
            }
        }
    };
}

#[doc(inline)]
pub use crate::{__handle as handle, __shape as shape};
