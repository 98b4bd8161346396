//! Terraformer's three objects: the state, the module, and the variables. They have a finalizer from the first run on.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::DeleteParams;
use serde_json::json;
use terrane_run::store::{ConfigMapState, RunEnvironment};

use super::{Module, StateText, Terraformer};
use crate::Error;
use crate::objects::Namespaced;

const FINALIZER: &str = "gardener.cloud/terraformer";
const CONFIG: &str = "tf-config";
const VARIABLES: &str = "tf-vars";
const NO_VARIABLES: &str = "# Values are given to each run, and credentials through its environment.\n";

fn has_finalizer(object: &impl ResourceExt) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

impl Terraformer {
    /// Whether no run has begun since the last clean-up, so that there can be nothing to destroy.
    pub async fn is_state_empty(&self) -> Result<bool, Error> {
        let maps = self.objects::<ConfigMap>();
        let state = maps.get(&self.state_name()).await?;
        Ok(state.as_ref().is_none_or(|state| !has_finalizer(state) && StateText::of(state).is_empty())
            && !maps.get(&self.named(CONFIG)).await?.as_ref().is_some_and(has_finalizer)
            && !self.objects::<Secret>().get(&self.named(VARIABLES)).await?.as_ref().is_some_and(has_finalizer))
    }

    /// Makes `copy` the state, unless there is one.
    pub async fn restore_state(&self, copy: &StateText) -> Result<(), Error> {
        self.ensure_state(|stored| if stored.is_empty() { copy.clone() } else { stored }).await
    }

    /// Ends all runs, and deletes the state and the other objects, whatever the state holds.
    pub async fn clean_up(&self) -> Result<(), Error> {
        self.end_earlier_runs(None).await?;
        self.rescued().remove_if_empty().await?;
        self.remove::<ConfigMap>(&self.named(CONFIG)).await?;
        self.remove::<Secret>(&self.named(VARIABLES)).await?;
        self.store().remove_companions().await.map_err(Error::other("clean up"))?;
        self.remove::<ConfigMap>(&self.state_name()).await
    }

    /// Brings the results that an earlier run could not save into the state. Call it before acting on what that lacks.
    pub async fn store_results(&self) -> Result<(), Error> {
        let rescued = self.rescued();
        if rescued.is_empty().await? {
            return Ok(());
        }
        self.ensure_state(|stored| stored).await?;
        let host = RunEnvironment { directory: "/".into(), variables: BTreeMap::new() };
        let stored = rescued.store(&self.location(), &host).await;
        for warning in stored.map_err(|problem| Error::other("store an earlier run's results")(problem.to_string()))? {
            tracing::warn!(namespace = self.namespace, %warning);
        }
        Ok(())
    }

    pub(super) async fn prepare(&self, module: &Module) -> Result<(), Error> {
        self.ensure_state(|stored| stored.with_sources(&self.sources).unwrap_or(stored)).await?;
        self.ensure(&self.named(CONFIG), |map: &mut ConfigMap| map.data = Some(module.files.clone())).await?;
        let variables = BTreeMap::from([("terraform.tfvars".into(), ByteString(NO_VARIABLES.into()))]);
        self.ensure(&self.named(VARIABLES), |secret: &mut Secret| secret.data = Some(variables)).await
    }

    async fn ensure_state(&self, edit: impl FnOnce(StateText) -> StateText) -> Result<(), Error> {
        let fill = |map: &mut ConfigMap| {
            let text = edit(StateText::of(map)).0;
            map.data.get_or_insert_default().insert(ConfigMapState::KEY.into(), text);
        };
        self.ensure(&self.state_name(), fill).await
    }

    async fn ensure<K: Namespaced + Default + PartialEq>(
        &self,
        name: &str,
        fill: impl FnOnce(&mut K),
    ) -> Result<(), Error> {
        self.edit(name, |object: &mut K| {
            fill(object);
            let meta = object.meta_mut();
            // An object that is being deleted takes no new finalizer.
            if meta.deletion_timestamp.is_none() {
                let owners = meta.owner_references.get_or_insert_default();
                if !owners.iter().any(|it| self.owner.as_ref().is_some_and(|owner| owner.uid == it.uid)) {
                    owners.retain(|it| it.controller != Some(true));
                    owners.extend(self.owner.clone());
                }
                if !has_finalizer(object) {
                    object.finalizers_mut().push(FINALIZER.into());
                }
            }
        })
        .await
    }

    /// Makes the object `name` exist as `edit` leaves it, and writes nothing if it does already.
    pub(super) async fn edit<K: Namespaced + Default + PartialEq>(
        &self,
        name: &str,
        edit: impl FnOnce(&mut K),
    ) -> Result<(), Error> {
        let objects = self.objects::<K>();
        let found = objects.get(name).await?;
        let mut wanted = found.clone().unwrap_or_default();
        wanted.meta_mut().name = Some(name.into());
        edit(&mut wanted);
        match found {
            None => objects.create(&wanted).await.map(drop),
            Some(found) if found == wanted => Ok(()),
            Some(_) => objects.replace(&wanted).await.map(drop),
        }
    }

    async fn remove<K: Namespaced>(&self, name: &str) -> Result<(), Error> {
        let objects = self.objects::<K>();
        let Some(found) = objects.get(name).await? else { return Ok(()) };
        if has_finalizer(&found) {
            let others: Vec<_> = found.finalizers().iter().filter(|finalizer| *finalizer != FINALIZER).collect();
            objects.amend(&found, json!({"metadata": {"finalizers": others}})).await?;
        }
        objects.delete(&found, DeleteParams::background()).await
    }
}
