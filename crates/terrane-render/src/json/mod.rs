//! Output for programs, in OpenTofu's formats. Each function gives a text without a final newline.
//!
//! As in OpenTofu, plans, states and outputs show sensitive values beside a note of where they are. The event
//! [`stream`] never does.

mod actions;
mod checks;
mod deferred;
mod diagnostic;
mod functions;
mod plan;
mod schemas;
mod state;
pub mod stream;
mod values;

use std::collections::BTreeMap;

pub(crate) use diagnostic::enclosing_block;
pub use diagnostic::validation;
pub use functions::functions;
pub use plan::{PlanContext, plan};
pub use schemas::schemas;
use serde::Serialize;
pub(crate) use state::decode_object;
pub use state::{output_value, outputs, state};
use terrane_model::{Diagnostic, LANGUAGE_VERSION, ProviderSource, Version};

const TERRANE_VERSION: &str = env!("CARGO_PKG_VERSION");

/// `version -json`. `selections` are the versions in the lock file.
pub fn version(platform: &str, selections: &BTreeMap<ProviderSource, Version>) -> String {
    let report = serde_json::json!({
        "terraform_version": LANGUAGE_VERSION,
        "terrane_version": TERRANE_VERSION,
        "platform": platform,
        "provider_selections": selections,
    });
    format!("{report:#}")
}

fn compact(document: &impl Serialize) -> Result<String, Diagnostic> {
    serde_json::to_string(document).map_err(unwritable)
}

fn unwritable(error: serde_json::Error) -> Diagnostic {
    Diagnostic::from_error("Failed to write JSON", &error)
}

fn is_false(flag: &bool) -> bool {
    !flag
}
