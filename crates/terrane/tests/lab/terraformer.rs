//! The Terraformer layer as a library, for a purpose and a module that have nothing to do with OpenStack.

use std::sync::Arc;

use harness::cluster::Namespace;
use kube::config::Kubeconfig;
use serde_json::{from_value, json};
use terrane_operator::execution::{ExecutorSettings, Executors, Goal, InProcessSettings, JobSettings, Outcome};
use terrane_operator::infrastructure::Infrastructure;
use terrane_operator::terraformer::{Module, Terraformer};

use crate::support::sandbox::Sandbox;

const MODULE: &str = r#"
    variable "word" {}
    variable "TOKEN" { sensitive = true }
    resource "terraform_data" "note" { input = "${var.word} ${nonsensitive(length(var.TOKEN))}" }
    output "note" { value = terraform_data.note.output }
"#;

#[tokio::test]
async fn one_with_credentials_applies_and_one_without_cleans_up() {
    let (namespace, sandbox) = (Namespace::new(), Sandbox::new());
    namespace.kubectl("create secret generic cloud --from-literal token=hunter2", "").succeeded();
    let cluster = kube::Config::try_from(Kubeconfig::read_from(namespace.kubeconfig).unwrap()).unwrap();
    let client = kube::Client::try_from(cluster.clone()).unwrap();
    let settings = ExecutorSettings::new(InProcessSettings::new(sandbox.path("")), JobSettings::default());
    let executors = Arc::new(Executors::new(client.clone(), cluster, settings));
    let infra: Infrastructure =
        from_value(json!({"metadata": {"namespace": namespace.name, "name": "a"}, "spec": {}})).unwrap();
    let without = Terraformer::new(client, executors, "dns", &infra);
    let variable = |source| [from_value(json!({"name": "TF_VAR_TOKEN", "valueFrom": source})).unwrap()];
    let with = without.clone().with_environment(variable(json!({"secretKeyRef": {"name": "cloud", "key": "token"}})));
    let mut module = Module::new([("main.tf".into(), MODULE.into())].into());
    module.variables.insert("word".into(), "${not a template}".into());
    assert!(without.is_state_empty().await.unwrap());

    let report = with.unwrap().run(&module, Goal::Apply).await.unwrap();

    assert!(matches!(report.outcome, Outcome::Converged(changes) if changes.add == 1), "{:?}", report.outcome);
    let state = without.decode(&without.final_state().await.unwrap()).unwrap();
    assert_eq!(state.outputs["note"].value.as_str(), Some("${not a template} 7"));
    assert_eq!(namespace.get("configmap/a.dns.tf-config").unwrap()["data"]["main.tf"], MODULE);
    assert!(!without.is_state_empty().await.unwrap());

    without.clean_up().await.unwrap();

    let left = namespace.kubectl("get configmaps,secrets,leases --output name", "").succeeded();
    assert!(!left.contains("a.dns"), "{left}");
    assert!(without.with_environment(variable(json!({"fieldRef": {"fieldPath": "metadata.name"}}))).is_err());
}
