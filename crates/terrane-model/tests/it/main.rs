//! The model's types as text.

mod addresses;
mod versions;
