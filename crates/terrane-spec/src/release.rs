//! The file in which Kusion records a run, with the state that it left.

use std::sync::Arc;

use terrane_model::value::{Marks, Value};
use terrane_model::{
    Diagnostics, InstanceAddr, InstanceKey, ModuleInstance, ProviderAddr, Source, Span, hide_secret_metadata,
};

use crate::document::{Details, Document, invalid, read};
use crate::program::address;
use crate::{providers, yaml};

/// What a Kusion installation manages.
pub struct Release {
    /// Its resources as a Spec, whose attributes are results and not arguments.
    pub document: Document,
    /// Each object, less those that Kusion only imports.
    pub objects: Vec<Recorded>,
}

/// What Kusion knows of one object.
pub struct Recorded {
    /// Where terrane keeps it.
    pub addr: InstanceAddr,
    /// The provider configuration that made it.
    pub provider: ProviderAddr,
    /// Its attributes as plain JSON values, without their types. A Secret's values are marked.
    pub attributes: Value,
}

impl Release {
    /// Reads a release, or the `kusion_state.json` of old versions.
    pub fn parse(source: &Arc<Source>) -> Result<Self, Diagnostics> {
        let documents = yaml::documents(source)?;
        let file = if documents.len() == 1 { documents.first() } else { None };
        let state = file.and_then(|file| file.get("state").or(file.get("serial").and(Some(file))));
        let (Some(file), Some(state)) = (file, state) else {
            let detail = "This is neither a Kusion release, which has a \"state\", nor a kusion_state.json.";
            return Err(invalid(detail, &Span::new(&source.to_confidential(), 0..0)).into());
        };
        let mut problems = Diagnostics::new();
        if let Some(phase) = file.get("phase").filter(|phase| !matches!(phase.as_str(), Some("succeeded" | "failed"))) {
            let detail =
                "Kusion has not finished this release, so its state may lack objects. Adopt one that has ended.";
            problems.push(invalid(detail, &phase.span));
        }
        let nodes = read::list(state, "resources", &mut problems);
        let mut document = Document::assemble(source, nodes, file.get("spec"), &mut problems);
        problems.into_result()?;
        // A dependency may be on something that has since been deleted, and a result may look like a reference.
        document.link(&mut Diagnostics::new());
        for resource in document.resources.iter_mut() {
            resource.references.clear();
        }

        let (providers, of_resources) = providers::declared(&document);
        let objects = document.resources.iter().zip(of_resources).filter_map(|(resource, provider)| {
            let recorded = resource.attributes()?.to_value();
            let attributes = match &resource.details {
                Details::Terraform(it) if it.import_id.is_some() => return None,
                Details::Terraform(_) => recorded,
                Details::Kubernetes(it) if it.is_secret() => {
                    Value::object([("manifest", with_values_marked(&recorded))])
                }
                Details::Kubernetes(_) => Value::object([("manifest", recorded)]),
            };
            let addr =
                InstanceAddr { module: ModuleInstance::root(), resource: address(resource), key: InstanceKey::None };
            Some(Recorded { addr, provider: providers[provider].addr.clone(), attributes })
        });
        Ok(Self { objects: objects.collect(), document })
    }
}

fn with_values_marked(secret: &Value) -> Value {
    Value::object(secret.entries().into_iter().flatten().map(|(key, value)| match &**key {
        "data" | "stringData" if value.entries().is_some() => {
            (key.clone(), value.map_children(|it| it.clone().with_marks(Marks::SENSITIVE)))
        }
        "metadata" => (key.clone(), hide_secret_metadata(value)),
        _ => (key.clone(), value.clone()),
    }))
}
