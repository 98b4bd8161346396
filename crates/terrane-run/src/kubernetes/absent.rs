//! What takes the place of the Kubernetes provider in a build without the feature `provider-kubernetes`.

use std::sync::Arc;

use async_trait::async_trait;
use terrane_model::value::Value;
use terrane_model::{
    Diagnostic, Diagnostics, Plan, Provider, ProviderAddr, ProviderInstance, ProviderSchema, Providers, Reply,
};

use crate::Context;

/// Refuses to give a schema. A run loads the schemas of its program's and its state's providers before it plans, so
/// one that has a Kubernetes object fails before any change, and the other methods have no object to act on.
pub(crate) struct Kubernetes;

pub(crate) fn provider(_: &Context) -> Kubernetes {
    Kubernetes
}

pub(crate) fn check_deletions(_: &Plan) -> Diagnostics {
    Diagnostics::new()
}

impl Kubernetes {
    pub(crate) fn name_stack(&self, _: &str) {}

    pub(crate) fn await_unchanged(&self) {}

    pub(crate) async fn wait_until_ready(&self, _: impl Future<Output = ()>) -> Diagnostics {
        Diagnostics::new()
    }
}

fn refusal() -> Diagnostic {
    let detail = "This program was built without the Kubernetes provider, which manages kubernetes_object and the \
                  Kubernetes resources of a Spec. The feature \"provider-kubernetes\" of terrane-sdk brings it.";
    Diagnostic::error("Unsupported provider", detail)
}

#[async_trait]
impl Providers for Kubernetes {
    async fn provider_schema(&self, _: &ProviderAddr) -> Result<Arc<dyn ProviderSchema>, Diagnostics> {
        Err(refusal().into())
    }

    async fn unconfigured(&self, _: &ProviderAddr) -> Result<Arc<dyn Provider>, Diagnostics> {
        Err(refusal().into())
    }

    async fn validate_provider_config(&self, _: &ProviderAddr, _: &Value) -> Diagnostics {
        refusal().into()
    }

    async fn configure_provider(&self, _: &ProviderInstance, _: &Value) -> Reply<Arc<dyn Provider>> {
        Reply::failed(refusal())
    }
}
