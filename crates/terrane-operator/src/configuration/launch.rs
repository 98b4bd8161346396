//! Starts a Configuration's runs, and records their reports.

use k8s_openapi::api::batch::v1::Job as JobObject;
use k8s_openapi::api::core::v1::ServiceAccount;
use kube::ResourceExt;

use super::inputs::Inputs;
use super::ledger::{LARGEST_INPUTS, Moment, Purpose, Running};
use super::pass::Pass;
use super::pins::Basis;
use super::policy::Policy;
use super::references::HELPERS;
use super::standing::{Halt, State, invalid};
use crate::Error;
use crate::api::Engine;
use crate::execution::{
    CLI_CONFIG, Goal, Hold, InProcess, Job, Launch, Outcome, Placement, Progress, RunReport, Slot, Source, Stage,
};
use crate::packed::packed_size;

/// The account of all of terraform-controller's Jobs in a namespace.
const OLD_ACCOUNT: &str = "tf-executor-service-account";
const AZURE_IDENTITY: &str = "azure.workload.identity/client-id";
/// The annotations that give an account an identity in a cloud. The last is for the ways that leave no trace on it.
const IDENTITIES: [&str; 6] = [
    "eks.amazonaws.com/role-arn",
    "iam.gke.io/gcp-service-account",
    AZURE_IDENTITY,
    "pod-identity.alibabacloud.com/role-name",
    "tke.cloud.tencent.com/role-arn",
    "terrane.dev/cloud-identity",
];

impl<'a> Pass<'a> {
    /// Starts a run of `inputs`, whose digest is `digest`. The run is saved in the ledger before it starts, so a crash
    /// between the two leaves a lost run, and never two runs at once.
    pub(super) async fn launch(
        &mut self,
        inputs: Inputs,
        digest: &str,
        purpose: Purpose,
        policy: &Policy,
    ) -> Result<Progress, Halt> {
        if purpose != Purpose::Destroy && packed_size(&inputs) > LARGEST_INPUTS {
            let limit = LARGEST_INPUTS >> 10;
            return Err(invalid(format!("the source and the variables take more than {limit} KiB after compression")));
        }
        let seal = self.seal(&inputs, digest);
        // A run that cannot hold its plan must not change values just because this release reads them differently.
        let has_gate = purpose != Purpose::Destroy && inputs.engine == Engine::Terrane;
        let inputs = if has_gate { inputs } else { self.ledger.as_applied(inputs) };
        let inputs = if inputs.engine == Engine::Terraform { inputs.without_templates() } else { inputs };
        let mut request = inputs.request.clone();
        request.state = self.ledger.state.clone().unwrap_or(request.state);
        request.gate.holds = policy.holds(&self.ledger, purpose);
        request.gate.seal = seal;
        let held = self.ledger.held(digest).map(|plan| &plan.id);
        let mut candidates = held.into_iter().chain(&self.ledger.approved);
        request.gate.approved = candidates.find(|id| policy.approvals.contains(id)).cloned();
        match purpose {
            Purpose::Apply | Purpose::Check => {
                request.pins = Some(self.pin(&inputs, digest, purpose, policy));
                request.earlier_environment = self.ledger.earlier_environment(&inputs);
            }
            Purpose::Destroy => {
                request.goal = Goal::Destroy;
                // A spec that was edited during the deletion has no pins of its own.
                request.pins.get_or_insert_with(|| self.ledger.pins.of_providers());
            }
        }
        request.rescue = Some(self.rescued().place);
        request.awaits_unchanged = purpose != Purpose::Destroy && self.ledger.awaits_readiness;
        if inputs.engine == Engine::Terraform {
            self.store_results_in(&request.state, Some(&request)).await?;
        }
        let (namespace, mut placement) = self.place(&inputs).await?;
        if let Placement::Job(job) = &mut placement {
            match inputs.engine {
                Engine::Terrane => self.grant_state(job).await?,
                Engine::Terraform => self.hand_to_terraform(&request, job).await?,
            }
        }
        if purpose == Purpose::Apply || self.ledger.check_is_due || inputs.engine == Engine::Terraform {
            self.mirror(&request, inputs.engine).await?;
        }

        // A destroy that has fled to the operator's namespace is named by the UID, as other tenants' runs may be there.
        let is_displaced = namespace == self.operator.namespace && namespace != self.run_namespace();
        let id = if is_displaced { self.configuration.uid() } else { None };
        let suffix = if purpose == Purpose::Destroy { "destroy" } else { "apply" };
        let slot = Slot::new(namespace, &id.unwrap_or_else(|| self.id()), suffix);
        let is_job = matches!(placement, Placement::Job(_));
        if is_job {
            self.replace_predecessor(&slot).await?;
        }
        if let Some((earlier, _)) = self.ledger.job.take().filter(|(earlier, _)| !is_job || *earlier != slot) {
            self.operator.executors.remove(&earlier, &self.owner).await?;
        }
        let run = Running {
            slot: slot.clone(),
            ticket: terrane_run::store::random_id().map_err(Error::other("choose a ticket"))?,
            purpose,
            engine: inputs.engine,
            inputs: digest.into(),
            since: Moment::now(),
            granted: is_job.then(|| placement.granted()),
            only_plans: inputs.engine == Engine::Terrane
                && request.gate.holds.contains(&Hold::Always)
                && request.gate.approved.is_none(),
            stopped: false,
        };
        if purpose != Purpose::Check {
            self.ledger.applied = None;
        }
        self.ledger.approved.clone_from(&request.gate.approved);
        if purpose != Purpose::Destroy {
            self.ledger.unconfirmed = Some(inputs);
        }
        self.ledger.running = Some(run.clone());
        let launching = self.controller.launching.read().await;
        self.save().await?;
        drop(launching);

        tracing::info!(configuration = %self.key, ?purpose, in_job = is_job, "starting a run");
        self.reader.follow::<JobObject>(&slot.namespace, &slot.name);
        let launch = Launch { slot, owner: self.owner.clone(), ticket: run.ticket.clone(), request, placement };
        let Err(error) = self.operator.executors.start(launch).await else { return Ok(Progress::Pending(None)) };
        // The Job may have been made all the same, if only the answer was lost.
        if let progress @ (Progress::Pending(_) | Progress::Running) = self.progress(&run).await? {
            return Ok(progress);
        }
        self.conclude(run, Some(RunReport::failure(Stage::Init, error.explain()))).await?;
        Err(State::TerraformInitError.because(error.explain()).until(Moment::now()).into())
    }

    /// Chooses where a run takes place: its namespace, its service account, and a Job or the operator's own process.
    async fn place(&mut self, inputs: &Inputs) -> Result<(&'a str, Placement), Halt> {
        let namespace = if inputs.service_account.is_some() { &self.key.namespace } else { self.run_namespace() };
        let (namespace, account) = if self.is_deleted() && self.is_terminating(namespace).await? {
            // No Pod can start in a terminating namespace, and its accounts are gone. The destroy moves to the
            // operator's namespace, but only if it needs no account: under another cloud identity, every resource might
            // seem to be gone already.
            let needs_account = inputs.service_account.is_some() || inputs.injected_identity;
            if needs_account || inputs.engine == Engine::Terraform || self.ledger.has_old_identity && !self.is_edited()
            {
                let place = self.ledger.state.as_ref().map(ToString::to_string).unwrap_or_default();
                let message = format!(
                    "The namespace {namespace} is being deleted, with the account or the inputs that a destroy needs. \
                     The state is in {place}. Give the spec a Provider with keys and the engine terrane, or set spec.forceDelete."
                );
                return Err(State::DestroyFailed.because(message).into());
            }
            (self.operator.namespace.as_str(), None)
        } else if let Some(name) = &inputs.service_account {
            let missing = format!("the ServiceAccount {namespace}/{name} does not exist");
            let account = self.objects::<ServiceAccount>(namespace).get(name).await?;
            (namespace, Some(account.ok_or_else(|| State::Authorizing.because(missing).until(self.next_resync()))?))
        } else {
            let old = self.objects::<ServiceAccount>(namespace).get(OLD_ACCOUNT).await?.filter(has_identity);
            // A run's rights to its state go to its account, and so to every other run that shares the account.
            if old.is_some() {
                self.may_refer(&format!("the shared account {OLD_ACCOUNT}"), namespace)?;
            }
            self.ledger.has_old_identity = old.is_some();
            (namespace, old)
        };

        // Only a Pod can have a cloud identity. And a run with its own CLI configuration or credential helpers chooses
        // which programs are run, so it must not share the operator's process or cache.
        let needs_pod = inputs.engine == Engine::Terraform
            || inputs.injected_identity
            || account.as_ref().is_some_and(has_identity)
            || inputs.request.home.keys().any(|path| path == CLI_CONFIG || path.starts_with(HELPERS));
        let trusted = &self.settings().trusted_namespaces;
        let service_account = account.as_ref().map(ResourceExt::name_any);
        if !needs_pod && (trusted.contains("*") || trusted.contains(&self.key.namespace)) {
            return Ok((
                namespace,
                Placement::InProcess(InProcess {
                    service_account,
                    tenant: Some(self.key.namespace.clone()),
                    ..InProcess::default()
                }),
            ));
        }
        let mut job = Job { service_account, ..Job::default() };
        if account.is_some_and(|account| account.annotations().contains_key(AZURE_IDENTITY)) {
            job.labels.insert("azure.workload.identity/use".into(), "true".into());
        }
        Ok((namespace, Placement::Job(job)))
    }

    async fn progress(&self, run: &Running) -> Result<Progress, Error> {
        self.reader.follow::<JobObject>(&run.slot.namespace, &run.slot.name);
        self.operator.executors.progress(&run.slot, &run.ticket).await
    }

    /// Records the result of the ledger's run, if that has ended. Gives its progress if it is still going on.
    pub(super) async fn collect_run(&mut self) -> Result<Option<Progress>, Error> {
        self.release().await?;
        let Some(run) = self.ledger.running.clone() else { return self.withdraw_keys().await.map(|()| None) };
        let report = match self.progress(&run).await? {
            Progress::Absent => None,
            Progress::Finished(report) => Some(*report),
            going_on => return Ok(Some(going_on)),
        };
        self.conclude(run, report).await?;
        self.withdraw_keys().await.map(|()| None)
    }

    /// Records a finished run in the ledger, the metrics and Events, and revokes its rights. Without a `report`, the
    /// run was lost.
    async fn conclude(&mut self, run: Running, mut report: Option<RunReport>) -> Result<(), Error> {
        if let Some(report) = &mut report {
            self.complete_report(&run, report).await?;
        }
        let outcome = report.as_ref().map(|report| (report.outcome.clone(), report.changed, report.warnings.clone()));
        match &outcome {
            Some((Outcome::Held(plan), ..)) => self.show_plan(plan).await?,
            _ if self.ledger.held.is_some() => self.withdraw_plan().await?,
            _ => {}
        }
        if run.granted.is_some() {
            let job = self.objects::<JobObject>(&run.slot.namespace).get(&run.slot.name).await?;
            self.ledger.job = job.map(|_| (run.slot.clone(), run.purpose));
        }
        match &outcome {
            Some((Outcome::Converged(_), ..)) => self.ledger.awaits_readiness = false,
            // The objects may be applied but not ready. The next run finds nothing to change, and must still wait for
            // them.
            Some((_, true, _)) | None => self.ledger.awaits_readiness |= !run.only_plans,
            Some(_) => {}
        }
        self.ledger.record_result(&run, report, Moment::now());
        self.ledger.unreleased = run.granted.clone().map(|granted| (run.slot.clone(), granted));
        self.save().await?;
        if run.granted.is_none() {
            self.operator.executors.forget(&run.slot);
        }

        if let Some((outcome, changed, warnings)) = outcome {
            let purpose = format!("{:?}", run.purpose).to_lowercase();
            self.operator.metrics.count_run(&purpose, run.granted.is_some(), &outcome, Moment::now().since(run.since));
            self.announce(&run, &outcome, changed, &warnings).await;
        }
        self.release().await
    }

    /// Revokes the rights of a finished Job and deletes its Secret. Its report must be saved in the ledger first.
    async fn release(&mut self) -> Result<(), Error> {
        if let Some((slot, granted)) = &self.ledger.unreleased {
            self.operator.executors.release(slot, &self.owner, granted).await?;
            self.rescued().remove_if_empty().await?;
            self.ledger.unreleased = None;
        }
        Ok(())
    }

    /// Has the run that is going on save what it has, and end. One in this process finishes its calls first, and a Job
    /// asks its providers to cancel them.
    pub(super) async fn stop(&mut self) -> Result<(), Error> {
        let Some(run) = &mut self.ledger.running else { return Ok(()) };
        run.stopped = true;
        let slot = run.slot.clone();
        self.save().await?;
        self.operator.executors.stop(&slot).await
    }

    /// Tells a running apply of a Spec that newer inputs are waiting. It makes its changes, and leaves the wait for
    /// their readiness to the next run.
    pub(super) async fn supersede(&mut self) -> Result<(), Error> {
        let is_spec = |inputs: &Inputs| matches!(inputs.request.source, Source::Spec(_));
        let Some(run) = &mut self.ledger.running else { return Ok(()) };
        if run.purpose == Purpose::Destroy || !self.ledger.unconfirmed.as_ref().is_some_and(is_spec) {
            return Ok(());
        }
        run.stopped = true;
        self.ledger.awaits_readiness = true;
        let slot = run.slot.clone();
        self.save().await?;
        self.operator.executors.supersede(&slot).await
    }

    /// Schedules another apply if the last one's Job has been deleted, which is how users of terraform-controller ask
    /// for one. Not with an `interval` or unapproved drift, where that would get round a plan that waits for approval.
    pub(super) async fn notice_deleted_job(&mut self, policy: &Policy) -> Result<(), Error> {
        let Some((slot, purpose @ (Purpose::Apply | Purpose::Check))) = &self.ledger.job else { return Ok(()) };
        if self.reader.get::<JobObject>(&slot.namespace, &slot.name).await?.is_some() {
            return Ok(());
        }
        let holds_drift = *purpose == Purpose::Check && self.ledger.has_unapproved_drift;
        self.ledger.job = None;
        if policy.interval.is_none() && !holds_drift {
            self.ledger.applied = None;
            self.ledger.failed = None;
            self.ledger.pinning.basis = Basis::Outdated;
        }
        Ok(())
    }
}

fn has_identity(account: &ServiceAccount) -> bool {
    IDENTITIES.iter().any(|annotation| account.annotations().contains_key(*annotation))
}
