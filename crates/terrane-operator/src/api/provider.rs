//! The kind `Provider`.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Condition;

/// A cloud, and how to log in to it.
#[derive(Clone, Debug, CustomResource, JsonSchema, Serialize, Deserialize)]
#[kube(
    group = "terraform.core.oam.dev",
    version = "v1beta1",
    kind = "Provider",
    namespaced,
    status = "ProviderStatus",
    doc = "Credentials for a cloud, which Configurations share.",
    printcolumn = r#"{"name": "STATE", "type": "string", "jsonPath": ".status.state"}"#,
    printcolumn = r#"{"name": "AGE", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "MESSAGE", "type": "string", "jsonPath": ".status.message", "priority": 1}"#
)]
pub(crate) struct ProviderSpec {
    /// The format of the credentials: alibaba, aws, azure, baidu, custom, ec, gcp, huawei, tencent, ucloud or vsphere.
    pub(crate) provider: String,
    /// The region of Configurations that name none.
    pub(crate) region: Option<String>,
    /// Where the credentials come from.
    pub(crate) credentials: Credentials,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Credentials {
    /// Secret, or InjectedIdentity for the identity of each run's Pod. The others are not supported.
    pub(crate) source: CredentialsSource,
    /// For the source Secret: the entry that has the credentials, as a YAML map.
    pub(crate) secret_ref: Option<SecretKeyRef>,
}

#[derive(Clone, Copy, Debug, PartialEq, JsonSchema, Serialize, Deserialize)]
pub(crate) enum CredentialsSource {
    None,
    Secret,
    InjectedIdentity,
    Environment,
    Filesystem,
}

#[derive(Clone, Debug, JsonSchema, Serialize, Deserialize)]
pub(crate) struct SecretKeyRef {
    /// The Secret's name.
    pub(crate) name: String,
    /// The Secret's namespace, if not the Provider's.
    pub(crate) namespace: Option<String>,
    /// The entry's key.
    pub(crate) key: String,
}

/// Whether the credentials can be read. They are not tried against the cloud.
#[derive(Clone, Debug, Default, PartialEq, JsonSchema, Serialize, Deserialize)]
pub(crate) struct ProviderStatus {
    /// ready or ProviderNotReady.
    pub(crate) state: Option<String>,
    /// Why it is not ready.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) message: Option<String>,
    /// Ready.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) conditions: Vec<Condition>,
}
