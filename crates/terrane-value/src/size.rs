//! How large a value is. Sharing lets a few lines make one that no walk would finish, so it is counted as it is built.

use std::collections::HashMap;
use std::sync::Arc;

use crate::{Data, Limit, MAX_SIZE, PathError, Str, Type, Value};

/// Rough bytes of memory: for any value, and more for a sequence, for a map's first node, and for each of its keys.
const VALUE: usize = 32;
pub(crate) const SEQUENCE: usize = 96;
const MAP: usize = 640;
const KEY: usize = 32;

/// What a map takes, apart from its values.
pub(crate) fn of_keys<'a>(keys: impl Iterator<Item = &'a Str>) -> usize {
    keys.fold(MAP, |size, key| size + KEY + key.len())
}

impl Value {
    /// Roughly how many bytes it would take if no part were shared. Asking needs no walk.
    pub fn size(&self) -> usize {
        let contents = match self.data() {
            Data::Null(_) | Data::Unknown(..) | Data::Bool(_) => 0,
            Data::Number(number) => number.extra_digits(),
            Data::String(text) => text.len(),
            _ => self.summary().size,
        };
        contents.saturating_add(VALUE)
    }

    /// Roughly how many bytes dropping it would free: a part counts once, and only if nothing else holds it.
    pub fn memory(&self) -> usize {
        VALUE + self.freed(&mut HashMap::new())
    }

    /// `seen` counts the references that the walk has met to each shared part.
    fn freed(&self, seen: &mut HashMap<usize, usize>) -> usize {
        let (address, references) = match self.data() {
            Data::String(text) => (Arc::as_ptr(text).addr(), Arc::strong_count(text)),
            Data::List(items) | Data::Set(items) | Data::Tuple(items) => {
                (Arc::as_ptr(&items.0).addr(), Arc::strong_count(&items.0))
            }
            Data::Map(entries) | Data::Object(entries) => {
                (Arc::as_ptr(&entries.0).addr(), Arc::strong_count(&entries.0))
            }
            _ => return self.size() - VALUE,
        };
        if references > 1 && *seen.entry(address).and_modify(|met| *met += 1).or_insert(1) != references {
            return 0;
        }
        self.own_size() + self.parts().map(|part| part.freed(seen)).sum::<usize>()
    }

    /// What it takes beside its place in a container, and apart from the contents of its parts.
    fn own_size(&self) -> usize {
        match (self.elements(), self.entries()) {
            (Some(items), _) => SEQUENCE + VALUE * items.len(),
            (_, Some(entries)) => of_keys(entries.keys()) + VALUE * entries.len(),
            (None, None) => self.size() - VALUE,
        }
    }

    fn parts(&self) -> impl Iterator<Item = &Value> {
        self.elements()
            .unwrap_or_default()
            .iter()
            .chain(self.entries().into_iter().flat_map(|entries| entries.values()))
    }

    /// Fails if converting it to `target` would copy so many shared parts that they take more than [`MAX_SIZE`].
    pub fn check_conversion_size(&self, target: &Type) -> Result<(), PathError> {
        if self.size() <= MAX_SIZE || self.left_after_conversion(target, MAX_SIZE).is_some() {
            return Ok(());
        }
        Err(PathError::beyond(Limit::Size, format!("converted, it would take more than {} GiB", MAX_SIZE >> 30)))
    }

    /// What is left of `room` bytes. A part that has the right type already stays shared.
    fn left_after_conversion(&self, target: &Type, room: usize) -> Option<usize> {
        if *target == Type::Dynamic || self.ty() == *target {
            return Some(room);
        }
        // A set writes its elements out to sort them, and elements of different types are converted to a common one.
        let differ = || self.parts().zip(self.parts().skip(1)).any(|(a, b)| a.ty() != b.ty());
        if matches!(target, Type::Set(_)) || (target.element().is_some_and(Type::has_dynamic) && differ()) {
            return room.checked_sub(self.size());
        }
        let elements =
            self.elements().unwrap_or_default().iter().enumerate().map(|(at, item)| (item, target.at_index(at)));
        let entries = self.entries().into_iter().flatten().map(|(key, item)| (item, target.at_key(key)));
        elements.chain(entries).try_fold(room.checked_sub(self.own_size())?, |room, (part, ty)| {
            part.left_after_conversion(ty.unwrap_or(&Type::Dynamic), room)
        })
    }
}

/// The size of all that a decoder has made so far.
#[derive(Clone, Copy, Default)]
pub(crate) struct Decoded(usize);

impl Decoded {
    /// The total once `value`, which was begun when the total was `self`, is finished.
    pub(crate) fn and(self, value: &Value) -> Result<Decoded, PathError> {
        match self.0 + value.size() {
            total @ ..=MAX_SIZE => Ok(Decoded(total)),
            _ => Err(PathError::beyond(Limit::Size, format!("the value is larger than {} GiB", MAX_SIZE >> 30))),
        }
    }
}
