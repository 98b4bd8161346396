//! A kubeconfig for the cluster that this process is in, for a run to use as its service account.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde_json::json;

pub(super) fn kubeconfig(cluster: &kube::Config, user: impl Serialize, namespace: &str) -> String {
    let pem = |der: &Vec<u8>| {
        let text = BASE64_STANDARD.encode(der);
        let lines: Vec<_> = text.as_bytes().chunks(64).map(String::from_utf8_lossy).collect();
        format!("-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n", lines.join("\n"))
    };
    let authority =
        cluster.root_cert.as_ref().map(|all| BASE64_STANDARD.encode(all.iter().map(pem).collect::<String>()));
    let server = json!({
        "server": cluster.cluster_url.to_string(),
        "certificate-authority": cluster.root_cert_file.as_ref().filter(|_| authority.is_none()),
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
