//! Kusion Specs as terrane programs.
//!
//! A Spec is a list of resources in YAML or JSON. Each becomes one node of the engine's outline, with edges from
//! `dependsOn` and from `$kusion_path.` references.

mod address;
mod program;
mod reference;
mod spec;
mod yaml;

pub use program::SpecProgram;
