//! Kusion Specs as terrane programs.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! A Spec is a list of Kubernetes objects and Terraform resources, in YAML or JSON. [`Spec`] is its plain data. A
//! [`Document`] also knows where each part is written, and becomes a [`SpecProgram`], in which each resource is one
//! node with edges from `dependsOn` and from `$kusion_path.` references.
//!
//! ```
//! use terrane_model::Source;
//! use terrane_spec::{ResourceType, Spec};
//!
//! let text = "
//! - id: v1:Namespace:shop
//!   type: Kubernetes
//!   attributes: {apiVersion: v1, kind: Namespace, metadata: {name: shop}}
//! ";
//! let spec = Spec::parse(&Source::new("spec.yaml", text))?;
//! assert_eq!(spec.index()["v1:Namespace:shop"].kind, ResourceType::Kubernetes);
//! # Ok::<(), terrane_model::Diagnostics>(())
//! ```

mod document;
mod evaluator;
mod model;
pub mod names;
mod program;
mod providers;
mod reference;
mod release;
mod renames;
mod secrets;
mod settings;
pub mod sidecar;
mod yaml;

pub use document::Document;
pub use model::{Resource, ResourceType, Spec};
pub use program::{SpecInputs, SpecProgram};
pub use providers::ProviderUse;
pub use release::{Recorded, Release};
pub use secrets::{FakeSecret, SecretRef, SecretStore, VaultVersion};
