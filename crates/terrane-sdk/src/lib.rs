//! Infrastructure as typed Rust programs, run by terrane's engine with any Terraform provider.
//!
//! A program is a function that declares resources in a [`Context`]. It runs once, at once, and only records a graph.
//! What a resource will have is an [`Output`]; giving that to another resource makes the edge between the two.
//!
//! ```
//! use terrane_sdk::prelude::*;
//!
//! fn infra(cx: &mut Context) -> Result<()> {
//!     cx.provider(Plugin::new("hashicorp/random", "3.9.0"), value!({}));
//!     let words = cx.config_or("words", 2);
//!     let pet = cx.resource("random_pet", "site", value!({ "length": words }));
//!     cx.export("url", interpolate!("https://{}.example.com", pet.id()));
//!     Ok(())
//! }
//!
//! let mocked = Mocks::new().new_resource(|_| Ok(json!({ "id": "calm-owl" }))).up(infra)?;
//! assert_eq!(mocked.output("url").read::<String>()?, "https://calm-owl.example.com");
//! # Ok::<_, Diagnostics>(())
//! ```
//!
//! `terrane sdk generate` writes typed resources for a provider. The feature `run` adds the two ways to run a program:
//! `main`, which makes it a command, and `Stack`, which runs it, a module or a Spec from async Rust. A crate that
//! chooses a version of `k8s-openapi` itself takes the feature `engine` instead. `engine-core` is the same with only
//! local state, to which features such as `backend-s3`, `provider-kubernetes` and `provisioners-ssh` each add a part.

mod data;
mod diagnostic;
mod evaluation;
mod evaluator;
mod expr;
mod field;
mod fit;
pub mod generated;
mod guard;
mod handles;
mod macros;
pub mod mock;
mod options;
mod output;
mod record;
#[cfg(feature = "engine-core")]
mod run;
mod site;
mod value;

pub use serde_json::{Value as Json, json};

pub use crate::data::{Data, Input, ToOutput};
pub use crate::diagnostic::{Diagnostic, Diagnostics, Location, Severity};
pub use crate::field::Field;
pub use crate::handles::{Component, Dependency, Plugin, ProviderHandle, Resource};
pub use crate::options::Options;
pub use crate::output::{Output, all};
pub use crate::record::{Collection, Context};
#[cfg(feature = "engine-core")]
pub use crate::run::{
    Action, Backend, Change, Event, Interrupt, Operation, ReplaceOrder, Report, Run, Stack, Tally, Waiting, main,
};
pub use crate::value::Value;

/// Values of one type, by name.
pub type Map<T> = std::collections::BTreeMap<String, T>;

/// What a program returns. `?` takes any error.
pub type Result<T, E = Box<dyn std::error::Error + Send + Sync>> = std::result::Result<T, E>;

/// What most programs use.
pub mod prelude {
    pub use crate::mock::Mocks;
    pub use crate::{
        Context, Diagnostics, Field, Input, Json, Map, Options, Output, Plugin, Result, all, interpolate, json, value,
    };
}
