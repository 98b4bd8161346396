//! Rewrites the spellings of Terraform 0.11 that `fmt` no longer leaves alone.

use std::ops::Range;

use super::lexer::{Kind, Mode, tokenize};
use super::{Body, Item};

/// `text`, which `body` was parsed from, with bare labels quoted, types unquoted and `"${x}"` as `x`.
pub(super) fn modernize(body: &Body, text: &str) -> String {
    let mut edits = Vec::new();
    collect(body, &mut Vec::new(), &mut edits);
    let mut result = String::with_capacity(text.len());
    let mut done = 0;
    for (range, replacement) in edits {
        result.extend([&text[done..range.start], &replacement]);
        done = range.end;
    }
    result + &text[done..]
}

fn collect<'a>(body: &'a Body, enclosing: &mut Vec<&'a str>, edits: &mut Vec<(Range<usize>, String)>) {
    for item in body.items() {
        match item {
            Item::Block(block) => {
                let bare = block.labels.iter().filter(|label| super::is_identifier(label.span.text()));
                edits.extend(bare.map(|label| (label.span.range(), format!("\"{}\"", label.text))));
                enclosing.push(&block.kind.text);
                collect(&block.body, enclosing, edits);
                enclosing.pop();
            }
            Item::Attribute(attribute) | Item::Property(attribute) => {
                let span = attribute.value.span();
                let is_type = *enclosing == ["variable"] && &*attribute.name.text == "type";
                let replacement = if is_type { modern_type(span.text()) } else { unwrapped(span.text()) };
                edits.extend(replacement.map(|replacement| (span.range(), replacement)));
            }
        }
    }
}

fn modern_type(text: &str) -> Option<String> {
    match text {
        "list" | "map" | "set" => Some(format!("{text}(any)")),
        "\"string\"" => Some("string".into()),
        "\"list\"" | "\"map\"" => Some(format!("{}(string)", text.trim_matches('"'))),
        _ => None,
    }
}

/// The expression inside a string that holds one interpolation and nothing else.
fn unwrapped(text: &str) -> Option<String> {
    if !text.starts_with("\"${") || !text.ends_with("}\"") {
        return None;
    }
    let tokens = tokenize(text, Mode::Code);
    let mut inside = tokens.get(2..tokens.len().checked_sub(3)?)?;
    let mut quotes = 0_isize;
    for token in inside {
        match token.kind {
            Kind::OpenQuote => quotes += 1,
            Kind::CloseQuote => quotes -= 1,
            Kind::OpenInterpolation | Kind::CloseSequence | Kind::QuotedText if quotes <= 0 => return None,
            _ => {}
        }
    }
    let first = inside.iter().position(|t| t.kind != Kind::Newline)?;
    let last = inside.iter().rposition(|t| t.kind != Kind::Newline)?;
    inside = &inside[first..=last];
    let first = inside.first()?;
    let last = inside.last()?;
    // A comment or a heredoc needs the line break that follows it.
    if matches!(last.kind, Kind::Comment | Kind::CloseHeredoc) || first.kind == Kind::Comment {
        return None;
    }
    let expression = &text[first.range.start..last.range.end];
    let enclosed = first.kind == Kind::OpenParen && last.kind == Kind::CloseParen;
    let needs_parentheses = !enclosed && inside.iter().any(|token| token.kind == Kind::Newline);
    Some(if needs_parentheses { format!("({expression})") } else { expression.to_owned() })
}
