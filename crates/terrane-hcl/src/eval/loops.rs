//! `for` expressions and templates.

use std::collections::BTreeMap;

use terrane_model::Span;
use terrane_model::value::{Marks, Str, Type, Value};

use super::{Interpreter, key_value_pairs, unknown};
use crate::limits::check_text_length;
use crate::syntax::{Expr, For};

/// What a loop has produced so far.
#[derive(Default)]
struct Results {
    elements: Vec<Value>,
    groups: BTreeMap<Str, Vec<Value>>,
    marks: Marks,
    /// A condition or key was unknown, so the result's shape is.
    unknown: bool,
}

impl Interpreter<'_> {
    pub(super) fn for_each(&mut self, each: &For) -> Value {
        let result = self.all_turns(each);
        if result.is_known() {
            return result;
        }
        let bindings = each.key_name.iter().chain([&each.value_name]).map(|name| (name.clone(), Value::dynamic()));
        let body = each.condition.iter().chain(&each.key).chain([&each.value]);
        result.with_marks(self.with_bindings(bindings, |this| this.unknown_for(body)).marks())
    }

    fn all_turns(&mut self, each: &For) -> Value {
        let collection = self.eval(&each.collection);
        let span = each.collection.span();
        match collection.ty() {
            _ if collection.is_null() => {
                return self.fail("Iteration over null value", "A `for` cannot go through a null value.", span);
            }
            Type::Dynamic => return Value::dynamic(),
            ty if ty.is_primitive() => {
                let detail = format!("A `for` needs a list, set, tuple, map or object, and this is a {ty}.");
                return self.fail("Iteration over non-iterable value", detail, span);
            }
            _ => {}
        }
        let bindings = |key, value| {
            each.key_name.clone().map(|name| (name, key)).into_iter().chain([(each.value_name.clone(), value)])
        };
        if !self.may_take(1 + collection.length_bounds().start()) {
            return Value::dynamic();
        }
        let problems = self.problems.len();
        // A condition that is wrong for any element is reported even if there are none.
        let condition_marks = each.condition.as_ref().map_or(Marks::NONE, |condition| {
            self.with_bindings(bindings(Value::dynamic(), Value::dynamic()), |this| this.filter(condition).marks())
        });
        if !collection.is_known() || self.problems.len() > problems {
            return Value::dynamic().with_marks(collection.marks() | condition_marks);
        }

        let mut results = Results { marks: collection.marks(), ..Results::default() };
        let mut reported = None;
        for (key, value) in key_value_pairs(&collection) {
            self.with_bindings(bindings(key, value), |this| this.turn(each, &mut results));
            if self.has_ended() {
                return Value::dynamic();
            }
            // Only the first failing element is reported, as the others would mostly repeat its errors.
            match reported {
                Some(count) => self.problems.truncate(count),
                None => reported = Some(self.problems.len()).filter(|count| *count > problems),
            }
        }
        let value =
            match &each.key {
                _ if results.unknown => Value::dynamic(),
                None => Value::tuple(results.elements),
                Some(_) => Value::object(results.groups.into_iter().map(|(key, mut values)| {
                    (key, if each.group { Value::tuple(values) } else { values.swap_remove(0) })
                })),
            };
        value.with_marks(results.marks)
    }

    fn turn(&mut self, each: &For, results: &mut Results) {
        if let Some(condition) = &each.condition {
            let keep = self.filter(condition);
            results.marks |= keep.marks();
            results.unknown |= !keep.is_known();
            if keep.as_bool() != Some(true) {
                return;
            }
        }
        let Some(key_expr) = &each.key else { return results.elements.push(self.eval(&each.value)) };
        let key = self.typed(key_expr, &Type::String, "Invalid object key");
        results.marks |= key.marks();
        let Some(name) = key.as_str() else { return results.unknown = true };
        let group = results.groups.entry(name.into()).or_default();
        group.push(self.eval(&each.value));
        if group.len() == 2 && !each.group {
            let key = if results.marks.is_empty() { format!("the key {name:?}") } else { "the same key".to_owned() };
            let detail = format!("Two elements gave {key}. To gather their values, write `...` after the value.");
            self.fail("Duplicate object key", detail, key_expr.span());
        }
    }

    fn filter(&mut self, condition: &Expr) -> Value {
        self.typed(condition, &Type::Bool, "Invalid 'for' condition")
    }

    /// Evaluates `expr` to a value of type `ty` that is not null.
    pub(crate) fn typed(&mut self, expr: &Expr, ty: &Type, summary: &str) -> Value {
        match self.eval(expr).convert(ty) {
            Ok(value) if value.is_null() => {
                self.fail(summary, format!("This is null, but a {ty} is needed."), expr.span())
            }
            Ok(value) => value,
            Err(error) => self.fail(summary, format!("This value does not suit: {error}."), expr.span()),
        }
    }

    pub(super) fn template(&mut self, parts: &[Expr]) -> Value {
        let mut text = String::new();
        let mut marks = Marks::NONE;
        let mut known = true;
        let problems = self.problems.len();
        for part in parts {
            let value = self.eval(part);
            marks |= value.marks();
            known &= value.is_known();
            if value.is_known() {
                let length = text.len();
                self.append(&mut text, &value, part.span());
                text.truncate(if known { text.len() } else { length });
            }
        }
        let result = if self.has_ended() {
            Value::dynamic()
        } else if known {
            Value::string(text)
        } else if self.problems.len() > problems {
            unknown::not_null(Type::String)
        } else {
            unknown::starting_with(&text)
        };
        result.with_marks(marks)
    }

    pub(super) fn repeat(&mut self, each: &For) -> Value {
        let results = self.for_each(each);
        let mut text = String::new();
        match results.elements() {
            Some(parts) if results.is_wholly_known() => {
                for part in parts.iter() {
                    self.append(&mut text, part, each.value.span());
                }
                Value::string(text).with_marks(results.deep_marks())
            }
            _ => Value::unknown(Type::String).with_marks(results.deep_marks()),
        }
    }

    fn append(&mut self, text: &mut String, value: &Value, span: &Span) {
        let detail = match value.convert(&Type::String) {
            Ok(string) => match string.as_str() {
                Some(string) => {
                    return match check_text_length(text.len() + string.len()) {
                        Ok(()) => text.push_str(string),
                        Err(excess) => drop(self.exceed(excess)),
                    };
                }
                None => "This is null, and a null cannot be part of a string.".to_owned(),
            },
            Err(error) => format!("This cannot be part of a string: {error}."),
        };
        self.fail("Invalid template interpolation value", detail, span);
    }
}
