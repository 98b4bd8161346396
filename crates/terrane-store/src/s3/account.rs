//! Makes the clients of AWS's services, and their credentials, from a backend's settings.

use std::sync::Arc;

use serde_json::Value as Json;

use super::aws::{self, Service};
use super::chain::Chain;
use super::credentials::CredentialsCache;
use super::profiles::Profiles;
use crate::config::ConfigReader;
use crate::remote::BackendError;

/// What all the services of one backend share: its settings, the user's profiles and an HTTP client.
pub(super) struct Account<'a> {
    config: ConfigReader<'a>,
    profiles: Profiles,
    client: reqwest::Client,
}

impl<'a> Account<'a> {
    pub(super) async fn of(config: ConfigReader<'a>) -> Result<Self, BackendError> {
        let profiles = Profiles::read(config).await?;
        Ok(Self { config, profiles, client: aws::client(config, config.flag("insecure", &[])?)? })
    }

    /// The client for the service that AWS calls `name`, such as `s3`.
    pub(super) fn service(&self, name: &'static str) -> Result<Service, BackendError> {
        Service::new(name, self.config, &self.profiles, &self.client)
    }

    /// The source of the credentials. None are fetched yet.
    pub(super) fn credentials(&self) -> Result<Arc<CredentialsCache>, BackendError> {
        let chain = Chain::of(self.config, &self.profiles)?;
        Ok(Arc::new(CredentialsCache::new(chain, self.service("sts"), self.config.run.clone())))
    }
}

/// Secrets Manager, with the credentials that a backend of the same settings would have.
pub(crate) struct SecretsManager {
    service: Service,
    credentials: Arc<CredentialsCache>,
}

impl SecretsManager {
    pub(crate) async fn connect(config: ConfigReader<'_>) -> Result<Self, BackendError> {
        let account = Account::of(config).await?;
        Ok(Self { credentials: account.credentials()?, service: account.service("secretsmanager")? })
    }

    pub(crate) async fn get_secret_value(&self, input: &Json) -> Result<Json, BackendError> {
        self.service.call("secretsmanager.GetSecretValue".into(), "1.1", input, &self.credentials.get().await?).await
    }
}
