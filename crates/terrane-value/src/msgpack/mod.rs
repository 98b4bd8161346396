//! Values as MessagePack, the form in which providers send and receive them.
//!
//! A type guides both directions. Where it is `Dynamic`, the value is wrapped in a pair with its type as JSON. Unknowns
//! are extension values. Marks are ignored.

mod decode;
mod encode;

pub use decode::decode;
pub use encode::encode;

/// The extension type of an unknown with refinements. Its body is a map with the keys below.
const REFINED_UNKNOWN: i8 = 12;
const IS_NULL: i64 = 1;
const PREFIX: i64 = 2;
const LOWER_BOUND: i64 = 3;
const UPPER_BOUND: i64 = 4;
const MIN_LENGTH: i64 = 5;
const MAX_LENGTH: i64 = 6;
