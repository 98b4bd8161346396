//! Resources of type `Terraform`.

use terrane_hcl::syntax::is_identifier;
use terrane_model::{Diagnostics, ProviderSource, Span, Version};

use super::{invalid, read};
use crate::yaml::Node;

#[derive(Clone)]
pub(crate) struct Terraform {
    pub(crate) type_name: String,
    pub(crate) source: ProviderSource,
    pub(crate) version: Version,
    /// The provider's configuration, unless that is empty.
    pub(crate) meta: Option<Node>,
    /// The id of an object that is managed elsewhere. The Spec only reads that object.
    pub(crate) import_id: Option<String>,
}

impl Terraform {
    pub(super) fn read(
        id: &str,
        span: &Span,
        attributes: Option<&Node>,
        extensions: Option<&Node>,
        problems: &mut Diagnostics,
    ) -> Option<Self> {
        if id.split(':').count() < 4 || !id.rsplit(':').next().is_some_and(is_identifier) {
            problems.push(invalid("A Terraform resource's id has the form NAMESPACE:PROVIDER:TYPE:NAME.", span));
        }
        for key in ["count", "for_each"] {
            let detail = format!("A resource of a Spec is one object, so it cannot have {key}. List each one.");
            problems.extend(attributes.and_then(|all| all.get(key)).map(|given| invalid(detail, &given.span)));
        }
        let import_id =
            read::optional_text(extensions, "kusionstack.io/import-id", problems).map(|(id, _)| id.to_owned());
        let meta = extensions.and_then(|all| read::map(all, "providerMeta", problems)).cloned();
        let type_name = problems.absorb(read::text(extensions, "resourceType", span).and_then(|(type_name, span)| {
            if is_identifier(type_name) {
                Ok(type_name.to_owned())
            } else {
                Err(invalid("This is not the name of a resource type.", span))
            }
        }));
        let (source, version) =
            problems.absorb(read::text(extensions, "provider", span).and_then(|(provider, span)| {
                let parts = provider
                    .rsplit_once('/')
                    .and_then(|(source, version)| Some((source.parse().ok()?, version.parse().ok()?)));
                parts.ok_or_else(|| invalid("A provider has the form HOST/NAMESPACE/NAME/VERSION.", span))
            }))?;
        Some(Self { type_name: type_name?, source, version, meta, import_id })
    }
}
