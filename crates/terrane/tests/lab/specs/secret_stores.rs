//! `ref://` references, in the fake store, a real Vault and a mock of Secrets Manager.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use base64::prelude::{BASE64_STANDARD, Engine};
use harness::cluster::Namespace;
use harness::ports::free_address;
use harness::process::{Ran, Running, assert_says};
use serde_json::{Value as Json, json};

use super::{APPLY, object, terraform};
use crate::moto::Moto;
use crate::support::sandbox::Sandbox;

/// Applies a Secret whose one value is `reference`. If that works, the output is the value that the cluster got.
fn resolve(store: &Json, reference: &str, environment: &[(&str, &str)]) -> Ran {
    let namespace = Namespace::new();
    let sandbox = Sandbox::beside(&namespace);
    let secret = object(&namespace, "Secret", "s", json!({"data": {"key": BASE64_STANDARD.encode(reference)}}));
    let bystander = terraform("local_file", "f", json!({"filename": "made", "content": ""}));
    sandbox.write(
        "spec.yaml",
        &format!("{:#}", json!({"resources": [secret, bystander], "secretStore": {"provider": store}})),
    );

    let mut ran = Running::of(sandbox.terrane(APPLY).envs(environment.iter().copied())).finish();

    assert_eq!(sandbox.path("made").exists(), ran.code == Some(0), "a failed lookup must change nothing: {ran:?}");
    assert!(!ran.out.contains("marker") && !ran.out.contains(&BASE64_STANDARD.encode("marker")), "{}", ran.out);
    if let Some(secret) = namespace.get("secret/s") {
        ran.out = String::from_utf8(BASE64_STANDARD.decode(secret["data"]["key"].as_str().unwrap()).unwrap()).unwrap();
    }
    ran
}

#[test]
fn the_fake_store_matches_key_and_version() {
    let data = json!([{"key": "db", "value": r#"{"a": {"b": "marker1"}}"#}, {"key": "db", "value": "marker2", "version": "2"}]);
    let store = json!({"fake": {"data": data}});

    assert_eq!(resolve(&store, "ref://db/a.b", &[]).succeeded(), "marker1");
    assert_eq!(resolve(&store, "ref://db?version=2", &[]).succeeded(), "marker2");
    assert_says(&resolve(&store, "ref://db?version=3", &[]).failed(), &["ref://db?version=3", "spec.yaml line"]);
    assert_says(&resolve(&store, "ref://db/absent", &[]).failed(), &["no property \"absent\""]);
}

#[test]
fn a_reference_that_cannot_be_looked_up_is_never_written_out() {
    assert_says(
        &resolve(&json!({"alicloud": {"region": "r"}}), "ref://db/a", &[]).failed(),
        &["alicloud", "does not support"],
    );
    assert_says(&resolve(&Json::Null, "ref://db/a", &[]).failed(), &["no secretStore"]);
}

#[test]
fn the_kubeconfig_itself_can_be_a_secret() {
    let namespace = Namespace::new();
    let sandbox = Sandbox::new();
    let data = json!([{"key": "cluster", "value": std::fs::read_to_string(namespace.kubeconfig).unwrap()}]);
    let spec = json!({
        "resources": [object(&namespace, "ConfigMap", "c", json!({}))],
        "context": {"KUBECONFIG_CONTENT": "ref://cluster"},
        "secretStore": {"provider": {"fake": {"data": data}}},
    });
    sandbox.write("spec.yaml", &spec.to_string());

    sandbox.ok(APPLY);
    assert!(namespace.get("configmap/c").is_some());
    sandbox.ok("destroy -auto-approve");
    assert!(namespace.get("configmap/c").is_none());
}

struct Vault(Child);

impl Drop for Vault {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

#[test]
fn vault_serves_both_versions_of_its_engine() {
    let home = Sandbox::new();
    let address = free_address();
    let mut server =
        home.command("vault", &format!("server -dev -dev-root-token-id=root -dev-listen-address={address}"));
    let mut vault = Vault(server.stderr(Stdio::null()).spawn().unwrap());
    let mut log = BufReader::new(vault.0.stdout.take().unwrap()).lines().map_while(Result::ok);
    assert!(log.any(|line| line.contains("Root Token")));
    let url = format!("http://{address}");
    for line in [
        "secrets enable -path=old -version=1 kv",
        "kv put old/app password=marker0",
        "kv put secret/team/app password=marker1",
        "kv put secret/team/app password=marker2",
    ] {
        Running::of(home.command("vault", line).env("VAULT_ADDR", &url)).finish().succeeded();
    }
    let (new, token) =
        (json!({"vault": {"server": url, "path": "secret", "version": "v2"}}), [("VAULT_TOKEN", "root")]);

    assert_eq!(resolve(&new, "ref://team/app/password", &token).succeeded(), "marker2");
    assert_eq!(resolve(&new, "ref://team/app/password?version=1", &token).succeeded(), "marker1");
    assert_eq!(resolve(&json!({"vault": {"server": url}}), "ref://old/app/password", &token).succeeded(), "marker0");
    assert_says(&resolve(&new, "ref://absent/password", &token).failed(), &["no such secret"]);
    assert_says(&resolve(&new, "ref://team/app/password", &[("VAULT_TOKEN", "wrong")]).failed(), &["403"]);
}

#[test]
fn secrets_manager_serves_the_current_version_or_a_stage() {
    let moto = Moto::start();
    let ask = |action: &str, input: Json| {
        let mut curl = Sandbox::new().command("curl", &format!("--silent --fail {} --data {input}", moto.url));
        let signed_for =
            "Authorization: AWS4-HMAC-SHA256 Credential=testing/20260101/eu-west-1/secretsmanager/aws4_request";
        curl.current_dir("/").args(["-H", signed_for, "-H", "Content-Type: application/x-amz-json-1.1"]);
        Running::of(curl.args(["-H", &format!("X-Amz-Target: secretsmanager.{action}")])).finish().succeeded();
    };
    ask("CreateSecret", json!({"Name": "team/db", "SecretString": r#"{"password":"marker1"}"#}));
    ask("PutSecretValue", json!({"SecretId": "team/db", "SecretString": r#"{"password":"marker2"}"#}));
    let store = json!({"aws": {"region": "eu-west-1"}});
    let environment =
        [("AWS_ACCESS_KEY_ID", "testing"), ("AWS_SECRET_ACCESS_KEY", "testing"), ("AWS_ENDPOINT_URL", &moto.url)];

    assert_eq!(resolve(&store, "ref://team/db/password", &environment).succeeded(), "marker2");
    assert_eq!(resolve(&store, "ref://team/db/password?version=AWSPREVIOUS", &environment).succeeded(), "marker1");
    assert_says(&resolve(&store, "ref://absent", &environment).failed(), &["ResourceNotFoundException"]);
}
