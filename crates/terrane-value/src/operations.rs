//! The language's operators. Each result has the marks of its operands, and is unknown where they leave it open.
//!
//! Operands are expected to be converted already: anything but a known value of the right type counts as unknown.

use crate::refinements::limit;
use crate::{Data, Number, NumberError, Type, Value, set};
use std::ops::Bound;

impl Value {
    /// Applies an operation such as [`Number::plus`]. As in OpenTofu, an unknown result has no bounds.
    pub fn arithmetic(
        &self,
        other: &Value,
        operation: impl FnOnce(&Number, &Number) -> Result<Number, NumberError>,
    ) -> Result<Value, NumberError> {
        let result = match (self.as_number(), other.as_number()) {
            (Some(a), Some(b)) => Value::number(operation(a, b)?),
            _ => Value::unknown(Type::Number).refine_not_null(),
        };
        Ok(result.with_marks(self.marks | other.marks))
    }

    /// `-self`.
    pub fn negate(&self) -> Value {
        let negated = self.as_number().map(|number| Value::number(-number));
        negated.unwrap_or_else(|| Value::unknown(Type::Number).refine_not_null()).with_marks(self.marks)
    }

    /// `!self`.
    pub fn not(&self) -> Value {
        Value::maybe(self.as_bool().map(|value| !value)).with_marks(self.marks)
    }

    /// `self && other`, which is false if either is.
    pub fn and(&self, other: &Value) -> Value {
        self.not().or(&other.not()).not()
    }

    /// `self || other`, which is true if either is.
    pub fn or(&self, other: &Value) -> Value {
        let answer = match (self.as_bool(), other.as_bool()) {
            (Some(true), _) | (_, Some(true)) => Some(true),
            (a, b) => a.and(b),
        };
        Value::maybe(answer).with_marks(self.marks | other.marks)
    }

    /// `self < other`, which the bounds of an unknown may decide.
    pub fn less_than(&self, other: &Value) -> Value {
        let below = |a: &Value, b: &Value| {
            limit(a.number_bounds().1).zip(limit(b.number_bounds().0)).is_some_and(|(most, least)| most < least)
        };
        let answer = match (self.as_number(), other.as_number()) {
            (Some(a), Some(b)) => Some(a < b),
            _ if below(self, other) => Some(true),
            _ => below(other, self).then_some(false),
        };
        Value::maybe(answer).with_marks(self.marks | other.marks)
    }

    /// `self > other`.
    pub fn greater_than(&self, other: &Value) -> Value {
        other.less_than(self)
    }

    /// `self <= other`.
    pub fn at_most(&self, other: &Value) -> Value {
        self.less_than(other).or(&self.equals(other))
    }

    /// `self >= other`.
    pub fn at_least(&self, other: &Value) -> Value {
        other.at_most(self)
    }

    /// The number of elements or attributes: a number, or an unknown one with bounds.
    pub fn length(&self) -> Value {
        let (least, most) = self.length_bounds().into_inner();
        let length = if least == most {
            Value::number(least)
        } else {
            let most = Number::from(i64::try_from(most).unwrap_or(i64::MAX));
            let unknown = Value::unknown(Type::Number).refine_not_null();
            unknown.refine_bounds(Bound::Included(least.into()), Bound::Included(most))
        };
        length.with_marks(self.marks)
    }

    /// Whether this set holds `element`: a bool, or an unknown one.
    pub fn has_element(&self, element: &Value) -> Value {
        let answer = match self.data() {
            Data::Set(items) if element.is_wholly_known() => {
                let found = set::contains(items, &element.unmarked_deep());
                (found || self.is_wholly_known()).then_some(found)
            }
            _ => None,
        };
        Value::maybe(answer).with_marks(self.marks | element.deep_marks())
    }
}
