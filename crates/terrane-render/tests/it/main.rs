//! terrane-render, tested from outside the crate.

mod render;
