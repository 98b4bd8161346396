//! Selects Kubernetes objects by name or label, as Crossplane's function-extra-resources does.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! This crate decides; its caller fetches. [`queries`] turns entries into [`Requirement`]s, and [`Query::select`]
//! turns what was found into the result. Objects are read through [`Node`], so they can stay in the form in which they
//! arrived. No error holds any of an object's content.
//!
//! ```
//! use serde_json::json;
//! use terrane_select::{Input, Match, queries};
//!
//! let input = Input::from_json(json!({"spec": {"extraResources": [{
//!     "into": "networks", "apiVersion": "example.org/v1", "kind": "Network", "type": "Selector",
//!     "selector": {"maxMatch": 1, "matchLabels": [{"key": "env", "valueFromFieldPath": "spec.env"}]},
//! }]}}))?;
//! let composite = json!({"spec": {"env": "prod"}});
//!
//! let queries = queries(&input.spec.extra_resources, input.spec.policy.resolution, &composite)?;
//! let wanted = queries[0].requirement().map(|requirement| &requirement.matching);
//! assert_eq!(wanted, Some(&Match::Labels([("env".into(), "prod".into())].into())));
//!
//! let found = [json!({"metadata": {"name": "b"}}), json!({"metadata": {"name": "a"}})];
//! assert_eq!(queries[0].select(&found)?, Some(vec![&found[1]]));
//! # Ok::<(), terrane_select::Error>(())
//! ```

mod crd;
mod error;
mod input;
mod node;
mod order;
mod parse;
mod path;
mod query;

pub use crate::error::{Error, Problem};
pub use crate::input::{
    Context, DEFAULT_CONTEXT_KEY, Entry, EntryType, Input, LabelMatcher, MatcherType, MergeOptions, PatchPolicy,
    Policies, Policy, Reference, Selector, Spec,
};
pub use crate::node::{Node, Shape};
pub use crate::path::{FieldPath, PathError};
pub use crate::query::{Match, Query, Requirement, queries};
