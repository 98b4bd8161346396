//! What a run gives to users: the outputs, in the status and the connection Secret, and a plan to read.

use std::collections::BTreeMap;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::api::ObjectMeta;

use super::pass::Pass;
use super::standing::{Halt, State, invalid};
use super::text::text_of;
use crate::Error;
use crate::api::{OutputStatus, given};
use crate::execution::{EnvValue, HeldPlan};
use crate::names::{fitted, is_shortened, shortened};
use crate::objects::metadata;

pub(super) const CREATED_BY: &str = "terraform.core.oam.dev/created-by";
const OWNED_BY: &str = "terraform.core.oam.dev/owned-by";
const OWNED_NAMESPACE: &str = "terraform.core.oam.dev/owned-namespace";
const WITHHELD: &str = "<sensitive>";
/// The longest output that a status shows, as the whole Configuration must fit into one object.
const LONGEST_OUTPUT: usize = 64 << 10;

/// Whether the text of an output in a status is all of its value.
pub(crate) fn is_whole_output(shown: &str) -> bool {
    shown != WITHHELD && !is_shortened(shown, LONGEST_OUTPUT)
}

/// A namespace and a name.
type NamespacedName = (String, String);

impl Pass<'_> {
    /// The Secret that `spec.writeConnectionSecretToRef` names, if any.
    pub(super) fn connection_secret(&self) -> Result<Option<NamespacedName>, Halt> {
        let reference = self.configuration.spec.write_connection_secret_to_ref.as_ref();
        let Some(reference) = reference.filter(|reference| !reference.name.is_empty()) else { return Ok(None) };
        let namespace = given(&reference.namespace).unwrap_or("default");
        self.may_refer("spec.writeConnectionSecretToRef", namespace)?;
        // With such a name, a tenant could plant a state or a ledger for another.
        let reserved = ["tfstate-", "terrane-ledger-", "terrane-journal-", "terrane-next-"];
        if let Some(prefix) = reserved.iter().find(|prefix| reference.name.starts_with(**prefix)) {
            return Err(invalid(format!("spec.writeConnectionSecretToRef.name cannot begin with {prefix}")));
        }
        Ok(Some((namespace.into(), reference.name.clone())))
    }

    /// Writes the outputs to the Secret at `place`, and deletes the one that was written before if that is another.
    pub(super) async fn write_connection_secret(&mut self, place: Option<NamespacedName>) -> Result<(), Halt> {
        if let Some((namespace, name)) = &place {
            let texts =
                self.ledger.outputs.iter().map(|(name, it)| (name.clone(), ByteString(text_of(&it.value).into())));
            let data = Some(texts.collect::<BTreeMap<_, _>>()).filter(|data| !data.is_empty());
            match self.reader.get::<Secret>(namespace, name).await? {
                Some(found) if !self.owns_connection(&found) => {
                    let why = format!(
                        "the Secret {namespace}/{name} exists, and its labels {OWNED_BY} and {OWNED_NAMESPACE} do not name this Configuration"
                    );
                    return Err(State::GeneratingTerraformOutputs.because(why).into());
                }
                Some(found) if found.data == data => {}
                Some(found) => {
                    self.objects(namespace).replace(&Secret { data, ..found }).await?;
                }
                None => {
                    let labels =
                        self.connection_labels().into_iter().chain([(CREATED_BY, "terraform-controller".into())]);
                    let labels = Some(labels.map(|(label, value)| (label.into(), value)).collect());
                    let metadata = ObjectMeta { name: Some(name.clone()), labels, ..ObjectMeta::default() };
                    self.objects(namespace).create(&Secret { metadata, data, ..Secret::default() }).await?;
                }
            }
        }
        if self.ledger.connection != place {
            self.remove_connection_secret(self.ledger.connection.as_ref()).await?;
            self.ledger.connection = place;
        }
        Ok(())
    }

    /// Turns a failure to write the connection Secret into the state that terraform-controller shows for it.
    pub(super) fn outputs_failed(&self, halt: Halt) -> Halt {
        let (why, wake) = match halt {
            Halt::At(standing) => (standing.message, None),
            Halt::Failed(error) if error.is_conflict() || error.is_transient() => return error.into(),
            Halt::Failed(error) => (error.explain(), Some(self.next_resync())),
        };
        State::GeneratingTerraformOutputs.because(format!("Hit an issue to generate outputs: {why}")).until(wake).into()
    }

    pub(super) async fn remove_connection_secret(&self, place: Option<&NamespacedName>) -> Result<(), Error> {
        let Some((namespace, name)) = place else { return Ok(()) };
        self.objects::<Secret>(namespace).delete_if(name, |found| self.owns_connection(found)).await
    }

    fn connection_labels(&self) -> [(&'static str, String); 2] {
        [(OWNED_BY, fitted(&self.key.name, "")), (OWNED_NAMESPACE, self.key.namespace.clone())]
    }

    pub(super) fn owns_connection(&self, secret: &Secret) -> bool {
        self.connection_labels().iter().all(|(label, value)| secret.labels().get(*label) == Some(value))
    }

    /// The outputs for the status. A sensitive one is withheld, and so is one that equals a credential, whatever the
    /// module says.
    pub(super) fn shown_outputs(&self) -> BTreeMap<String, OutputStatus> {
        let environment = self.ledger.last_good.iter().flat_map(|inputs| inputs.request.environment.values());
        let secrets: Vec<_> =
            environment.filter(|it| matches!(it, EnvValue::Secret(text) if !text.is_empty())).collect();
        let shown = self.ledger.outputs.iter().map(|(name, output)| {
            let text = text_of(&output.value);
            let is_withheld = output.sensitive || secrets.iter().any(|secret| secret.text() == Some(&text));
            let value = if is_withheld { WITHHELD.into() } else { shortened(&text, LONGEST_OUTPUT) };
            (name.clone(), OutputStatus { value: Some(value) })
        });
        shown.collect()
    }

    pub(super) fn plan_config_map(&self) -> String {
        fitted(&self.key.name, "-terrane-plan")
    }

    /// Writes a held plan to its ConfigMap.
    pub(super) async fn show_plan(&self, plan: &HeldPlan) -> Result<(), Error> {
        // During a deletion nobody reads the plan, and a terminating namespace refuses new objects.
        if self.is_deleted() {
            return Ok(());
        }
        let data = Some(BTreeMap::from([("id".into(), plan.id.clone()), ("plan".into(), plan.text.clone())]));
        let shown =
            ConfigMap { metadata: metadata(&self.plan_config_map(), &self.owner), data, ..ConfigMap::default() };
        self.objects(&self.key.namespace).create_or_replace(shown).await.map(drop)
    }

    pub(super) async fn withdraw_plan(&self) -> Result<(), Error> {
        self.objects::<ConfigMap>(&self.key.namespace).delete_owned(&self.plan_config_map(), &self.owner).await
    }
}
