//! Type constraints, such as `map(object({ port = optional(number, 80) }))`.

use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::{Data, ObjectType, PathError, Str, Type, Value, unify};
use terrane_model::{Diagnostic, Diagnostics};

use crate::syntax::{Call, Expr, ExprKind};

/// A type to convert to, with the defaults of its optional attributes.
#[derive(Clone, Debug)]
pub struct Constraint {
    ty: Type,
    defaults: Option<Arc<Defaults>>,
}

/// Follows the shape of a type, as far as there are defaults inside it.
#[derive(Debug, PartialEq)]
enum Defaults {
    Collection(Arc<Defaults>),
    Tuple(Vec<Option<Arc<Defaults>>>),
    Object { own: BTreeMap<Str, Value>, inner: BTreeMap<Str, Arc<Defaults>> },
}

impl From<Type> for Constraint {
    fn from(ty: Type) -> Self {
        Self { ty, defaults: None }
    }
}

fn invalid(detail: impl Into<String>, expr: &Expr) -> Diagnostics {
    Diagnostic::error("Invalid type specification", detail).at(expr.span()).into()
}

impl Constraint {
    /// Reads a type expression.
    pub fn parse(expr: &Expr) -> Result<Self, Diagnostics> {
        match expr.unquoted().kind() {
            ExprKind::Variable(keyword) => Ok(Self::from(match &**keyword {
                "string" => Type::String,
                "number" => Type::Number,
                "bool" => Type::Bool,
                "any" => Type::Dynamic,
                "list" | "set" | "map" | "tuple" | "object" => {
                    return Err(invalid(format!("`{keyword}` needs an argument that says what is inside."), expr));
                }
                _ => return Err(invalid(format!("The keyword \"{keyword}\" is not a type."), expr)),
            })),
            ExprKind::Call(Call { name, arguments, .. }) => match (&*name.text, arguments.as_slice()) {
                ("list", [element]) => Self::collection(Type::list, element),
                ("set", [element]) => Self::collection(Type::set, element),
                ("map", [element]) => Self::collection(Type::map, element),
                ("tuple", [elements]) => Self::tuple(elements),
                ("object", [attributes]) => Self::object(attributes),
                ("list" | "set" | "map" | "tuple" | "object", _) => {
                    Err(invalid(format!("`{name}` takes one argument."), expr))
                }
                ("optional", _) => Err(invalid("`optional` can only be used on an attribute of an object.", expr)),
                _ => Err(invalid(format!("The keyword \"{name}\" is not a type that takes arguments."), expr)),
            },
            _ => Err(invalid("A type is a keyword such as `string`, or a call such as `list(string)`.", expr)),
        }
    }

    fn collection(kind: fn(Type) -> Type, element: &Expr) -> Result<Self, Diagnostics> {
        let Self { ty, defaults } = Self::parse(element)?;
        Ok(Self { ty: kind(ty), defaults: defaults.map(|inner| Arc::new(Defaults::Collection(inner))) })
    }

    fn tuple(elements: &Expr) -> Result<Self, Diagnostics> {
        let elements = elements.items().map_err(|_| invalid("Write `tuple([type, ...])`.", elements))?;
        let parsed: Vec<_> = elements.iter().map(Self::parse).collect::<Result<_, _>>()?;
        let (types, inner): (Vec<_>, Vec<_>) = parsed.into_iter().map(|element| (element.ty, element.defaults)).unzip();
        let defaults = inner.iter().any(Option::is_some).then(|| Arc::new(Defaults::Tuple(inner)));
        Ok(Self { ty: Type::tuple(types), defaults })
    }

    fn object(attributes: &Expr) -> Result<Self, Diagnostics> {
        let pairs = attributes.pairs().map_err(|_| invalid("Write `object({ name = type, ... })`.", attributes))?;
        let mut ty = ObjectType::default();
        let mut own = BTreeMap::new();
        let mut inner = BTreeMap::new();
        for (key, value) in pairs {
            let name = key.keyword().ok_or_else(|| invalid("Write an attribute's name bare, without quotes.", key))?;
            let (type_expr, default) = match value.kind() {
                ExprKind::Call(call) if &*call.name.text == "optional" => {
                    ty.optional.insert(name.clone());
                    match call.arguments.as_slice() {
                        [type_expr] => (type_expr, None),
                        [type_expr, default] => (type_expr, Some(default)),
                        _ => return Err(invalid("`optional` takes a type and perhaps a default.", value)),
                    }
                }
                _ => (value, None),
            };
            let attribute = Self::parse(type_expr)?;
            if let Some(default) = default {
                let converted = default.constant()?.convert(&attribute.ty).map_err(|error| {
                    let detail = format!("The default does not suit the attribute's type: {error}.");
                    Diagnostic::error("Invalid default value for optional attribute", detail).at(default.span())
                })?;
                own.insert(name.clone(), converted);
            }
            inner.extend(attribute.defaults.map(|defaults| (name.clone(), defaults)));
            if ty.attributes.insert(name.clone(), attribute.ty).is_some() {
                return Err(invalid(format!("The attribute \"{name}\" is named twice."), key));
            }
        }
        let defaults = (!own.is_empty() || !inner.is_empty()).then(|| Arc::new(Defaults::Object { own, inner }));
        Ok(Self { ty: Type::Object(Arc::new(ty)), defaults })
    }

    /// The type, with its optional attributes.
    pub fn ty(&self) -> &Type {
        &self.ty
    }

    /// Another type, with the same defaults.
    pub(crate) fn with_type(&self, ty: Type) -> Self {
        Self { ty, defaults: self.defaults.clone() }
    }

    /// Whether `other` has the same defaults, or none.
    pub(crate) fn has_defaults_of(&self, other: &Self) -> bool {
        other.defaults.is_none() || other.defaults == self.defaults
    }

    /// Fills in defaults and converts.
    pub fn apply(&self, value: &Value) -> Result<Value, PathError> {
        value.check_conversion_size(&self.ty)?;
        fill(self.defaults.as_ref(), value).convert(&self.ty)
    }
}

/// Puts in defaults wherever `value` has the expected shape. Conversion then reports the places where it has not.
fn fill(defaults: Option<&Arc<Defaults>>, value: &Value) -> Value {
    let filled = match (defaults.map(Arc::as_ref), value.elements(), value.entries()) {
        (Some(Defaults::Collection(inner)), Some(elements), _) => {
            sequence(value, elements.iter().map(|element| fill(Some(inner), element)).collect())
        }
        (Some(Defaults::Tuple(inner)), Some(elements), _) if inner.len() == elements.len() => {
            sequence(value, inner.iter().zip(elements).map(|(inner, element)| fill(inner.as_ref(), element)).collect())
        }
        (Some(Defaults::Collection(inner)), _, Some(entries)) => {
            mapping(value, entries.iter().map(|(key, entry)| (key.clone(), fill(Some(inner), entry))).collect())
        }
        (Some(Defaults::Object { own, inner }), _, Some(entries)) => {
            let mut entries = entries.clone();
            for (name, default) in own {
                let entry = entries.entry(name.clone()).or_insert_with(|| default.clone());
                if entry.is_null() {
                    *entry = default.clone();
                } else if !entry.is_known() && !default.is_null() {
                    *entry = entry.clone().refine_not_null();
                }
            }
            mapping(
                value,
                entries.into_iter().map(|(name, entry)| (name.clone(), fill(inner.get(&name), &entry))).collect(),
            )
        }
        _ => return value.clone(),
    };
    filled.with_marks(value.marks())
}

/// The values converted to one type, if there is one that suits them all.
fn unified<'a>(values: impl Iterator<Item = &'a Value> + Clone) -> Option<(Type, Vec<Value>)> {
    let ty = unify(&values.clone().map(Value::ty).collect::<Vec<_>>())?;
    let converted = values.map(|value| value.convert(&ty).ok()).collect::<Option<Vec<_>>>()?;
    converted.windows(2).all(|pair| pair[0].ty() == pair[1].ty()).then_some((ty, converted))
}

/// A value of the same kind as `like` if the elements still fit one, and otherwise a tuple.
fn sequence(like: &Value, elements: Vec<Value>) -> Value {
    match like.data() {
        _ if elements.is_empty() => like.clone(),
        Data::List(_) if let Some((ty, elements)) = unified(elements.iter()) => Value::list(ty, elements),
        Data::Set(_) if let Some((ty, elements)) = unified(elements.iter()) => Value::set(ty, elements),
        _ => Value::tuple(elements),
    }
}

/// A map if `like` is one and the entries still fit one, and otherwise an object.
fn mapping(like: &Value, entries: BTreeMap<Str, Value>) -> Value {
    match like.data() {
        _ if entries.is_empty() => like.clone(),
        Data::Map(_) if let Some((ty, values)) = unified(entries.values()) => {
            Value::map(ty, entries.into_keys().zip(values))
        }
        _ => Value::object(entries),
    }
}
