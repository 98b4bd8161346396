//! Errors and warnings for users, as data. They are rendered only at the edge.

use std::fmt;
use std::ops::Deref;

use crate::value::Path;
use crate::{Advice, DeferralReason, InstanceAddr, Labels, ModuleInstance, ProviderAddr, ProviderInstance, Span};

/// Whether a diagnostic stops the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    /// The run fails.
    Error,
    /// The run goes on.
    Warning,
}

/// The kinds of problem that code must tell apart. Code never looks at a diagnostic's text, which may be reworded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Code {
    /// An assertion of a `check` block failed, or is not known yet.
    CheckAssertion,
    /// A precondition, a postcondition or a variable's validation is false.
    Condition,
    /// A deprecated variable, output or attribute is used.
    Deprecation,
    /// A function failed, and no one argument is to blame.
    FunctionCall,
    /// A template names a variable that it was not given.
    UnknownVariable,
    /// A source is too large or nests too deep.
    SyntaxLimit,
    /// A configuration calls too many modules.
    ModuleLimit,
    /// A change is refused only because of the object that exists: a field is immutable, or has another manager.
    ExistingObject,
    /// A state is not encrypted as the run expects: a key is missing or wrong, or the state is not encrypted at all.
    Encryption,
    /// A provider's process has ended during a call.
    ProviderCrash,
    /// A `count`, a `for_each` or an `enabled` is not known until apply.
    UnknownKeys,
    /// Another argument that a plan needs, such as the id of an import, is not known until apply.
    UnknownArgument,
    /// A provider has failed while its configuration is not wholly known.
    UnknownProviderConfig,
    /// A provider has answered "deferred".
    ProviderDeferred(DeferralReason),
}

impl Code {
    /// Why a block would wait for a later round, if a problem of this kind may be gone by then.
    pub fn deferral_reason(self) -> Option<DeferralReason> {
        match self {
            Self::UnknownKeys => Some(DeferralReason::InstanceCountUnknown),
            Self::UnknownArgument => Some(DeferralReason::ResourceConfigUnknown),
            Self::UnknownProviderConfig => Some(DeferralReason::ProviderConfigUnknown),
            Self::ProviderDeferred(reason) => Some(reason),
            _ => None,
        }
    }
}

/// Something that a diagnostic can be about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    /// An instance of a resource.
    Instance(InstanceAddr),
    /// An instance of a module.
    Module(ModuleInstance),
    /// A provider configuration, or one instance of it.
    Provider(ProviderInstance),
}

impl From<&InstanceAddr> for Address {
    fn from(addr: &InstanceAddr) -> Self {
        Self::Instance(addr.clone())
    }
}

impl From<&ModuleInstance> for Address {
    fn from(addr: &ModuleInstance) -> Self {
        Self::Module(addr.clone())
    }
}

impl From<&ProviderInstance> for Address {
    fn from(addr: &ProviderInstance) -> Self {
        Self::Provider(addr.clone())
    }
}

impl From<&ProviderAddr> for Address {
    fn from(addr: &ProviderAddr) -> Self {
        Self::Provider(addr.clone().into())
    }
}

/// What was being worked on. It is displayed as users know it, such as `aws_vpc.main[0]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct About {
    /// Its address.
    pub address: Address,
    /// The id that its front end gives it, if there is one.
    id: Option<String>,
}

impl fmt::Display for About {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.id, &self.address) {
            (Some(id), _) => f.write_str(id),
            (None, Address::Instance(addr)) => addr.fmt(f),
            (None, Address::Module(addr)) => addr.fmt(f),
            (None, Address::Provider(addr)) => addr.fmt(f),
        }
    }
}

/// One problem: what it is, where it is, and what to do about it. It never holds a sensitive value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    /// Whether it stops the run.
    pub severity: Severity,
    /// A short title, such as `Unsupported argument`. Tools match on titles, so they are OpenTofu's where it has one.
    pub summary: String,
    /// Whole sentences that say what is wrong and what to do.
    pub detail: String,
    /// The text at fault.
    pub span: Option<Span>,
    /// What was being worked on.
    pub about: Option<Box<About>>,
    /// Its kind, if any code depends on that.
    pub code: Option<Code>,
    /// The argument that a provider blames. The engine has the program turn it into a span.
    pub path: Option<Box<Path>>,
    /// The part of the detail that holds only for the command line.
    pub advice: Option<Advice>,
}

impl Diagnostic {
    /// A problem that fails the run.
    pub fn error(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self {
            severity: Severity::Error,
            summary: summary.into(),
            detail: detail.into(),
            span: None,
            about: None,
            code: None,
            path: None,
            advice: None,
        }
    }

    /// A problem that does not fail the run.
    pub fn warning(summary: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { severity: Severity::Warning, ..Self::error(summary, detail) }
    }

    /// An error whose detail is `error` followed by each of its causes.
    pub fn from_error(summary: impl Into<String>, error: &dyn std::error::Error) -> Self {
        let causes: Vec<_> = std::iter::successors(Some(error), |&e| e.source()).map(|e| e.to_string()).collect();
        Self::error(summary, causes.join(": "))
    }

    /// Points at the text at fault.
    pub fn at(self, span: &Span) -> Self {
        Self { span: Some(span.clone()), ..self }
    }

    /// Points at `span`, unless the diagnostic already has a more exact place.
    pub fn or_at(self, span: Option<&Span>) -> Self {
        Self { span: self.span.or_else(|| span.cloned()), ..self }
    }

    /// Names the object that was being worked on, unless one is named already.
    pub fn about(self, address: impl Into<Address>) -> Self {
        Self { about: self.about.or_else(|| Some(Box::new(About { address: address.into(), id: None }))), ..self }
    }

    /// Has the instance that it is about shown by its label.
    pub fn labelled(mut self, labels: Labels) -> Self {
        if let Some(About { address: Address::Instance(instance), id }) = self.about.as_deref_mut() {
            *id = labels.id(&instance.resource);
        }
        self
    }

    /// Says which kind of problem it is.
    pub fn with_code(self, code: Code) -> Self {
        Self { code: Some(code), ..self }
    }

    /// Whether it is of the kind `code`.
    pub fn is(&self, code: Code) -> bool {
        self.code == Some(code)
    }

    /// Ends the detail with `advice`. Whatever names an option or a command, and can arise in a plan or an apply, is
    /// given in this way.
    pub fn advising(self, advice: Advice) -> Self {
        Self { detail: format!("{} {advice}", self.detail), advice: Some(advice), ..self }
    }

    /// Gives its advice in the `words` of another front end.
    pub fn reworded(self, words: impl FnOnce(Advice) -> &'static str) -> Self {
        let Some(advice) = self.advice else { return self };
        Self { detail: self.detail.replace(&advice.to_string(), words(advice)), advice: None, ..self }
    }

    /// Whether it fails the run.
    pub fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

/// One line, for logs and tests.
impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(span) = &self.span {
            write!(f, "{span}: ")?;
        }
        f.write_str(&self.summary)?;
        if !self.detail.is_empty() {
            write!(f, ": {}", self.detail)?;
        }
        Ok(())
    }
}

/// The problems found in one pass. As the `Err` of a `Result` it holds at least one error.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostics(Vec<Diagnostic>);

impl Diagnostics {
    /// No problems.
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    /// Adds one problem.
    pub fn push(&mut self, diagnostic: Diagnostic) {
        self.0.push(diagnostic);
    }

    /// Whether any of them fails the run.
    pub fn has_errors(&self) -> bool {
        self.0.iter().any(Diagnostic::is_error)
    }

    /// Takes in the problems of a failed `result`, so that the caller can go on and find more.
    pub fn absorb<T>(&mut self, result: Result<T, impl Into<Diagnostics>>) -> Option<T> {
        result.map_err(|found| self.extend(found.into())).ok()
    }

    /// Fails if there is an error, and otherwise gives the warnings.
    pub fn into_result(self) -> Result<Diagnostics, Diagnostics> {
        if self.has_errors() { Err(self) } else { Ok(self) }
    }

    /// Rewrites each diagnostic.
    pub fn map(self, rewrite: impl FnMut(Diagnostic) -> Diagnostic) -> Self {
        self.into_iter().map(rewrite).collect()
    }
}

impl Deref for Diagnostics {
    type Target = [Diagnostic];

    fn deref(&self) -> &[Diagnostic] {
        &self.0
    }
}

impl From<Diagnostic> for Diagnostics {
    fn from(diagnostic: Diagnostic) -> Self {
        Self(vec![diagnostic])
    }
}

impl Extend<Diagnostic> for Diagnostics {
    fn extend<I: IntoIterator<Item = Diagnostic>>(&mut self, more: I) {
        self.0.extend(more);
    }
}

impl FromIterator<Diagnostic> for Diagnostics {
    fn from_iter<I: IntoIterator<Item = Diagnostic>>(all: I) -> Self {
        Self(all.into_iter().collect())
    }
}

impl IntoIterator for Diagnostics {
    type Item = Diagnostic;
    type IntoIter = std::vec::IntoIter<Diagnostic>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

/// One line for each diagnostic.
impl fmt::Display for Diagnostics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<_> = self.iter().map(Diagnostic::to_string).collect();
        f.write_str(&lines.join("\n"))
    }
}

impl std::error::Error for Diagnostics {}
