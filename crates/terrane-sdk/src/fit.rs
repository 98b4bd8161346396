//! Gives the arguments of a program the exact shape that a schema asks for.

use terrane_model::value::{Path, PathError, Step, Str, Type, Value};
use terrane_model::{Attribute, Block, Diagnostic, Diagnostics, Nested, Nesting};

/// `arguments` as a value of `schema`. Each error has the path of its argument.
pub(crate) fn fit(arguments: &Value, schema: &Block) -> Result<Value, Diagnostics> {
    let mut fitter = Fitter::default();
    let fitted = fitter.body(arguments, schema);
    fitter.problems.into_result().map(|_| fitted)
}

#[derive(Default)]
struct Fitter {
    path: Path,
    problems: Diagnostics,
}

impl Fitter {
    fn refuse(&mut self, summary: &str, complaint: &str) -> Value {
        let subject = match self.path.to_string().strip_prefix('.') {
            Some(path) => format!("The argument {path}"),
            None => "The value for the arguments".into(),
        };
        let problem = Diagnostic::error(summary, format!("{subject} {complaint}."));
        self.problems.push(Diagnostic { path: Some(Box::new(self.path.clone())), ..problem });
        Value::dynamic()
    }

    fn within(&mut self, step: Step, fit: impl FnOnce(&mut Self) -> Value) -> Value {
        self.path.push(step);
        let fitted = fit(self);
        self.path.pop();
        fitted
    }

    /// The result is never null, unknown or marked as a whole: its members are.
    fn body(&mut self, given: &Value, schema: &Block) -> Value {
        if given.is_known() && given.entries().is_none() {
            self.refuse("Incorrect attribute value type", "must be an object");
            return schema.empty_value();
        }
        let names = || given.entries().into_iter().flatten().map(|(name, _)| name);
        for name in names().filter(|name| schema.ty().attribute(name).is_none()) {
            self.within(Step::Attribute(name.clone()), |it| it.refuse("Unsupported argument", "does not exist"));
        }
        // An object of another resource comes with what the provider has computed, which is not for passing on.
        let is_copy = !given.is_known() || names().count() == schema.attributes.len() + schema.blocks.len();
        let member = |name: &Str| match given.get(name).filter(|value| !value.is_null()) {
            Some(value) => value.clone().with_marks(given.marks()),
            None if given.is_known() => Value::null(Type::Dynamic),
            None => Value::dynamic().with_marks(given.marks()),
        };
        let mut members = Vec::new();
        for (name, attribute) in &schema.attributes {
            let fit = |it: &mut Self| it.attribute(&member(name), attribute, is_copy);
            members.push((name.clone(), self.within(Step::Attribute(name.clone()), fit)));
        }
        for (name, nested) in &schema.blocks {
            let fit = |it: &mut Self| it.blocks(&member(name), nested);
            members.push((name.clone(), self.within(Step::Attribute(name.clone()), fit)));
        }
        Value::object(members)
    }

    fn attribute(&mut self, given: &Value, attribute: &Attribute, is_copy: bool) -> Value {
        let is_settable = attribute.required || attribute.optional;
        match &attribute.nested {
            _ if given.is_null() && attribute.required => self.refuse("Missing required argument", "is required"),
            _ if given.is_null() || is_copy && !is_settable => Value::null(attribute.ty.without_optional()),
            _ if !is_settable => self.refuse("Value for unconfigurable attribute", "is set only by the provider"),
            Some(nested) if given.is_known() => {
                let objects = self.objects(given, nested);
                self.converted(&objects, &attribute.ty)
            }
            _ => match complete(given, &attribute.ty) {
                Ok(whole) => self.converted(&whole, &attribute.ty),
                Err(why) => self.mistyped(why),
            },
        }
    }

    fn blocks(&mut self, given: &Value, nested: &Nested) -> Value {
        if !given.is_known() {
            return Value::unknown(nested.ty()).with_marks(given.marks());
        }
        let objects = if given.is_null() { nested.empty_value() } else { self.objects(given, nested) };
        let count = objects.elements().map_or(usize::from(!objects.is_null()), <[Value]>::len);
        match nested.nesting {
            Nesting::Group | Nesting::Map => {}
            _ if count < nested.min_items => {
                return self.refuse("Insufficient blocks", &format!("needs at least {}", nested.min_items));
            }
            _ if count > nested.max_items && nested.max_items > 0 => {
                return self.refuse("Too many blocks", &format!("takes at most {}", nested.max_items));
            }
            _ => {}
        }
        self.converted(&objects, &nested.ty())
    }

    /// Fits each object of a known value. One object stands for a list of one.
    fn objects(&mut self, given: &Value, nested: &Nested) -> Value {
        let mut one = |step, item: &Value| self.within(step, |it| it.body(item, &nested.block));
        let fitted = match (nested.nesting, given.elements(), given.entries()) {
            (Nesting::Single | Nesting::Group, ..) => return self.body(given, &nested.block),
            (Nesting::Map, _, Some(entries)) => {
                Value::object(entries.iter().map(|(key, item)| (key.clone(), one(Step::Key(key.clone()), item))))
            }
            (Nesting::Map, ..) => return self.refuse("Incorrect attribute value type", "must be a map of objects"),
            (_, Some(items), _) => {
                let present = items.iter().enumerate().filter(|(_, item)| !item.is_null());
                Value::tuple(present.map(|(index, item)| one(Step::Index(index), item)))
            }
            (_, None, _) => return Value::tuple([one(Step::Index(0), given)]),
        };
        fitted.with_marks(given.marks())
    }

    fn converted(&mut self, value: &Value, ty: &Type) -> Value {
        value.convert(ty).unwrap_or_else(|why| self.mistyped(why))
    }

    fn mistyped(&mut self, why: PathError) -> Value {
        self.refuse("Incorrect attribute value type", &format!("is of the wrong type: {why}"))
    }
}

/// Adds a null for each attribute that an object in `value` lacks, and refuses those that `ty` lacks.
fn complete(value: &Value, ty: &Type) -> Result<Value, PathError> {
    let inner = |step: Step, item: &Value, ty: &Type| complete(item, ty).map_err(|why| why.within(step));
    let completed = match (ty, value.elements(), value.entries()) {
        (Type::Object(object), _, Some(entries)) => {
            if let Some(name) = entries.keys().find(|name| !object.attributes.contains_key(*name)) {
                return Err(PathError::new(format!("there is no attribute {name:?}")));
            }
            let members = object.attributes.iter().map(|(name, ty)| match entries.get(name) {
                Some(item) => Ok((name.clone(), inner(Step::Attribute(name.clone()), item, ty)?)),
                None => Ok((name.clone(), Value::null(ty.without_optional()))),
            });
            Value::object(members.collect::<Result<Vec<_>, PathError>>()?)
        }
        (Type::List(element) | Type::Set(element), Some(items), _) if !element.is_primitive() => {
            let items = items.iter().enumerate().map(|(index, item)| inner(Step::Index(index), item, element));
            Value::tuple(items.collect::<Result<Vec<_>, _>>()?)
        }
        (Type::Map(element), _, Some(entries)) if !element.is_primitive() => {
            let entries =
                entries.iter().map(|(key, item)| Ok((key.clone(), inner(Step::Key(key.clone()), item, element)?)));
            Value::object(entries.collect::<Result<Vec<_>, PathError>>()?)
        }
        _ => return Ok(value.clone()),
    };
    Ok(completed.with_marks(value.marks()))
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use terrane_model::value::{Marks, json};

    use super::*;

    fn rule() -> Block {
        Block::of([("port", Attribute::required(Type::Number)), ("state", Attribute::computed(Type::String))])
    }

    fn schema() -> Block {
        let nested = |nesting| Attribute { optional: true, ..Attribute::nesting(Nested::new(nesting, rule())) };
        let pairs = Type::set(Type::object([("key", Type::String), ("note", Type::String)]));
        let attributes =
            [("named", nested(Nesting::Map)), ("one", nested(Nesting::Single)), ("pairs", Attribute::optional(pairs))];
        let only = Nested { max_items: 1, ..Nested::new(Nesting::List, rule()) };
        let blocks = BTreeMap::from([("only".into(), only), ("rules".into(), Nested::new(Nesting::Set, rule()))]);
        Block::new(Block::of(attributes).attributes, blocks)
    }

    fn fitted(given: &Value) -> Value {
        let value = fit(given, &schema()).unwrap();
        assert_eq!(value.conforms_to(schema().ty()), Ok(()));
        value
    }

    #[test]
    fn what_is_left_out_is_null_or_empty_at_every_depth() {
        let given = r#"{"named": {"a": {"port": "1"}}, "pairs": [{"key": "k"}], "only": {"port": 2}}"#;

        let text = json::encode_plain(&fitted(&json::decode_plain(given).unwrap())).unwrap();

        let wanted = r#"{"named":{"a":{"port":1,"state":null}},"one":null,"only":[{"port":2,"state":null}],"pairs":[{"key":"k","note":null}],"rules":[]}"#;
        assert_eq!(text, wanted);
    }

    #[test]
    fn a_copied_object_loses_what_was_computed_and_keeps_its_secrecy() {
        let copy = json::decode_plain(r#"{"port": 1, "state": "open"}"#).unwrap().with_marks(Marks::SENSITIVE);

        let value = fitted(&Value::object([
            ("one", copy.clone()),
            ("rules", Value::tuple([copy])),
            ("only", Value::dynamic()),
        ]));

        let one = value.get("one").unwrap();
        assert!(one.get("state").unwrap().is_null() && one.get("port").unwrap().marks() == Marks::SENSITIVE);
        assert!(value.get("rules").unwrap().marks() == Marks::SENSITIVE && !value.get("only").unwrap().is_known());
        assert!(!fitted(&Value::dynamic()).get("named").unwrap().is_known());
    }

    #[test]
    fn each_mistake_has_its_path() {
        let given =
            r#"{"named": {"a": {}}, "only": [{"port": 1}, {"port": 2}], "pairs": [{"kye": "k"}], "rules": [3]}"#;

        let errors = fit(&json::decode_plain(given).unwrap(), &schema()).unwrap_err();

        let found = errors.iter().map(|it| format!("{} {}", it.path.as_ref().unwrap(), it.summary));
        let wanted = [
            r#".named["a"].port Missing required argument"#,
            ".pairs Incorrect attribute value type",
            ".only Too many blocks",
            ".rules[0] Incorrect attribute value type",
        ];
        assert_eq!(Vec::from_iter(found), wanted);
    }
}
