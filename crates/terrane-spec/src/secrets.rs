//! Secret stores, and `ref://` references into them.

use std::fmt;

use serde::{Deserialize, Serialize};
use terrane_model::value::{Step, Type, Value, json};

/// The one entry of a Spec's `secretStore.provider`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase", deny_unknown_fields)]
#[non_exhaustive]
#[expect(missing_docs, reason = "the fields are the Spec's keys")]
pub enum SecretStore {
    /// AWS Secrets Manager.
    Aws { region: Option<String>, profile: Option<String> },
    /// HashiCorp Vault's key-value engine. `path` is where it is mounted.
    Vault { server: String, path: Option<String>, version: Option<VaultVersion> },
    /// Secrets written in the Spec itself, for tests.
    Fake {
        #[serde(default)]
        data: Vec<FakeSecret>,
    },
    /// Read, but not supported.
    Alicloud { region: Option<String> },
    /// Read, but not supported.
    #[serde(rename_all = "camelCase")]
    Azure { vault_url: Option<String>, tenant_id: Option<String>, environment_type: Option<String> },
    /// Read, but not supported.
    Viettelcloud {
        #[serde(rename = "cmpURL")]
        cmp_url: Option<String>,
        #[serde(rename = "projectID")]
        project_id: Option<String>,
    },
    /// Read, but not supported.
    Onpremises { name: Option<String>, attributes: Option<std::collections::BTreeMap<String, String>> },
}

/// The version of Vault's key-value engine. As in Kusion, a store that names none is taken for `v1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VaultVersion {
    /// Without versions.
    V1,
    /// With versions.
    V2,
}

/// One secret of the `fake` store.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FakeSecret {
    /// Its name.
    pub key: String,
    /// Its text.
    #[serde(default)]
    pub value: String,
    /// A reference must ask for exactly this version; empty for one that names none.
    #[serde(default)]
    pub version: String,
}

impl SecretStore {
    /// Its key in a Spec.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Aws { .. } => "aws",
            Self::Vault { .. } => "vault",
            Self::Fake { .. } => "fake",
            Self::Alicloud { .. } => "alicloud",
            Self::Azure { .. } => "azure",
            Self::Viettelcloud { .. } => "viettelcloud",
            Self::Onpremises { .. } => "onpremises",
        }
    }
}

/// Shows only its kind, as the `fake` store holds secrets.
impl fmt::Debug for SecretStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SecretStore").field(&self.name()).finish()
    }
}

/// `ref://NAME[/MORE OF THE NAME]/PROPERTY[?version=V]`, or `ref://NAME`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SecretRef {
    /// The secret's name in its store.
    pub name: String,
    /// The part of it that is meant; empty for all of it.
    pub property: String,
    /// Empty for the current one.
    pub version: String,
}

impl SecretRef {
    /// The reference that `text` is, if it is one.
    pub fn parse(text: &str) -> Option<Self> {
        let rest = text.strip_prefix("ref://")?.trim_end();
        let (path, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (name, property) = path.rsplit_once('/').unwrap_or((path, ""));
        let version = query.split('&').find_map(|pair| pair.strip_prefix("version=")).unwrap_or_default();
        Some(Self { name: name.into(), property: property.into(), version: version.into() })
    }

    /// The part of a whole `secret` that is meant. A property is a key of the secret read as JSON, or else a dotted
    /// path into it.
    pub fn select(&self, secret: Vec<u8>) -> Option<Vec<u8>> {
        if self.property.is_empty() {
            return Some(secret);
        }
        let whole = json::decode_plain(str::from_utf8(&secret).ok()?).ok()?;
        let step = |value, key: &str| Value::get(value, key).or_else(|| value.child(&Step::Index(key.parse().ok()?)));
        let part = whole.get(&self.property).or_else(|| self.property.split('.').try_fold(&whole, step))?;
        match part.convert(&Type::String) {
            Ok(text) => text.as_str().map(Into::into),
            Err(_) => json::encode_plain(part).ok().map(Into::into),
        }
    }
}

impl fmt::Display for SecretRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "ref://{}", self.name)?;
        if !self.property.is_empty() {
            write!(f, "/{}", self.property)?;
        }
        if !self.version.is_empty() {
            write!(f, "?version={}", self.version)?;
        }
        Ok(())
    }
}
