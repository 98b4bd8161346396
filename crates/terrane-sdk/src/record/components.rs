//! Declares components and loops, which the engine knows as modules.

use std::sync::Arc;

use terrane_model::NodeId;

use super::{Context, Declaration};
use crate::expr::{Binder, Expr, Kind};
use crate::handles::Module;
use crate::site::Site;
use crate::{Component, Data, Map, Options, Output, ToOutput};

/// What [`Context::for_each`] goes through: a [`Map`], or a `Vec<String>`, whose strings are both keys and items.
pub trait Collection: Data {
    /// What there is for each key.
    type Item: Data;

    #[doc(hidden)]
    fn keyed(collection: &Output<Self>) -> Output<Map<Self::Item>>;
}

impl<T: Data> Collection for Map<T> {
    type Item = T;

    fn keyed(collection: &Output<Self>) -> Output<Map<T>> {
        collection.clone()
    }
}

impl Collection for Vec<String> {
    type Item = String;

    #[track_caller]
    fn keyed(collection: &Output<Self>) -> Output<Map<String>> {
        collection.map(|keys| keys.into_iter().map(|key| (key.clone(), key)).collect())
    }
}

impl Context {
    /// Declares a group of resources. Put them in it with [`Context::within`] or [`Options::parent`].
    #[track_caller]
    pub fn component(&mut self, name: &str) -> Component {
        self.component_with(name, Options::new())
    }

    /// Like [`Context::component`], with options, most of which its children inherit.
    #[track_caller]
    pub fn component_with(&mut self, name: &str, options: Options) -> Component {
        Component(self.module(name, None, &options, Site::caller()))
    }

    /// Makes `component` the parent of all that `declare` declares.
    #[track_caller]
    pub fn within<R>(&mut self, component: &Component, declare: impl FnOnce(&mut Self) -> R) -> R {
        let inner = self.parent(&Options::new().parent(component), Site::caller());
        let outer = std::mem::replace(&mut self.scope, inner);
        let result = declare(self);
        self.scope = outer;
        result
    }

    /// Declares resources for each entry of a collection that the run will know. For a plain one, write a `for` loop.
    ///
    /// `declare` is called once, now, with outputs that stand for any key and its item. What it returns is collected
    /// by key. The addresses begin with `module.NAME["KEY"]`, so the keys must not be secret. If they are not known until
    /// other resources have been applied, the loop waits for a later round of the same `up`.
    ///
    /// ```
    /// # use terrane_sdk::prelude::*;
    /// # fn infra(cx: &mut Context, zones: Output<Vec<String>>) -> Result<()> {
    /// let ids = cx.for_each("zone", &zones, |cx, zone, _| {
    ///     Ok(cx.resource("terraform_data", "marker", value!({ "input": zone })).id())
    /// })?;
    /// cx.export("ids", ids);
    /// # Ok(())
    /// # }
    /// ```
    #[track_caller]
    pub fn for_each<C: Collection, J: ToOutput>(
        &mut self,
        name: &str,
        collection: &Output<C>,
        declare: impl FnOnce(&mut Self, Output<String>, Output<C::Item>) -> crate::Result<J>,
    ) -> crate::Result<Output<Map<J::Value>>> {
        self.for_each_with(name, collection, Options::new(), declare)
    }

    /// Like [`Context::for_each`], with the options of a component.
    #[track_caller]
    pub fn for_each_with<C: Collection, J: ToOutput>(
        &mut self,
        name: &str,
        collection: &Output<C>,
        options: Options,
        declare: impl FnOnce(&mut Self, Output<String>, Output<C::Item>) -> crate::Result<J>,
    ) -> crate::Result<Output<Map<J::Value>>> {
        let binder = Binder::default();
        let over = C::keyed(collection).to_expr();
        let module = self.module(name, Some((binder.clone(), over.clone())), &options, Site::caller());
        let [key, item] = [Kind::Key, Kind::Item].map(|kind| Expr::new(kind(binder.clone())));
        let body = self.within(&Component(module), |cx| declare(cx, Output::of(key), Output::of(item)))?.to_expr();
        Ok(Output::of(Expr::new(Kind::Each { over, binder, body })))
    }

    fn module(&mut self, name: &str, each: Option<(Binder, Expr)>, options: &Options, site: Site) -> Arc<Module> {
        let (parent, (binder, over)) = (self.parent(options, site), each.unzip());
        let path = parent.path.child(name);
        let depends_on = self.dependencies(options, site);
        self.claim(name, &path.to_string(), "Duplicate module call", site);
        self.refuse_options(options.misplaced(true), "a component", site);
        let mut needs = [&depends_on[..], &[parent.expansion]].concat();
        needs.extend(over.iter().flat_map(|over| self.needs(over, Some(&parent), site)));

        let expansion = self.next_id();
        let module = Arc::new(Module {
            origin: self.origin.clone(),
            binder,
            expansion,
            contents: NodeId(expansion.0 + 1),
            protect: options.protect.unwrap_or(parent.protect),
            providers: [self.own_providers(options, site), parent.providers.clone()].concat(),
            depends_on: [depends_on, parent.depends_on.clone()].concat(),
            parent: Some(Arc::clone(&parent)),
            path,
        });
        let address = module.path.to_string();
        self.add(Declaration::Expansion { module: Arc::clone(&module), over }, address.clone(), needs, Some(site));
        let contents = self.add(Declaration::Contents, address, vec![expansion], Some(site));
        self.enclose(contents, &parent);
        self.move_module(&module, &options.aliases, site);
        module
    }

    pub(super) fn parent(&mut self, options: &Options, site: Site) -> Arc<Module> {
        let named = options.parent.as_ref().filter(|parent| self.is_ours(&parent.0.origin, site));
        Arc::clone(named.map_or(&self.scope, |parent| &parent.0))
    }

    /// Has whatever waits for `module` wait for `node`.
    pub(super) fn enclose(&mut self, node: NodeId, module: &Module) {
        if module.parent.is_some() {
            self.entries[module.contents.0].needs.push(node);
        }
    }
}
