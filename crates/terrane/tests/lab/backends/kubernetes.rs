use harness::cluster::Namespace;
use harness::process::{Running, assert_says};
use serde_json::{Value as Json, json};

use super::{check_fencing, check_locks, check_recovery, check_turns, check_workspaces, holding};
use crate::support::backends::{APPLY, DEAD_ADDRESS, check_unreadable_states, kill, module, pulled};
use crate::support::sandbox::Sandbox;

const KIND: &str = "kubernetes";

pub(super) fn settings(namespace: &Namespace) -> String {
    format!("secret_suffix = \"app\"\nnamespace = {:?}\nconfig_path = {:?}\n", namespace.name, namespace.kubeconfig)
}

fn secrets(namespace: &Namespace) -> String {
    namespace.kubectl("get secrets --output name", "").succeeded().replace("secret/", "")
}

#[test]
fn takes_turns_with_tofu() {
    let namespace = Namespace::new();
    check_turns(KIND, &(settings(&namespace) + "labels = { team = \"blue\" }"));
    let labels = json!({
        "app.kubernetes.io/managed-by": "terraform", "team": "blue",
        "tfstate": "true", "tfstateSecretSuffix": "app", "tfstateWorkspace": "default",
    });
    for object in ["secret/tfstate-default-app", "lease/lock-tfstate-default-app"] {
        assert_eq!(namespace.get(object).unwrap()["metadata"]["labels"], labels);
    }
    assert_eq!(secrets(&namespace), "tfstate-default-app\n");
}

#[test]
fn shares_its_lock_with_tofu() {
    check_locks(KIND, &settings(&Namespace::new()));
}

#[test]
fn shares_workspaces_with_tofu() {
    let namespace = Namespace::new();
    check_workspaces(KIND, &settings(&namespace));
    assert_eq!(namespace.get("lease/lock-tfstate-dev-app"), None);
}

#[test]
fn a_killed_run_is_recovered_and_its_lock_reclaimed() {
    check_recovery(KIND, &settings(&Namespace::new()));
}

#[test]
fn a_run_that_lost_its_lock_stops_writing() {
    check_fencing(KIND, &settings(&Namespace::new()));
}

#[test]
fn a_live_run_and_a_dead_tofu_keep_their_locks_past_the_expiry() {
    let [live, dead] = [(); 2].map(|()| module(KIND, &settings(&Namespace::new())));
    dead.ok("init");
    kill(holding(&dead, "tofu"));
    let holder = holding(&live, "terrane");
    for waiting in [&live, &dead].map(|sandbox| sandbox.start("plan -lock-timeout=35s")) {
        assert_says(&waiting.finish().failed(), &["Error acquiring the state lock"]);
    }
    kill(holder);
}

#[test]
fn refuses_a_state_that_it_cannot_read() {
    let namespace = Namespace::new();
    let scratch = Sandbox::new();
    let put = |state: &str| {
        scratch.write("state", state);
        Running::of(&mut scratch.command("gzip", "--force state")).finish().succeeded();
        namespace.kubectl("delete secret tfstate-default-app --ignore-not-found", "").succeeded();
        let file = scratch.path("state.gz");
        namespace
            .kubectl(&format!("create secret generic tfstate-default-app --from-file=tfstate={}", file.display()), "")
            .succeeded();
    };
    check_unreadable_states(KIND, &settings(&namespace), put, || {
        namespace.get("secrets").unwrap()["items"].to_string()
    });
}

#[test]
fn a_large_state_is_cut_as_terraform_cuts_it() {
    let namespace = Namespace::new();
    let sandbox = module(KIND, &settings(&namespace));
    let noise = "head -c 1200000 /dev/urandom | base64 > noise";
    assert!(sandbox.command("sh", "-c").arg(noise).status().unwrap().success());
    sandbox.write("large.tf", "output \"noise\" {\n value = file(\"noise\")\n sensitive = true\n}");
    let ran = sandbox.run(APPLY);
    assert_says(&(ran.err.clone() + &ran.succeeded()), &["The state takes several Secrets"]);
    assert_eq!(secrets(&namespace), "tfstate-default-app\ntfstate-default-app-part-1\n");
    assert!(sandbox.ok("output -raw noise") == sandbox.read("noise"));

    // What a crash between the two Secrets leaves: the whole copy, and only the first piece of the state.
    for name in ["default-app", "default-app-part-1"] {
        let data = namespace.get(&format!("secret/tfstate-{name}")).unwrap()["data"].take();
        let metadata = json!({ "name": format!("terrane-next-{name}") });
        let copy = json!({ "apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data });
        namespace.kubectl("create --filename -", &copy.to_string()).succeeded();
    }
    namespace.kubectl("delete secret tfstate-default-app-part-1", "").succeeded();
    sandbox.ok("plan -detailed-exitcode");
    assert_eq!(secrets(&namespace), "tfstate-default-app\ntfstate-default-app-part-1\n");

    sandbox.write("large.tf", "");
    sandbox.ok(APPLY);
    assert_eq!(secrets(&namespace), "tfstate-default-app\n");
    sandbox.tofu("plan -detailed-exitcode").succeeded();
}

#[test]
fn connects_by_variables_and_a_credential_program() {
    let namespace = Namespace::new();
    let config: Json =
        serde_json::from_str(&namespace.kubectl("config view --raw --output json", "").succeeded()).unwrap();
    let exec = "exec {\n api_version = \"client.authentication.k8s.io/v1beta1\"\n command = \"sh\"\n\
                args = [\"-c\", \"printenv CREDENTIAL\"]\n}";
    let sandbox = module(KIND, &format!("secret_suffix = \"app\"\n{exec}"));
    let run = |mut command: std::process::Command, credential: &str| {
        command.env("KUBE_HOST", config["clusters"][0]["cluster"]["server"].as_str().unwrap());
        let authority = std::fs::read_to_string(namespace.kubeconfig.with_file_name("tls.crt")).unwrap();
        command.env("KUBE_CLUSTER_CA_CERT_DATA", authority).env("KUBE_NAMESPACE", &namespace.name);
        Running::of(command.env("CREDENTIAL", credential)).finish()
    };
    let error = run(sandbox.terrane(APPLY), "hunter2").failed();
    assert!(error.contains("printed no ExecCredential") && !error.contains("hunter2"), "{error}");

    let status = json!({ "token": config["users"][0]["user"]["token"] });
    let good =
        json!({ "apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": status });
    run(sandbox.terrane(APPLY), &good.to_string()).succeeded();
    assert_eq!(secrets(&namespace), "tfstate-default-app\n");
}

#[test]
fn an_unreachable_cluster_is_an_error() {
    let sandbox = module(KIND, &format!("secret_suffix = \"app\"\nhost = \"http://{DEAD_ADDRESS}\""));
    assert_says(&sandbox.fails(APPLY), &["the Secret default/tfstate-default-app", "cannot be reached"]);
}

#[test]
fn does_without_a_journal_that_its_role_forbids() {
    let namespace = Namespace::new();
    module(KIND, &settings(&namespace)).ok(APPLY);
    let names = "--resource-name=tfstate-default-app --resource-name=lock-tfstate-default-app";
    for line in [
        "create serviceaccount narrow".into(),
        format!("create role narrow --verb=get,update --resource=secrets,leases {names}"),
        format!("create rolebinding narrow --role=narrow --serviceaccount={}:narrow", namespace.name),
    ] {
        namespace.kubectl(&line, "").succeeded();
    }
    let token = namespace.kubectl("create token narrow", "").succeeded();
    let sandbox = module(KIND, &format!("{}token = {:?}", settings(&namespace), token.trim()));
    let ran = sandbox.run(&format!("{APPLY} -var word=narrow"));
    assert_says(&(ran.err.clone() + &ran.succeeded()), &["1 changed", "The state has no journal"]);
    assert_eq!(sandbox.ok("output -raw word"), "narrow");
}

#[test]
fn a_plan_that_deletes_the_namespace_of_its_state_is_refused() {
    let (namespace, other) = (Namespace::new(), Namespace::new());
    let sandbox = module(KIND, &settings(&namespace));
    let mut text = format!("provider \"kubernetes\" {{ config_path = {:?} }}\n", namespace.kubeconfig);
    for (label, name) in [("own", &namespace.name), ("other", &other.name)] {
        text += &format!(
            "resource \"kubernetes_namespace_v1\" {label:?} {{\n metadata {{ name = {name:?} }}\n}}\n\
             import {{\n to = kubernetes_namespace_v1.{label}\n id = {name:?}\n}}\n"
        );
    }
    sandbox.write("namespaces.tf", &text);
    sandbox.ok(APPLY);
    let before = pulled(&sandbox);

    assert_says(
        &sandbox.fails("destroy -auto-approve"),
        &["would delete its own state", "kubernetes_namespace_v1.own"],
    );

    assert_eq!(pulled(&sandbox), before);
    sandbox.ok("plan -destroy -target=kubernetes_namespace_v1.other");
}
