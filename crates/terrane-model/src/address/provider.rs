//! Addresses of providers and of their configurations.

use std::fmt;
use std::str::FromStr;

use super::resource::dot_after;
use super::{AddressError, InstanceKey, ModulePath};
use crate::value::Str;

const LEGACY_NAMESPACE: &str = "-";

/// Where a provider comes from: `registry.opentofu.org/hashicorp/aws`. All parts are in lower case.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProviderSource {
    /// The registry's host name, with its port if it has one.
    pub host: Str,
    /// The publisher.
    pub namespace: Str,
    /// The provider's own name.
    pub name: Str,
}

impl ProviderSource {
    /// The registry of a source that names none.
    pub const DEFAULT_HOST: &str = "registry.opentofu.org";

    /// The same for Terraform.
    pub const TERRAFORM_HOST: &str = "registry.terraform.io";

    /// What Terraform calls this provider, if it is of the default registry.
    pub fn in_terraform_registry(&self) -> Option<Self> {
        (&*self.host == Self::DEFAULT_HOST).then(|| Self { host: Self::TERRAFORM_HOST.into(), ..self.clone() })
    }

    /// What OpenTofu calls this provider, if it is of Terraform's registry.
    pub fn in_default_registry(&self) -> Option<Self> {
        (&*self.host == Self::TERRAFORM_HOST).then(|| Self { host: Self::DEFAULT_HOST.into(), ..self.clone() })
    }

    /// The provider that a local name stands for when `required_providers` does not say.
    pub fn implied(name: &str) -> Self {
        match name {
            "terraform" => Self::builtin(),
            _ => Self { host: Self::DEFAULT_HOST.into(), namespace: "hashicorp".into(), name: name.into() },
        }
    }

    /// A provider as states named it before Terraform 0.13, without saying who publishes it.
    pub fn legacy(name: &str) -> Self {
        match name {
            "terraform" => Self::builtin(),
            _ => Self { namespace: LEGACY_NAMESPACE.into(), ..Self::implied(name) },
        }
    }

    /// Whether its publisher is not known. Only a state can name such a provider.
    pub fn is_legacy(&self) -> bool {
        &*self.namespace == LEGACY_NAMESPACE
    }

    /// Reads a source in a provider's address, where it may be a legacy one.
    pub(super) fn parse_stored(text: &str) -> Result<Self, AddressError> {
        match text.split('/').collect::<Vec<_>>()[..] {
            [_, LEGACY_NAMESPACE, name] if is_label(name) => Ok(Self::legacy(name)),
            _ => text.parse(),
        }
    }

    /// The provider of `terraform_data` and `terraform_remote_state`.
    pub fn builtin() -> Self {
        Self { host: "terraform.io".into(), namespace: "builtin".into(), name: "terraform".into() }
    }

    /// The built-in provider of the Kubernetes objects of a Spec or an SDK program.
    pub fn kubernetes() -> Self {
        Self { name: "kubernetes".into(), ..Self::builtin() }
    }

    /// Whether the provider is part of terrane, and so is never installed.
    pub fn is_builtin(&self) -> bool {
        &*self.host == "terraform.io" && &*self.namespace == "builtin"
    }

    /// The source without the default host, for messages.
    pub fn short(&self) -> String {
        if &*self.host == Self::DEFAULT_HOST { format!("{}/{}", self.namespace, self.name) } else { self.to_string() }
    }
}

impl fmt::Display for ProviderSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/{}", self.host, self.namespace, self.name)
    }
}

/// Reads `name`, `namespace/name` or `host/namespace/name`.
impl FromStr for ProviderSource {
    type Err = AddressError;

    fn from_str(text: &str) -> Result<Self, AddressError> {
        let refuse = |expected| Err(AddressError::new(text, expected));
        let lower = text.to_lowercase();
        let (host, namespace, name) = match lower.split('/').collect::<Vec<_>>()[..] {
            [name] => (Self::DEFAULT_HOST, "hashicorp", name),
            [namespace, name] => (Self::DEFAULT_HOST, namespace, name),
            [host, namespace, name] => (host.strip_suffix(":443").unwrap_or(host), namespace, name),
            _ => return refuse("a provider source of the form [host/]namespace/name"),
        };
        let (domain, port) = host.split_once(':').unwrap_or((host, "443"));
        if !domain.split('.').all(is_label) || port.parse::<u16>().is_err() {
            return refuse("a host name before the provider's namespace");
        }
        if !is_label(namespace) || !is_label(name) {
            return refuse("a namespace and a name made of letters, digits and inner dashes");
        }
        Ok(Self { host: host.into(), namespace: namespace.into(), name: name.into() })
    }
}

fn is_label(part: &str) -> bool {
    !part.is_empty()
        && !part.starts_with('-')
        && !part.ends_with('-')
        && part.chars().all(|c| c.is_alphanumeric() || c == '-')
}

/// A provider configuration: `module.a.provider["registry.opentofu.org/hashicorp/aws"].east`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProviderAddr {
    /// The module that holds the `provider` block.
    pub module: ModulePath,
    /// The provider that is configured.
    pub source: ProviderSource,
    /// Absent for the default configuration.
    pub alias: Option<Str>,
}

impl ProviderAddr {
    /// The root module's default configuration of `source`, which exists even if no block declares it.
    pub fn default_for(source: ProviderSource) -> Self {
        Self { module: ModulePath::root(), source, alias: None }
    }
}

impl fmt::Display for ProviderAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}provider[\"{}\"]", self.module, dot_after(&self.module), self.source)?;
        if let Some(alias) = &self.alias {
            write!(f, ".{alias}")?;
        }
        Ok(())
    }
}

/// One instance of a provider configuration, which may have `for_each`.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ProviderInstance {
    /// The configuration.
    pub addr: ProviderAddr,
    /// Which of its instances.
    pub key: InstanceKey,
}

impl From<ProviderAddr> for ProviderInstance {
    fn from(addr: ProviderAddr) -> Self {
        Self { addr, key: InstanceKey::None }
    }
}

impl fmt::Display for ProviderInstance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.addr, self.key)
    }
}
