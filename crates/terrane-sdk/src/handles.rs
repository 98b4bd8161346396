//! What a program holds of the things that it has declared.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use terrane_model::value::Step;
use terrane_model::{
    BlockAddr, InstanceAddr, InstanceKey, ModuleInstance, ModulePath, NodeId, ProviderAddr, ResourceAddr,
};

use crate::expr::{Binder, Expr, Kind, Part};
use crate::site::Site;
use crate::{Data, Json, Output, ToOutput};

/// One run of a program, which is equal to no other. It holds the stack's name.
#[derive(Clone)]
pub(crate) struct Origin(pub(crate) Arc<String>);

impl Origin {
    pub(crate) fn urn(&self, address: &InstanceAddr) -> String {
        urn(&self.0, address)
    }
}

pub(crate) fn urn(stack: &str, address: &InstanceAddr) -> String {
    format!("urn:terrane:{stack}::{address}")
}

impl PartialEq for Origin {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl Eq for Origin {}

impl Hash for Origin {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        Arc::as_ptr(&self.0).hash(hasher);
    }
}

/// The root of a program, a component or a loop, with what its children inherit.
pub(crate) struct Module {
    pub(crate) origin: Origin,
    pub(crate) parent: Option<Arc<Module>>,
    pub(crate) path: ModulePath,
    /// Present in a loop.
    pub(crate) binder: Option<Binder>,
    /// The node that works out its instances.
    pub(crate) expansion: NodeId,
    /// The node that needs all that is in it.
    pub(crate) contents: NodeId,
    pub(crate) protect: bool,
    /// The nearest come first.
    pub(crate) providers: Vec<ProviderHandle>,
    pub(crate) depends_on: Vec<NodeId>,
}

impl Module {
    /// Itself, and then outwards.
    pub(crate) fn ancestry(&self) -> impl Iterator<Item = &Module> {
        std::iter::successors(Some(self), |module| module.parent.as_deref())
    }

    /// The loops that it is or is in.
    pub(crate) fn binders(&self) -> Vec<Binder> {
        self.ancestry().filter_map(|module| module.binder.clone()).collect()
    }
}

/// A resource as expressions refer to it.
pub(crate) struct Target {
    pub(crate) node: NodeId,
    pub(crate) module: Arc<Module>,
    pub(crate) resource: ResourceAddr,
    /// The program makes and deletes its object, and does not only read it.
    pub(crate) is_owned: bool,
}

impl Target {
    pub(crate) fn block(&self) -> BlockAddr {
        BlockAddr { module: self.module.path.clone(), resource: self.resource.clone() }
    }

    pub(crate) fn instance_in(&self, module: ModuleInstance) -> InstanceAddr {
        InstanceAddr { module, resource: self.resource.clone(), key: InstanceKey::None }
    }
}

/// A resource, a lookup or an existing object, without its type. A generated handle gives this through `as_ref`.
#[derive(Clone)]
pub struct Resource {
    pub(crate) target: Arc<Target>,
    pub(crate) object: Expr,
}

impl Resource {
    pub(crate) fn new(target: Arc<Target>) -> Self {
        Self { object: Expr::new(Kind::Object(Arc::clone(&target))), target }
    }

    /// `urn:terrane:STACK::ADDRESS`, with its address in the state. It is known before the object exists.
    pub fn urn(&self) -> Output<String> {
        Output::of(Expr::new(Kind::Urn(Arc::clone(&self.target))))
    }

    /// The provider's id of the object. It is unknown until the object exists.
    #[track_caller]
    pub fn id(&self) -> Output<String> {
        self.get("id").cast()
    }

    /// One attribute. The run fails if the schema has none of this name.
    #[track_caller]
    pub fn get(&self, attribute: &str) -> Output<Json> {
        Output::of(self.object.part(Part::Chosen(Step::Attribute(attribute.into()), Site::caller())))
    }
}

impl AsRef<Resource> for Resource {
    fn as_ref(&self) -> &Resource {
        self
    }
}

/// A named group of resources. Their addresses begin with `module.NAME`.
#[derive(Clone)]
pub struct Component(pub(crate) Arc<Module>);

/// One configuration of a provider.
#[derive(Clone)]
pub struct ProviderHandle {
    pub(crate) origin: Origin,
    pub(crate) node: NodeId,
    pub(crate) addr: ProviderAddr,
}

/// One version of one provider. It is installed when a run first needs it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Plugin {
    pub(crate) source: &'static str,
    pub(crate) version: &'static str,
}

impl Plugin {
    /// The provider of the resource type `kubernetes_object`, which is part of terrane.
    ///
    /// Its settings are `kubeconfig_content`, `kubeconfig_paths` and `context`. Without the first two it uses
    /// `$KUBECONFIG`, or else `~/.kube/config`.
    pub const KUBERNETES: Self = Self::new("terraform.io/builtin/kubernetes", "");

    /// `source` is `[HOST/]NAMESPACE/NAME`, and `version` is exact.
    pub const fn new(source: &'static str, version: &'static str) -> Self {
        Self { source, version }
    }
}

/// What can be waited for: a resource, all that is in a component, or the resources that an output comes from.
pub trait Dependency {
    #[doc(hidden)]
    fn dependency(&self) -> Expr;
}

impl<R: AsRef<Resource>> Dependency for R {
    fn dependency(&self) -> Expr {
        self.as_ref().object.clone()
    }
}

impl Dependency for Component {
    fn dependency(&self) -> Expr {
        Expr::new(Kind::Contents(Arc::clone(&self.0)))
    }
}

impl<T: Data> Dependency for Output<T> {
    fn dependency(&self) -> Expr {
        self.to_expr()
    }
}

impl fmt::Debug for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.target.block().fmt(f)
    }
}

impl fmt::Debug for Component {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.path.fmt(f)
    }
}

impl fmt::Debug for ProviderHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.addr.fmt(f)
    }
}
