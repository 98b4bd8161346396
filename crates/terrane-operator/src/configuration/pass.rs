//! One reconciliation of one Configuration.

use kube::ResourceExt;
use kube::runtime::controller::Action;
use serde_json::json;

use super::Controller;
use super::ledger::{Ledger, LedgerSecret, Moment};
use super::restore::Arrival;
use super::standing::{Halt, Standing, State, invalid};
use crate::api::Configuration;
use crate::manager::{ObjectKey, Operator, Reader};
use crate::objects::Objects;
use crate::{ConfigurationSettings, Error};

pub(super) const FINALIZER: &str = "configuration.finalizers.terraform-controller";

/// One reconciliation. Its methods are spread over the sibling modules, by topic.
pub(super) struct Pass<'a> {
    pub(super) controller: &'a Controller,
    pub(super) operator: &'a Operator,
    pub(super) reader: Reader<'a>,
    pub(super) key: &'a ObjectKey,
    /// As the API server has it, and not as a watch last saw it.
    pub(super) configuration: Configuration,
    /// The value of the owner annotation on every object that is made for the Configuration.
    pub(super) owner: String,
    pub(super) ledger: Ledger,
    ledger_secret: LedgerSecret,
    /// The digest of the current inputs, once they have been gathered.
    pub(super) inputs: Option<String>,
}

impl<'a> Pass<'a> {
    /// Makes one pass, saves the ledger, updates the status, and says when the next is due.
    pub(super) async fn reconcile(controller: &'a Controller, key: &'a ObjectKey) -> Result<Action, Error> {
        let Some(mut pass) = Self::open(controller, key).await? else { return Ok(Action::await_change()) };
        let outcome = if pass.is_deleted() { pass.delete().await } else { pass.converge().await };
        let (standing, error) = match outcome {
            Ok(standing) => (standing, None),
            Err(Halt::At(standing)) => (Some(standing), None),
            Err(Halt::Failed(error)) => (pass.standing_after(&error), Some(error)),
        };
        if let Some(standing) = &standing {
            pass.save().await?;
            pass.publish(standing).await?;
        }
        if let Some(error) = error {
            return Err(error);
        }
        Ok(match standing.and_then(|standing| standing.wake) {
            Some(wake) => Action::requeue(wake.since(Moment::now())),
            None => Action::await_change(),
        })
    }

    /// Reads the Configuration and its ledger, and adds the finalizer. Gives nothing if the Configuration is gone, or
    /// waits only for other controllers' finalizers.
    async fn open(controller: &'a Controller, key: &'a ObjectKey) -> Result<Option<Self>, Error> {
        let operator = &*controller.operator;
        let reader = operator.reader(key);
        let found = Objects::<Configuration>::new(&operator.client, &key.namespace).get(&key.name).await?;
        let Some(configuration) = found else { return Ok(None) };
        let has_finalizer = configuration.finalizers().iter().any(|finalizer| finalizer == FINALIZER);
        if configuration.metadata.deletion_timestamp.is_some() && !has_finalizer {
            return Ok(None);
        }

        let owner = key.to_string();
        let (ledger_secret, ledger) =
            LedgerSecret::open(operator, &configuration.uid().unwrap_or_default(), &owner).await?;
        let ledger = match ledger {
            Some(ledger) => ledger,
            None => {
                // A status or a finalizer without a ledger is terraform-controller's, or comes from a backup.
                let state = configuration.status.as_ref().and_then(|status| status.apply.as_ref()?.state.as_deref());
                let located = super::backend::locate(&configuration, &operator.settings.configurations).ok();
                Ledger {
                    former: if state.is_some() { located.map(|located| located.location) } else { None },
                    has_old_identity: state.is_some(),
                    salt: terrane_run::store::random_id().map_err(Error::other("choose a salt"))?,
                    inherited: has_finalizer || state.is_some(),
                    arrival: Arrival::of(&configuration),
                    expects_state: state == Some("Available"),
                    ..Ledger::default()
                }
            }
        };
        let mut pass =
            Self { controller, operator, reader, key, configuration, owner, ledger, ledger_secret, inputs: None };
        if !has_finalizer {
            // The ledger comes first: after a crash, a finalizer without one would be taken for terraform-controller's.
            pass.save().await?;
            let finalizers = [pass.configuration.finalizers(), &[FINALIZER.into()]].concat();
            pass.amend(json!({ "metadata": { "finalizers": finalizers } })).await?;
        }
        Ok(Some(pass))
    }

    /// What the status shows of a failed request. Nothing for a conflict, nor for a transient error while the
    /// Configuration is Available.
    fn standing_after(&self, error: &Error) -> Option<Standing> {
        let is_shown = !error.is_conflict() && (self.is_deleted() || !self.shows_available() || !error.is_transient());
        is_shown.then(|| State::TerraformInitError.because(error.explain()))
    }

    pub(super) fn shows_available(&self) -> bool {
        super::dependencies::is_available(&self.configuration)
    }

    /// Whether the Configuration is being deleted.
    pub(super) fn is_deleted(&self) -> bool {
        self.configuration.metadata.deletion_timestamp.is_some()
    }

    pub(super) fn settings(&self) -> &'a ConfigurationSettings {
        &self.operator.settings.configurations
    }

    /// The namespace of the Configuration's Jobs, and of the copies of its inputs.
    pub(super) fn run_namespace(&self) -> &'a str {
        self.settings().controller_namespace.as_ref().unwrap_or(&self.key.namespace)
    }

    /// What those objects are named by: the Configuration's name, or its UID in a namespace that all Configurations
    /// share.
    pub(super) fn id(&self) -> String {
        match self.settings().controller_namespace {
            Some(_) => self.configuration.uid().unwrap_or_default(),
            None => self.key.name.clone(),
        }
    }

    /// The current [`Self::run_namespace`] and [`Self::id`], followed by those from before the operator had a
    /// controller namespace.
    pub(super) fn run_locations(&self) -> Vec<(&'a str, String)> {
        let mut run_locations = vec![(self.run_namespace(), self.id()), (&self.key.namespace, self.key.name.clone())];
        run_locations.dedup();
        run_locations
    }

    pub(super) fn objects<K: crate::objects::Namespaced>(&self, namespace: &str) -> Objects<K> {
        Objects::new(&self.operator.client, namespace)
    }

    /// Halts unless the operator's settings let `field` of this Configuration refer to `namespace`.
    pub(super) fn may_refer(&self, field: &str, namespace: &str) -> Result<(), Halt> {
        self.operator.settings.may_refer(field, &self.key.namespace, namespace).map_err(invalid)
    }

    /// When to reconcile again while waiting for something that no watch reports.
    pub(super) fn next_resync(&self) -> Moment {
        Moment::now() + self.operator.settings.resync
    }

    pub(super) async fn save(&mut self) -> Result<(), Error> {
        self.ledger_secret.save(&self.ledger).await
    }

    /// Patches the Configuration itself. Fails if it has changed since it was read.
    pub(super) async fn amend(&mut self, patch: serde_json::Value) -> Result<(), Error> {
        self.configuration = self.objects(&self.key.namespace).amend(&self.configuration, patch).await?;
        Ok(())
    }
}
