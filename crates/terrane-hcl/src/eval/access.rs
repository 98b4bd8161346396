//! Attributes, indexes and splats.

use terrane_model::value::{Data, Marks, Type, Value};
use terrane_model::{Diagnostic, Span};

use super::{Interpreter, unknown};
use crate::syntax::{Access, AccessKind, suggestion};

/// How many attributes are searched for a likely misspelling. Inside `try`, the search is made for every instance.
const MAX_SUGGESTED: usize = 100;

impl Interpreter<'_> {
    /// Applies `steps` to `value`, one after the other.
    pub(crate) fn follow(&mut self, mut value: Value, steps: &[Access]) -> Value {
        for step in steps {
            self.evaluations += 1;
            let next = match &step.kind {
                AccessKind::Attribute(name) => attribute(&value, name),
                AccessKind::Index(key) => index(&value, &self.eval(key)),
                AccessKind::Splat(each) => Ok(self.measured(&step.span, |this| this.splat(&value, each, &step.span))),
            };
            value = next.unwrap_or_else(|mistake| {
                self.problems.push(mistake.at(&step.span));
                Value::dynamic()
            });
        }
        value
    }

    fn splat(&mut self, source: &Value, each: &[Access], span: &Span) -> Value {
        let problems = self.problems.len();
        let result = match source.data() {
            Data::Null(Type::List(_) | Type::Set(_) | Type::Tuple(_)) => {
                return self.fail("Splat of null value", "A splat cannot go through a null list, set or tuple.", span);
            }
            Data::Null(_) => Value::tuple([]),
            Data::Unknown(Type::List(element) | Type::Set(element), _) => {
                unknown::as_long_as(Type::list(self.type_after(element, each)), source)
            }
            Data::Unknown(Type::Tuple(elements), _) => {
                unknown::not_null(Type::tuple(elements.iter().map(|element| self.type_after(element, each))))
            }
            Data::Unknown(Type::Dynamic, _) => Value::dynamic(),
            Data::Tuple(elements) => Value::tuple(elements.iter().map(|element| self.follow(element.clone(), each))),
            Data::List(elements) | Data::Set(elements) => {
                let results: Vec<_> = elements.iter().map(|element| self.follow(element.clone(), each)).collect();
                match results.first().map(Value::ty) {
                    _ if self.problems.len() > problems => Value::unknown(Type::list(Type::Dynamic)),
                    None => Value::list(self.type_after(source.ty().element().unwrap_or(&Type::Dynamic), each), []),
                    Some(ty) if results.iter().all(|result| result.ty() == ty) => Value::list(ty, results),
                    Some(_) => {
                        let detail = "The inner splats give different types. Use a `for` expression instead.";
                        self.fail("Invalid nested splat expressions", detail, span)
                    }
                }
            }
            // Anything else counts as a tuple of one, or of none if it turns out to be null.
            _ => match self.follow(source.clone(), each) {
                _ if unknown::could_be_null(source) => Value::dynamic(),
                only => Value::tuple([only]),
            },
        };
        self.problems.truncate(problems + 1);
        result.with_marks(source.marks())
    }

    fn type_after(&mut self, element: &Type, steps: &[Access]) -> Type {
        self.follow(Value::unknown(element.clone()), steps).ty()
    }
}

fn attribute(object: &Value, name: &str) -> Result<Value, Diagnostic> {
    let unsupported = |detail: String| Diagnostic::error("Unsupported attribute", detail);
    if let Some(found) = object.get(name) {
        return Ok(found.clone().with_marks(object.marks()));
    }
    if object.is_null() {
        let detail = format!("This value is null, so it has no attribute {name:?}.");
        return Err(Diagnostic::error("Attempt to get attribute from null value", detail));
    }
    let ty = match &object.ty() {
        Type::Dynamic => Type::Dynamic,
        Type::Object(ty) => ty.attributes.get(name).cloned().ok_or_else(|| {
            // The names in a sensitive object may be secrets themselves.
            let names = ty.attributes.keys().take(if object.marks().is_empty() { MAX_SUGGESTED } else { 0 });
            let hint = suggestion(name, names.map(|name| &**name));
            unsupported(format!("This object does not have an attribute named {name:?}.{hint}"))
        })?,
        Type::Map(element) if !object.is_known() => Type::clone(element),
        Type::Map(_) => {
            return Err(Diagnostic::error(
                "Missing map element",
                format!("This map has no element with the key {name:?}."),
            ));
        }
        ty @ (Type::List(_) | Type::Set(_) | Type::Tuple(_)) => {
            return Err(unsupported(format!(
                "A {ty} has no attributes. For {name:?} of each element, write `[*].{name}`."
            )));
        }
        ty => return Err(unsupported(format!("A {ty} has no attributes, so it has none named {name:?}."))),
    };
    Ok(Value::unknown(ty).with_marks(object.marks()))
}

fn index(collection: &Value, key: &Value) -> Result<Value, Diagnostic> {
    let invalid = |detail: String| Diagnostic::error("Invalid index", detail);
    if collection.is_null() {
        return Err(Diagnostic::error("Attempt to index null value", "This value is null, so it has no elements."));
    }
    if key.is_null() {
        return Err(invalid("The key is null.".to_owned()));
    }
    let ty = collection.ty();
    // An unknown key may turn out to pick a left-out instance.
    let marks = || collection.marks() | collection.deep_marks().without(Marks::SENSITIVE | Marks::EPHEMERAL);
    let unknown = |ty: &Type| Ok(Value::unknown(ty.clone()).with_marks(marks()));
    let key_type = match &ty {
        _ if key.ty() == Type::Dynamic => return unknown(&Type::Dynamic),
        Type::Dynamic => return unknown(&Type::Dynamic),
        Type::List(_) | Type::Tuple(_) => Type::Number,
        Type::Map(_) | Type::Object(_) => Type::String,
        Type::Set(_) => {
            return Err(invalid("A set's elements have no index or key. Use `for` or `tolist`.".to_owned()));
        }
        _ => return Err(invalid(format!("A {ty} has no elements."))),
    };
    let key = key.convert(&key_type).map_err(|error| invalid(format!("The key does not suit this value: {error}.")))?;
    let position = key.as_number().and_then(|number| usize::try_from(number.to_i64()?).ok());
    let found = match (&ty, collection.is_known()) {
        _ if !key.is_known() => return unknown(ty.element().unwrap_or(&Type::Dynamic)),
        (Type::List(element) | Type::Map(element), false) => return unknown(element),
        (Type::Tuple(elements), false) => position.and_then(|at| elements.get(at).cloned()).map(Value::unknown),
        (Type::Object(_), false) => key.as_str().and_then(|name| ty.attribute(name).cloned()).map(Value::unknown),
        (Type::List(_) | Type::Tuple(_), true) => position.and_then(|at| collection.elements()?.get(at).cloned()),
        _ => key.as_str().and_then(|name| collection.get(name).cloned()),
    };
    // OpenTofu does not pass a key's marks on to an object's attribute.
    let key_marks = if matches!(ty, Type::Object(_)) { Marks::NONE } else { key.marks() };
    found.map(|element| element.with_marks(collection.marks() | key_marks)).ok_or_else(|| {
        let shown = (collection.marks() | key.marks()).is_empty();
        invalid(match (key.as_str(), key.as_number(), collection.elements()) {
            (Some(name), _, _) if shown => format!("The key {name:?} does not identify an element of this collection."),
            (_, Some(number), Some(elements)) if shown => {
                format!("The index {number} does not identify an element: the collection has {}.", elements.len())
            }
            _ => "The given key does not identify an element of this collection.".to_owned(),
        })
    })
}
