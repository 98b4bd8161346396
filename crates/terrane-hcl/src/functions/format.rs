//! `format` and `formatlist`.

use terrane_model::value::{Notation, Number, PathError, Type, Value, json};

use super::function::{Call, Function, Group, Outcome, any, bad_argument, failed, string};
use super::lists::{has_known_length, is_sequence};
use super::strings::{length, take};
use crate::limits::{Excess, check_encodable, check_text_length};

/// The largest width or precision, as in Go.
const MAX_WIDTH: usize = 1_000_000;

pub(super) fn functions() -> Group {
    let with =
        |returns, body| Function::new([string("format")], returns, body).rest(any("args").null().unknown().untyped());
    vec![("format", with(Type::String, format)), ("formatlist", with(Type::list(Type::String), format_list))]
}

fn format(call: &Call<'_>) -> Outcome {
    if call.args.iter().all(Value::is_wholly_known) {
        return render(call, &call.args[1..]).map(Value::string);
    }
    Ok(call.unknown()?.refine_prefix(call.str(0).split_once('%').map_or("", |(prefix, _)| prefix)))
}

fn format_list(call: &Call<'_>) -> Outcome {
    let args = &call.args[1..];
    let mut rows = None;
    let mut undecided = false;
    for (index, arg) in args.iter().enumerate().filter(|(_, arg)| !arg.is_null()) {
        let ty = arg.ty();
        undecided |= arg.is_untyped() || (is_sequence(&ty) && !has_known_length(arg));
        if matches!(ty, Type::Tuple(_)) || (is_sequence(&ty) && has_known_length(arg)) {
            let length = *arg.length_bounds().end();
            let expected = *rows.get_or_insert(length);
            if length != expected {
                return Err(bad_argument(
                    index + 1,
                    format!("it has {length} elements, but an earlier list has {expected}"),
                ));
            }
        }
    }
    if undecided {
        return call.unknown();
    }
    let mut total = 0;
    let row = |row: usize| {
        let args: Vec<_> = args.iter().map(|arg| arg.elements().map_or(arg, |items| &items[row]).clone()).collect();
        if !args.iter().all(Value::is_wholly_known) {
            return Ok(Value::unknown(Type::String).refine_not_null());
        }
        let text = render(call, &args)?;
        total += text.len();
        check_text_length(total)?;
        Ok(Value::string(text))
    };
    Ok(Value::list(Type::String, (0..rows.unwrap_or(1)).map(row).collect::<Outcome<Vec<_>>>()?))
}

fn render(call: &Call<'_>, args: &[Value]) -> Outcome<String> {
    let mut out = String::new();
    let mut rest = call.str(0);
    let mut next = 0;
    let mut used = 0;
    while let Some((literal, after)) = rest.split_once('%') {
        out.push_str(literal);
        if let Some(after) = after.strip_prefix('%') {
            out.push('%');
            rest = after;
            continue;
        }
        let offset = call.str(0).len() - after.len() - 1;
        rest = after;
        let verb = Verb::parse(&mut rest).ok_or_else(|| failed(format!("invalid format verb at offset {offset}")))?;
        let name = || call.show(0, format_args!("\"%{}\"", &after[..after.len() - rest.len()]));
        let index = verb.argument.unwrap_or(next);
        let arg = args.get(index).ok_or_else(|| {
            failed(format!(
                "not enough arguments for {} at {offset}: it needs {}, but there are {}",
                name(),
                index + 1,
                args.len()
            ))
        })?;
        check_encodable(arg)?;
        let text = verb.apply(arg).map_err(|error| match error.limit {
            Some(limit) => Excess::from(limit).into(),
            None => failed(format!("unsupported value for {} at {offset}: {}", name(), error.message)),
        })?;
        out.push_str(&text);
        check_text_length(out.len())?;
        next = index + 1;
        used = used.max(next);
    }
    if used < args.len() {
        return Err(bad_argument(used + 1, format!("too many arguments; the format string uses only {used}")));
    }
    Ok(out + rest)
}

/// What follows a `%`: flags, width, `.precision`, `[argument]` and a letter.
struct Verb<'a> {
    flags: &'a str,
    width: usize,
    precision: Option<usize>,
    argument: Option<usize>,
    letter: char,
}

impl<'a> Verb<'a> {
    fn parse(input: &mut &'a str) -> Option<Self> {
        fn digits(text: &str) -> Option<(usize, &str)> {
            let rest = text.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &text[..text.len() - rest.len()];
            let number = if digits.is_empty() { 0 } else { digits.parse().ok()? };
            (number <= MAX_WIDTH).then_some((number, rest))
        }
        let rest = input.trim_start_matches(['0', '#', '-', '+', ' ']);
        let flags = &input[..input.len() - rest.len()];
        let (width, rest) = digits(rest)?;
        let (precision, rest) = match rest.strip_prefix('.') {
            Some(rest) => digits(rest).map(|(precision, rest)| (Some(precision), rest))?,
            None => (None, rest),
        };
        let (argument, rest) = match rest.strip_prefix('[').filter(|rest| !rest.starts_with('0')) {
            Some(rest) => {
                digits(rest).and_then(|(nth, rest)| Some((Some(nth.checked_sub(1)?), rest.strip_prefix(']')?)))?
            }
            None => (None, rest),
        };
        let letter = rest.chars().next().filter(|&letter| "vtbdoxXeEfgGsq".contains(letter))?;
        *input = &rest[1..];
        Some(Verb { flags, width, precision, argument, letter })
    }

    fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn apply(&self, arg: &Value) -> Result<String, PathError> {
        if self.letter == 'v' {
            return Ok(self.pad(&match (arg.as_str(), arg.as_number()) {
                (Some(text), _) if !self.has('#') => text.to_owned(),
                (_, Some(number)) if !self.has('#') => number.to_text(Notation::General, None),
                _ => json::encode_plain(arg)?,
            }));
        }
        let ty = match self.letter {
            't' => Type::Bool,
            's' | 'q' => Type::String,
            _ => Type::Number,
        };
        let arg = arg.convert(&ty)?;
        match (arg.as_bool(), arg.as_str(), arg.as_number()) {
            (Some(value), ..) => Ok(value.to_string()),
            (_, Some(text), _) => {
                let text = self.precision.filter(|&count| count > 0).map_or(text, |count| take(text, count));
                Ok(if self.letter == 'q' { self.pad(&json::quote(text)) } else { self.pad(text) })
            }
            (.., Some(number)) if "bdoxX".contains(self.letter) => {
                self.integer(number).ok_or_else(|| PathError::new("an integer is required"))
            }
            (.., Some(number)) => Ok(self.float(number)),
            _ => Err(PathError::new("null value cannot be formatted")),
        }
    }

    fn pad(&self, text: &str) -> String {
        let missing = if self.width == 0 { 0 } else { self.width.saturating_sub(length(text)) };
        let padding = if self.has('0') { "0" } else { " " }.repeat(missing);
        if self.has('-') { [text, &padding].concat() } else { padding + text }
    }

    fn integer(&self, number: &Number) -> Option<String> {
        let (radix, prefix) = match self.letter {
            'b' => (2, "0b"),
            'o' => (8, "0"),
            'd' => (10, ""),
            _ => (16, "0x"),
        };
        let digits = number.digits_in_radix(radix)?;
        if self.precision == Some(0) && number.is_zero() {
            return Some(String::new());
        }
        let zeros = "0".repeat(self.precision.unwrap_or(0).saturating_sub(digits.len()));
        let lead = [self.sign(number.is_negative()), if self.has('#') { prefix } else { "" }].concat();
        Some(self.pad_number(&lead, &(zeros + &digits), self.has('0') && !self.has('-') && self.precision.is_none()))
    }

    fn float(&self, number: &Number) -> String {
        let precision = self.precision.map(|precision| precision as u32);
        let text = match self.letter {
            'f' => number.to_text(Notation::Fixed, precision.or(Some(6))),
            'e' | 'E' => number.to_text(Notation::Scientific, precision.or(Some(6))),
            _ => number.to_text(Notation::General, precision),
        };
        let sign = match text.strip_prefix('+') {
            Some(_) if self.has(' ') => " ",
            Some(_) => "+",
            None => self.sign(text.starts_with('-')),
        };
        self.pad_number(sign, text.trim_start_matches(['+', '-']), self.has('0') && !number.is_infinite())
    }

    fn sign(&self, negative: bool) -> &'static str {
        if negative { "-" } else { ["+", " "].into_iter().find(|flag| self.flags.contains(flag)).unwrap_or("") }
    }

    fn pad_number(&self, lead: &str, digits: &str, with_zeros: bool) -> String {
        let missing = self.width.saturating_sub(lead.len() + digits.len());
        let text = match (with_zeros, self.has('-')) {
            (true, _) => [lead, &"0".repeat(missing), digits].concat(),
            (false, true) => [lead, digits, &" ".repeat(missing)].concat(),
            (false, false) => [&" ".repeat(missing), lead, digits].concat(),
        };
        if self.letter.is_ascii_uppercase() && digits != "Inf" { text.to_ascii_uppercase() } else { text }
    }
}
