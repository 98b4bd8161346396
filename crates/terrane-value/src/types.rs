//! Types, and type constraints: types that may hold `Dynamic` and optional attributes.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use serde::de::{self, SeqAccess};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::text::by_normal_key;
use crate::{PathError, Step, Str, quote};

/// The type of a value. Cloning is cheap.
#[derive(Clone, Debug)]
pub enum Type {
    /// Any type, in a constraint. In a value, the type of a null or unknown whose type is not decided.
    Dynamic,
    /// `true` or `false`.
    Bool,
    /// A [`Number`](crate::Number).
    Number,
    /// Unicode text.
    String,
    /// A sequence of elements of one type.
    List(Arc<Type>),
    /// Distinct elements of one type.
    Set(Arc<Type>),
    /// Elements of one type, by string key.
    Map(Arc<Type>),
    /// A fixed sequence of elements, each of its own type.
    Tuple(Arc<[Type]>),
    /// Fixed attributes, each of its own type.
    Object(Arc<ObjectType>),
}

/// The attributes of an object type.
#[derive(Debug, Default)]
pub struct ObjectType {
    /// The type of each attribute.
    pub attributes: BTreeMap<Str, Type>,
    /// The attributes that conversion fills with null when they are absent. Only constraints have any.
    pub optional: BTreeSet<Str>,
    extent: OnceLock<Extent>,
}

impl ObjectType {
    /// The `optional` names are among those of the `attributes`.
    pub fn new(attributes: BTreeMap<Str, Type>, optional: BTreeSet<Str>) -> Self {
        Self { attributes, optional, extent: OnceLock::new() }
    }
}

impl PartialEq for ObjectType {
    fn eq(&self, other: &Self) -> bool {
        self.attributes == other.attributes && self.optional == other.optional
    }
}

impl Eq for ObjectType {}

impl Hash for ObjectType {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.attributes, &self.optional).hash(state);
    }
}

/// How large a type is.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// How many types it is made of, itself included. One that is shared counts each time.
    pub parts: usize,
    /// How deeply they nest.
    pub depth: usize,
}

impl Extent {
    fn around<'a>(members: impl IntoIterator<Item = &'a Type>, most: usize) -> Option<Self> {
        members.into_iter().try_fold(Self { parts: 1, depth: 0 }, |all, member| {
            let Self { parts, depth } = member.extent(most.checked_sub(all.parts)?)?;
            Some(Self { parts: all.parts + parts, depth: all.depth.max(depth + 1) })
        })
    }
}

impl Type {
    /// `list(element)`.
    pub fn list(element: Type) -> Type {
        Type::List(Arc::new(element))
    }

    /// `set(element)`.
    pub fn set(element: Type) -> Type {
        Type::Set(Arc::new(element))
    }

    /// `map(element)`.
    pub fn map(element: Type) -> Type {
        Type::Map(Arc::new(element))
    }

    /// `tuple([elements])`.
    pub fn tuple(elements: impl IntoIterator<Item = Type>) -> Type {
        Type::Tuple(elements.into_iter().collect())
    }

    /// `object({attributes})`, with no optional attributes.
    pub fn object(attributes: impl IntoIterator<Item = (impl Into<Str>, Type)>) -> Type {
        Type::Object(Arc::new(ObjectType::new(by_normal_key(attributes), BTreeSet::new())))
    }

    /// The element type of a list, set or map.
    pub fn element(&self) -> Option<&Type> {
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => Some(element),
            _ => None,
        }
    }

    /// The type of an object's attribute.
    pub fn attribute(&self, name: &str) -> Option<&Type> {
        match self {
            Type::Object(object) => object.attributes.get(name),
            _ => None,
        }
    }

    /// The type of the element at `index` of a list, set or tuple.
    pub fn at_index(&self, index: usize) -> Option<&Type> {
        match self {
            Type::List(element) | Type::Set(element) => Some(element),
            Type::Tuple(elements) => elements.get(index),
            _ => None,
        }
    }

    /// The type of the entry `key` of a map or object.
    pub fn at_key(&self, key: &str) -> Option<&Type> {
        if let Type::Map(element) = self { Some(element) } else { self.attribute(key) }
    }

    /// The key and type of an entry being decoded. An object's values share the names in its type.
    pub(crate) fn entry(&self, key: &str) -> Result<(Str, &Type), PathError> {
        let entry = match self {
            Type::Object(object) => object.attributes.get_key_value(key).map(|(name, ty)| (name.clone(), ty)),
            _ => self.element().map(|element| (key.into(), element)),
        };
        entry.ok_or_else(|| PathError::new(format!("unsupported attribute {}", quote(key))))
    }

    /// The step to the entry `key` of a map or object.
    pub(crate) fn step_to(&self, key: &str) -> Step {
        if let Type::Map(_) = self { Step::Key(key.into()) } else { Step::Attribute(key.into()) }
    }

    /// Whether this is bool, number or string.
    pub fn is_primitive(&self) -> bool {
        matches!(self, Type::Bool | Type::Number | Type::String)
    }

    /// Whether this is a list, set or map.
    pub fn is_collection(&self) -> bool {
        self.element().is_some()
    }

    /// Absent if it has more than `most` parts. An object type is walked only once.
    pub fn extent(&self, most: usize) -> Option<Extent> {
        let extent = match self {
            Type::Tuple(elements) => Extent::around(elements.iter(), most),
            Type::Object(object) => object.extent.get().copied().or_else(|| {
                Extent::around(object.attributes.values(), most).map(|found| *object.extent.get_or_init(|| found))
            }),
            _ => Extent::around(self.element(), most),
        };
        extent.filter(|extent| extent.parts <= most)
    }

    /// Whether `Dynamic` appears anywhere in it.
    pub fn has_dynamic(&self) -> bool {
        self.any(&|ty| matches!(ty, Type::Dynamic))
    }

    /// The same type with every attribute required.
    pub fn without_optional(&self) -> Type {
        if !self.any(&|ty| matches!(ty, Type::Object(object) if !object.optional.is_empty())) {
            return self.clone();
        }
        match self {
            Type::Tuple(elements) => Type::tuple(elements.iter().map(Type::without_optional)),
            Type::Object(object) => {
                Type::object(object.attributes.iter().map(|(name, ty)| (name.clone(), ty.without_optional())))
            }
            _ => self.map_element(Type::without_optional),
        }
    }

    /// Whether this type equals `constraint` everywhere that the constraint is not `Dynamic`.
    pub fn conforms_to(&self, constraint: &Type) -> bool {
        match (self, constraint) {
            (_, Type::Dynamic) => true,
            (Type::List(a), Type::List(b)) | (Type::Set(a), Type::Set(b)) | (Type::Map(a), Type::Map(b)) => {
                a.conforms_to(b)
            }
            (Type::Tuple(a), Type::Tuple(b)) => {
                a.len() == b.len() && a.iter().zip(b.iter()).all(|(a, b)| a.conforms_to(b))
            }
            (Type::Object(a), Type::Object(b)) => {
                Arc::ptr_eq(a, b)
                    || a.attributes.len() == b.attributes.len()
                        && a.attributes.iter().zip(&b.attributes).all(|(a, b)| a.0 == b.0 && a.1.conforms_to(b.1))
            }
            _ => self == constraint,
        }
    }

    /// Like `Display`, but `Dynamic` reads as "any type".
    pub fn constraint_name(&self) -> String {
        match self.element() {
            Some(Type::Dynamic) => format!("{} of any single type", self.kind()),
            Some(element) => format!("{} of {}", self.kind(), element.constraint_name()),
            None if *self == Type::Dynamic => "any type".to_owned(),
            None => self.kind().to_owned(),
        }
    }

    /// The keyword of the outermost type, such as `list`.
    pub fn kind(&self) -> &'static str {
        match self {
            Type::Dynamic => "dynamic",
            Type::Bool => "bool",
            Type::Number => "number",
            Type::String => "string",
            Type::List(_) => "list",
            Type::Set(_) => "set",
            Type::Map(_) => "map",
            Type::Tuple(_) => "tuple",
            Type::Object(_) => "object",
        }
    }

    /// The same kind of collection with another element type. Other types stay as they are.
    pub(crate) fn map_element(&self, rewrite: impl FnOnce(&Type) -> Type) -> Type {
        match self {
            Type::List(element) => Type::list(rewrite(element)),
            Type::Set(element) => Type::set(rewrite(element)),
            Type::Map(element) => Type::map(rewrite(element)),
            _ => self.clone(),
        }
    }

    fn any(&self, test: &impl Fn(&Type) -> bool) -> bool {
        test(self)
            || match self {
                Type::Tuple(elements) => elements.iter().any(|ty| ty.any(test)),
                Type::Object(object) => object.attributes.values().any(|ty| ty.any(test)),
                _ => self.element().is_some_and(|ty| ty.any(test)),
            }
    }
}

// Written out so that shared tuple types compare by address, as the other `Arc`s do.
impl PartialEq for Type {
    fn eq(&self, other: &Type) -> bool {
        match (self, other) {
            (Type::List(a), Type::List(b)) | (Type::Set(a), Type::Set(b)) | (Type::Map(a), Type::Map(b)) => a == b,
            (Type::Tuple(a), Type::Tuple(b)) => Arc::ptr_eq(a, b) || a == b,
            (Type::Object(a), Type::Object(b)) => a == b,
            _ => mem::discriminant(self) == mem::discriminant(other),
        }
    }
}

impl Eq for Type {}

impl Hash for Type {
    fn hash<H: Hasher>(&self, state: &mut H) {
        mem::discriminant(self).hash(state);
        match self {
            Type::Tuple(elements) => elements.hash(state),
            Type::Object(object) => object.hash(state),
            _ => self.element().hash(state),
        }
    }
}

/// A name for messages, such as `list of string`.
impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.kind())?;
        self.element().map_or(Ok(()), |element| write!(f, " of {element}"))
    }
}

/// The form used in state and provider schemas: `"string"`, `["list", "string"]`.
impl Serialize for Type {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let kind = self.kind();
        match self {
            Type::List(element) | Type::Set(element) | Type::Map(element) => (kind, element).serialize(serializer),
            Type::Tuple(elements) => (kind, elements).serialize(serializer),
            Type::Object(object) if object.optional.is_empty() => (kind, &object.attributes).serialize(serializer),
            Type::Object(object) => (kind, &object.attributes, &object.optional).serialize(serializer),
            _ => serializer.serialize_str(kind),
        }
    }
}

impl<'de> Deserialize<'de> for Type {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Type, D::Error> {
        deserializer.deserialize_any(TypeVisitor)
    }
}

struct TypeVisitor;

impl<'de> de::Visitor<'de> for TypeVisitor {
    type Value = Type;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a type, such as "string" or ["list", "string"]"#)
    }

    fn visit_str<E: de::Error>(self, name: &str) -> Result<Type, E> {
        let named = [Type::String, Type::Number, Type::Bool, Type::Dynamic].into_iter().find(|ty| ty.kind() == name);
        named.ok_or_else(|| E::invalid_value(de::Unexpected::Str(name), &self))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Type, A::Error> {
        fn next<'de, T: Deserialize<'de>, A: SeqAccess<'de>>(seq: &mut A) -> Result<T, A::Error> {
            seq.next_element()?.ok_or_else(|| de::Error::custom("the type is incomplete"))
        }
        match next::<String, A>(&mut seq)?.as_str() {
            "list" => next(&mut seq).map(Type::List),
            "set" => next(&mut seq).map(Type::Set),
            "map" => next(&mut seq).map(Type::Map),
            // Go writes an empty slice or map as null when it was never allocated.
            "tuple" => Ok(Type::tuple(next::<Option<Vec<Type>>, A>(&mut seq)?.unwrap_or_default())),
            "object" => {
                let attributes = next::<Option<_>, A>(&mut seq)?.unwrap_or_default();
                let optional = seq.next_element()?.unwrap_or_default();
                Ok(Type::Object(Arc::new(ObjectType::new(attributes, optional))))
            }
            other => Err(de::Error::invalid_value(de::Unexpected::Str(other), &self)),
        }
    }
}
