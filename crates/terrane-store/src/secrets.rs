//! Reads secrets from AWS Secrets Manager and Vault. An error says why, and holds neither a secret nor a credential.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::{Client, Url};
use serde_json::{Value as Json, json};
use terrane_model::value::Value;
use terrane_net::Tls;

use crate::remote::web::{self, HttpResponse};
use crate::remote::{BackendError, Retries};
use crate::s3::SecretsManager;
use crate::{BackendConfig, RunEnvironment};

/// Secrets Manager in one region. Its credentials are found once.
pub struct Aws(SecretsManager);

impl Aws {
    /// What is not given comes from the environment.
    pub async fn connect(host: &RunEnvironment, region: Option<&str>, profile: Option<&str>) -> Result<Self, String> {
        let named = [("region", region), ("profile", profile)];
        let named = named.into_iter().filter_map(|(name, text)| Some((name.to_owned(), Value::string(text?))));
        let settings = BackendConfig::new("s3", named.collect()).map_err(|error| error.to_string())?;
        SecretsManager::connect(settings.given(host)).await.map(Self).map_err(|error| error.to_string())
    }

    /// `version` is a stage, `uuid/` followed by an id, or empty for the current one.
    pub async fn read(&self, name: &str, version: &str) -> Result<Vec<u8>, String> {
        let stage = if version.is_empty() { "AWSCURRENT" } else { version };
        let input = match version.strip_prefix("uuid/") {
            Some(id) => json!({ "SecretId": name, "VersionId": id }),
            None => json!({ "SecretId": name, "VersionStage": stage }),
        };
        let output = self.0.get_secret_value(&input).await.map_err(|error| error.to_string())?;
        let text = output["SecretString"].as_str().map(Vec::from);
        let value = text.or_else(|| BASE64_STANDARD.decode(output["SecretBinary"].as_str()?).ok());
        value.ok_or_else(|| "the secret has no value".into())
    }
}

/// One Vault server.
pub struct Vault {
    client: Client,
    server: Url,
    token: String,
    namespace: Option<String>,
}

impl Vault {
    /// Takes the token, the namespace and the CA from the environment.
    pub fn connect(host: &RunEnvironment, server: &str) -> Result<Self, String> {
        let connect = || -> Result<_, BackendError> {
            let token = host.variable(&["VAULT_SERVER_TOKEN", "VAULT_TOKEN"]).ok_or("VAULT_TOKEN is not set")?.into();
            let mut tls = Tls::default();
            if let Some(file) = host.variable(&["VAULT_CACERT"]) {
                tls.trusted = web::certificates("VAULT_CACERT", &host.read(file)?)?;
            }
            let (server, client) = (web::url("server", server)?, web::through(host.proxies(), tls)?);
            let namespace = host.variable(&["VAULT_NAMESPACE"]).map(String::from);
            Ok(Self { client: client.build()?, server, token, namespace })
        };
        connect().map_err(|error| error.to_string())
    }

    /// The secret at `path` of a key/value engine, as a JSON object. Only a `versioned` engine has versions.
    pub async fn read(&self, path: &str, versioned: bool, version: &str) -> Result<Vec<u8>, String> {
        if !versioned && !version.is_empty() {
            return Err("version 1 of the key/value engine keeps no versions".into());
        }
        let response = self.with_retries(path, version).await.map_err(|error| error.to_string())?;
        let data = response.pointer(if versioned { "/data/data" } else { "/data" }).filter(|data| data.is_object());
        data.map(|data| data.to_string().into_bytes()).ok_or_else(|| "the answer holds no secret".into())
    }

    async fn with_retries(&self, path: &str, version: &str) -> Result<Json, BackendError> {
        let mut url = self.server.clone();
        url.path_segments_mut()
            .map_err(|()| "the server's URL has no path")?
            .pop_if_empty()
            .push("v1")
            .extend(path.split('/'));
        if !version.is_empty() {
            url.query_pairs_mut().append_pair("version", version);
        }
        let attempt = || async {
            let mut request = self.client.get(url.clone()).header("x-vault-token", &self.token);
            if let Some(namespace) = &self.namespace {
                request = request.header("x-vault-namespace", namespace);
            }
            let response = HttpResponse::to(request).await?;
            match response.status.as_u16() {
                200 => serde_json::from_slice(&response.body).map_err(|_| "the answer is not JSON".into()),
                404 => Err("it has no such secret".into()),
                _ => Err(response.refusal()),
            }
        };
        Retries::times(2).run(attempt).await
    }
}
