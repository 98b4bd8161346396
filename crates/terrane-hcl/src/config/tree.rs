//! Follows module calls.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use terrane_model::value::{Str, Type};
use terrane_model::{Code, Constraints, Diagnostic, Diagnostics, ModulePath, Source};

use super::directory::{Directory, clean};
use super::early::StaticEvaluator;
use super::reading::{suitable, version_constraints};
use super::{Module, ModuleCall, StaticContext};
use crate::syntax::Expr;

/// How deeply modules may call one another.
const MAX_CALL_DEPTH: usize = 64;

/// How many calls there may be at all depths. Modules that each call the next twice pass it within 15 levels.
const MAX_CALLS: usize = 20_000;

/// How many things the modules may declare, counting a module once for each call.
const MAX_DECLARATIONS: usize = 2_000_000;

/// A call to a module.
#[derive(Debug)]
#[non_exhaustive]
pub struct ModuleRequest<'a> {
    /// The call's place in the tree.
    pub path: &'a ModulePath,
    /// Its `source`, evaluated.
    pub source: &'a str,
    /// Its `version`, which is empty if it has none.
    pub version: &'a Constraints,
}

/// Finds the modules that are not part of the caller's own directory tree.
pub trait ModuleResolver {
    /// The directory that holds the module, as [`Files`](crate::Files) sees it. Callers are asked for before callees.
    fn resolve(&self, request: &ModuleRequest<'_>) -> Result<PathBuf, Diagnostic>;

    /// The directory of a module whose source is a relative path, which as written leads to `directory`.
    fn local(&self, _request: &ModuleRequest<'_>, directory: PathBuf) -> PathBuf {
        directory
    }
}

/// Refuses every module whose source is not a relative path.
#[derive(Clone, Copy, Debug)]
pub struct LocalOnly;

impl ModuleResolver for LocalOnly {
    fn resolve(&self, ModuleRequest { source, .. }: &ModuleRequest<'_>) -> Result<PathBuf, Diagnostic> {
        let detail = format!(
            "Modules cannot be installed here, and {source:?} is not a local path. Put the module beside the \
            configuration, and give a source that begins with ./ or ../."
        );
        Err(Diagnostic::error("Unsupported module source", detail))
    }
}

/// A module at one place among the calls, with the modules that it calls.
#[derive(Clone)]
pub(crate) struct Tree {
    pub(crate) path: ModulePath,
    pub(crate) module: Arc<Module>,
    pub(crate) origin: Origin,
    pub(crate) children: BTreeMap<Str, Tree>,
}

/// What the calls that lead to a module say of it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Origin {
    /// One of them has a source that is no relative path.
    pub(crate) is_remote: bool,
    /// One of them has `ignore_nested_deprecations`.
    pub(crate) ignores_deprecations: bool,
}

impl Tree {
    /// This module and all below it, callers first.
    pub(super) fn modules(&self) -> Vec<&Tree> {
        [self].into_iter().chain(self.children.values().flat_map(Tree::modules)).collect()
    }

    pub(super) fn descendant(&self, path: &[Str]) -> Option<&Tree> {
        path.iter().try_fold(self, |tree, name| tree.children.get(name))
    }
}

/// Without a resolver, no call is followed.
pub(super) fn load(
    static_context: &StaticContext,
    resolver: Option<&dyn ModuleResolver>,
) -> (Tree, Vec<Arc<Source>>, Diagnostics) {
    let mut loader = Loader::new(static_context, resolver.unwrap_or(&LocalOnly));
    let root = loader.module(&static_context.root_directory, None);
    let tree = match resolver {
        Some(_) => {
            loader.tree(ModulePath::root(), &StaticEvaluator::root(&root, static_context), None, Origin::default())
        }
        None => Tree { path: ModulePath::root(), module: root, origin: Origin::default(), children: BTreeMap::new() },
    };
    if resolver.is_some() && !loader.problems.has_errors() {
        check_removals(&tree, &mut loader.problems);
    }
    // A module for another version may use a language that is not ours, so its other mistakes would mislead.
    let problems = if loader.wrong_versions.is_empty() { loader.problems } else { loader.wrong_versions };
    (tree, loader.sources, problems)
}

struct Loader<'a> {
    static_context: &'a StaticContext,
    resolver: &'a dyn ModuleResolver,
    /// By directory, so that a module that is called many times is parsed once.
    modules: HashMap<PathBuf, Arc<Module>>,
    sources: Vec<Arc<Source>>,
    problems: Diagnostics,
    wrong_versions: Diagnostics,
    calls: usize,
    declarations: usize,
}

/// The directory of the module that `call`, which stands beside the `root` module, names. `path` is what the resolver
/// knows the call by.
pub(super) fn directory_of(
    static_context: &StaticContext,
    root: &Arc<Module>,
    path: &ModulePath,
    call: &ModuleCall,
    resolver: &dyn ModuleResolver,
) -> Result<PathBuf, Diagnostics> {
    let scope = StaticEvaluator::root(root, static_context);
    Ok(Loader::new(static_context, resolver).resolve(path, call, &scope)?.0)
}

impl<'a> Loader<'a> {
    fn new(static_context: &'a StaticContext, resolver: &'a dyn ModuleResolver) -> Self {
        Self {
            static_context,
            resolver,
            modules: HashMap::new(),
            sources: Vec::new(),
            problems: Diagnostics::new(),
            wrong_versions: Diagnostics::new(),
            calls: 0,
            declarations: 0,
        }
    }

    fn module(&mut self, path: &Path, call: Option<&ModuleCall>) -> Arc<Module> {
        if let Some(module) = self.modules.get(path) {
            return module.clone();
        }
        let mut problems = Diagnostics::new();
        let mut directory = Directory::read(&*self.static_context.environment.files, path, &mut problems);
        self.sources.append(&mut directory.sources);
        let mut module = Module::read(path.to_owned(), directory, &mut problems);
        if problems.has_errors() {
            problems.extend(module.settings.compatibility.explain_mistakes());
        }
        if call.is_none() && self.static_context.generates_config {
            module.declare_import_targets();
        }
        if call.is_none() {
            for name in &self.static_context.given.sensitive {
                // The module has just been read, so nothing shares its variables yet.
                if let Some(variable) = module.variables.get_mut(name.as_str()).and_then(Arc::get_mut) {
                    variable.sensitive = true;
                }
            }
        }
        let module = Arc::new(module);
        self.wrong_versions.absorb(module.settings.compatibility.check());
        if call.is_some() {
            check_child(&module, &mut problems);
        }
        self.problems.extend(problems.map(|problem| problem.or_at(call.map(|call| call.source.span()))));
        self.modules.insert(path.to_owned(), module.clone());
        module
    }

    /// `conditional` is an argument of an enclosing call that may repeat or delay the module.
    fn tree(
        &mut self,
        path: ModulePath,
        scope: &StaticEvaluator<'_>,
        conditional: Option<&Expr>,
        origin: Origin,
    ) -> Tree {
        let module = scope.module;
        if let (Some(argument), true) = (conditional, module.providers.values().any(|block| !block.is_empty())) {
            let detail =
                format!("{path} has provider configurations of its own. Move them to the caller, and pass them in.");
            let summary = "Module is incompatible with count, for_each, enabled and depends_on";
            self.problems.push(Diagnostic::error(summary, detail).at(argument.span()));
        }
        self.problems.absorb(scope.check_constants());
        let mut children = BTreeMap::new();
        self.declarations +=
            module.variables.len() + module.locals.len() + module.outputs.len() + module.resources.len();
        for (name, call) in &module.calls {
            if !self.may_follow(call) {
                break;
            }
            let path = path.child(name.clone());
            let directory = self.directory(&path, call, scope);
            // If a file of the module could not be read, the source may refer to a declaration in that file, so its
            // errors are dropped.
            let (directory, is_remote) = match directory {
                Ok(found) => found,
                Err(found) => {
                    if module.complete {
                        self.problems.extend(found);
                    }
                    continue;
                }
            };
            let callee = self.module(&directory, Some(call));
            if callee.complete && module.complete {
                call.check(module, &callee, &mut self.problems);
            }
            let conditional = call.repeat.expr().or(call.depends_on.first()).or(conditional);
            let ignores = self.problems.absorb(call.ignores_deprecations(&callee)) == Some(true);
            let origin = Origin {
                is_remote: origin.is_remote || is_remote,
                ignores_deprecations: origin.ignores_deprecations || ignores,
            };
            children.insert(name.clone(), self.tree(path, &scope.child(&callee, call), conditional, origin));
        }
        Tree { path, module: module.clone(), origin, children }
    }

    /// Counts `call`. The first that is past the limits is reported.
    fn may_follow(&mut self, call: &ModuleCall) -> bool {
        self.calls += 1;
        let within = self.calls <= MAX_CALLS && self.declarations <= MAX_DECLARATIONS;
        if !within && !self.problems.iter().any(|problem| problem.is(Code::ModuleLimit)) {
            let detail = format!(
                "A configuration has at most {MAX_CALLS} calls at all depths, to modules that declare at most \
                {MAX_DECLARATIONS} things together. Split it."
            );
            self.problems
                .push(Diagnostic::error("Too many module calls", detail).with_code(Code::ModuleLimit).at(&call.span));
        }
        within
    }

    /// The directory of the module that `call` names, and whether its source is other than a relative path.
    fn resolve(
        &self,
        path: &ModulePath,
        call: &ModuleCall,
        scope: &StaticEvaluator<'_>,
    ) -> Result<(PathBuf, bool), Diagnostics> {
        let invalid = |summary, detail: &str| Err(Diagnostic::error(summary, detail).at(call.source.span()).into());
        let source = suitable(&call.source.evaluate(Some(scope))?, &Type::String, &call.source)?;
        if !source.marks().is_empty() {
            return invalid("Invalid module source address", "A module's source cannot be sensitive or ephemeral.");
        }
        let version = match &call.version {
            Some(expr) => version_constraints(&expr.evaluate(Some(scope))?, expr.span(), Constraints::for_module)?,
            None => Constraints::default(),
        };
        let source = source.as_str().unwrap_or_default();
        let request = ModuleRequest { path, source, version: &version };
        let is_remote = !["./", "../", ".\\", "..\\"].iter().any(|prefix| source.starts_with(prefix));
        let directory = if is_remote {
            self.resolver.resolve(&request).map_err(|problem| problem.or_at(Some(call.source.span())))?
        } else if version.is_empty() {
            self.resolver.local(&request, clean(&scope.module.directory.join(source.replace('\\', "/"))))
        } else {
            return invalid(
                "Invalid registry module source address",
                "Only a module from a registry can have a `version`.",
            );
        };
        Ok((clean(&directory), is_remote))
    }

    /// Like [`Self::resolve`], but refuses calls that would never end.
    fn directory(
        &self,
        path: &ModulePath,
        call: &ModuleCall,
        scope: &StaticEvaluator<'_>,
    ) -> Result<(PathBuf, bool), Diagnostics> {
        let invalid = |summary, detail: &str| Err(Diagnostic::error(summary, detail).at(call.source.span()).into());
        let (directory, is_remote) = self.resolve(path, call, scope)?;
        if path.len() > MAX_CALL_DEPTH {
            let detail = format!("Module calls nest at most {MAX_CALL_DEPTH} deep. One of these may call itself.");
            return invalid("Nesting too deep", &detail);
        }
        if scope.callers().any(|caller| caller.directory == directory) {
            return invalid(
                "Module calls itself",
                "This module is also one of its callers, so the calls would never end.",
            );
        }
        Ok((directory, is_remote))
    }
}

fn check_child(module: &Module, problems: &mut Diagnostics) {
    if let Some(backend) = &module.settings.backend {
        let detail = "Only the root module's backend block counts, and this one is in a module that is called.";
        problems.push(Diagnostic::warning("Backend configuration ignored", detail).at(backend.span()));
    }
    for block in module.providers.values().filter(|block| block.is_empty()) {
        let detail = "To be passed a provider, a module need only list it in required_providers. Remove this block.";
        problems.push(Diagnostic::warning("Redundant empty provider block", detail).at(block.body.span()));
    }
    for import in &module.imports {
        let detail = "An import block can stand only in the root module, though Terraform 1.16 allows more. Its `to` may \
                      name a resource of any module.";
        problems.push(Diagnostic::error("Invalid import configuration", detail).at(&import.span));
    }
}

/// Checks that imports name what is declared. Installing does not ask for that, so that `init` can precede
/// `-generate-config-out`.
pub(crate) fn check_imports(root: &Tree) -> Diagnostics {
    let mut problems = Diagnostics::new();
    for import in &root.module.imports {
        let Some(block) = import.to.block() else { continue };
        let (summary, detail) =
            match root.descendant(&block.module).and_then(|tree| tree.module.resources.get(&block.resource)) {
                None => (
                    "Configuration for import target does not exist",
                    format!(
                        "To import into {block}, first write a resource block for it. In the root module, and without \
                        count or for_each, `plan -generate-config-out=FILE` can write one."
                    ),
                ),
                Some(resource)
                    if let Some(provider) = &import.provider
                        && resource.provider.as_ref().is_none_or(|own| own.name != provider.name) =>
                {
                    (
                        "Invalid import provider argument",
                        format!("An import's `provider` can only repeat that of {block}. Set `provider` there only."),
                    )
                }
                Some(_) => continue,
            };
        problems.push(Diagnostic::error(summary, detail).at(&import.to.span));
    }
    problems
}

/// Checks that removals name nothing that is still declared.
fn check_removals(root: &Tree, problems: &mut Diagnostics) {
    for tree in root.modules() {
        for removed in &tree.module.removals {
            let kind = match (tree.descendant(&removed.from.module()), removed.from.resource()) {
                (Some(holder), Some(resource)) if holder.module.resources.contains_key(resource) => "resource",
                (Some(_), None) => "module",
                _ => continue,
            };
            let detail = format!(
                "{} is said to be removed, but its {kind} block still exists. Delete that.",
                removed.from.span.text()
            );
            problems.push(Diagnostic::error(format!("Removed {kind} block still exists"), detail).at(&removed.span));
        }
    }
}
