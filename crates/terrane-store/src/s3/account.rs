//! From settings to AWS's services, and to the credentials for them.

use std::sync::Arc;

use serde_json::Value as Json;

use super::aws::{self, Service};
use super::chain::Chain;
use super::credentials::CredentialsCache;
use super::profiles::Profiles;
use crate::config::ConfigReader;
use crate::remote::BackendError;

/// What every service that some settings lead to has in common.
pub(super) struct Account<'a> {
    given: ConfigReader<'a>,
    profiles: Profiles,
    client: reqwest::Client,
}

impl<'a> Account<'a> {
    pub(super) async fn of(given: ConfigReader<'a>) -> Result<Self, BackendError> {
        Ok(Self { given, profiles: Profiles::read(given).await?, client: aws::client(given)? })
    }

    pub(super) fn service(&self, name: &'static str) -> Result<Service, BackendError> {
        Service::new(name, self.given, &self.profiles, &self.client)
    }

    pub(super) fn identity(&self) -> Result<Arc<CredentialsCache>, BackendError> {
        let chain = Chain::of(self.given, &self.profiles)?;
        Ok(Arc::new(CredentialsCache::new(chain, self.service("sts"), self.given.host.clone())))
    }
}

/// Secrets Manager, with the credentials that a backend of the same settings would have.
pub(crate) struct SecretsManager {
    service: Service,
    identity: Arc<CredentialsCache>,
}

impl SecretsManager {
    pub(crate) async fn connect(given: ConfigReader<'_>) -> Result<Self, BackendError> {
        let account = Account::of(given).await?;
        Ok(Self { identity: account.identity()?, service: account.service("secretsmanager")? })
    }

    pub(crate) async fn get_secret_value(&self, input: &Json) -> Result<Json, BackendError> {
        self.service.call("secretsmanager.GetSecretValue".into(), "1.1", input, &self.identity.keys().await?).await
    }
}
