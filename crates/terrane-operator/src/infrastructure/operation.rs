//! Whether an `Infrastructure` calls for work, and for which. Nothing here has an effect.

use kube::ResourceExt;

use super::api::{Cluster, Infrastructure, OperationKind, OperationState};

/// How Gardener asks for an operation.
pub(super) const ANNOTATION: &str = "gardener.cloud/operation";
pub(super) const FINALIZER: &str = "extensions.gardener.cloud/infrastructure";

/// A value of [`ANNOTATION`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    Reconcile,
    Migrate,
    Restore,
    WaitForState,
}

pub(super) fn request(infra: &Infrastructure) -> Option<Request> {
    match infra.annotations().get(ANNOTATION)?.as_str() {
        "reconcile" => Some(Request::Reconcile),
        "migrate" => Some(Request::Migrate),
        "restore" => Some(Request::Restore),
        "wait-for-state" => Some(Request::WaitForState),
        _ => None,
    }
}

/// What starts a reconcile of an object whose last operation has succeeded.
#[derive(Clone, Copy, Debug)]
pub(super) enum Trigger {
    Annotation,
    /// A new generation of the object, or the news that its Cluster has one.
    Change {
        cluster_changed: bool,
    },
}

pub(super) fn is_due(infra: &Infrastructure, trigger: Trigger) -> bool {
    let observed = infra.status.as_ref().and_then(|status| status.observed_generation);
    let asked = match trigger {
        Trigger::Annotation => request(infra) == Some(Request::Reconcile),
        Trigger::Change { cluster_changed } => cluster_changed || observed != infra.metadata.generation,
    };
    asked
        || matches!(request(infra), Some(Request::Migrate | Request::Restore))
        || infra.metadata.deletion_timestamp.is_some()
        || infra.last_operation().is_none_or(|last| last.state != OperationState::Succeeded)
}

/// The operation to carry out on an object that is due, unless there is a reason to leave it alone.
pub(super) fn choose(infra: &Infrastructure, cluster: &Cluster) -> Option<OperationKind> {
    use OperationKind::{Create, Delete, Migrate, Reconcile, Restore};
    let last = infra.last_operation().map(|last| (last.kind, last.state == OperationState::Succeeded));
    let kind = match (request(infra), last) {
        (Some(Request::WaitForState), _) => return None,
        (Some(Request::Migrate), _) => Migrate,
        _ if infra.metadata.deletion_timestamp.is_some() => Delete,
        (Some(Request::Restore), _) => Restore,
        (_, None) => Create,
        (_, Some((unfinished @ (Create | Migrate | Restore), false))) => unfinished,
        _ => Reconcile,
    };
    let is_anothers = last == Some((Migrate, true)) && !matches!(kind, Migrate | Restore);
    let is_released = kind == Delete && !infra.finalizers().iter().any(|it| it == FINALIZER);
    (!cluster.has_failed() && !is_anothers && !is_released).then_some(kind)
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::OperationKind::{Create, Delete, Migrate, Reconcile, Restore};
    use super::*;

    /// `last` is `TYPE STATE`, or empty.
    fn infra(annotation: &str, deleting: bool, last: &str) -> Infrastructure {
        let last = last.split_once(' ').map(|(kind, state)| {
            json!({"type": kind, "state": state, "progress": 1, "description": "", "lastUpdateTime": null})
        });
        let metadata = json!({
            "generation": 2,
            "annotations": {ANNOTATION: annotation},
            "finalizers": [FINALIZER],
            "deletionTimestamp": deleting.then_some("2025-01-01T00:00:00Z"),
        });
        let status = json!({"observedGeneration": 1, "lastOperation": last});
        from_value(json!({"metadata": metadata, "spec": {}, "status": status})).unwrap()
    }

    fn cluster(shoot: Value) -> Cluster {
        from_value(json!({"metadata": {}, "spec": {"shoot": shoot}})).unwrap()
    }

    #[test]
    fn the_first_rule_that_matches_names_the_operation() {
        for (annotation, deleting, last, expected) in [
            ("", false, "", Some(Create)),
            ("reconcile", false, "Create Error", Some(Create)),
            ("reconcile", false, "Create Succeeded", Some(Reconcile)),
            ("", false, "Restore Processing", Some(Restore)),
            ("", false, "Migrate Aborted", Some(Migrate)),
            ("restore", false, "", Some(Restore)),
            ("restore", true, "Restore Error", Some(Delete)),
            ("migrate", true, "Delete Error", Some(Migrate)),
            ("wait-for-state", false, "", None),
            ("reconcile", false, "Migrate Succeeded", None),
            ("", true, "Migrate Succeeded", None),
            ("migrate", false, "Migrate Succeeded", Some(Migrate)),
            ("restore", false, "Migrate Succeeded", Some(Restore)),
        ] {
            let chosen = choose(&infra(annotation, deleting, last), &cluster(json!({})));
            assert_eq!(chosen, expected, "{annotation} {deleting} {last}");
        }
    }

    #[test]
    fn a_failed_shoot_and_a_deletion_without_the_finalizer_are_left_alone() {
        let failed = cluster(json!({"status": {"lastOperation": {"state": "Failed"}}}));
        assert_eq!(choose(&infra("reconcile", false, ""), &failed), None);

        let mut released = infra("", true, "Create Succeeded");
        released.finalizers_mut().clear();
        assert_eq!(choose(&released, &cluster(json!({}))), None);
    }

    #[test]
    fn a_new_generation_counts_only_when_annotations_do_not() {
        let (mut changed, quiet) = (infra("", false, "Create Succeeded"), Trigger::Change { cluster_changed: false });
        assert!(!is_due(&changed, Trigger::Annotation));
        assert!(is_due(&changed, quiet));

        changed.metadata.generation = Some(1);
        assert!(!is_due(&changed, quiet));
        assert!(is_due(&changed, Trigger::Change { cluster_changed: true }));
    }

    #[test]
    fn an_unfinished_operation_is_due_without_being_asked_for() {
        for last in ["", "Reconcile Processing", "Create Error"] {
            assert!(is_due(&infra("", false, last), Trigger::Annotation), "{last}");
        }
    }
}
