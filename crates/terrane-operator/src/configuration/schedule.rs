//! Decides, from the ledger alone, whether a run is due.

use std::time::Duration;

use super::ledger::{Failed, Ledger, Moment, Purpose};
use super::policy::Policy;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    Start(Purpose),
    /// Start nothing until this time, or without one until something changes.
    Rest(Option<Moment>),
}

/// What is due for the inputs whose digest is `inputs`, while no run is going on. `since` is when the operator began to
/// work.
pub(super) fn next_step(ledger: &Ledger, policy: &Policy, inputs: &str, since: Moment, now: Moment) -> Step {
    let purpose = if ledger.has_applied(inputs) { Purpose::Check } else { Purpose::Apply };
    let check =
        ledger.check_is_due.then_some(now).or_else(|| next_check(policy, ledger.last_run.unwrap_or_default(), since));
    let due = match (ledger.failed(inputs), ledger.held(inputs), purpose) {
        (Some(failed), _, Purpose::Check) => next_retry(ledger, policy, failed).into_iter().chain(check).min(),
        (Some(failed), ..) => next_retry(ledger, policy, failed),
        (_, Some(plan), _) if policy.approvals.contains(&plan.id) => Some(now),
        (_, Some(plan), _) if !policy.holds(ledger, purpose).contains(&plan.reason) => Some(now),
        (_, Some(_), _) | (_, _, Purpose::Check) => check,
        _ => Some(now),
    };
    if due.is_some_and(|due| due <= now) { Step::Start(purpose) } else { Step::Rest(due) }
}

/// When a failed run is repeated. Absent once the retry limit is used up.
pub(super) fn next_retry(ledger: &Ledger, policy: &Policy, failed: &Failed) -> Option<Moment> {
    // The first lost run is repeated at once. Further ones count, as the run itself may be what kills the operator.
    let pause = match failed.count.saturating_sub(failed.lost.min(1)) {
        0 => Duration::ZERO,
        count => policy.first_pause.saturating_mul(2_u32.saturating_pow(count - 1)).min(policy.longest_pause),
    };
    let is_allowed =
        policy.retry_limit.is_none_or(|limit| u64::from(failed.count.saturating_sub(failed.lost)) <= limit);
    is_allowed.then(|| ledger.last_run.unwrap_or_default() + pause)
}

/// When the next drift check is due. Each Configuration has its own moment within the interval. A check that was due
/// while the operator was down is skipped, or a restart would check every Configuration at once.
fn next_check(policy: &Policy, last_run: Moment, since: Moment) -> Option<Moment> {
    let interval = policy.interval?;
    let period = u64::try_from(interval.as_millis()).ok()?;
    let earliest = (last_run + interval / 2).max(since);
    let behind = (earliest.0 % period).checked_add(period - policy.phase % period)? % period;
    Some(earliest + Duration::from_millis((period - behind) % period))
}

#[cfg(test)]
mod tests {
    use super::super::ledger::Running;
    use super::*;
    use crate::execution::{Changes, HeldPlan, Hold, Outcome, RunReport, Stage};

    /// Runs whatever is due until `end`, in seconds, and gives when each run started, and why.
    fn history(
        policy: &Policy,
        ledger: &mut Ledger,
        end: u64,
        report: impl Fn() -> Option<RunReport>,
    ) -> Vec<(u64, Purpose)> {
        let (mut now, mut runs) = (ledger.last_run.unwrap_or_default(), Vec::new());
        while now.0 <= end * 1000 && runs.len() < 20 {
            match next_step(ledger, policy, "inputs", Moment(0), now) {
                Step::Rest(None) => break,
                Step::Rest(Some(due)) => now = due,
                Step::Start(purpose) => {
                    ledger.record_result(&Running::of(purpose, "inputs", now), report(), now);
                    runs.push((now.0 / 1000, purpose));
                }
            }
        }
        runs
    }

    fn times(runs: Vec<(u64, Purpose)>) -> Vec<u64> {
        runs.into_iter().map(|(time, _)| time).collect()
    }

    fn converged() -> Option<RunReport> {
        Some(RunReport::of(Outcome::Converged(Changes::default())))
    }

    fn failure() -> Option<RunReport> {
        Some(RunReport::failure(Stage::Plan, "no"))
    }

    #[test]
    fn failures_back_off_to_the_longest_pause() {
        let policy = Policy { longest_pause: Duration::from_secs(50), ..Policy::default() };
        assert_eq!(times(history(&policy, &mut Ledger::default(), 200, failure)), [0, 10, 30, 70, 120, 170]);
    }

    #[test]
    fn the_limit_ends_retries_until_the_inputs_change() {
        let (policy, mut ledger) = (Policy { retry_limit: Some(2), ..Policy::default() }, Ledger::default());
        assert_eq!(times(history(&policy, &mut ledger, 9999, failure)), [0, 10, 30]);
        assert_eq!(next_step(&ledger, &policy, "other", Moment(0), Moment(30_000)), Step::Start(Purpose::Apply));
    }

    #[test]
    fn a_lost_run_is_repeated_at_once_and_whatever_the_limit() {
        let policy = Policy { retry_limit: Some(0), ..Policy::default() };
        assert_eq!(times(history(&policy, &mut Ledger::default(), 40, || None)), [0, 0, 10, 30]);
    }

    #[test]
    fn checks_keep_to_their_moment_in_the_interval() {
        let policy = Policy { interval: Some(Duration::from_secs(100)), phase: 1_070_000, ..Policy::default() };
        let runs = history(&policy, &mut Ledger::default(), 200, converged);
        assert_eq!(runs, [(0, Purpose::Apply), (70, Purpose::Check), (170, Purpose::Check)]);
        assert_eq!(times(history(&Policy::default(), &mut Ledger::default(), 9999, converged)), [0]);
    }

    #[test]
    fn a_restart_does_not_catch_up_on_checks() {
        let policy = Policy { interval: Some(Duration::from_secs(100)), phase: 70_000, ..Policy::default() };
        let ledger = Ledger { applied: Some("inputs".into()), last_run: Some(Moment(0)), ..Ledger::default() };
        let restart = Moment(1_000_000);
        assert_eq!(next_step(&ledger, &policy, "inputs", restart, restart), Step::Rest(Some(Moment(1_070_000))));
    }

    #[test]
    fn a_held_plan_waits_for_its_own_id_or_for_the_reason_to_go() {
        let plan = HeldPlan {
            id: "plan-1".into(),
            reason: Hold::Always,
            changes: Changes::default(),
            text: String::new(),
            changed_values: Vec::new(),
        };
        let mut ledger = Ledger { adopted: true, ..Ledger::default() };
        let policy = Policy { requires_approval: true, approvals: vec!["plan-0".into()], ..Policy::default() };
        assert_eq!(
            times(history(&policy, &mut ledger, 9999, || Some(RunReport::of(Outcome::Held(plan.clone()))))),
            [0]
        );

        for policy in [Policy { approvals: vec!["plan-1".into()], ..policy }, Policy::default()] {
            assert_eq!(next_step(&ledger, &policy, "inputs", Moment(0), Moment(1)), Step::Start(Purpose::Apply));
        }
    }
}
