//! The engine, driven through its three traits by stand-ins: a small program, a fake cloud and a store in memory.

#![allow(clippy::unwrap_used)]

mod contracts;
mod failures;
mod growth;
mod lookup;
mod minimal_refresh;
mod order;
mod planning;
mod reading_ahead;
mod recovery;
mod rounds;
mod scheduling;
mod simulation;
mod window;
mod world;
