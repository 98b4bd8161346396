//! Parses JSON into expressions. It keeps what a general JSON library drops: places, repeated keys and every digit.

use std::sync::Arc;

use terrane_model::value::{Number, Type, Value};
use terrane_model::{Diagnostic, Source, Span};

use super::lexer::Mode;
use super::parser::{Parsed, Parser, mistake, too_deep};
use super::{Expr, ExprKind, JsonString, MAX_DEPTH};

pub(super) fn parse(source: &Arc<Source>) -> Result<Expr, Diagnostic> {
    let mut json = Json { source, rest: source.text().trim_start_matches('\u{feff}') };
    let root = json.value(0).map_err(|mistake| *mistake)?;
    match json.peek() {
        None => Ok(root),
        Some(_) => Err(*json.unexpected("Extraneous data after value", "A JSON file holds one value.")),
    }
}

struct Json<'a> {
    source: &'a Arc<Source>,
    rest: &'a str,
}

impl<'a> Json<'a> {
    fn at(&self) -> usize {
        self.source.text().len() - self.rest.len()
    }

    fn span_from(&self, start: usize) -> Span {
        Span::new(self.source, start..self.at())
    }

    fn peek(&mut self) -> Option<u8> {
        self.rest = self.rest.trim_start_matches([' ', '\t', '\r', '\n']);
        self.rest.bytes().next()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    fn eat(&mut self, punctuation: u8) -> bool {
        let found = self.peek() == Some(punctuation);
        self.take(usize::from(found));
        found
    }

    fn unexpected(&self, summary: &str, detail: &str) -> Box<Diagnostic> {
        mistake(summary, detail, &Span::new(self.source, self.at()..self.at() + 1))
    }

    fn value(&mut self, depth: usize) -> Parsed<Expr> {
        let first = self.peek();
        let start = self.at();
        let kind = match first {
            _ if depth == MAX_DEPTH => return Err(Box::new(too_deep(&self.span_from(start)))),
            Some(b'{') => ExprKind::Object(self.list(b'}', "object", |json| json.property(depth + 1))?),
            Some(b'[') => ExprKind::Tuple(self.list(b']', "array", |json| json.value(depth + 1))?),
            Some(b'"') => self.string()?,
            Some(first) if first == b'-' || first.is_ascii_alphanumeric() => ExprKind::Literal(self.word()?),
            None | Some(b'}' | b']') => return Err(self.unexpected("Missing value", "A JSON value is expected here.")),
            Some(_) => return Err(self.unexpected("Invalid start of value", "A JSON value is expected here.")),
        };
        Ok(Expr::new(kind, self.span_from(start)))
    }

    fn list<T>(&mut self, closer: u8, noun: &str, item: impl Fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        self.take(1);
        let mut items = Vec::new();
        while !self.eat(closer) {
            if self.peek().is_none() {
                return Err(self.unexpected("Unclosed object", &format!("The file ends inside a JSON {noun}.")));
            }
            if !items.is_empty() && !self.eat(b',') {
                let detail = format!("A comma or `{}` is expected here.", char::from(closer));
                return Err(self.unexpected("Missing attribute seperator comma", &detail));
            }
            if self.peek() == Some(closer) {
                return Err(
                    self.unexpected(&format!("Trailing comma in {noun}"), "JSON has no comma after the last item.")
                );
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn property(&mut self, depth: usize) -> Parsed<(Expr, Expr)> {
        if self.peek() != Some(b'"') {
            return Err(
                self.unexpected("Invalid object property name", "A property's name is a string in double quotes.")
            );
        }
        let key = self.value(depth)?;
        if !self.eat(b':') {
            return Err(self.unexpected("Missing property value colon", "A property's name is followed by a colon."));
        }
        Ok((key, self.value(depth)?))
    }

    fn word(&mut self) -> Parsed<Value> {
        let start = self.at();
        let end = self.rest.find(|next: char| !next.is_ascii_alphanumeric() && !"+-._".contains(next));
        match self.take(end.unwrap_or(self.rest.len())) {
            "true" => Ok(Value::bool(true)),
            "false" => Ok(Value::bool(false)),
            "null" => Ok(Value::null(Type::Dynamic)),
            word if word.starts_with(char::is_alphabetic) => {
                let detail = "JSON's keywords are true, false and null. If this is text, quote it.";
                Err(mistake("Invalid JSON keyword", detail, &self.span_from(start)))
            }
            word => match (serde_json::from_str::<&serde_json::value::RawValue>(word), word.parse::<Number>()) {
                (Ok(_), Ok(number)) => Ok(Value::number(number)),
                _ => Err(mistake("Invalid JSON number", "This is not a JSON number.", &self.span_from(start))),
            },
        }
    }

    fn string(&mut self) -> Parsed<ExprKind> {
        let start = self.at();
        let mut strings = serde_json::Deserializer::from_str(self.rest).into_iter::<String>();
        let Some(Ok(text)) = strings.next() else {
            let detail = "This string is not closed on its line, or has an escape that JSON does not know.";
            return Err(self.unexpected("Invalid JSON string", detail));
        };
        self.take(strings.byte_offset());
        Ok(string(&text, &self.span_from(start)))
    }
}

fn string(text: &str, span: &Span) -> ExprKind {
    let template = if text.contains('{') {
        Parser::new(span.source(), text, span.range().start + 1, Mode::Template).whole_template().map_err(Box::new)
    } else {
        Ok(Expr::new(ExprKind::Literal(Value::string(text)), span.clone()))
    };
    ExprKind::JsonString(JsonString { text: text.into(), template })
}

/// The JSON syntax's tree, for front ends that read it from another notation. They keep it within [`MAX_DEPTH`].
impl Expr {
    /// A value that is not evaluated any further.
    pub fn literal(value: Value, span: Span) -> Self {
        Self::new(ExprKind::Literal(value), span)
    }

    /// A string, which is a template where an expression is wanted.
    pub fn json_string(text: &str, span: Span) -> Self {
        Self::new(string(text, &span), span)
    }

    /// An array.
    pub fn json_array(items: impl IntoIterator<Item = Self>, span: Span) -> Self {
        Self::new(ExprKind::Tuple(items.into_iter().collect()), span)
    }

    /// An object, whose keys are strings.
    pub fn json_object(properties: impl IntoIterator<Item = (Self, Self)>, span: Span) -> Self {
        Self::new(ExprKind::Object(properties.into_iter().collect()), span)
    }
}
