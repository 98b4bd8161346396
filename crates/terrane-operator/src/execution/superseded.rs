//! How a run learns that nobody waits any more for its Kubernetes objects to be ready.

use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use tokio_util::sync::CancellationToken;

use super::Slot;
use super::jobs::{Jobs, REQUEST};
use crate::Error;
use crate::objects::Objects;

/// The annotation on a Job's Secret that tells its run.
const SUPERSEDED: &str = "terrane.dev/superseded";
/// A Job may get its Secret, but not watch it.
const POLL: Duration = Duration::from_secs(2);

pub(super) enum Superseded {
    /// Inside the operator.
    Told(CancellationToken),
    /// In a Job, by an annotation on the Secret of this name.
    Annotated(Box<Objects<Secret>>, String),
}

impl Superseded {
    /// Completes once the run is superseded.
    pub(super) async fn wait(&self) {
        match self {
            Self::Told(token) => token.cancelled().await,
            Self::Annotated(secrets, name) => {
                while !matches!(secrets.get(name).await, Ok(Some(secret)) if is_annotated(&secret)) {
                    tokio::time::sleep(POLL).await;
                }
            }
        }
    }
}

impl Jobs {
    pub(super) async fn supersede(&self, slot: &Slot) -> Result<(), Error> {
        let secrets = Objects::<Secret>::new(&self.client, &slot.namespace);
        let Some(mut secret) = secrets.get(&slot.companion()).await? else { return Ok(()) };
        // While the request is still there, this write would make the Pod's own fail with a conflict, as if another Pod
        // had won.
        let has_begun = secret.data.as_ref().is_none_or(|data| !data.contains_key(REQUEST));
        if has_begun && !is_annotated(&secret) {
            secret.annotations_mut().insert(SUPERSEDED.into(), "true".into());
            secrets.replace(&secret).await?;
        }
        Ok(())
    }
}

fn is_annotated(secret: &Secret) -> bool {
    secret.annotations().contains_key(SUPERSEDED)
}
