//! Evaluates a body to a value of its schema's type.

use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::{Marks, Step, Str, Type, Value, unify};
use terrane_model::{Block, Diagnostics, Nesting, Span};

use super::form::{Entry, Fields, Form, Group, Source, Style};
use crate::Files;
use crate::eval::{Environment, Interpreter, Variables, key_value_pairs};
use crate::syntax::{Body, Expr, Item};

/// Decodes a body that stands on its own against a schema.
///
/// In a JSON body, strings are templates, and a nested block is an object or an array of objects. There are no names
/// to refer to, but built-in functions can be called. Unless `applying`, those like `uuid()` are unknown.
pub fn decode_body(body: &Body, schema: &Block, files: Arc<dyn Files>, applying: bool) -> Result<Value, Diagnostics> {
    let environment = Environment { files, applying, plan_time: None };
    Form::new(body, schema).decode(Interpreter::new(Some(&Variables::new(&environment, &BTreeMap::new()))))
}

impl Form {
    pub(super) fn decode(&self, mut interpreter: Interpreter<'_>) -> Result<Value, Diagnostics> {
        let value = self.fields.decode(&mut interpreter, Context::default());
        let mut problems = self.problems.clone();
        problems.absorb(interpreter.finish(()));
        problems.into_result().map(|_| value)
    }
}

/// What a block takes from the dynamic block that makes it.
#[derive(Clone, Copy, Default)]
struct Context {
    marks: Marks,
    /// The collection is unknown, so this block stands for any number of them, and nothing in it is evaluated.
    unknown: bool,
}

/// One block's value.
struct Made<'a> {
    label: Option<Str>,
    value: Value,
    unknown: bool,
    span: &'a Span,
}

impl Fields {
    fn decode(&self, interpreter: &mut Interpreter<'_>, context: Context) -> Value {
        let mut members = self.unset.clone();
        for (name, expr, ty) in &self.arguments {
            let value =
                if context.unknown { Value::dynamic() } else { interpreter.eval(expr) }.with_marks(context.marks);
            let converted = value.convert(ty).unwrap_or_else(|error| {
                // The keys in a path are part of the value.
                let error = if value.deep_marks().is_empty() { error.to_string() } else { error.message };
                interpreter.fail(
                    "Incorrect attribute value type",
                    format!("The value does not suit {name:?}: {error}."),
                    expr.span(),
                );
                Value::unknown(ty.without_optional())
            });
            members.insert(name.clone(), converted);
        }
        for group in &self.groups {
            let made = group.entries.iter().flat_map(|entry| group.make(entry, interpreter, context)).collect();
            members.insert(group.name.clone(), group.collect(made, interpreter, &self.span));
        }
        Value::object(members)
    }
}

impl Group {
    fn make<'e>(&self, entry: &'e Entry, interpreter: &mut Interpreter<'_>, outer: Context) -> Vec<Made<'e>> {
        let one = |interpreter: &mut Interpreter<'_>, label, context: Context| {
            let value =
                interpreter.measured(&entry.fields.span, |interpreter| entry.fields.decode(interpreter, context));
            let marks_whole = self.style == Style::Modern && !matches!(self.nesting, Nesting::Single | Nesting::Group);
            let value = if marks_whole { value.with_marks(context.marks) } else { value };
            Made { label, value, unknown: context.unknown, span: &entry.fields.span }
        };
        let (for_each, iterator, label) = match &entry.source {
            Source::Static { label } => {
                return vec![one(interpreter, label.clone(), Context { marks: Marks::NONE, ..outer })];
            }
            Source::Dynamic { for_each, iterator, label } => (for_each, iterator, label),
        };
        let collection =
            if outer.unknown { None } else { interpreter.checked(for_each) }.unwrap_or_else(Value::dynamic);
        if collection.is_null() || collection.ty().is_primitive() {
            let what = if collection.is_null() { "null".to_owned() } else { format!("a {}", collection.ty()) };
            let detail =
                format!("A dynamic block's for_each is a list, set, tuple, map or object, and this is {what}.");
            interpreter.fail("Invalid dynamic for_each value", detail, for_each.span());
        }
        let context = Context {
            marks: collection.marks(),
            unknown: collection.elements().is_none() && collection.entries().is_none(),
        };
        if context.unknown {
            return vec![one(interpreter, None, context)];
        }
        let blocks = key_value_pairs(&collection).map_while(|(key, value)| {
            let binding = (iterator.clone(), Value::object([("key", key), ("value", value)]));
            let made = interpreter.with_bindings([binding], |interpreter| {
                let label = label.as_ref().and_then(|label| dynamic_label(label, interpreter));
                one(interpreter, label, context)
            });
            interpreter.may_take(1).then_some(made)
        });
        blocks.collect()
    }

    fn collect(&self, made: Vec<Made<'_>>, interpreter: &mut Interpreter<'_>, parent: &Span) -> Value {
        let (name, is_single) = (&self.name, matches!(self.nesting, Nesting::Single | Nesting::Group));
        if made.iter().any(|block| block.unknown) && !is_single && self.style != Style::Argument {
            let is_tuple = self.nesting != Nesting::Set && self.object.has_dynamic();
            return Value::unknown(if is_tuple { Type::Dynamic } else { self.empty.ty() });
        }
        if is_single && let Some(second) = made.get(1) {
            interpreter.fail(
                format!("Duplicate {name} block"),
                format!("Only one {name:?} block is allowed."),
                second.span,
            );
        } else if is_single && made.len() < self.least {
            interpreter.fail(format!("Missing {name} block"), format!("A {name:?} block is required here."), parent);
        } else if made.len() < self.least {
            interpreter.fail(
                format!("Insufficient {name} blocks"),
                format!("At least {} {name:?} block(s) are required.", self.least),
                parent,
            );
        } else if let Some(extra) = made.get(self.most).filter(|_| self.most > 0) {
            interpreter.fail(
                format!("Too many {name} blocks"),
                format!("At most {} {name:?} block(s) are allowed.", self.most),
                extra.span,
            );
        }
        let Some(first) = made.first() else { return self.empty.clone() };

        let (object, varied) = (self.object.clone(), self.object.has_dynamic());
        let values = || made.iter().map(|block| block.value.clone());
        match self.nesting {
            Nesting::Single | Nesting::Group => first.value.clone(),
            Nesting::List if varied && self.style != Style::Argument => Value::tuple(values()),
            Nesting::List if !varied => Value::list(object, values()),
            Nesting::Set if !varied => Value::set(object, values()),
            Nesting::List | Nesting::Set => {
                let kind = if self.nesting == Nesting::Set { Type::set } else { Type::list };
                let element = unify(&values().map(|value| value.ty()).collect::<Vec<_>>());
                element.and_then(|element| Value::tuple(values()).convert(&kind(element)).ok()).unwrap_or_else(|| {
                    let detail = "The arguments of these blocks must have the same types in each.";
                    interpreter.fail(format!("Unconsistent argument types in {name} blocks"), detail, first.span)
                })
            }
            Nesting::Map => {
                let mut entries = BTreeMap::new();
                for (label, block) in made.iter().filter_map(|block| Some((block.label.as_ref()?, block))) {
                    if entries.insert(label.clone(), block.value.clone()).is_some() {
                        interpreter.fail(
                            format!("Duplicate {name} block"),
                            format!("Two {name} blocks have the label {label:?}."),
                            block.span,
                        );
                    }
                }
                if varied { Value::object(entries) } else { Value::map(object, entries) }
            }
        }
    }
}

fn dynamic_label(expr: &Expr, interpreter: &mut Interpreter<'_>) -> Option<Str> {
    let label = interpreter.checked(expr)?.convert(&Type::String).ok().filter(|label| label.marks().is_empty());
    let label = label.as_ref().and_then(Value::as_str).map(Str::from);
    if label.is_none() {
        let detail = "A label must be a known string that is neither sensitive nor ephemeral.";
        interpreter.fail("Invalid dynamic block label", detail, expr.span());
    }
    label
}

/// Where `body` sets what `path` leads to, or the nearest place around that.
pub(super) fn locate(body: &Body, path: &[Step]) -> Span {
    let [Step::Attribute(name) | Step::Key(name), rest @ ..] = path else { return body.span().clone() };
    let items: Vec<_> = body.items().iter().filter(|item| item.target() == name).collect();
    let has_label = |item: &Item, key: &Str| match item {
        Item::Block(block) => block.labels.first().is_some_and(|label| label.text == *key),
        _ => false,
    };
    let (item, rest) = match rest {
        [Step::Index(index), rest @ ..] => (items.get(*index).or(items.last()), rest),
        [Step::Key(key), rest @ ..] => (items.iter().find(|item| has_label(item, key)).or(items.first()), rest),
        // Which block an element of a set came from is lost, unless there is only one.
        [Step::Element(_), rest @ ..] => (items.first(), if items.len() == 1 { rest } else { &[] }),
        _ => (items.first(), rest),
    };
    match item {
        None => body.span().clone(),
        Some(Item::Attribute(attribute) | Item::Property(attribute)) => attribute.value.span().clone(),
        Some(Item::Block(block)) if block.kind.text == *name => locate(&block.body, rest),
        Some(Item::Block(dynamic)) => match dynamic.body.reader(&mut Diagnostics::new()).block("content") {
            Some(content) => locate(&content.body, rest),
            None => dynamic.span().clone(),
        },
    }
}
