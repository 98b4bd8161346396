//! The canonical layout of the native syntax, as `fmt` writes it. Line breaks stay where they are.

use std::sync::Arc;

use terrane_model::{Diagnostics, Source};
use unicode_segmentation::UnicodeSegmentation;

use super::lexer::{Kind, Mode, Token, number_length, tokenize};
use super::modernize::modernize;

/// The text of a native-syntax file in canonical form. Fails if it does not parse.
pub fn format(source: &Arc<Source>) -> Result<String, Diagnostics> {
    let text = modernize(&super::parse_native(source)?, source.text());
    let mut lines = lines(&text);
    let mut levels = Levels::default();
    for line in &mut lines {
        line.space_out(levels.indent(line.opened()));
    }
    align(&mut lines, |line| line.assignment);
    align(&mut lines, |line| line.comment);

    let mut formatted = String::with_capacity(text.len());
    for line in &lines {
        for word in &line.words {
            formatted.extend(std::iter::repeat_n(' ', word.gap));
            formatted += word.text;
        }
        formatted += line.end;
    }
    Ok(formatted)
}

/// A token, and the spaces before it.
struct Word<'a> {
    kind: Kind,
    text: &'a str,
    gap: usize,
}

/// A heredoc's text is part of the line that opens it.
struct Line<'a> {
    words: Vec<Word<'a>>,
    end: &'a str,
    /// The `=` that lines up with those above and below, if the value ends on this line.
    assignment: Option<usize>,
    /// The comment at its end, which lines up likewise.
    comment: Option<usize>,
}

fn lines(text: &str) -> Vec<Line<'_>> {
    let tokens = tokenize(text, Mode::Code);
    let line = |tokens: &[Token]| {
        let mut words: Vec<_> =
            tokens.iter().map(|t| Word { kind: t.kind, text: &text[t.range.clone()], gap: 0 }).collect();
        let end = words.pop().map_or("", |end| end.text);
        let comment = words.len().checked_sub(1).filter(|&last| {
            last > 0 && words[last].kind == Kind::Comment && (end.is_empty() || !words[last].text.starts_with("/*"))
        });
        let assignment =
            (1..words.len()).find(|&at| words[at].kind == Kind::Assign).filter(|&at| opened(&words[at..]) == 0);
        Line { words, end, assignment, comment }
    };
    tokens.split_inclusive(|token| token.kind == Kind::Newline).map(line).collect()
}

fn nesting(kind: Kind) -> isize {
    match kind {
        Kind::OpenBrace | Kind::OpenBracket | Kind::OpenParen | Kind::OpenInterpolation | Kind::OpenDirective => 1,
        Kind::CloseBrace | Kind::CloseBracket | Kind::CloseParen | Kind::CloseSequence => -1,
        _ => 0,
    }
}

/// How many more brackets `words` open than they close.
fn opened(words: &[Word<'_>]) -> isize {
    words.iter().map(|word| nesting(word.kind)).sum()
}

impl Line<'_> {
    /// Likewise for the line. What follows the start of a heredoc does not count.
    fn opened(&self) -> isize {
        let before_value = &self.words[..self.assignment.unwrap_or(self.words.len())];
        opened(before_value.split(|word| word.kind == Kind::OpenHeredoc).next().unwrap_or_default())
    }

    fn space_out(&mut self, indent: usize) {
        for at in 0..self.words.len() {
            self.words[at].gap = match at {
                0 => 2 * indent,
                _ if self.assignment == Some(at) => 1,
                _ => {
                    let earlier = at.checked_sub(2).map(|earlier| self.words[earlier].kind);
                    usize::from(spaced(earlier, &self.words[at - 1], &self.words[at]))
                }
            };
        }
    }
}

/// For each level of indentation, the brackets that are still open of those that its line opened.
#[derive(Default)]
struct Levels(Vec<usize>);

impl Levels {
    /// The indentation of a line. However many brackets it opens, the lines after it get one level more.
    fn indent(&mut self, opened: isize) -> usize {
        if opened > 0 {
            self.0.push(opened.unsigned_abs());
            return self.0.len() - 1;
        }
        for _ in opened..0 {
            let remaining = self.0.pop().and_then(|open| open.checked_sub(1));
            self.0.extend(remaining.filter(|&open| open > 0));
        }
        self.0.len()
    }
}

/// Whether a space goes between `left` and `right`. `earlier` is what stands before `left` on the line.
fn spaced(earlier: Option<Kind>, left: &Word<'_>, right: &Word<'_>) -> bool {
    use Kind::*;
    match (left.kind, right.kind) {
        // Joined, `a.0 . 1` and `a.0 . e1` would each end in one number.
        (Dot, Number | Identifier)
            if earlier == Some(Number) && number_length(format!("0.{}", right.text).as_bytes()) > 1 =>
        {
            true
        }
        (Identifier, OpenParen | DoubleColon) | (DoubleColon, Identifier) | (Dot, _) | (_, Dot | Comma | Ellipsis) => {
            false
        }
        (Comma, _) => true,
        (QuotedText | Text | OpenQuote | OpenHeredoc, _) | (_, QuotedText | Text | CloseQuote | CloseHeredoc) => false,
        // `for x in [...]` indexes nothing.
        (Identifier, _) if left.text == "in" && earlier == Some(Identifier) => true,
        (Identifier | Number | CloseBrace | CloseBracket | CloseParen | CloseSequence, OpenBracket) | (Not, _) => false,
        (Minus, _) => !starts_operand(earlier),
        (OpenBrace, CloseBrace) => false,
        (OpenBrace, _)
        | (_, CloseBrace)
        | (OpenInterpolation | OpenDirective, OpenBrace)
        | (CloseBrace, CloseSequence) => true,
        (CloseSequence, OpenInterpolation | OpenDirective) => false,
        (left, right) => nesting(left) <= 0 && nesting(right) >= 0,
    }
}

/// Whether a minus after `before` is taken for a sign.
fn starts_operand(before: Option<Kind>) -> bool {
    use Kind::*;
    before.is_none_or(|kind| {
        matches!(kind, OpenParen | OpenBrace | OpenBracket | Assign | Colon | Comma | Question)
            || matches!(kind, Plus | Minus | Star | Slash | Percent | And | Or | Not)
            || matches!(kind, Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual)
    })
}

/// In each run of lines that have the word that `column` finds, puts those words below each other.
fn align(lines: &mut [Line<'_>], column: fn(&Line<'_>) -> Option<usize>) {
    let width =
        |words: &[Word<'_>]| words.iter().map(|word| word.gap + word.text.graphemes(true).count()).sum::<usize>();
    for run in lines.split_mut(|line| column(line).is_none()) {
        let places: Vec<_> =
            run.iter().filter_map(|line| column(line).map(|at| (at, width(&line.words[..at])))).collect();
        let widest = places.iter().map(|(_, width)| *width).max().unwrap_or_default();
        for (line, (at, width)) in run.iter_mut().zip(places) {
            line.words[at].gap = widest - width + 1;
        }
    }
}
