//! Splits native-syntax text into tokens.
//!
//! Only spaces, tabs and a byte-order mark lie between tokens, so a formatter can rebuild a file from them.

use std::ops::Range;

/// What a token is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "most variants are the names of punctuation")]
pub enum Kind {
    Identifier,
    Number,
    /// Any comment, without the line break that ends it.
    Comment,
    Newline,
    OpenBrace,
    CloseBrace,
    OpenBracket,
    CloseBracket,
    OpenParen,
    CloseParen,
    OpenQuote,
    CloseQuote,
    /// `<<MARKER` or `<<-MARKER`, with its line break.
    OpenHeredoc,
    /// The marker's line, without its line break.
    CloseHeredoc,
    /// `${` or `${~`.
    OpenInterpolation,
    /// `%{` or `%{~`.
    OpenDirective,
    /// The `}` or `~}` of an interpolation or directive.
    CloseSequence,
    /// Text between quotes, in which backslashes escape.
    QuotedText,
    /// Text of a heredoc or template file: at most one line, with its line break.
    Text,
    /// Stands for the closing quote of a string that reached the end of its line. It is empty.
    BrokenQuote,
    Dot,
    Ellipsis,
    Comma,
    Colon,
    DoubleColon,
    Question,
    Assign,
    Arrow,
    Plus,
    Minus,
    Star,
    Slash,
    Percent,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Not,
    /// A character that has no meaning in HCL.
    Invalid,
    /// The last token. It is empty.
    End,
}

/// One token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Token {
    /// What it is.
    pub kind: Kind,
    /// Its bytes in the text.
    pub range: Range<usize>,
}

/// What a text begins as.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    /// Arguments, blocks or an expression.
    Code,
    /// Literal text with interpolations and directives.
    Template,
}

/// Splits `text` into tokens, of which the last is [`Kind::End`]. Mistakes are left for the parser to report.
pub fn tokenize(text: &str, mode: Mode) -> Vec<Token> {
    let start = if text.starts_with('\u{feff}') { '\u{feff}'.len_utf8() } else { 0 };
    let mut lexer = Lexer { text, at: start, tokens: Vec::with_capacity(text.len() / 4), contexts: Vec::new() };
    if mode == Mode::Template {
        lexer.contexts.push(Context::Template);
    }
    while lexer.at < text.len() {
        match lexer.contexts.last() {
            None | Some(Context::Brace | Context::Sequence) => lexer.code(),
            Some(Context::Quote) => lexer.quoted(),
            Some(&Context::Heredoc { marker }) => lexer.heredoc(marker),
            Some(Context::Template) => lexer.template(),
        }
    }
    lexer.emit(Kind::End, 0);
    lexer.tokens
}

#[derive(Clone, Copy, PartialEq)]
enum Context<'a> {
    Brace,
    Sequence,
    Quote,
    Heredoc { marker: &'a str },
    Template,
}

struct Lexer<'a> {
    text: &'a str,
    at: usize,
    tokens: Vec<Token>,
    contexts: Vec<Context<'a>>,
}

impl<'a> Lexer<'a> {
    fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    fn emit(&mut self, kind: Kind, length: usize) {
        self.tokens.push(Token { kind, range: self.at..self.at + length });
        self.at += length;
    }

    fn open(&mut self, context: Context<'a>, kind: Kind, length: usize) {
        self.contexts.push(context);
        self.emit(kind, length);
    }

    fn close(&mut self, kind: Kind, length: usize) {
        self.contexts.pop();
        self.emit(kind, length);
    }

    fn code(&mut self) {
        let rest = self.rest();
        let in_sequence = self.contexts.last() == Some(&Context::Sequence);
        let (kind, length) = match rest.as_bytes() {
            [b' ' | b'\t', ..] => return self.at += 1,
            [b'{', ..] => return self.open(Context::Brace, Kind::OpenBrace, 1),
            [b'}', ..] if in_sequence => return self.close(Kind::CloseSequence, 1),
            [b'~', b'}', ..] if in_sequence => return self.close(Kind::CloseSequence, 2),
            [b'}', ..] => return self.close(Kind::CloseBrace, 1),
            [b'"', ..] => return self.open(Context::Quote, Kind::OpenQuote, 1),
            [b'<', b'<', ..] if let Some((marker, length)) = heredoc_opening(rest) => {
                return self.open(Context::Heredoc { marker }, Kind::OpenHeredoc, length);
            }
            [b'\n', ..] => (Kind::Newline, 1),
            [b'\r', b'\n', ..] => (Kind::Newline, 2),
            [b'#', ..] | [b'/', b'/', ..] => {
                let line = rest.lines().next().unwrap_or_default();
                // A lone carriage return looks like the comment's end, so what follows it must not pass for comment.
                (Kind::Comment, line.trim_end().find('\r').unwrap_or(line.len()))
            }
            [b'/', b'*', ..] => {
                rest[2..].find("*/").map_or((Kind::Invalid, rest.len()), |end| (Kind::Comment, end + 4))
            }
            [b'0'..=b'9', ..] => (Kind::Number, number_length(rest.as_bytes())),
            [b'.', b'.', b'.', ..] => (Kind::Ellipsis, 3),
            [b':', b':', ..] => (Kind::DoubleColon, 2),
            [b'=', b'>', ..] => (Kind::Arrow, 2),
            [b'=', b'=', ..] => (Kind::Equal, 2),
            [b'!', b'=', ..] => (Kind::NotEqual, 2),
            [b'<', b'=', ..] => (Kind::LessOrEqual, 2),
            [b'>', b'=', ..] => (Kind::GreaterOrEqual, 2),
            [b'&', b'&', ..] => (Kind::And, 2),
            [b'|', b'|', ..] => (Kind::Or, 2),
            [b'[', ..] => (Kind::OpenBracket, 1),
            [b']', ..] => (Kind::CloseBracket, 1),
            [b'(', ..] => (Kind::OpenParen, 1),
            [b')', ..] => (Kind::CloseParen, 1),
            [b'.', ..] => (Kind::Dot, 1),
            [b',', ..] => (Kind::Comma, 1),
            [b':', ..] => (Kind::Colon, 1),
            [b'?', ..] => (Kind::Question, 1),
            [b'=', ..] => (Kind::Assign, 1),
            [b'+', ..] => (Kind::Plus, 1),
            [b'-', ..] => (Kind::Minus, 1),
            [b'*', ..] => (Kind::Star, 1),
            [b'/', ..] => (Kind::Slash, 1),
            [b'%', ..] => (Kind::Percent, 1),
            [b'<', ..] => (Kind::Less, 1),
            [b'>', ..] => (Kind::Greater, 1),
            [b'!', ..] => (Kind::Not, 1),
            _ => match identifier_length(rest) {
                0 => (Kind::Invalid, rest.ceil_char_boundary(1)),
                length => (Kind::Identifier, length),
            },
        };
        self.emit(kind, length);
    }

    /// Opens the interpolation or directive that begins here, if one does.
    fn sequence(&mut self) -> bool {
        let (kind, after) = match self.rest().as_bytes() {
            [b'$', b'{', after @ ..] => (Kind::OpenInterpolation, after),
            [b'%', b'{', after @ ..] => (Kind::OpenDirective, after),
            _ => return false,
        };
        self.open(Context::Sequence, kind, 2 + usize::from(after.starts_with(b"~")));
        true
    }

    fn quoted(&mut self) {
        if self.sequence() {
            return;
        }
        let bytes = self.rest().as_bytes();
        let mut length = 0;
        loop {
            length += match &bytes[length..] {
                [] | [b'"' | b'\n' | b'\r', ..] | [b'$' | b'%', b'{', ..] => break,
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => 3,
                [b'\\', b'\\' | b'"', ..] => 2,
                _ => 1,
            };
        }
        match bytes[0] {
            _ if length > 0 => self.emit(Kind::QuotedText, length),
            b'"' => self.close(Kind::CloseQuote, 1),
            _ => self.close(Kind::BrokenQuote, 0),
        }
    }

    fn heredoc(&mut self, marker: &str) {
        if self.text[..self.at].ends_with('\n')
            && let Some((line, _)) = self.rest().split_once('\n')
            && line.trim() == marker
        {
            return self.close(Kind::CloseHeredoc, line.strip_suffix('\r').unwrap_or(line).len());
        }
        self.template();
    }

    fn template(&mut self) {
        if self.sequence() {
            return;
        }
        let bytes = self.rest().as_bytes();
        let mut length = 0;
        loop {
            length += match &bytes[length..] {
                [] | [b'$' | b'%', b'{', ..] => break,
                [b'\n', ..] => break length += 1,
                [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => 3,
                _ => 1,
            };
        }
        self.emit(Kind::Text, length);
    }
}

/// The length of the name that `text` begins with, or 0.
pub(super) fn identifier_length(text: &str) -> usize {
    if !text.starts_with(|first| first == '_' || unicode_ident::is_xid_start(first)) {
        return 0;
    }
    text.find(|next| next != '-' && !unicode_ident::is_xid_continue(next)).unwrap_or(text.len())
}

/// A number may hold any number of dots and exponents, so that `1.2.3` is one mistake, but never ends with a dot.
pub(super) fn number_length(bytes: &[u8]) -> usize {
    let mut at = 0;
    let mut length = 0;
    loop {
        at += match &bytes[at..] {
            [b'0'..=b'9' | b'.', ..] => 1,
            [b'e' | b'E', b'0'..=b'9', ..] => 2,
            [b'e' | b'E', b'+' | b'-', b'0'..=b'9', ..] => 3,
            _ => return length,
        };
        if bytes[at - 1] != b'.' {
            length = at;
        }
    }
}

/// The marker of the heredoc that `text` opens, and the length of the opening line.
fn heredoc_opening(text: &str) -> Option<(&str, usize)> {
    let named = text.strip_prefix("<<-").or_else(|| text.strip_prefix("<<"))?;
    let (marker, after) = named.split_at(identifier_length(named));
    let body = after.strip_prefix('\n').or_else(|| after.strip_prefix("\r\n"))?;
    (!marker.is_empty()).then_some((marker, text.len() - body.len()))
}
