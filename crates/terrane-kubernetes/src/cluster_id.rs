//! What tells one cluster from another, to a user who may have no right outside one namespace.

use std::fmt;

use http::Uri;
use serde::{Deserialize, Serialize};
use terrane_model::value::Value;

/// A cluster, as one run saw it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ClusterId {
    /// The UID of the cluster's priority level `exempt`. A proxy may withhold it, and a server may have none.
    pub(crate) uid: Option<String>,
    /// The API server's URL.
    pub(crate) server: String,
    /// A digest of the certificates by which the kubeconfig trusts the server.
    pub(crate) authority: Option<String>,
    /// The kubeconfig's context.
    pub(crate) context: String,
}

impl ClusterId {
    /// Whether the two are sure to be one cluster. If not, only an object that both have can show that they are.
    pub(crate) fn is_surely(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            // One server may serve several clusters, each under a path of its own.
            (Some(uid), Some(other_uid)) => uid == other_uid && self.path() == other.path(),
            // A gateway may have one address and one certificate for all clusters, so the context counts too.
            _ => (&self.server, &self.authority, &self.context) == (&other.server, &other.authority, &other.context),
        }
    }

    /// Whether a text in `object` names its server, as the endpoint of a cluster or the content of a kubeconfig does.
    pub(crate) fn is_named_in(&self, object: &Value) -> bool {
        fn holds(value: &Value, wanted: &str) -> bool {
            value.as_str().is_some_and(|text| text.contains(wanted))
                || value.children().any(|(_, it)| holds(it, wanted))
        }
        let server = self.server.parse::<Uri>().ok();
        server.as_ref().and_then(Uri::authority).is_some_and(|it| holds(object, it.as_str().trim_end_matches(":443")))
    }

    fn path(&self) -> Option<String> {
        self.server.parse::<Uri>().ok().map(|uri| uri.path().trim_end_matches('/').into())
    }
}

impl fmt::Display for ClusterId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the cluster at {} (context {:?})", self.server, self.context)
    }
}

#[cfg(test)]
mod tests {
    use super::ClusterId;

    fn id(words: &str) -> ClusterId {
        let [uid, server, authority, context] = words.split(' ').collect::<Vec<_>>()[..] else { panic!("{words}") };
        let given = |word: &str| (word != "-").then(|| word.into());
        ClusterId { uid: given(uid), server: server.into(), authority: given(authority), context: context.into() }
    }

    #[test]
    fn a_uid_decides_and_without_one_all_else_must_agree() {
        for (why, a, b, is_same) in [
            ("a tunnel", "u https://a/ ca x", "u https://localhost:6443 - y", true),
            ("made anew", "u https://a/ ca x", "v https://a/ ca x", false),
            ("one server, two paths", "u https://a/one ca x", "u https://a/two ca x", false),
            ("the uid is withheld", "u https://a/ ca x", "- https://a/ ca x", true),
            ("one gateway, two contexts", "- https://a/ ca x", "- https://a/ ca y", false),
            ("one address, two authorities", "- https://a/ ca x", "- https://a/ other x", false),
        ] {
            assert_eq!([id(a).is_surely(&id(b)), id(b).is_surely(&id(a))], [is_same; 2], "{why}");
        }
    }
}
