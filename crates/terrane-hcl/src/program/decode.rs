//! Evaluates a body to a value of its schema's type.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use terrane_model::value::{Marks, Step, Str, Type, Value, unify};
use terrane_model::{Block, Diagnostics, Nesting, Span};

use super::form::{Dynamic, Entry, Fields, Form, Group, Source, Style};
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

/// The value of a body.
pub(super) struct Decoded {
    pub(super) value: Value,
    /// A dynamic block goes through a collection that is not known.
    pub(super) has_unknown_blocks: bool,
}

impl Form {
    pub(super) fn decode(&self, interpreter: Interpreter<'_>) -> Result<Value, Diagnostics> {
        self.decode_checking(interpreter, &|_| Diagnostics::new()).map(|decoded| decoded.value)
    }

    /// `check_content` is given the `for_each` of each dynamic block that makes blocks, and checks its references.
    pub(super) fn decode_checking(
        &self,
        mut interpreter: Interpreter<'_>,
        check_content: &dyn Fn(&Span) -> Diagnostics,
    ) -> Result<Decoded, Diagnostics> {
        let has_unknown_blocks = &Cell::new(false);
        let context = Enclosing { check_content, has_unknown_blocks, marks: Marks::NONE, unknown: false };
        let value = self.fields.decode(&mut interpreter, context);
        let mut problems = self.problems.clone();
        problems.absorb(interpreter.finish(()));
        problems.into_result().map(|_| Decoded { value, has_unknown_blocks: has_unknown_blocks.get() })
    }
}

/// What a block takes from those around it.
#[derive(Clone, Copy)]
struct Enclosing<'a> {
    check_content: &'a dyn Fn(&Span) -> Diagnostics,
    /// Is set when any block of the body is `unknown`.
    has_unknown_blocks: &'a Cell<bool>,
    /// The marks of the `for_each` of the dynamic block that made this one.
    marks: Marks,
    /// The collection is unknown, so this block stands for any number of them, and nothing in it is evaluated.
    unknown: bool,
}

/// One block's value.
struct BlockValue<'a> {
    label: Option<Str>,
    value: Value,
    unknown: bool,
    /// The marks of a dynamic block's `for_each`.
    marks: Marks,
    span: &'a Span,
}

impl Fields {
    fn decode(&self, interpreter: &mut Interpreter<'_>, context: Enclosing<'_>) -> Value {
        let mut members = self.unset.clone();
        for (name, expr, ty) in &self.arguments {
            let value = if context.unknown {
                interpreter.unknown_for([expr])
            } else {
                interpreter.written_out(expr.span(), |interpreter| interpreter.eval(expr))
            };
            let value = value.with_marks(context.marks);
            let converted = value.convert(ty).unwrap_or_else(|error| {
                let error = error.for_showing(!value.deep_marks().is_empty());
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
    fn make<'e>(
        &self,
        entry: &'e Entry,
        interpreter: &mut Interpreter<'_>,
        outer: Enclosing<'_>,
    ) -> Vec<BlockValue<'e>> {
        let one = |interpreter: &mut Interpreter<'_>, label, context: Enclosing<'_>| {
            let value =
                interpreter.written_out(&entry.fields.span, |interpreter| entry.fields.decode(interpreter, context));
            let marks_whole = self.style == Style::Modern && !matches!(self.nesting, Nesting::Single | Nesting::Group);
            let value = if marks_whole { value.with_marks(context.marks) } else { value };
            BlockValue { label, value, unknown: context.unknown, marks: context.marks, span: &entry.fields.span }
        };
        let Dynamic { for_each, iterator, label, problems, reference_problems } = match &entry.source {
            Source::Static { label } => {
                return vec![one(interpreter, label.clone(), Enclosing { marks: Marks::NONE, ..outer })];
            }
            Source::Dynamic(dynamic) => dynamic,
        };
        let is_empty = |collection: &Value| collection.depth() > 0 && key_value_pairs(collection).next().is_none();
        let collection = if outer.unknown {
            // All that matters here is whether the content is switched off in every block around it.
            let (collection, mistakes) = interpreter.attempt(for_each);
            (mistakes.is_empty() && is_empty(&collection)).then_some(collection)
        } else {
            interpreter.checked(for_each)
        };
        let collection = collection.unwrap_or_else(Value::dynamic);
        if is_empty(&collection) {
            return Vec::new();
        }
        interpreter.report(problems);
        if collection.is_null() || collection.ty().is_primitive() {
            let what = if collection.is_null() { "null".to_owned() } else { format!("a {}", collection.ty()) };
            let detail =
                format!("A dynamic block's for_each is a list, set, tuple, map or object, and this is {what}.");
            interpreter.fail("Invalid dynamic for_each value", detail, for_each.span());
        }
        let context = Enclosing {
            marks: collection.marks(),
            unknown: collection.elements().is_none() && collection.entries().is_none(),
            ..outer
        };
        // The elements of a set that are not known may turn out to be the same.
        let may_shrink = matches!(collection.ty(), Type::Set(_)) && !collection.is_wholly_known();
        outer.has_unknown_blocks.update(|has| has || context.unknown || may_shrink);
        let mut is_evaluated = !context.unknown;
        if is_evaluated {
            let mistakes = reference_problems.get_or_init(|| (outer.check_content)(for_each.span()));
            interpreter.report(mistakes);
            is_evaluated = mistakes.is_empty();
        }
        if !is_evaluated {
            let binding = (iterator.clone(), Value::object([("key", Value::dynamic()), ("value", Value::dynamic())]));
            let context = Enclosing { unknown: true, ..context };
            return vec![interpreter.with_bindings([binding], |interpreter| one(interpreter, None, context))];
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

    fn collect(&self, made: Vec<BlockValue<'_>>, interpreter: &mut Interpreter<'_>, parent: &Span) -> Value {
        let name = &self.name;
        let is_single = matches!(self.nesting, Nesting::Single | Nesting::Group);
        if made.iter().any(|block| block.unknown) && !is_single && self.style != Style::Argument {
            let is_tuple = self.nesting != Nesting::Set && self.object.has_dynamic();
            let unknown = Value::unknown(if is_tuple { Type::Dynamic } else { self.empty.ty() });
            let is_left_out =
                |block: &BlockValue<'_>| (block.marks | block.value.deep_marks()).contains(Marks::LEFT_OUT);
            return if made.iter().any(is_left_out) { unknown.with_marks(Marks::LEFT_OUT) } else { unknown };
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
        } else if self.most > 0
            && let Some(extra) = made.get(self.most)
        {
            interpreter.fail(
                format!("Too many {name} blocks"),
                format!("At most {} {name:?} block(s) are allowed.", self.most),
                extra.span,
            );
        }
        let Some(first) = made.first() else { return self.empty.clone() };

        let object = self.object.clone();
        let varied = self.object.has_dynamic();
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
