//! Requests to an API server, with time limits and retries.

use std::time::Duration;

use http::header::{ACCEPT, CONTENT_TYPE, RETRY_AFTER, USER_AGENT};
use http::{Method, Request};
use kube::core::Status;
use serde_json::Value as Json;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

/// A little more than the minute after which the server itself gives up on a request.
const TIME_LIMIT: Duration = Duration::from_secs(70);
const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// The field manager of everything that terrane writes.
pub(crate) const MANAGER: &str = "terrane";

/// Why a request gave no object.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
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

impl Error {
    pub(crate) fn status(&self) -> Option<&Status> {
        match self {
            Self::Refused(status) => Some(status),
            _ => None,
        }
    }

    pub(crate) fn code(&self) -> Option<u16> {
        self.status().map(|status| status.code)
    }

    /// Whether a manifest does not fit its kind's schema, which the server reports as a fault of its own.
    pub(crate) fn is_schema_mismatch(&self) -> bool {
        self.status().is_some_and(|status| status.message.starts_with("failed to create typed patch object"))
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

impl From<kube::Error> for Error {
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

    pub(crate) async fn pause(&self, length: Duration) -> Result<(), Error> {
        self.stopping.run_until_cancelled(tokio::time::sleep(length)).await.ok_or(Error::Stopped)
    }

    /// What is at `path`, if anything.
    pub(crate) async fn get(&self, path: &str) -> Result<Option<Json>, Error> {
        match self.send(Method::GET, path, None).await {
            Err(error) if error.code() == Some(404) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub(crate) async fn apply(&self, path: &str, manifest: &Json, write: Write, force: bool) -> Result<Json, Error> {
        let dry_run = if write == Write::DryRun { "&dryRun=All" } else { "" };
        let path = format!("{path}?fieldManager={MANAGER}&force={force}{dry_run}");
        self.send(Method::PATCH, &path, Some(("application/apply-patch+yaml", manifest))).await
    }

    pub(crate) async fn merge(&self, path: &str, patch: &Json) -> Result<Json, Error> {
        let path = format!("{path}?fieldManager={MANAGER}");
        self.send(Method::PATCH, &path, Some(("application/merge-patch+json", patch))).await
    }

    pub(crate) async fn delete(&self, path: &str, options: &Json) -> Result<Json, Error> {
        self.send(Method::DELETE, path, Some(("application/json", options))).await
    }

    async fn send(&self, method: Method, path: &str, body: Option<(&str, &Json)>) -> Result<Json, Error> {
        let mut attempt = 0;
        loop {
            let mut asked = None;
            let exchange = tokio::time::timeout(TIME_LIMIT, self.exchange(method.clone(), path, body, &mut asked));
            let span = tracing::trace_span!(target: "profile", "work", provider = "Kubernetes", what = %method);
            let answer = self.stopping.run_until_cancelled(exchange).instrument(span).await.ok_or(Error::Stopped)?;
            match answer.unwrap_or(Err(Error::TimedOut)) {
                Err(error) if attempt < error.retries() => {
                    self.pause(asked.unwrap_or(FIRST_PAUSE * 2u32.pow(attempt)).min(LONGEST_PAUSE)).await?;
                }
                answer => return answer,
            }
            attempt += 1;
        }
    }

    async fn exchange(
        &self,
        method: Method,
        path: &str,
        body: Option<(&str, &Json)>,
        retry_after: &mut Option<Duration>,
    ) -> Result<Json, Error> {
        let request = Request::builder().method(method).uri(path).header(ACCEPT, "application/json");
        let request = request.header(USER_AGENT, concat!("terrane/", env!("CARGO_PKG_VERSION")));
        let request = match body {
            Some((media, json)) => request.header(CONTENT_TYPE, media).body(encode(json).into()),
            None => request.body(kube::client::Body::empty()),
        };
        let (head, body) = self.client.send(request.map_err(kube::Error::HttpError)?).await?.into_parts();
        let body = body.collect_bytes().await?;
        if head.status.is_success() {
            return serde_json::from_slice(&body).map_err(Error::Garbled);
        }
        let seconds = head.headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        *retry_after = seconds.map(Duration::from_secs);
        let mut status: Status = serde_json::from_slice(&body).unwrap_or_default();
        status.code = head.status.as_u16();
        if status.message.is_empty() {
            status.message = format!("the API server answered {}", head.status);
        }
        Err(Error::Refused(status.boxed()))
    }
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
