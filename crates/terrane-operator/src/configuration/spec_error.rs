//! Mistakes in a Configuration's spec. Their texts become the message in its status.

use terrane_run::model::Diagnostics;

use crate::settings::ForeignNamespace;

/// Why a spec cannot be run.
#[derive(Debug, thiserror::Error)]
pub(super) enum SpecError {
    #[error("spec.HCL or spec.Remote should be set")]
    NoSource,
    // The spelling is terraform-controller's, and tools may match on the text.
    #[error("spec.HCL and spec.Remote cloud not be set at the same time")]
    HclAndRemote,
    #[error("spec.resources cannot be set beside spec.hcl or spec.remote")]
    ResourcesAndModule,
    #[error("spec.resources has no variables, so spec.variable and spec.variablesFrom cannot be set")]
    ResourcesWithVariables,
    #[error(
        "spec.resources names a cluster of its own, but the operator applies it only to the cluster that it runs in. \
         If that is the one you mean, remove KUBECONFIG_CONTENT and KUBECONFIG_PATH from its context, and kubeConfig \
         from its extensions"
    )]
    ResourcesChooseCluster,

    #[error("spec.backend.inline and spec.backend.backendType exclude each other")]
    TwoBackends,
    #[error("spec.backend.inline {0}")]
    InlineBackend(#[from] InlineBackendError),
    #[error("spec.backend.backendType is {0}, so spec.backend.{0} must be set")]
    NoBackendSettings(&'static str),
    #[error("the backend {0:?} is not supported: use kubernetes or s3")]
    UnsupportedBackend(String),

    #[error("spec.drift has no effect without spec.interval")]
    DriftWithoutInterval,
    #[error("spec.{field} is {text:?}, and must be a duration of a second or more, such as 90s or 1h30m")]
    Duration { field: &'static str, text: String },

    #[error("spec.engine is terraform, which the operator's administrator has not allowed")]
    TerraformNotAllowed,
    #[error("spec.engine is terraform, which does not support {0}")]
    UnsupportedByTerraform(&'static str),

    #[error("the reference needs a name and a namespace")]
    IncompleteReference,
    #[error("the reference leads to the namespace {namespace}, and must lead to {required}")]
    ReferenceOutOfReach { namespace: String, required: String },
    #[error(transparent)]
    ForeignNamespace(#[from] ForeignNamespace),
}

/// What is wrong with the text of `spec.backend.inline`. Each message continues that field's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum InlineBackendError {
    #[error("is malformed: {0}")]
    Syntax(#[source] Diagnostics),
    #[error("must be one backend block")]
    NotOneBlock,
    #[error("must give {0} a plain string")]
    NotAString(String),
    #[error("sets {name}, and may set only {}", allowed.join(", "))]
    UnsupportedSetting { name: String, allowed: &'static [&'static str] },
    #[error("has a {0}")]
    Incomplete(#[source] serde_json::Error),
}
