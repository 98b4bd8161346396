//! A kubeconfig for the cluster that this process is in, for a run to use as its service account.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::authentication::v1::TokenRequest;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::api::PostParams;
use serde::Serialize;
use serde_json::json;

use crate::Error;
use crate::objects::{Objects, manifest};

/// A token of the account `name`, which lasts for `life` at most.
pub(super) async fn token(
    accounts: &Objects<ServiceAccount>,
    name: &str,
    life: Duration,
) -> Result<Option<String>, Error> {
    let request: TokenRequest = manifest(json!({ "spec": { "audiences": [], "expirationSeconds": life.as_secs() } }))?;
    let granted = accounts
        .ask("get a token of", name, accounts.api.create_token_request(name, &PostParams::default(), &request))
        .await?;
    Ok(granted.status.map(|status| status.token))
}

/// The text of a kubeconfig that reaches `cluster` as `user`.
pub(super) fn kubeconfig(cluster: &kube::Config, user: impl Serialize, namespace: &str) -> String {
    let pem = |der: &Vec<u8>| {
        let text = BASE64_STANDARD.encode(der);
        let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    };
    let authority =
        cluster.root_cert.as_ref().map(|all| BASE64_STANDARD.encode(all.iter().map(pem).collect::<String>()));
    let authority_file = if authority.is_none() { cluster.root_cert_file.as_ref() } else { None };
    let server = json!({
        "server": cluster.cluster_url.to_string(),
        "certificate-authority": authority_file,
        "certificate-authority-data": authority,
        "insecure-skip-tls-verify": cluster.accept_invalid_certs,
        "tls-server-name": cluster.tls_server_name,
    });
    let kubeconfig = json!({
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "run",
        "contexts": [{ "name": "run", "context": { "cluster": "run", "user": "run", "namespace": namespace } }],
        "clusters": [{ "name": "run", "cluster": server }],
        "users": [{ "name": "run", "user": user }],
    });
    kubeconfig.to_string()
}
