//! How a resource is treated, as opposed to what it is.

use terrane_model::IgnoreChanges;

use crate::expr::Expr;
use crate::{Component, Dependency, Field, Input, ProviderHandle, Resource};

/// The options of a resource, a lookup or a component. One that means nothing there is an error.
///
/// | | Resource | Lookup, `get` | Component, `for_each` |
/// |---|---|---|---|
/// | `parent`, `depends_on`, `provider` | yes | yes | yes |
/// | `protect`, `alias` | yes | | yes |
/// | The others | yes | | |
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Options {
    pub(crate) parent: Option<Component>,
    pub(crate) depends_on: Vec<Expr>,
    pub(crate) providers: Vec<ProviderHandle>,
    pub(crate) protect: Option<bool>,
    pub(crate) aliases: Vec<String>,
    pub(crate) ignored: Option<IgnoreChanges>,
    pub(crate) import: Option<Expr>,
    pub(crate) create_before_destroy: bool,
    pub(crate) replace_with: Vec<Resource>,
}

impl Options {
    /// No options.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts it in a component, whose `provider`, `protect` and `depends_on` it inherits. That changes its address:
    /// see [`Options::alias`].
    pub fn parent(self, component: &Component) -> Self {
        Self { parent: Some(component.clone()), ..self }
    }

    /// Makes it after `other` and deletes it before. For a component, that is all that is ever put in it.
    pub fn depends_on(mut self, other: &impl Dependency) -> Self {
        self.depends_on.push(other.dependency());
        self
    }

    /// Uses this configuration instead of the provider's default one. A component may have one of each provider.
    pub fn provider(mut self, provider: &ProviderHandle) -> Self {
        self.providers.insert(0, provider.clone());
        self
    }

    /// Refuses any plan that would delete or replace it, even after its code is gone. To delete it, first apply the
    /// program once without this.
    pub fn protect(self) -> Self {
        self.protect_if(true)
    }

    /// Like [`Options::protect`], or with `false` takes back the protection of a parent.
    pub fn protect_if(self, protected: bool) -> Self {
        Self { protect: Some(protected), ..self }
    }

    /// Takes over what the state has under an earlier name, or at an earlier address such as
    /// `module.network.google_compute_network.main`. Within a [`for_each`](crate::Context::for_each), an address
    /// starts from there.
    pub fn alias(mut self, earlier: impl Into<String>) -> Self {
        self.aliases.push(earlier.into());
        self
    }

    /// Uses the argument only to create the object, and from then on keeps the value that the object has.
    pub fn ignore_changes<T, Of>(mut self, field: Field<T, Of>) -> Self {
        if let IgnoreChanges::Paths(paths) = self.ignored.get_or_insert_default() {
            paths.push(field.into_path());
        }
        self
    }

    /// Like [`Options::ignore_changes`], for every argument.
    pub fn ignore_all_changes(self) -> Self {
        Self { ignored: Some(IgnoreChanges::All), ..self }
    }

    /// Adopts the object with this id, unless the state has one already. The id must be known while planning, and
    /// not be secret. `None` adopts nothing.
    pub fn import(self, id: impl Input<String>) -> Self {
        Self { import: Some(id.into_expr()), ..self }
    }

    /// Makes a replacement before it deletes the old object. The default is the other way round, because two objects
    /// can seldom have one name.
    pub fn create_before_destroy(self) -> Self {
        Self { create_before_destroy: true, ..self }
    }

    /// Replaces it whenever `other` is replaced.
    pub fn replace_with(mut self, other: &impl AsRef<Resource>) -> Self {
        self.replace_with.push(other.as_ref().clone());
        self
    }

    /// The names of those that are set and that only a resource can have, and unless `is_component`, of those that
    /// only a resource or a component can have.
    pub(crate) fn misplaced(&self, is_component: bool) -> impl Iterator<Item = &'static str> + use<> {
        let set = [
            ("protect", self.protect.is_some() && !is_component),
            ("alias", !self.aliases.is_empty() && !is_component),
            ("ignore_changes", self.ignored.is_some()),
            ("import", self.import.is_some()),
            ("create_before_destroy", self.create_before_destroy),
            ("replace_with", !self.replace_with.is_empty()),
        ];
        set.into_iter().filter_map(|(name, is_set)| is_set.then_some(name))
    }
}
