//! Kubernetes Events. One that cannot be written is only logged.

use k8s_openapi::api::events::v1::Event;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::ObjectMeta;
use kube::{Client, Resource, ResourceExt};

use crate::names::{fitted, shortened};
use crate::objects::Objects;

/// The API server's limits.
const LONGEST_NOTE: usize = 1024;
const LONGEST_INSTANCE: usize = 128;

/// kube's own recorder is not used: it folds Events of one reason into the first, and drops their notes.
pub(crate) struct Events {
    client: Client,
    instance: String,
}

impl Events {
    pub(super) fn new(client: Client, host: &str) -> Self {
        Self { client, instance: shortened(&format!("terrane-{host}"), LONGEST_INSTANCE) }
    }

    pub(crate) async fn note(&self, object: &impl Resource<DynamicType = ()>, reason: &str, note: &str) {
        self.publish(object, "Normal", reason, note).await;
    }

    pub(crate) async fn warn(&self, object: &impl Resource<DynamicType = ()>, reason: &str, note: &str) {
        self.publish(object, "Warning", reason, note).await;
    }

    async fn publish(&self, object: &impl Resource<DynamicType = ()>, kind: &str, reason: &str, note: &str) {
        let now = Timestamp::now();
        let name = format!("{}.{:x}", fitted(&object.name_any(), ""), now.as_nanosecond());
        let event = Event {
            metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
            event_time: Some(MicroTime(now)),
            regarding: Some(object.object_ref(&())),
            type_: Some(kind.into()),
            action: Some("Reconcile".into()),
            reason: Some(reason.into()),
            note: Some(shortened(note, LONGEST_NOTE)),
            reporting_controller: Some("terrane.dev/operator".into()),
            reporting_instance: Some(self.instance.clone()),
            ..Event::default()
        };
        if let Err(error) = Objects::new(&self.client, &object.namespace().unwrap_or_default()).create(&event).await {
            tracing::warn!(reason, note, error = error.explain(), "an Event was not written");
        }
    }
}
