//! `show -json` of a saved plan.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value as Json, json};
use terrane_model::value::{Marks, Value};
use terrane_model::{
    Action, Change, DeposedKey, Diagnostic, ImportBy, InstanceAddr, LANGUAGE_VERSION, Labels, Mode, ObjectAddr, Output,
    OutputChange, Plan, PlanMode, Reason, ReplaceOrder, Schemas, State,
};

use super::actions::PlannedInvocation;
use super::deferred::{self, DeferredChange};
use super::state::{self, Instance, OutputValue, Resource, Values, schema_of};
use super::values::{Known, sensitive_parts, steps, unknown_parts};
use super::{checks, compact};

/// What a plan's JSON tells that is not in the plan.
#[derive(Clone, Copy)]
pub struct PlanContext<'a> {
    /// The schemas of every provider in the plan and its prior state.
    pub schemas: &'a Schemas,
    /// How objects are named.
    pub labels: Labels,
    /// The root variables as they were given, or their defaults. Ephemeral ones are not among them.
    pub variables: &'a BTreeMap<String, Value>,
    /// The front end's description of the program, if it has one.
    pub configuration: Option<&'a RawValue>,
}

/// `show -json` of a saved plan.
pub fn plan(plan: &Plan, context: PlanContext<'_>) -> Result<String, Diagnostic> {
    let variable = |value: &Value| Variable { value: Known(value.clone()) };
    let time = jiff::Timestamp::try_from(plan.time).unwrap_or_default();
    let labels = context.labels;
    compact(&Document {
        format_version: "1.2",
        terraform_version: LANGUAGE_VERSION,
        variables: context.variables.iter().map(|(name, value)| (name.as_str(), variable(value))).collect(),
        planned_values: planned_values(plan, context.schemas, labels)?,
        resource_drift: ResourceChange::sorted(drift(plan), plan, labels),
        resource_changes: ResourceChange::sorted(changes(plan), plan, labels),
        deferred_changes: deferred::changes(plan, labels),
        action_invocations: plan.invocations.iter().map(PlannedInvocation::new).collect(),
        output_changes: plan.outputs.iter().map(|(name, it)| (name.as_str(), Difference::of_output(it))).collect(),
        prior_state: state::Document::of(&prior_state(plan, context.schemas), context.schemas, labels)?,
        configuration: context.configuration,
        checks: checks::all(&plan.checks),
        timestamp: format!("{time:.0}"),
        complete: plan.options.allow_deferral.then_some(plan.deferred.is_empty() && !plan.errored),
        errored: plan.errored,
        terrane_unread_objects: plan.options.minimal_refresh.then_some(plan.unread),
    })
}

/// The changes that are reported. A data source that leaves the state is not one.
pub(super) fn changes(plan: &Plan) -> impl Iterator<Item = (&ObjectAddr, &Change)> {
    let changes = if plan.options.mode == PlanMode::RefreshOnly { None } else { Some(&plan.changes) };
    changes
        .into_iter()
        .flatten()
        .filter(|(addr, change)| addr.instance.resource.mode == Mode::Managed || change.action != Action::Delete)
}

/// The drift that is reported. A mere move counts only when there are no changes to show it.
pub(super) fn drift(plan: &Plan) -> impl Iterator<Item = (&ObjectAddr, &Change)> {
    plan.drift.iter().filter(|(_, change)| change.action != Action::NoOp || plan.options.mode == PlanMode::RefreshOnly)
}

/// How the object of an import is named.
pub(super) fn importing(by: &ImportBy) -> Json {
    match by {
        ImportBy::Id(id) => json!({"id": id}),
        ImportBy::Identity(identity) => json!({"identity": Known(identity.clone())}),
    }
}

pub(super) fn is_sensitive(output: &OutputChange) -> bool {
    (output.before.marks() | output.after.marks()).contains(Marks::SENSITIVE)
}

/// In this format the prior state has no check results, and still has the outputs that are to be removed.
fn prior_state(plan: &Plan, schemas: &Schemas) -> State {
    let mut prior = State { checks: Vec::new(), ..plan.prior.clone() };
    // An object that waits has not been upgraded to its provider's present schema.
    if !plan.deferred.is_empty() {
        prior
            .objects
            .retain(|addr, it| plan.changes.contains_key(addr) || state::decode_object(schemas, addr, it).is_ok());
    }
    for (name, change) in plan.outputs.iter().filter(|(_, change)| change.action == Action::Delete) {
        let removed =
            || Output { value: change.before.unmarked_deep(), sensitive: is_sensitive(change), deprecated: None };
        prior.outputs.entry(name.clone()).or_insert_with(removed);
    }
    prior
}

fn planned_values(plan: &Plan, schemas: &Schemas, labels: Labels) -> Result<Values, Diagnostic> {
    let remaining = changes(plan).filter(|(addr, change)| addr.deposed.is_none() && change.action != Action::Delete);
    let resources = remaining.map(|(addr, change)| {
        let version = schema_of(schemas, &change.provider, addr)?.version;
        let resource =
            Resource::new(Instance::new(&addr.instance, &change.provider, labels), version, change.after.clone());
        let identity_schema =
            schemas.0.get(&change.provider.addr).and_then(|it| it.identity(&addr.instance.resource.type_name));
        Ok(resource.with_identity(change.after_identity.clone().zip(identity_schema.map(|schema| schema.version))))
    });
    let mut resources = resources.collect::<Result<Vec<_>, Diagnostic>>()?;
    resources.sort_by_cached_key(|resource| resource.instance.address.to_string());

    let outputs = plan.outputs.iter().filter(|(_, output)| output.action != Action::Delete);
    let outputs = outputs.map(|(name, output)| (name.clone(), OutputValue::new(&output.after, is_sensitive(output))));
    Ok(Values::new(outputs.collect(), resources))
}

#[derive(Serialize)]
struct Document<'a> {
    format_version: &'static str,
    terraform_version: &'static str,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    variables: BTreeMap<&'a str, Variable>,
    planned_values: Values,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_drift: Vec<ResourceChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_changes: Vec<ResourceChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    deferred_changes: Vec<DeferredChange>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    action_invocations: Vec<PlannedInvocation<'a>>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    output_changes: BTreeMap<&'a str, Difference>,
    #[serde(skip_serializing_if = "state::Document::is_empty")]
    prior_state: state::Document,
    #[serde(skip_serializing_if = "Option::is_none")]
    configuration: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    checks: Vec<Json>,
    timestamp: String,
    /// OpenTofu lacks it, and so does a plan without `-allow-deferral`, which is always whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    complete: Option<bool>,
    errored: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    terrane_unread_objects: Option<usize>,
}

#[derive(Serialize)]
struct Variable {
    value: Known,
}

#[derive(Serialize)]
pub(super) struct ResourceChange {
    #[serde(flatten)]
    instance: Instance,
    #[serde(skip_serializing_if = "Option::is_none")]
    previous_address: Option<InstanceAddr>,
    #[serde(skip_serializing_if = "String::is_empty")]
    module_address: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    deposed: Option<DeposedKey>,
    change: Difference,
    #[serde(skip_serializing_if = "Option::is_none")]
    action_reason: Option<Reason>,
}

impl ResourceChange {
    /// Shallow modules come first; otherwise the order is that of addresses.
    pub(super) fn sorted<'a>(
        changes: impl Iterator<Item = (&'a ObjectAddr, &'a Change)>,
        plan: &Plan,
        labels: Labels,
    ) -> Vec<Self> {
        let mut changes: Vec<_> = changes.collect();
        changes.sort_by_key(|(addr, _)| addr.instance.module.len());
        let one = |(addr, change): (&ObjectAddr, &Change)| Self {
            instance: Instance::new(&addr.instance, &change.provider, labels),
            previous_address: change.moved_from.clone(),
            module_address: addr.instance.module.to_string(),
            deposed: addr.deposed,
            change: Difference {
                generated_config: plan.generated_config.get(&addr.instance).map(|text| text.trim_end().to_owned()),
                ..Difference::of_resource(change)
            },
            action_reason: change.reason,
        };
        changes.into_iter().map(one).collect()
    }
}

#[derive(Serialize)]
struct Difference {
    actions: &'static [&'static str],
    before: Known,
    #[serde(skip_serializing_if = "Option::is_none")]
    after: Option<Known>,
    after_unknown: Json,
    before_sensitive: Json,
    after_sensitive: Json,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    replace_paths: Vec<Vec<Known>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    importing: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    generated_config: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    before_identity: Option<Known>,
    #[serde(skip_serializing_if = "Option::is_none")]
    after_identity: Option<Known>,
}

impl Difference {
    /// `all_known` is what stands for `after_unknown` when nothing is.
    fn new(action: Action, before: &Value, after: &Value, all_known: Json) -> Self {
        Self {
            actions: match action {
                Action::NoOp => &["no-op"],
                Action::Create => &["create"],
                Action::Read => &["read"],
                Action::Update => &["update"],
                Action::Replace(ReplaceOrder::DeleteFirst) => &["delete", "create"],
                Action::Replace(ReplaceOrder::CreateFirst) => &["create", "delete"],
                Action::ForgetThenCreate => &["forget", "create"],
                Action::Delete => &["delete"],
                Action::Forget => &["forget"],
            },
            before: Known(before.clone()),
            after: after.is_known().then(|| Known(after.clone())),
            after_unknown: if after.is_wholly_known() { all_known } else { unknown_parts(after) },
            before_sensitive: sensitive_parts(before),
            after_sensitive: sensitive_parts(after),
            replace_paths: Vec::new(),
            importing: None,
            generated_config: None,
            before_identity: None,
            after_identity: None,
        }
    }

    fn of_resource(change: &Change) -> Self {
        Self {
            replace_paths: change.replace_paths.iter().map(steps).collect(),
            importing: change.import.as_ref().map(importing),
            before_identity: change.before_identity.clone().map(Known),
            after_identity: change.after_identity.clone().map(Known),
            ..Self::new(change.action, &change.before, &change.after, json!({}))
        }
    }

    fn of_output(output: &OutputChange) -> Self {
        Self {
            before_sensitive: json!(is_sensitive(output)),
            after_sensitive: json!(is_sensitive(output)),
            ..Self::new(output.action, &output.before, &output.after, json!(false))
        }
    }
}
