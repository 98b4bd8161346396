//! `count`, `for_each` and `enabled`.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use terrane_model::value::{Marks, Type, Value};
use terrane_model::{Code, Diagnostic, Diagnostics, InstanceKey, Phase, Repetition};

use super::place::Place;
use crate::config::{Repeat, instance_key};
use crate::eval::key_value_pairs;
use crate::syntax::Expr;

/// The most instances of all blocks together. A mistyped number should be an error, and not use up the memory.
pub(super) const MAX_COUNT: usize = 1_000_000;

/// What `count` or `each` is in one instance.
#[derive(Clone)]
pub(super) enum Each {
    Single,
    Count(Value),
    /// The value is absent at destroy time, when the collection may no longer have the key.
    Entry {
        key: Value,
        value: Option<Value>,
    },
}

pub(super) type Instances = BTreeMap<InstanceKey, Each>;

impl Each {
    pub(super) fn only(each: Each) -> Instances {
        BTreeMap::from([(InstanceKey::None, each)])
    }

    /// The instance that stands for all of them while validating.
    pub(super) fn stand_in(repetition: Repetition) -> Self {
        match repetition {
            Repetition::Single | Repetition::Enabled => Self::Single,
            Repetition::Count => Self::Count(Value::unknown(Type::Number)),
            Repetition::ForEach => Self::Entry { key: Value::unknown(Type::String), value: Some(Value::dynamic()) },
        }
    }

    /// What can be told from a key alone.
    pub(super) fn of_key(key: &InstanceKey) -> Self {
        match key {
            InstanceKey::None => Self::Single,
            InstanceKey::Int(index) => Self::Count(Value::number(*index)),
            InstanceKey::Str(key) => Self::Entry { key: Value::string(key), value: None },
        }
    }
}

/// Puts the values of a block's instances together, as a reference to the block gives them.
pub(super) fn assemble<'k>(
    repetition: Repetition,
    mut instances: impl Iterator<Item = (&'k InstanceKey, Value)>,
    disabled: impl FnOnce() -> Type,
) -> Value {
    match repetition {
        Repetition::Single | Repetition::Enabled => {
            instances.next().map_or_else(|| Value::null(disabled()), |(_, only)| only)
        }
        Repetition::Count => Value::tuple(instances.map(|(_, value)| value)),
        Repetition::ForEach => Value::object(instances.filter_map(|(key, value)| match key {
            InstanceKey::Str(key) => Some((key.clone(), value)),
            _ => None,
        })),
    }
}

/// One of the three arguments, for messages.
struct Argument<'a> {
    name: &'static str,
    expr: &'a Expr,
}

impl Argument<'_> {
    fn problem(&self, detail: String) -> Diagnostic {
        Diagnostic::error(format!("Invalid {} argument", self.name), detail).at(self.expr.span())
    }

    fn invalid(&self, complaint: &str) -> Diagnostics {
        self.problem(format!("The \"{}\" value {complaint}.", self.name)).into()
    }

    fn unknown(&self, what: &str) -> Diagnostics {
        let problem = self.problem(format!(
            "The \"{}\" value depends on attributes that cannot be determined until apply, so {what} not known.",
            self.name
        ));
        problem.with_code(Code::UnknownKeys).into()
    }

    /// The keys end up in addresses, which are shown and stored.
    fn refuse_marks(&self, value: &Value) -> Result<(), Diagnostics> {
        match value.marks() {
            marks if marks.contains(Marks::SENSITIVE) => {
                Err(self.invalid("is sensitive, and the instances would give it away"))
            }
            marks if marks.contains(Marks::EPHEMERAL) => {
                Err(self.invalid("is ephemeral, and the instances would be stored"))
            }
            _ => Ok(()),
        }
    }

    fn convert(&self, value: &Value, ty: &Type) -> Result<Value, Diagnostics> {
        match value.convert(ty) {
            _ if value.is_null() => Err(self.invalid(&format!("is null, but must be a {ty}"))),
            Ok(value) => Ok(value),
            Err(error) => {
                let problem = self.problem(format!("The \"{}\" value is unsuitable: {error}.", self.name));
                let summary = if self.name == "count" { "Incorrect value type".to_owned() } else { problem.summary };
                Err(Diagnostic { summary, ..problem }.into())
            }
        }
    }
}

impl Place<'_> {
    /// The instances that `repeat` asks for, or while validating the one that stands for them.
    pub(super) fn instances(&self, repeat: &Repeat) -> Result<Instances, Diagnostics> {
        let found = match repeat {
            Repeat::Single => self.admit(1).map(|()| Each::only(Each::Single)),
            Repeat::Enabled(expr) => self.enabled(expr),
            Repeat::Count(expr) => self.count(expr),
            Repeat::ForEach(expr) => self.entries(expr, false),
        };
        let found = found.map_err(|problems| problems.map(|problem| problem.or_at(repeat.expr().map(Expr::span))));
        self.or_stand_in(found, repeat.kind())
    }

    /// The instances of a provider or import. Only an import may go through a tuple.
    pub(super) fn for_each(&self, expr: &Expr, allow_tuple: bool) -> Result<Instances, Diagnostics> {
        self.or_stand_in(self.entries(expr, allow_tuple), Repetition::ForEach)
    }

    fn or_stand_in(
        &self,
        found: Result<Instances, Diagnostics>,
        repetition: Repetition,
    ) -> Result<Instances, Diagnostics> {
        let is_valid = found.as_ref().err().is_none_or(|problems| problems.iter().all(|it| it.is(Code::UnknownKeys)));
        if is_valid && self.walk.phase == Phase::Validate { Ok(Each::only(Each::stand_in(repetition))) } else { found }
    }

    /// Counts `more` instances, before they take any memory.
    fn admit(&self, more: usize) -> Result<(), Diagnostics> {
        if self.walk.instance_count.fetch_add(more, Ordering::Relaxed) + more <= MAX_COUNT {
            return Ok(());
        }
        let detail = format!("A configuration has at most {MAX_COUNT} instances of resources and modules. Split it.");
        Err(Diagnostic::error("Too many instances", detail).into())
    }

    fn enabled(&self, expr: &Expr) -> Result<Instances, Diagnostics> {
        let argument = Argument { name: "enabled", expr };
        let value = self.evaluate(expr)?;
        argument.refuse_marks(&value)?;
        match argument.convert(&value, &Type::Bool)?.as_bool() {
            Some(true) => self.admit(1).map(|()| Each::only(Each::Single)),
            Some(false) => Ok(Instances::new()),
            None => Err(argument.unknown("whether there is an instance is")),
        }
    }

    fn count(&self, expr: &Expr) -> Result<Instances, Diagnostics> {
        let argument = Argument { name: "count", expr };
        let value = argument.convert(&self.evaluate(expr)?, &Type::Number)?;
        // A sensitive count is allowed, as it always has been in OpenTofu.
        argument.refuse_marks(&value.without_marks_deep(Marks::SENSITIVE))?;
        let number = value.as_number().ok_or_else(|| argument.unknown("the number of instances is"))?;
        let count = number.to_i64().and_then(|count| usize::try_from(count).ok()).filter(|count| *count <= MAX_COUNT);
        let count = count.ok_or_else(|| {
            argument.invalid(&format!("must be a whole number from 0 to {MAX_COUNT}, and not negative"))
        })?;
        self.admit(count)?;
        Ok((0..count).map(|index| (InstanceKey::Int(index), Each::Count(Value::number(index)))).collect())
    }

    fn entries(&self, expr: &Expr, allow_tuple: bool) -> Result<Instances, Diagnostics> {
        let argument = Argument { name: "for_each", expr };
        let value = self.evaluate(expr)?;
        argument.refuse_marks(&value)?;
        let keys_known = match value.ty() {
            _ if value.is_null() => return Err(argument.invalid("is null, but must be a map, or a set of strings")),
            Type::Dynamic | Type::Map(_) | Type::Object(_) => value.is_known(),
            Type::Tuple(_) if allow_tuple => value.is_known(),
            Type::Set(element) if matches!(*element, Type::String | Type::Dynamic) => value.is_wholly_known(),
            ty @ (Type::List(_) | Type::Tuple(_)) => {
                return Err(argument.invalid(&format!(
                    "must be a map, or a set of strings, and is a {ty}. Use toset() to make a set"
                )));
            }
            ty => return Err(argument.invalid(&format!("must be a map, or a set of strings, and is a {ty}"))),
        };
        if !keys_known {
            return Err(argument.unknown("the keys of the instances are"));
        }
        self.admit(*value.length_bounds().end())?;
        let instances = key_value_pairs(&value).map(|(key, value)| {
            let instance = instance_key(&key).ok_or_else(|| argument.invalid("is a set that contains null"))?;
            Ok((instance, Each::Entry { key, value: Some(value) }))
        });
        instances.collect()
    }
}
