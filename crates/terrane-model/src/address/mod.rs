//! Names of things. Each prints as OpenTofu prints it, parses from that text, and serialises as that text.

mod module;
mod parse;
mod provider;
mod resource;

pub use module::{InstanceKey, ModuleInstance, ModulePath, ModuleStep};
pub use parse::AddressError;
pub use provider::{ProviderAddr, ProviderInstance, ProviderSource};
pub use resource::{BlockAddr, DeposedKey, InstanceAddr, Mode, ObjectAddr, ResourceAddr, TargetAddr};

/// Makes `Debug` and serde use a type's `Display` and `FromStr`.
macro_rules! as_text {
    ($($name:ty),*) => {$(
        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }

        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )*};
}

as_text!(ModulePath, ModuleInstance, BlockAddr, InstanceAddr, ObjectAddr, TargetAddr, DeposedKey);
as_text!(ProviderSource, ProviderAddr, ProviderInstance, crate::Version, crate::Constraints);
