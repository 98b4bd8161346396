//! The tree of an expression, and what can be read from it without evaluating it.

use std::borrow::Cow;
use std::sync::Arc;

use terrane_model::value::{Str, Value};
use terrane_model::{Diagnostic, Span};

use super::{Name, parse_quoted};

/// An expression of either syntax. Cloning shares it.
#[derive(Clone, Debug)]
pub struct Expr(Arc<(ExprKind, Span)>);

/// The forms of expression.
#[derive(Debug)]
pub enum ExprKind {
    /// A number, `true`, `false`, `null`, or text without interpolations.
    Literal(Value),
    /// A bare name.
    Variable(Str),
    /// `(inner)` or `"${inner}"`: the inner value, unconverted.
    Group(Expr),
    /// An expression followed by attributes, indexes and splats.
    Access(Expr, Vec<Access>),
    /// `name(arguments)`.
    Call(Call),
    /// `[items]`.
    Tuple(Vec<Expr>),
    /// `{ key = value }`. A key that is a bare name stands for that name.
    Object(Vec<(Expr, Expr)>),
    /// `-operand` or `!operand`.
    Unary(UnaryOp, Expr),
    /// Operators of one precedence, applied from the left. A list keeps a long sum from being a deep tree.
    Binary(Expr, Vec<(BinaryOp, Expr)>),
    /// `condition ? then : otherwise`, or an `if` directive.
    Conditional {
        /// What decides.
        condition: Expr,
        /// The result if it is true.
        then: Expr,
        /// The result if it is false.
        otherwise: Expr,
    },
    /// `[for ...]` or `{for ...}`.
    For(For),
    /// Parts that are converted to strings and joined.
    Template(Vec<Expr>),
    /// A `for` directive: the loop's results, joined.
    Repeat(For),
    /// A JSON string, whose meaning depends on where it stands.
    JsonString(JsonString),
}

/// One step into a value.
#[derive(Clone, Debug)]
pub struct Access {
    /// The kind of step.
    pub kind: AccessKind,
    /// From the dot or opening bracket.
    pub span: Span,
}

/// The kinds of [`Access`].
#[derive(Clone, Debug)]
pub enum AccessKind {
    /// `.name`.
    Attribute(Str),
    /// `[key]` or `.0`.
    Index(Expr),
    /// `[*]` or `.*`, with the steps that are applied to each element.
    Splat(Vec<Access>),
}

/// A function call.
#[derive(Debug)]
pub struct Call {
    /// With its namespace, as in `provider::time::rfc3339_parse`.
    pub name: Name,
    /// The arguments as written.
    pub arguments: Vec<Expr>,
    /// Whether `...` follows the last argument.
    pub expand_last: bool,
}

/// A loop.
#[derive(Debug)]
pub struct For {
    /// The name for each element's key, if one is given.
    pub key_name: Option<Str>,
    /// The name for each element.
    pub value_name: Str,
    /// What is looped over.
    pub collection: Expr,
    /// What stands before `=>`, if the result is an object.
    pub key: Option<Expr>,
    /// Each result.
    pub value: Expr,
    /// Whether `...` gathers the results that share a key.
    pub group: bool,
    /// What follows `if`.
    pub condition: Option<Expr>,
}

/// A string of the JSON syntax: plain text in a constant, and a template elsewhere.
#[derive(Debug)]
pub struct JsonString {
    /// The text, with JSON's escapes decoded.
    pub text: Str,
    /// The text as a template. A mistake in it matters only where it is used as one.
    pub template: Result<Expr, Box<Diagnostic>>,
}

/// An operator with one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum UnaryOp {
    /// `-`
    Negate,
    /// `!`
    Not,
}

/// An operator with two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum BinaryOp {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

/// A name and the steps that follow it, such as `aws_vpc.main[0].id`.
#[derive(Clone, Copy, Debug)]
pub struct Traversal<'a> {
    /// The first name.
    pub root: &'a Str,
    /// What follows it.
    pub steps: &'a [Access],
    /// The whole of it.
    pub span: &'a Span,
}

impl Expr {
    pub(crate) fn new(kind: ExprKind, span: Span) -> Self {
        Self(Arc::new((kind, span)))
    }

    /// The form of the expression.
    pub fn kind(&self) -> &ExprKind {
        &self.0.0
    }

    /// Where it is written.
    pub fn span(&self) -> &Span {
        &self.0.1
    }

    /// Differs between any two expressions that are alive at the same time.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The expression for a place that wants a keyword, reference or type, which JSON writes inside a string.
    pub fn unquoted(&self) -> Cow<'_, Expr> {
        let ExprKind::JsonString(string) = self.kind() else { return Cow::Borrowed(self) };
        parse_quoted(&string.text, self.span()).map_or(Cow::Borrowed(self), Cow::Owned)
    }

    /// The expression as a name followed by any steps.
    pub fn as_traversal(&self) -> Option<Traversal<'_>> {
        let (source, steps) = match self.kind() {
            ExprKind::Access(source, steps) => (source, steps.as_slice()),
            _ => (self, [].as_slice()),
        };
        match source.kind() {
            ExprKind::Variable(root) => Some(Traversal { root, steps, span: self.span() }),
            _ => None,
        }
    }

    /// The bare name that the expression is, as in `when = destroy`.
    pub fn keyword(&self) -> Option<Str> {
        match self.as_name().kind() {
            ExprKind::Variable(name) => Some(name.clone()),
            _ => None,
        }
    }

    /// As [`unquoted`](Self::unquoted), for a place where `null`, `true` and `false` are names like any other.
    pub(crate) fn as_name(&self) -> Expr {
        // JSON writes a name inside a string, so its own keywords are never one.
        if self.as_literal().is_some() && self.span().source().name().ends_with(".json") {
            return self.clone();
        }
        self.unquoted().with_keyword_as_name()
    }

    pub(crate) fn with_keyword_as_name(&self) -> Expr {
        let kind = match self.kind() {
            ExprKind::Literal(value) if value.is_null() => ExprKind::Variable("null".into()),
            ExprKind::Literal(value) if let Some(word) = value.as_bool() => ExprKind::Variable(word.to_string().into()),
            ExprKind::Access(root, steps) => ExprKind::Access(root.with_keyword_as_name(), steps.clone()),
            _ => return self.clone(),
        };
        Expr::new(kind, self.span().clone())
    }

    /// The items of a list that is written out in brackets.
    pub fn items(&self) -> Result<&[Expr], Diagnostic> {
        match self.kind() {
            ExprKind::Tuple(items) => Ok(items),
            _ => Err(Diagnostic::error("Invalid expression", "Write a static list here, in brackets.").at(self.span())),
        }
    }

    /// The keys and values of an object that is written out in braces.
    pub fn pairs(&self) -> Result<&[(Expr, Expr)], Diagnostic> {
        match self.kind() {
            ExprKind::Object(pairs) => Ok(pairs),
            _ => Err(Diagnostic::error("Invalid expression", "Write a static map here, in braces.").at(self.span())),
        }
    }

    /// The value, if the expression is written as one.
    pub fn as_literal(&self) -> Option<&Value> {
        match self.kind() {
            ExprKind::Literal(value) => Some(value),
            _ => None,
        }
    }
}

impl Access {
    /// The name, if this step is `.name`.
    pub fn as_attribute(&self) -> Option<&Str> {
        match &self.kind {
            AccessKind::Attribute(name) => Some(name),
            _ => None,
        }
    }

    /// The key, if this step is `[key]`.
    pub fn as_index(&self) -> Option<&Expr> {
        match &self.kind {
            AccessKind::Index(key) => Some(key),
            _ => None,
        }
    }

    /// Whether the step is an attribute or a literal key.
    pub fn is_static(&self) -> bool {
        self.as_attribute().is_some() || self.as_index().is_some_and(|key| key.as_literal().is_some())
    }
}

impl Traversal<'_> {
    /// Whether every step is an attribute or a literal key.
    pub fn is_static(&self) -> bool {
        self.steps.iter().all(Access::is_static)
    }
}
