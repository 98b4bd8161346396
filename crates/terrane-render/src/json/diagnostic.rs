//! Diagnostics, and `validate -json`.

use serde_json::{Value as Json, json};
use terrane_hcl::syntax::{self, Item};
use terrane_model::{Diagnostic, Position, Span};

/// `validate -json`.
pub fn validation(diagnostics: &[Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.is_error()).count();
    let report = json!({
        "format_version": "1.0",
        "valid": errors == 0,
        "error_count": errors,
        "warning_count": diagnostics.len() - errors,
        "diagnostics": diagnostics.iter().map(describe).collect::<Json>(),
    });
    format!("{report:#}")
}

pub(super) fn describe(diagnostic: &Diagnostic) -> Json {
    let severity = if diagnostic.is_error() { "error" } else { "warning" };
    let mut described = json!({"severity": severity, "summary": diagnostic.summary, "detail": diagnostic.detail});
    if let Some(about) = &diagnostic.about {
        described["address"] = json!(about.to_string());
    }
    if let Some(span) = &diagnostic.span {
        let start = span.start();
        let mut end = span.end();
        if start == end {
            // Editors need something to underline.
            end = Position { column: end.column + 1, byte: end.byte + 1, ..end };
        }
        described["range"] = json!({"filename": span.source().name(), "start": start, "end": end});
        if !span.source().is_confidential() {
            described["snippet"] = snippet(span, end.byte);
        }
    }
    described
}

/// The whole lines that `span` touches.
fn snippet(span: &Span, end: usize) -> Json {
    let text = span.source().text();
    let range = span.range();
    let first = text[..range.start].rfind('\n').map_or(0, |newline| newline + 1);
    let through = range.end - usize::from(span.text().ends_with('\n'));
    let last = text[through..].find('\n').map_or(text.len(), |newline| through + newline);
    let code = text[first..last].trim_end_matches('\r');
    json!({
        "context": enclosing_block(span),
        "code": code,
        "start_line": span.start().line,
        "highlight_start_offset": (range.start - first).min(code.len()),
        "highlight_end_offset": (end - first).min(code.len()),
        "values": [],
    })
}

/// The header of the outermost block around `span`, such as `resource "aws_vpc" "main"`.
pub(crate) fn enclosing_block(span: &Span) -> Option<String> {
    let file = syntax::parse_native(span.source()).ok()?;
    match file.items().iter().rfind(|item| item.name().span.range().start <= span.range().start)? {
        Item::Block(block) if block.kind.span.range().start < span.range().start => Some(
            block.labels.iter().fold(block.kind.text.to_string(), |header, label| format!("{header} {:?}", label.text)),
        ),
        _ => None,
    }
}
