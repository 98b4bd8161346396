//! The controller's writes to one `Infrastructure`. None can reach a later object of the same name.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams};
use kube::{Client, ResourceExt};
use serde_json::{Value, json};

use super::operation::{ANNOTATION, FINALIZER, Request, request};
use super::{Infrastructure, LastOperation, OperationKind, OperationState, Problem};
use crate::Error;
use crate::objects::{Objects, manifest};

pub(super) struct StatusWriter {
    objects: Objects<Infrastructure>,
    name: String,
    uid: Option<String>,
    /// The object's generation when the operation began.
    generation: Option<i64>,
}

impl StatusWriter {
    pub(super) fn of(client: &Client, infra: &Infrastructure) -> Self {
        let objects = Objects::new(client, &infra.namespace().unwrap_or_default());
        Self { objects, name: infra.name_any(), uid: infra.uid(), generation: infra.metadata.generation }
    }

    /// The object as it is now.
    async fn read(&self) -> Result<Option<Infrastructure>, Error> {
        Ok(self.objects.get(&self.name).await?.filter(|found| found.uid() == self.uid))
    }

    pub(super) async fn set_finalizer(&self, wanted: bool) -> Result<(), Error> {
        self.amend(|infra| {
            let (ours, mut others): (Vec<_>, Vec<_>) =
                infra.finalizers().iter().map(String::as_str).partition(|it| *it == FINALIZER);
            others.extend(wanted.then_some(FINALIZER));
            (ours.is_empty() == wanted).then(|| json!({"finalizers": others}))
        })
        .await
    }

    /// Removes the annotation that `asked` has answered. It stays if it has come to ask for something else, or for a
    /// restore of a newer spec.
    pub(super) async fn acknowledge(&self, asked: Request) -> Result<(), Error> {
        self.amend(|infra| {
            let is_outdated = asked == Request::Restore && infra.metadata.generation != self.generation;
            (request(infra) == Some(asked) && !is_outdated).then(|| json!({"annotations": {ANNOTATION: null}}))
        })
        .await
    }

    async fn amend(&self, metadata: impl Fn(&Infrastructure) -> Option<Value>) -> Result<(), Error> {
        let mut retries = 0..5;
        while let Some(infra) = self.read().await? {
            let Some(metadata) = metadata(&infra) else { break };
            match self.objects.amend(&infra, json!({"metadata": metadata})).await {
                Err(error) if error.is_conflict() && retries.next().is_some() => {}
                amended => return amended.map(drop),
            }
        }
        Ok(())
    }

    pub(super) async fn processing(&self, kind: OperationKind) -> Result<(), Error> {
        let last = operation(kind, OperationState::Processing, 1, "is under way");
        self.merge_status(json!({"lastOperation": last})).await
    }

    pub(super) async fn succeeded(&self, kind: OperationKind) -> Result<(), Error> {
        let last = operation(kind, OperationState::Succeeded, 100, "has succeeded");
        self.merge_status(json!({"lastOperation": last, "lastError": null, "observedGeneration": self.generation}))
            .await
    }

    pub(super) async fn failed(&self, kind: OperationKind, problem: &Problem) -> Result<(), Error> {
        let last = operation(kind, OperationState::Error, 50, &format!("has failed: {problem}"));
        let codes = Some(&problem.codes).filter(|codes| !codes.is_empty());
        let error =
            json!({"description": problem.description, "codes": codes, "lastUpdateTime": last.last_update_time});
        self.merge_status(json!({"lastOperation": last, "lastError": error, "observedGeneration": self.generation}))
            .await
    }

    /// Replaces whole fields of the status, where a merge would mix the old value into the new.
    pub(super) async fn publish<const N: usize>(&self, fields: [(&str, Value); N]) -> Result<(), Error> {
        let same_object = json!({"op": "test", "path": "/metadata/uid", "value": self.uid});
        let writes =
            fields.map(|(field, value)| json!({"op": "add", "path": format!("/status/{field}"), "value": value}));
        self.patch_status(Patch::Json(manifest([same_object].into_iter().chain(writes).collect())?)).await
    }

    async fn merge_status(&self, status: Value) -> Result<(), Error> {
        self.patch_status(Patch::Merge(json!({"metadata": {"uid": self.uid}, "status": status}))).await
    }

    async fn patch_status(&self, patch: Patch<Value>) -> Result<(), Error> {
        let options = PatchParams::default();
        let request = self.objects.api.patch_status(&self.name, &options, &patch);
        self.objects.ask("update the status of", &self.name, request).await.map(drop)
    }
}

fn operation(kind: OperationKind, state: OperationState, progress: i32, news: &str) -> LastOperation {
    let description = format!("The Infrastructure's {} {news}", format!("{kind:?}").to_lowercase());
    LastOperation { kind, state, progress, description, last_update_time: Some(Time(Timestamp::now())) }
}
