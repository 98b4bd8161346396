//! A plan: what changes, how and why.
//!
//! Headings and closing sentences are OpenTofu's, its name included: tfcmt, Atlantis, Terratest and dflook's actions
//! cut a plan at them.

use std::collections::HashMap;

use terrane_model::value::quote;
use terrane_model::{
    Action, Change, ImportBy, InstanceAddr, InstanceKey, Labels, Mode, ObjectAddr, Plan, PlanMode, Reason,
    ReplaceOrder, ResourceAddr, Schemas,
};

use super::diff::{Edit, Pair};
use super::layout::Layout;
use super::style::{Paint, Style, WIDTH, harmless, name, wrap};
use super::{actions, deferred};
use crate::phrases;

const LEGEND: [(Action, &str); 8] = [
    (Action::Create, "create"),
    (Action::Update, "update in-place (current -> planned)"),
    (Action::Delete, "destroy"),
    (Action::Replace(ReplaceOrder::DeleteFirst), "destroy and then create replacement"),
    (Action::Replace(ReplaceOrder::CreateFirst), "create replacement and then destroy"),
    (Action::ForgetThenCreate, "forget and then create replacement"),
    (Action::Read, "read (data resources)"),
    (Action::Forget, "forget"),
];

/// These two break where OpenTofu's do without a terminal.
const LEGEND_HEADING: &str = "OpenTofu used the selected providers to generate the following execution\n\
    plan. Resource actions are indicated with the following symbols:";
const ONLY_OUTPUTS: &str = "You can apply this plan to save these new output values to the OpenTofu\n\
    state, without changing any real infrastructure.";

/// The line that ends a plan when advice follows.
pub fn rule() -> String {
    "─".repeat(WIDTH - 1)
}

/// A plan as `plan` prints it. Changes made outside terrane show only in a refresh-only plan.
pub fn plan(plan: &Plan, schemas: &Schemas, labels: Labels, colour: bool) -> String {
    let writer = Writer { plan, schemas, labels, paint: Paint(colour) };
    let drift = writer.drift();
    let changes = writer.changes();
    let outputs = writer.outputs();
    let unread = phrases::unread(plan).map(|note| paragraph(&note)).unwrap_or_default();
    if changes.is_empty() && outputs.is_empty() && (drift.is_empty() || plan.errored) {
        return drift + &writer.nothing_to_do() + &unread;
    }
    let deferred = deferred::in_plan(&plan.deferred, labels, writer.paint);
    let only_outputs = changes.is_empty() && !outputs.is_empty() && !plan.errored;
    let note = only_outputs.then(|| paragraph(ONLY_OUTPUTS));
    [drift, changes, outputs, note.unwrap_or_default(), deferred, unread].concat()
}

/// `resource "type" "name"`.
pub(super) fn block_header(resource: &ResourceAddr, labels: Labels) -> String {
    let keyword = if resource.mode == Mode::Managed { "resource" } else { "data" };
    let name = labels.id(resource).unwrap_or_else(|| resource.name.to_string());
    format!("{keyword} {} {}", quote(&resource.type_name), quote(&name))
}

fn paragraph(text: &str) -> String {
    format!("\n{}", wrap(text, WIDTH))
}

struct Writer<'a> {
    plan: &'a Plan,
    schemas: &'a Schemas,
    labels: Labels,
    paint: Paint,
}

impl Writer<'_> {
    fn shown(&self, instance: &InstanceAddr) -> String {
        harmless(&self.labels.instance(instance)).into_owned()
    }

    fn nothing_to_do(&self) -> String {
        let (style, verdict, reason) = match self.plan.options.mode {
            _ if self.plan.errored => {
                (Style::Red, "Planning failed.", "OpenTofu encountered an error while generating this plan.")
            }
            PlanMode::Normal if self.plan.unread > 0 => {
                (Style::Green, "No changes.", "The state matches the configuration.")
            }
            PlanMode::Normal => (Style::Green, "No changes.", "Your infrastructure matches the configuration."),
            PlanMode::RefreshOnly => {
                (Style::Green, "No changes.", "Your infrastructure still matches the configuration.")
            }
            PlanMode::Destroy => (Style::Green, "No changes.", "No objects need to be destroyed."),
        };
        format!("\n{} {}\n", self.paint.strong(style, verdict), self.paint.with(Style::Bold, reason))
    }

    fn drift(&self) -> String {
        if self.plan.options.mode != PlanMode::RefreshOnly || self.plan.drift.is_empty() {
            return String::new();
        }
        let title = self.paint.with(Style::Bold, "Objects have changed outside of OpenTofu");
        let objects: String = self.plan.drift.iter().map(|(addr, change)| self.object(addr, change, true)).collect();
        let note = paragraph(
            "This is a refresh-only plan. Applying it records these changes in the state, and does nothing to undo them.",
        );
        format!("\n{} {title}\n{objects}{note}", self.paint.strong(Style::Cyan, "Note:"))
    }

    fn changes(&self) -> String {
        let changes: Vec<_> = self.plan.changes.iter().filter(|(_, change)| change.is_notable()).collect();
        if changes.is_empty() && self.plan.invocations.is_empty() {
            return String::new();
        }
        let used = LEGEND.iter().filter(|(action, _)| changes.iter().any(|(_, change)| change.action == *action));
        let mut out: String = used.map(|(action, meaning)| format!("{} {meaning}\n", self.symbol(*action))).collect();
        if !out.is_empty() {
            out.insert_str(0, &paragraph(LEGEND_HEADING));
        }
        out += if self.plan.errored {
            "\nOpenTofu planned the following actions, but then encountered a problem:\n"
        } else {
            "\nOpenTofu will perform the following actions:\n"
        };
        let mut triggered: HashMap<_, Vec<_>> = HashMap::new();
        for invocation in &self.plan.invocations {
            if let Some(trigger) = &invocation.trigger {
                triggered.entry(trigger.resource.current()).or_default().push(invocation);
            }
        }
        for (addr, change) in changes {
            out += &self.object(addr, change, false);
            out += &actions::triggered(triggered.get(addr).map_or(&[], Vec::as_slice), self.schemas, self.paint);
        }
        let invoked = actions::invoked(&self.plan.invocations, self.schemas, self.paint);
        format!("{out}\n{} {}\n{invoked}", self.paint.with(Style::Bold, "Plan:"), phrases::planned(self.plan.tally()))
    }

    fn outputs(&self) -> String {
        let layout = Layout { paint: self.paint, ..Layout::default() };
        let width = self.plan.outputs.keys().map(|key| name(key).chars().count()).max().unwrap_or(0);
        let lines =
            self.plan.outputs.iter().filter(|(_, change)| change.action != Action::NoOp).map(|(key, change)| {
                let mut diff = Pair::new(&change.before, &change.after, &[]).untyped();
                // Only its type or sensitivity changes, or it is null.
                if diff.edit == Edit::Keep && (!change.before.is_null() || !change.after.is_null()) {
                    diff.edit = Edit::Change;
                }
                let padding = " ".repeat(width - name(key).chars().count());
                (diff.edit != Edit::Keep)
                    .then(|| format!("{}{}{padding} = {}", layout.line(diff.edit), name(key), layout.diff(&diff)))
            });
        match lines.flatten().collect::<String>() {
            lines if lines.is_empty() => lines,
            lines => format!("\nChanges to Outputs:{lines}\n"),
        }
    }

    /// Three columns wide.
    fn symbol(&self, action: Action) -> String {
        let (add, remove) = (self.paint.with(Style::Green, '+'), self.paint.with(Style::Red, '-'));
        match action {
            Action::NoOp => "   ".to_owned(),
            Action::Create => format!("  {add}"),
            Action::Read => format!(" {}", self.paint.with(Style::Cyan, "<=")),
            Action::Update => format!("  {}", self.paint.with(Style::Yellow, '~')),
            Action::Replace(ReplaceOrder::DeleteFirst) => format!("{remove}/{add}"),
            Action::Replace(ReplaceOrder::CreateFirst) => format!("{add}/{remove}"),
            Action::ForgetThenCreate => format!("{}/{add}", self.paint.with(Style::Red, '.')),
            Action::Delete => format!("  {remove}"),
            Action::Forget => format!("  {}", self.paint.with(Style::Red, '.')),
        }
    }

    fn object(&self, addr: &ObjectAddr, change: &Change, is_drift: bool) -> String {
        let forgets = change.action == Action::Forget;
        // Nobody has asked to see all of an object that was merely found, and it may hold anything.
        let show_unchanged = change.import.is_some() && !change.already_existed;
        let layout =
            Layout { paint: self.paint, depth: 0, without_symbols: forgets, show_unchanged, quiet_removal: forgets };
        let pair = Pair::new(&change.before, &change.after, &change.replace_paths);
        let diff = match self.schemas.schema(&change.provider.addr, &addr.instance.resource) {
            Some(schema) => pair.body(&schema.block),
            None => pair.untyped(),
        };
        let notes: String = self.notes(addr, change).iter().map(|note| format!("  # {note}\n")).collect();
        let headline = self.headline(addr, change, is_drift);
        let header = block_header(&addr.instance.resource, self.labels);
        format!("\n{headline}\n{notes}{} {header} {}\n", self.symbol(change.action), layout.diff(&diff))
    }

    fn headline(&self, addr: &ObjectAddr, change: &Change, is_drift: bool) -> String {
        let deposed = addr.deposed.map(|key| format!(" (deposed object {key})")).unwrap_or_default();
        let address = self.shown(&addr.instance) + &deposed;
        let subject = |address: &str| self.paint.with(Style::Bold, format_args!("  # {address}"));
        let alarm = |word| self.paint.strong(Style::Red, word);
        let fate = match (change.action, change.reason) {
            (Action::NoOp, _) => match &change.moved_from {
                Some(from) => {
                    return format!(
                        "{} has moved to {}",
                        subject(&self.shown(from)),
                        self.paint.with(Style::Bold, address)
                    );
                }
                None => "will be imported".to_owned(),
            },
            (Action::Update, _) if is_drift => "has changed".to_owned(),
            (Action::Delete, _) if is_drift => "has been deleted".to_owned(),
            (Action::Create, _) => "will be created".to_owned(),
            (Action::Read, _) => "will be read during apply".to_owned(),
            (Action::Update, _) => "will be updated in-place".to_owned(),
            (Action::Replace(_) | Action::ForgetThenCreate, Some(Reason::ReplaceBecauseTainted)) => {
                format!("is tainted, so it must be {}", alarm("replaced"))
            }
            (Action::Replace(_) | Action::ForgetThenCreate, Some(Reason::ReplaceByRequest)) => {
                format!("will be {}, as requested", alarm("replaced"))
            }
            (Action::Replace(_) | Action::ForgetThenCreate, Some(Reason::ReplaceByTriggers)) => {
                format!("will be {} due to changes in replace_triggered_by", alarm("replaced"))
            }
            (Action::Replace(_) | Action::ForgetThenCreate, _) => format!("must be {}", alarm("replaced")),
            (Action::Delete, _) => format!("will be {}", alarm("destroyed")),
            (Action::Forget, _) => {
                format!("will be removed from the OpenTofu state {}", alarm("but will not be destroyed"))
            }
        };
        format!("{} {fate}", subject(&address))
    }

    fn notes(&self, addr: &ObjectAddr, change: &Change) -> Vec<String> {
        let acts = change.action != Action::NoOp;
        let mut notes = Vec::from_iter(explanation(addr, change, self.labels));
        if change.already_existed {
            notes.push("it already exists, so it is adopted and not created".to_owned());
        }
        if acts && addr.deposed.is_some() {
            // Without `create_before_destroy`, it is a round that has put off the deletion.
            let has_failed = self.plan.prior.objects.get(addr).is_none_or(|object| object.create_before_destroy);
            let which = if has_failed { "a partially-failed" } else { "an earlier" };
            notes.push(format!("left over from {which} replacement of this instance"));
        }
        if acts && let Some(from) = &change.moved_from {
            notes.push(format!("moved from {}", self.labels.instance(from)));
        }
        match &change.import {
            Some(ImportBy::Id(id)) if (acts || change.moved_from.is_some()) && !change.already_existed => {
                notes.push(format!("imported from {}", quote(id)));
            }
            Some(by @ ImportBy::Identity(_)) => notes.push(format!("imported using resource identity: {by}")),
            _ => {}
        }
        if change.action == Action::ForgetThenCreate {
            notes.push("the old object will not be destroyed, because of lifecycle.destroy = false".to_owned());
        }
        if change.action.replaces() && self.plan.deferred.changes.contains_key(addr) {
            notes.push("the old object is destroyed in a later round, after what waits".to_owned());
        }
        if self.plan.generated_config.contains_key(&addr.instance) {
            notes.push("config will be generated".to_owned());
        }
        let destroys_import = change.import.is_some() && matches!(change.action, Action::Replace(_));
        let warning =
            destroys_import.then(|| self.paint.with(Style::Yellow, "Warning: this will destroy the imported resource"));
        notes.into_iter().map(|note| format!("({})", harmless(&note))).chain(warning).collect()
    }
}

/// Why an object is deleted or forgotten, or a data source is read late.
fn explanation(addr: &ObjectAddr, change: &Change, labels: Labels) -> Option<String> {
    let instance = &addr.instance;
    Some(match change.reason? {
        Reason::ForgotBecauseLifecycleDestroyInConfig => {
            "because lifecycle.destroy = false is set in the configuration".to_owned()
        }
        Reason::ForgotBecauseLifecycleDestroyInState => {
            "because lifecycle.destroy = false was set when this resource was last applied".to_owned()
        }
        _ if !matches!(change.action, Action::Delete | Action::Read) => return None,
        Reason::ReadBecauseConfigUnknown => "config refers to values not yet known".to_owned(),
        Reason::ReadBecauseDependencyPending => "depends on a resource or a module with changes pending".to_owned(),
        Reason::ReadBecauseCheckNested => "config will be reloaded to verify a check block".to_owned(),
        Reason::DeleteBecauseNoResourceConfig => {
            format!("because {} is not in configuration", labels.resource(&instance.resource))
        }
        Reason::DeleteBecauseNoModule => format!("because {} is not in configuration", instance.module),
        Reason::DeleteBecauseNoMoveTarget => {
            let from = labels.instance(change.moved_from.as_ref()?);
            format!("because {from} was moved to {}, which is not in configuration", labels.instance(instance))
        }
        Reason::DeleteBecauseWrongRepetition => match instance.key {
            InstanceKey::None => "because resource uses count or for_each".to_owned(),
            InstanceKey::Int(_) => "because resource does not use count".to_owned(),
            InstanceKey::Str(_) => "because resource does not use for_each".to_owned(),
        },
        Reason::DeleteBecauseCountIndex => format!("because index {} is out of range for count", instance.key),
        Reason::DeleteBecauseEachKey => format!("because key {} is not in for_each map", instance.key),
        Reason::DeleteBecauseEnabledFalse => "because enabled is false".to_owned(),
        Reason::ReplaceBecauseTainted
        | Reason::ReplaceByRequest
        | Reason::ReplaceByTriggers
        | Reason::ReplaceBecauseCannotUpdate => return None,
    })
}
