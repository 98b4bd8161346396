//! Why a request failed, and which failures are worth another try.

use std::error::Error;
use std::time::Duration;

use terrane_model::StoreError;

/// Its text never holds a credential.
#[derive(Debug, thiserror::Error)]
pub(crate) enum BackendError {
    #[error("another program has changed it during this run")]
    Conflict,
    #[error("it is too large")]
    TooLarge,
    #[error("{0}")]
    Denied(String),
    /// It may pass by itself.
    #[error("{0}")]
    Transient(String),
    #[error("{0}")]
    Other(String),
}

impl BackendError {
    /// `text` describes an answer with the HTTP status `status`.
    pub(crate) fn of_status(status: u16, text: String) -> Self {
        match status {
            403 => Self::Denied(text),
            408 | 429 | 500 | 502.. => Self::Transient(text),
            _ => Self::Other(text),
        }
    }

    /// The texts of `error` and of its causes.
    pub(crate) fn chain(error: &dyn Error) -> String {
        let mut text = error.to_string();
        for cause in std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string) {
            if !text.contains(&cause) {
                text = format!("{text}: {cause}");
            }
        }
        text
    }
}

/// Whether the same request may succeed later with nobody's help: a server is away, or another run has the lock.
pub fn is_transient(error: &StoreError) -> bool {
    let cause = error.source().and_then(|cause| cause.downcast_ref::<BackendError>());
    matches!(error, StoreError::Locked { .. } | StoreError::Away { .. })
        || matches!(cause, Some(BackendError::Transient(_)))
}

impl From<String> for BackendError {
    fn from(text: String) -> Self {
        Self::Other(text)
    }
}

impl From<&str> for BackendError {
    fn from(text: &str) -> Self {
        Self::Other(text.into())
    }
}

/// How often a request is repeated, after pauses that double from `shortest` to `longest`.
#[derive(Clone, Copy)]
pub(crate) struct Retries {
    pub(crate) count: u32,
    pub(crate) shortest: Duration,
    pub(crate) longest: Duration,
}

impl Retries {
    pub(crate) const fn times(count: u32) -> Self {
        Self { count, shortest: Duration::from_millis(200), longest: Duration::from_secs(20) }
    }

    pub(crate) async fn run<T, F>(self, attempt: impl Fn() -> F) -> Result<T, BackendError>
    where
        F: Future<Output = Result<T, BackendError>>,
    {
        let mut pause = self.shortest;
        for _ in 0..self.count {
            match attempt().await {
                Err(BackendError::Transient(_)) => {}
                settled => return settled,
            }
            tokio::time::sleep(pause.min(self.longest)).await;
            pause = pause.saturating_mul(2);
        }
        attempt().await
    }
}
