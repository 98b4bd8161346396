//! The wait after an apply. No controller of workloads runs, so the tests write each status themselves.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use harness::process::assert_says;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc::unbounded_channel;

use crate::world::World;

/// Applies `manifest`. Each time that the wait says what it lacks, which must be as given, it gets the next status.
async fn walk(mut world: World, manifest: Json, steps: &[(&str, Json)]) -> String {
    let (sender, mut said) = unbounded_channel();
    world.options.progress = Arc::new(move |object, what| sender.send(format!("{object}: {what}")).unwrap());
    let (_, kubernetes) = world.run(&[("it", &manifest)]).await;
    let kind = manifest["kind"].as_str().unwrap();
    let controller = async {
        for (lacking, status) in steps {
            let heard = tokio::time::timeout(world.options.timeout, said.recv()).await.unwrap().unwrap();
            assert_eq!(heard, format!("{kind} {}/web: {lacking}", world.namespace.name));
            world.set_status(&format!("{kind}/web"), status.clone());
        }
    };
    let (outcome, ()) = tokio::join!(kubernetes.wait_until_ready(pending()), controller);
    world.assert_settled(&[("it", &manifest)]).await;
    outcome.to_string()
}

const UNSEEN: &str = "its controller has not seen the change";

#[tokio::test]
async fn a_deployment_is_ready_once_its_generation_has_rolled_out() {
    let world = World::new();
    let steps = [
        (UNSEEN, json!({"observedGeneration": 1, "replicas": 2, "readyReplicas": 2, "availableReplicas": 2})),
        ("0 of 2 replicas updated", json!({"replicas": 3, "updatedReplicas": 2})),
        ("old replicas left: 1", json!({"replicas": 2, "availableReplicas": 1})),
        ("1 of 2 replicas available", json!({"availableReplicas": 2})),
    ];
    let web = world.deployment();
    assert_eq!(walk(world, web, &steps).await, "");
}

#[tokio::test]
async fn other_kinds_follow_their_own_rules() {
    let sample = World::new().deployment()["spec"].take();
    let workload = json!({"selector": sample["selector"], "template": sample["template"]});
    let address = json!({"loadBalancer": {"ingress": [{"hostname": "lb.example.com"}]}});
    let balanced = vec![("its load balancer has no address", address)];
    let running = json!({"name": "web", "image": "a", "imageID": "", "ready": true, "restartCount": 0});
    let backend = json!({"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}});
    let set = vec![
        (UNSEEN, json!({"observedGeneration": 1})),
        ("0 of 1 replicas ready", json!({"replicas": 1, "readyReplicas": 1})),
    ];
    let daemons = vec![
        (UNSEEN, json!({"observedGeneration": 1, "desiredNumberScheduled": 3})),
        ("0 of 3 pods ready", json!({"numberReady": 3})),
    ];
    let pod = vec![("0 of 1 containers ready", json!({"containerStatuses": [running]}))];
    for (version, kind, spec, steps) in [
        ("apps/v1", "StatefulSet", workload.clone(), set),
        ("apps/v1", "DaemonSet", workload, daemons),
        ("v1", "Pod", sample["template"]["spec"].clone(), pod),
        ("v1", "Service", json!({"type": "LoadBalancer", "ports": [{"port": 80}]}), balanced.clone()),
        ("v1", "Service", json!({"ports": [{"port": 80}]}), Vec::new()),
        ("networking.k8s.io/v1", "Ingress", backend, balanced),
    ] {
        let world = World::new();
        world.send("apply", &world.manifest("v1", "ServiceAccount", "default", json!({})));
        let manifest = world.manifest(version, kind, "web", json!({"spec": spec}));
        assert_eq!(walk(world, manifest, &steps).await, "", "{kind}");
    }
}

#[tokio::test]
async fn a_stalled_rollout_fails_and_taints_nothing() {
    let world = World::new();
    let stalled = json!({"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"});
    let web = world.deployment();
    let errors = walk(world, web, &[(UNSEEN, json!({"observedGeneration": 1, "conditions": [stalled]}))]).await;
    assert_says(&errors, &["has failed: ProgressDeadlineExceeded"]);
}

#[tokio::test]
async fn a_failed_job_ends_the_wait_for_everything() {
    let world = World::new();
    let pod = json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}});
    let job = world.manifest("batch/v1", "Job", "job", json!({"spec": {"activeDeadlineSeconds": 1, "template": pod}}));
    let (_, kubernetes) = world.run(&[("job", &job), ("web", &world.deployment())]).await;

    let errors = kubernetes.wait_until_ready(pending()).await;

    assert_eq!(errors.len(), 1, "{errors}");
    assert_says(&errors.to_string(), &["/job is applied, but has failed: DeadlineExceeded"]);
}

#[tokio::test]
async fn the_wait_can_time_out_be_interrupted_or_be_left_out() {
    for (wait, millis, interrupted, summaries) in [
        (true, 200, false, &["Timed out waiting for readiness"][..]),
        (true, 120_000, true, &["Interrupted while waiting for readiness"]),
        (false, 120_000, false, &[]),
    ] {
        let mut world = World::new();
        (world.options.wait, world.options.timeout) = (wait, Duration::from_millis(millis));
        let (_, kubernetes) = world.run(&[("web", &world.deployment())]).await;
        let interrupt = async {
            if !interrupted {
                pending::<()>().await;
            }
        };
        let errors = kubernetes.wait_until_ready(interrupt).await;
        assert_eq!(errors.iter().map(|error| &error.summary).collect::<Vec<_>>(), summaries);
    }
}
