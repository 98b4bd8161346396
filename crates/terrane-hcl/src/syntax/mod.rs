//! HCL's native and JSON syntaxes, parsed to one tree.
//!
//! ```
//! use terrane_hcl::syntax;
//! use terrane_model::{Diagnostics, Source};
//!
//! let body = syntax::parse(&Source::new("lock.hcl", "provider \"a/b\" {\n  version = \"1.0.0\"\n}\n"))?;
//! let mut problems = Diagnostics::new();
//! let mut file = body.reader(&mut problems);
//! let providers = file.blocks("provider", &["source"]);
//! file.finish();
//!
//! let version = providers[0].body.reader(&mut problems).required("version").expect("it is there");
//! assert_eq!(version.value.constant()?.as_str(), Some("1.0.0"));
//! # Ok::<(), Diagnostics>(())
//! ```

mod body;
mod expression;
mod format;
mod json;
pub mod lexer;
mod modernize;
mod parser;
mod template;
mod tree;

use std::sync::Arc;

pub use body::{Attribute, Block, Body, Item, Name, Reader};
pub use format::format;
use terrane_model::{Code, Diagnostic, Diagnostics, Source, Span};
pub use tree::{Access, AccessKind, BinaryOp, Call, Expr, ExprKind, For, JsonString, Traversal, UnaryOp};

use self::lexer::Mode;
use self::parser::Parser;

/// How deeply blocks and expressions may nest. It bounds the stack that parsing and evaluation use.
pub const MAX_DEPTH: usize = 100;

/// The most bytes in a text that is parsed. Its tree can take a hundred times as much memory.
const MAX_LENGTH: usize = 32 << 20;

/// Whether the parser refused a text for its length or depth, rather than for a mistake.
pub(crate) fn is_limit(error: &Diagnostic) -> bool {
    error.is(Code::SyntaxLimit)
}

/// Refuses a text that is too long to parse. Front ends that read another notation check theirs with it too.
pub fn check_length(source: &Source) -> Result<(), Diagnostic> {
    if source.text().len() <= MAX_LENGTH {
        return Ok(());
    }
    let detail = format!("{} is larger than {} MiB. Split it.", source.name(), MAX_LENGTH >> 20);
    Err(Diagnostic::error("File too large", detail).with_code(Code::SyntaxLimit))
}

/// Parses a file: as JSON if its name ends in `.json`, and otherwise in the native syntax.
pub fn parse(source: &Arc<Source>) -> Result<Body, Diagnostics> {
    if source.name().ends_with(".json") { parse_json(source) } else { parse_native(source) }
}

/// Parses a file in the native syntax. After a mistake it goes on with the next argument or block.
pub fn parse_native(source: &Arc<Source>) -> Result<Body, Diagnostics> {
    check_length(source)?;
    Parser::new(source, source.text(), 0, Mode::Code).file()
}

/// Parses a file in the JSON syntax.
pub fn parse_json(source: &Arc<Source>) -> Result<Body, Diagnostics> {
    check_length(source)?;
    Ok(Body::from_json_root(&json::parse(source)?)?)
}

/// Parses one expression, which may run over several lines.
pub fn parse_expression(source: &Arc<Source>) -> Result<Expr, Diagnostics> {
    check_length(source)?;
    Ok(Parser::new(source, source.text(), 0, Mode::Code).whole_expression()?)
}

/// Parses a whole text as a template, as `templatefile` does.
pub fn parse_template(source: &Arc<Source>) -> Result<Expr, Diagnostics> {
    check_length(source)?;
    Ok(Parser::new(source, source.text(), 0, Mode::Template).whole_template()?)
}

/// Parses `text`, the contents of the string at `span`, as an expression.
pub(crate) fn parse_quoted(text: &str, span: &Span) -> Option<Expr> {
    Parser::new(span.source(), text, span.range().start + 1, Mode::Code).whole_expression().ok()
}

/// Whether `text` can be written as a bare name.
pub fn is_identifier(text: &str) -> bool {
    !text.is_empty() && lexer::identifier_length(text) == text.len()
}

/// ` Did you mean "name"?` if one of `names` is close to `given`, and otherwise nothing.
pub(crate) fn suggestion<'a>(given: &str, names: impl IntoIterator<Item = &'a str>) -> String {
    let similar = names.into_iter().filter(|name| name.len().abs_diff(given.len()) <= 2);
    let scored = similar.map(|name| (strsim::levenshtein(given, name), name));
    match scored.min() {
        Some((1..=2, name)) => format!(" Did you mean {name:?}?"),
        _ => String::new(),
    }
}
