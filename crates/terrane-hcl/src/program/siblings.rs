//! Finds the instances of a block that its own provisioners name.

use terrane_model::value::{Type, Value};
use terrane_model::{InstanceKey, Repetition, Siblings};

use crate::config::{Resource, instance_key};
use crate::eval::{Mentions, Reference, Referenceable};
use crate::syntax::{Access, Expr};

/// The other instances of `resource` that `mentions` may need, if any.
pub(super) fn named(resource: &Resource, mentions: &[Mentions]) -> Option<Siblings> {
    if !resource.repeat.is_keyed() {
        return None;
    }
    let own = Referenceable::Resource(resource.addr.clone());
    let mut keys = Vec::new();
    for reference in mentions.iter().flat_map(Mentions::references).filter(|it| it.subject == own) {
        let index = reference.rest.first().and_then(Access::as_index);
        if index.is_some_and(is_own_key) {
            continue;
        }
        match index.and_then(Expr::as_literal).and_then(|literal| key(resource.repeat.kind(), literal)) {
            Some(key) => keys.push(key),
            None => return Some(Siblings::All),
        }
    }
    (!keys.is_empty()).then_some(Siblings::Keys(keys))
}

/// Whether `index` is `count.index` or `each.key`.
fn is_own_key(index: &Expr) -> bool {
    let reference = index.as_traversal().and_then(|traversal| Reference::parse(traversal).ok());
    reference.is_some_and(|it| {
        matches!(it.subject, Referenceable::CountIndex | Referenceable::EachKey) && it.rest.is_empty()
    })
}

fn key(repetition: Repetition, literal: &Value) -> Option<InstanceKey> {
    let ty = if repetition == Repetition::Count { Type::Number } else { Type::String };
    instance_key(&literal.convert(&ty).ok()?)
}
