//! Why the operator could not take a step. A run that fails is no error here: its report says so.

use terrane_run::model::{Advice, Diagnostic, StoreError};

use crate::execution::for_status;

type Cause = Box<dyn std::error::Error + Send + Sync>;

/// A step that failed, and that may work when it is tried again.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The API server refused a request, or could not be reached.
    #[error("cannot {step}")]
    Api {
        /// What was being done.
        step: String,
        /// Why it failed.
        #[source]
        cause: Box<kube::Error>,
    },
    /// An object that is needed has a name that someone else uses.
    #[error("the {object} exists, and does not belong to {owner}")]
    Occupied {
        /// Its kind, namespace and name.
        object: String,
        /// Who wanted it.
        owner: String,
    },
    /// Anything else.
    #[error("cannot {step}")]
    Other {
        /// What was being done.
        step: String,
        /// Why it failed.
        #[source]
        cause: Cause,
    },
}

impl Error {
    pub(crate) fn api(step: impl Into<String>) -> impl FnOnce(kube::Error) -> Self {
        move |cause| Self::Api { step: step.into(), cause: Box::new(cause) }
    }

    pub(crate) fn other<E: Into<Cause>>(step: impl Into<String>) -> impl FnOnce(E) -> Self {
        move |cause| Self::Other { step: step.into(), cause: cause.into() }
    }

    /// Whether an object had changed since it was read, so that reading it again is all that it takes.
    pub(crate) fn is_conflict(&self) -> bool {
        matches!(self, Self::Api { cause, .. } if matches!(&**cause, kube::Error::Api(status) if status.code == 409))
    }

    /// Whether the API server was unreachable or busy, so that the same request is likely to work later.
    pub(crate) fn is_transient(&self) -> bool {
        let Self::Api { cause, .. } = self else { return false };
        !matches!(&**cause, kube::Error::Api(status) if status.code < 500 && status.code != 429)
    }

    /// The step and its causes, on one line.
    pub fn explain(&self) -> String {
        match self {
            // The library's own text repeats the whole response.
            Self::Api { cause, .. } if let kube::Error::Api(status) = &**cause => format!("{self}: {}", status.message),
            Self::Other { cause, .. } => {
                let advice = match cause.downcast_ref() {
                    Some(StoreError::Locked { advice, .. }) => Some(*advice),
                    Some(StoreError::Diverged { .. }) => Some(Advice::RecoverState),
                    _ => None,
                };
                for_status(Diagnostic { advice, ..Diagnostic::from_error("", self) }).detail
            }
            _ => Diagnostic::from_error("", self).detail,
        }
    }
}
