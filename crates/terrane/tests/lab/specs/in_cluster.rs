//! Both kinds of resource in one plan, against a real API server.

use harness::cluster::Namespace;
use harness::process::{Running, assert_says};
use serde_json::{Value as Json, json};

use super::{APPLY, NO_CHANGES, PLAN, object, reference, terraform};
use crate::moto::Moto;
use crate::support::sandbox::Sandbox;

#[test]
fn the_example_applies_settles_repairs_prunes_and_is_destroyed() {
    let (moto, admin) = (Moto::start(), Namespace::new());
    let sandbox = Sandbox::beside(&admin);
    let example = include_str!("../../../../../examples/spec/spec.yaml");
    sandbox.write("spec.yaml", example);
    let start = |line: &str| {
        let aws = [
            ("AWS_ACCESS_KEY_ID", "testing"),
            ("AWS_SECRET_ACCESS_KEY", "testing"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
            ("AWS_ENDPOINT_URL", &moto.url),
            // Calls to S3 Control put the account before the host's name.
            ("HTTP_PROXY", &moto.url),
        ];
        Running::of(sandbox.terrane(line).envs(aws))
    };
    let run = |line: &str| start(line).finish().succeeded();
    let kubectl = |line: &str| admin.kubectl(&format!("{line} --namespace shop"), "").succeeded();

    // No Pod runs here, so the test plays the Deployment's controller.
    let mut apply = start(APPLY);
    apply.wait_for("Deployment shop/web: Waiting for");
    let status = json!({"status": {"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "availableReplicas": 2}});
    kubectl(&format!("patch deployment/web --subresource=status --type=merge --patch {status}"));
    let shown = apply.finish().succeeded();

    let password =
        sandbox.attributes("database")["manifest"]["value"]["stringData"]["password"].as_str().unwrap().to_owned();
    assert_eq!(kubectl("get secret/database --template={{.data.password|base64decode}}"), password);
    let bucket = kubectl("get deployment/web --output=jsonpath={..env[0].value}");
    assert_eq!(bucket, sandbox.attributes("assets")["bucket"]);
    assert!(!(shown + &run("show") + &run(NO_CHANGES)).contains(&password));

    kubectl("set image deployment/web web=edited");
    assert_says(
        &run(&format!("{APPLY} -wait=false")),
        &["apps/v1:Deployment:shop:web will be updated", "\"edited\" -> \"nginx:1.29\""],
    );
    run(NO_CHANGES);

    sandbox.write("spec.yaml", example.split("  - id: apps/v1").next().unwrap());
    assert_says(&run(APPLY), &["0 added, 0 changed, 1 destroyed"]);
    assert_eq!(kubectl("get deployments --output=name"), "");

    std::fs::remove_file(sandbox.path("spec.yaml")).unwrap();
    assert_says(&run("destroy -auto-approve"), &["4 destroyed"]);
    assert_eq!((sandbox.resources(), &sandbox.state()["outputs"]), (vec![], &json!({})));
}

#[test]
fn references_go_both_ways_and_see_what_the_server_set() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::beside(&namespace);
    let password = terraform("random_password", "p", json!({"length": 20, "special": false}));
    let service = object(&namespace, "Service", "db", json!({"spec": {"ports": [{"port": 5432}]}}));
    let mut map = object(
        &namespace,
        "ConfigMap",
        "a.b",
        json!({"data": {"password": reference(&password, "result"), "raw": "${x}"}}),
    );
    map["attributes"]["data"]["protocol"] = json!(reference(&service, "spec.ports.0.protocol"));
    let copy = |name, content| terraform("local_file", name, json!({"filename": name, "content": content}));
    let files = [copy("ip", reference(&service, "spec.clusterIP")), copy("secret", reference(&map, "data.password"))];
    sandbox.spec(&[&files[0], &files[1], &map, &service, &password]);

    let shown = sandbox.ok(APPLY) + &sandbox.ok(NO_CHANGES) + &sandbox.ok("show") + &sandbox.ok("plan -destroy");

    assert_eq!(sandbox.read("ip"), namespace.get("service/db").unwrap()["spec"]["clusterIP"]);
    let data = &namespace.get("configmap/a.b").unwrap()["data"];
    assert_eq!(*data, json!({"password": sandbox.read("secret"), "protocol": "TCP", "raw": "${x}"}));
    assert!(!shown.contains(&sandbox.read("secret")), "{shown}");
}

#[test]
fn an_object_whose_id_changes_is_kept() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::beside(&namespace);
    let mut map = object(&namespace, "ConfigMap", "kept", json!({"data": {"a": "b"}}));
    sandbox.spec(&[&map]);
    sandbox.ok(APPLY);
    let uid = || namespace.get("configmap/kept").unwrap()["metadata"]["uid"].clone();
    let before = uid();

    map["id"] = json!(format!("v1:ConfigMap:{}:renamed", namespace.name));
    sandbox.spec(&[&map]);

    assert_says(&sandbox.ok(APPLY), &["has moved to", "0 added, 0 changed, 0 destroyed"]);
    assert_eq!(uid(), before);
}

#[test]
fn the_cluster_is_the_first_of_option_context_environment_and_extension() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::new();
    let good = std::fs::read_to_string(namespace.kubeconfig).unwrap();
    sandbox.write("../good", &good);
    let plan = |option: &str, context: Json, variable: &str, extension: &str| {
        let mut map = object(&namespace, "ConfigMap", "c", json!({}));
        map["extensions"] = json!({"kubeConfig": extension});
        sandbox.write("spec.yaml", &json!({"resources": [map], "context": context}).to_string());
        Running::of(sandbox.terrane(&format!("{PLAN} {option}")).env("KUBECONFIG", variable)).finish()
    };

    plan("-kubeconfig ../good", json!({"KUBECONFIG_CONTENT": "bad"}), "bad", "bad").succeeded();
    plan("", json!({"kubeconfig_content": good, "KUBECONFIG_PATH": "bad"}), "bad", "bad").succeeded();
    plan("", json!({"KUBECONFIG_PATH": "$HOME/good"}), "bad", "bad").succeeded();
    plan("", json!({}), "../good", "bad").succeeded();
    plan("", json!({}), "", "../good").succeeded();
    assert_says(&plan("", json!({}), "", "absent").failed(), &["absent"]);
}

#[test]
fn a_spec_keeps_its_state_where_the_directorys_backend_block_says() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::beside(&namespace);
    let settings =
        format!("secret_suffix = \"spec\"\nnamespace = {:?}\nconfig_path = \"~/.kube/config\"", namespace.name);
    sandbox.write("backend.tf", &format!("terraform {{\n backend \"kubernetes\" {{\n{settings}\n}}\n}}\n"));
    sandbox.spec(&[&object(&namespace, "ConfigMap", "c", json!({}))]);

    assert_says(
        &sandbox.ok(&format!("{APPLY} -json")),
        &[&format!("\"spec_id\":\"v1:ConfigMap:{}:c\"", namespace.name)],
    );

    assert!(namespace.get("secret/tfstate-default-spec").is_some() && !sandbox.path("terraform.tfstate").exists());
    sandbox.ok("destroy -auto-approve");
    assert!(namespace.get("configmap/c").is_none());
}

#[test]
fn the_wait_for_readiness_has_a_timeout_and_taints_nothing() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::beside(&namespace);
    sandbox.spec(&[&object(
        &namespace,
        "Service",
        "web",
        json!({"spec": {"type": "LoadBalancer", "ports": [{"port": 80}]}}),
    )]);

    assert_says(&sandbox.fails(&format!("{APPLY} -timeout=1s")), &["Service", "web"]);

    sandbox.ok(NO_CHANGES);
}

#[test]
fn a_run_without_the_spec_reaches_the_cluster_that_was_chosen() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::new();
    sandbox.write("../first", &std::fs::read_to_string(namespace.kubeconfig).unwrap());
    sandbox.spec(&[&object(&namespace, "ConfigMap", "c", json!({}))]);
    sandbox.ok(&format!("{APPLY} -kubeconfig {}", sandbox.path("../first").display()));

    sandbox.write("settings.tf", "terraform {}");
    assert_says(&sandbox.fails("plan"), &["belongs to a Spec", "-spec"]);
    assert_says(&sandbox.ok("plan -destroy"), &["1 to destroy"]);

    std::fs::rename(sandbox.path("../first"), sandbox.path("../second")).unwrap();
    assert_says(&sandbox.fails("destroy -auto-approve"), &["first"]);
    sandbox.ok(&format!("destroy -auto-approve -kubeconfig {}", sandbox.path("../second").display()));
    assert!(namespace.get("configmap/c").is_none());
}
