//! What is already known about an unknown value.

use std::ops::{Bound, RangeBounds, RangeInclusive};
use std::sync::Arc;

use unicode_segmentation::UnicodeSegmentation;

use crate::{Data, Number, Str, Type, Value, normalize};

/// The longest list of unknowns that a known length is spelled out as. A provider chooses that length.
const MAX_SPELLED_OUT: usize = 1 << 20;

/// Facts about an unknown. Those other than "not null" hold if it turns out not to be null.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Refinements {
    not_null: bool,
    range: Option<Arc<Range>>,
}

#[derive(Debug, PartialEq, Eq)]
enum Range {
    Prefix(Str),
    Number(Bound<Number>, Bound<Number>),
    Length(RangeInclusive<usize>),
}

impl Refinements {
    /// Nothing is known.
    pub const NONE: Refinements = Refinements { not_null: false, range: None };

    /// Whether the value will not be null.
    pub fn is_not_null(&self) -> bool {
        self.not_null
    }

    /// What a string will start with.
    pub fn prefix(&self) -> &str {
        if let Some(Range::Prefix(prefix)) = self.range.as_deref() { prefix } else { "" }
    }

    /// The lower and upper bound of a number.
    pub fn bounds(&self) -> (Bound<&Number>, Bound<&Number>) {
        match self.range.as_deref() {
            Some(Range::Number(lower, upper)) => (lower.as_ref(), upper.as_ref()),
            _ => (Bound::Unbounded, Bound::Unbounded),
        }
    }

    /// The possible lengths of a collection. With no upper bound it ends at `usize::MAX`.
    pub fn length(&self) -> RangeInclusive<usize> {
        if let Some(Range::Length(length)) = self.range.as_deref() { length.clone() } else { 0..=usize::MAX }
    }
}

/// The number at which a bound lies.
pub(crate) fn limit(bound: Bound<&Number>) -> Option<&Number> {
    if let Bound::Included(number) | Bound::Excluded(number) = bound { Some(number) } else { None }
}

/// The tighter of two bounds, where `beyond` says whether one number is further in than another.
fn tighter(old: Bound<&Number>, new: Bound<Number>, beyond: fn(&Number, &Number) -> bool) -> Bound<Number> {
    let keep_old = match (limit(old), limit(new.as_ref())) {
        (Some(a), Some(b)) => beyond(a, b) || (a == b && matches!(old, Bound::Excluded(_))),
        (_, new) => new.is_none_or(Number::is_infinite),
    };
    if keep_old { old.cloned() } else { new }
}

/// The part of `prefix` that no text appended to it can change by combining with its last character.
pub(crate) fn stable_prefix(prefix: &str) -> &str {
    let last = prefix.graphemes(true).next_back().unwrap_or_default();
    let inert = last.len() == 1 && "-_:;/\\,.(){}[]|?!~ \t@#$%^&*+\"'".contains(last);
    if inert { prefix } else { &prefix[..prefix.len() - last.len()] }
}

/// Each `refine_` method narrows an unknown of a fitting type, and leaves any other value as it is. Where the facts
/// leave one possibility, the result is known.
impl Value {
    /// The refinements of an unknown.
    pub fn refinements(&self) -> Option<&Refinements> {
        if let Data::Unknown(_, refinements) = &self.data { Some(refinements) } else { None }
    }

    /// Whether it is known and not null, or an unknown that will not be null.
    pub fn is_definitely_not_null(&self) -> bool {
        self.refinements().map_or(!self.is_null(), Refinements::is_not_null)
    }

    /// The value will not be null. An unknown of unknown type takes no refinements.
    pub fn refine_not_null(mut self) -> Value {
        if let Data::Unknown(ty, refinements) = &mut self.data {
            refinements.not_null = *ty != Type::Dynamic;
        }
        self.collapsed()
    }

    /// The string is `prefix` followed by unknown text, which may combine with the prefix's last character.
    pub fn refine_prefix(self, prefix: &str) -> Value {
        self.refine_exact_prefix(stable_prefix(&normalize(prefix)))
    }

    /// The string will start with exactly `prefix`.
    pub fn refine_exact_prefix(self, prefix: &str) -> Value {
        self.refine(|ty, old| {
            (*ty == Type::String && prefix.len() > old.prefix().len()).then(|| Range::Prefix(normalize(prefix).into()))
        })
    }

    /// The number will be within these bounds.
    pub fn refine_bounds(self, lower: Bound<Number>, upper: Bound<Number>) -> Value {
        self.refine(|ty, old| {
            let lower = tighter(old.bounds().0, lower, Number::gt);
            let upper = tighter(old.bounds().1, upper, Number::lt);
            let bounded = (&lower, &upper) != (&Bound::Unbounded, &Bound::Unbounded);
            (*ty == Type::Number && bounded).then_some(Range::Number(lower, upper))
        })
    }

    /// The collection's length will be within `length`; `usize::MAX` stands for no upper bound.
    pub fn refine_length(self, length: RangeInclusive<usize>) -> Value {
        self.refine(|ty, old| {
            let length = *length.start().max(old.length().start())..=*length.end().min(old.length().end());
            (ty.is_collection() && !length.is_empty() && length != old.length()).then_some(Range::Length(length))
        })
    }

    /// The bounds of a number, known or not.
    pub fn number_bounds(&self) -> (Bound<&Number>, Bound<&Number>) {
        match &self.data {
            Data::Number(number) => (Bound::Included(number), Bound::Included(number)),
            Data::Unknown(_, refinements) => refinements.bounds(),
            _ => (Bound::Unbounded, Bound::Unbounded),
        }
    }

    /// The lengths that a container, known or not, may end up with. Unknowns in a set may turn out to be equal.
    pub fn length_bounds(&self) -> RangeInclusive<usize> {
        let length = match &self.data {
            Data::Set(items) if !self.is_wholly_known() => return 1..=items.len(),
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => items.len(),
            Data::Map(entries) | Data::Object(entries) => entries.len(),
            Data::Unknown(Type::Tuple(elements), _) => elements.len(),
            Data::Unknown(Type::Object(object), _) => object.attributes.len(),
            Data::Unknown(_, refinements) => return refinements.length(),
            _ => return 0..=usize::MAX,
        };
        length..=length
    }

    /// Whether this unknown may turn out to be `other`. A known value may only become a value that it may equal.
    pub fn could_become(&self, other: &Value) -> bool {
        let Data::Unknown(ty, refinements) = &self.data else { return self.equals(other).as_bool() != Some(false) };
        if other.is_null() {
            return !refinements.not_null;
        }
        (other.is_untyped() || other.ty().conforms_to(ty))
            && match refinements.range.as_deref() {
                Some(Range::Prefix(prefix)) => other.as_str().is_none_or(|text| text.starts_with(&**prefix)),
                Some(Range::Number(..)) => other.as_number().is_none_or(|number| refinements.bounds().contains(number)),
                Some(Range::Length(length)) => {
                    let actual = other.length_bounds();
                    actual.start() <= length.end() && length.start() <= actual.end()
                }
                None => true,
            }
    }

    fn refine(mut self, narrow: impl FnOnce(&Type, &Refinements) -> Option<Range>) -> Value {
        if let Data::Unknown(ty, refinements) = &mut self.data
            && let Some(range) = narrow(ty, refinements)
        {
            refinements.range = Some(Arc::new(range));
        }
        self.collapsed()
    }

    fn collapsed(self) -> Value {
        let Data::Unknown(ty, Refinements { not_null: true, range: Some(range) }) = &self.data else { return self };
        match (&**range, ty) {
            (Range::Number(Bound::Included(lower), Bound::Included(upper)), _) if lower.equals(upper) => {
                Value::number(lower.clone()).with_marks(self.marks)
            }
            (Range::Length(length), _) if length.start() == length.end() => match (ty, *length.start()) {
                (Type::Map(_), 0) => self.with_entries(Default::default()),
                (Type::List(element), length @ 0..=MAX_SPELLED_OUT) | (Type::Set(element), length @ 0..=1) => {
                    self.with_elements(vec![Value::unknown(Type::clone(element)); length])
                }
                _ => self,
            },
            _ => self,
        }
    }
}
