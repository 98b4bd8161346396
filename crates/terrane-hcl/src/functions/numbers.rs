//! Functions on numbers.

use std::f64::consts::LOG2_E;

use terrane_model::value::{Number, NumberError, Type, Value};

use super::function::{Call, CallError, Function, Group, Outcome, any, bad_argument, failed, number};

/// The most elements that `range` makes, as in OpenTofu.
const MAX_RANGE: usize = 1024;

pub(super) fn functions() -> Group {
    let unary = |body| Function::new([number("num")], Type::Number, body);
    let extreme = |body| Function::new([], Type::Number, body).rest(number("numbers"));
    vec![
        ("abs", Function::new([number("num").marked()], Type::Number, abs)),
        ("ceil", unary(|call| Ok(call.number(0).ceil().into()))),
        ("floor", unary(|call| Ok(call.number(0).floor().into()))),
        ("signum", unary(|call| Ok(call.integer(0)?.signum().into()))),
        ("max", extreme(|call| pick(call, Number::gt))),
        ("min", extreme(|call| pick(call, Number::lt))),
        ("log", Function::new([number("num"), number("base")], Type::Number, log)),
        ("pow", Function::new([number("num"), number("power")], Type::Number, pow)),
        ("parseint", Function::generic([any("number"), number("base")], parseint_type, parseint)),
        ("range", Function::new([], Type::list(Type::Number), range).rest(number("params"))),
        ("sum", Function::new([any("list")], Type::Number, sum)),
    ]
}

fn abs(call: &Call<'_>) -> Outcome {
    Ok(Value::number(call.number(0).abs()).with_marks(call.args[0].marks()))
}

fn pick(call: &Call<'_>, better: fn(&Number, &Number) -> bool) -> Outcome {
    let numbers = call.args.iter().filter_map(Value::as_number);
    let best = numbers.reduce(|best, next| if better(next, best) { next } else { best });
    best.cloned().map(Value::number).ok_or_else(|| failed("at least one number is required"))
}

fn float(call: &Call<'_>, index: usize) -> Outcome<f64> {
    let number = call.number(index);
    let float = number.to_f64();
    if float.is_finite() || number.is_infinite() {
        Ok(float)
    } else {
        Err(bad_argument(index, "the number is too large"))
    }
}

fn real(result: f64) -> Outcome {
    Number::from_f64(result).map(Value::number).ok_or_else(|| failed("the result is not a real number"))
}

// The last digit of `log` and `pow` depends on the method, so these use Go's and not the C library's.
fn log(call: &Call<'_>) -> Outcome {
    real(libm::log(float(call, 0)?) / libm::log(float(call, 1)?))
}

fn pow(call: &Call<'_>) -> Outcome {
    let base = float(call, 0)?;
    let power = float(call, 1)?;
    let rough = base.powf(power);
    if !rough.is_normal() || !base.is_normal() || base.abs() == 1.0 || power.abs() >= 2f64.powi(62) {
        return real(rough);
    }
    if power.abs() == 0.5 {
        return real(if power > 0.0 { base.sqrt() } else { base.sqrt().recip() });
    }
    // The fraction goes through `exp`. The whole part is done by squaring, with the exponent of two kept apart.
    let whole = (power.abs() - 0.5).ceil().max(power.abs().trunc());
    let fraction = power.abs() - whole;
    let mut result = if fraction == 0.0 { 1.0 } else { exp(fraction * libm::log(base)) };
    let mut scale = 0;
    let (mut square, mut square_scale) = libm::frexp(base);
    let mut bits = whole as u64;
    while bits != 0 {
        if bits & 1 == 1 {
            result *= square;
            scale += square_scale;
        }
        let (mantissa, carry) = libm::frexp(square * square);
        square = mantissa;
        square_scale = 2 * square_scale + carry;
        bits >>= 1;
    }
    real(if power < 0.0 { libm::ldexp(result.recip(), -scale) } else { libm::ldexp(result, scale) })
}

/// Shibata's method: a Taylor series on a sixteenth of the reduced argument, then four squarings.
fn exp(x: f64) -> f64 {
    const LN_2_HIGH: f64 = 0.693_147_180_559_663;
    const LN_2_LOW: f64 = 2.823_529_056_303_157_7e-13;
    let twos = (x * LOG2_E).round_ties_even();
    let small = twos.mul_add(-LN_2_LOW, twos.mul_add(-LN_2_HIGH, x)) / 16.0;
    let factorials = [40320.0, 5040.0, 720.0, 120.0, 24.0, 6.0, 2.0, 1.0];
    let less_one =
        small * factorials.into_iter().fold(0.0, |sum: f64, factorial: f64| sum.mul_add(small, factorial.recip()));
    let less_one = (0..3).fold(less_one, |y, _| y * (y + 2.0));
    libm::ldexp(less_one.mul_add(less_one + 2.0, 1.0), twos as i32)
}

fn parseint_type(args: &[Value]) -> Outcome<Type> {
    match args[0].ty() {
        Type::String => Ok(Type::Number),
        other => Err(bad_argument(0, format!("a string is required, not {other}"))),
    }
}

fn parseint(call: &Call<'_>) -> Outcome {
    let base = u32::try_from(call.integer(1)?).ok().filter(|base| (2..=62).contains(base));
    let base = base.ok_or_else(|| bad_argument(1, "the base must be a whole number from 2 to 62"))?;
    Number::from_str_radix(call.str(0), base).map(Value::number).map_err(|error| match error {
        NumberError::Invalid => {
            bad_argument(0, format!("cannot parse {} as a base {} integer", call.quoted(0), call.show(1, base)))
        }
        other => other.into(),
    })
}

fn range(call: &Call<'_>) -> Outcome {
    let (start, end) = match call.args.len() {
        1 => (&Number::ZERO, call.number(0)),
        2 | 3 => (call.number(0), call.number(1)),
        _ => return Err(failed("one, two or three arguments are required")),
    };
    let step =
        if call.args.len() == 3 { call.number(2).clone() } else { Number::from(if end < start { -1 } else { 1 }) };
    let before_end = |number: &Number| if step.is_negative() { number > end } else { number < end };
    if start != end && !before_end(start) {
        return Err(bad_argument(1, "the step leads away from the end"));
    }
    let mut numbers = Vec::new();
    let mut next = start.clone();
    while before_end(&next) && !next.equals(end) {
        if numbers.len() == MAX_RANGE {
            return Err(failed(format!("the range has more than {MAX_RANGE} values; narrow it or use a larger step")));
        }
        numbers.push(Value::number(next.clone()));
        next = next.plus(&step)?;
    }
    Ok(Value::list(Type::Number, numbers))
}

fn sum(call: &Call<'_>) -> Outcome {
    const REQUIRED: &str = "a list, set or tuple of numbers is required";
    let not_numbers = || bad_argument(0, REQUIRED);
    let items = call.args[0].elements().ok_or_else(not_numbers)?;
    if !call.args[0].is_wholly_known() {
        return call.unknown();
    }
    let mut numbers = items.iter().map(|item| {
        let number = item.convert(&Type::Number).map_err(|error| CallError::unconverted(0, &error, REQUIRED))?;
        number.as_number().cloned().ok_or_else(not_numbers)
    });
    let first = numbers.next().ok_or_else(|| bad_argument(0, "cannot sum an empty list"))??;
    numbers.try_fold(first, |total, next| Ok(total.plus(&next?)?)).map(Value::number)
}
