//! Kusion Specs, through the same engine as modules.

mod adoption;
mod failures_and_dependencies;
mod in_cluster;
mod secret_stores;
mod terraform;

use harness::cluster::Namespace;
use serde_json::{Value as Json, json};

use crate::support::sandbox::Sandbox;

const APPLY: &str = "apply -spec spec.yaml -auto-approve";
const PLAN: &str = "plan -spec spec.yaml";
const NO_CHANGES: &str = "plan -spec spec.yaml -detailed-exitcode";

/// A resource of one of the lab's small providers. Its id is `hashicorp:PROVIDER:KIND:NAME`.
fn terraform(kind: &str, name: &str, attributes: Json) -> Json {
    let provider = kind.split('_').next().unwrap();
    let versions = json!({"aws": "6.46.0", "local": "2.9.0", "null": "3.3.0", "random": "3.9.0", "time": "0.14.0", "tls": "4.3.0"});
    let source = format!("registry.terraform.io/hashicorp/{provider}/{}", versions[provider].as_str().unwrap());
    json!({
        "id": format!("hashicorp:{provider}:{kind}:{name}"),
        "type": "Terraform",
        "attributes": attributes,
        "extensions": {"provider": source, "resourceType": kind},
    })
}

/// An object of the core group. `body` has its keys other than `apiVersion`, `kind` and `metadata`.
fn object(namespace: &Namespace, kind: &str, name: &str, mut body: Json) -> Json {
    (body["apiVersion"], body["kind"]) = (json!("v1"), json!(kind));
    body["metadata"] = json!({"name": name, "namespace": namespace.name});
    json!({"id": format!("v1:{kind}:{}:{name}", namespace.name), "type": "Kubernetes", "attributes": body})
}

fn after(mut resource: Json, other: &Json) -> Json {
    resource["dependsOn"] = json!([other["id"]]);
    resource
}

fn reference(resource: &Json, keys: &str) -> String {
    format!("$kusion_path.{}.{keys}", resource["id"].as_str().unwrap())
}

impl Sandbox {
    fn spec(&self, resources: &[&Json]) {
        self.write("spec.yaml", &format!("{:#}", json!({"resources": resources})));
    }

    /// A directory whose user has the cluster in `~/.kube/config`.
    fn beside(namespace: &Namespace) -> Self {
        let sandbox = Self::new();
        sandbox.write("../.kube/config", &std::fs::read_to_string(namespace.kubeconfig).unwrap());
        sandbox
    }

    /// The stored attributes of the resource whose id ends in `name`.
    fn attributes(&self, name: &str) -> Json {
        let state = self.state();
        let mut all = state["resources"].as_array().unwrap().iter();
        all.find(|it| it["name"].as_str().unwrap().ends_with(&format!("--{name}"))).unwrap()["instances"][0]["attributes"].clone()
    }
}
