//! Reads the arguments that many kinds of block share.

use terrane_model::value::{Type, Value};
use terrane_model::{Constraints, Diagnostic, Diagnostics, Span};

use crate::eval::{Reference, Referenceable};
use crate::syntax::{Block, Body, Expr, ExprKind, Name, Reader, is_identifier, parse_quoted};

impl<'a> Reader<'a> {
    pub(super) fn refuse(&mut self, summary: impl Into<String>, detail: impl Into<String>, span: &Span) {
        self.problems().push(Diagnostic::error(summary, detail).at(span));
    }

    /// Takes the expression of the argument `name`.
    pub(super) fn expr(&mut self, name: &'a str) -> Option<Expr> {
        self.attribute(name).map(|attribute| attribute.value)
    }

    fn constant(&mut self, name: &'a str, ty: &Type) -> Option<Value> {
        let expr = self.expr(name)?;
        self.problems().absorb(expr.constant().and_then(|value| Ok(suitable(&value, ty, &expr)?)))
    }

    /// Takes a constant `true` or `false`.
    pub(super) fn flag(&mut self, name: &'a str) -> Option<bool> {
        self.constant(name, &Type::Bool)?.as_bool()
    }

    /// Takes a constant string.
    pub(super) fn text(&mut self, name: &'a str) -> Option<String> {
        self.constant(name, &Type::String)?.as_str().map(str::to_owned)
    }

    /// Takes `deprecated`, whose message must say something.
    pub(super) fn deprecation(&mut self, summary: &str, block: &Block) -> Option<String> {
        let message = self.text("deprecated")?;
        if message.trim().is_empty() {
            self.refuse(summary, "The `deprecated` message is blank. Say what to use instead.", block.span());
        }
        Some(message)
    }

    /// Takes `depends_on`, as bare references.
    pub(super) fn depends_on(&mut self) -> Vec<Expr> {
        let Some(list) = self.expr("depends_on") else { return Vec::new() };
        let problems = self.problems();
        let items = problems.absorb(list.items()).unwrap_or_default();
        let entries = items.iter().filter_map(|item| {
            let entry = bare(item, "references", problems);
            problems.absorb(check_dependency(&entry)).map(|()| entry)
        });
        entries.collect()
    }

    /// Refuses blocks whose names the language keeps for itself.
    pub(super) fn reserve(&mut self, kind: &'a str, labels: &[&str], within: &str) {
        for block in self.blocks(kind, labels) {
            let detail =
                format!("The name \"{kind}\" is reserved here. To use it all the same, put it in a `_` block.");
            self.refuse(format!("Reserved block type name in {within} block"), detail, &block.kind.span);
        }
    }

    /// What is left for a provider or module, with the contents of the `_` block, in which no name is special.
    pub(super) fn remainder(mut self) -> Body {
        let escaped = self.block("_");
        let rest = self.rest();
        match escaped {
            Some(block) => Body::new(rest.items().iter().chain(block.body.items()).cloned(), rest.span().clone()),
            None => rest,
        }
    }
}

/// `value`, which `expr` gave, as a known `ty` that is not null.
pub(super) fn suitable(value: &Value, ty: &Type, expr: &Expr) -> Result<Value, Diagnostic> {
    let detail = match value.convert(ty) {
        Ok(value) if value.is_null() => format!("A {ty} is needed here, and this is null."),
        Ok(value) if !value.is_known() => format!("A {ty} is needed here, and this is not known yet."),
        Ok(value) => return Ok(value),
        Err(error) => format!("This value does not suit: {error}."),
    };
    Err(Diagnostic::error("Unsuitable value type", detail).at(expr.span()))
}

pub(super) fn version_constraints<E: std::fmt::Display>(
    value: &Value,
    span: &Span,
    parse: fn(&str) -> Result<Constraints, E>,
) -> Result<Constraints, Diagnostic> {
    let invalid = |detail: String| Diagnostic::error("Invalid version constraint", detail).at(span);
    match value.convert(&Type::String) {
        _ if !value.marks().is_empty() => Err(invalid("A version cannot be sensitive or ephemeral.".to_owned())),
        Ok(ref text) if text.is_null() => Ok(Constraints::default()),
        Ok(ref text) if let Some(text) = text.as_str() => parse(text).map_err(|error| invalid(format!("{error}."))),
        _ => Err(invalid("A version constraint is a string such as \">= 1.2\".".to_owned())),
    }
}

/// The reference or keyword that `expr` is. Old modules put these in quotes, which still works.
pub(super) fn bare(expr: &Expr, what: &str, problems: &mut Diagnostics) -> Expr {
    match expr.kind() {
        ExprKind::Literal(text) if let Some(inner) = text.as_str().and_then(|text| parse_quoted(text, expr.span())) => {
            let summary = format!("Quoted {what} are deprecated");
            problems.push(Diagnostic::warning(summary, "Remove the quotes.").at(expr.span()));
            inner.with_keyword_as_name()
        }
        _ => expr.as_name(),
    }
}

pub(super) fn not_static(expr: &Expr) -> Diagnostic {
    let detail = "A single static reference is needed here: names and constant keys, with nothing computed.";
    Diagnostic::error("Invalid expression", detail).at(expr.span())
}

fn check_dependency(entry: &Expr) -> Result<(), Diagnostic> {
    let traversal = entry.as_traversal().filter(|traversal| traversal.is_static()).ok_or_else(|| not_static(entry))?;
    let reference = Reference::parse(traversal)?;
    let keys = usize::from(reference.rest.first().is_some_and(|step| step.as_index().is_some()));
    let allowed = match reference.subject {
        Referenceable::Resource(_) => keys,
        Referenceable::Module(_) => keys + 1,
        _ => 0,
    };
    if reference.rest.len() > allowed {
        let detail = "An entry of depends_on names a whole object, such as a resource, and not one of its attributes.";
        return Err(Diagnostic::error("Invalid depends_on reference", detail).at(entry.span()));
    }
    Ok(())
}

/// Reports a label that could not be written in a reference.
pub(super) fn check_name(name: &Name, summary: &str, problems: &mut Diagnostics) {
    if !is_identifier(&name.text) {
        let detail =
            "A name begins with a letter or underscore, and goes on with letters, digits, underscores and dashes.";
        problems.push(Diagnostic::error(summary, detail).at(&name.span));
    }
}
