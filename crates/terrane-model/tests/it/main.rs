//! The model's types as text.

mod addresses;
mod identifiers;
mod versions;
