//! terrane-run, tested from outside the crate.

mod render;
