//! What the tests in `it` and in `lab` share.

#![allow(dead_code, reason = "each of the two uses a part")]

pub(crate) mod approver;
pub(crate) mod backends;
pub(crate) mod http_backend;
pub(crate) mod rescue;
pub(crate) mod sandbox;
pub(crate) mod saved_plans;
pub(crate) mod state;
pub(crate) mod stored_formats;
pub(crate) mod waiting;
