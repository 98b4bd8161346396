//! Kubernetes objects beside a provider's resources, on a real API server.

use generated_random::Password;
use harness::cluster::Namespace;
use harness::process::assert_says;
use terrane_sdk::prelude::*;

use crate::support::{Sandbox, note};

fn object(namespace: &str, kind: &str, name: &str, (key, body): (&str, Output<Json>)) -> Output<Json> {
    let metadata = value!({ "name": name, "namespace": namespace });
    value!({ "manifest": { "apiVersion": "v1", "kind": kind, "metadata": metadata, key: body } })
}

#[tokio::test]
async fn objects_go_into_a_cluster_whose_kubeconfig_the_same_run_makes() -> Result<()> {
    let (sandbox, namespace) = (Sandbox::new(), Namespace::new());
    let (name, kubeconfig) = (namespace.name.clone(), std::fs::read_to_string(namespace.kubeconfig)?);
    let stack = sandbox.stack(move |cx| {
        let cluster = note(cx, "cluster", Output::secret(&kubeconfig), Options::new());
        cx.provider(Plugin::KUBERNETES, value!({ "kubeconfig_content": cluster.get("output") }));
        let password = Password::builder(12).special(false).register(cx, "db").result();
        let data = value!({ "password": password, "user": "plain-marker" });
        let secret = cx.resource("kubernetes_object", "db", object(&name, "Secret", "db", ("stringData", data)));
        let data = value!({ "uid": secret.get("object").get("metadata").get("uid") });
        cx.resource("kubernetes_object", "app", object(&name, "ConfigMap", "app", ("data", data)));
    });

    let up = stack.up().await?;

    let secret = namespace.get("secret/db").unwrap();
    assert_eq!(namespace.get("configmap/app").unwrap()["data"]["uid"], secret["metadata"]["uid"]);
    assert_eq!(secret["data"]["password"].as_str().unwrap().len(), 16);
    assert!(up.diff.contains("user") && !format!("{up:?}").contains("plain-marker"));
    assert_says(&stack.preview().await?.diff, &["No changes"]);
    let blind = stack.preview().replace("terraform_data.cluster").await.unwrap_err();
    assert_says(&blind.to_string(), &["The plan replaces terraform_data.cluster", "allow_deferral"]);
    // The new cluster is the old one, so the second round finds the objects there.
    let replaced = stack.up().replace("terraform_data.cluster").await?;
    assert_eq!((replaced.tally.add, replaced.tally.destroy), (1, 1));
    assert_eq!(namespace.get("secret/db").unwrap()["metadata"]["uid"], secret["metadata"]["uid"]);

    stack.destroy().await?;
    assert_eq!((namespace.get("secret/db"), namespace.get("configmap/app")), (None, None));
    Ok(())
}

#[tokio::test]
async fn the_stacks_own_kubeconfig_variable_serves_even_after_the_last_object_has_left() -> Result<()> {
    let (sandbox, namespace) = (Sandbox::new(), Namespace::new());
    let name = namespace.name.clone();
    let with = sandbox.stack(move |cx| {
        cx.resource("kubernetes_object", "a", object(&name, "ConfigMap", "a", ("data", value!({}))));
    });

    with.env("KUBECONFIG", namespace.kubeconfig).up().await?;
    assert!(namespace.get("configmap/a").is_some());
    sandbox.stack(|_| {}).env("KUBECONFIG", namespace.kubeconfig).up().await?;
    assert_eq!(namespace.get("configmap/a"), None);
    Ok(())
}

#[tokio::test]
async fn a_state_whose_objects_are_elsewhere_is_refused_until_it_is_moved() -> Result<()> {
    let (sandbox, namespace) = (Sandbox::new(), Namespace::new());
    let name = namespace.name.clone();
    let stack = sandbox.stack(move |cx| {
        cx.resource("kubernetes_object", "a", object(&name, "ConfigMap", "a", ("data", value!({ "by": "us" }))));
    });
    let stack = stack.env("KUBECONFIG", namespace.kubeconfig);
    stack.up().await?;
    // To a state without notes on its cluster, one in which the object has another UID is another.
    let mut state: Json = std::fs::read_to_string(sandbox.path("terraform.tfstate"))?.parse()?;
    state["resources"][0]["instances"][0]["private"] = "".into();
    std::fs::write(sandbox.path("terraform.tfstate"), state.to_string())?;
    namespace.kubectl("delete configmap a", "").succeeded();
    namespace.kubectl("create configmap a --from-literal other=1", "").succeeded();

    assert_says(&stack.destroy().await.unwrap_err().to_string(), &["belongs to another cluster"]);
    assert_eq!(sandbox.stored(), ["a"]);

    assert_says(&stack.clone().move_cluster().up().await?.diff, &["adopted", "1 to import"]);
    assert_says(&stack.preview().await?.diff, &["No changes"]);
    Ok(())
}
