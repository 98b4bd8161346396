//! Translates Go's regular expressions to those of the `regex` crate.
//!
//! The two look alike, but Go's `\w`, `\d`, `\s` and `\b` are ASCII, it has no operators within classes, and it takes
//! more characters literally. Every literal is written out as an escape, so that none gains a meaning.

use std::fmt::Write;

type Parsed<T> = Result<T, &'static str>;

const MAX_REPEAT: u32 = 1000;

/// The equivalent pattern with unnamed groups, and the name, or an empty string, of each group.
pub(super) fn translate(pattern: &str) -> Parsed<(String, Vec<String>)> {
    let mut translator = Translator { rest: pattern, out: String::new(), names: Vec::new() };
    translator.pattern()?;
    Ok((translator.out, translator.names))
}

struct Translator<'a> {
    rest: &'a str,
    out: String,
    names: Vec<String>,
}

impl Translator<'_> {
    fn next(&mut self) -> Option<char> {
        let c = self.rest.chars().next()?;
        self.rest = &self.rest[c.len_utf8()..];
        Some(c)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn literal(&mut self, c: char) {
        _ = write!(self.out, "\\x{{{:x}}}", u32::from(c));
    }

    fn pattern(&mut self) -> Parsed<()> {
        let mut after_repeat = false;
        while !self.rest.is_empty() {
            let repeat = self.repeat()?;
            if repeat && after_repeat {
                return Err("invalid nested repetition operator");
            }
            after_repeat = repeat;
            if repeat || self.class_escape()? {
                continue;
            }
            match self.next() {
                Some('(') => self.group()?,
                Some('[') => self.class()?,
                Some('\\') => self.escape()?,
                Some(c @ (')' | '|' | '^' | '$' | '.')) => self.out.push(c),
                Some(c) => self.literal(c),
                None => {}
            }
        }
        Ok(())
    }

    /// Copies a repetition operator, if one is next. A brace that does not start one is a literal.
    fn repeat(&mut self) -> Parsed<bool> {
        let length = if self.rest.starts_with(['*', '+', '?']) {
            1
        } else {
            let inside = self.rest.strip_prefix('{').unwrap_or_default();
            let (counts, after) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit() && c != ',').unwrap_or(0));
            let (least, most) = counts.split_once(',').unwrap_or((counts, ""));
            let malformed = |count: &str| count.contains(',') || (count.len() > 1 && count.starts_with('0'));
            if !after.starts_with('}') || least.is_empty() || malformed(least) || malformed(most) {
                return Ok(false);
            }
            if [least, most].iter().any(|count| !count.is_empty() && !count.parse().is_ok_and(|n: u32| n <= MAX_REPEAT))
            {
                return Err("invalid repeat count");
            }
            counts.len() + 2
        };
        let (operator, rest) = self.rest.split_at(length + usize::from(self.rest[length..].starts_with('?')));
        self.out.push_str(operator);
        self.rest = rest;
        Ok(true)
    }

    fn group(&mut self) -> Parsed<()> {
        let mut name = "";
        if self.eat("?P<") || self.eat("?<") {
            let is_name = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
            (name, self.rest) =
                self.rest.split_once('>').filter(|(name, _)| is_name(name)).ok_or("invalid named capture")?;
        } else if self.eat("?") {
            let after = self.rest.trim_start_matches(['i', 'm', 's', 'U', '-']);
            if !after.starts_with([':', ')']) {
                return Err("invalid or unsupported Perl syntax");
            }
            let (flags, rest) = self.rest.split_at(self.rest.len() - after.len() + 1);
            if flags != ")" {
                _ = write!(self.out, "(?{flags}");
            }
            self.rest = rest;
            return Ok(());
        }
        self.names.push(name.to_owned());
        self.out.push('(');
        Ok(())
    }

    fn class(&mut self) -> Parsed<()> {
        let open = if self.eat("^") { "[^" } else { "[" };
        self.out.push_str(open);
        loop {
            if !self.posix_class()? && !self.class_escape()? {
                self.class_literal()?;
                if self.rest.starts_with('-') && !self.rest.starts_with("-]") && self.eat("-") {
                    self.out.push('-');
                    self.class_literal()?;
                }
            }
            if self.eat("]") {
                self.out.push(']');
                return Ok(());
            }
        }
    }

    fn class_literal(&mut self) -> Parsed<()> {
        let c = match self.next().ok_or("missing closing ]")? {
            '\\' => self.escaped_character()?,
            c => c,
        };
        self.literal(c);
        Ok(())
    }

    fn posix_class(&mut self) -> Parsed<bool> {
        const NAMES: &str = "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) else {
            return Ok(false);
        };
        if !NAMES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
            return Err("invalid character class range");
        }
        _ = write!(self.out, "[:{name}:]");
        self.rest = rest;
        Ok(true)
    }

    /// Translates an escape that stands for many characters, if one is next.
    fn class_escape(&mut self) -> Parsed<bool> {
        let [b'\\', letter @ (b'd' | b'D' | b's' | b'S' | b'w' | b'W' | b'p' | b'P'), ..] = *self.rest.as_bytes()
        else {
            return Ok(false);
        };
        self.rest = &self.rest[2..];
        let mut negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            b'd' => "0-9".to_owned(),
            b's' => r"\t\n\f\r ".to_owned(),
            b'w' => "0-9A-Za-z_".to_owned(),
            _ => {
                let name = if self.eat("{") {
                    negated ^= self.eat("^");
                    self.rest.split_once('}')
                } else {
                    self.rest.split_at_checked(1)
                };
                let (name, rest) =
                    name.filter(|(name, _)| !name.contains(['=', ':'])).ok_or("invalid character class range")?;
                self.rest = rest;
                format!("\\p{{{name}}}")
            }
        };
        _ = write!(self.out, "[{}{members}]", if negated { "^" } else { "" });
        Ok(true)
    }

    fn escape(&mut self) -> Parsed<()> {
        const ANCHORS: [(&str, &str); 4] = [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, anchor)) = ANCHORS.into_iter().find(|(letter, _)| self.eat(letter)) {
            self.out.push_str(anchor);
        } else if self.eat("Q") {
            let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
            for c in quoted.chars() {
                self.literal(c);
            }
            self.rest = rest;
        } else {
            let c = self.escaped_character()?;
            self.literal(c);
        }
        Ok(())
    }

    fn escaped_character(&mut self) -> Parsed<char> {
        let start = self.rest;
        let octal = start.bytes().take(3).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        let (radix, code) = match self.next().ok_or("trailing backslash at end of expression")? {
            'a' => return Ok('\x07'),
            'f' => return Ok('\x0c'),
            'n' => return Ok('\n'),
            'r' => return Ok('\r'),
            't' => return Ok('\t'),
            'v' => return Ok('\x0b'),
            c if c.is_ascii() && !c.is_ascii_alphanumeric() => return Ok(c),
            // One digit alone would be a back reference.
            c if c == '0' || octal > 1 => (8, start.split_at_checked(octal)),
            'x' if self.eat("{") => (16, self.rest.split_once('}')),
            'x' => (16, self.rest.split_at_checked(2)),
            _ => (0, None),
        };
        let decoded = code.filter(|(digits, _)| !digits.starts_with('+')).and_then(|(digits, rest)| {
            self.rest = rest;
            char::from_u32(u32::from_str_radix(digits, radix).ok()?)
        });
        decoded.ok_or("invalid escape sequence")
    }
}
