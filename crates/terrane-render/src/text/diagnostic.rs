//! Errors and warnings, with the source that they are about.

use std::borrow::Cow;

use terrane_model::{Diagnostic, Span};

use super::style::{Paint, Style, WIDTH, harmless, wrap};
use crate::json::enclosing_block;

/// The most lines of source that one diagnostic shows.
const MAX_LINES: usize = 12;

/// The most bytes shown before, of and after the text at fault on one line. A generated file can be a single line.
const MAX_PART: usize = 500;

/// A diagnostic, ending in a line break. In colour it has a rule down its side, and the text at fault is underlined.
pub fn diagnostic(diagnostic: &Diagnostic, colour: bool) -> String {
    let paint = Paint(colour);
    let (label, style) = if diagnostic.is_error() { ("Error: ", Style::Red) } else { ("Warning: ", Style::Yellow) };
    let mut summary = diagnostic.summary.lines().map(|line| paint.with(Style::Bold, harmless(line)));
    let mut body = paint.strong(style, label) + &summary.next().unwrap_or_default();
    body.extend(summary.map(|line| format!("\n{line}")));
    body.push_str("\n\n");
    body.extend(diagnostic.about.iter().map(|about| format!("  with {},\n", harmless(&about.to_string()))));
    body.extend(diagnostic.span.iter().map(|span| source(span, paint)));
    if diagnostic.about.is_some() || diagnostic.span.is_some() {
        body.push('\n');
    }
    body.push_str(&wrap(&diagnostic.detail, if colour { WIDTH - 2 } else { WIDTH }));

    if !colour {
        return format!("\n{}\n", body.trim_end_matches('\n'));
    }
    let rule = |symbol| paint.with(style, symbol);
    let lines: String = body.trim_end_matches('\n').lines().map(|line| format!("{} {line}\n", rule('│'))).collect();
    format!("{}\n{lines}{}\n", rule('╷'), rule('╵'))
}

fn source(span: &Span, paint: Paint) -> String {
    let text = span.source().text();
    let fault = span.range();
    let first = span.start().line;
    if span.source().is_confidential() {
        return format!("  on {} line {first}, column {}\n", harmless(span.source().name()), span.start().column);
    }
    let block = enclosing_block(span).map(|header| format!(", in {header}")).unwrap_or_default();
    let mut out = format!("  on {} line {first}{}:\n", harmless(span.source().name()), harmless(&block));
    let mut start = text[..fault.start].rfind('\n').map_or(0, |newline| newline + 1);
    for (index, whole) in text[start..].split('\n').enumerate() {
        if index > 0 && start >= fault.end {
            break;
        }
        if index == MAX_LINES {
            out.push_str("      ...\n");
            break;
        }
        let line = whole.strip_suffix('\r').unwrap_or(whole);
        let [from, to] = [fault.start, fault.end].map(|offset| offset.saturating_sub(start).min(line.len()));
        let [before, within, after] = [end_of(&line[..from]), start_of(&line[from..to]), start_of(&line[to..])];
        let before = before.trim_start_matches('\u{feff}');
        out += &format!("{:4}: {before}{}{after}\n", first + index, paint.with(Style::Underline, within));
        start += whole.len() + 1;
    }
    out
}

fn start_of(part: &str) -> Cow<'_, str> {
    let shown = harmless(&part[..part.floor_char_boundary(MAX_PART)]);
    if part.len() > MAX_PART { format!("{shown}...").into() } else { shown }
}

fn end_of(part: &str) -> Cow<'_, str> {
    let shown = harmless(&part[part.ceil_char_boundary(part.len().saturating_sub(MAX_PART))..]);
    if part.len() > MAX_PART { format!("...{shown}").into() } else { shown }
}
