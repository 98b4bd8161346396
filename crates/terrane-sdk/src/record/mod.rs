//! Runs a program's function, and records what it declares.

mod aliases;
mod components;
mod config;
mod graph;
mod providers;
mod resources;

use std::collections::hash_map::Entry;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use terrane_model::{Diagnostic, Diagnostics, ModulePath, Move, NodeId, ProviderSource, Version};

pub use self::components::Collection;
pub(crate) use self::config::Config;
#[cfg(feature = "engine-core")]
pub(crate) use self::config::Setting;
pub(crate) use self::graph::{Declaration, Graph};
pub(crate) use self::resources::{Declared, Request, Role};
use crate::expr::Expr;
use crate::handles::{Module, Origin};
use crate::site::Site;
use crate::{Input, Json, guard};

/// How long a chain of outputs may be. Evaluation recurses along it.
const MAX_CHAIN: usize = 500;

/// What a program declares its resources in.
///
/// Declaring does nothing but record. A mistake, such as a name that is taken, does not stop the program: all of them
/// are reported when it has ended, each with the place of its call, and nothing is changed.
pub struct Context {
    origin: Origin,
    config: Config,
    /// Indexed by `NodeId`.
    entries: Vec<Recorded>,
    /// The parent of what names none.
    scope: Arc<Module>,
    /// Who has taken each address.
    names: HashMap<String, Site>,
    plugins: BTreeMap<ProviderSource, (Version, Site)>,
    moves: Vec<Move>,
    problems: Diagnostics,
}

struct Recorded {
    declaration: Declaration,
    name: String,
    needs: Vec<NodeId>,
    site: Option<Site>,
}

/// Runs `program` for the stack named `stack`.
pub(crate) fn record(
    stack: &str,
    config: Config,
    program: impl FnOnce(&mut Context) -> crate::Result<()>,
) -> Result<Graph, Diagnostics> {
    let mut cx = Context::new(stack, config);
    let failure = match guard::catch(false, || program(&mut cx)) {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(Diagnostic::from_error("The program failed", &*error)),
        Err(panic) => Some(Diagnostic::error("The program panicked", panic.message)),
    };
    // A missing config value is reported first: the program ran with a placeholder for it, which may have caused any
    // other failure.
    cx.config.faults().into_result()?;
    match failure {
        Some(failure) => Err(cx.problems.into_iter().chain([failure]).collect()),
        None => cx.finish(),
    }
}

impl Context {
    fn new(stack: &str, config: Config) -> Self {
        let origin = Origin(Arc::new(stack.to_owned()));
        let root = Arc::new(Module {
            origin: origin.clone(),
            parent: None,
            path: ModulePath::root(),
            binder: None,
            expansion: NodeId(0),
            contents: NodeId(0),
            protect: false,
            providers: Vec::new(),
            depends_on: Vec::new(),
        });
        let declaration = Declaration::Expansion { module: Arc::clone(&root), over: None };
        let entries = vec![Recorded { declaration, name: "the program".into(), needs: Vec::new(), site: None }];
        Self {
            origin,
            config,
            entries,
            scope: root,
            names: Default::default(),
            plugins: Default::default(),
            moves: Vec::new(),
            problems: Diagnostics::new(),
        }
    }

    /// The name of the stack that the program runs for.
    pub fn stack(&self) -> &str {
        &self.origin.0
    }

    /// Makes a value an output of the stack. It is hidden if any part of it is secret.
    #[track_caller]
    pub fn export(&mut self, name: &str, value: impl Input<Json>) {
        let site = Site::caller();
        let value = value.into_expr();
        let address = format!("output.{name}");
        self.claim(name, &address, "Duplicate output definition", site);
        let needs = self.needs(&value, None, site);
        self.add(Declaration::Export { name: name.into(), value }, address, needs, Some(site));
    }

    fn next_id(&self) -> NodeId {
        NodeId(self.entries.len())
    }

    fn add(&mut self, declaration: Declaration, name: String, needs: Vec<NodeId>, site: Option<Site>) -> NodeId {
        self.entries.push(Recorded { declaration, name, needs, site });
        NodeId(self.entries.len() - 1)
    }

    /// Takes `address`, whose last part is `name`.
    fn claim(&mut self, name: &str, address: &str, if_taken: &str, site: Site) {
        self.check_name(name, site);
        match self.names.entry(address.into()) {
            Entry::Vacant(free) => drop(free.insert(site)),
            Entry::Occupied(taken) => {
                let detail =
                    format!("{address} was already declared at {}. Give one of the two another name.", taken.get());
                self.problems.push(site.error(if_taken, detail));
            }
        }
    }

    fn check_name(&mut self, name: &str, site: Site) {
        if !is_name(name) {
            let detail = format!(
                "{name:?} cannot be part of an address. Begin with a letter or an underscore, and use only letters, \
                 digits, underscores and dashes."
            );
            self.problems.push(site.error("Invalid name", detail));
        }
    }

    /// Whether something was declared in this run. If not, that is reported.
    fn is_ours(&mut self, origin: &Origin, site: Site) -> bool {
        let is_ours = *origin == self.origin;
        if !is_ours {
            let detail = "This uses something that was declared in another stack, or in an earlier run of this one. \
                          Pass plain values between stacks.";
            self.problems.push(site.error("Reference to undeclared resource", detail));
        }
        is_ours
    }

    /// The nodes that `expr` waits for, if it is evaluated in `module`, or else at the root.
    fn needs(&mut self, expr: &Expr, module: Option<&Module>, site: Site) -> Vec<NodeId> {
        let binders = module.map(Module::binders).unwrap_or_default();
        if !expr.free().iter().all(|binder| binders.contains(binder)) {
            let detail = "This uses an output from inside `for_each` or `each`, where it stands for many values. \
                          Return it from that closure, and use the result.";
            self.problems.push(site.error("Output used outside its loop", detail));
        }
        if expr.depth() > MAX_CHAIN {
            let detail =
                format!("This value is computed in more than {MAX_CHAIN} steps. Join many outputs with `all`.");
            self.problems.push(site.error("Invalid value", detail));
        }
        self.sources(expr, site)
    }

    fn sources(&mut self, expr: &Expr, site: Site) -> Vec<NodeId> {
        let sources = expr.sources();
        if !sources.iter().all(|(origin, _)| self.is_ours(origin, site)) {
            return Vec::new();
        }
        let mut nodes: Vec<_> = sources.into_iter().map(|(_, node)| node).collect();
        nodes.sort();
        nodes.dedup();
        nodes
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphabetic() || c.is_ascii_digit() || c == '_' || c == '-')
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").field("stack", &self.stack()).finish_non_exhaustive()
    }
}
