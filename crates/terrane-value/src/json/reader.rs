//! JSON's syntax. General parsers round numbers to `f64`, so this one hands them over as text.

use std::borrow::Cow;

use crate::size::Decoded;
use crate::{PathError, Value};

/// A scalar, or the opening bracket of a container.
pub(super) enum Token<'a> {
    Null,
    Bool(bool),
    Number(&'a str),
    String(Cow<'a, str>),
    Array,
    Object,
}

#[derive(Clone)]
pub(super) struct Reader<'a> {
    text: &'a str,
    position: usize,
    depth: usize,
    max_depth: usize,
    decoded: Decoded,
}

impl<'a> Reader<'a> {
    /// Reads the one value that `text` holds.
    pub(super) fn document<T>(
        text: &'a str,
        max_depth: usize,
        read: impl FnOnce(&mut Self) -> Result<T, PathError>,
    ) -> Result<T, PathError> {
        let mut reader = Reader { text, position: 0, depth: 0, max_depth, decoded: Decoded::default() };
        let value = read(&mut reader)?;
        reader.skip_space();
        if reader.rest().is_empty() { Ok(value) } else { Err(reader.expected("nothing more")) }
    }

    /// Reads a value with `read`, and counts it towards the limit of size.
    pub(super) fn counted(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<Value, PathError>,
    ) -> Result<Value, PathError> {
        let before = self.decoded;
        let value = read(self)?;
        self.decoded = before.and(&value)?;
        Ok(value)
    }

    /// Begins a value. After `Array` or `Object`, the caller reads the rest with `elements` or `members`.
    pub(super) fn token(&mut self) -> Result<Token<'a>, PathError> {
        self.skip_space();
        match self.rest().bytes().next() {
            Some(b'"') => self.string().map(Token::String),
            Some(b'-' | b'0'..=b'9') => self.number().map(Token::Number),
            _ if self.eat("null") => Ok(Token::Null),
            _ if self.eat("[") => Ok(Token::Array),
            _ if self.eat("{") => Ok(Token::Object),
            _ if self.eat("true") => Ok(Token::Bool(true)),
            _ if self.eat("false") => Ok(Token::Bool(false)),
            _ => Err(self.expected("a value")),
        }
    }

    pub(super) fn elements(&mut self, read: impl FnMut(&mut Self) -> Result<(), PathError>) -> Result<(), PathError> {
        self.separated("]", read)
    }

    pub(super) fn members(
        &mut self,
        mut read: impl FnMut(&mut Self, &str) -> Result<(), PathError>,
    ) -> Result<(), PathError> {
        self.separated("}", |reader| {
            reader.skip_space();
            let key = reader.string()?;
            reader.skip_space();
            if reader.eat(":") { read(reader, &key) } else { Err(reader.expected("a colon")) }
        })
    }

    /// Passes over a value, and gives its text.
    pub(super) fn skip(&mut self) -> Result<&'a str, PathError> {
        let start = self.position;
        match self.token()? {
            Token::Array => self.elements(|reader| reader.skip().map(drop))?,
            Token::Object => self.members(|reader, _| reader.skip().map(drop))?,
            _ => {}
        }
        Ok(&self.text[start..self.position])
    }

    fn separated(
        &mut self,
        close: &str,
        mut read: impl FnMut(&mut Self) -> Result<(), PathError>,
    ) -> Result<(), PathError> {
        self.depth += 1;
        if self.depth > self.max_depth {
            return Err(PathError::beyond(
                crate::Limit::Depth,
                format!("the JSON is nested more than {} levels deep", self.max_depth),
            ));
        }
        self.skip_space();
        let mut more = !self.eat(close);
        while more {
            read(self)?;
            self.skip_space();
            more = self.eat(",");
            if !more && !self.eat(close) {
                return Err(self.expected(&format!("a comma or `{close}`")));
            }
        }
        self.depth -= 1;
        Ok(())
    }

    fn number(&mut self) -> Result<&'a str, PathError> {
        let start = self.position;
        self.eat("-");
        if !self.eat("0") {
            self.digits()?;
        }
        if self.eat(".") {
            self.digits()?;
        }
        if self.eat("e") || self.eat("E") {
            _ = self.eat("+") || self.eat("-");
            self.digits()?;
        }
        Ok(&self.text[start..self.position])
    }

    fn digits(&mut self) -> Result<(), PathError> {
        if self.take_while(|byte| byte.is_ascii_digit()).is_empty() { Err(self.expected("a digit")) } else { Ok(()) }
    }

    fn string(&mut self) -> Result<Cow<'a, str>, PathError> {
        if !self.eat("\"") {
            return Err(self.expected("a string"));
        }
        let plain = |byte| !matches!(byte, b'"' | b'\\' | ..=0x1f);
        let mut text = Cow::Borrowed(self.take_while(plain));
        while !self.eat("\"") {
            if !self.eat("\\") {
                return Err(self.expected("a closing quote"));
            }
            text.to_mut().push(self.escape()?);
            text.to_mut().push_str(self.take_while(plain));
        }
        Ok(text)
    }

    fn escape(&mut self) -> Result<char, PathError> {
        const SHORT: [(&str, char); 8] = [
            ("\"", '"'),
            ("n", '\n'),
            ("\\", '\\'),
            ("/", '/'),
            ("b", '\x08'),
            ("f", '\x0c'),
            ("r", '\r'),
            ("t", '\t'),
        ];
        if let Some((_, c)) = SHORT.into_iter().find(|(letter, _)| self.eat(letter)) {
            return Ok(c);
        }
        let first = self.code_unit("u").ok_or_else(|| self.expected("an escape sequence"))?;
        if let Some(c) = char::from_u32(first.into()) {
            return Ok(c);
        }
        let mut ahead = self.clone();
        match ahead.code_unit("\\u").and_then(|second| char::decode_utf16([first, second]).next()?.ok()) {
            Some(c) => {
                *self = ahead;
                Ok(c)
            }
            None => Ok(char::REPLACEMENT_CHARACTER),
        }
    }

    fn code_unit(&mut self, prefix: &str) -> Option<u16> {
        let digits = self.rest().strip_prefix(prefix)?.get(..4).filter(|digits| !digits.starts_with('+'))?;
        let unit = u16::from_str_radix(digits, 16).ok()?;
        self.position += prefix.len() + digits.len();
        Some(unit)
    }

    fn rest(&self) -> &'a str {
        &self.text[self.position..]
    }

    fn eat(&mut self, expected: &str) -> bool {
        let found = self.rest().starts_with(expected);
        self.position += if found { expected.len() } else { 0 };
        found
    }

    /// `test` treats all bytes outside ASCII alike, so this stops between characters.
    fn take_while(&mut self, test: impl Fn(u8) -> bool) -> &'a str {
        let rest = self.rest();
        let length = rest.bytes().position(|byte| !test(byte)).unwrap_or(rest.len());
        self.position += length;
        &rest[..length]
    }

    fn skip_space(&mut self) {
        self.take_while(|byte| matches!(byte, b' ' | b'\n' | b'\r' | b'\t'));
    }

    fn expected(&self, what: &str) -> PathError {
        let before = &self.text[..self.position];
        let line = before.matches('\n').count() + 1;
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        PathError::new(format!("invalid JSON: expected {what} at line {line}, column {column}"))
    }
}
