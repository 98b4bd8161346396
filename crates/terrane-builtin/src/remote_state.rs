//! `terraform_remote_state`: the outputs of another state.

use std::path::PathBuf;

use terrane_model::value::{Type, Value};
use terrane_model::{Attribute, Block, Diagnostic, Diagnostics};
use terrane_state::{BackendChoice, StateContext};
use terrane_store::{BackendConfig, DEFAULT_WORKSPACE};

use super::{at, with};

pub(super) const KIND: &str = "terraform_remote_state";

/// Which states a run may read if it shares its process with other tenants.
#[derive(Clone, Debug)]
pub struct RemoteStateLimits {
    /// Only the `kubernetes` backend can be read, and only through this kubeconfig.
    pub kubeconfig: Option<PathBuf>,
    /// Ends a refusal, to say how the limit can be lifted.
    pub advice: String,
}

pub(super) fn schema() -> Block {
    Block::of([
        ("backend", Attribute::required(Type::String)),
        ("config", Attribute::optional(Type::Dynamic)),
        ("defaults", Attribute::optional(Type::Dynamic)),
        ("outputs", Attribute::computed(Type::Dynamic)),
        ("workspace", Attribute::optional(Type::String)),
    ])
}

pub(super) fn validate(config: &Value) -> Diagnostics {
    let mut problems = Diagnostics::new();
    for (name, summary) in [("config", "Invalid backend configuration"), ("defaults", "Invalid default values")] {
        if config.get(name).is_some_and(|value| !matches!(value.ty(), Type::Dynamic | Type::Object(_) | Type::Map(_))) {
            problems.push(at(name, summary, format!("The argument {name:?} must be an object.")));
        }
    }
    if ["backend", "config"].iter().filter_map(|name| config.get(name)).all(Value::is_wholly_known) {
        problems.absorb(backend_config(config));
    }
    problems
}

pub(super) async fn read(
    context: &StateContext,
    limits: Option<&RemoteStateLimits>,
    config: &Value,
) -> Result<Value, Diagnostics> {
    let workspace = config.get("workspace").and_then(Value::as_str).unwrap_or(DEFAULT_WORKSPACE);
    let backend_config = match limits {
        Some(limits) => confined_backend_config(limits, config)?,
        None => backend_config(config)?,
    };
    let backend = BackendChoice::Config(backend_config).open(context, workspace).await?;
    let state = backend.read_checkpoint().await.map_err(Diagnostic::from)?;
    if state.lineage.is_empty() && state.outputs.is_empty() && state.objects.is_empty() {
        let detail = format!(
            "The backend holds no state for the workspace {workspace:?}. Check the settings, or apply it first."
        );
        return Err(at("config", "Unable to find remote state", detail).into());
    }
    let mut outputs = config.get("defaults").and_then(Value::entries).cloned().unwrap_or_default();
    outputs.extend(state.outputs.into_iter().map(|(name, output)| (name.into(), output.value)));
    Ok(with(config, [("outputs", Value::object(outputs))]))
}

fn backend_config(config: &Value) -> Result<BackendConfig, Diagnostic> {
    let kind = config.get("backend").and_then(Value::as_str).unwrap_or_default();
    let given = config.get("config").and_then(Value::entries).into_iter().flatten();
    BackendConfig::new(kind, given.map(|(name, value)| (name.to_string(), value.clone())).collect())
}

/// Takes from the module only which state it wants. Other settings name files, programs and identities.
fn confined_backend_config(limits: &RemoteStateLimits, config: &Value) -> Result<BackendConfig, Diagnostic> {
    let is_kubernetes = config.get("backend").and_then(Value::as_str) == Some("kubernetes");
    let kubeconfig = if is_kubernetes { limits.kubeconfig.as_ref() } else { None };
    let Some(kubeconfig) = kubeconfig else {
        let what = "Only the kubernetes backend can be read here, and only by a run that has a service account.";
        return Err(Diagnostic::error("Remote state not allowed", format!("{what} {}", limits.advice).trim_end()));
    };
    let allowed = ["secret_suffix", "namespace"].into_iter();
    let allowed = allowed.filter_map(|name| Some((name.to_owned(), config.get("config")?.get(name)?.clone())));
    let access = ("config_path".to_owned(), Value::string(kubeconfig.to_string_lossy().as_ref()));
    BackendConfig::new("kubernetes", allowed.chain([access]).collect())
}
