//! The planner, step graph and applier of terrane.
