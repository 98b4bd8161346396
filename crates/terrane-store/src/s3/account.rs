//! From settings to AWS's services, and to the credentials for them.

use std::sync::Arc;

use serde_json::Value as Json;

use super::aws::{self, Service};
use super::chain::Chain;
use super::credentials::Identity;
use super::profiles::Profiles;
use crate::remote::Fault;
use crate::settings::Given;

/// What every service that some settings lead to has in common.
pub(super) struct Account<'a> {
    given: Given<'a>,
    profiles: Profiles,
    client: reqwest::Client,
}

impl<'a> Account<'a> {
    pub(super) async fn of(given: Given<'a>) -> Result<Self, Fault> {
        Ok(Self { given, profiles: Profiles::read(given).await?, client: aws::client(given)? })
    }

    pub(super) fn service(&self, name: &'static str) -> Result<Service, Fault> {
        Service::new(name, self.given, &self.profiles, &self.client)
    }

    pub(super) fn identity(&self) -> Result<Arc<Identity>, Fault> {
        let chain = Chain::of(self.given, &self.profiles)?;
        Ok(Arc::new(Identity::new(chain, self.service("sts"), self.given.host.clone())))
    }
}

/// Secrets Manager, with the credentials that a backend of the same settings would have.
pub(crate) struct SecretsManager {
    service: Service,
    identity: Arc<Identity>,
}

impl SecretsManager {
    pub(crate) async fn connect(given: Given<'_>) -> Result<Self, Fault> {
        let account = Account::of(given).await?;
        Ok(Self { identity: account.identity()?, service: account.service("secretsmanager")? })
    }

    pub(crate) async fn get_secret_value(&self, input: &Json) -> Result<Json, Fault> {
        self.service.call("secretsmanager.GetSecretValue".into(), "1.1", input, &self.identity.keys().await?).await
    }
}
