//! Decides whether a run fetches what was last applied, or the newest that the spec allows.
//!
//! The commit and the remote modules move when the user changes the spec's source or variables, and in a check at the
//! `interval`. A run that starts for another reason, such as a rotated key, keeps them. Providers move only on request.

use kube::ResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::inputs::{Inputs, RERUN};
use super::ledger::{Ledger, Moment, Purpose};
use super::pass::Pass;
use super::policy::Policy;
use crate::execution::{Failure, GitReference, Goal, Hold, Outcome, Pins, RunReport, RunRequest, Source, Stage};
use crate::names::digest;

/// Any new value of this annotation has the providers' versions chosen afresh.
pub(super) const UPGRADE: &str = "terrane.dev/upgrade-providers";

/// What the user has asked for: the parts of a Configuration whose change makes the next run fetch the newest source.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Order {
    /// The digest of the source, and of the fields that give variables.
    spec: String,
    /// The digest of the source alone.
    #[serde(default)]
    source: String,
    rerun: Option<String>,
}

impl Order {
    /// Whether a run for `applied` satisfies this request too. Removing the rerun annotation asks for nothing new.
    fn is_met_by(&self, applied: &Self) -> bool {
        self.spec == applied.spec && !self.has_new_rerun(applied.rerun.as_deref())
    }

    fn differs_only_in_variables(&self, applied: &Self) -> bool {
        self.spec != applied.spec && self.source == applied.source && !self.has_new_rerun(applied.rerun.as_deref())
    }

    fn has_new_rerun(&self, applied: Option<&str>) -> bool {
        self.rerun.is_some() && self.rerun.as_deref() != applied
    }
}

/// What a run is to fetch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Fetch {
    order: Order,
    source: Revision,
    /// The value of the annotation that asks for newer providers.
    upgrade: Option<String>,
    /// When the first run began that this one repeats.
    since: Moment,
}

/// Which commit and remote modules a run fetches.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Revision {
    Applied,
    Newest,
    /// The newest, since it is not known which was applied. Nobody may have asked for that, so the plan is held.
    InDoubt,
}

/// What the ledger's commit and modules were fetched for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Basis {
    /// Nothing has been applied, or a ledger of version 1 does not tell.
    #[default]
    Unknown,
    Order(Order),
    /// A run for this order may have changed objects, and has not said what it had fetched.
    Lost(Order),
    /// It no longer matters, as the next run is to take the newest.
    Outdated,
}

/// How the ledger's pins came about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Pinning {
    pub(super) basis: Basis,
    /// The last request for newer providers that was met.
    pub(super) upgraded: Option<String>,
    /// What the latest run, which may be going on, was to fetch.
    latest: Option<Fetch>,
    /// A run that no edit had asked for has reported values that release 0.1 applied differently, and the old ones are
    /// still in effect. The next edit of the variables is then taken for the user writing the old values into the spec,
    /// which must not move the commit.
    awaits_write_back: bool,
}

impl Pass<'_> {
    /// What the spec asks for now.
    pub(super) fn order(&self) -> Order {
        let it = &self.configuration.spec;
        let source = json!([it.hcl, it.remote, it.path, it.git_ref, it.resources]).to_string();
        let variables = json!([it.variable, it.variables_from, it.extra_resources]).to_string();
        let rerun = self.configuration.annotations().get(RERUN).cloned();
        Order { spec: digest([&source, &variables]), source: digest([&source]), rerun }
    }

    /// If the current inputs are the applied ones, records that the pins satisfy the current spec. An edit that changed
    /// no input must not make a later run fetch the newest source.
    pub(super) fn note_order(&mut self, digest: &str) {
        if self.ledger.has_applied(digest) {
            self.ledger.pinning.basis = Basis::Order(self.order());
        }
    }

    /// Notes what the apply or the check that is about to start will fetch, and gives the pins for that.
    pub(super) fn pin(&mut self, inputs: &Inputs, digest: &str, purpose: Purpose, policy: &Policy) -> Pins {
        let order = self.order();
        let now = Moment::now();
        let ledger = &mut self.ledger;
        let (source, since) = ledger.choose(policy, &order, digest, purpose, now);
        ledger.pinning.latest = Some(Fetch { order, source, upgrade: inputs.upgrade.clone(), since });

        let mut pins = ledger.pins.clone();
        if source != Revision::Applied {
            pins.revision = None;
            pins.modules = (source == Revision::Newest).then(Default::default);
        }
        if inputs.upgrade.is_some() && inputs.upgrade != ledger.pinning.upgraded {
            pins.lock_file = None;
        }
        pins
    }
}

/// Whether the next run carries out the plan of the last, or tries it again before another check is due.
fn repeats(ledger: &Ledger, policy: &Policy, inputs: &str, now: Moment) -> bool {
    let is_approved = ledger.held(inputs).is_some_and(|plan| policy.approvals.contains(&plan.id));
    let is_recent = |fetch: &Fetch| {
        fetch.source != Revision::Applied || policy.interval.is_none_or(|interval| now < fetch.since + interval)
    };
    is_approved || ledger.failed(inputs).is_some() && ledger.pinning.latest.as_ref().is_some_and(is_recent)
}

/// Which revision the next run fetches. `repeated` is the fetch of the run that it repeats, if it does.
fn revision(
    ledger: &Ledger,
    policy: &Policy,
    order: &Order,
    inputs: &str,
    purpose: Purpose,
    repeated: Option<&Fetch>,
) -> Revision {
    let is_rerun = |last: &Inputs| order.has_new_rerun(last.rerun.as_deref());
    match &ledger.pinning.basis {
        Basis::Order(applied) if order.is_met_by(applied) => {}
        Basis::Lost(asked) if order.is_met_by(asked) => return repeated.map_or(Revision::InDoubt, |it| it.source),
        Basis::Unknown if ledger.last_good.as_ref().is_some_and(|last| !is_rerun(last)) => return Revision::InDoubt,
        _ => return Revision::Newest,
    }
    if let Some(repeated) = repeated {
        return repeated.source;
    }
    let is_scheduled = purpose == Purpose::Check && policy.interval.is_some() && !ledger.check_is_due;
    // While an apply fails there are no checks, so at the interval its retry takes their place.
    let replaces_check = policy.repairs && ledger.failed(inputs).is_some();
    // If a held plan is of the newest commit, a plan of the applied one would replace it and hide the change. Fetching
    // the newest again is safe, as this plan will be held too.
    let latest = ledger.pinning.latest.as_ref();
    let is_held = ledger.held.is_some() && latest.is_some_and(|latest| order.is_met_by(&latest.order));
    let has_reported_newest = (ledger.has_unapproved_drift || is_held)
        && policy.interval.is_some()
        && policy.holds(ledger, purpose).contains(&Hold::Always)
        && latest.is_none_or(|latest| latest.source != Revision::Applied);
    if is_scheduled || replaces_check || has_reported_newest { Revision::Newest } else { Revision::Applied }
}

impl Ledger {
    /// What the next run is to fetch, and when the first run began that it repeats.
    fn choose(
        &mut self,
        policy: &Policy,
        order: &Order,
        inputs: &str,
        purpose: Purpose,
        now: Moment,
    ) -> (Revision, Moment) {
        // The user has written the old values back (see `awaits_write_back`), so the edited spec keeps the commit.
        match &mut self.pinning.basis {
            Basis::Order(applied) if self.pinning.awaits_write_back && order.differs_only_in_variables(applied) => {
                applied.clone_from(order);
                return (Revision::Applied, now);
            }
            Basis::Lost(asked) if self.pinning.awaits_write_back && order.differs_only_in_variables(asked) => {
                asked.clone_from(order);
                return (Revision::InDoubt, now);
            }
            _ => {}
        }
        let is_edited = self.pinning.latest.as_ref().is_some_and(|latest| !order.is_met_by(&latest.order));
        if self.pinning.basis == Basis::Unknown && is_edited && !self.pinning.awaits_write_back {
            self.pinning.basis = Basis::Outdated;
        }
        let repeated = if repeats(self, policy, inputs, now) { self.pinning.latest.as_ref() } else { None };
        (revision(self, policy, order, inputs, purpose, repeated), repeated.map_or(now, |fetch| fetch.since))
    }

    /// Updates [`Pinning::awaits_write_back`] from a run's report.
    fn note_changed_values(&mut self, report: &RunReport) {
        let Pinning { basis, latest, awaits_write_back, .. } = &mut self.pinning;
        let was_asked_for = latest.as_ref().is_some_and(|fetch| {
            fetch.source == Revision::Newest
                && !matches!(basis, Basis::Order(applied) if fetch.order.is_met_by(applied))
        });
        let has_applied_spec = match &report.outcome {
            Outcome::Converged(_) => true,
            Outcome::Failed(failure) => report.changed && failure.stage != Stage::Unknown,
            Outcome::Held(_) => false,
        };
        if has_applied_spec {
            *awaits_write_back = false;
        } else if report.has_changed_values && !was_asked_for {
            *awaits_write_back = true;
        }
    }

    /// Records what an apply or a check has fetched.
    pub(super) fn record_pins(&mut self, report: &RunReport) {
        self.note_changed_values(report);
        let has_converged = matches!(report.outcome, Outcome::Converged(_));
        if !has_converged && !report.changed {
            return;
        }
        let latest = self.pinning.latest.clone();
        let has_moved = latest.as_ref().is_none_or(|fetch| fetch.source != Revision::Applied);
        // A run that was lost tells nothing, nor does Terraform's Job once its Pod is gone.
        let reports_pins = report.pins != Pins::default();
        if reports_pins {
            // Even after a failure some objects may be of this commit, and an older provider may not read them.
            self.pins = report.pins.clone();
        } else if has_moved && has_converged {
            self.pins = self.pins.of_providers();
        }
        self.pinning.basis = match latest.as_ref().map(|fetch| fetch.order.clone()) {
            None => Basis::Unknown,
            Some(order) if has_moved && !reports_pins && !has_converged => Basis::Lost(order),
            Some(order) => Basis::Order(order),
        };
        if reports_pins || has_converged {
            self.pinning.upgraded = latest.and_then(|fetch| fetch.upgrade);
        }
    }

    /// Whether `request`, which has been pinned, would fetch a branch's tip although nobody has asked for that.
    pub(super) fn would_guess_commit(&self, request: &RunRequest) -> bool {
        let Source::Git { reference, .. } = &request.source else { return false };
        let is_asked = self.pinning.latest.as_ref().is_none_or(|fetch| fetch.source == Revision::Newest);
        let is_pinned = matches!(reference, Some(GitReference::Commit(_)))
            || request.pins.as_ref().is_some_and(|pins| pins.revision.is_some());
        request.goal == Goal::Apply && !is_asked && !is_pinned
    }

    /// A hint to add to a failure's message if the run was held to its pins, so that pushing a fix would not help.
    /// Otherwise empty.
    pub(super) fn note_on_pins(&self, failure: &Failure) -> String {
        let is_named = |version: &String| failure.names(version);
        if failure.stage == Stage::Init && self.pins.providers.values().any(is_named) {
            return format!(
                "\n\nProviders keep the versions that were last applied. To take others, annotate with {UPGRADE}."
            );
        }
        let is_kept = self.pinning.latest.as_ref().is_some_and(|fetch| fetch.source == Revision::Applied);
        let has_modules = self.pins.modules.as_ref().is_some_and(|modules| !modules.is_empty());
        let kept = match &self.pins.revision {
            Some(commit) if is_kept => format!("the commit {commit}, which was"),
            None if is_kept && has_modules => "the modules that were".into(),
            _ => return String::new(),
        };
        format!("\n\nThe run used {kept} last applied. To use the newest, annotate with {RERUN}.")
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::ledger::Running;
    use super::*;
    use crate::execution::{Changes, HeldPlan, StateLocation};

    fn order(spec: &str, rerun: Option<&str>) -> Order {
        Order { spec: spec.into(), source: String::new(), rerun: rerun.map(String::from) }
    }

    fn fetch(source: Revision) -> Fetch {
        Fetch { order: order("a", Some("1")), source, upgrade: None, since: Moment(0) }
    }

    fn applied() -> Ledger {
        let mut ledger = Ledger { adopted: true, ..Ledger::default() };
        ledger.pinning.latest = Some(fetch(Revision::Newest));
        ledger.record_pins(&converged());
        ledger
    }

    #[test]
    fn only_an_edit_or_a_new_rerun_moves_an_apply() {
        let of = |order| revision(&applied(), &Policy::default(), &order, "a", Purpose::Apply, None);
        assert_eq!(of(order("a", Some("1"))), Revision::Applied);
        assert_eq!(of(order("a", None)), Revision::Applied);
        assert_eq!(of(order("a", Some("2"))), Revision::Newest);
        assert_eq!(of(order("b", Some("1"))), Revision::Newest);
    }

    #[test]
    fn a_check_moves_at_its_time_and_not_for_new_keys_or_their_retry() {
        let policy = Policy { interval: Some(Duration::from_secs(100)), repairs: true, ..Policy::default() };
        let of = |ledger, repeated| revision(&ledger, &policy, &order("a", None), "a", Purpose::Check, repeated);
        let for_keys = fetch(Revision::Applied);
        assert_eq!(of(applied(), None), Revision::Newest);
        assert_eq!(of(Ledger { check_is_due: true, ..applied() }, None), Revision::Applied);
        assert_eq!(of(applied(), Some(&for_keys)), Revision::Applied);
    }

    /// Starts a run for the spec and the inputs called `name`, and ends it with `report`. Gives what it has fetched.
    fn run(ledger: &mut Ledger, policy: &Policy, name: &str, purpose: Purpose, at: u64, report: RunReport) -> Revision {
        let (order, now) = (order(name, Some("1")), Moment(at * 1000));
        let (source, since) = ledger.choose(policy, &order, name, purpose, now);
        ledger.pinning.latest = Some(Fetch { order, source, upgrade: None, since });
        ledger.record_result(&Running::of(purpose, name, now), Some(report), now);
        source
    }

    fn held() -> RunReport {
        let (id, text, changes, changed_values) = Default::default();
        RunReport::of(Outcome::Held(HeldPlan { id, reason: Hold::Always, changes, text, changed_values }))
    }

    fn failed() -> RunReport {
        RunReport::failure(Stage::Plan, "no")
    }

    fn converged() -> RunReport {
        RunReport::of(Outcome::Converged(Changes::default()))
    }

    #[test]
    fn writing_back_a_value_keeps_the_commit_through_failures_and_typos() {
        let checking = Policy { interval: Some(Duration::from_secs(100)), ..Policy::default() };
        for (policy, told) in [(Policy::default(), held()), (Policy::default(), failed()), (checking, held())] {
            let mut ledger = applied();
            let mut run = |name, purpose, report| run(&mut ledger, &policy, name, purpose, 0, report);
            run("a", Purpose::Check, RunReport { has_changed_values: true, ..told });
            run("a", Purpose::Check, failed());

            assert_eq!(run("typo", Purpose::Apply, failed()), Revision::Applied);
            assert_eq!(run("typo", Purpose::Apply, failed()), Revision::Applied, "its retry");
            assert_eq!(run("right", Purpose::Apply, converged()), Revision::Applied);
            assert_eq!(run("later", Purpose::Apply, converged()), Revision::Newest);
        }
    }

    #[test]
    fn writing_back_a_value_leaves_an_unknown_commit_in_doubt() {
        let state = StateLocation::Kubernetes { namespace: "team".into(), suffix: "db".into() };
        let last_good = Inputs::of(RunRequest::new(Source::module([("main.tf", "")]), state, Goal::Apply));
        let last_good = Inputs { rerun: Some("1".into()), ..last_good };
        let mut ledger = Ledger { adopted: true, last_good: Some(last_good), ..Ledger::default() };
        let mut run = |name, report| run(&mut ledger, &Policy::default(), name, Purpose::Apply, 0, report);
        run("a", RunReport { has_changed_values: true, ..held() });

        let lost = RunReport::failure(Stage::Unknown, "lost");

        let fetched = [run("typo", failed()), run("again", lost), run("right", failed()), run("right", held())];

        assert_eq!(fetched, [Revision::InDoubt; 4]);
    }

    #[test]
    fn an_edit_that_is_held_for_changed_values_goes_on_with_the_newest_commit() {
        for next in ["edit", "write-back"] {
            let mut ledger = applied();
            let mut run = |name, report| run(&mut ledger, &Policy::default(), name, Purpose::Apply, 0, report);

            let fetched = [run("edit", RunReport { has_changed_values: true, ..held() }), run(next, converged())];

            assert_eq!(fetched, [Revision::Newest; 2], "{next}");
        }
    }

    #[test]
    fn once_the_new_values_are_partly_applied_an_edit_is_no_write_back() {
        let mut ledger = applied();
        let mut run = |name, report| run(&mut ledger, &Policy::default(), name, Purpose::Apply, 0, report);
        run("a", RunReport { has_changed_values: true, ..held() });
        run("a", RunReport { changed: true, ..RunReport::failure(Stage::Apply, "no") });

        assert_eq!(run("fix", converged()), Revision::Newest);
    }

    #[test]
    fn a_fix_that_waits_for_approval_is_not_replaced_by_the_broken_commit() {
        let interval = Some(Duration::from_secs(100));
        let policy = Policy { interval, repairs: true, requires_approval: true, ..Policy::default() };
        let mut ledger = applied();
        let mut run = |at, report| run(&mut ledger, &policy, "a", Purpose::Apply, at, report);

        let fetched = [run(0, failed()), run(100, held()), run(200, held())];

        assert_eq!(fetched, [Revision::Applied, Revision::Newest, Revision::Newest]);
    }

    #[test]
    fn after_a_failure_new_keys_take_the_commit_that_has_changed_objects() {
        let told = Pins { revision: Some("second".into()), ..Pins::default() };
        for (source, changed, pins, next, commit) in [
            (Revision::Newest, true, &told, Revision::Applied, "second"),
            (Revision::Newest, false, &told, Revision::Applied, "first"),
            (Revision::Newest, true, &Pins::default(), Revision::InDoubt, "first"),
            (Revision::Applied, true, &Pins::default(), Revision::Applied, "first"),
        ] {
            let mut ledger = applied();
            ledger.pins.revision = Some("first".into());
            ledger.pinning.latest = Some(fetch(source));
            ledger.record_pins(&RunReport { changed, pins: pins.clone(), ..RunReport::failure(Stage::Apply, "no") });

            let of = |repeated| revision(&ledger, &Policy::default(), &order("a", None), "a", Purpose::Apply, repeated);
            assert_eq!((of(None), ledger.pins.revision.as_deref()), (next, Some(commit)));
            assert_eq!(of(Some(&fetch(source))), source, "a retry");
        }
    }
}
