//! The state in a ConfigMap, as Gardener's controller keeps it.

use harness::cluster::Namespace;
use harness::process::assert_says;
use kube::config::Kubeconfig;
use serde_json::Value as Json;
use terrane_run::model::PlanOptions;
use terrane_run::store::ConfigMapState;
use terrane_run::{Context, Input, Locking, Runner};

use crate::support::sandbox::Sandbox;

#[tokio::test]
async fn a_project_keeps_its_state_there_as_plain_json_and_under_a_lock() {
    let (namespace, sandbox) = (Namespace::new(), Sandbox::with(r#"resource "terraform_data" "note" {}"#));
    namespace.kubectl("create configmap app --from-literal other=kept", "").succeeded();
    let cluster = kube::Config::try_from(Kubeconfig::read_from(namespace.kubeconfig).unwrap()).unwrap();
    let place = ConfigMapState::new(cluster.try_into().unwrap(), &namespace.name, "app");
    let runner = Runner::new(Context::new(sandbox.path(""), [("HOME", sandbox.path(""))])).unwrap();
    let begin = async || {
        let mut project = runner.load(Input::Module(Vec::new())).await.unwrap();
        project.keep_state_in(place.backend().into()).unwrap();
        runner.begin(project, Locking::default()).await
    };

    let mut run = begin().await.unwrap();
    assert_says(&begin().await.err().unwrap().to_string(), &["Error acquiring the state lock"]);
    let plan = run.plan(&PlanOptions::default()).await.value.unwrap();
    assert_eq!(run.apply(&plan).await.tally.add, 1);
    assert!(run.finish().await.is_empty());
    runner.shutdown().await;

    let data = &namespace.get("configmap/app").unwrap()["data"];
    let state: Json = serde_json::from_str(data["terraform.tfstate"].as_str().unwrap()).unwrap();
    assert_eq!((&state["resources"][0]["name"], &data["other"]), (&"note".into(), &"kept".into()));
    assert_eq!(namespace.get("configmap/app.journal"), None);
    assert_eq!(namespace.get("lease/app.lock").unwrap()["spec"].get("holderIdentity"), None);
}
