//! The ConfigMap `tf-ID` and the Secret `variable-ID`, in which terraform-controller keeps a run's inputs. Terraform's
//! Job reads them, tools look for them, and with them the old controller could take over again.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;

use super::backend::block;
use super::inputs::MAIN;
use super::pass::Pass;
use crate::Error;
use crate::api::{Engine, VariablesKind};
use crate::credentials::Variables;
use crate::execution::{EnvValue, RunRequest, Source};
use crate::names::prefixed;
use crate::objects::{Namespaced, metadata, owner_of};

impl Pass<'_> {
    /// The names of the ConfigMap and of the Secret.
    pub(super) fn mirror_names(id: &str) -> [String; 2] {
        [prefixed("tf-", id), prefixed("variable-", id)]
    }

    /// Writes both objects for a run of `request`.
    pub(super) async fn mirror(&mut self, request: &RunRequest, engine: Engine) -> Result<(), Error> {
        let [module, variables] = Self::mirror_names(&self.id());
        let backend = block(&request.state);
        let file = match &request.source {
            Source::Files { files, .. } if let (1, Some(main)) = (files.len(), files.get(MAIN)) => {
                (MAIN.into(), format!("{}\n{backend}", String::from_utf8_lossy(&main.content.0)))
            }
            _ => ("terraform-backend.tf".into(), backend),
        };
        let data = Some(BTreeMap::from([file, ("kubeconfig".into(), String::new())]));
        self.write_mirror(ConfigMap { metadata: metadata(&module, &self.owner), data, ..ConfigMap::default() }).await?;
        let shared = self.shared_variables(request, engine).await?.into_iter();
        let data = Some(shared.filter_map(|(name, value)| Some((name, ByteString(value.text()?.into())))).collect());
        self.write_mirror(Secret { metadata: metadata(&variables, &self.owner), data, ..Secret::default() }).await
    }

    /// Creates or replaces one of the two objects. One that is not this Configuration's is not replaced.
    async fn write_mirror<K: Namespaced>(&self, wanted: K) -> Result<(), Error> {
        self.objects(self.run_namespace()).create_or_replace_if(wanted, |found| self.is_mirror(found)).await.map(drop)
    }

    /// Whether `found` is this Configuration's to replace. The objects that terraform-controller made have neither
    /// labels nor owners.
    pub(super) fn is_mirror(&self, found: &impl Namespaced) -> bool {
        let is_bare = found.labels().is_empty() && found.owner_references().is_empty();
        owner_of(found).map_or(self.ledger.inherited && is_bare, |owner| owner == self.owner)
    }

    /// The environment variables of the last run, which may have been terraform-controller's.
    pub(super) async fn mirrored_variables(&self) -> Result<Option<Variables>, Error> {
        let keys = self.ledger.inherited_keys.clone();
        for (namespace, id) in self.run_locations() {
            let [_, name] = Self::mirror_names(&id);
            if let Some(entries) = self.entries(VariablesKind::Secret, namespace, &name).await? {
                let secret = |bytes: Vec<u8>| EnvValue::Secret(String::from_utf8_lossy(&bytes).into());
                let entries = entries.into_iter().map(|(name, bytes)| (name, secret(bytes)));
                return Ok(Some(entries.chain(keys).collect()));
            }
        }
        Ok(Some(keys).filter(|keys| !keys.is_empty()))
    }

    pub(super) async fn remove_mirrors(&self) -> Result<(), Error> {
        for (namespace, id) in self.run_locations() {
            self.remove_mirrors_of(namespace, &id).await?;
        }
        Ok(())
    }

    pub(super) async fn remove_mirrors_of(&self, namespace: &str, id: &str) -> Result<(), Error> {
        let [module, variables] = Self::mirror_names(id);
        self.objects::<Secret>(namespace).delete_if(&variables, |found| self.is_mirror(found)).await?;
        self.objects::<ConfigMap>(namespace).delete_if(&module, |found| self.is_mirror(found)).await
    }
}
