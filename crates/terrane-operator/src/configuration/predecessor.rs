//! The Jobs that terraform-controller has left. They take no lock, so only their end says that the state is free.

use k8s_openapi::api::batch::v1::Job;
use kube::api::DeleteParams;

use super::pass::Pass;
use super::standing::{Halt, State};
use crate::Error;
use crate::execution::{Slot, job_result};
use crate::objects::owner_of;

impl Pass<'_> {
    /// Halts while a Job of terraform-controller is active. With `stop`, that Job is deleted.
    pub(super) async fn await_predecessor(&self, stop: bool) -> Result<(), Halt> {
        for (namespace, name) in self.old_job_names() {
            let job = self.reader.get::<Job>(namespace, &name).await?;
            let Some(job) = job.filter(|job| is_predecessor(job) && job_result(job).is_none()) else { continue };
            if stop && job.metadata.deletion_timestamp.is_none() {
                self.objects(namespace).delete(&job, DeleteParams::foreground()).await?;
            }
            let message = format!(
                "Waiting for the Job {namespace}/{name} of terraform-controller to end. If it only fails again and again, delete it."
            );
            let state = if self.is_deleted() { State::Destroying } else { State::ProvisioningAndChecking };
            return Err(state.because(message).into());
        }
        Ok(())
    }

    /// Deletes terraform-controller's finished Job if it has the name that `slot` needs.
    pub(super) async fn replace_predecessor(&self, slot: &Slot) -> Result<(), Error> {
        let is_replaced = |job: &Job| is_predecessor(job) && job_result(job).is_some();
        if self.ledger.inherited {
            self.objects(&slot.namespace).delete_if(&slot.name, is_replaced).await
        } else {
            Ok(())
        }
    }

    pub(super) async fn remove_predecessors(&self) -> Result<(), Error> {
        for (namespace, name) in self.old_job_names() {
            self.objects(namespace).delete_if(&name, is_predecessor).await?;
        }
        Ok(())
    }

    /// The namespaces and names that terraform-controller's Jobs would have. Empty unless it managed this
    /// Configuration.
    fn old_job_names(&self) -> Vec<(&str, String)> {
        if !self.ledger.inherited {
            return Vec::new();
        }
        let run_locations = self.run_locations().into_iter();
        run_locations
            .flat_map(|(namespace, id)| ["apply", "destroy"].map(|verb| (namespace, format!("{id}-{verb}"))))
            .collect()
    }
}

/// Whether terraform-controller made `job`: it has that controller's container, and not our owner annotation.
fn is_predecessor(job: &Job) -> bool {
    let mut containers = job.spec.iter().flat_map(|spec| &spec.template.spec).flat_map(|pod| &pod.containers);
    owner_of(job).is_none() && containers.any(|container| container.name == "terraform-executor")
}
