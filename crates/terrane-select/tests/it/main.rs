//! The selection, through its public interface.
#![allow(clippy::unwrap_used)]

mod input;
mod paths;
mod selection;
