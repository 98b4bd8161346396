//! Why an operation failed, with the codes by which Gardener tells a user's mistake from a transient fault.

use std::collections::BTreeSet;
use std::error::Error;
use std::fmt::Display;
use std::sync::LazyLock;

use regex_lite::{Regex, RegexBuilder};
use serde::Serialize;

/// One of Gardener's error codes. They are in the order of their names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub enum ErrorCode {
    /// A setting is wrong.
    #[serde(rename = "ERR_CONFIGURATION_PROBLEM")]
    Configuration,
    /// Something else in the cloud is in the way, or is missing.
    #[serde(rename = "ERR_INFRA_DEPENDENCIES")]
    Dependencies,
    /// The project may have no more of something.
    #[serde(rename = "ERR_INFRA_QUOTA_EXCEEDED")]
    Quota,
    /// The cloud takes no more requests for now.
    #[serde(rename = "ERR_INFRA_RATE_LIMITS_EXCEEDED")]
    RateLimit,
    /// The cloud has run out of something.
    #[serde(rename = "ERR_INFRA_RESOURCES_DEPLETED")]
    Depleted,
    /// The cloud does not accept the credentials.
    #[serde(rename = "ERR_INFRA_UNAUTHENTICATED")]
    Unauthenticated,
    /// The credentials do not allow what was asked.
    #[serde(rename = "ERR_INFRA_UNAUTHORIZED")]
    Unauthorized,
    /// A setting does not work at present.
    #[serde(rename = "ERR_RETRYABLE_CONFIGURATION_PROBLEM")]
    RetryableConfiguration,
    /// The cloud has a fault that may pass.
    #[serde(rename = "ERR_RETRYABLE_INFRA_DEPENDENCIES")]
    RetryableDependencies,
}

/// What OpenStack, its provider and the look-ups of a run say in each case.
const PHRASES: [(ErrorCode, &str); 9] = [
    (
        ErrorCode::Configuration,
        "Your query returned no results|notFound|Invalid value|overlaps with cidr|missing expected router\
         |Policy doesn't allow .* to be performed|strict decoder error|No suitable endpoint could be found\
         |The recorded object does not match the configuration",
    ),
    (
        ErrorCode::Dependencies,
        "Conflict|No Router found|timeout while waiting for state to become\
         |There are one or more ports still in use on the network|Several objects have the same name",
    ),
    (ErrorCode::Quota, "Quota.*exceeded|exceeded quota|Quotas|Maximum number of ports exceeded|LimitExceeded"),
    (ErrorCode::RateLimit, "Too many requests|Throttling|but got 429"),
    (ErrorCode::Depleted, "out of stock"),
    (
        ErrorCode::Unauthenticated,
        // The last is how the provider reports an application credential that does not exist.
        "Authentication failed|Could not find Application Credential|cannot fetch token|invalid character\
         |Error creating OpenStack [a-z ]* client: Resource not found",
    ),
    (ErrorCode::Unauthorized, "Unauthorized|not authorized|PolicyNotAuthorized|AccessDenied"),
    (ErrorCode::RetryableConfiguration, "The requested configuration is currently not supported"),
    (ErrorCode::RetryableDependencies, "internal server error|RetryableError"),
];

static PATTERNS: LazyLock<[(ErrorCode, Regex); 9]> = LazyLock::new(|| {
    let compile = |phrases| RegexBuilder::new(phrases).case_insensitive(true).build().expect("a test compiles them");
    PHRASES.map(|(code, phrases)| (code, compile(phrases)))
});

/// A failure, as it goes into `status.lastError`.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{description}")]
#[non_exhaustive]
pub struct Problem {
    /// What went wrong, and with which field.
    pub description: String,
    /// Empty if the cause is not one that Gardener knows.
    pub codes: BTreeSet<ErrorCode>,
}

impl Problem {
    /// A problem whose code is known, whatever its text.
    pub fn new(code: ErrorCode, description: impl Into<String>) -> Self {
        Self { description: description.into(), codes: [code].into() }
    }

    /// A mistake in `field`.
    pub fn invalid(field: &str, why: impl Display) -> Self {
        Self::new(ErrorCode::Configuration, format!("{field}: {why}"))
    }

    /// A problem that the cloud or a run reports only as text. It gets every code whose phrases the text has.
    pub fn classified(description: impl Into<String>) -> Self {
        let description = description.into();
        // A run's report has its lines wrapped, and framed.
        let words: Vec<_> = description.split_whitespace().filter(|word| *word != "│").collect();
        // This is a rate limit, although it ends like the phrase for a quota.
        let text = words.join(" ").to_lowercase().replace("requestlimitexceeded", "throttling");
        let codes = PATTERNS.iter().filter(|(_, pattern)| pattern.is_match(&text)).map(|(code, _)| *code).collect();
        Self { description, codes }
    }

    /// A problem in the seed cluster, which is no fault of the shoot's owner. It gets no code, even with words such as
    /// "Unauthorized".
    pub fn internal(error: &dyn Error) -> Self {
        Self { description: with_causes(error), codes: BTreeSet::new() }
    }
}

impl From<crate::Error> for Problem {
    fn from(error: crate::Error) -> Self {
        Self { description: error.explain(), codes: BTreeSet::new() }
    }
}

/// The text of `error`, and what its causes add.
pub(super) fn with_causes(error: &dyn Error) -> String {
    let causes = std::iter::successors(error.source(), |cause| (*cause).source()).map(ToString::to_string);
    causes.fold(error.to_string(), |text, cause| if text.contains(&cause) { text } else { format!("{text}: {cause}") })
}

#[cfg(test)]
mod tests {
    use super::ErrorCode::*;
    use super::*;

    #[test]
    fn a_text_gets_every_code_whose_phrase_it_has() {
        for (text, codes) in [
            ("Error creating OpenStack networking client: Authentication failed", &[Unauthenticated][..]),
            ("Error creating OpenStack networking client: Resource not found", &[Unauthenticated]),
            ("Error retrieving a port: Resource not found", &[]),
            ("No suitable endpoint could be found in the service catalog.", &[Configuration]),
            ("Your query returned no results. Please change your search criteria", &[Configuration]),
            ("│ No Router\n│ found", &[Dependencies]),
            (r#"{"type": "PolicyNotAuthorized"}"#, &[Unauthorized]),
            (r#"but got 409 instead {"type": "OverQuota", "message": "Quota exceeded for resources"}"#, &[Quota]),
            ("KeypairLimitExceeded", &[Quota]),
            ("RequestLimitExceeded", &[RateLimit]),
            ("OUT OF STOCK", &[Depleted]),
            ("The requested configuration is currently not supported", &[RetryableConfiguration]),
            (
                "Internal Server Error; 409 Conflict; invalid value",
                &[Configuration, Dependencies, RetryableDependencies],
            ),
        ] {
            assert_eq!(Vec::from_iter(Problem::classified(text).codes), codes, "{text}");
        }
    }

    #[test]
    fn codes_sort_by_their_names() {
        let codes = BTreeSet::from(PHRASES.map(|(code, _)| code));
        let names: Vec<_> = codes.iter().map(|code| serde_json::to_string(code).unwrap()).collect();
        assert!(names.len() == 9 && names.is_sorted());
    }
}
