//! Values: how they are built and read.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use crate::text::{by_normal_key, normalize_key};
use crate::{Marks, Number, Refinements, Str, Type, normalize, set, size};

/// An immutable value with its marks. Cloning is cheap, and shares the contents.
///
/// `==` asks whether two values are the same in every way, including types, marks and refinements. The language's own
/// equality is [`Value::equals`].
#[derive(Clone)]
pub struct Value {
    pub(crate) data: Data,
    pub(crate) marks: Marks,
}

/// What a [`Value`] holds.
#[derive(Clone, Debug)]
pub enum Data {
    /// The absence of a value of this type.
    Null(Type),
    /// A value of this type that is decided later, and what is already known about it.
    Unknown(Type, Refinements),
    /// A bool.
    Bool(bool),
    /// A number.
    Number(Number),
    /// A string, in NFC.
    String(Str),
    /// A list.
    List(Seq),
    /// A set, in its order of iteration. Its elements have no marks.
    Set(Seq),
    /// A tuple.
    Tuple(Seq),
    /// A map.
    Map(Entries),
    /// An object.
    Object(Entries),
}

/// The elements of a list, set or tuple.
#[derive(Clone)]
pub struct Seq(pub(crate) Arc<Node<Vec<Value>>>);

/// The elements of a map, or the attributes of an object.
#[derive(Clone)]
pub struct Entries(pub(crate) Arc<Node<BTreeMap<Str, Value>>>);

pub(crate) struct Node<T> {
    children: T,
    /// Always set for collections. Tuples and objects work theirs out on first use.
    ty: OnceLock<Type>,
    summary: Summary,
}

/// Facts about all the descendants of a value, so that asking for them needs no walk.
#[derive(Clone, Copy, Default)]
pub(crate) struct Summary {
    pub(crate) marks: Marks,
    pub(crate) has_unknown: bool,
    pub(crate) has_dynamic_unknown: bool,
    depth: u32,
    pub(crate) size: usize,
}

impl Summary {
    /// `own` is the size of the container without its children.
    fn of<'a>(own: usize, children: impl Iterator<Item = &'a Value>) -> Summary {
        children.fold(Summary { depth: 1, size: own, ..Summary::default() }, |all, child| {
            let one = child.summary();
            Summary {
                marks: all.marks | one.marks | child.marks,
                has_unknown: all.has_unknown || one.has_unknown,
                has_dynamic_unknown: all.has_dynamic_unknown || one.has_dynamic_unknown,
                depth: all.depth.max(one.depth + 1),
                size: all.size.saturating_add(child.size()),
            }
        })
    }
}

impl Seq {
    pub(crate) fn new(children: Vec<Value>, ty: Option<Type>) -> Seq {
        let summary = Summary::of(size::SEQUENCE, children.iter());
        Seq(Arc::new(Node { children, ty: ty.map(OnceLock::from).unwrap_or_default(), summary }))
    }
}

impl Entries {
    pub(crate) fn new(children: BTreeMap<Str, Value>, ty: Option<Type>) -> Entries {
        let summary = Summary::of(size::of_keys(children.keys()), children.values());
        Entries(Arc::new(Node { children, ty: ty.map(OnceLock::from).unwrap_or_default(), summary }))
    }
}

impl Deref for Seq {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.0.children
    }
}

impl Deref for Entries {
    type Target = BTreeMap<Str, Value>;

    fn deref(&self) -> &BTreeMap<Str, Value> {
        &self.0.children
    }
}

/// Decides a collection's element type, and gives it to the nulls and unknowns that have no type of their own.
fn concrete_element_type<'a>(declared: Type, items: impl Iterator<Item = &'a mut Value>) -> Type {
    let (untyped, typed): (Vec<_>, Vec<_>) = items.partition(|item| item.is_untyped());
    let element = match typed.split_first() {
        Some((first, rest)) => {
            let own = first.ty();
            let disagree = declared.has_dynamic() && rest.iter().any(|item| item.ty() != own);
            if disagree { declared.without_optional() } else { own }
        }
        None => declared.without_optional(),
    };
    for item in untyped {
        if let Data::Null(ty) | Data::Unknown(ty, _) = &mut item.data {
            *ty = element.clone();
        }
    }
    element
}

impl Value {
    pub(crate) const fn new(data: Data) -> Value {
        Value { data, marks: Marks::NONE }
    }

    /// The null of a type.
    pub fn null(ty: Type) -> Value {
        Value::new(Data::Null(ty))
    }

    /// An unknown of a type, which may yet turn out to be null.
    pub fn unknown(ty: Type) -> Value {
        Value::new(Data::Unknown(ty, Refinements::NONE))
    }

    /// An unknown whose type is unknown too.
    pub fn dynamic() -> Value {
        Value::unknown(Type::Dynamic)
    }

    /// A bool.
    pub fn bool(value: bool) -> Value {
        Value::new(Data::Bool(value))
    }

    /// A number.
    pub fn number(value: impl Into<Number>) -> Value {
        Value::new(Data::Number(value.into()))
    }

    /// A string, normalised to NFC.
    pub fn string(text: impl AsRef<str>) -> Value {
        Value::new(Data::String(normalize(text.as_ref()).into()))
    }

    /// A list of `items`, which must share one type. That type wins over `element`, which serves when they have none.
    pub fn list(element: Type, items: impl IntoIterator<Item = Value>) -> Value {
        let mut items: Vec<_> = items.into_iter().collect();
        let ty = Type::list(concrete_element_type(element, items.iter_mut()));
        Value::new(Data::List(Seq::new(items, Some(ty))))
    }

    /// A set, typed like a [`list`](Value::list). It sorts the items, drops duplicates and takes over their marks.
    pub fn set(element: Type, items: impl IntoIterator<Item = Value>) -> Value {
        let mut marks = Marks::NONE;
        let items = items.into_iter().inspect(|item| marks |= item.deep_marks());
        let mut items: Vec<_> = items.map(|item| item.unmarked_deep()).collect();
        let ty = Type::set(concrete_element_type(element, items.iter_mut()));
        Value { data: Data::Set(Seq::new(set::arrange(items), Some(ty))), marks }
    }

    /// A map, typed like a [`list`](Value::list). The last of equal keys wins.
    pub fn map(element: Type, entries: impl IntoIterator<Item = (impl Into<Str>, Value)>) -> Value {
        let mut entries = by_normal_key(entries);
        let ty = Type::map(concrete_element_type(element, entries.values_mut()));
        Value::new(Data::Map(Entries::new(entries, Some(ty))))
    }

    /// A tuple.
    pub fn tuple(items: impl IntoIterator<Item = Value>) -> Value {
        Value::new(Data::Tuple(Seq::new(items.into_iter().collect(), None)))
    }

    /// An object. The last of equal names wins.
    pub fn object(attributes: impl IntoIterator<Item = (impl Into<Str>, Value)>) -> Value {
        Value::new(Data::Object(Entries::new(by_normal_key(attributes), None)))
    }

    /// An object that shares `ty` if that is exactly its type, which makes later comparisons of types immediate.
    pub(crate) fn object_like(ty: &Type, attributes: BTreeMap<Str, Value>) -> Value {
        let exact = matches!(ty, Type::Object(object) if object.optional.is_empty()
            && object.attributes.len() == attributes.len()
            && object.attributes.iter().zip(&attributes).all(|(a, b)| a.0 == b.0 && *a.1 == b.1.ty()));
        Value::new(Data::Object(Entries::new(attributes, exact.then(|| ty.clone()))))
    }

    /// What the value holds, regardless of marks.
    pub fn data(&self) -> &Data {
        &self.data
    }

    /// The value's type.
    pub fn ty(&self) -> Type {
        match &self.data {
            Data::Null(ty) | Data::Unknown(ty, _) => ty.clone(),
            Data::Bool(_) => Type::Bool,
            Data::Number(_) => Type::Number,
            Data::String(_) => Type::String,
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
                items.0.ty.get_or_init(|| Type::tuple(items.iter().map(Value::ty))).clone()
            }
            Data::Map(entries) | Data::Object(entries) => {
                let attributes = entries.iter().map(|(name, item)| (name.clone(), item.ty()));
                entries.0.ty.get_or_init(|| Type::object(attributes)).clone()
            }
        }
    }

    /// Whether it is known to be null.
    pub fn is_null(&self) -> bool {
        matches!(self.data, Data::Null(_))
    }

    /// Whether the value itself is known. It may still hold unknowns.
    pub fn is_known(&self) -> bool {
        !matches!(self.data, Data::Unknown(..))
    }

    /// Whether there is no unknown anywhere in it.
    pub fn is_wholly_known(&self) -> bool {
        !self.summary().has_unknown
    }

    /// Whether it is a null or an unknown of type `Dynamic`.
    pub fn is_untyped(&self) -> bool {
        matches!(self.data, Data::Null(Type::Dynamic) | Data::Unknown(Type::Dynamic, _))
    }

    /// How many containers deep it is: 0 for a string, 1 for a list of strings.
    pub fn depth(&self) -> usize {
        // An unknown has no depth, and computing its summary would walk its whole type.
        if self.is_known() { self.summary().depth as usize } else { 0 }
    }

    /// The bool, if it is a known one.
    pub fn as_bool(&self) -> Option<bool> {
        if let Data::Bool(value) = self.data { Some(value) } else { None }
    }

    /// The number, if it is a known one.
    pub fn as_number(&self) -> Option<&Number> {
        if let Data::Number(number) = &self.data { Some(number) } else { None }
    }

    /// The text, if it is a known string.
    pub fn as_str(&self) -> Option<&str> {
        if let Data::String(text) = &self.data { Some(text) } else { None }
    }

    /// The elements of a known list, set or tuple. They do not carry this value's marks.
    pub fn elements(&self) -> Option<&[Value]> {
        if let Data::List(items) | Data::Set(items) | Data::Tuple(items) = &self.data { Some(items) } else { None }
    }

    /// The entries of a known map or object. They do not carry this value's marks.
    pub fn entries(&self) -> Option<&BTreeMap<Str, Value>> {
        if let Data::Map(entries) | Data::Object(entries) = &self.data { Some(entries) } else { None }
    }

    /// One of the [`entries`](Value::entries).
    pub fn get(&self, key: &str) -> Option<&Value> {
        self.entries()?.get(key)
    }

    /// A list, set or tuple like this one, with its marks, that holds `items`.
    pub fn with_elements(&self, items: Vec<Value>) -> Value {
        let element = || self.ty().element().cloned().unwrap_or(Type::Dynamic);
        match &self.data {
            Data::List(_) | Data::Null(Type::List(_)) | Data::Unknown(Type::List(_), _) => {
                Value::list(element(), items)
            }
            Data::Set(_) | Data::Null(Type::Set(_)) | Data::Unknown(Type::Set(_), _) => Value::set(element(), items),
            _ => Value::tuple(items),
        }
        .with_marks(self.marks)
    }

    /// A map or object like this one, with its marks, that holds `entries`.
    pub fn with_entries(&self, entries: BTreeMap<Str, Value>) -> Value {
        match self.ty() {
            Type::Map(element) => Value::map(Type::clone(&element), entries),
            ty => Value::object_like(&ty, entries),
        }
        .with_marks(self.marks)
    }

    /// The same container with each child rewritten. A value without children stays as it is.
    pub fn map_children(&self, mut rewrite: impl FnMut(&Value) -> Value) -> Value {
        if let Some(items) = self.elements() {
            self.with_elements(items.iter().map(rewrite).collect())
        } else if let Some(entries) = self.entries() {
            self.with_entries(entries.iter().map(|(key, item)| (key.clone(), rewrite(item))).collect())
        } else {
            self.clone()
        }
    }

    /// The same value with a null in place of each unknown.
    pub fn unknown_as_null(&self) -> Value {
        match &self.data {
            Data::Unknown(ty, _) => Value::null(ty.clone()).with_marks(self.marks),
            _ if self.is_wholly_known() => self.clone(),
            _ => self.map_children(Value::unknown_as_null),
        }
    }

    pub(crate) fn summary(&self) -> Summary {
        match &self.data {
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => items.0.summary,
            Data::Map(entries) | Data::Object(entries) => entries.0.summary,
            Data::Unknown(ty, _) => {
                Summary { has_unknown: true, has_dynamic_unknown: ty.has_dynamic(), ..Summary::default() }
            }
            _ => Summary::default(),
        }
    }
}

impl From<bool> for Value {
    fn from(value: bool) -> Value {
        Value::bool(value)
    }
}

impl From<i64> for Value {
    fn from(value: i64) -> Value {
        Value::number(value)
    }
}

impl From<Number> for Value {
    fn from(value: Number) -> Value {
        Value::number(value)
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Value {
        Value::string(text)
    }
}

impl From<String> for Value {
    fn from(text: String) -> Value {
        Value::string(text)
    }
}

impl From<Str> for Value {
    fn from(text: Str) -> Value {
        Value::new(Data::String(normalize_key(text)))
    }
}

/// Shows the marks of a marked value in place of its contents.
impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.data {
            _ if !self.marks.is_empty() => write!(f, "({:?})", self.marks),
            Data::Bool(value) => value.fmt(f),
            Data::Number(number) => number.fmt(f),
            Data::String(text) => text.fmt(f),
            data => data.fmt(f),
        }
    }
}

impl fmt::Debug for Seq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.children.fmt(f)
    }
}

impl fmt::Debug for Entries {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.children.fmt(f)
    }
}
