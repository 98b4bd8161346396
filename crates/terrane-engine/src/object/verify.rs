//! Checks a provider's plan against the configuration, and its result against its plan.
//!
//! The findings name places and never values, which may be secret.

use terrane_model::value::{Data, PathError, Step, Value};
use terrane_model::{Attribute, Block, Nested, Nesting};

use super::member;

fn finding(message: &str) -> Vec<PathError> {
    vec![PathError::new(message)]
}

fn within(step: Step, findings: Vec<PathError>) -> impl Iterator<Item = PathError> {
    findings.into_iter().map(move |finding| finding.within(step.clone()))
}

/// Equality that takes any two unknowns for the same, since a provider may drop what was known about them.
fn alike(a: &Value, b: &Value) -> bool {
    fn without_refinements(value: &Value) -> Value {
        match value.data() {
            _ if value.is_wholly_known() => value.clone(),
            Data::Unknown(ty, _) => Value::unknown(ty.clone()),
            _ => value.map_children(without_refinements),
        }
    }
    a == b || !a.is_wholly_known() && without_refinements(a) == without_refinements(b)
}

/// The attributes for which the provider planned a value that it may not: neither the configured nor the prior one, and
/// not computed. OpenTofu's counterpart is `AssertPlanValid`.
pub(crate) fn invalid_plan(schema: &Block, prior: &Value, config: &Value, planned: &Value) -> Vec<PathError> {
    match (config.is_null(), planned.is_null()) {
        (true, true) => return Vec::new(),
        (false, true) => return finding("it is configured, but planned to be absent"),
        (true, false) => return finding("it is not configured, but planned to exist"),
        (false, false) => {}
    }
    let mut findings = Vec::new();
    for (name, attribute) in &schema.attributes {
        let [prior, config, planned] = [prior, config, planned].map(|object| member(object, name, &attribute.ty));
        findings.extend(within(Step::Attribute(name.clone()), invalid_attribute(attribute, &prior, &config, &planned)));
    }
    for (name, nested) in &schema.blocks {
        let [prior, config, planned] = [prior, config, planned].map(|object| member(object, name, &nested.ty()));
        findings.extend(within(Step::Attribute(name.clone()), invalid_nested(nested, &prior, &config, &planned)));
    }
    findings
}

fn invalid_attribute(attribute: &Attribute, prior: &Value, config: &Value, planned: &Value) -> Vec<PathError> {
    let allowed = alike(planned, config)
        || planned == prior && !prior.is_null() && !config.is_null()
        || attribute.computed && (!attribute.optional || config.is_null())
        || attribute.write_only && planned.is_null();
    match &attribute.nested {
        _ if allowed => Vec::new(),
        _ if config.is_null() => finding("it is neither configured nor computed, but a value is planned"),
        Some(nested) => invalid_nested(nested, prior, config, planned),
        None => finding("the planned value is neither the configured one nor the prior one"),
    }
}

fn invalid_nested(nested: &Nested, prior: &Value, config: &Value, planned: &Value) -> Vec<PathError> {
    match nested.nesting {
        _ if alike(planned, config) => Vec::new(),
        _ if !config.is_known() => finding("its configuration is not known, but its planned value is"),
        _ if !planned.is_known() => finding("it is configured, but planned as unknown"),
        Nesting::Single | Nesting::Group => invalid_plan(&nested.block, prior, config, planned),
        _ if planned.is_null() && !config.is_null() => finding("it is configured, but planned as null"),
        // Elements of sets cannot be paired, and those with unknowns may yet merge.
        Nesting::Set => Vec::new(),
        _ if planned.children().count() != config.children().count() => {
            finding("the plan and the configuration differ in the number of elements")
        }
        Nesting::List | Nesting::Map => {
            let absent = Value::null(nested.block.ty().clone());
            let each = config.children().flat_map(|(step, config)| {
                let [prior, planned] = [prior, planned].map(|all| all.child(&step).unwrap_or(&absent));
                within(step, invalid_plan(&nested.block, prior, config, planned))
            });
            each.collect()
        }
    }
}

/// The places where `actual` differs from a known part of `planned`. Neither has marks. OpenTofu's counterpart is
/// `AssertObjectCompatible`.
pub(crate) fn incompatibilities(schema: &Block, planned: &Value, actual: &Value) -> Vec<PathError> {
    if planned.entries().is_none() || actual.entries().is_none() {
        return incompatible_value(planned, actual);
    }
    let each = planned.children().flat_map(|(step, planned)| {
        let findings = match (&step, actual.child(&step)) {
            (Step::Attribute(name), Some(actual)) => match schema.blocks.get(name) {
                Some(nested) => incompatible_blocks(nested, planned, actual),
                None => incompatible_value(planned, actual),
            },
            _ => finding("it has vanished"),
        };
        within(step, findings)
    });
    each.collect()
}

fn incompatible_blocks(nested: &Nested, planned: &Value, actual: &Value) -> Vec<PathError> {
    let compare = |planned: &Value, actual: &Value| incompatibilities(&nested.block, planned, actual);
    match nested.nesting {
        Nesting::Single | Nesting::Group => compare(planned, actual),
        // The legacy SDK does not tell no blocks from null or unknown ones.
        _ if [planned, actual].iter().any(|blocks| blocks.is_null() || !blocks.is_known()) => Vec::new(),
        _ => incompatible_children(planned, actual, &compare),
    }
}

fn incompatible_value(planned: &Value, actual: &Value) -> Vec<PathError> {
    match planned.data() {
        _ if planned == actual || planned.is_untyped() || planned.is_null() && actual.is_null() => Vec::new(),
        Data::Unknown(..) if planned.could_become(actual) => Vec::new(),
        Data::Unknown(..) => finding("it does not fit what was known of it"),
        _ if !actual.is_known() => finding("it was known, but now is not"),
        _ if actual.is_null() => finding("it had a value, but now is null"),
        Data::Null(_) => finding("it was null, but now has a value"),
        _ if !actual.ty().conforms_to(&planned.ty()) => finding("its type has changed"),
        Data::Bool(_) | Data::Number(_) | Data::String(_) => finding("its value has changed"),
        _ => incompatible_children(planned, actual, &incompatible_value),
    }
}

fn incompatible_children(
    planned: &Value,
    actual: &Value,
    compare: &dyn Fn(&Value, &Value) -> Vec<PathError>,
) -> Vec<PathError> {
    if let (Data::Set(planned), Data::Set(actual)) = (planned.data(), actual.data()) {
        let fits = |planned, actual| compare(planned, actual).is_empty();
        let paired = **planned == **actual
            || actual.len() <= planned.len()
                && planned.iter().all(|p| actual.iter().any(|a| fits(p, a)))
                && actual.iter().all(|a| planned.iter().any(|p| fits(p, a)));
        return if paired { Vec::new() } else { finding("the elements of the set have changed") };
    }
    if planned.children().count() != actual.children().count() {
        return finding("the number of its elements has changed");
    }
    let each = planned.children().flat_map(|(step, planned)| {
        let findings = actual.child(&step).map_or_else(|| finding("it has vanished"), |a| compare(planned, a));
        within(step, findings)
    });
    each.collect()
}
