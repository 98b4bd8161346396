//! Declares resources, lookups and existing objects.

use std::sync::Arc;

use terrane_model::{Lifecycle, Mode, NodeId, ProviderSource, ResourceAddr};

use super::{Context, Declaration};
use crate::expr::Expr;
use crate::handles::Target;
use crate::site::Site;
use crate::{Input, Json, Options, Plugin, ProviderHandle, Resource};

pub(crate) struct Request<'a> {
    /// Absent if it is untyped.
    pub(crate) plugin: Option<Plugin>,
    pub(crate) kind: &'a str,
    pub(crate) name: &'a str,
    pub(crate) role: Role,
    pub(crate) options: Options,
}

/// What the program wants with an object.
pub(crate) enum Role {
    /// To keep it as these arguments say.
    Manage(Expr),
    /// To read the data source with these arguments.
    Lookup(Expr),
    /// To read the object with this id.
    Get(Expr),
}

pub(crate) struct Declared {
    pub(crate) target: Arc<Target>,
    pub(crate) role: Role,
    pub(crate) import: Option<Expr>,
    pub(crate) replace_with: Vec<Resource>,
    pub(crate) aliases: Vec<String>,
    pub(super) source: Option<ProviderSource>,
    pub(super) provider: Option<ProviderHandle>,
    pub(super) depends_on: Vec<NodeId>,
    pub(crate) lifecycle: Lifecycle,
}

impl Context {
    /// Declares a resource for which no code has been generated. Its arguments are checked when the run begins.
    ///
    /// Its provider is the one named like the first word of `kind`, among those that the program configures or has
    /// generated resources of. `terraform_data` and [`kubernetes_object`](Plugin::KUBERNETES) are always there.
    #[track_caller]
    pub fn resource(&mut self, kind: &str, name: &str, arguments: impl Input<Json>) -> Resource {
        self.resource_with(kind, name, arguments, Options::new())
    }

    /// Like [`Context::resource`], with options.
    #[track_caller]
    pub fn resource_with(&mut self, kind: &str, name: &str, arguments: impl Input<Json>, options: Options) -> Resource {
        self.declare(Request { plugin: None, kind, name, role: Role::Manage(arguments.into_expr()), options })
    }

    /// Reads a data source for which no code has been generated.
    ///
    /// That happens while planning, unless an argument is unknown or something that it depends on is to change.
    #[track_caller]
    pub fn lookup(&mut self, kind: &str, name: &str, arguments: impl Input<Json>) -> Resource {
        self.lookup_with(kind, name, arguments, Options::new())
    }

    /// Like [`Context::lookup`], with options.
    #[track_caller]
    pub fn lookup_with(&mut self, kind: &str, name: &str, arguments: impl Input<Json>, options: Options) -> Resource {
        self.declare(Request { plugin: None, kind, name, role: Role::Lookup(arguments.into_expr()), options })
    }

    /// Reads the existing object that has the id `id`, in each run and at the time that a lookup would be read.
    ///
    /// It is never stored, changed or deleted. The run fails if there is no such object.
    #[track_caller]
    pub fn get(&mut self, kind: &str, name: &str, id: impl Input<String>) -> Resource {
        self.get_with(kind, name, id, Options::new())
    }

    /// Like [`Context::get`], with options.
    #[track_caller]
    pub fn get_with(&mut self, kind: &str, name: &str, id: impl Input<String>, options: Options) -> Resource {
        self.declare(Request { plugin: None, kind, name, role: Role::Get(id.into_expr()), options })
    }

    #[track_caller]
    pub(crate) fn declare(&mut self, Request { plugin, kind, name, role, options }: Request<'_>) -> Resource {
        let site = Site::caller();
        let module = self.parent(&options, site);
        let is_owned = matches!(role, Role::Manage(_));
        let mode = if matches!(role, Role::Lookup(_)) { Mode::Data } else { Mode::Managed };
        let resource = ResourceAddr::new(mode, kind, name);
        let target = Arc::new(Target { node: self.next_id(), module: Arc::clone(&module), resource, is_owned });
        let address = target.block().to_string();
        self.check_name(kind, site);
        self.claim(name, &address, "Duplicate resource", site);
        if is_owned {
            self.move_resource(&target, &options.aliases, site);
        } else {
            self.refuse_options(options.misplaced(false), "what is only read", site);
        }
        for other in options.replace_with.iter().filter(|other| !other.target.is_owned) {
            let detail = format!("{address} is to be replaced with {other:?}, which is only read and never replaced.");
            self.problems.push(site.error("Invalid option", detail));
        }

        let (Role::Manage(main) | Role::Lookup(main) | Role::Get(main)) = &role;
        let watched = options.replace_with.iter().map(|other| &other.object);
        let mut needs = vec![module.expansion];
        for expr in [main].into_iter().chain(&options.import).chain(watched) {
            needs.extend(self.needs(expr, Some(&module), site));
        }
        let is_got = matches!(role, Role::Get(_));
        let declared = Declared {
            source: plugin.and_then(|plugin| self.require(plugin, site)),
            provider: self.own_providers(&options, site).into_iter().next(),
            depends_on: self.dependencies(&options, site),
            lifecycle: Lifecycle {
                create_before_destroy: options.create_before_destroy,
                prevent_destroy: is_owned && options.protect.unwrap_or(module.protect),
                ignore_changes: options.ignored.unwrap_or_default(),
                observe_only: is_got,
                deferred_by_changes: is_got,
                ..Lifecycle::default()
            },
            target: Arc::clone(&target),
            role,
            import: options.import,
            replace_with: options.replace_with,
            aliases: options.aliases,
        };
        let node = self.add(Declaration::Resource(Box::new(declared)), address, needs, Some(site));
        self.enclose(node, &module);
        Resource::new(target)
    }

    pub(super) fn dependencies(&mut self, options: &Options, site: Site) -> Vec<NodeId> {
        self.sources(&Expr::list(options.depends_on.iter().cloned()), site)
    }

    pub(super) fn refuse_options(&mut self, names: impl Iterator<Item = &'static str>, subject: &str, site: Site) {
        let refusal = |name| site.error("Invalid option", format!("`{name}` means nothing for {subject}. Remove it."));
        self.problems.extend(names.map(refusal));
    }
}
