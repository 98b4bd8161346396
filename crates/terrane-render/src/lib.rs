//! Plans, states, values and diagnostics as text for people, and as [`json`] for programs.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! It knows no front end: callers give it the [`Labels`](terrane_model::Labels) by which objects are named.

pub mod json;
pub mod phrases;
mod text;

pub use crate::text::{
    Consolidated, Graph, Sensitive, compact_warnings, consolidate, diagnostic, harmless, is_harmful, left, outputs,
    plan, rule, state, unified_diff, value, wrap,
};
