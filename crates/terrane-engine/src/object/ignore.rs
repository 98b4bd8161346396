//! `ignore_changes`: parts of a configuration take the prior object's values.

use terrane_model::value::{Data, Path, Step, Type, Value};
use terrane_model::{Block, IgnoreChanges};

/// The configuration to plan with. Marks travel with the values.
pub(crate) fn ignore_changes(schema: &Block, ignored: &IgnoreChanges, prior: &Value, config: &Value) -> Value {
    if prior.is_null() {
        return config.clone();
    }
    match ignored {
        // The prior object becomes the configuration, without the attributes that only the provider may set.
        IgnoreChanges::All => {
            schema.rewrite(prior, &|a| a.computed && !a.optional, &|attribute, _| Value::null(attribute.ty.clone()))
        }
        IgnoreChanges::Paths(paths) => ignore_paths(paths, prior, config),
    }
}

/// `value` with the parts at `paths` as they are in `prior`.
pub(crate) fn ignore_paths(paths: &[Path], prior: &Value, value: &Value) -> Value {
    paths.iter().fold(value.clone(), |restored, path| {
        restore(widened(path, prior, value), prior, &restored).unwrap_or(restored)
    })
}

/// The path that is really ignored. OpenTofu takes a last quoted key on anything but a map to mean all of that thing,
/// and modules rely on it: `subject["common_name"]` ignores every `subject` block.
fn widened<'a>(path: &'a [Step], prior: &Value, value: &Value) -> &'a [Step] {
    if let [container @ .., Step::Key(_)] = path
        && follow_as_written(prior, container).is_some()
        && follow_as_written(value, container).is_some_and(|found| !matches!(found.ty(), Type::Map(_)))
    {
        return container;
    }
    path
}

/// The part at `path`, where OpenTofu finds it: only a map has keys, and only an object has attributes.
fn follow_as_written<'a>(value: &'a Value, path: &[Step]) -> Option<&'a Value> {
    path.iter().try_fold(value, |value, step| match (step, value.data()) {
        (Step::Attribute(_), Data::Object(_))
        | (Step::Key(_), Data::Map(_))
        | (Step::Index(_), Data::List(_) | Data::Tuple(_)) => value.child(step),
        _ => None,
    })
}

/// `value` with the part at `path` taken from `prior`. Absent if the path leads nowhere, which leaves nothing to
/// ignore.
fn restore(path: &[Step], prior: &Value, value: &Value) -> Option<Value> {
    // A part of something sensitive stays sensitive in a container that is not.
    let part = |step| Some(prior.child(step)?.clone().with_marks(prior.marks().without(value.marks())));
    match path {
        [] => Some(prior.clone()),
        _ if !value.is_known() => None,
        // A map's key may be on one side only: its coming and going are changes to ignore too.
        [Step::Attribute(key) | Step::Key(key)] if matches!(value.ty(), Type::Map(_)) => {
            let mut entries = value.entries().cloned().unwrap_or_default();
            match prior.get(key) {
                Some(before) => entries.insert(key.clone(), before.convert(value.ty().element()?).ok()?),
                None => entries.remove(key),
            };
            (!entries.is_empty() || !value.is_null()).then(|| value.with_entries(entries))
        }
        [step @ (Step::Attribute(key) | Step::Key(key)), rest @ ..] => {
            let mut entries = value.entries()?.clone();
            entries.insert(key.clone(), fitting(value, restore(rest, &part(step)?, value.get(key)?)?)?);
            Some(value.with_entries(entries))
        }
        [step @ Step::Index(index), rest @ ..] if !matches!(value.data(), Data::Set(_)) => {
            let mut elements = value.elements()?.to_vec();
            *elements.get_mut(*index)? = fitting(value, restore(rest, &part(step)?, value.child(step)?)?)?;
            Some(value.with_elements(elements))
        }
        [Step::Index(_) | Step::Element(_), ..] => None,
    }
}

/// Converts `item` to the element type of `collection`. Under a dynamic attribute, the prior value may have another
/// type.
fn fitting(collection: &Value, item: Value) -> Option<Value> {
    match collection.ty().element() {
        Some(ty) => item.convert(ty).ok(),
        None => Some(item),
    }
}
