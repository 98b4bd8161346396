//! Tests of the language through the crate's public API.

mod blocks;
mod function_limits;
mod function_properties;
mod growth;
mod loading;
mod mistakes;
mod stand_in;
mod syntax;
