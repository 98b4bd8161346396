//! The pass over a Configuration that is not being deleted.

use super::inputs::Inputs;
use super::ledger::{Failed, Moment, Purpose};
use super::pass::Pass;
use super::policy::Policy;
use super::schedule::{Step, next_retry, next_step};
use super::standing::{AVAILABLE, Halt, PROVISIONING, SOURCE_CHANGED, Standing, State, VARIABLE_CHANGED, invalid};
use super::upgrade::why_held;
use crate::execution::{HeldPlan, Hold, Progress, Stage};

impl Pass<'_> {
    /// Records the end of the last run, starts the next if one is due, and gives what the status is to show. Gives
    /// nothing if the status is to stay as it is.
    pub(super) async fn converge(&mut self) -> Result<Option<Standing>, Halt> {
        let mut progress = self.collect_run().await?;
        self.finish_move().await?;
        // Only a run that did not apply its inputs can have left unsaved results, so other passes save the request.
        if progress.is_none() && self.ledger.applied.is_none() && self.ledger.last_run.is_some() {
            self.store_results().await?;
        }
        let policy = Policy::of(&self.configuration, self.settings()).map_err(invalid)?;
        let inputs = self.gather_inputs().await?;
        let connection = self.connection_secret()?;
        let digest = self.inputs.insert(inputs.digest(&self.ledger.salt)).clone();
        self.upgrade_ledger(&inputs, &digest, &policy);
        if policy.interval.is_some() {
            self.ledger.note_inputs(&digest, inputs.intent(&self.ledger.salt));
        }
        self.note_order(&digest);
        let is_suspended = self.configuration.spec.suspend == Some(true);

        let mut wake = None;
        if progress.is_none() && !is_suspended {
            self.notice_deleted_job(&policy).await?;
            match next_step(&self.ledger, &policy, &digest, self.controller.started, Moment::now()) {
                Step::Rest(until) => wake = until,
                Step::Start(purpose) => {
                    if purpose == Purpose::Apply {
                        self.await_dependencies()?;
                    }
                    self.await_predecessor(false).await?;
                    self.restore(Some(&inputs)).await?;
                    self.claim_state().await?;
                    progress = Some(self.launch(inputs.clone(), &digest, purpose, &policy).await?);
                }
            }
        }
        if let (Some(progress), Some(run)) = (&progress, &self.ledger.running) {
            // Pods are not watched, so a Job is polled to notice one that cannot start.
            wake = run.granted.as_ref().map(|_| self.next_resync());
            // The inputs have changed during the run. One that has not begun is dropped, and one that has is left to
            // finish.
            if run.inputs != digest {
                if matches!(progress, Progress::Pending(_)) {
                    self.stop().await?;
                } else {
                    self.supersede().await?;
                }
                return Ok(Some(self.reloading(&inputs).until(wake)));
            }
        }

        let standing = match (&progress, self.ledger.failed(&digest), self.ledger.held(&digest)) {
            _ if self.ledger.has_applied(&digest) => {
                self.write_connection_secret(connection).await.map_err(|halt| self.outputs_failed(halt))?;
                State::Available.because(AVAILABLE)
            }
            (Some(Progress::Pending(Some(obstacle))), ..) => State::ProvisioningAndChecking.because(obstacle),
            // Every failure so far was a lost run, as in a restart of the operator, so the retry is not shown as
            // failing.
            (Some(_), Some(failed), _) if failed.lost == failed.count => {
                State::ProvisioningAndChecking.because(PROVISIONING)
            }
            (_, Some(failed), _) => self.after_failure(failed, &policy),
            // The first plan after taking over from terraform-controller leaves an `Available` status alone.
            (Some(_), ..) if !self.ledger.adopted && self.shows_available() => return Ok(None),
            (Some(_), ..) => State::ProvisioningAndChecking.because(PROVISIONING),
            (None, _, Some(plan)) => self.awaiting(plan),
            (None, None, None) if is_suspended => State::Suspended.because("spec.suspend is set, so no run starts"),
            (None, None, None) => State::ProvisioningAndChecking.because(PROVISIONING),
        };
        Ok(Some(standing.until(wake)))
    }

    /// The standing while a run of outdated inputs is still going on.
    fn reloading(&self, inputs: &Inputs) -> Standing {
        let running = self.ledger.unconfirmed.as_ref().map(|running| &running.request.source);
        let message = if running == Some(&inputs.request.source) { VARIABLE_CHANGED } else { SOURCE_CHANGED };
        State::ConfigurationReloading.because(message)
    }

    /// The standing after a run has failed.
    pub(super) fn after_failure(&self, failed: &Failed, policy: &Policy) -> Standing {
        let message = &failed.last.message;
        // terraform-controller has a state of its own for this error, which the provider gives only as text.
        let state = if message.contains("Invalid Alibaba Cloud region") {
            State::InvalidRegion
        } else if failed.last.stage == Stage::Init {
            State::TerraformInitError
        } else {
            State::ApplyFailed
        };
        let note = if self.is_deleted() { String::new() } else { self.ledger.note_on_pins(&failed.last) };
        Standing {
            stalled: next_retry(&self.ledger, policy, failed).is_none(),
            ..state.because(format!("{message}{note}"))
        }
    }

    /// The standing while `plan` waits for approval.
    fn awaiting(&self, plan: &HeldPlan) -> Standing {
        let (state, why) = match plan.reason {
            Hold::StateMissing => {
                let place = self.ledger.state.as_ref().map(ToString::to_string).unwrap_or_default();
                (
                    State::StateMissing,
                    format!(
                        "There is no state in {place}, although resources were made. Restore it and annotate with terrane.dev/rerun, or start afresh. "
                    ),
                )
            }
            Hold::InterruptedCreate => {
                let objects = self.ledger.interrupted.join(", ");
                (State::WaitingForApproval, format!("A run was killed while it created {objects}, which may exist. "))
            }
            _ if !self.ledger.adopted => {
                (State::WaitingForApproval, "The first plan for the state that was taken over is not empty. ".into())
            }
            Hold::Always if self.ledger.has_unapproved_drift => {
                (State::WaitingForApproval, "A check has found drift that has not been approved. ".into())
            }
            _ => (State::WaitingForApproval, String::new()),
        };
        state.because(format!("{why}{}", self.how_to_approve(plan)))
    }

    pub(super) fn how_to_approve(&self, plan @ HeldPlan { id, changes, .. }: &HeldPlan) -> String {
        let why = why_held(plan);
        let text = self.plan_config_map();
        format!("{why}The plan has {changes}; see the ConfigMap {text}. To apply it, set spec.approvePlan to {id}.")
    }
}
