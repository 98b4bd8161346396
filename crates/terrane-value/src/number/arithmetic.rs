//! Correctly rounded arithmetic. Each operation is done exactly on integers and rounded once.

use std::cmp::Ordering;
use std::ops::Neg;

use dashu_int::UBig;
use dashu_int::ops::{BitTest, DivRem};

use super::{Binary, FLOAT_PRECISION, INTEGER_PRECISION, Number, NumberError, Repr, TEXT_PRECISION};

impl Binary {
    fn sum(&self, other: &Binary) -> Binary {
        let exponent = self.exponent.min(other.exponent);
        let a = self.aligned(exponent);
        let b = other.aligned(exponent);
        let (negative, mantissa) = match a.cmp(&b) {
            _ if self.negative == other.negative => (self.negative, a + b),
            Ordering::Greater => (self.negative, a - b),
            Ordering::Less => (other.negative, b - a),
            Ordering::Equal => (false, UBig::ZERO),
        };
        Binary { negative, mantissa, exponent }
    }

    fn product(&self, other: &Binary) -> Binary {
        Binary {
            negative: self.negative != other.negative,
            mantissa: &self.mantissa * &other.mantissa,
            exponent: self.exponent + other.exponent,
        }
    }

    /// Enough bits of the quotient to round it to `precision`; the last says whether any remain. `other` is not zero.
    pub(super) fn quotient(&self, other: &Binary, precision: u32) -> Binary {
        let shift = (precision as usize + 2 + other.mantissa.bit_len()).saturating_sub(self.mantissa.bit_len());
        let (quotient, remainder) = (&self.mantissa << shift).div_rem(&other.mantissa);
        Binary {
            negative: self.negative != other.negative,
            mantissa: (quotient << 1) + u8::from(!remainder.is_zero()),
            exponent: self.exponent - other.exponent - shift as i64 - 1,
        }
    }
}

impl Number {
    /// `self + other`.
    pub fn plus(&self, other: &Number) -> Result<Number, NumberError> {
        if let Some(sum) = self.small(other, i64::checked_add) {
            return Ok(sum);
        }
        match (self.binary(), other.binary()) {
            (Some(a), Some(b)) => a.sum(&b).checked(self.precision.max(other.precision)),
            (None, None) if self != other => Err(NumberError::Undefined("compute sum of opposing infinities")),
            (None, _) => Ok(self.clone()),
            (_, None) => Ok(other.clone()),
        }
    }

    /// `self - other`.
    pub fn minus(&self, other: &Number) -> Result<Number, NumberError> {
        self.small(other, i64::checked_sub).map_or_else(|| self.plus(&-other), Ok)
    }

    /// `self * other`. The precision grows to hold the exact product, up to 512 bits.
    pub fn times(&self, other: &Number) -> Result<Number, NumberError> {
        // A product of zero takes the slow path, because an integer cannot hold the sign of -0.
        if let Some(product) = self.small(other, |a, b| a.checked_mul(b).filter(|&product| product != 0)) {
            return Ok(product);
        }
        match (self.binary(), other.binary()) {
            (Some(a), Some(b)) => {
                let product = a.product(&b).rounded(TEXT_PRECISION);
                let precision = self.precision.max(other.precision).max(product.mantissa.bit_len() as u32);
                product.checked(precision)
            }
            _ if self.is_zero() || other.is_zero() => Err(NumberError::Undefined("multiply zero by infinity")),
            _ => Ok(Number::infinite(self.is_sign_negative() != other.is_sign_negative())),
        }
    }

    /// `self / other`. Dividing by zero gives an infinity.
    pub fn divided_by(&self, other: &Number) -> Result<Number, NumberError> {
        if let Some(quotient) = self.small(other, |a, b| (a != 0 && a.checked_rem(b)? == 0).then(|| a / b)) {
            return Ok(quotient);
        }
        if (self.is_zero() && other.is_zero()) || (self.is_infinite() && other.is_infinite()) {
            return Err(NumberError::Undefined("divide zero by zero or infinity by infinity"));
        }
        let negative = self.is_sign_negative() != other.is_sign_negative();
        let precision = self.precision.max(other.precision);
        match (self.binary(), other.binary()) {
            (Some(a), Some(b)) if !other.is_zero() => a.quotient(&b, precision).checked(precision),
            (_, None) => Binary { negative, mantissa: UBig::ZERO, exponent: 0 }.checked(precision),
            _ => Ok(Number::infinite(negative)),
        }
    }

    /// `self % other`, with the sign and precision of `self`. Modulo zero leaves a number as it is.
    pub fn modulo(&self, other: &Number) -> Result<Number, NumberError> {
        if other.is_zero() {
            return Ok(self.clone());
        }
        if let Some(remainder) = self.small(other, i64::checked_rem) {
            return Ok(Number { precision: self.precision, ..remainder });
        }
        let infinite = NumberError::Undefined("use modulo with an infinity");
        let (a, b) = self.binary().zip(other.binary()).ok_or(infinite)?;
        let times = self.divided_by(other)?.whole(false).binary().ok_or(infinite)?.rounded(self.precision);
        let multiple = b.product(&times).rounded(self.precision);
        a.sum(&Binary { negative: !multiple.negative, ..multiple }).checked(self.precision)
    }

    /// The number without its sign.
    pub fn abs(&self) -> Number {
        if self.is_sign_negative() { -self } else { self.clone() }
    }

    /// The greatest whole number that is not above this one.
    pub fn floor(&self) -> Number {
        self.whole(self.is_negative())
    }

    /// The least whole number that is not below this one.
    pub fn ceil(&self) -> Number {
        self.whole(!self.is_negative())
    }

    fn whole(&self, away_from_zero: bool) -> Number {
        match &self.repr {
            Repr::Wide(binary) if binary.exponent < 0 || binary.mantissa.is_zero() => {
                let carry = u8::from(away_from_zero && !binary.mantissa.is_zero());
                let mantissa = (&binary.mantissa >> binary.exponent.unsigned_abs() as usize) + carry;
                let negative = binary.negative && !mantissa.is_zero();
                Binary { negative, mantissa, exponent: 0 }.into_number(self.precision)
            }
            _ => self.clone(),
        }
    }

    /// The result of `operation`, if the operands are machine integers and it needs no rounding.
    fn small(&self, other: &Number, operation: impl FnOnce(i64, i64) -> Option<i64>) -> Option<Number> {
        let (&Repr::Small(a), &Repr::Small(b)) = (&self.repr, &other.repr) else { return None };
        let precision = self.precision.max(other.precision);
        let result = Number { repr: Repr::Small(operation(a, b)?), precision };
        result.exact_i64().map(|_| result)
    }

    /// The number, if it is a machine integer whose neighbours are also within its precision.
    pub(super) fn exact_i64(&self) -> Option<i64> {
        let Repr::Small(small) = self.repr else { return None };
        (self.precision >= INTEGER_PRECISION || small.unsigned_abs() < 1 << FLOAT_PRECISION).then_some(small)
    }
}

impl Neg for &Number {
    type Output = Number;

    fn neg(self) -> Number {
        match self.binary() {
            Some(binary) => Binary { negative: !binary.negative, ..binary }.into_number(self.precision),
            None => Number::infinite(!self.is_sign_negative()),
        }
    }
}
