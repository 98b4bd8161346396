//! Answers that a provider puts off until more is known.
//!
//! With the capability `deferral_allowed`, the kubernetes and helm providers defer objects that they otherwise plan. So it
//! is offered only for a plan that has failed without it.

use terrane_model::{Code, DeferralReason, Diagnostic, Diagnostics, PlanResponse, Reply};

use crate::connection::Connection;
use crate::protocol::{self, wire};

impl Connection {
    /// A deferred answer is a placeholder. Taking it for the truth could make an object seem gone.
    pub(crate) fn refuse_deferral(&self, deferred: Option<wire::Deferred>) -> Result<(), Diagnostic> {
        let Some(deferred) = deferred else { return Ok(()) };
        let detail = format!("The provider {} cannot answer until more has been applied.", self.source.short());
        Err(Diagnostic::error("Provider deferred its answer", detail).with_code(code(deferred)))
    }

    /// Repeats the `request` that has `failed`. Its errors stand, but say so if the provider would defer its answer.
    pub(crate) async fn offer_to_defer(
        &self,
        mut request: wire::plan_resource_change::Request,
        failed: Reply<PlanResponse>,
    ) -> Reply<PlanResponse> {
        request.client_capabilities.get_or_insert_default().deferral_allowed = true;
        match self.call::<wire::plan_resource_change::Response>(protocol::PLAN_RESOURCE_CHANGE, &request).await {
            Ok(wire::plan_resource_change::Response { deferred: Some(deferred), .. }) => Reply::failed(
                failed.diagnostics.map(|it| if it.is_error() { it.with_code(code(deferred)) } else { it }),
            ),
            Ok(_) => failed,
            Err(error) => Reply::failed(failed.diagnostics.into_iter().chain([error]).collect::<Diagnostics>()),
        }
    }
}

fn code(deferred: wire::Deferred) -> Code {
    Code::ProviderDeferred(match deferred.reason() {
        wire::deferred::Reason::Unknown => DeferralReason::Unknown,
        wire::deferred::Reason::ResourceConfigUnknown => DeferralReason::ResourceConfigUnknown,
        wire::deferred::Reason::ProviderConfigUnknown => DeferralReason::ProviderConfigUnknown,
        wire::deferred::Reason::AbsentPrereq => DeferralReason::AbsentPrereq,
    })
}
