//! The Lease that locks a state. It is free while it has no holder, and stays when it is released.

use async_trait::async_trait;
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::ObjectMeta;
use kube::{Api, ResourceExt};

use super::connection::with_retries;
use super::secrets::save;
use crate::LockInfo;
use crate::remote::BackendError;
use crate::remote::lease::{Holder, LockSlot};

/// The annotation in which OpenTofu keeps the lock info.
const LOCK_INFO_ANNOTATION: &str = "app.terraform.io/lock-info";

pub(super) struct LeaseSlot {
    pub(super) leases: Api<Lease>,
    /// The name, and the labels that a new one gets.
    pub(super) metadata: ObjectMeta,
}

/// Who holds `lease`, if anyone. Lock info with another id than the holder's is left over, and is ignored.
fn holder_of(lease: &Lease) -> Option<Holder> {
    let id = lease.spec.as_ref()?.holder_identity.clone()?;
    let lock_info = lease
        .annotations()
        .get(LOCK_INFO_ANNOTATION)
        .and_then(|lock_info| serde_json::from_str::<LockInfo>(lock_info).ok());
    let info = lock_info.filter(|info| info.id == id).unwrap_or(LockInfo { id, ..LockInfo::default() });
    Some(Holder { info, version: lease.resource_version().unwrap_or_default() })
}

impl LeaseSlot {
    fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    /// Gives the Lease the id and the lock info in `to`, or with `None` frees it. It is a conflict if the Lease is no
    /// longer as `expected` was read.
    async fn set_holder(&self, expected: Option<&Holder>, to: Option<(&str, &str)>) -> Result<(), BackendError> {
        let found = with_retries(|| self.leases.get_opt(self.name())).await?;
        if found.as_ref().and_then(holder_of).map(|holder| holder.version).as_ref() != expected.map(|it| &it.version) {
            return Err(BackendError::Conflict);
        }
        let exists = found.is_some();
        let mut lease = found.unwrap_or_else(|| Lease { metadata: self.metadata.clone(), spec: None });
        lease.spec.get_or_insert_default().holder_identity = to.map(|(id, _)| id.into());
        match to {
            Some((_, lock_info)) => lease.annotations_mut().insert(LOCK_INFO_ANNOTATION.into(), lock_info.into()),
            None => lease.annotations_mut().remove(LOCK_INFO_ANNOTATION),
        };
        save(&self.leases, &lease, exists).await.map(drop)
    }
}

#[async_trait]
impl LockSlot for LeaseSlot {
    async fn holder(&self) -> Result<Option<Holder>, BackendError> {
        Ok(with_retries(|| self.leases.get_opt(self.name())).await?.as_ref().and_then(holder_of))
    }

    async fn write_lock(&self, id: &str, lock_info: &str, expected: Option<&Holder>) -> Result<(), BackendError> {
        self.set_holder(expected, Some((id, lock_info))).await
    }

    async fn delete_lock(&self, holder: &Holder) -> Result<(), BackendError> {
        self.set_holder(Some(holder), None).await
    }
}
