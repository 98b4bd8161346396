//! Values as JSON, the form in which the state holds them.
//!
//! JSON has fewer types than values do, so a type guides both directions. Where that type is `Dynamic`, the value is
//! wrapped as `{"value": ..., "type": ...}`. Marks are ignored, and unknowns are an error.

mod decode;
mod encode;
mod reader;

pub use decode::{decode, decode_plain, decode_type};
pub use encode::{encode, encode_plain, quote};
