//! What it takes to put the objects of a Kusion installation into a state.

use std::collections::BTreeSet;
use std::sync::Arc;

use terrane_hcl::config::ModuleResolver;
use terrane_model::value::{Type, json};
use terrane_model::{
    Attributes, Diagnostic, Diagnostics, InstanceAddr, ProviderAddr, Schemas, Source, StateOwner, StoredObject,
};
use terrane_spec::{Document, Recorded, Release};

use super::{LoadedSpec, SpecOptions, Specs};
use crate::{FrontEnd, Input, LoadContext};

/// The objects that a Kusion installation has recorded.
pub struct KusionRelease(Vec<Recorded>);

impl KusionRelease {
    /// Reads a release file. The input is the Spec in it, which configures the objects' providers.
    pub fn parse(source: &Arc<Source>, options: SpecOptions) -> Result<(Self, Box<dyn Input>), Diagnostics> {
        let Release { document, objects } = Release::parse(source)?;
        Ok((Self(objects), Box::new(ReleasedSpec { document, options })))
    }

    /// The provider configurations that made the objects.
    pub fn providers(&self) -> BTreeSet<ProviderAddr> {
        self.0.iter().map(|object| object.provider.clone()).collect()
    }

    /// The address of each object.
    pub fn addresses(&self) -> impl Iterator<Item = &InstanceAddr> {
        self.0.iter().map(|object| &object.addr)
    }

    /// The objects as a state would hold them, given the `schemas` of their providers.
    pub fn objects(&self, schemas: &Schemas) -> Result<Vec<(InstanceAddr, StoredObject)>, Diagnostic> {
        self.0.iter().map(|object| Ok((object.addr.clone(), stored(object, schemas)?))).collect()
    }
}

struct ReleasedSpec {
    document: Document,
    options: SpecOptions,
}

impl Input for ReleasedSpec {
    fn load(
        self: Box<Self>,
        context: &LoadContext,
        _modules: &dyn ModuleResolver,
    ) -> Result<Box<dyn FrontEnd>, Diagnostics> {
        Ok(Box::new(LoadedSpec::new(context, self.document, self.options)))
    }
}

/// A recorded object as a state would hold it. Kusion keeps no schema version, so it gets that of the pinned provider,
/// which made the object: assuming zero would run upgrades that change attributes.
fn stored(recorded: &Recorded, schemas: &Schemas) -> Result<StoredObject, Diagnostic> {
    let Recorded { addr, provider, attributes } = recorded;
    let refuse =
        |why: &str| Diagnostic::error("Cannot adopt an object", format!("{}: {why}.", Specs.labels().instance(addr)));
    let schema =
        schemas.schema(provider, &addr.resource).ok_or_else(|| refuse("its provider has no such resource type"))?;
    // Only a dynamic attribute is stored with its type. The provider reads the others as they are.
    let types = attributes.entries().into_iter().flatten().map(|(name, value)| {
        let dynamic = schema.block.attributes.get(name).is_some_and(|attribute| attribute.ty == Type::Dynamic);
        (name.clone(), if dynamic { Type::Dynamic } else { value.ty() })
    });
    let text = json::encode(attributes, &Type::object(types)).map_err(|error| refuse(&error.message))?;
    Ok(StoredObject {
        sensitive_paths: attributes.marked_paths().into_iter().map(|(path, _)| path).collect(),
        ..StoredObject::new(provider.clone().into(), schema.version, Attributes::Json(text.into()))
    })
}
