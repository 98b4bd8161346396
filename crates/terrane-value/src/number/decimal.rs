//! Numbers to and from decimal text.

use std::fmt;
use std::str::FromStr;

use dashu_int::UBig;
use dashu_int::ops::BitTest;

use super::{Binary, EXPONENT_LIMIT, Number, NumberError, Repr, TEXT_PRECISION};

/// How [`Number::to_text`] lays a number out. These are the `f`, `e` and `g` of `printf`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notation {
    /// `1234.5`; the precision counts digits after the point.
    Fixed,
    /// `1.2345e+03`; the precision counts digits after the point.
    Scientific,
    /// Scientific for large exponents and otherwise fixed; the precision counts significant digits.
    General,
}

/// `0.digits` times ten to the power of `point`. The digits are ASCII and do not end in zero.
struct Decimal {
    digits: Vec<u8>,
    point: i64,
}

impl Decimal {
    fn exact(mantissa: &UBig, exponent: i64) -> Decimal {
        if mantissa.is_zero() {
            return Decimal { digits: Vec::new(), point: 0 };
        }
        let shift = exponent.unsigned_abs() as usize;
        let whole = if exponent >= 0 { mantissa << shift } else { mantissa * UBig::from(5u8).pow(shift) };
        let digits = whole.to_string().into_bytes();
        let mut decimal = Decimal { point: digits.len() as i64 + exponent.min(0), digits };
        decimal.round_down(usize::MAX);
        decimal
    }

    /// The fewest digits that lie within half a unit in the last place of `binary`.
    fn shortest(binary: &Binary, precision: u32) -> Decimal {
        let mut decimal = Decimal::exact(&binary.mantissa, binary.exponent);
        if binary.mantissa.is_zero() {
            return decimal;
        }
        let zeros = binary.mantissa.trailing_zeros().unwrap_or(0);
        let odd = &binary.mantissa >> zeros;
        let spare = (precision as usize + 1).saturating_sub(odd.bit_len());
        let halves = odd << spare;
        let exponent = binary.exponent + zeros as i64 - spare as i64;
        let low = Decimal::exact(&(&halves - 1u8), exponent);
        let high = Decimal::exact(&(&halves + 1u8), exponent);
        // A tie reads back as the even mantissa, so only an even one owns the ends of its interval.
        let owns_ends = !halves.bit(1);
        for length in 1..=decimal.digits.len() {
            let [below, digit, above] = [&low, &decimal, &high].map(|d| d.digit(length as i64 - 1));
            let down = below != digit || (owns_ends && length == low.digits.len());
            let up = above != digit && (owns_ends || digit + 1 < above || length < high.digits.len());
            match (down, up) {
                (true, true) => decimal.round(length as i64),
                (true, false) => decimal.round_down(length),
                (false, true) => decimal.round_up(length),
                (false, false) => continue,
            }
            break;
        }
        decimal
    }

    fn digit(&self, index: i64) -> u8 {
        usize::try_from(index).ok().and_then(|index| self.digits.get(index)).copied().unwrap_or(b'0')
    }

    fn round(&mut self, length: i64) {
        let Some(kept) = usize::try_from(length).ok().filter(|&kept| kept < self.digits.len()) else { return };
        let tie = self.digits[kept..] == *b"5";
        if if tie { self.digit(length - 1) % 2 == 1 } else { self.digits[kept] >= b'5' } {
            self.round_up(kept);
        } else {
            self.round_down(kept);
        }
    }

    fn round_down(&mut self, length: usize) {
        self.digits.truncate(length);
        while self.digits.pop_if(|digit| *digit == b'0').is_some() {}
        if self.digits.is_empty() {
            self.point = 0;
        }
    }

    fn round_up(&mut self, length: usize) {
        if length >= self.digits.len() {
            return;
        }
        self.digits.truncate(length);
        while self.digits.pop_if(|digit| *digit == b'9').is_some() {}
        match self.digits.last_mut() {
            Some(digit) => *digit += 1,
            None => *self = Decimal { digits: vec![b'1'], point: self.point + 1 },
        }
    }

    /// The digits with the point after `whole` of them, and `places` more.
    fn with_point(&self, whole: i64, places: i64) -> String {
        let digits = |range: std::ops::Range<i64>| range.map(|index| char::from(self.digit(index)));
        let mut text: String = if whole > 0 { digits(0..whole).collect() } else { "0".to_owned() };
        if places > 0 {
            text.push('.');
            text.extend(digits(whole..whole + places));
        }
        text
    }

    fn lay_out(mut self, notation: Notation, precision: Option<i64>) -> String {
        match (notation, precision) {
            (Notation::Fixed, Some(places)) => self.round(self.point + places),
            (Notation::Scientific, Some(places)) => self.round(1 + places),
            (Notation::General, Some(significant)) => self.round(significant.max(1)),
            (_, None) => {}
        }
        let length = self.digits.len() as i64;
        let exponent = if length == 0 { 0 } else { self.point - 1 };
        match notation {
            Notation::Fixed => self.with_point(self.point, precision.unwrap_or(length - self.point)),
            Notation::Scientific => format!("{}e{exponent:+03}", self.with_point(1, precision.unwrap_or(length - 1))),
            Notation::General if (-4..precision.unwrap_or(6).max(1)).contains(&exponent) => {
                self.lay_out(Notation::Fixed, None)
            }
            Notation::General => self.lay_out(Notation::Scientific, None),
        }
    }
}

impl Number {
    /// The number in decimal. With no `precision`, it has the fewest digits that read back as the same number.
    pub fn to_text(&self, notation: Notation, precision: Option<u32>) -> String {
        let Some(binary) = self.binary() else {
            return if self.is_negative() { "-Inf" } else { "+Inf" }.to_owned();
        };
        let decimal = if precision.is_some() || self.exact_i64().is_some() {
            Decimal::exact(&binary.mantissa, binary.exponent)
        } else {
            Decimal::shortest(&binary, self.precision)
        };
        let text = decimal.lay_out(notation, precision.map(i64::from));
        if binary.negative { format!("-{text}") } else { text }
    }
}

/// The shortest decimal that reads back the same, never with an exponent.
impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.exact_i64() {
            Some(small) => small.fmt(f),
            None => f.pad(&self.to_text(Notation::Fixed, None)),
        }
    }
}

/// Reads `Inf`, or a decimal with an optional sign, point and exponent (`e` for tens, `p` for twos), to 512 bits.
impl FromStr for Number {
    type Err = NumberError;

    fn from_str(text: &str) -> Result<Number, NumberError> {
        let negative = text.starts_with('-');
        if let Some(small) = text.parse().ok().filter(|&small: &i64| small != 0 || !negative) {
            return Ok(Number { repr: Repr::Small(small), precision: TEXT_PRECISION });
        }
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        if matches!(unsigned, "Inf" | "inf") {
            return Ok(Number::infinite(negative));
        }
        let (significand, exponent) = unsigned.split_once(['e', 'E', 'p', 'P']).unwrap_or((unsigned, "0"));
        let exponent: i64 = exponent.parse().map_err(|_| NumberError::Invalid)?;
        let (whole, fraction) = significand.split_once('.').unwrap_or((significand, ""));
        let digits = [whole, fraction].concat();
        if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return Err(NumberError::Invalid);
        }
        if digits.len() as i64 > EXPONENT_LIMIT {
            return Err(NumberError::OutOfRange);
        }
        let mantissa: UBig = digits.parse().map_err(|_| NumberError::Invalid)?;
        if mantissa.is_zero() {
            return Binary { negative, mantissa, exponent: 0 }.checked(TEXT_PRECISION);
        }
        // OpenTofu does not take this for a number either, so `try` may catch it.
        if exponent.unsigned_abs() > u32::MAX.into() {
            return Err(NumberError::Invalid);
        }
        if !(-EXPONENT_LIMIT..=EXPONENT_LIMIT).contains(&exponent) {
            return Err(NumberError::OutOfRange);
        }
        let twos = exponent - fraction.len() as i64;
        let fives = if unsigned.contains(['p', 'P']) { twos - exponent } else { twos };
        let scale = UBig::from(5u8).pow(fives.unsigned_abs() as usize);
        let exact = if fives >= 0 {
            Binary { negative, mantissa: mantissa * scale, exponent: twos }
        } else {
            let divisor = Binary { negative: false, mantissa: scale, exponent: 0 };
            Binary { negative, mantissa, exponent: twos }.quotient(&divisor, TEXT_PRECISION)
        };
        exact.checked(TEXT_PRECISION)
    }
}
