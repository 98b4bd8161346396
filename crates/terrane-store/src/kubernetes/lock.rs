//! The Lease that locks a state. It is free while it has no holder, and stays when it is released.

use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{ObjectMeta, PostParams};
use kube::{Api, ResourceExt};

use super::connection::with_retries;
use crate::LockInfo;
use crate::remote::BackendError;
use crate::remote::lease::{Holder, LockSlot};

const NOTE: &str = "app.terraform.io/lock-info";

pub(super) struct LeaseSlot {
    pub(super) leases: Api<Lease>,
    /// The name, and the labels that a new one gets.
    pub(super) metadata: ObjectMeta,
}

fn holder_of(lease: &Lease) -> Option<Holder> {
    let id = lease.spec.as_ref()?.holder_identity.clone()?;
    let note = lease.annotations().get(NOTE).and_then(|note| serde_json::from_str::<LockInfo>(note).ok());
    let info = note.filter(|info| info.id == id).unwrap_or(LockInfo { id, ..LockInfo::default() });
    Some(Holder { info, version: lease.resource_version().unwrap_or_default() })
}

impl LeaseSlot {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Hands the Lease from `over` to the id and the note in `to`.
    async fn hand(&self, over: Option<&Holder>, to: Option<(&str, &str)>) -> Result<(), BackendError> {
        let found = with_retries(|| self.leases.get_opt(self.name())).await?;
        if found.as_ref().and_then(holder_of).map(|holder| holder.version).as_ref() != over.map(|it| &it.version) {
            return Err(BackendError::Conflict);
        }
        let exists = found.is_some();
        let mut lease = found.unwrap_or_else(|| Lease { metadata: self.metadata.clone(), spec: None });
        lease.spec.get_or_insert_default().holder_identity = to.map(|(id, _)| id.into());
        match to {
            Some((_, note)) => lease.annotations_mut().insert(NOTE.into(), note.into()),
            None => lease.annotations_mut().remove(NOTE),
        };
        let options = PostParams::default();
        match exists {
            true => with_retries(|| self.leases.replace(self.name(), &options, &lease)).await.map(drop),
            false => with_retries(|| self.leases.create(&options, &lease)).await.map(drop),
        }
    }
}

#[async_trait]
impl LockSlot for LeaseSlot {
    async fn holder(&self) -> Result<Option<Holder>, BackendError> {
        Ok(with_retries(|| self.leases.get_opt(self.name())).await?.as_ref().and_then(holder_of))
    }

    async fn fill(&self, id: &str, note: &str, over: Option<&Holder>) -> Result<(), BackendError> {
        self.hand(over, Some((id, note))).await
    }

    async fn clear(&self, holder: &Holder) -> Result<(), BackendError> {
        self.hand(Some(holder), None).await
    }
}
