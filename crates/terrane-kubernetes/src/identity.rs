//! What tells one object from another.

use std::fmt;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use terrane_model::value::Value;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// `text` as one segment of a URL's path.
pub(crate) fn segment(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, ESCAPED)
}

/// An object, whatever version of the API it is seen through.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Identity {
    /// Empty for the core group.
    pub(crate) group: String,
    pub(crate) kind: String,
    /// Absent once the kind is known to be cluster-scoped.
    pub(crate) namespace: Option<String>,
    pub(crate) name: String,
}

/// An object as a manifest names it.
#[derive(Clone, Debug)]
pub(crate) struct Reference {
    pub(crate) identity: Identity,
    pub(crate) version: String,
}

impl Identity {
    pub(crate) fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    /// Its part of an id, which follows the API version.
    pub(crate) fn id(&self) -> String {
        let namespace = self.namespace.as_ref().map(|namespace| format!("{namespace}:")).unwrap_or_default();
        format!("{}:{namespace}{}", self.kind, self.name)
    }

    pub(crate) fn is_secret(&self) -> bool {
        self.is("", "Secret")
    }

    pub(crate) fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    pub(crate) fn is_definition(&self) -> bool {
        self.is("apiextensions.k8s.io", "CustomResourceDefinition")
    }
}

impl fmt::Display for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(f, "{} {namespace}/{}", self.kind, self.name),
            None => write!(f, "{} {}", self.kind, self.name),
        }
    }
}

/// The group and the version in an `apiVersion`.
pub(crate) fn split_version(api_version: &str) -> (&str, &str) {
    api_version.split_once('/').unwrap_or(("", api_version))
}

/// The namespace that a manifest asks for, unless that is not known yet.
pub(crate) fn namespace_of(manifest: &Value) -> Option<&str> {
    match manifest.get("metadata").filter(|metadata| metadata.is_known())?.get("namespace") {
        Some(namespace) if !namespace.is_known() => None,
        namespace => Some(namespace.and_then(Value::as_str).filter(|name| !name.is_empty()).unwrap_or("default")),
    }
}

impl Reference {
    pub(crate) fn new(api_version: &str, kind: &str, namespace: &str, name: &str) -> Self {
        let (group, version) = split_version(api_version);
        let identity =
            Identity { group: group.into(), kind: kind.into(), namespace: Some(namespace.into()), name: name.into() };
        Self { identity, version: version.into() }
    }

    /// Absent if a part is missing or unknown.
    pub(crate) fn of(manifest: &Value) -> Option<Self> {
        let api_version = manifest.get("apiVersion")?.as_str()?;
        let kind = manifest.get("kind")?.as_str()?;
        Some(Self::new(api_version, kind, namespace_of(manifest)?, manifest.get("metadata")?.get("name")?.as_str()?))
    }

    pub(crate) fn api_version(&self) -> String {
        match &*self.identity.group {
            "" => self.version.clone(),
            group => format!("{group}/{}", self.version),
        }
    }

    /// The `id` attribute.
    pub(crate) fn id(&self) -> String {
        format!("{}:{}", self.api_version(), self.identity.id())
    }
}
