//! Requests to an API server, with time limits and retries.

use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{HeaderMap, Method, Request, StatusCode};
use kube::core::Status;
use kube::core::response::StatusCause;
use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use crate::identity::segment;

/// A little more than the minute after which the server itself gives up on a request.
const TIME_LIMIT: Duration = Duration::from_secs(70);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
const PAGE_SIZE: usize = 500;

/// How many requests a search or a wait has under way.
pub(crate) const AT_ONCE: usize = 10;

/// The field manager of what terrane writes.
pub(crate) const MANAGER: &str = "terrane";

/// Why a request gave no object.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ApiError {
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    #[error("the API server did not answer")]
    Transport(#[source] Box<kube::Error>),
    #[error("the API server did not answer within {} seconds", TIME_LIMIT.as_secs())]
    TimedOut,
    #[error("the answer is not that of a Kubernetes API server")]
    Garbled(#[source] serde_json::Error),
    #[error("the run was interrupted")]
    Stopped,
}

impl ApiError {
    pub(crate) fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) => Some(status),
            _ => None,
        }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether a manifest does not fit its kind's schema. The server reports that with status 500 and no reason, so
    /// only the message tells it from a real fault of the server.
    pub(crate) fn is_schema_mismatch(&self) -> bool {
        // Servers before 1.29 say the second of an object that has two elements of one name in a list.
        let openings = ["failed to create typed patch object", "failed to create typed live object"];
        self.status().is_some_and(|status| openings.iter().any(|opening| status.message.starts_with(opening)))
    }

    /// What the server's validation has refused, field by field. Empty for any other error.
    pub(crate) fn invalid_fields(&self) -> &[StatusCause] {
        let details = self.status().filter(|status| status.code == 422).and_then(|status| status.details.as_ref());
        details.map_or(&[], |details| &details.causes)
    }

    /// Whether the server could not read the body of a create or of a merge patch as an object of its kind.
    pub(crate) fn is_undecodable(&self) -> bool {
        self.code() == Some(400) || self.invalid_fields().iter().any(|cause| cause.field == "patch")
    }

    /// Whether this refusal of a server-side apply may not hold for an ordinary patch.
    pub(crate) fn may_pass_as_patch(&self) -> bool {
        let is_typo = self.status().is_some_and(|status| status.message.contains("field not declared in schema"));
        self.code() == Some(422) || self.is_schema_mismatch() && !is_typo
    }

    /// How many times a request that fails like this is repeated.
    fn retries(&self) -> u32 {
        match self {
            _ if self.is_schema_mismatch() => 0,
            Self::Refused(status) if status.code == 429 => 10,
            Self::Refused(status) if status.code >= 500 => 4,
            Self::Transport(error) if !matches!(**error, kube::Error::Auth(_)) => 2,
            _ => 0,
        }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        Self::Transport(Box::new(error))
    }
}

/// Whether a write is kept.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Write {
    DryRun,
    Real,
}

impl Write {
    fn query(self, manager: &str) -> String {
        format!("fieldManager={}{}", segment(manager), if self == Self::DryRun { "&dryRun=All" } else { "" })
    }
}

#[derive(Clone, Copy)]
enum Payload<'a> {
    None,
    /// No body, and the answer is to hold only each item's metadata.
    MetadataWanted,
    /// A media type, and the body.
    Body(&'a str, &'a Json),
}

/// One API server. Every request that it offers is safe to repeat.
#[derive(Clone)]
pub(crate) struct Api {
    client: kube::Client,
    stopping: CancellationToken,
}

impl Api {
    pub(crate) fn new(client: kube::Client) -> Self {
        Self { client, stopping: CancellationToken::new() }
    }

    /// Ends every request and pause, now and later.
    pub(crate) fn stop(&self) {
        self.stopping.cancel();
    }

    pub(crate) async fn pause(&self, length: Duration) -> Result<(), ApiError> {
        self.stopping.run_until_cancelled(tokio::time::sleep(length)).await.ok_or(ApiError::Stopped)
    }

    /// What is at `path`, if anything.
    pub(crate) async fn get(&self, path: &str) -> Result<Option<Json>, ApiError> {
        match self.send(Method::GET, path, Payload::None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    /// The metadata of all objects in the collection at `path`.
    pub(crate) async fn list_metadata(&self, path: &str) -> Result<Vec<Json>, ApiError> {
        let mut items = Vec::new();
        let mut token = String::new();
        loop {
            let path = format!("{path}?limit={PAGE_SIZE}&continue={}", segment(&token));
            let mut page = self.send(Method::GET, &path, Payload::MetadataWanted).await?;
            items.extend(page.get_mut("items").and_then(Json::as_array_mut).map(std::mem::take).unwrap_or_default());
            match page["metadata"]["continue"].as_str() {
                None | Some("") => return Ok(items),
                Some(next) => token = next.into(),
            }
        }
    }

    /// The UID of the priority level `exempt`, which each cluster makes once. Every answer names the level that served
    /// it, and a probe gets that one whoever sends it, so this takes no right at all:
    /// <https://kubernetes.io/docs/reference/debug-cluster/flow-control>.
    pub(crate) async fn cluster_uid(&self) -> Result<Option<String>, ApiError> {
        let read = |_, headers: &HeaderMap, _: &[u8]| {
            let uid = headers.get("x-kubernetes-pf-prioritylevel-uid").and_then(|uid| uid.to_str().ok());
            Ok(uid.filter(|uid| !uid.is_empty()).map(String::from))
        };
        self.request(Method::GET, "/livez", Payload::None, read).await
    }

    pub(crate) async fn apply(
        &self,
        path: &str,
        manifest: &Json,
        manager: &str,
        write: Write,
        force: bool,
    ) -> Result<Json, ApiError> {
        let path = format!("{path}?{}&force={force}", write.query(manager));
        self.send(Method::PATCH, &path, Payload::Body("application/apply-patch+yaml", manifest)).await
    }

    pub(crate) async fn merge(&self, path: &str, patch: &Json, manager: &str, write: Write) -> Result<Json, ApiError> {
        let path = format!("{path}?{}&fieldValidation=Strict", write.query(manager));
        self.send(Method::PATCH, &path, Payload::Body("application/merge-patch+json", patch)).await
    }

    /// Makes the object that is to be at `path`. If it is repeated, it fails with 409.
    pub(crate) async fn create(
        &self,
        path: &str,
        object: &Json,
        manager: &str,
        write: Write,
    ) -> Result<Json, ApiError> {
        let collection = path.rsplit_once('/').map_or(path, |(collection, _)| collection);
        let path = format!("{collection}?{}&fieldValidation=Strict", write.query(manager));
        self.send(Method::POST, &path, Payload::Body("application/json", object)).await
    }

    pub(crate) async fn delete(&self, path: &str, options: &Json) -> Result<Json, ApiError> {
        self.send(Method::DELETE, path, Payload::Body("application/json", options)).await
    }

    async fn send(&self, method: Method, path: &str, payload: Payload<'_>) -> Result<Json, ApiError> {
        self.request(method, path, payload, |code, _, body| decode(code, body)).await
    }

    /// Repeats a request for as long as the error that `read` makes of the answer calls for that.
    async fn request<T>(
        &self,
        method: Method,
        path: &str,
        payload: Payload<'_>,
        read: impl Fn(StatusCode, &HeaderMap, &[u8]) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        let attempt = || async {
            let mut retry_after = None;
            let exchange = async {
                let (head, body) = self.client.send(build(method.clone(), path, payload)?).await?.into_parts();
                let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
                retry_after = seconds.map(Duration::from_secs);
                let body = body.collect_bytes().await?;
                read(head.status, &head.headers, &body)
            };
            let span = tracing::trace_span!(target: "profile", "work", provider = "Kubernetes", what = %method);
            let outcome = tokio::time::timeout(TIME_LIMIT, exchange).instrument(span).await;
            outcome.unwrap_or(Err(ApiError::TimedOut)).map_err(|error| FailedAttempt { error, retry_after })
        };
        self.stopping
            .run_until_cancelled(with_retries(attempt))
            .await
            .ok_or(ApiError::Stopped)?
            .map_err(|last| last.error)
    }
}

struct FailedAttempt {
    error: ApiError,
    /// The pause that the server has asked for.
    retry_after: Option<Duration>,
}

/// Calls `attempt` again as often as its latest error calls for, after pauses that double.
fn with_retries<T, F>(attempt: impl FnMut() -> F) -> impl Future<Output = Result<T, FailedAttempt>>
where
    F: Future<Output = Result<T, FailedAttempt>>,
{
    let mut failures = 0;
    attempt
        .retry(ExponentialBuilder::new().with_min_delay(FIRST_PAUSE).without_max_times())
        .when(move |failed: &FailedAttempt| {
            failures += 1;
            failures <= failed.error.retries()
        })
        .adjust(|failed: &FailedAttempt, pause| Some(failed.retry_after.or(pause)?.min(LONGEST_PAUSE)))
}

fn build(method: Method, path: &str, payload: Payload<'_>) -> Result<Request<kube::client::Body>, ApiError> {
    let accept = match payload {
        Payload::MetadataWanted => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json",
        Payload::None | Payload::Body(..) => "application/json",
    };
    let request = Request::builder().method(method).uri(path).header(ACCEPT, accept);
    let request = request.header(USER_AGENT, concat!("terrane/", env!("CARGO_PKG_VERSION")));
    let request = match payload {
        Payload::Body(media, json) => request.header(CONTENT_TYPE, media).body(encode(json).into()),
        Payload::None | Payload::MetadataWanted => request.body(kube::client::Body::empty()),
    };
    Ok(request.map_err(kube::Error::HttpError)?)
}

fn decode(code: StatusCode, body: &[u8]) -> Result<Json, ApiError> {
    if code.is_success() {
        return serde_json::from_slice(body).map_err(ApiError::Garbled);
    }
    let mut status: Status = serde_json::from_slice(body).unwrap_or_default();
    status.code = code.as_u16();
    if status.message.is_empty() {
        status.message = format!("the API server answered {code}");
    }
    Err(ApiError::Refused(status.boxed()))
}

/// JSON that is also YAML, as which the server reads an apply. YAML refuses some raw characters, and folds others.
fn encode(json: &Json) -> Vec<u8> {
    let mut text = String::new();
    for c in json.to_string().chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
                text.push_str(&format!("\\u{:04x}", u32::from(c)));
            }
            _ => text.push(c),
        }
    }
    text.into_bytes()
}
