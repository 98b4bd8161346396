//! The proposed new state: the configuration, with the prior object's values where the provider decides.

use terrane_model::value::Value;
use terrane_model::{Attribute, Block, Nested, Nesting};

use super::member;

/// The `proposed_new_state` of a plan request, as OpenTofu's `ProposedNew` makes it. Neither value has marks.
pub(crate) fn proposed_new_state(schema: &Block, prior: &Value, config: &Value) -> Value {
    if config.entries().is_none() {
        return config.clone();
    }
    let attributes = schema.attributes.iter().map(|(name, attribute)| {
        let prior = member(prior, name, &attribute.ty);
        let config = member(config, name, &attribute.ty);
        let value = match &attribute.nested {
            _ if attribute.computed && config.is_null() && !was_configured(attribute, &prior) => prior,
            Some(nested) => propose_nested(nested, &prior, &config),
            None => config,
        };
        (name.clone(), value)
    });
    let blocks = schema.blocks.iter().map(|(name, nested)| {
        let ty = nested.ty();
        (name.clone(), propose_nested(nested, &member(prior, name, &ty), &member(config, name, &ty)))
    });
    config.with_entries(attributes.chain(blocks).collect())
}

/// What is known of a data source or an ephemeral resource before it is read: its configuration.
pub(crate) fn unknown_until_read(schema: &Block, config: &Value) -> Value {
    proposed_new_state(schema, &Value::unknown(schema.ty().clone()), config)
}

fn propose_nested(nested: &Nested, prior: &Value, config: &Value) -> Value {
    let schema = &nested.block;
    let paired = |prior: Option<&Value>, config: &Value| match prior {
        Some(prior) => proposed_new_state(schema, prior, config),
        None => config.clone(),
    };
    match (nested.nesting, config.elements(), config.entries()) {
        (Nesting::Single | Nesting::Group, ..) => proposed_new_state(schema, prior, config),
        (Nesting::List, Some(_), _) if !prior.is_known() => {
            nested.map_objects(config, |item| unknown_until_read(schema, item))
        }
        (Nesting::List, Some(items), _) => {
            let before = prior.elements().unwrap_or_default();
            config.with_elements(items.iter().enumerate().map(|(i, item)| paired(before.get(i), item)).collect())
        }
        (Nesting::Map, _, Some(items)) => {
            config.with_entries(items.iter().map(|(key, item)| (key.clone(), paired(prior.get(key), item))).collect())
        }
        (Nesting::Set, Some(_), _) => {
            // A set's elements have no index, so each takes its computed values from the first unused prior element
            // that matches its arguments.
            let mut unused: Vec<&Value> = prior.elements().unwrap_or_default().iter().collect();
            nested.map_objects(config, |item| {
                let found = unused.iter().position(|before| could_come_from(schema, before, item));
                paired(found.map(|index| unused.remove(index)), item)
            })
        }
        _ => config.clone(),
    }
}

/// Whether an optional nested attribute holds something that only a user can have set. If the configuration now
/// lacks the attribute, the user has removed it.
fn was_configured(attribute: &Attribute, prior: &Value) -> bool {
    fn holds_input(nested: &Nested, value: &Value) -> bool {
        let in_object = |object: &Value| {
            nested.block.attributes.iter().any(|(name, attribute)| {
                object.get(name).is_some_and(|value| {
                    !value.is_null()
                        && (!attribute.computed || attribute.nested.as_ref().is_some_and(|n| holds_input(n, value)))
                })
            })
        };
        match nested.nesting {
            Nesting::Single | Nesting::Group => in_object(value),
            Nesting::List | Nesting::Set | Nesting::Map => value.children().any(|(_, object)| in_object(object)),
        }
    }
    attribute.optional && attribute.nested.as_ref().is_some_and(|nested| holds_input(nested, prior))
}

/// Whether `prior` differs from `config` only in computed attributes that `config` leaves unset.
fn could_come_from(schema: &Block, prior: &Value, config: &Value) -> bool {
    let nested_could = |nested: &Nested, prior: &Value, config: &Value| match nested.nesting {
        Nesting::Single | Nesting::Group => could_come_from(&nested.block, prior, config),
        // The elements of inner sets cannot be paired.
        Nesting::Set => false,
        Nesting::List | Nesting::Map => prior.children().all(|(step, before)| {
            config.child(&step).is_some_and(|after| could_come_from(&nested.block, before, after))
        }),
    };
    prior.entries().into_iter().flatten().all(|(name, before)| {
        let Some(after) = config.get(name) else { return false };
        before == after
            || match (schema.attributes.get(name), schema.blocks.get(name)) {
                (Some(Attribute { nested: Some(nested), .. }), _) | (_, Some(nested)) => {
                    nested_could(nested, before, after)
                }
                (attribute, _) => attribute.is_some_and(|a| a.computed) && after.is_null(),
            }
    })
}
