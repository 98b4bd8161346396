//! Resources of type `Kubernetes`.

use std::collections::HashMap;

use terrane_model::{Diagnostic, Diagnostics, Span};

use super::{Details, Written, invalid, read};
use crate::yaml::Node;

/// Which object a manifest is for. This cannot be parsed from the resource's id, because names may hold colons.
#[derive(Clone)]
pub(crate) struct Manifest {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    /// Empty if the manifest has none.
    pub(crate) namespace: String,
    pub(crate) name: String,
}

impl Manifest {
    pub(super) fn read(id: &str, span: &Span, attributes: Option<&Node>, problems: &mut Diagnostics) -> Option<Self> {
        let metadata = attributes.and_then(|all| all.get("metadata"));
        let [api_version, kind, name] = [(attributes, "apiVersion"), (attributes, "kind"), (metadata, "name")]
            .map(|(parent, key)| problems.absorb(read::text(parent, key, span)).map(|(text, _)| text.to_owned()));
        let namespace = read::optional_text(metadata, "namespace", problems).map_or("", |(text, _)| text).to_owned();
        let manifest = Self { api_version: api_version?, kind: kind?, namespace, name: name? };
        if !manifest.fits(id) {
            let Self { api_version, kind, namespace, .. } = &manifest;
            let place = if namespace.is_empty() { String::new() } else { format!("{namespace}:") };
            problems.push(invalid(
                format!("Going by its manifest, this id must begin with {api_version}:{kind}:{place}"),
                span,
            ));
        }
        Some(manifest)
    }

    /// Only the cluster knows whether a kind is namespaced, so an id is accepted with or without the namespace.
    fn fits(&self, id: &str) -> bool {
        let Some(rest) = id.strip_prefix(&format!("{}:{}:", self.api_version, self.kind)) else { return false };
        let parts = if rest == self.name { None } else { rest.split_once(':') };
        match parts {
            Some((namespace, _)) => {
                or_default(namespace) == or_default(&self.namespace) || self.namespace.starts_with('$')
            }
            None => true,
        }
    }

    /// Its group, kind, namespace and name. An object can be reached through any version of its group.
    pub(crate) fn identity(&self) -> [&str; 4] {
        let group = self.api_version.split_once('/').map_or("", |(group, _)| group);
        [group, &self.kind, or_default(&self.namespace), &self.name]
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.api_version == "v1" && self.kind == "Secret"
    }
}

fn or_default(namespace: &str) -> &str {
    if namespace.is_empty() { "default" } else { namespace }
}

/// Two resources for one object would undo each other's work, and removing either would delete it.
pub(super) fn check_distinct(resources: &[Written], problems: &mut Diagnostics) {
    let mut owners = HashMap::new();
    for resource in resources {
        let Details::Kubernetes(manifest) = &resource.details else { continue };
        if let Some(other) = owners.insert(manifest.identity(), &resource.id).filter(|id| **id != resource.id) {
            let detail = format!("This is the same {} as that of {other:?}. Keep one.", manifest.kind);
            problems.push(Diagnostic::error("Duplicate Kubernetes object", detail).at(&resource.span));
        }
    }
}
