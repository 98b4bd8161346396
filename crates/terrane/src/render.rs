//! Terse text for plans, states, values and diagnostics.

use std::borrow::Cow;
use std::collections::BTreeMap;

use terrane_run::model::value::Value;
use terrane_run::model::{Catalogs, Diagnostic, Output, Plan, State};

pub(crate) fn harmless(text: &str) -> Cow<'_, str> {
    text.replace(char::is_control, " ").into()
}

pub(crate) fn diagnostic(diagnostic: &Diagnostic, _colour: bool) -> String {
    format!("{:?}: {diagnostic} {}\n", diagnostic.severity, diagnostic.address.as_deref().unwrap_or_default())
}

pub(crate) fn plan(plan: &Plan, _catalogs: &Catalogs, _colour: bool) -> String {
    let notable = plan.changes.iter().filter(|(_, change)| change.is_notable());
    notable.map(|(addr, change)| format!("{addr}: {:?} {:?}\n", change.action, change.after)).collect()
}

pub(crate) fn state(state: &State, _catalogs: &Catalogs, _colour: bool) -> Result<String, Diagnostic> {
    Ok(state.objects.keys().map(|addr| format!("{addr}\n")).collect())
}

pub(crate) fn outputs(outputs: &BTreeMap<String, Output>) -> String {
    outputs.iter().map(|(name, output)| format!("{name} = {output:?}\n")).collect()
}

pub(crate) fn value(value: &Value) -> String {
    format!("{value:?}")
}
