//! Writes the result of a pass to the status, and reports runs and faults as Events.

use super::ledger::{Purpose, Running};
use super::pass::Pass;
use super::standing::{Standing, State};
use crate::Error;
use crate::api::{ApplyStatus, Condition, Configuration, ConfigurationStatus, DestroyStatus, PlanStatus, given};
use crate::execution::Outcome;

impl Pass<'_> {
    /// Updates the status if it has changed. A new fault also becomes a warning Event.
    pub(super) async fn publish(&mut self, standing: &Standing) -> Result<(), Error> {
        let earlier = self.configuration.status.clone().unwrap_or_default();
        let generation = self.configuration.metadata.generation;
        let state = match (self.is_deleted(), standing.state) {
            (true, state) if state != State::Destroying => State::DestroyFailed,
            (_, state) => state,
        };
        let shown_state = Some(state.to_string());
        let message = Some(standing.message.clone());
        let conditions = self.conditions(state, standing).map(|it| it.dated(&earlier.conditions, generation)).collect();
        let mut status = ConfigurationStatus { conditions, plan: self.plan_status(), ..earlier.clone() };
        status.last_run_time = self.ledger.last_run.map(|end| end.rfc3339());
        status.waiting_for.clone_from(&standing.awaited);
        status.revision.clone_from(&self.ledger.pins.revision);
        status.providers = self.ledger.pins.provider_versions();
        let is_news = if self.is_deleted() {
            status.destroy = Some(DestroyStatus { state: shown_state, message });
            status.destroy != earlier.destroy
        } else {
            let is_news = earlier.apply.as_ref().is_none_or(|it| (&it.state, &it.message) != (&shown_state, &message));
            let outputs = if state == State::Available { self.shown_outputs() } else { Default::default() };
            let region = given(&self.configuration.spec.custom_region).map(String::from);
            status.apply = Some(ApplyStatus { state: shown_state, message, region, outputs });
            status.observed_generation = generation;
            is_news
        };
        if status != earlier {
            let shown = Configuration { status: Some(status), ..self.configuration.clone() };
            self.objects(&self.key.namespace).replace_status(&shown).await?;
        }
        if is_news && !state.is_routine() {
            tracing::warn!(configuration = %self.key, %state, message = standing.message);
            self.operator.events.warn(&self.configuration, &state.to_string(), &standing.message).await;
        }
        Ok(())
    }

    fn plan_status(&self) -> Option<PlanStatus> {
        let plan = self.ledger.held(self.inputs.as_ref()?)?;
        Some(PlanStatus { id: plan.id.clone(), summary: plan.changes.to_string(), config_map: self.plan_config_map() })
    }

    fn conditions(&self, state: State, standing: &Standing) -> impl Iterator<Item = Condition> {
        let ready = Condition::new("Ready", Some(state == State::Available), &state.to_string(), &standing.message);
        let run = self.ledger.running.as_ref().filter(|run| run.purpose != Purpose::Check);
        let reconciling = run
            .map(|run| Condition::new("Reconciling", Some(true), &format!("{:?}", run.purpose), "A run is going on."));
        let gave_up = "The retry limit is used up. Change the inputs, or annotate with terrane.dev/rerun.";
        let stalled = standing.stalled.then(|| Condition::new("Stalled", Some(true), "RetryLimitReached", gave_up));
        let interrupted =
            Some(self.ledger.interrupted.join(", ")).filter(|objects| !objects.is_empty()).map(|objects| {
                let message =
                    format!("A run was killed while it created {objects}. Look for copies that no state lists.");
                Condition::new("InterruptedCreate", Some(true), "RunKilled", &crate::names::shortened(&message, 4096))
            });
        let drifted = if state == State::Available { self.drifted() } else { None };
        [Some(ready), reconciling, stalled, drifted, interrupted].into_iter().flatten()
    }

    /// The `Drifted` condition, from the last check.
    fn drifted(&self) -> Option<Condition> {
        let inputs = self.inputs.as_deref()?;
        Some(match (self.ledger.held(inputs), self.ledger.failed(inputs)) {
            // Without an interval, the only check is the one after an upgrade.
            (None, None) if given(&self.configuration.spec.interval).is_none() => return None,
            (Some(plan), _) => Condition::new("Drifted", Some(true), "PlanHeld", &self.how_to_approve(plan)),
            (_, Some(failed)) => Condition::new("Drifted", None, "CheckFailed", &failed.last.message),
            (None, None) => {
                Condition::new("Drifted", Some(false), "InSync", "The last plan was empty, or was applied.")
            }
        })
    }

    /// Reports a run's end as an Event. A failure that the status will show gets its Event from [`Self::publish`]
    /// instead.
    pub(super) async fn announce(&self, run: &Running, outcome: &Outcome, changed: bool, warnings: &[String]) {
        let events = &self.operator.events;
        let object = &self.configuration;
        let (reason, note) = match (outcome, run.purpose) {
            (Outcome::Converged(changes), Purpose::Apply) => ("Applied", format!("The plan had {changes}.")),
            (Outcome::Converged(changes), Purpose::Destroy) => ("Destroyed", format!("The plan had {changes}.")),
            (Outcome::Converged(changes), _) if changed => ("DriftRepaired", format!("The plan had {changes}.")),
            (Outcome::Held(plan), Purpose::Apply)
                if run.only_plans && self.ledger.is_empty && self.configuration.spec.require_approval != Some(true) =>
            {
                return tracing::debug!(plan = plan.id, "the state is empty, so the plan need not be held");
            }
            (Outcome::Held(plan), Purpose::Apply) => ("PlanHeld", self.how_to_approve(plan)),
            (Outcome::Held(plan), _) => ("DriftDetected", self.how_to_approve(plan)),
            (Outcome::Failed(failure), Purpose::Check) if !changed => ("CheckFailed", failure.message.clone()),
            _ => return,
        };
        tracing::info!(configuration = %self.key, reason, note);
        if matches!(outcome, Outcome::Converged(_)) || run.purpose == Purpose::Apply {
            events.note(object, reason, &note).await;
        } else {
            events.warn(object, reason, &note).await;
        }
        // A check would repeat the same warnings at every interval.
        if run.purpose != Purpose::Check {
            for warning in warnings {
                events.warn(object, "RunWarning", warning).await;
            }
        }
    }
}
