//! Reads secrets from AWS Secrets Manager and Vault. An error says why, and holds neither a secret nor a credential.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value as Json, json};
use terrane_model::value::Value;

use crate::remote::web::{self, Answer, Proxies};
use crate::remote::{Fault, Retries};
use crate::{Host, Settings, s3};

/// `version` is a stage, `uuid/` followed by an id, or empty for the current one.
pub async fn from_aws(
    host: &Host,
    region: Option<&str>,
    profile: Option<&str>,
    name: &str,
    version: &str,
) -> Result<Vec<u8>, String> {
    let named = [("region", region), ("profile", profile)];
    let named = named.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Value::string(text?))));
    let settings = Settings::new("s3", named.collect()).map_err(|error| error.to_string())?;
    let input = match version.strip_prefix("uuid/") {
        Some(id) => json!({ "SecretId": name, "VersionId": id }),
        None => json!({ "SecretId": name, "VersionStage": if version.is_empty() { "AWSCURRENT" } else { version } }),
    };
    let output = s3::get_secret_value(settings.given(host), &input).await.map_err(|fault| fault.to_string())?;
    let text = output["SecretString"].as_str().map(Vec::from);
    let value = text.or_else(|| BASE64_STANDARD.decode(output["SecretBinary"].as_str()?).ok());
    value.ok_or_else(|| "the secret has no value".into())
}

/// The secret at `path` of a key/value engine, as a JSON object. Only a `versioned` engine has versions.
pub async fn from_vault(
    host: &Host,
    server: &str,
    path: &str,
    versioned: bool,
    version: &str,
) -> Result<Vec<u8>, String> {
    if !versioned && !version.is_empty() {
        return Err("version 1 of the key/value engine keeps no versions".into());
    }
    let answer = ask_vault(host, server, path, version).await.map_err(|fault| fault.to_string())?;
    let data = answer.pointer(if versioned { "/data/data" } else { "/data" }).filter(|data| data.is_object());
    data.map(|data| data.to_string().into_bytes()).ok_or_else(|| "the answer holds no secret".into())
}

async fn ask_vault(host: &Host, server: &str, path: &str, version: &str) -> Result<Json, Fault> {
    let token = host.variable(&["VAULT_SERVER_TOKEN", "VAULT_TOKEN"]).ok_or("VAULT_TOKEN is not set")?;
    let mut url = web::url("server", server)?;
    url.path_segments_mut()
        .map_err(|()| "the server's URL has no path")?
        .pop_if_empty()
        .push("v1")
        .extend(path.split('/'));
    if !version.is_empty() {
        url.query_pairs_mut().append_pair("version", version);
    }
    let mut client = Proxies::of(host).client()?;
    if let Some(file) = host.variable(&["VAULT_CACERT"]) {
        client = client.tls_certs_merge(web::certificates("VAULT_CACERT", &host.read(file)?)?);
    }
    let client = client.build()?;
    let attempt = || async {
        let mut request = client.get(url.clone()).header("x-vault-token", token);
        if let Some(namespace) = host.variable(&["VAULT_NAMESPACE"]) {
            request = request.header("x-vault-namespace", namespace);
        }
        let answer = Answer::to(request).await?;
        match answer.status.as_u16() {
            200 => serde_json::from_slice(&answer.body).map_err(|_| "the answer is not JSON".into()),
            404 => Err("it has no such secret".into()),
            _ => Err(answer.refusal()),
        }
    };
    Retries::times(2).run(attempt).await
}
