//! The kinds of the group `terraform.core.oam.dev`. Their doc comments are the descriptions in their CRDs.

mod configuration;
mod provider;
mod status;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{CustomResourceDefinition, JSONSchemaProps};
use kube::CustomResourceExt;

pub(crate) use self::configuration::*;
pub(crate) use self::provider::*;
pub(crate) use self::status::*;
use crate::Error;

/// The CRDs of `Configuration` and `Provider`, as YAML documents.
pub fn crds() -> Result<String, Error> {
    let documents = [configuration_crd(), Provider::crd()].map(|crd| serde_saphyr::to_string(&crd));
    let documents = documents.into_iter().collect::<Result<Vec<_>, _>>().map_err(Error::other("encode the CRDs"))?;
    Ok(documents.iter().map(|document| format!("---\n{document}")).collect())
}

/// The CRD of `Configuration`, with both of its versions. There is no conversion webhook, and a write through one
/// version erases the fields that its schema lacks. So `v1beta1` has every field of `v1beta2`.
fn configuration_crd() -> CustomResourceDefinition {
    let mut crd = Configuration::crd();
    let mut older = crd.spec.versions[0].clone();
    older.name = "v1beta1".into();
    older.storage = false;
    if let Some(columns) = &mut older.additional_printer_columns {
        columns.retain(|column| column.name != "DESTROY");
        columns[0].name = "STATE".into();
    }
    let spec =
        older.schema.as_mut().and_then(|it| it.open_api_v3_schema.as_mut()?.properties.as_mut()?.get_mut("spec"));
    if let Some(fields) = spec.and_then(|spec| spec.properties.as_mut()) {
        let description = Some("Accepted, and not stored.".into());
        let lost = JSONSchemaProps { type_: Some("string".into()), description, ..JSONSchemaProps::default() };
        fields.extend(["JSON", "region"].map(|name| (name.into(), lost.clone())));
    }
    crd.spec.versions.insert(0, older);
    crd
}

/// A text, unless it is absent or empty. Clients written in Go do not tell the two apart.
pub(crate) fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.is_empty())
}
