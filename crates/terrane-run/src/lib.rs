//! Runs plans and applies: the wiring of terrane's parts, and the rendering of their results.

pub mod json;
