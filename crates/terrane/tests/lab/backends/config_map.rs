//! The state in a ConfigMap, as Gardener's controller keeps it.

use harness::cluster::Namespace;
use harness::process::assert_says;
use kube::config::Kubeconfig;
use serde_json::Value as Json;
use terrane_run::store::{Codec, ConfigMapState};
use terrane_run::{Context, Runner};

use crate::support::approver::{module_of, perform};
use crate::support::sandbox::Sandbox;

#[tokio::test]
async fn a_project_keeps_its_state_there_as_plain_json_and_under_a_lock() {
    let (namespace, sandbox) = (Namespace::new(), Sandbox::with(r#"resource "terraform_data" "note" {}"#));
    namespace.kubectl("create configmap app --from-literal other=kept", "").succeeded();
    let cluster = kube::Config::try_from(Kubeconfig::read_from(namespace.kubeconfig).unwrap()).unwrap();
    let place = ConfigMapState::new(cluster.try_into().unwrap(), &namespace.name, "app");
    let runner = Runner::new(Context::new(sandbox.path(""), [("HOME", sandbox.path(""))])).unwrap();
    let project = async || {
        let mut project = module_of(&runner).await;
        project.keep_state_in(place.backend(&Codec::default()).into()).unwrap();
        project
    };
    let contend = async || {
        let refusal = perform(&runner, project().await, async || true).await;
        assert_says(&refusal.to_string(), &["Error acquiring the state lock"]);
        true
    };

    assert_eq!(perform(&runner, project().await, contend).await.to_string(), "");
    runner.shutdown().await;

    let data = &namespace.get("configmap/app").unwrap()["data"];
    let state: Json = serde_json::from_str(data["terraform.tfstate"].as_str().unwrap()).unwrap();
    assert_eq!((&state["resources"][0]["name"], &data["other"]), (&"note".into(), &"kept".into()));
    assert_eq!(namespace.get("configmap/app.journal"), None);
    assert_eq!(namespace.get("lease/app.lock").unwrap()["spec"].get("holderIdentity"), None);
}
