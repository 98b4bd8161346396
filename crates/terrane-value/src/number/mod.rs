//! Numbers: binary floats that carry their precision, rounded to nearest with ties to even.
//!
//! The precision shows in results. Text parses to 512 bits, a machine integer has 64 and an `f64` has 53; an operation
//! works at the larger precision of its operands, and a number prints as the shortest decimal that identifies it at its
//! own precision. So `1 / 3` has 155 digits where `length(a) / length(b)` has 20, as in OpenTofu.

mod arithmetic;
mod decimal;

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use dashu_int::UBig;
use dashu_int::ops::BitTest;

pub use decimal::Notation;

const TEXT_PRECISION: u32 = 512;
const INTEGER_PRECISION: u32 = 64;
const FLOAT_PRECISION: u32 = 53;

/// Magnitudes stay between 2 to the power of minus and plus this (about 1e±19728), which bounds the cost of printing.
const EXPONENT_LIMIT: i64 = 1 << 16;

/// A number, possibly infinite but never NaN. `Eq` and `Ord` are exact; the language's `==` is [`Number::equals`].
#[derive(Clone)]
pub struct Number {
    repr: Repr,
    precision: u32,
}

#[derive(Clone)]
enum Repr {
    /// Every whole number that fits, except negative zero.
    Small(i64),
    Wide(Arc<Binary>),
    Infinite {
        negative: bool,
    },
}

/// `mantissa` times two to the power of `exponent`. Within a [`Number`] the mantissa is odd, or zero.
#[derive(Clone)]
struct Binary {
    negative: bool,
    mantissa: UBig,
    exponent: i64,
}

/// Why a number could not be made.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum NumberError {
    /// The text or operand is not a number.
    #[error("a number is required")]
    Invalid,
    /// The operation has no result, such as zero divided by zero.
    #[error("can't {0}")]
    Undefined(&'static str),
    /// The exponent is beyond the limit.
    #[error("the number is too large or too close to zero")]
    OutOfRange,
}

impl Binary {
    /// The position just above the highest set bit.
    fn magnitude(&self) -> i64 {
        self.exponent + self.mantissa.bit_len() as i64
    }

    /// The mantissa for a lower `exponent`.
    fn aligned(&self, exponent: i64) -> UBig {
        &self.mantissa << (self.exponent - exponent) as usize
    }

    fn rounded(mut self, precision: u32) -> Binary {
        let excess = self.mantissa.bit_len().saturating_sub(precision as usize);
        if excess > 0 {
            let half = self.mantissa.bit(excess - 1);
            let more = self.mantissa.trailing_zeros().is_some_and(|zeros| zeros < excess - 1);
            self.mantissa >>= excess;
            self.exponent += excess as i64;
            if half && (more || self.mantissa.bit(0)) {
                self.mantissa += 1u8;
            }
        }
        match self.mantissa.trailing_zeros() {
            Some(zeros) => Binary { mantissa: self.mantissa >> zeros, exponent: self.exponent + zeros as i64, ..self },
            None => Binary { exponent: 0, ..self },
        }
    }

    fn to_i64(&self) -> Option<i64> {
        if self.exponent < 0 || self.magnitude() > 64 || (self.negative && self.mantissa.is_zero()) {
            return None;
        }
        let magnitude = i128::from(u64::try_from(&self.mantissa).ok()?) << self.exponent;
        i64::try_from(if self.negative { -magnitude } else { magnitude }).ok()
    }

    fn into_number(self, precision: u32) -> Number {
        let binary = self.rounded(precision);
        Number { repr: binary.to_i64().map_or_else(|| Repr::Wide(Arc::new(binary)), Repr::Small), precision }
    }

    fn checked(self, precision: u32) -> Result<Number, NumberError> {
        if !self.mantissa.is_zero() && self.magnitude().abs() > EXPONENT_LIMIT {
            return Err(NumberError::OutOfRange);
        }
        Ok(self.into_number(precision))
    }
}

impl Number {
    /// Zero, at the lowest precision.
    pub const ZERO: Number = Number { repr: Repr::Small(0), precision: FLOAT_PRECISION };
    /// Greater than every other number.
    pub const INFINITY: Number = Number::infinite(false);
    /// Less than every other number.
    pub const NEG_INFINITY: Number = Number::infinite(true);

    const fn infinite(negative: bool) -> Number {
        Number { repr: Repr::Infinite { negative }, precision: FLOAT_PRECISION }
    }

    /// The same number, unless `value` is NaN.
    pub fn from_f64(value: f64) -> Option<Number> {
        let negative = value.is_sign_negative();
        if !value.is_finite() {
            return value.is_infinite().then(|| Number::infinite(negative));
        }
        let fraction = value.to_bits() & ((1 << 52) - 1);
        let (mantissa, exponent) = match (value.to_bits() >> 52) & 0x7ff {
            0 => (fraction, -1074),
            biased => (fraction | 1 << 52, biased as i64 - 1075),
        };
        Some(Binary { negative, mantissa: mantissa.into(), exponent }.into_number(FLOAT_PRECISION))
    }

    /// Parses a whole number with an optional sign in a base from 2 to 62, without rounding.
    ///
    /// Above base 36, lowercase letters come before uppercase ones; otherwise case does not matter.
    pub fn from_str_radix(text: &str, radix: u32) -> Result<Number, NumberError> {
        let digits = text.strip_prefix(['+', '-']).unwrap_or(text);
        if digits.is_empty() || !(2..=62).contains(&radix) {
            return Err(NumberError::Invalid);
        }
        let mut mantissa = UBig::ZERO;
        for c in digits.chars() {
            let offset = if radix > 36 && c.is_ascii_uppercase() { 26 } else { 0 };
            let digit = c.to_digit(36).map(|digit| digit + offset).filter(|&digit| digit < radix);
            mantissa = mantissa * radix + digit.ok_or(NumberError::Invalid)?;
            if mantissa.bit_len() as i64 > EXPONENT_LIMIT {
                return Err(NumberError::OutOfRange);
            }
        }
        let precision = INTEGER_PRECISION.max(mantissa.bit_len() as u32);
        let negative = text.starts_with('-') && !mantissa.is_zero();
        Ok(Binary { negative, mantissa, exponent: 0 }.into_number(precision))
    }

    /// About how many more digits it prints with than a machine integer does.
    pub(crate) fn extra_digits(&self) -> usize {
        match &self.repr {
            Repr::Wide(binary) => (binary.magnitude().unsigned_abs() as usize + binary.mantissa.bit_len()) / 3,
            Repr::Small(_) | Repr::Infinite { .. } => 0,
        }
    }

    /// The lowercase digits of a whole number in a base from 2 to 36, without its sign.
    pub fn digits_in_radix(&self, radix: u8) -> Option<String> {
        let binary = self.binary().filter(|binary| binary.exponent >= 0 && (2..=36).contains(&radix))?;
        Some(binary.aligned(0).in_radix(radix).to_string())
    }

    /// The number, if it is whole and fits.
    pub fn to_i64(&self) -> Option<i64> {
        match self.repr {
            Repr::Small(small) => Some(small),
            _ => self.is_zero().then_some(0),
        }
    }

    /// The nearest `f64`, which is infinite if the number is too large.
    pub fn to_f64(&self) -> f64 {
        if let Repr::Small(small) = self.repr {
            return small as f64;
        }
        let magnitude = self.binary().map_or(f64::INFINITY, |binary| {
            // Subnormal floats have fewer bits, and rounding twice could miss the nearest.
            let precision = (binary.magnitude() + 1074).clamp(1, FLOAT_PRECISION.into());
            let Binary { mantissa, exponent, .. } = binary.rounded(precision as u32);
            let exponent = exponent.clamp(-2000, 2000) as i32;
            mantissa.to_f64().value() * 2f64.powi(exponent / 2) * 2f64.powi(exponent - exponent / 2)
        });
        if self.is_sign_negative() { -magnitude } else { magnitude }
    }

    /// Whether it is finite and has no fractional part.
    pub fn is_integer(&self) -> bool {
        match &self.repr {
            Repr::Small(_) => true,
            Repr::Wide(binary) => binary.exponent >= 0,
            Repr::Infinite { .. } => false,
        }
    }

    /// Whether it is one of the two infinities.
    pub fn is_infinite(&self) -> bool {
        matches!(self.repr, Repr::Infinite { .. })
    }

    /// Whether it is zero, of either sign.
    pub fn is_zero(&self) -> bool {
        match &self.repr {
            Repr::Small(small) => *small == 0,
            Repr::Wide(binary) => binary.mantissa.is_zero(),
            Repr::Infinite { .. } => false,
        }
    }

    /// Whether it is less than zero.
    pub fn is_negative(&self) -> bool {
        self.is_sign_negative() && !self.is_zero()
    }

    /// The language's `==`: fractions of different precision are equal if they print alike.
    pub fn equals(&self, other: &Number) -> bool {
        self == other
            || (self.precision != other.precision
                && !self.is_integer()
                && !other.is_integer()
                && self.to_string() == other.to_string())
    }

    fn is_sign_negative(&self) -> bool {
        match &self.repr {
            Repr::Small(small) => *small < 0,
            Repr::Wide(binary) => binary.negative,
            Repr::Infinite { negative } => *negative,
        }
    }

    /// The sign, mantissa and exponent of a finite number.
    fn binary(&self) -> Option<Binary> {
        match &self.repr {
            Repr::Small(small) => {
                Some(Binary { negative: *small < 0, mantissa: small.unsigned_abs().into(), exponent: 0 })
            }
            Repr::Wide(binary) => Some(Binary::clone(binary)),
            Repr::Infinite { .. } => None,
        }
    }
}

impl From<i64> for Number {
    fn from(value: i64) -> Number {
        Number { repr: Repr::Small(value), precision: INTEGER_PRECISION }
    }
}

impl From<i32> for Number {
    fn from(value: i32) -> Number {
        i64::from(value).into()
    }
}

impl From<u64> for Number {
    fn from(value: u64) -> Number {
        i64::try_from(value).map_or_else(
            |_| Binary { negative: false, mantissa: value.into(), exponent: 0 }.into_number(INTEGER_PRECISION),
            Number::from,
        )
    }
}

impl From<usize> for Number {
    fn from(value: usize) -> Number {
        (value as u64).into()
    }
}

impl Ord for Number {
    fn cmp(&self, other: &Number) -> Ordering {
        if let (Repr::Small(a), Repr::Small(b)) = (&self.repr, &other.repr) {
            return a.cmp(b);
        }
        other.is_negative().cmp(&self.is_negative()).then_with(|| {
            let by_size = match (self.binary(), other.binary()) {
                (Some(a), Some(b)) => {
                    let exponent = a.exponent.min(b.exponent);
                    a.aligned(exponent).cmp(&b.aligned(exponent))
                }
                (a, b) => a.is_none().cmp(&b.is_none()),
            };
            if self.is_negative() { by_size.reverse() } else { by_size }
        })
    }
}

impl PartialOrd for Number {
    fn partial_cmp(&self, other: &Number) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Number {
    fn eq(&self, other: &Number) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Number {}

impl fmt::Debug for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
