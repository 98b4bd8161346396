//! When an object of each kind is ready. All of it is pure.

use serde_json::Value as Json;

use crate::identity::Identity;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Readiness {
    Ready,
    /// With what is missing.
    Waiting(String),
    /// It will not become ready, for this reason.
    Failed(String),
}

use Readiness::{Failed, Ready, Waiting};

pub(crate) fn of(identity: &Identity, object: &Json) -> Readiness {
    let spec = &object["spec"];
    let status = &object["status"];
    let count = |field: &str| status[field].as_i64().unwrap_or(0);
    let replicas = spec["replicas"].as_i64().unwrap_or(1);
    match (&*identity.group, &*identity.kind) {
        ("", "Namespace") => unless(status["phase"] == "Active", "it is not active"),
        // Until the controller has observed this generation, the status is about an earlier spec.
        ("apps", "Deployment" | "StatefulSet" | "DaemonSet")
            if count("observedGeneration") < object["metadata"]["generation"].as_i64().unwrap_or(0) =>
        {
            Waiting("its controller has not seen the change".into())
        }
        ("apps", "Deployment") => match condition(status, "Progressing", "False") {
            Some(stalled) if stalled["reason"] == "ProgressDeadlineExceeded" => Failed(reason(stalled)),
            _ if count("updatedReplicas") < replicas => tally(count("updatedReplicas"), replicas, "replicas updated"),
            _ if count("replicas") > replicas => {
                Waiting(format!("old replicas left: {}", count("replicas") - replicas))
            }
            _ => tally(count("availableReplicas"), replicas, "replicas available"),
        },
        ("apps", "StatefulSet") => tally(count("readyReplicas"), replicas, "replicas ready"),
        ("apps", "DaemonSet") => tally(count("numberReady"), count("desiredNumberScheduled"), "pods ready"),
        ("", "Pod") if status["phase"] == "Succeeded" => Ready,
        ("", "Pod") if status["phase"] == "Failed" => Failed(reason(status)),
        ("", "Pod") => {
            let ready = items(&status["containerStatuses"]).filter(|container| container["ready"] == true);
            tally(ready.count() as i64, items(&spec["containers"]).count() as i64, "containers ready")
        }
        ("batch", "Job") => match condition(status, "Failed", "True") {
            Some(failed) => Failed(reason(failed)),
            None if condition(status, "Complete", "True").is_some() => Ready,
            None => tally(count("succeeded"), spec["completions"].as_i64().unwrap_or(1), "completions"),
        },
        ("", "Service") if spec["type"] != "LoadBalancer" => Ready,
        ("", "Service") | ("networking.k8s.io", "Ingress") => {
            unless(items(&status["loadBalancer"]["ingress"]).count() > 0, "its load balancer has no address")
        }
        _ => Ready,
    }
}

fn unless(ready: bool, missing: &str) -> Readiness {
    if ready { Ready } else { Waiting(missing.into()) }
}

fn tally(have: i64, want: i64, what: &str) -> Readiness {
    unless(have >= want, &format!("{have} of {want} {what}"))
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

fn condition<'a>(status: &'a Json, kind: &str, state: &str) -> Option<&'a Json> {
    items(&status["conditions"]).find(|condition| condition["type"] == kind && condition["status"] == state)
}

fn reason(report: &Json) -> String {
    let parts: Vec<_> = ["reason", "message"].iter().filter_map(|field| report[field].as_str()).collect();
    if parts.is_empty() { "no reason is given".into() } else { parts.join(": ").trim_end_matches('.').into() }
}
