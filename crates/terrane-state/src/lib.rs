//! Finds, locks, edits and rescues the states of a working directory, and saves plans.
//!
//! **Internal to terrane:** any release may change this API. The stable one is `terrane-sdk`.
//!
//! `terrane-store` knows how each backend keeps bytes. This crate decides which backend and workspace a directory
//! uses, and what happens when a state and the results of a run disagree.
//!
//! | To | Use |
//! |---|---|
//! | Plan and apply | [`LockedState`] |
//! | Read, edit, push or recover a state | [`StateAccess`] and [`surgery`] |
//! | List, make, select or delete workspaces | [`WorkspaceAccess`] |
//! | Change the backend, as `init` does | [`BackendSetup`] |

mod access;
mod backend;
mod context;
mod create_hints;
mod locked;
mod locking;
mod names;
mod private_file;
mod rescue;
mod saved_plan;
mod state_files;
pub mod surgery;

pub use crate::access::StateAccess;
pub use crate::backend::{BackendChange, BackendChoice, BackendSetup, Transfer, WorkspaceAccess};
pub use crate::context::StateContext;
pub use crate::create_hints::ImportHints;
pub use crate::locked::LockedState;
pub use crate::locking::Locking;
pub use crate::rescue::{RescueStore, StateFile, store_rescued};
pub use crate::saved_plan::{Bundle, SavedPlan};
pub use crate::state_files::{Backup, StateFiles};
