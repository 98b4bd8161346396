//! The messages of `-json` and `-json-into`: one JSON object on each line.
//!
//! A stream begins with [`version`]. Then come each [`event`], the [`plan`], more events, and after an apply that
//! succeeded, [`applied`] and [`outputs`]. After a [`round_applied`], the events and the plan begin again. A [`diagnostic`] may come anywhere.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::{Value as Json, json};
use terrane_model::{
    Action, Change, Deferred, Diagnostic, Event, Identifier, InstanceAddr, LANGUAGE_VERSION, Labels, ObjectAddr,
    Operation, Output, Plan, PlanMode, ProvisionerType, Reason, Tally,
};

use super::state::OutputValue;
use super::{TERRANE_VERSION, actions, deferred, values};
use crate::phrases::{clock, completed, planned, round_completed, unread};

/// One message, still without its time.
#[derive(Serialize)]
pub struct Message {
    #[serde(rename = "@level")]
    level: &'static str,
    #[serde(rename = "@message")]
    text: String,
    #[serde(rename = "type", skip_serializing_if = "str::is_empty")]
    kind: &'static str,
    #[serde(flatten)]
    fields: Json,
    /// Apart from `fields`, which cannot hold every number exactly.
    #[serde(skip_serializing_if = "Option::is_none")]
    outputs: Option<BTreeMap<String, OutputValue>>,
}

impl Message {
    /// A message of the `type` `kind`, with the members of the object `fields`.
    pub fn new(kind: &'static str, text: String, fields: Json) -> Self {
        Self { level: "info", text, kind, fields, outputs: None }
    }

    /// The same message, with one more member.
    pub fn with(mut self, name: &str, value: impl Into<Json>) -> Self {
        self.fields[name] = value.into();
        self
    }

    /// The line for a message that is sent at `time`.
    pub fn line(&self, time: SystemTime) -> String {
        #[derive(Serialize)]
        struct Line<'a> {
            #[serde(flatten)]
            message: &'a Message,
            #[serde(rename = "@module")]
            module: &'static str,
            #[serde(rename = "@timestamp")]
            timestamp: String,
        }
        let timestamp = format!("{:.6}", jiff::Timestamp::try_from(time).unwrap_or_default());
        super::compact(&Line { message: self, module: "tofu.ui", timestamp })
            .unwrap_or_else(|error| diagnostic(&error).line(time))
    }
}

/// The first message. Tools read the language version from `tofu`.
pub fn version() -> Message {
    let fields = json!({"tofu": LANGUAGE_VERSION, "terrane": TERRANE_VERSION, "ui": "1.2"});
    Message::new("version", format!("OpenTofu {LANGUAGE_VERSION} (terrane {TERRANE_VERSION})"), fields)
}

/// A sentence for people.
pub fn log(text: impl Into<String>) -> Message {
    Message::new("log", text.into(), json!({}))
}

/// What a command has done, in a sentence. As in OpenTofu, this message has no `type`.
pub fn info(text: impl Into<String>) -> Message {
    Message::new("", text.into(), json!({}))
}

/// An error or a warning.
pub fn diagnostic(diagnostic: &Diagnostic) -> Message {
    let (level, label) = if diagnostic.is_error() { ("error", "Error") } else { ("warn", "Warning") };
    let fields = json!({"diagnostic": super::diagnostic::describe(diagnostic)});
    Message { level, ..Message::new("diagnostic", format!("{label}: {}", diagnostic.summary), fields) }
}

/// The drift, the changes, their summary, and what happens to outputs.
pub fn plan(plan: &Plan, labels: Labels) -> Vec<Message> {
    let drift = super::plan::drift(plan).map(|(addr, change)| {
        let text = format!("{}: Drift detected ({})", labels.instance(&addr.instance), action_of(change));
        Message::new("resource_drift", text, json!({"change": describe(addr, change, labels)}))
    });
    let tally = plan.tally();
    let outputs = (!plan.outputs.is_empty()).then(|| {
        let each = plan.outputs.iter().map(|(name, output)| {
            (name.clone(), json!({"sensitive": super::plan::is_sensitive(output), "action": name_of(output.action)}))
        });
        Message::new("outputs", format!("Outputs: {}", plan.outputs.len()), json!({"outputs": each.collect::<Json>()}))
    });
    drift
        .chain(
            super::plan::changes(plan)
                .filter(|(_, change)| change.is_notable())
                .map(move |change| planned_change(change, labels)),
        )
        .chain(plan.invocations.iter().map(|invocation| actions::planned(invocation, labels)))
        .chain(deferred::messages(&plan.deferred, labels))
        .chain(unread(plan).map(log))
        .chain([summary(tally, "plan", format!("Plan: {}", planned(tally)), plan.deferred.is_empty())])
        .chain(outputs)
        .collect()
}

/// The changes alone, with which the apply of a saved plan begins. Mere moves and imports are not repeated.
pub fn planned_changes(plan: &Plan, labels: Labels) -> impl Iterator<Item = Message> {
    super::plan::changes(plan)
        .filter(|(_, change)| change.action != Action::NoOp)
        .map(move |change| planned_change(change, labels))
}

fn planned_change((addr, change): (&ObjectAddr, &Change), labels: Labels) -> Message {
    let text = format!("{}: Plan to {}", labels.instance(&addr.instance), action_of(change));
    Message::new("planned_change", text, json!({"change": describe(addr, change, labels)}))
}

/// The end of a round that another follows. It is no `change_summary`, as that ends the whole apply.
pub fn round_applied(round: usize, tally: Tally) -> Message {
    let counts = summary(tally, "apply", round_completed(Some(round), tally), false);
    Message { kind: "round_complete", ..counts }.with("round", round)
}

/// What an apply has `left`, and its summary. `mode` is `Destroy` for the command of that name.
pub fn applied(tally: Tally, left: &Deferred, mode: PlanMode, labels: Labels) -> Vec<Message> {
    let operation = if mode == PlanMode::Destroy { "destroy" } else { "apply" };
    let text = if left.is_empty() { completed(tally, mode) } else { round_completed(None, tally) };
    deferred::messages(left, labels).into_iter().chain([summary(tally, operation, text, left.is_empty())]).collect()
}

/// The outputs after an apply, without the values of sensitive ones.
pub fn outputs(outputs: &BTreeMap<String, Output>) -> Message {
    let mut shown = OutputValue::all(outputs);
    for output in shown.values_mut().filter(|output| output.sensitive) {
        output.value = None;
    }
    Message { outputs: Some(shown), ..Message::new("outputs", format!("Outputs: {}", outputs.len()), json!({})) }
}

/// Progress, where the format has a message for it.
pub fn event(event: &Event, labels: Labels) -> Option<Message> {
    let naming = |provisioner: &ProvisionerType| json!({"provisioner": provisioner.name()});
    Some(match event {
        Event::Started { object, operation, id } => started(&object.instance, labels, *operation, id.as_ref())?,
        Event::Running { object, operation, elapsed, .. } => {
            let (action, verb, _) = words(*operation)?;
            let text = format!("Still {}... [{} elapsed]", verb.to_lowercase(), clock(*elapsed));
            hook(
                "apply_progress",
                &object.instance,
                labels,
                &text,
                json!({"action": action, "elapsed_seconds": elapsed.as_secs()}),
            )
        }
        Event::Finished { object, operation, id, elapsed, failed } => {
            finished(&object.instance, labels, *operation, id.as_ref(), *elapsed, *failed)?
        }
        Event::Action { action, trigger, progress } => actions::progress(action, trigger.as_ref(), progress, labels),
        Event::Configuring { provider, elapsed } => {
            log(format!("{provider}: Still configuring... [{} elapsed]", clock(*elapsed)))
        }
        Event::Waiting { object, awaited } => log(format!("{object}: Waiting for {awaited}...")),
        Event::TimeLeft(_) => return None,
        Event::ProvisionerStarted { instance, provisioner } => hook(
            "provision_start",
            instance,
            labels,
            &format!("Provisioning with '{provisioner}'..."),
            naming(provisioner),
        ),
        Event::ProvisionerOutput { instance, provisioner, line } => {
            let line = Some(line.trim_end()).filter(|line| !line.is_empty())?;
            let fields = json!({"provisioner": provisioner.name(), "output": line});
            hook("provision_progress", instance, labels, &format!("({provisioner}): {line}"), fields)
        }
        Event::ProvisionerFinished { instance, provisioner, failed: false } => hook(
            "provision_complete",
            instance,
            labels,
            &format!("({provisioner}) Provisioning complete"),
            naming(provisioner),
        ),
        Event::ProvisionerFinished { instance, provisioner, failed: true } => hook(
            "provision_errored",
            instance,
            labels,
            &format!("({provisioner}) Provisioning errored"),
            naming(provisioner),
        ),
    })
}

fn started(instance: &InstanceAddr, labels: Labels, operation: Operation, id: Option<&Identifier>) -> Option<Message> {
    if let Some((text, _)) = ephemeral_words(operation) {
        return Some(hook("ephemeral_action_started", instance, labels, text, json!({"Msg": text})));
    }
    if operation == Operation::Refresh {
        return Some(
            hook("refresh_start", instance, labels, "Refreshing state...", json!({})).identified(id_attribute(id)),
        );
    }
    let (action, verb, _) = words(operation)?;
    Some(hook("apply_start", instance, labels, &format!("{verb}..."), json!({"action": action})).identified(id))
}

fn finished(
    instance: &InstanceAddr,
    labels: Labels,
    operation: Operation,
    id: Option<&Identifier>,
    elapsed: Duration,
    failed: bool,
) -> Option<Message> {
    if let Some((_, text)) = ephemeral_words(operation) {
        return Some(hook("ephemeral_action_complete", instance, labels, text, json!({"Msg": text})));
    }
    if operation == Operation::Refresh {
        return (!failed).then(|| {
            hook("refresh_complete", instance, labels, "Refresh complete", json!({})).identified(id_attribute(id))
        });
    }
    // A data source that cannot be read is reported by its diagnostic alone.
    if failed && operation == Operation::Read {
        return None;
    }
    let (action, _, noun) = words(operation)?;
    let (kind, how) = if failed { ("apply_errored", "errored") } else { ("apply_complete", "complete") };
    let fields = json!({"action": action, "elapsed_seconds": elapsed.as_secs()});
    let message = hook(kind, instance, labels, &format!("{noun} {how} after {}", clock(elapsed)), fields);
    Some(if failed { message } else { message.identified(id_attribute(id)) })
}

/// The identifier, if it is the `id` attribute. Only `apply_start` lets a `name` stand in for that.
fn id_attribute(id: Option<&Identifier>) -> Option<&Identifier> {
    id.filter(|id| id.key == "id")
}

fn hook(kind: &'static str, instance: &InstanceAddr, labels: Labels, text: &str, mut fields: Json) -> Message {
    fields["resource"] = resource(instance, labels);
    Message::new(kind, format!("{}: {text}", labels.instance(instance)), json!({"hook": fields}))
}

impl Message {
    fn identified(mut self, id: Option<&Identifier>) -> Self {
        if let Some(Identifier { key, value }) = id.filter(|id| !id.value.is_empty()) {
            self.text += &format!(" [{key}={value}]");
            self.fields["hook"]["id_key"] = json!(key);
            self.fields["hook"]["id_value"] = json!(value);
        }
        self
    }
}

/// An operation's action, verb and noun, if it is reported as part of an apply.
fn words(operation: Operation) -> Option<(&'static str, &'static str, &'static str)> {
    match operation {
        Operation::Read => Some(("read", "Refreshing", "Refresh")),
        Operation::Create => Some(("create", "Creating", "Creation")),
        Operation::Update => Some(("update", "Modifying", "Modifications")),
        Operation::Delete => Some(("delete", "Destroying", "Destruction")),
        _ => None,
    }
}

fn ephemeral_words(operation: Operation) -> Option<(&'static str, &'static str)> {
    match operation {
        Operation::Open => Some(("Opening...", "Open complete")),
        Operation::Renew => Some(("Renewing...", "Renew complete")),
        Operation::Close => Some(("Closing...", "Close complete")),
        _ => None,
    }
}

pub(super) fn resource(instance: &InstanceAddr, labels: Labels) -> Json {
    let InstanceAddr { module, resource, key } = instance;
    let mut described = json!({
        "addr": instance,
        "module": module,
        "resource": format!("{resource}{key}"),
        "implied_provider": resource.type_name.split('_').next(),
        "resource_type": resource.type_name,
        "resource_name": resource.name,
        "resource_key": values::key(key),
    });
    if let Some(id) = labels.id(resource) {
        described["spec_id"] = id.into();
    }
    described
}

fn describe(addr: &ObjectAddr, change: &Change, labels: Labels) -> Json {
    let mut described = json!({"resource": resource(&addr.instance, labels), "action": action_of(change)});
    if let Some(previous) = &change.moved_from {
        described["previous_resource"] = resource(previous, labels);
    }
    if let Some(by) = &change.import {
        described["importing"] = super::plan::importing(by);
    }
    if let Some(reason) = change.reason {
        described["reason"] = match reason {
            Reason::ReplaceBecauseTainted => json!("tainted"),
            Reason::ReplaceByRequest => json!("requested"),
            Reason::ReplaceByTriggers => json!("replace_triggered_by"),
            Reason::ReplaceBecauseCannotUpdate => json!("cannot_update"),
            as_in_a_plan => json!(as_in_a_plan),
        };
    }
    described
}

fn action_of(change: &Change) -> &'static str {
    match change.action {
        Action::NoOp if change.moved_from.is_some() => "move",
        Action::NoOp if change.import.is_some() => "import",
        action => name_of(action),
    }
}

fn name_of(action: Action) -> &'static str {
    match action {
        Action::NoOp => "noop",
        Action::Create => "create",
        Action::Read => "read",
        Action::Update => "update",
        Action::Replace(_) | Action::ForgetThenCreate => "replace",
        Action::Delete => "delete",
        Action::Forget => "remove",
    }
}

fn summary(tally: Tally, operation: &str, text: String, is_complete: bool) -> Message {
    let Tally { import, add, change, destroy, forget, invoke } = tally;
    let mut counts = json!({
        "add": add, "change": change, "import": import, "remove": destroy, "forget": forget, "operation": operation,
    });
    // Only Terraform has this count, so a stream without actions stays OpenTofu's.
    if invoke > 0 {
        counts["action_invocation"] = json!(invoke);
    }
    if !is_complete {
        counts["complete"] = json!(false);
    }
    Message::new("change_summary", text, json!({"changes": counts}))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_operation_reports_its_time_as_go_would() {
        let object = "a_b.c[0]".parse().unwrap();
        let running =
            Event::Running { object, operation: Operation::Update, id: None, elapsed: Duration::from_secs(3610) };
        let line: Json =
            serde_json::from_str(&event(&running, Labels::default()).unwrap().line(SystemTime::UNIX_EPOCH)).unwrap();

        assert_eq!(line["@message"], "a_b.c[0]: Still modifying... [1h0m10s elapsed]");
        assert_eq!(line["@timestamp"], "1970-01-01T00:00:00.000000Z");
        assert_eq!((&line["type"], &line["hook"]["elapsed_seconds"]), (&json!("apply_progress"), &json!(3610)));
    }
}
