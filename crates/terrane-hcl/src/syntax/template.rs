//! The grammar of quoted strings, heredocs and template files.
//!
//! A template is first read as a flat list of pieces, because strip markers and a heredoc's indentation act on
//! neighbouring lines whatever directive they are in. The directives are nested afterwards.

use std::iter::Peekable;
use std::vec;

use terrane_model::value::{Str, Value};
use terrane_model::{Diagnostic, Span};

use super::lexer::Kind;
use super::parser::{Parsed, Parser, mistake};
use super::{Expr, ExprKind, For, suggestion};

enum Piece {
    Text(String),
    Interpolation(Expr),
    If(Expr),
    For(Option<Str>, Str, Expr),
    /// `else`, `endif` or `endfor`.
    Closer(&'static str),
}

type Pieces = Peekable<vec::IntoIter<(Piece, Span)>>;

impl Parser<'_> {
    pub(super) fn whole_template(mut self) -> Result<Expr, Diagnostic> {
        self.template(0, Kind::End, false).map_err(|mistake| *mistake)
    }

    /// A quoted string or a heredoc.
    pub(super) fn string(&mut self) -> Parsed<Expr> {
        let start = self.start();
        let end = if self.peek() == Kind::OpenQuote { Kind::CloseQuote } else { Kind::CloseHeredoc };
        let flush = self.advance().starts_with("<<-");
        self.with_lines(false, |p| p.template(start, end, flush))
    }

    fn template(&mut self, start: usize, end: Kind, flush: bool) -> Parsed<Expr> {
        let mut pieces = self.pieces(start, end)?;
        if flush {
            remove_indentation(&mut pieces);
        }
        let span = self.span_from(start);
        if let [(Piece::Interpolation(only), _)] = pieces.as_slice() {
            return Ok(Expr::new(ExprKind::Group(only.clone()), span));
        }
        let pieces = &mut pieces.into_iter().peekable();
        let whole = self.run(pieces, &span)?;
        match pieces.next() {
            Some((Piece::Closer(word), span)) => Err(misplaced(word, &span)),
            _ => Ok(whole),
        }
    }

    fn pieces(&mut self, opening: usize, end: Kind) -> Parsed<Vec<(Piece, Span)>> {
        let mut pieces = Vec::new();
        let mut strip_next = false;
        while !self.eat(end) {
            let start = self.start();
            let piece = match self.peek() {
                Kind::Text | Kind::QuotedText => {
                    let text = self.text()?;
                    Piece::Text(if std::mem::take(&mut strip_next) { text.trim_start().to_owned() } else { text })
                }
                Kind::OpenInterpolation | Kind::OpenDirective => {
                    // A strip marker reaches only the one piece of text beside it, which is at most a line.
                    if let (true, Some((Piece::Text(before), _))) = (self.peek_text().ends_with('~'), pieces.last_mut())
                    {
                        before.truncate(before.trim_end().len());
                    }
                    let piece = self.sequence()?;
                    strip_next = self.advance().starts_with('~');
                    piece
                }
                Kind::BrokenQuote => return Err(self.unexpected("", "")),
                _ => {
                    let detail = "This string is never closed. A heredoc's marker needs a line break after it.";
                    return Err(mistake("Unterminated template string", detail, &self.span(opening..opening + 1)));
                }
            };
            pieces.push((piece, self.span_from(start)));
        }
        Ok(pieces)
    }

    /// An interpolation or directive, up to its closing brace.
    fn sequence(&mut self) -> Parsed<Piece> {
        if self.advance().starts_with('%') {
            return self.directive();
        }
        let value = self.expression()?;
        let summary = match self.peek() {
            Kind::CloseSequence => return Ok(Piece::Interpolation(value)),
            Kind::End | Kind::OpenQuote => "Unclosed template interpolation sequence",
            _ => "Extra characters after interpolation expression",
        };
        Err(self.unexpected(summary, "An interpolation ends with `}`. To write `${` as text, double the `$`."))
    }

    fn directive(&mut self) -> Parsed<Piece> {
        const WORDS: [&str; 5] = ["if", "for", "else", "endif", "endfor"];
        let word = self.peek_text();
        let piece = match WORDS.into_iter().find(|known| self.at_keyword(known)) {
            Some("if") => {
                self.advance();
                Piece::If(self.expression()?)
            }
            Some("for") => {
                let (key_name, value_name, collection) = self.loop_header("Invalid 'for' directive")?;
                Piece::For(key_name, value_name, collection)
            }
            Some(closer) => {
                self.advance();
                Piece::Closer(closer)
            }
            None => {
                let named = self.peek() == Kind::Identifier;
                let summary = if named { "Invalid template control keyword" } else { "Invalid template directive" };
                let hint = suggestion(word, WORDS);
                let detail = format!("`%{{` begins an if or for directive. To write it as text, double the `%`.{hint}");
                return Err(self.unexpected(summary, &detail));
            }
        };
        if self.peek() != Kind::CloseSequence {
            return Err(self.unexpected(&format!("Extra characters in {word} marker"), "A directive ends with `}`."));
        }
        Ok(piece)
    }

    /// Takes a token of text, and decodes its escapes.
    pub(super) fn text(&mut self) -> Parsed<String> {
        let quoted = self.peek() == Kind::QuotedText;
        let start = self.start();
        let raw = self.advance();
        let mut text = String::with_capacity(raw.len());
        let mut rest = raw;
        while let Some(special) = rest.find(['$', '%', '\\']) {
            text += &rest[..special];
            rest = &rest[special..];
            let (character, length) = match rest.as_bytes() {
                [b'\\', ..] if quoted => unescape(rest).ok_or_else(|| {
                    let at = start + raw.len() - rest.len();
                    let detail =
                        r#"The escapes are \n, \r, \t, \", \\, \uNNNN and \UNNNNNNNN. Write a backslash as \\."#;
                    mistake("Invalid escape sequence", detail, &self.span(at..at + 2))
                })?,
                [b'$', b'$', b'{', ..] => ('$', 2),
                [b'%', b'%', b'{', ..] => ('%', 2),
                other => (char::from(other[0]), 1),
            };
            text.push(character);
            rest = &rest[length..];
        }
        Ok(text + rest)
    }

    /// Nests the pieces up to the next `else`, `endif` or `endfor` that is not theirs.
    fn run(&mut self, pieces: &mut Pieces, whole: &Span) -> Parsed<Expr> {
        let mut parts = Vec::new();
        while let Some((piece, mut span)) = pieces.next_if(|(piece, _)| !matches!(piece, Piece::Closer(_))) {
            let kind = match piece {
                Piece::Text(mut text) => {
                    while let Some((Piece::Text(more), end)) =
                        pieces.next_if(|(next, _)| matches!(next, Piece::Text(_)))
                    {
                        text += &more;
                        span = span.to(&end);
                    }
                    ExprKind::Literal(Value::string(text))
                }
                Piece::Interpolation(value) => ExprKind::Group(value),
                Piece::If(condition) => {
                    let then = self.nested(|p| p.run(pieces, &span))?;
                    let otherwise = match pieces.next_if(|(next, _)| matches!(next, Piece::Closer("else"))) {
                        Some((_, span)) => self.nested(|p| p.run(pieces, &span))?,
                        None => Expr::new(ExprKind::Literal(Value::string("")), span.clone()),
                    };
                    span = close(pieces, "endif", &span)?;
                    ExprKind::Conditional { condition, then, otherwise }
                }
                Piece::For(key_name, value_name, collection) => {
                    let value = self.nested(|p| p.run(pieces, &span))?;
                    span = close(pieces, "endfor", &span)?;
                    ExprKind::Repeat(For {
                        key_name,
                        value_name,
                        collection,
                        key: None,
                        value,
                        group: false,
                        condition: None,
                    })
                }
                Piece::Closer(word) => return Err(misplaced(word, &span)),
            };
            parts.push(Expr::new(kind, span));
        }
        let kind = match parts.as_slice() {
            [] => ExprKind::Literal(Value::string("")),
            [only] if let Some(text) = only.as_literal() => ExprKind::Literal(text.clone()),
            _ => ExprKind::Template(parts),
        };
        Ok(Expr::new(kind, whole.clone()))
    }
}

/// Takes the directive that closes the one at `opening`, and gives the span of both.
fn close(pieces: &mut Pieces, wanted: &str, opening: &Span) -> Parsed<Span> {
    match pieces.next() {
        Some((Piece::Closer(word), end)) if word == wanted => Ok(opening.to(&end)),
        Some((Piece::Closer(word), span)) => Err(misplaced(word, &span)),
        _ => {
            Err(mistake("Unexpected end of template", &format!("This directive needs an `%{{ {wanted} }}`."), opening))
        }
    }
}

fn misplaced(word: &str, span: &Span) -> Box<Diagnostic> {
    mistake(&format!("Unexpected {word} directive"), &format!("No open directive can take an {word} here."), span)
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn unescape(text: &str) -> Option<(char, usize)> {
    let code = |length: usize| {
        let digits = text.get(2..length).filter(|digits| digits.bytes().all(|digit| digit.is_ascii_hexdigit()))?;
        Some((char::from_u32(u32::from_str_radix(digits, 16).ok()?)?, length))
    };
    match text.as_bytes().get(1)? {
        b'n' => Some(('\n', 2)),
        b'r' => Some(('\r', 2)),
        b't' => Some(('\t', 2)),
        b'"' => Some(('"', 2)),
        b'\\' => Some(('\\', 2)),
        b'u' => code(6),
        b'U' => code(10),
        _ => None,
    }
}

/// Removes the indentation that the lines of a `<<-` heredoc share.
///
/// As in OpenTofu, this comes after stripping. A line whose preceding line break was stripped therefore does not
/// count as a line, and keeps its indentation. Blank lines keep theirs too.
fn remove_indentation(pieces: &mut [(Piece, Span)]) {
    let mut shared = usize::MAX;
    let mut at_line_start = true;
    let mut lines = Vec::new();
    for (piece, _) in pieces {
        let starts_line = std::mem::take(&mut at_line_start);
        match piece {
            Piece::Text(text) => {
                at_line_start = text.ends_with('\n');
                if starts_line && !(at_line_start && text.trim_start().is_empty()) {
                    shared = shared.min(text.chars().take_while(|next| next.is_whitespace()).count());
                    lines.push(text);
                }
            }
            _ if starts_line => return,
            _ => {}
        }
    }
    for line in lines {
        let indentation: usize = line.chars().take(shared).map(char::len_utf8).sum();
        line.drain(..indentation);
    }
}
