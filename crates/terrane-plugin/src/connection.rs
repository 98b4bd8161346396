//! Calls to one provider process, and the translation of what they carry.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use prost::Message;
use terrane_model::value::{Path, PathError, Step, Type, Value, json, msgpack};
use terrane_model::{Code, Diagnostic, Diagnostics, ProviderSource};
use tokio::sync::watch;
use tracing::Instrument;

use crate::grpc::{CallError, UNIMPLEMENTED};
use crate::process::Process;
use crate::protocol::wire::attribute_path::step::Selector;
use crate::protocol::{self, Method, wire};

/// The optional parts of the protocol that terrane supports.
pub(crate) const CLIENT_CAPABILITIES: Option<wire::ClientCapabilities> =
    Some(wire::ClientCapabilities { deferral_allowed: false, write_only_attributes_allowed: true });

/// How long to wait for running calls to end before `StopProvider` is sent again.
const STOP_AGAIN: Duration = Duration::from_secs(1);

/// A running provider process. A call that fails gives a diagnostic that names the provider and the method.
pub(crate) struct Connection {
    pub(crate) source: ProviderSource,
    pub(crate) process: Process,
    has_given_schemas: AtomicBool,
    /// A crash fails every call in flight, and one stack trace is enough.
    crash_is_reported: AtomicBool,
    /// A call has failed, or the provider was told to stop, which it never takes back.
    is_unusable: AtomicBool,
    /// Each call in flight holds a receiver.
    calls: watch::Sender<()>,
}

impl Connection {
    pub(crate) fn new(source: ProviderSource, process: Process) -> Self {
        Self {
            source,
            process,
            has_given_schemas: false.into(),
            crash_is_reported: false.into(),
            is_unusable: false.into(),
            calls: watch::Sender::new(()),
        }
    }

    /// Whether the process may be kept warm for another run.
    pub(crate) fn is_reusable(&self) -> bool {
        !self.is_unusable.load(Ordering::Relaxed) && self.process.is_running()
    }

    /// Asks the provider to cancel its calls, until all of them have ended. One request is not enough: HashiCorp's SDKs
    /// cancel only the calls that they have begun, and one may still be on its way.
    pub(crate) async fn stop(&self) {
        self.mark_unusable();
        loop {
            // If the process is gone, the calls that this was meant for have failed already.
            let reply = self
                .process
                .call::<wire::stop_provider::Response>(protocol::STOP_PROVIDER, &wire::stop_provider::Request {})
                .await;
            if let Some(error) = reply.ok().map(|reply| reply.error).filter(|error| !error.is_empty()) {
                tracing::warn!(provider = %self.source, error, "a provider could not stop");
            }
            if tokio::time::timeout(STOP_AGAIN, self.calls.closed()).await.is_ok() {
                return;
            }
        }
    }

    fn mark_unusable(&self) {
        self.is_unusable.store(true, Ordering::Relaxed);
    }

    pub(crate) async fn call<R: Message + Default>(
        &self,
        method: Method,
        request: &impl Message,
    ) -> Result<R, Diagnostic> {
        self.watch(method, self.process.call(method, request)).await
    }

    /// Calls a method that older providers lack. For those the reply is empty.
    pub(crate) async fn call_if_known<R: Message + Default>(
        &self,
        method: Method,
        request: &impl Message,
    ) -> Result<R, Diagnostic> {
        let call = async {
            match self.process.call(method, request).await {
                Err(CallError::Status { code: UNIMPLEMENTED, .. }) => Ok(R::default()),
                reply => reply,
            }
        };
        self.watch(method, call).await
    }

    /// Calls a method that answers with a stream, and gives `take` each message.
    pub(crate) async fn stream<R: Message + Default>(
        &self,
        method: Method,
        request: &impl Message,
        take: impl FnMut(R),
    ) -> Result<(), Diagnostic> {
        self.watch(method, self.process.stream(method, request, take)).await
    }

    /// Awaits a `call` of `method`, and explains its failure.
    async fn watch<R>(
        &self,
        method: Method,
        call: impl Future<Output = Result<R, CallError>>,
    ) -> Result<R, Diagnostic> {
        let _in_flight = self.calls.subscribe();
        let error = match call.instrument(work(&self.source, method.name())).await {
            Ok(reply) => return Ok(reply),
            Err(error) => error,
        };
        self.mark_unusable();
        let provider = self.source.short();
        let method = method.name();
        let crash = if matches!(error, CallError::Transport(_)) { self.process.crash().await } else { None };
        Err(match crash {
            Some(exit) => {
                let first = !self.crash_is_reported.swap(true, Ordering::Relaxed);
                let how = if first { exit.describe() } else { "Its process has ended.".into() };
                Diagnostic::error(
                    "Plugin did not respond",
                    format!("The provider {provider} did not answer {method}. {how}"),
                )
                .with_code(Code::ProviderCrash)
            }
            None => {
                let Diagnostic { summary, detail, .. } = Diagnostic::from_error("Plugin error", &error);
                Diagnostic::error(summary, format!("The call {method} to the provider {provider} failed: {detail}."))
            }
        })
    }

    pub(crate) async fn schemas(&self) -> Result<wire::get_provider_schema::Response, Diagnostic> {
        self.has_given_schemas.store(true, Ordering::Relaxed);
        self.call(protocol::GET_PROVIDER_SCHEMA, &wire::get_provider_schema::Request {}).await
    }

    pub(crate) fn has_given_schemas(&self) -> bool {
        self.has_given_schemas.load(Ordering::Relaxed)
    }

    /// Reads a value that the provider sent. An absent one is null.
    pub(crate) fn decode(&self, sent: Option<wire::DynamicValue>, ty: &Type) -> Result<Value, Diagnostic> {
        let decoded = match sent {
            Some(sent) if !sent.msgpack.is_empty() => msgpack::decode(&sent.msgpack, ty),
            Some(sent) if !sent.json.is_empty() => json::decode(&String::from_utf8_lossy(&sent.json), ty),
            _ => Ok(Value::null(ty.clone())),
        };
        decoded.map_err(|error| {
            let detail = format!(
                "The provider {} answered with a value that does not fit its own schema: {}. This is a bug in the provider.",
                self.source.short(),
                describe(&error)
            );
            Diagnostic::error("Provider produced invalid object", detail)
        })
    }
}

/// The span by which a profile knows something that a provider does.
pub(crate) fn work(provider: &ProviderSource, what: &'static str) -> tracing::Span {
    tracing::trace_span!(target: "profile", "work", provider = provider.short(), what)
}

pub(crate) fn encode(value: &Value, ty: &Type) -> Result<wire::DynamicValue, Diagnostic> {
    let msgpack = msgpack::encode(value, ty).map_err(|error| {
        let detail = format!("A value does not fit the provider's schema: {}.", describe(&error));
        Diagnostic { path: Some(Box::new(error.path)), ..Diagnostic::error("Failed to encode a value", detail) }
    })?;
    Ok(wire::DynamicValue { msgpack: msgpack.into(), ..Default::default() })
}

fn describe(PathError { path, message, .. }: &PathError) -> String {
    if path.is_empty() { message.clone() } else { format!("{path}: {message}") }
}

pub(crate) fn diagnostics(problems: Vec<wire::Diagnostic>) -> Diagnostics {
    let diagnostic = |problem: wire::Diagnostic| {
        let plain = match problem.severity() {
            wire::diagnostic::Severity::Warning => Diagnostic::warning(problem.summary, problem.detail),
            _ => Diagnostic::error(problem.summary, problem.detail),
        };
        Diagnostic { path: problem.attribute.map(path).filter(|path| !path.is_empty()).map(Box::new), ..plain }
    };
    problems.into_iter().map(diagnostic).collect()
}

/// Converts a provider's path, up to the first step that is empty or has a negative index.
pub(crate) fn path(sent: wire::AttributePath) -> Path {
    let step = |step: wire::attribute_path::Step| match step.selector? {
        Selector::AttributeName(name) => Some(Step::Attribute(name.into())),
        Selector::ElementKeyString(key) => Some(Step::Key(key.into())),
        Selector::ElementKeyInt(index) => index.try_into().ok().map(Step::Index),
    };
    Path(sent.steps.into_iter().map_while(step).collect())
}
