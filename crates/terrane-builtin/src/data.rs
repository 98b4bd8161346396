//! `terraform_data`: a resource that exists only in the state.

use std::collections::BTreeMap;

use serde_json::value::RawValue;
use terrane_model::value::{Path, Step, Type, Value, json};
use terrane_model::{Attribute, Attributes, Block, Diagnostic, Object, PlanResponse, StoredObject};

use super::with;

pub(super) const KIND: &str = "terraform_data";

pub(super) fn schema() -> Block {
    Block::of([
        ("id", Attribute::computed(Type::String)),
        ("input", Attribute::optional(Type::Dynamic)),
        ("output", Attribute::computed(Type::Dynamic)),
        ("triggers_replace", Attribute::optional(Type::Dynamic)),
    ])
}

pub(super) fn with_id(id: Value) -> Value {
    with(&schema().empty_value(), [("id", id)])
}

/// Reads a stored object. Attributes that a later release has added are dropped, as OpenTofu drops them.
pub(super) fn upgrade(attributes: &Attributes, schema: &Block) -> Result<Value, Diagnostic> {
    decode(attributes, schema.ty()).or_else(|error| {
        let Attributes::Json(text) = attributes else { return Err(error) };
        let Ok(mut members) = serde_json::from_str::<BTreeMap<String, &RawValue>>(text) else { return Err(error) };
        members.retain(|name, _| schema.attributes.contains_key(name.as_str()));
        let known = serde_json::to_string(&members).map_err(|_| error)?;
        decode(&Attributes::Json(known.into()), schema.ty())
    })
}

fn decode(attributes: &Attributes, ty: &Type) -> Result<Value, Diagnostic> {
    const SUMMARY: &str = "Invalid resource instance data in state";
    match attributes {
        Attributes::Json(text) => json::decode(text, ty).map_err(|error| Diagnostic::from_error(SUMMARY, &error)),
        Attributes::Flat(_) => Err(Diagnostic::error(SUMMARY, "It is in the flat format of Terraform 0.11.")),
    }
}

/// Takes over from a `null_resource`.
pub(super) fn convert(from: &str, stored: &StoredObject) -> Result<Object, Diagnostic> {
    if from != "null_resource" {
        let detail = format!("An object of type {from} cannot move to {KIND}: only a null_resource can.");
        return Err(Diagnostic::error("Unsupported move", detail));
    }
    let old = decode(&stored.attributes, &Type::object([("id", Type::String), ("triggers", Type::map(Type::String))]))?;
    let triggers =
        old.get("triggers").and_then(Value::entries).cloned().map_or(Value::null(Type::Dynamic), Value::object);
    Ok(with(&with_id(member(&old, "id")), [("triggers_replace", triggers)]).into())
}

pub(super) fn plan(prior: &Value, proposed: &Value) -> PlanResponse {
    let changed = |name| prior.get(name) != proposed.get(name);
    let input = member(proposed, "input");
    let output = Value::unknown(input.ty());
    let mut requires_replace = Vec::new();
    let planned = if proposed.is_null() {
        proposed.clone()
    } else if changed("triggers_replace") {
        requires_replace.push(Path(vec![Step::Attribute("triggers_replace".into())]));
        let id = Value::unknown(Type::String).refine_not_null();
        with(proposed, [("id", id), ("output", if input.is_null() { input } else { output })])
    } else if changed("input") {
        with(proposed, [("output", output)])
    } else {
        proposed.clone()
    };
    PlanResponse { requires_replace, ..Object::from(planned).into() }
}

pub(super) fn apply(planned: &Value) -> Result<Value, Diagnostic> {
    if planned.is_null() {
        return Ok(planned.clone());
    }
    let mut id = member(planned, "id");
    let mut output = member(planned, "output");
    if !id.is_known() {
        id = terrane_store::random_id().map_err(|error| Diagnostic::from_error("Error generating id", &error))?.into();
    }
    if !output.is_known() {
        output = member(planned, "input");
    }
    Ok(with(planned, [("id", id), ("output", output)]))
}

fn member(object: &Value, name: &str) -> Value {
    object.get(name).cloned().unwrap_or(Value::null(Type::Dynamic))
}
