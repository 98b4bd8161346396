//! The rules by which a configuration, a prior object and a provider's responses relate. All of it is pure.

mod ignore;
mod propose;
mod verify;

use terrane_model::value::{Marks, Path, Step, Type, Value};
use terrane_model::{Action, Attribute, Block, Nested, Nesting};

pub(crate) use self::ignore::{ignore_changes, ignore_paths};
pub(crate) use self::propose::{proposed_new_state, unknown_until_read};
pub(crate) use self::verify::{incompatibilities, invalid_plan};

/// The member `name` of an object, which may itself be null or unknown.
fn member(object: &Value, name: &str, ty: &Type) -> Value {
    match object.get(name) {
        Some(value) => value.clone(),
        None if object.is_known() => Value::null(ty.clone()),
        None => Value::unknown(ty.clone()),
    }
}

/// Whether two values without marks are known to be equal.
pub(crate) fn same(a: &Value, b: &Value) -> bool {
    a.equals(b).as_bool() == Some(true)
}

/// `Update` if the two objects differ, and otherwise `NoOp`. A change of sensitivity alone is an update.
pub(crate) fn update_or_no_op(before: &Value, after: &Value) -> Action {
    let unchanged =
        same(&before.unmarked_deep(), &after.unmarked_deep()) && before.marked_paths() == after.marked_paths();
    if unchanged { Action::NoOp } else { Action::Update }
}

/// Gives a value from a provider the sensitive marks of `source`, and those that the schema asks for. Write-only values
/// are dropped, in case the provider echoed them.
pub(crate) fn marked_like(schema: &Block, answer: &Value, source: &Value) -> Value {
    let marks = source.without_marks_deep(Marks::EPHEMERAL).marked_paths();
    schema.mark_sensitive(&schema.without_write_only(answer).with_marked_paths(&marks))
}

/// Turns absent blocks into empty collections of them. Providers made with the legacy SDK answer with null, which
/// OpenTofu's `NormalizeObjectFromLegacySDK` mends likewise.
pub(crate) fn normalize(schema: &Block, object: &Value) -> Value {
    let Some(entries) = object.entries() else { return object.clone() };
    if schema.blocks.is_empty() {
        return object.clone();
    }
    let members = entries.iter().map(|(name, value)| {
        let value = match schema.blocks.get(name) {
            Some(nested) if nested.nesting == Nesting::Map || nested.block.ty().has_dynamic() => value.clone(),
            Some(nested) if value.is_null() => nested.empty_value(),
            Some(nested) => nested.map_objects(value, |inner| normalize(&nested.block, inner)),
            None => value.clone(),
        };
        (name.clone(), value)
    });
    object.with_entries(members.collect())
}

/// Of the paths that a provider says cannot change in place, those that do change.
///
/// Fails with a path that is in neither object.
pub(crate) fn forcing_replacement(
    schema: &Block,
    prior: &Value,
    planned: &Value,
    candidates: &[Path],
) -> Result<Vec<Path>, Path> {
    // A create replaces nothing, whatever the provider lists.
    if prior.is_null() {
        return Ok(Vec::new());
    }
    let mut forcing = Vec::new();
    for path in candidates {
        let changes = match (follow(prior, path), follow(planned, path)) {
            (None, None) => return Err(path.clone()),
            (Some(before), Some(after)) => !same(&before, &after),
            (Some(only), None) | (None, Some(only)) => !only.is_null(),
        };
        // A write-only value is null on both sides, so only the provider can tell that it changed.
        if (changes || attribute_at(schema, path).is_some_and(|a| a.write_only)) && !forcing.contains(path) {
            forcing.push(path.clone());
        }
    }
    forcing.sort_by_cached_key(Path::to_string);
    Ok(forcing)
}

/// The part of `value` at `path`. Every part of an unknown is unknown.
pub(crate) fn follow(value: &Value, path: &[Step]) -> Option<Value> {
    match path.split_first() {
        None => Some(value.clone()),
        Some(_) if !value.is_known() => Some(Value::dynamic()),
        Some((Step::Attribute(name) | Step::Key(name), rest)) => follow(value.get(name)?, rest),
        Some((step, rest)) => follow(value.child(step)?, rest),
    }
}

/// The innermost attribute of the schema that `path` leads to or into.
fn attribute_at<'a>(schema: &'a Block, path: &[Step]) -> Option<&'a Attribute> {
    let (Step::Attribute(name) | Step::Key(name), rest) = path.split_first()? else { return None };
    let within = |nested: &'a Nested| match nested.nesting {
        Nesting::Single | Nesting::Group => attribute_at(&nested.block, rest),
        Nesting::List | Nesting::Set | Nesting::Map => attribute_at(&nested.block, rest.get(1..)?),
    };
    match schema.attributes.get(name) {
        Some(attribute) => attribute.nested.as_ref().and_then(within).or(Some(attribute)),
        None => within(schema.blocks.get(name)?),
    }
}

#[cfg(test)]
mod tests;
