//! The entries of `dynamodb_table`: a state's lock, and the digest of its last write.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::{Value as Json, json};

use super::aws::Service;
use super::credentials::CredentialsCache;
use crate::remote::BackendError;
use crate::remote::lease::{Holder, LockSlot};

pub(super) struct Table {
    pub(super) name: String,
    pub(super) service: Service,
    pub(super) identity: Arc<CredentialsCache>,
}

/// The one text that an item holds beside its key.
pub(super) struct Entry {
    pub(super) table: Arc<Table>,
    pub(super) id: String,
    pub(super) attribute: &'static str,
}

impl Entry {
    async fn call(&self, action: &str, mut input: Json) -> Result<Json, BackendError> {
        let Table { name, service, identity } = &*self.table;
        input["TableName"] = json!(name);
        let target = format!("DynamoDB_20120810.{action}");
        service.call(target, "1.0", &input, &identity.keys().await?).await.map_err(|error| match error {
            BackendError::Conflict => BackendError::Conflict,
            BackendError::Transient(why) => BackendError::Transient(format!("in the DynamoDB table {name}, {why}")),
            other => format!("in the DynamoDB table {name}, {other}").into(),
        })
    }

    fn key(&self) -> Json {
        json!({ "LockID": { "S": self.id } })
    }

    fn item(&self, text: &str) -> Json {
        json!({ "Item": { "LockID": { "S": self.id }, self.attribute: { "S": text } } })
    }

    pub(super) async fn get(&self) -> Result<Option<String>, BackendError> {
        let output = self.call("GetItem", json!({ "Key": self.key(), "ConsistentRead": true })).await?;
        Ok(output.get("Item").map(|item| item[self.attribute]["S"].as_str().unwrap_or_default().into()))
    }

    pub(super) async fn set(&self, text: &str) -> Result<(), BackendError> {
        self.call("PutItem", self.item(text)).await.map(drop)
    }

    pub(super) async fn delete(&self) -> Result<(), BackendError> {
        self.call("DeleteItem", json!({ "Key": self.key() })).await.map(drop)
    }
}

fn only_over(holder: Option<&Holder>, mut input: Json) -> Json {
    input["ConditionExpression"] = json!(holder.map_or("attribute_not_exists(LockID)", |_| "Info = :info"));
    if let Some(holder) = holder {
        input["ExpressionAttributeValues"] = json!({ ":info": { "S": holder.version } });
    }
    input
}

#[async_trait]
impl LockSlot for Entry {
    async fn holder(&self) -> Result<Option<Holder>, BackendError> {
        Ok(self
            .get()
            .await?
            .map(|note| Holder { info: serde_json::from_str(&note).unwrap_or_default(), version: note }))
    }

    async fn fill(&self, _: &str, note: &str, over: Option<&Holder>) -> Result<(), BackendError> {
        self.call("PutItem", only_over(over, self.item(note))).await.map(drop)
    }

    async fn clear(&self, holder: &Holder) -> Result<(), BackendError> {
        self.call("DeleteItem", only_over(Some(holder), json!({ "Key": self.key() }))).await.map(drop)
    }
}
