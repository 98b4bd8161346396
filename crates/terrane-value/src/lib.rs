//! Terraform's type system: types, values, marks, conversion, msgpack and JSON.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! It behaves as go-cty does, because plans must equal OpenTofu's, but it never panics on misuse.

mod convert;
mod equality;
pub mod json;
mod marks;
pub mod msgpack;
mod number;
mod operations;
mod path;
mod refinements;
mod set;
mod size;
mod text;
mod types;
mod value;

pub use convert::unify;
pub use marks::Marks;
pub use number::{Notation, Number, NumberError};
pub use path::{Limit, Path, PathError, Step};
pub use refinements::Refinements;
pub use text::{Str, is_printable, normalize, quote};
pub use types::{Extent, ObjectType, Type};
pub use value::{Data, Entries, Seq, Value};

/// How deeply a value that users make may nest. Values are walked by recursion, so this bounds the stack.
pub const MAX_DEPTH: usize = 200;

/// The most memory that users' values may take, and the largest [`Value::size`] that is decoded or written out.
pub const MAX_SIZE: usize = 1 << 30;

/// The largest [`Value::size`] of a value whose parts are shared. It bounds the time that a walk takes.
pub const MAX_SHARED_SIZE: usize = 16 * MAX_SIZE;

/// How deeply typed encodings may nest. Whatever was stored must read back: a value at [`MAX_DEPTH`] sits inside a
/// resource, and its type takes two levels of JSON for each of its own.
const MAX_ENCODED_DEPTH: usize = 2 * MAX_DEPTH + 64;
