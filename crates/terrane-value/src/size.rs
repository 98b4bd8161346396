//! How large a value is. Sharing lets a few lines make one that no walk would finish, so it is counted as it is built.

use crate::{Data, Limit, MAX_SIZE, PathError, Str, Value};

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
    /// Roughly how many bytes it would take if no part were shared, up to `u32::MAX`. Asking needs no walk.
    pub fn size(&self) -> usize {
        let contents = match self.data() {
            Data::Null(_) | Data::Unknown(..) | Data::Bool(_) => 0,
            Data::Number(number) => number.extra_digits(),
            Data::String(text) => text.len(),
            _ => self.summary().size as usize,
        };
        contents.saturating_add(VALUE)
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
