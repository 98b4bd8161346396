//! Takes over what release 0.1 or terraform-controller has applied, with no resource changed.
//!
//! Those gave variables to a module only as `TF_VAR_*`, with numbers as Go prints them. So a value could arrive
//! altered, or lose to a `.tfvars` file. Until a Configuration has been applied with its values intact, each run
//! compares the two readings, and holds a plan that the difference may have a part in.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::inputs::Inputs;
use super::ledger::Ledger;
use super::pass::Pass;
use super::pins::Basis;
use super::policy::Policy;
use super::restore::Arrival;
use crate::api::Engine;
use crate::execution::{EnvValue, Form, HeldPlan, Hold, RunRequest, Source, TF_VAR};

impl Inputs {
    /// The environment variables to which the earlier reading, that of release 0.1 and terraform-controller, may have
    /// given another value.
    fn names_that_may_differ(&self) -> BTreeSet<String> {
        let offered = self.request.offered.keys().map(|name| format!("{TF_VAR}{name}"));
        offered.chain(self.earlier_texts.keys().cloned()).collect()
    }

    /// The text that the earlier reading gives the environment variable `name`.
    fn earlier_text(&self, name: &str) -> Option<&str> {
        self.earlier_texts.get(name).map(String::as_str).or_else(|| text(&self.request, name))
    }

    /// These inputs, with the variables `names` as the earlier reading gives them.
    fn read_as_before(mut self, names: &BTreeSet<String>) -> Self {
        for name in names {
            if let Some(variable) = name.strip_prefix(TF_VAR) {
                self.request.offered.remove(variable);
            }
            if let Some(text) = self.earlier_texts.remove(name) {
                self.request.environment.insert(name.clone(), EnvValue::Text(text));
            }
        }
        self
    }

    /// What release 0.1 makes of the same spec.
    pub(super) fn as_before(&self) -> Self {
        self.clone().read_as_before(&self.names_that_may_differ())
    }
}

fn text<'a>(request: &'a RunRequest, name: &str) -> Option<&'a str> {
    request.environment.get(name)?.text()
}

impl Ledger {
    /// The environment variables whose values the resources still have in the earlier reading.
    fn applied_as_before(&self, inputs: &Inputs) -> BTreeSet<String> {
        let mut names = inputs.names_that_may_differ();
        let Some(last) = self.last_good.as_ref().map(|last| &last.request) else {
            // Only terraform-controller's runs leave no inputs. After a restore, nothing says how the values were read.
            let is_taken_over = self.inherited && self.arrival == Arrival::New && !self.is_empty;
            return if is_taken_over { names } else { BTreeSet::new() };
        };
        names.retain(|name| {
            let Some(applied) = text(last, name) else { return false };
            let is_edited = Some(applied) != inputs.earlier_text(name);
            let Some(variable) = name.strip_prefix(TF_VAR) else { return !is_edited };
            // A value that the user has replaced is meant as written. In a list or a map, an edit of one element says
            // nothing of the others.
            let is_new = is_edited
                && inputs.request.offered.get(variable) != Some(&Form::Text)
                && !applied.starts_with(['[', '{']);
            !last.offered.contains_key(variable) && !is_new
        });
        names
    }

    /// `inputs` for a run that cannot hold its plan: each variable that was applied in the earlier reading keeps that
    /// value.
    pub(super) fn as_applied(&self, inputs: Inputs) -> Inputs {
        let names = self.applied_as_before(&inputs);
        inputs.read_as_before(&names)
    }

    /// The earlier reading of the variables, with which a run compares its own.
    pub(super) fn earlier_environment(&self, inputs: &Inputs) -> BTreeMap<String, String> {
        let names = self.applied_as_before(inputs).into_iter();
        let earlier = names.filter_map(|name| Some((name.clone(), inputs.earlier_text(&name)?.into())));
        self.read_by_terraform(inputs).into_iter().chain(earlier).collect()
    }

    /// The unchanged strings and nulls that Terraform's Job was the last to apply. It has read them as text.
    fn read_by_terraform(&self, inputs: &Inputs) -> BTreeMap<String, String> {
        let is_switch = |last: &&Inputs| last.engine == Engine::Terraform && inputs.engine == Engine::Terrane;
        let Some(last) = self.last_good.as_ref().filter(is_switch) else { return BTreeMap::new() };
        let each = inputs.request.offered.iter().filter_map(|(variable, form)| {
            let name = format!("{TF_VAR}{variable}");
            let applied = text(&last.request, &name)?;
            let is_read_otherwise = *form == Form::String || *form == Form::Json && applied == "null";
            (is_read_otherwise && text(&inputs.request, &name) == Some(applied)).then(|| (name, applied.into()))
        });
        each.collect()
    }

    /// Whether this ledger is of version 1, and was last applied with these `inputs`, apart from those that change with
    /// no edit of the spec.
    pub(super) fn had_same_order(&self, inputs: &Inputs) -> bool {
        if self.pinning != Default::default() {
            return false;
        }
        let Some(last) = &self.last_good else { return false };
        let mut from_spec = inputs.request.offered.iter().filter(|(_, form)| **form != Form::Text);
        let has_same_variables = from_spec.all(|(variable, _)| {
            let name = format!("{TF_VAR}{variable}");
            text(&last.request, &name) == inputs.earlier_text(&name)
        });
        // The saved request has a snapshot in place of the repository's address, so the digest is made with the current
        // source.
        let request = RunRequest { source: inputs.request.source.clone(), pins: None, ..last.request.clone() };
        let probe = Inputs { request, rerun: inputs.rerun.clone(), ..last.clone() };
        has_same_variables && self.has_applied(&probe.digest(&self.salt))
    }

    /// Whether a value may read otherwise now, as far as that can be told with no run.
    fn may_have_other_values(&self, inputs: &Inputs) -> bool {
        let names = self.applied_as_before(inputs);
        let was_altered = |name: &String| {
            let is_json = name.strip_prefix(TF_VAR).and_then(|it| inputs.request.offered.get(it)) == Some(&Form::Json);
            let is_special = |text: &str| text == "null" || text.contains("${") || text.contains("%{");
            inputs.earlier_texts.contains_key(name) || is_json && text(&inputs.request, name).is_some_and(is_special)
        };
        let may_have_tfvars = match self.last_good.as_ref().map(|last| &last.request.source) {
            Some(Source::Files { files, path }) => {
                files.keys().any(|file| file.contains(".tfvars") && Path::new(file).parent() == Some(Path::new(path)))
            }
            _ => true,
        };
        names.iter().any(was_altered) || may_have_tfvars && !names.is_empty()
    }
}

impl Pass<'_> {
    /// Rewrites the digests in a ledger of version 1 to the present `digest` of the same inputs, so that upgrading the
    /// operator starts no apply.
    pub(super) fn upgrade_ledger(&mut self, inputs: &Inputs, digest: &str, policy: &Policy) {
        // Every apply or check since version 2 sets `pinning`.
        if self.ledger.pinning != Default::default() {
            return;
        }
        if self.ledger.had_same_order(inputs) {
            self.ledger.pinning.basis = Basis::Order(self.order());
        }
        let ledger = &mut self.ledger;
        let before = inputs.as_before();
        if let Some((_, intent)) = ledger.intent.as_mut().filter(|(_, it)| *it == before.intent(&ledger.salt)) {
            *intent = inputs.intent(&ledger.salt);
        }
        let earlier = before.digest(&ledger.salt);
        // A check that repairs drift could change a resource. It comes at its time, and holds the plan then.
        if ledger.has_applied(&earlier) && inputs.engine == Engine::Terrane && !policy.repairs {
            ledger.check_is_due |= ledger.may_have_other_values(inputs);
        }
        let places = [
            ledger.applied.as_mut(),
            ledger.intent.as_mut().map(|(of, _)| of),
            ledger.running.as_mut().map(|run| &mut run.inputs),
            ledger.held.as_mut().map(|held| &mut held.inputs),
            ledger.failed.as_mut().map(|failed| &mut failed.inputs),
        ];
        for place in places.into_iter().flatten() {
            if *place == earlier {
                *place = digest.into();
            }
        }
    }

    /// The digest that goes into a plan's id, so that an approval holds for these inputs alone. A plan that release 0.1
    /// has held keeps its id, and so can still be approved.
    pub(super) fn seal(&self, inputs: &Inputs, digest: &str) -> String {
        if self.ledger.pins.modules.is_none() { inputs.as_before().digest(&self.ledger.salt) } else { digest.into() }
    }
}

/// What the change of release has to do with `plan`, if anything, in sentences that end with a space.
pub(super) fn why_held(plan: &HeldPlan) -> String {
    if !plan.changed_values.is_empty() {
        let values = plan.changed_values.join("; ");
        format!("The spec's values now reach the module intact, and win over its files. That changes {values}. ")
    } else if plan.reason == Hold::UnknownSource {
        "It is not on record which commit or remote modules were applied, so this plan may be of newer ones. ".into()
    } else {
        String::new()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value as Json, json};

    use super::*;
    use crate::execution::{Goal, StateLocation};

    fn inputs(value: &Json) -> Inputs {
        let state = StateLocation::Kubernetes { namespace: "team".into(), suffix: "db".into() };
        let mut inputs = Inputs::of(RunRequest::new(Source::module([("main.tf", "")]), state, Goal::Apply));
        inputs.set("TF_VAR_a", value);
        inputs
    }

    fn applied(last_good: Inputs) -> Ledger {
        Ledger { last_good: Some(last_good), ..Ledger::default() }
    }

    #[test]
    fn a_destroy_has_a_value_as_it_was_applied() {
        let now = inputs(&json!(123_456_789_012_i64));
        for last_good in [now.as_before(), now.clone()] {
            assert!(applied(last_good.clone()).as_applied(now.clone()).request == last_good.request);
        }
        assert_eq!(text(&now.as_before().request, "TF_VAR_a"), Some("1.23456789012e+11"));
    }

    #[test]
    fn a_new_value_is_meant_but_an_edit_within_a_map_says_nothing_of_the_rest() {
        let is_compared = |before: Json, now: Json| {
            !applied(inputs(&before).as_before()).earlier_environment(&inputs(&now)).is_empty()
        };
        assert!(is_compared(json!(1_000_000), json!(1_000_000)));
        assert!(!is_compared(json!(1_000_000), json!(2_000_000)));
        assert!(is_compared(json!({ "a": "$${x}" }), json!({ "a": "$${x}", "b": "new" })));
    }
}
