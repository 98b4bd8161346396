//! Brings the results that a run could not save into the state, without waiting for another run to do so.

use kube::ResourceExt;
use terrane_run::state::RescueStore;

use super::pass::Pass;
use super::standing::{Halt, State};
use crate::Error;
use crate::execution::{Rescued, RunRequest, StateLocation};

impl Pass<'_> {
    /// The Secrets that hold this Configuration's unsaved results.
    pub(super) fn rescued(&self) -> Rescued {
        self.operator.executors.rescued(&self.configuration.uid().unwrap_or_default())
    }

    /// Merges any unsaved results into a state in the cluster, and halts while that fails. A state in S3 is left to the
    /// next run, which has the keys for it.
    pub(super) async fn store_results(&mut self) -> Result<(), Halt> {
        match self.ledger.state.clone() {
            Some(location @ StateLocation::Kubernetes { .. }) => self.store_results_in(&location, None).await,
            _ => Ok(()),
        }
    }

    /// Merges any unsaved results into the state at `location`, and halts while that fails. For S3, the credentials
    /// come from `request`.
    pub(super) async fn store_results_in(
        &mut self,
        location: &StateLocation,
        request: Option<&RunRequest>,
    ) -> Result<(), Halt> {
        let rescued = self.rescued();
        if rescued.is_empty().await? {
            return Ok(());
        }
        let waiting = |why: &str| {
            let message = format!(
                "The results of the last run are kept in {} until {location} takes them. {why}",
                rescued.place()
            );
            Halt::from(State::ApplyFailed.because(message).until(self.next_resync()))
        };
        if let StateLocation::Kubernetes { namespace, .. } = location
            && self.is_terminating(namespace).await?
        {
            return Err(waiting(
                "Create its namespace again, or delete this Configuration to destroy the resources. Until then, a change of spec.backend has no effect.",
            ));
        }
        let environment = self
            .backend_environment(location, request)
            .ok_or_else(|| waiting("The Provider gives no keys for that."))?;
        self.claim(location).await?;
        let warnings = rescued.store(location, &environment).await.map_err(|problem| waiting(&problem.to_string()))?;
        // The run may have been lost before it could say what the state holds.
        self.ledger.is_empty = false;
        for warning in warnings {
            self.operator.events.warn(&self.configuration, "ResultsStored", &warning.to_string()).await;
        }
        Ok(())
    }

    /// Tries once more to store the unsaved results of a Configuration that is about to go. If that fails they stay,
    /// and an Event says where.
    pub(super) async fn leave_results(&mut self) -> Result<(), Error> {
        if let (Some(location @ StateLocation::S3 { .. }), Some(inputs)) =
            (self.ledger.state.clone(), self.ledger.last_good.clone())
        {
            let _or_left = self.store_results_in(&location, Some(&inputs.request)).await;
        }
        let rescued = self.rescued();
        if !rescued.remove_if_empty().await? {
            let note = format!("The state lacks the results of the last run, which are left in {}.", rescued.place());
            self.operator.events.warn(&self.configuration, "ResultsKept", &note).await;
        }
        Ok(())
    }
}
