//! The untyped expressions behind outputs and arguments.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use terrane_model::NodeId;
use terrane_model::value::{PathError, Step, Str, Value};

use crate::handles::{Module, Origin, Target};
use crate::site::Site;

/// How a value is to be computed. Clones share it.
#[derive(Clone)]
pub struct Expr(Arc<Inner>);

struct Inner {
    kind: Kind,
    /// The loops whose key or item it uses, and that are not part of it.
    free: Vec<Binder>,
    depth: usize,
}

pub(crate) enum Kind {
    Literal(Value),
    /// A Rust value that has no counterpart, and why.
    Invalid(String),
    /// The object of a resource.
    Object(Arc<Target>),
    Urn(Arc<Target>),
    /// No value: only a wait for all that is in a component.
    Contents(Arc<Module>),
    Key(Binder),
    Item(Binder),
    Part(Expr, Part),
    Secret(Expr),
    List(Vec<Expr>),
    Record(BTreeMap<Str, Member>),
    Call(Call),
    /// A list or a map like `over`, with `body` for each of its items.
    Each {
        over: Expr,
        binder: Binder,
        body: Expr,
    },
}

pub(crate) enum Part {
    /// One that its type is sure to have, so it is null where a program has left it out.
    Attribute(&'static str),
    /// The object in a list that holds at most one.
    Only,
    /// What the user asks for, which may not be there.
    Chosen(Step, Site),
}

#[derive(Clone)]
pub(crate) struct Member {
    pub(crate) expr: Expr,
    /// Where a typed setter was called.
    pub(crate) site: Option<Site>,
}

pub(crate) type Closure = dyn Fn(&Value) -> Result<Expr, ClosureError> + Send + Sync;

pub(crate) struct Call {
    pub(crate) input: Expr,
    /// What the closure's result may refer to, besides the sources of `input`.
    pub(crate) uses: Vec<Expr>,
    pub(crate) closure: Box<Closure>,
    pub(crate) site: Site,
}

/// Why a closure gave nothing.
pub(crate) enum ClosureError {
    /// Its input is not of the type that it takes.
    Mismatch(PathError),
    /// It returned an error. Only the text is kept, as the user's type need be no more than `Display`.
    Refused { message: String },
}

/// The identity of one loop.
#[derive(Clone, Default)]
pub(crate) struct Binder(Arc<()>);

impl PartialEq for Binder {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Kind {
    fn children(&self) -> Vec<&Expr> {
        match self {
            Self::Part(inner, _) | Self::Secret(inner) => vec![inner],
            Self::List(items) => items.iter().collect(),
            Self::Record(members) => members.values().map(|member| &member.expr).collect(),
            Self::Call(call) => call.uses.iter().chain([&call.input]).collect(),
            Self::Each { over, body, .. } => vec![over, body],
            _ => Vec::new(),
        }
    }
}

impl Expr {
    pub(crate) fn new(kind: Kind) -> Self {
        let (mut free, bound) = match &kind {
            Kind::Object(target) | Kind::Urn(target) => (target.module.binders(), None),
            Kind::Key(binder) | Kind::Item(binder) => (vec![binder.clone()], None),
            Kind::Each { binder, .. } => (Vec::new(), Some(binder)),
            _ => (Vec::new(), None),
        };
        let children = kind.children();
        for binder in children.iter().flat_map(|child| child.free()) {
            if Some(binder) != bound && !free.contains(binder) {
                free.push(binder.clone());
            }
        }
        let depth = 1 + children.iter().map(|child| child.depth()).max().unwrap_or(0);
        Self(Arc::new(Inner { kind, free, depth }))
    }

    pub(crate) fn literal(value: impl Into<Value>) -> Self {
        Self::new(Kind::Literal(value.into()))
    }

    pub(crate) fn list(items: impl IntoIterator<Item = Expr>) -> Self {
        Self::new(Kind::List(items.into_iter().collect()))
    }

    pub(crate) fn record(entries: impl IntoIterator<Item = (impl AsRef<str>, Expr)>) -> Self {
        let members = entries.into_iter().map(|(key, expr)| (key.as_ref().into(), Member { expr, site: None }));
        Self::new(Kind::Record(members.collect()))
    }

    pub(crate) fn part(&self, part: Part) -> Self {
        Self::new(Kind::Part(self.clone(), part))
    }

    pub(crate) fn kind(&self) -> &Kind {
        &self.0.kind
    }

    pub(crate) fn free(&self) -> &[Binder] {
        &self.0.free
    }

    pub(crate) fn depth(&self) -> usize {
        self.0.depth
    }

    /// Tells it from every other expression, for as long as it lives.
    pub(crate) fn identity(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// The nodes that must be finished before it is evaluated, each with the run that recorded it.
    pub(crate) fn sources(&self) -> Vec<(&Origin, NodeId)> {
        let mut found = Vec::new();
        let mut pending = vec![self];
        let mut seen = HashSet::new();
        while let Some(expr) = pending.pop() {
            match expr.kind() {
                Kind::Literal(_) => {}
                Kind::Object(target) => found.push((&target.module.origin, target.node)),
                Kind::Contents(module) => found.push((&module.origin, module.contents)),
                kind if seen.insert(expr.identity()) => pending.extend(kind.children()),
                _ => {}
            }
        }
        found
    }

    /// The innermost setter that has a say in the argument at `path`.
    pub(crate) fn locate(&self, path: &[Step]) -> Option<Site> {
        let (step, rest) = path.split_first()?;
        match (self.kind(), step) {
            (Kind::Record(members), Step::Attribute(name) | Step::Key(name)) => {
                members.get(name).and_then(|member| member.expr.locate(rest).or(member.site))
            }
            // A single block is written without its list.
            (Kind::Record(_), _) => self.locate(rest),
            (Kind::List(items), Step::Index(index)) => items.get(*index)?.locate(rest),
            _ => None,
        }
    }
}

impl AsRef<Expr> for Expr {
    fn as_ref(&self) -> &Expr {
        self
    }
}

/// Shows nothing, as it may hold a secret.
impl std::fmt::Debug for Expr {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("..")
    }
}
