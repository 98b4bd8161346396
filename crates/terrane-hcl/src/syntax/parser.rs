//! The parser's cursor, and the grammar of bodies. Expressions and templates extend it in their own files.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use terrane_model::{Code, Diagnostic, Diagnostics, Source, Span};

use super::body::set_twice;
use super::lexer::{Kind, Mode, Token, tokenize};
use super::{Attribute, Block, Body, Item, MAX_DEPTH, Name};

/// After this many mistakes, the rest of a file is not read.
const MAX_PROBLEMS: usize = 100;

/// The mistake is boxed because results pass through many frames of a deep recursion.
pub(super) type Parsed<T> = Result<T, Box<Diagnostic>>;

pub(super) struct Parser<'a> {
    source: &'a Arc<Source>,
    /// The source's text, or the decoded text of a JSON string that begins at `offset` in it.
    text: &'a str,
    offset: usize,
    tokens: Vec<Token>,
    next: usize,
    /// Line breaks end things in bodies and objects, and are blank space inside other brackets.
    lines_matter: bool,
    depth: usize,
    problems: Diagnostics,
}

impl<'a> Parser<'a> {
    pub(super) fn new(source: &'a Arc<Source>, text: &'a str, offset: usize, mode: Mode) -> Self {
        let mut tokens = tokenize(text, mode);
        tokens.retain(|token| token.kind != Kind::Comment);
        Self { source, text, offset, tokens, next: 0, lines_matter: false, depth: 0, problems: Diagnostics::new() }
    }

    fn token(&mut self) -> &Token {
        while !self.lines_matter && self.tokens[self.next].kind == Kind::Newline {
            self.next += 1;
        }
        &self.tokens[self.next]
    }

    pub(super) fn peek(&mut self) -> Kind {
        self.token().kind
    }

    pub(super) fn peek_text(&mut self) -> &'a str {
        let range = self.token().range.clone();
        &self.text[range]
    }

    /// The offset of the next token.
    pub(super) fn start(&mut self) -> usize {
        self.token().range.start
    }

    /// Takes the next token, and gives its text.
    pub(super) fn advance(&mut self) -> &'a str {
        let text = self.peek_text();
        self.next = (self.next + 1).min(self.tokens.len() - 1);
        text
    }

    pub(super) fn eat(&mut self, kind: Kind) -> bool {
        let found = self.peek() == kind;
        if found {
            self.advance();
        }
        found
    }

    pub(super) fn at_keyword(&mut self, keyword: &str) -> bool {
        self.peek() == Kind::Identifier && self.peek_text() == keyword
    }

    pub(super) fn expect(&mut self, kind: Kind, summary: &str, detail: &str) -> Parsed<&'a str> {
        if self.peek() == kind { Ok(self.advance()) } else { Err(self.unexpected(summary, detail)) }
    }

    pub(super) fn span(&self, range: Range<usize>) -> Span {
        Span::new(self.source, self.offset + range.start..self.offset + range.end)
    }

    /// From `start` to the end of the last token taken.
    pub(super) fn span_from(&self, start: usize) -> Span {
        let last = self.tokens[..self.next].iter().rfind(|token| token.kind != Kind::Newline);
        self.span(start..last.map_or(start, |token| token.range.end))
    }

    /// A mistake at the next token. A token that is wrong anywhere is explained as such instead.
    pub(super) fn unexpected(&mut self, summary: &str, detail: &str) -> Box<Diagnostic> {
        let (summary, detail) = match (self.peek(), self.peek_text()) {
            (Kind::BrokenQuote, _) => (
                "Invalid multi-line string",
                "A quoted string ends on the line where it begins. Close it, write \\n, or use a heredoc.",
            ),
            (Kind::Invalid, "&" | "|" | "^" | "~") => {
                ("Unsupported operator", "There are no bitwise operators. The logical ones are &&, || and !.")
            }
            (Kind::Invalid, "'" | "`" | "“" | "”") => {
                ("Invalid character", "Write strings in straight double quotes (\").")
            }
            (Kind::Invalid, "\r") => {
                // To those who show lines, this one runs on through all the others, which may hold secrets.
                let range = self.token().range.clone();
                let place = Span::new(&self.source.to_confidential(), self.span(range).range());
                let detail = "A line ends here in a carriage return alone. Save the file with LF or CRLF line ends.";
                return mistake("Invalid character", detail, &place);
            }
            (Kind::Invalid, ";") => {
                ("Invalid character", "Separate arguments with line breaks, and items with commas.")
            }
            (Kind::Invalid, text) if text.starts_with("/*") => ("Unterminated comment", "Close this comment with */."),
            (Kind::Invalid, text) => {
                let detail = format!("The character {text:?} has no meaning outside strings and comments.");
                return self.at_next("Invalid character", &detail);
            }
            _ => (summary, detail),
        };
        self.at_next(summary, detail)
    }

    fn at_next(&mut self, summary: &str, detail: &str) -> Box<Diagnostic> {
        let range = self.token().range.clone();
        mistake(summary, detail, &self.span(range))
    }

    /// Runs `parse` with line breaks significant, or not.
    pub(super) fn with_lines<T>(&mut self, matter: bool, parse: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.lines_matter, matter);
        let parsed = parse(self);
        self.lines_matter = outer;
        parsed
    }

    /// Runs `parse` one level deeper. Every recursion of the grammar passes through here.
    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.depth == MAX_DEPTH {
            let range = self.token().range.clone();
            return Err(Box::new(too_deep(&self.span(range))));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Takes the next token as a name.
    pub(super) fn name(&mut self) -> Name {
        let start = self.start();
        Name { text: self.advance().into(), span: self.span_from(start) }
    }

    pub(super) fn file(mut self) -> Result<Body, Diagnostics> {
        self.lines_matter = true;
        let items = self.items(Kind::End);
        if self.problems.is_empty() { Ok(Body::new(items, self.span(0..0))) } else { Err(self.problems) }
    }

    /// Arguments and blocks, up to `end` or the end of the file.
    fn items(&mut self, end: Kind) -> Vec<Item> {
        let mut items = Vec::new();
        let mut names = HashSet::new();
        loop {
            while self.eat(Kind::Newline) {}
            if [end, Kind::End].contains(&self.peek()) || self.problems.len() >= MAX_PROBLEMS {
                return items;
            }
            let first = self.next;
            match self.item() {
                Ok(Item::Attribute(Attribute { name, .. })) if !names.insert(name.text.clone()) => {
                    self.problems.push(set_twice("Attribute redefined", &name));
                }
                Ok(item) => items.push(item),
                // The blocks that were left open by that are no news.
                Err(_) if self.problems.len() >= MAX_PROBLEMS => return items,
                Err(mistake) => {
                    self.problems.push(*mistake);
                    self.skip_item(first);
                }
            }
        }
    }

    /// Moves past the broken item that begins at token `first`: to the first line break outside its brackets.
    fn skip_item(&mut self, first: usize) {
        let failed_at = self.next;
        let mut closers = Vec::new();
        for (index, token) in self.tokens.iter().enumerate().skip(first) {
            self.next = index;
            match token.kind {
                Kind::OpenBrace => closers.push(Kind::CloseBrace),
                Kind::OpenBracket => closers.push(Kind::CloseBracket),
                Kind::OpenParen => closers.push(Kind::CloseParen),
                Kind::OpenInterpolation | Kind::OpenDirective => closers.push(Kind::CloseSequence),
                Kind::CloseBrace | Kind::CloseBracket | Kind::CloseParen | Kind::CloseSequence => {
                    match closers.iter().rev().take(MAX_DEPTH).position(|closer| *closer == token.kind) {
                        Some(unclosed) => closers.truncate(closers.len() - unclosed - 1),
                        None if token.kind == Kind::CloseBrace && self.depth > 0 && index > first => return,
                        None => {}
                    }
                }
                Kind::Newline if closers.is_empty() && index >= failed_at => return,
                _ => {}
            }
        }
    }

    fn item(&mut self) -> Parsed<Item> {
        const NEEDED: &str = "Argument or block definition required";
        match self.peek() {
            Kind::Identifier => {}
            Kind::OpenQuote => return Err(self.unexpected("Invalid argument name", "Write the name without quotes.")),
            _ => return Err(self.unexpected(NEEDED, "Write an argument (`name = value`) or a block (`name { ... }`).")),
        }
        let name = self.name();
        match self.peek() {
            Kind::Assign => {
                let attribute = self.attribute(name)?;
                match self.peek() {
                    Kind::Newline | Kind::End => Ok(Item::Attribute(attribute)),
                    Kind::Comma => Err(self.unexpected(
                        "Unexpected comma after argument",
                        "Arguments are separated by line breaks, not by commas.",
                    )),
                    _ => Err(self.unexpected("Missing newline after argument", "End each argument with a line break.")),
                }
            }
            Kind::OpenBrace | Kind::OpenQuote | Kind::Identifier => self.nested(|p| p.block(name)).map(Item::Block),
            _ => Err(self.unexpected(NEEDED, &format!("To set an argument, write `{name} = value`."))),
        }
    }

    fn attribute(&mut self, name: Name) -> Parsed<Attribute> {
        self.advance();
        Ok(Attribute { name, value: self.expression()? })
    }

    fn block(&mut self, kind: Name) -> Parsed<Block> {
        let mut labels = Vec::new();
        while !self.eat(Kind::OpenBrace) {
            labels.push(match self.peek() {
                Kind::Identifier => self.name(),
                Kind::OpenQuote => self.label()?,
                _ => {
                    let detail = "A block's labels are followed by `{`, on the same line and with no `=`.";
                    return Err(self.unexpected("Invalid block definition", detail));
                }
            });
        }
        let header = kind.span.to(&labels.last().unwrap_or(&kind).span);
        let known_problems = self.problems.len();
        let items = match self.peek() {
            Kind::Newline | Kind::CloseBrace | Kind::End => self.items(Kind::CloseBrace),
            _ => vec![Item::Attribute(self.only_attribute()?)],
        };
        // After a mistake inside, the brace may have been skipped along with it.
        if !self.eat(Kind::CloseBrace) && self.problems.len() == known_problems {
            return Err(mistake("Unclosed configuration block", "The file ends before this block's `}`.", &header));
        }
        if !matches!(self.peek(), Kind::Newline | Kind::End) {
            return Err(self.unexpected("Missing newline after block definition", "End each block with a line break."));
        }
        Ok(Block { kind, labels, body: Body::new(items, header) })
    }

    /// The argument of a block that is written on one line.
    fn only_attribute(&mut self) -> Parsed<Attribute> {
        const ONE: &str = "A block on one line holds one argument and then `}`. For more, put each on its own line.";
        if self.peek() != Kind::Identifier {
            return Err(self.unexpected("Argument or block definition required", ONE));
        }
        let name = self.name();
        if self.peek() != Kind::Assign {
            return Err(self.unexpected("Argument definition required", ONE));
        }
        let attribute = self.attribute(name)?;
        match self.peek() {
            Kind::CloseBrace | Kind::End => Ok(attribute),
            _ => Err(self.unexpected("Invalid single-argument block definition", ONE)),
        }
    }

    fn label(&mut self) -> Parsed<Name> {
        let start = self.start();
        self.advance();
        let text = if self.peek() == Kind::QuotedText { self.text()? } else { String::new() };
        self.expect(Kind::CloseQuote, "Invalid string literal", "A label is plain text in quotes, with no ${ or %{.")?;
        Ok(Name { text: text.into(), span: self.span_from(start) })
    }
}

pub(super) fn mistake(summary: &str, detail: &str, span: &Span) -> Box<Diagnostic> {
    Box::new(Diagnostic::error(summary, detail).at(span))
}

pub(super) fn too_deep(span: &Span) -> Diagnostic {
    let detail = format!("Blocks and expressions nest at most {MAX_DEPTH} deep. Move a part into a local value.");
    Diagnostic::error("Nesting too deep", detail).with_code(Code::SyntaxLimit).at(span)
}
